//! `ackbench run`: from a profile to a report.

mod args;
mod auto_rate;
mod bench;
pub mod data;
mod engine;
mod meter;
mod out_dir;
mod progress;
mod repeat;
mod rounds;
mod signals;

use std::time::{SystemTime, UNIX_EPOCH};

use ackbench_plots::results::{Results, Run};
use anyhow::{anyhow, ensure};
pub use args::Args;
pub use rounds::load_time;

use self::bench::Bench;
use self::out_dir::OutDir;
use self::progress::Screen;
use self::rounds::Rounds;
use crate::host::{self, cores};
use crate::mode::Mode;
use crate::profile::{Load, Profile, Source};
use crate::trial::{Durability, Rate, TrialError};
use crate::units::counted;
use crate::{commands, terminal};

const PAGE_CACHE_CAVEAT: &str = "A mode that does not sync can outrun the disk for as long as the page cache has room. For a \
     rate that the disk sustains, raise duration and disk_budget until a trial writes more than the broker's \
     memory holds.";

pub fn run(args: &Args) -> anyhow::Result<()> {
    let profile = Profile::resolve(&Source::find(&args.profile)?, &args.overrides()?)?;
    let target = args.target()?;
    if args.dry_run {
        return terminal::print(format_args!("{:#}", profile.to_json()));
    }
    let cancel = signals::watch()?;
    terminal::show_warnings();
    host::raise_open_file_limit();
    let bench = Bench::prepare(args, target, &profile)?;
    let started = SystemTime::now().max(UNIX_EPOCH);
    let out = OutDir::claim(args.out.as_deref(), &profile.name, started)?;
    let mut results = begin_results(&profile, &bench, started)?;
    announce(&profile, &results);

    let screen = Screen::new(load_time(&profile));
    let (profile, bench, out_dir) = (&profile, &bench, out.path());
    let ended =
        Rounds { profile, bench, cancel: &cancel, out_dir, screen, results: &mut results, left_behind: None }
            .measure();

    results.interrupted =
        ended.as_ref().is_err_and(|error| error.downcast_ref() == Some(&TrialError::Cancelled));
    let ended = if results.interrupted {
        Err(anyhow!("interrupted after {}", counted(results.runs.len() as u64, "finished trial")))
    } else {
        ended.inspect_err(|error| results.error = Some(format!("{error:#}")))
    };
    if !results.runs.is_empty() {
        terminal::note("");
        let saved = ackbench_plots::save(&results, out_dir);
        commands::publish(&results, out_dir)?;
        saved?;
    }
    ended?;
    judge(&results, args.strict)
}

fn begin_results(profile: &Profile, bench: &Bench, started: SystemTime) -> anyhow::Result<Results> {
    let replicas = profile.workload.replicas;
    let mut results = Results {
        started_unix_s: started.duration_since(UNIX_EPOCH)?.as_secs(),
        // What the file says after each trial stays true if the process is then killed.
        interrupted: true,
        host: host::facts(),
        profile_name: profile.name.clone(),
        settings: profile.summary(),
        profile: profile.to_json(),
        notes: host::build_caveat().into_iter().collect(),
        modes: profile
            .modes
            .iter()
            .map(|mode| mode.promise(replicas, bench.storage(), &profile.modes))
            .collect(),
        ..Results::default()
    };
    bench.describe(&mut results)?;
    let is_written = |mode: &Mode| mode.guarantee.durability == Durability::Written;
    if profile.loads.contains(&Load::Given(Rate::Max)) && profile.modes.iter().any(is_written) {
        results.notes.push(PAGE_CACHE_CAVEAT.to_owned());
    }
    Ok(results)
}

fn announce(profile: &Profile, results: &Results) {
    let (host, target) = (&results.host, &results.target);
    let seconds = load_time(profile).as_secs_f64().ceil();
    terminal::note(format_args!("Running {} on {}: {seconds} s of load.", profile.name, target.name));
    let mut setup = format!("Generator on CPU {}", cores::list(&host.generator_cores));
    if let (Some(data), Some(file_system)) = (&target.description, &host.file_system) {
        setup += &format!(", engine on CPU {}, {data} ({file_system})", cores::list(&host.engine_cores));
    }
    terminal::note(setup + ".");
    results.notes.iter().filter(|note| *note != PAGE_CACHE_CAVEAT).for_each(terminal::note);
}

/// Whether a run that reached its end has failed all the same.
fn judge(results: &Results, strict: bool) -> anyhow::Result<()> {
    let trials = |test: fn(&&Run) -> bool| results.runs.iter().filter(test).count() as u64;
    let broken = trials(|run| !run.broken_promises.is_empty());
    ensure!(broken == 0, "a promise was broken in {}", counted(broken, "trial"));
    if strict {
        let invalid = trials(|run| !run.valid);
        ensure!(invalid == 0, "--strict: {} not valid", counted(invalid, "trial"));
        let skipped = results.modes.iter().filter(|mode| mode.skipped.is_some()).count() as u64;
        ensure!(skipped == 0, "--strict: {} skipped", counted(skipped, "mode"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ackbench_plots::results::Load;

    use super::*;

    #[test]
    fn broken_promise_always_fails_and_invalid_trial_only_when_strict() {
        let passes = |valid, broken_promises| {
            let run = Run { valid, broken_promises, ..Run::new("acks-1", Load::Max) };
            let results = Results { runs: vec![run], ..Results::default() };
            [false, true].map(|strict| judge(&results, strict).is_ok())
        };
        assert_eq!(passes(true, vec![]), [true, true]);
        assert_eq!(passes(false, vec![]), [true, false]);
        assert_eq!(passes(true, vec!["1 acked message was lost.".to_owned()]), [false, false]);
    }
}
