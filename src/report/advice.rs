//! Advice in words: the winner, why it won, and what the test could not see.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::figures::Plotter;
use super::html::Part;
use super::{Table, labels};
use crate::analysis::advice::{Candidate, Goal};
use crate::analysis::comparisons;
use crate::backend::Tuning;
use crate::base::error::Result;
use crate::base::text;
use crate::data::Codec;
use crate::formats::Registry;
use crate::model::CacheState;
use crate::model::record::{Record, Status};
use crate::workload::Workload;

pub(crate) struct Advice {
    pub verdict: Vec<String>,
    pub table: Table,
    /// What the test could not see, and then what to do next.
    pub rest: Vec<String>,
}

fn layout(record: &Record) -> String {
    let params = &record.case.params;
    let chunk = (!record.settings.has_no_chunks)
        .then(|| format!("chunk {}", labels::rows_or_shape(&params.layout.chunk, params)));
    let shard = params.layout.shard.as_ref().map(|shard| format!("shard {}", labels::rows_or_shape(shard, params)));
    let codec =
        if params.layout.codec == Codec::None { "uncompressed".to_owned() } else { params.layout.codec.to_string() };
    chunk.into_iter().chain(shard).chain([codec]).join(", ")
}

fn name(candidate: &Candidate) -> String {
    format!("{} ({})", candidate.entry.record.case.series(), layout(candidate.entry.record))
}

fn why(ranked: &[Candidate], goal: &Goal) -> String {
    let (winner, entry) = (&ranked[0], &ranked[0].entry);
    let mut reasons =
        vec![format!("One {} of the whole dataset takes {}.", pass(goal), text::duration(winner.cost.median))];
    if let Some(rival) = ranked.iter().find(|rival| rival.fits() && !winner.ties(rival)) {
        reasons.push(format!(
            "The best layout that is clearly slower, {}, takes {} times as long.",
            name(rival),
            text::figure(rival.cost.median / winner.cost.median)
        ));
        if let Some((own, other)) =
            entry.amplification().zip(rival.entry.amplification()).filter(|(own, other)| *other > own * 1.5)
        {
            reasons.push(format!(
                "That one reads {} bytes for each byte wanted, and the winner {}.",
                text::figure(other),
                text::figure(own)
            ));
        }
    }
    if goal.workload.reads() {
        let params = &entry.record.case.params;
        reasons.push(match (params.layout.codec, entry.amplification()) {
            (Codec::None, None) if params.running.dir.is_some() => "It has nothing to decode.".to_owned(),
            (Codec::None, None) => {
                "Its files are mapped into memory, so a row costs one copy: no system call, and nothing to decode."
                    .to_owned()
            }
            (Codec::None, Some(read)) => {
                format!("It has nothing to decode, and reads {} bytes for each byte wanted.", text::figure(read))
            }
            _ if goal.workload.traits().is_sequential => {
                "Reading in order decodes each chunk once, and wastes none of it.".to_owned()
            }
            _ => format!(
                "A request decodes every chunk that it touches, whole, and chunks of {} rows kept that waste low.",
                params.layout.chunk[0]
            ),
        });
    }
    if let Some(requests) = entry.typical(|trial| trial.requests) {
        reasons.push(format!("A trial made {} requests.", text::count(requests as u64)));
    }
    if let Some(faster) = ranked
        .iter()
        .filter(|other| !other.fits() && other.cost.high < winner.cost.low)
        .min_by(|a, b| a.cost.median.total_cmp(&b.cost.median))
    {
        reasons.push(format!("{} is faster, but over your limits.", name(faster)));
    }
    reasons.join(" ")
}

fn pass(goal: &Goal) -> String {
    match goal.workload {
        Workload::Write => "write".to_owned(),
        workload if goal.write_weight > 0.0 => format!("{workload} pass, with {} of a write,", goal.write_weight),
        workload => format!("{workload} pass"),
    }
}

