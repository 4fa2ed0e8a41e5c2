//! `arraybench compare`.

use std::path::PathBuf;

use super::Exit;
use crate::analysis::{Finding, Verdict, compare, differences};
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::model::record;
use crate::report;

#[derive(clap::Args)]
pub(super) struct Threshold {
    /// The smallest change that matters, in percent
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percent)]
    pub threshold: f64,
}

fn percent(word: &str) -> Result<f64> {
    match word.trim_end_matches('%').parse::<f64>() {
        Ok(number) if number > 0.0 && number < 1.0 && !word.ends_with('%') => {
            Err(Error::invalid(format!("write {number}% or {}%, whichever you mean", number * 100.0)))
        }
        Ok(number) if number > 0.0 && number <= 10_000.0 => Ok(number / 100.0),
        _ => Err(Error::invalid("it must be a percentage above 0, such as 5%")),
    }
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The earlier results: a folder, or its results.jsonl
    old: PathBuf,
    /// The later results
    new: PathBuf,
    #[command(flatten)]
    threshold: Threshold,
    /// Print the table as Markdown
    #[arg(long)]
    markdown: bool,
}

pub(super) fn any_fails(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| matches!(finding.verdict, Verdict::Regressed | Verdict::Failed))
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let (old, new) = (record::read(&arguments.old)?, record::read(&arguments.new)?);
    let findings = compare(&old, &new, arguments.threshold.threshold);
    let table = report::changes::table(&findings, &differences(&old, &new));
    console::print(if arguments.markdown { table.titled_markdown() } else { table.to_string() })?;
    Ok(if any_fails(&findings) { Exit::Failed } else { Exit::Fine })
}
