//! Summing a program's records as they come, in memory that does not grow with the length of its run.

mod cache;
mod events;
mod group;
mod selection;
mod timeline;
mod unseen;

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(super) use cache::ChunkCache;
pub(super) use events::{Array, CacheSize, Call, Client, Environment, Kernel, Library, Site, shown};
pub(super) use group::{Fresh, Group, MOST_PATHS, Request};
use indexmap::IndexMap;
use itertools::Itertools;
use lru::LruCache;
pub(super) use selection::{Axis, Selection};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
pub(super) use timeline::{Time, Weights};

use self::events::{Cell, Compute, Event, Open, Read, Span};
use self::group::Opening;
use self::timeline::{Timeline, Work};
use self::unseen::Unseen;
use crate::model::profile::Waiting;
use crate::storage::size_on_disk;

/// Beyond so many groups, a line's further arrays share one.
const MOST_GROUPS: usize = 500;
const MOST_FILES: usize = 100_000;
const MOST_CACHES: usize = 1024;
const MOST_PARSED: usize = 4096;
/// The room for a group's requests. Once all have `ALL_SAMPLES`, it is `SMALL_SAMPLE`.
const SAMPLE: usize = 4 << 20;
const ALL_SAMPLES: usize = 64 << 20;
const SMALL_SAMPLE: usize = 64 << 10;
const REQUEST_BYTES: usize = 200;
/// The netCDF library reads up to this much of a file to tell its format.
const NETCDF_HEADER: u64 = 4 << 20;

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn bounded<K: Hash + Eq, V>(most: usize) -> LruCache<K, V> {
    LruCache::new(NonZeroUsize::new(most).unwrap_or(NonZeroUsize::MIN))
}

/// Values that many records repeat, by their text.
struct Parsed<T>(LruCache<u64, Rc<T>>);

impl<T: DeserializeOwned> Parsed<T> {
    fn get(&mut self, json: &RawValue) -> Option<Rc<T>> {
        self.0.try_get_or_insert(hash(json.get()), || serde_json::from_str(json.get()).map(Rc::new)).ok().cloned()
    }
}

/// What makes reads one group. Numbers in the name of an array do not count.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    site: Option<Rc<Site>>,
    library: Library,
    ending: Option<OsString>,
    name: String,
    rank_and_element: (usize, u64),
}

fn without_numbers(name: &str) -> String {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| if part[0].is_ascii_digit() { "*".into() } else { String::from_utf8_lossy(part) }).collect()
}

/// Sums over all reads, in any order, of what was asked for and of what came back.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Checksums {
    pub requests: u64,
    pub values: u64,
}

pub(super) struct Trace {
    groups: IndexMap<Key, Group>,
    pub timeline: Timeline,
    pub unseen: Unseen,
    pub environment: Option<Environment>,
    /// What the hook took to start in each process that is alive, and the most in any that has ended.
    setups: HashMap<u32, u64>,
    pub setup_ns: u64,
    cell: Option<Cell>,
    /// By line. Those of the library's reads below dask depend on the layout, and are left out in the end.
    checksums: IndexMap<(Option<Rc<Site>>, bool), Checksums>,
    dask: [Time; 2],
    /// For each process, its latest client of S3, and the requests and bytes that no read has taken on yet.
    fetched: HashMap<u32, (Client, [u64; 2])>,
    /// The opening of each file that no read has taken on yet, and the group that read it last.
    opened: LruCache<PathBuf, (Opening, Option<usize>)>,
    caches: LruCache<(u32, u64), ChunkCache>,
    met: LruCache<u64, ()>,
    table_sizes: LruCache<PathBuf, u64>,
    sites: Parsed<Site>,
    arrays: Parsed<Array>,
    calls: Parsed<Call>,
    sample_bytes: usize,
}

