//! The load generator.

pub mod trial;
