//! Turns what was measured into a run, and says whether its figures describe the target.

use std::sync::atomic::Ordering::SeqCst;

use ackbench_plots::results::{Arrival, GeneratorFigures, Interval, Latencies, Latency, Load, Run};

use super::audit::{Account, settle};
use super::meter::Totals;
use super::stage::Stage;
use super::worker::Harvest;
use super::workload::{Acks, Arrivals, Rate};
use super::{Outcome, Trial};

/// A worker that is busy for more of the time than this limits the rate, and keeps messages waiting.
const BUSY_MAX: f64 = 0.95;
/// Timer error below this never makes a trial invalid.
const TIMER_ERROR_HARMLESS_US: f64 = 1000.0;
/// The share of the scheduled messages that must arrive inside the window.
const RATE_SHARE_MIN: f64 = 0.95;
/// The standing delay may grow by this share of the window, or by [`GROWTH_HARMLESS_US`] if that is more.
const GROWTH_SHARE_MAX: f64 = 0.01;
const GROWTH_HARMLESS_US: f64 = 20_000.0;
/// At the maximum rate, the share by which messages sent and delivered in the window may differ.
const IMBALANCE_MAX: f64 = 0.2;
const STEAL_MAX: f64 = 0.05;
/// The percentile that a valid trial must support.
const REQUIRED_QUANTILE: f64 = 0.99;

/// Everything that a verdict rests on.
#[derive(Debug, Default)]
pub struct Evidence {
    totals: Totals,
    account: Account,
    timeline: Vec<Interval>,
    abandoned: u64,
    busy: Option<f64>,
    steal: Option<f64>,
    retried: u64,
    moves: u64,
    trouble: Option<String>,
}

impl Evidence {
    pub fn new(stage: &Stage, mut harvest: Harvest, timeline: Vec<Interval>, steal: Option<f64>) -> Self {
        harvest.ledgers.sort_by_key(|&(producer, _)| producer);
        let ledgers: Vec<_> = harvest.ledgers.into_iter().map(|(_, ledger)| ledger).collect();
        Self {
            totals: harvest.totals,
            account: settle(&ledgers, &harvest.audits),
            timeline,
            abandoned: harvest.abandoned,
            busy: harvest.busy,
            steal,
            retried: stage.retried.load(SeqCst),
            moves: stage.moves.load(SeqCst),
            trouble: stage.last_trouble(),
        }
    }

    pub fn judge(self, trial: &Trial, brokers: usize) -> Outcome {
        let mut run = self.figures(trial);
        let saturated = late_generator(&run).or_else(|| self.busy_generator(run.load));
        run.generator.saturated = saturated.is_some();
        let load = match run.load {
            Load::Fixed { offered_msgs_per_s, .. } => {
                vec![
                    saturated.clone(),
                    self.missed_rate(trial, &run, offered_msgs_per_s),
                    growing_backlog(&run),
                ]
            }
            Load::Max => vec![saturated.clone(), self.unsteady(trial)],
        };
        let audit = [self.overtaken(), self.unfinished_audit(trial)];
        run.reasons = load
            .into_iter()
            .chain(audit)
            .chain([self.stolen_cpu(), too_few(trial, &run)])
            .flatten()
            .collect();
        run.valid = run.reasons.is_empty();
        run.broken_promises = self.broken_promises(trial);
        // A saturated top rate is a lower bound, which another go would not improve on.
        let held_up = saturated.filter(|_| run.load != Load::Max);
        let disturbances = [held_up, self.stolen_cpu()].map(Option::unwrap_or_default);
        let disturbed = !run.valid && run.reasons.iter().all(|reason| disturbances.contains(reason));
        Outcome { run, disturbed, brokers, notes: self.notes(trial), left_behind: None }
    }

