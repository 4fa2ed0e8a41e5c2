//! A conversion that several jobs share, each writing some of the shards into one folder.
//!
//! The jobs do not talk to each other, and leave nothing in the folder but the store. To check that the shards already
//! there belong to the same conversion, a job writes a sample of them again and compares the bytes.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;

use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use itertools::Itertools;

use super::feed::{Feed, Merge};
use super::output::taken;
use super::{Conversion, Target, replace};
use crate::backend::Spec;
use crate::base::error::{Context, Error, Result};
use crate::data::Codec;
use crate::formats;
use crate::formats::{Backend, Format};
use crate::storage::{Listing, Location};

/// How many of the other jobs' shards are spot-checked, each on about its first [`SAMPLE_SIZE`] bytes. The shard with
/// the highest number is also compared, in full.
const SAMPLES: usize = 16;
const SAMPLE_SIZE: u64 = 1 << 20;
/// No format ends a shard with more bytes than this after its last row.
const TRAILER: u64 = 1024;

/// One job of several that share a conversion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub index: u64,
    pub count: u64,
}

impl Job {
    /// Whether jobs can each write some of a backend's shards.
    pub(crate) fn suits(backend: &Backend, spec: &Spec) -> bool {
        matches!(backend, Backend::BuiltIn(format) if format.shard_files(spec, 0).is_some())
    }

    /// This job's share of a target's shards.
    pub(crate) fn shards(self, target: &Target) -> Range<u64> {
        let edge = |index: u64| (u128::from(index) * u128::from(target.shards()) / u128::from(self.count)) as u64;
        edge(self.index)..edge(self.index + 1)
    }
}

/// The number in a name like `0012.tar`.
fn shard_number(name: &str) -> Option<u64> {
    name.split_once('.')?.0.parse().ok()
}

pub(super) fn foreign(folder: &Location, what: &str) -> Error {
    Error::invalid(format!(
        "{folder} holds {what}, which is no part of this conversion; remove the old shards, or use another --out"
    ))
}

fn same_bytes(mut a: impl Read, mut b: impl Read) -> std::io::Result<bool> {
    loop {
        let (mut of_a, mut of_b) = (Vec::new(), Vec::new());
        a.by_ref().take(SAMPLE_SIZE).read_to_end(&mut of_a)?;
        b.by_ref().take(SAMPLE_SIZE).read_to_end(&mut of_b)?;
        if of_a != of_b || of_a.is_empty() {
            return Ok(of_a == of_b);
        }
    }
}

