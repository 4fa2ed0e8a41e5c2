//! Zarr, through the zarrs crate: a group with one array per field.

mod codecs;
pub(crate) mod copy;
mod delta;
mod direct;
mod documents;
pub(crate) mod foreign;
mod meaning;
mod metadata;
mod objects;
mod ome;
mod per_chunk;
mod read;
mod rows;
mod served;
mod store;
mod subsets;
pub(crate) mod tree;
mod tuning;
mod unsynced;
mod values;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;

use self::tuning::{Config, OF_FILES};
use super::common::{CheckedReader, chunks, python_from_bytes, read_method_is_open};
use crate::backend::{ArrayBackend, Capabilities, Reader, Spec, Writer, refuse};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::grid::Grid;
use crate::data::meaning::{OWN_COORDINATES, OWN_FIELDS};
use crate::data::{Field, Meaning, ValueType, default_field};
use crate::formats::container::Container;
use crate::formats::{CreateInBoxes, Format, Inventory};
use crate::storage::{Listing, s3};

/// The crate reports no version of its own, so Cargo.toml pins it to this one.
const FILESYSTEM_VERSION: &str = "0.3.14";

/// The metadata and the chunks of an array, or of a group and all that is in it, in either version.
fn store_files(listing: &Listing) -> Vec<String> {
    let is_metadata = |document: &serde_json::Value| document["zarr_format"].is_u64();
    let documents = ["zarr.json", ".zarray", ".zgroup"].map(|name| listing.json(name));
    let Some(document) = documents.into_iter().find(is_metadata) else { return Vec::new() };
    let metadata = listing.matching(r"zarr\.json|\.z(array|group|attrs|metadata)");
    let Some(rank) = document["shape"].as_array().map(Vec::len) else {
        return [metadata, listing.pick_in_folders(|_, member| store_files(member))].concat();
    };
    let chunks = if document["chunk_key_encoding"]["name"] == "default" {
        format!(r"c([./]\d+){{{rank}}}|c/(\d+/)*")
    } else {
        format!(r"\d+([./]\d+){{{}}}|(\d+/)+", rank.saturating_sub(1))
    };
    [metadata, listing.matching(&chunks)].concat()
}

/// What an [`Inventory`] calls the array that is a store by itself.
const ROOT_ARRAY: &str = "an array with no name";

/// The paths of the arrays and the groups below a group.
fn members(listing: &Listing) -> Vec<String> {
    let of_folder = |folder: &str| {
        let node = listing.at(folder);
        let inside = if is_array(&node) { return vec![folder.to_owned()] } else { members(&node) };
        [String::new()].into_iter().chain(inside).map(|path| format!("{folder}/{path}")).collect()
    };
    listing.folders().into_iter().flat_map(of_folder).collect()
}

fn is_array(node: &Listing) -> bool {
    node.names.contains(".zarray") || node.json("zarr.json")["shape"].is_array()
}

fn inventory(listing: &Listing) -> Inventory {
    if is_array(listing) {
        return Inventory { arrays: [ROOT_ARRAY.to_owned()].into(), is_ours: false };
    }
    let roots = [listing.json("zarr.json")["attributes"].take(), listing.json(".zattrs")];
    let lists = roots.iter().flat_map(|root| [&root[OWN_FIELDS], &root[OWN_COORDINATES]]);
    let listed = lists.filter_map(|list| list.as_str()).flat_map(str::split_whitespace);
    // xarray copies our lists into the stores that it writes.
    let is_copy = documents::is_consolidated_by_others(listing);
    Inventory::new(members(listing).into_iter().collect(), listed.filter(|_| !is_copy))
}

pub(super) struct Zarr;

