//! Writing a TileDB store.
//!
//! In global order, each append is a submission to one query, which makes one fragment. That query
//! can cover only whole tiles. Rows after those, and all rows in row-major order, make a fragment
//! for each append.

use std::iter::once;
use std::ops::Range;

use super::binding::{Array, Attribute, Buffers, Compressor, Context, Dimension, Mode, Order, Prefilter, Query};
use super::{Config, Part, uri};
use crate::backend::{Spec, Writer};
use crate::base::error::{Context as _, Result};
use crate::data::{Batch, Codec, Column, Field, Filter};
use crate::formats::BoxWriter;

pub(super) fn compression(codec: Codec) -> Option<(Compressor, i32)> {
    match codec {
        Codec::Zstd(level) => Some((Compressor::Zstd, level.into())),
        Codec::Gzip(level) => Some((Compressor::Gzip, level.into())),
        Codec::Lz4 => Some((Compressor::Lz4, 1)),
        Codec::None | Codec::Snappy | Codec::Pcodec(_) | Codec::BloscZstd(_) | Codec::BloscLz4(_) => None,
    }
}

fn prefilters(filter: Filter) -> Vec<Prefilter> {
    let shuffle = match filter.without_delta() {
        Filter::Shuffle => Some(Prefilter::ByteShuffle),
        Filter::BitShuffle => Some(Prefilter::BitShuffle),
        _ => None,
    };
    filter.has_delta().then_some(Prefilter::Delta).into_iter().chain(shuffle).collect()
}

/// Sharing a tile among threads pays for compression, and costs more than it saves for a plain copy.
pub(super) fn in_pieces(spec: &Spec) -> bool {
    !spec.is_plain() || !spec.tuned()
}

/// Dimensions and attributes share their names, so a dimension gives way to a field.
fn dimension_name(axis: usize, fields: &[Field]) -> String {
    let mut name = if axis == 0 { "row".to_owned() } else { format!("axis{axis}") };
    while fields.iter().any(|field| field.name() == name) {
        name.push('_');
    }
    name
}

pub(super) struct TileDbWriter {
    arrays: Vec<(Part, Array, Option<Query>)>,
    names: Vec<String>,
    /// The rows that are written in global order.
    global_rows: u64,
    rows: u64,
    context: Context,
    consolidate: bool,
    written: u64,
}

impl TileDbWriter {
    /// Makes the store, or opens it if rows are `written` already.
    pub(super) fn open(spec: &Spec, config: &Config, written: u64) -> Result<Self> {
        let context = config.context(spec)?;
        let makes_group = config.grouped && written == 0;
        if makes_group {
            context.create_group(&uri(spec)?)?;
        }
        let global_rows = if config.global_order { spec.rows / spec.layout.chunk[0] * spec.layout.chunk[0] } else { 0 };
        let create = |part: Part| {
            if written > 0 {
                return context.open(&part.uri, Mode::Write).map(|array| (part, array, None));
            }
            let fields = &spec.fields[part.fields.clone()];
            let dimension = |(axis, (&extent, &tile))| Dimension { name: dimension_name(axis, fields), extent, tile };
            let attribute = |field: &Field| Attribute {
                name: field.name().to_owned(),
                cell: field.dtype().map(|dtype| (dtype, if config.grouped { 1 } else { field.elements() as u32 })),
                prefilters: prefilters(spec.filter(field)),
                compression: compression(spec.layout.codec),
                pieces: in_pieces(spec),
            };
            let dimensions: Vec<_> = part.shape.iter().zip(&part.tile).enumerate().map(dimension).collect();
            context.create_array(&part.uri, &dimensions, &fields.iter().map(attribute).collect::<Vec<_>>())?;
            let array = context.open(&part.uri, Mode::Write)?;
            // The schema cannot say what shape a cell has, or that its 16 bits are a float.
            array.put_metadata("fields", &serde_json::to_string(fields).context(|| "the fields")?)?;
            Ok((part, array, None))
        };
        let arrays = config.parts(spec, &spec.fields)?.into_iter().map(create).collect::<Result<_>>()?;
        if makes_group {
            context.add_members(&uri(spec)?, spec.fields.iter().map(Field::name))?;
        }
        let names = spec.fields.iter().map(|field| field.name().to_owned()).collect();
        Ok(Self { arrays, names, global_rows, rows: spec.rows, context, consolidate: config.consolidate, written })
    }
}

/// Where each row of a bytes field starts.
fn offsets(column: &Column) -> Vec<u64> {
    let rows = if column.field().dtype().is_none() { column.rows() } else { 0 };
    (0..rows).map(|row| column.offset(row) as u64).collect()
}

fn submit(query: &mut Query, columns: &[Column], rows: Range<u64>) -> Result<()> {
    let columns: Vec<_> = columns.iter().map(|column| column.slice(rows.start as usize..rows.end as usize)).collect();
    let mut offsets: Vec<_> = columns.iter().map(offsets).collect();
    let buffers = columns.iter().zip(&mut offsets);
    let buffers =
        buffers.map(|(column, offsets)| Buffers { name: column.field().name(), bytes: column.bytes(), offsets });
    query.write(&mut buffers.collect::<Vec<_>>())
}

impl Writer for TileDbWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let (start, end) = (self.written, self.written + batch.rows() as u64);
        if end - start == self.rows {
            // One fragment either way, and the row-major writer copies whole rows at once.
            self.global_rows = 0;
        }
        let split = self.global_rows.clamp(start, end);
        for (part, array, global) in &mut self.arrays {
            let columns = &batch.columns()[part.fields.clone()];
            if start == 0 && split > 0 {
                *global = Some(array.query(&part.ranges(once(0..self.global_rows)), Order::Global)?);
            }
            if let Some(query) = global {
                submit(query, columns, 0..split - start)?;
            }
            global.take_if(|_| end >= self.global_rows).map(Query::finalize).transpose()?;
            if split < end {
                submit(
                    &mut array.query(&part.ranges(once(split..end)), Order::RowMajor)?,
                    columns,
                    split - start..end - start,
                )?;
            }
        }
        self.written = end;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        for (part, array, _) in self.arrays {
            array.close()?;
            if self.consolidate {
                self.context.consolidate(&part.uri)?;
            }
        }
        Ok(())
    }
}

/// Where chunks split rows, each field is an array of its own. Each box is a fragment of it.
impl BoxWriter for TileDbWriter {
    fn write(&mut self, field: usize, ranges: &[Range<u64>], bytes: &[u8]) -> Result<()> {
        let ranges: Vec<_> = ranges.iter().map(|range| vec![range.clone()]).collect();
        let mut query = self.arrays[field].1.query(&ranges, Order::RowMajor)?;
        query.write(&mut [Buffers { name: &self.names[field], bytes, offsets: &mut [] }])
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.finish()
    }
}
