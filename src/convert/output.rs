//! Putting a finished store in its place, without losing anything of the user's.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{bucket, local};
use crate::error::{Context, Error, Result};
use crate::location::{Listing, Location};
use crate::measure::store;
use crate::text::say;

pub(crate) struct Output {
    folder: Location,
    name: String,
    /// Whether a store that is there may be replaced.
    pub(super) force: bool,
}

/// A hidden folder beside the output, which goes away with whatever is left in it.
pub(super) struct Staging {
    folder: Location,
    /// Whether it holds the only whole copy, since an older one is being deleted.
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
    /// Refuses a place where writing would touch `inputs`, or, unless `shared` among jobs, replace anything unasked.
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

    /// Where the names of the classes go.
    pub(crate) fn classes(&self) -> Location {
        self.folder.join(format!("{}.classes.json", self.name))
    }

    pub(super) fn stage(&self) -> Result<Staging> {
        let folder =
            self.folder.new_folder(".arraybench-partial-").context(|| format!("cannot write in {}", self.folder))?;
        Ok(Staging { folder, precious: false.into() })
    }

    fn place(&self, from: &Location, to: &Location, staging: &Staging) -> Result<()> {
        if let (Location::S3(from), Location::S3(to)) = (from, to) {
            return bucket::place(from, to, self.force, || staging.precious.set(true))
                .map(|()| staging.precious.set(false));
        }
        let aside = staging.folder.join("replaced").address();
        local::place(&from.address(), &to.address(), self.force.then_some::<&Path>(&aside))
    }

    /// As [`Output::place`], for a file that every job writes alike.
    fn place_shared(&self, from: &Location, to: &Location, staging: &Staging) -> Result<()> {
        let same = || to.read().is_ok_and(|there| from.read().is_ok_and(|ours| ours == there));
        if same() {
            Ok(())
        } else {
            self.place(from, to, staging).or_else(|error| if same() { Ok(()) } else { Err(error) })
        }
    }

    /// Whether the file beside the store is a list of class names, as we write it.
    fn has_old_classes(&self) -> bool {
        let is_list = |old: Listing| old.json("").as_array().is_some_and(|names| names.iter().all(Value::is_string));
        Listing::of(&self.classes()).is_ok_and(is_list)
    }

    /// Refuses, before any work, to put the names of `classes` in the place of anything else.
    pub(super) fn check_classes(&self, classes: &[String]) -> Result<()> {
        let place = self.classes();
        if classes.is_empty() {
            if !self.force && self.has_old_classes() {
                say!("warning: {place} is from an earlier store, and does not describe this one; --force removes it");
            }
            return Ok(());
        }
        if !place.exists().at(&place)? || place.read().is_ok_and(|old| old == classes_text(classes)) {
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

    /// Puts the names of `classes` beside the store, or with none, removes an earlier store's.
    fn publish_classes(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        if classes.is_empty() {
            return if self.force && self.has_old_classes() {
                self.classes().remove().at(&self.classes())
            } else {
                Ok(())
            };
        }
        self.check_classes(classes)?;
        let file = staging.folder.join("classes.json");
        file.write(classes_text(classes).as_bytes()).at(&file)?;
        file.local().map(store::sync).transpose()?;
        self.place_shared(&file, &self.classes(), staging)
    }

    /// The names of the classes follow the store, so that an old store that stays keeps its own.
    pub(super) fn publish(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        self.place(&staging.store(), &self.location(), staging)?;
        self.publish_classes(staging, classes)
    }

    /// Moves one shard's `files` into `folder` in their order, after the files that all shards share.
    pub(super) fn publish_shard(
        &self,
        staging: &Staging,
        folder: &Location,
        files: &[String],
        classes: &[String],
    ) -> Result<()> {
        let store = staging.store();
        self.publish_classes(staging, classes)?;
        for name in store.names().at(&store)?.iter().filter(|name| !files.contains(name)) {
            self.place_shared(&store.join(name), &folder.join(name), staging)?;
        }
        files.iter().try_for_each(|name| self.place(&store.join(name), &folder.join(name), staging))
    }
}

fn classes_text(classes: &[String]) -> String {
    format!("{:#}\n", Value::from(classes))
}
