//! The figures that span comparisons: which a report calls for, and what goes in each.

use itertools::Itertools;

use super::family::{Family, families};
use super::labels;
use super::palette::Palette;
use super::plot::{Bar, Bars, Chart, Figure, Lines, Mark, Scale, Series, Unit};
use crate::analysis::{Comparison, Entry, LAYOUT, Ranking, Summary};
use crate::base::text;
use crate::model::Params;
use crate::model::record::Record;

/// The figure on a page's first screen: how the batch size changes the writes of the first formats.
pub(super) const OPENING: &str = "throughput-1";
/// The formats of the first plot over batch sizes. No such plot has more backends than this, so that its lines stay apart.
const FIRST_FORMATS: [&str; 3] = ["zarr", "tiledb", "hdf5"];

pub(super) struct Plotter {
    pub palette: Palette,
}

/// The families along `varied`, and those along which the chunk and the batch vary together.
fn along<'a, 'r>(comparisons: &[&'a Comparison<'r>], varied: &str) -> Vec<Family<'a, 'r>> {
    let tied = comparisons
        .iter()
        .copied()
        .filter(|comparison| comparison.params.layout.chunk.first() == Some(&comparison.params.library.batch));
    let mut together = families(
        tied.filter(|comparison| comparison.params.layout.chunk == comparison.params.of_raw().layout.chunk),
        &["batch", "chunk"],
    );
    for family in &mut together {
        family.shared.push(("chunk =".to_owned(), "batch".to_owned()));
    }
    together
        .into_iter()
        .chain(families(comparisons.iter().copied(), &[varied]))
        .filter(|family| family.members.len() > 1)
        .collect()
}

/// The families along the number of workers, which by default share the cores as threads.
fn along_workers<'a, 'r>(comparisons: &[&'a Comparison<'r>]) -> Vec<Family<'a, 'r>> {
    let apart = |family: Family<'a, 'r>| {
        let threads_follow = family.members.iter().map(|member| member.params.reading.workers).all_unique();
        if threads_follow { vec![family] } else { families(family.members.into_iter(), &["workers"]) }
    };
    let all = families(comparisons.iter().copied(), &["workers", "threads"]).into_iter().flat_map(apart);
    all.filter(|family| family.members.len() > 1).collect()
}

/// A title that says which of the backends that are shown is fastest over the batch sizes of a family.
fn fastest_over_batches(family: &Family, is_shown: impl Fn(&Entry) -> bool) -> String {
    let workload = family.members[0].workload;
    let rankings = family.members.iter().filter_map(|member| Ranking::of_formats(member, &is_shown));
    let rankings = rankings.filter(|ranking| ranking.entries().count() > 1).collect_vec();
    let is_firm = |entry: &Entry| entry.time.is_some_and(|time| time.count >= Summary::ENOUGH);
    if rankings.len() < family.members.len() || !rankings.iter().flat_map(Ranking::entries).all(is_firm) {
        return format!("How does batch size change {workload} throughput?");
    }
    let formats = |ranking: &Ranking| ranking.tied().map(|entry| entry.record.format().to_owned()).collect_vec();
    let tied = rankings.iter().map(formats).collect_vec();
    let always = tied[0].iter().filter(|format| tied.iter().all(|tied| tied.contains(format))).sorted().collect_vec();
    match always[..] {
        [] => format!("Which format {workload}s fastest depends on the batch size"),
        [one] if tied.iter().all(|tied| tied.len() == 1) => format!("{one} {workload}s fastest at every batch size"),
        [one] => format!("{one} {workload}s fastest, or ties, at every batch size"),
        _ => format!("{} tie for fastest at every batch size", text::list(&always, "and")),
    }
}

impl Plotter {
    pub(super) fn new(records: &[Record]) -> Self {
        Self { palette: Palette::new(records) }
    }

