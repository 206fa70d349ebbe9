//! A consumer's place in one partition, and the rule for when it has read enough.
//!
//! A log that was cut back can fill up again without a consumer noticing. So after any fault the log is
//! read once more from its start, and what is lost is settled against that.

use std::sync::atomic::Ordering::SeqCst;

use super::super::audit::Audit;
use super::super::clock::NS_PER_S;
use super::router::Board;

/// A log that ends short of an acked fence has lost its tail, unless a new leader is still catching up.
/// This is how long it is given.
const SHORT_LOG_PATIENCE_NS: u64 = 2 * NS_PER_S;

/// What a partition's next request is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    Fetch,
    /// The position was out of range: it may be before the log's start,
    FindStart,
    /// or else after its end.
    FindEnd,
}

#[derive(Default)]
pub struct Cursor {
    pub unit: u32,
    pub position: i64,
    pub step: Step,
    pub in_flight: bool,
    /// Until the next tick.
    pub paused: bool,
    /// A fetch has succeeded.
    pub proven: bool,
    /// The last fetch left nothing in the log.
    pub at_end: bool,
    /// Since when the log has had nothing more, with the producers finished.
    pub exhausted_ns: Option<u64>,
    /// The partition's count of faults when this reading began.
    faults: u64,
}

impl Cursor {
    pub fn new(unit: u32) -> Self {
        Self { unit, ..Self::default() }
    }

    /// Says whether the partition is drained, and goes back to its start if this reading cannot be trusted.
    /// The producers must have finished.
    pub fn review(&mut self, board: &Board, audit: &mut Audit, now_ns: u64, close_ns: u64) -> bool {
        let (end, is_first) = (board.ends[self.unit as usize].load(SeqCst), audit.recount.is_none());
        // What a broken connection had sent can land after the last fence, and a recount must find it.
        let is_through = self.position >= end && (is_first || self.at_end);
        if !is_through && self.exhausted_ns.is_none_or(|since_ns| now_ns - since_ns <= SHORT_LOG_PATIENCE_NS)
        {
            return false;
        }
        let faults = board.faults(self.unit);
        // A log that does not end with its last fence has been cut back, even if nothing else said so.
        if faults == self.faults && (!is_first || self.position == end) {
            return true;
        }
        // An answer under way belongs to the old position, and bytes read in the window are measured.
        if !self.in_flight && now_ns >= close_ns {
            *self = Self { faults, proven: true, ..Self::new(self.unit) };
            audit.begin_recount(0);
        }
        false
    }
}
