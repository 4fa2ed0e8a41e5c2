//! The changes in code that could help a line, and how a replay makes them.

use std::fs;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::replay::{Order, Way};
use super::subject::Subject;
use crate::profile::trace::{Array, Axis, CacheSize, ChunkCache, Client, Fresh, Group, Library, Request, Selection};
use crate::storage::{IN_FLIGHT, size_on_disk};
use crate::sys::machine;

/// A batch has up to this many bytes, and so has one of dask's chunks.
const PORTION: u64 = 64 << 20;
/// No more files than this are kept open.
const MOST_OPEN: u64 = 256;
/// The most that is held in memory, unless that is over a quarter of the machine's.
const MOST_HELD: u64 = 4 << 30;
/// Fewer calls than this are not worth batching.
const MANY_CALLS: u64 = 20;
/// With any of these, a program may use columns that it never names.
const ALL_COLUMNS: [&str; 9] = [
    ".drop(",
    ".iloc",
    ".columns",
    ".column_names",
    ".describe(",
    ".to_parquet(",
    ".to_csv(",
    ".dropna()",
    "write_table(",
];

/// In the order in which they are recommended, if they gain alike.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Remedy {
    KeepOpen,
    /// One call for `size` positions on an axis.
    Batch {
        size: u64,
        axis: usize,
        is_consecutive: bool,
    },
    /// Reading all of a slice, and taking its steps in memory.
    NoSteps,
    /// Rows of a Hugging Face dataset as arrays, and not as lists.
    Arrays,
    Columns(Vec<String>),
    /// Other keywords for the call that opens the dataset.
    Keywords(Map<String, Value>),
    Cache(CacheSize),
    /// Another client of S3, or the same with more requests at once.
    Client(Client),
    /// Reading each array into memory once.
    Load,
}

fn room() -> u64 {
    machine::memory_bytes().map_or(MOST_HELD, |memory| MOST_HELD.min(memory / 4))
}

pub(super) fn reopens_file(group: &Group) -> bool {
    group.opening.repeats * 2 > group.opening.count && group.opening.repeats * 20 >= group.calls
}

pub(super) fn reopens_array(group: &Group) -> bool {
    group.lookups * 2 > group.calls
}

/// Whether it gives HDF5 a long list of positions.
pub(super) fn picks_many(group: &Group) -> bool {
    let is_long = group.sample.first().is_some_and(|request| request.selection.listed() as u64 >= 5 * MANY_CALLS);
    is_long && matches!(group.array.library, Library::H5py | Library::NetCdf)
}

/// The one axis on which the requests differ, if each has a single position there.
fn varying_axis(requests: &[Request]) -> Option<usize> {
    let position = |axis: &Axis| matches!(axis, Axis::One(_)) || matches!(axis, Axis::Steps(..)) && axis.count() == 1;
    let first = &requests.first()?.selection;
    let differs = |axis: usize| requests.iter().any(|other| other.selection.axes.get(axis) != first.axes.get(axis));
    let axis = (0..first.axes.len()).filter(|&axis| differs(axis)).exactly_one().ok()?;
    let is_single =
        |request: &Request| request.selection.listed() == 0 && request.selection.axes.get(axis).is_some_and(position);
    requests.iter().all(is_single).then_some(axis)
}

fn position(request: &Request, axis: usize) -> u64 {
    request.selection.region()[axis].start
}

fn batch(group: &Group, requests: &[Request]) -> Option<Remedy> {
    let axis = varying_axis(requests).filter(|_| group.calls >= MANY_CALLS)?;
    let follows = requests.iter().tuple_windows().filter(|(a, b)| position(a, axis) + 1 == position(b, axis)).count();
    let fitting = (PORTION * group.calls / group.wanted.max(1)).min(group.calls).min(requests.len() as u64);
    let size = if group.batch > 0 { group.batch } else { fitting.min(*group.array.shape.get(axis)?) };
    (size > 1).then_some(Remedy::Batch { size, axis, is_consecutive: follows * 10 >= requests.len() * 9 })
}

/// numpy takes a list together with any other list or number in an index, where the libraries take each by itself.
fn means_the_same_in_numpy(selection: &Selection) -> bool {
    let picks = selection.axes.iter().filter(|axis| !matches!(axis, Axis::Steps(..))).count();
    selection.is_pointwise || selection.listed() == 0 || picks == 1
}

/// Whether it has a slice with steps, and would fit in memory without them.
fn has_steps(request: &Request) -> bool {
    let sides = request.selection.region().iter().map(|range| range.end - range.start).collect_vec();
    let has_steps = request.selection.axes.iter().any(|axis| matches!(axis, Axis::Steps(_, _, 2..)));
    has_steps && request.array.bytes_in(&sides) <= room() / 4
}

