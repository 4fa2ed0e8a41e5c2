//! Drawing in one set of coordinates, whatever the file's resolution.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Marker, SeriesStyle, WIDTH};
use crate::base::error::{Error, Result};
use crate::base::text;

pub(super) type Point = (f64, f64);

pub(super) const MARGIN: f64 = 14.0;
pub(super) const RIGHT: f64 = WIDTH as f64 - MARGIN;
pub(super) const LINE: f64 = 19.0;
pub(super) const INK: RGBColor = RGBColor(28, 28, 28);
pub(super) const FAINT: RGBColor = RGBColor(95, 95, 95);
pub(super) const GRID: RGBColor = RGBColor(228, 228, 228);
const TEXT: f64 = 15.0;

/// A little more than the text needs, since a browser may draw it in another font.
pub(super) fn width(text: &str) -> f64 {
    text.chars().count() as f64 * TEXT * 0.5
}

/// The text, cut to fit in `room`.
pub(super) fn shorten(text: &str, room: f64) -> String {
    let most = (room / width("x")) as usize;
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
    }
}

fn wrap(text: &str, figure_width: u32) -> Vec<String> {
    let room = f64::from(figure_width) - MARGIN;
    let mut lines: Vec<String> = Vec::new();
    for part in text.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if width(line) + width(part) < room => line.push_str(part),
            _ => lines.push(shorten(part, room)),
        }
    }
    lines
}

pub(super) fn heading_height(subtitle: &str, figure_width: u32) -> f64 {
    48.0 + LINE * wrap(subtitle, figure_width).len() as f64
}

pub(super) struct Canvas<B: DrawingBackend> {
    area: DrawingArea<B, Shift>,
    zoom: f64,
}

impl<B: DrawingBackend> Canvas<B> {
    pub(super) fn new(backend: B, zoom: u32) -> Result<Self> {
        let area = backend.into_drawing_area();
        area.fill(&WHITE).map_err(Error::failed)?;
        Ok(Self { area, zoom: zoom.into() })
    }

    fn pixel(&self, (x, y): Point) -> (i32, i32) {
        ((x * self.zoom).round() as i32, (y * self.zoom).round() as i32)
    }

    fn stroke(&self, colour: RGBColor, width: f64) -> ShapeStyle {
        colour.stroke_width((width * self.zoom).round() as u32)
    }

    fn write(&self, text: &str, at: Point, font: &FontDesc, colour: RGBColor, align: HPos) -> Result<()> {
        let style = font.color(&colour).pos(Pos::new(align, VPos::Center));
        self.area.draw_text(&text::printable(text), &style, self.pixel(at)).map_err(Error::failed)
    }

    pub(super) fn text(&self, text: &str, at: Point, colour: RGBColor, align: HPos) -> Result<()> {
        self.write(text, at, &("sans-serif", TEXT * self.zoom).into_font(), colour, align)
    }

    /// Draws the heading, and returns where the chart starts.
    pub(super) fn heading(&self, title: &str, subtitle: &str, figure_width: u32) -> Result<f64> {
        let font = ("sans-serif", 19.0 * self.zoom, FontStyle::Bold).into_font();
        self.write(&shorten(title, (f64::from(figure_width) - MARGIN) * 0.72), (MARGIN, 22.0), &font, INK, HPos::Left)?;
        for (line, number) in wrap(subtitle, figure_width).iter().zip(0..) {
            self.text(line, (MARGIN, 45.0 + LINE * f64::from(number)), FAINT, HPos::Left)?;
        }
        Ok(heading_height(subtitle, figure_width))
    }

    pub(super) fn line(&self, points: &[Point], look: SeriesStyle, width: f64) -> Result<()> {
        let (points, style) =
            (points.iter().map(|&point| self.pixel(point)).collect::<Vec<_>>(), self.stroke(look.colour, width));
        let [dash, gap] = [[0.0, 0.0], [8.0, 5.0], [2.0, 4.0], [14.0, 4.0]][look.pattern % 4]
            .map(|length: f64| (length * self.zoom) as i32);
        if dash == 0 {
            self.area.draw(&PathElement::new(points, style))
        } else {
            self.area.draw(&plotters::element::DashedPathElement::new(points, dash, gap, style))
        }
        .map_err(Error::failed)
    }

    pub(super) fn rule(&self, from: Point, to: Point, colour: RGBColor) -> Result<()> {
        self.line(&[from, to], SeriesStyle { colour, pattern: 0 }, 1.0)
    }

    /// A filled box, which is paler where its look has a pattern.
    pub(super) fn block(&self, from: Point, to: Point, look: SeriesStyle) -> Result<()> {
        let style = look.colour.mix(if look.pattern == 0 { 1.0 } else { 0.55 }).filled();
        self.area.draw(&Rectangle::new([self.pixel(from), self.pixel(to)], style)).map_err(Error::failed)
    }

    pub(super) fn ring(&self, at: Point, radius: f64, colour: RGBColor) -> Result<()> {
        self.area
            .draw(&Circle::new(self.pixel(at), radius * self.zoom, self.stroke(colour, 1.0)))
            .map_err(Error::failed)
    }

    /// A series' marker: a dot, with a hole where its look has a pattern, and for every second pattern a dot in that.
    pub(super) fn dot(&self, at: Point, look: SeriesStyle) -> Result<()> {
        let disc = |radius: f64, colour: RGBColor| {
            self.area.draw(&Circle::new(self.pixel(at), radius * self.zoom, colour.filled()))
        };
        let discs = [(4.5, look.colour), (3.0, WHITE), (1.5, look.colour)];
        let count = if look.pattern == 0 { 1 } else { 3 - look.pattern % 2 };
        discs.into_iter().take(count).try_for_each(|(radius, colour)| disc(radius, colour)).map_err(Error::failed)
    }

    pub(super) fn marker(&self, (x, y): Point, marker: Marker, colour: RGBColor) -> Result<()> {
        let style = SeriesStyle { colour, pattern: usize::from(marker == Marker::Ring) };
        match marker {
            Marker::Square => self.block((x - 3.5, y - 3.5), (x + 3.5, y + 3.5), style),
            Marker::Ring | Marker::Dot => self.dot((x, y), style),
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.area.present().map_err(Error::failed)
    }
}
