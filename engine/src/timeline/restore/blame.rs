//! Saying why an undo is refused, and what to do instead.

use std::collections::BTreeMap;
use std::path::Path;

use rustix::io::Errno;

use super::plan::Planner;
use crate::edit::take_back;
use crate::escapes::encode;
use crate::failure::{Failure, Result};
use crate::scan::show_path;
use crate::timeline::effect::Item;
use crate::timeline::past::live_state;
use crate::timeline::state::{FileState, Loss};
use crate::timeline::step::Step;

const MOST_NAMES: usize = 8;

fn has_new_bytes(item: &Item) -> bool {
    item.both().is_none() || !item.rewrites().is_empty()
}

impl Planner<'_> {
    /// A refusal that names the latest step on the path that still stands.
    pub(super) fn in_the_way(&self, path: &Path, cause: &str) -> Failure {
        self.refusal(path, cause, |_| Ok(true))
    }

    /// A refusal that names the latest step that changed the file's bytes.
    pub(super) fn rewritten(&self, path: &Path, cause: &str) -> Failure {
        self.refusal(path, cause, |item| Ok(has_new_bytes(item)))
    }

    /// A refusal that names the latest step that changed the file's mode.
    pub(super) fn mode_changed(&self, path: &Path) -> Failure {
        let has_new_mode =
            |item: &Item| Ok(item.both().is_none_or(|(old, new)| old.mode != new.mode));
        self.refusal(path, "its mode has changed again since", has_new_mode)
    }

    /// A refusal that names the step whose lines overlap the change from `old` to `new`.
    pub(super) fn overlap(&self, path: &Path, cause: &str, (old, new): (&[u8], &[u8])) -> Failure {
        self.refusal(path, cause, |item| {
            let fits = |side: &Option<FileState>| {
                let bytes = side.as_ref().map_or(Ok(None), |state| self.timeline.bytes(state))?;
                Ok::<_, Failure>(bytes.map(|bytes| take_back(old, new, &bytes).is_ok()))
            };
            Ok(has_new_bytes(item)
                && fits(&item.before)? != Some(false)
                && fits(&item.after)? != Some(true))
        })
    }

    fn refusal(
        &self,
        path: &Path,
        cause: &str,
        is_to_blame: impl Fn(&Item) -> Result<bool>,
    ) -> Failure {
        let advice = match self.culprit(path, is_to_blame) {
            Ok(Some(step)) => format!("by {}; undo that first, or give ,force", step.label()),
            Ok(None) => "by no step that stands, so perhaps outside the mount; ,force puts the old bytes back".into(),
            Err(failure) => return failure,
        };
        Failure::new(Errno::STALE, format!("{}: {cause}, {advice}", show_path(path)))
    }

    fn culprit(
        &self,
        path: &Path,
        is_to_blame: impl Fn(&Item) -> Result<bool>,
    ) -> Result<Option<Step>> {
        let timeline = self.timeline;
        let exists = live_state(&timeline.tree, path)?.is_some();
        for (id, path) in timeline.with_store(|store| store.steps_on_file(self.last + 1, path))? {
            let (step, items) = timeline.step_to_show(id)?;
            let is_undone = timeline.with_store(|store| store.is_undone(id))?;
            // An undo of a later step only cancels that one.
            let cancels = step.undoes.is_some_and(|(first, _)| first > self.last);
            let own = items.iter().rfind(|item| item.paths().any(|own| own == path));
            let only_moves = |item: &Item| {
                exists
                    && item.both().is_some_and(|(old, new)| {
                        old.mode == new.mode && old.path == new.path && item.rewrites().is_empty()
                    })
            };
            if !is_undone
                && !cancels
                && own.map_or(Ok(false), |item| {
                    Ok::<_, Failure>(!only_moves(item) && is_to_blame(item)?)
                })?
            {
                return Ok(Some(step));
            }
        }
        Ok(None)
    }
}

/// The refusal for an undo that needs what was not kept.
pub fn needs_lost(lost: &BTreeMap<&Path, Loss>, rest: &[&Item]) -> Failure {
    let some = |names: Vec<String>| match names.len().checked_sub(MOST_NAMES) {
        Some(more @ 1..) => format!("{} and {more} more", names[..MOST_NAMES].join(", ")),
        _ => names.join(", "),
    };
    let named = lost.iter().map(|(path, loss)| format!("{} ({})", show_path(path), loss.reason()));
    let mut message = format!("not kept, so it cannot be brought back: {}", some(named.collect()));
    let files: Vec<String> =
        rest.iter().filter(|item| !item.is_dir()).map(|item| show_path(item.path())).collect();
    if !files.is_empty() {
        // A directory that can be made again is left out by its name alone, wherever it lies.
        let glob = |(path, loss): (&&Path, &Loss)| match path
            .file_name()
            .filter(|_| *loss == Loss::Regenerable)
        {
            Some(name) if !rest.iter().any(|item| item.path().iter().any(|part| part == name)) => {
                show_path(name.as_ref())
            }
            _ => format!("/{}", show_path(path)),
        };
        let escaped = |glob: String| {
            encode(
                &glob
                    .replace('\\', "\\\\")
                    .replace('[', "\\[")
                    .replace('{', "\\{")
                    .replace('*', "\\*")
                    .replace('?', "\\?"),
            )
            .replace(',', "%2C")
        };
        let mut globs: Vec<String> =
            lost.iter().map(glob).map(|glob| format!(",glob=!{}", escaped(glob))).collect();
        globs.sort();
        globs.dedup();
        let name = if globs.concat().len() < 200 { globs.concat() } else { ",glob=G".into() };
        message +=
            &format!("\nWrite the same to '.@undo{name}' to restore the rest: {}", some(files));
    }
    Failure::new(Errno::STALE, message)
}