    fn figures(&self, trial: &Trial) -> Run {
        let (workload, totals) = (&trial.workload, &self.totals);
        let arrival = if workload.arrivals == Arrivals::Even { Arrival::Even } else { Arrival::Poisson };
        let load = match workload.rate {
            Rate::PerSecond(offered_msgs_per_s) => Load::Fixed { offered_msgs_per_s, arrival },
            Rate::Max => Load::Max,
        };
        let duration_s = workload.duration.as_secs_f64();
        Run {
            duration_s,
            msgs_per_s: totals.delivered as f64 / f64::from(workload.fan_out) / duration_s,
            payload_bytes: totals.payload_bytes,
            wire_bytes_sent: totals.wire_bytes_sent,
            wire_bytes_received: totals.wire_bytes_received,
            messages: self.account.messages,
            audit_incomplete: self.overtaken().or(self.unfinished_audit(trial)).is_some(),
            latency_us: Latencies {
                ack: Latency::from_nanos(totals.ack.clone()),
                end_to_end: Latency::from_nanos(totals.end_to_end.clone()),
                send_lag: Latency::from_nanos(totals.send_lag.clone()),
            },
            timeline: self.timeline.clone(),
            generator: GeneratorFigures {
                timer_error_us: Latency::from_nanos(totals.timer_error.clone()),
                cpu_busy: self.busy,
                cpu_steal: self.steal,
                saturated: false,
            },
            ..Run::new(&trial.mode, load)
        }
    }

    fn busy_generator(&self, load: Load) -> Option<String> {
        let percent = self.busy.filter(|&busy| busy > BUSY_MAX)? * 100.0;
        let remedy = if load == Load::Max { "" } else { "lower the rate, or " };
        Some(format!(
            "Generator saturated: a worker was busy or waiting for its CPU {percent:.0}% of the time, so the \
             target may be faster than this; {remedy}give the generator more cores that nothing else uses, with \
             producers and consumers for each."
        ))
    }

    fn missed_rate(&self, trial: &Trial, run: &Run, offered: f64) -> Option<String> {
        // Against what was drawn, not the nominal rate, from which a Poisson schedule strays by chance.
        let scheduled = self.totals.timer_error.len() + self.abandoned;
        let delivered = self.totals.delivered as f64 / f64::from(trial.workload.fan_out);
        (self.abandoned > 0 || delivered < scheduled as f64 * RATE_SHARE_MIN).then(|| {
            format!(
                "Rate not reached: {:.0} msg/s were delivered of the {offered:.0} offered; lower the rate.",
                run.msgs_per_s
            )
        })
    }

    /// Deliveries are a top rate only if the queues between producer and consumer stayed as they were.
    fn unsteady(&self, trial: &Trial) -> Option<String> {
        let sent = self.totals.sent as f64;
        let delivered = self.totals.delivered as f64 / f64::from(trial.workload.fan_out);
        (delivered == 0.0 || (sent - delivered).abs() > sent.max(delivered) * IMBALANCE_MAX).then(|| {
            format!(
                "No steady state: in the window {sent:.0} messages were sent and {delivered:.0} delivered, so \
                 queues were filling or emptying; raise the warm-up and the duration."
            )
        })
    }

    fn overtaken(&self) -> Option<String> {
        let expired = self.account.expired;
        (expired > 0).then(|| {
            format!(
                "Retention overtook a consumer: {expired} messages were removed before they were read; raise \
                 the disk budget or lower the rate."
            )
        })
    }

    fn unfinished_audit(&self, trial: &Trial) -> Option<String> {
        let Account { messages, unread, undrained, rewound, .. } = self.account;
        if rewound {
            return Some(format!(
                "Audit incomplete: a log became shorter than what had been read of it, and {unread} messages \
                 went unread; look for an unclean election or a restart on the target."
            ));
        }
        undrained.then(|| {
            let cause = self.trouble.as_ref().map(|trouble| format!(" (last error: {trouble})"));
            format!(
                "Audit incomplete: when the drain ended after {}, {} messages had no ack and {unread} were \
                 unread{}; allow a longer drain or lower the rate.",
                humantime::format_duration(trial.workload.drain),
                messages.failed,
                cause.unwrap_or_default()
            )
        })
    }

