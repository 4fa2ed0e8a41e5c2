//! The parts into which a whole dataset's conversion falls. Each is written by one job, and can be verified by itself.

use std::io::{Read, Write};
use std::path::PathBuf;

use crc_fast::{CrcAlgorithm, Digest};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::lanes;
use crate::base::error::{Context, Error, Result};
use crate::formats::tables::TableCopy;
use crate::storage::{Location, mirror};
use crate::sys::interrupt;

pub(super) const CHECKSUM: CrcAlgorithm = CrcAlgorithm::Crc64Nvme;
/// Files are copied in batches of about this many bytes, where each counts as at least [`SMALLEST_FILE`].
const BATCH: u64 = 16 << 20;
const SMALLEST_FILE: u64 = 16 << 10;

/// Is told each part's number and checksum once it is written.
pub(super) type Finished<'a> = &'a (dyn Fn(usize, u64) -> Result<()> + Sync);

/// Parts of one kind: those of an array, or files.
pub(super) trait Work: Sync {
    fn name(&self) -> &str;

    /// About the bytes of each part.
    fn parts(&self) -> Vec<u64>;

    /// Writes the parts with these numbers, which rise. Work before that, such as a pass over the source, is added to `bar`.
    fn write(&self, store: &Location, parts: &[usize], finished: Finished, bar: &ProgressBar) -> Result<()>;

    /// Reads a part back, and compares it with the source or with the checksum of the source's values.
    fn verify(&self, store: &Location, part: usize, sum: u64) -> Result<()>;

    /// How many parts may be verified at once.
    fn lanes(&self) -> usize {
        2
    }
}

/// Files that are copied as they are.
pub(super) struct Files<'a>(Vec<(&'a [(String, PathBuf)], u64)>);

/// Copies all of `from`, and returns its checksum.
pub(crate) fn pour(mut from: impl Read, mut to: impl Write) -> Result<u64> {
    let mut sum = Digest::new(CHECKSUM);
    let mut piece = Vec::new();
    while (&mut from).take(1 << 20).read_to_end(&mut piece)? > 0 {
        interrupt::check()?;
        sum.update(&piece);
        to.write_all(&piece)?;
        piece.clear();
    }
    Ok(sum.finalize())
}

impl<'a> Files<'a> {
    pub(super) fn new(mut files: &'a [(String, PathBuf)]) -> Result<Self> {
        let size = |(_, path): &(String, PathBuf)| match mirror::object(path) {
            // Its size would cost a request.
            Some(_) => Ok(BATCH / 64),
            None => Ok(path.metadata().in_input(path)?.len().max(SMALLEST_FILE)),
        };
        let sizes = files.iter().map(size).collect::<Result<Vec<_>>>()?;
        let most = BATCH.min(sizes.iter().sum::<u64>() / 16);
        let mut batches = Vec::new();
        let (mut count, mut bytes) = (0, 0);
        for size in sizes {
            (count, bytes) = (count + 1, bytes + size);
            if bytes >= most || count == files.len() {
                batches.push((
                    files.split_off(..std::mem::take(&mut count)).unwrap_or_default(),
                    std::mem::take(&mut bytes),
                ));
            }
        }
        Ok(Self(batches))
    }

    fn sum_of(&self, part: usize, of_file: impl Fn(&(String, PathBuf)) -> Result<u64> + Sync + Send) -> Result<u64> {
        let sums = self.0[part].0.par_iter().map(of_file).collect::<Result<Vec<_>>>()?;
        Ok(crc_fast::checksum(CHECKSUM, bytemuck::cast_slice(&sums)))
    }
}

/// As [`file_in`], with its folder made and any old file removed.
fn fresh(store: &Location, name: &str) -> Result<Location> {
    let file = file_in(store, name);
    if file.local().is_some() {
        file.remove().and_then(|()| file.create_parents()).at(&file)?;
    }
    Ok(file)
}

/// The file `name` of a store, which is the store itself if the name is empty.
fn file_in(store: &Location, name: &str) -> Location {
    if name.is_empty() { store.clone() } else { store.join(name) }
}

impl Work for Files<'_> {
    fn name(&self) -> &'static str {
        "files that stay as they are"
    }

    fn parts(&self) -> Vec<u64> {
        self.0.iter().map(|(_, bytes)| *bytes).collect()
    }

    fn write(&self, store: &Location, parts: &[usize], finished: Finished, _: &ProgressBar) -> Result<()> {
        let copy = |(name, path): &(String, PathBuf)| {
            let place = fresh(store, name)?;
            let mut file = place.create().at(&place)?;
            let sum = pour(mirror::source(path).stream().in_input(path)?, &mut file).context(|| name)?;
            file.finish().at(&place).map(|()| sum)
        };
        lanes::each(parts, self.lanes(), |&part| finished(part, self.sum_of(part, copy)?))
    }

    fn verify(&self, store: &Location, part: usize, sum: u64) -> Result<()> {
        let read =
            |(name, _): &(String, PathBuf)| pour(file_in(store, name).stream().context(|| name)?, std::io::sink());
        if self.sum_of(part, read)? == sum {
            return Ok(());
        }
        Err(Error::failed(format!("wrong data: {} or a file after it differs from the source", self.0[part].0[0].0)))
    }
}

/// The files of a table, each of which is a part.
pub(super) struct Tables<'a>(pub &'a TableCopy);

impl Work for Tables<'_> {
    fn name(&self) -> &'static str {
        "the table"
    }

    fn parts(&self) -> Vec<u64> {
        self.0.files.iter().map(|file| file.bytes).collect()
    }

    fn write(&self, store: &Location, parts: &[usize], finished: Finished, _: &ProgressBar) -> Result<()> {
        lanes::each(parts, self.lanes(), |&part| {
            let file = &self.0.files[part];
            self.0.write(file, &fresh(store, &file.name)?).and_then(|()| finished(part, 0))
        })
    }

    fn verify(&self, store: &Location, part: usize, _: u64) -> Result<()> {
        let file = &self.0.files[part];
        self.0.verify(file, &file_in(store, &file.name))
    }
}
