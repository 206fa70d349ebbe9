//! Accounts for every message: what producers were promised against what consumers received.
//!
//! A lane is the messages of one producer to one unit. They are numbered without gaps, so a lane to
//! which nothing has happened takes the same memory however long it is.

use std::ops::Range;

use ackbench_plots::results::Messages;
use foldhash::HashMap;

use super::payload::Stamp;
use super::ranges::Ranges;

/// One producer's side of the account.
#[derive(Debug)]
pub struct Ledger {
    /// By unit.
    promised: Vec<Ranges>,
    sent: u64,
    acked: u64,
    /// Whether sending is itself the promise, since no ack will come.
    unacked: bool,
}

impl Ledger {
    pub fn new(units: usize, unacked: bool) -> Self {
        Self { promised: vec![Ranges::default(); units], sent: 0, acked: 0, unacked }
    }

    /// The messages were written to the target for the first time.
    pub fn sent(&mut self, unit: u32, sequences: Range<u64>) {
        self.sent += sequences.end - sequences.start;
        if self.unacked {
            self.promised[unit as usize].insert(sequences);
        }
    }

    pub fn acked(&mut self, unit: u32, sequences: Range<u64>) {
        self.acked += sequences.end - sequences.start;
        self.promised[unit as usize].insert(sequences);
    }
}

#[derive(Clone, Debug, Default)]
struct Lane {
    seen: Ranges,
    repeated: Ranges,
    /// The highest sequence of each key that has passed a gap. Only such a message can have overtaken
    /// another, so this is empty while there is no gap.
    passed_by_key: HashMap<u32, u64>,
}

/// One subscription's side of the account, for one unit.
#[derive(Debug)]
pub struct Audit {
    pub unit: u32,
    /// By producer.
    lanes: Vec<Lane>,
    counts: Messages,
    passed: u64,
    /// Entries that the target's retention removed before they were read.
    pub expired: u64,
    /// The target took back entries that had been read, so others may have been passed over.
    pub rewound: bool,
    /// The consumer has read past everything that the producers sent.
    pub drained: bool,
}

impl Audit {
    pub fn new(unit: u32, producers: u32) -> Self {
        let lanes = vec![Lane::default(); producers as usize];
        Self {
            unit,
            lanes,
            counts: Messages::default(),
            passed: 0,
            expired: 0,
            rewound: false,
            drained: false,
        }
    }

    /// Takes in an intact message, and says whether it is new.
    #[inline]
    pub fn received(&mut self, stamp: Stamp, key: Option<u32>) -> bool {
        let Some(lane) = self.lanes.get_mut(usize::from(stamp.producer)) else {
            self.counts.corrupted += 1;
            return false;
        };
        let sequence = stamp.sequence;
        self.passed += (sequence + 1).saturating_sub(lane.seen.end());
        if sequence == lane.seen.end() && !lane.seen.has_gaps() {
            lane.seen.insert(sequence..sequence + 1);
        } else if !lane.receive_irregular(sequence, key, &mut self.counts) {
            return false;
        }
        self.counts.delivered += 1;
        true
    }

    pub fn corrupted(&mut self, count: u64) {
        self.counts.corrupted += count;
    }

    /// The messages that are no longer ahead of the consumer, whether or not it received them.
    pub fn passed(&self) -> u64 {
        self.passed
    }
}

impl Lane {
    #[cold]
    fn receive_irregular(&mut self, sequence: u64, key: Option<u32>, counts: &mut Messages) -> bool {
        let only = sequence..sequence + 1;
        if self.seen.contains(sequence) {
            counts.duplicated += u64::from(!self.repeated.contains(sequence));
            self.repeated.insert(only);
            return false;
        }
        let overtaken = match key {
            None => sequence < self.seen.end(),
            Some(key) => {
                let highest = self.passed_by_key.entry(key).or_insert(sequence);
                *highest = sequence.max(*highest);
                sequence < *highest
            }
        };
        counts.reordered += u64::from(overtaken);
        self.seen.insert(only);
        if !self.seen.has_gaps() {
            self.passed_by_key.clear();
        }
        true
    }
}

