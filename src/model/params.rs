//! A case's parameters as resolved. In results they are one object, under the names of their options.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Layout, Spec, Tuning};
use crate::base::text::{self, named_enum};
use crate::data::{Dtype, Field, named_fields};
use crate::storage::Location;
use crate::workload::Workload;
use crate::workload::train::Training;

named_enum! {
    #[derive(Default)]
    pub(crate) enum SyncMode as "sync mode" {
        #[default]
        Durable = "durable",
        Buffered = "buffered",
    }
}

named_enum! {
    pub(crate) enum CacheState as "cache state" {
        Warm = "warm",
        Cold = "cold",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Params {
    #[serde(flatten)]
    pub data: DataParams,
    #[serde(flatten)]
    pub layout: Layout,
    #[serde(flatten)]
    pub library: LibraryParams,
    #[serde(flatten)]
    pub reading: ReadParams,
    #[serde(flatten)]
    pub running: RunParams,
    /// The options that only this workload has. It comes last, and so takes every key that is left.
    #[serde(flatten)]
    pub workload: BTreeMap<String, Value>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct DataParams {
    /// The generator, or a hash of the user's data.
    #[serde(rename = "data")]
    pub name: String,
    pub rows: u64,
    /// A row's shape and dtype in the default field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shape: Vec<u64>,
    pub dtype: Option<Dtype>,
    pub seed: u64,
    /// The memory budget, where it made rows repeat.
    pub memory: Option<u64>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
/// How the library is to write and work.
pub(crate) struct LibraryParams {
    pub batch: u64,
    pub sync: SyncMode,
    pub threads: usize,
    pub tuning: Tuning,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub option: BTreeMap<String, String>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct ReadParams {
    pub cache: Option<CacheState>,
    /// The fields that are read, in the order in which they are stored. Without any, all are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_fields: Vec<String>,
    pub read_batch: Option<u64>,
    pub batches: Option<u64>,
    /// The reader processes on each rank, or in training the loader processes.
    pub workers: usize,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct RunParams {
    /// The size of the MPI job, if there is one.
    pub ranks: Option<usize>,
    /// `s3`, unless the store is on a file system.
    pub dir: Option<String>,
    /// `embedded`, if the server is.
    pub s3_endpoint: Option<String>,
    pub s3_latency: Option<String>,
}

/// The value of `--chunk` that asks for no chunks.
pub(crate) const CONTIGUOUS: &str = "contiguous";

/// A parameter's name and its value as text.
pub(crate) type Parameter = (String, String);

impl Params {
    /// The parameters that say what work is done, whichever library does it and however tuned.
    pub(crate) fn work(&self, workload: Workload) -> Vec<Parameter> {
        let number = |value: Option<u64>| value.map(|value| value.to_string());
        let fixed = [
            ("data", Some(self.data.name.clone())),
            ("rows", number(Some(self.data.rows))),
            ("shape", (!self.data.shape.is_empty()).then(|| text::shape(&self.data.shape))),
            ("dtype", self.data.dtype.map(|dtype| dtype.to_string())),
            ("seed", number(Some(self.data.seed))),
            ("memory", number(self.data.memory)),
            ("batch", number(Some(self.library.batch))),
            (
                "chunk",
                Some(if self.layout.contiguous { CONTIGUOUS.to_owned() } else { text::shape(&self.layout.chunk) }),
            ),
            ("shard", self.layout.shard.as_deref().map(text::shape)),
            ("codec", Some(self.layout.codec.to_string())),
            ("filter", (!self.layout.filter.is_none()).then(|| self.layout.filter.to_string())),
            ("sync", (!workload.reads()).then(|| self.library.sync.to_string())),
            ("cache", self.reading.cache.map(|cache| cache.to_string())),
            ("read-fields", (!self.reading.read_fields.is_empty()).then(|| self.reading.read_fields.join("+"))),
            ("read-batch", number(self.reading.read_batch)),
            ("batches", number(self.reading.batches)),
            ("threads", number(Some(self.library.threads as u64))),
            (
                "workers",
                number(
                    (self.reading.workers > 1 || workload == Workload::Train).then_some(self.reading.workers as u64),
                ),
            ),
            ("ranks", number(self.running.ranks.map(|ranks| ranks as u64))),
            ("dir", self.running.dir.clone()),
            ("s3-endpoint", self.running.s3_endpoint.clone()),
            ("s3-latency", self.running.s3_latency.clone()),
        ];
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        fixed
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .chain(self.workload.iter().map(|(name, value)| (name.clone(), plain(value))))
            .collect()
    }

    /// The parameters that set one library's run apart from its others on the same work.
    pub(crate) fn variant(&self) -> Vec<Parameter> {
        let tuning =
            (self.library.tuning != Tuning::Tuned).then(|| ("tuning".to_owned(), self.library.tuning.to_string()));
        tuning.into_iter().chain(self.library.option.clone()).collect()
    }

    pub(crate) fn training(&self) -> Option<Training> {
        Training::of(&self.workload)
    }

    /// The workers that the runner starts on each rank. In training it starts the consumer, which starts its loaders.
    pub(crate) fn workers_per_rank(&self) -> usize {
        if self.training().is_some() { 1 } else { self.reading.workers }
    }

    /// The workers of all ranks.
    pub(crate) fn processes(&self) -> usize {
        self.workers_per_rank() * self.running.ranks.unwrap_or(1)
    }

    /// The same work as `raw` does it: in whole rows, with no shards, codec or settings.
    pub(crate) fn of_raw(&self) -> Self {
        let chunk = &self.layout.chunk;
        let layout = Layout::chunked(chunk.iter().take(1).chain(&self.data.shape).take(chunk.len()).copied().collect());
        let library = LibraryParams { tuning: Tuning::Tuned, option: BTreeMap::new(), ..self.library };
        Self { layout, library, ..self.clone() }
    }

    /// What `raw` must have done to be the limit of this work. It has no chunks, so their size does not matter.
    pub(crate) fn work_of_limit(&self, workload: Workload) -> Vec<Parameter> {
        self.of_raw().work(workload).into_iter().filter(|(name, _)| name != "chunk").collect()
    }

    /// The write that makes this read's store.
    pub(crate) fn of_write(&self) -> Self {
        Self { reading: ReadParams { workers: 1, ..ReadParams::default() }, workload: BTreeMap::new(), ..self.clone() }
    }

    pub(crate) fn spec(&self, location: &Location, fields: &[Field]) -> Spec {
        let read_fields = &self.reading.read_fields;
        Spec {
            layout: self.layout.clone(),
            batch: Some(self.library.batch),
            is_durable: self.library.sync == SyncMode::Durable,
            threads: self.library.threads,
            tuning: self.library.tuning,
            options: self.library.option.clone(),
            is_cold: self.reading.cache == Some(CacheState::Cold),
            train: self.training().map(|training| training.describe(&named_fields(fields, read_fields))),
            read_fields: read_fields.clone(),
            ..Spec::plain(location, fields, self.data.rows)
        }
    }
}
