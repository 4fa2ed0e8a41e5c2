//! The arrays in a Zarr store of version 2 or 3 that any program wrote.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use zarrs::array::{
    Array, ArrayBytes, ArrayShardedExt, ArrayShardedReadableExt, ArrayShardedReadableExtCache, ArraySubset,
    CodecOptions, DataType, data_type,
};
use zarrs_filesystem::FilesystemStore;

use crate::base::error::{Error, Result};
use crate::data::Dtype;
use crate::formats::common::bands::{Bands, Ranges};
use crate::formats::foreign::{Contents, ForeignArray, LARGEST_ROW, StoredLayout, row_size};

pub(crate) fn is_zarr(path: &Path) -> bool {
    ["zarr.json", ".zarray", ".zgroup"].iter().any(|name| path.join(name).is_file())
}

fn data_type(dtype: Dtype) -> DataType {
    match dtype {
        Dtype::U8 => data_type::uint8(),
        Dtype::U16 => data_type::uint16(),
        Dtype::U32 => data_type::uint32(),
        Dtype::U64 => data_type::uint64(),
        Dtype::I8 => data_type::int8(),
        Dtype::I16 => data_type::int16(),
        Dtype::I32 => data_type::int32(),
        Dtype::I64 => data_type::int64(),
        Dtype::F16 => data_type::float16(),
        Dtype::F32 => data_type::float32(),
        Dtype::F64 => data_type::float64(),
    }
}

fn array(path: &Path) -> Result<Array<FilesystemStore>> {
    Array::open(Arc::new(FilesystemStore::new(path).map_err(Error::invalid)?), "/").map_err(Error::invalid)
}

fn is_group(path: &Path) -> bool {
    let document = std::fs::read(path.join("zarr.json"))
        .ok()
        .and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
    path.join(".zgroup").is_file() || document.is_some_and(|document| document["node_type"] == "group")
}

/// Takes in the codecs of an array's metadata, in either version, or those of a shard's configuration.
fn add_codecs(layout: &mut StoredLayout, document: &Value) {
    let listed = ["filters", "codecs"].into_iter().filter_map(|key| document[key].as_array()).flatten();
    for codec in listed.chain(document.get("compressor").filter(|compressor| !compressor.is_null())) {
        let name = codec.as_str().or(codec["name"].as_str()).or(codec["id"].as_str()).unwrap_or_default();
        let given = codec.get("configuration").unwrap_or(codec);
        let word = match name.trim_start_matches("numcodecs.") {
            "bytes" => continue,
            "sharding_indexed" => {
                add_codecs(layout, given);
                continue;
            }
            step @ ("crc32c" | "shuffle" | "transpose") => {
                layout.differences.push(format!("the {step} codec"));
                continue;
            }
            // Level 0 is the compressor's default.
            "zstd" => format!("zstd:{}", given["level"].as_u64().filter(|&level| level > 0).unwrap_or(3)),
            "gzip" | "zlib" => format!("gzip:{}", given["level"]),
            "blosc" => format!("blosc-{}:{}", given["cname"].as_str().unwrap_or_default(), given["clevel"]),
            other => other.to_owned(),
        };
        layout.add_codec(&word, word.parse().ok());
    }
}

fn open_one(path: &Path, memory: u64) -> Result<ForeignArray> {
    let array = array(path)?;
    let dtype = Dtype::ALL.iter().copied().find(|&dtype| data_type(dtype) == *array.data_type());
    let dtype =
        dtype.ok_or_else(|| Error::invalid(format!("it holds {}, and not integers or floats", array.data_type())))?;
    let shape = array.shape().to_vec();
    row_size(dtype, &shape)?;
    let chunk = array.chunk_shape(&vec![0; shape.len()]).map_err(Error::invalid)?;
    if chunk.iter().fold(dtype.size() as u64, |size, extent| size.saturating_mul(extent.get())) > 4 * LARGEST_ROW {
        return Err(Error::invalid("its chunks are over the limit of 4 GiB"));
    }
    // In a shard, each inner chunk is decoded on its own.
    let file: Vec<u64> = chunk.iter().map(|extent| extent.get()).collect();
    let chunk: Vec<u64> = array.effective_subchunk_shape().unwrap_or(chunk).iter().map(|extent| extent.get()).collect();
    let mut layout = StoredLayout {
        chunk: Some(chunk.clone()),
        shard: array.is_sharded().then_some(file),
        ..StoredLayout::plain("zarr")
    };
    add_codecs(&mut layout, &serde_json::to_value(array.metadata()).map_err(Error::invalid)?);
    let zarr = Zarr { indexes: ArrayShardedReadableExtCache::new(&array), array };
    let bands = Bands::new(zarr, &shape, &chunk, dtype.size() as u64, memory);
    Ok(ForeignArray { layout: Some(layout), ..ForeignArray::new("a Zarr array", dtype, &shape, bands)? })
}

pub(crate) fn open(path: &Path, member: Option<&str>, memory: u64) -> Result<Contents> {
    if !is_group(path) && member.is_none() {
        return open_one(path, memory).map(Contents::Array);
    }
    let nodes = walkdir::WalkDir::new(path)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| is_zarr(entry.path()));
    let arrays = nodes.flatten().filter(|node| !is_group(node.path())).map(|node| {
        let name = node.path().strip_prefix(path).unwrap_or(node.path()).to_string_lossy().into_owned();
        (name, array(node.path()).map(|array| array.shape().to_vec()).unwrap_or_default())
    });
    let root = path.to_owned();
    Ok(Contents::Members(arrays.collect(), Box::new(move |name| open_one(&root.join(name), memory))))
}

struct Zarr {
    array: Array<FilesystemStore>,
    /// Those of its shards, which would otherwise be read again for each range.
    indexes: ArrayShardedReadableExtCache,
}

impl Ranges for Zarr {
    fn read(&mut self, rows: Range<u64>) -> Result<Vec<u8>> {
        let ranges: Vec<_> =
            std::iter::once(rows).chain(self.array.shape()[1..].iter().map(|&extent| 0..extent)).collect();
        let (subset, options) = (ArraySubset::new_with_ranges(&ranges), CodecOptions::default());
        let decoded = self.array.retrieve_array_subset_sharded_opt::<ArrayBytes>(&self.indexes, &subset, &options);
        Ok(decoded.map_err(Error::invalid)?.into_fixed().map_err(Error::invalid)?.into_owned())
    }

    fn release(&mut self) {
        self.indexes.clear();
    }
}
