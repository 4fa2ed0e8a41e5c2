//! The datasets in an HDF5 file that any program wrote.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5_metno::dataset::Layout;
use hdf5_metno::filters::{BloscShuffle, Filter};
use hdf5_metno::{Dataset, File, Group};
use itertools::{Itertools, iproduct};

use super::calls::{self, Explained, NumericDataset, virtual_sources};
use super::{attributes, filters, scales, varying};
use crate::base::error::Result;
use crate::data::{self, Attributes, Dtype, Variable, boxes};
use crate::formats::common::bands::{Bands, Boxes};
use crate::formats::container::Container;
use crate::formats::foreign::{Contents, ForeignArray, Room, StoredLayout, row_size};

/// Groups may link to each other in a circle.
const DEEPEST: usize = 8;
/// How many targets of a file's external links stay open.
const LINKED_FILES: u32 = 100;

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

fn layout_of(dataset: &Dataset) -> StoredLayout {
    let mut layout = StoredLayout { chunk: dataset.chunk().as_deref().map(extents), ..StoredLayout::plain("hdf5") };
    layout.is_contiguous = dataset.layout() == Layout::Contiguous;
    if layout.chunk.is_none() && !layout.is_contiguous {
        layout.obstacle = Some("it is a virtual or a compact dataset, which arraybench does not write".to_owned());
    }
    let Ok(pipeline) = dataset.dcpl().and_then(|properties| properties.get_filters()) else {
        layout.add_codec("an unknown filter", None);
        return layout;
    };
    for filter in &pipeline {
        match filter {
            Filter::Shuffle => layout.add_filter(data::Filter::Shuffle),
            Filter::Fletcher32 => layout.differences.push("the checksums".to_owned()),
            _ => {
                if matches!(filter, Filter::Blosc(.., BloscShuffle::Bit)) {
                    layout.add_filter(data::Filter::BitShuffle);
                }
                layout.add_codec(&format!("filter {}", filter.id()), filters::codec_of(filter));
            }
        }
    }
    layout
}

pub(crate) fn open(path: &Path) -> Result<Contents> {
    filters::register()?;
    let mut builder = hdf5_metno::FileBuilder::new();
    // A virtual dataset does not show its sources' chunks, so only this keeps them from one read to the next.
    // The cache of linked files is for `linked_files`, since a file that is open twice has one set of caches.
    builder.fapl().chunk_cache(8191, 64 << 20, 0.75).elink_file_cache_size(LINKED_FILES);
    Ok(Contents::Members(Box::new(builder.open(path).explained()?)))
}

fn dtype_of(dataset: &Dataset) -> Result<Dtype> {
    calls::dtype_of(&dataset.dtype().and_then(|dtype| dtype.to_descriptor()).explained()?)
}

impl Container for File {
    fn names(&self) -> Result<Vec<String>> {
        let mut datasets = Vec::new();
        list(self, "", &mut datasets)?;
        Ok(datasets
            .into_iter()
            .filter(|(_, dataset)| !scales::is_bare_dimension(dataset))
            .map(|(name, _)| name)
            .collect())
    }

    fn shape(&self, name: &str) -> Option<Vec<u64>> {
        self.dataset(name)
            .ok()
            .filter(|dataset| !scales::is_bare_dimension(dataset))
            .map(|dataset| extents(&dataset.shape()))
    }

    fn array(&self, name: &str, room: &Room) -> Result<ForeignArray> {
        let dataset = self.dataset(name).explained()?;
        let kind = if self.attr("_NCProperties").is_ok() { "a NetCDF-4 variable" } else { "an HDF5 dataset" };
        if let Some(array) = varying::open(&dataset, kind)? {
            return Ok(ForeignArray { layout: Some(layout_of(&dataset)), ..array });
        }
        let (dtype, shape) = (dtype_of(&dataset)?, extents(&dataset.shape()));
        row_size(dtype, &shape)?;
        let chunk = dataset.chunk().map_or_else(|| [&[1], &shape[1..]].concat(), |chunk| extents(&chunk));
        let hdf5 = Hdf5 { file: self.clone(), name: name.to_owned(), dtype, numbers: None };
        let array = ForeignArray::new(kind, dtype, &shape, Bands::new(hdf5, dtype, &shape, &chunk, room))?;
        Ok(ForeignArray { layout: Some(layout_of(&dataset)), ..array })
    }

