//! Steps as the views show them, and how the history as a whole is doing.

use std::path::{Path, PathBuf};

use minicbor::{Decode, Encode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::History;
use crate::StepId;
use crate::error::Result;
use crate::index::IndexedStep;
use crate::listing::{Filter, PathFilter};
use crate::record::{Gap, GapCause, Limits, Loss, Position, Step};
use crate::store::Usage;
use crate::summary::{Class, FileRow, FileStatus, RefRow, Summary};

pub struct Described {
    pub step: Step,
    pub files: Vec<FileRow>,
    pub refs: Vec<RefRow>,
    /// What else it has changed in git, in words.
    pub git_parts: Vec<String>,
    pub not_kept: Vec<(PathBuf, Loss)>,
    pub is_undone: bool,
    /// `None` until they have been counted.
    pub counts: Option<Counts>,
}

/// What is found by reading a step's files. The history only keeps it.
#[derive(Clone, Default, Encode, Decode)]
pub struct Counts {
    /// The lines added and removed in each text file, by its path as shown.
    #[n(0)]
    pub lines: Vec<(String, usize, usize)>,
    /// The files that no longer parse.
    #[n(1)]
    pub broken: Vec<String>,
}

pub struct Health {
    pub is_recording: bool,
    pub steps: usize,
    pub usage: Usage,
    pub limits: Limits,
    /// Of the latest steps, those that destroyed something that is not kept.
    pub incomplete: Vec<StepId>,
    pub is_disk_low: bool,
    /// Since this mount began, and not because recording was off.
    pub latest_gap: Option<Gap>,
}

/// One change to a file's bytes, as far as they are known.
pub struct Transition {
    /// `None` for a change that no step made.
    pub step: Option<Step>,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

/// What has been done through this mount.
pub struct Totals {
    /// Oldest first.
    pub steps: Vec<Described>,
    /// The steps of other mounts and commands meanwhile, each with its caller.
    pub others: Vec<(StepId, String)>,
    pub has_gaps: bool,
    /// No other mount has begun since this one.
    pub is_latest_start: bool,
}

impl Counts {
    /// Added and removed.
    pub fn total(&self) -> (usize, usize) {
        self.lines.iter().fold((0, 0), |sum, (_, added, removed)| (sum.0 + added, sum.1 + removed))
    }
}

impl Described {
    /// What it has destroyed for good, and that cannot be made again.
    pub fn losses(&self) -> impl Iterator<Item = &(PathBuf, Loss)> {
        self.not_kept.iter().filter(|(_, loss)| *loss != Loss::Rebuildable)
    }
}

impl History {
    /// In the order of `ids`.
    pub fn describe(&self, ids: &[StepId]) -> Result<Vec<Described>> {
        self.summarize()?;
        let mut is_kept = FxHashMap::default();
        self.with_index(|index| {
            let is_undone = index.undone(ids.iter().copied().min().unwrap_or(StepId::NONE))?;
            let describe = |&id: &StepId| {
                let (mut step, Summary { rows, refs, git_parts, losses, needs }) =
                    (index.step(id)?.step, index.summary(id)?);
                // The arguments of a command that changed a hidden file may be the very text.
                if rows.iter().flat_map(FileRow::paths).any(|path| self.policy.hides(path)) {
                    step.withhold_arguments();
                }
                let dropped = needs.into_iter().filter(|(_, unit, _)| {
                    !*is_kept.entry(*unit).or_insert_with(|| self.store.has(*unit))
                });
                let dropped = dropped.map(|(path, _, is_rebuildable)| {
                    (path, if is_rebuildable { Loss::Rebuildable } else { Loss::StoreFull })
                });
                let is_undone = is_undone(id);
                // A held file that an undo has brought back is no longer in the store.
                let lost = losses.into_iter().chain(dropped.filter(|_| !is_undone));
                let mut not_kept: Vec<_> = lost.map(|(path, loss)| (path.0, loss)).collect();
                not_kept.sort();
                not_kept.dedup_by(|one, other| one.0 == other.0);
                Ok(Described {
                    step,
                    files: rows,
                    refs,
                    git_parts,
                    not_kept,
                    is_undone,
                    counts: index.counts(id)?,
                })
            };
            ids.iter().map(describe).collect()
        })
    }

    pub fn step(&self, id: StepId) -> Result<Step> {
        Ok(self.describe(&[id])?.remove(0).step)
    }

    pub fn keep_counts(&self, id: StepId, counts: &Counts) {
        // They can be counted again.
        let _ = self.with_index(|index| index.set_counts(id, counts));
    }

    /// How a file came to be as it is, from a position on. `None` stands for bytes not kept.
    pub fn transitions(
        &self,
        file: &Path,
        since: Position,
        (old, now): (&[u8], &[u8]),
    ) -> Result<Vec<Transition>> {
        let mut found = Vec::new();
        self.each_listed(
            &Filter { since, paths: PathFilter::File(file), ..Filter::default() },
            |entry, path| {
                found.push((entry.step.id, path.to_owned()));
                true
            },
        )?;
        let (mut transitions, mut last) = (Vec::new(), Some(old.to_vec()));
        let unrecorded = |before: Option<Vec<u8>>, after: &Option<Vec<u8>>| {
            (before.is_some() && after.is_some() && before != *after).then(|| Transition {
                step: None,
                before,
                after: after.clone(),
            })
        };
        let mut review = (!found.is_empty()).then(|| self.review_from(since)).transpose()?;
        for (id, path) in found.into_iter().rev() {
            let changes = review.as_mut().map(|review| review.changes(id)).unwrap_or_default();
            let Some(change) = changes
                .iter()
                .rfind(|it| it.is_rewritten && it.sides().any(|side| side.path == path))
            else {
                continue;
            };
            let [before, after] = [&change.before, &change.after].map(|side| match side {
                Some(side) => self.read(side.body.as_ref().ok()?).ok(),
                None => Some(Vec::new()),
            });
            transitions.extend(unrecorded(std::mem::replace(&mut last, after.clone()), &before));
            transitions.push(Transition { step: Some(self.step(id)?), before, after });
        }
        transitions.extend(unrecorded(last, &Some(now.to_vec())));
        Ok(transitions)
    }

    pub fn health(&self) -> Result<Health> {
        const LATEST: usize = 20;
        let (limits, (rows, more)) = (self.limits(), self.rows(&Filter::default(), LATEST, false)?);
        let latest = self.describe(&rows.concat())?;
        let gaps = self.with_index(|index| index.gaps(self.start_position()))?;
        Ok(Health {
            is_recording: self.is_recording(),
            steps: latest.len() + more,
            usage: self.usage(),
            is_disk_low: self.is_disk_low(),
            latest_gap: gaps
                .into_iter()
                .find(|gap| !matches!(gap.cause, GapCause::NotRecording | GapCause::Evicted)),
            incomplete: latest
                .iter()
                .filter(|it| it.losses().next().is_some())
                .map(|it| it.step.id)
                .collect(),
            limits,
        })
    }

    pub fn usage(&self) -> Usage {
        self.store.usage(&self.limits())
    }

    pub fn is_disk_low(&self) -> bool {
        self.store.disk(&self.limits()).is_low()
    }

    /// Whether anything has been changed through this mount.
    pub fn has_changed(&self) -> bool {
        self.recorder.backlog().last_change.is_some() || !self.own_steps.lock().is_empty()
    }

    /// Whether a change through this mount has destroyed what could not be kept.
    pub fn has_lost(&self) -> bool {
        self.recorder.backlog().has_lost
    }

    pub fn totals(&self) -> Result<Totals> {
        let since = self.start_position();
        let (mut ids, mut others) = (Vec::new(), Vec::new());
        self.each_listed(
            &Filter { since, ..Filter::default() },
            |IndexedStep { step, .. }, _| {
                if self.recorder.has_begun(step.id) || self.own_steps.lock().contains(&step.id) {
                    ids.push(step.id)
                } else {
                    others.push((step.id, step.caller.clone()))
                }
                true
            },
        )?;
        ids.reverse();
        let (gaps, start) =
            self.with_index(|index| Ok((index.gaps(since)?, index.mark(crate::START, None)?)))?;
        let is_latest_start = start.as_ref() == self.start.get();
        Ok(Totals {
            steps: self.describe(&ids)?,
            others,
            has_gaps: !gaps.is_empty(),
            is_latest_start,
        })
    }

    /// With no mount, it is past the log's end.
    fn start_position(&self) -> Position {
        self.start.get().map_or(Position(u64::MAX >> 1), |start| start.position)
    }

    /// How many files differ by these steps.
    pub fn count_changed(&self, steps: &[Described]) -> Result<usize> {
        let Some(first) = steps.first() else { return Ok(0) };
        let mut review = self.review(first.step.id)?;
        let mut changes = review.all_changes(&steps.iter().map(|it| it.step.id).collect());
        let reader = &mut review.replay.reader();
        changes.retain(|change| !change.is_nothing(reader) && !change.is_in_git());
        Ok(crate::summary::fold(&mut changes).len() + changes.len())
    }

    /// Works out the summaries of the steps that have none, all in one replay.
    pub(crate) fn summarize(&self) -> Result<()> {
        let _alone = self.summarizing.lock();
        let (mut entries, mut places) = (Vec::new(), FxHashSet::default());
        self.with_index(|index| {
            entries = index.unsummarized()?;
            for IndexedStep { step, .. } in if entries.is_empty() {
                Vec::new()
            } else {
                index.holding_places()?.into_iter().rev().collect()
            } {
                note_places(&mut places, &index.summary(step.id)?);
            }
            Ok(())
        })?;
        let Some(first) = entries.iter().map(|entry| entry.first).min() else { return Ok(()) };
        let mut review = self.review_from(first)?;
        let summarize = |entry: IndexedStep| {
            let (summary, class) = review.summary(&entry.step, &places);
            if class == Class::HoldsPlaces {
                note_places(&mut places, &summary);
            }
            (entry, summary, class)
        };
        let summaries: Vec<_> = entries.into_iter().rev().map(summarize).collect();
        self.with_index(|index| index.set_summaries(&summaries))
    }
}

fn note_places(places: &mut FxHashSet<PathBuf>, summary: &Summary) {
    for row in &summary.rows {
        let _ = if row.status == FileStatus::Created {
            places.insert(row.path.0.clone())
        } else {
            places.remove(&*row.path)
        };
    }
}
