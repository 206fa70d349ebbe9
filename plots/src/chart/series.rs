//! Turns histograms and timelines into points.

use super::Point;
use crate::results::{Interval, Latency};
use crate::summary::Group;

const POINTS_PER_NINE: u32 = 24;
/// More would only blur the line and swell the page.
const TIMELINE_POINTS_MAX: usize = 300;

/// `(1 / (1 - quantile), microseconds)`, as far into the tail as there are samples.
pub fn by_percentile(latency: &Latency) -> Vec<Point> {
    let point = |step: u32| {
        let one_in = 10f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE));
        Some((one_in, latency.supported_quantile_us(1.0 - one_in.recip())?))
    };
    (0..).map_while(point).collect()
}

/// How many slices make one point. It is the same for all `groups`, so that their lines compare.
pub fn slices_per_point(groups: &[&Group]) -> usize {
    let slices = |group: &&Group| group.trials.iter().map(|run| run.timeline.len()).sum::<usize>();
    groups.iter().map(slices).max().unwrap_or(0).div_ceil(TIMELINE_POINTS_MAX).max(1)
}

/// `(seconds, value)` with the trials end to end. The line breaks between trials and where `value` is `None`.
pub fn over_time(
    group: &Group,
    slices: usize,
    value: impl Fn(&[Interval]) -> Option<f64>,
) -> Vec<Vec<Point>> {
    let mut stretches = Vec::new();
    let mut offset_s = 0.0;
    for run in &group.trials {
        let point = |chunk: &[Interval]| {
            let middle_s = offset_s + chunk[0].start_s + duration_s(chunk) / 2.0;
            Some((middle_s, value(chunk)?)).filter(|(x, y)| x.is_finite() && y.is_finite())
        };
        let points: Vec<Option<Point>> = run.timeline.chunks(slices).map(point).collect();
        let unbroken = points.split(Option::is_none).filter(|stretch| !stretch.is_empty());
        stretches.extend(unbroken.map(|stretch| stretch.iter().flatten().copied().collect()));
        offset_s += run.duration_s;
    }
    stretches
}

pub fn rate(slices: &[Interval]) -> Option<f64> {
    Some(slices.iter().map(|slice| slice.msgs_per_s * slice.duration_s).sum::<f64>() / duration_s(slices))
}

/// Percentiles cannot be averaged, and a stall must not vanish from a long run.
pub fn worst(slices: &[Interval], latency_us: fn(&Interval) -> Option<f64>) -> Option<f64> {
    slices.iter().filter_map(latency_us).reduce(f64::max)
}

fn duration_s(slices: &[Interval]) -> f64 {
    slices.iter().map(|slice| slice.duration_s).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Load, Nanos, Results, Run};
    use crate::summary::Summary;

    #[test]
    fn curve_ends_where_ten_samples_remain() {
        let mut histogram = Nanos::new(3).unwrap();
        histogram.record_n(1000, 9_990).unwrap();
        histogram.record_n(1_000_000, 10).unwrap();
        let points = by_percentile(&Latency::from_nanos(histogram).unwrap());
        assert_eq!(points.last().unwrap().0.round(), 1000.0);
    }

    #[test]
    fn long_timeline_is_thinned_and_keeps_its_one_spike() {
        let slice = |n: u32| Interval {
            start_s: f64::from(n),
            duration_s: 1.0,
            ack_p99_us: Some(if n == 54_321 { 9e5 } else { 50.0 }),
            ..Interval::default()
        };
        let run = Run { timeline: (0..100_000).map(slice).collect(), ..Run::new("a", Load::Max) };
        let results = Results { runs: vec![run], ..Results::default() };
        let group = &Summary::new(&results).groups[0];
        let points =
            over_time(group, slices_per_point(&[group]), |slices| worst(slices, |slice| slice.ack_p99_us))
                .concat();
        assert!(points.len() <= TIMELINE_POINTS_MAX);
        assert_eq!(points.iter().filter(|(_, us)| *us == 9e5).count(), 1);
    }
}
