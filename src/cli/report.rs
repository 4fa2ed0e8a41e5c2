//! `arraybench report`.

use std::path::{Path, PathBuf};

use super::Exit;
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::model::record;
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder that holds results.jsonl
    dir: PathBuf,
}

pub(super) fn run(Arguments { dir }: &Arguments) -> Result<Exit> {
    let records = record::read(dir)?;
    let folder = if dir.is_dir() { dir } else { dir.parent().unwrap_or(Path::new(".")) };
    console::print(report::text(&records))?;
    if let Some(verb) = report::drawn_by(folder) {
        say!("\nThe page in {} stays as `{verb}` drew it, with more than these results.", folder.display());
    } else {
        say!("\nReport: {}", report::write(&records, folder)?.display());
    }
    Ok(Exit::Fine)
}
