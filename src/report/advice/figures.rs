//! The charts of an advice page. Each marks the winner.

use itertools::Itertools;

use super::{measured, name, place};
use crate::analysis::Summary;
use crate::base::text;
use crate::data::Method;
use crate::model::advice::{Advice, Details, Entry, Tried};
use crate::report::palette::Palette;
use crate::report::plot::{Bar, Bars, Chart, Figure, Lines, Mark, Scale, Series, Unit};
use crate::workload::Workload;
use crate::workload::train::BUSY;

const SEARCHED: &str = "every layout of the search, from its short trials on a sample";

fn exactly(value: f64) -> Summary {
    Summary { median: value, low: value, high: value, count: 1 }
}

fn format_of<'a>(advice: &'a Advice, backend: &'a str) -> &'a str {
    let mut entries = advice.formats.iter().chain(&advice.present);
    entries.find(|entry| entry.backend == backend).map_or(backend, |entry| &entry.format)
}

fn series_name(backend: &str, loss: Option<Method>) -> String {
    loss.map_or_else(|| backend.to_owned(), |method| format!("{backend}, {method}"))
}

struct Charts<'a> {
    advice: &'a Advice,
    palette: Palette,
}

impl Charts<'_> {
    /// A bar for each entry, from its value and the words for that.
    fn bars(
        &self,
        scale: Scale,
        limit: Option<f64>,
        value: impl Fn(&Entry, &Details) -> Option<(Summary, String)>,
    ) -> Chart {
        let bar = |(number, (entry, details)): (usize, (&Entry, &Details))| {
            let (value, words) = value(entry, details)?;
            let remark = [words, place(self.advice, number, (entry, details))]
                .into_iter()
                .filter(|part| !part.is_empty())
                .join(", ");
            Some(Bar {
                label: name((entry, details)),
                look: self.palette.look_of(&entry.format, &entry.backend),
                value,
                remark,
            })
        };
        Chart::Bars(Bars { scale, rows: measured(self.advice).enumerate().filter_map(bar).collect(), limit })
    }

    /// Every layout of the search at the point that `at` gives it, with `best` and the present layout marked.
    fn scatter(&self, best: &Entry, [x, y]: [Scale; 2], at: impl Fn(&Tried) -> (f64, f64)) -> Chart {
        let advice = self.advice;
        let kinds = advice.tried.iter().map(|tried| (&tried.backend, tried.loss)).unique();
        let series = kinds.map(|(backend, loss)| {
            let label = series_name(backend, loss);
            let own = advice.tried.iter().filter(|tried| (&tried.backend, tried.loss) == (backend, loss));
            Series {
                look: self.palette.look_of(format_of(advice, backend), &label),
                label,
                points: own.map(&at).map(|(x, y)| (x, exactly(y))).collect(),
                joined: false,
            }
        });
        let mark = |role: &str, entry: &Entry| {
            let layout = &entry.details.as_ref()?.layout;
            let tried = advice.tried.iter().find(|tried| tried.backend == entry.backend && tried.layout == *layout)?;
            Some(Mark { at: at(tried), text: format!("{role}: {}, {layout}", entry.backend) })
        };
        let present = advice.present.as_ref().filter(|_| !advice.keep).and_then(|present| mark("yours now", present));
        let marks = mark(if advice.winner.is_some() { "the winner" } else { "the nearest to your limits" }, best);
        let lossless = advice.lossless.as_ref().and_then(|lossless| mark("the best lossless", lossless));
        let marks = marks
            .into_iter()
            .chain(present)
            .chain(lossless)
            .unique_by(|mark| (mark.at.0.to_bits(), mark.at.1.to_bits()));
        Chart::Lines(Lines { x, y, series: series.collect(), marks: marks.collect() })
    }

    fn trade_off(&self, best: &Entry) -> Option<Figure> {
        let what = if self.advice.goal.workload == Workload::Train { " that one process loads" } else { "" };
        let speed = format!("{} per second{what}, higher is better", self.advice.unit);
        let scales = [Scale::new("size on disk, smaller is better", Unit::Bytes), Scale::new(&speed, Unit::Plain)];
        (self.advice.tried.len() > 1).then(|| Figure {
            name: "search-trade-off-1".to_owned(),
            title: "Size against speed, for every layout that was tried".to_owned(),
            subtitle: SEARCHED.to_owned(),
            chart: self.scatter(best, scales, |tried| (tried.stored_bytes as f64, tried.rows_per_second)),
        })
    }

    /// The first two patterns of a mix against each other.
    fn patterns(&self, best: &Entry) -> Option<Figure> {
        let [first, second, ..] = &self.advice.patterns[..] else { return None };
        let scales = [first, second].map(|pattern| Scale {
            log: Some(true),
            ..Scale::new(&format!("{} per second, higher is better", pattern.name), Unit::Plain)
        });
        Some(Figure {
            name: "search-trade-off-2".to_owned(),
            title: format!(
                "{}{} against {}: no chunk shape is best at both",
                first.name[..1].to_uppercase(),
                &first.name[1..],
                second.name
            ),
            subtitle: SEARCHED.to_owned(),
            chart: self.scatter(best, scales, |tried| (1.0 / tried.region_seconds[0], 1.0 / tried.region_seconds[1])),
        })
    }
}

