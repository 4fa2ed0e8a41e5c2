//! From a trial on a sample to figures for the whole dataset.

use super::bucket::Fetched;
use super::choice::Choice;
use super::cost::Observation;
use super::question::Question;
use super::regions::Regions;
use super::traffic;
use crate::analysis::{Entry, Summary, median};
use crate::data::{Codec, Field, default_field};
use crate::formats::Format;
use crate::model::Params;
use crate::model::record::{Record, Trial};
use crate::runner::Task;
use crate::storage::Location;
use crate::workload::Workload;

/// What a row costs apart from its bytes, and a shard apart from its index, in bytes that could be read in the same time.
const ROW_COST: f64 = 16e3;
const SHARD_COST: f64 = 32e3;
/// The share of its store that a cold trial may bring into the cache unasked, and still show the pace of a large store.
const MOST_UNWANTED: f64 = 0.25;

#[derive(Clone)]
pub(super) struct Figures {
    /// One pass over the data, in nanoseconds.
    pub pass: Summary,
    pub write: Option<Summary>,
    pub size: u64,
    pub files: u64,
    /// As [`crate::model::advice::Details::sharing`].
    pub sharing: f64,
    /// For slices, series and crops, the nanoseconds of one region of each pattern.
    pub regions: Vec<f64>,
    /// The same in the store that was timed.
    pub observed: Vec<Observation>,
    /// On S3, as [`traffic::fetched`] takes and gives them.
    pub shares_chunks: bool,
    pub fetched: Vec<Fetched>,
}

/// Whether a cold trial read so far ahead that only its first request found as little in the cache as it would in a large store.
fn was_pulled_in(record: &Record, trial: &Trial) -> bool {
    let wanted =
        record.logical_bytes.zip(record.stored_bytes).map_or(0.0, |(wanted, stored)| wanted as f64 / stored as f64);
    trial.cached_after.is_some_and(|cached| cached - wanted > MOST_UNWANTED)
}

/// The nanoseconds that each further request would take. The later half of a trial is free of what only a start costs:
/// opening files, first touches of a memory map, and filling queues. `None` if its calls do not show that.
pub(super) fn steady_call(record: &Record, trial: &Trial) -> Option<f64> {
    let (params, traits) = (&record.case.params, record.case.workload.traits());
    let is_even = params.training().is_some()
        || params.processes() == 1 && !traits.is_sequential && !traits.may_stream && !traits.needs_all_rows;
    if is_even && params.training().is_none() && was_pulled_in(record, trial) {
        return trial.call_ns.first().map(|&first| first as f64);
    }
    // Loaders that started together deliver together, so only whole rounds of them count.
    let round = params.reading.workers.max(1);
    let count = Some(trial.call_ns.len() / 2 / round * round).filter(|&count| count > 0 && is_even)?;
    Some(trial.call_ns.iter().rev().take(count).sum::<u64>() as f64 / count as f64)
}

/// The nanoseconds of a pass over `rows` rows, at the pace of one trial.
fn pass_time(record: &Record, trial: &Trial, rows: u64) -> Option<f64> {
    let (params, wall, rows) = (&record.case.params, trial.wall_ns as f64, rows as f64);
    let asked = record.logical_rows? as f64;
    if !record.case.workload.reads() {
        return Some(wall * rows / asked);
    }
    if let Some(call) = steady_call(record, trial).filter(|_| rows >= asked) {
        return Some(wall + (rows - asked) * call * params.reading.batches.unwrap_or(1) as f64 / asked);
    }
    // A shuffle buffer has read more rows than it has given.
    let buffer = params
        .workload
        .get("shuffle-buffer")
        .and_then(serde_json::Value::as_f64)
        .filter(|_| params.training().is_none());
    let read =
        buffer.map_or(asked, |buffer| (asked + 1.5 * buffer * params.processes() as f64).min(params.data.rows as f64));
    let open = trial.open_ns.unwrap_or(0).min(trial.wall_ns) as f64;
    Some(if rows >= read { open + (wall - open) * rows / read } else { wall * rows / read })
}

