//! The table that answers the question: per mode, what it survives and what it costs.

use super::{Cell, Column, Table};
use crate::results::Run;
use crate::summary::{Comparison, Group, MISHAPS, PERCENTILES, Span, Summary};
use crate::text;

/// These are shown even when zero, since a zero is the finding.
const ALWAYS_SHOWN: [&str; 2] = ["lost", "duplicated"];

pub struct Answer {
    pub table: Table,
    /// How to read this table's columns.
    pub key: Vec<String>,
}

/// One table for each scenario and fixed rate.
pub fn answers(summary: &Summary) -> Vec<Answer> {
    let answer = |comparison| Answer { table: table(summary, &comparison), key: key(&comparison) };
    summary.comparisons().into_iter().map(answer).collect()
}

fn find<'a>(groups: &[&'a Group<'a>], mode: &str) -> Option<&'a Group<'a>> {
    groups.iter().copied().find(|group| group.mode == mode)
}

fn table(summary: &Summary, comparison: &Comparison) -> Table {
    let groups = || comparison.fixed.iter().chain(&comparison.max);
    let modes: Vec<&str> =
        summary.modes.iter().copied().filter(|mode| groups().any(|group| group.mode == *mode)).collect();
    let measured = |heading: &str, name, from: &[&Group], figure: &dyn Fn(&Group) -> Option<String>| {
        let cell = |group: &Group| Cell::measured(figure(group), group.valid());
        Column::figures(
            heading,
            name,
            modes.iter().map(|mode| find(from, mode).map(cell).unwrap_or_default()),
        )
    };

    let mut columns = vec![
        Column::words("mode", modes.iter().map(|mode| Some((*mode).to_owned()))),
        Column::words("ack survives", modes.iter().map(|mode| Some(summary.mode(mode)?.survives.clone()))),
    ];
    for span in [Span::Ack, Span::EndToEnd] {
        for (name, quantile) in PERCENTILES {
            let latency = |group: &Group| group.quantile_us(span, quantile).map(text::micros);
            columns.push(measured(span.title(), name, &comparison.fixed, &latency));
        }
        if span == Comparison::common_span(&comparison.fixed) {
            let cost = |group: &Group| comparison.latency_cost(group.mode).map(text::ratio);
            columns.push(measured(span.title(), "cost", &comparison.fixed, &cost));
        }
    }
    let heading = if comparison.max.is_empty() { "Reached" } else { "Top rate" };
    let rate = |group: &Group| Some(text::quantity(group.msgs_per_s()));
    columns.push(measured(heading, "msg/s", comparison.for_throughput(), &rate));
    let cost = |group: &Group| comparison.throughput_cost(group.mode).map(text::ratio);
    columns.push(measured(heading, "cost", &comparison.max, &cost));

    for (name, counter) in MISHAPS {
        let total = |mode: &&str| {
            let own = groups().filter(|group| group.mode == *mode);
            Cell::mishaps(own.map(|group| group.total(counter)).fold(0, u64::saturating_add))
        };
        let column = Column::figures("Messages", name, modes.iter().map(total));
        if ALWAYS_SHOWN.contains(&name) || column.cells.iter().any(|cell| cell.alarming) {
            columns.push(column);
        }
    }
    Table::new(Some(caption(comparison)), columns)
}

fn caption(comparison: &Comparison) -> String {
    let loads = match (comparison.fixed.first(), comparison.max.is_empty()) {
        (Some(group), true) => format!("Latency at {}", text::load(group.load)),
        (Some(group), false) => format!("Latency at {}; top rate from separate runs", text::load(group.load)),
        (None, _) => "Top rate; for latency, run at a fixed --rate".to_owned(),
    };
    match comparison.for_throughput().first().map(|group| group.scenario) {
        None | Some(Run::NO_SCENARIO) => loads,
        Some(scenario) => format!("Scenario {scenario}. {loads}"),
    }
}

fn key(comparison: &Comparison) -> Vec<String> {
    let Comparison { fixed, max } = comparison;
    let mut costs = Vec::new();
    if fixed.iter().any(|group| comparison.latency_cost(group.mode).is_some()) {
        costs.push("its p50 over the lowest p50");
    }
    if max.iter().any(|group| comparison.throughput_cost(group.mode).is_some()) {
        costs.push("the highest top rate over its own");
    }
    let mut key = Vec::new();
    if !costs.is_empty() {
        key.push(format!("A mode's cost, among valid runs: {}.", costs.join(", and ")));
        if fixed.iter().chain(max).any(|group| group.trials.len() == 1) {
            key.push("With one trial, a small difference may be noise; --trials runs more.".to_owned());
        }
    }
    let too_few = |group: &&Group| {
        let mut latencies =
            [Span::Ack, Span::EndToEnd].into_iter().filter_map(|span| span.of(&group.latencies));
        latencies.any(|latency| PERCENTILES.iter().any(|(_, q)| latency.supported_quantile_us(*q).is_none()))
    };
    if fixed.iter().any(too_few) {
        key.push(
            "Percentiles with too few samples are left out: p99 needs 1,000 and p99.9 needs 10,000.".into(),
        );
    }
    key
}
