//! Which topics exist and where their partitions live: one writer, and snapshots for everyone.

mod controller;
mod metadata;

pub use controller::{CONTROLLER_CORE, Change, Controller, Done, NewTopic, TopicError};
pub use metadata::Metadata;
