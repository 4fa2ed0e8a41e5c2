//! Folders with one file for each row, as the user's data: a store of ours, or anyone's folder of one field.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use rayon::prelude::*;

use super::{NAME, Place, SCALARS, TABLE, is_scalar, value};
use crate::base::error::{Context, Error, Result};
use crate::base::textfile;
use crate::data::{Field, Reach, RowSource, Rows};
use crate::formats::common::described::{self, Described};
use crate::formats::common::shapes::Shapes;
use crate::formats::foreign::{Contents, ForeignArray, LARGEST_ROW, StoredLayout};
use crate::formats::npy::row::{Coder, Parser};
use crate::formats::table::{Chosen, Columns, ForeignTable};
use crate::storage::Location;
use crate::sys::interrupt;

/// `None` if the folder is no such store.
pub(crate) fn open_store(folder: &Path) -> Result<Option<Contents>> {
    let Some(Described { rows, fields, .. }) = described::read(folder, NAME)? else { return Ok(None) };
    if !(1..=u32::MAX.into()).contains(&rows) {
        return Err(Error::invalid("its number of rows is damaged"));
    }
    let has_tables = fields.iter().any(|field| is_scalar(field) && !folder.join(field.name()).is_dir());
    let root = Location::Local(folder.to_owned());
    let tables =
        fields.iter().map(|field| Place::new(&root, field, has_tables).read_table(rows)).collect::<Result<_>>()?;
    let options = has_tables.then(|| (SCALARS, TABLE.to_owned())).into_iter().collect();
    let table = ForeignTable {
        kind: "a store of one file for each row and field".to_owned(),
        rows,
        names: fields.iter().map(|field| field.name().to_owned()).collect(),
        columns: Box::new(Store { root, fields, tables }),
        layout: Some(StoredLayout { options, ..StoredLayout::plain(NAME) }),
        unread: Vec::new(),
    };
    Ok(Some(table.into()))
}

struct Store {
    root: Location,
    fields: Vec<Field>,
    tables: Vec<Option<Bytes>>,
}

impl Columns for Store {
    fn field(&self, column: usize) -> Result<Field> {
        Ok(self.fields[column].clone())
    }

    fn source(&self, chosen: Vec<Chosen>) -> Box<dyn RowSource> {
        let place = |(column, field): &Chosen| (self.tables[*column].clone(), Place::new(&self.root, field, false));
        Box::new(Places(chosen.iter().map(place).collect()))
    }
}

struct Places(Vec<(Option<Bytes>, Place)>);

impl RowSource for Places {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        self.0.iter().enumerate().try_for_each(|(field, place)| {
            let values: Vec<_> = rows.par_iter().map(|&row| value(place, row)).collect();
            let mut values = rows.iter().zip(values);
            values.try_for_each(|(&row, value)| out.push_checked(field, &value?).context(|| place.1.path(row)))
        })
    }

    fn reach(&self) -> Reach {
        Reach::Row
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path.metadata()?.len() > LARGEST_ROW {
        Err(Error::invalid("it is over the limit of 1 GiB"))
    } else {
        Ok(std::fs::read(path)?)
    }
}

/// Files of one `extension`, each of which is a row: an array, text, or else bytes.
pub(crate) fn open_rows(paths: Vec<PathBuf>, extension: &str) -> Result<Contents> {
    let field = if extension == "npy" {
        let (mut shapes, mut parser) = (Shapes::default(), Parser::default());
        for path in &paths {
            interrupt::check()?;
            let header = std::fs::File::open(path).map_err(Error::from).and_then(|file| parser.header_of(file));
            header.and_then(|header| shapes.add(header.dtype, &header.shape)).at(path)?;
        }
        shapes.field(Field::IMAGE)?
    } else {
        Field::bytes(Field::IMAGE, &Field::safe_name(extension))
    };
    let (kind, rows) = ("a folder of files, each one row, in the order of their names", paths.len() as u64);
    let source = OneEach { paths, coder: Coder::of(&field), is_text: field.is_text() };
    let array = match field.dtype() {
        Some(dtype) => ForeignArray::new(kind, dtype, &field.shape_of(rows), source),
        None => ForeignArray::of_varying(kind, Some(field), rows, source),
    };
    Ok(ForeignArray { layout: Some(StoredLayout::plain(NAME)), ..array? }.into())
}

struct OneEach {
    paths: Vec<PathBuf>,
    coder: Option<Coder>,
    is_text: bool,
}

impl RowSource for OneEach {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let load = |path: &PathBuf| match &self.coder {
            Some(coder) => read(path).and_then(|file| Ok(coder.row(&file)?.into_owned())).at(path),
            None if self.is_text => textfile::read(path).map(String::into_bytes),
            None => read(path).at(path),
        };
        let values: Vec<_> = rows.par_iter().map(|&row| load(&self.paths[row as usize])).collect();
        values.into_iter().try_for_each(|value| value.map(|value| out.push(0, &value)))
    }

    fn listed_files(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    fn reach(&self) -> Reach {
        Reach::Row
    }
}
