//! The search over the whole shape of a chunk, for a backend that can split rows. There are too many shapes to list, so
//! each next one is chosen from the trials so far.

use itertools::Itertools;

use super::candidate::{Candidate, Merit};
use super::choice::{Attempt, Choice, Coding, PLAIN};
use super::cost::{Kind, Model, Observation};
use super::offer::{self, LARGEST_SHARD, MOST_FILES, USUAL_SHARD, Untried};
use super::question::Question;
use super::shapes::{self, Ladder, elements, pieces};
use crate::base::error::Result;
use crate::data::{Codec, Requests, boxes, default_field};
use crate::plan::{Chunk, Planner, Shard};
use crate::workload::Pattern;

/// The bytes in a chunk. The first ones are larger, since nothing is known yet of how long small ones take to write.
const SMALLEST: u64 = 512;
const SMALLEST_FIRST: u64 = 16 << 10;
const LARGEST: u64 = 16 << 20;
/// A bucket takes more chunks without shards than a disk does. Writing this many costs about five dollars.
const MOST_OBJECTS: u64 = 1_000_000;
const MOST_CHUNKS: u64 = 50_000_000;
/// The chunks in a small and in a large shard. A reader fetches a shard's index whole, at 16 bytes a chunk.
const PER_SHARD: [u64; 2] = [128, 2048];
/// No starting shape, and no later one, is tried that is expected to take this many times as long as the best so far.
const HOPELESS_START: f64 = 4.0;
const HOPELESS: f64 = 1.4;
/// Another codec has its own shapes searched if it is within this factor of the best.
const PROMISING: f64 = 1.5;
/// Where size counts, a coding matters more than a shape, and so many are tried in the first shape.
const FIRST_CODINGS: usize = 4;

/// A chunk, and indices into the codings and into that chunk's shards.
type Point = (Vec<u64>, usize, usize);

pub(super) struct Walk {
    backend: String,
    shape: Vec<u64>,
    kinds: Vec<Kind>,
    ladder: Ladder,
    codings: Vec<Coding>,
    can_shard: bool,
    /// All that were handed out or refused, each with the index of its shard.
    offered: Vec<(Choice, usize)>,
}

/// The regions that are asked for, or `None` if requests are of whole rows.
fn kinds(question: &Question, planner: &mut Planner, backend: &str) -> Result<Option<Vec<Kind>>> {
    let traits = question.goal.workload.traits();
    if question.regions.is_some() || !(traits.reads_tiles || traits.needs_all_rows) {
        return Ok(question.regions.as_ref().map(|regions| regions.kinds(&regions.shape)));
    }
    let rows = Chunk::of(question.options.layout.batch.clone());
    let plain = Choice::new(question, backend, &rows, &Shard(None), PLAIN)?;
    let task = plain.task(question, planner, Attempt::PROBE)?;
    let Some(Requests::Regions(batches)) = task.requests.as_deref() else { return Ok(None) };
    let all = batches.concat();
    // The golden ratio spreads the picks over a file in which patterns take turns.
    let pick = |number: usize| all[((number as f64 * 0.618_034).fract() * all.len() as f64) as usize].ranges().to_vec();
    Ok(Some(vec![Kind { regions: (0..Kind::REGIONS).map(pick).collect(), share: 1.0, element: question.element() }]))
}

