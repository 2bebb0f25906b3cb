//! Pairing the three versions of each file, and deciding what becomes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use lensfs_text::scan::show_path;
use lensfs_workspace::failure::Result;

use super::renames::{self, Renames};
use super::{FileOutcome, LAST_MARKER, Merge, MergedContent, Reason, Sides};
use crate::base::KEPT_BYTES;
use crate::snapshot::{Entry, Files, below};

pub type SideFile<'a> = (&'a Path, &'a Entry);

fn file<'f>(files: &'f Files, path: &Path) -> Option<SideFile<'f>> {
    files
        .get_key_value(path)
        .filter(|(_, entry)| !entry.is_dir())
        .map(|(path, entry)| (&**path, entry))
}

fn is_unchanged((path, entry): SideFile<'_>, now: Option<SideFile<'_>>) -> bool {
    now.is_some_and(|now| now.0 == path && now.1.is_like(entry))
}

/// The side's value that differs from the base's. `None` if both differ, and not alike.
fn changed<T: PartialEq>(base: Option<T>, from: T, into: T) -> Option<T> {
    if from == into || base.as_ref() == Some(&into) {
        Some(from)
    } else {
        (base == Some(from)).then_some(into)
    }
}

impl Merge {
    pub(super) fn pair_files(&mut self, sides: Sides<'_>) -> Result<()> {
        let (base, from, into) = (&sides.base.files, &sides.from.files, &sides.into.files);
        let has_changed = |side: &Files, path: &Path| {
            !file(base, path).is_some_and(|old| is_unchanged(old, file(side, path)))
        };
        let moved_from = renames::find(sides, sides.from, |path| has_changed(into, path))?;
        let moved_into = renames::find(sides, sides.into, |path| has_changed(from, path))?;
        for old in base.keys().filter_map(|path| file(base, path)) {
            let now =
                |side, moved: &Renames<'_>| file(side, moved.get(old.0).copied().unwrap_or(old.0));
            self.pair(sides, Some(old), [now(from, &moved_from), now(into, &moved_into)])?;
        }
        let arrived: BTreeSet<&Path> =
            moved_from.values().chain(moved_into.values()).copied().collect();
        let is_new = |path: &&PathBuf| file(base, path).is_none();
        for path in from.keys().chain(into.keys()).filter(is_new).collect::<BTreeSet<_>>() {
            let added = |side, moved: &Renames<'_>| {
                file(side, path)
                    .filter(|_| !arrived.contains(&**path) || !moved.values().any(|it| it == path))
            };
            self.pair(sides, None, [added(from, &moved_from), added(into, &moved_into)])?;
        }
        self.find_clashes(sides);
        self.find_moved_directories(sides, [&moved_from, &moved_into]);
        Ok(())
    }

    fn pair(
        &mut self,
        sides: Sides<'_>,
        old: Option<SideFile<'_>>,
        [from, into]: [Option<SideFile<'_>>; 2],
    ) -> Result<()> {
        let is_as_it_was = |side| old.map_or(Option::is_none(&side), |old| is_unchanged(old, side));
        let taking = |own: Option<SideFile<'_>>, other: Option<SideFile<'_>>| {
            let content = |(path, entry): SideFile<'_>| match own {
                Some((_, own)) if own.hash == entry.hash && own.kind() == entry.kind() => {
                    MergedContent::Own
                }
                _ => MergedContent::Theirs(path.into()),
            };
            FileOutcome {
                old_path: own.map(|it| it.0.into()),
                new: other.map(|it| (it.0.into(), it.1.mode, content(it))),
            }
        };
        if !sides.is_update
            && !is_as_it_was(from)
            && let Some(from) = from
        {
            self.find_markers(sides, from)?;
        }
        match (from, into) {
            (None, None) => {}
            (Some(from), into) if is_unchanged(from, into) => {}
            _ if is_as_it_was(from) => self.mirrored.push(taking(from, into)),
            _ if is_as_it_was(into) => self.outcomes.push(taking(into, from)),
            (Some(from), Some(into)) => self.both(sides, old, from, into)?,
            (Some((path, _)), None) | (None, Some((path, _))) => {
                let [changer, remover] = if from.is_some() {
                    sides.names()
                } else {
                    [sides.names()[1], sides.names()[0]]
                };
                self.refuse(
                    path,
                    None,
                    Reason::Removed,
                    format!("{remover} has removed it, and {changer} has changed it"),
                );
                // As in git, the changed version is there to be looked at.
                self.outcomes.extend(from.map(|_| taking(None, from)));
            }
        }
        Ok(())
    }

    /// For a conflict that stays until one side has changed.
    fn hold<'p>(
        &mut self,
        path: &'p Path,
        others: impl IntoIterator<Item = &'p Path>,
        detail: String,
    ) {
        self.refuse(path, None, Reason::Overlap, detail);
        self.held.extend(others.into_iter().chain([path]).map(Path::to_owned));
    }

    fn find_markers(&mut self, sides: Sides<'_>, (path, entry): SideFile<'_>) -> Result<()> {
        let is_marker = |line: &[u8]| line == LAST_MARKER.as_bytes() || line == b"<<<<<<< the fork";
        if entry.size <= KEPT_BYTES && sides.from.read(path)?.lines().any(is_marker) {
            self.refuse(path, None, Reason::Overlap, "it still has the markers of an update");
        }
        Ok(())
    }

    fn both(
        &mut self,
        sides: Sides<'_>,
        old: Option<SideFile<'_>>,
        from: SideFile<'_>,
        into: SideFile<'_>,
    ) -> Result<()> {
        let Some(path) = changed(old.map(|it| it.0), from.0, into.0) else {
            let detail = format!(
                "{} has moved it to {}; give it one name on both sides",
                sides.names()[0],
                show_path(from.0)
            );
            self.hold(into.0, old.iter().map(|it| it.0).chain([from.0]), detail);
            return Ok(());
        };
        // Two new files differ in more than the umask only if one can be run.
        let is_alike = old.is_none() && (from.1.mode ^ into.1.mode) & (libc::S_IFMT | 0o100) == 0;
        let mode = if is_alike {
            Some(from.1.mode & into.1.mode)
        } else {
            changed(old.map(|it| it.1.mode), from.1.mode, into.1.mode)
        };
        let Some(mode) = mode.filter(|_| from.1.kind() == into.1.kind()) else {
            self.hold(
                into.0,
                old.iter().map(|it| it.0).chain([from.0]),
                "both have changed its type or its mode; make those agree".into(),
            );
            return Ok(());
        };
        let [own, mirrored] = match changed(old.map(|it| it.1.hash), from.1.hash, into.1.hash) {
            Some(_) if from.1.hash == into.1.hash => [MergedContent::Own, MergedContent::Own],
            Some(hash) if hash == from.1.hash => {
                [MergedContent::Theirs(from.0.into()), MergedContent::Own]
            }
            Some(_) => [MergedContent::Own, MergedContent::Theirs(into.0.into())],
            None => match self.text(sides, path, old, [from, into])? {
                Some(merged) => merged,
                None => return Ok(()),
            },
        };
        let outcome = |(old_path, entry): SideFile<'_>, content| {
            let is_nothing =
                matches!(content, MergedContent::Own) && (old_path, entry.mode) == (path, mode);
            (!is_nothing).then(|| FileOutcome {
                old_path: Some(old_path.into()),
                new: Some((path.into(), mode, content)),
            })
        };
        self.outcomes.extend(outcome(into, own));
        self.mirrored.extend(outcome(from, mirrored));
        Ok(())
    }

    /// A file cannot arrive where another stays, nor below one, nor in the place of a directory.
    fn find_clashes(&mut self, sides: Sides<'_>) {
        let leaves = |it: &FileOutcome| {
            it.old_path.clone().filter(|old| old != it.path() || it.new.is_none())
        };
        let leaving: BTreeSet<PathBuf> = self.outcomes.iter().filter_map(leaves).collect();
        let stays = |path: &Path| {
            let is_file = sides
                .into
                .tree
                .lstat(path)
                .is_ok_and(|it| it.st_mode & libc::S_IFMT != libc::S_IFDIR);
            is_file && !leaving.contains(path)
        };
        let holds_files = |dir: &Path| {
            below(&sides.into.files, dir)
                .any(|(path, entry)| !entry.is_dir() && !leaving.contains(path))
        };
        let mut arrivals = BTreeSet::new();
        let is_blocked = |outcome: &mut FileOutcome| {
            let (path, arrives) = (
                outcome.path(),
                outcome.new.is_some() && outcome.old_path.as_deref() != Some(outcome.path()),
            );
            arrives
                && (path.ancestors().any(stays)
                    || holds_files(path)
                    || !arrivals.insert(path.to_owned()))
        };
        for outcome in self.outcomes.extract_if(.., is_blocked).collect::<Vec<_>>() {
            let detail = format!("{} has something else in its way; move that", sides.names()[1]);
            self.hold(outcome.path(), outcome.old_path.as_deref(), detail);
        }
    }

    /// A new file in a directory that the other side has moved away would be left behind.
    fn find_moved_directories(&mut self, sides: Sides<'_>, moved: [&Renames<'_>; 2]) {
        let files = [&sides.from.files, &sides.into.files];
        for (mover, adder) in [(0, 1), (1, 0)] {
            let dirs = moved[mover].iter().filter_map(|(old, new)| old.parent().zip(new.parent()));
            let gone: BTreeMap<&Path, &Path> =
                dirs.filter(|(old, _)| !files[mover].contains_key(*old)).collect();
            for (old, new) in gone {
                let is_new = |(path, entry): &(&PathBuf, &Entry)| {
                    let has_followed = || {
                        path.file_name()
                            .is_some_and(|name| files[mover].contains_key(&new.join(name)))
                    };
                    !entry.is_dir()
                        && path.parent() == Some(old)
                        && !sides.base.files.contains_key(*path)
                        && !has_followed()
                };
                for (path, _) in below(files[adder], old).filter(is_new) {
                    let detail = format!(
                        "{} has moved its directory to {}",
                        sides.names()[mover],
                        show_path(new)
                    );
                    self.refuse(path, None, Reason::Removed, detail);
                }
            }
        }
    }
}
