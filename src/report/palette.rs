//! One colour for each format throughout a report, and a pattern for each of its libraries and variants.

use itertools::Itertools;
use plotters::style::RGBColor;

use super::plot::Look;
use crate::case::LIMIT;
use crate::record::Record;

/// Okabe and Ito's colours, and then Paul Tol's, which people with colour blindness can tell apart.
const COLOURS: [(u8, u8, u8); 12] = [
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (51, 34, 136),
    (153, 153, 51),
    (136, 34, 85),
    (68, 170, 153),
    (102, 51, 0),
    (221, 204, 119),
];
const GREY: RGBColor = RGBColor(125, 125, 125);

/// A format, whether the series is a peer, and the series' name.
type Key = (String, bool, String);

fn key(record: &Record) -> Key {
    (record.format().to_owned(), record.format.is_some(), record.case.series())
}

pub(super) struct Palette {
    series: Vec<Key>,
}

impl Palette {
    pub(super) fn new<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        Self { series: records.into_iter().map(key).sorted().dedup().collect() }
    }

    pub(super) fn look(&self, record: &Record) -> Look {
        let own = key(record);
        let mut formats = self.series.iter().rev().map(|key| &key.0).filter(|format| *format != LIMIT).dedup();
        let colour = formats.position(|format| *format == own.0).map_or(GREY, |index| {
            let (red, green, blue) = COLOURS[index % COLOURS.len()];
            RGBColor(red, green, blue)
        });
        let mut variants = self.series.iter().filter(|other| other.0 == own.0);
        Look { colour, pattern: variants.position(|other| *other == own).unwrap_or(0) }
    }
}
