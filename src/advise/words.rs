//! The advice in plain words: what to do, why, what it gains, and what ties with it.

use itertools::Itertools;

use super::candidate::{Candidate, Merit};
use super::cause;
use super::choice::Store;
use super::question::Question;
use crate::analysis::{self, Summary};
use crate::base::text;
use crate::model::CacheState;
use crate::model::advice::{Entry, Standing};
use crate::model::record::{Record, Trial};
use crate::sys::machine;
use crate::workload::train::{BUSY, Transform};

/// With too few trials for an interval, only a layout that is this many times slower is known not to tie.
const CLEARLY: f64 = 2.0;
const NAMED_TIES: usize = 2;

/// What was found, for the words to say.
pub(super) struct Outcome<'a> {
    pub question: &'a Question,
    /// Those that may win, best first.
    pub ranked: &'a [Candidate],
    /// The data as it is stored and read now.
    pub present: Option<&'a Candidate>,
    /// Whether the winner reads the data as it is stored now.
    pub keep: bool,
    /// The share of the loading time that is reading, if that is too little for storage to matter.
    pub small_share: Option<f64>,
    /// Whether so little was measured that the best is no advice.
    pub is_thin: bool,
}

fn loaders(count: usize) -> String {
    match count {
        0 => "no DataLoader workers".to_owned(),
        1 => "1 DataLoader worker".to_owned(),
        _ => format!("{count} DataLoader workers"),
    }
}

/// The library, or for xarray the format.
fn library(own: &Candidate) -> String {
    match own.record.format() {
        "zarr" if own.task.backend.is_xarray() => "Zarr".to_owned(),
        _ if own.task.backend.is_xarray() => "NetCDF-4".to_owned(),
        // The options that make a store like the present one are no advice.
        _ if own.choice.options.is_empty() && !own.choice.is_in_place() => own.record.case.series(),
        _ => own.choice.backend.clone(),
    }
}

fn layout(question: &Question, own: &Candidate) -> String {
    let workers = if question.trains() { format!(", {}", loaders(own.workers())) } else { String::new() };
    let layout = if own.choice.is_in_place() { "your files".to_owned() } else { own.choice.describe(question) };
    format!("{layout}{workers}")
}

fn name(question: &Question, own: &Candidate) -> String {
    format!("{} ({})", library(own), layout(question, own))
}

/// How the user's files are read in this entry.
fn reader(question: &Question, own: &Candidate) -> String {
    let workers = if question.trains() { format!(" and {}", loaders(own.workers())) } else { String::new() };
    let reader = match own.choice.store {
        _ if own.task.backend.is_xarray() => own
            .record
            .settings
            .get("client")
            .iter()
            .fold("xarray".to_owned(), |words, client| format!("{words} and {client}")),
        Store::AsRead if own.task.backend.python_file().is_some() => "your own Dataset".to_owned(),
        Store::AsRead if own.record.format() == "files" => "Python's open".to_owned(),
        Store::AsRead if own.choice.reads_singly(question) => format!("{}, one row at a time", own.choice.backend),
        Store::AsRead => format!("{}'s defaults", own.choice.backend),
        Store::InPlace => format!("the tuned {} reader", own.choice.backend),
        Store::New => own.choice.backend.clone(),
    };
    reader + &workers
}

/// What a transform does, as in `decoding and your own function`.
fn work_of(question: &Question) -> String {
    let transform = question.options.reading.workloads.train.transform.first().cloned().unwrap_or_default();
    let steps = [
        transform.decode.then(|| "decoding".to_owned()),
        transform.crop.map(|_| "cropping".to_owned()),
        transform.function.map(|[_, name]| format!("your function {name}")),
    ];
    text::list(&steps.into_iter().flatten().collect_vec(), "and")
}

/// What a reader of this store needs beyond its library.
pub(super) fn needs(own: &Candidate) -> Option<&'static str> {
    let words = "every reader of pcodec in Python needs `pip install pcodec`, and TensorStore cannot read it";
    own.choice.layout.codec.is_pcodec().then_some(words)
}

