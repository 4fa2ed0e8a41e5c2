//! `.npy` and `.npz` files that any program wrote, in either byte order and either memory order.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::header::Header;
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Reach, RowSource, Rows, Selection};
use crate::formats::foreign::{Contents, ForeignArray, StoredLayout, row_size};
use crate::storage::{PackedFile, Packing};

/// `scratch` is a folder for a temporary file.
pub(crate) fn open_npy(packed: PackedFile, scratch: &Path) -> Result<ForeignArray> {
    let header = Header::read(packed.open()?)?;
    if !header.fortran_order || header.shape.len() < 2 {
        // Only a file of its own can be mapped.
        let layout = (packed.packing == Packing::Plain && !header.big_endian).then(|| StoredLayout::plain("npy"));
        return Ok(ForeignArray { layout, ..in_order("a NumPy array", packed, header)? });
    }
    check_size(&packed, &header)?;
    // A row's elements lie all over the file, so a packed one is unpacked first.
    let file = if packed.packing == Packing::Plain {
        File::open(&packed.path)?
    } else {
        let mut file =
            tempfile::tempfile_in(scratch).context(|| format!("cannot unpack it in {}", scratch.display()))?;
        let claimed = header.size as u64 + header.shape[0] * row_size(header.dtype, &header.shape)?;
        let length = std::io::copy(&mut packed.open()?.take(claimed + 1), &mut file)?;
        check_size(&PackedFile { packing: Packing::Plain, length, ..packed }, &header)?;
        file
    };
    ForeignArray::new(
        "a NumPy array in Fortran order",
        header.dtype,
        &header.shape.clone(),
        Transposed { file, header },
    )
}

pub(crate) fn open_npz(path: &Path, scratch: &Path) -> Result<Contents> {
    let mut archive = zip::ZipArchive::new(File::open(path)?).context(|| "the zip is damaged or cut off")?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).context(|| "the zip is damaged")?;
        let Some(name) = String::from_utf8_lossy(entry.name_raw()).strip_suffix(".npy").map(str::to_owned) else {
            continue;
        };
        let packing = match entry.compression() {
            zip::CompressionMethod::Stored => Packing::Stored(entry.crc32()),
            zip::CompressionMethod::Deflated => Packing::Deflated(entry.crc32()),
            other => {
                return Err(Error::invalid(format!("'{name}' is compressed with {other}, which NumPy does not use")));
            }
        };
        let start = entry.data_start().unwrap_or_default();
        let length = entry.compressed_size().min(path.metadata()?.len().saturating_sub(start));
        arrays.push((name, PackedFile { path: path.to_owned(), packing, start, length }));
    }
    // A member that cannot be read says so only if it is chosen.
    let shape =
        |packed: &PackedFile| packed.open().and_then(Header::read).map(|header| header.shape).unwrap_or_default();
    let members: Vec<_> = arrays.iter().map(|(name, packed)| (name.clone(), shape(packed))).collect();
    let scratch = scratch.to_owned();
    let open = move |name: &str| match arrays.iter().find(|(other, _)| other == name) {
        Some((_, packed)) => open_npy(packed.clone(), &scratch),
        None => Err(Error::invalid("there is no such array")),
    };
    Ok(Contents::Members(members, Box::new(open)))
}

/// Refuses a header that does not match its file, before anything of that size is allocated.
fn check_size(packed: &PackedFile, header: &Header) -> Result<()> {
    let row = row_size(header.dtype, &header.shape)?;
    let (size, exact) = packed.size();
    let (held, claimed) = (size.saturating_sub(header.size as u64), row * header.shape[0]);
    let claim = format!("the header claims {} of {}", text::shape(&header.shape), header.dtype);
    match held.cmp(&claimed) {
        std::cmp::Ordering::Less if exact => {
            Err(Error::invalid(format!("{claim}, but the file is cut off in row {}", held / row)))
        }
        std::cmp::Ordering::Less => Err(Error::invalid(format!("{claim}, which is more than the file can hold"))),
        std::cmp::Ordering::Greater if exact => {
            Err(Error::invalid(format!("{claim}, but {} more bytes follow", held - claimed)))
        }
        _ => Ok(()),
    }
}