impl Trace {
    pub(super) fn new(start: u64) -> Self {
        Self {
            groups: IndexMap::new(),
            timeline: Timeline::new(start),
            unseen: Unseen::default(),
            environment: None,
            setups: HashMap::new(),
            setup_ns: 0,
            cell: None,
            checksums: IndexMap::new(),
            dask: Default::default(),
            fetched: HashMap::new(),
            opened: bounded(MOST_FILES),
            caches: bounded(MOST_CACHES),
            met: bounded(4 * MOST_FILES),
            table_sizes: bounded(MOST_FILES),
            sites: Parsed(bounded(MOST_PARSED)),
            arrays: Parsed(bounded(MOST_PARSED)),
            calls: Parsed(bounded(MOST_PARSED)),
            sample_bytes: 0,
        }
    }

    /// Takes in a file of one process's records, which ends in zeros.
    pub(super) fn take_in(&mut self, process: u32, file: &[u8]) {
        let lines = file.split(|&byte| byte == b'\n').take_while(|line| line.first().is_some_and(|&byte| byte != 0));
        for line in lines {
            if serde_json::from_slice(line).ok().and_then(|event| self.add(process, event)).is_none() {
                self.unseen.faults.insert("calls that could not be understood".to_owned());
            }
        }
    }

    fn add(&mut self, process: u32, event: Event) -> Option<()> {
        match event {
            Event::Setup(ns) => {
                self.unseen.saw_python = true;
                *self.setups.entry(process).or_default() += ns;
            }
            Event::Environment(environment) => self.environment = Some(environment),
            Event::Import(module) => self.unseen.import(&module),
            Event::Fault(fault) => drop(self.unseen.faults.insert(fault)),
            Event::Mapped(bytes) => self.unseen.mapped = self.unseen.mapped.max(bytes),
            Event::Cell(cell) => self.cell = Some(cell),
            Event::Request(size, client) => {
                let [requests, bytes] = self.fetched.get(&process).map_or([0; 2], |(_, fetched)| *fetched);
                self.fetched.insert(process, (client, [requests + 1, bytes + size]));
            }
            Event::Open(open) => self.open(process, &open)?,
            Event::Read(read) => self.read(process, &read)?,
            Event::Compute(compute) => self.compute(process, &compute)?,
            Event::Wait(span, wait) => {
                self.unseen.has_workers = true;
                self.timeline.wait(process, span, wait);
            }
        }
        Some(())
    }

    fn is_new(&mut self, thing: impl Hash) -> bool {
        self.met.put(hash(thing), ()).is_none()
    }

