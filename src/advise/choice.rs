//! A backend and a layout for the whole dataset, and the task that tries it on a sample.

use itertools::Itertools;

use super::cost::{Counts, Kind, Model};
use super::question::{Question, fewest_requests};
use super::regions::{REQUESTS, Regions};
use super::shapes::elements;
use crate::backend::{Layout, RAW, Tuning};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::data::{Codec, Filter, Method, default_field};
use crate::model::advice::Language;
use crate::model::{CONTIGUOUS, Params};
use crate::plan::{self, Chunk, Planner, Shard};
use crate::runner::{InPlace, Renewal, Task};
use crate::workload::train::{Loader, Step};
use crate::workload::{READ_BATCH, USUAL_BUFFER, Workload};

/// The search's trials take about this many bytes, in at most [`MOST_PROBES`] requests.
const PROBE_SIZE: u64 = 4 << 20;
const MOST_PROBES: u64 = 8;
/// A trial of regions in the search takes about this many nanoseconds.
const PROBE_TIME: f64 = 3e7;
/// On S3 one request may take four times as long as the next, so a trial needs several.
const PROBE_TIME_ON_S3: f64 = 8e8;

/// The rows in a request of the search, where the user's files are read one row at a time and so may be very slow.
const SINGLE_ROWS: u64 = 16;
/// The option with which xarray opens a store under `chunks={}`.
pub(super) const DASK: (&str, &str) = ("dask", "true");
/// The option that tells xarray what share of the dataset its store is.
const SHARE: &str = "share";
/// In the user's files, a quick kind of region is asked for up to this many times for each of the slowest.
const MOST_REPEATS: f64 = 8.0;

pub(super) type Coding = (Codec, Filter, Option<Method>);
pub(super) const PLAIN: Coding = (Codec::None, Filter::None, None);

/// The store that a choice is timed on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Store {
    /// One that is written from a sample.
    New,
    /// The user's files, as people usually read them: with the library's defaults, or with the user's own `Dataset`.
    AsRead,
    /// The user's files, with a library at its best.
    InPlace,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub(super) struct Choice {
    pub backend: String,
    /// For the whole dataset.
    pub layout: Layout,
    /// How it gives up precision, if it does.
    pub loss: Option<Method>,
    pub has_no_chunks: bool,
    /// Whether the store is a folder of shards that are each read from their start.
    pub is_streamed: bool,
    /// Whether its reader gives rows only in order.
    pub cannot_seek: bool,
    pub store: Store,
    /// Whether the user's files have a codec that we do not know, so that `layout` lacks it.
    pub has_other_codec: bool,
    /// The library's options that make it the present layout, or a copy of that.
    pub options: Vec<(&'static str, String)>,
}

/// How a choice is tried.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    /// An index into the question's samples.
    pub sample: usize,
    /// The requests in a trial, or `None` for the few that the search makes.
    pub batches: Option<u64>,
    /// In training, the loaders. With `None`, loading alone is timed: in one process, with no step.
    pub workers: Option<u64>,
    /// The most rows in a request, for a reader that takes them one by one.
    pub single_rows: u64,
}

impl Attempt {
    pub(super) const PROBE: Self = Self { sample: 0, batches: None, workers: None, single_rows: SINGLE_ROWS };
}

/// A chunk or a shard as its flag takes it.
pub(super) fn in_words(question: &Question, shape: &[u64]) -> String {
    let is_rows = question.regions.is_none() && shape[1..] == *default_field(&question.fields).shape();
    match &question.dimensions[..] {
        _ if is_rows => shape[0].to_string(),
        [] => text::shape(shape),
        names => names.iter().zip(shape).map(|(name, side)| format!("{name}={side}")).join(","),
    }
}

impl Choice {
    pub(super) fn new(
        question: &Question,
        backend: &str,
        chunk: &Chunk,
        shard: &Shard,
        (codec, filter, loss): Coding,
    ) -> Result<Self> {
        let shapes = plan::fit_layout(chunk, shard, default_field(&question.fields), question.data.rows)?;
        let layout = Layout { codec, filter, ..shapes };
        Ok(Self {
            backend: backend.to_owned(),
            layout,
            loss,
            has_no_chunks: false,
            is_streamed: false,
            cannot_seek: false,
            store: Store::New,
            has_other_codec: false,
            options: Vec::new(),
        })
    }

