//! An HDF5 or NetCDF-4 file as a tree, and a tree as such a file.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use hdf5_metno::globals::{H5P_DATASET_CREATE, H5P_GROUP_CREATE};
use hdf5_metno::{Dataspace, Datatype, Extent, File, Object};
use hdf5_metno_sys::h5d::H5Dcreate2;
use hdf5_metno_sys::h5g::H5Gcreate2;
use hdf5_metno_sys::h5p::{
    H5P_DEFAULT, H5Pcreate, H5Pset_attr_creation_order, H5Pset_fill_value, H5Pset_link_creation_order,
    H5Pset_obj_track_times,
};
use itertools::Itertools;

use super::attributes::{self, Strings};
use super::calls::{self, Explained};
use super::copy::{USUAL_CHUNK, lay_out};
use super::element::{self, Element};
use super::links::{self, Members};
use super::objects::{call, open};
use super::scales::{self, ORDERED};
use super::values::{Paths, Step, Values};
use super::{filters, foreign};
use crate::base::error::{Context, Error, Result};
use crate::data::meaning::FILL_VALUE;
use crate::data::tiles::{self, ReadArray};
use crate::data::{Attribute, Codec, Coding, Dtype, ValueType};
use crate::formats::container::Container;
use crate::formats::tree::changes::{Changes, NewLayout, Outline};
use crate::formats::tree::target::{Target, Transfer, WriteArray};
use crate::formats::tree::{Array, OpenArray, Tree};
use crate::storage::Location;

/// The values of a dataset or of one member of its compound type, with what they are.
fn values(file: &File, name: &str) -> Result<(ValueType, Values)> {
    let (dataset, member) = element::locate(file, name)?;
    let Element { values, shape, memory_type } =
        Element::of(&dataset, member.as_deref()).map_err(Error::unsupported)?;
    if !shape.is_empty() {
        return Err(Error::unsupported("each of its elements is an array"));
    }
    Ok((values, Values::new(dataset, memory_type, Paths::default())?))
}