/// The whole account of a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub messages: Messages,
    /// Promised, and removed by retention before a consumer came to them.
    pub expired: u64,
    /// Promised and not received, but perhaps still on the target.
    pub unread: u64,
    /// Some unit was not read to its end.
    pub undrained: bool,
    /// See [`Audit::rewound`].
    pub rewound: bool,
}

/// `ledgers` is in the order of the producers' numbers.
pub fn settle(ledgers: &[Ledger], audits: &[Audit]) -> Account {
    let mut account = Account::default();
    let messages = &mut account.messages;
    for ledger in ledgers {
        messages.sent += ledger.sent;
        messages.acked += ledger.acked;
        messages.failed += if ledger.unacked { 0 } else { ledger.sent - ledger.acked };
    }
    for audit in audits {
        messages.delivered += audit.counts.delivered;
        messages.duplicated += audit.counts.duplicated;
        messages.reordered += audit.counts.reordered;
        messages.corrupted += audit.counts.corrupted;
        let promised = ledgers.iter().map(|ledger| &ledger.promised[audit.unit as usize]);
        let missing: u64 =
            promised.zip(&audit.lanes).map(|(promised, lane)| promised.count_missing_from(&lane.seen)).sum();
        let expired = missing.min(audit.expired);
        account.expired += expired;
        account.undrained |= !audit.drained;
        account.rewound |= audit.rewound;
        let rest = if audit.drained && !audit.rewound { &mut messages.lost } else { &mut account.unread };
        *rest += missing - expired;
    }
    account
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One producer, whose first ten messages to unit 0 were acked.
    fn account(arrivals: &[(u64, Option<u32>)], finish: impl FnOnce(&mut Audit)) -> Account {
        let mut ledger = Ledger::new(1, false);
        ledger.sent(0, 0..12);
        ledger.acked(0, 0..10);
        let mut audit = Audit::new(0, 1);
        for &(sequence, key) in arrivals {
            audit.received(Stamp { producer: 0, sequence, scheduled_ns: 0 }, key);
        }
        audit.drained = true;
        finish(&mut audit);
        settle(&[ledger], &[audit])
    }

    fn unkeyed(sequences: &[u64]) -> Vec<(u64, Option<u32>)> {
        sequences.iter().map(|&sequence| (sequence, None)).collect()
    }

    #[test]
    fn only_a_promised_message_can_be_lost() {
        let messages = account(&unkeyed(&[0, 1, 2, 4, 5, 6, 7, 8, 11]), |_| {}).messages;
        let expected =
            Messages { sent: 12, acked: 10, failed: 2, delivered: 9, lost: 2, ..Messages::default() };
        assert_eq!(messages, expected);
    }

    #[test]
    fn a_message_seen_three_times_is_one_duplicated_and_not_reordered() {
        let messages = account(&unkeyed(&[0, 1, 2, 0, 0, 1]), |_| {}).messages;
        assert_eq!((messages.delivered, messages.duplicated, messages.reordered), (3, 2, 0));
    }

    #[test]
    fn every_overtaken_message_is_reordered() {
        assert_eq!(account(&unkeyed(&[3, 0, 1, 2, 4]), |_| {}).messages.reordered, 3);
        assert_eq!(account(&unkeyed(&[1, 2, 3, 0, 4]), |_| {}).messages.reordered, 1);
    }

    #[test]
    fn keyed_messages_are_ordered_only_within_their_key() {
        let (a, b) = (Some(1), Some(2));
        assert_eq!(account(&[(1, b), (0, a), (3, a), (2, b)], |_| {}).messages.reordered, 0);
        assert_eq!(account(&[(2, a), (1, b), (0, a), (3, b)], |_| {}).messages.reordered, 1);
    }

    #[test]
    fn unread_and_expired_messages_are_not_lost() {
        let undrained = account(&unkeyed(&[0, 1]), |audit| audit.drained = false);
        assert_eq!((undrained.messages.lost, undrained.unread, undrained.undrained), (0, 8, true));
        let overtaken = account(&unkeyed(&[0, 6, 7, 8]), |audit| audit.expired = 5);
        assert_eq!((overtaken.messages.lost, overtaken.expired), (1, 5));
    }
}
