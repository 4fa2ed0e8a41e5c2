//! `arraybench gate`.

mod sides;

use std::time::Duration;

use itertools::Itertools;

use self::sides::Sides;
use super::Exit;
use super::compare::{Threshold, any_fails};
use super::dry_run::{self, DryRun};
use crate::analysis::{Finding, GateRule, Verdict, differences};
use crate::base::console::{self, say};
use crate::base::error::{Context, Error, Result};
use crate::base::values;
use crate::formats::Registry;
use crate::model::record::Record;
use crate::plan::{self, Options, Section};
use crate::report;
use crate::runner::{self, FEWEST_IN_GROUP, GatedCase, Host, Preview, Runner};
use crate::sys::{clock, interrupt};

/// With the start and the report, a gate then takes less than a minute for each case.
const TIME_PER_CASE: Duration = Duration::from_secs(55);
const MOST_PAIRS: u64 = 1000;
/// Many short trials tell more in a second than a few long ones, since fewer of them meet a disturbance.
const REQUESTS: u64 = 20;
const BATCH: u64 = 7000;
const ROWS: u64 = 4 * BATCH;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    #[command(flatten)]
    sides: sides::Arguments,
    #[command(flatten)]
    threshold: Threshold,
    /// How long to go on with cases that are in doubt, in all [default: 55s for each case, unless --trials is given]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    options: Options,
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

/// Fills in what the gate has its own defaults for.
fn complete(options: &mut Options, sides: &Sides, registry: &Registry) -> Result<()> {
    if options.running.trials > Some(MOST_PAIRS) || options.running.keep == Some(true) {
        return Err(Error::invalid(format!("gate takes --trials up to {MOST_PAIRS} pairs, and no --keep")));
    }
    if options.backend.is_empty() {
        options.backend = sides.default_backends(registry, options.running.python.as_ref())?;
    }
    let layout = &mut options.layout;
    // Whoever names a layout may be counting on the usual number of rows.
    let is_plain = layout.batch.is_empty() && layout.chunk.is_empty() && layout.shard.is_empty();
    options.short_trials = Some(plan::ShortTrials { requests: REQUESTS, rows: is_plain.then_some(ROWS) });
    if layout.batch.is_empty() {
        layout.batch.push(BATCH);
    }
    // Without --trials, only the time limits the pairs.
    options.running.trials.get_or_insert(u64::MAX);
    Ok(())
}

pub(super) fn run(
    mut registry: Registry,
    host: &dyn Host,
    arguments: &Arguments,
    mut sections: Vec<Section>,
) -> Result<Exit> {
    let (began, sides) = (clock::now(), Sides::new(host, &arguments.sides, &mut registry)?);
    let is_counted = sections.iter().all(|section| section.options.running.trials.is_some());
    sections.iter_mut().try_for_each(|section| complete(&mut section.options, &sides, &registry))?;
    let plan = plan::plan(&sections, &registry)?;
    console::warn(&plan.warnings);
    let [baseline_tasks, tasks] = sides.tasks(&plan.tasks)?;
    let rule = GateRule { threshold: arguments.threshold.threshold, cases: tasks.len() };
    let fewest = rule.fewest_groups() * FEWEST_IN_GROUP;
    if let Some(given) = tasks.iter().map(|task| task.trials).min().filter(|&given| given < fewest) {
        say!("warning: --trials {given} is too few pairs to show a regression, so the gate takes {fewest}");
    }
    if arguments.dry_run.is_on {
        // One case runs at a time, with a store for each side.
        let peak = |previews: &[Preview]| previews.iter().map(Preview::bytes).max().unwrap_or(0).saturating_mul(2);
        return dry_run::show("cases", &tasks, peak);
    }

    interrupt::catch()?;
    let folder = sections[0].options.running.out.clone().unwrap_or_else(|| report::default_folder("gate"));
    let [baseline_path, summary_path, findings_path] = report::claim_files(&folder, report::GATE_FILES)?;
    let candidate_file = report::claim(&folder)?;
    let mut files = [report::claim(baseline_path.parent().unwrap_or(&folder))?, candidate_file];
    let packages = sides::package_differences(&baseline_tasks, &tasks);

    let [baseline, candidate] = &sides.builds;
    let case = |(old, new)| GatedCase::new([(&**baseline, old), (&**candidate, new)], fewest.max(new.trials));
    let mut cases = baseline_tasks.iter().zip(&tasks).map(case).collect_vec();
    let budget = arguments.budget.or((!is_counted).then_some(TIME_PER_CASE * tasks.len() as u32));
    let (runner, bar) = (Runner::new(host, "paired"), runner::progress_bar(tasks.len() as u64));
    let ran = runner::gate(&runner, &mut cases, &rule, budget.map(|budget| began + budget), &bar);
    bar.finish_and_clear();
    drop(runner);

    let (mut findings, mut records) = (Vec::new(), [Vec::<Record>::new(), Vec::new()]);
    for (finding, both) in cases.into_iter().filter_map(|case| case.conclude(&rule)) {
        findings.push(finding);
        for ((record, file), records) in both.into_iter().zip(&mut files).zip(&mut records) {
            file.append(records.push_mut(record))?;
        }
    }
    if !findings.is_empty() {
        let mut notes = [packages, differences(&records[0], &records[1])].concat();
        if findings.iter().all(|finding| matches!(finding.verdict, Verdict::New | Verdict::Skipped)) {
            say!("warning: {}", notes.push_mut("nothing was compared, since no case ran on both sides".to_owned()));
        }
        let table = report::changes::table(&findings, &notes);
        console::print(&table)?;
        super::say_failures(&records[1]);
        std::fs::write(&summary_path, table.titled_markdown() + "\n").at(&summary_path)?;
        std::fs::write(&findings_path, serde_json::to_string_pretty(&findings).at(&findings_path)?)
            .at(&findings_path)?;
        say!("\nReport: {}", report::changes::write(&findings, &table, &records[1], &folder)?.display());
    }
    ran.map(|()| exit_of(&findings))
}