pub(in crate::formats) fn open(path: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<Tree> {
    filters::register()?;
    let file = File::open(path).explained()?;
    let mut tree = Tree { notes: file.unreadable().into_iter().collect(), ..Tree::default() };
    tree.groups.insert(String::new(), file.attributes()?);
    for name in Members::of(&file)?.groups {
        let group = file.group(&name).explained()?;
        tree.groups.insert(name, attributes::read(&group, scales::is_bookkeeping)?);
    }
    let (wanted, left_out): (Vec<_>, _) = file.names()?.into_iter().partition(|name| is_wanted(name));
    tree.left_out = left_out;
    for stored_name in wanted {
        let (dataset, member) = element::locate(&file, &stored_name)?;
        links::expect_sources(&dataset, 0).context(|| &stored_name)?;
        let (value_type, found) = values(&file, &stored_name).context(|| &stored_name)?;
        let name = stored_name.replace(scales::NO_COORDINATE, "");
        let (path, own) = (path.to_owned(), stored_name.clone());
        let open: OpenArray =
            Arc::new(move || Ok(Arc::new(values(&File::open(&path).explained().at(&path)?, &own)?.1)));
        let limits = dataset.space().explained()?.maxdims();
        let array = Array {
            name,
            variable: file.variable(&stored_name)?,
            value_type,
            geometry: found.geometry().clone(),
            unlimited: limits.iter().map(Option::is_none).collect(),
            layout: foreign::layout_of(&dataset),
            open,
        };
        if member.is_some() {
            tree.groups.entry(array.group().to_owned()).or_default();
        }
        tree.arrays.push(array);
    }
    Ok(tree)
}

/// The array in types that HDF5 has, and with dimensions that NetCDF has, as xarray would store it.
fn in_own_types(mut array: Array) -> Result<Array> {
    match array.value_type.clone() {
        ValueType::WideChars(length) => {
            let as_text = move |values: &[u8]| {
                let mut texts = Vec::new();
                for value in values.chunks(4 * length.max(1)) {
                    let letters = value.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
                    let string: String =
                        letters.collect::<Option<_>>().ok_or_else(|| Error::invalid("a string is not Unicode"))?;
                    tiles::push_varying(&mut texts, string.trim_end_matches('\0').as_bytes());
                }
                Ok(texts)
            };
            return array.changed(ValueType::Text, Arc::new(as_text));
        }
        ValueType::Bool if !array.variable.dimensions.is_empty() => {
            array.variable.describe(&ValueType::Bool);
            array.value_type = ValueType::Number(Dtype::I8);
        }
        time @ (ValueType::Time { .. } | ValueType::Duration { .. }) => {
            array.variable.describe(&time);
            array.value_type = ValueType::Number(Dtype::I64);
        }
        _ => {}
    }
    Ok(array)
}

struct NewFile {
    tree: Tree,
    /// The creation properties of each array.
    properties: Vec<Object>,
    transfers: Vec<Transfer>,
    /// The name of each array's dataset.
    stored_names: Vec<String>,
    open: Mutex<Option<File>>,
}

fn plan_array(array: &Array, new: NewLayout) -> Result<(Object, Transfer)> {
    let properties: Object = open!(H5Pcreate(*H5P_DATASET_CREATE))?;
    call!(H5Pset_attr_creation_order(properties.id(), ORDERED))?;
    call!(H5Pset_obj_track_times(properties.id(), 0))?;
    let geometry = &array.geometry;
    let fill = match array.variable.attributes.get(FILL_VALUE) {
        Some(Attribute::Numbers(_, gap)) if gap.len() == geometry.fill.len() => gap,
        _ => &geometry.fill,
    };
    if geometry.size.is_some()
        && (fill.iter().any(|&byte| byte != 0) || array.variable.attributes.contains_key(FILL_VALUE))
    {
        let kind = datatype(&array.value_type)?;
        call!(H5Pset_fill_value(properties.id(), kind.id(), fill.as_ptr().cast()))?;
    }
    let is_coded = geometry.size.is_some() && !geometry.shape.is_empty() && !geometry.shape.contains(&0);
    let is_unknown = array.layout.obstacle.is_some() && array.layout.chunk.is_some() && !new.is_recoded;
    let codec = if is_unknown || new.codec.is_pcodec() { Codec::Gzip(6) } else { new.codec };
    let coding = Coding { codec, filter: new.filter.without_delta(), element: geometry.fill.len() };
    let steps = if is_coded { Step::of(coding) } else { Vec::new() };
    let fits = |(side, extent, grows): (&u64, &u64, &bool)| if *grows { *side } else { *side.min(extent) };
    let chunk = new.chunk.or_else(|| array.unlimited.contains(&true).then(|| geometry.slab(USUAL_CHUNK)));
    let chunk = chunk.map(|chunk| itertools::izip!(&chunk, &geometry.shape, &array.unlimited).map(fits).collect_vec());
    let transfer = lay_out(
        &properties,
        &array.name,
        geometry,
        chunk.filter(|chunk| !chunk.is_empty() && !chunk.contains(&0)),
        &steps,
    )?;
    Ok((properties, Transfer { may_skip_fill: transfer.may_skip_fill && *fill == geometry.fill, ..transfer }))
}

fn datatype(value_type: &ValueType) -> Result<Datatype> {
    Datatype::from_descriptor(&calls::descriptor_of(value_type)).explained()
}

/// Plans a file of all of `tree`. Where the tree names its dimensions, that is a NetCDF-4 file.
pub(crate) fn plan(mut tree: Tree, changes: &Changes) -> Result<Box<dyn Target>> {
    filters::register()?;
    tree.drop_unknown_attributes();
    tree.arrays = tree.arrays.into_iter().map(in_own_types).try_collect()?;
    // A dimension that can grow in one array can in all.
    let growing = |array: &Array| {
        array
            .variable
            .dimensions
            .iter()
            .zip(&array.unlimited)
            .filter(|(_, grows)| **grows)
            .map(|(name, _)| name.clone())
            .collect_vec()
    };
    let unlimited = tree.arrays.iter().flat_map(growing).collect_vec();
    for array in &mut tree.arrays {
        array
            .unlimited
            .iter_mut()
            .zip(&array.variable.dimensions)
            .for_each(|(grows, name)| *grows = unlimited.contains(name));
    }
    let outlines = tree.arrays.iter().map(Outline::from).collect_vec();
    let planned = tree
        .arrays
        .iter()
        .zip(changes.apply(&outlines)?)
        .map(|(array, new)| plan_array(array, new).context(|| &array.name));
    let (properties, transfers) = planned.collect::<Result<_>>()?;
    let dimensions = tree.arrays.iter().flat_map(|array| &array.variable.dimensions).unique().collect_vec();
    let stored_names =
        tree.arrays.iter().map(|array| scales::stored_name(&array.name, &array.variable, &dimensions)).collect();
    Ok(Box::new(NewFile { tree, properties, transfers, stored_names, open: Mutex::default() }))
}

impl NewFile {
    fn file(&self, store: &Location) -> Result<File> {
        match &mut *self.open.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(open) => Ok(open.clone()),
            closed => Ok(closed.insert(File::open(store.address()).explained()?).clone()),
        }
    }

    fn values(&self, store: &Location, transfer: usize) -> Result<Values> {
        let dataset = self.file(store)?.dataset(&self.stored_names[transfer]).explained()?;
        let kind = dataset.dtype().explained()?;
        Values::new(dataset, kind, Paths::default())
    }
}