/// What one row of a request of scattered rows costs, in bytes. Rows that fall in one chunk or shard share its cost.
fn row_cost(params: &Params, row_size: u64, reads_whole_chunks: bool, has_indexes: bool) -> f64 {
    let (layout, wanted) = (&params.layout, params.reading.read_batch.unwrap_or(64) as f64);
    let touched = |rows_in_each: u64| {
        let units = params.data.rows.div_ceil(rows_in_each) as f64;
        -units * (wanted * (-1.0 / units).ln_1p()).exp_m1() / wanted
    };
    let chunks = if reads_whole_chunks {
        touched(layout.chunk[0])
            * (params.data.rows as f64 / params.data.rows.div_ceil(layout.chunk[0]) as f64)
            * row_size as f64
    } else {
        row_size as f64
    };
    let indexes = layout
        .shard
        .as_ref()
        .filter(|_| has_indexes)
        .map(|shard| touched(shard[0]) * (SHARD_COST + 16.0 * shard[0].div_ceil(layout.chunk[0]) as f64));
    ROW_COST + chunks + indexes.unwrap_or(0.0)
}

/// Whether scattered rows are read from chunks, in which a small store has them together more often than a large one.
fn is_scattered_in_chunks(choice: &Choice, record: &Record) -> bool {
    matches!(record.case.workload, Workload::Shuffle | Workload::Pk | Workload::Train)
        && !(choice.is_in_place() || choice.has_no_chunks || choice.layout.contiguous)
}

/// `probe` is the choice's record from the search.
fn reads_whole_chunks(choice: &Choice, record: &Record, probe: &Record) -> bool {
    !choice.is_plain()
        || Entry::new(probe).amplification().is_some_and(|read| read > 2.0)
        || record.trials.iter().any(|trial| was_pulled_in(record, trial))
        // On a real bucket nothing counts the bytes of these libraries.
        || record.case.params.running.dir.is_some() && record.format.as_ref().is_some_and(|format| format != "hdf5")
}

/// How much dearer a request is in the whole dataset, where its rows share fewer chunks and shards than in the sample.
/// `probe` is its record from the search, which in training alone shows what reading costs.
fn sharing(question: &Question, choice: &Choice, record: &Record, probe: &Record, whole: &Params) -> f64 {
    if !is_scattered_in_chunks(choice, record) {
        return 1.0;
    }
    let probed = Entry::new(probe);
    let is_whole = reads_whole_chunks(choice, record, probe);
    let cost = |params: &Params| match &question.bucket {
        None => row_cost(params, question.row_size(), is_whole, !choice.is_streamed),
        Some(_) if is_whole => {
            let batch = choice.guess(question).time(&traffic::counts_of_batch(params, question.row_size()));
            batch / params.reading.read_batch.unwrap_or(1) as f64
        }
        Some(_) => 1.0,
    };
    // Transforming a batch takes as long in any dataset.
    let times = probed.typical(|trial| trial.load_ns).zip(probed.typical(|trial| trial.transform_ns));
    let reading = times.map_or(1.0, |(load, transform)| load / (load + transform).max(1.0));
    1.0 + reading * (cost(whole) / cost(&record.case.params) - 1.0).max(0.0)
}

/// `earlier` is a record of the same choice on a smaller sample.
fn files(question: &Question, task: &Task, record: &Record, whole: &Params, earlier: Option<&Record>) -> Option<u64> {
    let (sample, found) = (&record.case.params, record.files?);
    let spec = |params: &Params, fields: &[Field]| params.spec(&Location::Local("store".into()), fields);
    let growing = |params: &Params, fields: &[Field]| {
        let (format, spec) = task.backend.converter(&spec(params, fields))?;
        Some(format.growing_files(&spec, spec.whole_batch(params.library.batch, question.row_size())))
    };
    if let Some((now, then)) = growing(sample, &task.input.fields()).zip(growing(whole, &question.fields)) {
        let meaning = task.backend.meaning_files(&spec(whole, &question.fields), &question.meaning);
        let format = task.backend.format();
        let description = format.map_or(0, |format| format.description_files(&spec(whole, &question.fields)));
        return Some(found.saturating_sub(now) + then + meaning.unwrap_or(0) + description);
    }
    // Of other backends we know only what two samples show, or else that a few files are there however many rows there are.
    let known = earlier.and_then(|earlier| Some((earlier.case.params.data.rows, earlier.files?)));
    let fixed = if found <= 8 + question.fields.len() as u64 && sample.layout.shard.is_none() { found } else { 0 };
    let (rows, files) = known
        .filter(|_| sample.layout.shard == whole.layout.shard)
        .filter(|(rows, _)| *rows < sample.data.rows)
        .unwrap_or((0, fixed));
    let smaller_shards = sample
        .layout
        .shard
        .as_ref()
        .zip(whole.layout.shard.as_ref())
        .map_or(1.0, |(now, then)| now[0] as f64 / then[0] as f64);
    let per_row = found.saturating_sub(files) as f64 / (sample.data.rows - rows) as f64;
    Some(((found as f64 + per_row * (whole.data.rows - sample.data.rows) as f64) * smaller_shards).round().max(1.0)
        as u64)
}

