//! The advice in plain words: the winner, what ties with it, and why it won.

use itertools::Itertools;

use super::candidate::{Candidate, Merit};
use super::cost::Kind;
use super::question::Question;
use super::regions::Regions;
use crate::analysis::{self, Summary};
use crate::base::text;
use crate::data::Codec;
use crate::model::CacheState;
use crate::model::advice::{Entry, Standing};
use crate::model::record::{Record, Trial};
use crate::sys::machine;
use crate::workload::train::{BUSY, Transform};
use crate::workload::{Pattern, Workload};

/// With too few trials for an interval, only a layout that is this many times slower is known not to tie.
const CLEARLY: f64 = 2.0;
const NAMED_TIES: usize = 3;

fn loaders(count: usize) -> String {
    match count {
        0 => "no loader processes".to_owned(),
        1 => "1 loader process".to_owned(),
        _ => format!("{count} loader processes"),
    }
}

fn name(question: &Question, own: &Candidate) -> String {
    let workers = if question.trains() { format!(", {}", loaders(own.workers())) } else { String::new() };
    // The options that make a store like the present one are no advice.
    let series = if own.choice.options.is_empty() { own.record.case.series() } else { own.choice.backend.clone() };
    format!("{series} ({}{workers})", own.choice.describe(question))
}

pub(super) fn verdict(question: &Question, best: Option<&Candidate>, keep: bool) -> String {
    match best {
        None => "No layout could be measured.".to_owned(),
        Some(best) if !best.fits() => format!(
            "No layout keeps within your limits, of those that the budget allowed. The nearest is {}, at {} in {}.",
            name(question, best),
            text::bytes(best.figures.size),
            text::counted(best.figures.files, "file")
        ),
        Some(best) if keep => format!("Keep what you have, and read it with {}.", name(question, best)),
        Some(best) => format!("Use {}.", name(question, best)),
    }
}

/// `ranked` starts with the winner.
pub(super) fn ties(question: &Question, ranked: &[Candidate], formats: &[Entry]) -> String {
    let (winner, rivals) = (&ranked[0], ranked[1..].iter().filter(|other| other.fits()));
    let (tied, apart): (Vec<_>, Vec<_>) = rivals.partition(|other| other.ties(winner));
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
        ([], [], None) => Some("Nothing else was measured that could tie with it.".to_owned()),
        ([], _, None) => Some("Nothing ties with it.".to_owned()),
        ([], _, Some(_)) => None,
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
                "cropping"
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

/// What one region of each pattern takes, and why.
fn each_pattern(regions: &Regions, winner: &Candidate) -> String {
    let choice = &winner.choice;
    let sentence = |((pattern, _), kind, time): (&(Pattern, f64), Kind, &f64)| {
        let [_, chunks, held, .., wanted] = kind.counts(&choice.layout.chunk);
        let cause = match if (0.95..1.05).contains(&chunks) {
            "1 chunk".to_owned()
        } else {
            format!("{} chunks", text::figure(chunks))
        } {
            _ if choice.has_no_chunks || choice.layout.contiguous => String::new(),
            chunks if choice.is_plain() => format!(", from {chunks}"),
            chunks => {
                format!(", and unpacks {} in {chunks} for its {}", text::bytes(held as u64), text::bytes(wanted as u64))
            }
        };
        format!("One of the {} takes {}{cause}.", pattern.in_words(), text::duration(*time))
    };
    itertools::izip!(&regions.mix, regions.kinds(&regions.shape), &winner.figures.regions).map(sentence).join(" ")
}

/// Why its layout suits the requests.
fn mechanism(question: &Question, winner: &Candidate) -> Option<String> {
    let (entry, choice) = (analysis::Entry::new(&winner.record), &winner.choice);
    Some(match (choice.layout.codec, entry.amplification()) {
        _ if !question.goal.workload.reads() || question.trains() => return None,
        _ if let Some(regions) = &question.regions => each_pattern(regions, winner),
        (Codec::None, None) if winner.record.format() == "npy" => {
            "Its files are mapped into memory, so a row costs one copy, and there is nothing to unpack.".to_owned()
        }
        (Codec::None, None) => "It has nothing to unpack.".to_owned(),
        (Codec::None, Some(read)) => {
            format!("It has nothing to unpack, and reads {} bytes for each byte wanted.", text::figure(read))
        }
        _ if question.goal.workload.traits().is_sequential || choice.has_no_chunks => {
            "Reading in order unpacks each byte once, and wastes none.".to_owned()
        }
        _ => format!(
            "A request unpacks every chunk that it touches, whole, and chunks of {} keep that waste low.",
            super::choice::in_words(question, &choice.layout.chunk)
        ),
    })
}

/// `ranked` starts with the winner, and `present` is the layout that the data has now.
pub(super) fn why(question: &Question, ranked: &[Candidate], present: Option<&Candidate>, loading: &Record) -> String {
    let (winner, goal) = (&ranked[0], &question.goal);
    let (rate, unit) = (winner.figures.pass.rate(question.units() as f64).median, goal.workload.traits().unit);
    let read = question.regions.as_ref().map_or_else(
        || "one pass over the whole dataset".to_owned(),
        |regions| format!("opening the store and reading {}", text::count(regions.count)),
    );
    let pass = match goal.workload {
        Workload::Write => "writing the whole dataset".to_owned(),
        Workload::Append => "appending the whole dataset".to_owned(),
        _ if goal.write_weight > 0.0 => format!("{read}, with {} of a write,", goal.write_weight),
        _ => read,
    };
    let verb = if goal.workload.reads() { "gives" } else { "takes" };
    let mut reasons = vec![format!(
        "It {verb} {} {unit} a second, so {pass} takes {}.",
        text::figure(rate),
        text::duration(winner.cost.median)
    )];
    if let Some(share) = winner.utilisation(question) {
        reasons.push(format!("The accelerator is busy {:.0}% of the time.", share * 100.0));
        reasons.push(if share >= BUSY {
            format!(
                "Of the layouts that reach {:.0}%, none needs fewer loaders, and none with as few is clearly smaller.",
                BUSY * 100.0
            )
        } else {
            limit(question, winner, loading)
        });
    }
    reasons.extend(mechanism(question, winner));
    let times = |other: &Candidate| text::figure(other.cost.median / winner.cost.median);
    let is_timed = matches!(winner.merit, Merit::Time(_));
    let present = present.filter(|present| present.choice != winner.choice);
    if let Some(present) = present {
        reasons.push(format!(
            "What you have now, read with {}, takes {} times as long, in {}.",
            name(question, present),
            times(present),
            text::bytes(present.figures.size)
        ));
    }
    let is_rival = |other: &&Candidate| {
        is_timed && other.fits() && !other.ties(winner) && other.choice.backend != winner.choice.backend
    };
    if let Some(rival) =
        ranked.iter().find(is_rival).filter(|rival| present.is_none_or(|present| present.choice != rival.choice))
    {
        reasons.push(format!(
            "The best that does not tie, {}, takes {} times as long.",
            name(question, rival),
            times(rival)
        ));
    }
    if let Some(requests) = analysis::Entry::new(&winner.record).typical(|trial| trial.requests) {
        reasons.push(format!("A trial made {}.", text::counted(requests as u64, "request")));
    }
    let faster = ranked.iter().filter(|other| !other.fits() && other.cost.high < winner.cost.low);
    let fastest = faster.min_by(|a, b| a.cost.median.total_cmp(&b.cost.median));
    reasons.extend(fastest.map(|faster| format!("{} is faster, but over your limits.", name(question, faster))));
    reasons.join(" ")
}
