//! `arraybench gate`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Exit;
use super::compare::{Threshold, any_fails};
use crate::analysis::{Finding, GateRule, Verdict, differences};
use crate::backend::{ArrayBackend, Reader, Spec, Writer};
use crate::base::error::{Context, Error, Result};
use crate::base::text::say;
use crate::formats::Registry;
use crate::model::record::Record;
use crate::plan::{self, Options, Section};
use crate::report;
use crate::runner::{self, Program, Runner};
use crate::sys::interrupt;

const DEFAULT_BACKENDS: [&str; 3] = ["zarr", "tiledb", "hdf5"];
/// The most pairs in a round, by default and at all.
const PAIRS: u64 = 120;
const MOST_PAIRS: u64 = 1000;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The build to compare against, or a script that runs it with its arguments
    #[arg(long, value_name = "EXE")]
    baseline: PathBuf,
    /// The build under test [default: this one]
    #[arg(long, value_name = "EXE")]
    candidate: Option<PathBuf>,
    #[command(flatten)]
    threshold: Threshold,
    #[command(flatten)]
    options: Options,
}

/// Stands in, for planning, for a backend that only another build has.
struct Elsewhere(String);

impl ArrayBackend for Elsewhere {
    fn name(&self) -> &str {
        &self.0
    }

    fn version(&self) -> Result<String> {
        Err(Error::unavailable("only another build has it"))
    }

    fn check(&self, _: &Spec) -> Result<std::collections::BTreeMap<String, String>> {
        Ok(std::collections::BTreeMap::new())
    }

    fn create(&self, _: &Spec) -> Result<Box<dyn Writer>> {
        Err(Error::unavailable("only another build has it"))
    }

    fn open(&self, _: &Spec) -> Result<Box<dyn Reader>> {
        Err(Error::unavailable("only another build has it"))
    }
}

fn program(flag: &str, path: &Path, registry: &mut Registry) -> Result<Program> {
    // A bare name that is a file here means that file, and not one on the PATH.
    let program = Program::build(&if path.is_file() { Path::new(".").join(path) } else { path.to_owned() });
    for name in program
        .backends()
        .map_err(|error| Error::invalid(format!("--{flag} {} cannot be used: {error}", path.display())))?
    {
        if registry.know(&name).is_err() {
            registry.add(Arc::new(Elsewhere(name)));
        }
    }
    Ok(program)
}

fn exit_of(findings: &[Finding]) -> Exit {
    let undecided = |finding: &Finding| matches!(finding.verdict, Verdict::Inconclusive | Verdict::MeasuredDifferently);
    if any_fails(findings) {
        Exit::Failed
    } else if findings.iter().any(undecided) {
        Exit::Inconclusive
    } else {
        Exit::Fine
    }
}

pub(super) fn run(registry: &Registry, arguments: &Arguments, mut sections: Vec<Section>) -> Result<Exit> {
    let mut registry = registry.clone();
    let baseline = program("baseline", &arguments.baseline, &mut registry)?;
    let candidate = arguments
        .candidate
        .as_ref()
        .map_or_else(|| Ok(Program::this()), |path| program("candidate", path, &mut registry))?;
    for Section { options, .. } in &mut sections {
        if options.backend.is_empty() {
            options.backend = DEFAULT_BACKENDS.map(str::to_owned).to_vec();
        }
        if options.batch.is_empty() {
            options.batch.push(7000);
        }
        if *options.trials.get_or_insert(PAIRS) > MOST_PAIRS || options.keep == Some(true) {
            return Err(Error::invalid(format!("gate takes --trials up to {MOST_PAIRS} pairs, and no --keep")));
        }
    }
    let plan = plan::plan(&sections, &registry)?;
    super::warn(&plan.warnings);
    let fewest = GateRule::fewest_pairs(plan.tasks.len());
    if let Some(given) = plan.tasks.iter().map(|task| task.trials).min().filter(|&given| given < fewest) {
        say!("warning: --trials {given} is too few pairs to show a regression, so the gate takes {fewest}");
    }

    interrupt::catch()?;
    let options = &sections[0].options;
    let folder = options.out.clone().unwrap_or_else(|| report::default_folder("gate"));
    let [baseline_path, summary_path, findings_path] = report::claim_files(&folder, report::GATE_FILES)?;
    let candidate_file = report::claim(&folder)?;
    let mut files = [report::claim(baseline_path.parent().unwrap_or(&folder))?, candidate_file];
    let runner = Runner::new(&registry, "paired").for_other_builds();
    let (programs, bar) = ([baseline, candidate], runner::progress_bar(plan.tasks.len() as u64));
    let (mut findings, mut records) = (Vec::new(), [Vec::<Record>::new(), Vec::new()]);
    let ran = plan.tasks.iter().try_for_each(|task| {
        runner::release_others(&plan.tasks, &[task]);
        let most = task.trials.max(fewest);
        let rule = GateRule { threshold: arguments.threshold.threshold, cases: plan.tasks.len(), most };
        let (finding, sides) = runner::gate(&runner, task, &programs, &rule, &bar)?;
        findings.push(finding);
        bar.inc(1);
        let mut sides = sides.into_iter().zip(&mut files).zip(&mut records);
        sides.try_for_each(|((record, file), records)| {
            record.map_or(Ok(()), |record| file.append(records.push_mut(record)))
        })
    });
    bar.finish_and_clear();
    drop(runner);

    if !findings.is_empty() {
        let table = report::changes::table(&findings, &differences(&records[0], &records[1]));
        super::print(&table)?;
        std::fs::write(&summary_path, table.titled_markdown() + "\n").at(&summary_path)?;
        std::fs::write(&findings_path, serde_json::to_string_pretty(&findings).at(&findings_path)?)
            .at(&findings_path)?;
        say!("\nReport: {}", report::changes::write(&findings, &table, &records[1], &folder)?.display());
    }
    ran.map(|()| exit_of(&findings))
}
