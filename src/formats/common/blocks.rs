//! Rows of one bytes field, from a store that is best read a block of rows at a time.

use std::ops::Range;

use crate::base::error::{Context, Error, Result};
use crate::data::{RowSource, Rows};

pub(in crate::formats) struct Blocks<F> {
    load: F,
    rows: u64,
    per_block: u64,
    /// The last block's number, and its rows.
    held: Option<(u64, Vec<Vec<u8>>)>,
}

impl<F: FnMut(Range<u64>) -> Result<Vec<Vec<u8>>>> Blocks<F> {
    pub(in crate::formats) fn new(rows: u64, per_block: u64, load: F) -> Self {
        Self { load, rows, per_block: per_block.max(1), held: None }
    }
}

impl<F: FnMut(Range<u64>) -> Result<Vec<Vec<u8>>>> RowSource for Blocks<F> {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        for &row in rows {
            let (block, start) = (row / self.per_block, row - row % self.per_block);
            let (_, values) = match &mut self.held {
                Some(held) if held.0 == block => held,
                other => other.insert((block, (self.load)(start..(start + self.per_block).min(self.rows))?)),
            };
            let value = values.get((row - start) as usize).ok_or_else(|| Error::failed("it is missing"));
            value.and_then(|value| out.push_checked(0, value)).context(|| format!("row {row}"))?;
        }
        Ok(())
    }

    fn release(&mut self) {
        self.held = None;
    }
}
