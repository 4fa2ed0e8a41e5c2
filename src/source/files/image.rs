//! PNG and JPEG files as rows: their bytes as they are, or their pixels.

use std::io::Cursor;
use std::path::{Component, Path, PathBuf};

use image::{ImageFormat, ImageReader};
use rayon::prelude::*;

use super::{DataRequest, Part};
use crate::base::error::{Context, Error, Result};
use crate::data::{Dtype, Field, Reach, RowSource, Rows};
use crate::formats::files;
use crate::formats::foreign::{LARGEST_ROW, StoredLayout};

pub(super) fn format(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg))
}

pub(super) fn has_image_extension(name: &Path) -> bool {
    name.extension()
        .is_some_and(|extension| ["png", "jpg", "jpeg"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The folder that holds the images. A name in a table or a JSON file is refused if it leads outside this folder.
#[derive(Clone)]
pub(super) struct ImageRoot(PathBuf);

impl ImageRoot {
    pub(super) fn new(folder: &Path) -> Result<Self> {
        folder.canonicalize().map(Self).at(folder)
    }

    /// A name as a relative path, with Windows' backslashes turned into slashes.
    pub(super) fn relative(&self, name: &str) -> Result<PathBuf> {
        let path = PathBuf::from(name.replace('\\', "/"));
        if path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Ok(path.components().filter(|part| *part != Component::CurDir).collect());
        }
        Err(self.outside(Path::new(name)))
    }

    fn outside(&self, name: &Path) -> Error {
        Error::invalid(format!(
            "'{}' leads outside {}; name the images' folder with --image-dir",
            name.display(),
            self.0.display()
        ))
    }

    /// The file with this name, or `None` if there is none. Links may not lead outside either.
    pub(super) fn find(&self, name: &Path) -> Result<Option<PathBuf>> {
        match self.0.join(name).canonicalize() {
            Ok(path) if !path.starts_with(&self.0) => Err(self.outside(name)),
            found => Ok(found.ok().filter(|path| path.is_file())),
        }
    }

    pub(super) fn require(&self, name: &Path) -> Result<PathBuf> {
        self.find(name)?
            .ok_or_else(|| Error::invalid(format!("there is no '{}' in {}", name.display(), self.0.display())))
    }
}

/// `Some` if the CRC of every PNG chunk is right, up to and including the closing `IEND` chunk.
fn png_is_whole(bytes: &[u8]) -> Option<()> {
    let mut rest = bytes.get(8..)?;
    loop {
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize;
        let (chunk, sum) = (rest.split_off(..4 + length)?, rest.split_off(..4)?);
        (crc_fast::crc32_iso_hdlc(chunk).to_be_bytes() == sum).then_some(())?;
        if chunk.starts_with(b"IEND") {
            return Some(());
        }
    }
}

/// `Some` if the end-of-image marker follows the image's first scan. Earlier segments are skipped, since they may hold
/// a whole thumbnail. A decoder would not refuse a cut-off image, but paint the missing part grey.
fn jpeg_is_whole(bytes: &[u8]) -> Option<()> {
    let mut rest = bytes.get(2..)?;
    loop {
        match *rest {
            [0xff, 0xda, ..] => return rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9]).then_some(()),
            [0xff, 0x01..=0xfe, high, low, ..] => {
                rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?;
            }
            _ => rest = rest.get(1..)?,
        }
    }
}

/// Loads one image, as pixels if `decode` is set and otherwise as the file's bytes, with a field that describes it.
pub(super) fn load(path: &Path, decode: bool) -> Result<(Field, Vec<u8>)> {
    if path.metadata()?.len() > LARGEST_ROW {
        return Err(Error::invalid("it is over the limit of 1 GiB"));
    }
    check(std::fs::read(path)?, decode)
}

