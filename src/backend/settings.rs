//! What a backend answers when it accepts a layout: its library's settings, and what the harness must know of the case.
//!
//! In results, in Python and in [`ArrayBackend::check`](super::ArrayBackend::check), both are one map of text. Only this
//! file knows which keys of that map mean something.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::refuse;
use crate::base::error::Result;
use crate::base::text::named_enum;
use crate::data::Requests;

const CODE: &str = "code";
const NOTE: &str = "note";
const SYNCS_ITSELF: &str = "syncs_itself";
const NO_CHUNKS: &str = "has_no_chunks";
const SHARD_ROWS: &str = "standalone_shard_rows";
const ALTERNATIVE: &str = "has_alternative";
const CANNOT_SEEK: &str = "cannot_seek";

type Map = BTreeMap<String, String>;

named_enum! {
    /// Whose code does the timed work.
    pub(crate) enum Code as "code" {
        /// The format's library, through its usual calls. Whoever adopts the format gets this figure.
        Library = "library",
        /// Ours, round the library or in place of one.
        Own = "own",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Map", into = "Map")]
pub(crate) struct Settings {
    /// The library's settings, which mean nothing to the harness.
    pub library: Map,
    /// Whether our own code does the timed work, round the format's library or in place of one.
    pub is_own_code: bool,
    /// What readers of the backend's figures must know.
    pub note: Option<String>,
    /// What the library syncs unasked.
    pub syncs_itself: Option<String>,
    /// Whether the size of a chunk has no effect.
    pub has_no_chunks: bool,
    /// Where the store is a folder of shards that can each be written and read alone, the rows in each.
    pub standalone_shard_rows: Option<u64>,
    /// Whether it has a second way to do this case, which is faster on some storage and slower on other: a memory
    /// map for reads, or direct I/O for writes. The worker then times both, and sets [`Spec::takes_alternative`](super::Spec).
    pub has_alternative: bool,
    /// Why the store gives its rows only in order, if that is so.
    pub cannot_seek: Option<String>,
}

impl Settings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.library.get(key).map(String::as_str)
    }

    /// Whether the library's setting `key` is on.
    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    pub(crate) fn code(&self) -> Code {
        if self.is_own_code { Code::Own } else { Code::Library }
    }

    /// What a record keeps. It has the code under a key of its own.
    pub(crate) fn for_record(self) -> Self {
        Self { is_own_code: false, has_alternative: false, cannot_seek: None, ..self }
    }

    /// Refuses requests for any rows, if the store gives them only in order.
    pub(crate) fn check_requests(&self, requests: &Requests) -> Result<()> {
        let seeks = matches!(requests, Requests::Rows(_) | Requests::Regions(_));
        self.cannot_seek.iter().try_for_each(|reason| refuse(seeks, || format!("{reason}; try approx-shuffle")))
    }
}

/// Takes `key` out of the map if its value can be read. Any other value stays as the backend gave it.
fn take<T>(map: &mut Map, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    read(map.get(key)?).inspect(|_| drop(map.remove(key)))
}

impl From<Map> for Settings {
    fn from(mut map: Map) -> Self {
        let is_set = |value: &str| (value != "false").then_some(());
        Self {
            is_own_code: take(&mut map, CODE, |code| code.parse().ok()) == Some(Code::Own),
            note: map.remove(NOTE),
            syncs_itself: map.remove(SYNCS_ITSELF),
            has_no_chunks: take(&mut map, NO_CHUNKS, is_set).is_some(),
            standalone_shard_rows: take(&mut map, SHARD_ROWS, |rows| rows.parse().ok().filter(|&rows| rows > 0)),
            has_alternative: take(&mut map, ALTERNATIVE, is_set).is_some(),
            cannot_seek: map.remove(CANNOT_SEEK),
            library: map,
        }
    }
}

impl From<Settings> for Map {
    fn from(settings: Settings) -> Self {
        let flag = |is_set: bool| is_set.then(|| "true".to_owned());
        let of_harness = [
            (CODE, settings.is_own_code.then(|| Code::Own.to_string())),
            (NOTE, settings.note),
            (SYNCS_ITSELF, settings.syncs_itself),
            (NO_CHUNKS, flag(settings.has_no_chunks)),
            (SHARD_ROWS, settings.standalone_shard_rows.map(|rows| rows.to_string())),
            (ALTERNATIVE, flag(settings.has_alternative)),
            (CANNOT_SEEK, settings.cannot_seek),
        ];
        let of_harness = of_harness.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        settings.library.into_iter().chain(of_harness).collect()
    }
}
