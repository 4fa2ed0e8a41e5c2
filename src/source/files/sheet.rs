//! A table in a text file: its columns by name, its rows, and what to tell the user about both.

use std::path::Path;
use std::rc::Rc;

use encoding_rs::Encoding;
use itertools::Itertools;

use super::DataRequest;
use super::header::{self, Top};
use super::keys::{Key, Role};
use super::records::{NOT_UTF8, Records};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::storage::PackedFile;

#[derive(Clone)]
pub(super) struct Sheet {
    file: PackedFile,
    pub delimiter: u8,
    encoding: Option<&'static Encoding>,
    top: Top,
    pub width: usize,
    /// The columns that `--ignore-columns` names.
    ignored: Vec<usize>,
}

impl Sheet {
    pub(super) fn open(path: &Path, request: &DataRequest) -> Result<Self> {
        let file = PackedFile::new(path)?;
        let (delimiter, rows) = header::split(&file, request)?;
        let top = Top::of(&rows, request)?;
        let mut sheet =
            Self { file, delimiter, encoding: request.encoding, width: top.width, top, ignored: Vec::new() };
        for word in &request.ignore_columns {
            let number = word.parse().ok().filter(|number| (1..=sheet.width).contains(number));
            match (sheet.all_named(word).collect_vec(), number) {
                (named, _) if !named.is_empty() => sheet.ignored.extend(named),
                (_, Some(number)) => sheet.ignored.push(number - 1),
                _ => return Err(sheet.unknown("ignore-columns", word, &[])),
            }
        }
        Ok(sheet)
    }

    pub(super) fn records(&self) -> Result<Records> {
        let mut records = Records::new(&self.file, self.delimiter, self.encoding)?;
        (0..self.top.skip).try_for_each(|_| records.next_any().map(drop))?;
        Ok(records)
    }

    /// The names of the columns, or none if there is no header.
    pub(super) fn header(&self) -> &[String] {
        self.top.header.as_ref().map_or(&[], |header| &header.cells)
    }

    /// The first row of data.
    pub(super) fn first(&self) -> &[String] {
        &self.top.first
    }

    /// Whether a comma in a cell can be a decimal mark.
    pub(super) fn allows_decimal_commas(&self) -> bool {
        self.delimiter != b','
    }

