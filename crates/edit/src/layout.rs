//! From an edit's changes to the actions of a transaction, and whether those can be made. It
//! changes nothing, so dry runs do it too.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_history::{Action, Attributes, Body, Existing, Hash, NewFile};
use lensfs_tree::{Tree, fd_path, read_dir};
use rustix::fs::{Access, AtFlags, CWD, OFlags, Stat};
use rustix::io::Errno;

use super::change::{Change, Version};
use lensfs_text::scan::show_path;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Failure, InFile, Result, fail};
use lensfs_workspace::name::{Parts, Specs};
use lensfs_workspace::source::kind_of;

const LONGEST_NAME: usize = 255;

struct Layout<'a> {
    tree: &'a Tree,
    specs: Specs,
    leaving: BTreeSet<&'a Path>,
    made: BTreeSet<PathBuf>,
    /// The directories that go, with their modes.
    cleared: BTreeMap<PathBuf, u32>,
}

struct BytesOf(Arc<Document>);

impl AsRef<[u8]> for BytesOf {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

/// Also gives the directories that are made, outermost first. Those in `prune` go if they are left empty.
pub fn lay_out(
    tree: &Tree,
    specs: Specs,
    changes: &[Change],
    prune: &[PathBuf],
) -> Result<(Vec<Action>, Vec<PathBuf>)> {
    let leaving = changes.iter().filter_map(Change::leaves).map(|old| &*old.path).collect();
    let mut layout =
        Layout { tree, specs, leaving, made: BTreeSet::new(), cleared: BTreeMap::new() };
    let mut homes = BTreeMap::new();
    for new in changes.iter().filter_map(Change::arrives) {
        if homes.insert(&*new.path, layout.make_room(&new.path).in_file(&new.path)?).is_some() {
            return Err(Failure::invalid("two files would have this path").in_file(&new.path));
        }
    }
    if let Some(both) = layout.made.iter().find(|dir| homes.contains_key(dir.as_path())) {
        return Err(Failure::invalid("it would be both a file and a directory").in_file(both));
    }
    check_hard_links(changes)?;
    let mut written: BTreeSet<&Path> = homes.values().copied().collect();
    for (change, old) in changes.iter().filter_map(|change| Some((change, change.before.as_ref()?)))
    {
        let is_rewritten = change.rewrites().is_some() && !old.metadata.is_link();
        let stays = is_rewritten && (old.metadata.has_other_names || is_anothers(tree, &old.path));
        if is_rewritten {
            require_writable(tree, &old.path)?;
        }
        written.extend(old.path.parent().filter(|_| !stays || change.leaves().is_some()));
    }
    written.into_iter().try_for_each(|dir| require_writable(tree, dir))?;
    layout.prune(prune, &homes.into_keys().collect())?;

    let dir = |mode| Attributes { mode, ..Attributes::default() };
    let made = |path: &PathBuf| {
        Action::Create(
            vec![path.clone()],
            NewFile { attributes: dir(libc::S_IFDIR | 0o777), ..NewFile::default() },
        )
    };
    let cleared = |(path, mode)| {
        Action::Remove(Existing { path, attributes: dir(mode), hash: None, stamp: None })
    };
    let dirs = layout.made.iter().map(made).chain(layout.cleared.into_iter().map(cleared));
    Ok((changes.iter().flat_map(actions).chain(dirs).collect(), layout.made.into_iter().collect()))
}

fn actions(change: &Change) -> Vec<Action> {
    let body = |new: &Version| Body::of(BytesOf(new.document.clone()));
    let existing = |old: &Version| Existing {
        path: old.path.clone(),
        attributes: old.metadata.attributes(),
        hash: Some(Hash::of(old.bytes())),
        stamp: None,
    };
    match (&change.before, &change.after) {
        (None, None) => Vec::new(),
        (Some(old), None) => vec![Action::Remove(existing(old))],
        (None, Some(new)) => {
            let file =
                NewFile { attributes: new.metadata.attributes(), body: body(new), device: None };
            vec![Action::Create(vec![new.path.clone()], file)]
        }
        (Some(old), Some(new)) => {
            let is_updated = change.rewrites().is_some() || old.metadata.mode != new.metadata.mode;
            let attributes = Attributes { mode: new.metadata.mode, ..old.metadata.attributes() };
            let update = is_updated.then(|| Action::Update {
                file: existing(old),
                body: change.rewrites().map(|_| body(new)),
                attributes,
            });
            update
                .into_iter()
                .chain(change.leaves().map(|_| Action::Move(existing(old), new.path.clone())))
                .collect()
        }
    }
}

impl Layout<'_> {
    /// Gives the innermost directory above `path` that exists.
    fn make_room<'p>(&mut self, path: &'p Path) -> Result<&'p Path> {
        for above in path.ancestors() {
            let name = above.file_name().unwrap_or_default();
            if name.len() > LONGEST_NAME {
                fail!(NAMETOOLONG, "a name cannot be longer than {LONGEST_NAME} bytes");
            }
            match self.stat(above)? {
                Some(stat) if above != path && kind_of(&stat).is_dir() => return Ok(above),
                Some(_) if self.leaving.contains(above) => {}
                Some(_) if above != path => {
                    fail!(NOTDIR, "{} is not a directory", show_path(above))
                }
                Some(stat) if kind_of(&stat).is_dir() && self.is_emptied(path, stat.st_mode)? => {}
                Some(_) => {
                    fail!(EXIST, "it exists already; remove it in the same request, or use replace")
                }
                None if Parts::of(name, self.specs).is_some_and(|parts| parts.is_view())
                    || lensfs_tree::is_staged_name(name) =>
                {
                    fail!(INVAL, "that is the name of a view, or of lensfs's own")
                }
                None => {}
            }
            self.made.extend((above != path).then(|| above.to_owned()));
        }
        fail!(ISDIR, "it is a directory")
    }

    fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        match self.tree.lstat(path) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    /// `dirs` are innermost first.
    fn prune(&mut self, dirs: &[PathBuf], arriving: &BTreeSet<&Path>) -> Result<()> {
        for dir in dirs {
            let is_needed =
                arriving.range(&**dir..).next().is_some_and(|path| path.starts_with(dir));
            let goes = |(name, _): &(std::ffi::OsString, _)| {
                self.leaving.contains(&*dir.join(name))
                    || self.cleared.contains_key(&dir.join(name))
            };
            let is_empty = lensfs_workspace::source::Source::list(self.tree, dir)
                .is_ok_and(|names| !names.is_empty() && names.iter().all(goes));
            if is_empty
                && !is_needed
                && dir.parent().is_some_and(|parent| require_writable(self.tree, parent).is_ok())
            {
                self.cleared.insert(dir.clone(), self.tree.lstat(dir)?.st_mode);
            }
        }
        Ok(())
    }

    /// Whether files leave the directory, and all that are in it do.
    fn is_emptied(&mut self, dir: &Path, mode: u32) -> Result<bool> {
        if !self.leaving.range(dir..).next().is_some_and(|path| path.starts_with(dir)) {
            return Ok(false);
        }
        let entries = read_dir(self.tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?.as_fd())?;
        for path in entries
            .iter()
            .filter(|entry| entry.name != "." && entry.name != "..")
            .map(|entry| dir.join(&entry.name))
        {
            let stat = self.tree.lstat(&path)?;
            if !(self.leaving.contains(&*path)
                || kind_of(&stat).is_dir() && self.is_emptied(&path, stat.st_mode)?)
            {
                return Ok(false);
            }
        }
        self.cleared.insert(dir.into(), mode);
        Ok(true)
    }
}

/// Only an owner, or root, may open with `O_NOATIME`. In a user namespace, ids cannot tell.
fn is_anothers(tree: &Tree, path: &Path) -> bool {
    matches!(
        tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOATIME),
        Err(rustix::io::Errno::PERM)
    )
}

fn require_writable(tree: &Tree, path: &Path) -> Result<()> {
    let check =
        |file| rustix::fs::accessat(CWD, fd_path(&file), Access::WRITE_OK, AtFlags::EACCESS);
    tree.open(path, OFlags::PATH)
        .and_then(check)
        .in_file(path)
        .map_err(|failure| failure.within("cannot write"))
}

fn check_hard_links(changes: &[Change]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for (old, new) in
        changes.iter().filter_map(Change::rewrites).filter(|(old, _)| old.metadata.has_other_names)
    {
        let twin = seen.insert((old.metadata.device, old.metadata.inode), new);
        if let Some(twin) = twin.filter(|twin| twin.document.hash != new.document.hash) {
            fail!(
                INVAL,
                "{} and {} are hard links to one file; put its changes under one name",
                show_path(&twin.path),
                show_path(&old.path)
            );
        }
    }
    Ok(())
}
