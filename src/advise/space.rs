//! The layouts that one backend could have, and which of them are neighbours in the search.

use itertools::{Itertools, iproduct};

use super::Question;
use super::choice::{Attempt, Choice, Coding};
use super::walk::Walk;
use crate::backend::RAW;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::values::Shape;
use crate::data::grid::Grid;
use crate::data::{Codec, Filter, default_field};
use crate::plan::{Chunk, Planner, Shard};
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

pub(super) struct SearchSpace {
    pub backend: String,
    /// Among the neighbours of a layout, the earliest in this list is tried first.
    pub untried: Vec<Untried>,
    started: bool,
    /// Where there is one, it finds the layouts that follow those in the list.
    pub walk: Option<Walk>,
}

/// A backend that can have none of the layouts.
pub(super) struct Refusal {
    pub task: Task,
    pub cause: Error,
}

fn chunks(question: &Question) -> Vec<Chunk> {
    let layout = &question.options.layout;
    if !layout.chunk.is_empty() {
        return layout.chunk.clone();
    }
    let smaller = (0..19).map(|power| 10_u64.pow(power)).take_while(|&rows| rows < layout.batch[0]);
    smaller.chain([layout.batch[0]]).map(|rows| Chunk::of(vec![rows])).collect()
}

/// The codecs and filters to try, the likeliest first.
pub(super) fn codings(question: &Question) -> Vec<Coding> {
    let (given, dtype, is_wide) =
        (&question.options.layout, default_field(&question.fields).dtype(), question.element() > 1);
    let usual = [Codec::None, Codec::Zstd(3), Codec::Lz4, Codec::BloscLz4(5), Codec::BloscZstd(3), Codec::Gzip(6)];
    let codecs = if given.codec.is_empty() { &usual[..] } else { &given.codec };
    // Blosc shuffles bytes by itself. Differences make a store smaller and seldom faster.
    let has_differences = dtype.is_some_and(|dtype| !dtype.is_float()) && question.goal.max_size.is_some();
    let filters = |&codec: &Codec| {
        let useful = [
            (Filter::None, true),
            (Filter::Shuffle, is_wide && !codec.is_blosc()),
            (Filter::BitShuffle, is_wide && codec.is_blosc() && question.goal.max_size.is_some()),
            (if is_wide { Filter::DeltaShuffle } else { Filter::Delta }, has_differences && codec != Codec::Lz4),
        ];
        let useful =
            useful.into_iter().filter(|&(filter, helps)| helps && (codec != Codec::None || filter == Filter::None));
        let filters =
            if given.filter.is_empty() { useful.map(|(filter, _)| filter).collect() } else { given.filter.clone() };
        filters.into_iter().map(move |filter| (codec, filter))
    };
    codecs.iter().flat_map(filters).collect()
}

/// The codings that a format has, less those that only stand in for a better one: gzip for zstd, and Blosc where it has
/// no bytes to shuffle.
pub(super) fn without_stand_ins(question: &Question, had: &[Coding]) -> Vec<Coding> {
    let is_bettered = |&(codec, filter): &Coding| match codec {
        _ if !question.options.layout.codec.is_empty() => false,
        Codec::Gzip(_) => had.contains(&(Codec::Zstd(3), filter)),
        Codec::BloscZstd(_) => question.element() == 1 && had.contains(&(Codec::Zstd(3), filter)),
        Codec::BloscLz4(_) => question.element() == 1 && had.contains(&(Codec::Lz4, Filter::None)),
        _ => false,
    };
    had.iter().copied().filter(|coding| !is_bettered(coding)).collect()
}

/// The fewest shards with which a stream mixes its rows and keeps its readers busy.
pub(super) fn fewest_shards(question: &Question) -> u64 {
    let most_workers =
        if question.trains() { &question.workers } else { &question.options.reading.workers }.iter().max();
    most_workers.map_or(8, |workers| (2 * workers).max(8))
}

/// `usual` rows, or as many more as it takes to keep within `--max-files` at `files` files for each shard.
fn within_max_files(question: &Question, usual: u64, files: u64) -> u64 {
    let shards = question.goal.max_files.map_or(u64::MAX, |most| (most.saturating_sub(files + 1) / files).max(1));
    usual.max(question.data.rows.div_ceil(shards).min(LARGEST_SHARD / question.row_size()))
}

