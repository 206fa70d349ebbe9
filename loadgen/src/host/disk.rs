//! The file system under a directory: its kind, its room and the time of a sync.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use ackbench_plots::results::FsyncLatency;
use anyhow::Context;
use rustix::fs::{Access, AtFlags, CWD, StatxFlags};

const SYNC_BLOCK_BYTES: usize = 4096;
const SYNC_SAMPLES_MAX: usize = 200;
const SYNC_TIME_MAX: Duration = Duration::from_millis(500);

/// A directory in which this process can make files.
#[derive(Clone, Debug)]
pub struct Place {
    pub dir: PathBuf,
    /// Such as `ext4`.
    pub file_system: String,
    /// Nothing here survives a power cut, synced or not.
    pub in_memory: bool,
    pub free_bytes: u64,
}

impl Place {
    pub fn inspect(dir: &Path) -> io::Result<Self> {
        let dir = dir.canonicalize()?;
        rustix::fs::access(dir.join("."), Access::WRITE_OK | Access::EXEC_OK)?;
        let space = rustix::fs::statvfs(&dir)?;
        let (file_system, device) = mount_of(&dir).unwrap_or_else(|| ("unknown".to_owned(), String::new()));
        let in_memory = ["tmpfs", "ramfs", "devtmpfs", "rootfs"].contains(&file_system.as_str())
            || ["/dev/ram", "/dev/zram"].iter().any(|prefix| device.starts_with(prefix));
        Ok(Self { dir, file_system, in_memory, free_bytes: space.f_bavail.saturating_mul(space.f_frsize) })
    }
}

/// The type and the device of the mount that holds `dir`.
fn mount_of(dir: &Path) -> Option<(String, String)> {
    let id = rustix::fs::statx(CWD, dir, AtFlags::empty(), StatxFlags::MNT_ID).ok()?.stx_mnt_id;
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let line = mounts.lines().find(|line| line.starts_with(&format!("{id} ")))?;
    let mut fields = line.split_once(" - ")?.1.split(' ').map(str::to_owned);
    Some((fields.next()?, fields.next()?))
}

/// Times overwrites of one block, each with its `fdatasync`, as the engine's journal does them.
pub fn measure_fsync(dir: &Path) -> anyhow::Result<FsyncLatency> {
    let mut times = sync_times(dir).with_context(|| format!("cannot write and sync in {}", dir.display()))?;
    times.sort_unstable();
    let micros = |index: usize| times[index].as_nanos() as f64 / 1e3;
    Ok(FsyncLatency {
        samples: times.len() as u64,
        p50_us: micros(times.len() / 2),
        max_us: micros(times.len() - 1),
    })
}

/// At least one.
fn sync_times(dir: &Path) -> io::Result<Vec<Duration>> {
    // The file has no name, so nothing is left if the process is killed.
    let file = tempfile::tempfile_in(dir)?;
    let block: [u8; SYNC_BLOCK_BYTES] = rand::random();
    let write = |index: usize| file.write_all_at(&block, (index * SYNC_BLOCK_BYTES) as u64);
    (0..SYNC_SAMPLES_MAX).try_for_each(write)?;
    file.sync_all()?;
    let begun = Instant::now();
    let mut times = Vec::new();
    while times.is_empty() || (times.len() < SYNC_SAMPLES_MAX && begun.elapsed() < SYNC_TIME_MAX) {
        let start = Instant::now();
        write(times.len())?;
        file.sync_data()?;
        times.push(start.elapsed());
    }
    Ok(times)
}
