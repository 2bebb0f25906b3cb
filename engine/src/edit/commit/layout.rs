//! What a commit will have to do, and whether it can. Changes nothing, so dry runs do it too.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lensfs_tree::{Tree, fd_path, read_dir};
use rustix::fs::{Access, AtFlags, CWD, OFlags};

use super::files::Files;
use crate::edit::change::Change;
use crate::edit::record::{FileRecord, Header, StoredPath};
use crate::failure::{InFile, Result, fail};
use crate::name::{Parts, Specs};
use crate::scan::show_path;
use crate::source::{STAGING_PREFIX, kind_of};

const LONGEST_NAME: usize = 255;

struct Layout<'a> {
    files: Files<'a>,
    specs: Specs,
    leaving: BTreeSet<&'a Path>,
    made: BTreeSet<PathBuf>,
    cleared: BTreeMap<PathBuf, u32>,
}

/// The parts of a record's header that say how its changes are made.
pub fn lay_out(tree: &Tree, specs: Specs, changes: &[Change]) -> Result<Header> {
    let leaving = changes.iter().filter_map(Change::leaves).map(|old| &*old.path).collect();
    let mut layout = Layout {
        files: Files(tree),
        specs,
        leaving,
        made: BTreeSet::new(),
        cleared: BTreeMap::new(),
    };
    let mut homes = BTreeMap::new();
    for new in changes.iter().filter_map(Change::arrives) {
        if homes.insert(&*new.path, layout.make_room(&new.path).in_file(&new.path)?).is_some() {
            fail!(INVAL, "{}: two files would have this path", show_path(&new.path));
        }
    }
    if let Some(both) = layout.made.iter().find(|dir| homes.contains_key(dir.as_path())) {
        fail!(INVAL, "{}: it would be both a file and a directory", show_path(both));
    }
    check_hard_links(changes)?;
    let entry = |change: &Change| {
        let staging_dir = match &change.before {
            Some(old) => old
                .path
                .ancestors()
                .skip(1)
                .find(|dir| !layout.cleared.contains_key(*dir))
                .unwrap_or(Path::new("")),
            None => homes[change.path()],
        };
        let in_place = change.rewrites().is_some_and(|(old, _)| {
            !old.metadata.is_link()
                && (old.metadata.has_other_names || is_anothers(tree, &old.path))
        });
        if let Some((old, _)) = change.rewrites().filter(|(old, _)| !old.metadata.is_link()) {
            require_writable(tree, &old.path)?;
        }
        let used = [
            (!in_place || change.leaves().is_some()).then_some(staging_dir),
            homes.get(change.path()).copied(),
        ];
        used.into_iter().flatten().try_for_each(|dir| require_writable(tree, dir))?;
        Ok(FileRecord::new(change, staging_dir.into(), in_place))
    };
    Ok(Header {
        files: changes.iter().map(entry).collect::<Result<_>>()?,
        made_dirs: layout.made.into_iter().map(StoredPath).collect(),
        cleared_dirs: layout
            .cleared
            .into_iter()
            .rev()
            .map(|(dir, mode)| (StoredPath(dir), mode))
            .collect(),
        ..Header::default()
    })
}

impl Layout<'_> {
    /// Gives the innermost directory above `path` that exists.
    fn make_room<'p>(&mut self, path: &'p Path) -> Result<&'p Path> {
        for above in path.ancestors() {
            let name = above.file_name().unwrap_or_default();
            if name.len() > LONGEST_NAME {
                fail!(NAMETOOLONG, "a name cannot be longer than {LONGEST_NAME} bytes");
            }
            match self.files.stat(above)? {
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
                    || name.as_bytes().starts_with(STAGING_PREFIX.as_bytes()) =>
                {
                    fail!(INVAL, "that is the name of a view, or of lensfs's own")
                }
                None => {}
            }
            self.made.extend((above != path).then(|| above.to_owned()));
        }
        fail!(ISDIR, "it is a directory")
    }

    /// Whether files leave the directory, and all that are in it do.
    fn is_emptied(&mut self, dir: &Path, mode: u32) -> Result<bool> {
        if !self.leaving.range(dir..).next().is_some_and(|path| path.starts_with(dir)) {
            return Ok(false);
        }
        let entries =
            read_dir(self.files.0.open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?.as_fd())?;
        for path in entries
            .iter()
            .filter(|entry| entry.name != "." && entry.name != "..")
            .map(|entry| dir.join(&entry.name))
        {
            let stat = self.files.0.lstat(&path)?;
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
