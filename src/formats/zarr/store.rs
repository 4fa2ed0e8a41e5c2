//! A Zarr store that is planned in full, as a copy and a translation both are.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::documents::{self, ARRAY_V2, NODE};
use super::tree::value_type_of;
use super::values::Values;
use super::{codecs, metadata};
use crate::base::error::{Context, Error, Result};
use crate::data::tiles::{Geometry, ReadArray};
use crate::data::{Codec, Coding, Dtype, Filter, ValueType};
use crate::formats::tree::changes::NewLayout;
use crate::formats::tree::target::{Target, Transfer, WriteArray};
use crate::formats::tree::{OpenArray, Tree};
use crate::storage::Location;

/// The codecs that `--codec` and `--filter` replace.
const CODING: [&str; 9] = ["blosc", "zstd", "gzip", "zlib", "bz2", "lz4", "lzma", "shuffle", "delta"];
const CHECKSUMS: [&str; 5] = ["crc32c", "crc32", "adler32", "fletcher32", "jenkins_lookup3"];
const SHARDING: &str = "sharding_indexed";

pub(super) fn codec_name(codec: &Value) -> &str {
    codec
        .as_str()
        .or(codec["name"].as_str())
        .or(codec["id"].as_str())
        .unwrap_or_default()
        .trim_start_matches("numcodecs.")
}

/// Whether pcodec can take the values of an array with this document.
fn suits_pcodec(document: &Value) -> bool {
    let is_swapped = document["dtype"].as_str().is_some_and(|name| name.starts_with('>'));
    matches!(value_type_of(document), Some(ValueType::Number(dtype)) if dtype.size() > 1 && !is_swapped)
}

/// Gives an array's document a new layout, and returns the keys that say it. Its other codecs stay.
pub(super) fn lay_out(
    document: &mut Value,
    new: &NewLayout,
    dtype: Option<Dtype>,
    element: usize,
) -> Result<&'static [&'static str]> {
    let is_v2 = document["zarr_format"] == 2;
    let chunk = new.chunk.clone().unwrap_or_default();
    let codec = if new.codec.is_pcodec() && !suits_pcodec(document) { Codec::Zstd(3) } else { new.codec };
    let filter = match dtype {
        _ if new.codec.is_pcodec() => Filter::None,
        Some(dtype) if !dtype.is_float() => new.filter,
        _ if dtype.is_some() || element > 1 => new.filter.without_delta(),
        _ => Filter::None,
    };
    let coding = Coding { codec, filter, element };
    if new.is_recoded && coding.shuffles_bits() && !new.codec.is_blosc() {
        return Err(Error::invalid("Zarr has bitshuffle only inside Blosc; use blosc-lz4 or blosc-zstd"));
    }
    let [delta, shuffle, mut compressor] = metadata::coding_steps(coding, dtype, is_v2);
    let listed = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let stays = |codec: &Value| !new.is_recoded || !CODING.contains(&codec_name(codec));
    if is_v2 {
        if new.shard.is_some() {
            return Err(Error::invalid("version 2 has no shards; add --option zarr.format=3"));
        }
        document["chunks"] = json!(chunk);
        if new.is_recoded {
            let filters: Vec<_> =
                listed(&document["filters"]).into_iter().filter(stays).chain(delta).chain(shuffle).collect();
            document["filters"] = json!((!filters.is_empty()).then_some(filters));
            document["compressor"] = json!(compressor);
        }
        return Ok(&["chunks", "filters", "compressor"]);
    }
    let old = listed(&document["codecs"]);
    let inside = |codec: &Value| {
        if codec_name(codec) == SHARDING { listed(&codec["configuration"]["codecs"]) } else { vec![codec.clone()] }
    };
    let mut codecs: Vec<_> = old.iter().flat_map(inside).filter(stays).collect();
    if new.is_recoded {
        // pcodec takes the place of the codec that turns values into bytes.
        let is_replaced =
            |old: &&mut Value| codec_name(old) == "pcodec" || codec_name(old) == "bytes" && codec.is_pcodec();
        if let Some(old) = codecs.iter_mut().find(is_replaced) {
            *old = compressor.take_if(|_| codec.is_pcodec()).unwrap_or_else(metadata::little_endian);
        }
        let checksums = codecs.iter().rev().take_while(|codec| CHECKSUMS.contains(&codec_name(codec))).count();
        codecs.splice(codecs.len() - checksums..codecs.len() - checksums, shuffle.into_iter().chain(compressor));
        codecs.splice(..0, delta);
    }
    if new.shard.is_some() {
        let mut sharding =
            old.into_iter().find(|codec| codec_name(codec) == SHARDING).unwrap_or_else(metadata::sharding);
        sharding["configuration"]["chunk_shape"] = json!(chunk);
        sharding["configuration"]["codecs"] = codecs.into();
        codecs = vec![sharding];
    }
    document["chunk_grid"] =
        json!({"name": "regular", "configuration": {"chunk_shape": new.shard.as_ref().unwrap_or(&chunk)}});
    document["codecs"] = codecs.into();
    Ok(&["chunk_grid", "codecs"])
}