impl Walk {
    /// The walk and its starting layouts. `None` if the question or the backend has no use for split rows.
    pub(super) fn start(
        question: &Question,
        planner: &mut Planner,
        backend: &str,
    ) -> Result<Option<(Self, Vec<Untried>)>> {
        let shape = default_field(&question.fields).shape_of(question.data.rows);
        if !question.options.layout.chunk.is_empty() || elements(&shape[1..]) == 1 {
            return Ok(None);
        }
        let Some(kinds) = kinds(question, planner, backend)? else { return Ok(None) };
        let halves = Chunk::of(shape.iter().map(|&extent| extent.div_ceil(2).min(16)).collect());
        let mut accepts = |shard: &Shard, coding| {
            let probed =
                offer::probe(question, planner, Choice::new(question, backend, &halves, shard, coding).ok()?, false);
            probed.ok()?.ok().filter(|(choice, _)| !choice.has_no_chunks)
        };
        let mut codings = offer::codings(question);
        codings.retain(|&coding| accepts(&Shard(None), coding).is_some());
        let mut codings = offer::without_stand_ins(question, &codings);
        codings
            .sort_by_key(|(codec, ..)| (question.must_shrink() || question.bucket.is_some()) && *codec == Codec::None);
        let Some(&first) = codings.first() else { return Ok(None) };
        let can_shard = accepts(&Shard::of(Some(shape.clone())), first).is_some();
        let ladder = Ladder::new(&shape, question.regions.is_none());
        let mut walk =
            Self { backend: backend.to_owned(), shape, kinds, ladder, codings, can_shard, offered: Vec::new() };

        let mut starts = Vec::new();
        for (number, chunk) in walk.starts(question).into_iter().enumerate() {
            let codings = if number == 0 && question.weighs_size() { FIRST_CODINGS } else { 1 };
            for coding in 0..codings.min(walk.codings.len()) {
                starts.extend(walk.offer(question, planner, (chunk.clone(), coding, 0))?);
            }
        }
        if first == PLAIN && question.options.layout.shard.is_empty() {
            let contiguous = Choice::new(question, backend, &Chunk(None), &Shard(None), first)?;
            let probed = offer::probe(question, planner, contiguous, false)?.ok();
            starts.extend(probed.map(|(choice, task)| Untried { position: [0; 3], choice, task }));
        }
        Ok((!starts.is_empty()).then_some((walk, starts)))
    }

    /// The best guess, the shapes of the requests, Unidata's, and the libraries' own.
    fn starts(&self, question: &Question) -> Vec<Vec<u64>> {
        let model = question.guess(&self.backend, self.codings[0] == PLAIN, false);
        let axis = question.regions.iter().flat_map(|regions| &regions.mix).find_map(|(pattern, _)| match pattern {
            Pattern::Slices(axis) | Pattern::Series(axis) => Some(*axis),
            Pattern::Crops(_) => None,
        });
        let balanced = shapes::balanced(&self.shape, axis.unwrap_or(0), 4 * SMALLEST_FIRST / question.element());
        // Any other shape would leave much of the chunks at the edge as padding.
        let balanced = self.ladder.nearest(&balanced);
        let misfit = |chunk: &[u64]| self.misfit(question, chunk, SMALLEST_FIRST);
        let guess = self.ladder.descend(&balanced, |chunk| (misfit(chunk), self.time(model, chunk)));
        let requests = self
            .kinds
            .iter()
            .map(|kind| self.ladder.descend(&self.ladder.nearest(&boxes::sides(&kind.regions[0])), misfit));
        // For a megabyte, h5py aims at 16 KiB and zarr-python at 256. Each tenfold doubles that.
        let growth = (elements(&self.shape) as f64 * question.element() as f64 / f64::from(1 << 20)).log10().exp2();
        let automatic = [16 << 10, 256 << 10].map(|bytes: u64| {
            shapes::automatic(&self.shape, ((bytes as f64 * growth) as u64).min(LARGEST / 2) / question.element())
        });
        [guess]
            .into_iter()
            .chain(requests)
            .chain([balanced])
            .chain(automatic.map(|chunk| self.ladder.nearest(&chunk)))
            .collect()
    }

    /// The factor by which a chunk is too small or too large, or 1.
    fn misfit(&self, question: &Question, chunk: &[u64], smallest: u64) -> f64 {
        let (size, all) = (elements(chunk) as f64, elements(&self.shape));
        let smallest = (smallest / question.element()).min(all / 16).max(all / MOST_CHUNKS);
        (smallest as f64 / size).max(size * question.element() as f64 / LARGEST as f64).max(1.0)
    }

