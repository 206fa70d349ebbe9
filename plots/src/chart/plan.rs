//! Which charts a result gets, and what they say.

use super::{Axis, Bar, Body, Chart, Key, Line, Palette, Point, series};
use crate::results::{Interval, Latency, Load};
use crate::summary::{Comparison, Group, Span, Summary};
use crate::{tables, text};

const LABEL_CHARS_MAX: usize = 28;
/// Keeps a flat line off the frame of its chart.
const HEADROOM: f64 = 1.03;
/// Lines on one time axis would otherwise suggest that their spikes had a common cause.
const NOT_AT_ONCE: &str = "Each mode ran on its own.";

/// Every chart that has something to show, in the order of the page.
pub fn plan(summary: &Summary) -> Vec<Chart> {
    let planner = Planner { summary, palette: Palette::new(&summary.modes) };
    let mut charts = Vec::new();
    for (index, comparison) in summary.comparisons().iter().enumerate() {
        let Comparison { fixed, max } = comparison;
        let for_latency = if fixed.is_empty() { max } else { fixed };
        let planned = [
            ("latency-end-to-end", planner.by_percentile(for_latency, Span::EndToEnd)),
            ("latency-ack", planner.by_percentile(for_latency, Span::Ack)),
            ("throughput", planner.throughput(comparison.for_throughput())),
            ("latency-over-time", planner.latency_over_time(for_latency)),
            ("throughput-over-time", planner.throughput_over_time(fixed)),
            ("top-throughput-over-time", planner.throughput_over_time(max)),
        ];
        let suffix = if index == 0 { String::new() } else { format!("-{}", index + 1) };
        charts.extend(
            planned
                .into_iter()
                .filter_map(|(stem, chart)| Some(Chart { file_stem: format!("{stem}{suffix}"), ..chart? })),
        );
    }
    charts
}

struct Planner<'a> {
    summary: &'a Summary<'a>,
    palette: Palette<'a>,
}

