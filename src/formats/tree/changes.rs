//! The layout that the user asks for, and what it means for each array of a dataset. What is not given stays as it is.

use itertools::Itertools;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::Sides;
use crate::data::{Codec, Filter};
use crate::formats::container::last_part;
use crate::formats::foreign::StoredLayout;

/// A chunk or a shard.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Wanted<S> {
    #[default]
    Unchanged,
    /// No chunks, or no shards.
    Without,
    Shape(S),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub chunk: Wanted<Sides>,
    pub shard: Wanted<Sides>,
    pub codec: Option<Codec>,
    pub filter: Option<Filter>,
}

/// What decides which changes apply to an array.
pub(in crate::formats) struct Outline<'a> {
    pub name: &'a str,
    pub shape: &'a [u64],
    pub dimensions: &'a [String],
    pub layout: &'a StoredLayout,
}

/// One array's layout from now on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::formats) struct NewLayout {
    pub chunk: Option<Vec<u64>>,
    pub shard: Option<Vec<u64>>,
    pub codec: Codec,
    pub filter: Filter,
    /// Whether the codec or the filter is another than it was.
    pub is_recoded: bool,
    /// Whether anything is another than it was.
    pub is_changed: bool,
}

impl<'a> From<&'a super::Array> for Outline<'a> {
    fn from(array: &'a super::Array) -> Self {
        Self { name: &array.name, shape: array.shape(), dimensions: &array.variable.dimensions, layout: &array.layout }
    }
}

impl Outline<'_> {
    /// A dimension's own coordinate is read whole when the dataset is opened, so small chunks would only slow that.
    fn takes_shapes(&self) -> bool {
        !self.shape.is_empty() && !self.shape.contains(&0) && self.dimensions != [last_part(self.name)]
    }

    fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }
}

/// The shape that `sides` give each of `arrays`, if they apply to it. `present` is its shape so far.
fn shapes(
    flag: &str,
    sides: &Sides,
    arrays: &[Outline],
    present: impl Fn(usize) -> Option<Vec<u64>>,
) -> Result<Vec<Option<Vec<u64>>>> {
    let rank = if let Sides::Numbers(numbers) = sides { numbers.len() } else { 1 };
    // A lone coordinate is the data.
    let is_candidate =
        |array: &Outline| array.takes_shapes() || arrays.len() == 1 && array.elements() > 0 && !array.shape.is_empty();
    let candidates = || arrays.iter().filter(|array| is_candidate(array));
    let Some(largest) =
        candidates().filter(|array| rank == 1 || array.shape.len() == rank).max_by_key(|array| array.elements())
    else {
        return match candidates().max_by_key(|array| array.elements()) {
            Some(array) => Err(Error::invalid(format!(
                "--{flag} {sides} must be a number of rows, or a shape like the data's {}",
                text::shape(array.shape)
            ))),
            None => Ok(vec![None; arrays.len()]),
        };
    };
    sides.expect_known(flag, &arrays.iter().flat_map(|array| array.dimensions).unique().cloned().collect_vec())?;
    let of_array = |(index, array): (usize, &Outline)| {
        let has_same_rows =
            array.shape.first() == largest.shape.first() && array.dimensions.first() == largest.dimensions.first();
        let applies = match sides {
            Sides::Named(named) => named.iter().any(|(name, _)| array.dimensions.contains(name)),
            Sides::Numbers(_) if rank == 1 => has_same_rows,
            Sides::Numbers(_) => array.shape.len() == rank,
        };
        (applies && is_candidate(array))
            .then(|| sides.in_array(array.dimensions, array.shape, present(index).as_deref()))
    };
    Ok(arrays.iter().enumerate().map(of_array).collect())
}