fn blind_spots(winner: &Candidate, searched: &[Record], goal: &Goal) -> String {
    let record = winner.entry.record;
    let (params, memory) = (&record.case.params, record.run.memory_bytes.unwrap_or(u64::MAX));
    let given_up = searched.iter().filter(|record| record.status == Status::Failed).count();
    let unavailable = searched
        .iter()
        .filter(|record| record.status == Status::Unavailable)
        .map(|record| &record.case.backend)
        .unique()
        .join(", ");
    let spots = [
        (params.data.rows < goal.rows).then(|| {
            format!("All of the data. The first {} of {} rows were measured, and times and sizes scaled up; a longer --budget takes more.", text::count(params.data.rows), text::count(goal.rows))
        }),
        (params.reading.cache == Some(CacheState::Warm)).then(|| {
            let (fit, so) = if winner.size > memory { ("Yours will not fit", "so ") } else { ("If yours will not stay", "") };
            format!("Data larger than memory. Every read came from the page cache. {fit} in this machine's {}, {so}ask again with --cache cold: compression gains there.", text::bytes(memory))
        }),
        (params.reading.cache == Some(CacheState::Cold)).then(|| "Caches below this system's, such as a virtual machine's host or a file server.".to_owned()),
        Some(match (&record.format, params.layout.tuning) {
            (None, _) if params.running.dir.is_some() => "Python. These are Rust readers, and Python's can rank the formats otherwise.",
            (None, _) => "Python. These are Rust readers, and Python's can rank the formats otherwise; ask again with --reader python.",
            (Some(_), _) if Registry::built_in().get(&record.case.backend).is_err() => "The backends that --backend did not name.",
            (Some(_), Tuning::Tuned | Tuning::Direct) => "npy and hub, which have no peer, and untuned code. The peers ran as docs/tuning.md describes; --tuning stock ranks the libraries as they come.",
            (Some(_), Tuning::Stock) => "npy and hub, which have no peer.",
        }.to_owned()),
        Some(match (&params.running.dir, &params.running.s3_endpoint) {
            (None, _) => "Other storage, such as a network file system or an object store; ask again with --dir.",
            (Some(_), None) => "Other servers and networks, and what requests and transfers cost.",
            (Some(_), Some(_)) => "Real S3. This one was emulated on this machine, with no limit on bandwidth or on requests.",
        }.to_owned()),
        (params.reading.workers == 1 && goal.workload.reads()).then(|| "Many readers at once; ask again with --workers.".to_owned()),
        Some("Anything but speed and size: appending, editing, metadata, and the tools that your colleagues use.".to_owned()),
        (given_up > 0).then(|| format!("{given_up} layouts that failed or were too slow to finish; search/results.jsonl has each reason.")),
        (!unavailable.is_empty()).then(|| format!("{unavailable}, which is unavailable; see `arraybench backends`.")),
    ];
    format!("What this test could not see:\n{}", spots.into_iter().flatten().map(|spot| format!("- {spot}")).join("\n"))
}

impl Advice {
    /// `ranked` is not empty.
    pub(crate) fn new(ranked: &[Candidate], searched: &[Record], goal: &Goal) -> Self {
        let winner = &ranked[0];
        let tied = ranked[1..].iter().filter(|other| winner.ties(other)).map(name).join("; ");
        let verdict = if winner.fits() {
            [
                format!("Use {}.", name(winner)),
                if tied.is_empty() { "Nothing ties with it.".to_owned() } else { format!("It ties with {tied}.") },
                format!("Why: {}", why(ranked, goal)),
            ]
            .to_vec()
        } else {
            vec![format!(
                "No layout keeps within your limits, of those that the budget allowed. The nearest is {}, at {} in {} files.",
                name(winner),
                text::bytes(winner.size),
                text::count(winner.files)
            )]
        };

        let firsts = ranked.iter().unique_by(|candidate| &candidate.entry.record.case.backend).collect_vec();
        let shown = ranked
            .iter()
            .filter(|candidate| winner.ties(candidate) || firsts.iter().any(|first| std::ptr::eq(*first, *candidate)));
        let row = |candidate: &Candidate| {
            let place = match () {
                () if !candidate.fits() => "over limit",
                () if std::ptr::eq(candidate, winner) => "winner",
                () if winner.ties(candidate) => "tie",
                () => "",
            };
            let cost = candidate.cost;
            vec![
                super::labels::marked(candidate.entry.record),
                layout(candidate.entry.record),
                place.to_owned(),
                text::duration(cost.median),
                text::interval(cost.low, cost.high),
                text::figure(cost.median / winner.cost.median),
                candidate.write.map_or_else(|| "-".to_owned(), |write| text::duration(write.median)),
                text::bytes(candidate.size),
                text::count(candidate.files),
                cost.count.to_string(),
            ]
        };
        let note = |first: &&Candidate| {
            Some(format!("{}: {}", first.entry.record.case.backend, first.entry.record.settings.note.as_ref()?))
        };
        let table = Table {
            title: format!("The best layout of each format, out of {} tried", searched.len()),
            header: vec![
                "backend",
                "layout",
                "",
                "per pass",
                "95% interval",
                "x winner",
                "written in",
                "size",
                "files",
                "trials",
            ],
            word_columns: 3,
            rows: shown.map(row).collect(),
            notes: firsts.iter().filter_map(note).collect(),
        };
        Self { verdict, table, rest: vec![blind_spots(winner, searched, goal)] }
    }

    pub(crate) fn text(&self) -> String {
        format!("{}\n\n{}\n\n{}", self.verdict.join("\n"), self.table, self.rest.join("\n\n"))
    }

    /// Draws the page: this advice, the trade-offs that the search saw, and the finalists' trials.
    pub(crate) fn write(&self, finalists: &[Record], searched: &[Record], folder: &Path) -> Result<PathBuf> {
        let on_s3 = searched.iter().any(|record| record.case.params.running.dir.is_some());
        let figures = Plotter::new(searched).overviews(&comparisons(searched), on_s3).into_iter();
        let figures = figures.filter(|figure| figure.name.contains("trade-off"));
        let figures = figures.map(|figure| super::plot::Figure { name: format!("search-{}", figure.name), ..figure });
        let preface = vec![
            Part {
                section: Some("Advice".to_owned()),
                paragraphs: self.verdict.clone(),
                table: Some(self.table.clone()),
                figures: figures.collect(),
            },
            Part { paragraphs: self.rest.clone(), ..Part::default() },
            Part { section: Some(super::output::FINALISTS.to_owned()), ..Part::default() },
        ];
        super::write_after(preface, finalists, folder)
    }
}
