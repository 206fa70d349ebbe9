//! The sentences around the tables.

use std::time::{Duration, UNIX_EPOCH};

use crate::results::{Results, Run};
use crate::summary::Summary;
use crate::text::{self, distinct};

/// The start of the year 10000, which RFC 3339 cannot express.
const UNIX_TIME_END_S: u64 = 253_402_300_800;

pub fn heading(results: &Results) -> String {
    format!("{} on {}", results.profile_name, results.target.name)
}

/// Why some or all of the results are missing.
pub fn unfinished(summary: &Summary) -> Vec<String> {
    let results = summary.results;
    let mut lines = Vec::new();
    if let Some(error) = &results.error {
        lines.push(format!("The run failed: {error}"));
    } else if results.interrupted {
        lines.push("The run was interrupted; only finished trials are shown.".to_owned());
    }
    let mut not_run = Vec::new();
    for mode in &results.modes {
        match &mode.skipped {
            Some(reason) => lines.push(format!("{} was skipped: {reason}", mode.name)),
            None if results.runs.iter().all(|run| run.mode != mode.name) => not_run.push(mode.name.as_str()),
            None => {}
        }
    }
    if results.runs.is_empty() {
        lines.push("No trial finished.".to_owned());
    } else if !not_run.is_empty() {
        lines.push(format!("No trial finished for {}.", not_run.join(", ")));
    }
    lines
}

pub fn broken_promises(summary: &Summary) -> Vec<String> {
    per_trial(summary, |run| run.broken_promises.clone())
}

pub fn invalid_runs(summary: &Summary) -> Vec<String> {
    per_trial(summary, |run| match (run.valid, run.reasons.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => vec!["no reason was recorded".to_owned()],
        (false, false) => run.reasons.clone(),
    })
}

/// Each finding once, after the runs to which it applies.
fn per_trial(summary: &Summary, findings: impl Fn(&Run) -> Vec<String>) -> Vec<String> {
    let mut found = Vec::new();
    for group in &summary.groups {
        for run in &group.trials {
            let trial =
                if group.trials.len() > 1 { format!(" (trial {})", run.trial) } else { String::new() };
            let mode = format!("{}{trial}", group.mode);
            found.extend(
                findings(run).into_iter().map(|finding| ((group.conditions(), finding), mode.clone())),
            );
        }
    }
    let line = |shared: &(String, String)| {
        let modes: Vec<&str> =
            found.iter().filter(|(key, _)| key == shared).map(|(_, mode)| &**mode).collect();
        format!("{} at {}: {}", modes.join(", "), shared.0, shared.1)
    };
    distinct(found.iter().map(|(key, _)| key)).into_iter().map(line).collect()
}

pub fn notes(results: &Results) -> Vec<String> {
    distinct(results.modes.iter().flat_map(|mode| &mode.notes).chain(&results.notes).cloned())
}

/// The facts that are known about host and target, each with its label.
pub fn setup(results: &Results) -> Vec<(&'static str, String)> {
    let host = &results.host;
    let cores = |cores: &[usize]| cores.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let started = (1..UNIX_TIME_END_S).contains(&results.started_unix_s).then(|| {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(results.started_unix_s))
            .to_string()
    });
    let fsync = host.fsync.map(|fsync| {
        let (p50, max) = (text::micros(fsync.p50_us), text::micros(fsync.max_us));
        format!("p50 {p50}, max {max} ({} samples)", text::count(fsync.samples))
    });
    let facts = [
        ("Target", Some(results.target.name.clone())),
        ("About the target", results.target.description.clone()),
        ("Workload", Some(results.settings.clone())),
        ("Kernel", Some(host.kernel.clone())),
        ("CPU", Some(host.cpu.clone())),
        ("Usable CPUs", (host.cpus > 0).then(|| host.cpus.to_string())),
        ("Memory", host.memory_bytes.map(|bytes| text::bytes(bytes as f64))),
        ("Engine on CPUs", Some(cores(&host.engine_cores))),
        ("Generator on CPUs", Some(cores(&host.generator_cores))),
        ("File system", host.file_system.clone()),
        ("Write and fsync", fsync),
        ("Started", started),
        ("ackbench", Some(results.version.clone())),
    ];
    facts
        .into_iter()
        .filter_map(|(label, fact)| Some((label, fact.filter(|fact| !fact.is_empty())?)))
        .collect()
}
