//! `arraybench run`.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::error::Result;
use crate::plan::{self, Section};
use crate::record::{Record, ResultsFile, Status};
use crate::registry::Registry;
use crate::runner::{self, Runner, Task};
use crate::{interrupt, report};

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
            eprintln!(
                "{}",
                crate::text::printable(&format!(
                    "failed: {}: {}",
                    record.case.id,
                    record.reason.as_deref().unwrap_or_default()
                ))
            );
        }
        eprintln!("\nReport: {}", report::write(&self.records, &self.folder)?.display());
        Ok(self.exit)
    }
}

pub(super) fn run(registry: &Registry, sections: &[Section]) -> Result<Exit> {
    let plan = plan::plan(sections, registry)?;
    super::warn(&plan.warnings);
    let options = &sections[0].options;
    interrupt::catch()?;
    let mut results = Results::start(&options.out.clone().unwrap_or_else(|| report::default_folder("run")))?;
    let runner = Runner::new(registry, &options.dir(), "interleaved");
    let ran = runner::interleave(&runner, &plan.tasks, None, |task, record| results.add(task, record));
    drop(runner);
    let concluded = results.conclude(super::print);
    ran.and(concluded)
}