    fn values(&self, name: &str) -> Result<(Dtype, Vec<u8>)> {
        let dataset = self.dataset(name).explained()?;
        let dtype = dtype_of(&dataset)?;
        Ok((dtype, calls::read_whole(&dataset, dtype)?))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        scales::variable(&self.dataset(name).explained()?, name)
    }

    fn scales(&self, name: &str, _: &Variable) -> Vec<String> {
        let attached = self.dataset(name).map(|dataset| scales::attached(&dataset)).unwrap_or_default();
        let names = attached.into_iter().flatten().map(|scale| scale.name().trim_start_matches('/').to_owned());
        names.filter(|name| Container::shape(self, name).is_some()).collect()
    }

    fn attributes(&self) -> Result<Attributes> {
        attributes::read(self, scales::is_bookkeeping)
    }
}

/// Where the library may look for a file that `holder` names: in the current folder, beside `holder`,
/// and in the folders that its variables list, with and without the name's own folders.
fn candidates(holder: &Path, name: &str) -> Vec<PathBuf> {
    let homes = [holder.to_owned(), holder.canonicalize().unwrap_or_default()].map(|file| file.with_file_name(""));
    let lists = ["HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"].map(|list| std::env::var(list).unwrap_or_default());
    let listed = lists
        .iter()
        .flat_map(|list| list.split(':'))
        .map(|folder| folder.replace("${ORIGIN}", &homes[1].to_string_lossy()));
    let folders = listed.map(PathBuf::from).chain(homes.clone()).chain([PathBuf::new()]).collect_vec();
    // In the name of a virtual dataset's source, `%b` stands for 0, 1, 2 and so on, and `%%` for `%`.
    let existing = |block: u64| {
        let name = PathBuf::from(name.split("%%").map(|part| part.replace("%b", &block.to_string())).join("%"));
        let forms = [name.as_os_str(), name.file_name().unwrap_or_default()];
        let places = iproduct!(&folders, forms).map(|(folder, name)| folder.join(name));
        Some(places.filter(|place| place.is_file()).collect_vec()).filter(|found| !found.is_empty())
    };
    match name {
        "." => vec![holder.to_owned()],
        _ => (0..if name.replace("%%", "").contains("%b") { u64::MAX } else { 1 })
            .map_while(existing)
            .flatten()
            .collect(),
    }
}

/// The file itself, and those in which `member`, or else any dataset, keeps its values: through
/// external links, as external storage, or as the sources of a virtual dataset.
pub(crate) fn linked_files(path: &Path, member: Option<&str>) -> Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    let mut builder = hdf5_metno::FileBuilder::new();
    // With this cache, every file along a chain of external links stays open, and so shows in /proc.
    builder.fapl().elink_file_cache_size(LINKED_FILES);
    let mut waiting = vec![(path.to_owned(), member.map(str::to_owned))];
    while let Some((path, member)) = waiting.pop() {
        let is_new = seen.insert((path.canonicalize()?, member.clone()));
        let Some(file) = is_new.then(|| builder.open(files.push_mut(path)).ok()).flatten() else { continue };
        let mut datasets =
            Vec::from_iter(member.and_then(|name| file.dataset(&name).ok().map(|dataset| (name, dataset))));
        if datasets.is_empty() {
            list(&file, "", &mut datasets)?;
        }
        files.extend(std::fs::read_dir("/proc/self/fd")?.flatten().filter_map(|open| open.path().read_link().ok()));
        for (_, dataset) in datasets {
            let (holder, properties) = (PathBuf::from(dataset.filename()), dataset.dcpl().explained()?);
            files.extend(properties.external().iter().flat_map(|storage| candidates(&holder, &storage.name)));
            for [file, source] in virtual_sources(&dataset)? {
                waiting.extend(candidates(&holder, &file).into_iter().map(|place| (place, Some(source.clone()))));
            }
        }
    }
    Ok(files)
}

struct Hdf5 {
    file: File,
    name: String,
    dtype: Dtype,
    /// The dataset is open only while it is being read, since its cache goes with it.
    numbers: Option<NumericDataset>,
}

impl Boxes for Hdf5 {
    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let numbers = match &mut self.numbers {
            Some(numbers) => numbers,
            closed => closed.insert(NumericDataset::new(self.file.dataset(&self.name).explained()?, self.dtype)?),
        };
        let mut bytes = vec![0; boxes::elements(ranges) as usize * self.dtype.size()];
        numbers.read(ranges, &mut bytes).map(|()| bytes)
    }

    fn release(&mut self) {
        self.numbers = None;
    }
}
