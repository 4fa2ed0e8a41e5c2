//! Advice as text for a terminal, and as a page to forward.

mod figures;

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Table;
use super::html::{Page, Part};
use super::output::FINALISTS;
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::model::CacheState;
use crate::model::advice::{self, Advice, Details, Entry, Language, Standing};
use crate::model::record::Record;
use crate::workload::Workload;

/// The entries that have figures: each format's, and the present layout if it is not one of those.
fn measured(advice: &Advice) -> impl Iterator<Item = (&Entry, &Details)> {
    let is_listed = advice.formats.iter().any(|entry| entry.details.as_ref().is_some_and(|details| details.is_present));
    let entries = advice.formats.iter().chain(advice.present.iter().filter(move |_| !is_listed));
    entries.filter_map(|entry| Some((entry, entry.details.as_ref()?)))
}

/// What sets an entry apart, given its number among those that are measured.
fn place(advice: &Advice, number: usize, (entry, details): (&Entry, &Details)) -> String {
    let rank = match entry.status {
        Standing::OverLimit => Some("over limit"),
        _ if number == 0 && advice.winner.is_some() => Some("winner"),
        _ => details.ties_with_winner.then_some("tie"),
    };
    rank.into_iter().chain(details.is_present.then_some("yours now")).join(", ")
}

fn name((entry, details): (&Entry, &Details)) -> String {
    format!("{}{}", entry.backend, if details.own { " (own)" } else { "" })
}

fn table(advice: &Advice) -> Table {
    let trains = advice.goal.workload == Workload::Train;
    let seconds = |seconds: f64| text::duration(seconds * 1e9);
    let row = |(number, (entry, details)): (usize, (&Entry, &Details))| {
        let training = details.utilisation.map(|share| [details.workers.to_string(), format!("{share:.2}")]);
        let figures = [
            text::figure(entry.rows_per_second.unwrap_or(0.0)),
            details.interval.map(text::figure).join("-"),
            match &details.region_seconds[..] {
                [] => seconds(details.pass_seconds),
                times => times.iter().map(|&time| seconds(time)).join(" / "),
            },
            details.write_seconds.map_or_else(|| "-".to_owned(), seconds),
            text::bytes(entry.stored_bytes.unwrap_or(0)),
            text::count(entry.files.unwrap_or(0)),
            details.trials.to_string(),
            if details.extrapolated > 1.0 {
                format!("{}x", text::figure(details.extrapolated))
            } else {
                "no".to_owned()
            },
        ];
        let words = [name((entry, details)), details.layout.clone(), place(advice, number, (entry, details))];
        words.into_iter().chain(training.into_iter().flatten()).chain(figures).collect()
    };
    let rate = if advice.goal.workload.traits().unit == "rows" { "rows/s" } else { "per second" };
    let (each, names) = match &advice.patterns[..] {
        [] => ("per pass", None),
        [_] => ("per region", None),
        several => {
            ("per region", Some(format!("per region: {}", several.iter().map(|pattern| &pattern.name).join(" / "))))
        }
    };
    let figures = [rate, "95% interval", each, "written in", "size", "files", "trials", "extrapolated"];
    let notes =
        measured(advice).filter_map(|(entry, details)| Some(format!("{}: {}", entry.backend, details.note.as_ref()?)));
    Table {
        title: format!("The best layout of each format, out of {} tried", advice.tried.len()),
        header: ["backend", "layout", ""]
            .into_iter()
            .chain(["loaders", "utilisation"].into_iter().filter(|_| trains))
            .chain(figures)
            .collect(),
        word_columns: 3,
        rows: measured(advice).enumerate().map(row).collect(),
        notes: names.into_iter().chain(notes.unique()).collect(),
    }
}

fn left_out(advice: &Advice) -> Vec<String> {
    let line = |name: &str, entry: &Entry| {
        format!("{name} ({}): {}", entry.status, entry.reason.as_deref().unwrap_or_default())
    };
    let formats =
        advice.formats.iter().filter(|entry| entry.details.is_none()).map(|entry| line(&entry.backend, entry));
    formats
        .chain(
            advice
                .present
                .iter()
                .filter(|entry| entry.details.is_none())
                .map(|entry| line("Your present layout", entry)),
        )
        .collect()
}

/// The dataset and the question, in one line.
fn subject(advice: &Advice) -> String {
    let (data, goal) = (&advice.data, &advice.goal);
    let language = if goal.reader == Language::Python { "Python" } else { "Rust" };
    let cache = goal.cache.map(|cache| if cache == CacheState::Cold { ", from the disk" } else { ", from memory" });
    let work = match &advice.patterns[..] {
        [] => goal.workload.traits().title.unwrap_or(goal.workload.name()).to_owned(),
        [only] => only.name.clone(),
        mix => text::list(
            &mix.iter().map(|own| format!("{}% {}", text::figure(own.share * 100.0), own.name)).collect_vec(),
            "and",
        ),
    };
    format!(
        "{} of {}, {} in all. Measured for {} in {language}{}.",
        text::counted(data.rows, "row"),
        text::list(&data.fields, "and"),
        text::bytes(data.bytes),
        work,
        cache.unwrap_or_default()
    )
}

