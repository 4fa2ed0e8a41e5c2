//! `arraybench run`.

use std::path::{Path, PathBuf};

use super::Exit;
use super::dry_run::{self, DryRun};
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::formats::Registry;
use crate::model::record::{Record, ResultsFile};
use crate::plan::{self, Options, Section};
use crate::report;
use crate::runner::{self, Host, Preview, Runner, Task};
use crate::sys::cluster::World;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    options: Options,
}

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
        super::say_failures(&self.records);
        say!("\nReport: {}", report::write(&self.records, &self.folder)?.display());
        Ok(self.exit)
    }
}

pub(super) fn run(
    registry: &Registry,
    host: &dyn Host,
    arguments: &Arguments,
    mut sections: Vec<Section>,
    world: Option<&World>,
) -> Result<Exit> {
    for section in &mut sections {
        section.options.ranks = world.map(|world| world.ranks);
    }
    let plan = plan::plan(&sections, registry)?;
    if world.is_none_or(|world| world.rank == 0) {
        super::bill::of_run(&plan.tasks, &sections[0].options)?;
    }
    if arguments.dry_run.is_on {
        let shows = world.is_none_or(|world| world.rank == 0);
        console::warn(if shows { &plan.warnings } else { &[] });
        let peak = |previews: &[Preview]| runner::peak_space(&plan.tasks, previews);
        return if shows { dry_run::show("cases", &plan.tasks, peak) } else { Ok(Exit::Fine) };
    }
    interrupt::catch()?;
    let runner = Runner::new(host, "interleaved").across(world);
    if let Some(world) = world.filter(|world| world.rank > 0) {
        return runner::serve(world, &runner, &plan.tasks).map(|()| Exit::Fine);
    }
    console::warn(&plan.warnings);
    let mut results =
        Results::start(&sections[0].options.running.out.clone().unwrap_or_else(|| report::default_folder("run")))?;
    let ran = runner::interleave(&runner, &plan.tasks, None, |task, record| results.add(task, record));
    drop(runner);
    let concluded = results.conclude(console::print);
    ran.and(concluded)
}
