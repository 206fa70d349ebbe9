//! A connection's receive buffer, and the budget that bounds all of them on a core.
//!
//! Frames are cut from the buffer that the kernel filled, and batches from frames, so a payload
//! is moved only when its frame straddles the end of a buffer.

use std::time::Duration;

use ackbench_wire::kafka::{WireError, frame};
use bytes::BytesMut;

use crate::model::{SocketId, Time};

pub const MAX_FRAME_BYTES: usize = 32 << 20;
/// A frame that has begun must make progress this often.
pub const FRAME_PATIENCE: Duration = Duration::from_secs(30);

/// Of requests that a core has received and not yet answered. Past it, senders are left waiting.
const CORE_HELD_BYTES: usize = 32 << 20;
const CONNECTION_HELD_BYTES: usize = 8 << 20;
/// A connection may always hold this much, so that big senders cannot silence small ones.
const GUARANTEED_BYTES: usize = 16 << 10;

/// A buffer grows while receives fill it, as far as the core's total allows.
const MIN_BUFFER_BYTES: usize = 8 << 10;
const MAX_BUFFER_BYTES: usize = 1 << 20;
const CORE_GROWTH_BYTES: usize = 16 << 20;
/// A frame larger than its connection's buffer is charged this much before it arrives. Usual ones
/// are so admitted whole, and a size that is only claimed takes little.
const STEP_BYTES: usize = 2 << 20;
/// A buffer shrinks after so many receives in a row that used little of it.
const SHRINK_AFTER_RECEIVES: u32 = 64;

#[derive(Default)]
pub struct Budget {
    held_bytes: usize,
    /// The part of that which is in whole frames, and so comes back without any more being received.
    framed_bytes: usize,
    growth_bytes: usize,
    /// May finish its frame over budget, or half-received frames could wait for each other forever.
    finisher: Option<SocketId>,
    relieved: bool,
}

impl Budget {
    /// Whether anything has been given back since the last call.
    pub fn take_relief(&mut self) -> bool {
        std::mem::take(&mut self.relieved)
    }

    fn lets_finish(&mut self, socket: SocketId) -> bool {
        if self.framed_bytes < CORE_HELD_BYTES / 4 {
            self.finisher.get_or_insert(socket);
        }
        self.finisher == Some(socket)
    }

    fn step_down(&mut self, socket: SocketId) {
        self.relieved |= self.finisher.take_if(|finisher| *finisher == socket).is_some();
    }
}

pub struct Inbox {
    socket: SocketId,
    /// `None` while the kernel has it.
    buffer: Option<BytesMut>,
    buffer_bytes: usize,
    small_receives: u32,
    /// Received and not yet cut into frames.
    unframed_bytes: usize,
    /// Charged for the frame under way, and not yet received.
    promised_bytes: usize,
    /// In frames that have not been answered.
    framed_bytes: usize,
    /// Set while the kernel has the start of a frame, and is waiting for more.
    pub stalls_at: Option<Time>,
}

impl Inbox {
    pub fn new(socket: SocketId) -> Self {
        Self {
            socket,
            buffer: Some(BytesMut::new()),
            buffer_bytes: MIN_BUFFER_BYTES,
            small_receives: 0,
            unframed_bytes: 0,
            framed_bytes: 0,
            promised_bytes: 0,
            stalls_at: None,
        }
    }

    pub fn is_receiving(&self) -> bool {
        self.buffer.is_none()
    }

    pub fn unframed_bytes(&self) -> usize {
        self.unframed_bytes
    }

    pub fn received(&mut self, buffer: BytesMut, budget: &mut Budget) {
        let count = buffer.len() - self.unframed_bytes;
        budget.held_bytes += count.saturating_sub(self.promised_bytes);
        self.promised_bytes = self.promised_bytes.saturating_sub(count);
        (self.unframed_bytes, self.stalls_at) = (buffer.len(), None);
        self.buffer = Some(buffer);

        let size = self.buffer_bytes;
        self.small_receives = if count < size / 16 { self.small_receives + 1 } else { 0 };
        if count > size / 2 && size < MAX_BUFFER_BYTES && budget.growth_bytes + size <= CORE_GROWTH_BYTES {
            self.resize(2 * size, budget);
        } else if self.small_receives >= SHRINK_AFTER_RECEIVES && size > MIN_BUFFER_BYTES {
            self.resize(size / 2, budget);
        }
    }

