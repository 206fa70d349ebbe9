//! Framing and record batches.