impl Target for NewFile {
    fn transfers(&self) -> &[Transfer] {
        &self.transfers
    }

    fn notes(&self) -> &[String] {
        &self.tree.notes
    }

    fn names(&self) -> Vec<String> {
        self.tree.member_names()
    }

    fn create(&self, store: &Location) -> Result<()> {
        let file = scales::ordered(hdf5_metno::FileBuilder::new()).create_excl(store.address()).explained()?;
        let is_netcdf = self.tree.arrays.iter().any(|array| !array.variable.dimensions.is_empty())
            || !self.tree.dimensions.is_empty();
        let strings = if is_netcdf { Strings::Fixed } else { Strings::Varying };
        let ordered: Object = open!(H5Pcreate(*H5P_GROUP_CREATE))?;
        call!(H5Pset_link_creation_order(ordered.id(), ORDERED))?;
        call!(H5Pset_attr_creation_order(ordered.id(), ORDERED))?;
        for (path, attributes) in &self.tree.groups {
            let name = CString::new(&**path).map_err(Error::invalid)?;
            if !path.is_empty() {
                open!(H5Gcreate2(file.id(), name.as_ptr(), H5P_DEFAULT, ordered.id(), H5P_DEFAULT))
                    .map(drop::<Object>)
                    .context(|| path)?;
            }
            attributes::write(&*file.group(&format!("/{path}")).explained()?, attributes, strings)?;
        }
        for (array, properties, name) in itertools::izip!(&self.tree.arrays, &self.properties, &self.stored_names) {
            let extent =
                |(&length, &grows): (&u64, &bool)| Extent::new(length as usize, (!grows).then_some(length as usize));
            let space =
                Dataspace::try_new(array.shape().iter().zip(&array.unlimited).map(extent).collect_vec()).explained()?;
            let kind = datatype(&array.value_type)?;
            let name = CString::new(&**name).map_err(Error::invalid)?;
            let dataset: Result<hdf5_metno::Dataset> = open!(H5Dcreate2(
                file.id(),
                name.as_ptr(),
                kind.id(),
                space.id(),
                H5P_DEFAULT,
                properties.id(),
                H5P_DEFAULT
            ));
            dataset
                .and_then(|dataset| attributes::write(&dataset, &array.variable.attributes, strings))
                .context(|| &array.name)?;
        }
        let placed = self
            .tree
            .arrays
            .iter()
            .zip(&self.stored_names)
            .map(|(array, name)| (name.as_str(), &array.variable.dimensions[..]));
        scales::attach(&file, &self.tree.dimensions, &placed.collect_vec())?;
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = Some(file);
        Ok(())
    }

    fn source(&self, transfer: usize) -> Result<Arc<dyn ReadArray>> {
        (self.tree.arrays[transfer].open)()
    }

    fn writer(&self, store: &Location, transfer: usize) -> Result<Box<dyn WriteArray>> {
        Ok(Box::new(self.values(store, transfer)?))
    }

    fn close(&self) -> Result<()> {
        let open = self.open.lock().unwrap_or_else(PoisonError::into_inner).take();
        open.map_or(Ok(()), |file| file.flush().and_then(|()| file.close()).explained())
    }

    fn reader(&self, store: &Location, transfer: usize) -> Result<Arc<dyn ReadArray>> {
        Ok(Arc::new(self.values(store, transfer)?))
    }

    fn verify_metadata(&self, store: &Location) -> Result<()> {
        self.tree.expect_same_metadata(&open(&store.address(), &|_| true)?)
    }

    fn in_words(&self) -> String {
        self.tree.in_words()
    }
}
