//! Taking changes out of a file's bytes and attributes, around the later ones.

use crate::StepId;
use lensfs_text::revert::{take_back, take_back_over};

use super::draft::Bytes;
use super::planner::{ConflictPolicy, UndoPlanner};
use super::refusal::Obstacle;
use super::trail::Trail;
use crate::body::Body;
use crate::error::{Error, Result};
use crate::file::Attributes;
use crate::replay::{ModificationRun, Modified, NodeId, ROOT};

/// A larger file is not merged by lines.
const MERGED_BYTES: u64 = 64 << 20;

/// A file in one of its versions.
pub type FileAtVersion = (NodeId, usize);

impl UndoPlanner<'_> {
    pub(super) fn undo_run(&mut self, run: &ModificationRun) -> Result<()> {
        let (replay, versions) = (&self.draft.replay, [(run.node, run.from), (run.node, run.to)]);
        if replay.is_birth(run, self.selection) {
            return Ok(());
        }
        if run.node == ROOT {
            let old = replay.attributes(ROOT, run.from).filter(|_| self.admits("".as_ref(), true));
            self.draft
                .attributes
                .extend(old.map(|old| (ROOT, Attributes { modified_ns: None, ..old })));
            return Ok(());
        }
        let modifications = &replay[run.node].modifications[run.from..run.to];
        let is_rewritten = modifications.iter().any(|it| it.is_of_bytes());
        let sets_time = modifications
            .iter()
            .any(|it| matches!(it.what, Modified::Attributes { sets_time: true }));
        let follow = |name| Trail::follow(replay, self.selection, (name, run.node), run.last.time);
        let mut trails: Vec<Trail> =
            replay.names_at(run.node, run.last.time + 1).into_iter().map(follow).collect();
        if trails.is_empty() {
            // It was written through a descriptor after its removal, which may be undone too.
            let before = Bytes::of(replay, run.node, run.from);
            self.draft.bytes.extend(is_rewritten.then_some((run.node, before)));
            return Ok(());
        }
        trails.sort_by_key(|trail| (trail.removed_by.is_some(), trail.node));
        trails.dedup_by_key(|trail| trail.node);
        if trails[0].removed_by.is_none() {
            trails.retain(|trail| trail.removed_by.is_none());
        }
        for trail in trails {
            let (care, node, is_dir) = (
                self.care_at(trail.dentry, run.last),
                trail.node,
                self.draft.replay[trail.node].is_dir(),
            );
            let paths = [run.start, crate::replay::NOW]
                .map(|time| self.draft.replay.path_at(trail.dentry, time));
            if !paths.iter().any(|path| self.admits(path, is_dir)) {
                self.is_partial |=
                    self.loss_of(&Bytes::of(&self.draft.replay, run.node, run.from)).is_none();
                continue;
            }
            if care == ConflictPolicy::Skipped || (care == ConflictPolicy::Object && !is_rewritten)
            {
                continue;
            }
            if let Some(step) = trail.removed_by.filter(|_| !self.draft.exists(node)) {
                if !is_rewritten
                    || !self.overrides(&care, trail.dentry, Obstacle::Removed, &[step])?
                {
                    continue;
                }
                self.draft.bind(trail.dentry, Some(node));
            }
            let was_rewritten =
                !self.draft.bytes(node).is(&Bytes::of(&self.draft.replay, run.node, run.to));
            if self.merge(&trail, versions, &care)? && !was_rewritten {
                let is_touch = sets_time && !self.draft.bytes.contains_key(&node);
                // Tools that fill caches go by times, and the rest of the cache gets its old ones.
                if is_touch || (is_rewritten && matches!(care, ConflictPolicy::Rebuildable(_))) {
                    let modified_ns =
                        self.draft.replay[run.node].stat(run.from).map(|stat| stat.modified_ns);
                    let attributes =
                        self.draft.attributes(node).map(|it| Attributes { modified_ns, ..it });
                    self.draft.attributes.extend(attributes.map(|it| (node, it)));
                } else if let Some(attributes) =
                    self.draft.attributes.get_mut(&node).filter(|_| is_rewritten)
                {
                    attributes.modified_ns = None;
                }
            }
        }
        Ok(())
    }

    /// Takes the change between two versions out of the file at the end of a trail. False if that
    /// is left as it is.
    pub(super) fn merge(
        &mut self,
        trail: &Trail,
        [before, after]: [FileAtVersion; 2],
        care: &ConflictPolicy,
    ) -> Result<bool> {
        let node = self.alias(trail.node);
        let Some(attributes) = self.merge_attributes(trail, [before, after], care)? else {
            return Ok(false);
        };
        // A file that comes back may itself have had changes taken out.
        let old = if before.0 == after.0 {
            Bytes::of(&self.draft.replay, before.0, before.1)
        } else {
            self.draft.bytes(before.0)
        };
        let (new, now) = (Bytes::of(&self.draft.replay, after.0, after.1), self.draft.bytes(node));
        if !old.is(&new) {
            let merged = match () {
                () if self.are_equal(&now, &new) => old,
                () if self.are_equal(&now, &old) => now,
                () => match self.merge_lines(trail, [&old, &new, &now], care)? {
                    Some(merged) => merged,
                    None => return Ok(false),
                },
            };
            self.draft.bytes.insert(node, merged);
        }
        self.draft.attributes.extend(attributes.map(|attributes| (node, attributes)));
        Ok(true)
    }

    fn merge_lines(
        &mut self,
        trail: &Trail,
        all: [&Bytes; 3],
        care: &ConflictPolicy,
    ) -> Result<Option<Bytes>> {
        let replay = &self.draft.replay;
        let text = |bytes: &Bytes| match bytes
            .body(replay)
            .ok()
            .filter(|body| body.size() <= MERGED_BYTES)
        {
            Some(body) if replay[trail.node].kind.is_file() => match replay.reader().bytes(&body) {
                Err(Error::Raced) => Err(Error::Raced),
                bytes => Ok(bytes.ok().filter(|bytes| !bytes.contains(&0))),
            },
            _ => Ok(None),
        };
        let rewrites = trail.rewrites(replay, self.selection);
        let mut steps: Vec<StepId> = rewrites.iter().map(|(step, ..)| *step).collect();
        let (obstacle, forced) = match (text(all[0])?, text(all[1])?, text(all[2])?) {
            (Some(old), Some(new), Some(now)) => match take_back(&old, &new, &now) {
                Ok(merged) => return Ok(Some(Bytes::Merged(Body::of(merged)))),
                Err(overlap) => {
                    let fits = |bytes| {
                        text(bytes).ok().flatten().map(|text| take_back(&old, &new, &text).is_ok())
                    };
                    let overlaps = rewrites.iter().filter(|(_, before, after)| {
                        fits(before) != Some(false) && fits(after) != Some(true)
                    });
                    steps.extend(
                        overlaps
                            .filter(|_| *care == ConflictPolicy::Strict)
                            .map(|(step, ..)| *step),
                    );
                    (
                        Obstacle::Line(overlap.line),
                        take_back_over(&old, &new, &now).ok().map(|it| Bytes::Merged(Body::of(it))),
                    )
                }
            },
            _ => (Obstacle::Rewritten, None),
        };
        // Taking a later step back first would not help.
        if self.loss_of(all[0]).is_some() {
            return Ok(Some(all[0].clone()));
        }
        Ok(self
            .overrides(care, trail.dentry, obstacle, &steps)?
            .then(|| forced.unwrap_or_else(|| all[0].clone())))
    }

    /// The outer `None` leaves the file alone, and the inner one its attributes.
    fn merge_attributes(
        &mut self,
        trail: &Trail,
        [before, after]: [FileAtVersion; 2],
        care: &ConflictPolicy,
    ) -> Result<Option<Option<Attributes>>> {
        let replay = &self.draft.replay;
        let is_same_file = before.0 == after.0;
        if is_same_file
            && replay[before.0].modifications[before.1..after.1].iter().all(|it| it.is_of_bytes())
        {
            let mode =
                |(node, version): FileAtVersion| replay[node].stat(version).map(|stat| stat.mode);
            if mode(before) == mode(after) {
                return Ok(Some(None));
            }
        }
        let old = if is_same_file {
            replay.attributes(before.0, before.1)
        } else {
            self.draft.attributes(before.0)
        };
        let (Some(old), Some(new), Some(mut now)) = (
            old,
            replay.attributes(after.0, after.1),
            self.draft.attributes(self.alias(trail.node)),
        ) else {
            return Ok(Some(None));
        };
        fn field<T: PartialEq>(old: T, new: T, now: &mut T) -> bool {
            let clashes = old != new && *now != new && *now != old;
            if old != new {
                *now = old;
            }
            clashes
        }
        let clashes = [
            ("mode", field(old.mode, new.mode, &mut now.mode)),
            (
                "owner",
                old.owner.is_some()
                    && new.owner.is_some()
                    && field(old.owner, new.owner, &mut now.owner),
            ),
            ("extended attributes", field(old.xattrs, new.xattrs, &mut now.xattrs)),
        ];
        let steps = trail.steps(replay, self.selection);
        match clashes.into_iter().find(|(_, clashes)| *clashes) {
            Some((what, _))
                if !self.overrides(care, trail.dentry, Obstacle::Attribute(what), &steps)? =>
            {
                Ok(None)
            }
            _ => Ok(Some(Some(now))),
        }
    }
}