    pub(super) fn coding(&self) -> Coding {
        (self.layout.codec, self.layout.filter, self.loss)
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.store != Store::New
    }

    /// Whether it makes one call for each row, so that a request of fewer rows has the same pace.
    pub(super) fn reads_singly(&self, question: &Question) -> bool {
        let is_own = question.lineup.own_dataset.as_ref() == Some(&self.backend);
        let is_scattered = [Workload::Shuffle, Workload::Train].contains(&question.goal.workload);
        self.store == Store::AsRead && is_scattered && (is_own || ["h5py", "files-py"].contains(&&*self.backend))
    }

    fn rows_in(&self, question: &Question, attempt: Attempt) -> u64 {
        if self.is_in_place() { question.data.rows } else { question.samples[attempt.sample] }
    }

    /// Whether elements are stored as they are.
    pub(super) fn is_plain(&self) -> bool {
        self.layout.is_plain() && !self.has_other_codec
    }

    /// The rows that a reader in order takes together.
    pub(super) fn rows_together(&self) -> u64 {
        if self.layout.contiguous { 1 } else { self.layout.chunk[0] }
    }

    /// The parameters of a trial of it, as they would be for the whole dataset.
    pub(super) fn whole(&self, question: &Question, trial: &Params) -> Params {
        let mut params = trial.clone();
        params.data.rows = question.data.rows;
        params.library.batch = question.params.library.batch;
        params.reading.batches = None;
        params.library.option.remove(SHARE);
        params.layout = self.layout.clone();
        params.data.shape = default_field(&question.fields).shape().to_vec();
        params.workload.extend(question.mix_parameter());
        params.reading.read_batch = question.request_rows(self.rows_together()).or(params.reading.read_batch);
        if let Some(step) = question.options.reading.workloads.train.step.first() {
            params.workload.insert("step".to_owned(), step.to_string().into());
        }
        params
    }

    pub(super) fn describe(&self, question: &Question) -> String {
        let chunk = (!self.has_no_chunks && !self.layout.contiguous)
            .then(|| format!("chunk {}", in_words(question, &self.layout.chunk)));
        let shard = self.layout.shard.as_ref().map(|shard| format!("shard {}", in_words(question, shard)));
        let codec = match self.layout.codec {
            _ if self.has_other_codec => "compressed".to_owned(),
            Codec::None => "uncompressed".to_owned(),
            codec => codec.to_string(),
        };
        let codec =
            if self.layout.filter == Filter::None { codec } else { format!("{codec} with {}", self.layout.filter) };
        self.layout
            .contiguous
            .then(|| CONTIGUOUS.to_owned())
            .into_iter()
            .chain(chunk)
            .chain(shard)
            .chain(self.loss.map(|method| method.to_string()))
            .chain([codec])
            .join(", ")
    }

