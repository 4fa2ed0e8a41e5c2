//! Figures as plain data, and their drawing as SVG and PNG.

mod axis;
mod bars;
mod canvas;
mod dots;
mod grids;
mod lines;
mod strips;

use std::path::Path;

pub(super) use axis::{Scale, Unit};
use plotters::prelude::*;

use self::canvas::Canvas;
use crate::analysis::Summary;
use crate::base::error::{Context, Result};

const WIDTH: u32 = 820;
/// A PNG has this many pixels for each of the SVG's, since its lines are not smoothed.
const PNG_ZOOM: u32 = 2;

pub(super) struct Figure {
    /// The files' stem: letters, digits and hyphens.
    pub name: String,
    /// What the figure shows, or else the question that it answers.
    pub title: String,
    pub subtitle: String,
    pub chart: Chart,
}

pub(super) enum Chart {
    Bars(Bars),
    Lines(Lines),
    Dots(Dots),
    Strips(Strips),
    Grids(Grids),
}

#[derive(Clone, Copy)]
pub(super) struct SeriesStyle {
    pub colour: RGBColor,
    /// Sets apart series of one colour. 0 is solid.
    pub pattern: usize,
}

pub(super) struct Bars {
    pub scale: Scale,
    pub rows: Vec<Bar>,
    /// A value to draw a line at.
    pub limit: Option<f64>,
}

pub(super) struct Bar {
    pub label: String,
    pub look: SeriesStyle,
    pub value: Summary,
    pub remark: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marker {
    Ring,
    Dot,
    Square,
}

pub(super) struct Dots {
    pub scale: Scale,
    pub rows: Vec<DotRow>,
    /// A value to draw a line at.
    pub limit: Option<f64>,
    /// What each marker means. Only those in use are shown.
    pub key: [(Marker, &'static str); 3],
}

pub(super) struct DotRow {
    pub label: String,
    /// A second line under the label, unless it is empty.
    pub note: String,
    pub colour: RGBColor,
    pub marks: Vec<(Marker, Summary)>,
    pub remark: String,
}

pub(super) struct Lines {
    pub x: Scale,
    pub y: Scale,
    pub series: Vec<Series>,
    /// Points to ring and number, each with its line in the key.
    pub marks: Vec<Mark>,
}

pub(super) struct Series {
    pub label: String,
    pub look: SeriesStyle,
    pub points: Vec<(f64, Summary)>,
    pub joined: bool,
}

pub(super) struct Mark {
    pub at: (f64, f64),
    pub text: String,
}

pub(super) struct Strips {
    pub nanoseconds: f64,
    pub key: [(RGBColor, &'static str); 4],
    /// A name, and for each equal step the percentage of each entry in the key.
    pub rows: Vec<(String, Vec<[u8; 4]>)>,
}

/// Two axes of an array, and a request from `start` to `end`.
pub(super) struct Grids {
    pub axes: [String; 2],
    pub shape: [u64; 2],
    pub start: [u64; 2],
    pub end: [u64; 2],
    /// Up to two captions, each with a chunk.
    pub panels: Vec<(String, [u64; 2])>,
}

impl Figure {
    fn width(&self) -> u32 {
        if matches!(self.chart, Chart::Dots(_)) { Dots::WIDTH } else { WIDTH }
    }

    fn height(&self) -> u32 {
        let chart = match &self.chart {
            Chart::Bars(bars) => bars.height(),
            Chart::Lines(lines) => lines.height(),
            Chart::Dots(dots) => dots.height(),
            Chart::Strips(strips) => strips.height(),
            Chart::Grids(_) => Grids::HEIGHT,
        };
        (canvas::heading_height(&self.subtitle, self.width()) + chart) as u32
    }

    fn draw<B: DrawingBackend>(&self, backend: B, zoom: u32) -> Result<()> {
        let canvas = Canvas::new(backend, zoom)?;
        let top = canvas.heading(&self.title, &self.subtitle, self.width())?;
        match &self.chart {
            Chart::Bars(bars) => bars.draw(&canvas, top),
            Chart::Lines(lines) => lines.draw(&canvas, top),
            Chart::Dots(dots) => dots.draw(&canvas, top),
            Chart::Strips(strips) => strips.draw(&canvas, top),
            Chart::Grids(grids) => grids.draw(&canvas, top),
        }?;
        canvas.finish()
    }

    /// Writes both files into `folder`, and returns the SVG.
    pub(super) fn save(&self, folder: &Path) -> Result<String> {
        register_fonts()?;
        let [svg_path, png_path] = ["svg", "png"].map(|extension| folder.join(format!("{}.{extension}", self.name)));
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, (self.width(), self.height())), 1).at(&svg_path)?;
        std::fs::write(&svg_path, &svg).at(&svg_path)?;
        let size = (self.width() * PNG_ZOOM, self.height() * PNG_ZOOM);
        let mut pixels = vec![0; size.0 as usize * size.1 as usize * 3];
        self.draw(BitMapBackend::with_buffer(&mut pixels, size), PNG_ZOOM).at(&png_path)?;
        image::save_buffer(&png_path, &pixels, size.0, size.1, image::ColorType::Rgb8).at(&png_path)?;
        Ok(svg)
    }
}

/// Gives plotters the font that ships in the binary. Criterion's own plots need it too.
pub(crate) fn register_fonts() -> Result<()> {
    static REGISTERED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let fonts = [(FontStyle::Normal, dejavu::sans::regular()), (FontStyle::Bold, dejavu::sans::bold())];
        fonts.into_iter().all(|(style, font)| plotters::style::register_font("sans-serif", style, font).is_ok())
    });
    REGISTERED.then_some(()).ok_or("it is damaged").context(|| "the built-in font")
}
