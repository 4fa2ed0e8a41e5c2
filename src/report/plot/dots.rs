//! A row for each subject, with a few markers on it. It is narrow, so that three fit side by side, or one on a phone.

use plotters::prelude::DrawingBackend;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{self, Canvas, FAINT, GRID, INK, MARGIN};
use super::{DotRow, Dots, Marker, SeriesStyle};
use crate::base::error::Result;

const ROW: f64 = 24.0;
const ROW_WITH_NOTE: f64 = 34.0;
const KEY: f64 = 20.0;
const LONGEST_LABEL: f64 = 140.0;

impl Dots {
    pub(super) const WIDTH: u32 = 440;

    fn row_height(&self) -> f64 {
        if self.rows.iter().all(|row| row.note.is_empty()) { ROW } else { ROW_WITH_NOTE }
    }

    pub(super) fn height(&self) -> f64 {
        KEY + self.row_height() * self.rows.len() as f64 + 50.0
    }

    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>, top: f64) -> Result<()> {
        let widest = |text: fn(&DotRow) -> &str| {
            self.rows.iter().map(|row| canvas::width(text(row))).fold(0.0, f64::max).min(LONGEST_LABEL)
        };
        let edge = f64::from(Self::WIDTH) - MARGIN;
        let (left, right) = (
            MARGIN + widest(|row| &row.label).max(widest(|row| &row.note)) + 6.0,
            edge - widest(|row| &row.remark) - 10.0,
        );
        let marks = || self.rows.iter().flat_map(|row| &row.marks);

        let mut x = MARGIN + 5.0;
        for (marker, name) in self.key.iter().filter(|(marker, _)| marks().any(|(used, _)| used == marker)) {
            canvas.marker((x, top + 2.0), *marker, INK)?;
            canvas.text(name, (x + 10.0, top + 2.0), INK, HPos::Left)?;
            x += canvas::width(name) + 30.0;
        }
        let step = self.row_height();
        let (top, bottom) = (top + KEY, top + KEY + step * self.rows.len() as f64);
        let axis = Axis::new(
            &self.scale,
            marks().flat_map(|(_, value)| [value.low, value.high]).chain(self.limit),
            left..right,
        );
        for (x, name) in axis.ticks(true) {
            canvas.rule((x, top), (x, bottom), GRID)?;
            canvas.text(&name, (x, bottom + 12.0), FAINT, HPos::Center)?;
        }
        canvas.text(&axis.label(), (f64::from(Self::WIDTH) / 2.0, bottom + 33.0), INK, HPos::Center)?;
        if let Some(x) = self.limit.map(|limit| axis.place(limit)) {
            canvas.line(&[(x, top), (x, bottom)], SeriesStyle { colour: INK, pattern: 2 }, 1.0)?;
        }
        for (row, number) in self.rows.iter().zip(0..) {
            let y = top + step * (f64::from(number) + 0.5);
            canvas.rule((left, y + step / 2.0), (right, y + step / 2.0), GRID)?;
            let above = if row.note.is_empty() { 0.0 } else { 7.0 };
            for (text, y, colour) in [(&row.label, y - above, INK), (&row.note, y + above, FAINT)] {
                if !text.is_empty() {
                    canvas.text(&canvas::shorten(text, LONGEST_LABEL), (left - 8.0, y), colour, HPos::Right)?;
                }
            }
            canvas.text(&row.remark, (edge, y), INK, HPos::Right)?;
            for &(marker, value) in &row.marks {
                // Each kind has its own height in the row, so that equal times hide nothing.
                let lift = match marker {
                    Marker::Ring => 6.0,
                    Marker::Dot => 0.0,
                    Marker::Square => -6.0,
                };
                let y = if row.marks.len() > 1 { y - lift } else { y };
                canvas.rule((axis.place(value.low), y), (axis.place(value.high), y), row.colour)?;
                canvas.marker((axis.place(value.median), y), marker, row.colour)?;
            }
        }
        Ok(())
    }
}
