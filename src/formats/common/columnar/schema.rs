//! Fields as Arrow columns, and back.
//!
//! A scalar is a plain column and text is a string. A row's array is one binary value, which is read in one piece where a list
//! would be decoded element by element. The schema's metadata has the fields, and so the shapes.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, make_array};
use arrow_buffer::{Buffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Schema, SchemaRef};

use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, Column, Dtype, Field};
use crate::formats::foreign::check_field;

/// The key of the fields in the schema's metadata.
const KEY: &str = "arraybench";

pub(super) fn primitive(dtype: Dtype) -> DataType {
    match dtype {
        Dtype::U8 => DataType::UInt8,
        Dtype::U16 => DataType::UInt16,
        Dtype::U32 => DataType::UInt32,
        Dtype::U64 => DataType::UInt64,
        Dtype::I8 => DataType::Int8,
        Dtype::I16 => DataType::Int16,
        Dtype::I32 => DataType::Int32,
        Dtype::I64 => DataType::Int64,
        Dtype::F16 => DataType::Float16,
        Dtype::F32 => DataType::Float32,
        Dtype::F64 => DataType::Float64,
    }
}

fn data_type(field: &Field) -> DataType {
    match (field.dtype(), field.row_size()) {
        (Some(dtype), _) if field.shape().is_empty() => primitive(dtype),
        (_, Some(size)) => DataType::FixedSizeBinary(i32::try_from(size).unwrap_or(i32::MAX)),
        _ if field.is_text() => DataType::LargeUtf8,
        _ => DataType::LargeBinary,
    }
}

pub(in crate::formats) fn of(fields: &[Field]) -> Result<SchemaRef> {
    let columns = fields.iter().map(|field| arrow_schema::Field::new(field.name(), data_type(field), false));
    let described = serde_json::to_string(fields).context(|| "the fields")?;
    Ok(Arc::new(Schema::new(columns.collect::<Vec<_>>()).with_metadata([(KEY.to_owned(), described)])))
}

/// Fails unless a file with this schema holds `fields`.
pub(in crate::formats) fn expect(schema: &Schema, fields: &[Field]) -> Result<()> {
    let found = schema.fields().iter().map(|column| (column.name().as_str(), column.data_type().clone()));
    if found.eq(fields.iter().map(|field| (field.name(), data_type(field)))) {
        return Ok(());
    }
    Err(Error::failed(format!("its columns are not {}", itertools::join(fields, ", "))))
}

/// Whether the metadata lists the fields, and the columns are just those.
pub(super) fn is_ours(schema: &Schema) -> bool {
    let fields = schema.metadata().get(KEY).and_then(|text| serde_json::from_str::<Vec<Field>>(text).ok());
    fields
        .is_some_and(|fields| fields.iter().all(|field| check_field(field).is_ok()) && expect(schema, &fields).is_ok())
}

/// For each column, the field that the metadata gives it. Other programs copy metadata into files whose columns they have changed.
pub(super) fn described(schema: &Schema) -> Vec<Option<Field>> {
    let fields = schema.metadata().get(KEY).and_then(|text| serde_json::from_str::<Vec<Field>>(text).ok());
    let fields: Vec<_> = fields.into_iter().flatten().filter(|field| check_field(field).is_ok()).collect();
    let fits = |field: &Field, found: &DataType| match (data_type(field), found) {
        (DataType::LargeBinary, DataType::Binary | DataType::BinaryView) => true,
        (wanted, found) => wanted == *found,
    };
    let of_column = |column: &Arc<arrow_schema::Field>| {
        fields.iter().find(|field| field.name() == column.name() && fits(field, column.data_type())).cloned()
    };
    schema.fields().iter().map(of_column).collect()
}

/// The batch as Arrow has it, in the same memory where that can be shared.
pub(super) fn record_batch(schema: &SchemaRef, batch: &Batch) -> Result<RecordBatch> {
    let array = |column: &Column| {
        let offsets = || (0..=batch.rows()).map(|row| column.offset(row) as u64).collect::<Buffer>();
        let buffers =
            column.field().dtype().is_none().then(offsets).into_iter().chain([column.to_owned_bytes().into()]);
        let data = ArrayData::builder(data_type(column.field())).len(batch.rows()).buffers(buffers.collect());
        data.align_buffers(true).build().map(make_array).context(|| column.field())
    };
    RecordBatch::try_new(schema.clone(), batch.columns().iter().map(array).collect::<Result<_>>()?)
        .map_err(Error::failed)
}

/// The values of one column of a record batch, back to back.
pub(in crate::formats) struct Values {
    bytes: Buffer,
    /// Where each row starts and the last one ends. It is empty if all have `size` bytes.
    offsets: ScalarBuffer<i64>,
    size: usize,
}

impl Values {
    /// For a column that has passed [`expect`].
    pub(in crate::formats) fn of(array: &dyn Array) -> Self {
        let data = array.to_data();
        let size = match data.data_type() {
            DataType::FixedSizeBinary(size) => Some(*size as usize),
            other => other.primitive_width(),
        };
        match (size, data.buffers()) {
            (Some(size), buffers) => {
                Self { bytes: buffers[0].slice(data.offset() * size), offsets: Vec::new().into(), size }
            }
            (None, buffers) => {
                let offsets = ScalarBuffer::new(buffers[0].clone(), data.offset(), data.len() + 1);
                Self { bytes: buffers[1].clone(), offsets, size: 0 }
            }
        }
    }

    pub(super) fn rows(&self, start: usize, end: usize) -> &[u8] {
        match self.size {
            0 => &self.bytes[self.offsets[start] as usize..self.offsets[end] as usize],
            size => &self.bytes[start * size..end * size],
        }
    }
}
