//! An array in a Zarr store, of version 2 or 3.

use std::path::Path;
use std::sync::Arc;

use zarrs::array::{Array, ArrayBytes, ArraySubset, DataType, data_type};
use zarrs_filesystem::FilesystemStore;

use super::{LARGEST_ROW, Part, Source, open_member, row_size};
use crate::data::{Dtype, Rows};
use crate::error::{Context, Error, Result};

pub(super) fn is_zarr(path: &Path) -> bool {
    ["zarr.json", ".zarray", ".zgroup"].iter().any(|name| path.join(name).is_file())
}

fn data_type(dtype: Dtype) -> DataType {
    match dtype {
        Dtype::U8 => data_type::uint8(),
        Dtype::U16 => data_type::uint16(),
        Dtype::U32 => data_type::uint32(),
        Dtype::U64 => data_type::uint64(),
        Dtype::I8 => data_type::int8(),
        Dtype::I16 => data_type::int16(),
        Dtype::I32 => data_type::int32(),
        Dtype::I64 => data_type::int64(),
        Dtype::F16 => data_type::float16(),
        Dtype::F32 => data_type::float32(),
        Dtype::F64 => data_type::float64(),
    }
}

fn array(path: &Path) -> Result<Array<FilesystemStore>> {
    Array::open(Arc::new(FilesystemStore::new(path).map_err(Error::invalid)?), "/").map_err(Error::invalid)
}

fn is_group(path: &Path) -> bool {
    let document = std::fs::read(path.join("zarr.json"))
        .ok()
        .and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
    path.join(".zgroup").is_file() || document.is_some_and(|document| document["node_type"] == "group")
}

fn open_one(path: &Path) -> Result<Part> {
    let array = array(path)?;
    let dtype = Dtype::ALL.iter().copied().find(|&dtype| data_type(dtype) == *array.data_type());
    let dtype =
        dtype.ok_or_else(|| Error::invalid(format!("it holds {}, and not integers or floats", array.data_type())))?;
    let shape = array.shape().to_vec();
    let row_size = row_size(dtype, &shape)? as usize;
    let chunk = array.chunk_shape(&vec![0; shape.len()]).map_err(Error::invalid)?;
    if chunk.iter().fold(dtype.size() as u64, |size, extent| size.saturating_mul(extent.get())) > 4 * LARGEST_ROW {
        return Err(Error::invalid("its chunks are over the limit of 4 GiB"));
    }
    Part::array("a Zarr array", dtype, &shape, Zarr { array, row_size, per_chunk: chunk[0].get() })
}

pub(super) fn open(path: &Path, member: Option<&str>) -> Result<Part> {
    if !is_group(path) && member.is_none() {
        return open_one(path);
    }
    let nodes = walkdir::WalkDir::new(path)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| is_zarr(entry.path()));
    let arrays = nodes.flatten().filter(|node| !is_group(node.path())).map(|node| {
        let name = node.path().strip_prefix(path).unwrap_or(node.path()).to_string_lossy().into_owned();
        (name, array(node.path()).map(|array| array.shape().to_vec()).unwrap_or_default())
    });
    open_member(&arrays.collect::<Vec<_>>(), member, |name| open_one(&path.join(name)))
}

struct Zarr {
    array: Array<FilesystemStore>,
    row_size: usize,
    per_chunk: u64,
}

impl Source for Zarr {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        // Rows of one chunk are fetched together, so that it is not decoded for each.
        let step = self.per_chunk.min((64 << 20) / self.row_size as u64).max(1);
        for rows in rows.chunk_by(|a, b| a + 1 == *b || a / step == b / step) {
            let span = rows[0]..rows[rows.len() - 1] + 1;
            let ranges: Vec<_> =
                std::iter::once(span.clone()).chain(self.array.shape()[1..].iter().map(|&extent| 0..extent)).collect();
            let decoded = self.array.retrieve_array_subset::<ArrayBytes>(&ArraySubset::new_with_ranges(&ranges));
            let bytes = decoded.context(|| format!("rows {span:?}"))?.into_fixed().map_err(Error::invalid)?;
            for row in rows {
                out.push(0, &bytes[(row - span.start) as usize * self.row_size..][..self.row_size]);
            }
        }
        Ok(())
    }
}
