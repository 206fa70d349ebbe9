//! The directory for a run's results. It never holds anything older.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::exit::BadInput;

const DEFAULT_PARENT: &str = "results";
/// Runs of one profile that start in the same second.
const NAMESAKES_MAX: u32 = 100;

/// Removes the directories that it made, if they are still empty when it is dropped.
pub struct OutDir {
    path: PathBuf,
    /// Innermost first.
    made: Vec<PathBuf>,
    /// Keeps a second run out while the directory is still empty.
    _lock: File,
}

impl OutDir {
    /// Takes the directory that was asked for, or else `results/PROFILE-TIME`, with the time in UTC.
    pub fn claim(asked: Option<&Path>, profile_name: &str, now: SystemTime) -> Result<Self, BadInput> {
        let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
        let stem = format!("{DEFAULT_PARENT}/{profile_name}-{time}");
        let mut path = asked.map_or_else(|| PathBuf::from(&stem), Path::to_owned);
        let mut namesakes = 2..=NAMESAKES_MAX;
        loop {
            let error = match Self::take(&path) {
                Ok(dir) => return Ok(dir),
                Err(error) => error,
            };
            match namesakes.next() {
                Some(number) if asked.is_none() && error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    path = format!("{stem}-{number}").into();
                }
                _ => {
                    return Err(BadInput(format!(
                        "cannot put results in {}: {error}; name a new or empty directory with --out",
                        path.display()
                    )));
                }
            }
        }
    }

    fn take(path: &Path) -> io::Result<Self> {
        let taken = |why| io::Error::new(io::ErrorKind::DirectoryNotEmpty, why);
        let missing = path.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists());
        let made = missing.map(Path::to_owned).collect();
        fs::create_dir_all(path)?;
        let lock = File::open(path)?;
        // Some network file systems cannot lock, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(taken("another run is using it"));
        }
        if fs::read_dir(path)?.next().is_some() {
            return Err(taken("it is not empty, and ackbench overwrites nothing"));
        }
        // Better to learn now than after the run.
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        Ok(Self { path: path.to_owned(), made, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for OutDir {
    fn drop(&mut self) {
        let _ = self.made.iter().try_for_each(fs::remove_dir);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directory_serves_one_run_at_a_time_and_goes_if_unused() {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("a/b");
        let claim = || OutDir::claim(Some(&path), "quick", SystemTime::UNIX_EPOCH);
        let first = claim().unwrap();
        assert!(claim().is_err_and(|error| error.0.contains("another run")));
        drop(first);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