impl Changes {
    pub(in crate::formats) fn apply(&self, arrays: &[Outline]) -> Result<Vec<NewLayout>> {
        let resolve = |flag: &str, wanted: &Wanted<Sides>, present: &dyn Fn(usize) -> Option<Vec<u64>>| {
            let given = if let Wanted::Shape(sides) = wanted {
                shapes(flag, sides, arrays, present)?
            } else {
                vec![None; arrays.len()]
            };
            let stays = |index| present(index).filter(|_| *wanted != Wanted::Without);
            Ok::<_, Error>(
                given.into_iter().enumerate().map(|(index, shape)| shape.or_else(|| stays(index))).collect_vec(),
            )
        };
        let chunks = resolve("chunk", &self.chunk, &|index| arrays[index].layout.chunk.clone())?;
        let shards = resolve("shard", &self.shard, &|index| arrays[index].layout.shard.clone())?;
        let of_array = |(array, chunk, shard): (&Outline, Option<Vec<u64>>, Option<Vec<u64>>)| {
            let old = array.layout;
            let is_coded = !array.shape.is_empty() && !array.shape.contains(&0);
            let has_no_chunks = self.chunk == Wanted::Without;
            let codec = self.codec.or(has_no_chunks.then_some(Codec::None)).filter(|_| is_coded);
            // A filter only prepares for a codec, and the bit shuffle is part of Blosc.
            let is_useless = |codec: Codec| {
                codec == Codec::None
                    || codec.is_pcodec()
                    || old.filter.without_delta() == Filter::BitShuffle && !codec.is_blosc()
            };
            let filter =
                self.filter.or(codec.filter(|&codec| is_useless(codec)).map(|_| Filter::None)).filter(|_| is_coded);
            let is_recoded = codec.is_some_and(|codec| codec != old.codec || old.obstacle.is_some())
                || filter.is_some_and(|filter| filter != old.filter);
            if let Some(obstacle) = old.obstacle.as_ref().filter(|_| is_recoded && codec.is_none()) {
                return Err(Error::invalid(format!("{}: {obstacle}; give --codec with --filter", array.name)));
            }
            // A shard holds whole chunks.
            let whole = |shard: Vec<u64>| {
                shard
                    .iter()
                    .zip(chunk.iter().flatten())
                    .map(|(side, chunk)| side.next_multiple_of(*chunk))
                    .collect_vec()
            };
            let shard = if chunk.is_some() { shard.map(whole) } else { shard };
            let is_changed = is_recoded || chunk != old.chunk || shard != old.shard;
            Ok(NewLayout {
                chunk,
                shard,
                codec: codec.unwrap_or(old.codec),
                filter: filter.unwrap_or(old.filter),
                is_recoded,
                is_changed,
            })
        };
        itertools::izip!(arrays, chunks, shards).map(of_array).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunks(given: &str) -> Result<Vec<String>> {
        let plain = StoredLayout::plain("hdf5");
        let maps = StoredLayout { chunk: Some(vec![1, 30, 40]), ..plain.clone() };
        let names = ["time", "lat", "lon"].map(str::to_owned);
        let arrays = [
            Outline { name: "tas", shape: &[100, 30, 40], dimensions: &names, layout: &maps },
            Outline { name: "land", shape: &[30, 40], dimensions: &names[1..], layout: &plain },
            Outline { name: "co2", shape: &[100], dimensions: &names[..1], layout: &plain },
            Outline { name: "time", shape: &[100], dimensions: &names[..1], layout: &plain },
        ];
        let layouts = Changes { chunk: Wanted::Shape(given.parse()?), ..Changes::default() }.apply(&arrays)?;
        Ok(layouts.iter().map(|layout| text::shape(layout.chunk.as_deref().unwrap_or_default())).collect())
    }

    #[test]
    fn a_chunk_applies_to_the_arrays_that_have_its_axes() {
        assert_eq!(chunks("time=-1,lat=8").unwrap(), ["100x8x40", "8x40", "100", ""]);
        assert_eq!(chunks("lon=99").unwrap(), ["1x30x40", "30x40", "", ""]);
        assert_eq!(chunks("10").unwrap(), ["10x30x40", "", "10", ""]);
        assert_eq!(chunks("500x4x4").unwrap(), ["100x4x4", "", "", ""]);
        assert!(chunks("tim=4").unwrap_err().to_string().contains("did you mean 'time'"));
        assert!(chunks("1x1x1x1").unwrap_err().to_string().contains("like the data's 100x30x40"));
    }
}
