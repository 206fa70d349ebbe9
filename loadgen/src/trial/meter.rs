//! One worker's histograms and counters. It is handed every time, and reads no clock.
//!
//! A latency belongs to the window if its message was scheduled in it, however late it ends. A count
//! belongs to the window, and anything belongs to a slice, by when it happened.

use std::sync::mpsc::Sender;

use ackbench_plots::results::Nanos;

use super::timeline::{Slice, Window};

/// Errors of at most 0.1%.
const SIGNIFICANT_DIGITS: u8 = 3;

/// The scheduled times of a batch's messages; neighbours that share one are kept as a count.
#[derive(Debug, Default)]
pub struct Times(Vec<(u64, u64)>);

impl Times {
    #[inline]
    pub fn push(&mut self, scheduled_ns: u64) {
        match self.0.last_mut() {
            Some((last_ns, count)) if *last_ns == scheduled_ns => *count += 1,
            _ => self.0.push((scheduled_ns, 1)),
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// A histogram that grows to fit any latency.
pub fn histogram(significant_digits: u8) -> Nanos {
    /// Growing copies the counts, so it starts with room for the usual.
    const USUAL_MAX_NS: u64 = 1 << 28;
    let mut histogram =
        Nanos::new_with_max(USUAL_MAX_NS, significant_digits).expect("the bounds are constant");
    histogram.auto(true);
    histogram
}

pub fn merge(sum: &mut Nanos, part: &Nanos) {
    sum.add(part).expect("a histogram that grows takes in any other");
}

#[inline]
fn record(histogram: &mut Nanos, latency_ns: u64, count: u64) {
    histogram.record_n(latency_ns, count).expect("a histogram that grows takes any value");
}

/// What was measured in the window.
#[derive(Debug)]
pub struct Totals {
    pub ack: Nanos,
    pub end_to_end: Nanos,
    pub send_lag: Nanos,
    pub timer_error: Nanos,
    pub sent: u64,
    /// First deliveries, over all subscriptions.
    pub delivered: u64,
    pub payload_bytes: u64,
    pub wire_bytes_sent: u64,
    pub wire_bytes_received: u64,
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            ack: histogram(SIGNIFICANT_DIGITS),
            end_to_end: histogram(SIGNIFICANT_DIGITS),
            send_lag: histogram(SIGNIFICANT_DIGITS),
            timer_error: histogram(SIGNIFICANT_DIGITS),
            sent: 0,
            delivered: 0,
            payload_bytes: 0,
            wire_bytes_sent: 0,
            wire_bytes_received: 0,
        }
    }
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        merge(&mut self.ack, &other.ack);
        merge(&mut self.end_to_end, &other.end_to_end);
        merge(&mut self.send_lag, &other.send_lag);
        merge(&mut self.timer_error, &other.timer_error);
        self.sent += other.sent;
        self.delivered += other.delivered;
        self.payload_bytes += other.payload_bytes;
        self.wire_bytes_sent += other.wire_bytes_sent;
        self.wire_bytes_received += other.wire_bytes_received;
    }
}

#[derive(Debug)]
pub struct Meter {
    window: Window,
    pub totals: Totals,
    slice: Slice,
    slice_end_ns: u64,
    finished_slices: Sender<Slice>,
}

impl Meter {
    /// It measures nothing before [`Self::start`].
    pub fn new(finished_slices: Sender<Slice>) -> Self {
        let (window, totals) = (Window::default(), Totals::default());
        Self { window, totals, slice: Slice::new(0), slice_end_ns: u64::MAX, finished_slices }
    }

    pub fn start(&mut self, window: Window) {
        if self.window != window {
            self.window = window;
            self.slice.index = window.first_slice();
            self.slice_end_ns = window.slice_start_ns(self.slice.index + 1);
        }
    }

    /// Hands over every slice that has ended, empty ones too.
    #[inline]
    pub fn advance(&mut self, now_ns: u64) {
        while now_ns >= self.slice_end_ns {
            let next = Slice::new(self.slice.index + 1);
            self.slice_end_ns = self.window.slice_start_ns(next.index + 1);
            // The receiver is gone only when the trial is being abandoned.
            let _ = self.finished_slices.send(std::mem::replace(&mut self.slice, next));
        }
    }

    /// The generator came to a message `late_ns` after it could have.
    #[inline]
    pub fn woke(&mut self, scheduled_ns: u64, late_ns: u64) {
        if self.window.contains(scheduled_ns) {
            record(&mut self.totals.timer_error, late_ns, 1);
        }
    }

