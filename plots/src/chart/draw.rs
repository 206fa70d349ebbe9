//! Lays a chart out, in the same way for SVG and PNG.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Axis, Bar, Body, Chart, Key, Line, Point};
use crate::text;

/// A PNG uses the bundled font, registered under this name. An SVG names it and leaves it to the viewer.
const FONT: &str = "DejaVu Sans, Verdana, sans-serif";
const TITLE_SIZE: i32 = 23;
const LABEL_SIZE: i32 = 16;
const CAPTION_SIZE: i32 = 15;
const CAPTION_LINES_MAX: usize = 3;

const INK: RGBColor = RGBColor(0x1c, 0x21, 0x28);
const QUIET_INK: RGBColor = RGBColor(0x57, 0x60, 0x6a);
const GRID: RGBColor = RGBColor(0xd5, 0xd9, 0xde);
const FAINT_GRID: RGBColor = RGBColor(0xf0, 0xf2, 0xf4);

const WIDTH_PX: i32 = 1000;
const MARGIN_PX: i32 = 16;
const TITLE_PX: i32 = 46;
const CAPTION_LINE_PX: i32 = 19;
const LINES_HEIGHT_PX: i32 = 400;
const X_LABELS_PX: i32 = 50;
const Y_LABELS_PX: i32 = 84;
const LEGEND_ROW_PX: i32 = 24;
const LEGEND_SAMPLE_PX: i32 = 30;
const BAR_ROW_PX: i32 = 38;
const MARKERS_PER_LINE: usize = 5;
/// Plotters does not smooth the edges of thick lines, so a PNG gets more pixels.
const PNG_SCALE: i32 = 2;

type Drawn<Backend> = Result<(), DrawingAreaErrorKind<<Backend as DrawingBackend>::ErrorType>>;

impl Chart {
    pub fn to_svg(&self) -> io::Result<String> {
        let mut svg = String::new();
        self.render(1, |size| SVGBackend::with_string(&mut svg, size))?;
        Ok(svg)
    }

    pub fn write_png(&self, path: &Path) -> io::Result<()> {
        self.render(PNG_SCALE, |size| BitMapBackend::new(path, size))
    }

    fn render<B: DrawingBackend>(&self, scale: i32, backend: impl FnOnce((u32, u32)) -> B) -> io::Result<()> {
        static FONT_READY: LazyLock<bool> =
            LazyLock::new(|| register_font(FONT, FontStyle::Normal, dejavu::sans::regular()).is_ok());
        if !*FONT_READY {
            return Err(io::Error::other("the bundled font is unreadable"));
        }
        let fits = |line: &str| width_px(line, CAPTION_SIZE) <= WIDTH_PX - 2 * MARGIN_PX;
        let captions: Vec<String> = (self.captions.iter())
            .flat_map(|caption| text::wrap(caption, fits).into_iter().take(CAPTION_LINES_MAX))
            .collect();
        let top = TITLE_PX + captions.len() as i32 * CAPTION_LINE_PX + MARGIN_PX;
        let plot_px = match &self.body {
            Body::Lines { lines, .. } => LINES_HEIGHT_PX.max(lines.len() as i32 * LEGEND_ROW_PX),
            Body::Bars { bars, .. } => bars.len() as i32 * BAR_ROW_PX,
        };
        let height = top + plot_px + X_LABELS_PX + MARGIN_PX;
        let area = backend(((WIDTH_PX * scale) as u32, (height * scale) as u32)).into_drawing_area();
        Canvas { area, scale, top }
            .chart(self, &captions)
            .map_err(|error| io::Error::other(error.to_string()))
    }
}

fn width_px(text: &str, size: i32) -> i32 {
    (FONT, size).into_font().box_size(text).map_or(0, |(width, _)| width as i32)
}

fn widest_px<'a>(labels: impl Iterator<Item = &'a String>) -> i32 {
    labels.map(|label| width_px(label, LABEL_SIZE)).max().unwrap_or(0)
}

