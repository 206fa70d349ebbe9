//! Reads of this core's partitions that are waiting: for new batches, or for a job.

use crate::log::{LogError, Records, Store, Want};
use crate::mail::{Post, Read, Reply};
use crate::model::{IdMap, Now, PartitionId, Ticket};

/// A stalled consumer keeps the received buffers of its reply alive, so they are rationed.
const FROM_MEMORY_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Readers {
    waiting: IdMap<Ticket, Reader>,
    watchers: IdMap<PartitionId, Vec<Ticket>>,
    stale: Vec<Ticket>,
}

struct Reader {
    read: Read,
    /// `None` until the first job on that part has ended.
    results: Vec<Option<Result<Records, LogError>>>,
    stale: bool,
}

impl Readers {
    pub fn start(&mut self, now: Now, ticket: Ticket, read: Read, store: &mut Store, post: &mut Post) {
        let mut reader = Reader { results: vec![None; read.parts.len()], read, stale: false };
        if !reader.attempt(now, ticket, store, post) {
            for part in &reader.read.parts {
                let watchers = self.watchers.entry(part.partition).or_default();
                // A read may name one partition any number of times.
                if watchers.last() != Some(&ticket) {
                    watchers.push(ticket);
                }
            }
            self.waiting.insert(ticket, reader);
        }
    }

    pub fn forget(&mut self, ticket: Ticket) {
        for part in self.waiting.remove(&ticket).into_iter().flat_map(|reader| reader.read.parts) {
            if let Some(watchers) = self.watchers.get_mut(&part.partition) {
                watchers.retain(|&watcher| watcher != ticket);
            }
        }
    }

    /// Tries again, once, each read that has a partition which the store reports as changed.
    pub fn refresh(&mut self, now: Now, store: &mut Store, post: &mut Post) {
        for partition in store.effects.changed.drain(..) {
            for ticket in self.watchers.get(&partition).into_iter().flatten() {
                if self
                    .waiting
                    .get_mut(ticket)
                    .is_some_and(|reader| !std::mem::replace(&mut reader.stale, true))
                {
                    self.stale.push(*ticket);
                }
            }
        }
        while let Some(ticket) = self.stale.pop() {
            if self.waiting.get_mut(&ticket).is_some_and(|reader| reader.attempt(now, ticket, store, post)) {
                self.forget(ticket);
            }
        }
    }

    /// For a deleted partition, after its readers have been told.
    pub fn unwatch(&mut self, partition: PartitionId) {
        self.watchers.remove(&partition);
    }
}

impl Reader {
    /// Replies if every part has a result. Returns whether that reply is the last.
    fn attempt(&mut self, now: Now, ticket: Ticket, store: &mut Store, post: &mut Post) -> bool {
        self.stale = false;
        let (mut total_bytes, mut satisfied) = (0, false);
        for (part, result) in self.read.parts.iter().zip(&mut self.results) {
            let is_final =
                |result: &Result<Records, _>| result.as_ref().map_or(true, |r| r.more && r.size_bytes > 0);
            if !result.as_ref().is_some_and(is_final) {
                let want = Want {
                    offset: part.offset,
                    max_bytes: part.max_bytes.min(self.read.max_bytes.saturating_sub(total_bytes)),
                    at_least_one: total_bytes == 0,
                    from_memory: total_bytes < FROM_MEMORY_BYTES,
                    long_poll: self.read.min_bytes > 0,
                };
                // While a job is at work the last result stands. Otherwise two parts that seek in
                // one partition would undo each other's seek forever.
                *result = store.read(now, part.partition, want).transpose().or(result.take());
            }
            match result {
                Some(Ok(records)) => {
                    total_bytes += records.size_bytes;
                    satisfied |= records.more;
                }
                Some(Err(_)) => satisfied = true,
                None => {}
            }
        }
        if self.results.iter().any(Option::is_none) {
            return false;
        }
        satisfied |= total_bytes >= self.read.min_bytes;
        let results = if satisfied { std::mem::take(&mut self.results) } else { self.results.clone() };
        post.reply(ticket, Reply::Read { results: results.into_iter().flatten().collect(), satisfied });
        satisfied
    }
}
