//! What is asked: the dataset and the goal.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::bucket::Bucket;
use super::cost::Model;
use super::lineup::{self, Lineup};
use super::own_files::{self, DropIn, OwnFiles};
use super::regions::Regions;
use crate::base::console::say;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::base::values::or;
use crate::data::{Bound, Errors, Field, Meaning, Method, Packing, default_field};
use crate::formats::{Backend, Registry};
use crate::measure::store;
use crate::model::advice::{Described, Goal, Language};
use crate::model::{CacheState, Params};
use crate::plan::{self, Options, Planner, Sample};
use crate::source::{Present, RowStream};
use crate::storage::stand_in_folder;
use crate::sys::machine;
use crate::workload::train::{Loader, Step};
use crate::workload::{READ_BATCH, Workload};

/// What the user said matters, beside the options that the verbs share.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wishes<'a> {
    pub reader: Option<Language>,
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
    pub write_weight: f64,
    pub bounds: &'a [Bound],
}

/// The work that the figures are for.
pub(super) struct Pass {
    /// Its rows, windows or regions, and the word for those.
    pub count: u64,
    pub unit: &'static str,
    pub words: String,
}

/// The data under one method.
pub(super) struct Variant {
    pub method: Method,
    /// As `convert` takes them.
    pub bounds: Vec<Bound>,
    pub samples: Vec<Sample>,
    pub meaning: Meaning,
    pub errors: Vec<Errors>,
    /// The factor on a store's size for the fields that have no bound and are in no sample.
    pub growth: f64,
}

pub(crate) struct Question {
    /// The options as given, with the workload, the batch and the cache settled. Their lists narrow the search.
    pub(super) options: Options,
    pub(super) goal: Goal,
    /// The parameters that the trials of all layouts share.
    pub(super) params: Params,
    pub(super) lineup: Lineup,
    pub(super) data: Described,
    pub(super) fields: Vec<Field>,
    pub(super) meaning: Meaning,
    /// Those of the first field, if they have names.
    pub(super) dimensions: Vec<String>,
    /// Whether it is measured in a packed form, which `convert` would unpack to another dtype for most formats.
    pub(super) is_packed: bool,
    /// For slices, series and crops.
    pub(super) regions: Option<Regions>,
    pub(super) pass: Pass,
    /// The rows of each sample, rising.
    pub(super) samples: Vec<u64>,
    pub(super) sample_data: Vec<Sample>,
    /// The share of the rows, from the first on, that the samples are drawn from.
    pub(super) reached: f64,
    /// About the seconds that reading all of the data takes us.
    pub(super) read_seconds: f64,
    pub(super) present: Option<Present>,
    pub(super) own_files: Option<OwnFiles>,
    pub(super) drop_in: Option<DropIn>,
    /// The machine's memory, if the data exceeds it and `--cache` was not given.
    pub(super) exceeds: Option<u64>,
    /// In training, the numbers of loaders to choose from, rising.
    pub(super) workers: Vec<u64>,
    pub(super) bucket: Option<Bucket>,
    /// Whether the data goes from a disk to a bucket, or back, so that even its present layout needs a copy.
    pub(super) moves: bool,
    /// Those of `--max-error`, and the data under each method that keeps them.
    pub(super) bounds: Vec<Bound>,
    pub(super) variants: Vec<Variant>,
}

/// The one workload that the options ask about. Several kinds of region make a mix, with or without `--mix`.
pub(crate) fn workload_of(given: &Options) -> Workload {
    let reading = &given.reading;
    let train = &reading.workloads.train;
    let usual = match () {
        () if !(train.step.is_empty() && train.transform.is_empty() && train.loader.is_empty()) => Workload::Train,
        () if !reading.workloads.crops.crop.is_empty() => Workload::Crops,
        () => Workload::Shuffle,
    };
    let all = or(&given.workload, usual);
    let are_boxes = all.iter().all(|workload| workload.traits().reads_boxes);
    let are_several =
        [all.len(), reading.axis.len(), reading.workloads.crops.crop.len()].iter().any(|&count| count > 1);
    if are_boxes && are_several || !reading.workloads.mix.weights.is_empty() { Workload::Mix } else { all[0] }
}

