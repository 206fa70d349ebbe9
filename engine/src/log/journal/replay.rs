//! Reads back what a journal holds.

use std::io;

pub use super::format::Piece;
use super::format::{GROUP_HEADER_BYTES, GroupHeader};
use crate::io::{BLOCK_BYTES, File};

const READ_BYTES: u64 = 1 << 20;

/// Calls `apply` with each piece of run `nonce`, in order, from `checkpoint` on if that is known.
///
/// Groups are written one at a time, so a bad last one is a torn write that acked nothing, and
/// a bad one before a good one is damage. That is logged, and the good ones are still applied.
pub fn replay(
    file: &dyn File,
    nonce: u64,
    checkpoint: Option<u64>,
    mut apply: impl FnMut(Piece, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let size_bytes = file.size()?;
    let mut groups = find_groups(file, size_bytes, nonce)?;
    groups.retain(|(_, header)| Some(header.position) >= checkpoint);
    groups.sort_by_key(|(_, header)| header.position);

    let (mut expected, mut group) = (checkpoint, Vec::new());
    for (at, header) in groups {
        group.resize(header.size_bytes, 0);
        file.read_exact_at(&mut group, at)?;
        if !header.matches(&group) {
            continue;
        }
        if let Some(expected) = expected.filter(|&expected| expected != header.position) {
            tracing::error!(
                "{} is damaged at byte {}: acked messages that only it held are lost",
                file.path().display(),
                expected % size_bytes,
            );
        }
        expected = Some(header.next_position());
        let mut pieces = &group[GROUP_HEADER_BYTES..];
        while let Some((piece, bytes)) = Piece::take(&mut pieces) {
            apply(piece, bytes)?;
        }
    }
    Ok(())
}

/// Every block that looks like the start of a group, with its place in the file.
fn find_groups(file: &dyn File, size_bytes: u64, nonce: u64) -> io::Result<Vec<(u64, GroupHeader)>> {
    let (mut groups, mut buffer) = (Vec::new(), Vec::new());
    for start in (0..size_bytes).step_by(READ_BYTES as usize) {
        buffer.resize(READ_BYTES.min(size_bytes - start) as usize, 0);
        file.read_exact_at(&mut buffer, start)?;
        for (at, block) in (start..).step_by(BLOCK_BYTES).zip(buffer.chunks(BLOCK_BYTES)) {
            let fits =
                |header: &GroupHeader| header.nonce == nonce && at + header.size_bytes as u64 <= size_bytes;
            groups.extend(GroupHeader::parse(block).filter(fits).map(|header| (at, header)));
        }
    }
    Ok(groups)
}
