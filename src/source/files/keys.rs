//! Matching the rows of two inputs by what identifies them: ids, an index, or the names of files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::{Itertools, iproduct};

use super::header::FILE_NAMES;
use super::labels::{canonical, composed};
use crate::base::error::{Error, Result};

/// How many pairs of columns are compared at most, since each may take a pass over its file.
const MOST_PAIRS: usize = 8;

/// Whether a column's name says that it identifies the rows, as `id`, `image_id` and `PassengerId` do.
pub(super) fn is_id(name: &str) -> bool {
    let last_word = name.rsplit(['_', ' ', '.', '-']).next().unwrap_or(name).to_lowercase();
    let is_camel_case =
        name.strip_suffix("Id").or(name.strip_suffix("ID")).is_some_and(|start| start.ends_with(char::is_lowercase));
    ["id", "ids", "idx", "uid", "uuid", "imageid"].contains(&&*last_word)
        || name.eq_ignore_ascii_case("index")
        || is_camel_case
}

/// A name without its extension. What follows the last dot of an id such as `1.2.840` is none.
pub(super) fn without_extension(name: &str) -> &str {
    let is_extension =
        |end: &str| end.len() <= 5 && end.starts_with(char::is_alphabetic) && end.chars().all(char::is_alphanumeric);
    name.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(name, |(stem, _)| stem)
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    /// The names of the files, or of the records, that are the rows.
    Files,
    /// The nameless index that pandas and R save.
    Index,
    Column(String),
}

/// Something that each row has, and that may identify it.
#[derive(Clone)]
pub(super) struct Key {
    role: Role,
    /// The input that it is from. Rows from one input are in one order.
    pub origin: PathBuf,
    /// Whether it names the files of a folder, which are in an order of our choosing.
    is_listing: bool,
    /// It gives no values if the column holds something that cannot be a key.
    read: Rc<dyn Fn() -> Result<Vec<String>>>,
}

impl Key {
    pub(super) fn new(role: Role, origin: &Path, read: impl Fn() -> Result<Vec<String>> + 'static) -> Self {
        Self { role, origin: origin.to_owned(), is_listing: false, read: Rc::new(read) }
    }

    pub(super) fn of_files(files: Vec<PathBuf>, is_listing: bool) -> Self {
        let read = move || Ok(files.iter().map(|file| file.to_string_lossy().into_owned()).collect());
        Self { is_listing, ..Self::new(Role::Files, Path::new(""), read) }
    }

    /// The keys that all of `inputs` have, for their rows one after another.
    pub(super) fn of_all(inputs: &[Vec<Self>]) -> Vec<Self> {
        let joined = |key: &Self| {
            let own = inputs.iter().map(|keys| keys.iter().find(|other| other.role == key.role).cloned());
            let own: Vec<_> = own.collect::<Option<_>>()?;
            let origin =
                if own.iter().map(|key| &key.origin).all_equal() { key.origin.clone() } else { PathBuf::new() };
            let read = move || own.iter().map(|key| (key.read)()).flatten_ok().collect();
            Some(Self { origin, read: Rc::new(read), ..key.clone() })
        };
        inputs[0].iter().filter_map(joined).collect()
    }

    /// The same, for the rows in this order.
    pub(super) fn reordered(self, order: Rc<[u64]>) -> Self {
        let read = self.read;
        let read = move || read().map(|all| order.iter().filter_map(|&row| all.get(row as usize).cloned()).collect());
        Self::new(self.role, Path::new(""), read)
    }

    fn is_id(&self) -> bool {
        matches!(&self.role, Role::Column(name) if is_id(name) || FILE_NAMES.contains(&&*name.to_lowercase()))
    }

    fn values(&self) -> Result<Vec<String>> {
        Ok((self.read)()?.into_iter().map(|value| composed(value.replace('\\', "/"))).collect())
    }

    fn name(&self) -> String {
        match &self.role {
            Role::Files => "their files' names".to_owned(),
            Role::Index => "the index".to_owned(),
            Role::Column(name) => format!("the column '{name}'"),
        }
    }
}

fn integers(values: &[String]) -> Option<Vec<i128>> {
    values.iter().map(|value| value.parse().ok()).collect()
}

/// Each name without the start and the end that all have, such as `masks/` and `_mask.png`. No word or number is cut.
fn cores(names: &[String]) -> Vec<String> {
    let is_same_run = |a: &u8, b: &u8| {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        a.is_ascii_digit() && b.is_ascii_digit() || is_letter(a) && is_letter(b)
    };
    let runs =
        names.iter().map(|name| without_extension(name).as_bytes().chunk_by(is_same_run).collect_vec()).collect_vec();
    let shortest = runs.iter().map(Vec::len).min().unwrap_or(0);
    let start = (0..shortest).take_while(|&at| runs.iter().map(|own| own[at]).all_equal()).count();
    let end =
        (1..=shortest - start).take_while(|&back| runs.iter().map(|own| own[own.len() - back]).all_equal()).count();
    runs.iter().map(|own| String::from_utf8_lossy(&own[start..own.len() - end].concat()).into_owned()).collect()
}