impl Planner<'_> {
    fn by_percentile(&self, groups: &[&Group], span: Span) -> Option<Chart> {
        let lines =
            self.lines(groups, |group| Vec::from_iter(span.of(&group.latencies).map(series::by_percentile)))?;
        let x = Axis::percentiles(points(&lines).map(|(x, _)| x).fold(1.0, f64::max));
        let y = Axis::latency(span.title(), points(&lines).map(|(_, y)| y));
        let mut remark =
            format!("A line ends where only {} samples lie beyond it.", Latency::TAIL_SAMPLES_MIN);
        let without: Vec<&str> = groups
            .iter()
            .filter(|group| span.of(&group.latencies).is_none())
            .map(|group| group.mode)
            .collect();
        if !without.is_empty() {
            remark += &format!(" No {} in {}.", span.title().to_lowercase(), without.join(", "));
        }
        let late = |group: &&Group| Some(format!("{} at {}", group.mode, group.first_late_percentile(span)?));
        let late: Vec<String> = groups.iter().filter_map(late).collect();
        if !late.is_empty() {
            remark += &format!(" Mostly the generator's own lateness: {}.", late.join(", "));
        }
        let title = format!("{} by percentile", span.title());
        self.chart(&title, groups, saturation_warning(groups) + &remark, Body::Lines { x, y, lines })
    }

    fn throughput(&self, groups: &[&Group]) -> Option<Chart> {
        let bar = |group: &&Group| {
            let rates = || group.trials.iter().map(|run| run.msgs_per_s);
            let payload = text::bytes(group.per_s(|run| run.payload_bytes as f64));
            Bar {
                key: self.key(group),
                value: group.msgs_per_s(),
                spread: (group.trials.len() > 1)
                    .then(|| (rates().fold(f64::MAX, f64::min), rates().fold(0.0, f64::max))),
                text: format!("{} msg/s, {payload}/s", text::quantity(group.msgs_per_s())),
            }
        };
        let bars: Vec<Bar> = groups.iter().map(bar).filter(|bar| bar.value.is_finite()).collect();
        let highest =
            bars.iter().map(|bar| bar.spread.map_or(bar.value, |(_, high)| high)).reduce(f64::max)?;
        let mut remark = String::from("Bytes are payload.");
        if groups.first()?.load != Load::Max {
            remark += " This is what each mode reached of the offered rate, not the most that it can do.";
        }
        if bars.iter().any(|bar| bar.spread.is_some()) {
            remark += " Whiskers span the trials.";
        }
        let x = Axis::linear("Messages per second", highest, text::quantity);
        self.chart("Throughput by mode", groups, remark, Body::Bars { x, bars })
    }

    fn latency_over_time(&self, groups: &[&Group]) -> Option<Chart> {
        let span = Comparison::common_span(groups);
        let p99: fn(&Interval) -> Option<f64> =
            if span == Span::Ack { |slice| slice.ack_p99_us } else { |slice| slice.end_to_end_p99_us };
        let slices = series::slices_per_point(groups);
        let lines =
            self.lines(groups, |group| series::over_time(group, slices, |chunk| series::worst(chunk, p99)))?;
        let y = Axis::latency(&format!("{}, p99", span.title()), points(&lines).map(|(_, y)| y));
        let remark = match (slices, slice_length(groups, 1)) {
            (1, length) => format!("A point is the p99 of {length}. {NOT_AT_ONCE}"),
            (_, length) => {
                format!("A point is the worst p99 among {slices} slices of {length}. {NOT_AT_ONCE}")
            }
        };
        let body = Body::Lines { x: time_axis(groups), y, lines };
        self.chart(&format!("{} over time", span.title()), groups, saturation_warning(groups) + &remark, body)
    }

    fn throughput_over_time(&self, groups: &[&Group]) -> Option<Chart> {
        let slices = series::slices_per_point(groups);
        let lines = self.lines(groups, |group| series::over_time(group, slices, series::rate))?;
        let highest = points(&lines).map(|(_, y)| y).fold(0.0, f64::max);
        let y = Axis::linear("Messages per second", highest * HEADROOM, text::quantity);
        let remark = format!("A point is the mean of {}. {NOT_AT_ONCE}", slice_length(groups, slices));
        self.chart("Throughput over time", groups, remark, Body::Lines { x: time_axis(groups), y, lines })
    }

    /// `None` if no mode has a point.
    fn lines(&self, groups: &[&Group], stretches: impl Fn(&Group) -> Vec<Vec<Point>>) -> Option<Vec<Line>> {
        let lines = groups.iter().map(|group| Line { key: self.key(group), stretches: stretches(group) });
        let lines: Vec<Line> =
            lines.filter(|line| line.stretches.iter().any(|each| !each.is_empty())).collect();
        (!lines.is_empty()).then_some(lines)
    }

    fn key(&self, group: &Group) -> Key {
        let name = text::shortened(&text::printable(group.mode), LABEL_CHARS_MAX);
        let label = if group.valid() { name } else { format!("{name} (not valid)") };
        Key { label, look: self.palette.look(group.mode), valid: group.valid() }
    }

    fn chart(&self, subject: &str, groups: &[&Group], remark: String, body: Body) -> Option<Chart> {
        let results = self.summary.results;
        let title = text::printable(&format!("{subject} at {}", groups.first()?.conditions()));
        let setup = format!("{}: {}", tables::heading(results), results.settings);
        let captions = vec![text::printable(&setup), text::printable(&remark)];
        Some(Chart { file_stem: String::new(), title, captions, body })
    }
}

fn points(lines: &[Line]) -> impl Iterator<Item = Point> + Clone {
    lines.iter().flat_map(|line| line.stretches.iter().flatten().copied())
}

fn saturation_warning(groups: &[&Group]) -> String {
    let saturated = groups.iter().any(|group| group.load == Load::Max);
    if saturated { "Mostly time in full queues: not what a mode costs in latency. " } else { "" }.to_owned()
}

fn time_axis(groups: &[&Group]) -> Axis {
    let several = groups.iter().any(|group| group.trials.len() > 1);
    let title = if several { "Seconds after warm-up, trials end to end" } else { "Seconds after warm-up" };
    Axis::linear(title, groups.iter().map(|group| group.duration_s()).fold(0.0, f64::max), |s| {
        format!("{s:.3}")
    })
}

fn slice_length(groups: &[&Group], slices: usize) -> String {
    let first = groups.iter().flat_map(|group| &group.trials).find_map(|run| run.timeline.first());
    text::without_zeros(&text::micros(first.map_or(f64::NAN, |slice| slice.duration_s) * slices as f64 * 1e6))
}
