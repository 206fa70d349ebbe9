//! Warnings that outside input can trigger, limited so that they cannot flood the log.

use std::cell::Cell;
use std::time::SystemTime;

const LINES_PER_S: u64 = 10;

#[derive(Default)]
pub struct Limiter {
    second: Cell<u64>,
    lines: Cell<u64>,
}

impl Limiter {
    pub fn allows(&self) -> bool {
        let second = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        if self.second.replace(second) != second {
            self.lines.set(0);
        }
        self.lines.replace(self.lines.get() + 1) < LINES_PER_S
    }
}

/// As `tracing::warn!`, for at most ten lines a second from each place and thread that uses it.
macro_rules! complain {
    ($($message:tt)*) => {{
        thread_local!(static LIMITER: $crate::complain::Limiter = Default::default());
        if LIMITER.with($crate::complain::Limiter::allows) {
            tracing::warn!($($message)*);
        }
    }};
}
pub(crate) use complain;