/// Whether Zarr's backend writes this codec.
pub(super) fn has_codec(codec: Codec) -> bool {
    !matches!(codec, Codec::Lz4 | Codec::Snappy)
}

#[derive(Default)]
pub(super) struct NewStore {
    /// The metadata, each file with its path.
    pub documents: Vec<(String, Vec<u8>)>,
    pub files: Vec<(String, PathBuf)>,
    /// For a translation, the tree that the store must then be read as.
    pub tree: Option<Tree>,
    pub names: Vec<String>,
    pub notes: Vec<String>,
    pub compared: String,
    transfers: Vec<Transfer>,
    sources: Vec<OpenArray>,
}

pub(super) fn node_at(store: &Location, path: &str) -> Location {
    if path.is_empty() { store.clone() } else { store.join(path) }
}

impl NewStore {
    /// Adds the values of the array at `path`, whose new document is this.
    pub(super) fn transfer(
        &mut self,
        path: &str,
        document: &Value,
        geometry: Geometry,
        source: OpenArray,
    ) -> Result<()> {
        codecs::register_faster();
        let new = Values::new(&Location::Local(".".into()), document).context(|| path)?;
        // In version 2, an array with no fill value leaves open what a missing chunk holds.
        let may_skip_fill = !document["fill_value"].is_null() && new.geometry().fill == geometry.fill;
        self.transfers.push(Transfer { may_skip_fill, ..Transfer::new(path, geometry, new.unit) });
        self.sources.push(source);
        Ok(())
    }

    fn values(&self, store: &Location, transfer: usize) -> Result<Values> {
        let node = node_at(store, &self.transfers[transfer].name);
        let document = if node.join(NODE).exists()? { NODE } else { ARRAY_V2 };
        Values::new(&node, &documents::read(&node.join(document))?)
    }
}

impl Target for NewStore {
    fn transfers(&self) -> &[Transfer] {
        &self.transfers
    }

    fn files(&self) -> &[(String, PathBuf)] {
        &self.files
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn create(&self, store: &Location) -> Result<()> {
        self.documents.iter().try_for_each(|(path, text)| {
            let file = store.join(path);
            file.create_parents().and_then(|()| file.write(text)).at(&file)
        })
    }

    fn source(&self, transfer: usize) -> Result<Arc<dyn ReadArray>> {
        self.sources[transfer]()
    }

    fn writer(&self, store: &Location, transfer: usize) -> Result<Box<dyn WriteArray>> {
        Ok(Box::new(self.values(store, transfer)?))
    }

    fn reader(&self, store: &Location, transfer: usize) -> Result<Arc<dyn ReadArray>> {
        Ok(Arc::new(self.values(store, transfer)?))
    }

    fn verify_metadata(&self, store: &Location) -> Result<()> {
        for (path, text) in &self.documents {
            if store.join(path).read().at(&store.join(path))? != *text {
                return Err(Error::failed(format!("wrong metadata: {path} differs from what was written")));
            }
        }
        match self.tree.as_ref().zip(store.local()) {
            Some((tree, folder)) => tree.expect_same_metadata(&super::tree::open(folder, &|_| true)?),
            None => Ok(()),
        }
    }

    fn in_words(&self) -> String {
        self.compared.clone()
    }
}
