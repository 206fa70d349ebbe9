//! What can go wrong in reading results and writing reports.

use std::io;
use std::path::PathBuf;

use crate::results::SCHEMA;

/// Each message is complete, cause included.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} does not exist; name a directory that `ackbench run` wrote", path.display())]
    Missing { path: PathBuf },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} is not a result that `ackbench run` wrote: {cause}", path.display())]
    Malformed { path: PathBuf, cause: String },
    #[error("{} has schema {found}, and this ackbench reads up to {SCHEMA}; use a newer release", path.display())]
    NewerSchema { path: PathBuf, found: u32 },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}