/// The time of a pass, that of a region of each pattern, and what the trials showed. Each pattern is dearer in the whole
/// array by its counts, whose costs are fitted to these trials and to those `seen` of similar layouts.
fn of_regions(
    question: &Question,
    regions: &Regions,
    choice: &Choice,
    record: &Record,
    seen: &[Observation],
) -> Option<(Summary, Vec<f64>, Vec<Observation>)> {
    let repeats = choice.repeats(question, regions);
    let trials: Vec<_> = record
        .trials
        .iter()
        .map(|trial| regions.split(record, trial, &repeats, was_pulled_in(record, trial)))
        .collect();
    let sample = &record.case.params.data;
    let counts = choice.counts(regions, &[&[sample.rows][..], &sample.shape].concat());
    let observe = |(kind, counts)| {
        Some((counts, median(&mut trials.iter().map(|(_, times): &(_, Vec<f64>)| times[kind]).collect::<Vec<_>>())?))
    };
    let observed: Vec<Observation> = (0_usize..).zip(counts).map(observe).collect::<Option<_>>()?;
    let model = choice.guess(question).fitted(&[seen, &observed].concat());
    let in_whole = choice.counts(regions, &regions.shape).into_iter().zip(&observed);
    let growth: Vec<_> = in_whole.map(|(whole, (part, _))| model.time(&whole) / model.time(part)).collect();
    let pass = |(start, times): &(f64, Vec<f64>)| {
        let mean: f64 = itertools::izip!(times, &growth, &regions.mix)
            .map(|(time, growth, (_, share))| time * growth * share)
            .sum();
        start + mean * regions.count as f64
    };
    let typical = observed.iter().zip(&growth).map(|((_, time), growth)| time * growth).collect();
    Some((Summary::of_trials(record.trials.iter().zip(trials.iter().map(pass)))?, typical, observed))
}

/// The whole store's size as a multiple of the sample's.
fn size_growth(question: &Question, (choice, task): (&Choice, &Task), whole: &Params) -> f64 {
    let sample = &task.case.params;
    // Without a codec, a chunk at the edge that is only partly filled takes a whole one's space.
    let is_padded = choice.layout.codec == Codec::None
        && !choice.has_no_chunks
        && task.backend.format().is_some_and(Format::pads_chunks)
        && sample.data.dtype.is_some();
    let held = |params: &Params| -> f64 {
        let sides = [params.data.rows].into_iter().chain(params.data.shape.iter().copied()).zip(&params.layout.chunk);
        sides.map(|(extent, &side)| extent.next_multiple_of(if is_padded { side } else { 1 }) as f64).product()
    };
    // A box has only the first field.
    let first = |fields: &[Field]| {
        default_field(fields).row_size().filter(|_| question.regions.is_some()).map(|size| size as f64)
    };
    let others = first(&question.fields)
        .zip(first(&task.input.fields()))
        .map_or(1.0, |(whole, part)| question.row_size() as f64 / whole * part / task.input.row_size() as f64);
    held(whole) / held(sample) * others
}

