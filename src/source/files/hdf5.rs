//! A dataset in an HDF5 file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5_metno::{Dataset, File, Group};

use super::bands::{Bands, Ranges};
use super::{Part, open_member};
use crate::data::grid::Grid;
use crate::data::{Dtype, Field};
use crate::error::{Error, Result};
use crate::h5::calls::{Explained, Numbers, descriptor, virtual_sources};
use crate::h5::filters;

/// Groups may link to each other in a circle.
const DEEPEST: usize = 8;

/// Adds the datasets below `group`, each under its path from `prefix` on. They are opened by name,
/// since the crate's own lists look in the wrong file for the target of an external link.
fn list(group: &Group, prefix: &str, datasets: &mut Vec<(String, Dataset)>) -> Result<()> {
    let names = group.member_names().explained()?;
    datasets.extend(names.iter().filter_map(|name| Some((format!("{prefix}{name}"), group.dataset(name).ok()?))));
    if prefix.matches('/').count() < DEEPEST && datasets.len() < 10_000 {
        let mut groups = names.iter().filter_map(|name| Some((name, group.group(name).ok()?)));
        groups.try_for_each(|(name, group)| list(&group, &format!("{prefix}{name}/"), datasets))?;
    }
    Ok(())
}

fn extents(sizes: &[usize]) -> Vec<u64> {
    sizes.iter().map(|&extent| extent as u64).collect()
}

pub(super) fn open(path: &Path, member: Option<&str>, memory: u64) -> Result<Part> {
    filters::register()?;
    let mut builder = hdf5_metno::FileBuilder::new();
    // A virtual dataset does not show its sources' chunks, so only this keeps them from one read to the next.
    builder.fapl().chunk_cache(8191, 64 << 20, 0.75);
    let file = builder.open(path).explained()?;
    let open = |name: &str| {
        let dataset = file.dataset(name).explained()?;
        let found = dataset.dtype().and_then(|dtype| dtype.to_descriptor()).explained()?;
        let dtype = Dtype::ALL.iter().copied().find(|&dtype| descriptor(Some(dtype)) == found);
        let dtype = dtype.ok_or_else(|| Error::invalid(format!("it holds {found}, and not integers or floats")))?;
        let shape = extents(&dataset.shape());
        super::row_size(dtype, &shape)?;
        let grid = Grid::of_rows(&Field::array(Field::IMAGE, dtype, &shape[1..]), shape[0], 1);
        let chunk = dataset.chunk().map_or_else(|| grid.chunk_shape().to_vec(), |chunk| extents(&chunk));
        let hdf5 = Hdf5 { file: file.clone(), name: name.to_owned(), dtype, grid, numbers: None };
        Part::array("an HDF5 dataset", dtype, &shape, Bands::new(hdf5, &shape, &chunk, dtype.size() as u64, memory))
    };
    if let Some(name) = member.filter(|name| file.dataset(name).is_ok()) {
        return open(name);
    }
    let mut datasets = Vec::new();
    list(&file, "", &mut datasets)?;
    let members: Vec<_> = datasets.into_iter().map(|(name, dataset)| (name, extents(&dataset.shape()))).collect();
    open_member(&members, member, open)
}

/// Where the library may look for a file that `holder` names: in the current folder and beside
/// `holder`, with and without the name's own folders. `%b` stands for 0, 1, 2 and so on.
fn candidates(holder: &Path, name: &str) -> Vec<PathBuf> {
    let existing = |block: u64| {
        let name = PathBuf::from(name.replace("%b", &block.to_string()));
        let bare = PathBuf::from(name.file_name().unwrap_or_default());
        let places = [holder.with_file_name(&name), holder.with_file_name(&bare), name, bare];
        Some(places.into_iter().filter(|place| place.is_file()).collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    match name {
        "." => vec![holder.to_owned()],
        _ => (0..if name.contains("%b") { u64::MAX } else { 1 }).map_while(existing).flatten().collect(),
    }
}

/// The file itself, and those in which `member`, or else any dataset, keeps its values: through an
/// external link, as external storage, or as the sources of a virtual dataset.
pub(super) fn linked_files(path: &Path, member: Option<&str>) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    let mut waiting = vec![(path.to_owned(), member.map(str::to_owned))];
    while let Some((path, member)) = waiting.pop() {
        let is_new = seen.insert((path.canonicalize()?, member.clone()));
        let Some(file) = is_new.then(|| File::open(files.push_mut(path)).ok()).flatten() else { continue };
        let mut datasets =
            Vec::from_iter(member.and_then(|name| file.dataset(&name).ok().map(|dataset| (name, dataset))));
        if datasets.is_empty() {
            list(&file, "", &mut datasets)?;
        }
        for (_, dataset) in datasets {
            let (holder, properties) = (PathBuf::from(dataset.filename()), dataset.dcpl().explained()?);
            files.extend(properties.external().iter().flat_map(|storage| candidates(&holder, &storage.name)));
            for [file, source] in virtual_sources(&dataset)? {
                let places = candidates(&holder, &file).into_iter();
                waiting.extend(places.map(|place| (place, Some(source.clone()))));
            }
            files.push(holder);
        }
    }
    Ok(files)
}

struct Hdf5 {
    file: File,
    name: String,
    dtype: Dtype,
    grid: Grid,
    /// The dataset is open only while it is being read, since its cache goes with it.
    numbers: Option<Numbers>,
}

impl Ranges for Hdf5 {
    fn read(&mut self, rows: Range<u64>) -> Result<Vec<u8>> {
        let numbers = match &mut self.numbers {
            Some(numbers) => numbers,
            closed => closed.insert(Numbers::new(self.file.dataset(&self.name).explained()?, self.dtype)?),
        };
        let ranges = self.grid.whole(rows);
        let mut bytes = vec![0; self.grid.box_size(&ranges)];
        numbers.read(&ranges, &mut bytes).map(|()| bytes)
    }

    fn release(&mut self) {
        self.numbers = None;
    }
}