    /// The parameters of a trial on a sample, but for those of the data.
    fn params(&self, question: &Question, attempt: Attempt) -> Params {
        let rows = self.rows_in(question, attempt);
        let is_part = rows < question.data.rows;
        let field = default_field(&question.fields);
        let mut params = Params { layout: self.layout.clone(), ..question.params.clone() };
        if self.is_streamed && is_part {
            // The sample needs enough shards to deal to the readers.
            let most = rows.div_ceil(question.fewest_shards());
            params.layout.shard =
                Some(field.shape_of(self.layout.shard.as_ref().map_or(most, |shard| shard[0].min(most))));
        }
        if question.goal.workload.reads() && self.layout.chunk[1..] != *field.shape() {
            // As in `convert`, no chunk or shard is written twice.
            params.library.batch = params.library.batch.next_multiple_of(params.layout.outer_shape()[0]);
        }
        params.library.option = question.options.layout.library_options(&self.backend).remove(0);
        if self.store == Store::AsRead {
            // The library finds the codec by itself, even one that we could not write.
            params.layout = Layout { codec: Codec::None, filter: Filter::None, ..params.layout };
            params.library.tuning = Tuning::Stock;
            params.library.option.clear();
        }
        params.library.option.extend(self.options.iter().map(|(key, value)| ((*key).to_owned(), value.clone())));
        let share = elements(&question.sample_shape(attempt.sample)) as f64
            / elements(&field.shape_of(question.data.rows)) as f64;
        if question.goal.reader == Language::Xarray && self.backend != RAW && !self.is_in_place() && share < 1.0 {
            params.library.option.insert(SHARE.to_owned(), format!("{share:.4}"));
        }
        // Where rows are so large that the sample holds too few requests, a request takes fewer, and its step less time.
        let reads_singly = self.reads_singly(question);
        let room = (rows / fewest_requests(&question.options, attempt.workers)).max(1);
        let room = if reads_singly { room.min(attempt.single_rows) } else { room };
        let asked = question.request_rows(self.rows_together());
        let too_many = asked.filter(|&asked| asked > room && (is_part || reads_singly));
        params.reading.read_batch = too_many.map(|_| room).or(params.reading.read_batch);
        if let Some(Step(step)) = question.options.reading.workloads.train.step.first() {
            let workers = attempt.workers.unwrap_or(0);
            params.reading.workers = workers as usize;
            params.library.threads =
                or(&question.options.layout.threads, plan::usual_threads(&question.options, workers))[0] as usize;
            let share =
                if attempt.workers.is_some() { too_many.map_or(1.0, |asked| room as f64 / asked as f64) } else { 0.0 };
            params.workload.insert("step".to_owned(), Step(step.mul_f64(share)).to_string().into());
            params.workload.extend(attempt.workers.is_none().then(|| ("loader".to_owned(), Loader::Own.name().into())));
        }
        if question.goal.workload.reads() && !question.goal.workload.traits().needs_all_rows {
            params.reading.batches = params.reading.batches.or_else(|| Some(self.batches(question, &params, attempt)));
        }
        params
    }

    pub(super) fn task(&self, question: &Question, planner: &mut Planner, attempt: Attempt) -> Result<Task> {
        let workload = question.goal.workload;
        let in_sample = |error: Error| match self.rows_in(question, attempt) {
            rows if rows < question.data.rows && workload != Workload::Train => error
                .about(format!("in a sample of {} rows, which grows with --budget and --memory", text::count(rows))),
            _ => error,
        };
        let own_files = question.own_files.as_ref().filter(|_| self.is_in_place());
        let variant = question.variant_of(self.loss);
        let samples = variant.map_or(&question.sample_data, |variant| &variant.samples);
        let sample = own_files.map_or(&samples[attempt.sample], |files| &files.stand_in);
        let mut options = question.options.clone();
        if let Some(regions) = question.regions.as_ref().filter(|_| workload == Workload::Mix) {
            options.reading.workloads.mix.weights = self.repeats(question, regions);
        }
        let task = planner.task_on_sample(&options, workload, &self.backend, sample, self.params(question, attempt));
        let task = task.map_err(in_sample)?;
        let in_place = own_files.map(|files| {
            // Some libraries cannot read in a loader's process once its parent has, so only the search checks values.
            let place = files.for_library(task.requests.as_deref(), question.data.rows, attempt.batches.is_none());
            let as_given = || InPlace { path: files.given.clone(), files: place.files.clone(), ..InPlace::default() };
            if task.backend.python_file().is_some() { as_given() } else { place }
        });
        let has_meaning = task.backend.is_xarray() && in_place.is_none();
        let meaning = variant.map_or(&question.meaning, |variant| &variant.meaning);
        let meaning =
            has_meaning.then(|| meaning.of_sample(&task.input.fields(), task.case.params.data.rows).to_json());
        Ok(Task { as_program: true, named: true, renewal: Renewal::Never, in_place, meaning, ..task })
    }

    /// How often a trial asks for each pattern in turn. The user's layout may be so slow for one that there is time for few turns.
    pub(super) fn repeats(&self, question: &Question, regions: &Regions) -> Vec<u64> {
        let times =
            self.counts(regions, &regions.shape).iter().map(|counts| self.guess(question).time(counts)).collect_vec();
        let slowest = times.iter().copied().fold(0.0, f64::max);
        let most = if self.is_in_place() { MOST_REPEATS } else { 1.0 };
        times.iter().map(|time| (slowest / time / MOST_REPEATS).clamp(1.0, most) as u64).collect()
    }

