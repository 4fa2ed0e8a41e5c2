//! Writing one store from its feed, and reading it back.

use std::ops::Range;
use std::path::Path;

use indicatif::ProgressBar;

use super::feed::Feed;
use super::verify::Written;
use super::{meaning, rechunk};
use crate::backend::Spec;
use crate::base::error::{Error, Result};
use crate::formats::Backend;
use crate::measure::store;
use crate::storage::Location;

impl Feed<'_> {
    /// Writes `rows` at `location`, syncs them, and reads them back.
    pub(super) fn write(
        &mut self,
        backend: &Backend,
        rows: Range<u64>,
        location: &Location,
        bar: &ProgressBar,
    ) -> Result<()> {
        let target = self.target;
        let spec = Spec { location: location.clone(), first_row: rows.start, ..target.spec.clone() };
        log::info!("writing rows {rows:?} at {location}, {} at a time", target.batching.rows);
        location.local().and_then(Path::parent).map(std::fs::create_dir_all).transpose()?;
        bar.set_message("writing");
        let meaning = target.meaning(self.source);
        let settle = || {
            meaning::add(backend, &spec, &meaning)?;
            location.local().map(store::sync).transpose()?;
            bar.set_message("verifying");
            Ok::<_, Error>(())
        };
        if let Some(rechunking) = &target.batching.rechunking {
            let written = rechunking.write(&mut |rows| self.read(rows), &spec, bar)?;
            return settle().and_then(|()| rechunk::verify(&**backend, &spec, &written, bar));
        }
        let keeps_order =
            backend.as_python().map_or(Ok(true), |file| file.describe().map(|file| file.keeps_order()))?;
        let mut written = Written::new(keeps_order);
        let mut writer = backend.create(&spec)?;
        for rows in target.batches(rows) {
            let values = self.read(rows.clone())?;
            let batch = values.batch();
            if let Err(error) = writer.append(&batch) {
                if backend.as_python().is_none() {
                    // The writer is leaked, since a C library may crash on closing after a failed write.
                    std::mem::forget(writer);
                }
                return Err(error);
            }
            bar.inc(rows.end - rows.start);
            written.add(&spec, rows, batch.columns());
        }
        writer.finish()?;
        settle()?;
        written.verify(&**backend, &spec, target.batching.shard, bar)
    }
}
