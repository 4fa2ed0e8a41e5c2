//! The user's files as they are: how a library is timed on them, and what a drop-in copy of them is like.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use itertools::Itertools;
use tempfile::NamedTempFile;

use super::lineup::Lineup;
use crate::base::error::{Context, Error, Result};
use crate::data::{DEFAULT_FIELD, Field, Requests, TableBuilder, places_of};
use crate::formats::foreign::StoredLayout;
use crate::formats::tree::Tree;
use crate::model::advice::Language;
use crate::plan::{Data, Options, Sample};
use crate::runner::{InPlace, Witness};
use crate::source::{Conditions, Dataset, Place, Present, UserData, WholeInput};
use crate::storage::mirror;
use crate::workload::Workload;

/// The name of the data in a record of a trial on them.
pub(super) const IN_PLACE: &str = "in-place";
/// Of more files than this, only so many are asked for their size.
const MOST_SIZED: usize = 2000;

/// The data where it is.
pub(super) struct OwnFiles {
    /// How a library opens it, if one can.
    pub place: Option<Place>,
    /// What the user gave as the data.
    pub given: PathBuf,
    /// It has the whole dataset's fields and rows, and no values.
    pub stand_in: Sample,
    pub size: u64,
    pub count: u64,
    witness: Option<Witness>,
    members: Option<NamedTempFile>,
}

/// A copy in the data's own format, which differs only in its layout.
pub(super) struct DropIn {
    pub format: &'static str,
    /// Version 2 of Zarr has no shards.
    pub is_old_zarr: bool,
    /// An array that can grow needs chunks.
    pub may_be_contiguous: bool,
    /// All its arrays as a multiple of its fields, such as for the lower resolutions of an image.
    pub growth: f64,
    /// For a table in a folder, the names of its files.
    pub files: Vec<String>,
}

/// The input as a whole, unless the options change its rows.
pub(super) fn whole_input(given: &Options) -> Result<Option<WholeInput>> {
    let request = given.request()?.filter(|_| given.data.takes_arrays_whole());
    Ok(request.map(|request| WholeInput::find(&request)).transpose()?.flatten())
}

/// The files that xarray opens as one dataset with these fields, and their layout.
pub(super) fn for_xarray(whole: &WholeInput, fields: &[Field]) -> Option<Present> {
    let tree = whole.first_tree()?;
    let arrays =
        fields.iter().map(|field| whole.array_of(&tree, field.name()).filter(|array| array.group().is_empty()));
    let arrays: Vec<_> = arrays.collect::<Option<_>>()?;
    let names = fields.iter().zip(&arrays).map(|(field, array)| (field.name().to_owned(), array.name.clone()));
    // A Zarr array that is a store by itself is no dataset.
    let is_dataset = whole.backend()? == "hdf5" || whole.paths()[0].join(&arrays[0].name).is_dir();
    let place = Place { arrays: names.collect(), files: whole.paths().to_vec(), ..Place::default() };
    let layout = arrays[0].layout.clone();
    let layout = StoredLayout { format: whole.backend()?, is_contiguous: layout.chunk.is_none(), ..layout };
    Some(Present { layout, is_ome: false, place: is_dataset.then_some(place) })
}

impl DropIn {
    /// `bytes` are those of the fields.
    pub(super) fn of(whole: &WholeInput, present: &Present, given: &Options, bytes: u64) -> Option<Self> {
        let format = whole.backend()?;
        let is_table = ["parquet", "arrow"].contains(&format);
        let layout = &given.layout;
        let is_all =
            given.data.arguments().iter().filter(|(flag, _)| flag != "seed").map(|(flag, _)| flag).eq(["data"]);
        let says_how = !(layout.batch.is_empty() && layout.tuning.is_empty() && layout.option.is_empty());
        let is_copied = if is_table { layout.shard.is_empty() } else { whole.to_copy(format).is_some() };
        if !is_all || says_how || !is_copied || given.workload == [Workload::ApproxShuffle] {
            return None;
        }
        let place = present.place.as_ref()?;
        let tree = whole.first_tree();
        let size = |tree: &Tree| tree.arrays.iter().map(|array| array.geometry.bytes(array.shape())).sum::<u64>();
        let has_fixed_sizes = |tree: &&Tree| tree.arrays.iter().all(|array| array.geometry.size.is_some());
        let names = place.files.iter().filter(|_| is_table).map(|file| whole.name_in_copy(file));
        Some(Self {
            format,
            is_old_zarr: whole.is_old_zarr(),
            may_be_contiguous: tree
                .as_ref()
                .is_some_and(|tree| tree.arrays.iter().all(|array| !array.unlimited.contains(&true))),
            growth: tree
                .as_ref()
                .filter(has_fixed_sizes)
                .map_or(1.0, |tree| (size(tree) as f64 / bytes as f64).max(1.0)),
            files: names.collect(),
        })
    }