/// Takes lengths in the pixels of an SVG, and positions in those of the backend.
struct Canvas<B: DrawingBackend> {
    area: DrawingArea<B, Shift>,
    scale: i32,
    /// Where the plot begins.
    top: i32,
}

impl<B: DrawingBackend> Canvas<B> {
    fn at(&self, x: i32, y: i32) -> (i32, i32) {
        (x * self.scale, y * self.scale)
    }

    fn moved(&self, (x, y): (i32, i32), right: i32, down: i32) -> (i32, i32) {
        (x + right * self.scale, y + down * self.scale)
    }

    fn font(&self, size: i32, ink: RGBColor) -> TextStyle<'static> {
        (FONT, size * self.scale).into_font().color(&ink)
    }

    fn pen(&self, colour: RGBColor, width: i32) -> ShapeStyle {
        colour.stroke_width((width * self.scale) as u32)
    }

    fn label(&self, text: &str, side: HPos, position: (i32, i32)) -> Drawn<B> {
        self.area.draw_text(text, &self.font(LABEL_SIZE, INK).pos(Pos::new(side, VPos::Center)), position)
    }

    fn chart(&self, chart: &Chart, captions: &[String]) -> Drawn<B> {
        self.area.fill(&WHITE)?;
        self.area.draw_text(&chart.title, &self.font(TITLE_SIZE, INK), self.at(MARGIN_PX, MARGIN_PX))?;
        for (row, caption) in (0..).zip(captions) {
            let position = self.at(MARGIN_PX, TITLE_PX + row * CAPTION_LINE_PX);
            self.area.draw_text(caption, &self.font(CAPTION_SIZE, QUIET_INK), position)?;
        }
        match &chart.body {
            Body::Lines { x, y, lines } => self.lines(x, y, lines)?,
            Body::Bars { x, bars } => self.bars(x, bars)?,
        }
        self.area.present()
    }

    /// Draws the axes and the grid between two margins. Without `y`, that axis is bare and runs from 0 to 1.
    fn frame(
        &self,
        x: &Axis,
        y: Option<&Axis>,
        (left, right): (i32, i32),
    ) -> Result<Cartesian2d<Axis, Axis>, DrawingAreaErrorKind<B::ErrorType>> {
        let bare = Axis::linear("", 1.0, |_| String::new());
        let mut frame = ChartBuilder::on(&self.area)
            .margin_top(self.top * self.scale)
            .margin_bottom(MARGIN_PX * self.scale)
            .margin_left(left * self.scale)
            .margin_right(right * self.scale)
            .x_label_area_size(X_LABELS_PX * self.scale)
            .y_label_area_size(y.map_or(0, |_| Y_LABELS_PX * self.scale))
            .build_cartesian_2d(x.clone(), y.unwrap_or(&bare).clone())?;
        let mut mesh = frame.configure_mesh();
        mesh.label_style(self.font(LABEL_SIZE, INK))
            .axis_desc_style(self.font(LABEL_SIZE, QUIET_INK))
            .axis_style(self.pen(QUIET_INK, 1))
            .bold_line_style(self.pen(GRID, 1))
            .light_line_style(self.pen(FAINT_GRID, 1))
            .set_all_tick_mark_size(5 * self.scale)
            .x_desc(&x.title);
        match y {
            Some(y) => mesh.y_desc(&y.title),
            None => mesh.disable_y_mesh(),
        };
        mesh.draw()?;
        Ok(frame.as_coord_spec().clone())
    }

    fn lines(&self, x: &Axis, y: &Axis, lines: &[Line]) -> Drawn<B> {
        let labels_px = widest_px(lines.iter().map(|line| &line.key.label));
        let legend_px = (LEGEND_SAMPLE_PX + MARGIN_PX / 2 + labels_px + MARGIN_PX).min(WIDTH_PX / 2);
        let frame = self.frame(x, Some(y), (MARGIN_PX, legend_px + 2 * MARGIN_PX))?;
        let pixel = |point: &Point| frame.translate(point);
        for (row, line) in (0..).zip(lines) {
            for stretch in &line.stretches {
                self.stroke(&line.key, stretch.iter().map(pixel).collect())?;
            }
            let sample = self.at(WIDTH_PX - legend_px, self.top + row * LEGEND_ROW_PX + LEGEND_ROW_PX / 2);
            self.stroke(&line.key, vec![sample, self.moved(sample, LEGEND_SAMPLE_PX, 0)])?;
            self.marker(&line.key, self.moved(sample, LEGEND_SAMPLE_PX / 2, 0))?;
            self.label(&line.key.label, HPos::Left, self.moved(sample, LEGEND_SAMPLE_PX + MARGIN_PX / 2, 0))?;
        }
        // Markers go on top, and are staggered, so that lines which coincide can all be seen.
        for (index, line) in lines.iter().enumerate() {
            let points = line.stretches.concat();
            let gap = (points.len() / MARKERS_PER_LINE).max(lines.len().min(points.len())).max(1);
            for point in points.iter().skip((2 * index + 1) * gap / (2 * lines.len())).step_by(gap) {
                self.marker(&line.key, pixel(point))?;
            }
        }
        Ok(())
    }

    fn stroke(&self, key: &Key, pixels: Vec<(i32, i32)>) -> Drawn<B> {
        let pen = self.pen(key.look.colour, if key.valid { 2 } else { 1 });
        match pixels[..] {
            [alone] => self.area.draw(&Circle::new(alone, 2 * self.scale, pen.filled())),
            _ if self.scale == 1 => self.area.draw(&PathElement::new(pixels, pen)),
            // On a bitmap, plotters turns a thick path into one polygon, which has holes at sharp bends.
            _ => pixels.windows(2).try_for_each(|ends| {
                self.area.draw(&PathElement::new(ends, pen))?;
                self.area.draw(&Circle::new(ends[1], pen.stroke_width / 2, pen.filled()))
            }),
        }
    }

    fn marker(&self, key: &Key, centre: (i32, i32)) -> Drawn<B> {
        self.shape(
            key,
            key.look.marker.iter().map(|(right, down)| self.moved(centre, *right, *down)).collect(),
        )
    }

    /// Hollow for a run that is not valid.
    fn shape(&self, key: &Key, mut corners: Vec<(i32, i32)>) -> Drawn<B> {
        self.area.draw(&Polygon::new(corners.clone(), if key.valid { key.look.colour } else { WHITE }))?;
        corners.push(corners[0]);
        self.area.draw(&PathElement::new(corners, self.pen(key.look.colour, 1)))
    }

    fn bars(&self, x: &Axis, bars: &[Bar]) -> Drawn<B> {
        let margin = |labels_px: i32| (labels_px + 2 * MARGIN_PX).min(WIDTH_PX * 2 / 5);
        let left = margin(widest_px(bars.iter().map(|bar| &bar.key.label)));
        let frame = self.frame(x, None, (left, margin(widest_px(bars.iter().map(|bar| &bar.text)))))?;
        let (half, gap) = (BAR_ROW_PX / 3, MARGIN_PX / 2);
        for (row, bar) in bars.iter().enumerate() {
            let pixel = |value: f64| frame.translate(&(value, 1.0 - (row as f64 + 0.5) / bars.len() as f64));
            let (start, end) = (pixel(0.0), pixel(bar.value));
            let corners = [(start, -half), (end, -half), (end, half), (start, half)];
            self.shape(&bar.key, corners.map(|(position, down)| self.moved(position, 0, down)).to_vec())?;
            if let Some((low, high)) = bar.spread {
                let cap = |value| {
                    vec![self.moved(pixel(value), 0, -half / 2), self.moved(pixel(value), 0, half / 2)]
                };
                for path in [cap(low), vec![pixel(low), pixel(high)], cap(high)] {
                    self.area.draw(&PathElement::new(path, self.pen(INK, 1)))?;
                }
            }
            self.label(&bar.key.label, HPos::Right, self.moved(start, -gap, 0))?;
            self.label(&bar.text, HPos::Left, self.moved(pixel(x.range().end), gap, 0))?;
        }
        Ok(())
    }
}
