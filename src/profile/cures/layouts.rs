//! Cures that keep the format: other chunks or another codec, tried on copies that `convert` makes.

use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use super::cause;
use super::found::{Bench, Tried};
use super::remedy::Remedy;
use super::replay::Order;
use super::store::{Layout, Part, Store};
use super::subject::Subject;
use crate::advise::{ChunkSearch, Engine};
use crate::base::error::Result;
use crate::base::text;
use crate::model::profile::CureKind;
use crate::profile::hook::Steering;
use crate::profile::trace::{Library, Time, shown};
use crate::storage::size_on_disk;

/// So many boxes stand for a line's reads.
const REGIONS: usize = 64;
/// The most shapes that are tried with one codec.
const ROUNDS: usize = 3;

struct Trial {
    layout: Layout,
    saved: Time,
    /// The program's seconds for one read of the slowest array.
    each: f64,
    /// The size of the copy, as a multiple of its source's.
    growth: Option<f64>,
}

struct Search<'a, 'b> {
    store: Store<'a>,
    /// All that read these files, the slowest first.
    subjects: Vec<&'b Subject<'a>>,
    /// Where only a part of the data is tried, the seconds of each subject in that part as it is now.
    baseline: Vec<f64>,
    trials: Vec<Trial>,
}

/// Whether the program tells dask its chunks, which would then not suit a new layout.
fn names_chunks(subject: &Subject) -> bool {
    let chunks = subject.order.opener.keywords.as_ref().and_then(|keywords| keywords.get("chunks"));
    subject.is_under_dask() && chunks.is_some_and(|chunks| *chunks != json!({}))
}

