//! Files and folders that hold arrays, and which of those arrays become fields.

use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;

use super::content::{Content, content_of};
use super::{DataRequest, Home, Part, image, stores, table};
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::Field;
use crate::formats::container::{Container, DataArrays};
use crate::formats::foreign::{Contents, Room};
use crate::formats::{hdf5, idx, netcdf, nifti, npy, tiff, zarr};
use crate::storage::{PackedFile, Packing};

/// The kinds of file that [`open`] takes.
pub(super) const KINDS: &str = "IDX, .npy, .npz, HDF5, NetCDF, Zarr, NIfTI, TIFF, Parquet, Arrow, WebDataset, TFRecord";

/// Each array that is to be a field, with that field's name.
type Named<'a> = Vec<(&'a str, String)>;

/// The fields, and a note on their choice.
fn fields_of(DataArrays { arrays, are_ours, .. }: &DataArrays) -> Result<(Named<'_>, Option<String>)> {
    let is_labels = |labels: &[u64], data: &[u64]| {
        data.len() > 1 && (*labels == data[..1] || *labels == [data[0], 1] && data[1..] != [1])
    };
    let own_name = |name: &str| Field::safe_name(name);
    Ok(match &arrays[..] {
        _ if *are_ours => (arrays.iter().map(|(name, _)| (name.as_str(), own_name(name))).collect(), None),
        [(only, _)] => (vec![(only, Field::IMAGE.to_owned())], None),
        [(data, shape), (labels, rows)] | [(labels, rows), (data, shape)] if is_labels(rows, shape) => (
            vec![(data, Field::IMAGE.to_owned()), (labels, Field::LABEL.to_owned())],
            Some(format!("'{data}' is taken as the data, and '{labels}' as its labels")),
        ),
        [] => return Err(Error::invalid("it holds no arrays")),
        _ if arrays.iter().map(|(_, shape)| shape.first()).all_equal()
            && arrays.iter().map(|(name, _)| own_name(name)).all_unique() =>
        {
            // Chunks and regions are of the first field.
            let rank = |(name, shape): &&(String, Vec<u64>)| {
                (name == Field::LABEL, Reverse(shape.iter().fold(1_u64, |size, &extent| size.saturating_mul(extent))))
            };
            let fields = arrays.iter().sorted_by_key(rank).map(|(name, _)| (name.as_str(), own_name(name))).collect();
            (fields, Some(format!("its {} arrays are taken as fields; --field chooses others", arrays.len())))
        }
        _ => {
            let names = arrays.iter().map(|(name, _)| name).join(", ");
            return Err(Error::invalid(format!(
                "it holds {} arrays of different lengths; name one as FILE:NAME, from: {names}",
                arrays.len()
            )));
        }
    })
}

/// The array `named`, or else those that [`fields_of`] takes.
fn choose(container: &(dyn Container + 'static), path: &Path, named: Option<&str>, room: &Room) -> Result<Part> {
    let open = |name: &str, room: &Room| {
        let home = Home { field: Field::IMAGE.to_owned(), file: path.to_owned(), member: Some(name.to_owned()) };
        container.open(name, room).map(|array| Part { homes: vec![home], ..array.into() }).context(|| name.to_owned())
    };
    let explained = |error: Error| Error::invalid([error.to_string()].iter().chain(&container.unreadable()).join("; "));
    if let Some(name) = named.map(|name| name.trim_matches('/')) {
        return if container.shape(name).is_some() {
            open(name, room)
        } else {
            Err(explained(text::unknown("array", name, &container.names()?)))
        };
    }
    let found = container.data_arrays()?;
    let (fields, note) = fields_of(&found).map_err(explained)?;
    let room = Room { memory: room.memory / fields.len() as u64, ..room.clone() };
    let hint = |error: Error| {
        if fields.len() > 2 { Error::invalid(format!("{error}; choose the others with --field")) } else { error }
    };
    let parts =
        fields.iter().map(|(name, field)| Ok(((*name).to_owned(), open(name, &room).map_err(hint)?.named(field))));
    let mut part = Part::side_by_side(parts.collect::<Result<_>>()?)?;
    part.notes.extend(note.into_iter().chain(container.unreadable()));
    if let [(name, field)] = &fields[..]
        && name != field
        && part.meaning.row_dimension().is_some()
    {
        let (own, file) = (Field::safe_name(name), path.display());
        part.notes.push(format!("'{name}' is taken as the field {field}; --field {own}={file}:{name} keeps its name"));
    }
    part.notes.extend((!found.others.is_empty()).then(|| format!("passed over: {}", found.others.join(", "))));
    Ok(part)
}

/// Opens anything that holds arrays or named columns, or returns `None` if `path` is something else. `one_field` is as in
/// [`stores::open`].
pub(super) fn open(path: &Path, member: Option<&str>, one_field: bool, request: &DataRequest) -> Result<Option<Part>> {
    let is_pattern = stores::is_pattern(path);
    let (content, room) =
        (if is_pattern || path.is_dir() { None } else { Some(content_of(path, request.encoding)?) }, &request.room());
    let mut notes = Vec::new();
    let contents = match content {
        None if is_pattern => stores::open_matching(path)?,
        None if zarr::foreign::is_zarr(path) => zarr::foreign::open(path, member, room)?,
        None if let Some((contents, passed_over)) = stores::open(path, one_field)? => {
            notes = passed_over;
            contents
        }
        Some(Content::Hdf5 | Content::NetCdf | Content::Tiff | Content::Parquet | Content::Arrow)
            if PackedFile::new(path)?.packing == Packing::Gzip =>
        {
            return Err(Error::invalid(
                "it is gzipped, and its format cannot be read from start to end; unpack it first",
            ));
        }
        Some(Content::Hdf5) => hdf5::foreign::open(path)?,
        Some(Content::NetCdf) => netcdf::open(path)?,
        Some(Content::Zip) => npy::foreign::open_npz(path)?,
        Some(content) if content.is_shard() => stores::open_shards(content, vec![path.to_owned()], None)?,
        _ if member.is_some() => return Err(no_members()),
        Some(Content::Npy) => npy::foreign::open_npy(PackedFile::new(path)?, room)?.into(),
        Some(Content::Idx) => idx::open(PackedFile::new(path)?)?.into(),
        Some(Content::Nifti) => nifti::open(PackedFile::new(path)?, room)?.into(),
        Some(Content::Tiff) => tiff::open(path)?.into(),
        _ => return Ok(None),
    };
    if !matches!(contents, Contents::Table(_)) {
        super::refuse_ignored(one_field, request)?;
    }
    let mut part = match contents {
        Contents::Members(container) => choose(&*container, path, member, room)?,
        Contents::Table(columns) => table::choose(*columns, path, member, &request.ignore_columns)?,
        Contents::Array(_) if member.is_some() && !zarr::foreign::is_zarr(path) => return Err(no_members()),
        Contents::Array(array) => {
            // An image of OME-Zarr is not the folder's array, and may have fewer axes than its own.
            let is_there = array.kind != zarr::foreign::OME_IMAGE;
            let home = Home { field: Field::IMAGE.to_owned(), file: path.to_owned(), member: None };
            Part { homes: is_there.then_some(home).into_iter().collect(), ..(*array).into() }
        }
    };
    part.notes.extend(notes);
    image::in_fields(part, request).map(Some)
}

fn no_members() -> Error {
    Error::invalid("it has no arrays or columns to name after a colon")
}