impl Outcome<'_> {
    /// The present layout, unless it is the winner itself.
    fn before(&self) -> Option<&Candidate> {
        self.present.filter(|present| self.ranked.first().is_some_and(|best| best.choice != present.choice))
    }

    /// The answer in a sentence or two.
    pub(super) fn verdict(&self) -> String {
        let question = self.question;
        let Some(best) = self.ranked.first() else { return "No layout could be measured.".to_owned() };
        let data = &question.data.name;
        let gain = self.before().map(|present| present.cost.median / best.cost.median);
        let bounds = question.variant_of(best.choice.loss).into_iter().flat_map(|variant| &variant.bounds);
        let bounds = bounds.map(|bound| format!("{} within {}", bound.name, bound.amount)).collect_vec();
        let size = (!question.bounds.is_empty()).then(|| {
            let now = self.before().map(|present| format!(" in place of {}", text::bytes(present.figures.size)));
            text::bytes(best.figures.size) + &now.unwrap_or_default()
        });
        let speed = gain.and_then(|gain| match gain {
            1.05.. => Some(format!("{} as fast as now", text::times(gain))),
            ..0.95 if size.is_some() => Some(format!("{} as slow as now", text::times(1.0 / gain))),
            _ => None,
        });
        let gains = bounds.into_iter().chain(size).chain(speed).collect_vec();
        let faster = if gains.is_empty() { String::new() } else { format!(": {}", text::list(&gains, "and")) };
        match self.small_share {
            _ if !best.fits() => format!(
                "No layout keeps within your limits, of those that the budget allowed. The nearest is {}, at {} in {}.",
                name(question, best),
                text::bytes(best.figures.size),
                text::counted(best.figures.files, "file")
            ),
            Some(share) => format!(
                "Storage is not your problem: reading {data} is {} of the loading time. Keep what you have.",
                text::percent(share)
            ),
            None if self.is_thin => format!(
                "Too little was measured to give advice; raise --budget. The best so far is {}.",
                name(question, best)
            ),
            None if self.keep && self.before().is_none() => {
                format!("Keep what you have, and read it with {}.", reader(question, best))
            }
            None if self.keep => format!("Keep what you have, but read it with {}{faster}.", reader(question, best)),
            None if let Some(gain) = gain.filter(|&gain| gain < 0.95 && !question.weighs_size()) => format!(
                "What you have is {} as fast as the best that you allowed, {}. Move only if you must.",
                text::times(1.0 / gain),
                name(question, best)
            ),
            None if question.drop_in_of(&best.task.backend).is_some() => {
                let library = if best.task.backend.is_xarray() { "xarray".to_owned() } else { library(best) };
                format!(
                    "Copy {data} into a new layout ({}), and read it with {library}{faster}.",
                    layout(question, best)
                )
            }
            None => format!("Use {}{faster}.", name(question, best)),
        }
    }

    /// The cause of the present speed, and of the winner's. `loading` is the winner's record from the search.
    pub(super) fn why(&self, loading: &Record) -> String {
        let (question, winner) = (self.question, &self.ranked[0]);
        let mut reasons = Vec::new();
        if self.small_share.is_some() {
            reasons.push(format!(
                "The rest is {}, which no format makes quicker. Add cores or DataLoader workers. Unless that work is random, you can also do it once and store the result.",
                work_of(question)
            ));
        } else if !self.keep {
            reasons.extend(self.before().and_then(|present| cause::of_present(question, present)));
            reasons.extend(cause::of_new(question, winner));
            if self.before().is_some_and(|present| present.choice.reads_singly(question)) {
                reasons.push("Part of the gain is that the reader below asks for a whole batch at once.".to_owned());
            }
        } else if self.before().is_some() {
            reasons.extend(cause::of_present(question, winner));
            reasons.push(
                "The reader below asks for a whole batch at once, with settings that suit your requests.".to_owned(),
            );
        } else if !self.is_thin && self.ranked.len() > 1 {
            reasons.push("No other layout gains enough to be worth a conversion.".to_owned());
        }
        match winner.utilisation(question).filter(|_| question.step() > Some(0.0)) {
            Some(share) if share >= BUSY || self.small_share.is_some() => {
                reasons.push(format!("The accelerator is busy {:.0}% of the time.", share * 100.0));
            }
            Some(share) => reasons.push(format!(
                "The accelerator is busy {:.0}% of the time. {}",
                share * 100.0,
                limit(question, winner, loading)
            )),
            None => {}
        }
        if question.weighs_size() {
            reasons.push(
                "Layouts are ranked by their time and the square of their size; --max-size ranks by time alone."
                    .to_owned(),
            );
        }
        let is_rival = |other: &&Candidate| {
            other.fits() && other.choice.backend != winner.choice.backend && !other.choice.is_in_place()
        };
        let is_slower = |other: &&Candidate| {
            matches!(winner.merit, Merit::Time(_)) && other.cost.median > winner.cost.median && !other.ties(winner)
        };
        if let Some(rival) = self.ranked.iter().find(is_rival).filter(is_slower).filter(|_| !self.keep) {
            reasons.push(format!(
                "The runner-up, {}, takes {} as long.",
                library(rival),
                text::times(rival.cost.median / winner.cost.median)
            ));
        }
        let faster = self.ranked.iter().filter(|other| !other.fits() && other.cost.high < winner.cost.low);
        let fastest = faster.min_by(|a, b| a.cost.median.total_cmp(&b.cost.median));
        reasons.extend(fastest.map(|faster| format!("{} is faster, but over your limits.", name(question, faster))));
        if reasons.is_empty() {
            reasons.push(format!(
                "It is the fastest of the {} that reached the end.",
                text::counted(self.ranked.len() as u64, "layout")
            ));
        }
        reasons.join(" ")
    }

    /// The time of the work before and after, beside the cost of converting. `entry` is the winner's.
    pub(super) fn gain(&self, entry: &Entry) -> String {
        let (question, winner) = (self.question, &self.ranked[0]);
        let before = self.before();
        let weight = question.goal.write_weight;
        let work = if weight > 0.0 && question.goal.workload.reads() {
            format!("{}, with {weight} of a write,", question.pass.words)
        } else {
            question.pass.words.clone()
        };
        let rate = format!("{} {} a second", text::figure(entry.rows_per_second.unwrap_or(0.0)), question.pass.unit);
        let now = before.map(|present| {
            format!(", where it takes {} now with {}", text::duration(present.cost.median), reader(question, present))
        });
        let mut sentences = vec![format!(
            "{}{} takes {} ({rate}){}.",
            work[..1].to_uppercase(),
            &work[1..],
            text::duration(winner.cost.median),
            now.unwrap_or_default()
        )];
        let details = entry.details.as_ref();
        let patterns = question
            .regions
            .iter()
            .flat_map(|regions| &regions.mix)
            .map(|(pattern, _)| pattern.in_words(&question.dimensions));
        for (at, [one, _]) in patterns.enumerate() {
            let dask = details.and_then(|details| details.dask.as_ref());
            let others = [
                before.map(|present| format!("now {}", text::duration(present.figures.regions[at]))),
                dask.map(|dask| format!("new layout under dask {}", text::duration(dask.region_seconds[at] * 1e9))),
            ];
            let others =
                others.into_iter().flatten().reduce(|a, b| format!("{a}, {b}")).map(|words| format!(" ({words})"));
            sentences.push(format!(
                "One {one} takes {}{}.",
                text::duration(winner.figures.regions[at]),
                others.unwrap_or_default()
            ));
        }
        if details
            .and_then(|details| details.dask.as_ref())
            .is_some_and(|dask| dask.pass_seconds * 1e9 > CLEARLY * winner.cost.median)
        {
            sentences
                .push("For such reads, open it without chunks=, since dask makes a task of each chunk.".to_owned());
        }
        if let Some(seconds) = details.and_then(|details| details.convert_seconds).filter(|_| !self.keep) {
            let size =
                before.map(|present| format!(" (now {})", text::bytes(present.figures.size))).unwrap_or_default();
            let time = text::counted(seconds.ceil() as u64, "second");
            sentences
                .push(format!("Converting takes about {time}, and needs {}{size}.", text::bytes(winner.figures.size)));
            if question.drop_in_of(&winner.task.backend).is_some() && !winner.task.backend.is_xarray() {
                sentences.push(
                    "The copy keeps every array and attribute, so your other programs read it as before.".to_owned(),
                );
            }
            sentences
                .extend(details.and_then(|details| details.drops.as_ref()).map(|drops| format!("It drops {drops}.")));
        }
        sentences.extend(needs(winner).map(|needs| format!("Note that {needs}.")));
        let warnings = before.iter().flat_map(|present| &present.record.warnings);
        sentences.extend(warnings.map(|warning| format!("Of what you have now, {warning}.")));
        sentences.join(" ")
    }
}

