//! What may identify the rows of an input: ids, an index, or the names of files.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;

use super::header::FILE_NAMES;
use super::labels::composed;
use crate::base::error::Result;

/// Whether a column's name says that it identifies the rows, as `id`, `image_id` and `PassengerId` do.
pub(super) fn is_id(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    let last_word = lowercase.rsplit(['_', ' ', '.', '-']).next().unwrap_or_default();
    let things = ["", "u", "uu", "image", "subject", "patient", "sample", "user", "row", "record"];
    let before_id = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    last_word.strip_suffix("id").is_some_and(|thing| things.contains(&thing))
        || ["ids", "idx"].contains(&last_word)
        || ["index", "rownum", "row_num", "row_number"].contains(&&*lowercase)
        || before_id.is_some_and(|start| start.ends_with(char::is_lowercase))
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    /// The names of the files, or of the records, that are the rows.
    Files,
    /// The nameless index that pandas and R save.
    Index,
    Column(String),
}

/// Something that each row has, and that may identify it.
#[derive(Clone)]
pub(super) struct Key {
    pub role: Role,
    /// The file that it is from, or an empty path. The keys of one file are in one order.
    pub origin: PathBuf,
    /// Whether it names the files of a folder, which are in an order of our choosing.
    pub is_listing: bool,
    read: Rc<dyn Fn() -> Result<Vec<String>>>,
}

impl Key {
    /// `read` gives no values if the column turns out to hold something that cannot be a key.
    pub(super) fn new(role: Role, origin: &Path, read: impl Fn() -> Result<Vec<String>> + 'static) -> Self {
        Self { role, origin: origin.to_owned(), is_listing: false, read: Rc::new(read) }
    }

    pub(super) fn of_files(files: Vec<PathBuf>, is_listing: bool) -> Self {
        let read = move || Ok(files.iter().map(|file| file.to_string_lossy().into_owned()).collect());
        Self { is_listing, ..Self::new(Role::Files, Path::new(""), read) }
    }

    /// The keys that all of `inputs` have, for their rows one after another.
    pub(super) fn of_all(inputs: &[Vec<Self>]) -> Vec<Self> {
        if inputs.len() == 1 {
            return inputs.concat();
        }
        let joined = |key: &Self| {
            let own = inputs.iter().map(|keys| keys.iter().find(|other| other.role == key.role).cloned());
            let own: Vec<_> = own.collect::<Option<_>>()?;
            let origin = own.iter().map(|key| key.origin.clone()).all_equal_value().unwrap_or_default();
            let read = move || {
                let values: Vec<_> = own.iter().map(|key| (key.read)()).try_collect()?;
                Ok(if values.iter().any(Vec::is_empty) { Vec::new() } else { values.concat() })
            };
            Some(Self { origin, read: Rc::new(read), ..key.clone() })
        };
        inputs[0].iter().filter_map(joined).collect()
    }

    /// The same, for the rows in this order.
    pub(super) fn reordered(self, order: Rc<[u64]>) -> Self {
        let read = self.read;
        let read = move || read().map(|all| order.iter().filter_map(|&row| all.get(row as usize).cloned()).collect());
        Self::new(self.role, Path::new(""), read)
    }

    /// Whether it is a column whose name says that it holds ids or the names of files.
    pub(super) fn is_id(&self) -> bool {
        matches!(&self.role, Role::Column(name) if is_id(name) || FILE_NAMES.contains(&&*name.to_lowercase()))
    }

    /// Whether it is an index, also one that `reset_index` has made a column.
    pub(super) fn is_index(&self) -> bool {
        self.role == Role::Index || matches!(&self.role, Role::Column(name) if name == "index")
    }

    pub(super) fn values(&self) -> Result<Vec<String>> {
        Ok((self.read)()?.into_iter().map(|value| composed(value.replace('\\', "/"))).collect())
    }

    /// As a message names it.
    pub(super) fn name(&self) -> String {
        match &self.role {
            Role::Files => "their files' names".to_owned(),
            Role::Index => "the index".to_owned(),
            Role::Column(name) if name.is_empty() => "a column without a name".to_owned(),
            Role::Column(name) => format!("the column '{name}'"),
        }
    }
}