    /// Whether one model serves both.
    pub(super) fn costs_like(&self, other: &Self, question: &Question) -> bool {
        let is_sharded_alike = self.layout.shard.is_some() == other.layout.shard.is_some();
        self.coding() == other.coding() && (is_sharded_alike || question.bucket.is_none())
    }

    /// What a region costs, before it is measured.
    pub(super) fn guess(&self, question: &Question) -> Model {
        let model = question.guess(&self.backend, self.is_plain(), self.layout.shard.is_some());
        if self.options.iter().any(|(key, _)| *key == DASK.0) { model.under_dask() } else { model }
    }

    /// For each pattern, what a region touches in an array of `shape`.
    pub(super) fn counts(&self, regions: &Regions, shape: &[u64]) -> Vec<Counts> {
        let sides = if self.has_no_chunks { shape } else { &self.layout.chunk };
        let chunk = sides.iter().zip(shape).map(|(side, extent)| *side.min(extent)).collect_vec();
        let of_kind = |kind: &Kind| {
            let mut counts = kind.counts(&chunk);
            if self.is_plain() && chunk == shape {
                // Nothing reads all of such an array for a part of it.
                counts[2..4].fill(0.0);
            }
            counts
        };
        regions.kinds(shape).iter().map(of_kind).collect()
    }

    /// The requests in a trial: enough to show a steady pace, and no more than one pass.
    fn batches(&self, question: &Question, params: &Params, attempt: Attempt) -> u64 {
        let rows = self.rows_in(question, attempt);
        let workers = params.reading.workers.max(1) as u64;
        // The user's own layout may need many seconds for one request.
        let fewest = if self.is_in_place() && attempt.batches.is_none() { workers } else { 2 * workers };
        if let Some(regions) = &question.regions {
            let shape = if self.is_in_place() { &regions.shape } else { &regions.samples[attempt.sample] };
            let round: f64 = self.counts(regions, shape).iter().map(|counts| self.guess(question).time(counts)).sum();
            let kinds = regions.mix.len() as u64;
            let time = if question.bucket.is_some() { PROBE_TIME_ON_S3 } else { PROBE_TIME };
            let probes = (time / round) as u64 * kinds / params.reading.read_batch.unwrap_or(1);
            let turns = (attempt.batches.unwrap_or(probes).min(REQUESTS) / kinds).max(fewest);
            return turns * self.repeats(question, regions).iter().sum::<u64>();
        }
        let traits = question.goal.workload.traits();
        let usual = if traits.is_sequential { params.library.batch.max(self.rows_together()) } else { READ_BATCH };
        let size = params.reading.read_batch.unwrap_or(usual).min(rows);
        let most_probes = match &question.bucket {
            _ if self.is_in_place() => 2,
            // It makes one request at a time.
            Some(_) if self.backend == "h5py" => 2,
            Some(_) => MOST_PROBES / 2,
            None => MOST_PROBES,
        };
        let probes = (PROBE_SIZE / (size * question.row_size())).clamp(2, most_probes);
        let least = match question.options.reading.shuffle_buffer.first().unwrap_or(&USUAL_BUFFER) {
            _ if question.trains() => 4 * workers + if attempt.workers.is_some() { 4 } else { 0 },
            // The first request fills the buffer.
            buffer if traits.may_stream => (3 * buffer * workers).div_ceil(size),
            _ => fewest,
        };
        // A short last request would not show the pace of those that a longer pass goes on with.
        let pass = match rows / size {
            _ if traits.reads_tiles => 100,
            whole @ 2.. if rows < question.data.rows => whole,
            _ => rows.div_ceil(size),
        };
        // The last rows of a stream come out of its buffer for free, which in a long pass hardly counts.
        let ends_early = question.trains() && self.is_streamed && rows < question.data.rows;
        let most = if ends_early {
            (pass * 3 / 4).max(fewest_requests(&question.options, attempt.workers)).min(pass)
        } else {
            pass
        };
        attempt.batches.unwrap_or(probes).max(least).min(most).min(if question.trains() { 1000 } else { u64::MAX })
    }
}
