//! The names and units that every layer shares.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A map with a fast, fixed hash, so that a simulation repeats. Clients must not choose its keys.
pub type IdMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// A record's number in its partition.
pub type Offset = i64;

/// A shard's index, from zero. It is not the number of the CPU that the shard is pinned to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CoreId(pub u16);

impl CoreId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Never used twice in a data directory, even when a topic's name is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicId(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

/// Never used twice on a core, unlike a descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SocketId(pub u64);

/// The return address of some work: one part of one request on one connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub core: CoreId,
    pub socket: SocketId,
    pub request: u32,
    pub part: u32,
}

/// Nanoseconds on a clock that never goes back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

/// The present, as the state machines are told it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    pub time: Time,
    /// Only for the age of stored data.
    pub unix_ms: i64,
}
