//! The border between logic and the kernel.
//!
//! `op` and `disk` define it. The rest is the real side: one io_uring reactor for each core, and
//! the only unsafe code in the project.

mod disk;
mod op;

pub use disk::{BLOCK_BYTES, Disk, File, FileRef, Open, failed, if_present};
pub use op::{Chunk, DiskOp, Event, Lane, Machine, Op, Work};
