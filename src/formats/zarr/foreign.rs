//! The arrays in a Zarr store of version 2 or 3 that any program wrote.

use std::fs::DirEntry;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;
use zarrs::array::{
    Array, ArrayBytes, ArrayShardedExt, ArrayShardedReadableExt, ArrayShardedReadableExtCache, ArraySubset,
    CodecOptions, data_type,
};
use zarrs::storage::ReadableWritableStorageTraits;

use super::documents::{self, ARRAY_V2, GROUP_V2, NODE};
use super::store::codec_name;
use super::{meaning, ome, served, tree, values};
use crate::base::error::{Error, Result};
use crate::data::{Attributes, Dtype, Field, Filter, Meaning, ValueType, Variable};
use crate::formats::common::bands::{Bands, Boxes};
use crate::formats::common::blocks::Blocks;
use crate::formats::container::Container;
use crate::formats::foreign::{Contents, ForeignArray, LARGEST_ROW, Room, StoredLayout, row_size};
use crate::storage::{Location, stand_in_folder};

const KIND: &str = "a Zarr array";

pub(crate) fn is_zarr(path: &Path) -> bool {
    ["zarr.json", ".zarray", ".zgroup"].iter().any(|name| path.join(name).is_file())
}

fn stored_document(path: &Path) -> Result<Value> {
    documents::read(&Location::Local(path.join(if path.join(NODE).is_file() { NODE } else { ARRAY_V2 })))
}

/// The document of the array in this folder. An old `NestedDirectoryStore` does not say that its chunks are in folders.
pub(super) fn document_of(path: &Path) -> Result<Value> {
    let mut document = stored_document(path)?;
    let is_chunks =
        |entry: DirEntry| entry.file_name().to_string_lossy().parse::<u64>().is_ok() && entry.path().is_dir();
    if document["zarr_format"] == 2 && path.read_dir()?.flatten().take(8).any(is_chunks) {
        document["dimension_separator"] = "/".into();
    }
    Ok(document)
}

fn array(path: &Path, document: &Value) -> Result<Array<dyn ReadableWritableStorageTraits>> {
    values::array(served::chunks_in(path)?, document).map(|(array, _)| array)
}

/// What the user should know where an array's chunks are not what its metadata leads one to expect.
fn oddities(path: &Path, document: &Value) -> Result<Vec<String>> {
    let is_chunk =
        |entry: DirEntry| entry.file_name() != NODE && !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_text = tree::value_type_of(document) == Some(ValueType::Text);
    let all = [
        (
            *document != stored_document(path)?,
            "its chunks are read from nested folders, though its .zarray names no such separator",
        ),
        (
            stand_in_folder(path).is_none() && !path.read_dir()?.flatten().any(is_chunk),
            "it has no chunks, so every value is its fill value",
        ),
        (
            is_text && document["fill_value"].is_u64(),
            "its fill value is a number, so any text that was never written is read as empty",
        ),
    ];
    Ok(all.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect())
}

pub(crate) fn is_group(path: &Path) -> bool {
    path.join(GROUP_V2).is_file() || stored_document(path).is_ok_and(|document| document["node_type"] == "group")
}

/// Takes in the codecs of an array's metadata, in either version, or those of a shard's configuration.
fn add_codecs(layout: &mut StoredLayout, document: &Value) {
    let listed = ["filters", "codecs"].into_iter().filter_map(|key| document[key].as_array()).flatten();
    for codec in listed.chain(document.get("compressor").filter(|compressor| !compressor.is_null())) {
        let given = codec.get("configuration").unwrap_or(codec);
        let word = match codec_name(codec) {
            "bytes" | "vlen-bytes" | "vlen-utf8" => continue,
            "sharding_indexed" => {
                add_codecs(layout, given);
                continue;
            }
            step @ ("shuffle" | "delta") => {
                layout.add_filter(if step == "delta" { Filter::Delta } else { Filter::Shuffle });
                continue;
            }
            step @ ("crc32c" | "transpose") => {
                layout.differences.push(format!("the {step} codec"));
                continue;
            }
            // Level 0 is the compressor's default.
            "zstd" => format!("zstd:{}", given["level"].as_u64().filter(|&level| level > 0).unwrap_or(3)),
            "pcodec" => format!("pcodec:{}", given["level"].as_u64().unwrap_or(8)),
            "gzip" | "zlib" => format!("gzip:{}", given["level"]),
            "blosc" => format!("blosc-{}:{}", given["cname"].as_str().unwrap_or_default(), given["clevel"]),
            other => other.to_owned(),
        };
        if given["shuffle"] == "bitshuffle" || given["shuffle"] == 2 {
            layout.add_filter(Filter::BitShuffle);
        }
        layout.add_codec(&word, word.parse().ok());
    }
}

