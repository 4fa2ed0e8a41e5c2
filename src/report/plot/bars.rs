//! Horizontal bars with their intervals. On a log scale a bar's length means nothing, so they are dots.

use plotters::prelude::DrawingBackend;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::canvas::{self, Canvas, FAINT, GRID, INK, MARGIN, RIGHT};
use super::{Bars, SeriesStyle};
use crate::base::error::Result;

const ROW: f64 = 28.0;

impl Bars {
    pub(super) fn height(&self) -> f64 {
        ROW * self.rows.len() as f64 + 58.0
    }

    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>, top: f64) -> Result<()> {
        let widest = |text: fn(&super::Bar) -> &str| {
            self.rows.iter().map(|bar| canvas::width(text(bar))).fold(0.0, f64::max).min(270.0)
        };
        let (left, right) = (MARGIN + widest(|bar| &bar.label) + 12.0, RIGHT - widest(|bar| &bar.remark) - 16.0);
        let bottom = top + ROW * self.rows.len() as f64;
        let values = self.rows.iter().flat_map(|bar| [bar.value.low, bar.value.high]).chain(self.limit);
        let axis = Axis::new(&self.scale, values, left..right);

        for (x, name) in axis.ticks(true) {
            canvas.rule((x, top), (x, bottom), GRID)?;
            canvas.text(&name, (x, bottom + 14.0), FAINT, HPos::Center)?;
        }
        canvas.text(&axis.label(), (f64::midpoint(left, right), bottom + 37.0), INK, HPos::Center)?;
        for (bar, row) in self.rows.iter().zip(0..) {
            let y = top + ROW * (f64::from(row) + 0.5);
            let [low, middle, high] = [bar.value.low, bar.value.median, bar.value.high].map(|value| axis.place(value));
            canvas.text(&canvas::shorten(&bar.label, 270.0), (left - 10.0, y), INK, HPos::Right)?;
            canvas.text(&bar.remark, (right + 14.0, y), INK, HPos::Left)?;
            if axis.is_log() {
                canvas.rule((left, y), (right, y), GRID)?;
                canvas.block((middle - 5.0, y - 9.0), (middle + 5.0, y + 9.0), bar.look)?;
            } else {
                canvas.block((left, y - 9.0), (middle, y + 9.0), bar.look)?;
            }
            if high > low {
                canvas.rule((low, y), (high, y), INK)?;
                [low, high].into_iter().try_for_each(|x| canvas.rule((x, y - 4.0), (x, y + 4.0), INK))?;
            }
        }
        let limit = self.limit.map(|limit| axis.place(limit));
        limit.map_or(Ok(()), |x| canvas.line(&[(x, top), (x, bottom)], SeriesStyle { colour: INK, pattern: 2 }, 1.0))
    }
}
