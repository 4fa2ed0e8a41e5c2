//! A line whose reads are worth curing, and what a replay of them says of the program.
//!
//! A replay runs alone and with a warm page cache, so its own seconds say little. Replaying the reads as they were shows
//! how they compare with the program's, and that carries every other replay over.

use super::replay::{Order, Replayer, Timing, Way};
use crate::base::error::Result;
use crate::profile::trace::{Group, Library, Site, Time};

/// Where the program does more in a call than a replay does, only this much of the difference is taken for slowness.
const SLOWEST_PACE: f64 = 1.1;
/// A replay that saves less than this share may only have been lucky.
const CLEAR_GAIN: f64 = 0.2;

/// A gain that leaves more than this share is measured a second time, beside the reads as they are.
const DOUBTFUL: f64 = 0.4;

pub(super) struct Subject<'a> {
    pub group: &'a Group,
    /// The reads as the program made them.
    pub order: Order,
    /// The program's seconds for each second of a replay.
    pub pace: f64,
    /// The program's seconds of reading that a replay stands for.
    pub reading: f64,
    /// The seconds of opening the files once, in a replay.
    opening: f64,
}

impl<'a> Subject<'a> {
    /// `rest` is the part of the program's time that no record has, in the seconds of the group's threads.
    pub(super) fn new(group: &'a Group, rest: f64, replayer: &mut Replayer) -> Result<Self> {
        let library = group.array.library;
        let way =
            Way { reduces: group.computes, client: group.client.clone(), is_zarr: group.is_zarr(), ..Way::default() };
        let order =
            Order { requests: group.requests(), calls: Vec::new(), opener: group.opener(), way, is_sample: false };
        let timing = replayer.time(&Order { way: Way { is_traced: true, ..order.way.clone() }, ..order.clone() })?;

        let done = timing.reading.len();
        let in_program: f64 = order.requests[..done].iter().map(|request| request.seconds).sum();
        let traced = (group.reading + group.decoding).total();
        let pace = in_program / timing.traced_reading.max(1e-9);
        let opening = timing.opening.iter().sum();
        if matches!(library, Library::Dask | Library::HuggingFace) {
            let reading = traced * (SLOWEST_PACE / pace).min(1.0);
            return Ok(Self { group, order, pace: pace.min(SLOWEST_PACE), reading, opening });
        }
        // The hook's own work lies outside the records, and so does some of the library's, such as freeing an array.
        let untraced = (timing.total() - timing.traced).max(0.0) / done as f64 * group.calls as f64;
        Ok(Self { group, order, pace, reading: traced + (untraced * pace.min(SLOWEST_PACE)).min(rest), opening })
    }

    pub(super) fn is_under_dask(&self) -> bool {
        self.group.array.library == Library::Dask
    }

    pub(super) fn opened_at(&self) -> Option<&Site> {
        self.group.array.opened_at.as_ref().or(self.group.opening.site.as_deref())
    }

    /// The program's seconds for all of its reads, if they were made as in `order`.
    pub(super) fn reading_with(&self, order: &Order, timing: &Timing) -> f64 {
        let loading = timing.loading.iter().sum::<f64>() / timing.loading.len().max(1) as f64;
        (timing.reading_all(order, self.group.calls) + loading * self.group.arrays as f64) * self.pace
    }

    /// The same with the opening. Under dask that is replayed, and elsewhere it stays unless it is done only once.
    fn cost_with(&self, order: &Order, timing: &Timing) -> f64 {
        let opening = &self.group.opening;
        let spared = if order.way.keeps_open { opening.repeated_time.total() } else { 0.0 };
        let first = opening.time.total() - opening.repeated_time.total();
        // The program's first opening also imports what it needs, which no cure changes.
        let pace = (first / self.opening.max(1e-9)).min(SLOWEST_PACE);
        let quicker = (self.opening - timing.opening.iter().sum::<f64>()) * pace;
        let share_left = if self.is_under_dask() { 1.0 - quicker / first.max(1e-9) } else { 1.0 };
        self.reading_with(order, timing) + (opening.time.total() - spared) * share_left
    }

    /// Replays `order`, and gives the program's seconds with it. The machine's own speed drifts, so a small gain counts only
    /// as far as it shows again.
    pub(super) fn measure(&self, order: &Order, replayer: &mut Replayer) -> Result<f64> {
        let mut time = |order: &Order| replayer.time(order).map(|timing| self.cost_with(order, &timing));
        let cost = time(order)?;
        if cost < self.cost() * DOUBTFUL || !self.gains_clearly(cost) || order.is_sample {
            return Ok(cost);
        }
        let present = time(&self.order)?;
        Ok(cost.max(self.cost() * time(order)? / present))
    }

    pub(super) fn cost(&self) -> f64 {
        self.reading + self.group.opening.time.total()
    }

    /// The time that the program saves if its `cost` becomes this. It is negative for a loss.
    pub(super) fn saved(&self, cost: f64) -> Time {
        let time = self.group.time();
        time * ((self.cost() - cost) / time.total().max(1e-9))
    }

    pub(super) fn gains_clearly(&self, cost: f64) -> bool {
        cost <= self.cost() * (1.0 - CLEAR_GAIN)
    }
}
