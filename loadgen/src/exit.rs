//! How the program ends.

use std::process::ExitCode;

use crate::terminal;

/// A failed or interrupted run, a broken promise, or under `--strict` a run that is not valid.
pub const FAILED: u8 = 1;
/// Bad usage or input. clap uses the same.
const BAD_INPUT: u8 = 2;

/// The user's flags or files are at fault, and nothing was measured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Prints the error, if any, and gives its exit status.
pub fn status(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    terminal::note(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<BadInput>() { BAD_INPUT } else { FAILED })
}