/// `word` as a shell reads it, on one line. A line break inside quotes would take in the indent of the next line, and
/// other control characters do not survive a terminal or a page, so `printf` makes those.
fn shell_word(word: &str) -> String {
    if text::printable(word) == word {
        return shlex::try_quote(word).unwrap_or_default().into_owned();
    }
    let escape = |byte: u8| {
        let is_plain = byte.is_ascii_alphanumeric() || b"./_ ".contains(&byte);
        if is_plain { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    };
    // `$(...)` drops the line breaks at its end. Older shells lack `$'...'`, so it serves only for those.
    let start = word.trim_end_matches('\n');
    format!("\"$(printf '{}')\"{}", start.bytes().map(escape).join(""), r"$'\n'".repeat(word.len() - start.len()))
}

/// Each thing to do next, as its heading and its code.
fn next_steps(advice: &Advice) -> Vec<(&'static str, String)> {
    let Some(winner) = &advice.winner else { return Vec::new() };
    let python = winner.details.as_ref().and_then(|details| details.python.clone());
    let command = winner.convert.as_ref().map(|words| words.iter().map(|word| shell_word(word)).join(" "));
    // Data that stays is read where it is, unless it is in several places.
    let heading = match &python {
        _ if !advice.keep => Some("To write it:"),
        Some(lines) if !lines.contains("arrays={") => Some("To join your files into one store of this layout:"),
        _ => None,
    };
    heading.zip(command).into_iter().chain(python.map(|lines| ("To open it in Python:", lines))).collect()
}

pub(crate) fn text(advice: &Advice) -> String {
    let list = |heading: &str, lines: &[String]| {
        (!lines.is_empty()).then(|| {
            format!("{heading}\n{}", lines.iter().map(|line| format!("- {}", text::printable(line))).join("\n"))
        })
    };
    let answer =
        [Some(advice.verdict.clone()), advice.ties.clone(), advice.why.as_ref().map(|why| format!("Why: {why}"))];
    let steps = next_steps(advice)
        .into_iter()
        .map(|(heading, code)| format!("{heading}\n{}", code.lines().map(|line| format!("  {line}")).join("\n")));
    let parts = [
        Some(answer.iter().flatten().map(|line| text::printable(line)).join("\n")),
        measured(advice).next().map(|_| table(advice).to_string()),
        list("Left out:", &left_out(advice)),
        list("What this test could not see:", &advice.unseen),
    ];
    parts.into_iter().flatten().chain(steps).join("\n\n")
}

/// Writes the advice, its dataset `files` and its page, and returns the page's path. `records` are the finalists'.
pub(crate) fn write(
    advice: &Advice,
    files: &[(String, Vec<u8>)],
    records: &[Record],
    folder: &Path,
) -> Result<PathBuf> {
    let json = (advice::FILE_NAME.to_owned(), (serde_json::to_string_pretty(advice).at(folder)? + "\n").into_bytes());
    for (name, bytes) in files.iter().chain([&json]) {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, bytes)).at(&path)?;
    }
    let mut page = Page::new(&format!("Which format for {}?", advice.data.name), subject(advice), records);
    page.verdict = Some(advice.verdict.clone());
    let section = |heading: &str, bullets: Vec<String>| {
        (!bullets.is_empty()).then(|| Part { section: Some(heading.to_owned()), bullets, ..Part::default() })
    };
    let dataset =
        advice.winner.as_ref().and_then(|winner| files.iter().find(|(name, _)| Some(name) == winner.dataset.as_ref()));
    let (charts, trade_off) = figures::of(advice);
    let parts = [
        Some(Part {
            paragraphs: advice.why.iter().chain(&advice.ties).cloned().collect(),
            figures: charts,
            ..Part::default()
        }),
        Some(next_steps(advice)).filter(|steps| !steps.is_empty()).map(|code| Part {
            section: Some("What to do".to_owned()),
            code,
            file: dataset.map(|(name, bytes)| [name.clone(), String::from_utf8_lossy(bytes).into_owned()]),
            ..Part::default()
        }),
        section("What this test could not see", advice.unseen.clone()),
        Some(Part {
            section: Some(FINALISTS.to_owned()),
            table: Some(table(advice)),
            figures: trade_off.into_iter().collect(),
            ..Part::default()
        }),
        section("Left out", left_out(advice)),
    ];
    page.parts = parts.into_iter().flatten().collect();
    page.write(folder)
}
