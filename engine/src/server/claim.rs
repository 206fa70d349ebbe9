//! What the engine takes from its host: CPUs, descriptors, and a data directory of its own.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::thread::{CpuSet, sched_setaffinity};

use super::StartError;
use crate::host;
use crate::io::{Disk, RealDisk, failed};

const MAX_PARTITIONS: usize = 100_000;
/// A killed engine's lock and ports are released only after its rings have been torn down.
const RELEASE_PATIENCE: Duration = Duration::from_millis(500);

pub fn cpus(asked: Vec<usize>) -> Result<Vec<usize>, StartError> {
    let allowed = host::allowed_cpus();
    let cpus = if asked.is_empty() { allowed.clone() } else { asked };
    let usable: BTreeSet<_> = cpus.iter().filter(|cpu| allowed.contains(cpu)).collect();
    if usable.is_empty() || usable.len() != cpus.len() {
        return Err(StartError::Cpus { asked: cpus, allowed });
    }
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    sched_setaffinity(None, &set).map_err(io::Error::from)?;
    Ok(cpus)
}

/// How the open-file limit is shared out, so that neither use can starve the other.
pub struct Descriptors {
    pub partitions: usize,
    pub connections: usize,
}

/// Raises the open-file limit as far as is allowed. An eighth is left for older segments and jobs.
pub fn descriptors() -> Descriptors {
    let limit = host::raise_open_file_limit().unwrap_or(1 << 20) as usize;
    Descriptors { partitions: (limit / 8 * 5).min(MAX_PARTITIONS), connections: limit / 4 }
}

/// Makes the directory if need be, and locks it until the returned file is closed.
pub fn data_dir(path: &Path) -> Result<fs::File, StartError> {
    let absolute = std::path::absolute(path).map_err(failed("find", path))?;
    let missing = absolute.ancestors().take_while(|dir| !dir.exists()).count();
    RealDisk.create_dir(path)?;
    absolute.ancestors().skip(1).take(missing).try_for_each(|parent| RealDisk.sync_dir(parent))?;

    let dir = fs::File::open(path).map_err(failed("open", path))?;
    match while_being_released(io::ErrorKind::WouldBlock, || Ok(dir.try_lock()?)) {
        Ok(()) => Ok(dir),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(StartError::Locked(path.into())),
        Err(error) => Err(failed("lock", path)(error).into()),
    }
}

/// Repeats `claim` for a short while, as long as it fails with `taken`.
pub fn while_being_released<T>(taken: io::ErrorKind, claim: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + RELEASE_PATIENCE;
    loop {
        match claim() {
            Err(error) if error.kind() == taken && Instant::now() < deadline => {
                thread::sleep(RELEASE_PATIENCE / 50)
            }
            result => return result,
        }
    }
}