    /// The figures that span comparisons: those of local storage, or those with S3 in them.
    pub(super) fn overviews(&self, comparisons: &[Comparison], on_s3: bool) -> Vec<Figure> {
        let timed = comparisons.iter().filter(|comparison| comparison.timed().next().is_some());
        let places = families(timed.clone(), &["dir", "s3-endpoint", "s3-latency"]);
        let places = places.iter().filter(|family| on_s3 && family.members.len() > 1);
        let timed = timed.filter(|comparison| comparison.params.running.dir.is_some() == on_s3);
        let (writes, reads): (Vec<_>, Vec<_>) = timed.partition(|comparison| !comparison.workload.reads());
        let trade_offs = families(reads.iter().copied(), &LAYOUT);
        let kinds: [(&str, Vec<Figure>); 5] = [
            ("storage", places.map(|family| self.storage(family)).collect()),
            ("throughput", along(&writes, "batch").iter().flat_map(|family| self.throughputs(family)).collect()),
            ("chunk-size", along(&reads, "chunk").iter().filter_map(|family| self.chunk_size(family)).collect()),
            ("scaling", along_workers(&reads).iter().filter_map(|family| self.scaling(family)).collect()),
            ("trade-off", trade_offs.iter().filter_map(|family| self.trade_off(family)).collect()),
        ];
        let prefix = if on_s3 { "s3-" } else { "" };
        let name = |(kind, figures): (&'static str, Vec<Figure>)| {
            figures.into_iter().zip(1..).map(move |(figure, number)| Figure {
                name: format!("{}{kind}-{number}", if kind == "storage" { "" } else { prefix }),
                ..figure
            })
        };
        kinds.into_iter().flat_map(name).collect()
    }

