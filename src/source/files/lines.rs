//! One field out of a text file: its lines, or one column of a table.

use std::path::Path;

use super::columns::is_summary;
use super::keys::is_id;
use super::labels::as_numbers;
use super::number::{Marks, is_missing, missing_note, number};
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

/// The column `name` of a table.
pub(super) fn open_column(path: &Path, name: &str, request: &DataRequest) -> Result<Part> {
    let sheet = Sheet::open(path, &DataRequest { header: Some(true), ignore_columns: Vec::new(), ..request.clone() })?;
    let column =
        sheet.column("field column", Some(name), &[])?.ok_or_else(|| Error::invalid("name one of its columns"))?;
    let keys = sheet.keys(|other| other != column || is_id(name), usize::MAX);
    Ok(Part { keys, ..of_column(&sheet, column, None, request)? })
}

/// One column of a table: numbers if every cell is one or is missing, and otherwise text. `rows` is given if the table
/// has been checked already, and only so many of its rows are data.
pub(super) fn of_column(sheet: &Sheet, column: usize, rows: Option<usize>, request: &DataRequest) -> Result<Part> {
    let mut records = sheet.records()?;
    let (mut cells, mut texts) = (Vec::new(), Vec::new());
    let mut marks = Marks::default();
    let mut summary = None;
    while let Some(row) = records.next(sheet.width, true)?.filter(|_| Some(cells.len()) != rows) {
        cells.push((row.line, row.text(column)?));
        texts.push(row.whole_text(column)?);
        marks.see(&row, &[column]);
        let first = String::from_utf8_lossy(row.cells[0]).into_owned();
        summary = (is_summary(&first) && summary.is_none()).then_some(first);
    }
    let last_line = cells.last().map_or(0, |(line, _)| *line);
    if rows.is_none() {
        records.refuse_empty_rows(sheet.header_line()..last_line)?;
        if let Some(word) = summary.filter(|_| sheet.width > 1 && !request.takes_labels_as_written()) {
            return Err(super::pixels::summary_in_doubt(last_line, &word));
        }
    }
    let name = sheet.name(column);
    let (missing, given): (Vec<_>, Vec<_>) = cells.iter().partition(|(_, cell)| is_missing(cell.as_bytes()));
    let (numbers, words): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|(_, cell)| number(cell.as_bytes(), true).is_ok());
    let mut notes = if rows.is_none() { sheet.notes(&records, &[("the field", &[column])]) } else { Vec::new() };
    let part = match words.first() {
        Some((line, cell)) if numbers.len() > words.len() && !is_id(name.trim_matches('\'')) => {
            Err(Error::invalid(format!("line {line} has '{cell}' in the column {name}, where most cells are numbers")))
        }
        None if !numbers.is_empty() => {
            marks.settle(sheet.delimiter, false)?;
            notes.extend(missing.first().map(|(line, _)| missing_note(missing.len() as u64, *line)));
            let values = cells.iter().map(|(_, cell)| if is_missing(cell.as_bytes()) { "nan" } else { cell.as_str() });
            let encoded = as_numbers(values)
                .ok_or_else(|| Error::invalid(format!("the numbers in the column {name} fit no dtype")))?;
            let size = encoded.field.row_size().unwrap_or(1);
            Ok(part("a column of numbers", encoded.field.named(Field::IMAGE), encoded.bytes.chunks(size)))
        }
        _ => Ok(part("a column of text", Field::text(Field::IMAGE), texts.iter().map(String::as_bytes))),
    };
    Ok(Part { notes, ..part? })
}
