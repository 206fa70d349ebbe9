//! Payloads that say who sent them and when, and in which any changed byte is noticed.
//!
//! | Bytes | Field, little-endian |
//! |---|---|
//! | 0..8 | sequence (48 bits), then producer (16 bits) |
//! | 8..16 | scheduled time, in nanoseconds of the monotonic clock |
//! | 16..24 | run (32 bits), then a check (32 bits) on all these, the size, the key and the unit |
//! | 24.. | noise that follows from the check, then zeros for the stated compressibility |

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::workload::Workload;

const HEADER_BYTES: usize = Workload::MESSAGE_MIN_BYTES as usize;
const SEQUENCE_BITS: u32 = 48;
/// Compressibility is kept as a fraction of `1 << SHARE_BITS`.
const SHARE_BITS: u32 = 24;

/// Which message a payload is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub producer: u16,
    /// Counts from zero for each producer and unit.
    pub sequence: u64,
    pub scheduled_ns: u64,
}

/// Where a payload was sent. One that turns up elsewhere does not pass its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// What the target keeps in order, such as a partition, numbered across all topics.
    pub unit: u32,
    pub key: Option<u32>,
}

/// Writes and verifies the payloads of one trial.
pub struct Payloads {
    run: u32,
    noise: Vec<u64>,
    zeros: Vec<u8>,
    zero_share: u64,
}

impl Payloads {
    pub fn new(run: u32, workload: &Workload) -> Self {
        let largest_bytes = workload.size.max_bytes() as usize;
        let mut random = SmallRng::seed_from_u64(workload.seed);
        Self {
            run,
            noise: (0..=largest_bytes / 8).map(|_| random.random()).collect(),
            zeros: vec![0; largest_bytes],
            zero_share: (workload.compressibility * f64::from(1 << SHARE_BITS)).round() as u64,
        }
    }

    /// What [`Self::write`] must be given a copy of.
    #[inline]
    pub fn blank(&self, size_bytes: u32) -> &[u8] {
        &self.zeros[..size_bytes as usize]
    }

    #[inline]
    pub fn write(&self, blank: &mut [u8], stamp: Stamp, address: Address) {
        let (size_bytes, noise_bytes) = (blank.len(), self.noise_bytes(blank.len()));
        let identity = stamp.sequence | u64::from(stamp.producer) << SEQUENCE_BITS;
        let mask = self.mask(identity, stamp.scheduled_ns, size_bytes, address);
        let (header, body) = blank.split_at_mut(HEADER_BYTES);
        let fields = [identity, stamp.scheduled_ns, self.seal(mask)];
        for (bytes, field) in header.as_chunks_mut().0.iter_mut().zip(fields) {
            *bytes = field.to_le_bytes();
        }
        // Each message masks the same noise differently, so that a compressor finds nothing repeated.
        let (words, tail) = body[..noise_bytes].as_chunks_mut();
        for (bytes, noise) in words.iter_mut().zip(&self.noise) {
            *bytes = (noise ^ mask).to_le_bytes();
        }
        let mut last = self.noise[words.len()] ^ mask;
        for byte in tail {
            *byte = last as u8;
            last >>= 8;
        }
    }

    /// `None` unless every byte is as this trial wrote it for `address`.
    #[inline]
    pub fn verify(&self, payload: &[u8], address: Address) -> Option<Stamp> {
        if payload.len() > self.zeros.len() {
            return None;
        }
        let (header, body) = payload.split_first_chunk::<HEADER_BYTES>()?;
        let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let (identity, scheduled_ns) = (field(0), field(1));
        let mask = self.mask(identity, scheduled_ns, payload.len(), address);

        let (noise, zeros) = body.split_at(self.noise_bytes(payload.len()));
        let (words, tail) = noise.as_chunks();
        let mut difference = field(2) ^ self.seal(mask);
        for (bytes, noise) in words.iter().zip(&self.noise) {
            difference |= u64::from_le_bytes(*bytes) ^ noise ^ mask;
        }
        let mut last = self.noise[words.len()] ^ mask;
        for byte in tail {
            difference |= u64::from(byte ^ last as u8);
            last >>= 8;
        }
        (difference == 0 && (zeros.is_empty() || zeros == &self.zeros[..zeros.len()])).then_some(Stamp {
            producer: (identity >> SEQUENCE_BITS) as u16,
            sequence: identity & ((1 << SEQUENCE_BITS) - 1),
            scheduled_ns,
        })
    }

