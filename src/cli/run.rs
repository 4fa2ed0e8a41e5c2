//! `arraybench run`.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::base::error::Result;
use crate::base::text::say;
use crate::formats::Registry;
use crate::model::record::{Record, ResultsFile, Status};
use crate::plan::{self, Section};
use crate::report;
use crate::runner::{self, Runner, Task};
use crate::sys::cluster::World;
use crate::sys::interrupt;

/// A run's records as they come, in memory and in its results folder.
pub(crate) struct Results {
    folder: PathBuf,
    file: ResultsFile,
    pub records: Vec<Record>,
    pub exit: Exit,
}

impl Results {
    pub(crate) fn start(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.to_owned(), file: report::claim(folder)?, records: Vec::new(), exit: Exit::Fine })
    }

    pub(crate) fn add(&mut self, task: &Task, record: Record) -> Result<()> {
        if task.fails_with(record.status) {
            self.exit = Exit::Failed;
        }
        self.file.append(self.records.push_mut(record))
    }

    /// Shows the table through `show`, and draws the report.
    pub(crate) fn conclude(self, show: impl FnOnce(String) -> Result<()>) -> Result<Exit> {
        if self.records.is_empty() {
            self.file.discard();
            return Ok(self.exit);
        }
        show(report::text(&self.records))?;
        for record in self.records.iter().filter(|record| record.status == Status::Failed) {
            say!(
                "{}",
                crate::base::text::printable(&format!(
                    "failed: {}: {}",
                    record.case.id,
                    record.reason.as_deref().unwrap_or_default()
                ))
            );
        }
        say!("\nReport: {}", report::write(&self.records, &self.folder)?.display());
        Ok(self.exit)
    }
}

pub(super) fn run(registry: &Registry, mut sections: Vec<Section>, world: Option<&World>) -> Result<Exit> {
    for section in &mut sections {
        section.options.ranks = world.map(|world| world.ranks);
    }
    let plan = plan::plan(&sections, registry)?;
    interrupt::catch()?;
    let runner = Runner::new(registry, "interleaved").across(world);
    if let Some(world) = world.filter(|world| world.rank > 0) {
        return runner::serve(world, &runner, &plan.tasks).map(|()| Exit::Fine);
    }
    super::warn(&plan.warnings);
    let mut results =
        Results::start(&sections[0].options.out.clone().unwrap_or_else(|| report::default_folder("run")))?;
    let ran = runner::interleave(&runner, &plan.tasks, None, |task, record| results.add(task, record));
    drop(runner);
    let concluded = results.conclude(super::print);
    ran.and(concluded)
}
