//! A file system, as recovery and jobs see it. Every call may block, so the loop makes none.

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

/// Direct I/O needs addresses, positions and lengths to be multiples of this.
pub const BLOCK_BYTES: usize = 4096;

pub type FileRef = Arc<dyn File>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Open {
    Existing,
    /// Makes the file if it is missing, and keeps its contents if not.
    Create,
    /// An existing file, bypassing the page cache where the file system can.
    Direct,
}

/// A change to a directory survives a power cut only after `sync_dir` on that directory.
/// Errors name their path.
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, how: Open) -> io::Result<FileRef>;
    /// Succeeds if the directory is already there.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in no particular order.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_tree(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
}

/// A change to a file survives a power cut only after `sync`. Errors name the file.
pub trait File: Send + Sync + Debug {
    fn path(&self) -> &Path;
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size_bytes: u64) -> io::Result<()>;
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    /// After a failure the unsynced data may be gone, although the next call reports success.
    fn sync(&self) -> io::Result<()>;
    /// A hint that `sync` will follow, so that the writes of many files can overlap.
    fn start_writeback(&self) {}
    /// Hands a range to the device and waits for it, which makes nothing durable yet. A failure
    /// here is a failed `sync`: it is reported only once.
    fn write_back(&self, _position: u64, _size_bytes: u64) -> io::Result<()> {
        Ok(())
    }
    /// A hint that this range, past the end of the file, will be written. It leaves the size alone;
    /// `set_size` gives back what was not used.
    fn reserve(&self, _position: u64, _size_bytes: u64) {}
    /// For the reactor. A simulated file has none.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// Adds to an error what was being done, and to which path.
pub fn failed<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