    fn all_named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.header().iter().positions(move |cell| cell.eq_ignore_ascii_case(name))
    }

    /// The column with the first of these names that the header has.
    pub(super) fn named(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.all_named(name).find(|column| !self.ignored.contains(column)))
    }

    fn unknown(&self, flag: &str, word: &str, others: &[&str]) -> Error {
        let header = self.header();
        if header.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Error::invalid(format!("no column is named '{word}', and the header {NOT_UTF8}"));
        }
        if header.is_empty() {
            let others =
                if others.is_empty() { format!("a number up to {}", self.width) } else { text::list(others, "or") };
            return Error::invalid(format!(
                "it has no header that names '{word}'; give --{flag} {others}, or pass --header true"
            ));
        }
        let choices = others.iter().copied().chain(header.iter().take(12).map(String::as_str));
        text::unknown(&format!("--{flag}"), word, &choices.collect_vec())
    }

    /// The column that the user chose with `flag`, or else the column whose name is among `usual`.
    pub(super) fn column(&self, flag: &str, chosen: Option<&str>, usual: &[&str]) -> Result<Option<usize>> {
        let column = match chosen {
            None => self.named(usual),
            Some(name) if self.named(&[name]).is_some() => self.named(&[name]),
            Some("none") => None,
            Some("first") => self.columns().next(),
            Some("last") => self.columns().last(),
            Some(name) => return Err(self.unknown(flag, name, &["first", "last", "none"])),
        };
        column.map_or(Ok(()), |column| self.refuse_twin(column)).map(|()| column)
    }

    /// Refuses a column if another that is read has the same name.
    pub(super) fn refuse_twin(&self, column: usize) -> Result<()> {
        let twins = self.header().get(column).into_iter().flat_map(|name| self.all_named(name));
        if column < self.index_columns() || twins.filter(|twin| !self.ignored.contains(twin)).count() < 2 {
            return Ok(());
        }
        let name = &self.header()[column];
        Err(Error::invalid(format!("two columns are named '{name}'; --ignore-columns leaves one out by its number")))
    }

    /// How many of the first columns are the nameless row numbers that pandas and R write, once for each time that the
    /// table was saved.
    pub(super) fn index_columns(&self) -> usize {
        let is_index = |name: &&String| name.is_empty() || name.starts_with("Unnamed: 0");
        self.header().iter().take(self.width - 1).take_while(is_index).count()
    }

    /// The columns that are neither an index nor ignored.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        (self.index_columns()..self.width).filter(|column| !self.ignored.contains(column))
    }

    /// The line of the header, or 0 if there is none.
    pub(super) fn header_line(&self) -> u64 {
        self.top.header.as_ref().map_or(0, |header| header.line)
    }

    /// The columns that `may_be_key` lets through, as keys of the first `rows` rows. An ignored column can be one too.
    pub(super) fn keys(&self, may_be_key: impl Fn(usize) -> bool, rows: usize) -> Vec<Key> {
        let shared = Rc::new(self.clone());
        let key = |column: usize| {
            let name = self.header().get(column).cloned().unwrap_or_default();
            let role = if column < self.index_columns() { Role::Index } else { Role::Column(name) };
            let sheet = shared.clone();
            let read = move || {
                let mut records = sheet.records()?;
                let mut values = Vec::new();
                while let Some(row) = records.next(sheet.width, true)?.filter(|_| values.len() < rows) {
                    values.push(String::from_utf8_lossy(row.cells[column]).into_owned());
                }
                Ok(values)
            };
            Key::new(role, &self.file.path, read)
        };
        // A table that was saved several times has its first index last.
        (self.index_columns().saturating_sub(1)..self.width).filter(|&column| may_be_key(column)).map(key).collect()
    }

    /// A column as a note names it: `'label'`, or its number from 1.
    pub(super) fn name(&self, column: usize) -> String {
        let name = self.header().get(column).filter(|name| !name.is_empty());
        name.map_or_else(|| (column + 1).to_string(), |name| format!("'{}'", name.chars().take(40).collect::<String>()))
    }

    /// What was understood, once `records` is at its end. `roles` has the columns that were read, and what as.
    pub(super) fn notes(&self, records: &Records, roles: &[(&str, &[usize])]) -> Vec<String> {
        let delimiter = match self.delimiter {
            _ if self.width == 1 => "one column".to_owned(),
            b'\t' => "tabs between the cells".to_owned(),
            b' ' => "spaces between the cells".to_owned(),
            other => format!("'{}' between the cells", char::from(other)),
        };
        let header = self.top.header.as_ref().map(|header| format!("the header on line {}", header.line));
        let role = |(role, columns): &(&str, &[usize])| match **columns {
            [] => None,
            [only] => Some(format!("{role}: column {}", self.name(only))),
            [first, .., last] => {
                let count = text::counted(columns.len() as u64, "column");
                Some(format!("{role}: {count}, from {} to {}", self.name(first), self.name(last)))
            }
        };
        let mut is_read = vec![false; self.width];
        roles.iter().flat_map(|(_, columns)| *columns).for_each(|&column| is_read[column] = true);
        let unread = (0..self.width).filter(|&column| !is_read[column]);
        let (index, unread): (Vec<_>, Vec<_>) = unread.partition(|&column| column < self.index_columns());
        let names = |columns: Vec<usize>| columns.into_iter().map(|column| self.name(column)).collect_vec();
        let titles = self.top.titles.iter().map(|line| format!("line {line}")).collect_vec();
        let passed = [
            text::tally("titles and comments above the rows, passed over", &titles),
            text::tally("columns without a name, passed over as row numbers", &names(index)),
            text::tally("other columns, passed over", &names(unread)),
        ];
        let none = if header::counts_up(self.first(), 0) {
            "no header; if the first row numbers the columns, pass --header true"
        } else {
            "no header"
        };
        let layout = format!("{delimiter}, and {}", header.as_deref().unwrap_or(none));
        let roles = roles.iter().filter_map(role).join("; ");
        [layout, roles].into_iter().chain(passed.into_iter().flatten()).chain(records.notes()).collect()
    }
}
