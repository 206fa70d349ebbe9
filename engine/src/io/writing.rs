//! A write to a file, from its start to its last byte.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::time::Instant;

use bytes::{Buf, Bytes};
use io_uring::{opcode, squeue, types};

use smallvec::SmallVec;

use super::disk::{FileRef, failed};
use super::files::descriptor;
use super::op::Event;
use crate::model::PartitionId;

pub struct Writing {
    /// `None` for the journal, whose writes are synced.
    pub partition: Option<PartitionId>,
    pub started: Instant,
    pub size_bytes: usize,
    file: FileRef,
    position: u64,
    /// What is left to write.
    buffers: Vec<Bytes>,
    iovecs: Vec<libc::iovec>,
}

pub fn iovec(bytes: &Bytes) -> libc::iovec {
    libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
}

impl Writing {
    pub fn new(partition: Option<PartitionId>, file: FileRef, position: u64, buffers: Vec<Bytes>) -> Self {
        let size_bytes = buffers.iter().map(Bytes::len).sum();
        Self { partition, started: Instant::now(), size_bytes, file, position, buffers, iovecs: Vec::new() }
    }

    /// Writes on the calling thread.
    pub fn write_now(&self) -> io::Result<usize> {
        Ok(match &self.buffers[..] {
            [only] => rustix::io::pwrite(descriptor(&self.file), only, self.position)?,
            many => {
                let slices: SmallVec<[_; 16]> = many.iter().map(|buffer| IoSlice::new(buffer)).collect();
                rustix::io::pwritev(descriptor(&self.file), &slices, self.position)?
            }
        })
    }

    /// It points only to heap memory that `self` owns, so `self` may move.
    pub fn entry(&mut self) -> squeue::Entry {
        self.iovecs = self.buffers.iter().map(iovec).collect();
        let file = types::Fd(descriptor(&self.file).as_raw_fd());
        opcode::Writev::new(file, self.iovecs.as_ptr(), self.iovecs.len() as u32)
            .offset(self.position)
            .rw_flags(if self.partition.is_none() { libc::RWF_DSYNC } else { 0 })
            .build()
    }

    /// Takes in what one attempt did. `None` means that some is left.
    pub fn advance<Done>(&mut self, written: io::Result<usize>) -> Option<Event<Done>> {
        let result = match written {
            Ok(0) => Err(io::ErrorKind::WriteZero.into()),
            Ok(count) if count == self.size_bytes => Ok(()),
            Ok(mut count) => {
                self.position += count as u64;
                self.buffers.retain_mut(|buffer| {
                    let taken = count.min(buffer.len());
                    buffer.advance(taken);
                    count -= taken;
                    !buffer.is_empty()
                });
                self.buffers.is_empty().then_some(Ok(()))?
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {
                return None;
            }
            Err(error) => Err(error),
        };
        let result = result.map_err(failed("write", self.file.path()));
        Some(match self.partition {
            Some(partition) => Event::Appended { partition, result },
            None => Event::Committed { result },
        })
    }
}
