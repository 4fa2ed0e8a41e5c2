//! TileDB, through our own binding to its C library.
//!
//! The store is one dense array with a cell per row and an attribute per field. Where chunks split
//! a row, it is a group with one array per field and a cell per element.

mod binding;
mod ffi;
pub(crate) mod foreign;
mod library;
mod read;
mod s3;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use self::binding::Context;
use super::common::{CheckedReader, Options, Setting, chunks, described, python_from_bytes};
use crate::backend::{ArrayBackend, Capabilities, Reader, Settings, Spec, Writer, refuse};
use crate::base::error::{Error, Result};
use crate::data::{Codec, Field, Meaning, default_field};
use crate::formats::{CreateInBoxes, Format, Inventory};
use crate::storage::{Listing, Location};

/// Ours, and then the library's own. Any other of its `sm.` and `vfs.` keys is an option too.
const SETTINGS: &[Setting] = &[
    Setting::new("cell", "element", "row"),
    Setting::new("order", "row-major", "global"),
    Setting::new("consolidate", "false", "false"),
    Setting::new("sm.mem.malloc_trim", "true", "false"),
    Setting::new("vfs.min_batch_gap", "512000", "32768"),
    Setting::new("vfs.min_batch_size", "20971520", "0"),
];

fn is_library_key(key: &str) -> bool {
    key.starts_with("sm.") || key.starts_with("vfs.")
}

/// Whether each query only copies bytes in memory, and so few or in so few tiles that threads cost more than they save.
fn has_small_calls(spec: &Spec) -> bool {
    const SMALL: u64 = 4 << 20;
    let Some(row_size) = spec.chunked().row_size() else { return false };
    let is_one_tile = |batch: u64| batch <= spec.layout.chunk[0] && !spec.splits_rows();
    let is_small = match &spec.access {
        Some(access) => access.chunks.saturating_mul(access.chunk_bytes) / access.calls.max(1) <= SMALL,
        None => spec.batch.is_some_and(|batch| batch.saturating_mul(row_size as u64) <= SMALL || is_one_tile(batch)),
    };
    is_small && spec.is_plain() && spec.url().is_none() && !spec.is_cold
}

struct Config {
    /// Whether each field is an array of its own, with a cell per element.
    grouped: bool,
    /// Whether all batches go into one fragment.
    global_order: bool,
    consolidate: bool,
    settings: BTreeMap<String, String>,
}

/// One array of a store.
struct Part {
    uri: String,
    /// The fields that are its attributes.
    fields: Range<usize>,
    shape: Vec<u64>,
    tile: Vec<u64>,
}

impl Part {
    /// The ranges that select `rows` whole.
    fn ranges(&self, rows: impl IntoIterator<Item = Range<u64>>) -> Vec<Vec<Range<u64>>> {
        let whole = |&extent: &u64| std::iter::once(0..extent).collect();
        std::iter::once(rows.into_iter().collect()).chain(self.shape[1..].iter().map(whole)).collect()
    }
}

impl Config {
    fn of(spec: &Spec) -> Result<Self> {
        if let Some((key, _)) = spec.options().find(|(key, _)| s3::is_secret(key)) {
            return Err(Error::invalid(format!(
                "--option tiledb.{key} would put a secret in the results; S3 keys go in the AWS_ variables"
            )));
        }
        // If the library is missing, the case is `unavailable` whatever the key.
        let known = |key: &str| is_library_key(key) && binding::has_setting(key).unwrap_or(true);
        let settings = Options::resolve_open("tiledb", SETTINGS, spec, known)?;
        let grouped = settings.choice("cell", &["row", "element"])? == "element" || spec.splits_rows();

        // Batches arrive row by row, which is tile by tile only while tiles hold whole rows.
        let global_order =
            settings.choice("order", &["global", "row-major"])? == "global" && !spec.splits_rows() && !spec.grows;
        let consolidate = settings.flag("consolidate")?;
        let settings = settings.with("order", if global_order { "global" } else { "row-major" });
        let mut settings = settings.with("cell", if grouped { "element" } else { "row" }).into_settings().library;
        if spec.url().is_some() && spec.tuned() {
            s3::tune(spec, &mut settings);
        }
        let threads = if spec.tuned() && has_small_calls(spec) { 1 } else { spec.threads };
        for key in ["sm.compute_concurrency_level", "sm.io_concurrency_level"] {
            settings.entry(key.to_owned()).or_insert_with(|| threads.to_string());
        }
        // The library would otherwise take over Ctrl-C.
        settings.entry("sm.enable_signal_handlers".to_owned()).or_insert_with(|| "false".to_owned());
        Ok(Self { grouped, global_order, consolidate, settings })
    }

