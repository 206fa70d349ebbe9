//! The commands that put no load on a broker.

mod doctor;
mod lists;

use std::path::Path;

use ackbench_plots::results::Results;
use ackbench_plots::{REPORT_FILE, RESULT_FILE};
pub use doctor::doctor;
pub use lists::{modes, profiles};

use crate::exit::BadInput;
use crate::terminal;

/// `ackbench report`.
pub fn report(path: &Path) -> anyhow::Result<()> {
    let dir = path.parent().filter(|_| path.ends_with(RESULT_FILE)).unwrap_or(path);
    let results = ackbench_plots::load(dir).map_err(|error| BadInput(error.to_string()))?;
    publish(&results, dir)
}

/// Writes the report and prints the table. Neither one's failure keeps the other from the user.
pub fn publish(results: &Results, dir: &Path) -> anyhow::Result<()> {
    let written = ackbench_plots::write_report(results, dir);
    terminal::print(ackbench_plots::table(results))?;
    written?;
    terminal::print(format_args!("\nReport: {}", dir.join(REPORT_FILE).display()))
}
