//! Matching the rows of two inputs by their keys, and refusing to go by position where the keys speak against that.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::{Itertools, iproduct};

use super::key_forms::{Trim, forms, trimmed, without_extension};
use super::keys::{Key, Role};
use super::labels::canonical;
use crate::base::error::{Error, Result};

/// How many keys of each side are compared at most, since each may take a pass over its file.
const MOST_KEYS: usize = 12;

/// A key with its values.
struct Read<'a> {
    key: &'a Key,
    values: Vec<String>,
    /// The values, if they all are integers.
    integers: Option<Vec<i128>>,
    is_unique: bool,
}

fn integers(values: &[String]) -> Option<Vec<i128>> {
    values.iter().map(|value| canonical(value).parse().ok()).collect()
}

fn counts_up(numbers: Option<&Vec<i128>>) -> bool {
    numbers.is_some_and(|numbers| numbers.iter().tuple_windows().all(|(a, b)| b.checked_sub(*a) == Some(1)))
}

impl<'a> Read<'a> {
    fn new(key: &'a Key, values: Vec<String>) -> Self {
        Self { key, integers: integers(&values), is_unique: values.iter().all_unique(), values }
    }

    /// Whether it could identify the rows under any name. Measurements are often all different too.
    fn could_be_ids(&self) -> bool {
        self.is_unique && (self.integers.is_some() || self.values[0].parse::<f64>().is_err())
    }

    /// Whether it only numbers the rows, as it would in any order of theirs.
    fn is_counter(&self) -> bool {
        counts_up(self.integers.as_ref())
    }
}

/// What one key on each side says about the order of the rows.
enum Verdict {
    /// For each row of the first side, its row of the second.
    Matched(Vec<u64>),
    /// The keys do not match, though this share of them is on both sides.
    Mismatched { shared: f64, cause: String },
    /// The two are equal row by row, and do not tell the rows apart.
    Silent,
}

fn compare(pair: [&Read; 2], inputs: [&str; 2]) -> Verdict {
    let inputs =
        [0, 1].map(|side| pair[side].key.origin.to_str().filter(|file| !file.is_empty()).unwrap_or(inputs[side]));
    let are_files = pair.map(|side| side.key.role == Role::Files);
    let mut best = (-1.0, String::new());
    for (looseness, [first, second]) in forms(pair.map(|side| &side.values[..]), are_files).enumerate() {
        let rows: HashMap<&String, u64> = second.iter().zip(0..).collect();
        let wanted: HashSet<&String> = first.iter().collect();
        let lacking = first.iter().position(|key| !rows.contains_key(key)).map(|row| (0, row));
        let lacking = lacking.or_else(|| second.iter().position(|key| !wanted.contains(key)).map(|row| (1, row)));
        // Several rows may share an id, as the visits of one patient do. A form must not merge keys that differ.
        let repeats = [pair[0].is_unique && wanted.len() < first.len(), rows.len() < second.len()];
        let cause = match (lacking, repeats.iter().position(|&repeats| repeats)) {
            (None, None) => return Verdict::Matched(first.iter().map(|key| rows[key]).collect()),
            _ if looseness == 0 && first == second => return Verdict::Silent,
            (_, Some(_)) if looseness > 0 => continue,
            (Some((side, row)), _) => {
                format!("{} has '{}' and {} does not", inputs[side], pair[side].values[row], inputs[1 - side])
            }
            (None, Some(side)) => {
                let key = [&first, &second][side].iter().duplicates().next().cloned().unwrap_or_default();
                format!("{} has '{key}' more than once, and the two are in different orders", inputs[side])
            }
        };
        let shared = wanted.iter().filter(|key| rows.contains_key(**key)).count() as f64;
        let shared = shared / wanted.len().min(rows.len()) as f64;
        if shared > best.0 {
            best = (shared, cause);
        }
    }
    Verdict::Mismatched { shared: best.0, cause: best.1 }
}

/// How two keys are related, from the most telling on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// Both are names of files, or ids under one name.
    Ids,
    FilesAndColumn,
    SameName,
    /// pandas saves an index whether or not it means anything.
    Indexes,
    /// Only their values can show that they are one key.
    OtherNames,
}

fn relation(first: &Key, second: &Key) -> Relation {
    match (&first.role, &second.role) {
        (Role::Files, Role::Files) => Relation::Ids,
        (Role::Files, _) | (_, Role::Files) => Relation::FilesAndColumn,
        _ if first.is_index() && second.is_index() => Relation::Indexes,
        (Role::Column(a), Role::Column(b)) if !a.is_empty() && a.eq_ignore_ascii_case(b) => {
            if first.is_id() {
                Relation::Ids
            } else {
                Relation::SameName
            }
        }
        _ => Relation::OtherNames,
    }
}

