//! A sheet's columns of labels and conditions, gathered as its rows go by.

use super::DataRequest;
use super::header::LABEL_NAMES;
use super::labels::Labels;
use super::records::{Records, Row};
use super::sheet::Sheet;
use crate::base::error::{Error, Result};

/// Whether a column's name says that it identifies the rows.
pub(super) fn is_id(name: &str) -> bool {
    let last_word = name.rsplit(['_', ' ', '.', '-']).next().unwrap_or(name);
    ["id", "idx", "index", "imageid"].iter().any(|word| last_word.eq_ignore_ascii_case(word))
}

pub(super) struct Columns {
    label: Option<(usize, Vec<String>)>,
    condition: Option<(usize, Vec<String>)>,
}

impl Columns {
    pub(super) fn find(sheet: &Sheet, request: &DataRequest) -> Result<Self> {
        let label = sheet.column("label-column", request.label_column.as_deref(), LABEL_NAMES)?;
        let condition = sheet.column("condition-column", request.condition_column.as_deref(), &["condition"])?;
        Ok(Self {
            label: label.map(|column| (column, Vec::new())),
            condition: condition.map(|column| (column, Vec::new())),
        })
    }

    /// As `find`, for a sheet whose purpose is to give labels. If neither the header nor `--label-column` identifies
    /// the label column, it is the only column that is not the row index, the conditions or `taken`.
    pub(super) fn with_labels(sheet: &Sheet, request: &DataRequest, taken: Option<usize>) -> Result<Self> {
        let mut columns = Self::find(sheet, request)?;
        let free = sheet.columns().filter(|&column| !columns.has(column) && Some(column) != taken);
        match free.collect::<Vec<_>>()[..] {
            _ if columns.has_labels() || request.label_column.is_some() => {}
            [] => {}
            [only] => columns.label = Some((only, Vec::new())),
            _ => {
                return Err(Error::invalid(
                    "it has several columns; say which holds the labels with --label-column first, last or NAME, \
                     or pass --delimiter tab if each line is one label",
                ));
            }
        }
        Ok(columns)
    }

    pub(super) fn has(&self, column: usize) -> bool {
        self.label.iter().chain(&self.condition).any(|(other, _)| *other == column)
    }

    pub(super) fn has_labels(&self) -> bool {
        self.label.is_some()
    }

    /// A row's label, if the sheet has a label column.
    pub(super) fn label(&self, row: &Row) -> Result<Option<String>> {
        match self.label.as_ref().map(|(column, _)| row.text(*column)).transpose()? {
            Some(label) if label.is_empty() => Err(Error::invalid(format!("line {} has no label", row.line))),
            label => Ok(label),
        }
    }

    pub(super) fn take(&mut self, row: &Row) -> Result<()> {
        self.label(row)?;
        self.label
            .iter_mut()
            .chain(&mut self.condition)
            .try_for_each(|(column, values)| row.text(*column).map(|value| values.push(value)))
    }

    pub(super) fn labels(&self) -> &[String] {
        self.label.as_ref().map_or(&[], |(_, labels)| labels)
    }

    /// As [`Sheet::notes`], for these columns and those of one `other` role.
    pub(super) fn notes(&self, sheet: &Sheet, records: &Records, other: (&str, &[usize])) -> Vec<String> {
        let [label, condition] = [&self.label, &self.condition].map(|found| found.as_ref().map(|(column, _)| *column));
        sheet.notes(records, &[other, ("labels", label.as_slice()), ("conditions", condition.as_slice())])
    }

    pub(super) fn finish(self) -> (Option<Labels>, Option<Vec<String>>) {
        (self.label.map(|(_, names)| Labels::Text(names)), self.condition.map(|(_, conditions)| conditions))
    }
}
