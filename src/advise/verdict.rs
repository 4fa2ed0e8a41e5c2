//! Putting what was measured together as advice.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;

use super::adviser::Adviser;
use super::candidate::{Candidate, Effort, rank};
use super::choice::{Choice, Store};
use super::finals::Finals;
use super::offer::Refusal;
use super::own_files::IN_PLACE;
use super::search::{self, Probe};
use super::words::Outcome;
use super::{cloud, lossy, steps, unseen, words};
use crate::analysis::Summary;
use crate::backend::RAW;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::model::advice::{self, Advice, Cloud, Details, Entry, Share, Standing, Tried, UnderDask};
use crate::model::record::{Record, Status, without_traceback};
use crate::report::MEMBERS;
use crate::sys::clock;
use crate::workload::Pattern;

/// A search that was cut short after fewer layouts than this gives no advice.
const FEWEST_LAYOUTS: usize = 3;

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

/// What all entries of one advice share.
struct Entries<'a> {
    winner: Option<&'a Candidate>,
    /// Each choice that was timed under dask too.
    dask: Vec<(Choice, Candidate)>,
    folder: &'a Path,
    /// As [`Verdict::files`].
    files: Vec<(String, Vec<u8>)>,
}

impl Adviser<'_> {
    fn rate(&self, own: &Candidate) -> Summary {
        own.figures.pass.rate(self.question.pass.count as f64)
    }

    /// That of the rate. It would not cover the error of extrapolating, nor be one of 95% on few trials.
    fn interval(&self, own: &Candidate) -> Option<[f64; 2]> {
        let rate = self.rate(own);
        (rate.count >= Summary::ENOUGH && self.question.extrapolation(own.params()) <= 1.0)
            .then_some([rate.low, rate.high])
    }

    fn effort(&self, own: &Candidate) -> Effort {
        match self.present.iter().position(|(present, _)| *present == own.choice && self.stays(present)) {
            Some(0) => Effort::Nothing,
            Some(_) => Effort::Reader,
            None if self.question.drop_in_of(&own.task.backend).is_some() => Effort::Copy,
            None => Effort::Format,
        }
    }

    /// What a store of this entry lacks of the dataset.
    fn drops(&self, own: &Candidate) -> Option<String> {
        let meaning = &self.question.meaning;
        let kept = own.task.backend.keeps_packing();
        let lost = meaning.in_words().filter(|_| !kept).into_iter().chain(meaning.lost.iter().cloned());
        let is_translated = self.effort(own) == Effort::Format && !own.task.backend.is_xarray();
        lost.reduce(|a, b| format!("{a}; {b}")).filter(|_| is_translated)
    }

    fn cloud(&self, own: &Candidate) -> Option<Cloud> {
        let regions = self.question.regions.as_ref();
        let shares = regions.map_or(vec![1.0], |regions| regions.mix.iter().map(|(_, share)| *share).collect());
        Some(self.question.bucket.as_ref()?.costs(&own.figures.fetched, &shares, own.figures.size))
    }

    fn format_of(&self, backend: &str) -> String {
        let python = self.question.options.running.python.as_deref();
        let known = self.registry.get(backend).ok().map(|backend| backend.in_interpreter(python));
        known.and_then(|known| Some(known.as_python()?.format())).unwrap_or_else(|| backend.to_owned())
    }

    /// `suffix` sets the names of its files apart from those of the backend's other entry.
    fn entry(&self, own: &Candidate, suffix: &str, all: &mut Entries) -> Result<Entry> {
        let (question, figures, goal) = (&self.question, &own.figures, &self.question.goal);
        let is_present = self.is_present(&own.choice);
        let stays = self.stays(&own.choice);
        let steps = steps::of(question, own, stays, suffix, all.folder)?;
        let under_dask = |(_, dask): &(Choice, Candidate)| {
            Ok::<_, Error>(UnderDask {
                rows_per_second: self.rate(dask).median,
                interval: self.interval(dask),
                trials: dask.record.trials.len(),
                pass_seconds: dask.cost.median / 1e9,
                region_seconds: seconds(&dask.figures.regions),
                python: steps::of(question, dask, stays, suffix, all.folder)?.python,
            })
        };
        let dask = all.dask.iter().find(|(choice, _)| *choice == own.choice).map(under_dask).transpose()?;
        let over = [
            goal.max_size
                .filter(|&most| figures.size > most)
                .map(|most| format!("{} is over --max-size {}", text::bytes(figures.size), text::bytes(most))),
            goal.max_files
                .filter(|&most| figures.files > most)
                .map(|most| format!("{} files are over --max-files {most}", text::count(figures.files))),
        ];
        let place = question.present.as_ref().and_then(|present| present.place.as_ref());
        let members = place.and_then(|place| place.members.clone()).filter(|_| stays && steps.dataset.is_some());
        all.files.extend(members.map(|members| (MEMBERS.to_owned(), members.into_bytes())));
        let dataset = steps.dataset.map(|file| all.files.push_mut(file).0.clone());
        // The embedded server models nothing while a store is written only to be read.
        let is_unmodelled = own.task.storage.is_embedded() && goal.workload.reads() && !self.weighs_writes();
        let write_seconds = figures.write.filter(|_| !is_unmodelled).map(|write| write.median / 1e9);
        Ok(Entry {
            backend: own.choice.backend.clone(),
            format: own.record.format().to_owned(),
            status: if own.fits() { Standing::Ok } else { Standing::OverLimit },
            reason: over.into_iter().flatten().reduce(|a, b| format!("{a}, and {b}")),
            params: serde_json::to_value(own.choice.whole(question, own.params())).map_err(Error::failed)?,
            rows_per_second: Some(self.rate(own).median),
            stored_bytes: Some(figures.size),
            files: Some(figures.files),
            convert: steps.convert,
            dataset,
            details: Some(Details {
                layout: own.choice.describe(question),
                own: own.record.is_own(),
                note: own.record.settings.note.clone().or_else(|| words::needs(own).map(str::to_owned)),
                interval: self.interval(own),
                trials: own.record.trials.len(),
                pass_seconds: own.cost.median / 1e9,
                write_seconds,
                // Reading the store back takes about half as long as writing it.
                convert_seconds: write_seconds.map(|write| question.read_seconds + 1.5 * write),
                utilisation: own.utilisation(question).filter(|_| question.step() > Some(0.0)),
                workers: own.workers(),
                ties_with_winner: all.winner.is_some_and(|winner| !std::ptr::eq(own, winner) && own.ties(winner)),
                is_present,
                is_in_place: own.choice.is_in_place(),
                is_drop_in: self.effort(own) == Effort::Copy && own.choice.loss.is_none(),
                drops: self.drops(own),
                measured_rows: own.params().data.rows,
                extrapolated: question.extrapolation(own.params()),
                sharing: figures.sharing,
                region_seconds: seconds(&figures.regions),
                python: steps.python,
                dask,
                cloud: self.cloud(own),
                errors: question.variant_of(own.choice.loss).map(|variant| variant.errors.clone()).unwrap_or_default(),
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
            (None, None) if !self.storage_matters() && !self.question.lineup.is_named => {
                (Standing::NotNeeded, "reading is too small a part of the loading for it to gain".to_owned())
            }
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
                    other.choice == own.choice
                } else {
                    other.choice.backend == own.choice.backend
                        && other.choice.loss.is_some() == own.choice.loss.is_some()
                        && !self.is_present(&other.choice)
                }
            };
            !finals.candidates.iter().any(is_like)
        };
        finals.candidates.iter().chain(probed.filter(is_missing)).cloned().collect()
    }

    /// An entry for each backend that has none in `formats`.
    fn all_left_out(&self, formats: &[Entry], probes: &[Probe], finals: &Finals, refusals: &[Refusal]) -> Vec<Entry> {
        let lineup = &self.question.lineup;
        let lacks_entry = |backend: &String| formats.iter().all(|entry| entry.backend != *backend);
        let entry = |backend: &String| {
            let refusal = refusals.iter().find(|refusal| refusal.task.case.backend == *backend);
            // A layout that failed in the search is not why a backend is missing, if another one worked there.
            let has_worked = search::measured(probes).any(|own| own.choice.backend == *backend);
            let searched = probes.iter().map(|probe| &probe.record).filter(|_| !has_worked);
            self.left_out(backend, finals.records.iter().chain(searched), refusal.map(|refusal| &refusal.cause))
        };
        let tried =
            lineup.backends.iter().unique().filter(|backend| *backend != RAW && lacks_entry(backend)).map(entry);
        tried.chain(lineup.left_out.iter().filter(|entry| lacks_entry(&entry.backend)).cloned()).collect()
    }

    /// The entry of a present layout that has no figures.
    fn unmeasured_present(&self, probes: &[Probe], finals: &Finals) -> Option<Entry> {
        let question = &self.question;
        let usual =
            question.present.as_ref().and_then(|present| self.readers_of(present.layout.format).into_iter().next());
        let is_its = |record: &&Record| record.case.params.data.name == IN_PLACE;
        let probed = probes.iter().filter(|probe| self.is_present(&probe.choice)).map(|probe| &probe.record);
        let obstacle = self.obstacle.as_ref().map(Error::unsupported);
        let backend = question.lineup.own_dataset.clone().or(usual)?;
        Some(self.left_out(&backend, probed.chain(finals.records.iter().filter(is_its)), obstacle.as_ref()))
    }

    fn tried(&self, probes: &[Probe]) -> Vec<Tried> {
        let tried = |own: &Candidate| Tried {
            backend: own.choice.backend.clone(),
            layout: own.choice.describe(&self.question),
            rows_per_second: self.rate(own).median,
            stored_bytes: own.figures.size,
            loss: own.choice.loss,
            region_seconds: seconds(&own.figures.regions),
        };
        search::measured(probes).map(tried).collect()
    }

    /// `keep` receives the records of any further trials.
    pub(super) fn conclude(
        &mut self,
        probes: &[Probe],
        finals: Finals,
        refusals: &[Refusal],
        folder: &Path,
        keep: &mut dyn FnMut(&Record) -> Result<()>,
    ) -> Result<Verdict> {
        let (mut ranked, mut aside): (Vec<_>, Vec<_>) =
            self.contenders(probes, &finals).into_iter().partition(|own| self.may_win(&own.choice));
        rank(&mut ranked, |own| self.effort(own));
        rank(&mut aside, |_| Effort::Format);
        let mut counted = HashSet::new();
        for (place, own) in ranked.iter_mut().filter(|own| counted.insert(own.choice.backend.clone())).enumerate() {
            self.count_traffic(own, place == 0)?;
        }
        // What the user has is the first way of reading it that has a figure. A Dataset of their own is the only way.
        let ways = if self.question.lineup.own_dataset.is_some() { 1 } else { usize::MAX };
        let ways = self.present.iter().take(ways).filter(|(choice, _)| choice.store != Store::InPlace);
        let now = ways.filter_map(|(choice, _)| ranked.iter().chain(&aside).find(|own| own.choice == *choice));
        let now = if self.question.own_files.is_some() {
            now.take(1).next()
        } else {
            now.min_by(|a, b| a.merit.order(&b.merit))
        };
        let bests = ranked.iter().unique_by(|own| &own.choice.backend).collect_vec();
        let dask = self.under_dask(&bests.iter().copied().chain(now).collect_vec(), keep)?;

        let mut all = Entries { winner: ranked.first(), dask, folder, files: Vec::new() };
        let mut formats: Vec<_> = bests.iter().map(|own| self.entry(own, "", &mut all)).try_collect()?;
        let mut entry_of = |own: &Candidate, suffix| match bests.iter().position(|best| std::ptr::eq(*best, own)) {
            Some(at) => Ok(formats[at].clone()),
            None => self.entry(own, suffix, &mut all),
        };
        let present =
            now.map(|own| entry_of(own, "_present")).transpose()?.or_else(|| self.unmeasured_present(probes, &finals));
        let exact = ranked.iter().find(|own| own.choice.loss.is_none() && !self.question.bounds.is_empty());
        let lossless = exact.map(|own| entry_of(own, "_lossless")).transpose()?;
        formats.extend(self.all_left_out(&formats, probes, &finals, refusals));

        let question = &self.question;
        let winner = ranked.first().filter(|winner| winner.fits());
        let late = formats.iter().filter(|entry| entry.status == Standing::OutOfTime).count();
        let new_layouts = search::measured(probes).filter(|own| !own.choice.is_in_place()).count();
        let keep = winner.is_some_and(|winner| self.stays(&winner.choice));
        let before =
            now.filter(|now| winner.is_some_and(|winner| winner.choice != now.choice)).and_then(|now| self.cloud(now));
        let outcome = Outcome {
            question,
            ranked: &ranked,
            present: now,
            keep,
            small_share: self.reading_share.filter(|_| !self.storage_matters() && keep),
            is_thin: late > bests.len() || self.was_cut_short && new_layouts < FEWEST_LAYOUTS,
        };
        let searched = probes.iter().map(|probe| probe.record.clone()).collect_vec();
        let loading = winner.and_then(|winner| probes.iter().find(|probe| probe.choice == winner.choice));
        let mix = question.regions.iter().flat_map(|regions| &regions.mix);
        let share = |(pattern, share): &(Pattern, f64)| Share {
            name: pattern.in_words(&question.dimensions)[1].clone(),
            share: *share,
        };
        let advice = Advice {
            schema: advice::SCHEMA,
            data: question.data.clone(),
            goal: question.goal.clone(),
            unit: question.pass.unit,
            patterns: mix.map(share).collect(),
            uses_torch: question.uses_torch(),
            verdict: outcome.verdict(),
            why: loading.map(|probe| outcome.why(&probe.record)),
            gain: winner.map(|_| outcome.gain(&formats[0])),
            ties: winner.map(|_| words::ties(question, &ranked, &formats)),
            cost: winner.and_then(|winner| cloud::in_words(question, &self.cloud(winner)?, before.as_ref())),
            error: lossy::in_words(question, &ranked),
            lossless,
            prices: question.bucket.as_ref().map(|bucket| bucket.prices.clone()),
            keep,
            reading_share: self.reading_share,
            winner: winner.map(|_| formats[0].clone()),
            unseen: ranked.first().map(|best| unseen::of(question, best, &searched)).unwrap_or_default(),
            formats,
            present,
            limit_rows_per_second: finals.limit.as_ref().map(|limit| self.rate(limit).median),
            tried: self.tried(probes),
        };
        Ok(Verdict { advice, files: all.files, records: [finals.records, searched] })
    }
}