/// An array whose elements follow `header` in C order.
pub(in crate::formats) fn in_order(kind: &'static str, packed: PackedFile, header: Header) -> Result<ForeignArray> {
    check_size(&packed, &header)?;
    let row_size = row_size(header.dtype, &header.shape)?;
    ForeignArray::new(kind, header.dtype, &header.shape.clone(), InOrder { packed, header, row_size, input: None })
}

fn to_little_endian(header: &Header, bytes: &mut [u8]) {
    if header.big_endian && header.dtype.size() > 1 {
        bytes.chunks_exact_mut(header.dtype.size()).for_each(<[u8]>::reverse);
    }
}

struct InOrder {
    packed: PackedFile,
    header: Header,
    row_size: u64,
    /// The open file, and how much of it has been read.
    input: Option<(BufReader<Box<dyn Read>>, u64)>,
}

impl InOrder {
    /// Appends the unpacked contents from `start` to `end`. `out` grows by what arrives, not by what was claimed.
    fn unpack(&mut self, start: u64, end: u64, out: &mut Vec<u8>) -> Result<()> {
        let (mut input, at) = match self.input.take() {
            Some((input, at)) if at <= start => (input, at),
            _ => (self.packed.open()?, 0),
        };
        let (skipped, held) = (std::io::copy(&mut input.by_ref().take(start - at), &mut std::io::sink())?, out.len());
        let read = input.by_ref().take(end - start).read_to_end(out);
        let reached = at + skipped + (out.len() - held) as u64;
        if reached < end {
            let cause = read.err().map(|error| format!(" ({error})")).unwrap_or_default();
            return Err(Error::invalid(format!(
                "it is cut off in row {}{cause}",
                reached.saturating_sub(self.header.size as u64) / self.row_size
            )));
        }
        // Reading on at the end is what checks the sum.
        if end == self.header.size as u64 + self.header.shape[0] * self.row_size && input.read(&mut [0])? > 0 {
            return Err(Error::invalid("more bytes follow the rows that the header claims"));
        }
        self.input = Some((input, end));
        Ok(())
    }
}

impl RowSource for InOrder {
    fn reach(&self) -> Reach {
        if self.packed.packing == Packing::Plain { Reach::Block } else { Reach::Start }
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let plain = (self.packed.packing == Packing::Plain).then(|| File::open(&self.packed.path)).transpose()?;
        let mut bytes = Vec::new();
        for span in Selection::Rows(rows).spans() {
            let [start, end] = [span.start, span.end].map(|row| self.header.size as u64 + row * self.row_size);
            if let Some(file) = &plain {
                let held = bytes.len();
                bytes.resize(held + (end - start) as usize, 0);
                file.read_exact_at(&mut bytes[held..], start)?;
            } else {
                self.unpack(start, end, &mut bytes)?;
            }
        }
        to_little_endian(&self.header, &mut bytes);
        out.push(0, &bytes);
        Ok(())
    }

    fn release(&mut self) {
        self.input = None;
    }
}

/// An array in Fortran order, in which each element of a row has a run of all rows.
struct Transposed {
    file: File,
    header: Header,
}

impl RowSource for Transposed {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let Header { dtype, shape, size: start, .. } = &self.header;
        let (element, elements) = (dtype.size(), shape[1..].iter().product::<u64>());
        let bytes = out.grow(0, rows.len() * elements as usize * element);
        let mut run = Vec::new();
        let near = rows.chunk_by(|a, b| a / 65_536 == b / 65_536);
        let mut rest = &mut bytes[..];
        for rows in near {
            let block = rest.split_off_mut(..rows.len() * elements as usize * element).unwrap_or_default();
            run.resize((rows[rows.len() - 1] - rows[0] + 1) as usize * element, 0);
            for stored in 0..elements {
                // The same index, with its digits in the other order.
                let (place, _) = shape[1..]
                    .iter()
                    .fold((0, stored), |(place, left), extent| (place * extent + left % extent, left / extent));
                self.file.read_exact_at(&mut run, *start as u64 + (stored * shape[0] + rows[0]) * element as u64)?;
                for (row, out) in rows.iter().zip(block.chunks_mut(elements as usize * element)) {
                    out[place as usize * element..][..element]
                        .copy_from_slice(&run[(row - rows[0]) as usize * element..][..element]);
                }
            }
        }
        to_little_endian(&self.header, bytes);
        Ok(())
    }
}
