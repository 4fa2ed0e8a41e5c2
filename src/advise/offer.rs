//! Offering a layout to a backend, which gives a task to try or a refusal, and the codings and shards worth offering.

use itertools::{Itertools, iproduct};

use super::choice::{Attempt, Choice, Coding};
use super::own_files::DropIn;
use super::question::Question;
use crate::base::error::{Error, Result};
use crate::data::{Codec, Filter, Method, default_field};
use crate::formats::{Backend, FORM, NATIVE};
use crate::plan::Planner;
use crate::runner::Task;

/// Where a backend can shard, no layout without shards is tried that has more chunks than this, unless the user gave
/// `--chunk`. Each chunk would be a file.
pub(super) const MOST_FILES: u64 = 5000;
/// Shards grow to this size as the dataset does. It is quick to copy again after a failure.
pub(super) const USUAL_SHARD: u64 = 256 << 20;
/// They grow to this size to keep within `--max-files`. It is under the 5 GB that S3 takes in one request.
pub(super) const LARGEST_SHARD: u64 = 4 << 30;

/// A layout, as indices into the lists of chunk shapes, codings and shard shapes.
pub(super) type Position = [usize; 3];

/// A choice that has not been tried, and the search's task for it.
#[derive(Clone)]
pub(super) struct Untried {
    pub position: Position,
    pub choice: Choice,
    pub task: Task,
}

/// A backend that can have none of the layouts.
pub(super) struct Refusal {
    pub task: Task,
    pub cause: Error,
}

/// The codecs and filters to try under one method of losing precision, or under none, the likeliest first.
fn codings_under(question: &Question, loss: Option<Method>) -> Vec<Coding> {
    let given = &question.options.layout;
    let is_wide = question.element() > 1;
    let (zstd, blosc, pcodec, gzip) = (Codec::Zstd(3), Codec::BloscZstd(3), Codec::Pcodec(8), Codec::Gzip(6));
    let codecs = match loss {
        _ if !given.codec.is_empty() => given.codec.clone(),
        Some(_) => vec![blosc, pcodec, gzip],
        None if question.weighs_size() => vec![blosc, pcodec, zstd, gzip],
        None => {
            let usual = [Codec::None, zstd, Codec::Lz4, Codec::BloscLz4(5), blosc, gzip];
            usual.into_iter().chain(question.minds_size().then_some(pcodec)).collect()
        }
    };
    // Blosc shuffles bytes by itself. Differences make a store smaller and seldom faster.
    let has_integers =
        default_field(&question.fields).dtype().is_some_and(|dtype| !dtype.is_float()) || loss == Some(Method::Packed);
    let filters = |&codec: &Codec| {
        let useful = [
            (Filter::None, loss.is_none() || codec != gzip || !is_wide),
            (Filter::Shuffle, is_wide && !codec.is_blosc()),
            (Filter::BitShuffle, is_wide && codec.is_blosc() && question.minds_size()),
            (
                if is_wide { Filter::DeltaShuffle } else { Filter::Delta },
                has_integers && question.minds_size() && codec != Codec::Lz4,
            ),
        ];
        let takes_filter = codec != Codec::None && !codec.is_pcodec();
        let useful = useful.into_iter().filter(|&(filter, helps)| helps && (takes_filter || filter == Filter::None));
        let filters =
            if given.filter.is_empty() { useful.map(|(filter, _)| filter).collect() } else { given.filter.clone() };
        filters.into_iter().map(move |filter| (codec, filter, loss)).enumerate()
    };
    // Where size counts, each codec has its turn before any has a second filter.
    let all = codecs.iter().flat_map(filters).sorted_by_key(|(turn, _)| *turn > 0 && question.weighs_size());
    all.map(|(_, coding)| coding).collect()
}

/// The codings to try, the likeliest first. The methods take turns, and the first has two at a time.
pub(super) fn codings(question: &Question) -> Vec<Coding> {
    let mut losses = question.variants.iter().map(|variant| Some(variant.method)).collect_vec();
    losses.insert(losses.len().min(1), None);
    let all = losses.iter().flat_map(|&loss| codings_under(question, loss).into_iter().enumerate());
    let all = all.sorted_by_key(|&(turn, (.., loss))| if loss == losses[0] { turn / 2 } else { turn });
    all.map(|(_, coding)| coding).collect()
}