    #[inline]
    fn noise_bytes(&self, size_bytes: usize) -> usize {
        let zero_bytes = (size_bytes as u64 * self.zero_share) >> SHARE_BITS;
        (size_bytes - HEADER_BYTES).saturating_sub(zero_bytes as usize)
    }

    #[inline]
    fn mask(&self, identity: u64, scheduled_ns: u64, size_bytes: usize, address: Address) -> u64 {
        let place = u64::from(address.unit) << 32 | address.key.map_or(0, |key| u64::from(key) + 1);
        let shape = u64::from(self.run) << 32 | size_bytes as u64;
        // The inner three do not depend on each other, so the CPU overlaps them.
        mix(mix(identity) ^ mix(scheduled_ns).rotate_left(21) ^ mix(place).rotate_left(42) ^ shape)
    }

    #[inline]
    fn seal(&self, mask: u64) -> u64 {
        mask << 32 | u64::from(self.run)
    }
}

/// A one-to-one scramble in which every bit of the input reaches the whole output.
#[inline]
pub fn mix(value: u64) -> u64 {
    /// 2^64 over the golden ratio: odd, with no pattern in its bits.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let value = (value ^ value >> 32).wrapping_mul(MULTIPLIER);
    value ^ value >> 32
}

#[cfg(test)]
mod tests {
    use ackbench_wire::kafka::compression::Codec;

    use super::super::workload::Size;
    use super::*;

    const STAMP: Stamp = Stamp { producer: 513, sequence: (1 << 40) + 9, scheduled_ns: 123_456_789_012 };
    const ADDRESS: Address = Address { unit: 3, key: Some(0) };

    fn payloads(run: u32, compressibility: f64) -> Payloads {
        Payloads::new(run, &Workload { size: Size::Fixed(1000), compressibility, ..Workload::default() })
    }

    fn written(payloads: &Payloads, size_bytes: u32, stamp: Stamp) -> Vec<u8> {
        let mut payload = payloads.blank(size_bytes).to_vec();
        payloads.write(&mut payload, stamp, ADDRESS);
        payload
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        for (size_bytes, compressibility) in [(24, 0.0), (25, 0.0), (100, 0.0), (103, 0.5), (64, 1.0)] {
            let payloads = payloads(7, compressibility);
            let payload = written(&payloads, size_bytes, STAMP);
            assert_eq!(payloads.verify(&payload, ADDRESS), Some(STAMP));
            for bit in 0..payload.len() * 8 {
                let mut damaged = payload.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(payloads.verify(&damaged, ADDRESS), None, "bit {bit} of {size_bytes} bytes");
                assert_eq!(payloads.verify(&payload[..bit / 8], ADDRESS), None);
            }
        }
    }

    #[test]
    fn payload_of_another_run_unit_or_key_is_refused() {
        let ours = payloads(7, 0.0);
        let payload = written(&ours, 100, STAMP);
        assert_eq!(payloads(8, 0.0).verify(&payload, ADDRESS), None);
        assert_eq!(ours.verify(&payload, Address { unit: 4, ..ADDRESS }), None);
        assert_eq!(ours.verify(&payload, Address { key: None, ..ADDRESS }), None);
        assert_eq!(ours.verify(&[0; 5000], ADDRESS), None);
    }

    #[test]
    fn payloads_compress_by_the_stated_share() {
        for compressibility in [0.0, 0.5, 0.9] {
            let payloads = payloads(7, compressibility);
            let stamps = (0..500).map(|sequence| Stamp { sequence, ..STAMP });
            let plain: Vec<u8> = stamps.flat_map(|stamp| written(&payloads, 1000, stamp)).collect();
            let saved = 1.0 - Codec::Zstd.compress(&plain).unwrap().len() as f64 / plain.len() as f64;
            assert!((saved - compressibility).abs() < 0.03, "{saved} saved at {compressibility}");
        }
    }
}
