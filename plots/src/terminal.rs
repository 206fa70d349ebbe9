//! The answer as plain text.

use unicode_width::UnicodeWidthStr;

use crate::results::Results;
use crate::summary::Summary;
use crate::tables::{self, Column, NOT_VALID_MARK, Table};
use crate::text::{printable, shortened, wrap};

const LINE_COLUMNS_MAX: usize = 110;
const WORDS_CHARS_MAX: usize = 32;

/// The table of modes with its warnings and notes, in lines that each end in a newline. It has no
/// escape sequences, so it suits a pipe as well as a terminal.
pub fn table(results: &Results) -> String {
    let summary = Summary::new(results);
    let mut blocks = vec![paragraphs(&[tables::heading(results), results.settings.clone()], "")];
    for answer in tables::answers(&summary) {
        blocks.push(lay_out(&answer.table));
        blocks.push(paragraphs(&answer.key, ""));
    }
    blocks.push(paragraphs(&tables::notes(results), ""));
    blocks.push(list(&format!("NOT VALID (marked {NOT_VALID_MARK})"), &tables::invalid_runs(&summary)));
    blocks.push(list("BROKEN PROMISES", &tables::broken_promises(&summary)));
    blocks.push(paragraphs(&tables::unfinished(&summary), ""));
    let blocks = blocks.iter().filter(|lines| !lines.is_empty());
    blocks.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn paragraphs(texts: &[String], bullet: &str) -> Vec<String> {
    let indent = bullet.width();
    let mut lines = Vec::new();
    for text in texts {
        let wrapped = wrap(&printable(text), |line| indent + line.width() <= LINE_COLUMNS_MAX);
        for (index, line) in wrapped.iter().enumerate() {
            lines.push(format!("{:indent$}{line}", if index == 0 { bullet } else { "" }));
        }
    }
    lines
}

fn list(title: &str, items: &[String]) -> Vec<String> {
    if items.is_empty() { Vec::new() } else { [vec![title.to_owned()], paragraphs(items, "- ")].concat() }
}

/// Blocks of columns that do not fit beside the others go below, with the modes repeated.
fn lay_out(table: &Table) -> Vec<String> {
    let mut lines = paragraphs(table.caption.as_slice(), "");
    let mut blocks = table.blocks().map(block);
    let Some(mut rows) = blocks.next() else { return lines };
    for next in blocks {
        if beside(&rows, &next)[0].width() > LINE_COLUMNS_MAX {
            lines.append(&mut rows);
            lines.push(String::new());
            rows = block(&table.columns[..1]);
        }
        rows = beside(&rows, &next);
    }
    lines.append(&mut rows);
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

fn beside(left: &[String], right: &[String]) -> Vec<String> {
    left.iter().zip(right).map(|(left, right)| format!("{left} {right}")).collect()
}

/// Columns under their common heading, as lines of equal width.
fn block(columns: &[Column]) -> Vec<String> {
    let mut lines =
        columns.iter().map(column).reduce(|left, right| beside(&left, &right)).unwrap_or_default();
    let width = lines.first().map_or(0, |line| line.width() - NOT_VALID_MARK.len());
    let heading = columns.first().map_or("", |column| &column.heading);
    let fits_rule = !heading.is_empty() && heading.width() + 4 <= width;
    let heading = if fits_rule { format!("{:-^width$}", format!(" {heading} ")) } else { heading.to_owned() };
    lines.insert(0, heading + " ");
    padded(lines, true)
}

/// Each line ends in a space or the mark, so that marks take no room of their own.
fn column(column: &Column) -> Vec<String> {
    let name = if column.name == "duplicated" { "dup" } else { &column.name };
    let mut lines = vec![format!("{name} ")];
    for cell in &column.cells {
        let text = shortened(&printable(cell.shown()), WORDS_CHARS_MAX);
        let text = if column.numeric { text.replace(' ', "") } else { text };
        lines.push(text + cell.mark().unwrap_or(" "));
    }
    padded(lines, column.numeric)
}

fn padded(lines: Vec<String>, to_the_right: bool) -> Vec<String> {
    let width = lines.iter().map(|line| line.width()).max().unwrap_or(0);
    let pad = |line: String| {
        let gap = " ".repeat(width - line.width());
        if to_the_right { gap + &line } else { line + &gap }
    };
    lines.into_iter().map(pad).collect()
}
