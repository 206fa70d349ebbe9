//! A connection's requests in progress. They finish in any order, and are answered in theirs.

use std::collections::VecDeque;

use ackbench_wire::kafka::produce;
use bytes::{Buf, BytesMut};

use super::Context;
use super::api::{Handled, Pending};
use crate::io::Chunk;
use crate::model::Time;

const MAX_REQUESTS: usize = 4096;
/// Requests other than Produce can have large replies, so few are worked on at once.
const MAX_OTHER_REQUESTS: usize = 8;
const MAX_UNSENT_BYTES: usize = 1 << 20;

pub enum Slot {
    /// Its response is laid out in `Replies::layout`.
    Produce(Produce),
    Other(Handled),
}

pub struct Produce {
    pub version: i16,
    pub wants_reply: bool,
    pub reply_bytes: usize,
    pub waiting_parts: usize,
    pub failed: bool,
}

#[derive(Default)]
pub struct Replies {
    /// Each with the size of its request's frame.
    slots: VecDeque<(Slot, usize)>,
    first_request: u32,
    others: usize,
    /// The responses to the Produce requests among `slots`, back to back.
    pub layout: BytesMut,
    /// How many bytes have left the front of `layout`. It wraps.
    layout_start: u32,
    unsent: Vec<Chunk>,
    unsent_bytes: usize,
}

/// What `Replies::collect` found.
#[derive(Default)]
pub struct Collected {
    pub frame_bytes: usize,
    /// A producer that wants no reply can only be told of an error by closing its connection.
    pub unreported_failure: bool,
}

impl Replies {
    pub fn has_room(&self) -> bool {
        let behind_a_change = matches!(self.slots.back(), Some((Slot::Other(Handled::Waiting(pending)), _)) if pending.changes_topics());
        self.slots.len() < MAX_REQUESTS
            && self.others < MAX_OTHER_REQUESTS
            && self.unsent_bytes + self.layout.len() < MAX_UNSENT_BYTES
            && !behind_a_change
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.unsent.is_empty()
    }

    pub fn next_request(&self) -> u32 {
        self.first_request.wrapping_add(self.slots.len() as u32)
    }

    /// A name for a place in `layout` that stays valid as earlier responses leave.
    pub fn part_at(&self, layout_index: usize) -> u32 {
        self.layout_start.wrapping_add(layout_index as u32)
    }

    pub fn push(&mut self, slot: Slot, frame_bytes: usize) {
        self.others += usize::from(matches!(slot, Slot::Other(_)));
        self.slots.push_back((slot, frame_bytes));
    }

    fn slot(&mut self, request: u32) -> Option<&mut Slot> {
        self.slots.get_mut(request.wrapping_sub(self.first_request) as usize).map(|(slot, _)| slot)
    }

    pub fn set_outcome(&mut self, request: u32, part: u32, outcome: Result<(i64, i64), i16>) {
        let Some(Slot::Produce(slot)) = self.slot(request) else { return };
        slot.waiting_parts -= 1;
        slot.failed |= outcome.is_err();
        let version = slot.version;
        produce::set_outcome(
            &mut self.layout[part.wrapping_sub(self.layout_start) as usize..],
            version,
            outcome,
        );
    }

    /// Takes one step of a request other than Produce, unless it has finished.
    pub fn advance(&mut self, request: u32, step: impl FnOnce(&mut dyn Pending) -> Option<Vec<Chunk>>) {
        if let Some(Slot::Other(handled)) = self.slot(request) {
            handled.advance(step);
        }
    }

    /// Ends the wait of each request whose deadline is `until` or sooner. Returns the next one.
    pub fn expire(&mut self, until: Time, context: &mut Context) -> Option<Time> {
        let others = self.slots.iter_mut().filter_map(|(slot, _)| match slot {
            Slot::Other(handled) => Some(handled),
            Slot::Produce(_) => None,
        });
        let expire_one = |handled: &mut Handled| {
            if handled.deadline()? <= until {
                handled.advance(|pending| pending.expire(context));
            }
            handled.deadline()
        };
        others.filter_map(expire_one).min()
    }

    /// Queues the responses at the front that are complete. Produce responses share one chunk.
    pub fn collect(&mut self) -> Collected {
        let (mut collected, mut run_bytes) = (Collected::default(), 0);
        while let Some((slot, frame_bytes)) = self.slots.front_mut() {
            collected.frame_bytes += match slot {
                Slot::Produce(Produce { waiting_parts: 0, .. }) | Slot::Other(Handled::Ready(_)) => {
                    *frame_bytes
                }
                _ => break,
            };
            self.first_request = self.first_request.wrapping_add(1);
            match self.slots.pop_front() {
                Some((Slot::Produce(produce), _)) if produce.wants_reply => run_bytes += produce.reply_bytes,
                Some((Slot::Produce(produce), _)) => {
                    self.queue_layout(std::mem::take(&mut run_bytes));
                    self.layout.advance(produce.reply_bytes);
                    self.layout_start = self.part_at(produce.reply_bytes);
                    collected.unreported_failure |= produce.failed;
                }
                Some((Slot::Other(Handled::Ready(chunks)), _)) => {
                    self.queue_layout(std::mem::take(&mut run_bytes));
                    self.others -= 1;
                    self.unsent_bytes += chunks.iter().map(Chunk::size_bytes).sum::<usize>();
                    self.unsent.extend(chunks);
                }
                _ => {}
            }
        }
        self.queue_layout(run_bytes);
        collected
    }

    fn queue_layout(&mut self, size_bytes: usize) {
        if size_bytes > 0 {
            self.layout_start = self.part_at(size_bytes);
            self.unsent_bytes += size_bytes;
            self.unsent.push(Chunk::Memory(self.layout.split_to(size_bytes).freeze()));
        }
    }

    pub fn take_unsent(&mut self) -> Vec<Chunk> {
        self.unsent_bytes = 0;
        std::mem::take(&mut self.unsent)
    }
}
