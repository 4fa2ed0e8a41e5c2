//! Writing a TileDB store. Each append is one query, and so one fragment.

use super::binding::{Array, Attribute, Buffers, Compressor, Context, Dimension, Mode};
use super::{Config, Part, uri};
use crate::backend::{Spec, Writer};
use crate::codec::Codec;
use crate::data::{Batch, Column, Field};
use crate::error::{Context as _, Result};

pub(super) fn compression(codec: Codec) -> Option<(Compressor, i32)> {
    match codec {
        Codec::Zstd(level) => Some((Compressor::Zstd, level.into())),
        Codec::Gzip(level) => Some((Compressor::Gzip, level.into())),
        Codec::Lz4 => Some((Compressor::Lz4, 1)),
        Codec::None | Codec::BloscZstd(_) | Codec::BloscLz4(_) => None,
    }
}

pub(super) struct TileDbWriter {
    arrays: Vec<(Part, Array)>,
    context: Context,
    consolidate: bool,
    written: u64,
}

impl TileDbWriter {
    pub(super) fn create(spec: &Spec, config: &Config) -> Result<Self> {
        let context = config.context()?;
        if config.grouped {
            context.create_group(&uri(spec)?)?;
        }
        let create = |part: Part| {
            let fields = &spec.fields[part.fields.clone()];
            let dimension = |(index, (&extent, &tile))| Dimension {
                name: if index == 0 { "row".to_owned() } else { format!("axis{index}") },
                extent,
                tile,
            };
            let attribute = |field: &Field| Attribute {
                name: field.name().to_owned(),
                cell: field.dtype().map(|dtype| (dtype, if config.grouped { 1 } else { field.elements() as u32 })),
                compression: compression(spec.codec),
            };
            let dimensions: Vec<_> = part.shape.iter().zip(&part.tile).enumerate().map(dimension).collect();
            context.create_array(&part.uri, &dimensions, &fields.iter().map(attribute).collect::<Vec<_>>())?;
            let array = context.open(&part.uri, Mode::Write)?;
            // The schema cannot say what shape a cell has, or that its 16 bits are a float.
            array.put_metadata("fields", &serde_json::to_string(fields).context(|| "the fields")?)?;
            Ok((part, array))
        };
        let arrays = config.parts(spec)?.into_iter().map(create).collect::<Result<_>>()?;
        if config.grouped {
            context.add_members(&uri(spec)?, spec.fields.iter().map(Field::name))?;
        }
        Ok(Self { arrays, context, consolidate: config.consolidate, written: 0 })
    }
}

/// Where each row of a bytes field starts.
fn offsets(column: &Column) -> Vec<u64> {
    let rows = if column.field().dtype().is_none() { column.rows() } else { 0 };
    (0..rows).map(|row| column.offset(row) as u64).collect()
}

impl Writer for TileDbWriter {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        let rows = self.written..self.written + batch.rows() as u64;
        for (part, array) in &self.arrays {
            let columns = &batch.columns()[part.fields.clone()];
            let mut offsets: Vec<_> = columns.iter().map(offsets).collect();
            let buffers = columns.iter().zip(&mut offsets);
            let buffers = buffers.map(|(column, offsets)| Buffers {
                name: column.field().name(),
                bytes: column.bytes(),
                offsets,
            });
            array.write(&part.ranges(vec![rows.clone()]), &mut buffers.collect::<Vec<_>>())?;
        }
        self.written = rows.end;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        for (part, array) in self.arrays {
            array.close()?;
            if self.consolidate {
                self.context.consolidate(&part.uri)?;
            }
        }
        Ok(())
    }
}
