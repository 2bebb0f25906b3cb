//! What changes to the files of a git directory mean.
//!
//! A git directory is known by what it holds, whatever its name and whichever program writes there.

mod spans;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

pub use spans::{Span, read_index, read_refs, spans};

use crate::replay::{DentryId, NodeId, ROOT, Replay, Selection, Time};

/// What a file in a git directory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Object,
    Ref,
    Index,
    /// A reflog, but for the stash's.
    Log,
    /// What git leaves as a hint, or derives, and would not miss.
    Hint,
    Lock,
    /// Its configuration, hooks, the stash's list, a merge in progress, and all else.
    State,
}

/// A place in a git directory.
pub struct InRepository {
    pub dir: NodeId,
    pub role: Role,
}

/// Finds the git directories of one replay.
#[derive(Default)]
pub struct Repositories(FxHashMap<NodeId, bool>);

impl Role {
    /// Of a path from the git directory.
    fn of(path: &Path) -> Role {
        let names: Vec<&[u8]> = path.iter().map(|name| name.as_encoded_bytes()).collect();
        let is_derived =
            |name: &[u8]| name.starts_with(b"multi-pack-index") || name.starts_with(b"tmp_");
        match names[..] {
            [.., name] if name.ends_with(b".lock") => Role::Lock,
            [b"objects", b"info", b"alternates"] | [b"logs", b"refs", b"stash"] => Role::State,
            [b"objects", b"info", ..] | [b"info", b"refs"] | [b"rr-cache" | b"lost-found", ..] => {
                Role::Hint
            }
            [b"objects", .., name] if is_derived(name) => Role::Hint,
            [b"objects" | b"lfs", ..] => Role::Object,
            [b"HEAD" | b"packed-refs"] | [b"refs" | b"reftable", ..] => Role::Ref,
            [name] if name == b"index" || name.starts_with(b"sharedindex.") => Role::Index,
            [b"logs", ..] => Role::Log,
            [b"ORIG_HEAD" | b"FETCH_HEAD" | b"AUTO_MERGE" | b"COMMIT_EDITMSG" | b"TAG_EDITMSG"] => {
                Role::Hint
            }
            [name, ..] if name.starts_with(b"gc.") || name.starts_with(b"fsmonitor") => Role::Hint,
            _ => Role::State,
        }
    }
}

impl Repositories {
    /// The innermost git directory around a name, if there is one.
    pub fn around(
        &mut self,
        replay: &Replay,
        dentry: DentryId,
        time: Time,
    ) -> Option<InRepository> {
        let mut names = Vec::new();
        for dentry in replay.upwards(dentry, time) {
            let dir = replay[dentry].parent;
            names.push(&replay[dentry].name);
            if self.is_git_dir(replay, dir) {
                let path: PathBuf = names.into_iter().rev().collect();
                return Some(InRepository { dir, role: Role::of(&path) });
            }
        }
        None
    }

    /// At any time of the replay.
    pub fn is_git_dir(&mut self, replay: &Replay, dir: NodeId) -> bool {
        let has = |name: &str| match replay.child(dir, name) {
            Some(dentry) if replay[dentry].nodes().next().is_some() => true,
            _ => replay
                .untouched_path(dir, name.as_ref())
                .is_some_and(|it| replay.tree.lstat(&it).is_ok()),
        };
        *self
            .0
            .entry(dir)
            .or_insert_with(|| has("HEAD") && (has("commondir") || (has("objects") && has("refs"))))
    }
}

/// Whether the selection has made or removed the repository, and not only worked in it.
pub fn is_made_or_removed(replay: &Replay, dir: NodeId, selection: &Selection) -> bool {
    let parts = ["objects", "commondir"].into_iter().filter_map(|name| replay.child(dir, name));
    let is_changed = |dentry: DentryId| {
        replay[dentry].rebinds.iter().any(|it| selection.contains(&it.cause.step))
    };
    parts.into_iter().any(is_changed) || (dir != ROOT && replay[dir].names.is_empty())
}

/// Undo never moves these: they say what another repository has.
pub fn is_remote(name: &[u8]) -> bool {
    name.starts_with(b"refs/remotes/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_has_its_role() {
        for (path, role) in [
            ("objects/ab/cd", Role::Object),
            ("objects/pack/multi-pack-index", Role::Hint),
            ("refs/heads/index", Role::Ref),
            ("refs/heads/main.lock", Role::Lock),
            ("sharedindex.12", Role::Index),
            ("logs/HEAD", Role::Log),
            ("logs/refs/stash", Role::State),
            ("rebase-merge/onto", Role::State),
        ] {
            assert_eq!(Role::of(path.as_ref()), role, "{path}");
        }
    }
}
