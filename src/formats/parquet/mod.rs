//! Parquet, through the `parquet` crate of arrow-rs. A chunk is a row group.

pub(crate) mod foreign;
mod read;
pub(super) mod values;
pub(super) mod write;

use std::collections::BTreeMap;

use arrow_schema::{DataType, SchemaRef, TimeUnit};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};

use super::common::columnar::read::Effort;
use super::common::columnar::{self, Layout};
use super::common::{Options, READ_METHOD_SETTING, Setting, read_method_is_open};
use crate::backend::{ArrayBackend, Capabilities, Reader, Settings, Spec, Writer};
use crate::base::error::{Error, Result};
use crate::data::{Codec, Dtype, Field, Meaning, ValueType};
use crate::formats::{Format, Inventory};
use crate::storage::Listing;

pub(crate) const MAGIC: &[u8] = b"PAR1";
const NAME: &str = "parquet";
const PAGE_SIZE: &str = "page_size";
const DICTIONARY: &str = "dictionary";

const SETTINGS: &[Setting] = &[
    Setting::new(PAGE_SIZE, "1MiB", "8KiB"),
    Setting::new(DICTIONARY, "true", "false"),
    Setting::new("statistics", "true", "false"),
    Setting::new("offset_index", "false", "true"),
    columnar::FORM_SETTING,
    READ_METHOD_SETTING,
];

#[expect(clippy::struct_excessive_bools, reason = "each is one setting")]
struct Config {
    fields: Vec<Field>,
    schema: SchemaRef,
    /// The places of the columns that are read.
    projection: Vec<usize>,
    compression: Compression,
    page_size: usize,
    dictionary: bool,
    statistics: bool,
    /// Whether the reader loads the index of pages. The writer always stores it.
    offset_index: bool,
    mmap: bool,
    tuned: bool,
}

/// Parquet has no Blosc and no pcodec, which the backend refuses before this is asked.
pub(super) fn compression(codec: Codec) -> Compression {
    match codec {
        Codec::None | Codec::BloscZstd(_) | Codec::BloscLz4(_) | Codec::Pcodec(_) => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Zstd(level) => Compression::ZSTD(ZstdLevel::try_new(level.into()).unwrap_or_default()),
        Codec::Gzip(level) => Compression::GZIP(GzipLevel::try_new(level.into()).unwrap_or_default()),
    }
}

impl Config {
    fn of(spec: &Spec) -> Result<(Self, Options)> {
        let mut options = Options::resolve(NAME, SETTINGS, spec)?;
        let schema = columnar::settle_schema(&mut options, spec)?;
        // Without a dictionary, each element of a list takes at least four bytes.
        let is_narrow = |dtype: Dtype| dtype.size() < 4;
        let mut lists = spec.fields.iter().zip(schema.fields()).filter(|(_, column)| column.data_type().is_list());
        if lists.any(|(field, _)| field.dtype().or(field.ragged().map(|(dtype, _)| dtype)).is_some_and(is_narrow)) {
            options.suggest(spec, DICTIONARY, &true);
        }
        let page_size = options.size(PAGE_SIZE)? as usize;
        if !(1..=1 << 30).contains(&page_size) {
            return Err(Error::invalid("--option parquet.page_size must be from 1 byte to 1GiB"));
        }
        let config = Self {
            fields: spec.fields.clone(),
            schema,
            projection: spec.read_places(),
            compression: compression(spec.layout.codec),
            page_size,
            dictionary: options.flag(DICTIONARY)?,
            statistics: options.flag("statistics")?,
            offset_index: options.flag("offset_index")?,
            mmap: options.settle_read_method(spec, true)?,
            tuned: spec.tuned(),
        };
        Ok((config, options))
    }
}

pub(super) struct Parquet;

impl ArrayBackend for Parquet {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> Result<String> {
        Ok(parquet::file::properties::DEFAULT_CREATED_BY.replace(" version", ""))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            some_fields: true,
            shards: true,
            varying_fields: true,
            s3: true,
            ..Capabilities::with_codecs(&["zstd", "lz4", "gzip", "snappy"])
        }
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let (_, options) = Config::of(spec)?;
        columnar::check(spec)?;
        Ok(Settings { has_alternative: spec.tuned() && read_method_is_open(spec), ..options.into_settings() }.into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        Some(columnar::python(spec, NAME))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        let buffer = if spec.tuned() { 256 << 10 } else { 0 };
        let (config, _) = Config::of(spec)?;
        columnar::write::create::<write::File>(spec, Layout::of(spec, NAME), config.schema.clone(), buffer, config)
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let (config, _) = Config::of(spec)?;
        let effort = if config.offset_index { Effort::Page } else { Effort::Chunk };
        Ok(columnar::read::open::<read::File>(spec, Layout::of(spec, NAME), effort, config))
    }
}

impl Format for Parquet {
    fn store_files(&self, listing: &Listing) -> Vec<String> {
        columnar::store_files(listing, NAME, MAGIC)
    }

    fn inventory(&self, listing: &Listing) -> Result<Inventory> {
        columnar::inventory(listing, read::schema_of)
    }

    fn largest_file(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        columnar::largest_file(spec, row_size)
    }

    fn has_parts(&self, spec: &Spec) -> bool {
        spec.layout.shard.is_some()
    }

    fn has_type(&self, values: &ValueType, _: &Meaning) -> bool {
        columnar::schema::element_type(values)
            .is_some_and(|own| !matches!(own, DataType::Timestamp(TimeUnit::Second, _)))
    }

    fn pads_chunks(&self) -> bool {
        false
    }

    /// pyarrow reads whole row groups, so small pages only cost it time.
    fn options_of_peers(&self) -> &'static [(&'static str, &'static str)] {
        &[(PAGE_SIZE, "1MiB")]
    }

    fn growing_files(&self, spec: &Spec, _: u64) -> u64 {
        Layout::of(spec, NAME).files()
    }
}
