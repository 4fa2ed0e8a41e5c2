//! How an array is cut up and coded. Cases, advice and backends all speak of it in this one form.

use serde::{Deserialize, Serialize};

use crate::data::{Codec, Filter};

/// In results, its fields have the names of their options.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Layout {
    /// Full shapes of the chunked field, rows first.
    pub chunk: Vec<u64>,
    pub shard: Option<Vec<u64>>,
    /// Whether there are no chunks. `chunk` is then the whole shape.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub contiguous: bool,
    pub codec: Codec,
    #[serde(skip_serializing_if = "Filter::is_none")]
    pub filter: Filter,
}

impl Layout {
    /// Uncompressed chunks of this shape.
    pub(crate) fn chunked(chunk: Vec<u64>) -> Self {
        Self { chunk, ..Self::default() }
    }

    /// The same layout for a smaller array of this shape.
    pub(crate) fn capped(&self, whole: &[u64]) -> Self {
        let cap = |shape: &Vec<u64>| shape.iter().zip(whole).map(|(side, extent)| *side.min(extent)).collect();
        Self { chunk: cap(&self.chunk), shard: self.shard.as_ref().map(cap), ..*self }
    }

    /// Whether elements are stored as they are, with no codec and no filter.
    pub(crate) fn is_plain(&self) -> bool {
        self.codec == Codec::None && self.filter.is_none()
    }

    /// The shape of what a library writes in one piece: a shard, or else a chunk.
    pub(crate) fn outer_shape(&self) -> &[u64] {
        self.shard.as_ref().unwrap_or(&self.chunk)
    }
}
