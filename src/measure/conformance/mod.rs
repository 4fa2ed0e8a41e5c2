//! The one check that every backend passes, ours and anyone's.

#[cfg(test)]
mod tests;

use std::path::Path;

use crate::backend::{ArrayBackend, Layout, Spec, Tuning};
use crate::base::error::{Context, ErrorKind, Result};
use crate::base::seed::{Purpose, SeededRng};
use crate::data::{Codec, Dtype, Field, Filter, Region, Requests, Rows, Table, TableBuilder};
use crate::measure;
use crate::storage::Location;
use crate::storage::s3::Access;

/// Writes and reads back small stores of every awkward kind, and compares every byte.
///
/// It covers every dtype, uneven batches, a partial last chunk, chunks that batches do not align
/// with, all-zero data and a single row; then each codec, shards, chunks that split a row and bytes
/// fields. A backend may refuse those last four as unsupported, and is given all else that its
/// [`Capabilities`](crate::Capabilities) name. The stores go in a new folder inside `dir`, which is removed afterwards. `dir` may be `s3://bucket/prefix`, on the server that
/// the `AWS_` environment variables name.
///
/// # Errors
/// The first thing that went wrong, after the name of its scenario.
pub fn check_conformance(backend: &dyn ArrayBackend, dir: &Path) -> Result<()> {
    check_in(backend, &Location::parse(dir, &Access::with_profile()?)?)
}

pub(crate) fn check_in(backend: &dyn ArrayBackend, dir: &Location) -> Result<()> {
    backend.setup()?;
    backend.version()?;
    let folder = dir.new_folder("arraybench-").at(dir)?;
    let checked = scenarios(&folder.join("store")).iter().try_for_each(|scenario| scenario.check(backend));
    folder.clean_up();
    checked
}

/// One store to write and read.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub name: String,
    pub spec: Spec,
    /// Rows per append, over and over.
    pub batches: Vec<u64>,
    pub zeros: bool,
    /// What its text is made of.
    pub letters: &'static str,
    pub may_refuse: bool,
    pub seed: u64,
}

impl Scenario {
    /// 23 rows of 6x5, in chunks of 4 rows and batches that match neither.
    pub(crate) fn basic(path: &Location, dtype: Dtype) -> Self {
        let fields = [Field::array(Field::IMAGE, dtype, &[6, 5]), Field::array(Field::LABEL, dtype, &[])];
        let spec = Spec { layout: Layout::chunked(vec![4, 6, 5]), threads: 2, ..Spec::plain(path, &fields, 23) };
        Self {
            name: format!("{dtype}"),
            spec,
            batches: vec![3, 1, 10],
            zeros: false,
            letters: "aé€😀\n",
            may_refuse: false,
            seed: 0,
        }
    }

    pub(crate) fn table(&self) -> Result<Table> {
        let fields = &self.spec.fields;
        let (mut rows, mut stream) = (Rows::new(fields), SeededRng::new(self.seed, Purpose::Row, 0));
        for row in 0..self.spec.rows {
            for (index, field) in fields.iter().enumerate() {
                let size = field.row_size().unwrap_or_else(|| if row % 4 == 1 { 0 } else { stream.index(700) });
                if field.is_text() {
                    rows.push(
                        index,
                        &self.letters.chars().cycle().skip(size).take(size / 3).collect::<String>().into_bytes(),
                    );
                    continue;
                }
                let value = rows.grow(index, size - size % field.step_size().unwrap_or(1));
                // Some rows stay zero, so that chunks both do and do not compress.
                if !self.zeros && row / 4 % 3 != 1 {
                    stream.fill(value);
                }
            }
        }
        let mut table = TableBuilder::in_memory(fields)?;
        table.push(&rows.batch())?;
        table.finish()
    }