    fn resize(&mut self, buffer_bytes: usize, budget: &mut Budget) {
        budget.growth_bytes = budget.growth_bytes + buffer_bytes - self.buffer_bytes;
        (self.buffer_bytes, self.small_receives) = (buffer_bytes, 0);
    }

    /// The next whole frame. Its bytes count against the budget until they are `answered`.
    pub fn next_frame(&mut self, budget: &mut Budget) -> Result<Option<BytesMut>, WireError> {
        let Some(buffer) = &mut self.buffer else { return Ok(None) };
        let Some(length) = frame::length(buffer, MAX_FRAME_BYTES)?.filter(|&length| length <= buffer.len())
        else {
            return Ok(None);
        };
        self.unframed_bytes -= length;
        self.framed_bytes += length;
        budget.framed_bytes += length;
        budget.step_down(self.socket);
        Ok(Some(buffer.split_to(length)))
    }

    pub fn answered(&mut self, frame_bytes: usize, budget: &mut Budget) {
        self.framed_bytes -= frame_bytes;
        budget.held_bytes -= frame_bytes;
        budget.framed_bytes -= frame_bytes;
        budget.relieved |= frame_bytes > 0;
    }

    /// The buffer and the limit for the next receive, if the budget allows one. No whole frame
    /// may be left in the buffer.
    pub fn start_receive(&mut self, now: Time, budget: &mut Budget) -> Option<(BytesMut, usize)> {
        let frame_bytes = frame::length(self.buffer.as_ref()?, MAX_FRAME_BYTES).ok().flatten();
        let within_budget = budget.held_bytes < CORE_HELD_BYTES && self.framed_bytes < CONNECTION_HELD_BYTES;
        let allowed = within_budget
            || self.promised_bytes > 0
            || self.framed_bytes + frame_bytes.unwrap_or(0) < GUARANTEED_BYTES
            || (self.framed_bytes == 0 && budget.lets_finish(self.socket));
        let mut buffer = self.buffer.take_if(|_| allowed)?;

        let oversized = buffer.is_empty() && buffer.try_reclaim(2 * self.buffer_bytes + 1);
        let fits = match frame_bytes {
            Some(frame_bytes) => frame_bytes <= buffer.capacity(),
            None => {
                buffer.try_reclaim(self.buffer_bytes - buffer.len())
                    || buffer.capacity() >= self.buffer_bytes / 2
            }
        };
        let wanted_bytes = frame_bytes.unwrap_or(0).max(self.buffer_bytes);
        if oversized || !(fits || buffer.try_reclaim(wanted_bytes - buffer.len())) {
            let start = std::mem::replace(&mut buffer, BytesMut::with_capacity(wanted_bytes));
            buffer.extend_from_slice(&start);
        }
        self.stalls_at = (!buffer.is_empty()).then(|| now + FRAME_PATIENCE);
        if self.promised_bytes == 0 && wanted_bytes > self.buffer_bytes {
            self.promised_bytes = (wanted_bytes - buffer.len()).min(STEP_BYTES);
            budget.held_bytes += self.promised_bytes;
        }
        Some((buffer, self.buffer_bytes.max(self.promised_bytes)))
    }

    /// Drops what has not been framed; nothing more will be.
    pub fn close(&mut self, budget: &mut Budget) {
        budget.held_bytes -=
            std::mem::take(&mut self.unframed_bytes) + std::mem::take(&mut self.promised_bytes);
        budget.relieved = true;
        budget.step_down(self.socket);
        self.resize(MIN_BUFFER_BYTES, budget);
        (self.buffer, self.stalls_at) = (None, None);
    }
}
