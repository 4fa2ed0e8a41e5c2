//! Series of points with their intervals, joined or not, above a key.

use plotters::prelude::DrawingBackend;
use plotters::style::text_anchor::HPos;

use super::Lines;
use super::axis::Axis;
use super::canvas::{self, Canvas, FAINT, GRID, INK, LINE, MARGIN, Point, RIGHT};
use crate::base::error::Result;

const PLOT: f64 = 300.0;
/// The room above the plot for the y axis' label, and below it for the x axis.
const ABOVE: f64 = 24.0;
const BELOW: f64 = 62.0;
/// Beyond this many points, a line has no markers.
const MOST_DOTS: usize = 40;

impl Lines {
    /// Where each series stands in the key, from the key's top left.
    fn key(&self) -> Vec<Point> {
        let (mut x, mut y) = (MARGIN, 0.0);
        let place = |series: &super::Series| {
            let width = 52.0 + canvas::width(&series.label);
            if x + width > RIGHT && x > MARGIN {
                (x, y) = (MARGIN, y + LINE);
            }
            x += width;
            (x - width, y)
        };
        self.series.iter().map(place).collect()
    }

    fn key_height(&self) -> f64 {
        self.key().last().map_or(0.0, |(_, y)| y + LINE)
    }

    pub(super) fn height(&self) -> f64 {
        ABOVE + PLOT + BELOW + self.key_height() + LINE * self.marks.len() as f64 + 6.0
    }

    pub(super) fn draw<B: DrawingBackend>(&self, canvas: &Canvas<B>, top: f64) -> Result<()> {
        let (top, bottom) = (top + ABOVE, top + ABOVE + PLOT);
        let points = || self.series.iter().flat_map(|series| &series.points);
        let y = Axis::new(&self.y, points().flat_map(|(_, value)| [value.low, value.high]), bottom..top);
        let y_ticks = y.ticks(false);
        let left = MARGIN + y_ticks.iter().map(|(_, name)| canvas::width(name)).fold(0.0, f64::max) + 12.0;
        let x = Axis::new(&self.x, points().map(|(x, _)| *x), left..RIGHT - 20.0);

        canvas.text(&y.label(), (MARGIN, top - 16.0), INK, HPos::Left)?;
        for (at, name) in y_ticks {
            canvas.rule((left, at), (RIGHT - 20.0, at), GRID)?;
            canvas.text(&name, (left - 8.0, at), FAINT, HPos::Right)?;
        }
        for (at, name) in x.ticks(true) {
            canvas.rule((at, top), (at, bottom), GRID)?;
            canvas.text(&name, (at, bottom + 14.0), FAINT, HPos::Center)?;
        }
        canvas.rule((left, bottom), (RIGHT - 20.0, bottom), FAINT)?;
        canvas.text(&x.label(), (f64::midpoint(left, RIGHT), bottom + 36.0), INK, HPos::Center)?;

        for (series, (key_x, key_y)) in self.series.iter().zip(self.key()) {
            let centres: Vec<Point> =
                series.points.iter().map(|(at, value)| (x.place(*at), y.place(value.median))).collect();
            let (key_y, sparse) = (bottom + BELOW + key_y, centres.len() <= MOST_DOTS || !series.joined);
            if series.joined {
                canvas.line(&centres, series.look, if sparse { 2.0 } else { 1.0 })?;
                canvas.line(&[(key_x, key_y), (key_x + 28.0, key_y)], series.look, 2.0)?;
            }
            for (&centre, (_, value)) in centres.iter().zip(&series.points).filter(|_| sparse) {
                canvas.rule((centre.0, y.place(value.low)), (centre.0, y.place(value.high)), series.look.colour)?;
                canvas.dot(centre, series.look)?;
            }
            canvas.dot((key_x + 14.0, key_y), series.look)?;
            canvas.text(&canvas::shorten(&series.label, RIGHT - 60.0), (key_x + 34.0, key_y), INK, HPos::Left)?;
        }
        let places = self.marks.iter().map(|mark| (x.place(mark.at.0), y.place(mark.at.1))).collect::<Vec<_>>();
        self.draw_marks(canvas, &places, bottom + BELOW + self.key_height())
    }

    fn draw_marks<B: DrawingBackend>(&self, canvas: &Canvas<B>, places: &[Point], key_top: f64) -> Result<()> {
        let mut taken = places.to_vec();
        for ((mark, &(x, y)), number) in self.marks.iter().zip(places).zip(1..) {
            canvas.ring((x, y), 8.0, INK)?;
            // The number goes in the nearest spot that no ring or other number has.
            let spots = (1..9).flat_map(|far| {
                [(-1.0, -0.6), (1.0, -0.6), (-1.0, 0.6), (1.0, 0.6)]
                    .map(|(dx, dy)| (x + dx * 15.0 * f64::from(far), y + dy * 15.0))
            });
            let free = |spot: &Point| {
                taken.iter().all(|other| (other.0 - spot.0).abs() >= 14.0 || (other.1 - spot.1).abs() >= 14.0)
            };
            let spot = spots.clone().find(free).unwrap_or((x, y - 16.0));
            canvas.text(&number.to_string(), spot, INK, HPos::Center)?;
            taken.push(spot);
            let line = canvas::shorten(&format!("{number}  {}", mark.text), RIGHT);
            canvas.text(&line, (MARGIN + 8.0, key_top + LINE * f64::from(number - 1)), INK, HPos::Left)?;
        }
        Ok(())
    }
}
