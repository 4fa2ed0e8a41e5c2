//! What `--force` may replace: a store that `convert` wrote and nobody added to, or one of the same format that has no
//! array which the new one lacks. It never replaces anything that is being read.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::conversion::Conversion;
use super::receipt::{self, State};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;
use crate::formats::{self, Format};
use crate::source::USUAL_PARTS;
use crate::storage::Listing;

/// A file's device and inode numbers, which identify it under any name and through any link or mount.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn refusal(obstacle: &str) -> Error {
    Error::invalid(format!("{obstacle}, so --force does not replace it; move or delete it, or pass another --out"))
}

/// Refuses a listing that has anything for which `may_go` is false.
pub(super) fn refuse_others(listing: &Listing, may_go: impl Fn(&str) -> bool) -> Result<()> {
    let root = &listing.root;
    Err(refusal(&match (listing.special.as_deref(), listing.names.iter().find(|name| !may_go(name))) {
        (Some(""), _) => format!("{root} is a link or a special file"),
        (Some(name), _) => format!("{root} holds {name}, which is a link or a special file"),
        (None, Some(name)) if name.is_empty() => format!("{root} is a file that is no known store"),
        (None, Some(name)) => format!("{root} holds {name}, which is not known as part of a store there"),
        (None, None) => return Ok(()),
    }))
}

/// The built-in format that most of a listing's files belong to, and those files.
pub(super) fn recognize(listing: &Listing) -> Option<(&'static dyn Format, BTreeSet<String>)> {
    let found = formats::BUILT_IN.iter().map(|&format| (format, BTreeSet::from_iter(format.store_files(listing))));
    found.filter(|(_, files)| !files.is_empty()).max_by_key(|(_, files)| files.len())
}

/// The first few of these names, for a message.
fn some_of<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names = names.cloned().collect_vec();
    if names.len() > 6 {
        let more = names.split_off(5).len();
        names.push(format!("{more} more"));
    }
    text::list(&names, "and")
}

impl Conversion<'_> {
    /// Refuses to replace any file that the rows come from.
    pub(super) fn refuse_to_replace_inputs(&self) -> Result<()> {
        let places = [self.output.location(), self.output.classes()];
        let places = places.iter().filter_map(|place| place.local()).filter(|_| self.output.force);
        let files = places.flat_map(WalkDir::new).flatten().filter(|entry| !entry.file_type().is_dir());
        let old: HashMap<_, PathBuf> =
            files.filter_map(|file| Some((identity(file.path())?, file.into_path()))).collect();
        if old.is_empty() {
            return Ok(());
        }
        match self.source.files()?.iter().find_map(|input| Some((input, old.get(&identity(input)?)?))) {
            Some((input, file)) => Err(Error::invalid(format!(
                "--force would replace {}, which this conversion reads as {}; write somewhere else",
                file.display(),
                input.display()
            ))),
            None => Ok(()),
        }
    }

    /// Refuses to replace anything but a store or the parts of a split that the rule allows. Returns the state that
    /// passed, which passes again without another look if it is given as `passed`.
    pub(super) fn refuse_to_replace_strangers(&self, passed: Option<State>) -> Result<Option<State>> {
        if !self.output.force {
            return Ok(None);
        }
        let place = self.output.location();
        let old = Listing::of(&place).at(&place)?;
        refuse_others(&old, |_| true)?;
        let state = State::of(&old)?;
        let written = receipt::read(&place);
        if ![passed, written].contains(&Some(state)) {
            self.check_stores(&old, written.is_some())?;
        }
        Ok(Some(state))
    }

    /// Judges what is at the output by its content. `has_changed` says that it is not as `convert` left it.
    pub(super) fn check_stores(&self, old: &Listing, has_changed: bool) -> Result<()> {
        // A folder of stores may be an earlier split or someone's collection. It counts as a split only if each store
        // has a usual name, or that of one of this conversion's parts.
        let parts =
            self.targets.iter().filter_map(|target| target.name.as_deref()).chain(USUAL_PARTS).unique().collect_vec();
        let is_in_part = |name: &str| name.split('/').next().is_some_and(|first| parts.contains(&first));
        let fields = self.unmarked_files(None);
        let has_parts = old.names.iter().any(|name| is_in_part(name) && !fields.contains(name));
        if !has_parts || recognize(old).is_some() {
            return self.check_store(old, None, has_changed);
        }
        refuse_others(old, is_in_part)?;
        parts.iter().try_for_each(|part| self.check_store(&old.at(part), Some(part), has_changed))
    }

    /// The format of the new store that is this `part` of a split, or the whole output, and the names of its arrays.
    fn successor(&self, part: Option<&str>) -> Option<(&'static dyn Format, Vec<String>)> {
        let target = self.targets.iter().find(|target| target.name.as_deref() == part)?;
        let format = self.backend.format()?;
        let meaning = self.source.meaning();
        let mut arrays = format.array_names(&target.spec.fields);
        if self.backend.meaning_files(&target.spec, &meaning).is_some() {
            arrays.extend(meaning.coordinates.into_keys());
        }
        Some((format, arrays))
    }

    /// The names of the new store's files, if its format leaves no mark in them. Old files of these names are its
    /// arrays.
    fn unmarked_files(&self, part: Option<&str>) -> Vec<String> {
        self.successor(part).and_then(|(format, _)| format.file_names(self.source.fields())).unwrap_or_default()
    }

    fn check_store(&self, old: &Listing, part: Option<&str>, has_changed: bool) -> Result<()> {
        let Some((format, files)) = recognize(old) else {
            let files = self.unmarked_files(part);
            return refuse_others(old, |name| files.iter().any(|file| file == name));
        };
        refuse_others(old, |name| files.contains(name))?;
        let root = &old.root;
        let name = format.name();
        let found = format.inventory(old).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => error,
            _ => refusal(&format!("{root} cannot be read as {name} ({error})")),
        })?;
        if found.is_ours && !has_changed {
            return Ok(());
        }
        let Some((_, new)) = self.successor(part).filter(|(new, _)| new.name() == name) else {
            let arrays = some_of(found.arrays.iter());
            let doubt = if has_changed {
                "the output has changed since convert wrote it"
            } else {
                "nothing shows that convert wrote it so"
            };
            return Err(refusal(&format!("{root} holds {arrays} as {name}, and {doubt}")));
        };
        let lacking = found.arrays.iter().filter(|array| !new.contains(array)).collect_vec();
        if lacking.is_empty() {
            return Ok(());
        }
        Err(refusal(&format!("{root} holds {}, which the new store lacks", some_of(lacking.into_iter()))))
    }
}
