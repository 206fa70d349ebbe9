//! Holds producers back at the maximum rate, so that they cannot run away from the consumers.
//!
//! Without it a mode with no ack would report how fast a socket can be filled.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

use super::clock::NS_PER_S;

/// If the target loses the whole backlog, consumers have nothing to pass. So once all producers have been
/// held for this long, one of them sends some more, which shows the consumers the gap.
const HELD_MAX_NS: u64 = NS_PER_S;

#[derive(Debug)]
pub struct Backlog {
    limit: u64,
    produced: AtomicU64,
    produced_at_ns: AtomicU64,
    /// By subscription.
    passed: Vec<AtomicU64>,
    shrunk: Notify,
}

impl Backlog {
    /// `limit` is in messages.
    pub fn new(limit: u64, subscriptions: u32) -> Self {
        let passed = (0..subscriptions).map(|_| AtomicU64::new(0)).collect();
        Self {
            limit,
            produced: AtomicU64::new(0),
            produced_at_ns: AtomicU64::new(0),
            passed,
            shrunk: Notify::new(),
        }
    }

    pub fn produced(&self, count: u64, now_ns: u64) {
        self.produced.fetch_add(count, SeqCst);
        self.produced_at_ns.fetch_max(now_ns, SeqCst);
    }

    pub fn passed(&self, subscription: u32, count: u64) {
        self.passed[subscription as usize].fetch_add(count, SeqCst);
        self.shrunk.notify_waiters();
    }

    pub fn holds(&self, now_ns: u64) -> bool {
        !self.has_room() && now_ns < self.produced_at_ns.load(SeqCst) + HELD_MAX_NS
    }

    fn has_room(&self) -> bool {
        let slowest = self.passed.iter().map(|passed| passed.load(SeqCst)).min().unwrap_or(0);
        self.produced.load(SeqCst).saturating_sub(slowest) < self.limit
    }

    /// Returns when a consumer has moved on, or at once if there is room already.
    pub async fn shrunk(&self) {
        let shrunk = self.shrunk.notified();
        if !self.has_room() {
            shrunk.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_backlog_lets_only_one_producer_through_after_the_longest_hold() {
        let backlog = Backlog::new(10, 1);
        backlog.produced(10, 0);
        assert!(backlog.holds(HELD_MAX_NS - 1));
        assert!(!backlog.holds(HELD_MAX_NS));
        backlog.produced(1, HELD_MAX_NS);
        assert!(backlog.holds(HELD_MAX_NS));
        backlog.passed(0, 2);
        assert!(!backlog.holds(HELD_MAX_NS));
    }
}
