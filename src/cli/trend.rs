//! `arraybench trend`.

use std::path::PathBuf;

use itertools::Itertools;

use super::Exit;
use super::compare::Threshold;
use crate::base::console::{self, say};
use crate::base::error::{Error, Result};
use crate::model::record::{self, Record};
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Results folders, oldest first
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[command(flatten)]
    threshold: Threshold,
    /// Where the report goes [default: a new folder in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let runs: Vec<Vec<Record>> = arguments.dirs.iter().map(|dir| record::read(dir)).try_collect()?;
    if !runs.iter().filter_map(|records| records[0].run.time.as_ref()).is_sorted() {
        console::warn(&["the folders were not measured in this order; they are plotted as given".to_owned()]);
    }
    if let Some(out) = arguments.out.as_ref().filter(|out| out.join(record::FILE_NAME).exists()) {
        return Err(Error::invalid(format!("{} holds results and their report; pass another --out", out.display())));
    }
    // Commits name the runs where they tell them apart.
    let commits: Option<Vec<String>> = runs.iter().map(|records| records[0].run.commit.clone()).collect();
    let folders = || {
        arguments
            .dirs
            .iter()
            .map(|dir| dir.file_name().unwrap_or(dir.as_os_str()).to_string_lossy().into_owned())
            .collect()
    };
    let names = commits.filter(|commits| commits.iter().all_unique()).unwrap_or_else(folders);

    let folder = arguments.out.clone().unwrap_or_else(|| report::default_folder("trend"));
    let (table, page) =
        report::trend::write(&names.into_iter().zip(runs).collect_vec(), arguments.threshold.threshold, &folder)?;
    console::print(table)?;
    say!("\nReport: {}", page.display());
    Ok(Exit::Fine)
}
