//! What one conversion is to write, and the digest by which jobs know that they share it.

use std::ops::Range;
use std::path::PathBuf;

use crc_fast::CrcAlgorithm::Crc64Nvme;
use sha2::{Digest, Sha256};

use super::origin::Origin;
use super::output::Output;
use super::target::Target;
use crate::backend::Spec;
use crate::base::error::Result;
use crate::formats::Backend;
use crate::source::RowStream;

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

pub(crate) struct Conversion<'a> {
    pub backend: &'a Backend,
    pub source: RowStream,
    pub origin: Origin,
    pub targets: Vec<Target>,
    pub output: Output,
    pub job: Option<Job>,
    /// What a shuffle may hold in memory, and the folder for the rest.
    pub memory: u64,
    pub scratch: PathBuf,
}

impl Conversion<'_> {
    /// The rows that this process has to write.
    pub(crate) fn rows(&self) -> u64 {
        let of_target = |target: &Target| match self.job {
            Some(job) => job.shards(target).map(|shard| target.rows_of(shard).count() as u64).sum(),
            None => target.spec.rows,
        };
        self.targets.iter().map(of_target).sum()
    }

    pub(super) fn digest(&self) -> Result<String> {
        self.begin_digest()?()
    }

    /// Returns the slow part of [`Conversion::digest`], the look at every input, for another thread to do.
    pub(super) fn begin_digest(&self) -> Result<impl FnOnce() -> Result<String> + use<>> {
        let mut digest = Sha256::new();
        let mut add = |part: &dyn std::fmt::Debug| digest.update(format!("{part:?}\n"));
        add(&(env!("CARGO_PKG_VERSION"), self.backend.name(), self.source.fields(), self.source.classes()));
        add(&self.origin.flags());
        if let RowStream::Generated(data, _) = &self.source {
            add(&(data.generator, &data.shape, data.seed, data.labels, data.period()));
        }
        for target in &self.targets {
            let rows = target.rows.as_deref().map(|rows| crc_fast::checksum(Crc64Nvme, bytemuck::cast_slice(rows)));
            add(&(
                &target.name,
                target.spec.rows,
                rows,
                &target.order,
                target.batching.shard,
                target.spec.layout.codec,
            ));
        }
        let origin = self.origin.clone();
        let files = self.source.files()?;
        Ok(move || Ok(hex::encode(digest.chain_update(origin.stamps(files)?.join("\0")).finalize())))
    }
}