/// The rows in a shard of a format that is streamed.
fn streamed_shard(question: &Question) -> u64 {
    let most = (USUAL_SHARD / question.row_size()).min(question.data.rows / fewest_shards(question)).max(1);
    let round =
        iproduct!(0..19, [1, 2, 5]).map(|(power, digit)| digit * 10_u64.pow(power)).take_while(|&rows| rows <= most);
    within_max_files(question, round.last().unwrap_or(1), 2)
}

/// The shards of a format with an index in each: none, one batch, and where that makes many files, several batches.
fn indexed_shards(question: &Question) -> Vec<Shard> {
    let batch = question.options.layout.batch[0];
    let usual = (question.data.rows / MOST_FILES).min(USUAL_SHARD / question.row_size());
    let large = within_max_files(question, usual, question.fields.len() as u64).next_multiple_of(batch).max(batch);
    [None, Some(batch), Some(large)].into_iter().dedup().map(|rows| Shard(rows.map(|rows| Shape(vec![rows])))).collect()
}

/// A choice's task in the search, with the choice completed from the backend's answer. The present layout keeps its shards.
pub(super) fn probe(
    question: &Question,
    planner: &mut Planner,
    mut choice: Choice,
    is_present: bool,
) -> Result<Result<(Choice, Task), Box<Refusal>>> {
    let attempt = Attempt::PROBE;
    let task = choice.task(question, planner, attempt)?;
    if question.is_packed && !task.backend.keeps_packing() {
        let cause = Error::unsupported(
            "it cannot keep the data packed; name only such formats in --backend to compare them unpacked",
        );
        return Ok(Err(Box::new(Refusal { task, cause })));
    }
    let settings = match task.check() {
        Ok(settings) => settings,
        Err(cause) => return Ok(Err(Box::new(Refusal { task, cause }))),
    };
    choice.has_no_chunks = settings.has_no_chunks;

    choice.is_streamed = settings.standalone_shard_rows.is_some() || task.backend.only_streams(task.python.as_deref());
    if settings.standalone_shard_rows.is_some() && question.options.layout.shard.is_empty() && !is_present {
        choice.shard = Some(default_field(&question.fields).shape_of(streamed_shard(question).min(question.data.rows)));
    }
    choice.is_streamed &= choice.shard.is_some() || settings.standalone_shard_rows.is_some();
    let task = choice.task(question, planner, attempt)?;
    // The search trains with no loader processes, so what a finalist would be refused is asked here.
    let last = question
        .workers
        .first()
        .filter(|_| question.trains())
        .map(|&workers| Attempt { workers: Some(workers), ..attempt });
    let last = last.map_or_else(|| Ok(task.clone()), |attempt| choice.task(question, planner, attempt))?;
    Ok(match last.spec().and_then(|spec| last.check_requests(&spec)) {
        Ok(()) => Ok((choice, task)),
        Err(cause) => Err(Box::new(Refusal { task, cause })),
    })
}

impl SearchSpace {
    /// A search space for each backend that can store the data, and a refusal for each that cannot.
    pub(super) fn all(question: &Question, planner: &mut Planner) -> Result<(Vec<Self>, Vec<Refusal>)> {
        let backends = planner.backends(&question.options).into_iter().filter(|name| name != RAW);
        let spaces: Vec<_> = backends.map(|backend| Self::of(question, planner, backend)).try_collect()?;
        let (spaces, refusals): (Vec<_>, Vec<Box<Refusal>>) = spaces.into_iter().partition_result();
        if spaces.is_empty() {
            let reasons = refusals.iter().map(|refusal| format!("{}: {}", refusal.task.case.backend, refusal.cause));
            return Err(Error::invalid(format!(
                "no backend given can store {} in these layouts{} and serve this workload; {}",
                question.fields.iter().join(", "),
                if question.options.running.storage()?.is_s3() { " on S3" } else { "" },
                reasons.format("; ")
            )));
        }
        Ok((spaces, refusals.into_iter().map(|refusal| *refusal).collect()))
    }

