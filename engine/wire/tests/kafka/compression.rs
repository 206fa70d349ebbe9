use ackbench_wire::kafka::WireError;
use ackbench_wire::kafka::compression::Codec;

fn text(size_bytes: usize) -> Vec<u8> {
    (0..).flat_map(|number: u32| format!("line {number}\n").into_bytes()).take(size_bytes).collect()
}

fn decompress(codec: Codec, packed: &[u8], limit_bytes: usize) -> Result<Vec<u8>, WireError> {
    let mut out = b"left from last time".to_vec();
    codec.decompress(packed, &mut out, limit_bytes).map(|()| out)
}

/// Snappy as the Java client frames it.
fn xerial(input: &[u8]) -> Vec<u8> {
    let mut out = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for block in input.chunks(32 << 10).map(|chunk| Codec::Snappy.compress(chunk).unwrap()) {
        out.extend((block.len() as u32).to_be_bytes());
        out.extend(block);
    }
    out
}

fn packings(input: &[u8]) -> impl Iterator<Item = (Codec, Vec<u8>)> {
    let plain = Codec::ALL.map(|codec| (codec, codec.compress(input).unwrap()));
    plain.into_iter().chain([(Codec::Snappy, xerial(input))])
}

#[test]
fn every_codec_and_xerial_snappy_round_trip() {
    for input in [0, 1, 200_000].map(text) {
        for (codec, packed) in packings(&input) {
            assert!(decompress(codec, &packed, input.len()).unwrap() == input, "{codec:?}");
        }
    }
}

#[test]
fn one_byte_over_the_limit_is_refused() {
    let limit_bytes = 200_000;
    for (codec, packed) in packings(&text(limit_bytes + 1)) {
        let error = decompress(codec, &packed, limit_bytes).err();
        assert_eq!(error, Some(WireError::Decompressed { limit_bytes }), "{codec:?}");
    }
}

#[test]
fn input_cut_at_any_byte_is_an_error_or_a_prefix() {
    let input = text(1000);
    for (codec, packed) in packings(&input) {
        for length in 0..packed.len() {
            let out = decompress(codec, &packed[..length], input.len()).unwrap_or_default();
            assert!(input.starts_with(&out), "{codec:?} cut at {length}");
        }
    }
}
