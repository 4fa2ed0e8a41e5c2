//! A run and its cures as a [`Profile`].

use std::ffi::OsString;
use std::path::Path;

use itertools::Itertools;

use super::cures::{Found, Tried, cause};
use super::program::Run;
use super::trace::{Group, Library, Time, Weights};
use crate::base::text::{self, percent};
use crate::model::profile::{self, Bound, Cure, Profile, Reads, RequestOnGrid, Waiting};

/// A smaller share of the wall time than this is not what holds a program back.
const BINDING: f64 = 0.2;

/// The script or the module, or else the command's first word.
fn program_name(command: &[OsString]) -> String {
    let words = command.iter().map(|word| word.to_string_lossy()).collect_vec();
    let script = words
        .iter()
        .map(|word| Path::new(&**word))
        .find(|word| word.extension().is_some_and(|ending| ending == "py" || ending == "sh"));
    let module = words.iter().tuple_windows().find(|(flag, _)| *flag == "-m").map(|(_, module)| Path::new(&**module));
    let path = script.or(module).unwrap_or(Path::new(&command[0]));
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}

fn reads(group: &Group, weights: &Weights) -> Reads {
    Reads {
        path: group.path(),
        files: group.files,
        array: group.name.clone(),
        library: group.array.library.to_string(),
        line: group.site.as_ref().map(ToString::to_string),
        calls: group.calls,
        opens: group.opening.count,
        seconds: group.time().total(),
        waiting_seconds: weights.wall(group.time()),
        wanted_bytes: group.wanted,
        unpacked_bytes: group.unpacked,
        requests: group.client.as_ref().map(|_| group.fetched[0]),
        fetched_bytes: group.client.as_ref().map(|_| group.fetched[1]),
    }
}

fn cure((tried, wall_seconds): (Tried, f64)) -> Cure {
    let (proved_wall_seconds, proof) = tried.proof.map_or((None, None), |(seconds, words)| (seconds, Some(words)));
    Cure {
        kind: tried.kind,
        title: tried.title.to_owned(),
        cause: tried.cause,
        change: tried.change,
        line: tried.site.as_ref().map(ToString::to_string),
        code: tried.site.map(|site| site.text),
        convert: tried.convert,
        wall_seconds,
        proved_wall_seconds,
        proof,
    }
}

/// The group's middle request, on the axis where it wastes most and the one where it touches most chunks.
fn on_grid(group: &Group, found: &Found) -> Option<RequestOnGrid> {
    let array = &group.array;
    let chunk = array.grid()?;
    let region = group.sample.get(group.sample.len() / 2)?.selection.region();
    let axes = 0..chunk.len().min(region.len());
    let length = |axis: usize| region[axis].end - region[axis].start;
    let wasteful = axes.clone().rev().max_by_key(|&axis| chunk[axis] / length(axis))?;
    let crossed = axes.rev().filter(|&axis| axis != wasteful).max_by_key(|&axis| length(axis).div_ceil(chunk[axis]))?;
    let pair = [wasteful.min(crossed), wasteful.max(crossed)];
    let mut rechunked = found.cures.iter().filter_map(|(cure, _)| cure.chunk.as_ref());
    let new_chunk = rechunked.find(|(other, _)| other.path == array.path && other.shape == array.shape);
    Some(RequestOnGrid {
        array: if array.name.is_empty() { group.path() } else { array.name.clone() },
        axes: pair.map(|axis| array.axis_name(axis)),
        shape: pair.map(|axis| array.shape[axis].max(region[axis].end)),
        start: pair.map(|axis| region[axis].start),
        end: pair.map(|axis| region[axis].end),
        chunk: pair.map(|axis| chunk[axis]),
        new_chunk: new_chunk.map(|(_, chunk)| pair.map(|axis| chunk[axis])),
    })
}

struct Outcome<'a> {
    program: String,
    run: &'a Run,
    waiting: Waiting,
    /// The wall time of the reads in workers that nothing waited for.
    hidden: f64,
    has_loader: bool,
    slowest: Option<&'a Group>,
    found: &'a Found,
}

