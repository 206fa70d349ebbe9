//! `rate = "auto"`: finds one fixed rate that every mode can hold.
//!
//! Latency near saturation measures the queue and not the ack, so the rate is a small share of the slowest
//! mode's top throughput. It is a round number, so that runs on one host mostly get the same.

use std::time::Duration;

use ackbench_plots::results::{Latency, Run};
use ackbench_plots::text;
use anyhow::{bail, ensure};

use crate::trial::{Arrivals, Rate, Workload};

const SHARE_OF_SLOWEST: f64 = 0.1;
/// Top throughput comes from batches. At a low rate each message is a request and a fetch of its own, and
/// 20,000 of those a second can fill a core.
const RATE_MAX_PER_S: f64 = 5_000.0;
const HELD_SHARE_MIN: f64 = 0.9;
const CANDIDATES_MAX: usize = 4;
const PROBE_WARMUP: Duration = Duration::from_millis(100);
const PROBE_DURATION: Duration = Duration::from_millis(300);
/// A probe at a fixed rate lasts for at least this many messages, so that one more or less decides nothing.
const PROBE_MESSAGES_MIN: f64 = 20.0;
/// Trials are lengthened by at most this factor, and to at most [`LENGTHENED_MAX`].
const LENGTHENING_MAX: u32 = 20;
const LENGTHENED_MAX: Duration = Duration::from_secs(30);
/// Standard deviations by which a Poisson count may fall short and still be enough.
const SPARE_DEVIATIONS: f64 = 4.0;

/// A rate, and the sentence that explains it in the report.
pub struct Choice {
    pub msgs_per_s: f64,
    pub note: String,
}

impl Choice {
    /// How long each of `trials` must last at this rate, if `duration` gives too few samples: long enough for
    /// p99.9 of them all, or if that is beyond the bound, for the p99 that each needs to be valid.
    pub fn lengthen(&mut self, duration: Duration, trials: u32) -> Duration {
        let time_for = |quantile, trials: u32| {
            let samples = Latency::samples_for(quantile) as f64;
            let seconds = (samples + SPARE_DEVIATIONS * samples.sqrt()) / f64::from(trials) / self.msgs_per_s;
            Duration::from_millis((seconds * 10.0).ceil() as u64 * 100)
        };
        let for_p99 = time_for(0.99, 1);
        let bound = (duration * LENGTHENING_MAX).min(LENGTHENED_MAX);
        let aims = [(time_for(0.999, trials).max(for_p99), "p99.9"), (for_p99, "p99")];
        match aims.into_iter().find(|&(time, _)| time <= bound) {
            Some((time, percentile)) if time > duration => {
                let seconds = time.as_secs_f64();
                self.note += &format!(
                    " Trials at this rate last {seconds:.1} s, to have enough samples for {percentile}."
                );
                time
            }
            _ => duration,
        }
    }
}

/// A short version of `workload`.
pub fn probe(workload: Workload) -> Workload {
    let for_messages = match workload.rate {
        Rate::PerSecond(rate) => Duration::from_secs_f64(PROBE_MESSAGES_MIN / rate),
        Rate::Max => Duration::ZERO,
    };
    Workload {
        warmup: PROBE_WARMUP.max(workload.linger * 2),
        duration: PROBE_DURATION.max(workload.linger * 10).max(for_messages),
        arrivals: Arrivals::Even,
        ..workload
    }
}

/// The load time that each mode spends in probes when the first candidate holds.
pub fn usual_time(workload: &Workload) -> Duration {
    let probe = probe(Workload { rate: Rate::Max, ..workload.clone() });
    (probe.warmup + probe.duration) * 2
}

