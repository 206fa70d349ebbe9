//! The hand-written codecs, against themselves and against the `kafka-protocol` crate.

mod batches;
mod compression;
mod messages;

use ackbench_wire::kafka::builder::{BatchBuilder, Sequencing};
use ackbench_wire::kafka::compression::Codec;
use bytes::BytesMut;

const START_MS: i64 = 1_700_000_000_000;
const SEQUENCING: Sequencing = Sequencing { producer_id: 7, producer_epoch: 2, base_sequence: 40 };

/// A time, a key and a value.
type Message = (i64, Option<Vec<u8>>, Vec<u8>);

/// Lengths and times lie on both sides of the varints' size steps, and times also go backwards.
fn messages() -> Vec<Message> {
    let shapes = [(0, 0), (63, 1), (64, 57), (-1, 58), (-65, 63), (1 << 40, 64), (8192, 8191), (5, 8192)];
    let message = |(index, (delta_ms, value_bytes))| {
        (START_MS + delta_ms, (index % 3 > 0).then(|| vec![b'k'; index - 1]), vec![index as u8; value_bytes])
    };
    shapes.into_iter().enumerate().map(message).collect()
}

fn append_batch(out: &mut BytesMut, codec: Codec) {
    let mut builder = BatchBuilder::begin(out, START_MS);
    for (time_ms, key, value) in messages() {
        let (front, back) = value.split_at(value.len() / 3);
        assert_eq!(builder.push(out, time_ms, key.as_deref(), &[front, back]), value);
    }
    builder.finish(out, codec, SEQUENCING).unwrap();
}

fn batch(codec: Codec) -> BytesMut {
    let mut out = BytesMut::new();
    append_batch(&mut out, codec);
    out
}

/// `bytes` with one byte changed, for each byte and a few kinds of change.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = (usize, Vec<u8>)> {
    (0..bytes.len()).flat_map(move |at| {
        [0x01, 0x80, 0xff].into_iter().map(move |bits| {
            let mut copy = bytes.to_vec();
            copy[at] ^= bits;
            (at, copy)
        })
    })
}
