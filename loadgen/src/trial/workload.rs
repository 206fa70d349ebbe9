//! What one trial is asked to do, with every default already resolved.

use std::time::Duration;

/// The load that a trial offers. It says nothing about any protocol.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// Summed over all producers.
    pub rate: Rate,
    /// Ignored at [`Rate::Max`].
    pub arrivals: Arrivals,
    /// The measured window.
    pub duration: Duration,
    /// Load before the window. Its messages are audited, but are in no histogram or throughput.
    pub warmup: Duration,
    /// How long after the window the trial waits for the last acks and deliveries.
    pub drain: Duration,
    pub size: Size,
    /// The share of each payload that is zeros, from 0 to 1. The rest is random.
    pub compressibility: f64,
    pub compression: Compression,
    pub keys: Keys,
    pub topics: u32,
    /// Per topic.
    pub partitions: u32,
    pub replicas: u16,
    /// In total. Each one has its own connections and writes to every partition of every topic.
    pub producers: u32,
    /// Per subscription. They share out the partitions of all topics.
    pub consumers: u32,
    /// The number of subscriptions, each of which receives every message.
    pub fan_out: u32,
    /// How long a batch that is not full waits for more messages.
    pub linger: Duration,
    /// The most that one batch holds before compression. A larger message travels alone.
    pub batch_bytes: u32,
    /// Unanswered requests per connection.
    pub in_flight: u32,
    pub seed: u64,
    /// The most that the trial's topics may hold on the target, over all partitions and replicas.
    pub disk_budget_bytes: u64,
}

impl Workload {
    /// The smallest payload: it must hold run, producer, sequence, scheduled time and a checksum.
    pub const MESSAGE_MIN_BYTES: u32 = 24;
    /// The largest payload, and the largest batch.
    pub const MESSAGE_MAX_BYTES: u32 = 16 << 20;
    /// The most producers that a payload can tell apart.
    pub const PRODUCERS_MAX: u32 = u16::MAX as u32;
    /// The most distinct keys.
    pub const KEYS_MAX: u32 = 1 << 24;

    /// The partitions of all topics.
    pub(super) fn units(&self) -> usize {
        self.topics as usize * self.partitions as usize
    }
}

/// A light load: 10,000 messages of 100 B a second on one partition, for one second.
impl Default for Workload {
    fn default() -> Self {
        Self {
            rate: Rate::PerSecond(10_000.0),
            arrivals: Arrivals::Even,
            duration: Duration::from_secs(1),
            warmup: Duration::ZERO,
            drain: Duration::from_secs(30),
            size: Size::Fixed(100),
            compressibility: 0.0,
            compression: Compression::None,
            keys: Keys::None,
            topics: 1,
            partitions: 1,
            replicas: 1,
            producers: 1,
            consumers: 1,
            fan_out: 1,
            linger: Duration::ZERO,
            batch_bytes: 128 << 10,
            in_flight: 5,
            seed: 1,
            disk_budget_bytes: 2 << 30,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Open loop: every message has a scheduled time, whatever the target does.
    PerSecond(f64),
    /// Closed loop: as fast as messages are produced, consumed and audited.
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrivals {
    Even,
    Poisson,
}

/// Payload bytes per message.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Fixed(u32),
    /// Both ends included.
    Uniform {
        min: u32,
        max: u32,
    },
    /// Pairs of size and relative weight.
    Weighted(Vec<(u32, f64)>),
}

impl Size {
    pub fn min_bytes(&self) -> u32 {
        match self {
            Self::Fixed(min) | Self::Uniform { min, .. } => *min,
            Self::Weighted(sizes) => sizes.iter().map(|&(size, _)| size).min().unwrap_or(0),
        }
    }

    pub fn max_bytes(&self) -> u32 {
        match self {
            Self::Fixed(max) | Self::Uniform { max, .. } => *max,
            Self::Weighted(sizes) => sizes.iter().map(|&(size, _)| size).max().unwrap_or(0),
        }
    }

    pub fn mean_bytes(&self) -> f64 {
        match self {
            Self::Weighted(sizes) => {
                let total: f64 = sizes.iter().map(|&(_, weight)| weight).sum();
                sizes.iter().map(|&(size, weight)| f64::from(size) * (weight / total)).sum()
            }
            _ => (f64::from(self.min_bytes()) + f64::from(self.max_bytes())) / 2.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    /// A producer fills a batch for one partition, then moves to the next.
    None,
    Uniform {
        count: u32,
    },
    /// Key `k` of `1..=count` is drawn in proportion to `1 / k^exponent`.
    Zipf {
        count: u32,
        exponent: f64,
    },
}

/// The axes of a mode that change what a driver does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guarantee {
    pub acks: Acks,
    pub durability: Durability,
    /// Needs [`Acks::All`] and at most five requests in flight.
    pub idempotent: bool,
}

/// Who must have a message before the producer hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None,
    Leader,
    All,
}

/// Where a message is when a replica counts as having it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// In the page cache.
    Written,
    /// On the disk.
    Synced,
}

/// The system under test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// `HOST:PORT` of one or more brokers of a cluster, separated by commas.
    Kafka(String),
}
