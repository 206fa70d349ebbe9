//! One file's contents: what the page cache shows, and what is really on the disk.

use std::collections::BTreeSet;
use std::ops::Range;

use rand::Rng;
use rand::rngs::SmallRng;

use super::Loss;

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
}

impl Contents {
    pub fn synced(bytes: Vec<u8>) -> Self {
        Self { cached: bytes.clone(), durable: bytes, dirty_sectors: BTreeSet::new() }
    }

    pub fn cached(&self) -> &[u8] {
        &self.cached
    }

    pub fn write(&mut self, bytes: &[u8], position: usize) {
        let range = position..position + bytes.len();
        if !range.is_empty() {
            self.set_size(self.cached.len().max(range.end));
            self.cached[range.clone()].copy_from_slice(bytes);
            self.make_dirty(range);
        }
    }

    pub fn set_size(&mut self, size_bytes: usize) {
        self.make_dirty(self.cached.len()..size_bytes);
        self.cached.resize(size_bytes, 0);
    }

    fn make_dirty(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.dirty_sectors.extend(range.start / SECTOR_BYTES..range.end.div_ceil(SECTOR_BYTES));
        }
    }

    pub fn sync(&mut self) {
        self.write_back(self.cached.len(), || SECTOR_BYTES);
    }

    /// Linux marks the pages clean, so that no later sync writes them.
    pub fn fail_sync(&mut self) {
        self.dirty_sectors.clear();
    }

    pub fn cut_power(&mut self, loss: Loss, rng: &mut SmallRng) {
        let sizes = [self.durable.len(), self.cached.len()];
        let (size_bytes, kept_share) = match loss {
            Loss::Everything => (sizes[0], 0.0),
            Loss::Random => {
                let between = rng.random_range(sizes[0].min(sizes[1])..=sizes[0].max(sizes[1]));
                let size_bytes = [sizes[0], sizes[1], sizes[1], between][rng.random_range(0..4)];
                (size_bytes, [0.0, 0.5, 0.98, 1.0][rng.random_range(0..4)])
            }
        };
        self.write_back(size_bytes, || match rng.random_bool(kept_share) {
            true => SECTOR_BYTES,
            false if loss == Loss::Random && rng.random_bool(0.2) => rng.random_range(0..SECTOR_BYTES),
            false => 0,
        });
        self.cached.clone_from(&self.durable);
    }

    /// Puts on the disk the first `kept_bytes` of each dirty sector.
    fn write_back(&mut self, size_bytes: usize, mut kept_bytes: impl FnMut() -> usize) {
        self.durable.resize(size_bytes, 0);
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let start = sector * SECTOR_BYTES;
            let end = (start + kept_bytes()).min(size_bytes).min(self.cached.len());
            if start < end {
                self.durable[start..end].copy_from_slice(&self.cached[start..end]);
            }
        }
    }
}