impl<'a> Search<'a, '_> {
    fn top(&self) -> &Subject<'a> {
        self.subjects[0]
    }

    /// What each subject costs in `layout`, and the size of the copy.
    fn measure(&self, layout: &Layout, bench: &mut Bench) -> Result<(Vec<f64>, u64)> {
        let copies = self.store.copy(layout, bench.scratch, bench.replayer.deadline)?;
        let cost = |subject: &&Subject| {
            let mut order: Order = self.store.order(&subject.order, &copies);
            if order.requests.is_empty() {
                return Ok(subject.cost());
            }
            if names_chunks(subject) && layout.chunk.is_some() && order.opener.library == Library::Xarray {
                order.way.keywords.insert("chunks".to_owned(), json!({}));
            }
            if order.is_sample && !self.store.is_joined {
                return bench.replayer.time(&order).map(|timing| subject.reading_with(&order, &timing));
            }
            subject.measure(&order, &mut bench.replayer)
        };
        Ok((self.subjects.iter().map(cost).collect::<Result<_>>()?, copies.bytes))
    }

    fn attempt(&mut self, layout: Layout, bench: &mut Bench) -> Result<&Trial> {
        let (costs, bytes) = self.measure(&layout, bench)?;
        // On a part of the data, only the ratio of two layouts holds for the whole.
        let in_whole = |(number, (subject, cost)): (usize, (&&Subject, f64))| match self.baseline.get(number) {
            Some(before) if self.store.is_joined => subject.cost() * cost / before,
            Some(before) => subject.cost() - subject.reading * (1.0 - cost / before),
            None => cost,
        };
        let costs = self.subjects.iter().zip(costs).enumerate().map(in_whole).collect_vec();
        let saved =
            self.subjects.iter().zip(&costs).fold(Time::default(), |sum, (subject, &cost)| sum + subject.saved(cost));
        let before = || {
            self.store
                .conversions(&layout)
                .iter()
                .flat_map(|one| &one.sources)
                .map(|path| size_on_disk(path))
                .sum::<u64>()
        };
        let trial = Trial {
            saved: if self.top().gains_clearly(costs[0]) { saved } else { Time::default() },
            each: (costs[0] - (self.top().cost() - self.top().reading)).max(costs[0] / 100.0)
                / self.top().group.calls as f64,
            growth: (self.store.part == Part::All).then(|| bytes as f64 / before().max(1) as f64),
            layout,
        };
        self.trials.push(trial);
        Ok(&self.trials[self.trials.len() - 1])
    }

    /// Whether what is left of the reads' time is too little to go on for.
    fn is_cured(&self, bench: &Bench) -> bool {
        let all = self
            .subjects
            .iter()
            .fold(Time::default(), |sum, subject| sum + subject.saved(subject.cost() - subject.reading));
        self.trials.iter().any(|trial| bench.is_tie(bench.wall_with(trial.saved), bench.wall_with(all)))
    }

    fn search_chunks(&mut self, codec: Option<&'static str>, bench: &mut Bench) -> Result<()> {
        let top = self.top();
        let array = top.group.array.clone();
        let regions = |subject: &&Subject| {
            let requests =
                subject.order.requests.iter().filter(|request| request.selection.axes.len() == array.shape.len());
            let step = (subject.order.requests.len() / REGIONS).max(1);
            let boxes = requests.step_by(step).map(|request| request.selection.region()).collect_vec();
            let count = subject.group.calls as f64 * subject.order.requests[0].selection.regions() as f64;
            (subject.group.array.shape == array.shape && !boxes.is_empty()).then_some((boxes, count))
        };
        let engine = match array.library {
            Library::Dask => Engine::Dask,
            Library::Zarr => Engine::Zarr,
            _ => Engine::Hdf5,
        };
        let is_plain = codec == Some("none") || array.codec.is_empty();
        let requests = self.subjects.iter().filter_map(regions).collect();
        let mut search = ChunkSearch::new(&array.shape, array.element, requests, engine, is_plain);
        let per_region = 1.0 / top.order.requests[0].selection.regions().max(1) as f64;
        for _ in 0..ROUNDS {
            let chunk = search.best();
            let layout = Layout { chunk: Some(chunk.clone()), codec };
            if layout.chunk == array.chunk
                || self.trials.iter().any(|trial| trial.layout == layout)
                || self.is_cured(bench)
            {
                break;
            }
            search.learn(&chunk, self.attempt(layout, bench)?.each * per_region);
            let present = self.top().reading / self.top().group.calls as f64;
            array
                .grid()
                .filter(|_| codec.is_none())
                .into_iter()
                .for_each(|chunk| search.learn(chunk, present * per_region));
        }
        Ok(())
    }

    fn run(&mut self, bench: &mut Bench) -> Result<()> {
        if self.store.part != Part::All {
            self.baseline = self.measure(&Layout::default(), bench)?.0;
        }
        let array = self.top().group.array.clone();
        let is_table = array.library == Library::Parquet;
        let has_chunks = !is_table && !array.shape.is_empty() && !array.shape.contains(&0);
        if self.store.is_joined && self.top().cost() > 2.0 * self.top().reading {
            self.attempt(Layout { chunk: array.task.clone(), codec: None }, bench)?;
        }
        if has_chunks && self.subjects.iter().any(|subject| cause::lies_in_chunks(subject.group)) {
            self.search_chunks(None, bench)?;
        }
        let quick = self.store.quick_codec();
        if (is_table || !array.codec.is_empty()) && !self.is_cured(bench) {
            self.attempt(Layout { chunk: None, codec: Some(quick) }, bench)?;
            if has_chunks {
                self.search_chunks(Some(quick), bench)?;
            }
        }
        Ok(())
    }

    /// A name beside `source` for its copy.
    fn out(&self, ending: &str) -> String {
        let source = &self.store.group.array.path;
        let stem = if self.store.is_joined { source.parent().and_then(Path::file_name) } else { source.file_stem() };
        let folder = if self.store.is_joined { source.ancestors().nth(2) } else { source.parent() };
        let name = format!("{}-new{ending}", stem.unwrap_or_default().display());
        shown(&folder.unwrap_or(Path::new("")).join(name))
    }

    fn in_words(&self, trial: &Trial, bench: &mut Bench) -> Tried {
        let top = self.top();
        let group = top.group;
        let conversions = self.store.conversions(&trial.layout);
        let out = self.out(&conversions[0].ending);
        let what = [
            trial.layout.chunk.as_ref().map(|chunk| format!("in chunks of {}", self.store.chunk_word(chunk))),
            trial
                .layout
                .codec
                .map(|codec| if codec == "none" { "uncompressed".to_owned() } else { format!("with {codec}") }),
        ];
        let what = what.into_iter().flatten().join(", ");
        let mut change = match group.files {
            _ if self.store.is_joined => {
                format!("Join the {} files into {out}, {what}, and open that in their place.", text::count(group.files))
            }
            1 => format!("Copy it {what}, and open {out} in its place. The copy has all that the original has."),
            files => format!(
                "Copy each of the {} files {what}, and open the copies in their place. The command is for the first.",
                text::count(files)
            ),
        };
        let mut steering = Steering::default();
        if names_chunks(top) && trial.layout.chunk.is_some() && top.order.opener.library == Library::Xarray {
            change += " Open it with chunks={}, so that dask takes the new chunks.";
            steering.keywords.insert(group.array.path.clone(), [("xarray", json!({"chunks": {}}))].into());
        }
        if trial.layout.chunk.is_some() {
            change += " Those chunks suit this program, and reads of other shapes may get slower.";
        }
        if let Some(growth) = trial.growth.filter(|growth| !(0.8..1.25).contains(growth)) {
            change = format!("{change} The copy takes {growth:.1} times the space.");
        }
        let part = match self.store.part {
            Part::All => None,
            Part::Files(count) => Some(format!("{} of them", text::count(count as u64))),
            Part::Rows(rows) => Some(format!("its first {}", text::counted(rows, "row"))),
        };
        bench.notes.extend(part.map(|part| {
            format!("To stay within the budget, layouts for {} were tried on a sample: {part}.", group.path())
        }));
        let (title, cause) = match (&trial.layout.chunk, trial.layout.codec) {
            _ if self.store.is_joined && top.cost() > 2.0 * top.reading => ("Joining the files", cause::of(group)),
            (None, _) => ("Another codec", cause::codec(group)),
            (Some(_), None) => ("New chunks", cause::of(group)),
            (Some(_), Some(_)) => ("New chunks and another codec", cause::of(group)),
        };
        let command = ["arraybench", "convert"].map(str::to_owned).into_iter().chain(conversions[0].words.clone());
        Tried {
            kind: CureKind::Layout,
            rank: Remedy::LAYOUT_RANK,
            title,
            data: group.path(),
            cause,
            change,
            site: group.site.as_deref().cloned(),
            convert: Some(command.chain(["--out".to_owned(), out]).collect()),
            saved: trial.saved,
            chunk: trial.layout.chunk.clone().map(|chunk| (group.array.clone(), chunk)),
            steering: self.store.is_listed().then_some(steering),
            conversions,
            proof: None,
        }
    }
}

