//! Parquet files that any program wrote.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::CompressionCodec;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::values::ColumnChunks;
use super::{DICTIONARY, NAME, PAGE_SIZE};
use crate::base::error::{Context, Error, Result, without_panics};
use crate::data::Codec;
use crate::formats::common::columnar::foreign::{self, Batches, ForeignFile};
use crate::formats::foreign::{Contents, StoredLayout};
use crate::formats::inputs::{FileFormat, Open};

pub(crate) static FILES: FileFormat = FileFormat {
    name: "Parquet",
    recognises: |head| head.is_binary && (head.bytes.starts_with(super::MAGIC) || head.bytes.starts_with(b"PARE")),
    open: Open::Shards {
        extensions: &["parquet"],
        may_be_gzipped: false,
        open: |paths, folder| foreign::open(paths, folder, "Parquet", open_one).map(Contents::from),
    },
};

pub(in crate::formats) fn open_one(path: &Path) -> Result<Box<dyn ForeignFile>> {
    let metadata = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new());
    Ok(Box::new(Opened { metadata: metadata.context(|| "its footer cannot be read")?, path: path.to_owned() }))
}

pub(in crate::formats) fn footer(path: &Path) -> Result<ParquetMetaData> {
    without_panics(|| ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?).map_err(Error::invalid))
}

/// The files whose row groups a dataset's `_metadata` lists.
pub(crate) fn summarised_files(summary: &Path) -> Result<BTreeSet<PathBuf>> {
    let file = |group: &RowGroupMetaData| group.columns().first()?.file_path().map(PathBuf::from);
    Ok(footer(summary)?.row_groups().iter().filter_map(file).collect())
}

/// False only for a sound file without rows.
pub(crate) fn has_rows(path: &Path) -> bool {
    !footer(path).is_ok_and(|footer| footer.file_metadata().num_rows() == 0)
}

/// How many rows of a row group take about `bytes`.
pub(super) fn rows_in(bytes: u64, group: &RowGroupMetaData) -> usize {
    let row_size = group.total_byte_size().max(0) as u64 / group.num_rows().max(1) as u64;
    (bytes / row_size.max(1)).clamp(1, 8192) as usize
}

struct Opened {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
}

impl Opened {
    /// The mean size of a page of one column of the first row group, if the file has an index of its pages.
    fn page_size(&self, column: usize) -> Option<u64> {
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Required);
        let indexed = ArrowReaderMetadata::load(&File::open(&self.path).ok()?, options).ok()?;
        let pages = indexed.metadata().page_index()?.page_locations(0, column)?.len() as u64;
        (indexed.metadata().row_group(0).column(column).uncompressed_size() as u64).checked_div(pages)
    }
}

impl ForeignFile for Opened {
    fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    fn chunks(&self) -> Vec<u64> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect()
    }

    fn batches(&self, chunk: usize, columns: &[usize]) -> Result<Batches> {
        let group = self.metadata.metadata().row_group(chunk);
        let wanted = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let leaves = (0..group.num_columns()).filter(|&leaf| wanted.leaf_included(leaf));
        let values = ColumnChunks::open(&self.path, leaves.map(|leaf| group.column(leaf)))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(values, self.metadata.clone())
            .with_projection(wanted)
            .with_row_groups(vec![chunk])
            .with_batch_size(rows_in(4 << 20, group));
        let place = move || format!("row group {chunk}");
        Ok(Box::new(builder.build().map_err(Error::failed)?.map(move |batch| batch.context(place))))
    }

    fn may_have_nulls(&self, column: usize, chunk: usize) -> bool {
        let schema = self.metadata.parquet_schema();
        let group = self.metadata.metadata().row_group(chunk);
        // A column's first leaf is never before its own place.
        let leaf = (column..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column);
        let nulls = leaf.and_then(|leaf| group.column(leaf).statistics()?.null_count_opt());
        self.metadata.schema().field(column).is_nullable() && nulls != Some(0)
    }

    /// That of its largest column.
    fn layout(&self) -> StoredLayout {
        let mut layout = StoredLayout::plain(NAME);
        let columns = self.metadata.metadata().row_groups().iter().take(1).flat_map(RowGroupMetaData::columns);
        let Some((index, column)) = columns.enumerate().max_by_key(|(_, column)| column.uncompressed_size()) else {
            return layout;
        };
        let codec = match column.compression_codec() {
            CompressionCodec::UNCOMPRESSED => Some(Codec::None),
            CompressionCodec::SNAPPY => Some(Codec::Snappy),
            CompressionCodec::LZ4 | CompressionCodec::LZ4_RAW => Some(Codec::Lz4),
            // A file does not record the level, which hardly changes the speed of reading.
            CompressionCodec::ZSTD => Some(Codec::Zstd(3)),
            CompressionCodec::GZIP => Some(Codec::Gzip(6)),
            _ => None,
        };
        layout.add_codec(&format!("{:?}", column.compression_codec()).to_lowercase(), codec);
        let has_small_pages = self.page_size(index).is_some_and(|size| size < 64 << 10);
        layout.options.extend((!has_small_pages).then(|| (PAGE_SIZE, "1MiB".to_owned())));
        layout.options.extend(column.dictionary_page_offset().map(|_| (DICTIONARY, "true".to_owned())));
        layout
    }
}
