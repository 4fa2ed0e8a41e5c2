//! `arraybench report`.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::error::Result;
use crate::{record, report};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder that holds results.jsonl
    dir: PathBuf,
}

pub(super) fn run(Arguments { dir }: &Arguments) -> Result<Exit> {
    let records = record::read(dir)?;
    let folder = if dir.is_dir() { dir } else { dir.parent().unwrap_or(Path::new(".")) };
    super::print(report::text(&records))?;
    eprintln!("\nReport: {}", report::write(&records, folder)?.display());
    Ok(Exit::Fine)
}
