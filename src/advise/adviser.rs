//! The state of one advice, and the plan of what its search may try.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rayon::prelude::*;

use super::choice::{Attempt, Choice, PLAIN, Store};
use super::lineup;
use super::offer::{self, Refusal, Untried};
use super::question::{Pass, Question};
use super::space::SearchSpace;
use crate::backend::RAW;
use crate::base::error::{Error, Result};
use crate::base::values::Sides;
use crate::base::{console, text};
use crate::data::{Requests, Selection};
use crate::formats::Registry;
use crate::formats::foreign::StoredLayout;
use crate::model::advice::Language;
use crate::plan::{Chunk, Planner, Shard};
use crate::runner::{Runner, Task};
use crate::sys::clock;
use crate::workload::Workload;

/// Where reading takes less than this share of the loading, no format can gain enough.
const MATTERS: f64 = 0.2;
/// The library that most people read a format with, where it has several.
const USUAL_FOR_ZARR: &str = "zarr-python";

/// The layouts that the search may try, and the backends that can have none.
pub(crate) struct Plan {
    pub(super) present: Vec<Untried>,
    pub(super) spaces: Vec<SearchSpace>,
    pub(super) refusals: Vec<Refusal>,
}

impl Plan {
    pub(crate) fn tasks(self) -> Vec<Task> {
        let untried = self.present.into_iter().chain(self.spaces.into_iter().flat_map(|space| space.untried));
        let tasks = untried.map(|untried| untried.task).chain(self.refusals.into_iter().map(|refusal| refusal.task));
        tasks.unique_by(|task| task.case.id.clone()).collect()
    }
}

pub(crate) struct Adviser<'a> {
    pub(super) registry: &'a Registry,
    pub(super) planner: Planner<'a>,
    pub(super) runner: &'a Runner<'a>,
    pub(super) question: Question,
    pub(super) start: Instant,
    pub(super) budget: Duration,
    /// The layout that the data has now, through each library that reads it, and whether the options let that win.
    pub(super) present: Vec<(Choice, bool)>,
    /// Why the present layout cannot be measured.
    pub(super) obstacle: Option<String>,
    /// In training with a transform, the share of the loading time in which the present layout is read.
    pub(super) reading_share: Option<f64>,
    /// Whether the search had layouts left when its time was up.
    pub(super) was_cut_short: bool,
}

impl<'a> Adviser<'a> {
    pub(crate) fn new(
        registry: &'a Registry,
        runner: &'a Runner<'a>,
        question: Question,
        (start, budget): (Instant, Duration),
    ) -> Self {
        let (present, obstacle, reading_share, was_cut_short) = Default::default();
        let planner = Planner::new(registry);
        Self { registry, planner, runner, question, start, budget, present, obstacle, reading_share, was_cut_short }
    }

    pub(super) fn at(&self, share: f64) -> Instant {
        self.start + self.budget.mul_f64(share)
    }

    /// The time limit of a case after the search: the rest of the budget, or enough to start.
    pub(super) fn last_timeout(&self) -> Duration {
        self.at(1.0).saturating_duration_since(clock::now()).max(Duration::from_secs(10))
    }

    pub(super) fn is_present(&self, choice: &Choice) -> bool {
        self.present.iter().any(|(present, _)| present == choice)
    }

    /// Whether it needs no conversion.
    pub(super) fn stays(&self, choice: &Choice) -> bool {
        self.is_present(choice) && !self.question.moves
    }

    pub(super) fn may_win(&self, choice: &Choice) -> bool {
        self.present.iter().all(|(present, may_win)| present != choice || *may_win)
    }

    pub(super) fn storage_matters(&self) -> bool {
        self.reading_share.is_none_or(|share| share >= MATTERS)
    }

    /// The reader's backends for a built-in format, the usual one first.
    pub(super) fn readers_of(&self, format: &str) -> Vec<String> {
        let readers = lineup::of_reader(self.registry, self.question.goal.reader).into_iter();
        let readers = readers.filter(|backend| backend.format().is_some_and(|own| own.name() == format));
        readers.map(|backend| backend.name().to_owned()).sorted_by_key(|name| name != USUAL_FOR_ZARR).collect()
    }

    /// Each way in which the present layout is timed, with the one that stands for what the user has first.
    fn present_readers(&self) -> Vec<(String, Store)> {
        let question = &self.question;
        let own = question.lineup.own_dataset.clone().map(|backend| (backend, Store::AsRead));
        let readers =
            question.present.as_ref().map(|present| self.readers_of(present.layout.format)).unwrap_or_default();
        if question.own_files.as_ref().is_none_or(|files| files.place.is_none()) {
            let readers = readers.into_iter().filter(|_| self.obstacle.is_none() && own.is_none());
            return own.iter().cloned().chain(readers.map(|backend| (backend, Store::New))).collect();
        }
        let usual = readers.first().map(|backend| (backend.clone(), Store::AsRead));
        // xarray has settings to tune only on S3, and for a folder of images the best are the usual ones.
        let has_settings = |backend: &String| {
            question.bucket.is_some() || question.goal.reader == Language::Python && backend != "files-py"
        };
        let tuned = readers.into_iter().filter(has_settings).filter(|_| self.obstacle.is_none());
        own.into_iter().chain(usual).chain(tuned.map(|backend| (backend, Store::InPlace))).collect()
    }

