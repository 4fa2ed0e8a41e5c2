//! Trying cures by replaying the program's reads, the cheapest first: code, then a layout, then a format.

pub(super) mod cause;
mod edits;
mod formats;
mod found;
mod layouts;
mod python;
mod remedy;
mod replay;
mod store;
mod subject;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use found::Tried;
use itertools::Itertools;
pub(super) use store::Copies;

use self::edits::Edit;
use self::found::Bench;
use self::remedy::Remedy;
use self::replay::Replayer;
use self::subject::Subject;
use super::hook::Hook;
use super::program::Run;
use super::trace::{Group, Library, Time, Trace};
use crate::base::console::say;
use crate::base::text;
use crate::model::profile::CureKind;
use crate::sys::interrupt;

/// A cure that leaves more than this share of the wall time is not listed.
const WORTH_LISTING: f64 = 0.9;
/// Lines with a smaller share of the wall time are left alone, and so is a program with no larger one.
const SMALLEST_LINE: f64 = 0.02;
const SMALLEST_SUM: f64 = 0.05;
const MOST_LINES: usize = 6;
/// If the program's reads took this many times as long as their replay, they came from the disk or a network.
const COLD_PACE: f64 = 3.0;

pub(super) struct Found {
    /// Each with the wall time that it should give. The one to recommend is first.
    pub cures: Vec<(Tried, f64)>,
    pub notes: Vec<String>,
}

/// Why a group's reads cannot be made again, if they cannot.
fn obstacle(trace: &Trace, group: &Group) -> Option<&'static str> {
    match group.array.library {
        Library::MemoryMap | Library::Csv | Library::Pillow | Library::File => Some("such reads are only counted"),
        _ if group.sample.is_empty() => Some("it is only opened"),
        library if library != Library::Dask && trace.is_under_dask(group.site.as_ref()) => {
            Some("dask reads it, and the trace did not see it opened with its chunks")
        }
        _ if group.opener().keywords.is_none() => Some("the call that opens or reads it cannot be repeated"),
        _ if group.client.as_ref().is_some_and(|client| client.has_keys) => {
            Some("the program passes its own keys to S3, and a replay has only those in the environment")
        }
        _ if !group.array.is_on_s3() && !group.array.path.exists() => Some("it is no local file, or is gone"),
        _ => None,
    }
}

/// One remedy for one line, if it gains.
fn attempt(remedy: &Remedy, subject: &Subject, bench: &mut Bench) -> Option<Tried> {
    let Edit { title, change, site, steering } = edits::of(remedy, subject)?;
    let cost = subject.measure(&remedy.applied_to(&subject.order), &mut bench.replayer);
    let cost = bench.or_note(title, cost)?;
    log::info!("{remedy:?}: {cost:.3} s for {:.3} s, at a pace of {:.2}", subject.cost(), subject.pace);
    subject.gains_clearly(cost).then(|| Tried {
        kind: CureKind::Code,
        rank: remedy.rank(),
        title,
        data: subject.group.path(),
        cause: cause::cured_by(remedy, subject.group),
        change,
        site,
        convert: None,
        saved: subject.saved(cost),
        chunk: None,
        steering,
        conversions: Vec::new(),
        proof: None,
    })
}

/// Each kind of change in code, for all the lines that it helps.
fn in_code(subjects: &[Subject], bench: &mut Bench) -> Vec<Tried> {
    let mut cures: Vec<Tried> = Vec::new();
    for subject in subjects {
        for remedy in remedy::candidates(subject) {
            let Some(cure) = attempt(&remedy, subject, bench) else { continue };
            let cure = cure.without_later_chunks(&subject.group.array);
            match cures.iter_mut().find(|other| other.title == cure.title) {
                Some(first) => first.take_in(cure),
                None => cures.push(cure),
            }
        }
    }
    cures
}

fn in_layouts(subjects: &[Subject], bench: &mut Bench) -> Vec<Tried> {
    let has_layout = |subject: &&Subject| !matches!(subject.group.array.library, Library::Numpy | Library::HuggingFace);
    let stores = subjects.iter().filter(has_layout).map(|subject| &subject.group.array.path).unique();
    let best = |path: &PathBuf| {
        let readers =
            subjects.iter().filter(has_layout).filter(|subject| subject.group.array.path == *path).collect_vec();
        let all = readers.iter().fold(Time::default(), |sum, subject| sum + subject.saved(0.0));
        (bench.wall_with(all) <= bench.wall * WORTH_LISTING).then(|| layouts::best(readers, bench))?
    };
    stores.filter_map(best).collect()
}

