//! From a merge's outcomes to the actions of a transaction.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use lensfs_history::{Action, Attributes, Body, Existing, Hash, NewFile, read_xattrs};
use lensfs_tree::{Stamp, Tree};
use lensfs_workspace::failure::{InFile, Result};
use rustix::fs::OFlags;

use super::{FileOutcome, Merge, MergedContent, Sides};
use crate::base::KEPT_BYTES;
use crate::place::OpenDirectory;
use crate::snapshot::{hash_of, raced};

/// A file as it is now, which must have these bytes at the commit.
pub fn existing(tree: &Tree, path: &Path, hash: Option<Hash>) -> Result<Existing> {
    let file = tree.open(path, OFlags::PATH).map_err(|_| raced().in_file(path))?;
    let (stat, xattrs) = (rustix::fs::fstat(&file)?, read_xattrs(file.as_fd()).unwrap_or_default());
    let attributes = Attributes {
        mode: stat.st_mode,
        owner: Some((stat.st_uid, stat.st_gid)),
        xattrs,
        modified_ns: None,
    };
    Ok(Existing { path: path.into(), attributes, hash, stamp: Some(Stamp::of(&stat)) })
}

impl Merge {
    pub fn actions(&self, sides: Sides<'_>) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        for outcome in &self.outcomes {
            add_file(sides, outcome, &mut actions).in_file(outcome.path())?;
        }
        add_directories(sides, &mut actions).map(|()| actions)
    }
}

fn add_file(
    sides: Sides<'_>,
    FileOutcome { old_path, new }: &FileOutcome,
    actions: &mut Vec<Action>,
) -> Result<()> {
    let own = |path: &PathBuf| {
        existing(&sides.into.tree, path, sides.into.files.get(path).map(|it| it.hash))
    };
    let old = old_path.as_ref().map(own).transpose()?;
    let Some((path, mode, content)) = new else {
        actions.extend(old.map(Action::Remove));
        return Ok(());
    };
    let body = match content {
        MergedContent::Own => None,
        MergedContent::Merged(document) => Some(Body::of(document.bytes.clone())),
        MergedContent::Marked(bytes, _) => Some(Body::of(bytes.to_vec())),
        MergedContent::Theirs(path) => {
            Some(match sides.from.files.get(path).filter(|it| it.size > KEPT_BYTES) {
                Some(large) => {
                    let file = sides.from.open(path)?;
                    let body = Body::of_file(file.try_clone()?)?;
                    let is_as_seen =
                        body.size() == large.size && hash_of(&file, large.size, 0)?.0 == large.hash;
                    is_as_seen.then_some(body).ok_or_else(raced)?
                }
                None => Body::of(sides.from.read(path)?),
            })
        }
    };
    match old {
        Some(old) if (old.attributes.mode ^ mode) & libc::S_IFMT == 0 => {
            let attributes = Attributes { mode: *mode, ..old.attributes.clone() };
            let is_updated = body.is_some() || attributes != old.attributes;
            actions.extend(is_updated.then(|| Action::Update {
                file: old.clone(),
                body,
                attributes,
            }));
            actions.extend((old.path != *path).then(|| Action::Move(old, path.clone())));
        }
        old => {
            let theirs = if let MergedContent::Theirs(path) = content { path } else { path };
            let attributes =
                Attributes { mode: *mode, ..existing(&sides.from.tree, theirs, None)?.attributes };
            actions.extend(old.map(Action::Remove));
            actions.push(Action::Create(
                vec![path.clone()],
                NewFile { attributes, body: body.unwrap_or_default(), device: None },
            ));
        }
    }
    Ok(())
}

/// Makes the directories that new files need, and follows the other side's empty ones and modes.
fn add_directories(
    Sides { base, from, into, .. }: Sides<'_>,
    actions: &mut Vec<Action>,
) -> Result<()> {
    let is_dir = |path: &Path| {
        into.tree.lstat(path).is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFDIR)
    };
    let mut leaving: BTreeSet<PathBuf> =
        actions.iter().filter_map(Action::leaves).map(Path::to_owned).collect();
    let arrivals: Vec<PathBuf> = actions.iter().flat_map(Action::arrives).cloned().collect();
    let is_free = |path: &Path| {
        path.ancestors()
            .all(|it| into.tree.lstat(it).is_err() || is_dir(it) || leaving.contains(it))
    };
    let empty = from.files.iter().filter(|(path, entry)| {
        entry.is_dir()
            && entry.size == 0
            && base.files.get(*path).is_none_or(|old| !old.is_dir())
            && is_free(path)
    });
    let needed: BTreeSet<PathBuf> = (arrivals.iter().filter_map(|path| path.parent()))
        .chain(empty.map(|(path, _)| &**path))
        .flat_map(Path::ancestors)
        .map(Path::to_owned)
        .collect();
    for dir in needed.iter().filter(|dir| !is_dir(dir)) {
        let like = existing(&from.tree, dir, None).ok().filter(|it| it.attributes.kind().is_dir());
        let plain = Attributes { mode: libc::S_IFDIR | 0o777, ..Attributes::default() };
        actions.push(Action::Create(
            vec![dir.clone()],
            NewFile { attributes: like.map_or(plain, |it| it.attributes), ..NewFile::default() },
        ));
    }
    let is_in_the_way = |dir: &Path| arrivals.iter().any(|file| dir.starts_with(file));
    // One that still holds something, such as a cache, stays.
    let is_emptied = |dir: &Path, leaving: &BTreeSet<PathBuf>| -> Result<bool> {
        Ok(OpenDirectory::of(&into.tree, dir)?
            .entries
            .iter()
            .all(|(name, _)| leaving.contains(&dir.join(name))))
    };
    for (dir, own) in into.files.iter().rev().filter(|(_, entry)| entry.is_dir()) {
        let old = base.files.get(dir).filter(|old| old.is_dir());
        let is_unwanted = match old {
            Some(_) => !needed.contains(dir),
            None => own.size == 0 && is_in_the_way(dir),
        };
        match from.files.get(dir).filter(|it| it.is_dir()) {
            Some(theirs)
                if old.is_some_and(|old| old.mode == own.mode) && theirs.mode != own.mode =>
            {
                let file = existing(&into.tree, dir, None)?;
                let attributes = Attributes { mode: theirs.mode, ..file.attributes.clone() };
                let open = Attributes { mode: theirs.mode | 0o700, ..attributes.clone() };
                actions.extend((open != attributes).then(|| Action::Seal(dir.clone(), attributes)));
                actions.push(Action::Update { file, body: None, attributes: open });
            }
            None if is_unwanted && is_emptied(dir, &leaving)? => {
                actions.push(Action::Remove(existing(&into.tree, dir, None)?));
                leaving.insert(dir.clone());
            }
            _ => {}
        }
    }
    Ok(())
}
