//! The self-contained page, and its plots as files.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use rayon::prelude::*;
use serde::Serialize;

use super::answer::Card;
use super::output::{self, PAGE, PLOTS};
use super::plot::Figure;
use super::table::Table;
use crate::base::error::{Context, Result};
use crate::base::text;
use crate::model::record::Record;

#[derive(Default, Serialize)]
pub(super) struct Part {
    /// The heading of a section that starts here.
    pub section: Option<String>,
    pub paragraphs: Vec<String>,
    pub bullets: Vec<String>,
    /// Commands or programs, each behind its heading.
    pub code: Vec<(&'static str, String)>,
    /// A file's name in the folder, and its text.
    pub file: Option<[String; 2]>,
    pub table: Option<Table>,
    #[serde(skip)]
    pub figures: Vec<Figure>,
}

#[derive(Serialize)]
pub(super) struct Page {
    title: String,
    /// The one answer of a page of advice.
    pub verdict: Option<String>,
    lead: String,
    pub cautions: Vec<String>,
    /// The figure that stands beside the answers.
    #[serde(skip)]
    pub opening: Option<Figure>,
    /// The answer for each workload, and its figure.
    pub cards: Vec<Card>,
    #[serde(skip)]
    pub headline: Vec<Figure>,
    pub parts: Vec<Part>,
    machine: Vec<(&'static str, String)>,
    /// Each backend's name, version and settings.
    libraries: Vec<[String; 3]>,
}

fn machine(records: &[Record]) -> Vec<(&'static str, String)> {
    let describe = |record: &Record| {
        let run = record.run.clone();
        let pair = |first: Option<String>, second: Option<String>| {
            Some(first? + &second.map(|second| format!(" ({second})")).unwrap_or_default())
        };
        [
            ("Started", run.time),
            ("Processor", pair(run.cpu, run.cores.map(|cores| text::counted(cores as u64, "core")))),
            ("Machines", run.nodes.map(|nodes| format!("{nodes}; this page describes the one of rank 0"))),
            ("Memory", run.memory_bytes.map(text::bytes)),
            (
                "Virtual machine",
                run.virtual_machine
                    .map(|yes| if yes { "yes, so its host may cache the disk" } else { "no" }.to_owned()),
            ),
            ("System", pair(run.os, run.kernel)),
            ("Storage", pair(run.file_system, run.mount_options)),
            ("arraybench", pair(run.arraybench, run.build)),
            ("Commit", run.commit),
            ("Order of trials", run.order),
            ("Allocator", Some(pairs(&run.allocator)).filter(|settings| !settings.is_empty())),
        ]
    };
    records.iter().flat_map(describe).filter_map(|(name, value)| Some((name, value?))).unique().collect()
}

fn pairs(settings: &std::collections::BTreeMap<String, String>) -> String {
    itertools::join(settings.iter().map(|(key, value)| format!("{key}={value}")), "; ")
}

impl Page {
    pub(super) fn new(title: &str, lead: String, records: &[Record]) -> Self {
        let library = |record: &Record| {
            Some([record.case.series(), record.backend_version.clone()?, pairs(&record.settings.clone().into())])
        };
        let measured = records.iter().filter(|record| !record.trials.is_empty());
        Self {
            title: title.to_owned(),
            verdict: None,
            lead,
            cautions: super::labels::cautions(records),
            opening: None,
            cards: Vec::new(),
            headline: Vec::new(),
            parts: Vec::new(),
            machine: machine(records),
            libraries: measured.filter_map(library).sorted().dedup().collect(),
        }
    }

    pub(super) fn write(&self, folder: &Path) -> Result<PathBuf> {
        output::clear(folder)?;
        let plots = folder.join(PLOTS);
        fs::create_dir_all(&plots).at(&plots)?;
        let draw = |figure: &Figure| Ok((figure.name.clone(), figure.title.clone(), figure.save(&plots)?));
        let figures = self.parts.par_iter().map(|part| part.figures.par_iter().map(draw).collect::<Result<Vec<_>>>());
        let figures = figures.collect::<Result<Vec<_>>>()?;

        let headline = self.headline.par_iter().map(draw).collect::<Result<Vec<_>>>()?;
        let opening = self.opening.as_ref().map(draw).transpose()?;

        let path = folder.join(PAGE);
        let mut templates = Environment::new();
        templates.add_template(PAGE, include_str!("page.html")).at(&path)?;
        let html = templates.get_template(PAGE).and_then(|page| {
            let [headline, opening] = [headline, Vec::from_iter(opening)].map(Serde);
            page.render(context!(page => Serde(self), figures => Serde(figures), headline, opening))
        });
        fs::write(&path, html.at(&path)?).at(&path).map(|()| path)
    }
}
