//! Undo from the timeline: `select` finds the steps, `plan` works out what to change, and `apply`
//! changes it, all or nothing.

mod apply;
mod blame;
mod journal;
mod plan;
mod select;

use std::path::{Path, PathBuf};

pub use select::UndoRequest;

use super::Timeline;
use super::describe::{FileRow, listed};
use super::effect::{Effect, Forward, Item};
use super::state::FileState;
use super::step::{Step, now_ns};
use crate::document::Documents;
use crate::edit::{Change, Gate, History};
use crate::failure::Result;
use crate::source::Globs;
use plan::{Plan, Planner};

/// Exists once there has been a restore, so that until then the history needs no database.
pub const MARKER: &str = "has-restores";
/// A receipt's diff is made of files up to this size, and of so many bytes in all.
const SHOWN_FILE_BYTES: u64 = 1 << 20;
const SHOWN_BYTES: u64 = 8 << 20;

pub struct UndoOptions<'a> {
    pub caller: &'a str,
    pub globs: &'a Globs,
    pub force: bool,
    pub dry_run: bool,
}

/// What an undo did, or for a dry run would do.
pub struct Restored {
    pub id: Option<u64>,
    pub undoes: (u64, u64),
    pub changes: Vec<Change>,
    /// Directories, and files that are not shown as changes.
    pub others: Vec<FileRow>,
    /// Every path that it changed, and those that are new, outermost first.
    pub changed: Vec<PathBuf>,
    pub made: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Timeline {
    /// Takes back the steps from `first` to `last`. The caller holds the edit lock.
    pub fn restore(
        &self,
        (first, last): (u64, u64),
        options: &UndoOptions<'_>,
        documents: &Documents,
        gate: &Gate,
    ) -> Result<Restored> {
        let ((undone, unkept), (later, later_unkept)) = self.with_store(|store| {
            Ok((store.effect(first..=last)?, store.effect(last + 1..=u64::MAX)?))
        })?;
        let (undone, later) = (Forward::new(undone), Forward::new(later));
        let mut plan = Planner { timeline: self, undone: &undone, later: &later, last, options }
            .plan(&unkept)?;
        let dirs = || {
            plan.actions
                .iter()
                .filter(|action| action.item.is_dir())
                .filter_map(|action| action.item.old_path())
        };
        let thinned = later_unkept
            .iter()
            .filter(|mark| mark.destroyed)
            .find_map(|mark| dirs().find(|dir| dir.starts_with(&mark.dir)));
        let warning = thinned.map(|dir| {
            format!(
                "not_kept: {} may have lost files where they are not recorded",
                crate::scan::show_path(dir)
            )
        });
        plan.warnings.extend(warning);
        let step = Step {
            caller: options.caller.into(),
            undoes: Some((first, last)),
            is_partial: plan.is_partial,
            is_restore: true,
            ..Step::default()
        };
        let (changes, others) = self.shown(&plan, documents)?;
        let (mut id, mut changed, mut made) = (None, Vec::new(), Vec::new());
        if options.dry_run {
            apply::keep_displaced(self, &mut plan.actions, None, options.force)?;
        } else {
            let items = || plan.actions.iter().map(|action| &action.item);
            changed.extend(items().flat_map(Item::paths).map(Path::to_owned));
            made.extend(
                items()
                    .filter(|item| item.old_path() != item.new_path())
                    .filter_map(Item::new_path)
                    .map(Path::to_owned),
            );
            for paths in [&mut changed, &mut made] {
                paths.sort();
                paths.dedup();
            }
            let paths: Vec<&Path> = changed.iter().map(PathBuf::as_path).collect();
            let step = Step {
                id: self.begin_edit(&paths, History { dir: self.storage.state()? })?,
                started_ns: now_ns(),
                ..step
            };
            id = Some(step.id);
            apply::keep_displaced(self, &mut plan.actions, id, options.force)?;
            let mut prepared = apply::prepare(self, &plan, step)?;
            prepared.apply(gate.exclusive(paths))?;
            plan.warnings.extend(prepared.finish()?);
        }
        Ok(Restored {
            id,
            undoes: (first, last),
            changes,
            others,
            changed,
            made,
            warnings: plan.warnings,
        })
    }

    /// Takes back an undo that a crash left half done. The caller holds the edit lock.
    pub fn recover(&self) -> Result<Vec<String>> {
        journal::recover(self)
    }

    pub fn needs_recovery(&self) -> bool {
        self.storage.state().is_ok_and(|state| journal::is_due(&state.path(super::folder::NAME)))
    }

    fn shown(&self, plan: &Plan, documents: &Documents) -> Result<(Vec<Change>, Vec<FileRow>)> {
        let effect = Effect::new(plan.actions.iter().map(|action| action.item.clone()));
        let by_paths: rustc_hash::FxHashMap<_, _> = plan
            .actions
            .iter()
            .map(|action| ((action.item.old_path(), action.item.new_path()), action))
            .collect();
        let (mut changes, mut others, mut room) = (Vec::new(), Vec::new(), SHOWN_BYTES);
        for item in listed(&effect) {
            let sides = || item.before.iter().chain(&item.after);
            let is_small =
                sides().all(|side: &FileState| side.has_bytes() && side.size <= SHOWN_FILE_BYTES);
            match room.checked_sub(sides().map(|side| side.size).sum()).filter(|_| is_small) {
                Some(left) => {
                    room = left;
                    changes.push(
                        by_paths[&(item.old_path(), item.new_path())].change(self, documents)?,
                    );
                }
                None => others.push(FileRow::of(item)),
            }
        }
        Ok((changes, others))
    }
}
