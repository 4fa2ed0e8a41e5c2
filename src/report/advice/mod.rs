//! Advice as text for a terminal, and as a page to forward.

mod figures;

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Table;
use super::html::{Page, Part};
use super::labels::{FEW_PROCESSES, FEW_TRIALS};
use super::output::FINALISTS;
use crate::base::error::{Context, Result};
use crate::base::text::{self, seconds};
use crate::model::advice::{self, Advice, Details, Entry, Language, Standing};
use crate::model::record::Record;
use crate::workload::Workload;

fn is_same(one: Option<&Entry>, entry: &Entry) -> bool {
    one.is_some_and(|one| {
        (&one.backend, &one.params, one.rows_per_second) == (&entry.backend, &entry.params, entry.rows_per_second)
    })
}

/// The entries that have figures: each format's, and the best lossless and the present layout if they are not among those.
fn measured(advice: &Advice) -> impl Iterator<Item = (&Entry, &Details)> {
    let is_listed = |one: &Entry| advice.formats.iter().any(|entry| is_same(Some(one), entry));
    let lossless = advice.lossless.iter().filter(|one| !is_same(advice.present.as_ref(), one));
    let entries = advice.formats.iter().chain(lossless.chain(&advice.present).filter(move |one| !is_listed(one)));
    entries.filter_map(|entry| Some((entry, entry.details.as_ref()?)))
}

/// What sets an entry apart, given its number among those that are measured.
fn place(advice: &Advice, number: usize, (entry, details): (&Entry, &Details)) -> String {
    let rank = match entry.status {
        Standing::OverLimit => Some("over limit"),
        _ if number == 0 && advice.winner.is_some() => Some("winner"),
        _ => details.ties_with_winner.then_some("tie"),
    };
    rank.into_iter()
        .chain(is_same(advice.lossless.as_ref(), entry).then_some("best lossless"))
        .chain(
            details
                .is_present
                .then(|| if is_same(advice.present.as_ref(), entry) { "yours now" } else { "your files" }),
        )
        .join(", ")
}

fn name((entry, details): (&Entry, &Details)) -> String {
    format!("{}{}", entry.backend, if details.own { " (own)" } else { "" })
}

fn table(advice: &Advice) -> Table {
    type Cell = fn(&Entry, &Details) -> Option<String>;
    fn times(pass: f64, regions: &[f64]) -> String {
        if regions.is_empty() { seconds(pass) } else { regions.iter().map(|&time| seconds(time)).join(" / ") }
    }
    fn counted(each: &[f64], in_words: fn(f64) -> String) -> Option<String> {
        (!each.is_empty()).then(|| each.iter().copied().map(in_words).join(" / "))
    }
    let rate = if advice.unit == "rows" { "rows/s" } else { "per second" };
    let each = if advice.patterns.is_empty() { "per pass" } else { "per region" };
    let loaders: Cell =
        if advice.goal.workload == Workload::Train { |_, own| Some(own.workers.to_string()) } else { |_, _| None };
    let columns: [(&str, Cell); 15] = [
        ("workers", loaders),
        ("utilisation", |_, own| own.utilisation.map(|share| format!("{share:.2}"))),
        (rate, |entry, _| entry.rows_per_second.map(text::figure)),
        ("95% interval", |_, own| own.interval.map(|ends| ends.map(text::figure).join("-"))),
        (each, |_, own| Some(times(own.pass_seconds, &own.region_seconds))),
        ("with dask", |_, own| own.dask.as_ref().map(|dask| times(dask.pass_seconds, &dask.region_seconds))),
        ("requests", |_, own| counted(&own.cloud.as_ref()?.requests, text::figure)),
        ("fetched", |_, own| counted(&own.cloud.as_ref()?.bytes, |bytes| text::bytes(bytes as u64))),
        ("1,000 reads", |_, own| {
            let dollars = own.cloud.as_ref()?.dollars_per_thousand_reads?;
            counted(&[dollars.inside, dollars.outside], text::dollars)
        }),
        ("a month", |_, own| Some(text::dollars(own.cloud.as_ref()?.dollars_per_month))),
        ("write time", |_, own| own.write_seconds.map(seconds)),
        ("size", |entry, _| entry.stored_bytes.map(text::bytes)),
        ("files", |entry, _| entry.files.map(text::count)),
        ("trials", |_, own| Some(own.trials.to_string())),
        ("extrapolated", |_, own| (own.extrapolated > 1.0).then(|| format!("{}x", text::figure(own.extrapolated)))),
    ];
    let is_used = |(_, cell): &(&str, Cell)| measured(advice).any(|(entry, details)| cell(entry, details).is_some());
    let columns = columns.into_iter().filter(is_used).collect_vec();
    let row = |(number, (entry, details)): (usize, (&Entry, &Details))| {
        let words = [name((entry, details)), details.layout.clone(), place(advice, number, (entry, details))];
        words
            .into_iter()
            .chain(columns.iter().map(|(_, cell)| cell(entry, details).unwrap_or_else(|| "-".to_owned())))
            .collect()
    };
    let names = advice.patterns.iter().map(|pattern| &pattern.name).join(" / ");
    let notes =
        measured(advice).filter_map(|(entry, details)| Some(format!("{}: {}", entry.backend, details.note.as_ref()?)));
    Table {
        title: format!("The best layout of each format, out of {} tried", advice.tried.len()),
        header: ["backend", "layout", ""].into_iter().chain(columns.iter().map(|(name, _)| *name)).collect(),
        word_columns: 3,
        rows: measured(advice).enumerate().map(row).collect(),
        notes: (advice.patterns.len() > 1)
            .then(|| format!("per region: {names}"))
            .into_iter()
            .chain(advice.prices.iter().map(|_| "1,000 reads: inside / outside the region".to_owned()))
            .chain(notes.unique())
            .collect(),
    }
}

