//! One field out of a text file: its lines, or one column of a table.

use std::path::Path;

use itertools::Itertools;

use super::labels::Labels;
use super::number::{is_missing, missing_note, number};
use super::sheet::Sheet;
use super::{DataRequest, Part};
use crate::base::error::{Error, Result};
use crate::base::textfile;
use crate::data::{Field, Reach, RowSource, Rows};

/// Values that are held in memory.
struct Held(Rows);

impl RowSource for Held {
    fn read(&mut self, rows: &[u64], out: &mut Rows) -> Result<()> {
        let batch = self.0.batch();
        for &row in rows {
            out.push(0, batch.columns()[0].row(row as usize));
        }
        Ok(())
    }

    fn reach(&self) -> Reach {
        Reach::Row
    }
}

fn part<'a>(kind: &str, field: Field, values: impl Iterator<Item = &'a [u8]>) -> Part {
    let (fields, mut rows) = (vec![field], 0);
    let mut held = Rows::new(&fields);
    for value in values {
        held.push(0, value);
        rows += 1;
    }
    Part::new(kind, fields, rows, Box::new(Held(held)))
}

fn is_number(cell: &str) -> bool {
    number(cell.as_bytes(), false).is_ok()
}

/// A `.txt` file as one text for each line. `None` if it has another name, or if most lines are nothing but numbers.
pub(super) fn open(path: &Path, request: &DataRequest) -> Result<Option<Part>> {
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("txt")) {
        return Ok(None);
    }
    let text = textfile::read_as(path, request.encoding)?;
    let is_numbers =
        |line: &&str| line.split([' ', '\t', ',', ';', '|']).filter(|cell| !cell.is_empty()).all(is_number);
    let (numbers, words): (Vec<_>, Vec<_>) =
        text.lines().filter(|line| !line.trim().is_empty()).take(1000).partition(is_numbers);
    let lines = || part("lines of text, each one row", Field::text(Field::IMAGE), text.lines().map(str::as_bytes));
    Ok((words.len() > numbers.len()).then(lines))
}

/// The column `name` of a table: numbers if every cell is one or is missing, and otherwise text.
pub(super) fn open_column(path: &Path, name: &str, request: &DataRequest) -> Result<Part> {
    let sheet = Sheet::open(path, &DataRequest { header: Some(true), ignore_columns: Vec::new(), ..request.clone() })?;
    let column =
        sheet.column("field column", Some(name), &[])?.ok_or_else(|| Error::invalid("name one of its columns"))?;
    let (mut records, mut cells, mut texts) = (sheet.records()?, Vec::new(), Vec::new());
    while let Some(row) = records.next(sheet.width, true)? {
        cells.push((row.line, row.text(column)?));
        texts.push(row.whole_text(column)?);
    }
    let (missing, given): (Vec<_>, Vec<_>) = cells.iter().partition(|(_, cell)| is_missing(cell.as_bytes()));
    let (numbers, words): (Vec<_>, Vec<_>) = given.into_iter().partition(|(_, cell)| is_number(cell));
    let mut notes = sheet.notes(&records, &[("the field", &[column])]);
    let part = match words.first() {
        Some((line, cell)) if numbers.len() > words.len() => {
            Err(Error::invalid(format!("line {line} has '{cell}' in the column {name}, where most cells are numbers")))
        }
        None if !numbers.is_empty() => {
            notes.extend(missing.first().map(|(line, _)| missing_note(missing.len() as u64, *line)));
            let values = cells.iter().map(|(_, cell)| if is_number(cell) { cell.as_str() } else { "nan" }.to_owned());
            let encoded = Labels::Text(values.collect_vec()).encode(0..cells.len() as u64);
            let size = encoded.field.row_size().filter(|_| encoded.classes.is_empty());
            let size = size.ok_or_else(|| Error::invalid(format!("the numbers in the column {name} fit no dtype")))?;
            Ok(part("a column of numbers", encoded.field.named(Field::IMAGE), encoded.bytes.chunks(size)))
        }
        _ => Ok(part("a column of text", Field::text(Field::IMAGE), texts.iter().map(String::as_bytes))),
    };
    Ok(Part { notes, ..part? })
}
