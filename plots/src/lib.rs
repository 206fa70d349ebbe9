//! The results of ackbench, and their charts and report.

pub mod results;
