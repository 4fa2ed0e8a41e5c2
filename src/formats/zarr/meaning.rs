//! Dimensions, coordinates and attributes in a Zarr store, as xarray reads and writes them.
//!
//! | | Version 3 | Version 2 |
//! | --- | --- | --- |
//! | Dimensions | `dimension_names` | The attribute `_ARRAY_DIMENSIONS` |
//! | The mark of a gap | The attribute `_FillValue`. A float is a little-endian double in Base64 | `fill_value`, or null |

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::backend::Spec;
use crate::base::error::{Context, Result};
use crate::data::meaning::{FILL_VALUE, MISSING_VALUE, attributes_json};
use crate::data::{Attribute, Attributes, Coordinate, Dtype, Field, Meaning, Variable};
use crate::storage::Location;

const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

fn read(place: &Location) -> Result<Value> {
    serde_json::from_slice(&place.read().at(place)?).at(place)
}

fn write(place: &Location, document: &Value) -> Result<()> {
    place.write(format!("{document:#}").as_bytes()).at(place)
}

/// The attributes of an array or a group, in either version.
pub(super) fn attributes_at(node: &Location) -> Result<Map<String, Value>> {
    let [v3, v2] = ["zarr.json", ".zattrs"].map(|name| node.join(name));
    let attributes = match (v3.exists()?, v2.exists()?) {
        (true, _) => read(&v3)?["attributes"].take(),
        (_, true) => read(&v2)?,
        _ => Value::Null,
    };
    Ok(attributes.as_object().cloned().unwrap_or_default())
}

pub(super) fn from_json(attributes: &Map<String, Value>) -> Attributes {
    attributes.iter().map(|(name, value)| (name.clone(), Attribute::from_json(value))).collect()
}

/// What the folder of an array says about it. `dtype` is `None` if it holds no numbers.
pub(super) fn variable(node: &Location, dtype: Option<Dtype>) -> Result<Variable> {
    let (mut given, is_v2) = (attributes_at(node)?, !node.join("zarr.json").exists()?);
    let document = read(&node.join(if is_v2 { ".zarray" } else { "zarr.json" }))?;
    let listed = given.remove(DIMENSIONS);
    // Outside xarray, a fill value stands for chunks that were never written, and is no gap.
    let gap = given.remove(FILL_VALUE).or_else(|| (is_v2 && listed.is_some()).then(|| document["fill_value"].clone()));
    let decoded = |gap: &Value| Some(f64::from_le_bytes(BASE64_STANDARD.decode(gap.as_str()?).ok()?.try_into().ok()?));
    let gap = gap.map(|gap| decoded(&gap).map_or(gap, |float| Attribute::floats(&[float]).to_json()));
    let mut attributes = from_json(&given);
    for (name, value) in [(FILL_VALUE, gap.as_ref()), (MISSING_VALUE, given.get(MISSING_VALUE))] {
        attributes.extend(
            value.zip(dtype).and_then(|(value, dtype)| Some((name.to_owned(), Attribute::element(value, dtype)?))),
        );
    }
    let names = listed.as_ref().unwrap_or(&document["dimension_names"]).as_array().into_iter().flatten();
    let mut names: Vec<_> = names.map(|name| name.as_str().map(str::to_owned)).collect();
    if document["shape"].as_array().is_none_or(|shape| shape.len() != names.len()) {
        names.clear();
    }
    Ok(Variable::new(names, attributes))
}

/// Writes an array's `document` with what `variable` says.
fn describe(node: &Location, mut document: Value, variable: &Variable, dtype: Option<Dtype>) -> Result<()> {
    let (mut attributes, is_v2) = (attributes_json(&variable.attributes), document["zarr_format"] == 2);
    // JSON has no NaN, and a NaN is missing whether or not that is said.
    attributes.retain(|name, value| name != MISSING_VALUE || value != "NaN");
    let gap = attributes.remove(FILL_VALUE).zip(dtype).and_then(|(gap, dtype)| Attribute::element(&gap, dtype));
    if is_v2 && (!variable.dimensions.is_empty() || document["shape"] == json!([])) {
        attributes.insert(DIMENSIONS.to_owned(), json!(variable.dimensions));
        document["fill_value"] = gap.as_ref().map_or(Value::Null, Attribute::to_json);
    } else if let Some(gap) = gap {
        let float = gap.number().filter(|_| !is_v2 && dtype.is_some_and(Dtype::is_float));
        let value = float.map_or_else(|| gap.to_json(), |float| BASE64_STANDARD.encode(float.to_le_bytes()).into());
        attributes.insert(FILL_VALUE.to_owned(), value);
    }
    if is_v2 {
        write(&node.join(".zattrs"), &attributes.into())?;
        return write(&node.join(".zarray"), &document);
    }
    document["attributes"] = attributes.into();
    if !variable.dimensions.is_empty() {
        document["dimension_names"] = json!(variable.dimensions);
    }
    write(&node.join("zarr.json"), &document)
}

/// Writes a coordinate as an array of one plain chunk.
fn add_coordinate(
    node: &Location,
    Coordinate { variable, dtype, shape, bytes }: &Coordinate,
    is_v2: bool,
) -> Result<()> {
    let (key, document) = if is_v2 {
        let document = json!({
            "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype.typestr(), "fill_value": null,
            "order": "C", "compressor": null, "filters": null,
        });
        (vec!["0"; shape.len().max(1)].join("."), document)
    } else {
        let document = json!({
            "zarr_format": 3, "node_type": "array", "shape": shape, "data_type": dtype.numpy_name(), "fill_value": 0,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
        });
        (format!("c{}", ".0".repeat(shape.len())), document)
    };
    node.create_dir().and_then(|()| node.join(key).write(bytes)).at(node)?;
    describe(node, document, variable, Some(*dtype))
}

fn described<'a>(fields: &'a [Field], meaning: &'a Meaning) -> impl Iterator<Item = (&'a Field, &'a Variable)> {
    let known = fields.iter().filter_map(|field| Some((field, meaning.fields.get(field.name())?)));
    known.filter(|(_, variable)| **variable != Variable::default())
}

/// As [`crate::formats::Format::meaning_files`].
pub(super) fn files(spec: &Spec, meaning: &Meaning, is_v2: bool) -> u64 {
    let coordinates = meaning.coordinates.len();
    (2 * coordinates + if is_v2 { 1 + coordinates + described(&spec.fields, meaning).count() } else { 0 }) as u64
}

/// As [`crate::formats::Format::add_meaning`].
pub(super) fn add(spec: &Spec, meaning: &Meaning, is_v2: bool) -> Result<()> {
    let root = &spec.location;
    for (field, variable) in described(&spec.fields, meaning) {
        let node = root.join(field.name());
        describe(&node, read(&node.join(if is_v2 { ".zarray" } else { "zarr.json" }))?, variable, field.dtype())?;
    }
    meaning
        .coordinates
        .iter()
        .try_for_each(|(name, coordinate)| add_coordinate(&root.join(name), coordinate, is_v2))?;
    let attributes = attributes_json(&meaning.root_attributes(&spec.fields));
    if is_v2 {
        write(&root.join(".zattrs"), &attributes.into())
    } else {
        write(&root.join("zarr.json"), &json!({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
    }
}