/// The smallest cache with which the requests unpack about as little as with any, if that is far less than now.
fn cache(group: &Group, requests: &[Request]) -> Option<Remedy> {
    let array = &group.array;
    let chunk = array.bytes_in(array.grid()?).max(1);
    let is_ours = |request: &&Request| request.process == requests[0].process && request.array.path == array.path;
    let sized = |bytes: u64| CacheSize { bytes, slots: next_prime((bytes / chunk * 10).clamp(521, 1_000_000)) };
    let unpacked = |size: CacheSize| {
        let mut cache = ChunkCache::new(size);
        let each = requests.iter().filter(is_ours).map(|request| cache.unpacked(array, &request.selection, 0));
        each.fold(0, u64::saturating_add)
    };
    let whole = array
        .shape
        .iter()
        .zip(array.grid()?)
        .map(|(extent, &side)| extent.div_ceil(side))
        .fold(chunk, u64::saturating_mul);
    let most = (room() / group.arrays.max(1)).min(whole.saturating_add(chunk));
    let least = unpacked(sized(most));
    let sizes = std::iter::successors(Some(chunk.next_power_of_two()), |bytes| bytes.checked_mul(2));
    let size = sizes
        .take_while(|&bytes| bytes < most)
        .chain([most])
        .map(sized)
        .find(|&size| unpacked(size) <= least + least / 8)?;
    (size.bytes > array.cache.bytes && least.saturating_mul(2) <= unpacked(array.cache)).then_some(Remedy::Cache(size))
}

/// HDF5 wants a prime number of slots.
fn next_prime(from: u64) -> u64 {
    (from..u64::MAX).find(|number| (2..=number.isqrt()).all(|factor| number % factor != 0)).unwrap_or(from)
}

/// The columns that the line's file names, if those are some but not all.
fn columns(group: &Group) -> Option<Remedy> {
    let source = fs::read_to_string(&group.site.as_ref()?.file).ok()?;
    let is_named = |column: &&String| {
        let is_word = |(at, found): (usize, &str)| {
            !source[at + found.len()..].starts_with(|next: char| next.is_alphanumeric() || next == '_')
        };
        ['"', '\'', '.', ' '].iter().any(|before| source.match_indices(&format!("{before}{column}")).any(is_word))
    };
    let named = group.array.columns.iter().filter(is_named).cloned().collect_vec();
    let takes_all = ALL_COLUMNS.iter().any(|call| source.contains(call));
    (!takes_all && !named.is_empty() && named.len() < group.array.columns.len()).then_some(Remedy::Columns(named))
}

/// Chunks for dask that are whole stored chunks, and grow along the axes that requests span.
fn larger_tasks(array: &Array, selection: &Selection) -> Vec<u64> {
    let mut task = array.grid().map_or_else(|| vec![1; array.shape.len()], <[u64]>::to_vec);
    for (axis, range) in selection.region().iter().enumerate().rev() {
        let most = (PORTION / array.bytes_in(&task).max(1)).max(1);
        task[axis] *= (range.end - range.start).div_ceil(task[axis]).min(most);
    }
    task
}

fn keywords(subject: &Subject) -> Vec<Remedy> {
    let array = &subject.group.array;
    let opener = &subject.order.opener;
    let mut task = larger_tasks(array, &subject.order.requests[0].selection);
    // Each of several files is cut by itself, so a chunk of one file's length is all of it.
    if task.first().is_some_and(|&side| side.saturating_mul(array.files.len() as u64) >= 2 * array.shape[0]) {
        task[0] = array.shape[0];
    }
    let named = |(name, (&side, &extent)): (&String, (&u64, &u64))| {
        (name.clone(), if side >= extent { json!(-1) } else { json!(side) })
    };
    let chunks = match opener.library {
        Library::Xarray => {
            Value::Object(array.dimensions.iter().zip(task.iter().zip(&array.shape)).map(named).collect())
        }
        _ => json!(task),
    };
    let given = opener.keywords.clone().unwrap_or_default();
    let is_many = opener.function == "open_mfdataset";
    let all = [
        Some(json!({"chunks": chunks})).filter(|_| array.task.as_ref() != Some(&task)),
        Some(json!({"chunks": null}))
            .filter(|_| opener.library == Library::Xarray && !is_many && !subject.group.computes),
        Some(json!({"data_vars": "minimal", "coords": "minimal", "compat": "override"}))
            .filter(|_| is_many && given.get("compat") != Some(&json!("override"))),
    ];
    all.into_iter().flatten().filter_map(|keywords| keywords.as_object().cloned()).map(Remedy::Keywords).collect()
}

/// The clients that may fetch a Zarr array's chunks sooner.
fn clients(group: &Group) -> Vec<Remedy> {
    let Some(present) = group.client.as_ref().filter(|client| group.is_zarr() && client.concurrency.is_some()) else {
        return Vec::new();
    };
    let most = present.in_flight().max(Some(IN_FLIGHT as u64));
    let other = Client { name: "obstore".to_owned(), connections: None, concurrency: most, ..present.clone() };
    let is_s3fs = present.connections.is_some();
    let wider =
        Client { connections: most.filter(|_| is_s3fs), concurrency: most, skips_sizes: is_s3fs, ..present.clone() };
    [wider, other].into_iter().dedup().filter(|client| client != present).map(Remedy::Client).collect()
}

