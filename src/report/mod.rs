//! Answers, tables, plots and HTML, drawn from records alone.

pub(crate) mod advice;
mod answer;
pub(crate) mod changes;
mod details;
pub(crate) mod export;
mod family;
mod figures;
mod html;
mod labels;
mod layouts;
mod output;
mod palette;
mod plot;
pub(crate) mod profile;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod trend;

use std::path::{Path, PathBuf};

pub(crate) use labels::shorten_ids;
pub(crate) use output::{
    ADVICE_FILES, DATASETS, GATE_FILES, MEMBERS, PAGE, abandon, check_datasets, claim, claim_files, default_folder,
    drawn_by,
};
pub(crate) use plot::register_fonts;
pub(crate) use table::Table;

use self::labels::Labels;
use crate::analysis::{across_layouts, answers, comparisons};
use crate::base::error::Result;
use crate::model::record::Record;

/// The comparison as text for a terminal.
pub(crate) fn text(records: &[Record]) -> String {
    let comparisons = comparisons(records);
    let labels = Labels::new(&comparisons);
    let tables = comparisons.chunk_by(|a, b| a.section == b.section).flat_map(|section| {
        let heading = section[0].section.map(|name| format!("== {} ==", crate::base::text::printable(name)));
        heading.into_iter().chain(section.iter().map(|comparison| table::of(comparison, &labels, false).to_string()))
    });
    let answers = answer::text(&answers(&across_layouts(&comparisons)), &labels);
    let rankings = layouts::tables(&comparisons, &labels).into_iter().map(|table| table.to_string());
    let parts =
        answers.into_iter().chain([labels.shared()]).chain(tables).chain(rankings).chain(labels::cautions(records));
    itertools::join(parts, "\n\n")
}

/// Draws the plots and the page in `folder`, and returns the page's path.
pub(crate) fn write(records: &[Record], folder: &Path) -> Result<PathBuf> {
    let comparisons = comparisons(records);
    let labels = Labels::new(&comparisons);
    let plotter = figures::Plotter::new(records);
    let mut page = html::Page::new("arraybench results", labels.shared(), records);
    let fastest = across_layouts(&comparisons);
    let answers = answers(&fastest);
    page.cards = answers.iter().map(answer::Card::of).collect();
    page.headline = answers.iter().map(|answer| answer::figure(answer, &labels, &plotter.palette)).collect();
    let mut overviews = plotter.overviews(&comparisons, false);
    page.opening = overviews.extract_if(.., |figure| figure.name == figures::OPENING).next();
    page.parts.push(html::Part { figures: overviews, ..html::Part::default() });
    let ranking = |table| html::Part { table: Some(table), ..html::Part::default() };
    page.parts.extend(layouts::tables(&comparisons, &labels).into_iter().map(ranking));
    let mut section = None;
    for (number, comparison) in comparisons.iter().enumerate() {
        page.parts.push(html::Part {
            section: comparison.section.filter(|_| comparison.section != section).map(str::to_owned),
            table: Some(table::of(comparison, &labels, true)),
            figures: plotter.details(number + 1, comparison),
            ..html::Part::default()
        });
        section = comparison.section;
    }
    page.parts.push(html::Part { figures: plotter.overviews(&comparisons, true), ..html::Part::default() });
    page.write(folder)
}