/// The codings that a format has, less those that only stand in for a better one: gzip for zstd, and Blosc where it has
/// no bytes to shuffle.
pub(super) fn without_stand_ins(question: &Question, had: &[Coding]) -> Vec<Coding> {
    let is_bettered = |&(codec, filter, loss): &Coding| match codec {
        _ if !question.options.layout.codec.is_empty() => false,
        Codec::Gzip(_) if loss.is_some() => had.contains(&(Codec::BloscZstd(3), Filter::None, loss)),
        Codec::Gzip(_) => had.contains(&(Codec::Zstd(3), filter, loss)),
        Codec::BloscZstd(_) => question.element() == 1 && had.contains(&(Codec::Zstd(3), filter, loss)),
        Codec::BloscLz4(_) => question.element() == 1 && had.contains(&(Codec::Lz4, Filter::None, loss)),
        _ => false,
    };
    had.iter().copied().filter(|coding| !is_bettered(coding)).collect()
}

/// `usual` rows, or as many more as it takes to keep within `--max-files` at `files` files for each shard.
pub(super) fn within_max_files(question: &Question, usual: u64, files: u64) -> u64 {
    let shards = question.goal.max_files.map_or(u64::MAX, |most| (most.saturating_sub(files + 1) / files).max(1));
    usual.max(question.data.rows.div_ceil(shards).min(LARGEST_SHARD / question.row_size()))
}

/// The rows in a shard of a format that is streamed.
fn streamed_shard(question: &Question) -> u64 {
    let most = (USUAL_SHARD / question.row_size()).min(question.data.rows / question.fewest_shards()).max(1);
    let round =
        iproduct!(0..19, [1, 2, 5]).map(|(power, digit)| digit * 10_u64.pow(power)).take_while(|&rows| rows <= most);
    within_max_files(question, round.last().unwrap_or(1), 2)
}

/// Why `convert` would not write this choice as it would be measured.
fn obstacle(question: &Question, choice: &Choice, backend: &Backend) -> Option<&'static str> {
    let copy = question.drop_in_of(backend);
    let may_be_contiguous = copy.map_or(!backend.is_xarray(), |copy| copy.may_be_contiguous);
    let obstacles = [
        (
            question.is_packed && !backend.keeps_packing(),
            "it cannot keep the data packed; name only such formats in --backend to compare them unpacked",
        ),
        (choice.loss.is_some() && !backend.keeps_packing(), "it cannot record a bound"),
        (choice.layout.contiguous && !may_be_contiguous, "a dimension that can grow needs chunks"),
        (choice.layout.shard.is_some() && copy.is_some_and(|copy| copy.is_old_zarr), "version 2 of Zarr has no shards"),
    ];
    obstacles.into_iter().find(|(applies, _)| *applies).map(|(_, obstacle)| obstacle)
}

/// A choice's task in the search, with the choice completed from the backend's answer. The present layout keeps its shards.
pub(super) fn probe(
    question: &Question,
    planner: &mut Planner,
    mut choice: Choice,
    is_present: bool,
) -> Result<Result<(Choice, Task), Box<Refusal>>> {
    let attempt = Attempt::PROBE;
    let mut task = choice.task(question, planner, attempt)?;
    if let Some(obstacle) = obstacle(question, &choice, &task.backend).filter(|_| !choice.is_in_place()) {
        return Ok(Err(Box::new(Refusal { task, cause: Error::unsupported(obstacle) })));
    }
    if question.drop_in_of(&task.backend).is_some_and(DropIn::is_table) && !choice.is_in_place() {
        // A copy keeps the columns' own types and encodings.
        choice.options.extend(question.present.iter().flat_map(|present| present.layout.options.clone()));
        choice.options.push((FORM, NATIVE.to_owned()));
        task = choice.task(question, planner, attempt)?;
    }
    let settings = match task.check() {
        Ok(settings) => settings,
        Err(cause) => return Ok(Err(Box::new(Refusal { task, cause }))),
    };
    choice.has_no_chunks = settings.has_no_chunks;
    choice.cannot_seek = settings.cannot_seek.is_some();
    choice.is_streamed = settings.standalone_shard_rows.is_some() || choice.cannot_seek;
    let keeps_shards = is_present || question.drop_in_of(&task.backend).is_some();
    if settings.standalone_shard_rows.is_some() && question.options.layout.shard.is_empty() && !keeps_shards {
        choice.layout.shard =
            Some(default_field(&question.fields).shape_of(streamed_shard(question).min(question.data.rows)));
    }
    choice.is_streamed &= choice.layout.shard.is_some() || settings.standalone_shard_rows.is_some();
    let task = choice.task(question, planner, attempt)?;
    // The search trains with no loader processes, so what a finalist would be refused is asked here.
    let last = question
        .workers
        .first()
        .filter(|_| question.trains())
        .map(|&workers| Attempt { workers: Some(workers), ..attempt });
    let last = last.map_or_else(|| Ok(task.clone()), |attempt| choice.task(question, planner, attempt))?;
    Ok(match last.check_requests(&settings) {
        Ok(()) => Ok((choice, task)),
        Err(cause) => Err(Box::new(Refusal { task, cause })),
    })
}
