//! What kind of files a directory holds, as copying and merging must both see it.

use std::ffi::OsString;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use lensfs_tree::is_staged_name;
use lensfs_tree::{Area, CACHE_TAG, Tree};
use lensfs_workspace::failure::{InFile, Result};
use lensfs_workspace::source::Tracking;
use rustix::fs::{FileType, OFlags};

/// What makes a directory a virtual environment. They are of no use without its packages.
const OF_ENVIRONMENT: [&str; 3] = ["pyvenv.cfg", "lib64", CACHE_TAG];

#[derive(Clone, Copy, Default)]
pub struct WalkPlace {
    pub area: Area,
    has_tracked_files: bool,
}

/// An open directory.
pub struct OpenDirectory {
    pub handle: OwnedFd,
    pub entries: Vec<(OsString, FileType)>,
}

impl OpenDirectory {
    pub fn of(tree: &Tree, dir: &Path) -> Result<OpenDirectory> {
        let handle = tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY).in_file(dir)?;
        let is_own = |name: &OsString| {
            name != "." && name != ".." && !is_staged_name(name) && !tree.is_private_in(dir, name)
        };
        let entries = lensfs_tree::read_dir(handle.as_fd()).in_file(dir)?.into_iter();
        let entries = entries.filter(|it| is_own(&it.name)).map(|it| (it.name, it.kind)).collect();
        Ok(OpenDirectory { handle, entries })
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.entries.iter().any(|(name, _)| name == wanted)
    }

    /// One that git tracks is a test's fixture, and is merged as files.
    pub fn is_repository(&self, tracking: &Tracking, dir: &Path) -> bool {
        self.is_git_dir() && !tracking.tracks(dir, true)
    }

    pub fn is_git_dir(&self) -> bool {
        self.has("HEAD") && (self.has("commondir") || (self.has("objects") && self.has("refs")))
    }
}

impl WalkPlace {
    /// The place of what lies in `dir`, which itself lies in `self`.
    pub fn enter(
        self,
        (tree, tracking): (&Tree, &Tracking),
        dir: &Path,
        listing: &OpenDirectory,
    ) -> WalkPlace {
        let read_tag = || {
            let tag = tree.open(&dir.join(CACHE_TAG), OFlags::RDONLY | OFlags::NONBLOCK).ok()?;
            let mut start = Vec::new();
            std::fs::File::from(tag).take(64).read_to_end(&mut start).ok().map(|_| start)
        };
        let area = match dir.file_name() {
            Some(name) => self.area.enter(name, |name| listing.has(name), read_tag),
            None => Area::of_root(|name| listing.has(name)),
        };
        let may_track = self.has_tracked_files || !self.area.is_rebuildable();
        WalkPlace {
            area,
            has_tracked_files: area.is_rebuildable() && may_track && tracking.tracks(dir, true),
        }
    }

    /// Whether all files in it and below it are rebuildable, but for checkouts of their own.
    pub fn is_all_rebuildable(self) -> bool {
        self.area.is_rebuildable() && !self.has_tracked_files
    }

    pub fn is_rebuildable(self, tracking: &Tracking, file: &Path) -> bool {
        match self.area {
            Area::Environment => {
                let is_own_ignore = file.ends_with(".gitignore") && file.iter().count() > 1;
                (is_own_ignore || OF_ENVIRONMENT.iter().any(|name| file.ends_with(name)))
                    && !tracking.tracks(file, false)
            }
            area => {
                area.is_rebuildable() && !(self.has_tracked_files && tracking.tracks(file, false))
            }
        }
    }
}
