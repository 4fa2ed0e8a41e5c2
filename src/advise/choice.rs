//! A backend and a layout for the whole dataset, and the task that tries it on a sample.

use itertools::Itertools;

use super::Question;
use super::question::fewest_requests;
use super::regions::REQUESTS;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::{Shape, or};
use crate::data::{Codec, Filter, default_field};
use crate::model::{CONTIGUOUS, LayoutParams, Params};
use crate::plan::{self, Chunk, LibraryOption, Options, Planner, Shard};
use crate::runner::{Renewal, Task};
use crate::workload::train::{Loader, Step};
use crate::workload::{READ_BATCH, USUAL_BUFFER, Workload};

/// The search's trials take about this many bytes, in at most [`MOST_PROBES`] requests.
const PROBE_SIZE: u64 = 4 << 20;
const MOST_PROBES: u64 = 8;
/// A trial of regions in the search takes about this many nanoseconds.
const PROBE_TIME: f64 = 3e7;

pub(super) type Coding = (Codec, Filter);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choice {
    pub backend: String,
    /// Full shapes, capped at the whole dataset's.
    pub chunk: Vec<u64>,
    pub shard: Option<Vec<u64>>,
    pub codec: Codec,
    pub filter: Filter,
    pub is_contiguous: bool,
    pub has_no_chunks: bool,
    /// Whether the store is a folder of shards that are each read from their start.
    pub is_streamed: bool,
    /// The library's options that make it the present layout.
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
}

impl Attempt {
    pub(super) const PROBE: Self = Self { sample: 0, batches: None, workers: None };
}

/// A chunk or a shard as its flag takes it.
pub(super) fn in_words(question: &Question, shape: &[u64]) -> String {
    let is_rows = question.regions.is_none() && shape[1..] == *default_field(&question.fields).shape();
    if is_rows { shape[0].to_string() } else { text::shape(shape) }
}

impl Choice {
    pub(super) fn new(
        question: &Question,
        backend: &str,
        chunk: &Chunk,
        shard: &Shard,
        (codec, filter): Coding,
    ) -> Result<Self> {
        let mut options = question.options.clone();
        (options.layout.chunk, options.layout.shard) = (vec![chunk.clone()], vec![shard.clone()]);
        let LayoutParams { chunk, shard, contiguous: is_contiguous, .. } =
            plan::single_layout(&options, &question.fields, question.data.rows, question.row_size())?.layout;
        let (backend, (has_no_chunks, is_streamed, options)) = (backend.to_owned(), Default::default());
        Ok(Self { backend, chunk, shard, codec, filter, is_contiguous, has_no_chunks, is_streamed, options })
    }

    pub(super) fn coding(&self) -> Coding {
        (self.codec, self.filter)
    }

    /// Whether elements are stored as they are.
    pub(super) fn is_plain(&self) -> bool {
        self.coding() == (Codec::None, Filter::None)
    }

    /// The rows that a reader in order takes together.
    pub(super) fn rows_together(&self) -> u64 {
        if self.is_contiguous { 1 } else { self.chunk[0] }
    }

    /// The parameters of a trial of it, as they would be for the whole dataset.
    pub(super) fn whole(&self, question: &Question, trial: &Params) -> Params {
        let mut params = trial.clone();
        (params.data.rows, params.layout.batch, params.reading.batches) =
            (question.data.rows, question.options.layout.batch[0], None);
        (params.layout.chunk, params.layout.shard) = (self.chunk.clone(), self.shard.clone());
        params.data.shape = default_field(&question.fields).shape().to_vec();
        params.workload.extend(question.mix_parameter());
        params.reading.read_batch = question.request_rows(self.rows_together()).or(params.reading.read_batch);
        if let Some(step) = question.options.reading.workloads.train.step.first() {
            params.workload.insert("step".to_owned(), step.to_string().into());
        }
        params
    }

    pub(super) fn describe(&self, question: &Question) -> String {
        let chunk =
            (!self.has_no_chunks && !self.is_contiguous).then(|| format!("chunk {}", in_words(question, &self.chunk)));
        let shard = self.shard.as_ref().map(|shard| format!("shard {}", in_words(question, shard)));
        let codec = if self.codec == Codec::None { "uncompressed".to_owned() } else { self.codec.to_string() };
        let codec = if self.filter == Filter::None { codec } else { format!("{codec} with {}", self.filter) };
        self.is_contiguous
            .then(|| CONTIGUOUS.to_owned())
            .into_iter()
            .chain(chunk)
            .chain(shard)
            .chain([codec])
            .join(", ")
    }

