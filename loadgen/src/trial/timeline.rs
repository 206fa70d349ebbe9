//! The measured window, its slices, and the merging of each slice across workers.

use std::collections::BTreeMap;
use std::time::Duration;

use ackbench_plots::results::{Interval, Nanos};

use super::clock::{NS_PER_MS, NS_PER_S, nanos};
use super::meter::{histogram, merge};

const SLICE_MIN_NS: u64 = 100 * NS_PER_MS;
const SLICES_MAX: u64 = 600;
/// Errors of at most 1%, for histograms small enough to make and merge ten times a second.
const SIGNIFICANT_DIGITS: u8 = 2;

/// The times of a trial. Load runs from `start_ns` to `close_ns`, and is measured from `open_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub start_ns: u64,
    pub open_ns: u64,
    pub close_ns: u64,
    slices: i64,
}

impl Window {
    pub fn new(start_ns: u64, warmup: Duration, duration: Duration) -> Self {
        let open_ns = start_ns + nanos(warmup);
        let slices = (nanos(duration) / SLICE_MIN_NS).clamp(1, SLICES_MAX) as i64;
        Self { start_ns, open_ns, close_ns: open_ns + nanos(duration), slices }
    }

    #[inline]
    pub fn contains(&self, time_ns: u64) -> bool {
        (self.open_ns..self.close_ns).contains(&time_ns)
    }

    /// Slices divide the window equally, from 0. They go on before and after it for the live figures.
    pub fn slice_start_ns(&self, index: i64) -> u64 {
        let offset_ns =
            i128::from(index) * i128::from(self.close_ns - self.open_ns) / i128::from(self.slices);
        (i128::from(self.open_ns) + offset_ns).max(self.start_ns.into()) as u64
    }

    pub fn first_slice(&self) -> i64 {
        -((self.open_ns - self.start_ns).div_ceil(self.slice_start_ns(1) - self.open_ns) as i64)
    }
}

/// The acks and deliveries of one slice.
#[derive(Debug)]
pub struct Slice {
    pub index: i64,
    pub ack: Nanos,
    pub end_to_end: Nanos,
}

impl Slice {
    pub fn new(index: i64) -> Self {
        Self { index, ack: histogram(SIGNIFICANT_DIGITS), end_to_end: histogram(SIGNIFICANT_DIGITS) }
    }
}

#[derive(Debug)]
pub struct Timeline {
    window: Window,
    workers: usize,
    fan_out: u32,
    /// Slices that some workers have yet to hand over, with the number that have.
    partial: BTreeMap<i64, (Slice, usize)>,
    /// The whole slices of the window, in order.
    pub intervals: Vec<Interval>,
    /// The last whole slice, in the window or not.
    pub latest: Interval,
}

impl Timeline {
    pub fn new(window: Window, workers: usize, fan_out: u32) -> Self {
        let (partial, intervals) = (BTreeMap::new(), Vec::new());
        Self { window, workers, fan_out, partial, intervals, latest: Interval::default() }
    }

    pub fn add(&mut self, mut slice: Slice) {
        let mut reported = 1;
        if let Some((others, count)) = self.partial.remove(&slice.index) {
            merge(&mut slice.ack, &others.ack);
            merge(&mut slice.end_to_end, &others.end_to_end);
            reported += count;
        }
        if reported < self.workers {
            self.partial.insert(slice.index, (slice, reported));
            return;
        }
        self.latest = self.summarise(&slice);
        if (0..self.window.slices).contains(&slice.index) {
            self.intervals.push(self.latest);
        }
    }

    fn summarise(&self, slice: &Slice) -> Interval {
        let seconds = |index| {
            (self.window.slice_start_ns(index) as i64 - self.window.open_ns as i64) as f64 / NS_PER_S as f64
        };
        let micros = |histogram: &Nanos, quantile| {
            (!histogram.is_empty()).then(|| histogram.value_at_quantile(quantile) as f64 / 1e3)
        };
        let start_s = seconds(slice.index);
        let duration_s = (seconds(slice.index + 1) - start_s).max(f64::EPSILON);
        Interval {
            start_s,
            duration_s,
            msgs_per_s: slice.end_to_end.len() as f64 / f64::from(self.fan_out) / duration_s,
            ack_p50_us: micros(&slice.ack, 0.5),
            ack_p99_us: micros(&slice.ack, 0.99),
            ack_max_us: micros(&slice.ack, 1.0),
            end_to_end_p50_us: micros(&slice.end_to_end, 0.5),
            end_to_end_p99_us: micros(&slice.end_to_end, 0.99),
            end_to_end_max_us: micros(&slice.end_to_end, 1.0),
        }
    }
}
