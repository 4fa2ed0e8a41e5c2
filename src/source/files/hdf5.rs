//! A dataset in an HDF5 file.

use std::path::Path;

use hdf5_metno::Group;

use super::{Part, Source, open_member};
use crate::data::grid::Grid;
use crate::data::{Dtype, Field, Rows, Selection};
use crate::error::{Error, Result};
use crate::h5::calls::{Explained, Numbers, descriptor};
use crate::h5::filters;

/// Groups may link to each other in a circle.
const DEEPEST: usize = 8;

fn list(group: &Group, depth: usize, members: &mut Vec<(String, Vec<u64>)>) -> Result<()> {
    for dataset in group.datasets().explained()? {
        members.push((
            dataset.name().trim_start_matches('/').to_owned(),
            dataset.shape().iter().map(|&extent| extent as u64).collect(),
        ));
    }
    if depth < DEEPEST && members.len() < 10_000 {
        group.groups().explained()?.iter().try_for_each(|group| list(group, depth + 1, members))?;
    }
    Ok(())
}

pub(super) fn open(path: &Path, member: Option<&str>) -> Result<Part> {
    filters::register()?;
    let mut builder = hdf5_metno::FileBuilder::new();
    builder.fapl().chunk_cache(8191, 64 << 20, 0.75);
    let file = builder.open(path).explained()?;
    let open = |name: &str| {
        let dataset = file.dataset(name).explained()?;
        let found = dataset.dtype().and_then(|dtype| dtype.to_descriptor()).explained()?;
        let dtype = Dtype::ALL.iter().copied().find(|&dtype| descriptor(Some(dtype)) == found);
        let dtype = dtype.ok_or_else(|| Error::invalid(format!("it holds {found}, and not integers or floats")))?;
        let shape: Vec<u64> = dataset.shape().iter().map(|&extent| extent as u64).collect();
        super::row_size(dtype, &shape)?;
        let grid = Grid::of_rows(&Field::array(Field::IMAGE, dtype, &shape[1..]), shape[0], 1);
        Part::array("an HDF5 dataset", dtype, &shape, Hdf5 { numbers: Numbers::new(dataset, dtype)?, grid })
    };
    if let Some(name) = member.filter(|name| file.dataset(name).is_ok()) {
        return open(name);
    }
    let mut members = Vec::new();
    list(&file, 0, &mut members)?;
    open_member(&members, member, open)
}

struct Hdf5 {
    numbers: Numbers,
    grid: Grid,
}

impl Source for Hdf5 {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        Selection::Rows(rows).spans().into_iter().try_for_each(|span| {
            let ranges = self.grid.whole(span.clone());
            self.numbers
                .read(&ranges, out.grow(0, self.grid.box_size(&ranges)))
                .map_err(|error| error.about(format!("rows {span:?}")))
        })
    }
}
