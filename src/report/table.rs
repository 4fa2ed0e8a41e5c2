//! A comparison as a table of text, for the terminal and the page.

use std::fmt;

use comfy_table::CellAlignment;
use itertools::Itertools;
use serde::Serialize;

use super::labels::Labels;
use crate::analysis::{Comparison, Entry};
use crate::backend::{Code, RAW};
use crate::base::text;
use crate::model::SyncMode;
use crate::model::record::Status;
use crate::workload::Workload;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Table {
    pub title: String,
    pub header: Vec<&'static str>,
    /// How many leading columns hold words. The rest hold numbers.
    pub word_columns: usize,
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
}

impl Table {
    pub(crate) fn titled_markdown(&self) -> String {
        format!("### {}\n\n{}", text::markdown(&self.title), self.markdown())
    }

    /// The header, the rows and the notes in GitHub's Markdown.
    pub(crate) fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule =
            (0..self.header.len()).map(|column| if column < self.word_columns { "---" } else { "---:" }.to_owned());
        let rows = self.rows.iter().map(|row| line(row.iter().map(|cell| text::markdown(cell)).collect()));
        let table = [line(self.header.iter().map(|name| text::markdown(name)).collect()), line(rule.collect())]
            .into_iter()
            .chain(rows);
        let notes = self.notes.iter().map(|note| format!("\n- {}", text::markdown(note))).join("");
        format!("{}\n{notes}", itertools::join(table, "\n")).trim_end().to_owned()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING).set_header(&self.header);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| text::printable(cell))));
        table.column_iter_mut().skip(self.word_columns).for_each(|column| {
            column.set_cell_alignment(CellAlignment::Right);
        });
        write!(f, "{}\n{}", text::printable(&self.title), table.trim_fmt())?;
        self.notes.iter().try_for_each(|note| write!(f, "\n   {}", text::printable(note)))
    }
}

/// Which tables a column is in.
#[derive(PartialEq)]
enum In {
    All,
    Reads,
    Peers,
    S3,
    Training,
    /// Only on the page, which has the room.
    Page,
}

type Cell = fn(&Entry) -> Option<String>;

const COLUMNS: &[(&str, In, Cell)] = &[
    ("format", In::Peers, |entry| Some(entry.record.format().to_owned())),
    ("backend", In::All, |entry| Some(entry.record.case.series())),
    ("code", In::All, |entry| Some(if entry.record.is_own() { Code::Own } else { Code::Library }.to_string())),
    ("place", In::All, place),
    ("utilisation", In::Training, |entry| entry.utilisation().map(|share| format!("{:.2}", share.median))),
    ("median", In::All, |entry| entry.time.map(|time| text::duration(time.median))),
    ("95% interval", In::All, |entry| {
        entry.time.filter(|_| entry.record.trials.len() > 1).map(|time| text::interval(time.low, time.high))
    }),
    ("MB/s", In::All, |entry| entry.megabytes_per_second().map(|rate| text::figure(rate.median))),
    ("x raw", In::All, |entry| entry.multiple.map(text::figure)),
    ("rows/s", In::Reads, |entry| entry.rows_per_second().map(|rate| text::figure(rate.median))),
    ("open", In::Reads, |entry| entry.typical(|trial| trial.open_ns).map(text::duration)),
    ("p50", In::Reads, |entry| entry.latency(0.5).map(text::duration)),
    ("p99", In::Reads, |entry| entry.latency(0.99).map(text::duration)),
    ("read/wanted", In::Reads, |entry| entry.amplification().map(text::figure)),
    ("requests", In::S3, |entry| entry.typical(|trial| trial.requests).map(|count| text::count(count as u64))),
    ("written in", In::Reads, |entry| {
        entry.record.preparation.as_ref().map(|write| text::duration(write.wall_ns as f64))
    }),
    ("size", In::All, |entry| entry.record.stored_bytes.map(text::bytes)),
    ("files", In::All, |entry| entry.record.files.map(text::count)),
    ("peak memory", In::All, |entry| entry.record.peak_rss_bytes.map(text::bytes)),
    ("CPU time", In::Page, |entry| entry.typical(|trial| trial.cpu_ns).map(text::duration)),
    ("I/O calls", In::Page, |entry| {
        entry.typical(|trial| trial.read_calls?.checked_add(trial.write_calls?)).map(|calls| text::count(calls as u64))
    }),
];

