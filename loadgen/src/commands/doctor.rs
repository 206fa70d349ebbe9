//! `ackbench doctor`: what would stop a run on this host, or distort it.

use std::fs;
use std::path::Path;

use ackbench_plots::text;
use anyhow::ensure;

use self::Finding::{Failure, Fine, Warning};
use crate::host::cores::{self, Demand, Placement, Topology};
use crate::host::{self, disk};
use crate::run::data;
use crate::terminal;
use crate::trial::Workload;
use crate::units::counted;

/// Enough for a few hundred partitions and connections.
const OPEN_FILES_COMFORTABLE: u64 = 1024;

enum Finding {
    Fine(String),
    /// Runs work, and their figures need care.
    Warning(String),
    /// Runs cannot work.
    Failure(String),
}

pub fn doctor(data_dir: Option<&Path>) -> anyhow::Result<()> {
    let facts = host::facts();
    let mut findings = vec![
        ("kernel", Fine(facts.kernel)),
        ("io_uring", io_uring()),
        ("CPU", Fine(format!("{}, {} usable", facts.cpu, facts.cpus))),
    ];
    findings.extend(placement().into_iter().map(|finding| ("cores", finding)));
    findings.extend(governor().map(|finding| ("governor", finding)));
    findings.extend(clock().map(|finding| ("clock", finding)));
    findings.extend(facts.memory_bytes.map(|bytes| ("memory", Fine(text::bytes(bytes as f64)))));
    findings.push(("open files", open_files()));
    findings.extend(storage(data_dir));
    findings.extend(host::build_caveat().map(|caveat| ("build", Warning(caveat))));

    let failures = findings.iter().filter(|(_, finding)| matches!(finding, Failure(_))).count();
    let row = |(subject, finding): (&str, Finding)| match finding {
        Fine(detail) => ["ok".to_owned(), subject.to_owned(), detail],
        Warning(detail) => ["warning".to_owned(), subject.to_owned(), detail],
        Failure(detail) => ["FAILED".to_owned(), subject.to_owned(), detail],
    };
    terminal::print(terminal::columns(&findings.into_iter().map(row).collect::<Vec<_>>()))?;
    ensure!(failures == 0, "{} failed", counted(failures as u64, "check"));
    Ok(())
}

fn io_uring() -> Finding {
    match ackbench_engine::check_io_uring() {
        Ok(()) => Fine("available".to_owned()),
        Err(error) => Failure(error.to_string()),
    }
}

fn placement() -> Vec<Finding> {
    let demand = Demand { engine: usize::MAX, generator: usize::MAX };
    match Topology::of_this_process().and_then(|topology| Ok(topology.place(demand, &[], &[])?)) {
        Ok(Placement { engine, generator, caveats }) => {
            let at_most =
                format!("engine on {}, generator on {}", cores::list(&engine), cores::list(&generator));
            std::iter::once(Fine(at_most)).chain(caveats.into_iter().map(Warning)).collect()
        }
        Err(error) => vec![Failure(error.to_string())],
    }
}

fn setting(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// Virtual machines have none.
fn governor() -> Option<Finding> {
    Some(match setting("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")? {
        name if name == "performance" => Fine(name),
        name => Warning(format!(
            "{name}: clock speed follows load, which adds latency at low rates; try `cpupower frequency-set -g \
             performance`"
        )),
    })
}

fn clock() -> Option<Finding> {
    Some(match setting("/sys/devices/system/clocksource/clocksource0/current_clocksource")? {
        name if ["hpet", "acpi_pm", "jiffies"].contains(&name.as_str()) => {
            Warning(format!("{name} is slow to read or coarse, which shows in every latency; prefer tsc"))
        }
        name => Fine(name),
    })
}

fn open_files() -> Finding {
    match host::raise_open_file_limit() {
        None => Fine("no limit".to_owned()),
        Some(limit @ OPEN_FILES_COMFORTABLE..) => Fine(format!("up to {}", text::count(limit))),
        Some(limit) => {
            Warning(format!("only {limit}; raise the hard limit (`ulimit -Hn`) for many partitions"))
        }
    }
}

fn storage(data_dir: Option<&Path>) -> Vec<(&'static str, Finding)> {
    let place = match data::choose(data_dir, Workload::default().disk_budget_bytes, 1) {
        Ok(place) => place,
        Err(error) => return vec![("data", Failure(error.to_string()))],
    };
    let free = text::bytes(place.free_bytes as f64);
    let described = format!("{} ({}, {free} free)", place.dir.display(), place.file_system);
    let data = if place.in_memory {
        Warning(format!("{described} is in memory, so modes that sync are not valid; use --data-dir"))
    } else {
        Fine(described)
    };
    let fsync = match disk::measure_fsync(&place.dir) {
        Ok(fsync) => Fine(format!("p50 {}, max {}", text::micros(fsync.p50_us), text::micros(fsync.max_us))),
        Err(error) => Failure(format!("{error:#}")),
    };
    vec![("data", data), ("fsync", fsync)]
}