/// The options with the workload, and all that training needs.
fn with_defaults(registry: &Registry, given: &Options, lineup: &Lineup, dimensions: &[String]) -> Options {
    let mut options = Options { backend: lineup.backends.clone(), ..given.clone() };
    let says_rows = !(given.reading.read_batch.is_empty() && given.reading.read_fields.is_empty());
    if given.workload.is_empty() {
        options.workload = match workload_of(given) {
            Workload::Shuffle if lineup.reader == Language::Xarray && dimensions.len() > 1 && !says_rows => {
                vec![Workload::Slices, Workload::Series]
            }
            Workload::Mix if !given.reading.workloads.crops.crop.is_empty() => vec![Workload::Crops],
            Workload::Mix => vec![Workload::Slices, Workload::Series],
            usual => vec![usual],
        };
    }
    if options.workload == [Workload::Train] {
        let train = &mut options.reading.workloads.train;
        train.step = or(&train.step, Step(Duration::ZERO));
        let asked = lineup.own_dataset.as_ref().or(lineup.backends.first());
        if train.loader.is_empty()
            && lineup.reader == Language::Python
            && asked.is_some_and(|backend| lineup::has_packages(registry, given, backend, &[&["torch"]]))
        {
            train.loader = vec![Loader::Torch];
        }
    }
    options
}

impl Pass {
    fn of(goal: &Goal, regions: Option<&Regions>, rows: u64) -> Self {
        let unit = goal.workload.traits().unit;
        let count = regions.map_or(rows, |regions| regions.count);
        let words = match goal.workload {
            _ if regions.is_some() => format!("opening it and reading {} {unit}", text::count(count)),
            Workload::Write => "writing the dataset".to_owned(),
            Workload::Append => "appending the dataset".to_owned(),
            Workload::Train => "an epoch".to_owned(),
            _ => "a pass over the dataset".to_owned(),
        };
        Self { count, unit, words }
    }
}

fn name_of(options: &Options, workload: Workload) -> String {
    let name = |given: &String| {
        let path = std::path::absolute(given).unwrap_or_default();
        path.file_name().map_or_else(|| given.clone(), |name| Path::new(name).display().to_string())
    };
    match &options.data.given()[..] {
        [] => workload.traits().generator.to_string(),
        [only] => name(only),
        [first, second] => format!("{} and {}", name(first), name(second)),
        [first, rest @ ..] => format!("{} and {} more", name(first), rest.len()),
    }
}

/// The rows in a request, for a workload whose requests are of any rows. A scan's default also follows the chunk.
pub(super) fn request_rows(options: &Options) -> Option<u64> {
    let traits = options.workload[0].traits();
    let usual = if traits.is_sequential { options.layout.batch[0] } else { READ_BATCH };
    (options.workload[0].reads() && traits.takes_read_batch && !traits.reads_tiles && !traits.reads_boxes)
        .then(|| or(&options.reading.read_batch, usual)[0])
}

/// The fewest whole requests with which a trial shows a pace. `loaders` is their number in training.
pub(super) fn fewest_requests(options: &Options, loaders: Option<u64>) -> u64 {
    match options.workload[0] {
        Workload::Train => 2 * loaders.unwrap_or(0) + 2,
        _ => or(&options.reading.workers, 1)[0].max(2),
    }
}

/// Measures cold where the data exceeds the memory and nothing else was asked for, and then returns that memory.
fn settle_cache(options: &mut Options, goal: &mut Goal, bytes: u64) -> Result<Option<u64>> {
    let is_local_read = goal.workload.reads() && !options.running.storage()?.is_s3();
    let exceeds =
        machine::memory_bytes().filter(|&memory| is_local_read && options.reading.cache.is_empty() && bytes > memory);
    if exceeds.is_some() && store::can_prove_cold(&options.running.dir()) {
        options.reading.cache = vec![CacheState::Cold];
    }
    goal.cache = Some(or(&options.reading.cache, CacheState::Warm)[0]).filter(|_| is_local_read);
    Ok(exceeds)
}

