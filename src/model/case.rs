//! What is measured: a workload, a backend and resolved parameters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Spec, Tuning};
use crate::base::text::{self, named_enum};
use crate::data::{Codec, Dtype, Field};
use crate::storage::Location;
use crate::workload::Workload;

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

/// A case's parameters as resolved, under the names of their options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Params {
    pub data: String,
    pub rows: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shape: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<Dtype>,
    pub seed: u64,
    /// The memory budget, where it made rows repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    pub batch: u64,
    pub chunk: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Vec<u64>>,
    pub codec: Codec,
    pub sync: SyncMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<CacheState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_batch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<u64>,
    pub threads: usize,
    /// On each rank.
    pub workers: usize,
    /// Under MPI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
    /// `s3`, unless the store is on a file system.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<String>,
    /// `embedded`, if the server is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3_endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3_latency: Option<String>,
    pub tuning: Tuning,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub option: BTreeMap<String, String>,
    /// The options that only one sampler has.
    #[serde(flatten)]
    pub sampler: BTreeMap<String, Value>,
}

/// A parameter's name and its value as text.
pub(crate) type Parameter = (String, String);

impl Params {
    /// The parameters that say what work is done, whichever library does it and however tuned.
    pub(crate) fn work(&self, workload: Workload) -> Vec<Parameter> {
        let number = |value: Option<u64>| value.map(|value| value.to_string());
        let fixed = [
            ("data", Some(self.data.clone())),
            ("rows", number(Some(self.rows))),
            ("shape", (!self.shape.is_empty()).then(|| text::shape(&self.shape))),
            ("dtype", self.dtype.map(|dtype| dtype.to_string())),
            ("seed", number(Some(self.seed))),
            ("memory", number(self.memory)),
            ("batch", number(Some(self.batch))),
            ("chunk", Some(text::shape(&self.chunk))),
            ("shard", self.shard.as_deref().map(text::shape)),
            ("codec", Some(self.codec.to_string())),
            ("sync", (workload == Workload::Write).then(|| self.sync.to_string())),
            ("cache", self.cache.map(|cache| cache.to_string())),
            ("read-batch", number(self.read_batch)),
            ("batches", number(self.batches)),
            ("threads", number(Some(self.threads as u64))),
            ("workers", number((self.workers > 1).then_some(self.workers as u64))),
            ("ranks", number(self.ranks.map(|ranks| ranks as u64))),
            ("dir", self.dir.clone()),
            ("s3-endpoint", self.s3_endpoint.clone()),
            ("s3-latency", self.s3_latency.clone()),
        ];
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        fixed
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .chain(self.sampler.iter().map(|(name, value)| (name.clone(), plain(value))))
            .collect()
    }

    /// The parameters that set one library's run apart from its others on the same work.
    pub(crate) fn variant(&self) -> Vec<Parameter> {
        let tuning = (self.tuning != Tuning::Tuned).then(|| ("tuning".to_owned(), self.tuning.to_string()));
        tuning.into_iter().chain(self.option.clone()).collect()
    }

    /// The workers of all ranks.
    pub(crate) fn processes(&self) -> usize {
        self.workers * self.ranks.unwrap_or(1)
    }

    /// The same work as plain files do it.
    pub(crate) fn of_limit(&self) -> Self {
        Self {
            chunk: self.chunk.iter().take(1).chain(&self.shape).take(self.chunk.len()).copied().collect(),
            shard: None,
            codec: Codec::None,
            tuning: Tuning::Tuned,
            option: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// The write that makes this read's store.
    pub(crate) fn of_write(&self) -> Self {
        Self { workers: 1, cache: None, read_batch: None, batches: None, sampler: BTreeMap::new(), ..self.clone() }
    }

    pub(crate) fn spec(&self, location: &Location, fields: &[Field]) -> Spec {
        Spec {
            chunk: self.chunk.clone(),
            shard: self.shard.clone(),
            codec: self.codec,
            threads: self.threads,
            tuning: self.tuning,
            options: self.option.clone(),
            ..Spec::plain(location, fields, self.rows)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub id: String,
    pub workload: Workload,
    pub backend: String,
    pub params: Params,
}

impl Case {
    /// `all_cores` says that the thread count is the machine's, which an id must not depend on.
    pub(crate) fn new(workload: Workload, backend: &str, params: Params, all_cores: bool) -> Self {
        let parameters = params.work(workload).into_iter().chain(params.variant());
        let parts = parameters
            .filter(|(name, _)| !(all_cores && name == "threads"))
            .map(|(name, value)| if name == "data" { value } else { format!("{name}={value}") });
        let id = format!("{workload}/{backend}/{}", itertools::join(parts, "/"));
        Self { id, workload, backend: backend.to_owned(), params }
    }

    /// The backend's name, with whatever is special about its settings.
    pub(crate) fn series(&self) -> String {
        let describe = |(name, value): Parameter| if name == "tuning" { value } else { format!("{name}={value}") };
        match itertools::join(self.params.variant().into_iter().map(describe), ", ") {
            variant if variant.is_empty() => self.backend.clone(),
            variant => format!("{} ({variant})", self.backend),
        }
    }
}
