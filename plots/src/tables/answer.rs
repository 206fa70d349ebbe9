//! The table that answers the question: per mode, what it survives and what it costs.

use super::{Cell, Column, LATE_KEY, Table, UNKNOWN_LOSS_KEY};
use crate::cost::Cost;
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
    let answer = |comparison| {
        let table = table(summary, &comparison);
        Answer { key: key(&comparison, &table), table }
    };
    summary.comparisons().into_iter().map(answer).collect()
}

fn find<'a>(groups: &[&'a Group<'a>], mode: &str) -> Option<&'a Group<'a>> {
    groups.iter().copied().find(|group| group.mode == mode)
}

fn table(summary: &Summary, comparison: &Comparison) -> Table {
    let groups = || comparison.fixed.iter().chain(&comparison.max);
    let modes: Vec<&str> =
        summary.modes.iter().copied().filter(|mode| groups().any(|group| group.mode == *mode)).collect();
    let measured = |heading: &str, name, from: &[&Group], cell: &dyn Fn(&Group) -> Cell| {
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
            let latency = |group: &Group| Cell::percentile(group, span, quantile);
            columns.push(measured(span.title(), name, &comparison.fixed, &latency));
        }
        if span == Comparison::common_span(&comparison.fixed) {
            let cost = |group: &Group| {
                Cell::measured(Cost::in_latency(comparison, group.mode).map(Cost::text), true)
            };
            columns.push(measured(span.title(), "cost", &comparison.fixed, &cost));
        }
    }
    let heading = if comparison.max.is_empty() { "Reached" } else { "Top rate" };
    let rate = |group: &Group| {
        let bound = if group.is_lower_bound() { "≥" } else { "" };
        Cell::measured(Some(format!("{bound}{}", text::quantity(group.msgs_per_s()))), group.valid())
    };
    columns.push(measured(heading, "msg/s", comparison.for_throughput(), &rate));
    let cost =
        |group: &Group| Cell::measured(Cost::in_throughput(comparison, group.mode).map(Cost::text), true);
    columns.push(measured(heading, "cost", &comparison.max, &cost));

    for (name, counter) in MISHAPS {
        let total = |mode: &&str| {
            let own: Vec<&Group> = groups().copied().filter(|group| group.mode == *mode).collect();
            Cell::mishaps(&own, (name, counter))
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

fn cost_key(comparison: &Comparison) -> Vec<String> {
    let Comparison { fixed, max } = comparison;
    let costs = |groups: &[&Group], cost: fn(&Comparison, &str) -> Option<Cost>| -> Vec<Cost> {
        groups.iter().filter_map(|group| cost(comparison, group.mode)).collect()
    };
    let kinds = [
        (costs(fixed, Cost::in_latency), "its p50 over the lowest p50"),
        (costs(max, Cost::in_throughput), "the highest top rate over its own"),
    ];
    let meanings: Vec<&str> =
        kinds.iter().filter(|(costs, _)| !costs.is_empty()).map(|kind| kind.1).collect();
    if meanings.is_empty() {
        return Vec::new();
    }
    let any = |test: fn(&Cost) -> bool| kinds.iter().flat_map(|(costs, _)| costs).any(test);
    let remarks = [
        (
            any(|cost| cost.ratio.is_none() && !cost.at_least),
            "≈1×: the range of its trials overlaps that of the best mode, so the difference may be noise.",
        ),
        (
            any(|cost| cost.at_least),
            "≥: the generator held back a mode, which may be faster than shown, so the others cost at least this.",
        ),
        (
            fixed.iter().chain(max).any(|group| group.trials.len() == 1),
            "With one trial, a small difference may be noise; --trials runs more.",
        ),
    ];
    let mut key = vec![format!("A mode's cost: {}.", meanings.join(", and "))];
    key.extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned()));
    key
}

fn key(comparison: &Comparison, table: &Table) -> Vec<String> {
    let Comparison { fixed, max } = comparison;
    let mut key = cost_key(comparison);
    if table.has_late_mark() {
        key.push(LATE_KEY.to_owned());
    }
    if fixed.iter().chain(max).any(|group| group.audit_incomplete()) {
        key.push(UNKNOWN_LOSS_KEY.to_owned());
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
