//! Dimension scales, with which HDF5 names an array's axes and gives their coordinates. NetCDF-4 is HDF5 with these.
//! The C library has them in a part that is not linked here, so this follows their specification.

use std::collections::BTreeMap;

use hdf5_metno::types::VarLenArray;
use hdf5_metno::{Dataset, Extent, File, H5Type, Location, ObjectReference1, ReferencedObject};

use super::attributes;
use super::calls::{self, Explained};
use super::write::sizes;
use crate::backend::Spec;
use crate::base::error::Result;
use crate::data::{Attribute, Coordinate, Meaning, Variable};
use crate::formats::container::last_part;

const SCALE: &str = "DIMENSION_SCALE";
/// How NetCDF starts the name of a scale that stands for a dimension, and has no values.
const BARE: &str = "This is a netCDF dimension but not a netCDF variable.";

/// The attributes with which the libraries keep their own books.
pub(super) fn is_bookkeeping(name: &str) -> bool {
    ["DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_NCProperties", "_nc3_strict"].contains(&name)
        || name.starts_with("_Netcdf4")
}

fn starts_with(holder: &Location, name: &str, start: &str) -> bool {
    matches!(attributes::read_one(holder, name), Some(Attribute::Text(text)) if text.starts_with(start))
}

pub(super) fn is_bare_dimension(dataset: &Dataset) -> bool {
    starts_with(dataset, "NAME", BARE)
}

/// The first scale of each axis. It is empty if no axis has one.
pub(super) fn attached(dataset: &Dataset) -> Vec<Option<Dataset>> {
    let lists = dataset.attr("DIMENSION_LIST").and_then(|lists| lists.read_raw::<VarLenArray<ObjectReference1>>());
    let first = |list: &VarLenArray<ObjectReference1>| match dataset.dereference(list.first()?) {
        Ok(ReferencedObject::Dataset(scale)) => Some(scale),
        _ => None,
    };
    lists.unwrap_or_default().iter().map(first).collect()
}

pub(super) fn variable(dataset: &Dataset, name: &str) -> Result<Variable> {
    let (is_scale, scales) = (starts_with(dataset, "CLASS", SCALE), attached(dataset));
    let labels = match attributes::read_one(dataset, "DIMENSION_LABELS") {
        Some(Attribute::Texts(labels)) => labels,
        Some(Attribute::Text(label)) => vec![label],
        _ => Vec::new(),
    };
    let of_axis = |axis: usize| match scales.get(axis) {
        Some(Some(scale)) => Some(last_part(&scale.name()).to_owned()),
        _ if is_scale && axis == 0 => Some(last_part(name).to_owned()),
        _ => labels.get(axis).filter(|label| !label.is_empty()).cloned(),
    };
    let is_hidden = |key: &str| is_bookkeeping(key) || is_scale && ["CLASS", "NAME"].contains(&key);
    Ok(Variable::new((0..dataset.ndim()).map(of_axis).collect(), attributes::read(dataset, is_hidden)?))
}

/// One axis that a scale is attached to.
#[derive(H5Type)]
#[repr(C)]
struct Use {
    dataset: ObjectReference1,
    dimension: u32,
}

/// A dataset that can grow along the rows, if the store can and that is its first axis.
fn create(file: &File, name: &str, dtype: crate::data::Dtype, shape: &[u64], grows: bool) -> Result<Dataset> {
    let mut extents: Vec<_> = sizes(shape).into_iter().map(Extent::fixed).collect();
    let mut builder = file.new_dataset_builder().obj_track_times(false);
    if grows {
        extents[0] = Extent::resizable(shape[0] as usize);
        builder = builder.chunk(sizes(&[&[shape[0].min(1024)], &shape[1..]].concat()));
    }
    builder.empty_as(calls::descriptor(Some(dtype))).shape(extents).create(name).explained()
}

/// Adds the coordinates and the attributes to the file of a store, and ties each axis to its dimension.
pub(super) fn describe(file: &File, spec: &Spec, meaning: &Meaning) -> Result<()> {
    let grows = |dimension: Option<&String>| spec.grows && dimension.is_some() && dimension == meaning.row_dimension();
    for (name, Coordinate { variable, dtype, shape, bytes }) in &meaning.coordinates {
        calls::write_whole(&create(file, name, *dtype, shape, grows(variable.dimensions.first()))?, *dtype, bytes)?;
    }
    let reference = |name: &str| file.reference::<ObjectReference1>(name).explained();
    let mut dimensions = BTreeMap::<&String, (u64, Vec<Use>)>::new();
    for (name, variable) in meaning.variables() {
        let dataset = file.dataset(name).explained()?;
        attributes::write(&dataset, &variable.attributes)?;
        for ((axis, dimension), size) in (0..).zip(&variable.dimensions).zip(dataset.shape()) {
            let uses = &mut dimensions.entry(dimension).or_insert((size as u64, Vec::new())).1;
            if dimension != name {
                uses.push(Use { dataset: reference(name)?, dimension: axis });
            }
        }
    }
    for (name, (size, uses)) in &dimensions {
        let (scale, label) =
            if meaning.variables().any(|(other, own)| other == *name && own.dimensions == [name.as_str()]) {
                (file.dataset(name).explained()?, (*name).clone())
            } else {
                (create(file, name, crate::data::Dtype::F32, &[*size], grows(Some(name)))?, format!("{BARE}{size:10}"))
            };
        calls::write_c_string(&scale, "CLASS", SCALE)?;
        calls::write_c_string(&scale, "NAME", &label)?;
        if !uses.is_empty() {
            scale.new_attr_builder().with_data(uses).create("REFERENCE_LIST").explained()?;
        }
    }
    for (name, variable) in
        meaning.variables().filter(|(name, own)| !own.dimensions.is_empty() && !dimensions.contains_key(name))
    {
        let list = |dimension: &String| Ok(VarLenArray::from_slice(&[reference(dimension)?]));
        let lists = variable.dimensions.iter().map(list).collect::<Result<Vec<_>>>()?;
        file.dataset(name)
            .and_then(|dataset| dataset.new_attr_builder().with_data(&lists).create("DIMENSION_LIST"))
            .explained()?;
    }
    attributes::write(file, &meaning.root_attributes(&spec.fields))
}
