//! How to spread a request's I/O: a disk gains from a thread per core, an object store from many
//! requests in flight.

use std::ops::Range;

use rayon::prelude::*;

use super::chunks::with_buffer;
use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::storage::s3::Object;
use crate::storage::{RandomAccessFile, overlap};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::formats) enum Medium {
    Files,
    Objects,
}

/// Lends `work` these bytes of a file or an object.
pub(in crate::formats) fn with_range(
    blob: &RandomAccessFile,
    range: Range<u64>,
    work: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    match blob.location.object() {
        // No room is made beforehand, since nothing has vouched for the object's size.
        Some(object) => work(&object.range(range)?),
        None => with_buffer((range.end - range.start) as usize, |buffer| {
            blob.read_exact_at(buffer, range.start)?;
            work(buffer)
        }),
    }
}

/// Gives `take` the bytes from the first to the last of each read's offsets, in the reads' order.
pub(in crate::formats) fn in_order(
    reads: &[(&RandomAccessFile, &[u64])],
    mut take: impl FnMut(&[u64], &[u8]) -> Result<()>,
) -> Result<()> {
    let range = |offsets: &[u64]| offsets[0]..offsets[offsets.len() - 1];
    let objects = reads.iter().map(|&(blob, offsets)| Some((blob.location.object()?, range(offsets))));
    let Some(objects) = objects.collect() else {
        return reads.iter().try_for_each(|&(blob, offsets)| {
            with_range(blob, range(offsets), |bytes| take(offsets, bytes)).at(&blob.location)
        });
    };
    let fetched = overlap(objects, |(object, range): (&Object, _)| object.range(range).context(|| object))?;
    reads.iter().zip(fetched).try_for_each(|((blob, offsets), bytes)| take(offsets, &bytes).at(&blob.location))
}

impl Medium {
    pub(in crate::formats) fn of(spec: &Spec) -> Self {
        if spec.location.local().is_some() { Self::Files } else { Self::Objects }
    }

    /// Does `work` on every item. On files that takes all threads only if `parallel`.
    pub(in crate::formats) fn each<T: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        parallel: bool,
        work: impl Fn(T) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        if self == Self::Files && !parallel {
            return items.into_iter().try_for_each(work);
        }
        match items.into_iter().collect::<Vec<T>>() {
            items if items.len() < 2 => items.into_iter().try_for_each(work),
            items if self == Self::Objects => overlap(items, work).map(drop),
            items => items.into_par_iter().try_for_each(work),
        }
    }

    /// As [`Medium::each`], with a result for each item.
    pub(in crate::formats) fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        parallel: bool,
        work: impl Fn(T) -> Result<R> + Send + Sync,
    ) -> Result<Vec<R>> {
        match self {
            Self::Files if !parallel => items.into_iter().map(work).collect(),
            Self::Files => Vec::from_iter(items).into_par_iter().map(work).collect(),
            Self::Objects => overlap(Vec::from_iter(items), work),
        }
    }
}
