//! Images as rows, from files of their own or from a field of another source.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;

use super::decode::{Form, Image, Remark};
use super::part::BadRow;
use super::{DataRequest, Part};
use crate::base::console::say;
use crate::base::error::{Context, Error, Result};
use crate::base::text;
use crate::data::{Field, Reach, RowSource, Rows, steps};
use crate::formats::files;
use crate::formats::foreign::{LARGEST_ROW, StoredLayout};
use crate::sys::interrupt;

/// How many images `--skip-bad` checks at a time.
const STEP: u64 = 256;

pub(super) fn has_image_extension(name: &Path) -> bool {
    name.extension()
        .is_some_and(|extension| ["png", "jpg", "jpeg"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    if path.metadata()?.len() > LARGEST_ROW {
        return Err(Error::invalid("it is over the limit of 1 GiB"));
    }
    Ok(std::fs::read(path)?)
}

/// Numbered images, wherever they lie.
pub(super) trait Album: Sync {
    fn file(&self, row: u64) -> Result<Vec<u8>>;

    /// The image as a message names it.
    fn name(&self, row: u64) -> String;
}

/// Makes the rows of one field out of images.
pub(super) struct Loader {
    form: Form,
    /// That of the first good image.
    field: Option<Field>,
    /// Each remark is made once, when its first image is read. To make them all beforehand would take a pass over the files.
    made: HashSet<Remark>,
}

impl Loader {
    fn new(request: &DataRequest) -> Self {
        let form = if request.decode { Form::Pixels(request.color) } else { Form::Encoded };
        Self { form, field: None, made: HashSet::new() }
    }

    /// A loader for the `count` images of `album`, their field, and those that `--skip-bad` leaves out.
    pub(super) fn open(album: &impl Album, count: u64, request: &DataRequest) -> Result<(Self, Field, Vec<BadRow>)> {
        let (mut loader, mut bad) = (Self::new(request), Vec::new());
        for rows in steps(0..if request.skip_bad { count } else { 1 }, STEP) {
            bad.extend(loader.check(album, &rows.collect_vec())?);
        }
        let field = loader.field(&bad, request)?;
        Ok((loader, field, bad))
    }

    /// Returns those of `rows` that cannot be read, each with its cause.
    fn check(&mut self, album: &impl Album, rows: &[u64]) -> Result<Vec<BadRow>> {
        interrupt::check()?;
        let field = |&row: &u64| Ok(Image::of(album.file(row)?, self.form)?.field);
        let found: Vec<Result<Field>> = rows.par_iter().map(field).collect();
        self.field = self.field.take().or_else(|| found.iter().flatten().next().cloned());
        Ok(rows
            .iter()
            .zip(found)
            .filter_map(|(&row, found)| Some((row, found.err()?.about(album.name(row)))))
            .collect())
    }

    fn field(&self, bad: &[BadRow], request: &DataRequest) -> Result<Field> {
        self.field.clone().ok_or_else(|| match bad.first() {
            Some((_, cause)) if request.skip_bad => Error::invalid(format!("no image can be read, as in {cause}")),
            Some((_, cause)) => with_way_out(cause),
            None => Error::invalid("it gives no PNG or JPEG images"),
        })
    }

    /// Encoded PNG and JPEG may be mixed, and pixels must be alike.
    fn admit(&self, image: Image) -> Result<Image> {
        let Some(first) = self.field.as_ref().filter(|first| self.form != Form::Encoded && **first != image.field)
        else {
            return Ok(image);
        };
        let way_out = if first.shape()[..2] == image.field.shape()[..2] {
            "--color gray or --color rgb makes them alike"
        } else {
            "images of mixed sizes must stay encoded"
        };
        Err(Error::invalid(format!("it decodes to {}, and the first to {first}; {way_out}", image.field)))
    }

    /// Appends these rows to one field of `out`.
    pub(super) fn read(&mut self, album: &impl Album, rows: &[u64], out: &mut Rows, field: usize) -> Result<()> {
        let load = |&row: &u64| {
            let image = album.file(row).and_then(|file| Image::of(file, self.form));
            image.map_err(|cause| with_way_out(&cause)).and_then(|image| self.admit(image)).context(|| album.name(row))
        };
        for (&row, image) in rows.iter().zip(rows.par_iter().map(load).collect::<Vec<_>>()) {
            let Image { value, remarks, .. } = image?;
            for remark in remarks.into_iter().filter(|remark| self.made.insert(remark)) {
                say!("{}, like any other such image, {remark}", text::printable(&album.name(row)));
            }
            out.push(field, &value);
        }
        Ok(())
    }
}

fn with_way_out(cause: &Error) -> Error {
    Error::invalid(format!("{cause}; --skip-bad leaves such images out"))
}

/// Some rows of one field of another source.
struct Held<'a> {
    rows: &'a [u64],
    column: &'a crate::data::Column<'a>,
}

impl Album for Held<'_> {
    fn file(&self, row: u64) -> Result<Vec<u8>> {
        Ok(self.column.row(self.rows.partition_point(|&other| other < row)).to_vec())
    }

    fn name(&self, row: u64) -> String {
        format!("row {row} of {}", self.column.field().name())
    }
}

