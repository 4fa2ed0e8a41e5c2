//! A row as the members of a tar file.

use std::borrow::Cow;

use tar::{EntryType, Header};

use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, ColumnMut, Dtype, Field};
use crate::formats::common::records::{self, Framing, RecordFormat};
use crate::formats::npy::row::Coder;

pub(super) const BLOCK: usize = 512;
/// What follows the key's dot in the name of a class.
pub(super) const CLASS: &str = "cls";

enum Encoding {
    /// A class, as decimal text.
    Class(Dtype),
    Npy(Coder),
    Bytes,
}

pub(super) struct Tar {
    /// Per field, what follows the key's dot in its members' names.
    members: Vec<(String, Encoding)>,
    template: Header,
}

impl Default for Tar {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Tar {
    pub(super) fn suffixes(&self) -> impl Iterator<Item = &String> {
        self.members.iter().map(|(suffix, _)| suffix)
    }

    pub(super) fn new(fields: &[Field]) -> Self {
        let member = |field: &Field| match (field.dtype(), field.extension().unwrap_or("bin")) {
            (Some(dtype), _) if field.name() == Field::LABEL && field.single_integer().is_some() => {
                (CLASS.to_owned(), Encoding::Class(dtype))
            }
            _ if let Some(coder) = Coder::of(field) => (format!("{}.npy", field.name()), Encoding::Npy(coder)),
            (_, extension) if fields.iter().filter(|other| other.extension() == Some(extension)).count() == 1 => {
                (extension.to_owned(), Encoding::Bytes)
            }
            (_, extension) => (format!("{}.{extension}", field.name()), Encoding::Bytes),
        };
        let mut template = Header::new_ustar();
        template.set_entry_type(EntryType::Regular);
        template.set_mode(0o444);
        template.set_uid(0);
        template.set_gid(0);
        template.set_mtime(0);
        Self { members: fields.iter().map(member).collect(), template }
    }
}

/// A header's checksum: the sum of its bytes, with the checksum's own eight counted as spaces.
fn checksum(header: &[u8; BLOCK]) -> u32 {
    let sum = |bytes: &[u8]| u32::from(bytes.iter().fold(0_u16, |sum, &byte| sum + u16::from(byte)));
    sum(&header[..256]) + sum(&header[256..]) - sum(&header[148..156]) + 8 * u32::from(b' ')
}

/// Writes a number as tar does, in octal digits with a NUL after them.
fn put_octal(field: &mut [u8], mut value: u64) {
    for digit in field.iter_mut().rev().skip(1) {
        *digit = b'0' + (value % 8) as u8;
        value /= 8;
    }
}

fn get_octal(field: &[u8]) -> Option<u64> {
    let mut digits = field.trim_ascii_start().iter().take_while(|&&byte| byte != 0 && byte != b' ');
    digits.try_fold(0, |value, digit| matches!(digit, b'0'..=b'7').then(|| value * 8 + u64::from(digit - b'0')))
}

pub(super) enum Entry<'a> {
    /// A file, its key, the rest of its name, and the offset after it.
    File {
        name: Cow<'a, [u8]>,
        dot: usize,
        data: &'a [u8],
        end: usize,
    },
    Needs(usize),
    End,
}

/// The next file of a row from `at` on. It passes over folders, links and names without a dot.
pub(super) fn next_file(bytes: &[u8], mut at: usize) -> Result<Entry<'_>> {
    let mut long_name = None;
    loop {
        let Some(block) = bytes[at..].first_chunk::<BLOCK>() else { return Ok(Entry::Needs(at + BLOCK)) };
        let header = Header::from_byte_slice(block);
        if get_octal(&header.as_old().cksum) != Some(checksum(block).into()) {
            if block.iter().all(|&byte| byte == 0) {
                return Ok(Entry::End);
            }
            return Err(Error::failed(format!("the tar header {at} bytes on has a wrong checksum")));
        }
        let size =
            get_octal(&header.as_old().size).ok_or_else(|| Error::failed("a tar header has no valid size"))? as usize;
        let end = at + BLOCK + size.next_multiple_of(BLOCK);
        if end > bytes.len() {
            return Ok(Entry::Needs(end));
        }
        let data = &bytes[at + BLOCK..][..size];
        match header.entry_type() {
            EntryType::GNULongName => long_name = data.split(|&byte| byte == 0).next(),
            EntryType::XHeader => {
                let mut extensions = tar::PaxExtensions::new(data).flatten();
                long_name =
                    extensions.find(|extension| extension.key_bytes() == b"path").map(|path| path.value_bytes());
            }
            kind => {
                let name = long_name.take().map_or_else(|| header.path_bytes(), Cow::Borrowed);
                let base = name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
                if let Some(dot) =
                    name[base..].iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0 && kind.is_file())
                {
                    return Ok(Entry::File { name, dot: base + dot, data, end });
                }
            }
        }
        at = end;
    }
}