    pub(super) fn is_table(&self) -> bool {
        !self.files.is_empty()
    }
}

/// The bytes of these files and folders, and the number of files.
fn measure(roots: &[PathBuf]) -> (u64, u64) {
    let asked = roots.iter().step_by(roots.len().div_ceil(MOST_SIZED).max(1)).collect_vec();
    let sizes = |root: &PathBuf| {
        // The mirror has each file at its real size, but not the chunks of a Zarr store.
        if let Some(store) = mirror::object(root).filter(|_| root.is_dir()) {
            return store.list().into_iter().flatten().map(|entry| entry.size).collect_vec();
        }
        let files = walkdir::WalkDir::new(root).follow_links(true).into_iter().flatten();
        files
            .filter(|file| file.file_type().is_file())
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .collect()
    };
    let (size, count) =
        asked.iter().copied().flat_map(sizes).fold((0, 0), |(size, count), more| (size + more, count + 1));
    [size, count].map(|sum: u64| (sum as f64 * roots.len() as f64 / asked.len().max(1) as f64) as u64).into()
}

impl OwnFiles {
    /// `None` if nothing can be timed on them. `options` have the one workload.
    pub(super) fn new(
        data: &mut UserData,
        present: Option<&Present>,
        lineup: &Lineup,
        options: &Options,
        workload: Workload,
    ) -> Result<Option<Self>> {
        let of_regions = workload.traits().reads_boxes;
        // The requests of the others follow from the data's values.
        let is_timed = workload.reads() && ![Workload::Pk, Workload::Patches].contains(&workload);
        if lineup.own_dataset.is_some() && !(is_timed && workload.reads_rows()) {
            return Err(Error::invalid(format!(
                "a Dataset with no write is asked for rows, and cannot serve {workload}"
            )));
        }
        let has_all_fields = |place: &Place| {
            data.fields().iter().all(|field| place.arrays.contains_key(field.name()) || place.members.is_some())
        };
        let place = present.and_then(|present| present.place.clone());
        let place = place.filter(|place| of_regions || place.skipped_axes == 0 && has_all_fields(place));
        if !is_timed || lineup.reader == Language::Rust || place.is_none() && lineup.own_dataset.is_none() {
            return Ok(None);
        }
        let fields = if of_regions { data.fields()[..=DEFAULT_FIELD].to_vec() } else { data.fields().to_vec() };
        let first = places_of(&fields, &options.reading.read_fields)[0];
        // xarray changes the values that it reads, and we may number labels otherwise.
        let is_compared = place.is_some() && lineup.reader != Language::Xarray && fields[first].name() != Field::LABEL;
        let witness = is_compared.then(|| data.witness(first, of_regions)).transpose()?;
        let write = |listed: &String| {
            let mut file = NamedTempFile::with_suffix(".json")?;
            file.write_all(listed.as_bytes()).map(|()| file)
        };
        let members = place.as_ref().and_then(|place| place.members.as_ref()).map(write).transpose();
        let given = PathBuf::from(&options.data.given()[0]);
        let (size, count) = measure(place.as_ref().map_or(std::slice::from_ref(&given), |place| &place.files));
        let table = TableBuilder::stand_in(&fields, data.rows(), data.row_size()?)?;
        let dataset = Dataset { table, conditions: Conditions::default(), missing: None };
        Ok(Some(Self {
            place,
            given,
            stand_in: Sample::Staged(Data::staged(
                (dataset, IN_PLACE.to_owned()),
                options.data.seed.first().copied().unwrap_or(0),
            )),
            size,
            count,
            witness: witness.map(|(requests, checksum)| Witness { requests, checksum }),
            members: members.context(|| "cannot list the data's files")?,
        }))
    }

    /// What a library is told, to serve these requests of a dataset of `rows` rows.
    pub(super) fn for_library(&self, requests: Option<&Requests>, rows: u64, is_checked: bool) -> InPlace {
        let place = self.place.as_ref();
        let mut files = place.map_or_else(|| vec![self.given.clone()], |place| place.files.clone());
        if place.is_some_and(|place| place.path.is_empty() && place.members.is_some()) {
            let wanted =
                requests.iter().flat_map(|requests| requests.selections()).flat_map(|one| one.spans()).flatten();
            files = wanted.flat_map(|row| files[row as usize..].iter().step_by(rows as usize)).cloned().collect();
        }
        let listed = self.members.as_ref().map(|file| file.path().to_owned());
        InPlace {
            path: listed.unwrap_or_else(|| {
                place.map_or_else(|| self.given.clone(), |place| mirror::reword(&place.path).into())
            }),
            arrays: place.map_or_else(BTreeMap::new, |place| place.arrays.clone()),
            skipped_axes: place.map_or(0, |place| place.skipped_axes),
            files: files.iter().map(|file| mirror::source(file).address()).collect(),
            witness: self.witness.clone().filter(|_| is_checked),
        }
    }
}