    fn of(question: &Question, planner: &mut Planner, backend: String) -> Result<Result<Self, Box<Refusal>>> {
        if let Some((walk, untried)) = Walk::start(question, planner, &backend)? {
            return Ok(Ok(Self { backend, untried, started: false, walk: Some(walk) }));
        }
        let (given, chunks, codings) = (&question.options.layout, chunks(question), codings(question));

        let shards = if given.shard.is_empty() { indexed_shards(question) } else { given.shard.clone() };

        let (mut untried, mut refused) = (Vec::<Untried>::new(), None);
        // The largest chunk comes first, since it alone stays for a format that has none.
        for ((c, chunk), (z, &coding), (s, shard)) in
            iproduct!(chunks.iter().enumerate().rev(), codings.iter().enumerate(), shards.iter().enumerate())
        {
            let choice = match Choice::new(question, &backend, chunk, shard, coding) {
                // The whole dataset may have more small chunks than `convert` takes.
                Err(_) if given.chunk.is_empty() && given.shard.is_empty() && c + 1 < chunks.len() => continue,
                choice => choice?,
            };
            let is_known = |other: &Untried| {
                let same_shard =
                    other.choice.shard == choice.shard || other.choice.is_streamed && given.shard.is_empty();
                other.choice.has_no_chunks && other.choice.coding() == coding && same_shard
            };
            if untried.iter().any(is_known) || given.shard.is_empty() && choice.shard.as_ref() == Some(&choice.chunk) {
                continue;
            }
            match probe(question, planner, choice.clone(), false)? {
                Ok((choice, task)) => untried.push(Untried { position: [c, z, s], choice, task }),
                // A backend that is broken gets to fail once, so that the user sees why.
                Err(refusal) if refusal.cause.kind() != ErrorKind::Unsupported && untried.is_empty() => {
                    untried.push(Untried { position: [c, z, s], choice, task: refusal.task });
                    break;
                }
                Err(refusal) => drop(refused.get_or_insert(refusal)),
            }
        }
        if given.chunk.is_empty()
            && given.shard.is_empty()
            && untried.iter().any(|other| other.choice.is_plain() && !other.choice.has_no_chunks)
        {
            // It is a neighbour of the largest chunk.
            let contiguous = Choice::new(question, &backend, &Chunk(None), &Shard(None), (Codec::None, Filter::None))?;
            let (probed, position) = (probe(question, planner, contiguous, false)?, [chunks.len(), 0, 0]);
            untried.extend(probed.ok().map(|(choice, task)| Untried { position, choice, task }));
        }
        let kept =
            without_stand_ins(question, &untried.iter().map(|other| other.choice.coding()).dedup().collect_vec());
        untried.retain(|other| kept.contains(&other.choice.coding()));
        let has_many_files = |Untried { choice, .. }: &Untried| {
            choice.shard.is_none()
                && Grid::new(default_field(&question.fields), question.data.rows, choice.chunk.clone()).chunks()
                    > MOST_FILES
        };
        if given.chunk.is_empty() && untried.iter().any(|other| other.choice.shard.is_some()) {
            untried.retain(|other| !has_many_files(other));
        }
        // The search starts from the middle chunk size, or for scattered rows from the one below. The other sizes follow
        // from the largest down, since large chunks are quick to write.
        let first = (chunks.len()
            - usize::from(!question.goal.workload.traits().is_sequential && question.goal.workload.reads()))
            / 2;

        untried.sort_by_key(|Untried { position: [c, z, s], choice, .. }| {
            (question.must_shrink() && choice.codec == Codec::None, *z, *c != first, *s, std::cmp::Reverse(*c))
        });
        Ok(refused
            .filter(|_| untried.is_empty())
            .map_or(Ok(Self { backend, untried, started: false, walk: None }), Err))
    }

    /// The next layout to try. The first call returns the first layout in the list. Later calls return an untried
    /// neighbour of a layout in `good`, which is ordered best first.
    pub(super) fn next(&mut self, good: &[Position]) -> Option<Untried> {
        // A step to the next chunk size may also add or remove sharding, since the space may hold that chunk size only
        // with shards, or only without.
        let near = |a: &Position, b: &Position| {
            matches!((a[0].abs_diff(b[0]), a[1] == b[1], a[2] == b[2]), (0 | 1, true, _) | (0, false, true))
        };
        let found = good.iter().find_map(|good| self.untried.iter().position(|other| near(good, &other.position)));
        let index = if std::mem::replace(&mut self.started, true) { found? } else { 0 };
        (index < self.untried.len()).then(|| self.untried.remove(index))
    }
}