/// In training, the numbers of loaders to choose from, rising.
fn loaders(options: &Options, goal: &Goal) -> Vec<u64> {
    // Loaders that wait for a disk need no core meanwhile.
    let cores = machine::cores() as u64 * if goal.cache == Some(CacheState::Warm) { 1 } else { 2 };
    match &options.reading.workers[..] {
        [] => [0, 1, 2, 4, 8, 16, 32].into_iter().filter(|&workers| workers <= cores).collect(),
        given => given.iter().copied().sorted().collect(),
    }
}

impl Question {
    /// The question without its samples, and the data to draw those from.
    pub(super) fn open(registry: &Registry, given: &Options, wishes: Wishes) -> Result<(Self, RowStream)> {
        let Wishes { reader, max_size, max_files, write_weight, bounds } = wishes;
        let asked = Options { workload: or(&given.workload, workload_of(given)), ..given.clone() };
        let mut source = plan::open_rows(&asked, given.request()?)?;
        let lineup = Lineup::new(registry, &asked, reader, &source)?;
        let dimensions = lineup::dimensions(&source);
        let options = with_defaults(registry, given, &lineup, &dimensions);
        let mut options = options.in_numbers(source.fields(), source.rows(), &source.meaning())?;
        let workload = workload_of(&options);
        let mut goal = Goal { workload, reader: lineup.reader, cache: None, max_size, max_files, write_weight };

        let changes_dtype =
            |(field, packing): &(usize, Packing)| source.fields()[*field].dtype() != Some(packing.dtype);
        let is_packed = source.meaning().packings(source.fields()).iter().any(changes_dtype);
        let has_attributes = options.backend.iter().any(|name| registry.get(name).is_ok_and(Backend::keeps_packing));
        if let Some(bound) = bounds.first().filter(|_| !has_attributes) {
            return Err(bound.refusal("only Zarr and HDF5 can record a bound, and --backend names neither"));
        }
        let is_unpacked = is_packed && !has_attributes;
        if is_unpacked {
            source.unpack().iter().for_each(|note| say!("{note}"));
        }
        let fields = source.fields().to_vec();
        let rows = source.rows();
        let row_size = source.row_size()?;
        let bytes = rows.saturating_mul(row_size);
        options.layout.batch =
            vec![plan::single_layout(&given.without_layout(), &fields, rows, row_size)?.library.batch];
        let exceeds = settle_cache(&mut options, &mut goal, bytes)?;
        let regions = workload.traits().reads_boxes;
        let regions =
            regions.then(|| Regions::new(&mut options, workload, default_field(&fields), rows)).transpose()?;
        let params = Planner::shared_params(&options, workload, &fields, rows)?;

        let is_object = given.data.given().iter().any(|path| stand_in_folder(Path::new(path)).is_some());
        let whole = own_files::whole_input(given)?.filter(|_| !is_object);
        let present = match &whole {
            Some(whole) if lineup.reader == Language::Xarray => own_files::for_xarray(whole, &fields),
            _ => source.present().filter(|_| !is_unpacked && !is_object && lineup.reader != Language::Xarray).cloned(),
        };
        let drop_in =
            whole.zip(present.as_ref()).and_then(|(whole, present)| DropIn::of(&whole, present, given, bytes));
        let is_sorted = workload == Workload::ApproxShuffle && source.is_sorted_by_class();
        let present = present.map(|mut present| {
            if is_sorted {
                present.layout.obstacle =
                    Some("its rows are sorted by class, which a shuffle buffer cannot undo".to_owned());
            }
            // Only a copy shows what writing it takes.
            present.place.take_if(|_| is_sorted || write_weight > 0.0);
            present
        });
        let bucket = Bucket::of(&options)?;
        let moves = options.running.reads_bucket != bucket.is_some();
        // A figure from another server would say nothing of the layout.
        let is_beside_stores = !moves && bucket.as_ref().is_none_or(|bucket| bucket.is_real);
        let own_files = match &mut source {
            RowStream::Files(files) if !is_object && is_beside_stores => {
                OwnFiles::new(files, present.as_ref(), &lineup, &options, workload)?
            }
            _ => None,
        };
        if lineup.own_dataset.is_some() && own_files.is_none() {
            return Err(Error::invalid("a Dataset with no write is timed on your files; name them with --data"));
        }
        let data = Described {
            name: name_of(given, workload),
            rows,
            fields: fields.iter().map(Field::to_string).collect(),
            bytes,
            first_rows_only: !given.data.rows.is_empty() && matches!(source, RowStream::Files(_)),
            is_object,
        };
        let question = Self {
            params,
            workers: loaders(&options, &goal),
            pass: Pass::of(&goal, regions.as_ref(), rows),
            options,
            goal,
            lineup,
            data,
            fields,
            meaning: source.meaning(),
            dimensions,
            is_packed: is_packed && !is_unpacked,
            regions,
            samples: Vec::new(),
            sample_data: Vec::new(),
            reached: 1.0,
            read_seconds: 0.0,
            present,
            own_files,
            drop_in,
            exceeds,
            bucket,
            moves,
            bounds: bounds.to_vec(),
            variants: Vec::new(),
        };
        question.check_bounds()?;
        Ok((question, source))
    }

