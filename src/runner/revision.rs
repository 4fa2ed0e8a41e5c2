//! The changes since release 1 to what a case's figures mean. Each raises the revision of the cases
//! that it touches, so that nobody takes it for a change in speed. docs/results.md lists them.

use std::collections::BTreeMap;

use crate::data::Codec;
use crate::model::Case;
use crate::model::record::Revision;

/// The revision at which this build measures `case`, whose backend has resolved `settings`.
pub(super) fn of(case: &Case, settings: &BTreeMap<String, String>) -> Revision {
    let is_set = |key: &str| settings.get(key).is_some_and(|value| value == "true");
    let compresses_in_rust = match case.backend.as_str() {
        "zarr" | "webdataset" | "tfrecord" => true,
        "hdf5" => is_set("direct_chunks"),
        _ => false,
    };
    let changes = [
        // A trial lasts from the first worker's start to the last one's end.
        case.params.processes() > 1,
        // gzip is zlib's, and no longer zlib-rs's.
        matches!(case.params.codec, Codec::Gzip(_)) && compresses_in_rust,
    ];
    Revision(1 + changes.into_iter().map(u32::from).sum::<u32>())
}
