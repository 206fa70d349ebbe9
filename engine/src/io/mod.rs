//! The border between logic and the kernel.
//!
//! `op` and `disk` define it. The rest is the real side: one io_uring reactor for each core, and
//! the only unsafe code in the project.

#![allow(unsafe_code)]

mod disk;
mod files;
mod helpers;
mod inline;
mod mailbox;
mod op;
mod reactor;
mod ring;
mod sending;
mod writing;

pub use disk::{BLOCK_BYTES, Disk, File, FileRef, Open, failed, if_present};
pub use files::RealDisk;
pub use inline::DirtyPages;
pub use mailbox::{Mailbox, Notice, Socket};
pub use op::{Chunk, DiskOp, Event, Lane, Machine, Op, Work};
pub use reactor::{Reactor, Tuning};
pub use ring::{Ring, RingError};
