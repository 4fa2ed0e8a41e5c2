//! One row as a `.npy` file of its own.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use ndarray::ArrayViewD;

use super::header::{self, Header};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Dtype, Field};
use crate::formats::common::shapes;

/// The most headers that a [`Parser`] remembers.
const REMEMBERED: usize = 4096;

/// Writes and reads the rows of a field of arrays, which may be ragged.
pub(in crate::formats) struct Coder {
    field: Field,
    dtype: Dtype,
    /// The header of every row, unless they vary.
    fixed: Option<Vec<u8>>,
}

impl Coder {
    pub(in crate::formats) fn of(field: &Field) -> Option<Self> {
        let dtype = field.dtype().or_else(|| Some(field.ragged()?.0))?;
        Some(Self { field: field.clone(), dtype, fixed: field.dtype().map(|_| header::encode(dtype, field.shape())) })
    }

    /// What goes before a row of `size` bytes.
    pub(in crate::formats) fn header(&self, size: usize) -> Cow<'_, [u8]> {
        match (&self.fixed, self.field.ragged().zip(self.field.step_size())) {
            (None, Some(((_, rest), step))) => {
                header::encode(self.dtype, &[&[(size / step) as u64], rest].concat()).into()
            }
            (fixed, _) => fixed.as_deref().unwrap_or_default().into(),
        }
    }

    /// The row in a file. Parsing a header takes far longer than comparing it with the one that we would have written.
    pub(in crate::formats) fn row<'a>(&self, file: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let size = file.get(8..10).map_or(0, |length| 10 + usize::from(u16::from_le_bytes([length[0], length[1]])));
        match file.split_at_checked(size) {
            Some((header, row)) if *header == *self.header(row.len()) => self.field.admit(row).map(|()| row.into()),
            _ => {
                let header = Header::read(file)?;
                shapes::expect(&self.field, header.dtype, &header.shape).and_then(|()| elements(&header, file))
            }
        }
    }
}

/// The elements of a file, little-endian and in C order.
fn elements<'a>(header: &Header, file: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let (bytes, size) = (&file[header.size..], header.dtype.size());
    if header.shape.iter().try_fold(size as u64, |all, &extent| all.checked_mul(extent)) != Some(bytes.len() as u64) {
        let claim = format!("{} of {}", text::shape(&header.shape), header.dtype);
        return Err(Error::failed(format!(
            "the header claims {claim}, and the file has {} for them",
            text::counted(bytes.len() as u64, "byte")
        )));
    }
    if !header.big_endian && !header.fortran_order {
        return Ok(bytes.into());
    }
    let (mut stored, rank) =
        (header.shape.iter().map(|&extent| extent as usize).collect::<Vec<_>>(), header.shape.len());
    let mut axes: Vec<_> = (0..=rank).collect();
    if header.fortran_order {
        stored.reverse();
        axes[..rank].reverse();
    }
    // The last axis is the bytes of one element.
    let mut view =
        ArrayViewD::from_shape([stored, vec![size]].concat(), bytes).map_err(Error::failed)?.permuted_axes(axes);
    if header.big_endian {
        view.invert_axis(ndarray::Axis(rank));
    }
    Ok(view.iter().copied().collect())
}

/// Reads files of any kind, and parses each distinct header once.
#[derive(Default)]
pub(in crate::formats) struct Parser(HashMap<Vec<u8>, Header>);

impl Parser {
    /// The header of a file that starts with `head`.
    fn header(&mut self, head: &[u8]) -> Result<&Header> {
        let text = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        // The header's length may hold a line feed too.
        let text = if text.len() > 12 { text } else { &head[..head.len().min(header::LONGEST)] };
        if !self.0.contains_key(text) {
            if self.0.len() == REMEMBERED {
                self.0.clear();
            }
            self.0.insert(text.to_vec(), Header::read(head)?);
        }
        Ok(&self.0[text])
    }

    pub(in crate::formats) fn header_of(&mut self, file: impl Read) -> Result<&Header> {
        let mut head = Vec::new();
        file.take(header::LONGEST as u64).read_to_end(&mut head)?;
        self.header(&head)
    }

    pub(in crate::formats) fn parse<'a>(&mut self, file: &'a [u8]) -> Result<(&Header, Cow<'a, [u8]>)> {
        let header = Some(self.header(file)?).filter(|header| header.size <= file.len());
        let header = header.ok_or_else(|| Error::failed("the .npy header is cut off"))?;
        Ok((header, elements(header, file)?))
    }
}