/// Whether keys that do not match, though a `shared` part of them does, show that the rows do not belong together.
fn is_conflict(relation: Relation, pair: [&Read; 2], shared: f64) -> bool {
    let are_unique = pair.iter().all(|side| side.is_unique);
    // Each side may count its rows from 0 or from 1.
    let are_counters = pair.iter().all(|side| side.is_counter());
    match relation {
        Relation::Ids => true,
        Relation::FilesAndColumn => {
            let column = pair[usize::from(pair[0].key.role == Role::Files)];
            let names_files = column.values.iter().all(|name| without_extension(name) != name);
            let is_mere_count = column.is_counter() && !column.key.is_id();
            names_files
                || column.key.is_id() && column.integers.is_none()
                || shared > 0.5 && are_unique && !is_mere_count
        }
        Relation::SameName => {
            shared > 0.5 && pair[1].is_unique || pair[0].values.iter().sorted().eq(pair[1].values.iter().sorted())
        }
        Relation::Indexes => pair[0].is_unique && !are_counters,
        Relation::OtherNames => {
            let is_id = |side: &&Read| side.key.is_id() || side.key.is_index() || side.integers.is_none();
            shared > 0.5 && are_unique && !are_counters && pair.iter().all(is_id)
        }
    }
}

/// Whether both keys only number the rows, or one does and the other names the files that it numbers.
fn only_counts(relation: Relation, pair: [&Read; 2]) -> bool {
    pair.iter().all(|side| side.is_counter() || side.key.role == Role::Files && relation != Relation::Ids)
}

/// Whether an index matches a column that is no id, as it does any column of ranks.
fn is_by_chance(relation: Relation, pair: [&Read; 2]) -> bool {
    let has_index = pair.iter().any(|side| side.key.is_index());
    relation == Relation::OtherNames && has_index && pair.iter().any(|side| !side.key.is_id() && !side.key.is_index())
}

/// The keys of one side that are worth reading, with their values.
fn read<'a>(keys: &'a [Key], others: &[Key]) -> Result<Vec<Read<'a>>> {
    let rank = |key: &&Key| (others.iter().map(|other| relation(key, other)).min(), !key.is_id() && !key.is_index());
    let keys = keys.iter().sorted_by_key(rank).take(MOST_KEYS);
    let read = keys.map(|key| key.values().map(|values| Read::new(key, values)));
    read.filter_ok(|read| !read.values.is_empty()).collect()
}

/// How the sides of one dataset have been matched so far.
#[derive(Default)]
pub(super) struct History {
    /// A side that shares no key with the others, and a side whose key puts it in another order than theirs.
    by_position: Option<String>,
    reordered: Option<String>,
}

impl History {
    /// As [`match_rows`]. A side without a key is refused where the others come in two orders, since it may follow either.
    pub(super) fn match_rows(&mut self, keys: [&[Key]; 2], inputs: [&str; 2]) -> Result<Option<Matched>> {
        if iproduct!(keys[0], keys[1]).any(|(a, b)| a.origin == b.origin && a.origin != Path::new("")) {
            return Ok(None);
        }
        let matched = match_rows(keys, inputs)?;
        match &matched {
            Some(matched) if !matched.order.is_sorted() => self.reordered = Some(inputs[1].to_owned()),
            None if keys.iter().any(|side| !side.is_empty()) => {
                self.by_position = Some(inputs[usize::from(!keys[0].is_empty())].to_owned());
            }
            _ => {}
        }
        match self.by_position.as_ref().zip(self.reordered.as_ref()) {
            Some((keyless, reordered)) => Err(Error::invalid(format!(
                "{keyless} has no key to match its rows by, and {reordered} is in another order than the rest, so it may \
                 follow either; save {reordered} in the order of the rest"
            ))),
            None => Ok(matched),
        }
    }
}

/// The rows of one input in the order of another's.
pub(super) struct Matched {
    pub order: Vec<u64>,
    pub note: String,
}

/// Matches by all the columns that both sides have, as where a subject and a visit together identify a row.
fn by_all_columns(pairs: &[(Relation, [&Read; 2])], inputs: [&str; 2]) -> Option<Matched> {
    let is_shared = |(relation, pair): &&(Relation, [&Read; 2])| {
        matches!(relation, Relation::Ids | Relation::SameName) && pair[0].key.role != Role::Files
    };
    let shared = pairs.iter().filter(is_shared).map(|(_, pair)| pair).collect_vec();
    let together = |side: usize| {
        let cells = |row: usize| {
            shared.iter().map(|pair| Some(canonical(pair[side].values.get(row)?))).collect::<Option<Vec<_>>>()
        };
        let values = (0..shared.get(1)?[side].values.len()).map(|row| Some(cells(row)?.join("\0")));
        Some(Read::new(shared[0][side].key, values.collect::<Option<_>>()?))
    };
    let Verdict::Matched(order) = compare([&together(0)?, &together(1)?], inputs) else { return None };
    let names = shared.iter().map(|pair| pair[1].key.name()).join(" and ");
    Some(Matched { order, note: format!("the rows of {} are matched by {names}", inputs[1]) })
}

