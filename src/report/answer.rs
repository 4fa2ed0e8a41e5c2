//! The start of a report: for each workload, which format to use, and one plot.

use itertools::Itertools;
use serde::Serialize;

use super::labels::{self, Labels, marked};
use super::palette::Palette;
use super::plot::{Chart, DotRow, Dots, Figure, Marker, Scale, Unit};
use crate::analysis::{Answer, Entry, Ranking, Summary};
use crate::backend::Tuning;
use crate::base::text;
use crate::workload::Workload;

/// One workload's answer, as the page shows it.
#[derive(Serialize)]
pub(super) struct Card {
    pub heading: String,
    pub verdict: String,
    pub sentences: Vec<String>,
}

fn heading(workload: Workload) -> &'static str {
    [
        (Workload::Write, "Writing"),
        (Workload::Scan, "Scanning"),
        (Workload::Shuffle, "Shuffling"),
        (Workload::Append, "Appending"),
        (Workload::Slices, "Slices"),
        (Workload::Series, "Series"),
        (Workload::Crops, "Crops"),
        (Workload::Mix, "The mix"),
    ]
    .into_iter()
    .find_map(|(named, heading)| (named == workload).then_some(heading))
    .unwrap_or(workload.name())
}

/// A format, with the library if that is a Python one.
fn name(entry: &Entry) -> String {
    let record = entry.record;
    if record.format() == record.case.backend {
        marked(record)
    } else {
        format!("{} through {}", record.format(), marked(record))
    }
}

fn names(entries: &[&Entry], last: &str) -> String {
    text::list(&entries.iter().copied().map(name).collect_vec(), last)
}

/// What follows the leaders' names: by how much they lead.
fn lead(ranking: &Ranking) -> String {
    let ahead =
        ranking.runner_up().map(|(next, lead)| format!("{} times as fast as {}", text::figure(lead), name(next)));
    let leaders = ranking.leaders();
    match (leaders.len(), ahead) {
        (1, _) if ranking.tied().count() > 1 => "is not clearly ahead".to_owned(),
        (1, Some(ahead)) => format!("is {ahead}"),
        (1, None) => "is the only one that was measured".to_owned(),
        // The others may tie only through a wide interval, and lead by less.
        (_, Some(ahead)) => format!("tie, and {} is {ahead}", name(leaders[0])),
        (_, None) => "tie".to_owned(),
    }
}

/// Why the order of the formats may not hold, if a table says so of the limit, the leaders or the runner-up.
fn doubt(answer: &Answer) -> Option<String> {
    let runner_up = answer.formats.runner_up().map(|(entry, _)| entry);
    let mut deciding = answer.formats.tied().chain(runner_up).chain(answer.comparison.limit());
    deciding.find_map(|entry| {
        let (record, name) = (entry.record, entry.record.case.series());
        if record.run.order.as_deref() == Some("sequential") {
            Some("the backends ran one after another, while the machine may have drifted".to_owned())
        } else if entry.time.is_some_and(|time| time.count < Summary::ENOUGH) {
            Some(format!("{name} has too few independent trials for an interval"))
        } else {
            record.warnings.first().map(|warning| format!("{name}: {warning}"))
        }
    })
}

/// Which formats to use, in words that start a sentence.
fn verdict(answer: &Answer) -> String {
    let lead_in = match doubt(answer) {
        _ if answer.formats.entries().count() == 1 => "",
        Some(_) => "Probably ",
        None => "Use ",
    };
    // The order within a tie is luck, and would change from run to run.
    let leaders = answer.formats.leaders().into_iter().sorted_by_key(|entry| entry.record.format()).collect_vec();
    format!("{lead_in}{}.", names(&leaders, "or"))
}

fn sentences(answer: &Answer) -> Vec<String> {
    let (leaders, comparison) = (answer.formats.leaders(), answer.comparison);
    let mut sentences = vec![format!("{} {}.", if leaders.len() == 1 { "It" } else { "They" }, lead(&answer.formats))];
    sentences.extend(doubt(answer).map(|doubt| format!("The order is in doubt: {doubt}.")));
    let leads = |entry: &Entry| leaders.iter().any(|leader| std::ptr::eq(*leader, entry));
    let (unsteady, steady): (Vec<_>, Vec<_>) =
        answer.formats.tied().partition(|entry| !leads(entry) && answer.formats.is_behind_elsewhere(entry));
    if !unsteady.is_empty() {
        let batch = comparison.params.library.batch;
        sentences.push(format!("Tied at batches of {batch}, but behind at another size: {}.", names(&unsteady, "and")));
    }
    let caveat = |entry: &Entry| {
        let ties = if leads(entry) { "" } else { " ties, with a caveat" };
        Some(format!("{}{ties}: {}.", entry.record.case.backend, entry.record.settings.note.as_ref()?))
    };
    sentences.extend(steady.into_iter().filter_map(caveat));
    let layout = |entry: &&Entry| {
        let layout = labels::layout_in(comparison, entry.record);
        (!layout.is_empty()).then(|| format!("{} with {layout}", entry.record.case.backend))
    };
    let layouts = leaders.iter().filter_map(layout).join("; ");
    sentences.extend((!layouts.is_empty()).then(|| format!("Fastest layout: {layouts}.")));

    let is_library = |entry: &Entry| !entry.record.is_own();
    let is_python = |entry: &Entry| is_library(entry) && entry.record.format.is_some();
    let mut named = leaders.clone();
    for (among, admits) in [("Among libraries", &is_library as &dyn Fn(&Entry) -> bool), ("From Python", &is_python)] {
        if !named.iter().any(|entry| admits(entry))
            && let Some(ranking) = Ranking::of_formats(comparison, admits)
        {
            // Some may tie only through a wide interval, so the fastest one's figure is not theirs.
            let best = ranking.leaders();
            let ends = [best[0], best[best.len() - 1]].into_iter().filter_map(|entry| entry.time);
            let lag = ends.map(|time| text::figure(time.median / answer.formats.time())).dedup().join(" to ");
            sentences.push(format!("{among}, use {}, and expect {lag} times as long.", names(&best, "or")));
            named.extend(best);
        }
    }
    if answer.disagreeing > 0 {
        sentences.push(format!("Another format leads in {} of {} cases.", answer.disagreeing, answer.others + 1));
    }
    sentences
}

