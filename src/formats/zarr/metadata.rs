//! The metadata documents of a Zarr store, in version 3 or 2.

use serde_json::{Value, json};
use zarrs::array::ArrayMetadata;
use zarrs::group::GroupMetadata;

use super::Config;
use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::data::{Codec, Coding, Dtype, Field, ValueType};
use crate::formats::tree::changes::NewLayout;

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
    let coding = spec.coding(field);
    let mut document = uncoded(field.value_type().as_ref(), &field.shape_of(spec.rows), config.v2);
    let new = NewLayout {
        chunk: Some(spec.chunk(field)),
        shard: shard_shape(spec, field),
        codec: coding.codec,
        filter: coding.filter,
        is_recoded: true,
        is_changed: true,
    };
    super::store::lay_out(&mut document, &new, field.dtype(), coding.element)?;
    if config.v2 {
        document["dimension_separator"] = config.separator.into();
        // zarrs has no times in version 2, so they are their counts until the store gets its meaning.
        if field.holds().and_then(ValueType::cf_units).is_some() {
            document["dtype"] = Dtype::I64.typestr().into();
        }
    } else {
        document["chunk_key_encoding"]["configuration"]["separator"] = config.separator.into();
    }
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
        Codec::Pcodec(level) => Some((if v2 { "pcodec" } else { "numcodecs.pcodec" }, json!({"level": level}))),
    }
}

/// The delta filter, the shuffle filter and the compressor, where each is used. The filters are those of numcodecs.
pub(super) fn coding_steps(coding: Coding, dtype: Option<Dtype>, is_v2: bool) -> [Option<Value>; 3] {
    let delta = dtype.filter(|_| coding.filter.has_delta()).map(|dtype| ("delta", json!({"dtype": dtype.typestr()})));
    let shuffle = coding.shuffles().then(|| ("shuffle", json!({"elementsize": coding.element})));
    [("numcodecs.", delta), ("numcodecs.", shuffle), ("", compressor(coding, is_v2))].map(|(prefix, step)| {
        let (name, mut configuration) = step?;
        if !is_v2 {
            return Some(json!({"name": format!("{prefix}{name}"), "configuration": configuration}));
        }
        configuration["id"] = json!(name);
        Some(configuration)
    })
}

pub(super) fn little_endian() -> Value {
    json!({"name": "bytes", "configuration": {"endian": "little"}})
}

/// The codec of shards, without its chunks and their codecs.
pub(super) fn sharding() -> Value {
    let index = [little_endian(), json!({"name": "crc32c"})];
    json!({"name": "sharding_indexed", "configuration": {"index_codecs": index, "index_location": "end"}})
}

fn data_type(values: &ValueType) -> Value {
    let configured = |name: &str, configuration| json!({"name": name, "configuration": configuration});
    match values {
        ValueType::Number(dtype) | ValueType::Enum(dtype, _) => dtype.numpy_name().into(),
        ValueType::Bool => "bool".into(),
        ValueType::Complex(part) => format!("complex{}", 16 * part.size()).into(),
        ValueType::Time { unit, .. } => configured("numpy.datetime64", json!({"unit": unit, "scale_factor": 1})),
        ValueType::Duration { unit } => configured("numpy.timedelta64", json!({"unit": unit, "scale_factor": 1})),
        ValueType::Chars(length) => configured("null_terminated_bytes", json!({"length_bytes": length})),
        ValueType::WideChars(length) => configured("fixed_length_utf32", json!({"length_bytes": 4 * length})),
        ValueType::Text => "string".into(),
    }
}

/// The document of an array that has no layout yet. Without `values`, each element is bytes of any length.
pub(super) fn uncoded(values: Option<&ValueType>, shape: &[u64], is_v2: bool) -> Value {
    let (serializer, fill_value) = match values {
        None => (Some("vlen-bytes"), if is_v2 { Value::Null } else { json!("") }),
        Some(ValueType::Text) => (Some("vlen-utf8"), json!("")),
        Some(ValueType::Bool) => (None, json!(false)),
        Some(_) => (None, json!(0)),
    };
    if is_v2 {
        return json!({
            "zarr_format": 2,
            "shape": shape,
            "dtype": values.map_or_else(|| "|O".to_owned(), ValueType::typestr),
            "fill_value": fill_value,
            "order": "C",
            "filters": serializer.map(|name| [json!({"id": name})]),
        });
    }
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": values.map_or_else(|| "variable_length_bytes".into(), data_type),
        "fill_value": fill_value,
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [serializer.map_or_else(little_endian, |name| json!({"name": name, "configuration": {}}))],
    })
}
