//! `report.html`: one file, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::chart::Palette;
use crate::summary::Summary;
use crate::tables::{self, Column, NOT_VALID_MARK, Table};
use crate::text::printable;

const STYLE: &str = include_str!("report.css");
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A chart that has been drawn.
pub struct Figure {
    pub title: String,
    pub svg: String,
}

pub fn render(summary: &Summary, figures: &[Figure]) -> String {
    let results = summary.results;
    let palette = Palette::new(&summary.modes);
    let heading = printable(&tables::heading(results));
    let not_valid = format!("Not valid: do not rely on figures marked {NOT_VALID_MARK}");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { "ackbench: " (heading) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (heading) }
                p.quiet { (printable(&results.settings)) }
                (list("notice broken", "Broken promises", &tables::broken_promises(summary)))
                (list("notice", "Incomplete", &tables::unfinished(summary)))
                @for answer in tables::answers(summary) {
                    div.answer { (table(&answer.table, &palette)) }
                    p.quiet { (answer.key.join(" ")) }
                }
                (list("notice", &not_valid, &tables::invalid_runs(summary)))
                @for note in tables::notes(results) { p { (printable(&note)) } }
                @for figure in figures {
                    figure aria-label=(figure.title) { (PreEscaped(&figure.svg)) }
                }
                @if !summary.groups.is_empty() { (details(summary, &palette)) }
                (setup(summary, &palette))
            }
        }
    };
    page.into_string()
}

fn details(summary: &Summary, palette: &Palette) -> Markup {
    html! {
        h2 { "Latency" }
        p.quiet {
            "Counted from the time at which a message was due to be sent: until its ack, until a consumer had "
            "it (end-to-end), and until it was written to the socket (send lag). Trials are merged, not averaged."
        }
        @for latencies in tables::latencies(summary) {
            (table(&latencies, palette))
            @if latencies.has_late_mark() { p.quiet { (tables::LATE_KEY) } }
        }
        h2 { "Audit" }
        p.quiet {
            "Lost: acked (or sent, in a mode with no ack) and never received. "
            "Failed: refused or never answered, so nothing was promised."
        }
        (table(&tables::audit(summary), palette))
        h2 { "Throughput and resources" }
        p.quiet {
            "The engine's CPU time leaves out spinning for work, and its memory leaves out the page cache. "
            "Timer: how late the generator woke for a scheduled message."
        }
        (table(&tables::resources(summary), palette))
    }
}

fn setup(summary: &Summary, palette: &Palette) -> Markup {
    let results = summary.results;
    html! {
        h2 { "Modes" }
        dl {
            @for mode in &results.modes {
                dt { (swatch(&mode.name, palette)) (printable(&mode.name)) }
                dd { (printable(&mode.description)) }
            }
        }
        h2 { "Setup" }
        dl { @for (label, fact) in tables::setup(results) { dt { (label) } dd { (printable(&fact)) } } }
        details {
            summary { "The profile, with every default and flag applied" }
            pre { (format!("{:#}", results.profile)) }
        }
    }
}

fn list(class: &str, title: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            section class=(class) {
                strong { (title) }
                ul { @for item in items { li { (printable(item)) } } }
            }
        }
    }
}

fn swatch(mode: &str, palette: &Palette) -> Markup {
    html! { span.swatch style={ "background:" (palette.look(mode).css()) } {} }
}

fn table(table: &Table, palette: &Palette) -> Markup {
    let columns: Vec<(bool, &Column)> = table
        .blocks()
        .flat_map(|block| block.iter().enumerate().map(|(at, column)| (at == 0, column)))
        .collect();
    html! {
        div.scroll {
            table {
                @if let Some(caption) = &table.caption { caption { (printable(caption)) } }
                thead {
                    tr.headings {
                        @for block in table.blocks() { th.first colspan=(block.len()) { (block[0].heading) } }
                    }
                    tr {
                        @for (first, column) in &columns {
                            th.first[*first].figure[column.numeric] scope="col" { (column.name) }
                        }
                    }
                }
                tbody {
                    @for row in 0..table.row_count() {
                        tr {
                            @let mode = table.columns[0].cells[row].shown();
                            th scope="row" { (swatch(mode, palette)) (printable(mode)) }
                            @for (first, column) in &columns[1..] {
                                @let cell = &column.cells[row];
                                td.first[*first].figure[column.numeric].invalid[cell.not_valid].alarming[cell.alarming] {
                                    (printable(cell.shown()))
                                    @if let Some(mark) = cell.mark() { " " (mark) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
