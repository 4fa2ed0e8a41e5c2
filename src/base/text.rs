//! Names, shapes and amounts, to and from text.

use itertools::join;

use crate::base::error::Error;

/// The error for a word that is not among `valid`, with the nearest spelling.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, word: &str, valid: &[S]) -> Error {
    let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
    if valid.is_empty() {
        return Error::invalid(format!("unknown {what} '{word}'; there are none"));
    }
    let lower = word.to_lowercase();
    let hint = valid
        .iter()
        .map(|name| {
            (strsim::jaro_winkler(&lower, name).max(strsim::normalized_damerau_levenshtein(&lower, name)), name)
        })
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(|| ".".to_owned(), |(_, name)| format!("; did you mean '{name}'?"));
    Error::invalid(format!("unknown {what} '{word}'{hint} Choose from: {}", valid.join(", ")))
}

/// Declares an enum whose variants have one spelling, on the command line and in results.
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident as $what:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+
    }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        $vis enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::base::error::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().copied().find(|value| value.name() == word);
                found.ok_or_else(|| $crate::base::text::unknown($what, word, &[$($text),+]))
            }
        }
    };
}
pub(crate) use named_enum;

/// Lists words as in `a, b and c`, with `last` in place of `and`.
pub(crate) fn list<S: AsRef<str>>(words: &[S], last: &str) -> String {
    match words {
        [] => String::new(),
        [only] => only.as_ref().to_owned(),
        [most @ .., end] => format!("{} {last} {}", join(most.iter().map(AsRef::as_ref), ", "), end.as_ref()),
    }
}

/// Formats a shape like `28x28`.
pub(crate) fn shape(extents: &[u64]) -> String {
    join(extents, "x")
}

/// Formats a count like `70,000`.
pub(crate) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Formats a count with its noun, like `1 row` or `70,000 rows`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    let (stem, ending) = match noun.strip_suffix('y') {
        _ if number == 1 => (noun, ""),
        Some(stem) if !stem.ends_with(['a', 'e']) => (stem, "ies"),
        _ if noun.ends_with('s') || noun.ends_with("ch") => (noun, "es"),
        _ => (noun, "s"),
    };
    format!("{} {stem}{ending}", count(number))
}

/// A note like `what: 2 (a, b)` that shows up to three of the items, or `None` if there are none.
pub(crate) fn tally(what: &str, items: &[impl std::fmt::Display]) -> Option<String> {
    let (shown, more) = (join(items.iter().take(3), ", "), if items.len() > 3 { ", ..." } else { "" });
    (!items.is_empty()).then(|| format!("{what}: {} ({shown}{more})", count(items.len() as u64)))
}

/// Three significant digits, or the whole number where that is longer.
pub(crate) fn figure(value: f64) -> String {
    match value.abs() {
        size if size >= 99.95 => count(value.round() as u64),
        size if size >= 9.995 => format!("{value:.1}"),
        size if size >= 0.9995 || size == 0.0 => format!("{value:.2}"),
        size => format!("{value:.*}", (2.0 - size.log10().floor()).min(9.0) as usize),
    }
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let number = if unit == 0 { format!("{value:.0}") } else { figure(value) };
    format!("{number} {}", units[unit])
}

/// Formats a size like `54.9 MB`, in decimal units.
pub(crate) fn bytes(amount: u64) -> String {
    scaled(amount as f64, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

/// Formats a duration like `97.1 ms`.
pub(crate) fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["ns", "µs", "ms", "s"])
}

/// In cents, or to two digits where that says more.
pub(crate) fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 { (1.0 - amount.log10().floor()).clamp(2.0, 8.0) } else { 0.0 };
    format!("${amount:.*}", decimals as usize)
}

/// A share of a whole, like `42%` or `under 1%`.
pub(crate) fn percent(share: f64) -> String {
    if share < 0.01 { "under 1%".to_owned() } else { format!("{:.0}%", (share * 100.0).min(100.0)) }
}

