//! Decides when each of a producer's messages is due, how large it is and what key it has.

use rand::distr::weighted::WeightedIndex;
use rand::distr::{Distribution, Uniform};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, Zipf};

use super::TrialError;
use super::clock::NS_PER_S;
use super::payload::mix;
use super::workload::{Arrivals, Keys, Rate, Size, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub scheduled_ns: u64,
    pub size_bytes: u32,
    pub key: Option<u32>,
}

#[derive(Clone, Debug)]
enum Sizes {
    Fixed(u32),
    Uniform(Uniform<u32>),
    Weighted(Vec<u32>, WeightedIndex<f64>),
}

#[derive(Clone, Debug)]
enum KeyDraw {
    None,
    Uniform(u32),
    Zipf(Zipf<f64>),
}

/// The distributions of a workload, ready to draw from.
#[derive(Clone, Debug)]
pub struct Shape {
    sizes: Sizes,
    keys: KeyDraw,
}

impl Shape {
    pub fn new(workload: &Workload) -> Result<Self, TrialError> {
        let invalid = |rule: &str| TrialError::Invalid(rule.to_owned());
        let sizes = match &workload.size {
            Size::Fixed(size) => Sizes::Fixed(*size),
            Size::Uniform { min, max } => Sizes::Uniform(
                Uniform::new_inclusive(min, max)
                    .map_err(|_| invalid("the smallest message size must not be above the largest"))?,
            ),
            Size::Weighted(pairs) => {
                let (sizes, weights): (Vec<u32>, Vec<f64>) = pairs.iter().copied().unzip();
                let finite = weights.iter().sum::<f64>().is_finite();
                let index = finite.then(|| WeightedIndex::new(weights).ok()).flatten();
                let rule = "the weights of message sizes must be finite, not negative, and not all 0";
                Sizes::Weighted(sizes, index.ok_or_else(|| invalid(rule))?)
            }
        };
        let keys = match workload.keys {
            Keys::None => KeyDraw::None,
            Keys::Uniform { count } => KeyDraw::Uniform(count),
            Keys::Zipf { count, exponent } => {
                let zipf = Zipf::new(count.into(), exponent).ok().filter(|_| exponent.is_finite());
                KeyDraw::Zipf(zipf.ok_or_else(|| invalid("the Zipf exponent must be a number, 0 or more"))?)
            }
        };
        Ok(Self { sizes, keys })
    }
}

/// One producer's share of the load. Nothing that the target does moves a scheduled time.
#[derive(Debug)]
pub struct Schedule {
    shape: Shape,
    random: SmallRng,
    arrivals: Arrivals,
    /// The mean time between this producer's messages. `None` at the maximum rate.
    gap_ns: Option<f64>,
    /// When the next message is due, in gaps from the start. Whole gaps add up without rounding.
    gaps: f64,
    /// Spreads evenly paced producers over one gap, so that they do not all send at once.
    phase: f64,
    next_ns: u64,
    start_ns: u64,
    end_ns: u64,
}

impl Schedule {
    pub fn new(workload: &Workload, shape: Shape, producer: u16, start_ns: u64, end_ns: u64) -> Self {
        let producers = f64::from(workload.producers);
        let gap_ns = match workload.rate {
            Rate::PerSecond(rate) => Some(NS_PER_S as f64 * producers / rate),
            Rate::Max => None,
        };
        let even = workload.arrivals == Arrivals::Even;
        let mut schedule = Self {
            shape,
            random: SmallRng::seed_from_u64(mix(workload.seed) ^ u64::from(producer)),
            arrivals: workload.arrivals,
            gap_ns,
            gaps: if even { -1.0 } else { 0.0 },
            phase: if even { f64::from(producer) / producers } else { 0.0 },
            next_ns: start_ns,
            start_ns,
            end_ns,
        };
        if let Some(gap_ns) = gap_ns {
            schedule.advance(gap_ns);
        }
        schedule
    }

    /// When the next message is due; `None` after the last.
    #[inline]
    pub fn due_ns(&self) -> Option<u64> {
        (self.next_ns < self.end_ns).then_some(self.next_ns)
    }

