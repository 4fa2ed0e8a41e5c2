//! Putting a finished store in its place, without losing anything of the user's.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{bucket, local};
use crate::error::{Context, Error, Result};
use crate::location::Location;
use crate::measure::store;

pub(crate) struct Output {
    folder: Location,
    name: String,
    force: bool,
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
            eprintln!("warning: the new store is whole, and is left at {}", self.store());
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
        if output.location().exists().at(given)? && !shared && !force {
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

    fn publish_classes(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        let file = staging.folder.join("classes.json");
        file.write(format!("{:#}\n", serde_json::json!(classes)).as_bytes()).at(&file)?;
        file.local().map(store::sync).transpose()?;
        self.place_shared(&file, &self.classes(), staging)
    }

    pub(super) fn publish(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        self.publish_classes(staging, classes)?;
        self.place(&staging.store(), &self.location(), staging)
    }

    /// Refuses a folder that has shards of another conversion, which readers would take for ours. This
    /// one makes `shards` in all, each named like the one in `staging`. No job can delete another's files.
    pub(super) fn refuse_strays(staging: &Staging, folder: &Location, shards: u64) -> Result<()> {
        let numbered = |place: &Location| -> Result<Vec<(String, String)>> {
            let parts = |name: &String| {
                let (number, ending) = name.split_once('.').filter(|(number, _)| number.parse::<u64>().is_ok())?;
                Some((number.to_owned(), ending.to_owned()))
            };
            Ok(place.names().at(place)?.iter().filter_map(parts).sorted().collect())
        };
        let ours = numbered(&staging.store())?;
        let is_ours = |(number, ending): &(String, String)| {
            number.parse().is_ok_and(|number: u64| number < shards)
                && ours.iter().any(|own| own.0.len() == number.len() && own.1 == *ending)
        };
        match numbered(folder)?.into_iter().find(|file| !is_ours(file)) {
            Some((number, ending)) => Err(Error::invalid(format!(
                "{folder} holds {number}.{ending}, which is no part of this conversion; remove the old shards, or use another --out"
            ))),
            None => Ok(()),
        }
    }

    /// Moves one shard's files into `folder`, the shard itself last. Those are the numbered ones.
    pub(super) fn publish_shard(&self, staging: &Staging, folder: &Location, classes: &[String]) -> Result<()> {
        let store = staging.store();
        let names = store.names().at(&store)?.into_iter().sorted();
        let (own, shared): (Vec<_>, Vec<_>) =
            names.partition(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        for file in own.iter().rev().map(|name| folder.join(name)) {
            if !self.force && file.exists().at(&file)? {
                return Err(taken(file));
            }
        }
        self.publish_classes(staging, classes)?;
        shared.iter().try_for_each(|name| self.place_shared(&store.join(name), &folder.join(name), staging))?;
        own.iter().try_for_each(|name| self.place(&store.join(name), &folder.join(name), staging))
    }
}
