//! Each case over many runs.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::html::{Page, Part};
use super::palette::Palette;
use super::plot::{Chart, Figure, Lines, Mark, Scale, Series, Unit};
use super::{Table, labels};
use crate::analysis::{Entry, Verdict, steps};
use crate::base::error::Result;
use crate::base::text;
use crate::model::record::Record;

/// Draws the runs, each with its name, and returns the table of lasting steps and the page's path.
pub(crate) fn write(runs: &[(String, Vec<Record>)], threshold: f64, folder: &Path) -> Result<(Table, PathBuf)> {
    let all = || runs.iter().flat_map(|(_, records)| records);
    let cases: Vec<&Record> =
        all().filter(|record| Entry::new(record).time.is_some()).unique_by(|record| &record.case.id).collect();
    let (shared, names) = labels::shorten_ids(cases.iter().map(|record| record.case.id.as_str()));
    let palette = Palette::new(all());
    let mut table = Table { header: vec!["case", "from", "time"], word_columns: 2, ..Table::default() };
    let (mut figures, mut lasting) = (Vec::new(), 0);
    for ((case, name), number) in cases.iter().zip(&names).zip(1..) {
        let point = |(run, (_, records)): (usize, &(String, Vec<Record>))| {
            let record = records.iter().find(|record| record.case.id == case.case.id)?;
            Some((record.revision, (run as f64, Entry::new(record).time?)))
        };
        let measured = runs.iter().enumerate().filter_map(point).collect_vec();
        let mut marks = Vec::new();
        // A step is looked for only among runs that measured the case in the same way.
        for (index, alike) in measured.chunk_by(|(a, _), (b, _)| a == b).enumerate() {
            let mut mark = |at: usize, change: String, what: String| {
                let (_, (run, time)) = alike[at];
                let from = &runs[run as usize].0;
                marks.push(Mark { at: (run, time.median), text: format!("{what} from {from}") });
                table.rows.push(vec![name.clone(), from.clone(), change]);
            };
            if index > 0 {
                mark(0, Verdict::MeasuredDifferently.to_string(), "measured differently".to_owned());
            }
            for step in steps(&alike.iter().map(|(_, (_, time))| time.median).collect_vec(), threshold) {
                let change = text::change(step.ratio);
                mark(step.at, change.clone(), format!("a lasting step of {change}"));
                lasting += 1;
            }
        }
        let points = measured.into_iter().map(|(_, point)| point).collect();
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
    table.title = format!(
        "Lasting steps: {lasting}, in {} over {}",
        text::counted(cases.len() as u64, "case"),
        text::counted(runs.len() as u64, "run")
    );
    let latest = runs.last().map_or(&[][..], |(_, records)| records);
    let mut page =
        Page::new("arraybench trend", format!("Separate runs drift, so confirm a step with `gate`. {shared}"), latest);
    page.parts.push(Part { table: Some(table.clone()), figures, ..Part::default() });
    Ok((table, page.write(folder)?))
}
