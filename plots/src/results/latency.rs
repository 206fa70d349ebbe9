//! Latencies, kept as whole histograms so that trials merge exactly.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{self as hdr, Serializer as _, V2DeflateSerializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// A histogram of nanoseconds.
pub type Nanos = Histogram<u64>;

const NS_PER_US: f64 = 1e3;

/// The three latencies of a run, each counted from a message's scheduled time. One with no samples is absent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latencies {
    /// Until the producer had its ack. Absent in a mode with no ack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack: Option<Latency>,
    /// Until a consumer had the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_to_end: Option<Latency>,
    /// Until the message was written to the socket, which includes linger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send_lag: Option<Latency>,
}

/// A distribution with at least one sample. In JSON it is a summary in microseconds (`samples`, `p50`,
/// `p90`, `p99`, `p999`, `max`, `mean`) and the histogram itself, from which alone it is read back.
#[derive(Debug, Clone, PartialEq)]
pub struct Latency(Nanos);

impl Latency {
    /// A percentile is shown only when this many samples lie beyond it.
    pub const TAIL_SAMPLES_MIN: u64 = 10;

    /// `None` if nothing was recorded.
    pub fn from_nanos(mut histogram: Nanos) -> Option<Self> {
        // So that it can take in a trial with a wider range.
        histogram.auto(true);
        (!histogram.is_empty()).then_some(Self(histogram))
    }

    /// The distribution of all the samples of `parts`. `None` if there are none.
    pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut parts = parts.into_iter();
        let mut sum = parts.next()?.clone();
        for part in parts {
            sum.0.add(&part.0).ok()?;
        }
        Some(sum)
    }

    pub fn histogram(&self) -> &Nanos {
        &self.0
    }

    pub fn samples(&self) -> u64 {
        self.0.len()
    }

    /// The latency that the share `quantile` (0 to 1) of the samples did not exceed.
    pub fn quantile_us(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / NS_PER_US
    }

    /// The same, unless too few samples lie beyond it: p99 needs 1,000 in all, and p99.9 needs 10,000.
    pub fn supported_quantile_us(&self, quantile: f64) -> Option<f64> {
        (self.samples() >= Self::samples_for(quantile)).then(|| self.quantile_us(quantile))
    }

    /// The fewest samples that support `quantile`.
    pub fn samples_for(quantile: f64) -> u64 {
        // 1 - 0.9999 is a little under 0.0001 in binary.
        const ROUNDING: f64 = 1e-6;
        ((Self::TAIL_SAMPLES_MIN as f64 - ROUNDING) / (1.0 - quantile)).ceil() as u64
    }

    pub fn max_us(&self) -> f64 {
        self.0.max() as f64 / NS_PER_US
    }
}

#[derive(Serialize)]
struct Written {
    samples: u64,
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
    mean: f64,
    /// HdrHistogram's compressed V2 encoding, in base64, as in a line of a `.hlog` file.
    histogram_ns: String,
}

#[derive(Deserialize)]
struct Read {
    histogram_ns: String,
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut encoded = Vec::new();
        V2DeflateSerializer::new().serialize(&self.0, &mut encoded).map_err(ser::Error::custom)?;
        let written = Written {
            samples: self.samples(),
            p50: self.quantile_us(0.5),
            p90: self.quantile_us(0.9),
            p99: self.quantile_us(0.99),
            p999: self.quantile_us(0.999),
            max: self.max_us(),
            mean: self.0.mean().round() / NS_PER_US,
            histogram_ns: BASE64_STANDARD.encode(encoded),
        };
        written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Latency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let damaged =
            |cause: &dyn std::fmt::Display| de::Error::custom(format!("damaged histogram ({cause})"));
        let text = Read::deserialize(deserializer)?.histogram_ns;
        let encoded = BASE64_STANDARD.decode(text).map_err(|error| damaged(&error))?;
        let histogram =
            hdr::Deserializer::new().deserialize(&mut encoded.as_slice()).map_err(|error| damaged(&error))?;
        Self::from_nanos(histogram).ok_or_else(|| damaged(&"it has no samples"))
    }
}