    /// The settings, with those that follow from the layout.
    fn into_settings(self, spec: &Spec) -> Settings {
        let mut settings = self.settings;
        if !write::in_pieces(spec) {
            settings.insert("filter_list.max_chunk_size".to_owned(), "0".to_owned());
        }
        if spec.layout.codec == Codec::Lz4 {
            settings.insert("lz4_level".to_owned(), "1".to_owned());
        }
        let syncs_itself = spec.url().is_none().then(|| "every file, but no folder".to_owned());
        let note =
            spec.grows.then(|| "a dense array is declared at its final size, and each append is a fragment".to_owned());
        Settings { library: settings, note, syncs_itself, ..Settings::default() }
    }

    fn context(&self, spec: &Spec) -> Result<Context> {
        let connection = spec.location.object().map(s3::connection).transpose()?.unwrap_or_default();
        let settings = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let connection = connection.iter().map(|(key, value)| (*key, value.as_str()));
        Context::new(connection.chain(settings.filter(|(key, _)| is_library_key(key))))
    }

    /// The arrays that hold `fields`.
    fn parts(&self, spec: &Spec, fields: &[Field]) -> Result<Vec<Part>> {
        let root = uri(spec)?;
        if !self.grouped {
            return Ok(vec![Part {
                uri: root,
                fields: 0..fields.len(),
                shape: vec![spec.rows],
                tile: vec![spec.layout.chunk[0]],
            }]);
        }
        let part = |(index, field): (usize, &Field)| Part {
            uri: format!("{root}/{}", field.name()),
            fields: index..index + 1,
            shape: field.shape_of(spec.rows),
            tile: spec.chunk(field),
        };
        Ok(fields.iter().enumerate().map(part).collect())
    }
}

fn uri(spec: &Spec) -> Result<String> {
    uri_of(&spec.location)
}

fn uri_of(location: &Location) -> Result<String> {
    let Location::Local(path) = location else { return Ok(location.to_string()) };
    let path = std::path::absolute(path)?.into_os_string().into_string();
    path.map_err(|path| Error::unsupported(format!("TileDB needs a UTF-8 path, and {} is not one", path.display())))
}

/// The files of an array, or of a group and the arrays in it. The library names them by time and a UUID.
fn store_files(listing: &Listing) -> Vec<String> {
    const STAMP: &str = r"__\d+_\d+_[0-9a-f]{32}(_\d+)?";
    let stamped = format!(r"__(schema|commits|meta|fragment_meta|group)/({STAMP}(\.(wrt|con|ign|vac|meta))?)?");
    let fragments = format!(r"__fragments/({STAMP}/(__fragment_metadata|[ad]\d+(_var|_validity)?)\.tdb)?");
    let own = listing.matching(&format!(
        r"{stamped}|{fragments}|__labels/|__schema/__enumerations/(__[0-9a-f_]+)?|__tiledb_group\.tdb"
    ));
    if own.iter().any(|name| name == "__tiledb_group.tdb") {
        [own, listing.pick_in_folders(|_, member| store_files(member))].concat()
    } else if listing.matching(&format!("__schema/{STAMP}")).is_empty() {
        Vec::new()
    } else {
        own
    }
}

/// The attributes of an array, or those of a group's arrays. In a group of ours, each array has one, of its own name.
fn inventory(listing: &Listing) -> Result<Inventory> {
    let connection = listing.root.object().map(s3::connection).transpose()?.unwrap_or_default();
    let settings = connection.iter().map(|(key, value)| (*key, value.as_str()));
    let context = Context::new(settings.chain([("sm.enable_signal_handlers", "false")]))?;
    let mut members: Vec<_> = listing.folders().into_iter().filter(|folder| !folder.starts_with("__")).collect();
    if !listing.names.contains("__tiledb_group.tdb") {
        members = vec![""];
    }
    let mut arrays = BTreeSet::new();
    let mut listed = Vec::<Field>::new();
    for member in members {
        let array = context.open(&uri_of(&listing.file(member))?, binding::Mode::Read)?;
        let path = |name: String| if member.is_empty() || member == name { name } else { format!("{member}/{name}") };
        arrays.extend(array.attribute_names()?.into_iter().map(path));
        listed.append(&mut serde_json::from_str(&array.metadata("fields")?.unwrap_or_default()).unwrap_or_default());
    }
    Ok(Inventory::new(arrays, listed.iter().map(Field::name)))
}

/// Whether a store to keep needs more metadata than its writer gave it. A group does not record the order of its arrays.
fn has_more_to_say(spec: &Spec, meaning: &Meaning) -> bool {
    meaning.in_words().is_some()
        || !described::are_usual(&spec.fields) && Config::of(spec).is_ok_and(|config| config.grouped)
}

pub(super) struct TileDb;

