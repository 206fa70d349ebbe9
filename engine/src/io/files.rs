//! The real file system.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate};

use super::disk::{Disk, File, FileRef, Open, failed};
use super::helpers;

#[derive(Debug, Clone, Copy)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<FileRef> {
        let open = |flags| {
            let mut options = OpenOptions::new();
            options
                .read(true)
                .write(true)
                .create(how == Open::Create)
                .mode(0o600)
                .custom_flags(flags)
                .open(path)
        };
        let file = match open(if how == Open::Direct { libc::O_DIRECT } else { 0 }) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => open(0),
            opened => opened,
        };
        Ok(Arc::new(RealFile { file: Some(file.map_err(failed("open", path))?), path: path.into() }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed("create", path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let list = || -> io::Result<_> {
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        list().map_err(failed("list", path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).map_err(failed("rename", from))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).map_err(failed("remove", path))
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path).map_err(failed("remove", path))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path).and_then(|dir| dir.sync_all()).map_err(failed("sync", path))
    }
}

#[derive(Debug)]
struct RealFile {
    /// `None` only while it is being dropped.
    file: Option<fs::File>,
    path: PathBuf,
}

impl RealFile {
    fn with<T>(&self, action: &'static str, call: impl FnOnce(&fs::File) -> io::Result<T>) -> io::Result<T> {
        call(self.file.as_ref().expect("open until dropped")).map_err(failed(action, &self.path))
    }
}

impl File for RealFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> io::Result<u64> {
        self.with("examine", |file| Ok(file.metadata()?.len()))
    }

    fn set_size(&self, size_bytes: u64) -> io::Result<()> {
        self.with("truncate", |file| file.set_len(size_bytes))
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.with("read", |file| file.read_exact_at(buffer, position))
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.with("write", |file| file.write_all_at(bytes, position))
    }

    fn sync(&self) -> io::Result<()> {
        self.with("sync", fs::File::sync_data)
    }

    fn start_writeback(&self) {
        if let Some(file) = &self.file {
            // SAFETY: the call takes no pointers. With this flag alone it consumes no write
            // error, so the sync that follows still reports any.
            unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        }
    }

    fn write_back(&self, position: u64, size_bytes: u64) -> io::Result<()> {
        self.with("sync", |file| {
            let flags = libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
            // SAFETY: the call takes no pointers.
            let status =
                unsafe { libc::sync_file_range(file.as_raw_fd(), position as _, size_bytes as _, flags) };
            let error = (status != 0).then(io::Error::last_os_error);
            error.filter(|error| error.kind() != io::ErrorKind::Unsupported).map_or(Ok(()), Err)
        })
    }

    fn reserve(&self, position: u64, size_bytes: u64) {
        let reserve = |file: &fs::File| Ok(fallocate(file, FallocateFlags::KEEP_SIZE, position, size_bytes)?);
        self.with("reserve space for", reserve).unwrap_or_else(|error| tracing::debug!("{error}"));
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}

impl Drop for RealFile {
    /// The last close of a deleted segment frees all of its pages, which is too slow for a loop.
    fn drop(&mut self) {
        helpers::drop_off_the_loop(self.file.take());
    }
}

/// The descriptor of a file that came from [`RealDisk`].
pub fn descriptor(file: &FileRef) -> BorrowedFd<'_> {
    file.descriptor().expect("the reactor is given only real files")
}