/// The forms in which two lists of keys may agree, from the strictest on. `are_files` tells which list names files.
fn forms(lists: [&[String]; 2], are_files: [bool; 2]) -> impl Iterator<Item = [Vec<String>; 2]> {
    let depth = lists.iter().copied().flatten().map(|name| name.split('/').count()).min().unwrap_or(1);
    let tails = iproduct!((1..=depth).rev(), [false, true]).map(move |(depth, is_bare)| {
        let tail = |name: &String| {
            let tail = name.rmatch_indices('/').nth(depth - 1).map_or(&**name, |(slash, _)| &name[slash + 1..]);
            if is_bare { without_extension(tail) } else { tail }.to_owned()
        };
        lists.map(|list| list.iter().map(tail).collect())
    });
    let trimmed = std::iter::once_with(move || {
        [0, 1].map(|side| if are_files[side] { cores(lists[side]) } else { lists[side].to_vec() })
    });
    let has_files = are_files.contains(&true);
    let loose = tails.chain(trimmed).take(if has_files { usize::MAX } else { 0 });
    let all = std::iter::once_with(move || lists.map(<[String]>::to_vec)).chain(loose);
    all.map(|form: [Vec<String>; 2]| form.map(|list| list.iter().map(|key| canonical(key)).collect()))
}

/// What one key on each side says about the order of the rows.
enum Verdict {
    /// For each row of the first side, its row of the second.
    Matched(Vec<u64>),
    /// The keys do not match one to one, though this share of them is on both sides.
    Mismatched {
        shared: f64,
        cause: String,
    },
    Silent,
}

fn compare(keys: [&Key; 2], values: [&[String]; 2], inputs: [&str; 2]) -> Verdict {
    let mut best = (-1.0, String::new());
    for [first, second] in forms(values, keys.map(|key| key.role == Role::Files)) {
        let rows: HashMap<&String, u64> = second.iter().zip(0..).collect();
        let wanted: HashSet<&String> = first.iter().collect();
        let lacking = first.iter().position(|key| !rows.contains_key(key)).map(|row| (0, row));
        let lacking = lacking.or_else(|| second.iter().position(|key| !wanted.contains(key)).map(|row| (1, row)));
        // Several rows may share an id, as the visits of one patient do. Two files never share a name.
        let repeats = [keys[0].role == Role::Files && wanted.len() < first.len(), rows.len() < second.len()];
        let cause = match (lacking, repeats.iter().position(|&repeats| repeats)) {
            (None, None) => return Verdict::Matched(first.iter().map(|key| rows[key]).collect()),
            _ if first == second => return Verdict::Silent,
            (Some((side, row)), _) => {
                format!("{} has '{}' and {} does not", inputs[side], values[side][row], inputs[1 - side])
            }
            (None, Some(side)) => {
                let key = [&first, &second][side].iter().duplicates().next().cloned().unwrap_or_default();
                format!("{} has '{key}' more than once, and the two are in different orders", inputs[side])
            }
        };
        let shared =
            wanted.iter().filter(|key| rows.contains_key(**key)).count() as f64 / wanted.len().min(rows.len()) as f64;
        if shared > best.0 {
            best = (shared, cause);
        }
    }
    Verdict::Mismatched { shared: best.0, cause: best.1 }
}

/// How far a pair of keys is trusted, from the most on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    /// Both are names of files, or ids under one name.
    Ids,
    FilesAndColumn,
    SharedColumn,
    /// Both are ids or an index, under different names.
    OtherIds,
    /// It comes last, since pandas saves an index whether or not it means anything.
    Indexes,
}

fn trust(first: &Key, second: &Key) -> Option<Trust> {
    let is_id = |key: &Key| key.is_id() || key.role == Role::Index;
    Some(match (&first.role, &second.role) {
        (Role::Files, Role::Files) => Trust::Ids,
        (Role::Files, _) | (_, Role::Files) => Trust::FilesAndColumn,
        (Role::Index, Role::Index) => Trust::Indexes,
        (Role::Column(a), Role::Column(b)) if !a.is_empty() && a.eq_ignore_ascii_case(b) => {
            if first.is_id() {
                Trust::Ids
            } else {
                Trust::SharedColumn
            }
        }
        _ if is_id(first) && is_id(second) => Trust::OtherIds,
        _ => return None,
    })
}

/// The rows of one input in the order of another's.
pub(super) struct Matched {
    pub order: Vec<u64>,
    pub note: String,
}

