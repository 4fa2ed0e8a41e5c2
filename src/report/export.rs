//! Results in the formats of other tools.

use serde_json::{Map, Value, json};

use super::labels::{self, Labels};
use super::table;
use crate::analysis::{Entry, comparisons};
use crate::base::error::{Context, Result};
use crate::base::text::{self, named_enum};
use crate::model::record::Record;

named_enum! {
    pub(crate) enum Format as "format" {
        Bencher = "bencher",
        GithubActionBenchmark = "github-action-benchmark",
        Csv = "csv",
        Markdown = "markdown",
    }
}

pub(crate) fn export(records: &[Record], format: Format) -> Result<String> {
    match format {
        Format::Bencher => Ok(format!("{:#}", Value::Object(records.iter().filter_map(bencher).collect()))),
        Format::GithubActionBenchmark => Ok(format!("{:#}", Value::Array(records.iter().filter_map(github).collect()))),
        Format::Csv => csv(records),
        Format::Markdown => Ok(markdown(records)),
    }
}

/// One benchmark in Bencher Metric Format, whose `latency` is in nanoseconds and `file-size` in bytes.
fn bencher(record: &Record) -> Option<(String, Value)> {
    let time = Entry::new(record).time?;
    let mut measures = Map::new();
    measures.insert("latency".into(), json!({"value": time.median, "lower_value": time.low, "upper_value": time.high}));
    measures.extend(record.stored_bytes.map(|size| ("file-size".into(), json!({"value": size}))));
    Some((record.case.id.clone(), measures.into()))
}

/// One entry for that action's `customSmallerIsBetter` tool.
fn github(record: &Record) -> Option<Value> {
    let time = Entry::new(record).time?;
    Some(json!({
        "name": record.case.id,
        "unit": "ms",
        "value": time.median / 1e6,
        "range": format!("± {:.3}", (time.high - time.low) / 2e6),
        "extra": format!("{}; {}", text::counted(record.trials.len() as u64, "trial"), record.backend_version.as_deref().unwrap_or("version unknown")),
    }))
}

/// A cell that a spreadsheet will not run as a formula.
fn inert(text: &str) -> String {
    let text = text::printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn csv(records: &[Record]) -> Result<String> {
    type Cell = fn(&Entry) -> Option<String>;
    fn some(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let columns: [(&str, Cell); 25] = [
        ("id", |entry| some(Some(&entry.record.case.id))),
        ("workload", |entry| some(Some(entry.record.case.workload))),
        ("backend", |entry| some(Some(&entry.record.case.backend))),
        ("backend_version", |entry| entry.record.backend_version.clone()),
        ("data", |entry| some(Some(&entry.record.case.params.data.name))),
        ("rows", |entry| some(Some(entry.record.case.params.data.rows))),
        ("batch", |entry| some(Some(entry.record.case.params.library.batch))),
        ("chunk", |entry| Some(text::shape(&entry.record.case.params.layout.chunk))),
        ("shard", |entry| entry.record.case.params.layout.shard.as_deref().map(text::shape)),
        ("codec", |entry| some(Some(entry.record.case.params.layout.codec))),
        ("status", |entry| some(Some(entry.record.status))),
        ("reason", |entry| entry.record.reason.clone()),
        ("trials", |entry| some(Some(entry.record.trials.len()))),
        ("median_ns", |entry| some(entry.time.map(|time| time.median))),
        ("low_ns", |entry| some(entry.time.map(|time| time.low))),
        ("high_ns", |entry| some(entry.time.map(|time| time.high))),
        ("mb_per_s", |entry| some(entry.megabytes_per_second().map(|rate| rate.median))),
        ("rows_per_s", |entry| some(entry.rows_per_second().map(|rate| rate.median))),
        ("call_p50_ns", |entry| some(entry.latency(0.5))),
        ("call_p99_ns", |entry| some(entry.latency(0.99))),
        ("logical_bytes", |entry| some(entry.record.logical_bytes)),
        ("stored_bytes", |entry| some(entry.record.stored_bytes)),
        ("files", |entry| some(entry.record.files)),
        ("peak_rss_bytes", |entry| some(entry.record.peak_rss_bytes)),
        ("commit", |entry| entry.record.run.commit.clone()),
    ];
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.map(|(name, _)| name)).context(|| "CSV")?;
    for entry in records.iter().map(Entry::new) {
        writer.write_record(columns.map(|(_, cell)| inert(&cell(&entry).unwrap_or_default()))).context(|| "CSV")?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().context(|| "CSV")?).trim_end().to_owned())
}

fn markdown(records: &[Record]) -> String {
    let comparisons = comparisons(records);
    let labels = Labels::new(&comparisons);
    let tables = comparisons.iter().map(|comparison| table::of(comparison, &labels, false).titled_markdown());
    let cautions = labels::cautions(records).into_iter().map(|caution| text::markdown(&caution));
    itertools::join(std::iter::once(text::markdown(&labels.shared())).chain(tables).chain(cautions), "\n\n")
}
