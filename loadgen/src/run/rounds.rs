//! Runs a profile's trials in turn and collects their results.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ackbench_plots::results::{Results, Run};
use ackbench_plots::text;
use anyhow::ensure;

use super::bench::Bench;
use super::progress::Screen;
use super::{auto_rate, repeat};
use crate::exit::BadInput;
use crate::profile::{Load, Profile};
use crate::trial::{Outcome, Rate, TrialError, Workload};
use crate::units::counted;

/// How long a profile puts load on the broker. Starting and draining trials comes on top.
pub fn load_time(profile: &Profile) -> Duration {
    let probes = profile.loads.contains(&Load::Auto).then(|| auto_rate::usual_time(&profile.workload));
    let trials = trial_time(&profile.workload) * profile.trials * profile.loads.len() as u32;
    (trials + probes.unwrap_or_default()) * profile.modes.len() as u32
}

fn trial_time(workload: &Workload) -> Duration {
    workload.warmup + workload.duration
}

pub struct Rounds<'a> {
    pub profile: &'a Profile,
    pub bench: &'a Bench,
    pub cancel: &'a AtomicBool,
    pub out_dir: &'a Path,
    pub screen: Screen,
    /// Its modes are the profile's, in the same order.
    pub results: &'a mut Results,
    /// What the last trial could not remove from the target. It ends the run once that trial is kept.
    pub left_behind: Option<String>,
}

