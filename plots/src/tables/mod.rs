//! What the terminal and the page say, worded once and not yet laid out.

mod answer;
mod details;
mod remarks;

pub use answer::answers;
pub use details::{audit, latencies, resources};
pub use remarks::{broken_promises, heading, invalid_runs, notes, setup, unfinished};

use crate::summary::{Counter, Group, LOST, Span};
use crate::text::{self, ABSENT};

/// Follows a figure that comes from a run which is not valid.
pub const NOT_VALID_MARK: &str = "!";
/// Follows a latency of which over half is the generator's own lateness.
pub const LATE_MARK: &str = "*";
pub const LATE_KEY: &str = "* The generator was itself late by over half of this figure, so the mode may be faster. \
     Give the generator cores that nothing else uses.";
pub const UNKNOWN_LOSS_KEY: &str =
    "Lost is ? or ≥ where the audit was incomplete: messages that were never read may or may not be lost.";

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
    pub late: bool,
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

    pub fn has_late_mark(&self) -> bool {
        self.columns.iter().flat_map(|column| &column.cells).any(|cell| cell.mark() == Some(LATE_MARK))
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
        Self { not_valid: text.is_some() && !valid, text, ..Self::default() }
    }

    fn percentile(group: &Group, span: Span, quantile: f64) -> Self {
        Self::latency(group.quantile_us(span, quantile), group, span, quantile)
    }

    fn latency(us: Option<f64>, group: &Group, span: Span, quantile: f64) -> Self {
        let late = us.is_some() && group.mostly_lateness(span, quantile);
        Self { late, ..Self::measured(us.map(text::micros), group.valid()) }
    }

    fn mishaps(groups: &[&Group], (name, counter): (&str, Counter)) -> Self {
        let count = groups.iter().map(|group| group.total(counter)).fold(0, u64::saturating_add);
        let open = name == LOST && groups.iter().any(|group| group.audit_incomplete());
        let text = match (open, count) {
            (false, _) => text::count(count),
            (true, 0) => "?".to_owned(),
            (true, _) => format!("≥{}", text::count(count)),
        };
        Self { text: Some(text), alarming: open || count > 0, ..Self::default() }
    }

    /// One mark at most, and the graver one.
    pub fn mark(&self) -> Option<&'static str> {
        if self.not_valid { Some(NOT_VALID_MARK) } else { self.late.then_some(LATE_MARK) }
    }

    pub fn shown(&self) -> &str {
        self.text.as_deref().unwrap_or(ABSENT)
    }
}
