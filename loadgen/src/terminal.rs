//! Writes to the terminal. Answers go to standard output; progress and errors go to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;

/// Prints an answer. A reader that has gone away, such as `head` or a closed terminal, is no error.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{}", printable(text).trim_end()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) && !is_file() => {
            Ok(())
        }
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// A terminal that has hung up no longer says that it is one, so ask the opposite question.
fn is_file() -> bool {
    let kind = rustix::fs::fstat(io::stdout()).map(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode));
    kind.is_ok_and(|kind| kind.is_file())
}

/// Prints a remark. Where that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Shows what a trial can only log, such as topics that it could not delete.
pub fn show_warnings() {
    let plain = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    let _ = plain.with_max_level(tracing::Level::WARN).log_internal_errors(false).try_init();
}

/// Text from a file or a broker must not steer the terminal.
fn printable(text: impl Display) -> String {
    text.to_string().lines().map(ackbench_plots::text::printable).collect::<Vec<_>>().join("\n")
}

/// Lines of left-aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
