//! A whole dataset of arrays in groups, apart from the format that it is in.

pub(crate) mod changes;
pub(in crate::formats) mod flat;
mod join;
mod lossy;
mod rows;
pub(crate) mod target;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
pub(crate) use join::join;

use super::container::{Container, last_part};
use super::foreign::StoredLayout;
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::meaning::REFERENCES;
use crate::data::tiles::{Cuts, Geometry, ReadArray};
use crate::data::{Attribute, Attributes, ValueType, Variable, boxes};

/// Opens an array. A dataset may have more files than can be open at once, so each is opened when it is read.
pub(crate) type OpenArray = Arc<dyn Fn() -> Result<Arc<dyn ReadArray>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Array {
    /// Its path below the root, with no slash in front.
    pub name: String,
    pub variable: Variable,
    pub value_type: ValueType,
    pub geometry: Geometry,
    /// Whether each axis can grow.
    pub unlimited: Vec<bool>,
    pub layout: StoredLayout,
    pub open: OpenArray,
}

/// Changes the values of a box.
type Change = Arc<dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync>;

/// Another array's values, changed as they are read.
struct Changed {
    inner: Arc<dyn ReadArray>,
    geometry: Geometry,
    change: Change,
}

impl ReadArray for Changed {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn cuts(&self, ranges: &[Range<u64>]) -> Cuts {
        self.inner.cuts(ranges)
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Option<Vec<u8>>> {
        self.inner.read(ranges)?.map(|values| (self.change)(&values)).transpose()
    }
}

/// Another array with more places, which hold its fill value.
struct Extended(Arc<dyn ReadArray>, Geometry);

impl ReadArray for Extended {
    fn geometry(&self) -> &Geometry {
        &self.1
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Option<Vec<u8>>> {
        self.0.values(ranges).map(Some)
    }
}

impl Array {
    pub(crate) fn shape(&self) -> &[u64] {
        &self.geometry.shape
    }

    /// The path of its group, which is empty for the root.
    pub(crate) fn group(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Whether it gives the positions along a dimension of its own name.
    pub(crate) fn is_coordinate(&self) -> bool {
        self.variable.dimensions == [last_part(&self.name)]
    }

    pub(crate) fn values(&self) -> Result<Vec<u8>> {
        (self.open)().and_then(|array| array.all_values()).context(|| &self.name)
    }

    /// The same array, with each value changed to one of another type.
    pub(crate) fn changed(self, value_type: ValueType, change: Change) -> Result<Self> {
        let fill = change(&self.geometry.fill)?;
        Ok(self.changed_with_fill(value_type, change, fill))
    }

    fn changed_with_fill(self, value_type: ValueType, change: Change, fill: Vec<u8>) -> Self {
        let geometry = Geometry { size: value_type.size(), fill, ..self.geometry };
        let (inner, own) = (self.open, geometry.clone());
        let open: OpenArray =
            Arc::new(move || Ok(Arc::new(Changed { inner: inner()?, geometry: own.clone(), change: change.clone() })));
        Self { value_type, geometry, open, ..self }
    }

    fn extend(&mut self, shape: Vec<u64>) {
        self.geometry.shape = shape;
        let (inner, own) = (self.open.clone(), self.geometry.clone());
        self.open = Arc::new(move || Ok(Arc::new(Extended(inner()?, own.clone()))));
    }
}

/// A dimension that a file declares, whether or not an array has it.
#[derive(Clone)]
pub(crate) struct Dimension {
    pub name: String,
    pub length: u64,
    pub is_unlimited: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Tree {
    /// The attributes of each group, by its path. A group comes before those in it.
    pub groups: IndexMap<String, Attributes>,
    pub arrays: Vec<Array>,
    /// Those of the root, in their order, if the format lists them.
    pub dimensions: Vec<Dimension>,
    /// The names of the arrays that the user has left out.
    pub left_out: Vec<String>,
    /// What the user should know about how it was read.
    pub notes: Vec<String>,
}

impl Tree {
    /// The tree of a file or a store, if its format is one of arrays in groups. It fails as
    /// [unsupported](Error::unsupported) if an array's type has no [`ValueType`], and that array is not `unwanted`.
    pub(crate) fn open(
        path: &Path,
        format: Option<&super::inputs::FileFormat>,
        unwanted: &[String],
    ) -> Result<Option<Self>> {
        let is_wanted = |name: &str| !unwanted.iter().any(|word| word == name || word == last_part(name));
        let mut tree = match format {
            Some(format) if *format == super::hdf5::foreign::FILES => super::hdf5::tree::open(path, &is_wanted)?,
            Some(format) if *format == super::netcdf::FILES => super::netcdf::tree(path)?,
            Some(format) if *format == super::npy::foreign::NPY => super::npy::foreign::tree(path)?,
            None if super::zarr::foreign::is_zarr(path) => super::zarr::tree::open(path, &is_wanted)?,
            _ => return Ok(None),
        };
        tree.left_out.extend(tree.arrays.extract_if(.., |array| !is_wanted(&array.name)).map(|array| array.name));
        tree.extend_short_arrays();
        Ok(Some(tree))
    }

