//! Which steps a request means.

use super::{UndoOptions, UndoRequest};
use crate::History;
use crate::StepId;
use crate::error::{Error, Result};
use crate::index::{IndexedStep, LogIndex};
use crate::listing::Filter;
use crate::record::{Position, Step};
use crate::summary::Class;

const MOST_NAMED: usize = 5;

pub struct Selected {
    /// Where the replay starts.
    pub from: Position,
    /// Oldest first, listed or not. One that began before `from` is taken back only from there.
    pub steps: Vec<IndexedStep>,
    pub warnings: Vec<String>,
}

impl History {
    pub(super) fn select(
        &self,
        request: &UndoRequest,
        options: &UndoOptions<'_>,
    ) -> Result<Selected> {
        let caller = options.only_caller.unwrap_or(options.caller);
        self.summarize()?;
        let (from, (first, last), warnings) = match request {
            UndoRequest::Steps(first, last) => {
                // The ends of a range may be ids that no listed step has.
                let from =
                    self.with_index(|index| index.step(*last).and(index.step(*first)))?.first;
                (from, (*first, *last), Vec::new())
            }
            UndoRequest::Since(name) => {
                let asker = || options.caller.into();
                let since = self.require_point(name, options.only_caller, &asker)?.position;
                self.with_index(|index| {
                    let is_theirs = |gap: &crate::Gap| {
                        options.only_caller.is_none()
                            || gap.caller.as_deref().is_none_or(|it| it == caller)
                    };
                    if let Some(gap) =
                        index.gaps(since)?.into_iter().find(is_theirs).filter(|_| !options.force)
                    {
                        return Err(Error::Unrecorded(gap, None));
                    }
                    match index.count(&Filter {
                        since,
                        caller: options.only_caller,
                        ..Filter::default()
                    })? {
                        0 => Err(Error::NothingSince(name.clone())),
                        _ => Ok((since, (index.first_reaching(since)?, StepId::MAX), Vec::new())),
                    }
                })?
            }
            UndoRequest::Last => {
                let id = match self.latest_edit(caller, None)? {
                    Some((id, true)) => id,
                    others => return Err(Error::NoEdit(others.map(|(id, _)| id))),
                };
                self.with_index(|index| {
                    let later = standing(index, id, |it| it.class == Some(Class::Listed) && it.step.command.is_some() && it.step.caller == caller)?;
                    let warning = later.map(|ids| format!("later_commands: your step {ids} came after that edit, and stays; `back` undoes commands too"));
                    Ok((index.step(id)?.first, (id, id), Vec::from_iter(warning)))
                })?
            }
            UndoRequest::Back => self.with_index(|index| step_back(index, Some(caller)))?,
            UndoRequest::Latest => {
                self.with_index(|index| step_back(index, options.only_caller))?
            }
        };
        let mut steps = self.with_index(|index| index.steps(first..=last))?;
        steps.retain(|it| {
            it.last >= from && options.only_caller.is_none_or(|caller| it.step.caller == caller)
        });
        steps.reverse();
        if steps.is_empty() {
            Err(Error::NoStepLeft(None))
        } else {
            Ok(Selected { from, steps, warnings })
        }
    }
}

/// Of these steps, newest first, those that cancel out: undos, and the steps that they take back.
pub fn cancelled(steps: &[IndexedStep]) -> Vec<StepId> {
    let oldest = steps.last().map_or(StepId::NONE, |entry| entry.step.id);
    let (mut ids, mut undone) = (Vec::new(), Vec::<(StepId, StepId)>::new());
    for IndexedStep { step, .. } in steps {
        undone.retain(|(first, _)| *first <= step.id);
        let is_undone = undone.iter().any(|(_, last)| step.id <= *last);
        let cancels = step.is_forced.is_none()
            && step.takes_back.first().is_some_and(|(first, _)| *first >= oldest);
        if cancels && !is_undone {
            undone.extend(&step.takes_back);
        }
        ids.extend((cancels || is_undone).then_some(step.id));
    }
    ids
}

fn step_back(
    index: &LogIndex,
    caller: Option<&str>,
) -> Result<(Position, (StepId, StepId), Vec<String>)> {
    let is_own = |step: &Step| caller.is_none_or(|caller| caller == step.caller);
    let (is_undone, mut found, mut anothers) = (index.undone(StepId::NONE)?, None, None);
    index.each_listed(&Filter::default(), |entry| {
        if entry.step.undoes.is_none() && !is_undone(entry.step.id) {
            if is_own(&entry.step) {
                found = Some(entry)
            } else {
                anothers = anothers.or(Some(entry.step.id))
            }
        }
        Ok(found.is_none())
    })?;
    let is_in_the_way = |gap: &crate::Gap| {
        caller.is_none() || gap.caller.is_none() || gap.caller.as_deref() == caller
    };
    let gap = index
        .gaps(found.as_ref().map_or(Position(0), |it| it.first))?
        .into_iter()
        .find(is_in_the_way);
    let IndexedStep { step: Step { id, .. }, first, .. } = match (found, gap) {
        (Some(entry), None) => entry,
        (Some(entry), Some(gap)) => return Err(Error::Unrecorded(gap, Some(entry.step.id))),
        (None, Some(gap)) => return Err(Error::OnlyUnrecorded(gap)),
        (None, None) => return Err(Error::NoStepLeft(anothers)),
    };
    let passed =
        standing(index, id, |it| it.class == Some(Class::FillsCaches) && is_own(&it.step))?;
    let later = standing(index, id, |it| {
        it.class == Some(Class::Listed) && it.step.undoes.is_none() && !is_own(&it.step)
    })?;
    let warnings = [
        passed.map(|ids| format!("passed_over: step {ids} only filled caches")),
        later.map(|ids| {
            format!("later_steps: step {ids} of other callers came after it, and stays")
        }),
    ];
    Ok((first, (id, id), warnings.into_iter().flatten().collect()))
}

/// The ids of the first few steps after one that fit and are not undone, if there are any.
fn standing(
    index: &LogIndex,
    after: StepId,
    fits: impl Fn(&IndexedStep) -> bool,
) -> Result<Option<String>> {
    let (is_undone, later) = (index.undone(after)?, index.steps(after.next()..=StepId::MAX)?);
    let ids = later
        .iter()
        .filter(|it| fits(it) && !is_undone(it.step.id))
        .map(|it| it.step.id.to_string());
    Ok(ids.take(MOST_NAMED).reduce(|all, id| format!("{all}, {id}")))
}
