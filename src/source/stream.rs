//! Any data, generated or the user's, as rows on demand.

use std::path::PathBuf;

use super::{GeneratedData, Present, UserData};
use crate::base::error::Result;
use crate::data::{Field, Meaning, Reach, Rows};

pub(crate) enum RowStream {
    Generated(GeneratedData, Vec<Field>),
    Files(Box<UserData>),
}

impl RowStream {
    pub(crate) fn fields(&self) -> &[Field] {
        match self {
            Self::Generated(_, fields) => fields,
            Self::Files(files) => files.fields(),
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        match self {
            Self::Generated(generated, _) => generated.rows,
            Self::Files(files) => files.rows(),
        }
    }

    /// The mean size of a row, in bytes.
    pub(crate) fn row_size(&mut self) -> Result<u64> {
        match self {
            Self::Generated(generated, _) => Ok(generated.row_size()),
            Self::Files(files) => files.row_size(),
        }
    }

    /// The class name of each label value. Empty unless the labels have names.
    pub(crate) fn classes(&self) -> &[String] {
        match self {
            Self::Generated(..) => &[],
            Self::Files(files) => files.classes(),
        }
    }

    /// What it takes to get at one row.
    pub(crate) fn reach(&self) -> Reach {
        if let Self::Files(files) = self { files.reach() } else { Reach::Row }
    }

    /// As [`UserData::unpack`].
    pub(crate) fn unpack(&mut self) -> Vec<String> {
        if let Self::Files(files) = self { files.unpack() } else { Vec::new() }
    }

    /// Whether the rows are files in class folders, which have no order of their own.
    pub(crate) fn is_unordered(&self) -> bool {
        matches!(self, Self::Files(files) if files.is_unordered)
    }

    pub(crate) fn is_sorted_by_class(&self) -> bool {
        matches!(self, Self::Files(files) if files.is_sorted_by_class())
    }

    /// The layout that it has now, if that is of a format of ours.
    pub(crate) fn present(&self) -> Option<&Present> {
        if let Self::Files(files) = self { files.present.as_ref() } else { None }
    }

    pub(crate) fn meaning(&self) -> Meaning {
        if let Self::Files(files) = self { files.meaning.clone() } else { Meaning::default() }
    }

    /// Every file that the rows may come from.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        match self {
            Self::Generated(..) => Ok(Vec::new()),
            Self::Files(files) => files.files(),
        }
    }

    /// Reads the rows with these numbers, which must be in ascending order.
    pub(crate) fn read(&mut self, rows: &[u64]) -> Result<Rows> {
        match self {
            Self::Generated(generated, _) => {
                crate::sys::interrupt::check().map(|()| generated.make(rows.iter().copied()))
            }
            Self::Files(files) => files.read(rows),
        }
    }
}
