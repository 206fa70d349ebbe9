//! Framing and record batches. No I/O: the engine and the load generator share this code.

pub mod kafka;