impl Figures {
    /// `write` is the same layout's write workload. Without it, the write that made the store counts.
    pub(super) fn of(
        question: &Question,
        (choice, task): (&Choice, &Task),
        record: &Record,
        write: Option<&Record>,
        earlier: Option<&Record>,
        seen: &[Observation],
    ) -> Option<Self> {
        let (sample, rows) = (&record.case.params, question.pass.count);
        let (whole, time) = (choice.whole(question, sample), Entry::new(record).time?);
        let sharing = sharing(question, choice, record, earlier.unwrap_or(record), &whole);
        // The accelerator's steps take as long in any dataset.
        let steps = sample.training().map_or(0.0, |training| {
            training.step.0.as_nanos() as f64 * rows as f64 / sample.reading.read_batch.unwrap_or(1) as f64
        });
        let (pass, regions, observed) = if let Some(regions) = &question.regions {
            of_regions(question, regions, choice, record, seen)?
        } else {
            let passes = record.trials.iter().filter_map(|trial| Some((trial, pass_time(record, trial, rows)?)));
            let in_whole = |(trial, pass): (_, f64)| (trial, pass + (pass - steps).max(0.0) * (sharing - 1.0));
            (Summary::of_trials(passes.map(in_whole))?, Vec::new(), Vec::new())
        };

        let once = || Summary::of(record.preparation.iter().map(|trial| trial.wall_ns as f64));
        let own = (!record.case.workload.reads()).then_some(time);
        let write = own.or_else(|| Entry::new(write?).time).or_else(once);
        let write = write.map(|write| write.plus(question.extrapolation(sample), None));
        let shares_chunks =
            is_scattered_in_chunks(choice, record) && reads_whole_chunks(choice, record, earlier.unwrap_or(record));
        let fetched = question.bucket.as_ref().filter(|_| record.case.workload.reads());
        let fetched =
            fetched.and_then(|_| traffic::fetched(question, choice, record, shares_chunks)).unwrap_or_default();
        let stored =
            |size, files| Some(Self { pass, write, size, files, sharing, regions, observed, shares_chunks, fetched });
        if let Some(own) = question.own_files.as_ref().filter(|_| choice.is_in_place()) {
            return stored(own.size, own.count);
        }
        let other_arrays = question.drop_in_of(&task.backend).map_or(1.0, |copy| copy.growth);
        let exact_fields = question.variant_of(choice.loss).map_or(1.0, |variant| variant.growth);
        let growth = size_growth(question, (choice, task), &whole) * other_arrays * exact_fields;
        let size = (record.stored_bytes? as f64 * growth).round() as u64;
        let files = files(question, task, record, &whole, earlier)?;
        stored(size, if files > 1 { (files as f64 * other_arrays) as u64 } else { files })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::record;

    #[test]
    fn a_slow_start_is_paid_once_however_long_the_pass() {
        let mut record = record("a", &[1]);
        (record.case.workload, record.logical_rows) = (Workload::Shuffle, Some(40));
        (record.case.params.reading.batches, record.case.params.reading.workers) = (Some(4), 1);
        let trial = Trial { wall_ns: 1030, open_ns: Some(100), call_ns: vec![900, 10, 10, 10], ..Trial::default() };
        assert_eq!([40, 4040].map(|rows| pass_time(&record, &trial, rows)), [Some(1030.0), Some(5030.0)]);
    }

    #[test]
    fn requests_that_found_a_small_cold_store_in_the_cache_do_not_set_the_pace() {
        let mut record = record("a", &[1]);
        (record.case.workload, record.logical_bytes, record.stored_bytes) = (Workload::Shuffle, Some(30), Some(100));
        record.case.params.reading.workers = 1;
        let trial = |cached| Trial { call_ns: vec![90, 50, 20, 10], cached_after: Some(cached), ..Trial::default() };
        assert_eq!([0.4, 0.9].map(|cached| steady_call(&record, &trial(cached))), [Some(15.0), Some(90.0)]);
    }

    #[test]
    fn large_compressed_chunks_cost_more_where_rows_no_longer_share_them() {
        let cost = |rows, chunk| {
            let mut params = Params::default();
            (params.data.rows, params.layout.chunk) = (rows, vec![chunk]);
            row_cost(&params, 1000, true, true)
        };
        assert!((6.2..6.4).contains(&(cost(1 << 40, 7000) / cost(70_000, 7000))));
        assert!((1.0..1.01).contains(&(cost(1 << 40, 10) / cost(70_000, 10))));
    }
}
