//! The values of any array, for a whole conversion.

use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde_json::{Value, json};
use zarrs::array::{
    Array, ArrayBytes, ArrayBytesOffsets, ArrayCreateError, ArrayShardedExt, ArraySubset, CodecOptions,
};
use zarrs::storage::{ReadableWritableStorage, ReadableWritableStorageTraits};

use super::{codecs, objects, served};
use crate::base::error::{Context, Error, Result};
use crate::data::ValueType;
use crate::data::tiles::{self, Geometry, ReadArray};
use crate::formats::foreign::LARGEST_ROW;
use crate::formats::tree::target::WriteArray;
use crate::storage::Location;

/// A shard of up to this many bytes is read whole, and a larger one chunk by chunk.
const SMALL_SHARD: u64 = 8 << 20;

/// The bytes of a NumPy type that zarrs lacks and that has a fixed size: padded bytes, or a structure.
fn opaque_size(data_type: &Value) -> Option<usize> {
    fn size(numpy: &Value) -> Option<usize> {
        let Some(members) = numpy.as_array() else {
            let typestr = numpy.as_str()?;
            return typestr
                .strip_prefix("|V")
                .map_or_else(|| ValueType::from_typestr(typestr)?.size(), |size| size.parse().ok());
        };
        let count =
            |shape: &Value| shape.as_array().into_iter().flatten().filter_map(Value::as_u64).product::<u64>() as usize;
        members.iter().map(|member| Some(size(&member[1])? * count(&member[2]))).sum()
    }
    let configuration = &data_type["configuration"];
    match data_type["name"].as_str() {
        Some("null_terminated_bytes" | "raw_bytes") => configuration["length_bytes"].as_u64().map(|size| size as usize),
        Some("structured" | "struct") => {
            let of_member = |member: &Value| {
                let own = member.get(1).unwrap_or(&member["data_type"]);
                opaque_size(own).or_else(|| super::tree::value_type(own)?.size())
            };
            configuration["fields"].as_array()?.iter().map(of_member).sum()
        }
        _ => size(data_type)
            .filter(|_| data_type.is_array() || data_type.as_str().is_some_and(|name| name.contains(['S', 'V']))),
    }
}

/// zarr-python leaves out the default level of numcodecs' compressors, and zarrs asks for one.
fn add_levels(holder: &mut Value) {
    for codec in holder.get_mut("codecs").and_then(Value::as_array_mut).into_iter().flatten() {
        let has_level = matches!(codec["name"].as_str(), Some("numcodecs.bz2" | "numcodecs.zlib"));
        match codec.get_mut("configuration") {
            Some(Value::Object(given)) if has_level => drop(given.entry("level").or_insert(1.into())),
            Some(inner) => add_levels(inner),
            None => {}
        }
    }
}

/// The array of this document in the root of `store`. It also has its fill value, if its type is one that zarrs lacks.
pub(super) fn array<S: ?Sized>(store: Arc<S>, document: &Value) -> Result<(Array<S>, Option<Vec<u8>>)> {
    codecs::register_missing();
    let (document, fill) = for_zarrs(document);
    match Array::new_with_metadata(store, "/", serde_json::from_value(document).map_err(Error::invalid)?) {
        Err(ArrayCreateError::CodecsCreateError(cause)) => Err(Error::invalid(format!(
            "{cause}; copy the array with zarr-python, compressed with zstd, Blosc, LZ4, gzip, zlib, bz2 or pcodec"
        ))),
        array => Ok((array.map_err(Error::invalid)?, fill)),
    }
}

