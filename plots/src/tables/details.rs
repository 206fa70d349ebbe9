//! The tables behind the answer, with a row for each mode, scenario and load.

use super::{Cell, Column, Table};
use crate::results::{Latency, Load};
use crate::summary::{Group, MISHAPS, PERCENTILES, Span, Summary, TRAFFIC};
use crate::text;

/// A table under construction.
struct Rows<'a> {
    groups: Vec<&'a Group<'a>>,
    columns: Vec<Column>,
}

impl<'a> Rows<'a> {
    fn new(groups: impl IntoIterator<Item = &'a Group<'a>>) -> Self {
        let groups: Vec<_> = groups.into_iter().collect();
        let columns = vec![
            Column::words("mode", groups.iter().map(|group| Some(group.mode.to_owned()))),
            Column::words("load", groups.iter().map(|group| Some(group.conditions()))),
        ];
        Self { groups, columns }
    }

    fn cells(&mut self, heading: &str, name: &str, cell: impl Fn(&Group) -> Cell) {
        self.columns.push(Column::figures(heading, name, self.groups.iter().map(|group| cell(group))));
    }

    fn measured(&mut self, heading: &str, name: &str, show: Show, figure: impl Fn(&Group) -> Option<f64>) {
        self.cells(heading, name, |group| Cell::measured(figure(group).map(show), group.valid()));
    }

    fn counted(&mut self, heading: &str, name: &str, count: impl Fn(&Group) -> u64) {
        self.cells(heading, name, |group| Cell::measured(Some(text::count(count(group))), true));
    }
}

type Show = fn(f64) -> String;

/// Fixed rates and max rates get separate tables, so that nobody reads one for the other.
pub fn latencies(summary: &Summary) -> Vec<Table> {
    let captions = [
        (false, "At a fixed rate"),
        (true, "At max rate. This is mostly time in full queues, and not what a mode costs in latency"),
    ];
    let table = |(at_max, caption): (bool, &str)| {
        let mut rows = Rows::new(summary.groups.iter().filter(|group| (group.load == Load::Max) == at_max));
        for span in Span::ALL {
            for (name, quantile) in PERCENTILES {
                rows.cells(span.title(), name, |group| Cell::percentile(group, span, quantile));
            }
            let max = |group: &Group| span.of(&group.latencies).map(Latency::max_us);
            rows.cells(span.title(), "max", |group| Cell::latency(max(group), group, span, 1.0));
        }
        Table::new(Some(caption.to_owned()), rows.columns)
    };
    captions.into_iter().map(table).filter(|table| table.row_count() > 0).collect()
}

pub fn audit(summary: &Summary) -> Table {
    let mut rows = Rows::new(&summary.groups);
    rows.counted("Trials", "run", |group| group.trials.len() as u64);
    rows.counted("Trials", "valid", |group| group.trials.iter().filter(|run| run.valid).count() as u64);
    for (name, counter) in TRAFFIC {
        rows.counted("Messages", name, |group| group.total(counter));
    }
    for (name, counter) in MISHAPS {
        rows.cells("Messages", name, |group| Cell::mishaps(&[group], (name, counter)));
    }
    Table::new(None, rows.columns)
}

pub fn resources(summary: &Summary) -> Table {
    let mut rows = Rows::new(&summary.groups);
    rows.measured("Per second", "messages", text::quantity, |group| Some(group.msgs_per_s()));
    rows.measured("Per second", "payload", text::bytes, |group| {
        Some(group.per_s(|run| run.payload_bytes as f64))
    });
    rows.measured("Per second", "wire, sent", text::bytes, |group| {
        Some(group.per_s(|run| run.wire_bytes_sent as f64))
    });
    rows.measured("Engine", "CPU/msg", text::micros, |group| group.engine().cpu_us_per_msg);
    rows.measured("Engine", "memory", text::bytes, |group| Some(group.engine().memory_bytes? as f64));
    rows.measured("Engine", "msg/sync", text::quantity, |group| group.engine().msgs_per_sync);
    rows.measured("Generator", "busy", text::percent, |group| group.generator_busy());
    for (name, quantile) in PERCENTILES {
        rows.measured("Generator", &format!("timer {name}"), text::micros, |group| {
            group.timer_error_us(quantile)
        });
    }
    Table::new(None, rows.columns)
}
