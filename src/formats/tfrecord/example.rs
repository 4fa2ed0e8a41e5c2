//! `tf.train.Example` in the protocol buffer wire format.
//!
//! Generated code would allocate a map, its keys and a copy of each value for every row, and that
//! would be most of what we measured. The schema is small:
//!
//! ```text
//! Example  { Features features = 1 }
//! Features { repeated { string key = 1; Feature value = 2 } feature = 1 }
//! Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3 } }    each list's values are 1
//! ```

use std::borrow::Cow;

use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, Column, ColumnMut, Dtype};
use crate::formats::common::records::Seen;

const BYTES_LIST: u64 = 1;
const FLOAT_LIST: u64 = 2;
const INT64_LIST: u64 = 3;

fn varint_size(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The size of a length-delimited field with `size` bytes in it.
fn wrapped(size: usize) -> usize {
    1 + varint_size(size as u64) + size
}

fn open_field(out: &mut Vec<u8>, number: u64, size: usize) {
    put_varint(out, number << 3 | 2);
    put_varint(out, size as u64);
}

/// Appends a row. A single integer is an int64, and a `u64` keeps its bits. All else is bytes.
pub(super) fn encode(batch: &Batch, row: usize, out: &mut Vec<u8>) {
    let integer = |column: &Column| column.field().single_integer().map(|dtype| dtype.integer(column.row(row)) as u64);
    let value_size = |column: &Column| integer(column).map_or_else(|| column.row(row).len(), varint_size);
    let entry_size =
        |column: &Column| wrapped(column.field().name().len()) + wrapped(wrapped(wrapped(value_size(column))));

    open_field(out, 1, batch.columns().iter().map(|column| wrapped(entry_size(column))).sum());
    for column in batch.columns() {
        let (name, size, integer) = (column.field().name(), value_size(column), integer(column));
        open_field(out, 1, entry_size(column));
        open_field(out, 1, name.len());
        out.extend_from_slice(name.as_bytes());
        open_field(out, 2, wrapped(wrapped(size)));
        open_field(out, if integer.is_some() { INT64_LIST } else { BYTES_LIST }, wrapped(size));
        open_field(out, 1, size);
        match integer {
            Some(integer) => put_varint(out, integer),
            None => out.extend_from_slice(column.row(row)),
        }
    }
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [low @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(low.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => take_long_varint(bytes),
    }
}

fn take_long_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// The next field's number and its encoded value, so that packed and unpacked lists read alike.
#[expect(clippy::inline_always, reason = "it runs a dozen times per row, and was a third of a scan")]
#[inline(always)]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let tag = take_varint(bytes)?;
    let size = match tag & 7 {
        0 => bytes.iter().position(|&byte| byte < 0x80)? + 1,
        1 => 8,
        2 => take_varint(bytes)? as usize,
        5 => 4,
        _ => return None,
    };
    Some((tag >> 3, bytes.split_off(..size)?))
}

fn malformed() -> Error {
    Error::failed("the record is not a tf.train.Example")
}

#[inline]
fn each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, &'a [u8]) -> Result<()>) -> Result<()> {
    while !message.is_empty() {
        let (number, value) = take_field(&mut message).ok_or_else(malformed)?;
        visit(number, value)?;
    }
    Ok(())
}

/// Gives `visit` the key and the encoded `Feature` of each entry.
#[inline]
pub(super) fn each_feature(message: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    each_field(message, |number, features| {
        each_field(if number == 1 { features } else { &[] }, |_, entry| {
            let mut parts: [&[u8]; 3] = Default::default();
            each_field(entry, |number, value| {
                parts.get_mut(number as usize).map(|part| *part = value).ok_or_else(malformed)
            })?;
            visit(parts[1], parts[2])
        })
    })
}

/// Whether the message has more than an Example's one field, as a `SequenceExample` does.
pub(super) fn has_more(message: &[u8]) -> bool {
    each_field(message, |number, value| if number == 1 || value.is_empty() { Ok(()) } else { Err(malformed()) })
        .is_err()
}

/// Pushes the message's value for each column. Other features are passed over.
pub(super) fn decode(message: &[u8], columns: &mut [ColumnMut]) -> Result<()> {
    let seen = Seen::new(columns);
    each_feature(message, |key, feature| {
        let Some(field) = columns.iter().position(|column| column.field().name().as_bytes() == key) else {
            return Ok(());
        };
        seen.once(&columns[field])?;
        let column = &mut columns[field];
        push(feature, column).context(|| column.field())
    })?;
    seen.all(columns)
}

/// A feature's one byte string, or else the dtype and the elements of its list.
pub(super) fn contents(mut feature: &[u8]) -> Result<(Option<Dtype>, Cow<'_, [u8]>)> {
    let (kind, list) = take_field(&mut feature).ok_or_else(|| Error::failed("it has no value"))?;
    let (mut parts, mut integers) = (Vec::new(), Vec::new());
    each_field(list, |_, part| {
        parts.push(part);
        Ok(())
    })?;
    match (kind, &parts[..]) {
        (BYTES_LIST, &[value]) => Ok((None, value.into())),
        (BYTES_LIST, _) => {
            Err(Error::failed(format!("it is a list of {} byte strings, and a field holds one", parts.len())))
        }
        (FLOAT_LIST, _) if parts.iter().all(|part| part.len() % 4 == 0) => {
            Ok((Some(Dtype::F32), parts.concat().into()))
        }
        (INT64_LIST, _) => {
            for mut part in parts {
                while !part.is_empty() {
                    integers.extend(take_varint(&mut part).ok_or_else(malformed)?.to_le_bytes());
                }
            }
            Ok((Some(Dtype::I64), integers.into()))
        }
        _ => Err(malformed()),
    }
}

fn push(mut feature: &[u8], column: &mut ColumnMut) -> Result<()> {
    let (kind, mut list) = take_field(&mut feature).ok_or_else(malformed)?;
    match (kind, column.field().dtype()) {
        (BYTES_LIST, _) => match take_field(&mut list) {
            Some((1, value)) if list.is_empty() => column.push(value),
            _ => Err(Error::failed("the feature does not hold exactly one byte string")),
        },
        (FLOAT_LIST, Some(Dtype::F32)) => {
            let mut row = Vec::new();
            each_field(list, |_, floats| {
                row.extend_from_slice(floats);
                Ok(())
            })?;
            column.push(&row)
        }
        (INT64_LIST, Some(dtype)) if !dtype.is_float() => match dtype.size() * column.field().elements() as usize {
            size @ ..=8 => push_integers(list, dtype, &mut [0; 8][..size], column),
            size => push_integers(list, dtype, &mut vec![0; size], column),
        },
        _ => Err(Error::failed("the feature is of another kind")),
    }
}

/// Pushes an `Int64List` as elements of `dtype`, which must fill `row` exactly.
fn push_integers(list: &[u8], dtype: Dtype, row: &mut [u8], column: &mut ColumnMut) -> Result<()> {
    let mut elements = row.chunks_exact_mut(dtype.size());
    let miscount = || Error::failed("the feature has another number of values");
    each_field(list, |_, mut integers| {
        while !integers.is_empty() {
            let value = take_varint(&mut integers).ok_or_else(malformed)?;
            if dtype != Dtype::U64 && !dtype.integer_range().contains(&value.cast_signed().into()) {
                return Err(Error::failed(format!("{} does not fit", value.cast_signed())));
            }
            elements.next().ok_or_else(miscount)?.copy_from_slice(&value.to_le_bytes()[..dtype.size()]);
        }
        Ok(())
    })?;
    if elements.next().is_some() { Err(miscount()) } else { column.push(row) }
}
