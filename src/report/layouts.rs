//! One table that ranks all the layouts in which a piece of work was done.

use itertools::Itertools;

use super::family::{Family, families};
use super::labels::{self, Labels};
use super::table::Table;
use crate::analysis::{Comparison, Entry, LAYOUT, Summary};
use crate::base::text;

fn table(family: &Family, labels: &Labels) -> Option<Table> {
    let layout_of = |comparison: &Comparison| {
        let parameters = labels::parameters(comparison).into_iter();
        parameters.filter(|own| LAYOUT.contains(&own.0.as_str()) && !family.shared.contains(own)).collect_vec()
    };
    let rivals = family.members.iter().flat_map(|comparison| {
        let entries = comparison.entries.iter().filter(|entry| !entry.is_limit);
        entries.filter_map(|entry| Some((layout_of(comparison), entry, entry.time?, entry.rows_per_second()?)))
    });
    let rivals = rivals.sorted_by(|a, b| b.3.median.total_cmp(&a.3.median)).collect_vec();
    if rivals.iter().map(|(layout, ..)| layout).all_equal() {
        return None;
    }
    let (.., best) = *rivals.first()?;
    let row = |(number, (layout, entry, time, rate)): (usize, &(Vec<_>, &Entry, Summary, Summary))| {
        let differs = |parameter: &&_| rivals.iter().any(|(other, ..)| !other.contains(parameter));
        let place = match number {
            0 => "fastest".to_owned(),
            _ if rate.overlaps(&best) => "ties".to_owned(),
            _ => format!("{}x slower", text::figure(best.median / rate.median)),
        };
        vec![
            labels::marked(entry.record),
            Some(labels::phrase(layout.iter().filter(differs)))
                .filter(|words| !words.is_empty())
                .unwrap_or_else(|| "plain".to_owned()),
            place,
            text::duration(time.median),
            text::interval(time.low, time.high),
            text::figure(rate.median),
            entry.record.stored_bytes.map_or_else(|| "-".to_owned(), text::bytes),
            entry.record.files.map_or_else(|| "-".to_owned(), text::count),
        ]
    };
    let (first, own) = (family.members[0], labels.own(family.members[0]));
    let work = labels::phrase(own.iter().filter(|parameter| family.shared.contains(parameter)));
    let rate = if first.workload.traits().unit == "rows" { "rows/s" } else { "per second" };
    Some(Table {
        title: format!("All layouts for {}, ranked{}{work}", first.workload, if work.is_empty() { "" } else { ": " }),
        header: vec!["backend", "layout", "place", "median", "95% interval", rate, "size", "files"],
        word_columns: 3,
        rows: rivals.iter().enumerate().map(row).collect(),
        notes: Vec::new(),
    })
}

/// A table for each piece of work that was done in several layouts.
pub(super) fn tables(comparisons: &[Comparison], labels: &Labels) -> Vec<Table> {
    let (reads, writes): (Vec<_>, Vec<_>) = comparisons.iter().partition(|comparison| comparison.workload.reads());
    // For a write, another batch is other work.
    let all = families(writes.into_iter(), &LAYOUT[1..]).into_iter().chain(families(reads.into_iter(), &LAYOUT));
    all.filter_map(|family| table(&family, labels)).collect()
}
