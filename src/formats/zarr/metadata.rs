//! The metadata documents of a Zarr store, in version 3 or 2.

use serde_json::{Value, json};
use zarrs::array::ArrayMetadata;
use zarrs::group::GroupMetadata;

use super::Config;
use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::data::{Codec, Coding, Dtype, Field};

/// The shard as Zarr needs it, in whole chunks. One that was capped at the array's edge is
/// rounded up past it. `None` if there are no shards or chunks do not divide them.
pub(super) fn shard_shape(spec: &Spec, field: &Field) -> Option<Vec<u64>> {
    let extents = spec.shard(field)?.into_iter().zip(spec.chunk(field)).zip(field.shape_of(spec.rows));
    extents
        .map(|((shard, chunk), array)| (shard == array || shard % chunk == 0).then(|| shard.next_multiple_of(chunk)))
        .collect()
}

pub(super) fn group(config: &Config) -> Result<GroupMetadata> {
    let document = if config.v2 { json!({"zarr_format": 2}) } else { json!({"zarr_format": 3, "node_type": "group"}) };
    serde_json::from_value(document).context(|| "the group's metadata")
}

pub(super) fn array(spec: &Spec, config: &Config, field: &Field) -> Result<ArrayMetadata> {
    let document = if config.v2 { v2(spec, config, field) } else { v3(spec, config, field) };
    serde_json::from_value(document).context(|| format!("the metadata of {field}"))
}

/// The compressor's name and configuration, which the two versions spell almost alike.
fn compressor(coding: Coding, v2: bool) -> Option<(&'static str, Value)> {
    let blosc = |name: &str, level: u8| {
        let mut configuration =
            json!({"cname": name, "clevel": level, "blocksize": 0, "shuffle": 1 + u8::from(coding.shuffles_bits())});
        if !v2 {
            configuration["shuffle"] = json!(if coding.shuffles_bits() { "bitshuffle" } else { "shuffle" });
            configuration["typesize"] = json!(coding.element);
        }
        Some(("blosc", configuration))
    };
    match coding.codec {
        Codec::None | Codec::Lz4 | Codec::Snappy => None,
        Codec::Zstd(level) if v2 => Some(("zstd", json!({"level": level}))),
        Codec::Zstd(level) => Some(("zstd", json!({"level": level, "checksum": false}))),
        Codec::Gzip(level) => Some(("gzip", json!({"level": level}))),
        Codec::BloscZstd(level) => blosc("zstd", level),
        Codec::BloscLz4(level) => blosc("lz4", level),
    }
}

/// The delta filter and the shuffle filter, where each is used, under the names and with the configurations of numcodecs.
fn filters(coding: Coding, field: &Field) -> [Option<(&'static str, Value)>; 2] {
    [
        field.dtype().filter(|_| coding.filter.has_delta()).map(|dtype| ("delta", json!({"dtype": dtype.typestr()}))),
        coding.shuffles().then(|| ("shuffle", json!({"elementsize": coding.element}))),
    ]
}

fn v3(spec: &Spec, config: &Config, field: &Field) -> Value {
    let plain = json!({"name": "bytes", "configuration": {"endian": "little"}});
    let (data_type, fill_value, serializer) = match field.dtype() {
        Some(dtype) => (dtype.numpy_name(), json!(0), plain.clone()),
        None => ("variable_length_bytes".to_owned(), json!(""), json!({"name": "vlen-bytes", "configuration": {}})),
    };
    let codec = |prefix: &str, (name, values): (&str, Value)| json!({"name": format!("{prefix}{name}"), "configuration": values});
    let [delta, shuffle] = filters(spec.coding(field), field).map(|filter| Some(codec("numcodecs.", filter?)));
    let compressor = compressor(spec.coding(field), false).map(|compressor| codec("", compressor));
    let mut codecs: Vec<_> = [delta, Some(serializer), shuffle, compressor].into_iter().flatten().collect();
    let shard = shard_shape(spec, field);
    if shard.is_some() {
        codecs = vec![json!({"name": "sharding_indexed", "configuration": {
            "chunk_shape": spec.chunk(field),
            "codecs": codecs,
            "index_codecs": [plain, {"name": "crc32c"}],
            "index_location": "end",
        }})];
    }
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": field.shape_of(spec.rows),
        "data_type": data_type,
        "fill_value": fill_value,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard.unwrap_or_else(|| spec.chunk(field))}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": config.separator}},
        "codecs": codecs,
    })
}

fn v2(spec: &Spec, config: &Config, field: &Field) -> Value {
    let codec = |(name, mut configuration): (&str, Value)| {
        configuration["id"] = json!(name);
        configuration
    };
    let serializer = field.dtype().is_none().then(|| ("vlen-bytes", json!({})));
    let filters: Vec<_> =
        filters(spec.coding(field), field).into_iter().flatten().chain(serializer).map(codec).collect();
    json!({
        "zarr_format": 2,
        "shape": field.shape_of(spec.rows),
        "chunks": spec.chunk(field),
        "dtype": field.dtype().map_or_else(|| "|O".to_owned(), Dtype::typestr),
        "fill_value": field.dtype().map(|_| 0),
        "order": "C",
        "compressor": compressor(spec.coding(field), true).map(codec),
        "filters": (!filters.is_empty()).then_some(filters),
        "dimension_separator": config.separator,
    })
}