    fn stolen_cpu(&self) -> Option<String> {
        let percent = self.steal.filter(|&steal| steal > STEAL_MAX)? * 100.0;
        Some(format!(
            "CPU steal: the hypervisor took {percent:.0}% of a CPU's time; run again, or on dedicated cores."
        ))
    }

    fn broken_promises(&self, trial: &Trial) -> Vec<String> {
        let (messages, guarantee) = (self.account.messages, trial.guarantee);
        // A leader's ack says nothing of what its successor has.
        let keeps = guarantee.acks == Acks::All || (guarantee.acks == Acks::Leader && self.moves == 0);
        [
            (keeps, messages.lost, "were acked and then lost"),
            (true, messages.corrupted, "arrived with other bytes than were sent"),
            (guarantee.idempotent, messages.duplicated, "were delivered more than once despite idempotence"),
            (guarantee.idempotent, messages.reordered, "were delivered out of order despite idempotence"),
        ]
        .into_iter()
        .filter(|&(promised, count, _)| promised && count > 0)
        .map(|(_, count, what)| format!("{count} messages {what}."))
        .collect()
    }

    fn notes(&self, trial: &Trial) -> Vec<String> {
        let mut notes = Vec::new();
        if self.moves > 0 {
            notes.push(format!(
                "In a trial of {}, partitions changed leader {} times.",
                trial.mode, self.moves
            ));
        }
        if let Some(trouble) = self.trouble.as_ref().filter(|_| self.retried > 0) {
            notes.push(format!(
                "In a trial of {}, {} messages were sent again (last error: {trouble}).",
                trial.mode, self.retried
            ));
        }
        notes
    }
}

/// The generator's own lateness is much of the latency that it reports.
fn late_generator(run: &Run) -> Option<String> {
    let (error, latency) = (run.generator.timer_error_us.as_ref()?, run.latency_us.end_to_end.as_ref()?);
    [(0.5, "p50"), (0.99, "p99")].into_iter().find_map(|(quantile, name)| {
        let error_us = error.quantile_us(quantile);
        (error_us > TIMER_ERROR_HARMLESS_US.max(latency.quantile_us(quantile) / 2.0)).then(|| {
            format!(
                "Generator saturated: it was {:.1} ms late at {name}, which is most of the latency; lower the \
                 rate, or give it more cores that nothing else uses.",
                error_us / 1e3
            )
        })
    })
}

/// A stall raises latency for a while; a queue that grows raises even the best slice of each third.
fn growing_backlog(run: &Run) -> Option<String> {
    let third = run.timeline.len() / 3;
    let floor_us = |index: usize| {
        let slices = run.timeline.iter().skip(index * third).take(third);
        slices.filter_map(|slice| slice.end_to_end_p50_us).reduce(f64::min)
    };
    let (first, middle, last) = (floor_us(0)?, floor_us(1)?, floor_us(2)?);
    let allowed_us = GROWTH_HARMLESS_US.max(run.duration_s * 1e6 * GROWTH_SHARE_MAX);
    (last > middle && last - first > allowed_us).then(|| {
        format!(
            "Backlog growing: the standing delay rose from {:.1} ms to {:.1} ms, so latency depends on how \
             long the trial runs; lower the rate.",
            first / 1e3,
            last / 1e3
        )
    })
}

fn too_few(trial: &Trial, run: &Run) -> Option<String> {
    // The deliveries of one message share its fate, so they are not samples of their own.
    let deliveries = run.latency_us.end_to_end.as_ref().map_or(0, Latency::samples);
    let (messages, needed) =
        (deliveries / u64::from(trial.workload.fan_out), Latency::samples_for(REQUIRED_QUANTILE));
    (messages < needed).then(|| {
        format!(
            "Too few samples: {messages} messages were measured, and p99 needs {needed}; raise the rate or the \
             duration."
        )
    })
}

#[cfg(test)]
mod tests;
