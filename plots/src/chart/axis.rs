//! Axes that end on round numbers. Plotters' own log axis ends wherever the data does.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::text;

const LINEAR_STEPS_MAX: f64 = 7.0;
/// From a nanosecond to days, in microseconds.
const DECADES: (f64, f64) = (-3.0, 12.0);

#[derive(Clone)]
pub struct Axis {
    pub title: String,
    logarithmic: bool,
    range: Range<f64>,
    labelled: Vec<f64>,
    faint: Vec<f64>,
    label: fn(f64) -> String,
}

impl Axis {
    /// From zero, so that lengths can be compared, to a round number at or above `highest`.
    pub fn linear(title: &str, highest: f64, label: fn(f64) -> String) -> Self {
        let highest = if highest.is_normal() { highest.clamp(1e-2, 1e15) } else { 1.0 };
        let decade = 10f64.powf((highest / LINEAR_STEPS_MAX).log10().floor());
        let mut candidates = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade);
        let step = candidates.find(|step| highest / step <= LINEAR_STEPS_MAX).unwrap_or(10.0 * decade);
        // A sum of slices may overshoot a round number by a rounding error.
        let steps = (highest / step - 1e-6).ceil();
        let labelled = (0..=steps as u32).map(|n| f64::from(n) * step).collect();
        Self {
            title: title.into(),
            logarithmic: false,
            range: 0.0..steps * step,
            labelled,
            faint: vec![],
            label,
        }
    }

    /// Whole decades that take in all of `values_us`.
    pub fn latency(title: &str, values_us: impl Iterator<Item = f64> + Clone) -> Self {
        let low =
            values_us.clone().fold(f64::MAX, f64::min).log10().floor().clamp(DECADES.0, DECADES.1 - 1.0);
        let high = values_us.fold(0.0, f64::max).log10().ceil().clamp(low + 1.0, DECADES.1);
        let decades = |last: f64| (low as i32..=last as i32).map(|exponent| 10f64.powi(exponent));
        let within = |decade: f64| (2..10).map(move |factor| f64::from(factor) * decade);
        let mut labelled: Vec<f64> = decades(high).collect();
        if high - low <= 2.0 {
            labelled.extend(decades(high - 1.0).flat_map(|decade| [2.0 * decade, 5.0 * decade]));
        }
        Self {
            title: format!("{title} (log scale)"),
            logarithmic: true,
            range: 10f64.powf(low)..10f64.powf(high),
            labelled,
            faint: decades(high - 1.0).flat_map(within).collect(),
            label: |us| if us < 1.0 { format!("{:.0} ns", us * 1e3) } else { text::micros(us) },
        }
    }

    /// Percentiles, each placed at `1 / (1 - quantile)`, so that every further nine takes the same room.
    pub fn percentiles(furthest: f64) -> Self {
        let nines = (furthest.log10() - 1e-6).ceil().clamp(1.0, DECADES.1) as i32;
        Self {
            title: "Percentile".into(),
            logarithmic: true,
            range: 1.0..10f64.powi(nines),
            labelled: [1.0, 2.0].into_iter().chain((1..=nines).map(|n| 10f64.powi(n))).collect(),
            faint: Vec::new(),
            label: |one_in| {
                let decimals = (one_in.log10().round() as usize).saturating_sub(2);
                format!("p{:.decimals$}", 100.0 - 100.0 / one_in)
            },
        }
    }

    /// Where `value` lies, from 0 at the start to 1 at the end.
    pub fn share(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.logarithmic { value.log10() } else { value };
        let Range { start, end } = self.range;
        (scale(value.clamp(start, end)) - scale(start)) / (scale(end) - scale(start))
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.share(*value) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { self.faint.clone() } else { self.labelled.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        text::without_zeros(&(self.label)(*value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<String> {
        axis.labelled.iter().map(|value| axis.format_ext(value)).collect()
    }

    #[test]
    fn latency_axis_snaps_to_decades() {
        let axis = Axis::latency("", [37.0, 2400.0].into_iter());
        assert_eq!(labels(&axis), ["10 µs", "100 µs", "1 ms", "10 ms"]);
    }

    #[test]
    fn one_latency_still_gets_a_decade() {
        assert_eq!(Axis::latency("", [100.0].into_iter()).range, 100.0..1000.0);
    }

    #[test]
    fn percentile_axis_ends_at_the_next_nine() {
        assert_eq!(labels(&Axis::percentiles(3000.0)), ["p0", "p50", "p90", "p99", "p99.9", "p99.99"]);
    }

    #[test]
    fn linear_axis_runs_from_zero_to_a_round_number() {
        assert_eq!(labels(&Axis::linear("", 1.7e6, text::quantity)), ["0", "500k", "1M", "1.5M", "2M"]);
    }
}
