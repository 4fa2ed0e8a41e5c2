//! What is measured: a workload, a backend and resolved parameters, under one id.

use serde::{Deserialize, Serialize};

use super::{Parameter, Params};
use crate::backend::Spec;
use crate::data::{Field, LARGEST_CACHE, Requests, USUAL_CACHE};
use crate::storage::Location;
use crate::workload::Workload;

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

    /// What its backend is told.
    pub(crate) fn spec(&self, location: &Location, fields: &[Field], requests: Option<&Requests>) -> Spec {
        // Boxes at random places come back to a chunk only by chance. A cache of many would hold much of a test's data,
        // and little of a real dataset.
        // The same holds for rows in a bucket, since data that fits in a cache would be downloaded once instead.
        let is_large = self.workload.traits().reads_boxes || location.object().is_some();
        let cache = if is_large { USUAL_CACHE } else { LARGEST_CACHE };
        let spec = Spec { grows: self.workload == Workload::Append, ..self.params.spec(location, fields) };
        spec.for_requests_within(requests, cache)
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