/// The same rows, with `--decode` and `--skip-bad` applied to each field of encoded images.
pub(super) fn in_fields(mut part: Part, request: &DataRequest) -> Result<Part> {
    if !(request.decode || request.skip_bad) || !part.fields.iter().any(Field::is_encoded_image) {
        return Ok(part);
    }
    let stored = part.fields.clone();
    let mut loaders = stored.iter().map(|field| field.is_encoded_image().then(|| Loader::new(request))).collect_vec();
    let mut bad = Vec::new();
    for rows in steps(0..if request.skip_bad { part.rows } else { 1 }, STEP) {
        let (rows, mut read) = (&rows.collect_vec(), Rows::new(&stored));
        part.source.read(rows, &mut read)?;
        for (loader, column) in loaders.iter_mut().zip(read.batch().columns()) {
            if let Some(loader) = loader {
                bad.extend(loader.check(&Held { rows, column }, rows)?);
            }
        }
    }
    for (field, loader) in part.fields.iter_mut().zip(&loaders) {
        if let Some(loader) = loader.as_ref().filter(|_| request.decode) {
            *field = loader.field(&bad, request)?.named(field.name());
        }
    }
    part.bad = Some(bad);
    if !request.decode {
        return Ok(part);
    }
    Ok(Part { source: Box::new(Decoded { source: part.source, stored, loaders }), layout: None, ..part })
}

struct Decoded {
    source: Box<dyn RowSource>,
    stored: Vec<Field>,
    /// One for each field of images.
    loaders: Vec<Option<Loader>>,
}

impl RowSource for Decoded {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let mut stored = Rows::new(&self.stored);
        self.source.read(rows, &mut stored)?;
        for (field, (loader, column)) in self.loaders.iter_mut().zip(stored.batch().columns()).enumerate() {
            match loader {
                Some(loader) => loader.read(&Held { rows, column }, rows, out, field)?,
                None => (0..rows.len()).for_each(|place| out.push(field, column.row(place))),
            }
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

impl Album for Vec<PathBuf> {
    fn file(&self, row: u64) -> Result<Vec<u8>> {
        read_file(&self[row as usize])
    }

    fn name(&self, row: u64) -> String {
        format!("row {row}, {}", self[row as usize].display())
    }
}

struct Files {
    paths: Vec<PathBuf>,
    loader: Loader,
}

/// Images that are each a file.
pub(super) fn of_files(kind: &str, paths: Vec<PathBuf>, request: &DataRequest) -> Result<Part> {
    let rows = paths.len() as u64;
    let (loader, field, bad) = Loader::open(&paths, rows, request)?;
    // Labels cost nothing to read, since they are in a table or in the names of folders.
    let layout =
        StoredLayout { options: vec![(files::SCALARS, files::TABLE.to_owned())], ..StoredLayout::plain(files::NAME) };
    let part = Part::new(kind, vec![field], rows, Box::new(Files { paths, loader }));
    Ok(Part { layout: (!request.decode).then_some(layout), bad: Some(bad), ..part })
}

impl RowSource for Files {
    fn reach(&self) -> Reach {
        Reach::Row
    }

    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        self.loader.read(&self.paths, rows, out, 0)
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }
}
