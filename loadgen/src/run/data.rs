//! Where the embedded engine keeps its data, and the removal of what killed runs left there.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ackbench_plots::text;
use rustix::process::{Pid, geteuid, test_kill_process};

use crate::exit::BadInput;
use crate::host::disk::Place;
use crate::units::MIB;

/// Followed by the id of the run's process, a dash and 16 hexadecimal digits.
const DIR_PREFIX: &str = "ackbench-data-";
/// Room for each engine core's journal and indexes, beside the topics.
const CORE_OVERHEAD_BYTES: u64 = 256 * MIB;

/// The place that was asked for, or else the first usual one that is on a disk and has room.
pub fn choose(asked: Option<&Path>, topic_bytes: u64, engine_cores: usize) -> Result<Place, BadInput> {
    let inspect = |dir: &Path| {
        sweep(dir);
        Place::inspect(dir)
    };
    let places: Vec<Place> = match asked {
        Some(dir) => vec![inspect(dir).map_err(|error| {
            BadInput(format!("--data-dir {}: {error}; name a directory that you can write to", dir.display()))
        })?],
        None => usual_dirs().iter().filter_map(|dir| inspect(dir).ok()).collect(),
    };
    pick(places, topic_bytes.saturating_add(engine_cores as u64 * CORE_OVERHEAD_BYTES))
}

/// `/tmp` comes last because it is often in memory.
fn usual_dirs() -> Vec<PathBuf> {
    let dirs = [Some("/var/tmp".into()), Some(".".into()), std::env::home_dir(), Some(std::env::temp_dir())];
    dirs.into_iter().flatten().collect()
}

fn pick(mut places: Vec<Place>, needed_bytes: u64) -> Result<Place, BadInput> {
    // Memory serves only where there is no disk at all: a full disk must not silently change what is measured.
    if places.iter().any(|place| !place.in_memory) {
        places.retain(|place| !place.in_memory);
    }
    if let Some(place) = places.iter().find(|place| place.free_bytes >= needed_bytes) {
        return Ok(place.clone());
    }
    Err(BadInput(match places.iter().min_by_key(|place| needed_bytes - place.free_bytes) {
        Some(roomiest) => format!(
            "the engine may need {}, and {} has {} free; use --data-dir on another disk, or lower the bound with \
             --set disk_budget=SIZE",
            text::bytes(needed_bytes as f64),
            roomiest.dir.display(),
            text::bytes(roomiest.free_bytes as f64),
        ),
        None => "found no directory for the engine's data; name one with --data-dir".to_owned(),
    }))
}

/// A path inside `parent` that nobody else will choose or can guess.
pub fn new_dir(parent: &Path) -> PathBuf {
    parent.join(format!("{DIR_PREFIX}{}-{:016x}", std::process::id(), rand::random::<u64>()))
}

/// An engine removes its own data, unless it is killed or the power fails. This removes a directory only if
/// it has a name from [`new_dir`], is this user's, its run has ended and no engine holds its lock.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let Some(run) = entry.file_name().to_str().and_then(run_of) else { continue };
        // This does not follow a link.
        let is_own = entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw());
        if is_own
            && test_kill_process(run) == Err(rustix::io::Errno::SRCH)
            && let Ok(dir) = File::open(entry.path())
            && dir.try_lock().is_ok()
        {
            // What cannot be removed only takes room, which is checked next.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn run_of(dir_name: &str) -> Option<Pid> {
    let (pid, random) = dir_name.strip_prefix(DIR_PREFIX)?.split_once('-')?;
    let is_ours = random.len() == 16 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
    Pid::from_raw(pid.parse().ok().filter(|_| is_ours)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweep_removes_only_data_that_nobody_uses() {
        let parent = tempfile::tempdir().unwrap();
        // Above the kernel's highest process id.
        let of_dead_run = |tail: &str| parent.path().join(format!("{DIR_PREFIX}{}-{tail}", i32::MAX));
        let stale = of_dead_run("000000000000000a");
        let (locked, link) = (of_dead_run("000000000000000b"), of_dead_run("000000000000000c"));
        let kept =
            [locked.clone(), new_dir(parent.path()), of_dead_run("notes"), parent.path().join("other")];
        for dir in kept.iter().chain([&stale]) {
            fs::create_dir(dir).unwrap();
            fs::write(dir.join("file"), "data").unwrap();
        }
        std::os::unix::fs::symlink(&kept[3], &link).unwrap();
        let engine = File::open(&locked).unwrap();
        engine.lock().unwrap();

        sweep(parent.path());

        assert!(!stale.exists());
        assert!(kept.iter().chain([&link]).all(|dir| dir.join("file").exists()));
    }

    #[test]
    fn memory_is_picked_only_where_there_is_no_disk() {
        let place = |dir: &str, in_memory, free_bytes| Place {
            dir: dir.into(),
            file_system: String::new(),
            in_memory,
            free_bytes,
        };
        let places = vec![place("memory", true, 900), place("small", false, 10), place("large", false, 100)];
        assert_eq!(pick(places.clone(), 50).unwrap().dir, Path::new("large"));
        assert!(pick(places.clone(), 500).unwrap_err().0.contains("large has 100 B free"));
        assert_eq!(pick(places[..1].to_vec(), 500).unwrap().dir, Path::new("memory"));
    }
}
