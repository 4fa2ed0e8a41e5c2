//! The options that describe cases, on the command line and in suites.
//!
//! None has a default here, so that a suite's values show through wherever the command line is silent.

mod data;
mod layout;
mod reading;
mod running;

use clap::Args;
pub(crate) use layout::{Chunk, Shard};
pub(crate) use running::latency;

use self::data::DataOptions;
use self::layout::LayoutOptions;
use self::reading::ReadOptions;
use self::running::RunOptions;
use crate::base::error::{Error, Result};
use crate::base::values::{self, Sides, or};
use crate::data::{Bound, Field, Meaning, default_field};
use crate::model::{CacheState, SyncMode};
use crate::source::DataRequest;
use crate::sys::cluster::Ranks;
use crate::workload::{Pattern, Workload};

#[derive(Args, Clone, Debug, Default)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Options {
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    #[arg(help = format!("One of {} [default: write]", itertools::join(Workload::ALL, ", ")))]
    pub workload: Vec<Workload>,
    /// Backends to measure, or your own FILE.py; see `arraybench backends` [default: every Rust backend but files]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub backend: Vec<String>,
    #[command(flatten)]
    pub data: DataOptions,
    #[command(flatten)]
    pub layout: LayoutOptions,
    #[command(flatten)]
    pub reading: ReadOptions,
    #[command(flatten)]
    pub running: RunOptions,
    /// Under MPI, how the ranks lie over the machines.
    #[arg(skip)]
    pub ranks: Option<Ranks>,
    #[arg(skip)]
    pub short_trials: Option<ShortTrials>,
}

/// A verb's own defaults for the length of a trial.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShortTrials {
    pub requests: u64,
    /// The most rows of generated data.
    pub rows: Option<u64>,
}

impl Options {
    /// Settles what follows from several options together.
    pub(super) fn complete(&mut self) {
        self.layout.join_dimensions();
        let labels = self.data.files.labels.iter().map(|path| path.display().to_string());
        self.running.reads_bucket = self.data.given().into_iter().chain(labels).any(|path| path.starts_with("s3://"));
    }

    /// Each option that can make a grid, with the number of its values.
    pub(super) fn lists(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let own = [("workload", self.workload.len()), ("backend", self.backend.len())];
        own.into_iter().chain(self.data.lists()).chain(self.layout.lists()).chain(self.reading.lists())
    }

    /// The workloads of its cases. With `--mix`, those that are named make one.
    pub(crate) fn workloads(&self) -> Vec<Workload> {
        if self.reading.workloads.mix.weights.is_empty() {
            or(&self.workload, Workload::Write)
        } else {
            vec![Workload::Mix]
        }
    }

    /// The patterns of the workloads that are named, in an array of `shape`, each with its weight in a mix.
    pub(crate) fn patterns(&self, shape: &[u64]) -> Result<Vec<(Pattern, u64)>> {
        self.reading.workloads.weighted(&self.workload, &self.reading.axes(), shape)
    }

    /// The same options, with numbers in place of the names of dimensions of this data.
    pub(crate) fn in_numbers(&self, fields: &[Field], rows: u64, meaning: &Meaning) -> Result<Self> {
        let field = default_field(fields);
        let dimensions = meaning.fields.get(field.name()).map_or(&[][..], |variable| &variable.dimensions);
        let mut options = self.clone();
        let chunks = options.layout.chunk.iter_mut().map(|chunk| ("chunk", &mut chunk.0));
        for (flag, sides) in chunks.chain(options.layout.shard.iter_mut().map(|shard| ("shard", &mut shard.0))) {
            if let Some(named @ Sides::Named(_)) = sides {
                named.expect_known(flag, dimensions)?;
                *named = Sides::Numbers(named.in_array(dimensions, &field.shape_of(rows), None));
            }
        }
        for axis in options.reading.axis.iter_mut().filter(|axis| axis.parse::<usize>().is_err()) {
            *axis = values::dimension("axis", axis, dimensions)?.to_string();
        }
        Ok(options)
    }

    /// What to read of the user's files, if `--data` names any.
    pub(crate) fn request(&self) -> Result<Option<DataRequest>> {
        let request = self.data.request(self.running.local_dir())?;
        request.map(|request| request.with_mirrors(|| self.running.data_access())).transpose()
    }

    /// The same options with no chunk, shard, codec or filter, which leaves the plainest layout.
    pub(crate) fn without_layout(&self) -> Self {
        let layout = LayoutOptions {
            chunk: Vec::new(),
            shard: Vec::new(),
            codec: Vec::new(),
            filter: Vec::new(),
            ..self.layout.clone()
        };
        Self { layout, ..self.clone() }
    }

    /// Refuses bounds that are wrong whatever the data holds.
    pub(crate) fn admit(&self, bounds: &[Bound]) -> Result<()> {
        match bounds.first() {
            Some(bound) if self.request()?.is_none() => {
                Err(bound.refusal("it is for your own data; name that with --data"))
            }
            _ => Bound::expect_one_each(bounds),
        }
    }

    /// Refuses lists, for a verb that works on one case.
    pub(crate) fn refuse_grid(&self, verb: &str) -> Result<()> {
        match self.lists().find(|(_, length)| *length > 1) {
            Some((flag, _)) => Err(Error::invalid(format!("{verb} takes one value of --{flag}"))),
            None => Ok(()),
        }
    }

    /// Refuses an option that none of `workloads` would use.
    pub(super) fn refuse_unused(&self, workloads: &[Workload]) -> Result<()> {
        let those =
            |uses: fn(Workload) -> bool| Workload::ALL.iter().copied().filter(|&workload| uses(workload)).collect();
        let reading = &self.reading;
        let shared: [(&str, bool, Vec<Workload>); 8] = [
            ("sync", self.layout.sync.contains(&SyncMode::Buffered), those(|workload| !workload.reads())),
            ("axis", !reading.axis.is_empty(), vec![Workload::Slices, Workload::Series]),
            ("cache", reading.cache.contains(&CacheState::Cold), those(Workload::reads)),
            ("batches", !reading.batches.is_empty(), those(Workload::reads)),
            ("workers", reading.workers.iter().any(|&workers| workers > 1), those(Workload::reads)),
            ("read-batch", !reading.read_batch.is_empty(), those(|workload| workload.traits().takes_read_batch)),
            ("read-fields", !reading.read_fields.is_empty(), those(Workload::reads_rows)),
            ("shuffle-buffer", !reading.shuffle_buffer.is_empty(), those(|workload| workload.traits().may_stream)),
        ];
        let needs_workers = |workload: &Workload| workload.reads() && *workload != Workload::Train;
        if reading.workers.contains(&0)
            && (!workloads.contains(&Workload::Train) || workloads.iter().any(needs_workers))
        {
            return Err(Error::invalid("--workers 0 is only for --workload train; the others take 1 to 256"));
        }
        if self.ranks.is_some() && workloads.contains(&Workload::Train) {
            return Err(Error::invalid("train simulates one accelerator, so start it once, and not under MPI"));
        }
        let own = reading
            .workloads
            .flags()
            .filter(|(workload, ..)| *workload != Workload::Mix)
            .map(|(workload, flag, values)| (flag, values > 0, vec![workload]));
        let mut flags = shared.into_iter().chain(own);
        match flags.find(|(_, given, users)| *given && !users.iter().any(|user| workloads.contains(user))) {
            Some((flag, _, users)) => Err(Error::invalid(format!(
                "--{flag} has no effect without --workload {}",
                itertools::join(users, " or ")
            ))),
            None => Ok(()),
        }
    }
}