/// Matches the rows of the second of `inputs` to those of the first. `None` if they share no key, and so go by position.
pub(super) fn match_rows(keys: [&[Key]; 2], inputs: [&str; 2]) -> Result<Option<Matched>> {
    let pairs = || iproduct!(keys[0], keys[1]);
    if pairs().any(|(a, b)| a.origin == b.origin && a.origin != Path::new("")) {
        return Ok(None);
    }
    let pairs = pairs().filter_map(|(a, b)| Some((trust(a, b)?, [a, b])));
    let pairs = pairs.sorted_by_key(|(trust, pair)| (*trust, pair.iter().filter(|key| !key.is_id()).count()));
    let mut refusal = None;
    for (trust, pair) in pairs.take(MOST_PAIRS) {
        if refusal.is_some() && trust >= Trust::OtherIds {
            break;
        }
        let values = [pair[0].values()?, pair[1].values()?];
        let numbers = [integers(&values[0]), integers(&values[1])];
        // Beside files, `column` is the other side.
        let column = usize::from(pair[0].role == Role::Files);
        let is_mere_numbers = match &pair[column].role {
            Role::Column(name) => numbers[column].is_some() && !name.is_empty() && !pair[column].is_id(),
            _ => numbers[column].as_ref().is_some_and(|numbers| numbers.is_sorted()),
        };
        let is_one_row = values.iter().all(|side| side.len() == 1);
        if values.iter().any(Vec::is_empty) || is_one_row || trust == Trust::FilesAndColumn && is_mere_numbers {
            continue;
        }
        let key = pair[column].name();
        let inputs =
            [0, 1].map(|side| pair[side].origin.to_str().filter(|origin| !origin.is_empty()).unwrap_or(inputs[side]));
        match compare(pair, [&values[0], &values[1]], inputs) {
            // A column that is no id must tell all rows apart, or it is more likely a property of theirs.
            Verdict::Matched(order) if trust == Trust::Ids || order.len() == values[1].len() => {
                return Ok(Some(Matched { order, note: format!("the rows of {} are matched by {key}", inputs[1]) }));
            }
            Verdict::Mismatched { shared, cause } => {
                let is_doubt = match trust {
                    Trust::Ids | Trust::Indexes => true,
                    Trust::FilesAndColumn => {
                        let names_files = values[column].iter().all(|name| without_extension(name) != name);
                        shared > 0.5 || names_files || pair[column].is_id() && numbers[column].is_none()
                    }
                    Trust::SharedColumn => {
                        let are_unique = values.iter().all(|side| side.iter().all_unique());
                        shared > 0.5 && are_unique || values[0].iter().sorted().eq(values[1].iter().sorted())
                    }
                    // Each side may count its rows from 0 or from 1.
                    Trust::OtherIds => {
                        shared > 0.5 && !numbers.iter().all(|side| side.as_ref().is_some_and(|ids| ids.is_sorted()))
                    }
                };
                refusal = refusal.or(is_doubt.then(|| {
                    format!("rows are matched by {key}, but {cause}; give both the same rows, each under one key")
                }));
            }
            _ => {}
        }
    }
    if let Some(refusal) = refusal {
        return Err(Error::invalid(refusal));
    }
    keys.into_iter().flatten().filter(|key| key.is_listing).try_for_each(refuse_doubtful_order).map(|()| None)
}

/// Refuses to match a folder's files by position where their order is in doubt: `ls` and Python's `sorted` put `10`
/// before `2`, and we do not. Files that are numbered without a gap are taken to be numbered by their rows.
fn refuse_doubtful_order(files: &Key) -> Result<()> {
    let names = files.values()?;
    let counts_up =
        || integers(&cores(&names)).is_some_and(|numbers| numbers.iter().tuple_windows().all(|(a, b)| b - a == 1));
    let is_before =
        |(a, b): &(&String, &String)| Path::new(a) > Path::new(b) && Path::new(a).parent() == Path::new(b).parent();
    match names.iter().tuple_windows().find(is_before).filter(|_| !counts_up()) {
        Some((a, b)) => Err(Error::invalid(format!(
            "the files would be matched by position, and their order is in doubt: {a} is before {b} by number, and after it \
             by name; list each file with its values in a table, or write the numbers with leading zeros"
        ))),
        None => Ok(()),
    }
}

/// The name of a key that numbers the rows and is out of order. Such rows were shuffled, perhaps without the data.
pub(super) fn out_of_order(keys: &[Key]) -> Result<Option<String>> {
    let Some(key) = keys.iter().find(|key| key.is_id()).or(keys.iter().find(|key| key.role == Role::Index)) else {
        return Ok(None);
    };
    let ids = integers(&key.values()?).unwrap_or_default();
    Ok((!ids.is_sorted() && ids.iter().all_unique()).then(|| key.name()))
}
