//! Warnings that outside input can trigger, limited so that they cannot flood the log.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

const LINES_PER_S: u64 = 10;

#[derive(Default)]
pub struct Limiter {
    second: AtomicU64,
    lines: AtomicU64,
}

impl Limiter {
    pub fn allows(&self) -> bool {
        let second = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        if self.second.swap(second, Relaxed) != second {
            self.lines.store(0, Relaxed);
        }
        self.lines.fetch_add(1, Relaxed) < LINES_PER_S
    }
}

/// As `tracing::warn!`, for at most ten lines a second from each place that uses it.
macro_rules! complain {
    ($($message:tt)*) => {{
        static LIMITER: std::sync::LazyLock<$crate::complain::Limiter> =
            std::sync::LazyLock::new(Default::default);
        if LIMITER.allows() {
            tracing::warn!($($message)*);
        }
    }};
}
pub(crate) use complain;
