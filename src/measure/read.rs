//! A timed read: open, and then each request.
//!
//! Results land side by side in an arena and are verified when it is full, so that on data that
//! fits, the timer runs without a pause in which the kernel could read ahead for free.

use memmap2::MmapMut;

use super::serve::RequestServer;
use super::stopwatch::Stopwatch;
use super::{Outcome, TimerHooks, store, verify};
use crate::backend::{ArrayBackend, Spec};
use crate::base::error::{Context, Error, Result};
use crate::data::{BatchMut, ColumnMut, Requests, Table, steps};

/// The arena's size, unless one request needs more.
const ARENA: usize = 128 << 20;
/// About how much is read back at once after a write.
const STEP: usize = 16 << 20;
pub(super) const READING_BACK: &str = "reading the store back";
/// What the arena holds before a read, so that bytes that a reader leaves alone are found wrong.
const POISON: u8 = 0xa5;

/// Splits requests of these sizes into the runs that fill the arena once.
fn stretches(sizes: &[Vec<usize>], arena: usize) -> Vec<std::ops::Range<usize>> {
    let (mut stretches, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, sizes) in sizes.iter().enumerate() {
        let size: usize = sizes.iter().sum();
        if used + size > arena && index > start {
            stretches.push(start..index);
            (start, used) = (index, 0);
        }
        used += size;
    }
    stretches.push(start..sizes.len());
    stretches
}

/// Times the requests, and checks every byte that comes back.
pub(crate) fn read(
    backend: &dyn ArrayBackend,
    spec: &Spec,
    table: &Table,
    requests: &Requests,
    hooks: &mut dyn TimerHooks,
) -> Result<Outcome> {
    read_in(ARENA, backend, spec, table, requests, hooks)
}

/// The runs of requests that each fill the arena once.
pub(crate) fn stretches_of(table: &Table, requests: &Requests) -> Vec<std::ops::Range<usize>> {
    stretches(&requests.selections().iter().map(|selection| table.sizes(selection)).collect::<Vec<_>>(), ARENA)
}

/// About the most bytes of results that wait to be verified.
pub(super) fn held_at_once(table: &Table, requests: &Requests) -> u64 {
    table.size_of(&requests.selections()).min(ARENA as u64)
}

/// Requests for every row, a few chunks at a time.
pub(super) fn whole_store(spec: &Spec, table: &Table) -> Requests {
    let row_size = (table.size() / table.rows()).max(1);
    let unit = if spec.layout.contiguous { 1 } else { spec.layout.chunk[0] };
    let rows = (STEP as u64 / row_size).max(1).next_multiple_of(unit).min((ARENA as u64 / row_size).max(1));
    Requests::Ranges(steps(0..table.rows(), rows).collect())
}

/// Reads a whole store and checks every byte.
pub(crate) fn read_back(backend: &dyn ArrayBackend, spec: &Spec, table: &Table) -> Result<()> {
    let read = read_in(STEP, backend, spec, table, &whole_store(spec, table), &mut ());
    read.map(drop).map_err(|error| error.about(READING_BACK))
}

fn read_in(
    arena: usize,
    backend: &dyn ArrayBackend,
    spec: &Spec,
    table: &Table,
    requests: &Requests,
    hooks: &mut dyn TimerHooks,
) -> Result<Outcome> {
    let table = &table.only(&spec.read_fields);
    let selections = requests.selections();
    let sizes: Vec<_> = selections.iter().map(|selection| table.sizes(selection)).collect();
    let stretches = stretches(&sizes, arena);
    let fields = table.fields();
    let map = |field: usize| {
        let needs =
            stretches.iter().map(|stretch| sizes[stretch.clone()].iter().filter_map(|sizes| sizes.get(field)).sum());
        MmapMut::map_anon(needs.max().unwrap_or(0)).context(|| "cannot get memory for the requests")
    };
    let mut areas: Vec<_> = (0..fields.len()).map(map).collect::<Result<_>>()?;

    let (mut stopwatch, mut calls) = (Stopwatch::new(), Vec::with_capacity(selections.len()));
    let mut call_ends = Vec::with_capacity(selections.len());
    let (mut access, mut open_ns) = (None, 0);
    for stretch in stretches {
        for area in &mut areas {
            area.fill(POISON);
        }
        let mut free: Vec<&mut [u8]> = areas.iter_mut().map(|area| &mut area[..]).collect();
        let place = |sizes: &Vec<usize>| {
            let columns = fields.iter().zip(&mut free).zip(sizes);
            BatchMut::new(
                columns
                    .map(|((field, free), &size)| ColumnMut::new(field, free.split_off_mut(..size).unwrap_or_default()))
                    .collect(),
            )
        };
        let mut outputs: Vec<_> = sizes[stretch.clone()].iter().map(place).collect();

        hooks.before()?;
        stopwatch.time(|laps| {
            let access = if let Some(access) = &mut access {
                access
            } else {
                let opened = access.insert(RequestServer::new(backend.open(spec)?, table, requests));
                open_ns = laps.lap();
                opened
            };
            for (selection, out) in selections[stretch.clone()].iter().zip(&mut outputs) {
                access.serve(selection, out)?;
                calls.push(laps.lap());
                call_ends.push(laps.last_end());
            }
            Ok::<_, Error>(())
        })?;
        hooks.after()?;
        selections[stretch]
            .iter()
            .zip(&outputs)
            .try_for_each(|(selection, out)| verify::request(table, selection, out))?;
    }

    let mut outcome = stopwatch.into_outcome(&calls);
    let trial = &mut outcome.trial;
    call_ends.retain(|_| trial.call_stride.is_none());
    trial.open_ns = Some(open_ns);
    if spec.location.local().is_some_and(store::is_mapped) {
        // The kernel does not count what is read through a memory map.
        (trial.read_bytes, trial.read_calls) = (None, None);
    }
    Ok(Outcome { emulated: access.and_then(|access| access.emulated()), call_ends, ..outcome })
}

#[cfg(test)]
mod tests {
    #[test]
    fn requests_fill_the_arena_in_order_and_a_large_one_goes_alone() {
        let sizes = [vec![3, 1], vec![5, 1], vec![50, 1], vec![9], vec![1]];
        assert_eq!(super::stretches(&sizes, 10), [0..2, 2..3, 3..5]);
    }
}
