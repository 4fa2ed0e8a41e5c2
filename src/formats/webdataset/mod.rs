//! WebDataset: tar shards in which the members with one name up to its first dot are one row.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use tar::{EntryType, Header};

use super::common::records::{self, Framing, RecordFormat};
use super::common::{OWN_VERSION, gzip_revision};
use crate::backend::{ArrayBackend, Code, Feature, Reader, Settings, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::data::{Batch, ColumnMut, Dtype, Field, Requests, default_field};
use crate::formats::Format;
use crate::formats::npy::header as npy;
use crate::storage::Listing;

const BLOCK: usize = 512;

/// A tar file may be anyone's archive. Ours start with a member whose key is a row's number, in 9 digits or more.
fn store_files(listing: &Listing) -> Vec<String> {
    records::store_files::<Tar>(listing, BLOCK as u64, |head| {
        let digits = head.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_header = |block: &[u8; BLOCK]| {
            get_octal(&Header::from_byte_slice(block).as_old().cksum) == Some(checksum(block).into())
        };
        head.first_chunk().is_some_and(is_header) && digits >= 9 && head.get(digits) == Some(&b'.')
    })
}

pub(super) struct WebDataset;

impl ArrayBackend for WebDataset {
    fn name(&self) -> &'static str {
        "webdataset"
    }

    fn version(&self) -> Result<String> {
        Ok(OWN_VERSION.to_owned())
    }

    fn accepts(&self, feature: Feature) -> bool {
        feature == Feature::Appends
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let seeks = spec.access.as_ref().is_some_and(|access| !access.in_order);
        let note = seeks.then(|| "it seeks through an index of ours, which WebDataset's library cannot use".to_owned());
        Ok(Settings { note, ..records::check("webdataset", spec)? }.into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        spec.location.local()?;
        let (path, field) = (spec.python_path(), default_field(&spec.fields));
        let decode = if field.dtype().is_some() { ".decode()" } else { "" };
        Some(format!(
            "import glob, webdataset\nshards = sorted(glob.glob({path} + \"/*.tar*\"))\n\
data = webdataset.WebDataset(shards, shardshuffle=False){decode}\nrow = next(iter(data))[\"{}\"]",
            Tar::new(&spec.fields).members[0].0
        ))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        self.extend(spec, spec.first_row..spec.rows)
    }

    fn extend(&self, spec: &Spec, rows: Range<u64>) -> Result<Box<dyn Writer>> {
        records::write(spec, Tar::new(&spec.fields), rows)
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(records::open(spec, Tar::new(&spec.fields)))
    }
}

impl Format for WebDataset {
    fn code(&self, _: &Spec) -> Code {
        Code::Own
    }

    fn store_files(&self, listing: &Listing, _: &[Field]) -> Option<Vec<String>> {
        Some(store_files(listing))
    }

    fn estimate_size(&self, spec: &Spec, _: u64, row_size: u64) -> u64 {
        // Each field of each row is a member, with a header block and whole blocks of data.
        let member = |field: &Field| {
            BLOCK + field.row_size().map_or(BLOCK / 2, |size| (size + 128).next_multiple_of(BLOCK) - size)
        };
        spec.rows.saturating_mul(row_size + spec.fields.iter().map(member).sum::<usize>() as u64)
    }

    fn growing_files(&self, spec: &Spec, _: u64) -> u64 {
        records::growing_files::<Tar>(spec)
    }

    fn shard_files(&self, spec: &Spec, shard: u64) -> Option<Vec<String>> {
        Some(records::shard_files::<Tar>(spec, shard))
    }

    fn check_requests(&self, spec: &Spec, requests: &Requests) -> Result<()> {
        records::check_requests(spec, requests)
    }

    fn revisions(&self, spec: &Spec, _: &Settings, _: Option<&Requests>) -> u32 {
        gzip_revision(spec)
    }
}

enum Encoding {
    /// A class, as decimal text.
    Class(Dtype),
    /// An array, behind this `.npy` header.
    Npy(Dtype, Vec<u8>),
    Bytes,
}

struct Tar {
    /// Per field, what follows the key's dot in its members' names.
    members: Vec<(String, Encoding)>,
    template: Header,
}

impl Tar {
    fn new(fields: &[Field]) -> Self {
        let member = |field: &Field| match (field.dtype(), field.extension().unwrap_or("bin")) {
            (Some(dtype), _) if field.name() == Field::LABEL && field.single_integer().is_some() => {
                ("cls".to_owned(), Encoding::Class(dtype))
            }
            (Some(dtype), _) => {
                (format!("{}.npy", field.name()), Encoding::Npy(dtype, npy::encode(dtype, field.shape())))
            }
            (None, extension) if fields.iter().filter(|other| other.extension() == Some(extension)).count() == 1 => {
                (extension.to_owned(), Encoding::Bytes)
            }
            (None, extension) => (format!("{}.{extension}", field.name()), Encoding::Bytes),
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

enum Entry<'a> {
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
fn next_file(bytes: &[u8], mut at: usize) -> Result<Entry<'_>> {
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

impl Encoding {
    fn push(&self, data: &[u8], column: &mut ColumnMut) -> Result<()> {
        match self {
            Self::Bytes => column.push(data),
            Self::Class(dtype) => {
                let class = str::from_utf8(data.trim_ascii()).ok().and_then(|text| text.parse::<i128>().ok());
                let class = class.filter(|class| dtype.integer_range().contains(class));
                column.push(
                    &class.ok_or_else(|| Error::failed(format!("it is not a {dtype} in decimal")))?.to_le_bytes()
                        [..dtype.size()],
                )
            }
            Self::Npy(_, header) if data.starts_with(header) => column.push(&data[header.len()..]),
            Self::Npy(dtype, _) => {
                let header = npy::Header::read(data)?;
                header.expect(*dtype, column.field().shape())?;
                column.push(&data[header.size..])
            }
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
            let (prefix, value): (&[u8], _) = match encoding {
                Encoding::Class(dtype) => (&[], class.format(dtype.integer(column.row(index))).as_bytes()),
                Encoding::Npy(_, header) => (header, column.row(index)),
                Encoding::Bytes => (&[], column.row(index)),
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
            for part in [&header.as_bytes()[..], prefix, value, &Self::TRAILER[..size.next_multiple_of(BLOCK) - size]] {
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