impl Conversion<'_> {
    pub(super) fn run_job(&mut self, job: Job, bar: &ProgressBar) -> Result<()> {
        if self.rows() == 0 {
            return Ok(());
        }
        let mut alone = !self.check_others(job)?;
        self.check_own(job, alone)?;
        let shards = self
            .targets
            .iter()
            .enumerate()
            .flat_map(|(index, target)| job.shards(target).map(move |shard| (index, shard)));
        let mut merge = None;
        for (turn, (index, shard)) in shards.collect_vec().into_iter().enumerate() {
            let (target, staging) = (&self.targets[index], self.output.stage()?);
            let (folder, files) = (target.under(&self.output.location()), self.files(target, shard));
            // A shuffle goes through the source once for all of this job's shards of a target.
            let own = job.shards(target);
            if shard == own.start {
                let rows = target.rows_of(own.start).start..target.rows_of(own.end - 1).end;
                merge = Merge::for_rows(target, &mut self.source, rows, self.memory, &self.scratch)?;
            }
            let mut feed = Feed { target, source: &mut self.source, merge: merge.as_mut() };
            target.write(self.backend, None, &mut feed, target.rows_of(shard), &staging.store(), bar)?;
            self.output.publish_shard(&staging, &folder, &files, self.source.classes(), alone)?;
            // Two jobs may both have found the output empty. Checking again after the first shard lets the later job
            // see the other's shard, and withdraw its own if the two belong to different conversions.
            if turn == 0 && alone {
                let withdraw = |_: &Error| files.iter().rev().for_each(|name| folder.join(name).clean_up());
                alone = !self.check_others(job).inspect_err(withdraw)?;
            }
        }
        Ok(())
    }

    /// The backend's format. The fallback is never used, since [`Job::suits`] admits only built-in formats.
    fn format(&self) -> &'static dyn Format {
        self.backend.format().unwrap_or(&formats::raw::Raw)
    }

    fn files(&self, target: &Target, shard: u64) -> Vec<String> {
        self.format().shard_files(&target.spec, shard).unwrap_or_default()
    }

    /// Whether one of this conversion's jobs writes a shard or an index with this name.
    fn writes(&self, target: &Target, name: &str) -> bool {
        let has = |shard| shard < target.shards() && self.files(target, shard).iter().any(|own| own == name);
        shard_number(name).is_some_and(has)
    }

    /// If this conversion writes the file `name`, a path relative to the output, returns the file's target and its name
    /// within that target's folder.
    fn owner<'n>(&self, name: &'n str) -> Option<(&Target, &'n str)> {
        self.targets.iter().find_map(|target| {
            let file = name.strip_prefix(&target.name.as_ref().map(|part| format!("{part}/")).unwrap_or_default())?;
            // Another job may just have made the part's folder, which is then listed as empty.
            let is_folder = file.is_empty() && !name.is_empty();
            (is_folder || Some(file) == self.format().shared_file() || self.writes(target, file))
                .then_some((target, file))
        })
    }

    /// Refuses an output in which this job may not put its files. `alone` says that no other job's shards are there.
    fn check_own(&self, job: Job, alone: bool) -> Result<()> {
        let (place, fields) = (self.output.location(), self.source.fields());
        let old = Listing::of(&place).at(&place)?;
        let only = |keep: &dyn Fn(&str) -> bool| {
            let names = old.names.iter().filter(|name| keep(name)).cloned().collect();
            let some = Listing { root: place.clone(), names, special: None };
            let in_parts = some.pick_in_folders(|_, part| replace::store_files(part, fields));
            (BTreeSet::from_iter([replace::store_files(&some, fields), in_parts].concat()), some.names)
        };
        let is_shard = |name: &&String| shard_number(name.rsplit('/').next().unwrap_or(name)).is_some();
        let (other_stores, _) = only(&|name| self.owner(name).is_none());
        if let Some(name) = other_stores.iter().find(|name| is_shard(name) || !name.contains('/')) {
            return Err(foreign(&place, name));
        }
        if !alone && !self.output.has_classes(self.source.classes()) {
            return Err(foreign(&place, "a dataset of other classes"));
        }
        let is_own = |(target, file): (&Target, &str)| {
            shard_number(file).is_some_and(|shard| job.shards(target).contains(&shard))
        };
        if !self.output.force {
            let there = old.names.iter().rfind(|name| self.owner(name).is_some_and(is_own));
            return there.map_or(Ok(()), |name| Err(taken(place.join(name))));
        }
        let (known, replaced) = only(&|name| {
            self.owner(name).is_some_and(|owner| is_own(owner) || Some(owner.1) == self.format().shared_file())
        });
        // An index file cannot be recognised by its content, only by the shard beside it. That shard is missing if a
        // job was killed between placing the two, so `.idx` files are accepted by name.
        let is_known =
            |name: &str| known.contains(name) || !replaced.contains(name) || name.rsplit('.').next() == Some("idx");
        replace::refuse_others(&old, |name| self.owner(name).is_some() && is_known(name))
    }

    /// Refuses shards of another conversion, which readers would take for ours. No job deletes
    /// another's files, even with `--force`. Returns whether other jobs' shards are there.
    fn check_others(&mut self, job: Job) -> Result<bool> {
        (0..self.targets.len()).try_fold(false, |found, index| Ok(self.check_others_in(job, index)? || found))
    }

    fn check_others_in(&mut self, job: Job, index: usize) -> Result<bool> {
        let target = &self.targets[index];
        let folder = target.under(&self.output.location());
        let names = BTreeSet::from_iter(folder.names().at(&folder)?);
        if let Some(name) = names.iter().find(|name| shard_number(name).is_some() && !self.writes(target, name)) {
            return Err(foreign(&folder, name));
        }
        let numbered = names.iter().filter_map(|name| Some((shard_number(name)?, name)));
        let others = numbered
            .filter(|(shard, name)| {
                !job.shards(target).contains(shard) && self.files(target, *shard).last() == Some(name)
            })
            .collect_vec();
        let Some((last, rest)) = others.split_last() else { return Ok(false) };
        let samples = rest.iter().step_by(rest.len().div_ceil(SAMPLES).max(1)).map(|shard| (shard, SAMPLE_SIZE));
        for ((shard, name), size) in samples.chain([(last, u64::MAX)]) {
            if !self.would_write(index, *shard, size)? {
                return Err(foreign(&folder, name).about("other data, or another layout"));
            }
        }
        Ok(true)
    }

    /// Whether a shard in the output starts with the `size` bytes or so that this conversion would put in it.
    fn would_write(&mut self, index: usize, shard: u64, size: u64) -> Result<bool> {
        let (target, staging) = (&self.targets[index], self.output.stage()?);
        let format = self.format();
        let all = target.rows_of(shard);
        let rows = all.start..all.start.saturating_add((size / self.source.row_size()?).max(1)).min(all.end);
        let sample = target.write_sample(format, &mut self.source, rows.clone(), &staging.store())?;
        let ours = staging
            .store()
            .join(self.format().shard_files(&sample, shard).unwrap_or_default().pop().unwrap_or_default());
        let theirs = target.under(&self.output.location()).join(self.files(target, shard).pop().unwrap_or_default());

        let length: u64 = ours.files().at(&ours)?.iter().map(|(_, length)| length).sum();
        let length = if rows == all { u64::MAX } else { length.saturating_sub(TRAILER) };
        let found = theirs.stream().at(&theirs)?;
        let found = if target.spec.codec == Codec::None { found } else { Box::new(MultiGzDecoder::new(found)) };
        same_bytes(ours.stream().at(&ours)?.take(length), found.take(length)).at(&theirs)
    }
}