    /// The next message, if it is due. At the maximum rate one always is, and is scheduled for `now_ns`.
    #[inline]
    pub fn next(&mut self, now_ns: u64) -> Option<Message> {
        if self.gap_ns.is_none() {
            self.next_ns = self.next_ns.max(now_ns);
        }
        let scheduled_ns = self.due_ns().filter(|&due_ns| due_ns <= now_ns)?;
        if let Some(gap_ns) = self.gap_ns {
            self.advance(gap_ns);
        }
        let size_bytes = match &self.shape.sizes {
            Sizes::Fixed(size) => *size,
            Sizes::Uniform(sizes) => sizes.sample(&mut self.random),
            Sizes::Weighted(sizes, index) => sizes[index.sample(&mut self.random)],
        };
        let key = match &self.shape.keys {
            KeyDraw::None => None,
            KeyDraw::Uniform(count) => Some(self.random.random_range(1..=*count)),
            KeyDraw::Zipf(ranks) => Some(ranks.sample(&mut self.random) as u32),
        };
        Some(Message { scheduled_ns, size_bytes, key })
    }

    /// Ends the schedule, and returns about how many messages it still had.
    pub fn abandon(&mut self) -> u64 {
        let left_ns = self.end_ns.saturating_sub(self.next_ns);
        self.next_ns = self.end_ns;
        self.gap_ns.map_or(0, |gap_ns| (left_ns as f64 / gap_ns).ceil() as u64)
    }

    #[inline]
    fn advance(&mut self, gap_ns: f64) {
        self.gaps += match self.arrivals {
            Arrivals::Even => 1.0,
            Arrivals::Poisson => Exp1.sample(&mut self.random),
        };
        // Rounded, since a message meant for the very end must not fall a nanosecond before it.
        self.next_ns = self.start_ns.saturating_add(((self.gaps + self.phase) * gap_ns + 0.5) as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One second of a producer's messages, all taken long after they were due.
    fn messages(workload: &Workload, producer: u16) -> Vec<Message> {
        let mut schedule = Schedule::new(workload, Shape::new(workload).unwrap(), producer, 0, NS_PER_S);
        std::iter::from_fn(|| schedule.next(100 * NS_PER_S)).collect()
    }

    fn share(messages: &[Message], test: impl Fn(&Message) -> bool) -> f64 {
        messages.iter().filter(|message| test(message)).count() as f64 / messages.len() as f64
    }

    #[test]
    fn even_producers_interleave_and_keep_their_times_when_late() {
        let workload = Workload { producers: 4, ..Workload::default() };
        let all = (0..4).flat_map(|producer| messages(&workload, producer));
        let mut times: Vec<u64> = all.map(|message| message.scheduled_ns).collect();
        times.sort_unstable();
        assert_eq!(times, (0..10_000).map(|index| index * 100_000).collect::<Vec<u64>>());
    }

    #[test]
    fn poisson_gaps_are_exponential_and_follow_the_seed() {
        let workload =
            Workload { rate: Rate::PerSecond(1e5), arrivals: Arrivals::Poisson, ..Workload::default() };
        let drawn = messages(&workload, 0);
        assert!(drawn.len().abs_diff(100_000) < 1500);
        let long =
            drawn.windows(2).filter(|pair| pair[1].scheduled_ns - pair[0].scheduled_ns > 10_000).count();
        assert!((long as f64 / 1e5 - (-1.0f64).exp()).abs() < 0.01);
        assert_eq!(drawn, messages(&workload, 0));
        assert_ne!(drawn, messages(&Workload { seed: 2, ..workload }, 0));
    }

    #[test]
    fn sizes_and_keys_follow_their_weights() {
        let size = Size::Weighted(vec![(100, 9.0), (1000, 1.0)]);
        let workload = Workload { size, keys: Keys::Zipf { count: 3, exponent: 1.0 }, ..Workload::default() };
        let drawn = messages(&workload, 0);
        assert!((share(&drawn, |message| message.size_bytes == 1000) - 0.1).abs() < 0.02);
        assert!((share(&drawn, |message| message.key == Some(1)) - 6.0 / 11.0).abs() < 0.02);
    }

    #[test]
    fn max_rate_schedules_for_now_until_the_end() {
        let workload = Workload { rate: Rate::Max, ..Workload::default() };
        let mut schedule = Schedule::new(&workload, Shape::new(&workload).unwrap(), 0, 10, 20);
        let times = [5, 15, 15, 20].map(|now_ns| schedule.next(now_ns).map(|message| message.scheduled_ns));
        assert_eq!((times, schedule.due_ns()), ([None, Some(15), Some(15), None], None));
    }
}