impl ArrayBackend for Zarr {
    fn name(&self) -> &'static str {
        "zarr"
    }

    fn version(&self) -> Result<String> {
        Ok(format!("zarrs {}, zarrs_filesystem {FILESYSTEM_VERSION}", zarrs::version::version_str()))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            some_fields: true,
            filters: true,
            shards: true,
            split_rows: true,
            split_fields: true,
            varying_fields: true,
            appends: true,
            s3: true,
            ..Capabilities::with_codecs(&["zstd", "gzip", "blosc-zstd", "blosc-lz4", "pcodec"])
        }
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let (config, settings) = Config::of(spec)?;
        spec.refuse_bare_bit_shuffle()?;
        if spec.layout.codec.is_pcodec() {
            let is_wide = matches!(spec.chunked().value_type(), Some(ValueType::Number(dtype)) if dtype.size() > 1);
            refuse(!is_wide, || "pcodec takes numbers of 16 bits or more".into())?;
            refuse(!spec.layout.filter.is_none(), || "pcodec takes its own differences, and no --filter".into())?;
        }
        chunks::check_size(spec)?;
        if let Some(shard) = &spec.layout.shard {
            refuse(config.v2, || "Zarr v2 has no shards".into())?;
            let whole = metadata::shard_shape(spec, spec.chunked()).is_some();
            refuse(!whole, || {
                format!(
                    "a shard of {} is not a whole number of chunks of {}",
                    text::shape(shard),
                    text::shape(&spec.layout.chunk)
                )
            })?;
        }
        let mut settings = settings.with("store_empty_chunks", "true").into_settings();
        settings.is_own_code = config.direct_chunks || config.has_own_store && spec.url().is_none();
        settings.has_alternative = config.may_use_direct_io || config.reads_at_addresses && read_method_is_open(spec);
        if spec.url().is_some() {
            let loses_names = spec.batch.is_none() && !config.direct_chunks && !objects::keeps_names(spec);
            refuse(loses_names, || "zarrs would escape a field's name that is not ASCII; leave out --tuning".into())?;
            if let Some((key, _)) = spec.options().find(|(key, _)| OF_FILES.contains(key)) {
                return Err(Error::unsupported(format!("zarr.{key} is a setting of files, and not of S3")));
            }
            settings.library.retain(|key, _| !OF_FILES.contains(&key.as_str()));
        } else if config.file_sync {
            settings.library.insert("file_sync".to_owned(), "true".to_owned());
            settings.syncs_itself = Some("every file, but no folder".to_owned());
        }
        Ok(settings.into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        let field = default_field(&spec.fields);
        let array = format!("data[\"{}\"]", field.name());
        let row = match field.dtype() {
            Some(_) => format!("{array}[0]"),
            // An index alone would give the value inside an array of no dimensions.
            None if field.is_text() => format!("{array}[0:1][0]"),
            None => python_from_bytes(field, &format!("{array}[0:1][0]")),
        };
        Some(format!("import numpy, zarr\ndata = zarr.open_group({}, mode=\"r\")\nrow = {row}", spec.python_path()))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::ZarrWriter::create(spec, &Config::of(spec)?.0)?))
    }

    fn extend(&self, spec: &Spec, rows: Range<u64>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::ZarrWriter::open(spec, &Config::of(spec)?.0, rows.start == 0, rows)?))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(CheckedReader::reader(spec, read::ZarrReader::open(spec, &Config::of(spec)?.0)?))
    }
}

impl Format for Zarr {
    fn store_files(&self, listing: &Listing) -> Vec<String> {
        store_files(listing)
    }

    fn inventory(&self, listing: &Listing) -> Result<Inventory> {
        Ok(inventory(listing))
    }

    fn largest_file(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        let rows = spec.layout.outer_shape()[0];
        let of_field = |field: &Field| match field.dtype() {
            Some(dtype) => {
                spec.shard(field).unwrap_or_else(|| spec.chunk(field)).iter().product::<u64>() * dtype.size() as u64
            }
            None => rows.saturating_mul(row_size),
        };
        spec.fields.iter().map(of_field).max().unwrap_or(0)
    }

    /// zarrs' own store sends each object in one request.
    fn largest_upload(&self, spec: &Spec) -> u64 {
        let is_direct = Config::of(spec).is_ok_and(|(config, _)| config.direct_chunks);
        if is_direct { s3::MOST_PARTS * s3::PART as u64 } else { s3::LARGEST_REQUEST }
    }

    fn has_parts(&self, _: &Spec) -> bool {
        true
    }

    fn has_type(&self, values: &ValueType, _: &Meaning) -> bool {
        !matches!(values, ValueType::Complex(_))
    }

    fn container(&self, store: &std::path::Path) -> Result<Option<Box<dyn Container>>> {
        Ok(Some(Box::new(foreign::Group(store.to_owned()))))
    }

    fn create_in_boxes(&self) -> Option<CreateInBoxes> {
        Some(|spec| Ok(Box::new(write::ZarrWriter::create(spec, &Config::of(spec)?.0)?)))
    }

    fn meaning_files(&self, spec: &Spec, meaning: &Meaning) -> Option<u64> {
        Some(meaning::files(spec, meaning, Config::of(spec).is_ok_and(|(config, _)| config.v2)))
    }

    fn add_meaning(&self, spec: &Spec, meaning: &Meaning) -> Result<()> {
        meaning::add(spec, meaning, Config::of(spec)?.0.v2)
    }

    fn estimate_size(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        chunks::padded_size(spec, row_size, if spec.layout.shard.is_some() { 16 } else { chunks::FILE_BLOCK })
    }

    fn growing_files(&self, spec: &Spec, _: u64) -> u64 {
        let file = |field| spec.shard(field).unwrap_or_else(|| spec.chunk(field));
        spec.fields.iter().map(|field| Grid::new(field, spec.rows, file(field)).chunks()).sum()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reported_file_store_is_the_pinned_one() {
        let pin = format!("zarrs_filesystem = \"={}\"", super::FILESYSTEM_VERSION);
        assert!(include_str!("../../../Cargo.toml").contains(&pin));
    }
}
