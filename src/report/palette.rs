//! One colour for each format, and a pattern for each of its libraries and variants.

use itertools::Itertools;
use plotters::style::RGBColor;

use super::plot::SeriesStyle;
use crate::backend::RAW;
use crate::model::record::Record;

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
/// The formats that have the same colour in every report.
const FORMATS: [&str; 10] =
    ["zarr", "tiledb", "hdf5", "npy", "hub", "webdataset", "tfrecord", "parquet", "arrow", "files"];
const GREY: RGBColor = RGBColor(125, 125, 125);

/// A format, whether the series is a peer, and the series' name.
type Key = (String, bool, String);

fn key(record: &Record) -> Key {
    (record.format().to_owned(), record.format.is_some(), record.case.series())
}

pub(super) struct Palette {
    formats: Vec<String>,
    series: Vec<Key>,
}

impl Palette {
    pub(super) fn new<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        Self::of_series(records.into_iter().map(key))
    }

    pub(super) fn of_series(series: impl Iterator<Item = Key>) -> Self {
        let series: Vec<Key> = series.sorted().dedup().collect();
        let formats = FORMATS.into_iter().chain(series.iter().map(|key| key.0.as_str()));
        Self { formats: formats.filter(|&format| format != RAW).unique().map(str::to_owned).collect(), series }
    }

    pub(super) fn look(&self, record: &Record) -> SeriesStyle {
        self.look_of(record.format(), &record.case.series())
    }

    pub(super) fn look_of(&self, format: &str, series: &str) -> SeriesStyle {
        let colour = self.formats.iter().position(|other| other == format).map_or(GREY, |index| {
            let (red, green, blue) = COLOURS[index % COLOURS.len()];
            RGBColor(red, green, blue)
        });
        let mut variants = self.series.iter().filter(|other| other.0 == format);
        SeriesStyle { colour, pattern: variants.position(|other| other.2 == series).unwrap_or(0) }
    }
}
