//! `--dry-run`: what `run`, `advise` or `gate` would measure, and the disk space that it needs.

use itertools::Itertools;

use super::Exit;
use crate::base::error::Result;
use crate::base::{console, text};
use crate::model::record::{self, Status};
use crate::report::{Table, shorten_ids};
use crate::runner::{Preview, Task};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct DryRun {
    /// List the cases, those that are unsupported and why, and the disk space needed; measure nothing
    #[arg(long = "dry-run")]
    pub is_on: bool,
}

fn status(preview: &Preview) -> Status {
    preview.space.as_ref().map_or_else(Status::of, |_| Status::Ok)
}

/// Prints `tasks`, which are called `what`, and the most space that `peak` says they take at one time.
pub(super) fn show(what: &str, tasks: &[Task], peak: impl FnOnce(&[Preview]) -> u64) -> Result<Exit> {
    let previews = tasks.iter().map(Preview::of).collect_vec();
    let (shared, names) = shorten_ids(tasks.iter().map(|task| task.case.id.as_str()));
    let row = |(preview, name): (&Preview, String)| match &preview.space {
        Ok(bytes) => vec![name, "would run".to_owned(), text::bytes(*bytes)],
        Err(_) => vec![name, status(preview).to_string(), String::new()],
    };
    let refusals = previews
        .iter()
        .filter_map(|preview| Some((&preview.task.case.backend, preview.space.as_ref().err()?.to_string())));
    let refusals = refusals.unique().collect_vec();
    let notes = refusals.iter().map(|(backend, reason)| format!("{backend}: {}", record::without_traceback(reason)));
    let running = previews.iter().filter(|preview| preview.space.is_ok()).count();
    console::print(Table {
        title: format!("A dry run: {running} of {} {what} can run", tasks.len()),
        header: vec!["case", "status", "store"],
        word_columns: 2,
        rows: previews.iter().zip(names).map(row).collect(),
        notes: notes.chain((!shared.is_empty()).then(|| format!("in every case: {shared}"))).collect(),
    })?;
    for (backend, reason) in refusals.iter().filter(|(_, reason)| record::without_traceback(reason) != reason) {
        console::say!("{}", super::printable_lines(&format!("{backend}: {reason}")));
    }

    let needed = peak(&previews);
    console::print(format!("\nDisk space: up to about {} at one time, if nothing compresses.", text::bytes(needed)))?;
    for (folder, free) in tasks.iter().filter_map(|task| task.storage.free_space()).unique_by(|(folder, _)| *folder) {
        log::info!("{} has {} free", folder.display(), text::bytes(free));
        console::warn(
            (needed > free).then(|| format!("{} has only {} free", folder.display(), text::bytes(free))).as_slice(),
        );
    }
    let fails = previews.iter().any(|preview| preview.task.fails_with(status(preview)));
    Ok(if fails { Exit::Failed } else { Exit::Fine })
}