    pub fn sent(&mut self, times: &Times, payload_bytes: u64, now_ns: u64) {
        let count = record_all(self.window, times, now_ns, &mut self.totals.send_lag, None);
        if self.window.contains(now_ns) {
            self.totals.sent += count;
            self.totals.payload_bytes += payload_bytes;
        }
    }

    pub fn acked(&mut self, times: &Times, now_ns: u64) {
        self.advance(now_ns);
        record_all(self.window, times, now_ns, &mut self.totals.ack, Some(&mut self.slice.ack));
    }

    pub fn delivered(&mut self, times: &Times, now_ns: u64) {
        self.advance(now_ns);
        let (total, slice) = (&mut self.totals.end_to_end, &mut self.slice.end_to_end);
        let count = record_all(self.window, times, now_ns, total, Some(slice));
        if self.window.contains(now_ns) {
            self.totals.delivered += count;
        }
    }

    pub fn moved(&mut self, sent_bytes: u64, received_bytes: u64, now_ns: u64) {
        if self.window.contains(now_ns) {
            self.totals.wire_bytes_sent += sent_bytes;
            self.totals.wire_bytes_received += received_bytes;
        }
    }
}

/// Returns the number of messages.
fn record_all(
    window: Window,
    times: &Times,
    now_ns: u64,
    total: &mut Nanos,
    mut slice: Option<&mut Nanos>,
) -> u64 {
    let mut messages = 0;
    for &(scheduled_ns, count) in &times.0 {
        let latency_ns = now_ns.saturating_sub(scheduled_ns);
        if window.contains(scheduled_ns) {
            record(total, latency_ns, count);
        }
        if let Some(slice) = &mut slice {
            record(slice, latency_ns, count);
        }
        messages += count;
    }
    messages
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};
    use std::time::Duration;

    use ackbench_plots::results::Latency;

    use super::super::clock::{NS_PER_MS, NS_PER_S};
    use super::super::timeline::Timeline;
    use super::*;

    /// A warm-up from second 1 to 2, and a window from 2 to 12.
    fn meter() -> (Meter, Receiver<Slice>) {
        let (sender, slices) = channel();
        let mut meter = Meter::new(sender);
        meter.start(Window::new(NS_PER_S, Duration::from_secs(1), Duration::from_secs(10)));
        (meter, slices)
    }

    fn deliver(meter: &mut Meter, scheduled_ns: u64, now_ns: u64) {
        meter.delivered(&Times(vec![(scheduled_ns, 1)]), now_ns);
    }

    #[test]
    fn a_latency_of_67_seconds_is_recorded_merged_and_stored() {
        let (mut meter, _slices) = meter();
        deliver(&mut meter, 3 * NS_PER_S, 70 * NS_PER_S);
        let mut sum = Totals::default();
        sum.add(&meter.totals);
        let stored = serde_json::to_value(Latency::from_nanos(sum.end_to_end)).unwrap();
        assert_eq!(stored["samples"], 1);
        assert!((stored["max"].as_f64().unwrap() / 67e6 - 1.0).abs() < 0.001);
    }

    #[test]
    fn a_stall_of_one_second_in_ten_shows_in_every_message_that_it_delayed() {
        let (mut meter, slices) = meter();
        for scheduled_ns in (1000..12_000).map(|ms| ms * NS_PER_MS) {
            let stalled = (5 * NS_PER_S..6 * NS_PER_S).contains(&scheduled_ns);
            deliver(&mut meter, scheduled_ns, if stalled { 6 * NS_PER_S } else { scheduled_ns + 1000 });
        }
        let p99_ms = meter.totals.end_to_end.value_at_quantile(0.99) / NS_PER_MS;
        assert!((899..=902).contains(&p99_ms), "{p99_ms}");

        meter.advance(12 * NS_PER_S);
        let mut timeline = Timeline::new(meter.window, 1, 1);
        slices.try_iter().for_each(|slice| timeline.add(slice));
        let rates: Vec<u64> =
            timeline.intervals.iter().map(|slice| slice.msgs_per_s.round() as u64).collect();
        assert_eq!(rates, [vec![1000; 30], vec![0; 10], vec![11_000], vec![1000; 59]].concat());
    }

    #[test]
    fn latency_goes_by_schedule_and_throughput_by_arrival() {
        let (mut meter, _slices) = meter();
        deliver(&mut meter, 2 * NS_PER_S - 1, 2 * NS_PER_S);
        assert_eq!((meter.totals.end_to_end.len(), meter.totals.delivered), (0, 1));
        deliver(&mut meter, 12 * NS_PER_S - 1, 12 * NS_PER_S);
        assert_eq!((meter.totals.end_to_end.len(), meter.totals.delivered), (1, 1));
    }
}
