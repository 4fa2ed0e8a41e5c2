//! HDF5's attributes, read and written as ours.

use hdf5_metno::types::{TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5_metno::{Extents, Location};

use super::calls::{self, Explained};
use crate::base::error::{Error, Result};
use crate::data::{Attribute, Attributes, Dtype};

fn texts<'a>(values: impl Iterator<Item = &'a [u8]>) -> Attribute {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    let mut texts: Vec<String> = values.map(text).collect();
    if texts.len() > 1 { Attribute::Texts(texts) } else { Attribute::Text(texts.pop().unwrap_or_default()) }
}

fn value(attribute: &hdf5_metno::Attribute) -> Result<Attribute> {
    let stored = attribute.dtype().explained()?;
    Ok(match stored.to_descriptor().explained()? {
        TypeDescriptor::FixedAscii(size) | TypeDescriptor::FixedUnicode(size) => {
            texts(calls::read_attribute(attribute, &stored)?.chunks(size.max(1)))
        }
        TypeDescriptor::VarLenAscii => {
            texts(attribute.read_raw::<VarLenAscii>().explained()?.iter().map(VarLenAscii::as_bytes))
        }
        TypeDescriptor::VarLenUnicode => {
            texts(attribute.read_raw::<VarLenUnicode>().explained()?.iter().map(VarLenUnicode::as_bytes))
        }
        TypeDescriptor::Boolean => Attribute::Json(attribute.read_scalar::<bool>().explained()?.into()),
        other => {
            let dtype = calls::dtype_of(&other)?;
            Attribute::Numbers(dtype, calls::read_attribute(attribute, &calls::datatype(dtype)?)?)
        }
    })
}

pub(super) fn read_one(holder: &Location, name: &str) -> Option<Attribute> {
    holder.attr(name).ok().map(|attribute| value(&attribute).unwrap_or(Attribute::Unknown))
}

/// All attributes of a group or a dataset, but those for which `is_hidden` holds.
pub(super) fn read(holder: &Location, is_hidden: impl Fn(&str) -> bool) -> Result<Attributes> {
    let names = holder.attr_names().explained()?.into_iter().filter(|name| !is_hidden(name));
    Ok(names.filter_map(|name| read_one(holder, &name).map(|value| (name, value))).collect())
}

fn write_texts(holder: &Location, name: &str, texts: &[String], shape: Extents) -> Result<()> {
    let parse = |text: &String| text.replace('\0', " ").parse::<VarLenUnicode>().map_err(Error::failed);
    let values = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    holder.new_attr::<VarLenUnicode>().shape(shape).create(name).and_then(|made| made.write_raw(&values)).explained()
}

fn write_numbers(holder: &Location, name: &str, dtype: Dtype, bytes: &[u8]) -> Result<()> {
    let (kind, count) = (calls::datatype(dtype)?, bytes.len() / dtype.size());
    let shape = if count == 1 { Extents::Scalar } else { count.into() };
    calls::write_attribute(
        &holder.new_attr_builder().empty_as(&kind).shape(shape).create(name).explained()?,
        &kind,
        bytes,
    )
}

pub(super) fn write(holder: &Location, attributes: &Attributes) -> Result<()> {
    let one = |name: &str, value: &Attribute| match value {
        Attribute::Text(text) => write_texts(holder, name, std::slice::from_ref(text), Extents::Scalar),
        Attribute::Texts(texts) => write_texts(holder, name, texts, texts.len().into()),
        // An object's header has room for less than 64 KiB in one attribute. Text lies elsewhere.
        Attribute::Numbers(dtype, bytes) if bytes.len() < 60_000 => write_numbers(holder, name, *dtype, bytes),
        _ => write_texts(holder, name, &[value.to_json().to_string()], Extents::Scalar),
    };
    attributes
        .iter()
        .try_for_each(|(name, value)| one(name, value).map_err(|error| error.about(format!("the attribute {name}"))))
}