pub(super) fn layout_of(document: &Value) -> StoredLayout {
    let shape = |holder: &Value| serde_json::from_value::<Vec<u64>>(holder.clone()).ok();
    let file = shape(document.get("chunks").unwrap_or(&document["chunk_grid"]["configuration"]["chunk_shape"]));
    let sharding =
        document["codecs"].as_array().into_iter().flatten().find(|codec| codec_name(codec) == "sharding_indexed");
    let inner = sharding.and_then(|codec| shape(&codec["configuration"]["chunk_shape"]));
    let mut layout = StoredLayout {
        shard: file.clone().filter(|_| inner.is_some()),
        chunk: inner.or(file),
        ..StoredLayout::plain("zarr")
    };
    add_codecs(&mut layout, document);
    layout
}

/// What the values of an array are, if each is one number.
fn numbers_of(document: &Value) -> Result<(Dtype, ValueType)> {
    let values = tree::value_type_of(document);
    let Some(((dtype, None), values)) = values.as_ref().and_then(ValueType::numbers).zip(values) else {
        let stored = document.get("dtype").unwrap_or(&document["data_type"]);
        return Err(Error::invalid(format!(
            "it holds {}, and not integers or floats",
            stored.get("name").unwrap_or(stored)
        )));
    };
    Ok((dtype, values))
}

/// With `squeezes`, leading axes of length 1 are left out while more than two remain. Their number is returned too.
pub(super) fn open_one(path: &Path, squeezes: bool, room: &Room) -> Result<(ForeignArray, usize)> {
    let document = document_of(path)?;
    let notes = oddities(path, &document)?;
    if tree::value_type_of(&document).is_some_and(|values| matches!(values.numbers(), Some((_, Some(_))))) {
        return Ok((ForeignArray { kind: KIND, notes, ..tree::open(path, &|_| true)?.array(Field::IMAGE, room)? }, 0));
    }
    let array = array(path, &document)?;
    let (is_text, rank) = (*array.data_type() == data_type::string(), array.dimensionality());
    let varies = rank == 1 && (is_text || *array.data_type() == data_type::bytes());
    let (dtype, values) = if varies { (Dtype::U8, ValueType::Number(Dtype::U8)) } else { numbers_of(&document)? };
    let skipped =
        array.shape().iter().take(rank.saturating_sub(2)).take_while(|&&extent| squeezes && extent == 1).count();
    let shape = array.shape()[skipped..].to_vec();
    row_size(dtype, &shape)?;
    let chunk = array.chunk_shape(&vec![0; rank]).map_err(Error::invalid)?;
    if chunk.iter().fold(dtype.size() as u64, |size, extent| size.saturating_mul(extent.get())) > 4 * LARGEST_ROW {
        return Err(Error::invalid("its chunks are over the limit of 4 GiB"));
    }
    // In a shard, each inner chunk is decoded on its own.
    let [file, chunk] = [chunk.clone(), array.effective_subchunk_shape().unwrap_or(chunk)]
        .map(|shape| shape[skipped..].iter().map(|extent| extent.get()).collect::<Vec<u64>>());
    let layout =
        StoredLayout { chunk: Some(chunk.clone()), shard: array.is_sharded().then_some(file), ..layout_of(&document) };
    let zarr = Zarr { indexes: ArrayShardedReadableExtCache::new(&array), array, skipped };
    let array = if varies {
        let source = Blocks::new(shape[0], chunk[0], move |rows| zarr.values(rows));
        ForeignArray::of_varying(KIND, is_text.then(|| Field::text(Field::IMAGE)), shape[0], source)
    } else {
        ForeignArray::new(KIND, dtype, &shape, Bands::new(zarr, dtype, &shape, &chunk, room))
    }?;
    Ok((ForeignArray { layout: Some(layout), notes, ..array }.holding(values)?, skipped))
}

/// `None` if the folder is no array or group.
pub(crate) fn open_store(folder: &Path, member: Option<&str>, room: &Room) -> Result<Option<Contents>> {
    is_zarr(folder).then(|| open(folder, member, room)).transpose()
}

