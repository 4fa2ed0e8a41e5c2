//! Each case over many runs.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::html::{Page, Part};
use super::palette::Palette;
use super::plot::{Chart, Figure, Lines, Mark, Scale, Series, Unit};
use super::{Table, labels};
use crate::analysis::{Entry, steps};
use crate::error::Result;
use crate::record::Record;
use crate::text;

/// Draws the runs, each with its name, and returns the table of lasting steps and the page's path.
pub(crate) fn write(runs: &[(String, Vec<Record>)], threshold: f64, folder: &Path) -> Result<(Table, PathBuf)> {
    let all = || runs.iter().flat_map(|(_, records)| records);
    let cases: Vec<&Record> =
        all().filter(|record| Entry::new(record).time.is_some()).unique_by(|record| &record.case.id).collect();
    let (shared, names) = labels::shorten_ids(cases.iter().map(|record| record.case.id.as_str()));
    let palette = Palette::new(all());
    let mut table = Table { header: vec!["case", "from", "time"], word_columns: 2, ..Table::default() };
    let mut figures = Vec::new();
    for ((case, name), number) in cases.iter().zip(&names).zip(1..) {
        let time = |records: &[Record]| Entry::new(records.iter().find(|record| record.case.id == case.case.id)?).time;
        let points: Vec<_> =
            runs.iter().enumerate().filter_map(|(run, (_, records))| Some((run as f64, time(records)?))).collect();
        let mut marks = Vec::new();
        for step in steps(&points.iter().map(|(_, time)| time.median).collect_vec(), threshold) {
            let ((run, time), change) = (points[step.at], text::change(step.ratio));
            let from = &runs[run as usize].0;
            marks.push(Mark { at: (run, time.median), text: format!("a lasting step of {change} from {from}") });
            table.rows.push(vec![name.clone(), from.clone(), change]);
        }
        figures.push(Figure {
            name: format!("trend-{number}"),
            title: format!("How has {} {} time moved?", case.case.backend, case.case.workload),
            subtitle: case.case.id.replace('/', ", "),
            chart: Chart::Lines(Lines {
                x: Scale::new("commit, or run", Unit::Named(runs.iter().map(|(name, _)| name.clone()).collect())),
                y: Scale::new("median time and 95% interval", Unit::Nanoseconds),
                series: vec![Series { label: case.case.series(), look: palette.look(case), points, joined: true }],
                marks,
            }),
        });
    }
    table.title = format!("Lasting steps: {}, in {} cases over {} runs", table.rows.len(), cases.len(), runs.len());
    let latest = runs.last().map_or(&[][..], |(_, records)| records);
    let mut page =
        Page::new("arraybench trend", format!("Separate runs drift, so confirm a step with `gate`. {shared}"), latest);
    page.parts.push(Part { table: Some(table.clone()), figures, ..Part::default() });
    Ok((table, page.write(folder)?))
}