    pub(crate) fn write(&self, backend: &dyn ArrayBackend, table: &Table) -> Result<()> {
        backend.settings(&self.spec)?;
        let next = |start: &mut u64, size: &u64| {
            let end = (*start + size).min(self.spec.rows);
            Some(std::mem::replace(start, end)..end).filter(|rows| !rows.is_empty())
        };
        let mut batches = self.batches.iter().cycle().scan(0, next);
        if self.spec.grows {
            return batches.try_for_each(|rows| {
                let mut writer = backend.extend(&self.spec, rows.clone())?;
                writer.append(&table.batch(rows)).and_then(|()| writer.finish())
            });
        }
        let mut writer = backend.create(&self.spec)?;
        batches.try_for_each(|rows| writer.append(&table.batch(rows))).and_then(|()| writer.finish())
    }

    /// Ranges, then unsorted rows with repeats, then regions of the first field that is read.
    pub(crate) fn requests(&self) -> Vec<Requests> {
        let rows = self.spec.rows;
        let field = &self.spec.read_fields()[0];
        let mut stream = SeededRng::new(self.seed, Purpose::Requests, 0);
        let mut range = |extent: u64| {
            let (a, b) = (stream.below(extent), stream.below(extent));
            a.min(b)..a.max(b) + 1
        };
        let ranges = [0..rows, rows - 1..rows, 0..1, range(rows), range(rows), range(rows)];
        let scattered = (0..rows * 2).map(|_| range(rows).start).collect();
        let mut requests = vec![
            Requests::Ranges(ranges.to_vec()),
            Requests::Rows(vec![scattered, vec![rows - 1, 0, 0], (0..rows).collect()]),
        ];
        if field.dtype().is_some() {
            let mut regions = |count| {
                (0..count).map(|_| Region::new(field.shape_of(rows).into_iter().map(&mut range).collect())).collect()
            };
            requests.push(Requests::Regions(vec![regions(1), regions(7)]));
        }
        requests
    }

    pub(crate) fn check(&self, backend: &dyn ArrayBackend) -> Result<()> {
        let allow = |result: Result<()>| match result {
            Err(error) if error.kind() == ErrorKind::Unsupported && self.may_refuse => Ok(()),
            result => result,
        };
        let table = self.table()?;
        let read_all = |scenario: &Self| {
            scenario.requests().iter().try_for_each(|requests| {
                let spec = scenario.spec.clone().for_requests(Some(requests));
                allow(measure::read(backend, &spec, &table, requests, &mut ()).map(drop))
            })
        };
        let mut last_field = self.clone();
        last_field.spec.read_fields.extend(self.spec.fields.last().map(|field| field.name().to_owned()));
        let mut readings = [self].into_iter().chain(backend.capabilities().some_fields.then_some(&last_field));
        let checked = allow(self.write(backend, &table).and_then(|()| readings.try_for_each(read_all)));
        checked
            .and(self.spec.location.remove().at(&self.spec.location))
            .map_err(|error| error.about(format!("{}, {}", backend.name(), self.name)))
    }
}