    fn probe_present(&mut self, backend: &str, store: Store) -> Result<(Choice, Task)> {
        let question = &self.question;
        let is_own = question.lineup.own_dataset.as_deref() == Some(backend);
        let layout = question.present.as_ref().filter(|_| !is_own).map(|present| present.layout.clone());
        let layout = layout.unwrap_or_else(|| StoredLayout::plain(RAW));
        let sides = layout.chunk.unwrap_or_else(|| question.options.layout.batch.clone());
        let chunk = Chunk((!layout.is_contiguous).then_some(Sides::Numbers(sides)));
        let choice =
            Choice::new(question, backend, &chunk, &Shard::of(layout.shard), (layout.codec, layout.filter, None))?;
        let mut choice =
            Choice { store, has_other_codec: layout.obstacle.is_some(), options: layout.options, ..choice };
        if backend == "h5py" && choice.reads_singly(question) {
            choice.options.push(("by_runs", "true".to_owned()));
        }
        let largest = question.samples.len() - 1;
        let (choice, task) =
            offer::probe(question, &mut self.planner, choice, true)?.map_err(|refusal| refusal.cause)?;
        let has_chunks = !choice.has_no_chunks && !choice.layout.contiguous;
        if store == Store::New && has_chunks && !question.holds_several(largest, &choice.layout.chunk) {
            return Err(Error::unsupported(
                "its chunks are too large for a sample to show them; raise --budget and --memory",
            ));
        }
        Ok((Choice { has_no_chunks: choice.has_no_chunks || is_own, ..choice }, task))
    }

    /// The tasks that try the present layout. It is measured even where the options rule it out, to compare with.
    fn plan_present(&mut self, spaces: &[SearchSpace]) -> Vec<Untried> {
        self.obstacle = self.question.present.as_ref().and_then(|present| present.layout.obstacle.clone());
        let given = &self.question.options.layout;
        let is_narrowed =
            !(given.chunk.is_empty() && given.shard.is_empty() && given.codec.is_empty() && given.filter.is_empty());
        let mut all = Vec::new();
        for (backend, store) in self.present_readers() {
            let (choice, task) = match self.probe_present(&backend, store) {
                Ok(probed) => probed,
                Err(error) => {
                    self.obstacle.get_or_insert(error.to_string());
                    continue;
                }
            };
            // A format with no chunks is in its search space under whichever chunk came first.
            let is_alike = |other: &Choice| {
                let is_flat = other.has_no_chunks
                    && choice.has_no_chunks
                    && other.coding() == choice.coding()
                    && other.layout.shard == choice.layout.shard;
                (is_flat || other.layout == choice.layout) && (choice.is_in_place() || other.options == choice.options)
            };
            let space = spaces.iter().find(|space| space.backend == backend);
            let is_allowed = !is_narrowed
                && (space.is_some() || !self.question.lineup.is_named || task.backend.python_file().is_some());
            let twin = space.and_then(|space| space.untried.iter().find(|other| is_alike(&other.choice)));
            let choice = twin.filter(|_| store == Store::New).map_or(choice.clone(), |twin| twin.choice.clone());
            self.present.push((choice.clone(), twin.is_some() || is_allowed));
            all.push(Untried { position: [0; 3], choice, task });
        }
        all
    }

    /// The figures of `replay` and `patches` are for their own requests, since those make no pass over the data.
    fn count_requests(&mut self) -> Result<()> {
        let question = &self.question;
        let rows = Chunk::of(question.options.layout.batch.clone());
        let plain = Choice::new(question, RAW, &rows, &Shard(None), PLAIN)?;
        let requests =
            plain.task(question, &mut self.planner, Attempt { batches: Some(100), ..Attempt::PROBE })?.requests;
        let selections = requests.as_deref().map(Requests::selections).unwrap_or_default();
        let count = selections.iter().map(Selection::len).sum::<usize>() as u64;
        let (unit, whose) = match requests.as_deref() {
            _ if question.goal.workload == Workload::Patches => (question.pass.unit, ""),
            Some(Requests::Regions(_)) => ("regions", "your "),
            _ => ("rows", "your "),
        };
        let words = format!("serving {whose}{}", text::counted(selections.len() as u64, "request"));
        self.question.pass = Pass { count, unit, words };
        Ok(())
    }

    /// Works out what the search may try. Bad options are refused here.
    pub(crate) fn plan(&mut self) -> Result<Plan> {
        // Each file in Python takes a moment to load. An error shows when the file is asked about a layout.
        let backends = &self.question.lineup.backends;
        let python = self.question.options.running.python.as_deref();
        if let Some(option) =
            self.question.options.layout.option.iter().find(|option| !backends.contains(&option.backend))
        {
            let (name, tried) = (self.registry.get(&option.backend)?.name(), backends.join(", "));
            return Err(Error::invalid(format!(
                "--option {name}.{} has no effect on the backends that are tried: {tried}",
                option.key
            )));
        }
        self.planner.check(&self.question.options)?;
        let known = backends.iter().filter_map(|name| self.registry.get(name).ok()).collect_vec();
        known.par_iter().for_each(|backend| drop(backend.in_interpreter(python).capabilities()));
        let (spaces, refusals) = SearchSpace::all(&self.question, &mut self.planner)?;
        if [Workload::Replay, Workload::Patches].contains(&self.question.goal.workload) {
            self.count_requests()?;
        }
        let present = self.plan_present(&spaces);
        console::warn(&self.planner.warnings());
        Ok(Plan { present, spaces, refusals })
    }

    /// How many times the search's sample the finalists' may be.
    pub(crate) fn growth(&self) -> u64 {
        self.question.growth(self.question.samples.len() - 1).ceil() as u64
    }
}
