//! The parts of the Kafka protocol that carry payloads, read and written without copying them.
//!
//! All other messages come from the `kafka-protocol` crate.

pub mod batch;
pub mod builder;
pub mod compression;
pub mod fetch;
mod fields;
pub mod frame;
pub mod produce;
pub mod records;

/// Why bytes are not what the protocol says they should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the data ends in the middle of a field")]
    Truncated,
    #[error("{0}")]
    Malformed(&'static str),
    #[error("the record batch has format {0}; only format 2 (Kafka 0.11 and later) is supported")]
    Magic(u8),
    #[error("the record batch states CRC {stated:#010x}, but its contents give {computed:#010x}")]
    Crc { stated: u32, computed: u32 },
    #[error("a frame of {size_bytes} bytes is outside the limit of {limit_bytes} bytes")]
    FrameSize { size_bytes: i32, limit_bytes: usize },
    #[error("the records decompress to more than {limit_bytes} bytes")]
    Decompressed { limit_bytes: usize },
    /// A codec or the message library refused the data, in its own words.
    #[error("{0}")]
    Library(String),
}

impl WireError {
    pub fn library(error: impl std::fmt::Display) -> Self {
        Self::Library(error.to_string())
    }
}

impl From<bytes::TryGetError> for WireError {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Truncated
    }
}
