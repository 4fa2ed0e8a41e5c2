//! Copying Parquet into other row groups column by column, as the format stores it. The schema stays just as it is,
//! whatever its types mean.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{Encoding, PageType, Type};
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96Type,
};
use parquet::errors::{ParquetError, Result as Coded};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use crate::base::error::{Context, Error, Result, without_panics};
use crate::data::Codec;
use crate::formats::parquet::values::ColumnChunks;
use crate::formats::parquet::{compression, foreign::footer};
use crate::sys::interrupt;

/// Row groups are read ahead of their encoding up to about this many bytes, and at least one at a time.
const WAVE: u64 = 32 << 20;
/// The writer ends a page only after a multiple of this many values.
const WRITE_BATCH: usize = 1024;

/// Some rows of one row group of a source.
struct Span {
    path: PathBuf,
    footer: Arc<ParquetMetaData>,
    group: usize,
    rows: Range<usize>,
}

type Encoded = (Bytes, ColumnCloseResult);
/// One column of one new row group, which any thread may encode.
type Unencoded = Box<dyn FnOnce() -> Coded<Encoded> + Send>;
/// Reads a column's next rows.
type Cursor<'a> = Box<dyn FnMut(usize) -> Coded<Unencoded> + Send + 'a>;

/// Leaves out a column's first page of values.
///
/// Readers take a categorical column's categories from its dictionary, but the writer puts only the values that it meets
/// there, as it meets them. So it is first given a page of all categories in their order.
struct WithoutFirstPage<W> {
    inner: W,
    is_armed: bool,
    end: u64,
}

impl<W: PageWriter> PageWriter for WithoutFirstPage<W> {
    fn write_page(&mut self, page: CompressedPage) -> Coded<PageWriteSpec> {
        if page.page_type() != PageType::DICTIONARY_PAGE && std::mem::take(&mut self.is_armed) {
            return Ok(PageWriteSpec { offset: self.end, ..PageWriteSpec::new() });
        }
        self.inner.write_page(page).inspect(|written| self.end = written.offset + written.bytes_written)
    }

    fn close(&mut self) -> Coded<()> {
        self.inner.close()
    }
}

/// `first_page` is empty, or the categories over and over to the length of a page.
fn cursor<T: DataType>(
    spans: &[Span],
    leaf: usize,
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    first_page: Vec<T::T>,
) -> Cursor<'_> {
    let mut spans = spans.iter();
    let mut open: Option<(ColumnReaderImpl<T>, usize)> = None;
    Box::new(move |rows| {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let mut missing = rows;
        while missing > 0 {
            let cut_off = || ParquetError::General("it has fewer rows than it says".to_owned());
            let (mut reader, left) = if let Some(open) = open.take() {
                open
            } else {
                let Span { path, footer, group, rows } = spans.next().ok_or_else(cut_off)?;
                // Each reader has a file of its own, since the library's clones of one share a position.
                let group = footer.row_group(*group);
                let values = ColumnChunks::open(path, [group.column(leaf)]);
                let pages = SerializedPageReader::new(
                    Arc::new(values.map_err(|error| ParquetError::General(error.to_string()))?),
                    group.column(leaf),
                    group.num_rows() as usize,
                    None,
                )?;
                let mut reader = ColumnReaderImpl::<T>::new(column.clone(), Box::new(pages));
                reader.skip_records(rows.start)?;
                (reader, rows.len())
            };
            let (read, ..) =
                reader.read_records(missing.min(left), Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            missing -= Some(read).filter(|&read| read > 0).ok_or_else(cut_off)?;
            open = (read < left).then(|| (reader, left - read));
        }
        let (column, properties, first_page) = (column.clone(), properties.clone(), first_page.clone());
        Ok(Box::new(move || {
            let mut out = TrackedWrite::new(Vec::new());
            let pages = WithoutFirstPage {
                inner: SerializedPageWriter::new(&mut out),
                is_armed: !first_page.is_empty(),
                end: 0,
            };
            let mut writer =
                get_typed_column_writer::<T>(get_column_writer(column.clone(), properties, Box::new(pages)));
            let levels = |most: i16, levels| (most > 0).then_some(levels);
            let all_defined = vec![column.max_def_level(); first_page.len()];
            if !first_page.is_empty() {
                writer.write_batch(&first_page, levels(column.max_def_level(), &all_defined[..]), None)?;
            }
            writer.write_batch(
                &values,
                levels(column.max_def_level(), &definitions),
                levels(column.max_rep_level(), &repetitions),
            )?;
            let mut closed = writer.close()?;
            if !first_page.is_empty() {
                let metadata =
                    closed.metadata.into_builder().clear_page_encoding_stats().set_definition_level_histogram(None);
                let metadata = metadata.set_unencoded_byte_array_data_bytes(None).build()?;
                closed = ColumnCloseResult {
                    rows_written: rows as u64,
                    metadata,
                    column_index: None,
                    offset_index: None,
                    ..closed
                };
            }
            Ok((out.into_inner()?.into(), closed))
        }))
    })
}

/// Whether the files store their columns alike.
pub(super) fn have_one_schema(pieces: &[(PathBuf, Range<u64>)]) -> Result<bool> {
    let schemas = pieces.iter().map(|(path, _)| Ok(footer(path).in_input(path)?.file_metadata().schema_descr_ptr()));
    schemas.process_results(|mut schemas| schemas.all_equal())
}

fn spans_of(pieces: &[(PathBuf, Range<u64>)]) -> Result<Vec<Span>> {
    let mut spans = Vec::new();
    for (path, wanted) in pieces {
        let footer = Arc::new(footer(path).in_input(path)?);
        let mut end = 0;
        for (group, about) in footer.row_groups().iter().enumerate() {
            let start = end;
            end += about.num_rows() as u64;
            let rows =
                (wanted.start.clamp(start, end) - start) as usize..(wanted.end.clamp(start, end) - start) as usize;
            spans.extend((!rows.is_empty()).then(|| Span { path: path.clone(), footer: footer.clone(), group, rows }));
        }
    }
    Ok(spans)
}