/// As [`load`], for the bytes of a file.
fn check(bytes: Vec<u8>, decode: bool) -> Result<(Field, Vec<u8>)> {
    let format = format(&bytes).ok_or_else(|| Error::invalid("it is not a PNG or JPEG image"))?;
    let (extension, whole) =
        if format == ImageFormat::Png { ("png", png_is_whole(&bytes)) } else { ("jpg", jpeg_is_whole(&bytes)) };
    whole.ok_or_else(|| Error::invalid("the image is cut off or damaged"))?;
    // The reader's default limits refuse an image of over 512 MiB before they allocate it.
    let reader = ImageReader::with_format(Cursor::new(&bytes), format);
    if !decode {
        reader.into_dimensions().context(|| "the image is damaged")?;
        return Ok((Field::bytes(Field::IMAGE, extension), bytes));
    }
    let image = reader.decode().context(|| "the image cannot be decoded")?;
    let (channels, dtype) = (
        image.color().channel_count(),
        if image.color().bytes_per_pixel() > image.color().channel_count() { Dtype::U16 } else { Dtype::U8 },
    );
    let shape = [image.height().into(), image.width().into(), channels.into()];
    Ok((Field::array(Field::IMAGE, dtype, &shape[..if channels == 1 { 2 } else { 3 }]), image.into_bytes()))
}

/// As [`load`], for a row of `field`. Encoded PNG and JPEG may be mixed.
pub(super) fn load_as(path: &Path, field: &Field) -> Result<Vec<u8>> {
    as_row_of(field, load(path, field.dtype().is_some())?)
}

fn as_row_of(field: &Field, (found, value): (Field, Vec<u8>)) -> Result<Vec<u8>> {
    match found.named(field.name()) {
        found if field.dtype().is_some() && found != *field => Err(Error::invalid(format!(
            "it decodes to {found}, and the first to {field}; images of mixed sizes must stay encoded"
        ))),
        _ => Ok(value),
    }
}

/// The same rows, with each field of encoded images as their pixels.
pub(super) fn decoded(mut part: Part) -> Result<Part> {
    if !part.fields.iter().any(Field::is_encoded_image) {
        return Ok(part);
    }
    let (stored, mut first) = (part.fields.clone(), Rows::new(&part.fields));
    part.source.read(&[0], &mut first)?;
    for (field, column) in
        part.fields.iter_mut().zip(first.batch().columns()).filter(|(field, _)| field.is_encoded_image())
    {
        *field =
            check(column.row(0).to_vec(), true).context(|| format!("row 0 of {}", field.name()))?.0.named(field.name());
    }
    let source = Box::new(Decoded { source: part.source, stored, fields: part.fields.clone() });
    Ok(Part { source, layout: None, ..part })
}

struct Decoded {
    source: Box<dyn RowSource>,
    stored: Vec<Field>,
    fields: Vec<Field>,
}

impl RowSource for Decoded {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let mut stored = Rows::new(&self.stored);
        self.source.read(rows, &mut stored)?;
        for (index, (field, column)) in self.fields.iter().zip(stored.batch().columns()).enumerate() {
            let decode = |(place, row): (usize, &u64)| {
                let value = column.row(place).to_vec();
                let pixels = if field == column.field() {
                    Ok(value)
                } else {
                    check(value, true).and_then(|found| as_row_of(field, found))
                };
                pixels.context(|| format!("row {row} of {}", field.name()))
            };
            let values: Vec<_> = rows.par_iter().enumerate().map(decode).collect();
            values.into_iter().try_for_each(|value| value.map(|value| out.push(index, &value)))?;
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

pub(super) struct Images {
    paths: Vec<PathBuf>,
    field: Field,
}

impl Images {
    pub(super) fn part(kind: &str, paths: Vec<PathBuf>, request: &DataRequest) -> Result<Part> {
        let first = paths.first().ok_or_else(|| Error::invalid("it gives no PNG or JPEG images"))?;
        let (field, _) = load(first, request.decode).context(|| format!("row 0, {}", first.display()))?;
        // Labels cost nothing to read, since they are in a table or in the names of folders.
        let layout = StoredLayout {
            options: vec![(files::SCALARS, files::TABLE.to_owned())],
            ..StoredLayout::plain(files::NAME)
        };
        let part = Part::new(kind, vec![field.clone()], paths.len() as u64, Box::new(Self { paths, field }));
        Ok(Part { layout: (!request.decode).then_some(layout), ..part })
    }
}

impl RowSource for Images {
    fn reach(&self) -> Reach {
        Reach::Row
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let load = |&row: &u64| {
            let path = &self.paths[row as usize];
            load_as(path, &self.field).context(|| format!("row {row}, {}", path.display()))
        };
        rows.par_iter()
            .map(load)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|value| value.map(|value| out.push(0, &value)))
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }
}
