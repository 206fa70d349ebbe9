//! What the terminal and the page say, worded once and not yet laid out.

mod answer;
mod details;
mod remarks;

pub use answer::answers;
pub use details::{audit, latencies, resources};
pub use remarks::{broken_promises, heading, invalid_runs, notes, setup, unfinished};

use crate::text::ABSENT;

/// Follows a figure that comes from a run which is not valid.
pub const NOT_VALID_MARK: &str = "!";

pub struct Table {
    /// What the rows have in common, if there is more than one table of its kind.
    pub caption: Option<String>,
    /// The first column names the modes.
    pub columns: Vec<Column>,
}

pub struct Column {
    /// Spans the neighbouring columns that have the same one.
    pub heading: String,
    pub name: String,
    pub numeric: bool,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Cell {
    pub text: Option<String>,
    pub not_valid: bool,
    /// Something happened that a reader must not miss.
    pub alarming: bool,
}

impl Table {
    /// Leaves out columns in which nothing was measured.
    fn new(caption: Option<String>, mut columns: Vec<Column>) -> Self {
        columns.retain(|column| column.cells.iter().any(|cell| cell.text.is_some()));
        Self { caption, columns }
    }

    pub fn row_count(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    /// The columns, in runs that share a heading.
    pub fn blocks(&self) -> impl Iterator<Item = &[Column]> {
        self.columns.chunk_by(|left, right| left.heading == right.heading)
    }
}

impl Column {
    fn words(name: &str, cells: impl Iterator<Item = Option<String>>) -> Self {
        let cells = cells.map(|text| Cell { text, ..Cell::default() });
        Self { numeric: false, ..Self::figures("", name, cells) }
    }

    fn figures(heading: &str, name: &str, cells: impl Iterator<Item = Cell>) -> Self {
        Self { heading: heading.to_owned(), name: name.to_owned(), numeric: true, cells: cells.collect() }
    }
}

impl Cell {
    fn measured(text: Option<String>, valid: bool) -> Self {
        Self { not_valid: text.is_some() && !valid, text, alarming: false }
    }

    fn mishaps(count: u64) -> Self {
        Self { text: Some(crate::text::count(count)), not_valid: false, alarming: count > 0 }
    }

    pub fn shown(&self) -> &str {
        self.text.as_deref().unwrap_or(ABSENT)
    }
}