    /// The number of the group for this line and array.
    fn group(&mut self, site: Option<Rc<Site>>, array: &Rc<Array>) -> usize {
        let mut key = Key {
            site: site.clone(),
            library: array.library,
            ending: array.path.extension().map(ToOwned::to_owned),
            name: without_numbers(&array.name),
            rank_and_element: (array.shape.len(), array.element),
        };
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            key = Key { ending: None, name: "*".to_owned(), rank_and_element: (0, 0), ..key };
        }
        let name = key.name.clone();
        let entry = self.groups.entry(key);
        let number = entry.index();
        let group = entry.or_insert_with(|| Group::new(site, array.clone()));
        if group.name != array.name {
            group.name = name;
        }
        for path in if array.files.is_empty() { std::slice::from_ref(&array.path) } else { &array.files } {
            if self.is_new((number, path)) {
                self.groups[number].add_file(path);
            }
        }
        number
    }

    fn open(&mut self, process: u32, open: &Open) -> Option<()> {
        let call = self.calls.get(open.call)?;
        let site = self.sites.get(open.site);
        self.timeline.work(process, open.span, Work::Opening);
        let time = Time::of(open.span, open.span.ns) * (1.0 / open.paths.len() as f64);
        for path in &open.paths {
            let is_first = open.count > 0 && self.is_new((process, path));
            if open.count > 0 {
                self.unseen.open();
            }
            if open.count > 0 && matches!(call.library, Library::NetCdf | Library::Xarray) {
                self.unseen.explain(path.metadata().map_or(0, |file| file.len()).min(NETCDF_HEADER) * 2);
            }
            if !self.opened.contains(path)
                && let Some((path, unread)) = self.opened.push(path.clone(), Default::default())
            {
                self.settle(&path, unread);
            }
            let (opening, _) = self.opened.get_mut(path)?;
            opening.count += open.count;
            opening.time += time;
            if !is_first {
                opening.repeats += open.count;
                opening.repeated_time += time;
            }
            // xarray has its library open a file again when it needs to.
            let is_xarrays = |call: &Call| call.library == Library::Xarray;
            if open.count > 0 && (is_xarrays(&call) || !opening.call.as_deref().is_some_and(is_xarrays)) {
                opening.call = Some(call.clone());
                opening.site.clone_from(&site);
            }
        }
        Some(())
    }

    /// Counts opens that no read has followed: with the file's last reads, or else as a group with no reads.
    fn settle(&mut self, path: &Path, (mut opening, reader): (Opening, Option<usize>)) {
        let unread = || {
            let array = serde_json::json!({"library": opening.call.as_ref()?.library, "path": path});
            Some(self.group(opening.site.clone(), &Rc::new(serde_json::from_value(array).ok()?)))
        };
        if let Some(number) = reader.or_else(unread) {
            self.groups[number].opening.take_from(&mut opening);
        }
    }

    fn sum_checksums(&mut self, site: Option<Rc<Site>>, is_dask: bool, request: u64, values: u64) {
        let sums = self.checksums.entry((site, is_dask)).or_default();
        sums.requests = sums.requests.wrapping_add(request);
        sums.values = sums.values.wrapping_add(hash((request, values)));
    }

    /// Counts what the reads of a library and those of dask have in common.
    fn count(&mut self, number: usize, request: Request, wanted: u64, unpacked: u64) {
        let array = &request.array;
        let is_new_array = self.is_new((number, request.process, &array.path, &array.name));
        // The size of a table is known only from the parts that are read.
        let part = array.shape.is_empty().then_some(&request.selection);
        let is_new_part = part.map_or(is_new_array, |part| self.is_new((number, request.process, &array.path, part)));
        let group = &mut self.groups[number];
        group.arrays += u64::from(is_new_array);
        if is_new_part {
            group.array_bytes = group.array_bytes.saturating_add(if part.is_some() { wanted } else { array.bytes() });
        }
        if let Some((client, fetched)) = self.fetched.get_mut(&request.process).filter(|_| array.is_on_s3()) {
            let [requests, bytes] = std::mem::take(fetched);
            group.fetched = [group.fetched[0] + requests, group.fetched[1] + bytes];
            group.client = Some(client.clone());
        }
        group.calls += 1;
        group.wanted = group.wanted.saturating_add(wanted);
        group.unpacked = group.unpacked.saturating_add(unpacked);
        group.chunks =
            group.chunks.saturating_add(array.grid().map_or(0, |chunk| request.selection.chunk_count(chunk)));
        group.lookups += u64::from(request.fresh == Fresh::Array && !is_new_array);

        if group.sample_bytes < if self.sample_bytes < ALL_SAMPLES { SAMPLE } else { SMALL_SAMPLE } {
            let bytes = REQUEST_BYTES * (1 + usize::from(is_new_array)) + 8 * request.selection.listed();
            group.sample_bytes += bytes;
            self.sample_bytes += bytes;
            group.sample.push(request);
        }
    }

    fn read(&mut self, process: u32, read: &Read) -> Option<()> {
        let array = self.arrays.get(read.array)?;
        let site = self.sites.get(read.site);
        let selection = Selection::new(&read.index, &array.shape);
        let wanted =
            u64::try_from(read.elements).unwrap_or_else(|_| selection.elements()).saturating_mul(array.element);

        let handle = (process, read.handle);
        let mut fresh = if read.handle == 0 || self.caches.contains(&handle) { Fresh::Nothing } else { Fresh::Array };
        let unpacked = match read.handle {
            0 => ChunkCache::new(CacheSize::default()).unpacked(&array, &selection, wanted),
            _ => self
                .caches
                .get_or_insert_mut(handle, || ChunkCache::new(array.cache))
                .unpacked(&array, &selection, wanted),
        };
        match array.library {
            Library::MemoryMap => self.unseen.mapped = self.unseen.mapped.saturating_add(wanted),
            // A table may be filtered or be smaller than its files. Of one without a path, nothing is known.
            Library::Csv | Library::Parquet => {
                let size = || if array.path.exists() { size_on_disk(&array.path) } else { u64::MAX };
                let size = *self.table_sizes.get_or_insert(array.path.clone(), size);
                self.unseen.explain(size.saturating_mul(2));
            }
            // HDF5 reads a small part of a plain array through a buffer, and reads its index of chunks.
            Library::H5py | Library::NetCdf => {
                let buffered = if array.is_filtered {
                    0
                } else {
                    selection.elements().saturating_mul(64 << 10).min(array.bytes())
                };
                self.unseen.explain(unpacked.saturating_add(unpacked / 16).max(buffered).max(64 << 10));
            }
            _ => self.unseen.explain(unpacked.saturating_add(unpacked / 16)),
        }

        let decoding_ns = read.decoding_ns.min(read.span.ns);
        let reading = Span { ns: read.span.ns - decoding_ns, ..read.span };
        self.timeline.work(process, reading, Work::Reading);
        if decoding_ns > 0 {
            self.timeline.work(
                process,
                Span { start: reading.start + reading.ns, ns: decoding_ns, ..reading },
                Work::Decoding,
            );
        }
        if array.library != Library::File {
            self.sum_checksums(site.clone(), false, hash((&array.name, &selection)), read.checksum);
        }

        let number = self.group(site, &array);
        let group = &mut self.groups[number];
        group.batch = group.batch.max(read.batch);
        group.reading += Time::of(read.span, reading.ns);
        group.decoding += Time::of(read.span, decoding_ns);
        if let Some((opening, reader)) = self.opened.get_mut(&array.path) {
            // A dataset that was open before does not come from the latest opening of its file.
            if opening.count > 0 && (read.handle == 0 || fresh == Fresh::Array) {
                fresh = Fresh::File;
                group.opening.call = None;
            }
            group.opening.take_from(opening);
            *reader = Some(number);
        }
        let request = Request { array, process, fresh, selection, seconds: read.span.ns as f64 / 1e9 };
        self.count(number, request, wanted, unpacked);
        Some(())
    }

    fn compute(&mut self, process: u32, compute: &Compute) -> Option<()> {
        let site = self.sites.get(compute.site);
        let share = Time::of(compute.span, compute.span.ns) * (1.0 / compute.requests.len().max(1) as f64);
        self.dask[0] += Time::of(compute.span, compute.span.ns);
        self.dask[1] += Time::of(compute.span, compute.own_ns);
        let mut asked = 0_u64;
        for (array, index) in &compute.requests {
            let array = self.arrays.get(array)?;
            let selection = Selection::new(index, &array.shape);
            asked = asked.wrapping_add(hash((&array.name, &selection)));
            let wanted = selection.elements().saturating_mul(array.element);
            let touched = array.grid().map(|chunk| selection.chunk_count(chunk).saturating_mul(array.bytes_in(chunk)));
            let number = self.group(site.clone(), &array);
            self.groups[number].reading += share;
            self.groups[number].computes |= compute.only_reads == 0;
            let request = Request { array, process, fresh: Fresh::Nothing, selection, seconds: share.total() };
            self.count(number, request, wanted, touched.unwrap_or(wanted));
        }
        self.sum_checksums(site, true, asked, compute.checksum);
        Some(())
    }

    pub(super) fn forget(&mut self, process: u32) {
        self.timeline.forget(process);
        self.fetched.remove(&process);
        self.setup_ns = self.setup_ns.max(self.setups.remove(&process).unwrap_or(0));
    }

    /// Gives the opening of each dataset to the slowest line that asks dask for it. The libraries' reads have it too.
    fn open_for_dask(&mut self) {
        let lazy = self.groups.values().enumerate().filter(|(_, group)| group.array.library == Library::Dask);
        let lazy = lazy.sorted_by(|a, b| b.1.reading.total().total_cmp(&a.1.reading.total()));
        for number in lazy.unique_by(|(_, group)| &group.array.path).map(|(number, _)| number).collect_vec() {
            let below = self
                .library_groups()
                .filter(|other| other.paths.iter().any(|path| self.groups[number].paths.contains(path)));
            for mut opening in below.map(|group| group.opening.clone()).collect_vec() {
                self.groups[number].opening.take_from(&mut opening);
            }
        }
    }

    pub(super) fn finish(&mut self, end: u64, kernel: Kernel) {
        while let Some((path, unread)) = self.opened.pop_lru() {
            self.settle(&path, unread);
        }
        self.open_for_dask();
        self.unseen.kernel = self.cell.map_or(kernel, |cell| cell.kernel);
        self.timeline.finish(self.cell.map(|cell| cell.start), self.cell.map_or(end, |cell| cell.end));
    }

    /// Whether it is of a block of code, and not of a whole program.
    pub(super) fn is_cell(&self) -> bool {
        self.cell.is_some()
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values()
    }

    /// The groups of the libraries' own reads, and not of what was asked of dask.
    pub(super) fn library_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups().filter(|group| group.array.library != Library::Dask)
    }

    /// Whether dask chose the reads of this line, and not the program.
    pub(super) fn is_under_dask(&self, site: Option<&Rc<Site>>) -> bool {
        self.checksums.keys().any(|(computed, is_dask)| *is_dask && (site.is_none() || computed.as_ref() == site))
    }

    /// Whether another group has what the program asked of dask, for which a library made these reads.
    pub(super) fn is_asked_of_dask(&self, group: &Group) -> bool {
        let is_above = |other: &Group| other.array.library == Library::Dask && other.paths.contains(&group.array.path);
        group.array.library != Library::Dask
            && self.groups().any(is_above)
            && (group.calls == 0 || self.is_under_dask(group.site.as_ref()) || group.reading.leading == 0.0)
    }

    pub(super) fn checksums(&self) -> Checksums {
        let counted =
            self.checksums.iter().filter(|((site, is_dask), _)| *is_dask || !self.is_under_dask(site.as_ref()));
        counted.fold(Checksums::default(), |all, (_, sums)| Checksums {
            requests: all.requests.wrapping_add(sums.requests),
            values: all.values.wrapping_add(sums.values),
        })
    }

    pub(super) fn waiting(&self, weights: &Weights) -> Waiting {
        let sum = |part: &dyn Fn(&Group) -> Time| {
            weights.wall(self.library_groups().map(part).fold(Time::default(), |a, b| a + b))
        };
        let in_workers = |is_dask: bool| {
            sum(&|group| {
                let counts = self.is_under_dask(group.site.as_ref()) == is_dask;
                Time { leading: 0.0, helping: if counts { group.time().helping } else { 0.0 } }
            })
        };
        let [computing, dasks_own] = self.dask.map(|time| weights.wall(time));
        Waiting {
            opening: sum(&|group| group.opening.time),
            reading: sum(&|group| group.reading),
            decoding: sum(&|group| group.decoding),
            dask: dasks_own.min(computing - in_workers(true)).max(0.0),
            loader: (weights.for_loader - in_workers(false)).max(0.0),
        }
    }
}
