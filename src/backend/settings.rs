//! What a backend answers when it accepts a layout: its library's settings, and its own capabilities.
//!
//! In results, and for backends outside the crate, both are one map of text. Only this file knows
//! which keys of that map mean something.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::text::named_enum;

const CODE: &str = "code";
const NOTE: &str = "note";
const SYNCS_ITSELF: &str = "syncs_itself";
const NO_CHUNKS: &str = "has_no_chunks";
const SHARD_ROWS: &str = "standalone_shard_rows";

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

impl Code {
    pub(crate) fn own_if(is_own: bool) -> Self {
        if is_own { Self::Own } else { Self::Library }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Map", into = "Map")]
pub(crate) struct Settings {
    /// The library's settings, which mean nothing to the harness.
    pub library: Map,
    /// Whose code does the work, if the backend says. A record keeps this apart from the settings.
    pub code: Option<Code>,
    /// What readers of the backend's figures must know.
    pub note: Option<String>,
    /// What the library syncs unasked.
    pub syncs_itself: Option<String>,
    /// Whether the size of a chunk has no effect.
    pub has_no_chunks: bool,
    /// Where the store is a folder of shards that can each be written and read alone, the rows in each.
    pub standalone_shard_rows: Option<u64>,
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
}

impl From<Map> for Settings {
    fn from(mut library: Map) -> Self {
        let has_no_chunks = library.get(NO_CHUNKS).is_some_and(|value| value != "false");
        let standalone_shard_rows = library.get(SHARD_ROWS).and_then(|rows| rows.parse().ok()).filter(|&rows| rows > 0);
        let code = library.get(CODE).and_then(|code| code.parse().ok());
        // A value that says nothing to us stays as it was given.
        library.retain(|key, _| {
            !(key == NO_CHUNKS && has_no_chunks
                || key == SHARD_ROWS && standalone_shard_rows.is_some()
                || key == CODE && code.is_some())
        });
        let [note, syncs_itself] = [NOTE, SYNCS_ITSELF].map(|key| library.remove(key));
        Self { library, code, note, syncs_itself, has_no_chunks, standalone_shard_rows }
    }
}

impl From<Settings> for Map {
    fn from(
        Settings { mut library, code, note, syncs_itself, has_no_chunks, standalone_shard_rows }: Settings,
    ) -> Self {
        let own = [
            (CODE, code.as_ref().map(Code::to_string)),
            (NOTE, note),
            (SYNCS_ITSELF, syncs_itself),
            (NO_CHUNKS, has_no_chunks.then(|| "true".to_owned())),
            (SHARD_ROWS, standalone_shard_rows.map(|rows| rows.to_string())),
        ];
        library.extend(own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        library
    }
}