fn place(entry: &Entry) -> Option<String> {
    match entry.place {
        _ if entry.record.status != Status::Ok => Some(entry.record.status.to_string()),
        _ if entry.is_limit => Some("limit".to_owned()),
        Some(1) if entry.tied => Some("tied for fastest".to_owned()),
        Some(1) => Some("fastest".to_owned()),
        _ => entry.lag.map(|lag| format!("{}x slower", text::figure(lag))),
    }
}

/// What the figures leave unsaid about an entry.
fn remarks(entry: &Entry, comparison: &Comparison) -> Vec<String> {
    let record = entry.record;
    let buffered = !comparison.workload.reads() && comparison.params.library.sync == SyncMode::Buffered;
    let retries: u64 = record.trials.iter().filter_map(|trial| trial.retries).fold(0, u64::saturating_add);
    let ranks = 0..record.trials.first().map_or(0, |trial| trial.rank_ns.len());
    let ranks: Vec<f64> = ranks.filter_map(|rank| entry.typical(|trial| trial.rank_ns.get(rank).copied())).collect();
    let remarks = [
        ranks.iter().copied().minmax().into_option().map(|(least, most)| {
            format!("the fastest rank took {}, and the slowest {}", text::duration(least), text::duration(most))
        }),
        (retries > 0)
            .then(|| format!("its times include {} that failed, and the retries", text::counted(retries, "request"))),
        record.short_reason().map(str::to_owned),
        record.settings.note.clone(),
        record.settings.get("read_method").filter(|_| record.case.backend == RAW).map(|method| {
            let way = if method == "mmap" { "a memory map" } else { "plain reads" };
            let why = if record.case.params.library.option.is_empty() { ", the faster way here" } else { "" };
            format!("used {way}{why}")
        }),
        record
            .settings
            .syncs_itself
            .as_ref()
            .filter(|_| buffered)
            .map(|what| format!("the library syncs anyway ({what})")),
        record.emulated.as_ref().map(|method| {
            let instead = if method == "read" { "asked for lists of rows" } else { "read whole rows" };
            format!("has no `{method}`, so the harness {instead}")
        }),
        record.store.as_ref().map(|store| format!("kept at {}", store.display())),
    ];
    remarks.into_iter().flatten().chain(record.warnings.iter().cloned()).collect()
}

pub(super) fn of(comparison: &Comparison, labels: &Labels, for_page: bool) -> Table {
    let wanted = |place: &In| {
        *place == In::All
            || (*place == In::Reads && comparison.workload.reads())
            || (*place == In::Peers && comparison.has_peers())
            || (*place == In::S3 && comparison.params.running.dir.is_some())
            || (*place == In::Training && comparison.workload == Workload::Train)
            || (*place == In::Page && for_page)
    };
    let columns: Vec<_> = COLUMNS.iter().filter(|(_, place, _)| wanted(place)).collect();
    let row = |entry: &Entry| {
        let absent = if entry.time.is_some() { "-" } else { "" };
        columns.iter().map(|(_, _, cell)| cell(entry).unwrap_or_else(|| absent.to_owned())).collect()
    };
    let remarks: Vec<_> = comparison
        .entries
        .iter()
        .flat_map(|entry| remarks(entry, comparison).into_iter().map(move |remark| (remark, entry)))
        .collect();
    let note = |remark: &String| {
        let subjects = remarks.iter().filter(|(other, _)| other == remark).map(|(_, entry)| entry.record.case.series());
        format!("{}: {remark}", itertools::join(subjects, ", "))
    };
    let names =
        |group: &Vec<&Entry>| text::list(&group.iter().map(|entry| entry.record.case.series()).collect_vec(), "and");
    let ties = comparison.ties().iter().map(|group| format!("{} tie", names(group))).collect_vec();
    Table {
        title: labels.title(comparison),
        header: columns.iter().map(|(name, ..)| *name).collect(),
        word_columns: 3 + usize::from(comparison.has_peers()),
        rows: comparison.entries.iter().map(row).collect(),
        notes: ties.into_iter().chain(remarks.iter().map(|(remark, _)| remark).unique().map(note)).collect(),
    }
}