/// Writes these rows of some files, which have one schema, in row groups of `chunks` rows. Each column keeps its codec unless
/// one is given.
pub(super) fn copy(
    pieces: &[(PathBuf, Range<u64>)],
    chunks: &[u64],
    codec: Option<Codec>,
    categories: &HashMap<String, Vec<String>>,
    out: impl Write + Send,
) -> Result<()> {
    let first = footer(&pieces[0].0)?;
    let schema = first.file_metadata().schema_descr();
    let spans = spans_of(pieces)?;
    let first_page = |column: &ColumnDescPtr| {
        let names =
            categories.get(column.name()).filter(|_| column.path().parts().len() == 1).map_or(&[][..], Vec::as_slice);
        names
            .iter()
            .map(|name| ByteArray::from(name.as_str()))
            .cycle()
            .take(names.len().next_multiple_of(16 * WRITE_BATCH))
            .collect_vec()
    };
    let mut properties = WriterProperties::builder()
        .set_write_batch_size(WRITE_BATCH)
        .set_key_value_metadata(first.file_metadata().key_value_metadata().cloned());
    for old in spans.first().iter().flat_map(|span| span.footer.row_group(span.group).columns()) {
        let path = || old.column_path().clone();
        let has_dictionary =
            old.encodings().any(|encoding| [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY].contains(&encoding));
        properties = properties
            .set_column_compression(path(), codec.map_or_else(|| old.compression(), compression))
            .set_column_bloom_filter_enabled(path(), old.bloom_filter_offset().is_some())
            .set_column_dictionary_enabled(path(), has_dictionary);
        if let Some(encoding) = old
            .encodings()
            .find(|encoding| [Encoding::BYTE_STREAM_SPLIT, Encoding::DELTA_BINARY_PACKED].contains(encoding))
        {
            properties = properties.set_column_encoding(path(), encoding);
        }
        if let length @ 1.. = first_page(&old.column_descr_ptr()).len() {
            properties = properties
                .set_column_dictionary_enabled(path(), true)
                .set_column_dictionary_page_size_limit(path(), usize::MAX)
                .set_column_data_page_size_limit(path(), usize::MAX)
                .set_column_data_page_row_count_limit(path(), length)
                .set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    let properties = Arc::new(properties.build());
    let open = |(leaf, column): (usize, &ColumnDescPtr)| {
        let (own, properties) = (column.clone(), properties.clone());
        match column.physical_type() {
            Type::BOOLEAN => cursor::<BoolType>(&spans, leaf, own, properties, Vec::new()),
            Type::INT32 => cursor::<Int32Type>(&spans, leaf, own, properties, Vec::new()),
            Type::INT64 => cursor::<Int64Type>(&spans, leaf, own, properties, Vec::new()),
            Type::INT96 => cursor::<Int96Type>(&spans, leaf, own, properties, Vec::new()),
            Type::FLOAT => cursor::<FloatType>(&spans, leaf, own, properties, Vec::new()),
            Type::DOUBLE => cursor::<DoubleType>(&spans, leaf, own, properties, Vec::new()),
            Type::BYTE_ARRAY => cursor::<ByteArrayType>(&spans, leaf, own, properties, first_page(column)),
            Type::FIXED_LEN_BYTE_ARRAY => cursor::<FixedLenByteArrayType>(&spans, leaf, own, properties, Vec::new()),
        }
    };
    let mut cursors = schema.columns().iter().enumerate().map(open).collect_vec();
    let mut writer =
        SerializedFileWriter::new(out, schema.root_schema_ptr(), properties.clone()).map_err(Error::failed)?;

    let row_size = |span: &Span| {
        span.footer.row_group(span.group).total_byte_size() as u64 / span.footer.row_group(span.group).num_rows() as u64
    };
    let chunk_size =
        spans.iter().map(row_size).max().unwrap_or(0).saturating_mul(chunks.iter().copied().max().unwrap_or(0));
    let mut waves = chunks.chunks((WAVE / chunk_size.max(1)).clamp(1, 1024) as usize);
    // For each column, its share of each row group of a wave.
    let mut waiting: Vec<Vec<Unencoded>> = Vec::new();
    loop {
        interrupt::check()?;
        let wave = waves.next();
        let read = |cursor: &mut Cursor| {
            without_panics(|| {
                wave.unwrap_or_default()
                    .iter()
                    .map(|&rows| cursor(rows as usize))
                    .collect::<Coded<_>>()
                    .map_err(Error::invalid)
            })
        };
        let mut store = |columns: Vec<Vec<Unencoded>>| {
            let encoded = columns
                .into_par_iter()
                .map(|groups| groups.into_par_iter().map(|encode| encode()).collect::<Coded<Vec<_>>>());
            let mut columns = encoded.collect::<Coded<Vec<_>>>()?.into_iter().map(Vec::into_iter).collect_vec();
            (0..columns.first().map_or(0, ExactSizeIterator::len)).try_for_each(|_| {
                let mut group = writer.next_row_group()?;
                columns
                    .iter_mut()
                    .filter_map(Iterator::next)
                    .try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
                group.close().map(drop)
            })
        };
        let (next, stored) = rayon::join(|| cursors.par_iter_mut().map(read).collect::<Result<_>>(), || store(waiting));
        waiting = stored.map_err(Error::failed).and(next)?;
        if wave.is_none() {
            return writer.close().map(drop).map_err(Error::failed);
        }
    }
}
