//! Holds producers back at the maximum rate, so that they cannot run away from the consumers.
//!
//! Without it a mode with no ack would report how fast a socket can be filled.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

#[derive(Debug)]
pub struct Backlog {
    limit: u64,
    produced: AtomicU64,
    /// By subscription.
    passed: Vec<AtomicU64>,
    shrunk: Notify,
}

impl Backlog {
    /// `limit` is in messages.
    pub fn new(limit: u64, subscriptions: u32) -> Self {
        let passed = (0..subscriptions).map(|_| AtomicU64::new(0)).collect();
        Self { limit, produced: AtomicU64::new(0), passed, shrunk: Notify::new() }
    }

    pub fn produced(&self, count: u64) {
        self.produced.fetch_add(count, SeqCst);
    }

    pub fn passed(&self, subscription: u32, count: u64) {
        self.passed[subscription as usize].fetch_add(count, SeqCst);
        self.shrunk.notify_waiters();
    }

    pub fn has_room(&self) -> bool {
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