pub(crate) fn scenarios(path: &Location) -> Vec<Scenario> {
    let basic = Scenario::basic(path, Dtype::U16);
    let vary = |name: &str, may_refuse: bool, change: &dyn Fn(&mut Scenario)| {
        let mut scenario = Scenario { name: name.to_owned(), may_refuse, ..basic.clone() };
        change(&mut scenario);
        scenario
    };
    let mixed =
        [Field::bytes(Field::IMAGE, "jpg"), Field::bytes("meta", "json"), Field::array("vector", Dtype::F32, &[3])];
    let mut scenarios: Vec<_> = Dtype::ALL.iter().map(|&dtype| Scenario::basic(path, dtype)).collect();
    scenarios.extend([
        vary("batches that match chunks", false, &|s| s.batches = vec![4]),
        vary("one batch and one chunk", false, &|s| (s.batches, s.spec.layout.chunk[0]) = (vec![23], 23)),
        vary("many batches into one chunk", false, &|s| s.spec.layout.chunk[0] = 23),
        vary("one row per batch and chunk", false, &|s| (s.batches, s.spec.layout.chunk[0]) = (vec![1], 1)),
        vary("one row", false, &|s| (s.spec.rows, s.spec.layout.chunk[0]) = (1, 1)),
        vary("all zeros", false, &|s| s.zeros = true),
        vary("text with zero bytes", true, &|s| {
            s.spec.fields.push(Field::text("caption"));
            s.letters = "aé\0";
        }),
        vary("one thread", false, &|s| s.spec.threads = 1),
        vary("stock settings", false, &|s| s.spec.tuning = Tuning::Stock),
        vary("direct settings", false, &|s| s.spec.tuning = Tuning::Direct),
    ]);
    for codec in Codec::ALL {
        let mut add = |name: &str, change: &dyn Fn(&mut Spec)| {
            let mut scenario = vary(&format!("{name}, codec {codec}"), true, &|s| change(&mut s.spec));
            scenario.spec.layout.codec = codec;
            scenarios.push(scenario);
        };
        add("whole rows", &|_| ());
        add("stock settings", &|spec| spec.tuning = Tuning::Stock);
        add("direct settings", &|spec| spec.tuning = Tuning::Direct);
        add("shards", &|spec| spec.layout.shard = Some(vec![8, 6, 5]));
        add("split rows", &|spec| spec.layout.chunk = vec![4, 4, 2]);
        add("split single rows", &|spec| spec.layout.chunk = vec![1, 4, 2]);
        add("split shards", &|spec| (spec.layout.chunk, spec.layout.shard) = (vec![2, 2, 2], Some(vec![8, 4, 5])));
        add("bytes fields", &|spec| (spec.fields, spec.layout.chunk) = (mixed.to_vec(), vec![4]));
        add("bytes fields in shards", &|spec| {
            (spec.fields, spec.layout.chunk, spec.layout.shard) = (mixed.to_vec(), vec![4], Some(vec![8]));
        });
    }
    for tuning in Tuning::ALL.iter().copied() {
        let mut add = |name: &str, change: &dyn Fn(&mut Spec)| {
            let mut scenario = vary(&format!("{name}, {tuning}"), true, &|s| change(&mut s.spec));
            scenario.spec.tuning = tuning;
            scenarios.push(scenario);
        };
        for (filter, codec) in [
            (Filter::Shuffle, Codec::None),
            (Filter::Shuffle, Codec::BloscLz4(5)),
            (Filter::BitShuffle, Codec::Zstd(1)),
            (Filter::BitShuffle, Codec::BloscLz4(5)),
            (Filter::Shuffle, Codec::Zstd(1)),
            (Filter::Delta, Codec::None),
            (Filter::DeltaShuffle, Codec::Zstd(1)),
            (Filter::DeltaBitShuffle, Codec::BloscLz4(5)),
        ] {
            add(&format!("{filter} with {codec}"), &|spec| (spec.layout.filter, spec.layout.codec) = (filter, codec));
        }
        add("contiguous", &|spec| (spec.layout.contiguous, spec.layout.chunk[0]) = (true, 23));
        add("split fields", &|spec| {
            spec.fields.push(Field::array("other", Dtype::F32, &[6, 5]));
            spec.layout.chunk = vec![1, 4, 2];
        });
        add("text", &|spec| spec.fields.push(Field::text("caption")));
        add("ragged arrays", &|spec| spec.fields.push(Field::ragged_array("frames", Dtype::F32, &[3])));
        add("appends", &|spec| spec.grows = true);
        add("appends in shards", &|spec| (spec.grows, spec.layout.shard) = (true, Some(vec![8, 6, 5])));
        add("appends of split rows", &|spec| {
            (spec.grows, spec.layout.chunk, spec.layout.codec) = (true, vec![5, 4, 2], Codec::Zstd(1));
        });
        add("appends of bytes", &|spec| (spec.grows, spec.fields, spec.layout.chunk) = (true, mixed.to_vec(), vec![4]));
    }
    scenarios
}