    /// What a region costs a backend, before it is measured.
    pub(super) fn guess(&self, backend: &str, is_plain: bool, is_sharded: bool) -> Model {
        let on_disk = || Model::guess(self.goal.cache, self.goal.reader, is_plain);
        self.bucket
            .as_ref()
            .map_or_else(on_disk, |bucket| bucket.guess(backend, self.goal.reader, is_plain, is_sharded))
    }

    /// What a store of this backend is like, if it is a copy of the user's files.
    pub(super) fn drop_in_of(&self, backend: &Backend) -> Option<&DropIn> {
        self.drop_in.as_ref().filter(|copy| backend.format().is_some_and(|format| format.name() == copy.format))
    }

    /// The value of the `mix` parameter as the user weighted it.
    pub(super) fn mix_parameter(&self) -> Option<(String, Value)> {
        let regions = self.regions.as_ref().filter(|_| self.goal.workload == Workload::Mix)?;
        Some(("mix".to_owned(), regions.name.clone().into()))
    }

    /// The dataset as a multiple of the sample that a trial with these parameters ran on.
    pub(super) fn extrapolation(&self, sample: &Params) -> f64 {
        let row = default_field(&self.fields).elements() as f64 / sample.data.shape.iter().product::<u64>() as f64;
        self.data.rows as f64 / sample.data.rows as f64 * row
    }

    /// Whether no uncompressed store keeps within `--max-size`.
    pub(super) fn must_shrink(&self) -> bool {
        self.goal.max_size.is_some_and(|most| self.data.bytes > most)
    }

    /// Whether the user has asked for a small store, so that slower codecs and filters are worth a try.
    pub(super) fn minds_size(&self) -> bool {
        self.goal.max_size.is_some() || !self.bounds.is_empty()
    }

    pub(super) fn row_size(&self) -> u64 {
        (self.data.bytes / self.data.rows).max(1)
    }

    /// In training, the accelerator's nanoseconds for one batch.
    pub(super) fn step(&self) -> Option<f64> {
        self.options.reading.workloads.train.step.first().filter(|_| self.trains()).map(|step| step.0.as_nanos() as f64)
    }

    /// As the user's program will make them, in a layout with chunks of `chunk` rows.
    pub(super) fn request_rows(&self, chunk: u64) -> Option<u64> {
        let follows_chunk = self.goal.workload.traits().is_sequential && self.options.reading.read_batch.is_empty();
        request_rows(&self.options).map(|rows| rows.max(if follows_chunk { chunk } else { 1 }).min(self.data.rows))
    }

    /// The bytes in an element of the array that regions are read from.
    pub(super) fn element(&self) -> u64 {
        default_field(&self.fields).dtype().map_or(1, |dtype| dtype.size() as u64)
    }

    /// The fewest shards with which a stream mixes its rows and keeps its readers busy.
    pub(super) fn fewest_shards(&self) -> u64 {
        let workers = if self.trains() { &self.workers } else { &self.options.reading.workers };
        workers.iter().max().map_or(8, |workers| (2 * workers).max(8))
    }

    /// With `--trials`, the advice may be ready before its budget is spent.
    pub(super) fn most_trials(&self) -> usize {
        self.options.running.trials.map_or(usize::MAX, |trials| trials as usize)
    }

    pub(super) fn uses_torch(&self) -> bool {
        self.options.reading.workloads.train.loader == [Loader::Torch]
    }

    pub(super) fn trains(&self) -> bool {
        self.goal.workload == Workload::Train
    }
}