/// Another format must gain twice as much again as any other cure. Joining files need not.
fn in_formats(subject: &Subject, others: &[Tried], bench: &mut Bench) -> Option<Tried> {
    let best = others.iter().map(|cure| bench.wall_with(cure.saved)).fold(bench.wall, f64::min);
    let may_win = |saved: Time, bench: &Bench| subject.group.files > 1 || 2.0 * bench.wall_with(saved) <= best;
    let tried = may_win(subject.saved(0.0), bench).then(|| formats::as_npy(subject, bench))?;
    bench.or_note("One npy file", tried)?.filter(|cure| may_win(cure.saved, bench))
}

/// Each time, the lowest rank of those that gain about as much as any that is left.
fn ranked(cures: Vec<Tried>, bench: &Bench) -> Vec<(Tried, f64)> {
    let timed = cures.into_iter().map(|cure| (bench.wall_with(cure.saved), cure));
    let mut left = timed
        .filter(|(wall, _)| *wall <= bench.wall * WORTH_LISTING)
        .sorted_by_key(|(_, cure)| cure.rank)
        .collect_vec();
    let next = || {
        let best = left.iter().map(|(wall, _)| *wall).reduce(f64::min)?;
        let (wall, cure) = left.remove(left.iter().position(|(wall, _)| bench.is_tie(*wall, best))?);
        Some((cure, wall))
    };
    std::iter::from_fn(next).collect()
}

pub(super) fn find(run: &Run, hook: &Hook, budget: Duration, scratch: &Path) -> Found {
    let trace = &run.trace;
    let weights = trace.timeline.weights();
    let shares = trace.groups().map(|group| (weights.wall(group.storage_time()) / run.seconds, group));
    // Below dask, the libraries' reads are another view of the same time.
    let shares = shares.filter(|(_, group)| !trace.is_asked_of_dask(group));
    let lines = shares.filter(|&(share, _)| share >= SMALLEST_LINE).sorted_by(|a, b| b.0.total_cmp(&a.0)).collect_vec();
    let notes = lines.first().filter(|(share, _)| *share > 1.0 - WORTH_LISTING).and_then(|(_, group)| {
        obstacle(trace, group).map(|obstacle| format!("No cure was tried for {}: {obstacle}.", group.path()))
    });
    let notes = Vec::from_iter(notes);
    let lines = lines.into_iter().filter(|(_, group)| obstacle(trace, group).is_none()).take(MOST_LINES).collect_vec();
    let matters = lines.iter().map(|(share, _)| share).sum::<f64>() >= SMALLEST_SUM;
    let Some(environment) = trace.environment.as_ref().filter(|_| matters) else {
        return Found { cures: Vec::new(), notes };
    };

    say!("\narraybench: trying cures, for up to {}", humantime::format_duration(budget));
    let replayer = Replayer::new(hook, environment, budget);
    let mut bench = Bench { replayer, scratch, wall: run.seconds - trace.setup_ns as f64 / 1e9, weights, notes };
    let rest = (run.seconds - trace.waiting(&weights).storage()).max(0.0) / lines.len() as f64;
    let mut subjects = Vec::new();
    for (_, group) in lines {
        let threads = group.time().total() / weights.wall(group.time());
        let subject = Subject::new(group, rest * threads, &mut bench.replayer);
        subjects.extend(bench.or_note(&format!("Cures for {}", group.path()), subject));
    }
    if let Some(subject) =
        subjects.first().filter(|subject| subject.pace >= COLD_PACE && !subject.group.array.is_on_s3())
    {
        bench.notes.push(format!(
            "The program's reads took {} times as long as their replay, which finds the files in the page cache. \
             Each gain is a ratio from the replay, and may differ on a cold disk.",
            text::figure(subject.pace)
        ));
    }
    let mut cures = in_code(&subjects, &mut bench);
    // A copy on the disk would be faster in any layout.
    for subject in subjects.extract_if(.., |subject| subject.group.array.is_on_s3()) {
        let command =
            text::shell_command(&["arraybench", "advise", "--data", &subject.group.path()].map(str::to_owned));
        bench
            .notes
            .push(format!("No other layout is tried for data on S3. For Zarr and Parquet, `{command}` does that."));
    }
    cures.extend(in_layouts(&subjects, &mut bench));
    let format = subjects.first().and_then(|subject| in_formats(subject, &cures, &mut bench));
    cures.extend(format);
    if interrupt::take() {
        bench.notes.push("It was interrupted before all cures were tried.".to_owned());
    } else if bench.replayer.deadline.left().is_zero() {
        bench.notes.push("The time ran out before all cures were tried; raise --budget.".to_owned());
    }
    Found { cures: ranked(cures, &bench), notes: bench.notes }
}
