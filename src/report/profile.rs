//! A program's profile as text and as a page, and two profiles as a table.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use plotters::style::RGBColor;

use super::Table;
use super::changes::tally;
use super::html::{Page, Part};
use super::plot::{Bar, Bars, Chart, Figure, Grids, Scale, SeriesStyle, Strips, Unit};
use crate::analysis::{CountChange, Summary};
use crate::base::error::{Context, Result};
use crate::base::text::{self, seconds};
use crate::model::profile::{self, Cure, Profile, Reads};

/// What [`text()`] gives, beside the page.
pub(crate) const TEXT_FILE: &str = "profile.txt";
const LINES_IN_TEXT: usize = 5;
const LINES_ON_PAGE: usize = 30;

const OPENING: (RGBColor, &str) = (RGBColor(230, 159, 0), "opening");
const READING: (RGBColor, &str) = (RGBColor(0, 114, 178), "reading and unpacking");
const DECODING: (RGBColor, &str) = (RGBColor(0, 158, 115), "decoding");
const WAITING: (RGBColor, &str) = (RGBColor(204, 121, 167), "waiting for workers");
const GREY: RGBColor = RGBColor(150, 150, 150);

/// The parts of the wall time that are at least half a percent of it.
fn parts(profile: &Profile) -> Vec<((RGBColor, &'static str), f64)> {
    let waiting = &profile.waiting;
    let rest = if profile.unseen.is_empty() { "imports and computing" } else { "all that was not traced" };
    let parts = [
        (OPENING, waiting.opening),
        (READING, waiting.reading),
        (DECODING, waiting.decoding),
        ((WAITING.0, "dask's own work"), waiting.dask),
        ((WAITING.0, "other work in the DataLoader"), waiting.loader),
        ((GREY, rest), profile.wall_seconds - profile.waiting_seconds),
    ];
    parts.into_iter().filter(|(_, time)| *time >= profile.wall_seconds / 200.0).collect()
}

fn division(profile: &Profile) -> String {
    let parts = parts(profile).into_iter().map(|((_, name), time)| format!("{} {name}", seconds(time)));
    format!("It ran for {}: {}.", seconds(profile.wall_seconds), parts.format(", "))
}

fn table(profile: &Profile, most: usize) -> Option<Table> {
    let has_s3 = profile.reads.iter().any(|reads| reads.requests.is_some());
    let row = |reads: &Reads| {
        let fetched = [reads.requests.map(text::count), reads.fetched_bytes.map(text::bytes)];
        let fetched = fetched.into_iter().filter(|_| has_s3).map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
        let words =
            [reads.line.as_deref().unwrap_or("-"), &reads.path, &reads.array, &reads.library].map(str::to_owned);
        let counts = [reads.calls, reads.opens].map(text::count);
        let sizes = [reads.wanted_bytes, reads.unpacked_bytes].map(text::bytes);
        words.into_iter().chain([seconds(reads.waiting_seconds)]).chain(counts).chain(sizes).chain(fetched).collect()
    };
    let more = profile.reads.len().checked_sub(most).filter(|&more| more > 0);
    (!profile.reads.is_empty()).then(|| Table {
        title: "What each line reads".to_owned(),
        header: ["line", "file", "array", "library", "waited", "calls", "opens", "wanted", "unpacked"]
            .into_iter()
            .chain(["requests", "fetched"].into_iter().filter(|_| has_s3))
            .collect(),
        word_columns: 4,
        rows: profile.reads.iter().take(most).map(row).collect(),
        notes: more.map(|more| format!("{} has {more} more.", profile::FILE_NAME)).into_iter().collect(),
    })
}

fn heading(profile: &Profile, number: usize, cure: &Cure) -> String {
    let times = [cure.wall_seconds, profile.wall_seconds].map(seconds);
    format!("Cure {}. {}: {} in place of {}", number + 1, cure.title, times[0], times[1])
}

/// A cure's sentences, and its lines of code, which are indented.
fn steps(profile: &Profile, cure: &Cure) -> Vec<String> {
    let cause = (!profile.verdict.contains(&cure.cause)).then(|| format!("The cause: {}.", cure.cause));
    let line =
        cure.line.iter().zip(&cure.code).flat_map(|(line, code)| [format!("{line} has:"), format!("    {code}")]);
    let command = cure.convert.as_ref().map(|words| format!("    {}", text::shell_command(words)));
    let change = cure.change.lines().map(str::to_owned);
    cause.into_iter().chain(line).chain(change).chain(command).chain(cure.proof.clone()).collect()
}

pub(crate) fn text(profile: &Profile) -> String {
    let block = |heading: &str, lines: &[String], mark: &str| {
        let lines = lines.iter().map(|line| format!("\n{mark}{}", text::printable(line))).join("");
        (!lines.is_empty()).then(|| format!("{}{lines}", text::printable(heading)))
    };
    let cures = profile.cures.iter().enumerate();
    let cures = cures.map(|(number, cure)| block(&heading(profile, number, cure), &steps(profile, cure), "  "));
    let rest = [
        Some(division(profile)),
        table(profile, LINES_IN_TEXT).map(|table| table.to_string()),
        block("Not seen:", &profile.unseen, "- "),
        block("Notes:", &profile.notes, "- "),
    ];
    [Some(text::printable(&profile.verdict))].into_iter().chain(cures).chain(rest).flatten().join("\n\n")
}

fn bars(name: &str, title: &str, rows: impl Iterator<Item = (String, RGBColor, f64, String)>) -> Figure {
    let bar = |(label, colour, time, remark)| {
        let time: f64 = time * 1e9;
        Bar {
            label,
            look: SeriesStyle { colour, pattern: 0 },
            value: Summary { median: time, low: time, high: time, count: 1 },
            remark,
        }
    };
    let scale = Scale { log: Some(false), ..Scale::new("wall time", Unit::Nanoseconds) };
    let chart = Chart::Bars(Bars { scale, rows: rows.map(bar).collect(), limit: None });
    Figure { name: name.to_owned(), title: title.to_owned(), subtitle: String::new(), chart }
}

fn time_figure(profile: &Profile) -> Figure {
    let row = |((colour, name), time): ((RGBColor, &str), f64)| {
        (name.to_owned(), colour, time, format!("{}, {:.0}%", seconds(time), time / profile.wall_seconds * 100.0))
    };
    bars("time", "Where the time goes", parts(profile).into_iter().map(row))
}

fn cure_figure(profile: &Profile) -> Option<Figure> {
    let row = |cure: &Cure| {
        let time = cure.proved_wall_seconds.unwrap_or(cure.wall_seconds);
        let how = if cure.proved_wall_seconds.is_some() { "measured" } else { "predicted" };
        (cure.title.clone(), READING.0, time, format!("{}, {how}", seconds(time)))
    };
    let now = ("Now".to_owned(), GREY, profile.wall_seconds, seconds(profile.wall_seconds));
    (!profile.cures.is_empty()).then(|| {
        bars("cures", "The whole program with each cure", [now].into_iter().chain(profile.cures.iter().map(row)))
    })
}

fn grid_figure(profile: &Profile) -> Option<Figure> {
    let request = profile.request.as_ref()?;
    let panel = |(when, chunk): (&str, Option<[u64; 2]>)| {
        chunk.map(|chunk| (format!("{when}: chunks of {}", text::shape(&chunk)), chunk))
    };
    Some(Figure {
        name: "request".to_owned(),
        title: format!("One read of {}, on its chunks", request.array),
        subtitle: "blue is what it wants, orange the chunks that it touches".to_owned(),
        chart: Chart::Grids(Grids {
            axes: request.axes.clone(),
            shape: request.shape,
            start: request.start,
            end: request.end,
            panels: [("Now", Some(request.chunk)), ("New", request.new_chunk)].into_iter().filter_map(panel).collect(),
        }),
    })
}

fn timeline_figure(profile: &Profile) -> Option<Figure> {
    (!profile.timeline.is_empty()).then(|| Figure {
        name: "timeline".to_owned(),
        title: "What each process does".to_owned(),
        subtitle: String::new(),
        chart: Chart::Strips(Strips {
            nanoseconds: profile.wall_seconds * 1e9,
            key: [OPENING, READING, DECODING, WAITING],
            rows: profile.timeline.iter().map(|lane| (lane.name.clone(), lane.steps.clone())).collect(),
        }),
    })
}

/// Writes the profile, its text and its page, and returns the page's path.
pub(crate) fn write(profile: &Profile, folder: &Path) -> Result<PathBuf> {
    let json = serde_json::to_string(profile).at(folder)?;
    for (name, content) in [(profile::FILE_NAME, json), (TEXT_FILE, text(profile))] {
        fs::write(folder.join(name), content + "\n").at(&folder.join(name))?;
    }
    let mut page = Page::new(&format!("Profile of {}", profile.program), division(profile), &[]);
    page.verdict = Some(profile.verdict.clone());
    page.parts.push(Part {
        figures: [time_figure(profile)].into_iter().chain(grid_figure(profile)).collect(),
        ..Part::default()
    });
    for (number, cure) in profile.cures.iter().enumerate() {
        // The page shows a paragraph with a line break in it as code.
        let steps = steps(profile, cure);
        let runs = steps.chunk_by(|a, b| a.starts_with("    ") && b.starts_with("    "));
        let paragraph = |run: &[String]| {
            run.iter()
                .map(|line| line.strip_prefix("    ").map_or_else(|| line.clone(), |code| format!("{code}\n")))
                .join("")
        };
        page.parts.push(Part {
            section: Some(heading(profile, number, cure)),
            paragraphs: runs.map(paragraph).collect(),
            ..Part::default()
        });
    }
    let figures = cure_figure(profile).into_iter().chain(timeline_figure(profile)).collect();
    page.parts.push(Part {
        section: Some("Details".to_owned()),
        table: table(profile, LINES_ON_PAGE),
        figures,
        ..Part::default()
    });
    for (heading, lines) in [("Not seen", &profile.unseen), ("Notes", &profile.notes)] {
        page.parts.extend((!lines.is_empty()).then(|| Part {
            section: Some(heading.to_owned()),
            bullets: lines.clone(),
            ..Part::default()
        }));
    }
    page.write(folder)
}

pub(crate) fn changes(changes: &[CountChange], notes: Vec<String>) -> Table {
    let row = |change: &CountChange| {
        let show = if change.count.ends_with("bytes") { text::bytes } else { text::count };
        let words = [change.array.clone(), change.count.to_owned(), change.verdict.to_string()];
        words
            .into_iter()
            .chain([show(change.old), show(change.new), change.ratio.map(text::change).unwrap_or_default()])
            .collect()
    };
    Table {
        title: tally(changes.iter().map(|change| change.verdict)),
        header: vec!["array", "count", "verdict", "old", "new", "per wanted byte"],
        word_columns: 3,
        rows: changes.iter().map(row).collect(),
        notes,
    }
}
