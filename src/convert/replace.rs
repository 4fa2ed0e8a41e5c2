//! What `--force` may replace: one store, or the parts of a split, and nothing that is being read.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Conversion;
use super::output::Staging;
use crate::base::error::{Context, Error, Result};
use crate::data::Field;
use crate::data::meaning::{OWN_COORDINATES, OWN_FIELDS};
use crate::formats;
use crate::source::USUAL_PARTS;
use crate::storage::Listing;

/// The fields that an earlier conversion of other data may have had.
const USUAL_FIELDS: [&str; 4] = [Field::IMAGE, Field::LABEL, "meta", "embedding"];

/// A file's device and inode numbers, which identify it under any name and through any link or mount.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Refuses a listing that has anything for which `may_go` is false.
pub(super) fn refuse_others(listing: &Listing, may_go: impl Fn(&str) -> bool) -> Result<()> {
    let root = &listing.root;
    let obstacle = match (listing.special.as_deref(), listing.names.iter().find(|name| !may_go(name))) {
        (Some(""), _) => format!("{root} is a link or a special file"),
        (Some(name), _) => format!("{root} holds {name}, which is a link or a special file"),
        (None, Some(name)) if name.is_empty() => format!("{root} is a file that is no known store"),
        (None, Some(name)) => format!("{root} holds {name}, which is not known as part of a store there"),
        (None, None) => return Ok(()),
    };
    Err(Error::invalid(format!("{obstacle}; --force replaces only a store, so move it away, or pass another --out")))
}

/// Whether the old single-file store has the same first four bytes, or the same length, as the new one. The file's name
/// proves nothing about its format, since the user chose the name.
fn is_like(old: &Listing, new: &Listing) -> bool {
    let length = |listing: &Listing| listing.root.files().ok()?.pop().map(|(_, length)| length);
    old.head("", 4) == new.head("", 4) || length(old).is_some_and(|old| Some(old) == length(new))
}

/// The files of a listing that belong to one store of a built-in format, known by their content.
pub(super) fn store_files(listing: &Listing, fields: &[Field]) -> Vec<String> {
    let found = formats::BUILT_IN.iter().filter_map(|format| format.store_files(listing, fields));
    found.max_by_key(Vec::len).unwrap_or_default()
}

/// Removes from `files` the arrays that someone has added to a store that we wrote, so that `--force` refuses to delete
/// them. A store counts as ours if it has a folder named after one of `fields`. Any folder in it counts as added,
/// unless it is named after one of `fields` or `USUAL_FIELDS`, or starts with `__` as TileDB's folders do.
/// A Zarr store that lists its arrays is ours, and any other in it was added.
fn without_added_arrays(mut files: Vec<String>, listing: &Listing, fields: &[Field]) -> Vec<String> {
    let folder = |name: &str| name.split_once('/').map(|(folder, _)| folder.to_owned());
    let is_field = |folder: &str| fields.iter().any(|field| field.name() == folder);
    let roots = [listing.json("zarr.json")["attributes"].take(), listing.json(".zattrs")];
    let lists =
        roots.iter().flat_map(|root| [&root[OWN_FIELDS], &root[OWN_COORDINATES]]).filter_map(|list| list.as_str());
    let listed: Vec<_> = lists.flat_map(str::split_whitespace).collect();
    if !listed.is_empty() {
        files.retain(|name| folder(name).is_none_or(|folder| listed.contains(&&*folder)));
    } else if files.iter().filter_map(|name| folder(name)).any(|folder| is_field(&folder)) {
        let is_ours =
            |folder: String| is_field(&folder) || USUAL_FIELDS.contains(&&*folder) || folder.starts_with("__");
        files.retain(|name| folder(name).is_none_or(is_ours));
    }
    files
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

    /// Refuses to replace anything but a store or the parts of a split. For a backend that is not built in, a
    /// store's file names are learnt from the new store in `staging`. Until that exists, only links and
    /// special files are refused.
    pub(super) fn refuse_to_replace_strangers(&self, staging: Option<&Staging>) -> Result<()> {
        if !self.output.force {
            return Ok(());
        }
        let (place, fields) = (self.output.location(), self.source.fields());
        let old = Listing::of(&place).at(&place)?;
        // The file names to accept besides the files that are recognised by content. The list is empty for a format
        // that can recognise its own files, and `None` if the names have to be learnt from `staging`.
        let known_names = self.backend.format().and_then(|format| {
            format
                .file_names(fields)
                .or_else(|| format.store_files(&Listing::empty(&place), fields).map(|_| Vec::new()))
        });
        let unmarked = match (known_names, staging) {
            (Some(names), _) => names,
            (None, None) => return refuse_others(&old, |_| true),
            (None, Some(staging)) => {
                let stores = self.targets.iter().map(|target| Listing::of(&target.under(&staging.store())));
                let stores = stores.collect::<Result<Vec<_>, _>>().at(&staging.store())?;
                let names = stores.iter().flat_map(|new| new.names.iter().map(move |name| (new, name)));
                let is_part = self.targets[0].name.is_some();
                let counts = |(new, name): &(&Listing, &String)| !name.is_empty() || is_part || is_like(&old, new);
                names.filter(counts).map(|(_, name)| name.clone()).collect()
            }
        };
        let store_files = |listing: &Listing| {
            let named = unmarked.iter().filter(|name| listing.names.contains(*name)).cloned().collect();
            without_added_arrays(
                std::cmp::max_by_key(self::store_files(listing, fields), named, Vec::len),
                listing,
                fields,
            )
        };
        let mut own = BTreeSet::from_iter(store_files(&old));
        // A folder of stores may be an earlier split or someone's collection. It counts as a split only if each store
        // has a usual name, or that of one of this conversion's parts.
        if own.is_empty() {
            for part in self.targets.iter().filter_map(|target| target.name.as_deref()).chain(USUAL_PARTS) {
                let name_in_split =
                    |name: String| if name.is_empty() { part.to_owned() } else { format!("{part}/{name}") };
                own.extend(store_files(&old.at(part)).into_iter().map(name_in_split));
            }
        }
        refuse_others(&old, |name| own.contains(name))
    }
}