    /// The nanoseconds of the mean region.
    fn time(&self, model: Model, chunk: &[u64]) -> f64 {
        self.kinds.iter().map(|kind| kind.share * model.time(&kind.counts(chunk))).sum()
    }

    /// The ways to put such chunks in files: none of their own where there would be too many, and shards of two sizes.
    fn shards(&self, question: &Question, chunk: &[u64]) -> Vec<Shard> {
        if !question.options.layout.shard.is_empty() {
            return question.options.layout.shard.clone();
        }
        let most =
            question.goal.max_files.map_or(u64::MAX, |most| most.saturating_sub(2) / question.fields.len() as u64);
        let touched = |shard: &[u64]| self.kinds.iter().map(|kind| kind.share * kind.counts(shard)[1]).sum();
        let shard = |chunks: u64| {
            let is_enough = |shard: &[u64]| {
                let (files, doubled) = (pieces(&self.shape, shard), 2 * elements(shard) * question.element());
                let is_usual = doubled > USUAL_SHARD || pieces(shard, chunk) >= chunks && files <= MOST_FILES;
                doubled > LARGEST_SHARD || is_usual && files <= most
            };
            Shard::of(Some(shapes::shard(&self.shape, chunk, is_enough, touched)).filter(|shard| shard != chunk))
        };
        let usual = if question.bucket.is_some() { MOST_OBJECTS } else { MOST_FILES };
        let none = (!self.can_shard || pieces(&self.shape, chunk) <= usual.min(most)).then_some(Shard(None));
        // On S3, a shard's index costs a read one more wait.
        let may_gain = self.can_shard && (question.bucket.is_none() || none.is_none());
        let sharded = PER_SHARD.into_iter().filter(|_| may_gain).map(shard).collect_vec();
        none.or_else(|| sharded.first().cloned()).into_iter().chain(sharded).collect()
    }

    /// The layout at a point, unless it was offered before or the backend refuses it.
    fn offer(&mut self, question: &Question, planner: &mut Planner, (chunk, z, s): Point) -> Result<Option<Untried>> {
        let Some(shard) = self.shards(question, &chunk).into_iter().nth(s) else { return Ok(None) };
        let choice = Choice::new(question, &self.backend, &Chunk::of(chunk), &shard, self.codings[z]).ok();
        let Some(choice) = choice.filter(|choice| self.offered.iter().all(|(known, _)| known != choice)) else {
            return Ok(None);
        };
        self.offered.push((choice.clone(), s));
        Ok(offer::probe(question, planner, choice, false)?.ok().map(|(choice, task)| Untried {
            position: [0, z, s],
            choice,
            task,
        }))
    }

    fn point(&self, choice: &Choice) -> Point {
        let z = self.codings.iter().position(|&coding| coding == choice.coding()).unwrap_or(0);
        (choice.layout.chunk.clone(), z, self.offered.iter().find(|(known, _)| known == choice).map_or(0, |(_, s)| *s))
    }

    /// The model that the trials of layouts like `choice` give.
    fn model(&self, question: &Question, measured: &[&Candidate], choice: &Choice) -> Model {
        let observe = |own: &&Candidate| -> Vec<Observation> {
            let overall = [own.figures.pass.median / question.pass.count as f64];
            let times = if own.figures.regions.is_empty() { &overall[..] } else { &own.figures.regions };
            self.kinds.iter().map(|kind| kind.counts(&own.choice.layout.chunk)).zip(times.iter().copied()).collect()
        };
        let alike = measured.iter().filter(|own| own.choice.costs_like(choice, question));
        choice.guess(question).fitted(&alike.flat_map(observe).collect_vec())
    }

    /// Whether the backend's `best` so far leaves a starting layout any hope.
    pub(super) fn has_hope(&self, question: &Question, best: Option<&Candidate>, start: &Choice) -> bool {
        best.filter(|best| best.fits() && !start.layout.contiguous && !best.choice.layout.contiguous).is_none_or(
            |best| {
                let time = |own: &Choice| self.time(own.guess(question), &own.layout.chunk);
                time(start) <= HOPELESS_START * time(&best.choice)
            },
        )
    }