/// One line for each reason, with all the backends that it applies to.
fn left_out(advice: &Advice) -> Vec<String> {
    let formats = advice.formats.iter().map(|entry| (&*entry.backend, entry));
    let all = advice.present.iter().map(|entry| ("Your present layout", entry)).chain(formats);
    let all = all.filter(|(_, entry)| entry.details.is_none()).collect_vec();
    let line = |(_, first): &(&str, &Entry)| {
        let names = all.iter().filter(|(_, entry)| entry.reason == first.reason).map(|(name, _)| name).join(", ");
        format!("{names} ({}): {}", first.status, first.reason.as_deref().unwrap_or_default())
    };
    all.iter().unique_by(|(_, entry)| &entry.reason).map(line).collect()
}

/// The dataset and the question, in one line.
fn subject(advice: &Advice) -> String {
    let (data, goal) = (&advice.data, &advice.goal);
    let reader = match goal.reader {
        _ if advice.uses_torch => "with a PyTorch DataLoader",
        Language::Xarray => "with xarray",
        Language::Python => "in Python",
        Language::Rust => "in Rust",
    };
    let cache = goal.cache.map(|cache| format!(" and a {cache} page cache")).unwrap_or_default();
    let cache = if reader.starts_with("in") { cache.replacen("and", "with", 1) } else { cache };
    let cache = if advice.prices.is_some() { " on S3".to_owned() } else { cache };
    let work = match &advice.patterns[..] {
        [] => goal.workload.traits().title.unwrap_or(goal.workload.name()).to_owned(),
        [only] => only.name.clone(),
        mix => {
            text::list(&mix.iter().map(|own| format!("{:.0}% {}", own.share * 100.0, own.name)).collect_vec(), "and")
        }
    };
    format!(
        "{} of {}, {} in all. Measured for {work}, {reader}{cache}.",
        text::counted(data.rows, "row"),
        text::list(&data.fields, "and"),
        text::bytes(data.bytes),
    )
}

/// Each thing to do next, as its heading and its code.
fn next_steps(advice: &Advice) -> Vec<(&'static str, String)> {
    let Some(winner) = &advice.winner else { return Vec::new() };
    let python = winner.details.as_ref().and_then(|details| details.python.clone());
    let command = winner.convert.as_ref().filter(|_| !advice.keep).map(|words| match words.last() {
        Some(out) if advice.data.is_object => format!("advice.convert({})", serde_json::Value::from(&**out)),
        _ => text::shell_command(words),
    });
    // Only files that were timed where they are can be opened so.
    let is_in_place = winner.details.as_ref().is_some_and(|details| details.is_in_place);
    let python =
        python.filter(|lines| !advice.keep || is_in_place || advice.prices.is_some() || lines.contains("arrays={"));
    [("To write it:", command), ("To open it in Python:", python)]
        .into_iter()
        .filter_map(|(heading, code)| Some((heading, code?)))
        .collect()
}

/// What follows the verdict, each with its heading.
fn reasons(advice: &Advice) -> impl Iterator<Item = String> {
    [("Why", &advice.why), ("Speed", &advice.gain), ("Error", &advice.error), ("Cost", &advice.cost)]
        .into_iter()
        .filter_map(|(heading, words)| Some(format!("{heading}: {}", words.as_ref()?)))
}

pub(crate) fn text(advice: &Advice) -> String {
    let list = |heading: &str, lines: &[String]| {
        (!lines.is_empty()).then(|| {
            format!("{heading}\n{}", lines.iter().map(|line| format!("- {}", text::printable(line))).join("\n"))
        })
    };
    let answer = [advice.verdict.clone()].into_iter().chain(reasons(advice)).map(|line| text::printable(&line));
    let steps = next_steps(advice)
        .into_iter()
        .map(|(heading, code)| format!("{heading}\n{}", code.lines().map(|line| format!("  {line}")).join("\n")));
    let details = [
        measured(advice).next().map(|_| table(advice).to_string()),
        advice.ties.as_deref().filter(|ties| !ties.is_empty()).map(text::printable),
        list("Left out:", &left_out(advice)),
        list("What this test could not see:", &advice.unseen),
    ];
    answer.chain(steps).chain(details.into_iter().flatten()).join("\n\n")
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
    // Advice leaves out the intervals that these warn of.
    page.cautions.retain(|caution| ![FEW_TRIALS, FEW_PROCESSES].contains(&caution.as_str()));
    let section = |heading: &str, bullets: Vec<String>| {
        (!bullets.is_empty()).then(|| Part { section: Some(heading.to_owned()), bullets, ..Part::default() })
    };
    let dataset =
        advice.winner.as_ref().and_then(|winner| files.iter().find(|(name, _)| Some(name) == winner.dataset.as_ref()));
    let (mut charts, mut trade_off) = figures::of(advice);
    // Under a bound, size against speed is the question itself.
    charts.splice(..0, trade_off.take_if(|_| advice.error.is_some()));
    let parts = [
        Some(Part {
            paragraphs: reasons(advice).collect(),
            code: next_steps(advice),
            file: dataset.map(|(name, bytes)| [name.clone(), String::from_utf8_lossy(bytes).into_owned()]),
            figures: charts,
            ..Part::default()
        }),
        Some(Part {
            section: Some(FINALISTS.to_owned()),
            paragraphs: advice.ties.iter().filter(|ties| !ties.is_empty()).cloned().collect(),
            table: Some(table(advice)),
            figures: trade_off.into_iter().collect(),
            ..Part::default()
        }),
        section("Left out", left_out(advice)),
        section("What this test could not see", advice.unseen.clone()),
    ];
    page.parts = parts.into_iter().flatten().collect();
    page.write(folder)
}