/// The best new layout for the files that `subjects` read, if any was tried. The slowest subject comes first.
pub(super) fn best(mut subjects: Vec<&Subject>, bench: &mut Bench) -> Option<Tried> {
    let data = subjects[0].group.path();
    let store =
        bench.or_note(&format!("New layouts for {data}"), Store::new(subjects[0], bench.replayer.deadline.limit))?;
    if matches!(store.part, Part::Rows(_)) {
        subjects.truncate(1);
    }
    let mut search = Search { store, subjects, baseline: Vec::new(), trials: Vec::new() };
    let outcome = search.run(bench);
    bench.or_note(&format!("Some layouts for {data}"), outcome);
    // Of those that gain alike, the first changes least.
    let least = search.trials.iter().map(|trial| bench.wall_with(trial.saved)).reduce(f64::min)?;
    let is_good = |trial: &&Trial| bench.is_tie(bench.wall_with(trial.saved), least);
    let changes =
        |trial: &&Trial| usize::from(trial.layout.chunk.is_some()) + 2 * usize::from(trial.layout.codec.is_some());
    let best = search
        .trials
        .iter()
        .filter(is_good)
        .min_by(|a, b| changes(a).cmp(&changes(b)).then(b.saved.total().total_cmp(&a.saved.total())))?;
    Some(search.in_words(best, bench).without_later_chunks(&search.store.group.array))
}