/// A class in decimal, as a little-endian integer of which `dtype` takes the first bytes.
pub(super) fn class(data: &[u8], dtype: Dtype) -> Result<[u8; 16]> {
    let class = str::from_utf8(data.trim_ascii()).ok().and_then(|text| text.parse::<i128>().ok());
    let class = class.filter(|class| dtype.integer_range().contains(class));
    class.map(i128::to_le_bytes).ok_or_else(|| Error::failed(format!("it is not a {dtype} in decimal")))
}

/// Whether a file starts with a tar header.
pub(crate) fn is_header(head: &[u8]) -> bool {
    let is_summed =
        |block: &[u8; BLOCK]| get_octal(&Header::from_byte_slice(block).as_old().cksum) == Some(checksum(block).into());
    head.first_chunk().is_some_and(is_summed)
}

impl Encoding {
    fn push(&self, data: &[u8], column: &mut ColumnMut) -> Result<()> {
        match self {
            Self::Bytes => column.push(data),
            Self::Class(dtype) => column.push(&class(data, *dtype)?[..dtype.size()]),
            Self::Npy(coder) => column.push(&coder.row(data)?),
        }
    }
}

impl RecordFormat for Tar {
    const EXTENSION: &str = "tar";
    const TRAILER: &[u8] = &[0; 2 * BLOCK];

    fn encode(&self, batch: &Batch, index: usize, row: u64, out: &mut Vec<u8>) -> Result<()> {
        let (mut digits, mut class) = (itoa::Buffer::new(), itoa::Buffer::new());
        let digits = digits.format(row).as_bytes();
        for ((suffix, encoding), column) in self.members.iter().zip(batch.columns()) {
            let (prefix, value) = match encoding {
                Encoding::Class(dtype) => (Cow::default(), class.format(dtype.integer(column.row(index))).as_bytes()),
                Encoding::Npy(coder) => (coder.header(column.row(index).len()), column.row(index)),
                Encoding::Bytes => (Cow::default(), column.row(index)),
            };
            let size = prefix.len() + value.len();
            if size >= 1 << 33 {
                return Err(Error::unsupported("a ustar member holds less than 8 GiB"));
            }
            let mut header = self.template.clone();
            let name = [&b"000000000"[digits.len().min(9)..], digits, b".", suffix.as_bytes()];
            let mut space = &mut header.as_old_mut().name[..];
            name.iter()
                .try_for_each(|part| std::io::Write::write_all(&mut space, part))
                .context(|| "the member's name")?;
            put_octal(&mut header.as_old_mut().size, size as u64);
            let sum = checksum(header.as_bytes());
            put_octal(&mut header.as_old_mut().cksum, sum.into());
            for part in [&header.as_bytes()[..], &prefix, value, &Self::TRAILER[..size.next_multiple_of(BLOCK) - size]]
            {
                out.extend_from_slice(part);
            }
        }
        Ok(())
    }

    fn frame(&self, bytes: &[u8]) -> Result<Framing> {
        let (mut key, mut at) = (None, 0);
        loop {
            match next_file(bytes, at)? {
                Entry::Needs(size) => return Ok(Framing::Needs(size)),
                Entry::End if at == 0 => return Ok(Framing::End),
                Entry::File { name, dot, end, .. }
                    if *key.get_or_insert_with(|| name[..dot].to_vec()) == name[..dot] =>
                {
                    at = end;
                }
                _ => return Ok(Framing::Record(at)),
            }
        }
    }

    fn decode(&self, record: &[u8], columns: &mut [ColumnMut]) -> Result<()> {
        let (seen, mut at) = (records::Seen::new(columns), 0);
        while at < record.len() {
            let Entry::File { name, dot, data, end } = next_file(record, at)? else {
                return Err(Error::failed("a tar member is missing, or longer than its row"));
            };
            if let Some(field) =
                self.members.iter().position(|(suffix, _)| suffix.as_bytes().eq_ignore_ascii_case(&name[dot + 1..]))
            {
                seen.once(&columns[field])?;
                self.members[field]
                    .1
                    .push(data, &mut columns[field])
                    .context(|| String::from_utf8_lossy(&name).into_owned())?;
            }
            at = end;
        }
        seen.all(columns)
    }
}
