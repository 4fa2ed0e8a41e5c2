//! Putting a finished store in its place, without losing anything of the user's.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::jobs::foreign;
use super::{bucket, local};
use crate::base::console::say;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::measure::store;
use crate::storage::{Listing, Location};

pub(crate) struct Output {
    folder: Location,
    name: String,
    /// Whether a store that is there may be replaced.
    pub(super) force: bool,
}

/// A hidden folder beside the output, which goes away with whatever is left in it.
pub(super) struct Staging {
    folder: Location,
    /// Whether the folder must survive a drop. It holds the only whole store while an old one on S3 is being replaced.
    precious: Cell<bool>,
}

impl Staging {
    pub(super) fn store(&self) -> Location {
        self.folder.join("store")
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.precious.get() {
            say!("warning: the new store is whole, and is left at {}", self.store());
        } else {
            self.folder.clean_up();
        }
    }
}

pub(super) fn taken(place: impl Display) -> Error {
    Error::invalid(format!("{place} is there already; pass --force to replace it"))
}

impl Output {
    /// Refuses an output that overlaps `inputs`. Also refuses an output that exists already, unless `force` is set or
    /// the output is `shared` among jobs.
    pub(crate) fn new(given: &Location, force: bool, shared: bool, inputs: &[PathBuf]) -> Result<Self> {
        let (folder, name) = match given {
            Location::Local(path) => {
                local::resolve(path, shared, inputs).map(|(folder, name)| (Location::Local(folder), name))?
            }
            Location::S3(object) => {
                let split = object.split_name().map(|(folder, name)| (Location::S3(folder), name.to_owned()));
                split.ok_or_else(|| {
                    Error::invalid(format!("--out {given} is a whole bucket; name the store to make in it"))
                })?
            }
        };
        let output = Self { folder, name, force };
        if !shared && !force && output.location().exists().at(given)? {
            return Err(taken(given));
        }
        Ok(output)
    }

    pub(crate) fn location(&self) -> Location {
        self.folder.join(&self.name)
    }

    /// The JSON file beside the store that lists the class names.
    pub(crate) fn classes(&self) -> Location {
        self.folder.join(format!("{}.classes.json", self.name))
    }

    pub(super) fn stage(&self) -> Result<Staging> {
        let folder =
            self.folder.new_folder(".arraybench-partial-").context(|| format!("cannot write in {}", self.folder))?;
        Ok(Staging { folder, precious: false.into() })
    }

    fn place(from: &Location, to: &Location, staging: &Staging, replace: bool) -> Result<()> {
        if let (Location::S3(from), Location::S3(to)) = (from, to) {
            return bucket::place(from, to, replace, || staging.precious.set(true))
                .map(|()| staging.precious.set(false));
        }
        let aside = staging.folder.join("replaced").address();
        local::place(&from.address(), &to.address(), replace.then_some::<&Path>(&aside))
    }

    /// As [`Output::place`], for a file that every job writes alike. Finding the same bytes there already is no error.
    fn place_shared(from: &Location, to: &Location, staging: &Staging, replace: bool) -> Result<()> {
        let same = || to.read().is_ok_and(|there| from.read().is_ok_and(|ours| ours == there));
        if same() {
            Ok(())
        } else {
            Self::place(from, to, staging, replace).or_else(|error| if same() { Ok(()) } else { Err(error) })
        }
    }

    /// Whether the classes file is an earlier store's list of class names. Any JSON list of strings counts if a store
    /// is beside it. Without a store, the list counts only if it is formatted exactly as we write it.
    fn has_old_classes(&self) -> bool {
        let list =
            Listing::of(&self.classes()).ok().and_then(|old| serde_json::from_value::<Vec<String>>(old.json("")).ok());
        list.is_some_and(|list| self.has_classes(&list) || self.location().exists().is_ok_and(|there| there))
    }

    /// Whether the classes file lists exactly `classes`. A file that is missing or unreadable matches an empty list.
    pub(super) fn has_classes(&self, classes: &[String]) -> bool {
        self.classes().read().map_or(classes.is_empty(), |old| old == classes_text(classes))
    }

    /// Checks, before any work, that writing the classes file would overwrite nothing but an identical file or, with
    /// `--force`, an earlier store's list.
    pub(super) fn check_classes(&self, classes: &[String]) -> Result<()> {
        let place = self.classes();
        if classes.is_empty() {
            if !self.force && self.has_old_classes() {
                say!("warning: {place} is from an earlier store, and does not describe this one; --force removes it");
            }
            return Ok(());
        }
        if !place.exists().at(&place)? || self.has_classes(classes) {
            return Ok(());
        }
        match (self.has_old_classes(), self.force) {
            (true, true) => Ok(()),
            (true, false) => Err(taken(place)),
            (false, _) => Err(Error::invalid(format!(
                "{place} is where the names of the classes go, and it holds something else; move it away, or pass another --out"
            ))),
        }
    }

    /// Whether `--force` lets the classes file be removed or replaced. Call this before the new store is in place,
    /// since `has_old_classes` accepts any list of names that has a store beside it.
    fn may_replace_classes(&self) -> bool {
        self.force && self.has_old_classes()
    }

    /// Writes the classes file beside the store. With `replace`, an earlier store's file is overwritten, or
    /// removed if `classes` is empty.
    fn publish_classes(&self, staging: &Staging, classes: &[String], replace: bool) -> Result<()> {
        if classes.is_empty() {
            return if replace { self.classes().remove().at(&self.classes()) } else { Ok(()) };
        }
        let file = staging.folder.join("classes.json");
        file.write(classes_text(classes).as_bytes()).at(&file)?;
        file.local().map(store::sync).transpose()?;
        Self::place_shared(&file, &self.classes(), staging, replace)
    }

    /// Moves the staged store into place, and then writes the classes file. In that order, an old store that could not
    /// be replaced keeps its own class names.
    pub(super) fn publish(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        let replace = self.may_replace_classes();
        Self::place(&staging.store(), &self.location(), staging, self.force)?;
        self.publish_classes(staging, classes, replace)
    }

    /// Moves one shard's `files` into `folder` in their order, after the files that all shards share. The shared files
    /// describe the other jobs' shards too, so a job may change them only if it is `alone`, with no such shards there.
    pub(super) fn publish_shard(
        &self,
        staging: &Staging,
        folder: &Location,
        files: &[String],
        classes: &[String],
        alone: bool,
    ) -> Result<()> {
        let store = staging.store();
        for name in store.names().at(&store)?.iter().filter(|name| !files.contains(name)) {
            let placed = Self::place_shared(&store.join(name), &folder.join(name), staging, self.force && alone);
            placed.map_err(
                |error| if error.kind() == ErrorKind::Invalid && !alone { foreign(folder, name) } else { error },
            )?;
        }
        self.publish_classes(staging, classes, alone && self.may_replace_classes())?;
        files.iter().try_for_each(|name| Self::place(&store.join(name), &folder.join(name), staging, self.force))
    }
}

fn classes_text(classes: &[String]) -> String {
    format!("{:#}\n", Value::from(classes))
}
