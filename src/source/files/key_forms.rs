//! The forms in which two lists of keys may agree, as `masks/007_mask.png` does with the id 7.

use itertools::{Itertools, iproduct};

use super::labels::canonical;

/// A name without its extension. What follows the last dot of an id such as `1.2.840` is none.
pub(super) fn without_extension(name: &str) -> &str {
    let is_extension =
        |end: &str| end.len() <= 5 && end.starts_with(char::is_alphabetic) && end.chars().all(char::is_alphanumeric);
    name.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(name, |(stem, _)| stem)
}

/// Which of the words and numbers that all names share are taken off, besides their folders and extensions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trim {
    End,
    Start,
    Both,
}

/// The names without what they all have at their start or their end. No word or number is cut.
pub(super) fn trimmed(names: &[String], trim: Trim) -> Vec<String> {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let is_same_run = |a: &u8, b: &u8| a.is_ascii_digit() && b.is_ascii_digit() || is_letter(a) && is_letter(b);
    let runs = names.iter().map(|name| without_extension(name).as_bytes().chunk_by(is_same_run).collect_vec());
    let runs = runs.collect_vec();
    let shortest = runs.iter().map(Vec::len).min().unwrap_or(0);
    let shared = (0..shortest).take_while(|&at| runs.iter().map(|own| own[at]).all_equal()).count();
    let folders = (0..shared).rfind(|&at| runs[0][at] == b"/").map_or(0, |slash| slash + 1);
    let start = if trim == Trim::End { folders } else { shared };
    let is_shared = |back: &usize| trim != Trim::Start && runs.iter().map(|own| own[own.len() - back]).all_equal();
    let end = (1..=shortest - shared).take_while(is_shared).count();
    runs.iter().map(|own| String::from_utf8_lossy(&own[start..own.len() - end].concat()).into_owned()).collect()
}

/// A key as it is compared. `007` is 7, and a time is the same however much of it is written.
fn normal(key: &str) -> String {
    let may_be_time = key.as_bytes().get(4) == Some(&b'-');
    let time = may_be_time.then(|| {
        let in_utc = || jiff::tz::Offset::UTC.to_timestamp(key.parse()?);
        key.parse::<jiff::Timestamp>().or_else(|_| in_utc()).ok()
    });
    time.flatten().map_or_else(|| canonical(key), |time| time.to_string())
}

/// Both lists in each form, from the strictest on. `are_files` tells which of them names files.
pub(super) fn forms(lists: [&[String]; 2], are_files: [bool; 2]) -> impl Iterator<Item = [Vec<String>; 2]> {
    let names = || lists.iter().copied().flatten();
    let depth = names().map(|name| name.split('/').count()).min().unwrap_or(1);
    let has_paths = names().any(|name| name.contains('/') || without_extension(name) != name);
    let tails = iproduct!((1..=depth).rev().filter(move |_| has_paths), [false, true]).map(move |(depth, is_bare)| {
        let tail = |name: &String| {
            let tail = name.rmatch_indices('/').nth(depth - 1).map_or(&**name, |(slash, _)| &name[slash + 1..]);
            if is_bare { without_extension(tail) } else { tail }.to_owned()
        };
        lists.map(|list| list.iter().map(tail).collect())
    });
    let cores =
        [Trim::End, Trim::Start, Trim::Both].into_iter().filter(move |_| are_files.contains(&true)).map(move |trim| {
            let bare = |list: &[String]| list.iter().map(|name| without_extension(name).to_owned()).collect();
            [0, 1].map(|side| if are_files[side] { trimmed(lists[side], trim) } else { bare(lists[side]) })
        });
    let all = std::iter::once_with(move || lists.map(<[String]>::to_vec)).chain(tails).chain(cores);
    all.map(|form: [Vec<String>; 2]| form.map(|list| list.iter().map(|key| normal(key)).collect()))
}
