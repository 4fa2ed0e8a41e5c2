//! Whole rows of a chunk, as an indexer for zarrs' partial decoders.
//!
//! A list of subsets says the same. But zarrs builds several iterators for each subset, which takes longer than
//! reading a small row does.

use std::ops::Range;

use zarrs::array::chunk_grid::api::IndexerIterator;
use zarrs::array::{ArrayIndicesTinyVec, ArraySubset, Indexer, IndexerError};

type Iterated<T> = Box<dyn IndexerIterator<Item = T>>;

pub(super) struct WholeRows<'a> {
    /// Runs of rows, counted from the chunk's start.
    pub runs: Vec<Range<u64>>,
    pub chunk: &'a [u64],
}

impl WholeRows<'_> {
    fn row_elements(&self) -> u64 {
        self.chunk[1..].iter().product()
    }

    fn subsets(&self) -> Vec<ArraySubset> {
        let sides = || self.chunk[1..].iter().map(|&side| 0..side);
        let subset = |rows: &Range<u64>| std::iter::once(rows.clone()).chain(sides()).collect::<Vec<_>>();
        self.runs.iter().map(|rows| ArraySubset::new_with_ranges(&subset(rows))).collect()
    }
}

impl Indexer for WholeRows<'_> {
    fn dimensionality(&self) -> usize {
        self.chunk.len()
    }

    fn len(&self) -> u64 {
        self.runs.iter().map(|rows| rows.end - rows.start).sum::<u64>() * self.row_elements()
    }

    fn output_shape(&self) -> Vec<u64> {
        vec![self.len()]
    }

    fn iter_indices(&self) -> Iterated<ArrayIndicesTinyVec> {
        self.subsets().iter_indices()
    }

    fn iter_linearised_indices(&self, shape: &[u64]) -> Result<Iterated<u64>, IndexerError> {
        self.subsets().iter_linearised_indices(shape)
    }

    fn iter_contiguous_linearised_indices(&self, shape: &[u64]) -> Result<Iterated<(u64, u64)>, IndexerError> {
        if shape != self.chunk {
            return self.subsets().iter_contiguous_linearised_indices(shape);
        }
        let row = self.row_elements();
        Ok(Box::new(self.runs.clone().into_iter().map(move |rows| (rows.start * row, (rows.end - rows.start) * row))))
    }
}