impl Outcome<'_> {
    fn share(&self, seconds: f64) -> f64 {
        seconds / self.run.seconds.max(1e-9)
    }

    fn bound(&self) -> Bound {
        let storage = self.share(self.waiting.storage());
        let decoding = self.share(self.waiting.decoding);
        match () {
            () if !self.found.cures.is_empty() || storage >= BINDING.max(decoding) => Bound::Storage,
            // Resizing and the like follow it, and count as computing.
            () if decoding >= (BINDING / 2.0).max(storage) => Bound::Decoding,
            () => Bound::Other,
        }
    }

    fn verdict(&self, has_unseen: bool) -> String {
        let program = &self.program;
        let storage = percent(self.share(self.waiting.storage()));
        let unseen = &self.run.trace.unseen;
        if let Some((cure, wall)) = self.found.cures.first() {
            let gain = match cure.proof.as_ref().and_then(|(seconds, _)| *seconds) {
                Some(proved) => format!("made it {}", text::times(self.run.seconds / proved)),
                None => format!("would make it {}", text::times(self.run.seconds / wall)),
            };
            let Tried { data, cause, title, .. } = cure;
            return format!("{program} waits {storage} of its time for {data}: {cause}. {title} {gain} as fast.");
        }
        let start = if has_unseen {
            "Storage is not the problem, as far as the trace sees"
        } else {
            "Storage is not the problem"
        };
        let parses_csv =
            self.run.trace.groups().any(|group| {
                group.array.library == Library::Csv && group.decoding.total() * 2.0 > self.waiting.decoding
            });
        match (self.bound(), self.slowest) {
            (Bound::Storage, Some(group)) => {
                format!(
                    "{program} waits {storage} of its time for {}: {}. No cure was found.",
                    group.path(),
                    cause::of(group)
                )
            }
            _ if unseen.is_certain() => {
                format!("The reads of {program} were not seen, so it is not known how long it waits for data.")
            }
            _ if self.share(self.hidden) >= BINDING && !self.has_loader => format!(
                "The threads or workers of {program} read for {} of its time, but it was not seen to wait for them.",
                percent(self.share(self.hidden))
            ),
            (Bound::Decoding, _) if parses_csv => format!(
                "{program} spends {} of its time parsing CSV. Parse it once, and keep the table as Parquet.",
                percent(self.share(self.waiting.decoding))
            ),
            (Bound::Decoding, _) => format!(
                "{start}: {program} spends {} of its time decoding images, and {storage} reading.",
                percent(self.share(self.waiting.decoding))
            ),
            _ if self.share(self.waiting.loader) >= BINDING => format!(
                "{start}: {program} waits {storage} of its time for reads, and {} for other work in its DataLoader.",
                percent(self.share(self.waiting.loader))
            ),
            _ => format!("{start}: {program} waits {storage} of its time for data."),
        }
    }

    fn notes(&self) -> Vec<String> {
        let run = self.run;
        let ending = match run.exit_code {
            _ if run.was_interrupted => {
                Some("The program was interrupted, so all figures are for the part that ran.".to_owned())
            }
            0 => None,
            code => Some(format!("The program failed with status {code}, so all figures are for the part that ran.")),
        };
        let hidden = (self.share(self.hidden) >= BINDING).then(|| {
            format!("Its workers read for another {}, while it did other things.", text::duration(self.hidden * 1e9))
        });
        ending.into_iter().chain(hidden).chain(self.found.notes.iter().cloned()).unique().collect()
    }
}

pub(super) fn of(command: &[OsString], run: &Run, found: Found) -> Profile {
    let trace = &run.trace;
    let weights = trace.timeline.weights();
    let share = |group: &Group| weights.wall(group.storage_time());
    let outcome = Outcome {
        program: if trace.is_cell() { "The cell".to_owned() } else { program_name(command) },
        run,
        waiting: trace.waiting(&weights),
        hidden: weights.hidden(trace.library_groups().fold(Time::default(), |sum, group| sum + group.time())),
        has_loader: weights.for_loader > 0.0,
        slowest: trace
            .groups()
            .filter(|group| !trace.is_asked_of_dask(group))
            .max_by(|a, b| share(a).total_cmp(&share(b))),
        found: &found,
    };
    let unseen = trace.unseen.in_words();
    let reads = trace.library_groups().map(|group| reads(group, &weights));
    Profile {
        schema: profile::SCHEMA,
        exit_code: run.exit_code,
        was_interrupted: run.was_interrupted,
        wall_seconds: run.seconds,
        waiting_seconds: outcome.waiting.total().min(run.seconds),
        waiting: outcome.waiting,
        bound_by: outcome.bound(),
        verdict: outcome.verdict(!unseen.is_empty()),
        unseen,
        notes: outcome.notes(),
        reads: reads.sorted_by(|a, b| b.seconds.total_cmp(&a.seconds)).collect(),
        request: outcome.slowest.filter(|_| outcome.bound() == Bound::Storage).and_then(|group| on_grid(group, &found)),
        timeline: trace.timeline.lanes(),
        program: outcome.program,
        cures: found.cures.into_iter().map(cure).collect(),
    }
}