impl ArrayBackend for TileDb {
    fn name(&self) -> &'static str {
        "tiledb"
    }

    fn version(&self) -> Result<String> {
        binding::version().map(|[major, minor, patch]| format!("TileDB {major}.{minor}.{patch}"))
    }

    fn setup(&self) -> Result<()> {
        library::locate().map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            some_fields: true,
            filters: true,
            split_rows: true,
            split_fields: true,
            varying_fields: true,
            appends: true,
            s3: true,
            ..Capabilities::with_codecs(&["zstd", "lz4", "gzip"])
        }
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        let config = Config::of(spec)?;
        let too_wide = spec.fields.iter().any(|field| field.elements() >= u64::from(u32::MAX));
        refuse(too_wide, || "a TileDB cell holds fewer than 2^32 values".into())?;
        Ok(config.into_settings(spec).into())
    }

    fn python(&self, spec: &Spec) -> Option<String> {
        let field = default_field(&spec.fields);
        let name = field.name();
        let member = if Config::of(spec).ok()?.grouped { format!(" + \"/{name}\"") } else { String::new() };
        Some(format!(
            "import numpy, tiledb\ndata = tiledb.open({}{member})\nrow = {}",
            spec.python_path(),
            python_from_bytes(field, &format!("data[0:1][\"{name}\"][0].tobytes()"))
        ))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        self.extend(spec, 0..spec.rows)
    }

    fn extend(&self, spec: &Spec, rows: Range<u64>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::TileDbWriter::open(spec, &Config::of(spec)?, rows.start)?))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        Ok(CheckedReader::reader(spec, read::TileDbReader::open(spec, &Config::of(spec)?)?))
    }
}

impl Format for TileDb {
    fn store_files(&self, listing: &Listing) -> Vec<String> {
        store_files(listing)
    }

    fn inventory(&self, listing: &Listing) -> Result<Inventory> {
        inventory(listing)
    }

    fn largest_file(&self, spec: &Spec, batch: u64, row_size: u64) -> u64 {
        let in_one_fragment = Config::of(spec).is_ok_and(|config| config.global_order || config.consolidate);
        let rows = if in_one_fragment { spec.rows } else { batch.min(spec.rows) };
        super::common::largest_field(spec, row_size).saturating_mul(rows)
    }

    fn largest_upload(&self, spec: &Spec) -> u64 {
        s3::largest_upload(spec)
    }

    fn create_in_boxes(&self) -> Option<CreateInBoxes> {
        Some(|spec| Ok(Box::new(write::TileDbWriter::open(spec, &Config::of(spec)?, 0)?)))
    }

    fn meaning_files(&self, spec: &Spec, meaning: &Meaning) -> Option<u64> {
        Some(has_more_to_say(spec, meaning).into())
    }

    /// It goes into the metadata of the first field's array, as JSON.
    fn add_meaning(&self, spec: &Spec, meaning: &Meaning) -> Result<()> {
        if !has_more_to_say(spec, meaning) {
            return Ok(());
        }
        let (root, first) = (uri(spec)?, default_field(&spec.fields).name());
        let place = if spec.location.join(first).exists()? { format!("{root}/{first}") } else { root };
        let array = Config::of(spec)?.context(spec)?.open(&place, binding::Mode::Write)?;
        array.put_metadata("meaning", &meaning.to_json().to_string())?;
        array.put_metadata("order", &itertools::join(spec.fields.iter().map(Field::name), " "))?;
        array.close()
    }

    fn growing_files(&self, spec: &Spec, batch: u64) -> u64 {
        let Ok(Config { global_order, grouped, consolidate: false, .. }) = Config::of(spec) else { return 0 };
        let in_global_order =
            u64::from(spec.rows >= spec.layout.chunk[0]) + u64::from(!spec.rows.is_multiple_of(spec.layout.chunk[0]));
        let fragments = if global_order { in_global_order } else { spec.rows.div_ceil(batch) };
        // A fragment has its commit and its metadata, a file for each field, and another where the field varies in length.
        let of_fields: u64 = spec.fields.iter().map(|field| 1 + u64::from(field.dtype().is_none())).sum();
        fragments * (of_fields + 2 * if grouped { spec.fields.len() as u64 } else { 1 })
    }

    fn estimate_size(&self, spec: &Spec, batch: u64, row_size: u64) -> u64 {
        let in_one_fragment = Config::of(spec).is_ok_and(|config| config.global_order);
        // Every other fragment holds whole copies of the tiles that its batch touches.
        let tile = spec.layout.chunk[0];
        let straddles = !batch.is_multiple_of(tile) && !tile.is_multiple_of(batch);
        let copies = if in_one_fragment { 1 } else { tile.div_ceil(batch) + u64::from(straddles) };
        chunks::padded_size(spec, row_size, 1).saturating_mul(copies)
    }
}
