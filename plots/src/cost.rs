//! What a mode costs beside the cheapest one, claiming no more than the trials show.

use crate::results::Run;
use crate::summary::{Comparison, Group};
use crate::text;

const MEDIAN: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct Cost {
    /// `None` if the mode's trials overlap those of the cheapest, so that the difference may be noise.
    pub ratio: Option<f64>,
    /// The generator held back another mode, so the true baseline may be cheaper.
    pub at_least: bool,
}

impl Cost {
    /// The median latency of `mode` over the lowest median.
    pub fn in_latency(comparison: &Comparison, mode: &str) -> Option<Self> {
        let span = Comparison::common_span(&comparison.fixed);
        let prices = comparison.fixed.iter().filter(|group| group.valid()).filter_map(|group| {
            let of_trial = |run: &Run| Some(span.of(&run.latency_us)?.quantile_us(MEDIAN));
            Price::new(group, group.quantile_us(span, MEDIAN)?, of_trial, group.mostly_lateness(span, MEDIAN))
        });
        Self::among(&prices.collect::<Vec<_>>(), mode)
    }

    /// The highest top throughput over that of `mode`.
    pub fn in_throughput(comparison: &Comparison, mode: &str) -> Option<Self> {
        let usable = comparison.max.iter().filter(|group| group.valid() || group.is_lower_bound());
        let prices = usable.filter_map(|group| {
            let of_trial = |run: &Run| Some(run.msgs_per_s.recip());
            Price::new(group, group.msgs_per_s().recip(), of_trial, group.is_lower_bound())
        });
        Self::among(&prices.collect::<Vec<_>>(), mode)
    }

    /// A mode that was held back can be the baseline, but has no cost. Nor has one mode alone.
    fn among(prices: &[Price], mode: &str) -> Option<Self> {
        let own = prices.iter().find(|price| price.mode == mode && !price.held_back)?;
        let cheapest = prices.iter().min_by(|a, b| a.merged.total_cmp(&b.merged))?;
        let overlaps = cheapest.mode != mode && own.lowest <= cheapest.highest;
        (prices.len() > 1).then(|| Self {
            ratio: (!overlaps).then(|| own.merged / cheapest.merged),
            at_least: prices.iter().any(|price| price.held_back),
        })
    }

    pub fn text(self) -> String {
        match (self.ratio, self.at_least) {
            (Some(ratio), false) => text::ratio(ratio),
            (Some(ratio), true) => format!("≥{}", text::ratio(ratio)),
            (None, false) => "≈1×".to_owned(),
            (None, true) => "≥1×".to_owned(),
        }
    }
}

/// A mode's time for one message: over all its trials, and in the best and the worst of them.
struct Price<'a> {
    mode: &'a str,
    merged: f64,
    lowest: f64,
    highest: f64,
    /// Some of that time is the generator's.
    held_back: bool,
}

impl<'a> Price<'a> {
    fn new(
        group: &Group<'a>,
        merged: f64,
        of_trial: impl Fn(&Run) -> Option<f64>,
        held_back: bool,
    ) -> Option<Self> {
        let trials = || group.trials.iter().filter_map(|run| of_trial(run));
        let (lowest, highest) = (trials().reduce(f64::min)?, trials().reduce(f64::max)?);
        merged.is_normal().then_some(Self { mode: group.mode, merged, lowest, highest, held_back })
    }
}
