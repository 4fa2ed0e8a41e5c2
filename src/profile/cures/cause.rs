//! Why a line's reads are slow, in the data's own terms.

use itertools::Itertools;

use super::remedy::{Remedy, picks_many, reopens_array, reopens_file};
use crate::base::text;
use crate::profile::trace::{Axis, Group, Library};

/// Fewer chunks, and less waste, than this are no cause worth naming.
const NOTABLE: f64 = 3.0;
/// A read of fewer bytes costs more for the call than for them, and so does a file for its opening.
const SMALL: u64 = 256 << 10;
const MANY: u64 = 50;

fn each(group: &Group, total: u64) -> u64 {
    (total as f64 / group.calls.max(1) as f64).round() as u64
}

/// What one request is called.
fn request(group: &Group) -> String {
    let array = &group.array;
    let axes = group.sample.first().map_or(&[][..], |request| &request.selection.axes);
    match axes.iter().positions(|axis| axis.count() > 1).collect_vec()[..] {
        _ if group.batch > 0 => "sample".to_owned(),
        [axis] if axes.len() > 2 && !array.dimensions.is_empty() => format!("series along {}", array.axis_name(axis)),
        _ => "read".to_owned(),
    }
}

pub(super) fn reopening(group: &Group) -> Option<String> {
    let opens = text::count(group.opening.count);
    if reopens_file(group) {
        let again = if group.opening.count * 2 > group.calls { "for each read" } else { "and again" };
        return Some(format!("it opens the file again {again}, {opens} times in all"));
    }
    reopens_array(group).then(|| "it opens the dataset again for each read, which empties its chunk cache".to_owned())
}

pub(super) fn many_files(group: &Group) -> Option<String> {
    let size = group.array_bytes / group.arrays.max(1);
    let is_notable = group.files >= MANY && size < SMALL && group.opening.count >= group.files;
    is_notable.then(|| format!("it opens {} small files, of {} each", text::count(group.files), text::bytes(size)))
}

fn many_calls(group: &Group) -> Option<String> {
    let axes = group.sample.first().map_or(&[][..], |request| &request.selection.axes);
    let is_row = matches!(axes.first(), Some(Axis::One(_)));
    let size = each(group, group.wanted);
    let what = if is_row { "reads one row at a time" } else { "reads in small pieces" };
    (group.calls >= MANY && size < SMALL && group.array.library != Library::File)
        .then(|| format!("it {what}, in {} calls of {}", text::count(group.calls), text::bytes(size)))
}

/// What each request touches, if that is much more than it needs.
pub(super) fn waste(group: &Group) -> Option<String> {
    let waste = group.unpacked as f64 / group.wanted.max(1) as f64;
    let chunks = each(group, group.chunks);
    let verb = if group.array.library == Library::Dask { "takes" } else { "unpacks" };
    let start = format!(
        "each {} {verb} {}",
        request(group),
        if chunks == 1 { "a whole chunk".to_owned() } else { text::counted(chunks, "chunk") }
    );
    if waste >= NOTABLE {
        return Some(format!("{start}, {} times the bytes it needs", text::figure(waste)));
    }
    let size = group.array.bytes_in(group.array.grid()?);
    (chunks as f64 >= NOTABLE && size < SMALL).then(|| format!("{start} of only {}", text::bytes(size)))
}

/// In an array with no chunks, requests that run across the order in which it is stored.
fn scattered(group: &Group) -> Option<String> {
    let axes = &group.sample.first().filter(|_| group.array.chunk.is_none())?.selection.axes;
    let cut = axes.iter().zip(&group.array.shape).rposition(|(axis, &extent)| axis.count() < extent)?;
    let pieces = axes[..cut].iter().map(Axis::count).fold(1, u64::saturating_mul);
    (pieces >= MANY).then(|| format!("each {} is {} separate pieces of the file", request(group), text::count(pieces)))
}

