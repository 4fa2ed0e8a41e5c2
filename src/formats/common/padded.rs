//! Strings of one fixed length, padded with zeros, as NumPy has them and hands them to Zarr and HDF5.

use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field, Reach, RowSource, Rows};
use crate::formats::foreign::ForeignArray;

/// An array whose last axis is a string's characters, as text. They are `u8` for UTF-8, and `u32` for UTF-32.
pub(in crate::formats) fn as_text(characters: ForeignArray) -> Result<ForeignArray> {
    let ForeignArray { kind, dtype, shape, source, .. } = characters;
    let strings = &shape[..shape.len() - 1];
    if strings.is_empty() || strings[1..].iter().any(|&extent| extent != 1) {
        let shape =
            if strings.is_empty() { "no rows".to_owned() } else { format!("the shape {}", text::shape(strings)) };
        return Err(Error::invalid(format!("it holds strings with {shape}, and a field of text has one in each row")));
    }
    let stored = Field::array(Field::IMAGE, dtype, &shape[1..]);
    ForeignArray::of_varying(kind, Some(Field::text(Field::IMAGE)), shape[0], Padded { source, stored })
}

struct Padded {
    source: Box<dyn RowSource>,
    stored: Field,
}

impl RowSource for Padded {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let mut stored = Rows::new(std::slice::from_ref(&self.stored));
        self.source.read(rows, &mut stored)?;
        for (row, padded) in rows.iter().zip(stored.take(0).chunks(self.stored.row_size().unwrap_or(1))) {
            let string: Option<String> = if self.stored.dtype() == Some(Dtype::U8) {
                String::from_utf8(padded.to_vec()).ok()
            } else {
                padded.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code))).collect()
            };
            let string = string
                .ok_or("its string is not Unicode text; decode it before saving")
                .context(|| format!("row {row}"))?;
            out.push(0, string.trim_end_matches('\0').as_bytes());
        }
        Ok(())
    }

    fn reach(&self) -> Reach {
        self.source.reach()
    }

    fn release(&mut self) {
        self.source.release();
    }
}
