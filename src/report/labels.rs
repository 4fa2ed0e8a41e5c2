//! Words for comparisons: what they all share is said once, and each is named by what sets it apart.

use itertools::Itertools;

use crate::analysis::{Comparison, Entry, Summary};
use crate::base::text;
use crate::model::record::{Record, Status};
use crate::model::{CONTIGUOUS, Parameter, Params};
use crate::sys::machine;

pub(super) struct Labels {
    shared: Vec<Parameter>,
}

/// A chunk or a shard as the command line takes it: its rows, unless it splits them.
pub(super) fn rows_or_shape(shape: &[u64], params: &Params) -> String {
    match shape {
        [rows, rest @ ..] if rest.is_empty() || rest == params.data.shape => rows.to_string(),
        _ => text::shape(shape),
    }
}

/// The parameters that a reader needs to be told, for there to be no doubt about the work.
pub(super) fn parameters(comparison: &Comparison) -> Vec<Parameter> {
    shown(&comparison.work, comparison.params)
}

/// What sets the layout of an entry apart, in a comparison of several layouts. It is empty in any other.
pub(super) fn layout_in(comparison: &Comparison, record: &Record) -> String {
    let params = &record.case.params;
    if params.layout.contiguous && comparison.work.iter().all(|(name, _)| name != "chunk") {
        return CONTIGUOUS.to_owned();
    }
    let mut own = params.work(record.case.workload);
    own.retain(|own| !(comparison.work.contains(own) || record.settings.has_no_chunks && own.0 == "chunk"));
    phrase(&shown(&own, params))
}

fn shown(work: &[Parameter], params: &Params) -> Vec<Parameter> {
    let shown = |(name, value): &Parameter| {
        let value = match name.as_str() {
            "seed" if params.data.seed == 0 => return None,
            "chunk" if !params.layout.contiguous => rows_or_shape(&params.layout.chunk, params),
            "shard" => rows_or_shape(params.layout.shard.as_deref()?, params),
            "memory" => text::bytes(params.data.memory?),
            _ => value.clone(),
        };
        Some((name.clone(), value))
    };
    work.iter().filter_map(shown).collect()
}

pub(super) fn phrase<'a>(parameters: impl IntoIterator<Item = &'a Parameter>) -> String {
    text::printable(&itertools::join(parameters.into_iter().map(|(name, value)| format!("{name} {value}")), ", "))
}

/// A record's name in a plot or a sentence, marked if the figure is of our own code.
pub(super) fn marked(record: &Record) -> String {
    match (record.is_own(), record.case.series()) {
        (false, series) => series,
        (true, series) if series == record.case.backend => format!("{series} (own)"),
        (true, series) => format!("{}, own)", series.strip_suffix(')').unwrap_or(&series)),
    }
}

/// `7000x10`: the rows in a batch, and the number of batches.
pub(super) fn batching(comparison: &Comparison) -> String {
    let params = comparison.params;
    format!("{}x{}", params.library.batch, params.data.rows.div_ceil(params.library.batch.max(1)))
}

impl Labels {
    pub(super) fn new(comparisons: &[Comparison]) -> Self {
        let all: Vec<_> = comparisons.iter().map(parameters).collect();
        let in_titles = |(name, _): &Parameter| name == "batch" || name == "chunk";
        let everywhere =
            |parameter: &&Parameter| !in_titles(parameter) && all.iter().all(|others| others.contains(parameter));
        Self { shared: all.iter().take(1).flatten().filter(everywhere).cloned().collect() }
    }

    pub(super) fn shared(&self) -> String {
        if self.shared.is_empty() { "Results".to_owned() } else { format!("In every case: {}", phrase(&self.shared)) }
    }

    /// The parameters of a comparison that not all others share.
    pub(super) fn own(&self, comparison: &Comparison) -> Vec<Parameter> {
        parameters(comparison).into_iter().filter(|parameter| !self.shared.contains(parameter)).collect()
    }

    pub(super) fn title(&self, comparison: &Comparison) -> String {
        let parameters = self.own(comparison);
        let is_write = !comparison.workload.reads();
        let own = parameters.iter().filter(|parameter| !(is_write && parameter.0 == "batch"));
        let name = comparison.workload.traits().title.unwrap_or(comparison.workload.name());
        if is_write {
            format!("{name} {}: {}", batching(comparison), phrase(own))
        } else {
            format!("{name}: {}", phrase(own))
        }
    }
}

pub(super) const FEW_TRIALS: &str =
    "With fewer than 6 trials, an interval is only their range, and covers less than 95%.";
pub(super) const FEW_PROCESSES: &str =
    "Some cases ran in fewer than 6 processes, so their intervals may cover less than 95%.";

/// What a reader must know before trusting these records.
pub(super) fn cautions(records: &[Record]) -> Vec<String> {
    let caution = |record: &Record| {
        [
            (
                record.run.build.as_deref() == Some("debug"),
                "This was a debug build, so its times mean little. Build with --release.",
            ),
            (
                record.run.file_system.as_deref().is_some_and(machine::is_memory),
                "The storage under test was memory, not a disk. Name a folder on a disk with --dir or ARRAYBENCH_DIR.",
            ),
            (
                record.case.params.running.s3_endpoint.is_some(),
                "S3 was emulated by a server on this machine, which shared its cores and its disk. Requests and bytes carry over to real S3. Times are those of a model, which has not been checked against AWS.",
            ),
            (
                record.status == Status::Ok && record.trials.len() < Summary::ENOUGH,
                FEW_TRIALS,
            ),
            (
                record.trials.len() >= Summary::ENOUGH
                    && Entry::new(record).time.is_some_and(|time| time.count < Summary::ENOUGH),
                FEW_PROCESSES,
            ),
        ]
        .map(|(applies, text)| applies.then_some(text))
        .into_iter()
        .chain([record.case.workload.traits().caution])
    };
    records.iter().flat_map(caution).flatten().map(str::to_owned).unique().collect()
}

/// The parameters that all ids share, and each id without those.
pub(crate) fn shorten_ids<'a>(ids: impl Iterator<Item = &'a str>) -> (String, Vec<String>) {
    let ids: Vec<Vec<&str>> = ids.map(|id| id.split('/').collect()).collect();
    // The workload and the backend always stay.
    let everywhere = |part: &&&str| ids.iter().all(|id| id.iter().skip(2).any(|other| other == *part));
    let shared: Vec<_> = ids.iter().take(1).flat_map(|id| id.iter().skip(2)).filter(everywhere).collect();
    (shared.iter().join(" "), ids.iter().map(|id| id.iter().filter(|part| !shared.contains(part)).join(" ")).collect())
}