/// `ranked` starts with the winner.
pub(super) fn ties(question: &Question, ranked: &[Candidate], formats: &[Entry]) -> String {
    let (winner, rivals) = (&ranked[0], ranked[1..].iter().filter(|other| other.fits()));
    let rivals = rivals.filter(|other| other.choice != winner.choice);
    let (tied, apart): (Vec<_>, Vec<_>) = rivals
        .partition(|other| other.ties(winner) || other.cost.median < winner.cost.median && winner.choice.is_in_place());
    let is_unsure = |other: &&&Candidate| {
        let has_intervals = other.cost.count.min(winner.cost.count) >= Summary::ENOUGH;
        matches!(winner.merit, Merit::Time(_)) && !has_intervals && other.merit.is_near(winner.merit, CLEARLY)
    };
    let unsure = apart.iter().filter(is_unsure).map(|other| other.choice.backend.as_str());
    let unsure = unsure.filter(|&backend| tied.iter().chain([&winner]).all(|other| other.choice.backend != backend));
    let with = |statuses: &'static [Standing]| {
        formats.iter().filter(|entry| statuses.contains(&entry.status)).map(|entry| entry.backend.as_str())
    };
    let say = |start: &str, backends: Vec<&str>| {
        (!backends.is_empty()).then(|| format!("{start} {}.", text::list(&backends, "and")))
    };
    let unfinished = unsure.chain(with(&[Standing::OutOfTime, Standing::Failed])).unique().collect();
    let open = [
        say("Too little was measured to rule out", unfinished),
        say("A missing library leaves out", with(&[Standing::Unavailable]).collect()),
    ];
    let open = open.into_iter().flatten().reduce(|one, other| format!("{one} {other}"));
    let known = match (&tied[..], &apart[..], &open) {
        ([_, ..], ..) => {
            // Each format is named, and then other layouts while there is room.
            let firsts = tied.iter().unique_by(|other| &other.choice.backend).collect_vec();
            let named = firsts.iter().copied().chain(&tied).map(|other| name(question, other)).unique();
            let named = named.take(firsts.len().max(NAMED_TIES)).collect_vec();
            let more = (named.len() < tied.len()).then(|| format!("and {} more", tied.len() - named.len()));
            Some(format!("It ties with {}.", named.into_iter().chain(more).join("; ")))
        }
        ([], [_, ..], None) => Some("Nothing ties with it.".to_owned()),
        ([], ..) => None,
    };
    known.into_iter().chain(open).join(" ")
}