pub(super) fn candidates(subject: &Subject) -> Vec<Remedy> {
    let group = subject.group;
    let requests = &subject.order.requests;
    let library = group.array.library;
    let is_hdf5 = matches!(library, Library::H5py | Library::NetCdf);
    let has_rows = is_hdf5 || matches!(library, Library::Zarr | Library::HuggingFace | Library::Dask);
    let is_reopened = reopens_file(group) || reopens_array(group);
    let may_stay_open = group.files <= MOST_OPEN || !is_reopened;
    // xarray unpacks small integers to floats.
    let growth =
        if subject.order.opener.library == Library::Xarray { (8 / group.array.element.max(1)).max(1) } else { 1 };
    let held = group.array_bytes.saturating_mul(growth);
    // A table's row groups that were not read count too, and grow in memory.
    let held = if library == Library::Parquet {
        held.max(group.paths.iter().map(|path| size_on_disk(path)).sum::<u64>() * 4)
    } else {
        held
    };
    let is_read_again = (group.calls >= 2 * group.arrays || picks_many(group)) && held <= room();

    let mut all = vec![
        (is_reopened && library != Library::Numpy).then_some(Remedy::KeepOpen),
        has_rows.then(|| batch(group, requests)).flatten(),
        columns(group),
        (is_hdf5 && subject.order.opener.library != Library::Xarray).then(|| cache(group, requests)).flatten(),
    ];
    all.retain(|remedy| may_stay_open || matches!(remedy, Some(Remedy::Columns(_))));
    let format = subject.order.opener.keywords.as_ref().and_then(|keywords| keywords.get("format"));
    all.push((library == Library::HuggingFace && format == Some(&Value::Null)).then_some(Remedy::Arrays));
    all.push((is_hdf5 && has_steps(&requests[0])).then_some(Remedy::NoSteps));
    let is_as_in_numpy = subject.order.opener.library == Library::Xarray
        || requests.iter().all(|request| means_the_same_in_numpy(&request.selection));
    all.push((is_read_again && is_as_in_numpy && library != Library::HuggingFace).then_some(Remedy::Load));
    let of_dask = if subject.is_under_dask() { keywords(subject) } else { Vec::new() };
    all.into_iter().flatten().chain(of_dask).chain(clients(group)).collect()
}

fn batched(order: &Order, size: u64, axis: usize) -> Order {
    let together = |a: &Request, b: &Request| {
        a.process == b.process && a.array.path == b.array.path && a.array.name == b.array.name
    };
    let batches = order.requests.chunk_by(together).flat_map(|run| run.chunks(size as usize));
    let joined = |batch: &[Request]| {
        let at = batch.iter().map(|request| position(request, axis)).collect_vec();
        let mut request = batch[0].clone();
        let is_range = at.iter().tuple_windows().all(|(a, b)| a + 1 == *b);
        request.selection.axes[axis] =
            if is_range { Axis::Steps(at[0], at[0] + at.len() as u64, 1) } else { Axis::List { at } };
        if request.fresh != Fresh::Process {
            request.fresh = Fresh::Nothing;
        }
        (request, batch.len() as u64)
    };
    let (requests, calls) = batches.map(joined).unzip();
    Order { requests, calls, ..order.clone() }
}

impl Remedy {
    /// Its place in the order of recommendation.
    pub(super) fn rank(&self) -> usize {
        match self {
            Self::KeepOpen => 0,
            Self::Batch { .. } | Self::NoSteps | Self::Arrays => 1,
            Self::Columns(_) => 2,
            Self::Keywords(_) | Self::Client(_) => 3,
            Self::Cache(_) => 4,
            Self::Load => 6,
        }
    }

    /// The rank of a new layout. It needs no edit, and unlike loading it holds for data of any size.
    pub(super) const LAYOUT_RANK: usize = 5;

    pub(super) fn applied_to(&self, present: &Order) -> Order {
        let mut order =
            if let Self::Batch { size, axis, .. } = *self { batched(present, size, axis) } else { present.clone() };
        if *self == Self::NoSteps {
            for axis in order.requests.iter_mut().flat_map(|request| &mut request.selection.axes) {
                if let Axis::Steps(_, _, step) = axis {
                    *step = 1;
                }
            }
        }
        let way = present.way.clone();
        order.way = match self.clone() {
            Self::KeepOpen | Self::Batch { .. } => Way { keeps_open: true, ..way },
            Self::NoSteps => way,
            Self::Arrays => Way { keywords: Map::from_iter([("format".to_owned(), json!("numpy"))]), ..way },
            Self::Columns(columns) => Way { columns: Some(columns), ..way },
            Self::Keywords(keywords) => Way { keywords, ..way },
            Self::Cache(size) => Way { keeps_open: true, cache: Some(size), ..way },
            Self::Client(client) => Way { client: Some(client), ..way },
            Self::Load => Way { keeps_open: true, loads: true, ..way },
        };
        order
    }
}
