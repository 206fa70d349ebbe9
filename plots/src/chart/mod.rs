//! Charts: `plan` decides what each one shows, and `draw` puts that on an SVG or a PNG alike.

mod axis;
mod draw;
mod palette;
mod plan;
mod series;

pub use palette::Palette;
pub use plan::plan;

use axis::Axis;
use palette::Look;

type Point = (f64, f64);

pub struct Chart {
    pub file_stem: String,
    pub title: String,
    /// Paragraphs under the title, so that a chart that is passed on alone still says what it measured.
    captions: Vec<String>,
    body: Body,
}

enum Body {
    Lines { x: Axis, y: Axis, lines: Vec<Line> },
    Bars { x: Axis, bars: Vec<Bar> },
}

/// How one mode is told from the others.
struct Key {
    label: String,
    look: Look,
    valid: bool,
}

struct Line {
    key: Key,
    /// Nothing is drawn between one stretch and the next.
    stretches: Vec<Vec<Point>>,
}

struct Bar {
    key: Key,
    value: f64,
    /// The lowest and the highest trial, if there are several.
    spread: Option<(f64, f64)>,
    text: String,
}
