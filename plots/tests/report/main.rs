//! The crate as its caller sees it: results in, text and files out.

mod answer;
mod outputs;
mod sample;
mod stored;