    /// Other shapes for `centre`, each with its expected cost. Writing one must take under `seconds`.
    fn reshaped(
        &self,
        question: &Question,
        measured: &[&Candidate],
        centre: &Candidate,
        seconds: f64,
    ) -> Vec<(f64, Point)> {
        let ((from, z, s), model) = (self.point(&centre.choice), self.model(question, measured, &centre.choice));
        let written = centre.record.preparation.as_ref().map_or(0.0, |write| write.wall_ns as f64 / 1e9);
        // Smaller chunks take longer to write, and make a store that is already too large no smaller.
        let too_large = measured.iter().filter(|own| !own.fits() && own.choice.coding() == self.codings[z]);
        let least = too_large.map(|own| elements(&own.choice.layout.chunk) + 1).max().unwrap_or(0);
        let least = least.max((elements(&from) as f64 * (written / seconds).min(0.9)) as u64);
        let height = |chunk: &[u64]| {
            (self.misfit(question, chunk, SMALLEST.max(least * question.element())), self.time(model, chunk))
        };
        let (best, here) = (self.ladder.descend(&from, height), self.time(model, &from));
        let all = self.ladder.near(&from).into_iter().chain(self.ladder.near(&best)).chain([best]).unique();
        let rated = all.map(|chunk| (height(&chunk), chunk)).filter(|((misfit, _), _)| *misfit <= 1.0);
        rated.map(|((_, time), chunk)| (centre.score() * time / here, (chunk, z, s))).collect()
    }

    /// The next layout, given the backend's layouts that were `measured`, best first.
    pub(super) fn next(
        &mut self,
        question: &Question,
        planner: &mut Planner,
        measured: &[&Candidate],
        seconds: f64,
    ) -> Result<Option<Untried>> {
        let measured = measured.iter().copied().filter(|own| !own.choice.layout.contiguous).collect_vec();
        let Some(&best) = measured.first() else { return Ok(None) };
        for own in &measured {
            if self.offered.iter().all(|(known, _)| *known != own.choice) {
                self.offered.push((own.choice.clone(), 0));
            }
        }
        let (chunk, z, s) = self.point(&best.choice);
        let is_new = |coding: &usize| self.offered.iter().all(|(known, _)| known.coding() != self.codings[*coding]);
        // A codec moves the best shape, so a new one starts from its own best guess unless a codec already leads.
        let recode = |coding: usize| {
            let model = question.guess(&self.backend, false, s > 0);
            let height = |own: &[u64]| (self.misfit(question, own, SMALLEST_FIRST), self.time(model, own));
            (if best.choice.is_plain() { self.ladder.descend(&chunk, height) } else { chunk.clone() }, coding, s)
        };
        let recoded = (0..self.codings.len()).filter(is_new).map(recode);
        let resharded = (0..self.shards(question, &chunk).len()).map(|shard| (chunk.clone(), z, shard));
        let others = recoded.interleave(resharded).collect_vec();

        let centres = measured.iter().unique_by(|own| self.point(&own.choice).1).take(2);
        let centres = centres.filter(|own| own.merit.is_near(best.merit, PROMISING) || best.fits() && !own.fits());
        let reshaped = centres.flat_map(|centre| self.reshaped(question, &measured, centre, seconds));
        let reshaped =
            reshaped.filter(|(cost, _)| matches!(best.merit, Merit::Over(_)) || *cost <= HOPELESS * best.score());
        let reshaped = reshaped.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point).collect_vec();

        // Shapes get two turns in three, unless the store is still too large.
        let lists = if !best.fits() || measured.len() % 3 == 0 { [others, reshaped] } else { [reshaped, others] };
        lists.concat().into_iter().find_map(|point| self.offer(question, planner, point).transpose()).transpose()
    }
}
