//! Merges trials, and sets side by side only what was measured under the same load and scenario.

use crate::results::{EngineFigures, Latencies, Latency, Load, Messages, Mode, Results, Run};
use crate::text::{self, distinct};

/// One of the three latencies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    Ack,
    EndToEnd,
    SendLag,
}

impl Span {
    pub const ALL: [Self; 3] = [Self::Ack, Self::EndToEnd, Self::SendLag];

    pub fn of(self, latencies: &Latencies) -> Option<&Latency> {
        match self {
            Self::Ack => latencies.ack.as_ref(),
            Self::EndToEnd => latencies.end_to_end.as_ref(),
            Self::SendLag => latencies.send_lag.as_ref(),
        }
    }

    /// As in `result.json`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Ack => "ack",
            Self::EndToEnd => "end_to_end",
            Self::SendLag => "send_lag",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Ack => "Ack latency",
            Self::EndToEnd => "End-to-end latency",
            Self::SendLag => "Send lag",
        }
    }
}

/// The percentiles that tables show.
pub const PERCENTILES: [(&str, f64); 3] = [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)];

/// Timer error up to this is never held against a latency.
const TIMER_ERROR_HARMLESS_US: f64 = 100.0;

/// All the trials of one mode under one scenario and load. Those that are not valid are merged in too, and
/// taint the group: leaving them out would hide the very stalls that made them so.
pub struct Group<'a> {
    pub mode: &'a str,
    pub scenario: &'a str,
    pub load: Load,
    /// Never empty.
    pub trials: Vec<&'a Run>,
    pub latencies: Latencies,
    pub timer_error: Option<Latency>,
}

impl<'a> Group<'a> {
    fn new(trials: Vec<&'a Run>) -> Option<Self> {
        let first = *trials.first()?;
        let [ack, end_to_end, send_lag] =
            Span::ALL.map(|span| Latency::merged(trials.iter().filter_map(|run| span.of(&run.latency_us))));
        let latencies = Latencies { ack, end_to_end, send_lag };
        let timer_error =
            Latency::merged(trials.iter().filter_map(|run| run.generator.timer_error_us.as_ref()));
        Some(Self {
            mode: &first.mode,
            scenario: &first.scenario,
            load: first.load,
            trials,
            latencies,
            timer_error,
        })
    }

    pub fn valid(&self) -> bool {
        self.trials.iter().all(|run| run.valid)
    }

    /// Not valid, but only because the generator could go no faster.
    pub fn is_lower_bound(&self) -> bool {
        !self.valid() && self.trials.iter().all(|run| run.valid || run.is_lower_bound())
    }

    pub fn audit_incomplete(&self) -> bool {
        self.trials.iter().any(|run| run.audit_incomplete)
    }

    /// The load, and the scenario if there is one.
    pub fn conditions(&self) -> String {
        match self.scenario {
            Run::NO_SCENARIO => text::load(self.load),
            scenario => format!("{}, scenario {scenario}", text::load(self.load)),
        }
    }

    pub fn quantile_us(&self, span: Span, quantile: f64) -> Option<f64> {
        span.of(&self.latencies)?.supported_quantile_us(quantile)
    }

    pub fn duration_s(&self) -> f64 {
        self.trials.iter().map(|run| run.duration_s).sum()
    }

    /// A total over all trials, divided by their total time.
    pub fn per_s(&self, amount: impl Fn(&Run) -> f64) -> f64 {
        self.trials.iter().map(|run| amount(run)).sum::<f64>() / self.duration_s()
    }

    pub fn msgs_per_s(&self) -> f64 {
        self.per_s(completed)
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.trials.iter().map(|run| counter(&run.messages)).fold(0, u64::saturating_add)
    }

    pub fn timer_error_us(&self, quantile: f64) -> Option<f64> {
        self.timer_error.as_ref()?.supported_quantile_us(quantile)
    }

    /// Whether the generator's own lateness at `quantile` is over half of the latency there.
    pub fn mostly_lateness(&self, span: Span, quantile: f64) -> bool {
        self.timer_error.as_ref().zip(span.of(&self.latencies)).is_some_and(|(error, latency)| {
            error.quantile_us(quantile) > TIMER_ERROR_HARMLESS_US.max(latency.quantile_us(quantile) / 2.0)
        })
    }