/// Matches the rows of the second of `inputs` to those of the first. `None` if they share no key, and so go by position.
fn match_rows(keys: [&[Key]; 2], inputs: [&str; 2]) -> Result<Option<Matched>> {
    let have_keys = keys.iter().all(|side| !side.is_empty());
    let sides = if have_keys { [read(keys[0], keys[1])?, read(keys[1], keys[0])?] } else { [Vec::new(), Vec::new()] };
    let pairs = iproduct!(&sides[0], &sides[1]).map(|(a, b)| (relation(a.key, b.key), [a, b]));
    let pairs = pairs.filter(|(_, pair)| pair.iter().any(|side| side.values.len() > 1));
    let pairs =
        pairs.sorted_by_key(|(relation, pair)| (*relation, pair.iter().filter(|side| !side.key.is_id()).count()));
    let pairs = pairs.collect_vec();

    let mut conflict = None;
    // Keys that count the rows on both sides agree whatever the order, so the other keys are heard too.
    let mut counted: Option<(&Key, Matched)> = None;
    for &(relation, pair) in &pairs {
        let is_settled = conflict.is_some() || counted.as_ref().is_some_and(|(key, _)| !key.is_index());
        let can_match = relation != Relation::OtherNames || pair.iter().all(|side| side.could_be_ids());
        if is_settled && relation >= Relation::Indexes || !can_match {
            continue;
        }
        let key = pair[usize::from(pair[1].key.role != Role::Files)].key;
        match compare(pair, inputs) {
            Verdict::Matched(order) => {
                let is_in_order = order.iter().copied().eq(0..order.len() as u64);
                let matched =
                    Matched { order, note: format!("the rows of {} are matched by {}", inputs[1], key.name()) };
                match &counted {
                    _ if is_in_order && only_counts(relation, pair) => {
                        counted = counted.or(Some((key, matched)));
                    }
                    _ if is_by_chance(relation, pair) => {}
                    Some((first, _)) if !is_in_order && !first.is_index() => {
                        conflict =
                            Some(format!("{} and {} put the rows in different orders", first.name(), key.name()));
                    }
                    _ => return Ok(Some(matched)),
                }
            }
            Verdict::Mismatched { shared, cause } if is_conflict(relation, pair, shared) => {
                conflict.get_or_insert_with(|| format!("rows are matched by {}, but {cause}", key.name()));
            }
            _ => {}
        }
    }
    match (conflict, counted) {
        (Some(conflict), _) => by_all_columns(&pairs, inputs)
            .map(Some)
            .ok_or_else(|| Error::invalid(format!("{conflict}; give both the same rows, each under one key"))),
        (None, Some((_, matched))) => Ok(Some(matched)),
        (None, None) => {
            keys.into_iter().flatten().filter(|key| key.is_listing).try_for_each(refuse_doubtful_order).map(|()| None)
        }
    }
}

/// Refuses to match a folder's files by position where their order is in doubt: `ls` and Python's `sorted` put `10`
/// before `2`, and we do not. Files that are numbered without a gap are taken to be numbered by their rows.
fn refuse_doubtful_order(files: &Key) -> Result<()> {
    let names = files.values()?;
    let is_turned = |(a, b): &(&String, &String)| a > b && Path::new(a).parent() == Path::new(b).parent();
    match names.iter().tuple_windows().find(is_turned) {
        Some((a, b)) if !counts_up(integers(&trimmed(&names, Trim::Both)).as_ref()) => Err(Error::invalid(format!(
            "the files would be matched by position, and their order is in doubt: {a} is before {b} by number, and after \
             it by name; list each file with its values in a table, or write the numbers with leading zeros"
        ))),
        _ => Ok(()),
    }
}

/// The name of a key that numbers the rows and is out of order. Such rows were shuffled, perhaps without the data.
pub(super) fn out_of_order(keys: &[Key]) -> Result<Option<String>> {
    let Some(key) = keys.iter().find(|key| key.is_id()).or(keys.iter().find(|key| key.is_index())) else {
        return Ok(None);
    };
    let ids = integers(&key.values()?).unwrap_or_default();
    Ok((!ids.is_sorted() && ids.iter().all_unique()).then(|| key.name()))
}
