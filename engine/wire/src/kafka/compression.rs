//! Kafka's four codecs, with a bound on what decompression may produce.

use std::io::{self, Read, Write};

use bytes::Buf;

use super::WireError;
use super::fields::take;

/// The Java client wraps Snappy blocks in this header and two version numbers; librdkafka does not.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS_BYTES: usize = 8;

/// The discriminants are the ids in a batch's attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Result<Self, WireError> {
        Self::ALL.get(id as usize).copied().ok_or(WireError::Malformed("the batch names an unknown codec"))
    }

    pub fn compress(self, input: &[u8]) -> Result<Vec<u8>, WireError> {
        let compress = || -> io::Result<Vec<u8>> {
            match self {
                Self::None => Ok(input.to_vec()),
                Self::Gzip => {
                    let mut encoder =
                        flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                    encoder.write_all(input)?;
                    encoder.finish()
                }
                Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(input)?),
                Self::Lz4 => {
                    let info =
                        lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(info, Vec::new());
                    encoder.write_all(input)?;
                    Ok(encoder.finish()?)
                }
                Self::Zstd => zstd::bulk::compress(input, zstd::DEFAULT_COMPRESSION_LEVEL),
            }
        };
        compress().map_err(WireError::library)
    }

    /// Replaces the contents of `out`.
    pub fn decompress(self, input: &[u8], out: &mut Vec<u8>, limit_bytes: usize) -> Result<(), WireError> {
        out.clear();
        let reader: Box<dyn Read> = match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Snappy => return decompress_snappy(input, out, limit_bytes),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input).map_err(WireError::library)?),
        };
        reader.take((limit_bytes as u64).saturating_add(1)).read_to_end(out).map_err(WireError::library)?;
        if out.len() > limit_bytes { Err(WireError::Decompressed { limit_bytes }) } else { Ok(()) }
    }
}

fn decompress_snappy(input: &[u8], out: &mut Vec<u8>, limit_bytes: usize) -> Result<(), WireError> {
    let mut append_block = |block: &[u8]| {
        let start = out.len();
        let end = start + snap::raw::decompress_len(block).map_err(WireError::library)?;
        if end > limit_bytes {
            return Err(WireError::Decompressed { limit_bytes });
        }
        out.resize(end, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(WireError::library)
    };
    let Some(mut blocks) = input.strip_prefix(XERIAL_MAGIC) else { return append_block(input) };
    take(&mut blocks, XERIAL_VERSIONS_BYTES)?;
    while !blocks.is_empty() {
        let length = blocks.try_get_u32()?;
        append_block(take(&mut blocks, length as usize)?)?;
    }
    Ok(())
}
