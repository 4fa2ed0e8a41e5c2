//! A timed write: create, append, finish, and then sync. A store that grows is opened and finished for each batch.

use super::stopwatch::Stopwatch;
use super::{Outcome, TimerHooks, store};
use crate::backend::{ArrayBackend, Spec, Writer};
use crate::base::error::Result;
use crate::data::{Table, steps};
use crate::model::SyncMode;

pub(crate) fn write(
    backend: &dyn ArrayBackend,
    spec: &Spec,
    table: &Table,
    batch: u64,
    sync: SyncMode,
    hooks: &mut dyn TimerHooks,
) -> Result<Outcome> {
    let mut calls = Vec::with_capacity(table.rows().div_ceil(batch) as usize);
    let mut stopwatch = Stopwatch::new();
    hooks.before()?;
    let (open_ns, finish_ns, sync_ns) = stopwatch.time(|laps| {
        let mut open = (!spec.grows).then(|| backend.create(spec)).transpose()?;
        let open_ns = laps.lap();
        for rows in steps(0..table.rows(), batch) {
            let mut writer = open.take().map_or_else(|| backend.extend(spec, rows.clone()), Ok)?;
            if let Err(error) = writer.append(&table.batch(rows)) {
                // A C library may crash on closing after a failed write, and take the cause with it.
                std::mem::forget(writer);
                return Err(error);
            }
            if spec.grows {
                writer.finish()?;
            } else {
                open = Some(writer);
            }
            calls.push(laps.lap());
        }
        open.map(Writer::finish).transpose()?;
        let finish_ns = laps.lap();
        // An object is durable once the server has taken it.
        let synced = spec.location.local().filter(|_| sync == SyncMode::Durable);
        let synced = synced.map(|path| store::sync(path).map(|()| laps.lap()));
        Ok((open_ns, finish_ns, synced.transpose()?))
    })?;
    hooks.after()?;
    let mut outcome = stopwatch.into_outcome(&calls);
    (outcome.trial.open_ns, outcome.trial.finish_ns, outcome.trial.sync_ns) = (Some(open_ns), Some(finish_ns), sync_ns);
    Ok(outcome)
}
