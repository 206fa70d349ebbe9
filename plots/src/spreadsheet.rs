//! `summary.csv`: a row for each mode, scenario and load, with its trials merged.

use std::io;

use crate::results::{Latency, Load};
use crate::summary::{Group, LOST, MISHAPS, PERCENTILES, Span, Summary, TRAFFIC};
use crate::text::{distinct, printable};

type Field<'a> = Box<dyn Fn(&Group) -> String + 'a>;

pub fn render(summary: &Summary) -> io::Result<Vec<u8>> {
    let columns = columns(summary);
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|(name, _)| name))?;
    for group in &summary.groups {
        writer.write_record(columns.iter().map(|(_, field)| field(group)))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

fn column<'a>(name: impl Into<String>, field: impl Fn(&Group) -> String + 'a) -> (String, Field<'a>) {
    (name.into(), Box::new(field))
}

fn figure<'a>(name: impl Into<String>, value: impl Fn(&Group) -> Option<f64> + 'a) -> (String, Field<'a>) {
    let rounded = |value: f64| ((value * 1e3).round() / 1e3).to_string();
    column(name, move |group| value(group).filter(|value| value.is_finite()).map(rounded).unwrap_or_default())
}

fn columns<'a>(summary: &'a Summary) -> Vec<(String, Field<'a>)> {
    let mut columns = vec![
        column("mode", |group| words(group.mode)),
        column("survives", |group| words(summary.mode(group.mode).map_or("", |mode| &mode.survives))),
        column("scenario", |group| words(group.scenario)),
        column("load", |group| if group.load == Load::Max { "max" } else { "fixed" }.to_owned()),
        figure("offered_msgs_per_s", |group| match group.load {
            Load::Fixed { offered_msgs_per_s, .. } => Some(offered_msgs_per_s),
            Load::Max => None,
        }),
        column("trials", |group| group.trials.len().to_string()),
        column("valid", |group| group.valid().to_string()),
        figure("duration_s", |group| Some(group.duration_s())),
        figure("msgs_per_s", |group| Some(group.msgs_per_s())),
        figure("payload_bytes_per_s", |group| Some(group.per_s(|run| run.payload_bytes as f64))),
        figure("wire_bytes_sent_per_s", |group| Some(group.per_s(|run| run.wire_bytes_sent as f64))),
        figure("wire_bytes_received_per_s", |group| Some(group.per_s(|run| run.wire_bytes_received as f64))),
    ];
    for (name, counter) in TRAFFIC.into_iter().chain(MISHAPS) {
        columns.push(column(name, move |group| match group.total(counter) {
            0 if name == LOST && group.audit_incomplete() => String::new(),
            count => count.to_string(),
        }));
    }
    for span in Span::ALL {
        let key = span.key();
        let samples = move |group: &Group| span.of(&group.latencies).map_or(0, Latency::samples).to_string();
        columns.push(column(format!("{key}_samples"), samples));
        for (name, quantile) in PERCENTILES {
            let name = format!("{key}_{}_us", name.replace('.', ""));
            columns.push(figure(name, move |group| group.quantile_us(span, quantile)));
        }
        columns.push(figure(format!("{key}_max_us"), move |group| {
            span.of(&group.latencies).map(Latency::max_us)
        }));
    }
    for (name, quantile) in PERCENTILES {
        let name = format!("timer_error_{}_us", name.replace('.', ""));
        columns.push(figure(name, move |group| group.timer_error_us(quantile)));
    }
    columns.extend([
        figure("engine_cpu_us_per_msg", |group| group.engine().cpu_us_per_msg),
        figure("engine_memory_bytes", |group| Some(group.engine().memory_bytes? as f64)),
        figure("engine_msgs_per_sync", |group| group.engine().msgs_per_sync),
        column("reasons", |group| sentences(group.trials.iter().flat_map(|run| &run.reasons))),
        column("broken_promises", |group| {
            sentences(group.trials.iter().flat_map(|run| &run.broken_promises))
        }),
    ]);
    columns
}

fn sentences<'a>(all: impl Iterator<Item = &'a String>) -> String {
    words(&distinct(all.map(String::as_str)).join(" | "))
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
fn words(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