/// `member` matters only if it names an OME-Zarr image.
fn open(path: &Path, member: Option<&str>, room: &Room) -> Result<Contents> {
    if !is_group(path) && member.is_none() {
        let (mut array, _) = open_one(path, false, room)?;
        let mut meaning = Meaning::of(meaning::variable(&Location::Local(path.to_owned()), Some(array.dtype))?);
        meaning.tidy();
        array.notes.extend(
            meaning.row_dimension().map(|_| "its coordinates are read only if it is named as GROUP:NAME".to_owned()),
        );
        return Ok(ForeignArray { meaning, ..array }.into());
    }
    let group = path.join(member.unwrap_or_default().trim_matches('/'));
    let image = is_group(&group).then(|| ome::open(&group, room)).transpose()?.flatten();
    Ok(image.map_or_else(|| Contents::Members(Box::new(Group(path.to_owned()))), Contents::from))
}

pub(super) struct Group(pub PathBuf);

impl Container for Group {
    fn names(&self) -> Result<Vec<String>> {
        let nodes = walkdir::WalkDir::new(&self.0).min_depth(1).sort_by_file_name().into_iter();
        let arrays = nodes.filter_entry(|entry| is_zarr(entry.path())).flatten().filter(|node| !is_group(node.path()));
        let name = |node: &Path| node.strip_prefix(&self.0).unwrap_or(node).to_string_lossy().into_owned();
        Ok(arrays.map(|node| name(node.path())).collect())
    }

    fn shape(&self, name: &str) -> Option<Vec<u64>> {
        let node = self.0.join(name);
        [NODE, ARRAY_V2].iter().find(|file| node.join(file).is_file())?;
        let document = stored_document(&node).unwrap_or_default();
        (document["node_type"] != "group")
            .then(|| serde_json::from_value(document["shape"].clone()).unwrap_or_default())
    }

    fn array(&self, name: &str, room: &Room) -> Result<ForeignArray> {
        open_one(&self.0.join(name), false, room).map(|(array, _)| array)
    }

    fn values(&self, name: &str) -> Result<(Dtype, Vec<u8>)> {
        let document = document_of(&self.0.join(name))?;
        let (dtype, _) = numbers_of(&document)?;
        let array = array(&self.0.join(name), &document)?;
        let decoded = array.retrieve_array_subset::<ArrayBytes>(&array.subset_all()).map_err(Error::invalid)?;
        Ok((dtype, decoded.into_fixed().map_err(Error::invalid)?.into_owned()))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let node = self.0.join(name);
        let numbers = numbers_of(&stored_document(&node)?).ok();
        let mut variable = meaning::variable(&Location::Local(node), numbers.as_ref().map(|(dtype, _)| *dtype))?;
        // A coordinate is only numbers, so its attributes have to say what they count.
        if let Some((_, values)) =
            numbers.filter(|_| variable.dimensions == [crate::formats::container::last_part(name)])
        {
            variable.describe(&values);
        }
        Ok(variable)
    }

    fn attributes(&self) -> Result<Attributes> {
        let mut attributes = meaning::attributes_at(&Location::Local(self.0.clone()))?;
        // These list arrays that a store of ours would not have.
        attributes.retain(|name, _| !["ome", "multiscales", "_zarrs"].contains(&name.as_str()));
        Ok(meaning::from_json(&attributes))
    }
}

struct Zarr {
    array: Array<dyn ReadableWritableStorageTraits>,
    /// The leading axes that are left out.
    skipped: usize,
    /// Those of its shards, which would otherwise be read again for each box.
    indexes: ArrayShardedReadableExtCache,
}

impl Zarr {
    fn decode(&self, ranges: &[Range<u64>]) -> Result<ArrayBytes<'static>> {
        let ranges: Vec<_> = std::iter::repeat_n(0..1, self.skipped).chain(ranges.iter().cloned()).collect();
        let (subset, options) = (ArraySubset::new_with_ranges(&ranges), CodecOptions::default());
        self.array.retrieve_array_subset_sharded_opt(&self.indexes, &subset, &options).map_err(Error::invalid)
    }

    /// Rows of text or bytes.
    fn values(&self, rows: Range<u64>) -> Result<Vec<Vec<u8>>> {
        let values = self.decode(std::slice::from_ref(&rows))?.into_variable().map_err(Error::invalid)?;
        Ok(values.offsets().windows(2).map(|row| values.bytes()[row[0]..row[1]].to_vec()).collect())
    }
}

impl Boxes for Zarr {
    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        Ok(self.decode(ranges)?.into_fixed().map_err(Error::invalid)?.into_owned())
    }

    fn release(&mut self) {
        self.indexes.clear();
    }
}
