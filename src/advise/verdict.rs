//! Putting what was measured together as advice.

use std::path::Path;

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::{Candidate, rank};
use super::finals::Finals;
use super::offer::Refusal;
use super::search::Probe;
use super::{steps, unseen, words};
use crate::backend::RAW;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::formats::BUILT_IN;
use crate::model::advice::{self, Advice, Details, Entry, Language, Share, Standing, Tried};
use crate::model::record::{Record, Status, without_traceback};
use crate::report::MEMBERS;
use crate::sys::clock;

/// The advice, and what goes with it into its folder.
pub(crate) struct Verdict {
    pub advice: Advice,
    /// Each dataset file's path in the folder, and its text.
    pub files: Vec<(String, Vec<u8>)>,
    /// Those of the final round, and then those of the search.
    pub records: [Vec<Record>; 2],
}

fn seconds(nanoseconds: &[f64]) -> Vec<f64> {
    nanoseconds.iter().map(|time| time / 1e9).collect()
}

impl Adviser<'_> {
    fn format_of(&self, backend: &str) -> String {
        let python = self.question.options.running.python.as_deref();
        let known = self.registry.get(backend).ok().map(|backend| backend.in_interpreter(python));
        known.and_then(|known| Some(known.as_python()?.format())).unwrap_or_else(|| backend.to_owned())
    }

    /// `suffix` sets the names of its files apart from those of the backend's other entry.
    fn entry(
        &self,
        own: &Candidate,
        winner: &Candidate,
        suffix: &str,
        folder: &Path,
        files: &mut Vec<(String, Vec<u8>)>,
    ) -> Result<Entry> {
        let (question, figures, goal) = (&self.question, &own.figures, &self.question.goal);
        let is_present = self.is_present(&own.choice);
        let steps = steps::of(question, own, is_present, suffix, folder)?;
        let over = [
            goal.max_size
                .filter(|&most| figures.size > most)
                .map(|most| format!("{} is over --max-size {}", text::bytes(figures.size), text::bytes(most))),
            goal.max_files
                .filter(|&most| figures.files > most)
                .map(|most| format!("{} files are over --max-files {most}", text::count(figures.files))),
        ];
        let (rate, sample) = (figures.pass.rate(question.units() as f64), own.params().data.rows);
        let members = question.present.as_ref().filter(|_| is_present && steps.dataset.is_some());
        let members = members.and_then(|present| present.members.clone());
        files.extend(members.map(|members| (MEMBERS.to_owned(), members.into_bytes())));
        let dataset = steps.dataset.map(|file| files.push_mut(file).0.clone());
        Ok(Entry {
            backend: own.choice.backend.clone(),
            format: own.record.format().to_owned(),
            status: if own.fits() { Standing::Ok } else { Standing::OverLimit },
            reason: over.into_iter().flatten().reduce(|a, b| format!("{a}, and {b}")),
            params: serde_json::to_value(own.choice.whole(question, own.params())).map_err(Error::failed)?,
            rows_per_second: Some(rate.median),
            stored_bytes: Some(figures.size),
            files: Some(figures.files),
            convert: Some(steps.convert),
            dataset,
            details: Some(Details {
                layout: own.choice.describe(question),
                own: own.record.is_own(),
                note: own.record.settings.note.clone(),
                interval: [rate.low, rate.high],
                trials: own.record.trials.len(),
                pass_seconds: own.cost.median / 1e9,
                write_seconds: figures.write.map(|write| write.median / 1e9),
                utilisation: own.utilisation(question),
                workers: own.workers(),
                ties_with_winner: !std::ptr::eq(own, winner) && own.ties(winner),
                is_present,
                measured_rows: sample,
                extrapolated: question.extrapolation(own.params()),
                sharing: figures.sharing,
                region_seconds: seconds(&figures.regions),
                python: steps.python,
            }),
        })
    }

    /// The entry of a backend that has no figures. `records` are those of its cases, the latest first.
    fn left_out<'r>(
        &self,
        backend: &str,
        mut records: impl Iterator<Item = &'r Record>,
        refusal: Option<&Error>,
    ) -> Entry {
        let ended = records.find(|record| record.case.backend == backend && record.status != Status::Ok);
        let (status, reason) = match (ended, refusal) {
            (Some(record), _) => (record.status.into(), record.short_reason().unwrap_or_default().to_owned()),
            (None, Some(cause)) => (Status::of(cause).into(), without_traceback(&cause.to_string()).to_owned()),
            (None, None) => (Standing::OutOfTime, "the budget ended before it was measured; raise --budget".to_owned()),
        };
        let status = if clock::is_timeout(&reason) { Standing::OutOfTime } else { status };
        Entry::left_out(backend, &self.format_of(backend), status, &reason)
    }

    /// The finalists, and for a backend that has none, its best layout in the search.
    fn contenders(&self, probes: &[Probe], finals: &Finals) -> Vec<Candidate> {
        let has_failed = |own: &Candidate| {
            finals.records.iter().any(|record| {
                record.case.backend == own.choice.backend
                    && record.status != Status::Ok
                    && !clock::is_timeout(record.short_reason().unwrap_or_default())
            })
        };
        // In training, the search has timed neither the step nor the loader that was asked for.
        let probed = probes
            .iter()
            .filter_map(|probe| probe.candidate.as_ref())
            .filter(|own| !self.question.trains() && !has_failed(own));
        let is_missing = |own: &&Candidate| {
            let is_like = |other: &Candidate| {
                if self.is_present(&own.choice) {
                    self.is_present(&other.choice)
                } else {
                    other.choice.backend == own.choice.backend && self.may_win(&other.choice)
                }
            };
            !finals.candidates.iter().any(is_like)
        };
        finals.candidates.iter().chain(probed.filter(is_missing)).cloned().collect()
    }

    pub(super) fn conclude(
        &self,
        probes: &[Probe],
        finals: Finals,
        refusals: &[Refusal],
        folder: &Path,
    ) -> Result<Verdict> {
        let question = &self.question;
        let (mut ranked, mut aside): (Vec<_>, Vec<_>) =
            self.contenders(probes, &finals).into_iter().partition(|own| self.may_win(&own.choice));
        rank(&mut ranked, |own| self.is_present(&own.choice));
        rank(&mut aside, |_| false);
        let searched = probes.iter().map(|probe| probe.record.clone()).collect_vec();

        let (mut files, mut formats) = (Vec::new(), Vec::new());
        let bests = ranked.iter().unique_by(|own| &own.choice.backend).collect_vec();
        for own in &bests {
            formats.push(self.entry(own, &ranked[0], "", folder, &mut files)?);
        }
        for backend in self.planner.backends(&question.options).iter().unique() {
            if backend != RAW && !formats.iter().any(|entry| entry.backend == *backend) {
                let refusal = refusals.iter().find(|refusal| refusal.task.case.backend == *backend);
                // A layout that failed in the search is not why a backend is missing, if another one worked there.
                let has_worked =
                    probes.iter().any(|probe| probe.choice.backend == *backend && probe.candidate.is_some());
                let records = finals.records.iter().chain(searched.iter().filter(|_| !has_worked));
                formats.push(self.left_out(backend, records, refusal.map(|refusal| &refusal.cause)));
            }
        }
        if question.goal.reader == Language::Python && !question.names_backends {
            let lacking = BUILT_IN
                .iter()
                .map(|format| format.name())
                .filter(|&name| name != RAW && self.readers_of(name).is_empty());
            formats.extend(lacking.map(|name| {
                Entry::left_out(name, name, Standing::Unsupported, "it has no Python library that is still kept")
            }));
        }

        let unasked = self.registry.iter().filter(|backend| !backend.runs_unasked() && !question.names_backends);
        for backend in
            unasked.filter(|backend| backend.as_python().is_some() == (question.goal.reader == Language::Python))
        {
            if formats.iter().all(|entry| entry.backend != backend.name()) {
                let (name, reason) =
                    (backend.name(), "a file for each row is slow by nature, so it is tried only if it is named");
                formats.push(Entry::left_out(
                    name,
                    backend.format().map_or(name, |format| format.name()),
                    Standing::Unsupported,
                    reason,
                ));
            }
        }

        let now = ranked
            .iter()
            .chain(&aside)
            .filter(|own| self.is_present(&own.choice))
            .min_by(|a, b| a.merit.order(&b.merit));
        let now = ranked.first().filter(|winner| self.is_present(&winner.choice)).or(now);
        let present = match (now, &question.present) {
            (Some(own), _) if let Some(at) = bests.iter().position(|best| std::ptr::eq(*best, own)) => {
                Some(formats[at].clone())
            }
            (Some(own), _) => Some(self.entry(own, ranked.first().unwrap_or(own), "_present", folder, &mut files)?),
            (None, Some(present)) => self.readers_of(present.layout.format).first().map(|backend| {
                let is_its = |probe: &&Probe| self.is_present(&probe.choice);
                self.left_out(
                    backend,
                    probes.iter().filter(is_its).map(|probe| &probe.record),
                    self.obstacle.as_ref().map(Error::unsupported).as_ref(),
                )
            }),
            (None, None) => None,
        };

        let tried = probes.iter().filter_map(|probe| probe.candidate.as_ref()).map(|own| Tried {
            backend: own.choice.backend.clone(),
            layout: own.choice.describe(question),
            rows_per_second: own.figures.pass.rate(question.units() as f64).median,
            stored_bytes: own.figures.size,
            region_seconds: seconds(&own.figures.regions),
        });
        let winner = ranked.first().filter(|winner| winner.fits());
        let keep = winner.is_some_and(|winner| self.is_present(&winner.choice));
        let loading = winner
            .and_then(|winner| probes.iter().find(|probe| probe.choice == winner.choice))
            .map(|probe| &probe.record);
        let mix = question.regions.iter().flat_map(|regions| &regions.mix);
        let advice = Advice {
            schema: advice::SCHEMA,
            data: question.data.clone(),
            goal: question.goal.clone(),
            patterns: mix.map(|(pattern, share)| Share { name: pattern.in_words(), share: *share }).collect(),
            verdict: words::verdict(question, ranked.first(), keep),
            ties: winner.map(|_| words::ties(question, &ranked, &formats)),
            why: loading.map(|loading| words::why(question, &ranked, now, loading)),
            keep,
            winner: winner.map(|_| formats[0].clone()),
            unseen: ranked.first().map(|best| unseen::of(question, best, &searched)).unwrap_or_default(),
            formats,
            present,
            limit_rows_per_second: finals
                .limit
                .as_ref()
                .map(|limit| limit.figures.pass.rate(question.units() as f64).median),
            tried: tried.collect(),
        };
        Ok(Verdict { advice, files, records: [finals.records, searched] })
    }
}