    /// In NetCDF, a variable is as long as its unlimited dimension, however little of it was written.
    fn extend_short_arrays(&mut self) {
        let axes = |array: &Array| {
            let named = array.variable.dimensions.iter().map(|name| (array.group().to_owned(), name.clone()));
            named.zip(array.shape().to_vec()).collect_vec()
        };
        let lengths = self.arrays.iter().flat_map(axes).into_grouping_map().max();
        for array in &mut self.arrays {
            let length = |((axis, own), &grows): ((_, u64), &bool)| if grows { lengths[&axis] } else { own };
            let shape = axes(array).into_iter().zip(&array.unlimited).map(length).collect_vec();
            if !shape.is_empty() && shape != array.shape() {
                array.extend(shape);
            }
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Array> {
        self.arrays.iter().find(|array| array.name == name)
    }

    /// Those of its groups and arrays, as an [`Inventory`](super::Inventory) has them.
    pub(crate) fn member_names(&self) -> Vec<String> {
        self.groups
            .keys()
            .map(|path| format!("{path}/"))
            .chain(self.arrays.iter().map(|array| array.name.clone()))
            .collect()
    }

    /// The arrays that `wanted` names, each under its new name, with the arrays that describe them. All are then in the root.
    pub(crate) fn select(self, wanted: &[(String, String)]) -> Result<Self> {
        let mut arrays = Vec::new();
        for (old, new) in wanted {
            let array = self.get(old).ok_or_else(|| text::unknown("array", old, &self.names().unwrap_or_default()))?;
            arrays.push(Array { name: new.clone(), ..array.clone() });
        }
        for (old, _) in wanted {
            let companions = (&self as &dyn Container).companions(old)?.into_keys().filter_map(|name| self.get(&name));
            arrays.extend(companions.map(|array| Array { name: last_part(&array.name).to_owned(), ..array.clone() }));
        }
        let holders = wanted.iter().filter_map(|(old, _)| self.get(old)).map(Array::group);
        let attributes =
            [""].into_iter().chain(holders).flat_map(|group| self.groups.get(group).cloned().unwrap_or_default());
        let groups = [(String::new(), attributes.collect())].into();
        let arrays = arrays.into_iter().unique_by(|array| array.name.clone()).collect();
        Ok(Self { groups, arrays, dimensions: Vec::new(), ..self })
    }

    /// The names of the arrays that describe others: coordinates, their bounds and map projections.
    fn describing(&self) -> Vec<&str> {
        let references = self.arrays.iter().flat_map(|array| REFERENCES.map(|key| array.variable.attributes.get(key)));
        let coordinates = self.arrays.iter().filter(|array| array.is_coordinate()).map(|array| last_part(&array.name));
        references.flatten().flat_map(Attribute::words).chain(coordinates).collect()
    }

    /// Leaves out the attributes that no other format could hold, and notes them.
    pub(crate) fn drop_unknown_attributes(&mut self) {
        let of_arrays = self.arrays.iter_mut().map(|array| (&array.name, &mut array.variable.attributes));
        for (owner, attributes) in self.groups.iter_mut().chain(of_arrays) {
            for (name, _) in attributes.extract_if(.., |_, value| *value == Attribute::Unknown) {
                self.notes.push(format!("Dropped: the attribute {owner}:{name}, which is neither text nor numbers"));
            }
        }
    }

    /// Fails unless `copy` has the same groups, arrays, shapes, types, dimensions and attributes.
    pub(crate) fn expect_same_metadata(&self, copy: &Self) -> Result<()> {
        let differs = |what: &str, owner: &str| {
            Err(Error::failed(format!("wrong metadata: {what} of /{owner} differs from the source")))
        };
        let compare = |owner: &str, wanted: &Attributes, found: Option<&Attributes>| {
            let is_same = |(name, value): &(&String, &Attribute)| {
                found.and_then(|found| found.get(*name)).is_some_and(|found| value.survives_as(found))
            };
            wanted
                .iter()
                .find(|attribute| !is_same(attribute))
                .map_or(Ok(()), |(name, _)| differs(&format!("the attribute {name}"), owner))
        };
        self.groups.iter().try_for_each(|(path, attributes)| compare(path, attributes, copy.groups.get(path)))?;
        let copies: IndexMap<_, _> = copy.arrays.iter().map(|array| (&array.name, array)).collect();
        self.arrays.iter().try_for_each(|array| match copies.get(&array.name) {
            Some(found) if found.value_type != array.value_type => differs("the type", &array.name),
            Some(found) if found.variable.dimensions != array.variable.dimensions => {
                differs("a dimension", &array.name)
            }
            Some(found) if found.shape() == array.shape() => {
                compare(&array.name, &array.variable.attributes, Some(&found.variable.attributes))
            }
            _ => differs("the shape", &array.name),
        })
    }

    /// What a comparison of all of it covers, as in `3 arrays, 1 group and 12 attributes`.
    pub(crate) fn in_words(&self) -> String {
        let attributes = self.groups.values().chain(self.arrays.iter().map(|array| &array.variable.attributes));
        let attributes = attributes.map(Attributes::len).sum::<usize>();
        let values = self.arrays.iter().map(|array| boxes::elements(&boxes::whole(array.shape()))).sum();
        target::compared(self.arrays.len(), values, self.groups.len(), attributes, 0)
    }
}