    pub(super) fn task(&self, question: &Question, planner: &mut Planner, attempt: Attempt) -> Result<Task> {
        let mut options = Options { backend: vec![self.backend.clone()], ..question.options.clone() };
        let rows = question.samples[attempt.sample];
        let mut shard = self.shard.clone();
        if self.is_streamed && rows < question.data.rows {
            // The sample needs enough shards to deal to the readers.
            let most = rows.div_ceil(super::space::fewest_shards(question));
            shard = Some(default_field(&question.fields).shape_of(shard.map_or(most, |shard| shard[0].min(most))));
        }
        let layout = &mut options.layout;
        if question.goal.workload.reads() && self.chunk[1..] != *default_field(&question.fields).shape() {
            // As in `convert`, no chunk or shard is written twice.
            layout.batch[0] = layout.batch[0].next_multiple_of(shard.as_ref().unwrap_or(&self.chunk)[0]);
        }
        let chunk = Chunk((!self.is_contiguous).then(|| Shape(self.chunk.clone())));
        (layout.chunk, layout.shard) = (vec![chunk], vec![Shard(shard.map(Shape))]);
        (layout.codec, layout.filter) = (vec![self.codec], vec![self.filter]);
        layout
            .option
            .retain(|option| option.backend == self.backend && self.options.iter().all(|(key, _)| option.key != *key));
        let option = |(key, value): &(&str, String)| LibraryOption {
            backend: self.backend.clone(),
            key: (*key).to_owned(),
            values: vec![value.clone()],
        };
        layout.option.extend(self.options.iter().map(option));
        options.data.rows = vec![rows];
        question.regions.iter().for_each(|regions| regions.pin(&mut options, attempt.sample));
        if question.trains() {
            options.reading.workers = vec![attempt.workers.unwrap_or(0)];
            let train = &mut options.reading.workloads.train;
            if attempt.workers.is_none() && !train.step.is_empty() {
                (train.step, train.loader) = (vec![Step(std::time::Duration::ZERO)], vec![Loader::Own]);
            }
        }
        // Where rows are so large that the sample holds too few requests, a request takes fewer, and its step less time.
        let room = (rows / fewest_requests(&options, attempt.workers)).max(1);
        if let Some(asked) =
            question.request_rows(self.rows_together()).filter(|&asked| asked > room && rows < question.data.rows)
        {
            options.reading.read_batch = vec![room];
            for Step(time) in &mut options.reading.workloads.train.step {
                *time = time.mul_f64(room as f64 / asked as f64);
            }
        }
        let traits = question.goal.workload.traits();
        if question.goal.workload.reads() && options.reading.batches.is_empty() && !traits.needs_all_rows {
            options.reading.batches = vec![self.batches(question, &options, attempt)];
        }
        let in_sample = |error: Error| match rows {
            rows if rows < question.data.rows && question.goal.workload != Workload::Train => error
                .about(format!("in a sample of {} rows, which grows with --budget and --memory", text::count(rows))),
            _ => error,
        };
        Ok(Task { as_program: true, renewal: Renewal::Never, ..planner.tasks(&options).map_err(in_sample)?.remove(0) })
    }

    /// The requests in a trial: enough to show a steady pace, and no more than one pass.
    fn batches(&self, question: &Question, options: &Options, attempt: Attempt) -> u64 {
        let rows = question.samples[attempt.sample];
        if let Some(regions) = &question.regions {
            let round: f64 = regions.guess(question, self, &regions.samples[attempt.sample]).iter().sum();
            let (kinds, size) = (regions.mix.len() as u64, or(&options.reading.read_batch, 1)[0]);
            let probes = (PROBE_TIME / round) as u64 * kinds / size;
            return attempt.batches.unwrap_or(probes).min(REQUESTS).max(2 * kinds * or(&options.reading.workers, 1)[0]);
        }
        let (traits, workers) =
            (question.goal.workload.traits(), options.reading.workers.first().map_or(1, |&n| n.max(1)));
        let usual = if traits.is_sequential { options.layout.batch[0].max(self.rows_together()) } else { READ_BATCH };
        let size = options.reading.read_batch.first().copied().unwrap_or(usual).min(rows);
        let probes = (PROBE_SIZE / (size * question.row_size())).clamp(2, MOST_PROBES);
        let least = match options.reading.shuffle_buffer.first().unwrap_or(&USUAL_BUFFER) {
            _ if question.trains() => 4 * workers + if attempt.workers.is_some() { 4 } else { 0 },
            // The first request fills the buffer.
            buffer if traits.may_stream => (3 * buffer * workers).div_ceil(size),
            _ => 2 * workers,
        };
        // A short last request would not show the pace of those that a longer pass goes on with.
        let pass = match rows / size {
            _ if traits.reads_tiles => 100,
            whole @ 2.. if rows < question.data.rows => whole,
            _ => rows.div_ceil(size),
        };
        // The last rows of a stream come out of its buffer for free, which in a long pass hardly counts.
        let ends_early = question.trains() && self.is_streamed && rows < question.data.rows;
        let most =
            if ends_early { (pass * 3 / 4).max(fewest_requests(options, attempt.workers)).min(pass) } else { pass };
        attempt.batches.unwrap_or(probes).max(least).min(most).min(if question.trains() { 1000 } else { u64::MAX })
    }
}