impl Card {
    pub(super) fn of(answer: &Answer) -> Self {
        Self {
            heading: heading(answer.comparison.workload).to_owned(),
            verdict: verdict(answer),
            sentences: sentences(answer),
        }
    }
}

/// The answers between several formats, for a terminal.
pub(super) fn text(answers: &[Answer], labels: &Labels) -> Option<String> {
    let line = |answer: &Answer| {
        let (initial, rest) = verdict(answer).split_at_checked(1).map(|(a, b)| (a.to_lowercase(), b.to_owned()))?;
        let work = heading(answer.comparison.workload);
        let place = labels.title(answer.comparison);
        Some(text::printable(&format!("{work}: {initial}{rest} {} [{place}]", sentences(answer).join(" "))))
    };
    let lines = answers.iter().filter(|answer| answer.formats.entries().count() > 1).filter_map(line).join("\n");
    (!lines.is_empty()).then_some(lines)
}

/// A row for each backend, with a marker for each of its tunings. A format's Python libraries follow its Rust one.
pub(super) fn figure(answer: &Answer, labels: &Labels, palette: &Palette) -> Figure {
    let comparison = answer.comparison;
    let limit = comparison.limit().and_then(|limit| limit.time).map(|time| time.median);
    let place =
        |entry: &Entry| answer.formats.entries().position(|ranked| ranked.record.format() == entry.record.format());
    let row_name = |entry: &Entry| {
        let case = &entry.record.case;
        std::iter::once(case.backend.clone())
            .chain(case.params.library.option.iter().map(|(key, value)| format!("{key}={value}")))
            .join(" ")
    };
    let rivals = comparison.timed().filter(|(entry, _)| !entry.is_limit);
    let rivals = rivals.sorted_by_key(|(entry, _)| (place(entry), entry.record.format.is_some(), row_name(entry)));
    let row = |(label, entries): (String, Vec<(&Entry, _)>)| {
        let marker = |entry: &Entry| match entry.record.case.params.library.tuning {
            Tuning::Stock => Marker::Ring,
            _ if entry.record.is_own() => Marker::Square,
            Tuning::Tuned | Tuning::Direct => Marker::Dot,
        };
        let (main, _) = entries.iter().min_by_key(|(entry, _)| entry.record.case.params.library.tuning as usize)?;
        let median = main.time?.median;
        Some(DotRow {
            label: if entries.iter().all(|(entry, _)| entry.record.is_own()) {
                format!("{label} (own)")
            } else {
                label
            },
            note: labels::layout_in(comparison, main.record),
            colour: palette.look(main.record).colour,
            remark: limit.map_or_else(|| text::duration(median), |limit| format!("{}x", text::figure(median / limit))),
            marks: entries.iter().map(|(entry, time)| (marker(entry), *time)).collect(),
        })
    };
    let groups = rivals.chunk_by(|(entry, _)| row_name(entry));
    let rows = groups.into_iter().map(|(label, entries)| (label, entries.collect())).filter_map(row).collect();
    let leaders = answer.formats.tied().map(|entry| entry.record.format()).collect_vec();
    let verdict = match leaders[..] {
        [one] if doubt(answer).is_some() => format!("{one} may lead"),
        [one] => format!("{one} leads"),
        [one, other] => format!("{one} and {other} tie"),
        _ => format!("{} formats tie", leaders.len()),
    };
    let line = if limit.is_some() { "time; dotted line and 1x are raw" } else { "time" };
    Figure {
        name: format!("answer-{}", comparison.workload),
        title: format!("{}: {verdict}", heading(comparison.workload)),
        subtitle: labels::phrase(&labels.own(comparison)),
        chart: Chart::Dots(Dots {
            scale: Scale { log: Some(true), ..Scale::new(line, Unit::Nanoseconds) },
            rows,
            limit,
            key: [(Marker::Ring, "stock"), (Marker::Dot, "tuned"), (Marker::Square, "direct, or own")],
        }),
    }
}