impl Rounds<'_> {
    /// Whatever ends it early, the finished trials are in `results` and on the disk.
    pub fn measure(mut self) -> anyhow::Result<()> {
        let steps = interleave(self.profile.trials, &self.rates()?, self.profile.modes.len());
        self.expect(steps.iter());
        let mut disturbed = Vec::new();
        for (index, &step) in steps.iter().enumerate() {
            if let Some(outcome) = self.take(step, &format!("{}/{}", index + 1, steps.len()))? {
                disturbed.extend(outcome.disturbed.then_some((self.results.runs.len(), step)));
                self.results.runs.push(outcome.run);
                ackbench_plots::save(self.results, self.out_dir)?;
            }
        }
        ensure!(!self.results.runs.is_empty(), "the target can run none of the modes");

        let repeats = repeat::worthwhile(&self.results.runs, disturbed);
        self.expect(repeats.iter().map(|(_, step)| step));
        for (index, step) in repeats {
            if let Some(outcome) = self.take(step, "again")? {
                repeat::replace(self.results, index, outcome.run);
                ackbench_plots::save(self.results, self.out_dir)?;
            }
        }
        self.check_clean()
    }

    fn check_clean(&mut self) -> anyhow::Result<()> {
        self.left_behind.take().map_or(Ok(()), |line| Err(anyhow::Error::msg(line)))
    }

    fn expect<'s>(&mut self, steps: impl Iterator<Item = &'s Step>) {
        self.screen.expect(steps.map(|step| self.profile.workload.warmup + step.duration).sum());
    }

    fn take(&mut self, step: Step, count: &str) -> anyhow::Result<Option<Outcome>> {
        let Step { trial, rate, duration, mode } = step;
        let mut workload = Workload { duration, ..self.profile.workload(&self.profile.modes[mode], rate) };
        // Within a round every mode gets the same messages at the same times.
        workload.seed = workload.seed.wrapping_add(u64::from(trial - 1));
        let label = format!("{count} {}", self.label(mode, rate));
        let Some(mut outcome) = self.attempt(&label, mode, workload)? else { return Ok(None) };
        outcome.run.trial = trial;
        self.screen.line(format_args!("{label}: {}", one_line(&outcome.run)));
        Ok(Some(outcome))
    }

    /// Each with the duration of its trials.
    fn rates(&mut self) -> anyhow::Result<Vec<(Rate, Duration)>> {
        let duration = self.profile.workload.duration;
        let mut rates = Vec::new();
        for load in &self.profile.loads {
            rates.push(match *load {
                Load::Given(rate) => (rate, duration),
                Load::Auto => {
                    self.screen.line("Probing for a rate that every mode can hold.");
                    let mut choice = auto_rate::find(|rate| self.probe_all(rate))?;
                    let duration = choice.lengthen(duration, self.profile.trials);
                    self.screen.line(&choice.note);
                    self.results.profile["auto_rate"] = choice.msgs_per_s.into();
                    self.results.notes.push(choice.note);
                    (Rate::PerSecond(choice.msgs_per_s), duration)
                }
            });
        }
        // A rate that was both given and chosen runs once, for the longer time.
        let longest = |rate| {
            rates.iter().filter(|each| each.0 == rate).map(|each| each.1).fold(duration, Duration::max)
        };
        Ok(text::distinct(rates.iter().map(|&(rate, _)| (rate, longest(rate)))))
    }

    fn probe_all(&mut self, rate: Rate) -> anyhow::Result<Vec<Run>> {
        let mut runs = Vec::new();
        for (index, mode) in self.profile.modes.iter().enumerate() {
            let label = format!("probe {}", self.label(index, rate));
            let run = self
                .attempt(&label, index, auto_rate::probe(self.profile.workload(mode, rate)))?
                .map(|outcome| outcome.run);
            // A probe is in no report, and what it disproved must not vanish with it.
            if let Some(broken) = run.as_ref().and_then(|run| run.broken_promises.first()) {
                anyhow::bail!("{label} broke a promise: {broken} Give --rate to measure it in full.");
            }
            runs.extend(run);
        }
        Ok(runs)
    }

    fn label(&self, mode: usize, rate: Rate) -> String {
        let name = &self.profile.modes[mode].name;
        match rate {
            Rate::PerSecond(rate) => format!("{name} at {}", text::without_zeros(&text::quantity(rate))),
            Rate::Max => format!("{name} at max"),
        }
    }

    /// `None` if the target cannot honour the mode, which is then skipped for the rest of the run.
    fn attempt(&mut self, label: &str, mode: usize, workload: Workload) -> anyhow::Result<Option<Outcome>> {
        self.check_clean()?;
        self.screen.begin_trial(label.to_owned(), trial_time(&workload));
        if self.results.modes[mode].skipped.is_some() {
            return Ok(None);
        }
        let error = match self.bench.trial(&self.profile.modes[mode], workload, self.cancel, &mut self.screen)
        {
            Ok(outcome) => {
                self.results
                    .target
                    .description
                    .get_or_insert_with(|| counted(outcome.brokers as u64, "broker"));
                self.results.notes =
                    text::distinct(self.results.notes.drain(..).chain(outcome.notes.clone()));
                self.left_behind.clone_from(&outcome.left_behind);
                return Ok(Some(outcome));
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(TrialError::Unsupported(reason)) => {
                self.screen.line(format_args!("{label}: skipped: {reason}"));
                self.results.modes[mode].skipped = Some(reason.clone());
                Ok(None)
            }
            Some(TrialError::Invalid(problem)) => Err(BadInput(problem.clone()).into()),
            _ => Err(error.context(label.to_owned())),
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    trial: u32,
    rate: Rate,
    duration: Duration,
    /// An index into the profile's modes.
    mode: usize,
}

/// Every round measures everything once and starts with another mode,
/// so that neither a slow spell of the host nor a place in the order favours one.
fn interleave(trials: u32, rates: &[(Rate, Duration)], modes: usize) -> Vec<Step> {
    let mut steps = Vec::new();
    for round in 0..trials {
        for &(rate, duration) in rates {
            steps.extend((0..modes).map(|place| Step {
                trial: round + 1,
                rate,
                duration,
                mode: (place + round as usize) % modes,
            }));
        }
    }
    steps
}

fn one_line(run: &Run) -> String {
    let p99 = run.latency_us.end_to_end.as_ref().and_then(|latency| latency.supported_quantile_us(0.99));
    let parts = [
        Some(format!("{} msg/s", text::quantity(run.msgs_per_s))),
        p99.map(|p99| format!("end-to-end p99 {}", text::micros(p99))),
        (!run.valid).then(|| "not valid".to_owned()),
        (!run.broken_promises.is_empty()).then(|| "BROKEN PROMISE".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
