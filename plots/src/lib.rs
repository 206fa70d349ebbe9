//! The results of ackbench, and their charts and report.
//!
//! [`results`] is the data. `summary` merges its trials and sets like beside like, `cost` ranks them,
//! `tables` words that once for the terminal and the page, and each other module writes one kind of file.

pub mod results;
pub mod text;

mod chart;
mod cost;
mod error;
mod files;
mod hlog;
mod html;
mod spreadsheet;
mod summary;
mod tables;
mod terminal;

pub use error::Error;
pub use files::{REPORT_FILE, RESULT_FILE, load, save, write_all, write_report};
pub use terminal::table;