/// What holds the accelerator back. `loading` is the same layout's record from the search, with no step and no loaders.
fn limit(question: &Question, winner: &Candidate, loading: &Record) -> String {
    let later_batches = loading.case.params.reading.batches.map_or(1, |batches| batches.max(2) - 1) as f64;
    let later_batches =
        later_batches * loading.case.params.reading.read_batch.unwrap_or(1) as f64 / winner.request_rows(question);
    let per_batch =
        |time: fn(&Trial) -> Option<u64>| analysis::Entry::new(loading).typical(time).unwrap_or(0.0) / later_batches;
    let (read, transform) = (per_batch(|trial| trial.load_ns), per_batch(|trial| trial.transform_ns));
    let step = question.step().unwrap_or(0.0);
    let (call, parallel) = (
        winner
            .utilisation(question)
            .filter(|&share| share > 0.0)
            .map_or_else(|| winner.batch_time(question), |share| step / share),
        winner.workers().clamp(1, machine::cores()) as f64,
    );
    let hand_over = call - (read + transform) / parallel - if winner.workers() == 0 { step } else { 0.0 };
    let decodes = winner
        .params()
        .training()
        .is_some_and(|training| question.fields.iter().any(|field| training.transform.decodes(field)));
    let reading = if question.goal.cache == Some(CacheState::Warm) {
        "reading, from the page cache and not the disk"
    } else {
        "the disk"
    };
    let causes = [
        (read / parallel, reading),
        (
            transform / parallel,
            if decodes {
                "decoding, which no format makes quicker; add cores, or store pixels with --decode"
            } else {
                "the transform"
            },
        ),
        (hand_over, "the hand-over from the loader to the training loop"),
    ];
    let cause = causes.iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or("", |(_, cause)| cause);
    let transform = if winner.params().training().is_some_and(|training| training.transform != Transform::default()) {
        format!(", and {} to transform it", text::duration(transform))
    } else {
        String::new()
    };
    format!(
        "No layout reaches {:.0}%, and the limit is {cause}. One process takes {} to read a batch{transform}, and a batch arrives every {}.",
        BUSY * 100.0,
        text::duration(read),
        text::duration(call)
    )
}
