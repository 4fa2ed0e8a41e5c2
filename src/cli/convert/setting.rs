//! What a conversion has and says, whether it takes its dataset whole or as rows.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use crate::base::console;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::convert::{Ending, Job, Origin, Output};
use crate::data::{Bound, Loss};
use crate::measure::store;
use crate::plan::Options;
use crate::source::DataRequest;
use crate::storage::OpenStorage;

pub(super) struct Setting<'a> {
    pub options: &'a Options,
    pub storage: &'a OpenStorage,
    pub job: Option<Job>,
    pub bounds: &'a [Bound],
    inputs: Vec<PathBuf>,
}

/// In a run, a layout that the backend refuses is a row. Here it is all that the user asked for.
pub(super) fn as_bad_usage(error: Error) -> Error {
    if error.kind() == ErrorKind::Unsupported { Error::invalid(error) } else { error }
}

impl<'a> Setting<'a> {
    pub(super) fn new(
        options: &'a Options,
        storage: &'a OpenStorage,
        job: Option<Job>,
        bounds: &'a [Bound],
    ) -> Result<Self> {
        Ok(Self {
            options,
            storage,
            job,
            bounds,
            inputs: options.request()?.as_ref().map(DataRequest::inputs).unwrap_or_default(),
        })
    }

    pub(super) fn with<'b>(&self, options: &'b Options) -> Setting<'b>
    where
        'a: 'b,
    {
        Setting { options, storage: self.storage, job: self.job, bounds: self.bounds, inputs: self.inputs.clone() }
    }

    pub(super) fn on<'b>(&'b self, storage: &'b OpenStorage) -> Setting<'b> {
        Setting { storage, ..self.with(self.options) }
    }

    pub(super) fn output(&self, force: bool) -> Result<Output> {
        Output::new(&self.storage.root, force, self.job.is_some(), &self.inputs)
    }

    pub(super) fn origin(&self) -> Origin {
        let bounds = self.bounds.iter().map(|bound| ("max-error".to_owned(), Some(bound.to_string())));
        Origin::new(self.options.data.arguments().into_iter().chain(bounds).collect(), &self.inputs)
    }

    /// Refuses jobs for a store of the backend `name`, unless it `has_parts`.
    pub(super) fn admit_jobs(&self, name: &str, has_parts: bool) -> Result<()> {
        if self.job.is_none() || has_parts {
            return Ok(());
        }
        let hint = if ["parquet", "arrow"].contains(&name) { " without --shard" } else { "" };
        Err(Error::invalid(format!(
            "--job and MPI ranks need files that can be written apart, as in zarr, webdataset and tfrecord, and {name} has none{hint}"
        )))
    }

    /// The size of the finished store, as the end of a sentence.
    pub(super) fn size_of(output: &Output) -> Result<String> {
        let (bytes, files) = store::size(&output.location())?;
        Ok(format!(": {} in {}", text::bytes(bytes), text::counted(files, "file")))
    }

    /// Says how a job has ended that did not put the store in place. Returns whether it did.
    pub(super) fn is_published(&self, ending: &Ending) -> Result<bool> {
        let Job { index, count } = self.job.unwrap_or(Job::ALL);
        let out = &self.storage.root;
        let rest = match ending {
            Ending::Published => return Ok(true),
            Ending::Waiting(jobs) => {
                let more = if jobs.len() > 8 { ", ..." } else { "" };
                format!("{out} appears once these jobs are done too: {}{more}", jobs.iter().take(8).join(", "))
            }
            Ending::LeftToOther => format!("All jobs are done, and another has put {out} in place"),
        };
        console::print(format!("The share of job {index}/{count} is written and verified. {rest}.")).map(|()| false)
    }

    /// Keeps the files of the embedded server, if the store is there, and says how to serve them again.
    pub(super) fn keep_embedded(&self) -> Result<()> {
        let Some((server, store)) = self.storage.server.as_ref().zip(self.storage.root.object()) else { return Ok(()) };
        let serve = ["arraybench".to_owned(), "serve".to_owned(), server.bucket_folder(store).display().to_string()];
        console::print(format!("The embedded server has ended, and its copy is at {}", server.keep(store).display()))?;
        console::print(format!("To serve it again: {}", text::shell_command(&serve)))
    }

    /// The last lines of a conversion.
    pub(super) fn conclude(
        &self,
        output: &Output,
        has_classes: bool,
        compared: &str,
        losses: &[Arc<Loss>],
    ) -> Result<()> {
        if has_classes {
            console::print(format!("The labels' names are in {}", output.classes()))?;
        }
        self.keep_embedded()?;
        console::print(text::printable(&format!("Compared with the source: {compared}")))?;
        losses.iter().try_for_each(|loss| console::print(text::printable(&loss.errors().to_string())))
    }
}
