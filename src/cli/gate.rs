//! `arraybench gate`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Exit;
use super::compare::{Threshold, any_fails};
use super::dry_run::{self, DryRun};
use crate::analysis::{Finding, GateRule, Verdict, differences};
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, Result};
use crate::formats::{Backend, Registry};
use crate::model::record::Record;
use crate::plan::{self, Options, Section};
use crate::report;
use crate::runner::{self, Build, Host, Preview, Runner};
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
    dry_run: DryRun,
    #[command(flatten)]
    options: Options,
}

/// The build that `--flag` names. Any backend that only it has is added to `registry`.
fn build(host: &dyn Host, flag: &str, path: &Path, registry: &mut Registry) -> Result<Rc<dyn Build>> {
    // A bare name that is a file here means that file, and not one on the PATH.
    let build = host.build(Some(&if path.is_file() { Path::new(".").join(path) } else { path.to_owned() }));
    let names = build
        .backends()
        .map_err(|error| Error::invalid(format!("--{flag} {} cannot be used: {error}", path.display())))?;
    for name in names {
        if registry.get(&name).is_err() {
            registry.add(Backend::InOtherBuild(name));
        }
    }
    Ok(build)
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

pub(super) fn run(
    mut registry: Registry,
    host: &dyn Host,
    arguments: &Arguments,
    mut sections: Vec<Section>,
) -> Result<Exit> {
    let baseline = build(host, "baseline", &arguments.baseline, &mut registry)?;
    let candidate = arguments
        .candidate
        .as_ref()
        .map_or_else(|| Ok(host.build(None)), |path| build(host, "candidate", path, &mut registry))?;
    for Section { options, .. } in &mut sections {
        if options.backend.is_empty() {
            options.backend = DEFAULT_BACKENDS.map(str::to_owned).to_vec();
        }
        if options.layout.batch.is_empty() {
            options.layout.batch.push(7000);
        }
        if *options.running.trials.get_or_insert(PAIRS) > MOST_PAIRS || options.running.keep == Some(true) {
            return Err(Error::invalid(format!("gate takes --trials up to {MOST_PAIRS} pairs, and no --keep")));
        }
    }
    let plan = plan::plan(&sections, &registry)?;
    console::warn(&plan.warnings);
    let fewest = GateRule::fewest_pairs(plan.tasks.len());
    if let Some(given) = plan.tasks.iter().map(|task| task.trials).min().filter(|&given| given < fewest) {
        say!("warning: --trials {given} is too few pairs to show a regression, so the gate takes {fewest}");
    }
    if arguments.dry_run.is_on {
        // One case runs at a time, with a store for each build.
        let peak = |previews: &[Preview]| previews.iter().map(Preview::bytes).max().unwrap_or(0).saturating_mul(2);
        return dry_run::show("cases", &plan.tasks, peak);
    }

    interrupt::catch()?;
    let options = &sections[0].options;
    let folder = options.running.out.clone().unwrap_or_else(|| report::default_folder("gate"));
    let [baseline_path, summary_path, findings_path] = report::claim_files(&folder, report::GATE_FILES)?;
    let candidate_file = report::claim(&folder)?;
    let mut files = [report::claim(baseline_path.parent().unwrap_or(&folder))?, candidate_file];
    let runner = Runner::new(host, "paired");
    let (builds, bar) = ([&*baseline, &*candidate], runner::progress_bar(plan.tasks.len() as u64));
    let (mut findings, mut records) = (Vec::new(), [Vec::<Record>::new(), Vec::new()]);
    let ran = plan.tasks.iter().try_for_each(|task| {
        runner::release_others(&plan.tasks, &[task]);
        let most = task.trials.max(fewest);
        let rule = GateRule { threshold: arguments.threshold.threshold, cases: plan.tasks.len(), most };
        let (finding, sides) = runner::gate(&runner, task, builds, &rule, &bar)?;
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
        console::print(&table)?;
        super::say_failures(&records[1]);
        std::fs::write(&summary_path, table.titled_markdown() + "\n").at(&summary_path)?;
        std::fs::write(&findings_path, serde_json::to_string_pretty(&findings).at(&findings_path)?)
            .at(&findings_path)?;
        say!("\nReport: {}", report::changes::write(&findings, &table, &records[1], &folder)?.display());
    }
    ran.map(|()| exit_of(&findings))
}
