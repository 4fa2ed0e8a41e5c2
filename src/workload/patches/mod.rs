//! SearchSpace-time windows drawn equally often from each bin of intensity, as in precipitation nowcasting.

mod index;
mod score;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::Sampled;
use crate::base::error::{Error, Result};
use crate::base::seed::{Purpose, SeededRng};
use crate::base::text;
use crate::data::{Region, Requests, Table};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The side of a patch, in pixels.
    pub patch: u64,
    /// Time steps, then patches down and across.
    pub window: [u64; 3],
    /// The time steps of a window in which a patch makes it a candidate.
    pub sample_range: Range<u64>,
    /// The bins' edges, rising.
    pub bins: Vec<f64>,
    /// What each integer value stands for.
    pub scale_table: Option<Vec<f64>>,
    pub size: u64,
    pub batches: u64,
    pub seed: u64,
}

impl Options {
    /// The number of time steps, and of whole patches down and across, for data of this shape.
    pub(crate) fn extent(&self, rows: u64, shape: &[u64]) -> Result<[usize; 3]> {
        let &[height, width] = shape else {
            return Err(Error::invalid("--workload patches needs rows that are 2-d arrays; try --data radar"));
        };
        let extent = [rows, height / self.patch, width / self.patch];
        if self.window.iter().zip(extent).any(|(&window, extent)| window > extent) {
            return Err(Error::invalid(format!(
                "--window {} is larger than the data, which is {} in time steps and patches of {} pixels",
                text::shape(&self.window),
                text::shape(&extent),
                self.patch
            )));
        }
        Ok(extent.map(|extent| extent as usize))
    }

    fn describe(&self, bin: usize) -> String {
        match (bin.checked_sub(1).map(|lower| self.bins[lower]), self.bins.get(bin)) {
            (Some(lower), Some(upper)) => format!("above {lower} and up to {upper}"),
            (Some(lower), None) => format!("above {lower}"),
            (None, upper) => format!("up to {}", upper.unwrap_or(&f64::INFINITY)),
        }
    }

    /// The window whose first patch has this number.
    fn region(&self, origin: usize, [_, down, across]: [usize; 3]) -> Region {
        let origin = [origin / across / down, origin / across % down, origin % across];
        let range =
            |axis: usize, unit: u64| origin[axis] as u64 * unit..(origin[axis] as u64 + self.window[axis]) * unit;
        Region::new(vec![range(0, 1), range(1, self.patch), range(2, self.patch)])
    }
}

/// Windows over the table's first field, in which NaN and `missing` mark gaps.
pub(crate) fn requests(table: &Table, missing: Option<f64>, options: &Options) -> Result<Sampled> {
    let extent = options.extent(table.rows(), table.fields()[0].shape())?;
    let bins = score::bins(table, missing, options, extent)?;
    let (mut decks, mut warnings) = (Vec::new(), Vec::new());
    for (bin, candidates) in index::candidates(&bins, extent, options).into_iter().enumerate() {
        if candidates.is_empty() {
            warnings.push(format!("the bin of scores {} has no window, and is left out", options.describe(bin)));
        } else {
            decks.push((candidates, 0));
        }
    }
    if decks.is_empty() {
        return Err(Error::invalid(format!("every --window {} has a missing patch", text::shape(&options.window))));
    }

    let mut stream = SeededRng::new(options.seed, Purpose::Requests, 0);
    let mut draw = |_| {
        let bin = stream.index(decks.len());
        let (candidates, dealt) = &mut decks[bin];
        let origin = stream.draw(&mut candidates[*dealt..], 1)[0];
        *dealt = (*dealt + 1) % candidates.len();
        options.region(origin, extent)
    };
    let batches = (0..options.batches).map(|_| (0..options.size).map(&mut draw).collect());
    Ok(Sampled { requests: Requests::Regions(batches.collect()), warnings })
}
