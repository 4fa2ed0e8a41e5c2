//! `arraybench export`.

use std::path::PathBuf;

use super::Exit;
use crate::base::console;
use crate::base::error::Result;
use crate::model::record;
use crate::report::export::{Format, export};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A results folder, or its results.jsonl
    #[arg(default_value = "results/latest")]
    dir: PathBuf,
    /// bencher, github-action-benchmark, csv or markdown
    #[arg(long)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    console::print(export(&record::read(&arguments.dir)?, arguments.format)?).map(|()| Exit::Fine)
}
