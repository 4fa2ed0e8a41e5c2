//! A sheet's columns of labels and conditions, gathered as its rows go by.

use itertools::Itertools;

use super::DataRequest;
use super::header::LABEL_NAMES;
use super::key_forms::without_extension;
use super::keys::is_id;
use super::labels::{Labels, composed};
use super::number::Marks;
use super::records::{Records, Row};
use super::sheet::Sheet;
use crate::base::error::{Error, Result};

/// What spreadsheets call a last row that sums up the others.
const SUMMARIES: &[&str] = &["total", "totals", "grand total", "sum", "mean", "average", "all"];

pub(super) fn is_summary(cell: &str) -> bool {
    SUMMARIES.contains(&cell.to_lowercase().trim_end_matches(':'))
}

pub(super) struct Columns {
    label: Option<(usize, Vec<String>)>,
    condition: Option<(usize, Vec<String>)>,
    marks: Marks,
    delimiter: u8,
}

impl Columns {
    pub(super) fn find(sheet: &Sheet, request: &DataRequest) -> Result<Self> {
        let label = sheet.column("label-column", request.label_column.as_deref(), LABEL_NAMES)?;
        let condition = sheet.column("condition-column", request.condition_column.as_deref(), &["condition"])?;
        Ok(Self {
            label: label.map(|column| (column, Vec::new())),
            condition: condition.map(|column| (column, Vec::new())),
            marks: Marks::default(),
            delimiter: sheet.delimiter,
        })
    }

    /// As `find`, for a sheet whose purpose is to give labels. If neither the header nor `--label-column` identifies
    /// the label column, it is the only column that holds no ids, no names of files and no conditions, and is not `taken`.
    pub(super) fn with_labels(sheet: &Sheet, request: &DataRequest, taken: Option<usize>) -> Result<Self> {
        let mut columns = Self::find(sheet, request)?;
        let name = |column: usize| sheet.header().get(column).map_or("", String::as_str);
        let names_files = |column: usize| {
            sheet.width > 1 && sheet.first().get(column).is_some_and(|cell| without_extension(cell) != cell)
        };
        let free = sheet.columns().filter(|&column| !columns.has(column) && Some(column) != taken);
        let (keys, others): (Vec<_>, Vec<_>) = free.partition(|&column| is_id(name(column)) || names_files(column));
        match others[..] {
            _ if columns.has_labels() || request.label_column.is_some() => {}
            [] if let Some(&key) = keys.last().filter(|_| taken.is_none() || keys.len() == 1) => {
                return Err(Error::invalid(format!(
                    "it has no labels, unless they are in column {}, which looks like ids or files; --label-column NAME \
                     takes it as the labels, and --label-column none takes none",
                    sheet.name(key)
                )));
            }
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
        self.label.iter().for_each(|(column, _)| self.marks.see(row, &[*column]));
        self.label
            .iter_mut()
            .chain(&mut self.condition)
            .try_for_each(|(column, values)| row.text(*column).map(|value| values.push(value)))
    }

    /// Forgets the row that was taken last.
    pub(super) fn pop(&mut self) {
        self.label.iter_mut().chain(&mut self.condition).for_each(|(_, values)| drop(values.pop()));
    }

    pub(super) fn labels(&self) -> &[String] {
        self.label.as_ref().map_or(&[], |(_, labels)| labels)
    }

    /// As [`Sheet::notes`], for these columns and those of `others`, each with its role.
    pub(super) fn notes(&self, sheet: &Sheet, records: &Records, others: &[(&str, &[usize])]) -> Vec<String> {
        let [label, condition] = [&self.label, &self.condition].map(|found| found.as_ref().map(|(column, _)| *column));
        sheet.notes(records, &[others, &[("labels", label.as_slice()), ("conditions", condition.as_slice())]].concat())
    }

    pub(super) fn finish(self, request: &DataRequest) -> Result<(Option<Labels>, Option<Vec<String>>)> {
        let labels = self.label.map(|(_, names)| names.into_iter().map(composed).collect_vec());
        let labels = match (labels, self.marks.settle(self.delimiter, false)) {
            (Some(of_row), Err(_)) if request.takes_labels_as_written() => {
                let classes = of_row.iter().unique().sorted().cloned().collect();
                Some(Labels::Names { of_row, classes })
            }
            (_, Err(doubt)) => {
                return Err(Error::invalid(format!("{doubt}, or take the labels as names with --keep-labels '*'")));
            }
            (labels, Ok(())) => labels.map(Labels::Text),
        };
        Ok((labels, self.condition.map(|(_, conditions)| conditions)))
    }
}
