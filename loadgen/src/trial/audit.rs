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
    /// Stretches in which the order of the log is not that of the sequences.
    shuffled: Ranges,
    /// The highest sequence of each key that has passed a gap. Only such a message can have overtaken
    /// another, so this is empty while there is no gap.
    passed_by_key: HashMap<u32, u64>,
}

/// What a second reading of a unit, after a fault of the target, finds there.
#[derive(Debug)]
pub struct Recount {
    /// Entries that retention has removed from the log's head.
    removed: u64,
    /// By producer.
    kept: Vec<Ranges>,
}

impl Recount {
    pub fn found(&mut self, stamp: Stamp) {
        if let Some(kept) = self.kept.get_mut(usize::from(stamp.producer)) {
            kept.insert(stamp.sequence..stamp.sequence + 1);
        }
    }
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
    /// The consumer has read past everything that the producers sent, twice if there is a recount.
    pub drained: bool,
    pub recount: Option<Recount>,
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
            recount: None,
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

    /// A recount would count the same damage twice.
    pub fn corrupted(&mut self, count: u64) {
        self.counts.corrupted += if self.recount.is_none() { count } else { 0 };
    }

    /// The messages that are no longer ahead of the consumer, whether or not it received them.
    pub fn passed(&self) -> u64 {
        self.passed
    }

    /// Starts a recount afresh, on a log whose first `removed` entries retention has taken.
    pub fn begin_recount(&mut self, removed: u64) {
        self.recount = Some(Recount { removed, kept: vec![Ranges::default(); self.lanes.len()] });
    }

    /// Says what became of the promised messages. `promised` is by producer.
    fn settle<'a>(&self, promised: impl Iterator<Item = &'a Ranges>, account: &mut Account) {
        let recount = self.recount.as_ref().filter(|_| self.drained);
        // `unseen` counts only where no recount can look; `trimmed` is all that was promised there.
        let (mut unseen, mut trimmed, mut vanished, mut skipped) = (0, 0, 0, 0);
        for (producer, (promised, lane)) in promised.zip(&self.lanes).enumerate() {
            let missed = promised.without(&lane.seen);
            let Some(recount) = recount else {
                unseen += missed.count();
                continue;
            };
            let kept = &recount.kept[producer];
            // Retention takes a log's head, so it cannot explain a gap after a message that it left.
            let horizon = match recount.removed {
                0 => 0,
                _ => kept.first().map_or(u64::MAX, |first| lane.shuffled.next_absent(first)),
            };
            let (gone, missed_and_gone) = (promised.without(kept), missed.without(kept));
            unseen += missed_and_gone.count_below(horizon);
            trimmed += gone.count_below(horizon);
            vanished += gone.count() - gone.count_below(horizon);
            skipped += missed.count() - missed_and_gone.count();
        }
        let expired = unseen.min(self.expired);
        let unexplained = unseen - expired;
        let is_certain = self.drained && !self.rewound && skipped == 0;
        // Nor can retention explain more messages than it removed.
        let excess = recount.map_or(0, |recount| trimmed.saturating_sub(recount.removed));
        let lost = excess.max(if is_certain { unexplained } else { 0 });
        let unread = unexplained.saturating_sub(lost) + skipped;
        account.messages.lost += vanished + lost;
        account.expired += expired;
        account.unread += unread;
        account.undrained |= !self.drained;
        account.rewound |= skipped > 0 || (self.rewound && (unread > 0 || recount.is_none()));
    }
}

impl Lane {
    #[cold]
    fn receive_irregular(&mut self, sequence: u64, key: Option<u32>, counts: &mut Messages) -> bool {
        let only = sequence..sequence + 1;
        if sequence < self.seen.end() {
            self.shuffled.insert(sequence..self.seen.end());
        }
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
    /// A log was cut back under a consumer, which passed over messages or could not read it again.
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
        let messages = &mut account.messages;
        messages.delivered += audit.counts.delivered;
        messages.duplicated += audit.counts.duplicated;
        messages.reordered += audit.counts.reordered;
        messages.corrupted += audit.counts.corrupted;
        let promised = ledgers.iter().map(|ledger| &ledger.promised[audit.unit as usize]);
        audit.settle(promised, &mut account);
    }
    account
}

#[cfg(test)]
mod tests;
