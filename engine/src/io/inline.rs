//! Decides when a write may skip the ring.
//!
//! On ext4 the ring hands every buffered write to a kernel worker, which costs several times
//! what a small write does. But a write made by the loop can block it, so that is allowed only
//! while the kernel is far from throttling writers and no write has been slow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Larger writes gain little, and would keep other connections waiting.
const MAX_INLINE_BYTES: usize = 1 << 20;
/// The kernel's throttling pauses are longer than this, and a time slice is shorter.
const SLOW_WRITE: Duration = Duration::from_millis(8);
/// A write may take this much longer for each KiB and still only be busy: new pages can be slow.
const TIME_PER_KIB: Duration = Duration::from_micros(16);
const PENALTY: Duration = Duration::from_secs(1);

/// Whether the host's dirty pages are near the level at which the kernel pauses writers.
#[derive(Debug, Clone, Default)]
pub struct DirtyPages(Arc<AtomicBool>);

impl DirtyPages {
    pub const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

    pub fn refresh(&self) {
        let vmstat = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
        self.0.store(near_throttling(&vmstat).unwrap_or(false), Relaxed);
    }
}

/// Throttling begins halfway between the two thresholds; this says yes from a quarter of the way.
fn near_throttling(vmstat: &str) -> Option<bool> {
    let pages = |name| {
        vmstat.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<u64>().ok())
    };
    let level = (3 * pages("nr_dirty_background_threshold")? + pages("nr_dirty_threshold")?) / 4;
    Some(pages("nr_dirty")? + pages("nr_writeback")? > level)
}

pub struct InlineGate {
    dirty_pages: DirtyPages,
    closed_until: Instant,
}

impl InlineGate {
    pub fn new(dirty_pages: DirtyPages) -> Self {
        Self { dirty_pages, closed_until: Instant::now() }
    }

    pub fn allows(&self, now: Instant, size_bytes: usize) -> bool {
        size_bytes <= MAX_INLINE_BYTES && now >= self.closed_until && !self.dirty_pages.0.load(Relaxed)
    }

    /// A small write, inline or not, has ended.
    pub fn observe(&mut self, started: Instant, ended: Instant, size_bytes: usize) {
        if size_bytes <= MAX_INLINE_BYTES
            && ended - started > SLOW_WRITE + TIME_PER_KIB * (size_bytes >> 10) as u32
        {
            self.closed_until = ended + PENALTY;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dirty_pages_count_as_near_before_the_kernel_throttles() {
        let vmstat = |dirty| {
            format!(
                "nr_dirty_threshold 200\nnr_dirty {dirty}\nnr_writeback 10\nnr_dirty_background_threshold 100\n"
            )
        };
        assert_eq!(near_throttling(&vmstat(110)), Some(false));
        assert_eq!(near_throttling(&vmstat(120)), Some(true));
    }

    #[test]
    fn a_slow_write_sends_the_next_ones_through_the_ring() {
        let mut gate = InlineGate::new(DirtyPages::default());
        let start = Instant::now();
        assert!(gate.allows(start, 100));
        let end = start + 2 * SLOW_WRITE;
        gate.observe(start, end, 100);
        assert!(!gate.allows(end, 100));
        assert!(gate.allows(end + PENALTY, 100));
    }
}