/// The document that zarrs is given. It needs no attributes, and moves types that it lacks as plain bytes.
fn for_zarrs(document: &Value) -> (Value, Option<Vec<u8>>) {
    let mut document = document.clone();
    add_levels(&mut document);
    if let Some(members) = document.as_object_mut() {
        members.remove("attributes");
    }
    let is_v2 = document["zarr_format"] == 2;
    let key = if is_v2 { "dtype" } else { "data_type" };
    // In version 2 it lacks times, which are their counts.
    if let Some(order) =
        document["dtype"].as_str().filter(|name| name.to_lowercase().contains("m8")).and_then(|name| name.get(..1))
    {
        document["dtype"] = format!("{order}i8").into();
        if document["fill_value"] == "NaT" {
            document["fill_value"] = i64::MIN.into();
        }
    }
    let Some(size) = opaque_size(&document[key]) else { return (document, None) };
    let mut fill =
        document["fill_value"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
    fill.resize(size, 0);
    document[key] = json!(if is_v2 { format!("|V{size}") } else { format!("r{}", 8 * size) });
    document["fill_value"] = if is_v2 { BASE64_STANDARD.encode(&fill).into() } else { json!(fill) };
    (document, Some(fill))
}

pub(super) struct Values {
    array: Array<dyn ReadableWritableStorageTraits>,
    geometry: Geometry,
    /// The shape of what one file holds: a chunk, or a shard.
    pub unit: Vec<u64>,
}

impl Values {
    /// The array in the folder `node`, by this document of it.
    pub(super) fn new(node: &Location, document: &Value) -> Result<Self> {
        if document["chunk_grid"]["name"].as_str().is_some_and(|grid| grid != "regular") {
            return Err(Error::unsupported("its chunks differ in their shapes"));
        }
        let store: ReadableWritableStorage = match node {
            Location::S3(root) => objects::store(root, true)?,
            Location::Local(path) => served::chunks_in(path)?,
        };
        let (array, fill) = array(store, document)?;
        let sides = |shape: &[std::num::NonZeroU64]| shape.iter().map(|side| side.get()).collect_vec();
        let unit = sides(&array.chunk_shape(&vec![0; array.dimensionality()]).map_err(Error::invalid)?);
        let mut geometry = Geometry::new(array.shape().to_vec(), Some(unit.clone()), array.data_type().fixed_size());
        if unit.iter().fold(geometry.fill.len() as u64, |size, &side| size.saturating_mul(side)) > 64 * LARGEST_ROW {
            return Err(Error::invalid("its chunks are over the limit of 64 GiB"));
        }
        if let Some(chunk) = array.effective_subchunk_shape() {
            geometry.tile = geometry.grown(&sides(&chunk), &unit, SMALL_SHARD);
        }
        geometry.fill = fill.unwrap_or_else(|| array.fill_value().as_ne_bytes().to_vec());
        if geometry.size.is_none() {
            let value = std::mem::take(&mut geometry.fill);
            tiles::push_varying(&mut geometry.fill, &value);
        }
        Ok(Self { array, geometry, unit })
    }

    fn indices(&self, ranges: &[Range<u64>]) -> Vec<u64> {
        ranges.iter().zip(&self.unit).map(|(range, side)| range.start / side).collect()
    }
}

impl ReadArray for Values {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Option<Vec<u8>>> {
        let indices = self.indices(ranges);
        let as_values = |decoded: ArrayBytes| match decoded {
            ArrayBytes::Variable(decoded) => {
                let mut values = Vec::new();
                decoded
                    .offsets()
                    .windows(2)
                    .for_each(|ends| tiles::push_varying(&mut values, &decoded.bytes()[ends[0]..ends[1]]));
                Ok(values)
            }
            fixed => Ok(fixed.into_fixed().map_err(Error::invalid)?.into_owned()),
        };
        let place = || format!("the chunk {}", self.array.chunk_key(&indices).as_str());
        if self.geometry.tile != self.unit {
            return as_values(self.array.retrieve_array_subset(&ArraySubset::new_with_ranges(ranges)).context(place)?)
                .map(Some);
        }
        let Some(decoded) = self.array.retrieve_chunk_if_exists(&indices).context(place)? else { return Ok(None) };
        let chunk = indices.iter().zip(&self.unit).map(|(index, side)| index * side..(index + 1) * side).collect_vec();
        tiles::part_of(&self.geometry, &chunk, as_values(decoded)?, ranges)
    }
}

impl WriteArray for Values {
    fn write(&self, ranges: &[Range<u64>], values: Vec<u8>) -> Result<()> {
        let decoded = if self.geometry.size.is_some() {
            ArrayBytes::from(values)
        } else {
            let ends = tiles::each_varying(&values).scan(0, |end, value| {
                *end += value.len();
                Some(*end)
            });
            let offsets = ArrayBytesOffsets::new([0].into_iter().chain(ends).collect_vec()).map_err(Error::failed)?;
            ArrayBytes::new_vlen(tiles::each_varying(&values).collect_vec().concat(), offsets).map_err(Error::failed)?
        };
        // The caller has left out what may be left out.
        let options = CodecOptions::default().with_store_empty_chunks(true);
        self.array.store_chunk_opt(&self.indices(ranges), decoded, &options).map_err(Error::failed)
    }
}
