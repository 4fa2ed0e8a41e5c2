//! A backend and a layout for the whole dataset, and the task that tries it on a sample.

use itertools::Itertools;

use super::cost::{Kind, Model};
use super::question::Question;
use super::question::fewest_requests;
use super::regions::{REQUESTS, Regions};
use crate::backend::Layout;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::data::{Codec, Filter, default_field};
use crate::model::{CONTIGUOUS, Params};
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
    /// For the whole dataset.
    pub layout: Layout,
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
        let shapes = plan::fit_layout(chunk, shard, default_field(&question.fields), question.data.rows)?;
        let layout = Layout { codec, filter, ..shapes };
        Ok(Self { backend: backend.to_owned(), layout, has_no_chunks: false, is_streamed: false, options: Vec::new() })
    }

    pub(super) fn coding(&self) -> Coding {
        (self.layout.codec, self.layout.filter)
    }

    /// Whether elements are stored as they are.
    pub(super) fn is_plain(&self) -> bool {
        self.layout.is_plain()
    }

    /// The rows that a reader in order takes together.
    pub(super) fn rows_together(&self) -> u64 {
        if self.layout.contiguous { 1 } else { self.layout.chunk[0] }
    }

    /// The parameters of a trial of it, as they would be for the whole dataset.
    pub(super) fn whole(&self, question: &Question, trial: &Params) -> Params {
        let mut params = trial.clone();
        params.data.rows = question.data.rows;
        params.library.batch = question.options.layout.batch[0];
        params.reading.batches = None;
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
        let codec =
            if self.layout.codec == Codec::None { "uncompressed".to_owned() } else { self.layout.codec.to_string() };
        let codec =
            if self.layout.filter == Filter::None { codec } else { format!("{codec} with {}", self.layout.filter) };
        self.layout
            .contiguous
            .then(|| CONTIGUOUS.to_owned())
            .into_iter()
            .chain(chunk)
            .chain(shard)
            .chain([codec])
            .join(", ")
    }

    pub(super) fn task(&self, question: &Question, planner: &mut Planner, attempt: Attempt) -> Result<Task> {
        let mut options = question.options.clone();
        let rows = question.samples[attempt.sample];
        let field = default_field(&question.fields);
        let mut layout = self.layout.clone();
        if self.is_streamed && rows < question.data.rows {
            // The sample needs enough shards to deal to the readers.
            let most = rows.div_ceil(question.fewest_shards());
            layout.shard = Some(field.shape_of(layout.shard.map_or(most, |shard| shard[0].min(most))));
        }
        if question.goal.workload.reads() && layout.chunk[1..] != *field.shape() {
            // As in `convert`, no chunk or shard is written twice.
            options.layout.batch[0] = options.layout.batch[0].next_multiple_of(layout.outer_shape()[0]);
        }
        for (key, value) in &self.options {
            let option =
                LibraryOption { backend: self.backend.clone(), key: (*key).to_owned(), values: vec![value.clone()] };
            options.layout.option.retain(|given| given.key != option.key);
            options.layout.option.push(option);
        }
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
        let task = planner.task(&options, &self.backend, &layout).map_err(in_sample)?;
        Ok(Task { as_program: true, renewal: Renewal::Never, ..task })
    }

    /// For each pattern, a guess at the nanoseconds of a region in an array of `shape`.
    pub(super) fn guess_times(&self, question: &Question, regions: &Regions, shape: &[u64]) -> Vec<f64> {
        let sides = if self.has_no_chunks { shape } else { &self.layout.chunk };
        let chunk = sides.iter().zip(shape).map(|(side, extent)| *side.min(extent)).collect_vec();
        let (model, is_one_piece) =
            (Model::guess(question.goal.cache, self.is_plain()), self.is_plain() && chunk == shape);
        let time = |kind: &Kind| {
            let mut counts = kind.counts(&chunk);
            if is_one_piece {
                // Nothing reads all of such an array for a part of it.
                counts[2..4].fill(0.0);
            }
            model.time(&counts)
        };
        regions.kinds(shape).iter().map(time).collect()
    }

    /// For each pattern, how many times dearer a region is in the whole array than in the `sample`.
    pub(super) fn region_growth(&self, question: &Question, regions: &Regions, sample: &Params) -> Vec<f64> {
        let shape = [&[sample.data.rows][..], &sample.data.shape].concat();
        let (whole, part) =
            (self.guess_times(question, regions, &regions.shape), self.guess_times(question, regions, &shape));
        whole.iter().zip(part).map(|(whole, part)| whole / part).collect()
    }

    /// The requests in a trial: enough to show a steady pace, and no more than one pass.
    fn batches(&self, question: &Question, options: &Options, attempt: Attempt) -> u64 {
        let rows = question.samples[attempt.sample];
        if let Some(regions) = &question.regions {
            let round: f64 = self.guess_times(question, regions, &regions.samples[attempt.sample]).iter().sum();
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