fn long_list(group: &Group) -> Option<String> {
    let positions = group.sample.first().filter(|_| picks_many(group))?.selection.regions();
    Some(format!("it picks {} positions by a list, which the library is slow to gather", text::count(positions)))
}

fn tasks(group: &Group) -> Option<String> {
    let task = group.array.task.as_ref().filter(|task| !task.contains(&0))?;
    let count = group.sample.first()?.selection.chunk_count(task);
    (count as f64 >= NOTABLE).then(|| format!("in {} dask tasks", text::count(count)))
}

/// Whether other chunks could do less work: these hold more than is wanted, are many, or are lacking.
pub(super) fn lies_in_chunks(group: &Group) -> bool {
    group.unpacked >= group.wanted.saturating_add(group.wanted / 2)
        || each(group, group.chunks) as f64 >= NOTABLE
        || scattered(group).is_some()
}

fn read_again(group: &Group) -> Option<String> {
    let times = group.wanted as f64 / group.array_bytes.max(1) as f64;
    (times >= 1.9).then(|| format!("it reads the same data {} times over", text::count(times.round() as u64)))
}

pub(super) fn codec(group: &Group) -> String {
    let codec = Some(group.array.codec.as_str()).filter(|codec| !codec.is_empty()).unwrap_or("its codec");
    format!("{codec} is slow to unpack")
}

/// The plainest cause of its time, whatever cures it.
pub(in crate::profile) fn of(group: &Group) -> String {
    let is_opening = group.opening.time.total() > group.reading.total();
    if is_opening && !group.array.files.is_empty() {
        return reopening(group)
            .unwrap_or_else(|| format!("it takes long to open {}", text::counted(group.files, "file")));
    }
    if let Some(tasks) = tasks(group) {
        let size = text::bytes(each(group, group.wanted));
        return format!("{}, {tasks}", waste(group).unwrap_or_else(|| format!("each {} takes {size}", request(group))));
    }
    let opening = reopening(group).or_else(|| many_files(group));
    let causes = [
        opening.clone().filter(|_| is_opening),
        waste(group),
        long_list(group),
        scattered(group),
        read_again(group),
        opening,
        many_calls(group),
    ];
    causes.into_iter().flatten().next().unwrap_or_else(|| match group.calls {
        0 => format!("it opens {}", text::counted(group.files, "file")),
        calls => format!("it reads {} in {}", text::bytes(group.wanted), text::counted(calls, "call")),
    })
}

/// The cause that `remedy` removes.
pub(super) fn cured_by(remedy: &Remedy, group: &Group) -> String {
    let both = |first: Option<String>, second: Option<String>| {
        first.into_iter().chain(second).reduce(|a, b| format!("{a}, and {b}"))
    };
    let cause = match remedy {
        Remedy::KeepOpen => both(reopening(group), waste(group)),
        Remedy::NoSteps => Some("its slice has a step, which the library reads in very many small pieces".to_owned()),
        Remedy::Arrays => Some("each row is turned into Python's lists".to_owned()),
        Remedy::Batch { .. } => both(many_calls(group), waste(group)),
        Remedy::Cache(_) => waste(group).map(|waste| format!("{waste}, and the same chunks again and again")),
        Remedy::Columns(named) => {
            Some(format!("it reads {} columns, and names only {} of them", group.array.columns.len(), named.len()))
        }
        Remedy::Keywords(keywords) if !keywords.contains_key("chunks") => {
            Some(format!("opening reads and compares the variables of {}", text::counted(group.files, "file")))
        }
        Remedy::Keywords(_) => None,
        Remedy::Client(_) => group.client.as_ref().map(|client| {
            let at_once = client.in_flight().unwrap_or(1);
            format!(
                "it fetches {} through {}, up to {at_once} at a time",
                text::counted(group.chunks, "chunk"),
                client.name
            )
        }),
        Remedy::Load => read_again(group).filter(|_| group.array.chunk.is_none() && !reopens_file(group)),
    };
    cause.unwrap_or_else(|| of(group))
}
