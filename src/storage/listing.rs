//! The names of all files at or under a location, for telling whether the location holds a store.

use std::collections::BTreeSet;
use std::io::{self, Read};

use regex::bytes::RegexBuilder;
use walkdir::WalkDir;

use super::Location;

/// The most bytes that are read of a JSON file. No store's metadata is larger.
const LARGEST_DOCUMENT: u64 = 64 << 20;

pub(crate) struct Listing {
    pub root: Location,
    /// The path of each file, relative to the root. If the root is itself a file, its path is the empty string. An
    /// empty folder is listed too, with a slash at the end.
    pub names: BTreeSet<String>,
    /// The first thing that is neither a file nor a folder, such as a link. No store has one.
    pub special: Option<String>,
}

impl Listing {
    pub(crate) fn empty(root: &Location) -> Self {
        Self { root: root.clone(), names: BTreeSet::new(), special: None }
    }

    pub(crate) fn of(root: &Location) -> io::Result<Self> {
        let mut listing = Self::empty(root);
        let Some(path) = root.local() else {
            let (empty, full): (Vec<_>, Vec<_>) = root.files()?.into_iter().partition(|(_, size)| *size == 0);
            listing.names = full.into_iter().map(|(name, _)| name).collect();
            // Some S3 clients mark each folder with an empty object of its name.
            let is_folder = |name: &str| name.is_empty() || listing.inside(name).next().is_some();
            let files: Vec<_> = empty.into_iter().map(|(name, _)| name).filter(|name| !is_folder(name)).collect();
            listing.names.extend(files);
            return Ok(listing);
        };
        for entry in
            WalkDir::new(path).follow_root_links(false).into_iter().take_while(|_| path.symlink_metadata().is_ok())
        {
            let entry = entry?;
            let name = entry.path().strip_prefix(path).unwrap_or(entry.path()).to_string_lossy().into_owned();
            if entry.file_type().is_file() {
                listing.names.insert(name);
            } else if !entry.file_type().is_dir() {
                listing.special.get_or_insert(name);
            } else if entry.depth() > 0 && entry.path().read_dir()?.next().is_none() {
                listing.names.insert(name + "/");
            }
        }
        Ok(listing)
    }

    fn inside(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("{folder}/");
        self.names.range(prefix.clone()..).map_while(move |name| name.strip_prefix(&prefix))
    }

    /// The part of the listing that is at or under one name in the root.
    pub(crate) fn at(&self, name: &str) -> Self {
        let inside = self.inside(name).filter(|name| !name.is_empty());
        let names = inside.chain(self.names.contains(name).then_some("")).map(str::to_owned).collect();
        Self { root: self.root.join(name), names, special: None }
    }

    /// The part of the listing whose names `keep` accepts.
    pub(crate) fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self { names: self.names.iter().filter(|name| keep(name)).cloned().collect(), ..Self::empty(&self.root) }
    }

    /// The names of the folders directly under the root.
    pub(crate) fn folders(&self) -> BTreeSet<&str> {
        self.names.iter().filter_map(|name| Some(name.split_once('/')?.0)).collect()
    }

    /// Where a listed name is.
    pub(crate) fn file(&self, name: &str) -> Location {
        if name.is_empty() { self.root.clone() } else { self.root.join(name) }
    }

    /// Calls `pick` with the name and the listing of each folder directly under the root. Returns the paths that it
    /// picks, made relative to the root.
    pub(crate) fn pick_in_folders(&self, pick: impl Fn(&str, &Self) -> Vec<String>) -> Vec<String> {
        let picked = |folder| pick(folder, &self.at(folder)).into_iter().map(move |name| format!("{folder}/{name}"));
        self.folders().into_iter().flat_map(picked).collect()
    }

    /// The names that a regular expression matches whole.
    pub(crate) fn matching(&self, pattern: &str) -> Vec<String> {
        let pattern = RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).build();
        let matches = |name: &&String| pattern.as_ref().is_ok_and(|pattern| pattern.is_match(name.as_bytes()));
        self.names.iter().filter(matches).cloned().collect()
    }

    /// A file's bytes from its start, unless it is not there or cannot be read.
    pub(crate) fn open(&self, name: &str) -> Option<Box<dyn Read>> {
        self.names.get(name)?;
        self.file(name).stream().ok()
    }

    /// Up to `size` bytes from a file's start, and none if it cannot be read.
    pub(crate) fn head(&self, name: &str, size: u64) -> Vec<u8> {
        let mut head = Vec::new();
        self.open(name).and_then(|file| file.take(size).read_to_end(&mut head).ok()).map(|_| head).unwrap_or_default()
    }

    /// A file's JSON, or null if it has none.
    pub(crate) fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.head(name, LARGEST_DOCUMENT)).unwrap_or_default()
    }
}
