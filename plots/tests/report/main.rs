//! The crate as its caller sees it: results in, text and files out.

mod answer;
mod doubts;
mod outputs;
mod sample;
mod stored;