/// `probe_all` runs a [`probe`] of every mode at the rate that it is given.
pub fn find(mut probe_all: impl FnMut(Rate) -> anyhow::Result<Vec<Run>>) -> anyhow::Result<Choice> {
    let tops = probe_all(Rate::Max)?;
    let Some(slowest) = tops.iter().min_by(|a, b| a.msgs_per_s.total_cmp(&b.msgs_per_s)) else {
        bail!("the target can run none of the modes");
    };
    ensure!(
        slowest.msgs_per_s > 0.0,
        "{} delivered nothing in a short probe; set --rate yourself",
        slowest.mode
    );
    let mut rate = round_down((slowest.msgs_per_s * SHARE_OF_SLOWEST).min(RATE_MAX_PER_S));
    let mut tried = 1;
    loop {
        let runs = probe_all(Rate::PerSecond(rate))?;
        let shown = text::without_zeros(&text::quantity(rate));
        let verdict = match runs.iter().find(|run| run.msgs_per_s < rate * HELD_SHARE_MIN) {
            None => "every mode held it".to_owned(),
            Some(run) if tried == CANDIDATES_MAX => format!("{} did not hold even that", run.mode),
            Some(_) => {
                (rate, tried) = (round_down(rate * 0.99), tried + 1);
                continue;
            }
        };
        let note = format!(
            "Short probes chose {shown} msg/s, and {verdict}. To compare with another run, give both the same \
             --rate."
        );
        return Ok(Choice { msgs_per_s: rate, note });
    }
}

/// The highest of 1, 2, 5, 10, 20, 50 and so on that is not above `rate`, and at least 1.
fn round_down(rate: f64) -> f64 {
    let steps = (0..10).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * f64::from(10_u32.pow(power))));
    steps.take_while(|step| *step <= rate).last().unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use ackbench_plots::results::Load;

    use super::*;

    /// Each mode is its top throughput and the highest fixed rate that it holds.
    fn chosen(modes: &[(f64, f64)]) -> anyhow::Result<Choice> {
        find(|rate| {
            let run = |&(top, held): &(f64, f64)| Run {
                msgs_per_s: if let Rate::PerSecond(offered) = rate { offered.min(held) } else { top },
                ..Run::new("mode", Load::Max)
            };
            Ok(modes.iter().map(run).collect())
        })
    }

    #[test]
    fn rate_is_a_round_share_of_the_slowest_mode() {
        assert_eq!(chosen(&[(9e5, 9e5), (7_000.0, 7_000.0)]).unwrap().msgs_per_s, 500.0);
        assert_eq!(chosen(&[(9e6, 9e6)]).unwrap().msgs_per_s, RATE_MAX_PER_S);
    }

    #[test]
    fn rate_steps_down_until_every_mode_holds_it() {
        let choice = chosen(&[(1e5, 1e5), (2e5, 3_000.0)]).unwrap();
        assert_eq!(choice.msgs_per_s, 2_000.0);
        assert!(choice.note.contains("every mode held it"));
    }

    #[test]
    fn trials_at_a_low_rate_are_lengthened_within_a_bound() {
        let lengthened = |msgs_per_s, trials| {
            let mut choice = Choice { msgs_per_s, note: String::new() };
            let duration = choice.lengthen(Duration::from_millis(1500), trials);
            (duration.as_millis(), choice.note.rsplit(' ').next().unwrap().to_owned())
        };
        assert_eq!(lengthened(5_000.0, 3), (1_500, String::new()));
        assert_eq!(lengthened(500.0, 3), (7_000, "p99.9.".to_owned()));
        assert_eq!(lengthened(500.0, 50), (2_300, "p99.9.".to_owned()));
        assert_eq!(lengthened(100.0, 3), (11_300, "p99.".to_owned()));
        assert_eq!(lengthened(10.0, 3), (1_500, String::new()));
    }

    #[test]
    fn rate_that_was_never_held_is_not_called_held() {
        assert!(chosen(&[(1e5, 10.0)]).unwrap().note.contains("did not hold"));
        assert!(chosen(&[(0.0, 0.0)]).is_err());
    }
}
