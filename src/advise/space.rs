//! The layouts that one backend could have, and which of them are neighbours in the search.

use itertools::{Itertools, iproduct};

use super::choice::{Choice, PLAIN};
use super::offer::{
    MOST_FILES, Position, Refusal, USUAL_SHARD, Untried, codings, probe, within_max_files, without_stand_ins,
};
use super::own_files::DropIn;
use super::question::Question;
use super::walk::Walk;
use crate::backend::RAW;
use crate::base::error::{Error, ErrorKind, Result};
use crate::data::grid::Grid;
use crate::data::{Codec, default_field};
use crate::plan::{Chunk, Planner, Shard};

pub(super) struct SearchSpace {
    pub backend: String,
    /// Among the neighbours of a layout, the earliest in this list is tried first.
    pub untried: Vec<Untried>,
    started: bool,
    /// Where there is one, it finds the layouts that follow those in the list.
    pub walk: Option<Walk>,
}

fn chunks(question: &Question) -> Vec<Chunk> {
    let layout = &question.options.layout;
    if !layout.chunk.is_empty() {
        return layout.chunk.clone();
    }
    let smaller = (0..19).map(|power| 10_u64.pow(power)).take_while(|&rows| rows < layout.batch[0]);
    smaller.chain([layout.batch[0]]).map(|rows| Chunk::of(vec![rows])).collect()
}

/// The shards of a format with an index in each: none, one batch, and where that makes many files, several batches.
fn indexed_shards(question: &Question) -> Vec<Shard> {
    let batch = question.options.layout.batch[0];
    let usual = (question.data.rows / MOST_FILES).min(USUAL_SHARD / question.row_size());
    let large = within_max_files(question, usual, question.fields.len() as u64).next_multiple_of(batch).max(batch);
    [None, Some(batch), Some(large)].into_iter().dedup().map(|rows| Shard::of(rows.map(|rows| vec![rows]))).collect()
}

impl SearchSpace {
    /// A search space for each backend that can store the data, and a refusal for each that cannot.
    pub(super) fn all(question: &Question, planner: &mut Planner) -> Result<(Vec<Self>, Vec<Refusal>)> {
        let backends = question.lineup.backends.iter().filter(|name| *name != RAW).cloned();
        // The data's own format goes first, since staying in it is the least work.
        let own = question.present.as_ref().map(|present| present.layout.format);
        let format = |name: &String| Some(planner.backend(name).ok()?.format()?.name());
        let backends = backends.sorted_by_key(|name| own.is_none() || format(name) != own);
        let spaces: Vec<_> = backends.map(|backend| Self::of(question, planner, backend)).try_collect()?;
        let (spaces, refusals): (Vec<_>, Vec<Box<Refusal>>) = spaces.into_iter().partition_result();
        if spaces.is_empty() && question.own_files.is_none() {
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

        let is_copied_table =
            planner.backend(&backend).ok().and_then(|own| question.drop_in_of(own)).is_some_and(DropIn::is_table);
        let shards = match &question.present {
            // A copy keeps each file.
            Some(present) if is_copied_table => vec![Shard::of(present.layout.shard.clone())],
            _ if given.shard.is_empty() => indexed_shards(question),
            _ => given.shard.clone(),
        };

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
                let same_shard = other.choice.layout.shard == choice.layout.shard
                    || other.choice.is_streamed && given.shard.is_empty();
                other.choice.has_no_chunks && other.choice.coding() == coding && same_shard
            };
            if untried.iter().any(is_known)
                || shards.len() > 1
                    && given.shard.is_empty()
                    && choice.layout.shard.as_ref() == Some(&choice.layout.chunk)
            {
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
            let contiguous = Choice::new(question, &backend, &Chunk(None), &Shard(None), PLAIN)?;
            let (probed, position) = (probe(question, planner, contiguous, false)?, [chunks.len(), 0, 0]);
            untried.extend(probed.ok().map(|(choice, task)| Untried { position, choice, task }));
        }
        let kept =
            without_stand_ins(question, &untried.iter().map(|other| other.choice.coding()).dedup().collect_vec());
        untried.retain(|other| kept.contains(&other.choice.coding()));
        let has_many_files = |Untried { choice, .. }: &Untried| {
            choice.layout.shard.is_none()
                && Grid::new(default_field(&question.fields), question.data.rows, choice.layout.chunk.clone()).chunks()
                    > MOST_FILES
        };
        if given.chunk.is_empty() && untried.iter().any(|other| other.choice.layout.shard.is_some()) {
            untried.retain(|other| !has_many_files(other));
        }
        // The search starts from the middle chunk size, or for scattered rows from the one below. The other sizes follow
        // from the largest down, since large chunks are quick to write.
        let first = (chunks.len()
            - usize::from(!question.goal.workload.traits().is_sequential && question.goal.workload.reads()))
            / 2;

        untried.sort_by_key(|Untried { position: [c, z, s], choice, .. }| {
            (question.must_shrink() && choice.layout.codec == Codec::None, *z, *c != first, *s, std::cmp::Reverse(*c))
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
