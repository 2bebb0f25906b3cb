//! What has been recorded and not yet stored: in memory, or read back from a dead process's spool.

use std::collections::BTreeMap;

use lensfs_tree::Tree;

use super::spool::{Entry, Spool};
use crate::timeline::effect::{Effect, Item};
use crate::timeline::state::{Content, FileState};
use crate::timeline::step::Step;

/// By the id of their step. A step that lasts has a part in several batches.
pub type Parts = BTreeMap<u64, Part>;

#[derive(Default)]
pub struct Part {
    pub step: Step,
    pub effect: Effect,
}

pub struct Batch {
    pub spool: Spool,
    pub parts: Parts,
}

impl Part {
    pub fn note_written(&mut self, state: FileState) {
        if let Some(item) = self.effect.get(&state.path) {
            item.after = Some(state);
        }
    }
}

impl Batch {
    pub fn replay(spool: Spool, tree: &Tree) -> std::io::Result<Batch> {
        let (mut parts, mut entries) = (Parts::new(), spool.entries()?.into_iter().peekable());
        while let Some(entry) = entries.next() {
            match (entry, entries.peek()) {
                (Entry::Change(..), Some(Entry::Failed)) | (Entry::Failed, _) => {}
                (Entry::Change(_, items), None) if !was_made(tree, &items) => {}
                (Entry::Change(id, items), _) => {
                    parts.entry(id).or_default().effect.then(items, true)
                }
                (Entry::Written(id, state), _) => parts.entry(id).or_default().note_written(state),
                (Entry::Step(step), _) => {
                    let id = step.id;
                    parts.entry(id).or_default().step = step;
                }
            }
        }
        for part in parts.values_mut() {
            finish_open_files(part, tree);
        }
        parts.retain(|id, part| part.step.id == *id);
        Ok(Batch { spool, parts })
    }
}

/// The daemon may have died between writing its last entry and making that change.
fn was_made(tree: &Tree, items: &[Item]) -> bool {
    let is_still_there =
        |old: &FileState| tree.lstat(&old.path).is_ok_and(|now| now.st_ino == old.inode);
    !items
        .iter()
        .filter(|item| item.old_path() != item.new_path())
        .filter_map(|item| item.before.as_ref())
        .any(is_still_there)
}

/// No entry says how a file ended that was still being written, so it is taken as it is now.
fn finish_open_files(part: &mut Part, tree: &Tree) {
    let afters = || part.effect.items().filter_map(|item| item.after.as_ref());
    let as_now = |last: &FileState| {
        let now = FileState::new(&last.path, &tree.lstat(&last.path).ok()?);
        (now.inode == last.inode).then_some(now.holding(Content::Unread))
    };
    let open: Vec<FileState> =
        afters().filter(|last| last.content == Content::Unread).filter_map(as_now).collect();
    open.into_iter().for_each(|state| part.note_written(state));
    let last_change = part
        .effect
        .items()
        .filter_map(|item| item.after.as_ref())
        .map(|state| state.changed_ns)
        .max();
    part.step.ended_ns = part.step.ended_ns.max(last_change.unwrap_or(0));
}