    /// One series per backend, with a point for each member of the family in which it has a value.
    fn series(&self, family: &Family, point: impl Fn(&Comparison, &Entry) -> Option<(f64, Summary)>) -> Vec<Series> {
        let mut all: Vec<Series> = Vec::new();
        for (comparison, entry) in
            family.members.iter().flat_map(|comparison| comparison.entries.iter().map(move |entry| (comparison, entry)))
        {
            let Some(point) = point(comparison, entry) else { continue };
            let label = labels::marked(entry.record);
            match all.iter_mut().find(|series| series.label == label) {
                Some(series) => series.points.push(point),
                None => {
                    all.push(Series {
                        label,
                        look: self.palette.look(entry.record),
                        points: vec![point],
                        joined: true,
                    });
                }
            }
        }
        for series in &mut all {
            series.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        all
    }

    fn sweep(family: &Family, title: String, x: &str, y: &str, mut series: Vec<Series>) -> Option<Figure> {
        // One point shows no change.
        series.retain(|series| series.points.len() > 1);
        series.first()?;
        let ticks = series
            .iter()
            .flat_map(|series| &series.points)
            .map(|(x, _)| *x)
            .sorted_by(f64::total_cmp)
            .dedup()
            .collect();
        let x = Scale { log: Some(true), ticks, ..Scale::new(x, Unit::Plain) };
        let chart = Chart::Lines(Lines { x, y: Scale::new(y, Unit::Plain), series, marks: Vec::new() });
        Some(Figure { name: String::new(), title, subtitle: labels::phrase(&family.shared), chart })
    }

    /// A figure for every few backends, each with the limit.
    fn throughputs(&self, family: &Family) -> Vec<Figure> {
        let rivals = family.members.iter().flat_map(|member| member.timed()).filter(|(entry, _)| !entry.is_limit);
        let cases = rivals.map(|(entry, _)| (entry.record.case.backend.as_str(), entry.record.case.series()));
        let swept = cases.duplicates().map(|(backend, _)| backend).unique();
        let backends = swept.sorted_by_key(|&backend| (!FIRST_FORMATS.contains(&backend), backend)).collect_vec();
        let figure = |backends: &[&str]| {
            let is_shown = |entry: &Entry| backends.contains(&entry.record.case.backend.as_str());
            let series = self.series(family, |comparison, entry| {
                let rate = entry.megabytes_per_second().filter(|_| entry.is_limit || is_shown(entry))?;
                Some((comparison.params.library.batch as f64, rate))
            });
            Self::sweep(
                family,
                fastest_over_batches(family, is_shown),
                "rows per batch",
                "MB/s, higher is better",
                series,
            )
        };
        backends.chunks(FIRST_FORMATS.len()).filter_map(figure).collect()
    }

    fn chunk_size(&self, family: &Family) -> Option<Figure> {
        let workload = family.members[0].workload;
        let whole_rows = family
            .members
            .iter()
            .all(|comparison| comparison.params.layout.chunk == comparison.params.of_raw().layout.chunk);
        let size = |chunk: &[u64]| {
            chunk.iter().take(if whole_rows { 1 } else { chunk.len() }).map(|&extent| extent as f64).product()
        };
        let series = self.series(family, |comparison, entry| {
            Some((size(&comparison.params.layout.chunk), entry.rows_per_second()?))
        });
        let (x, y) = (
            if whole_rows { "rows per chunk" } else { "elements per chunk" },
            format!("{} per second, higher is better", workload.traits().unit),
        );
        Self::sweep(family, format!("How does chunk size change {workload} speed?"), x, &y, series)
    }

    fn scaling(&self, family: &Family) -> Option<Figure> {
        let workload = family.members[0].workload;
        let series = self.series(family, |comparison, entry| {
            let Params { reading, running, .. } = comparison.params;
            // A logarithmic axis has no place for a consumer that loads for itself.
            Some((
                Some(reading.workers * running.ranks.unwrap_or(1)).filter(|&all| all > 0)? as f64,
                entry.rows_per_second()?,
            ))
        });
        let y = format!("{} per second in all, higher is better", workload.traits().unit);
        Self::sweep(
            family,
            format!("How does {workload} speed grow with more readers?"),
            "reader processes",
            &y,
            series,
        )
    }

    fn storage(&self, family: &Family) -> Figure {
        let bars = family.members.iter().flat_map(|comparison| {
            let params = comparison.params;
            let place = match (&params.running.dir, &params.running.s3_endpoint, &params.running.s3_latency) {
                (None, ..) => "local".to_owned(),
                (_, None, _) => "S3".to_owned(),
                (_, _, latency) => {
                    latency.iter().fold("emulated S3".to_owned(), |place, latency| format!("{place} +{latency}"))
                }
            };
            comparison.timed().map(move |(entry, time)| {
                let requests =
                    entry.typical(|trial| trial.requests).map(|count| text::counted(count as u64, "request"));
                let bar = self.bar(entry, time, [text::duration(time.median)].into_iter().chain(requests).join(", "));
                Bar { label: format!("{}, {place}", bar.label), ..bar }
            })
        });
        let scale = Scale::new("median time and 95% interval, shorter is better", Unit::Nanoseconds);
        let rows = bars.sorted_by_key(|bar| bar.label.to_lowercase()).collect();
        Figure {
            name: String::new(),
            title: format!("How does S3 change {} times?", family.members[0].workload),
            subtitle: labels::phrase(&family.shared),
            chart: Chart::Bars(Bars { scale, rows, limit: None }),
        }
    }

    fn trade_off(&self, family: &Family) -> Option<Figure> {
        let point = |entry: &Entry| Some((entry.record.stored_bytes? as f64, entry.rows_per_second()?));
        let entries = family
            .members
            .iter()
            .flat_map(|comparison| comparison.entries.iter().map(move |entry| (*comparison, entry)));
        let rivals: Vec<_> = entries
            .filter(|(_, entry)| !entry.is_limit)
            .filter_map(|(comparison, entry)| Some((comparison, entry, point(entry)?)))
            .collect();
        // From the smallest up, a layout is worth its size only if it is faster than all smaller ones.
        let mut marks: Vec<Mark> = Vec::new();
        for (comparison, entry, (size, speed)) in
            rivals.into_iter().sorted_by(|a, b| a.2.0.total_cmp(&b.2.0).then(b.2.1.median.total_cmp(&a.2.1.median)))
        {
            if marks.last().is_some_and(|smaller| smaller.at.1 >= speed.median) {
                continue;
            }
            // A size within 1% is no saving.
            marks.pop_if(|smaller| smaller.at.0 > size * 0.99);
            let layout =
                labels::parameters(comparison).into_iter().filter(|(name, _)| LAYOUT[1..].contains(&name.as_str()));
            marks.push(Mark {
                at: (size, speed.median),
                text: format!("{}, {}", labels::marked(entry.record), labels::phrase(&layout.collect_vec())),
            });
        }
        if marks.len() < 2 {
            // One layout is both the smallest and the fastest, so there is nothing to trade.
            return None;
        }
        let workload = family.members[0].workload;
        let mut series = self.series(family, |_, entry| point(entry));
        for series in &mut series {
            series.joined = false;
        }
        let y = Scale::new(&format!("{} per second, higher is better", workload.traits().unit), Unit::Plain);
        let x = Scale::new("size on disk, smaller is better; rings mark the best trade-offs", Unit::Bytes);
        Some(Figure {
            name: String::new(),
            title: format!("Which layouts trade size for {workload} speed best?"),
            subtitle: labels::phrase(&family.shared),
            chart: Chart::Lines(Lines { x, y, series, marks }),
        })
    }
}