    /// The first of the [`PERCENTILES`] that is shown and is mostly lateness.
    pub fn first_late_percentile(&self, span: Span) -> Option<&'static str> {
        let late =
            |quantile| self.quantile_us(span, quantile).is_some() && self.mostly_lateness(span, quantile);
        PERCENTILES.into_iter().find(|&(_, quantile)| late(quantile)).map(|(name, _)| name)
    }

    /// Of the worst trial.
    pub fn generator_busy(&self) -> Option<f64> {
        self.trials.iter().filter_map(|run| run.generator.cpu_busy).reduce(f64::max)
    }

    pub fn engine(&self) -> EngineFigures {
        let syncs_per_msg = self.per_message(|engine| engine.msgs_per_sync.map(f64::recip));
        EngineFigures {
            cpu_us_per_msg: self.per_message(|engine| engine.cpu_us_per_msg),
            memory_bytes: self.trials.iter().filter_map(|run| run.engine?.memory_bytes).max(),
            msgs_per_sync: syncs_per_msg.map(f64::recip),
        }
    }

    /// The mean over messages, not over trials.
    fn per_message(&self, figure: impl Fn(EngineFigures) -> Option<f64>) -> Option<f64> {
        let known = self.trials.iter().filter_map(|run| Some((figure(run.engine?)?, completed(run))));
        let (sum, messages) = known.fold((0.0, 0.0), |(sum, all), (each, n)| (sum + each * n, all + n));
        (messages > 0.0).then(|| sum / messages)
    }
}

fn completed(run: &Run) -> f64 {
    run.msgs_per_s * run.duration_s
}

pub type Counter = fn(&Messages) -> u64;

/// The audit's counts of messages that went their way.
pub const TRAFFIC: [(&str, Counter); 3] =
    [("sent", |m| m.sent), ("acked", |m| m.acked), ("delivered", |m| m.delivered)];

/// The count that an incomplete audit leaves open.
pub const LOST: &str = "lost";

/// The audit's counts of messages that did not.
pub const MISHAPS: [(&str, Counter); 5] = [
    (LOST, |m| m.lost),
    ("duplicated", |m| m.duplicated),
    ("reordered", |m| m.reordered),
    ("corrupted", |m| m.corrupted),
    ("failed", |m| m.failed),
];

/// The modes of one scenario at one fixed rate, with their top throughput in that scenario.
/// Either list may be empty, but not both.
pub struct Comparison<'a> {
    pub fixed: Vec<&'a Group<'a>>,
    pub max: Vec<&'a Group<'a>>,
}

impl<'a> Comparison<'a> {
    /// The groups whose throughput is reported: the top, or failing that what was reached of a fixed rate.
    pub fn for_throughput(&self) -> &[&'a Group<'a>] {
        if self.max.is_empty() { &self.fixed } else { &self.max }
    }

    /// The latency by which modes are ranked. Only end-to-end exists for modes with and without an ack.
    pub fn common_span(groups: &[&Group]) -> Span {
        let consumed = groups.iter().any(|group| group.latencies.end_to_end.is_some());
        if consumed { Span::EndToEnd } else { Span::Ack }
    }
}

/// What every output is made from.
pub struct Summary<'a> {
    pub results: &'a Results,
    /// Every mode that is described or was run.
    pub modes: Vec<&'a str>,
    /// By scenario and load, fixed rates first, then by mode.
    pub groups: Vec<Group<'a>>,
}

impl<'a> Summary<'a> {
    pub fn new(results: &'a Results) -> Self {
        let runs = &results.runs;
        let described = results.modes.iter().map(|mode| mode.name.as_str());
        let modes = distinct(described.chain(runs.iter().map(|run| run.mode.as_str())));
        let mut conditions = distinct(runs.iter().map(|run| (&run.scenario, run.load)));
        conditions.sort_by_key(|(_, load)| *load == Load::Max);
        let mut groups = Vec::new();
        for condition in conditions {
            groups.extend(modes.iter().filter_map(|mode| {
                let belongs = |run: &&Run| run.mode == *mode && (&run.scenario, run.load) == condition;
                Group::new(runs.iter().filter(belongs).collect())
            }));
        }
        Self { results, modes, groups }
    }

    pub fn mode(&self, name: &str) -> Option<&'a Mode> {
        self.results.modes.iter().find(|mode| mode.name == name)
    }

    pub fn comparisons(&self) -> Vec<Comparison<'_>> {
        let under = |scenario: &str, load: Load| -> Vec<&Group> {
            self.groups.iter().filter(|group| group.scenario == scenario && group.load == load).collect()
        };
        let mut comparisons = Vec::new();
        for scenario in distinct(self.groups.iter().map(|group| group.scenario)) {
            let fixed =
                self.groups.iter().filter(|group| group.scenario == scenario && group.load != Load::Max);
            let rates = distinct(fixed.map(|group| group.load));
            if rates.is_empty() {
                comparisons.push(Comparison { fixed: Vec::new(), max: under(scenario, Load::Max) });
            }
            for rate in rates {
                comparisons
                    .push(Comparison { fixed: under(scenario, rate), max: under(scenario, Load::Max) });
            }
        }
        comparisons
    }
}