/// As [`duration`], for a time in seconds.
pub(crate) fn seconds(seconds: f64) -> String {
    duration(seconds * 1e9)
}

/// `12 times`, `3.4 times`.
pub(crate) fn times(ratio: f64) -> String {
    if ratio < 9.95 { format!("{ratio:.1} times") } else { format!("{} times", count(ratio.round() as u64)) }
}

/// `+4.2%` for a ratio of 1.042.
pub(crate) fn change(ratio: f64) -> String {
    format!("{:+.1}%", (ratio - 1.0) * 100.0)
}

/// Formats a range of durations like `95.0-101 ms`, or like `980 ms-1.02 s` where the units differ.
pub(crate) fn interval(low_ns: f64, high_ns: f64) -> String {
    let (low, high) = (duration(low_ns), duration(high_ns));
    match low.split_once(' ') {
        Some((number, unit)) if high.split(' ').nth(1) == Some(unit) => format!("{number}-{high}"),
        _ => format!("{low}-{high}"),
    }
}

/// Reads `64MiB`, `1.5GB` or a plain number of bytes.
pub(crate) fn parse_bytes(word: &str) -> Result<u64, Error> {
    word.parse::<bytesize::ByteSize>()
        .map(|size| size.as_u64())
        .map_err(|_| Error::invalid(format!("'{word}' is not a size; write it like 64MiB or 2GB")))
}

/// Replaces control characters and the characters that XML forbids with spaces, so that the text is one line that can
/// neither steer a terminal nor break XML.
pub(crate) fn printable(text: &str) -> String {
    let unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars().map(|c| if unfit(c) { ' ' } else { c }).collect()
}

/// `word` as a shell reads it, on one line. A line break inside quotes would take in the indent of the next line, and
/// other control characters do not survive a terminal or a page, so `printf` makes those.
fn shell_word(word: &str) -> String {
    if printable(word) == word {
        return shlex::try_quote(word).unwrap_or_default().into_owned();
    }
    let escape = |byte: u8| {
        let is_plain = byte.is_ascii_alphanumeric() || b"./_ ".contains(&byte);
        if is_plain { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    };
    // `$(...)` drops the line breaks at its end. Older shells lack `$'...'`, so it serves only for those.
    let start = word.trim_end_matches('\n');
    format!("\"$(printf '{}')\"{}", join(start.bytes().map(escape), ""), r"$'\n'".repeat(word.len() - start.len()))
}

pub(crate) fn shell_command(words: &[String]) -> String {
    join(words.iter().map(|word| shell_word(word)), " ")
}

/// Escapes text so that Markdown shows it literally.
pub(crate) fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if "\\`*_[]<>|&#~!$@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_a_near_spelling() {
        let near = unknown("backend", "zar", &["raw", "zarr"]).to_string();
        assert!(near.contains("did you mean 'zarr'"), "{near}");
        let far = unknown("backend", "qqq", &["raw", "zarr"]).to_string();
        assert_eq!(far, "unknown backend 'qqq'. Choose from: raw, zarr");
    }

    #[test]
    fn a_noun_agrees_with_its_count() {
        let all = |number| ["row", "class", "batch", "identity", "array"].map(|noun| counted(number, noun)).join(", ");
        assert_eq!(all(1), "1 row, 1 class, 1 batch, 1 identity, 1 array");
        assert_eq!(all(0), "0 rows, 0 classes, 0 batches, 0 identities, 0 arrays");
    }

    #[test]
    fn amounts_keep_three_digits_across_unit_boundaries() {
        assert_eq!(bytes(999), "999 B");
        assert_eq!(bytes(999_600), "1.00 MB");
        assert_eq!(bytes(54_950_001), "55.0 MB");
        assert_eq!(duration(97_140_000.0), "97.1 ms");
        assert_eq!(duration(4.2e12), "4,200 s");
        assert_eq!(figure(0.012_34), "0.0123");
    }
}