/// The charts that compare the formats, and the one of all layouts that were tried.
pub(super) fn of(advice: &Advice) -> (Vec<Figure>, Option<Figure>) {
    let Some((best, details)) = measured(advice).next() else { return (Vec::new(), None) };
    let entries = advice
        .formats
        .iter()
        .chain(&advice.present)
        .map(|entry| (entry.format.clone(), entry.backend != entry.format, entry.backend.clone()));
    let series =
        |tried: &Tried| (format_of(advice, &tried.backend).to_owned(), true, series_name(&tried.backend, tried.loss));
    let entries = entries.chain(advice.tried.iter().filter(|tried| tried.loss.is_some()).map(series));
    let (charts, unit) = (Charts { advice, palette: Palette::of_series(entries) }, advice.unit);
    let figure = |name: &str, title: String, subtitle: &str, chart| Figure {
        name: name.to_owned(),
        title,
        subtitle: subtitle.to_owned(),
        chart,
    };
    let busy = details.utilisation.map(|share| {
        let scale = Scale { log: Some(false), ..Scale::new("percent of the time, higher is better", Unit::Plain) };
        let chart = charts.bars(scale, Some(BUSY * 100.0), |_, details| {
            let percent = details.utilisation? * 100.0;
            Some((exactly(percent), format!("{percent:.0}%, loaders: {}", details.workers)))
        });
        let title = format!("{} keeps the accelerator busy {:.0}% of the time", best.backend, share * 100.0);
        figure("advice-utilisation", title, "the dotted line is the usual pass mark", chart)
    });
    let speed = charts.bars(
        Scale::new(&format!("{unit} per second, higher is better"), Unit::Plain),
        advice.limit_rows_per_second,
        |entry, details| {
            let median = entry.rows_per_second?;
            let [low, high] = details.interval.unwrap_or([median; 2]);
            Some((Summary { median, low, high, count: details.trials }, text::figure(median)))
        },
    );
    let limit = if advice.limit_rows_per_second.is_some() {
        "; the dotted line is plain files from Rust, the storage's limit"
    } else {
        ""
    };
    let title = format!("{} gives {} {unit} a second", best.backend, text::figure(best.rows_per_second.unwrap_or(0.0)));
    let speed = figure("advice-speed", title, &format!("each format in its best layout{limit}"), speed);
    let size = charts.bars(
        Scale::new("size on disk, smaller is better", Unit::Bytes),
        advice.goal.max_size.map(|most| most as f64),
        |entry, _| entry.stored_bytes.map(|bytes| (exactly(bytes as f64), text::bytes(bytes))),
    );
    let limit = if advice.goal.max_size.is_some() { "; the dotted line is your limit" } else { "" };
    let title = format!("{} takes {} on disk", best.backend, text::bytes(best.stored_bytes.unwrap_or(0)));
    let size = figure("advice-size", title, &format!("the whole dataset, in the same layouts{limit}"), size);
    // Bars that are all about equal say nothing.
    let differ = |value: fn(&Entry) -> Option<f64>| {
        let values = measured(advice).filter_map(|(entry, _)| value(entry)).minmax().into_option();
        values.is_some_and(|(least, most)| most > 1.1 * least)
    };
    let figures = [
        busy.filter(|_| differ(|entry| entry.details.as_ref()?.utilisation)),
        Some(speed).filter(|_| differ(|entry| entry.rows_per_second)),
        charts.patterns(best),
        Some(size).filter(|_| differ(|entry| entry.stored_bytes.map(|bytes| bytes as f64))),
    ];
    (figures.into_iter().flatten().collect(), charts.trade_off(best))
}
