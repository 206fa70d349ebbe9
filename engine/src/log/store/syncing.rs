//! Decides when a core's segments are synced, and takes in the result.

use std::path::PathBuf;
use std::time::Duration;

use super::{REVIEW_DELAY, Store, schedule_review};
use crate::complain::complain;
use crate::io::{DiskOp, Lane};
use crate::log::checkpoint::{Checkpoint, Failure, Job, Outcome};
use crate::log::journal::Journal;
use crate::log::{Done, Durability, Finished, Partition};
use crate::model::{Now, PartitionId, Time};

/// Bounds what recovery has to scan, and what a power cut takes from a `written` topic.
const SYNC_DELAY: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// Each finished segment holds a descriptor until it is synced.
const MAX_UNSYNCED_SEGMENTS: usize = 256;

const ONLY_COPY: &str = "the journal holds the only safe copy of a partition that cannot be synced";

pub struct Syncing {
    checkpoint_path: PathBuf,
    synced: Backlog,
    written: Backlog,
    closing: bool,
}

/// The unsynced partitions of one durability.
#[derive(Default)]
struct Backlog {
    partitions: Vec<PartitionId>,
    due: Option<Time>,
    running: bool,
    /// After a failure, `due` holds even when the journal is full.
    backing_off: bool,
}

impl Syncing {
    pub fn new(checkpoint_path: PathBuf) -> Self {
        Self { checkpoint_path, synced: Backlog::default(), written: Backlog::default(), closing: false }
    }

    fn backlog(&mut self, durability: Durability) -> &mut Backlog {
        match durability {
            Durability::Synced => &mut self.synced,
            Durability::Written => &mut self.written,
        }
    }

    /// `partition` has changed on disk.
    pub fn note(&mut self, now: Now, partition: &mut Partition) {
        if !std::mem::replace(&mut partition.unsynced, true) {
            let backlog = self.backlog(partition.settings().durability);
            backlog.partitions.push(partition.id());
            backlog.due.get_or_insert(now.time + SYNC_DELAY);
        }
    }

    /// A topic that was being deleted is the usual reason for a failure, and it has now gone.
    pub fn retry_now(&mut self) {
        self.synced.backing_off = false;
    }

    pub fn deadline(&self) -> Option<Time> {
        [&self.synced, &self.written]
            .into_iter()
            .filter(|backlog| !backlog.running)
            .filter_map(|b| b.due)
            .min()
    }

    pub fn close(&mut self) {
        self.closing = true;
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    pub fn is_finished(&self) -> bool {
        self.closing
            && [&self.synced, &self.written].iter().all(|backlog| !backlog.running && backlog.due.is_none())
    }
}

impl Store {
    pub(super) fn start_syncs(&mut self, now: Now) {
        for durability in [Durability::Synced, Durability::Written] {
            let journal_is_short =
                durability == Durability::Synced && self.journal.as_ref().is_some_and(Journal::is_half_full);
            let closing = self.syncing.closing;
            let backlog = self.syncing.backlog(durability);
            let due = backlog.due.is_some_and(|due| due <= now.time || closing);
            if !backlog.running && (due || (journal_is_short && !backlog.backing_off)) {
                self.start_sync(durability);
            }
        }
    }

    fn start_sync(&mut self, durability: Durability) {
        let running = Backlog { running: true, ..Backlog::default() };
        let backlog = std::mem::replace(self.syncing.backlog(durability), running);
        let mut partitions = Vec::new();
        let mut lost = false;
        for id in backlog.partitions {
            let Some(partition) = self.partitions.get_mut(&id) else { continue };
            partition.unsynced = false;
            lost |= partition.is_broken();
            partitions.extend(partition.sync_work());
        }
        let journaled = durability == Durability::Synced;
        if journaled && lost && self.journal.is_some() {
            self.abandon_journal(ONLY_COPY);
        }
        let checkpoint = self.journal.as_ref().filter(|_| journaled).map(|journal| {
            let marks = self.partitions.values().map(|partition| (partition.id(), partition.synced_offset()));
            let (nonce, journal_position) = (journal.nonce(), journal.committed_position());
            (
                self.syncing.checkpoint_path.clone(),
                Checkpoint { nonce, journal_position, marks: marks.collect() },
            )
        });
        let job = Job { durability, partitions, checkpoint };
        let lane = if journaled { Lane::Checkpoint } else { Lane::Flush };
        self.effects.disk.push(DiskOp::job(lane, move |disk| Done(Finished::Synced(job.run(disk)))));
    }

    pub(super) fn sync_done(&mut self, now: Now, outcome: Outcome) {
        let (mut lost, mut retry) = (false, None);
        for (id, result) in outcome.partitions {
            let Some(partition) = self.partitions.get_mut(&id) else { continue };
            match result {
                Ok(offset) => partition.synced(offset),
                Err(Failure::Lost(error)) => partition.sync_failed(&error, &mut self.effects),
                Err(Failure::Retry(error)) => {
                    self.syncing.note(now, partition);
                    retry = Some(error);
                }
            }
            lost |= partition.is_broken();
            schedule_review(&mut self.reviews, partition, now.time + REVIEW_DELAY);
        }
        match (outcome.durability, outcome.released, &mut self.journal) {
            // The new marks of `written` partitions are stored by a checkpoint of the others.
            (Durability::Written, ..) => self.syncing.synced.due = Some(now.time),
            (_, _, Some(_)) if lost => self.abandon_journal(ONLY_COPY),
            (_, Some(Ok(position)), Some(journal)) => journal.release(position),
            (_, Some(Err(error)), _) => retry = Some(error),
            _ => {}
        }
        let closing = self.syncing.closing;
        let backlog = self.syncing.backlog(outcome.durability);
        backlog.running = false;
        if let Some(error) = retry {
            complain!("checkpoint: {error}");
            backlog.backing_off = true;
            backlog.due = (!closing).then_some(now.time + RETRY_DELAY);
        }
    }

    pub(super) fn limit_unsynced_segments(&mut self) {
        for backlog in [&mut self.syncing.synced, &mut self.syncing.written] {
            let partitions = backlog.partitions.iter().filter_map(|id| self.partitions.get(id));
            if partitions.map(|partition| partition.unsynced_segments()).sum::<usize>()
                > MAX_UNSYNCED_SEGMENTS
            {
                backlog.due = Some(Time(0));
            }
        }
    }
}
