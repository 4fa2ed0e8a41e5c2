//! The figures of one comparison. One with nothing to show is left out.

use itertools::Itertools;

use super::figures::Plotter;
use super::labels;
use super::plot::{Bar, Bars, Chart, Figure, Lines, Scale, Series, Unit};
use crate::analysis::{Comparison, Entry, Summary};
use crate::base::text;

fn exact(value: f64) -> Summary {
    Summary { median: value, low: value, high: value, count: 1 }
}

/// Who is fastest at `work`, if there is more than one time to compare.
fn fastest(comparison: &Comparison, work: &str) -> Option<String> {
    comparison.timed().nth(1)?;
    let first =
        comparison.entries.iter().filter(|entry| entry.place == Some(1)).map(|entry| labels::marked(entry.record));
    Some(match &first.collect_vec()[..] {
        [one] => format!("{one} is fastest at {work}"),
        [one, other] => format!("{one} and {other} tie at {work}"),
        [] => format!("Plain files at {work}"),
        all => format!("{} tie for fastest at {work}", all.len()),
    })
}

/// The store whose size is furthest from the data's, unless all are the data's own size to within 2%.
fn oddest_size(comparison: &Comparison) -> Option<String> {
    let share = |entry: &Entry| Some(entry.record.stored_bytes? as f64 / entry.record.logical_bytes?.max(1) as f64);
    let shares = comparison.entries.iter().filter_map(|entry| Some((entry, share(entry)?))).collect_vec();
    let (entry, share) = shares.iter().max_by(|a, b| a.1.ln().abs().total_cmp(&b.1.ln().abs()))?;
    let differs = shares.len() > 1 && (share - 1.0).abs() > 0.02;
    differs.then(|| format!("{} takes {} times the data's size", labels::marked(entry.record), text::figure(*share)))
}

impl Plotter {
    /// `number` is the comparison's place in the report.
    pub(super) fn details(&self, number: usize, comparison: &Comparison) -> Vec<Figure> {
        let (workload, batching) = (comparison.workload, labels::batching(comparison));
        let figure = |kind: &str, title: String, chart: Chart| Figure {
            name: format!("{number:02}-{workload}-{kind}"),
            title,
            subtitle: labels::phrase(&labels::parameters(comparison)),
            chart,
        };
        let work = if workload.reads() { format!("{workload} reads") } else { format!("{batching} {workload}s") };
        let mut figures =
            Vec::from_iter(fastest(comparison, &work).map(|title| figure("time", title, self.times(comparison))));
        if !workload.reads() {
            figures.extend(oddest_size(comparison).map(|title| figure("size", title, self.sizes(comparison))));
            let title = format!("Do batches slow down through a {batching} write?");
            figures.extend(self.progress(comparison).map(|chart| figure("batches", title, chart)));
        }
        figures
    }

    pub(super) fn bar(&self, entry: &Entry, value: Summary, remark: String) -> Bar {
        Bar { label: labels::marked(entry.record), look: self.palette.look(entry.record), value, remark }
    }

    fn times(&self, comparison: &Comparison) -> Chart {
        let bars = comparison.timed().map(|(entry, time)| {
            let multiple =
                entry.multiple.filter(|_| !entry.is_limit).map(|multiple| format!("{}x raw", text::figure(multiple)));
            let parts = [Some(text::duration(time.median)), multiple];
            self.bar(entry, time, parts.into_iter().flatten().join(", "))
        });
        Chart::Bars(Bars {
            scale: Scale::new("median time and 95% interval, shorter is better", Unit::Nanoseconds),
            rows: bars.collect(),
            limit: comparison.limit().and_then(|limit| limit.time).map(|time| time.median),
        })
    }

    fn sizes(&self, comparison: &Comparison) -> Chart {
        let bar = |entry: &Entry| {
            let (size, files) = (entry.record.stored_bytes?, entry.record.files?);
            let remark =
                format!("{}, {} {}", text::bytes(size), text::count(files), if files == 1 { "file" } else { "files" });
            Some(self.bar(entry, exact(size as f64), remark))
        };
        Chart::Bars(Bars {
            scale: Scale::new("size on disk; the dotted line is the data's own size", Unit::Bytes),
            rows: comparison.entries.iter().filter_map(bar).collect(),
            limit: comparison.entries.iter().find_map(|entry| entry.record.logical_bytes).map(|size| size as f64),
        })
    }

    /// The time of each append, pooled over the trials and, where there are many, over neighbours.
    fn progress(&self, comparison: &Comparison) -> Option<Chart> {
        let series = comparison.timed().filter_map(|(entry, _)| {
            let trials = &entry.record.trials;
            let (calls, stride) = (trials.first()?.call_ns.len(), trials.first()?.call_stride.unwrap_or(1));
            let width = calls.div_ceil(35).max(1);
            let point = |first: usize| {
                let times = trials.iter().flat_map(|trial| trial.call_ns.iter().skip(first).take(width));
                Some((first as f64 * stride as f64 + 1.0, Summary::of(times.map(|&time| time as f64))?))
            };
            let points: Vec<_> = (0..calls).step_by(width).filter_map(point).collect();
            (points.len() > 2).then(|| Series {
                label: labels::marked(entry.record),
                look: self.palette.look(entry.record),
                points,
                joined: true,
            })
        });
        let series: Vec<_> = series.collect();
        let ticks = series
            .first()
            .filter(|series| series.points.len() <= 12)
            .map(|series| series.points.iter().map(|(x, _)| *x).collect());
        let x = Scale { log: Some(false), ticks: ticks.unwrap_or_default(), ..Scale::new("batch number", Unit::Plain) };
        let y = Scale::new("time per append, without the final sync", Unit::Nanoseconds);
        (!series.is_empty()).then_some(Chart::Lines(Lines { x, y, series, marks: Vec::new() }))
    }
}
