//! Following a path a name at a time, as the kernel does.

use std::ffi::OsString;
use std::path::{Component, Path};

use rustix::io::{Errno, Result};

/// The most symbolic links that one path may lead through, as in the kernel.
const MOST_LINKS: usize = 40;

/// The parts of a path that are still to be followed. The caller looks each one up in its own way,
/// and hands back the target of any that is a symbolic link.
#[derive(Default)]
pub struct PathWalk {
    /// The next is the last.
    pending: Vec<PathPart>,
    links: usize,
}

pub enum PathPart {
    Root,
    Parent,
    Name(OsString),
}

impl PathWalk {
    pub fn new(path: &Path) -> PathWalk {
        let mut walk = PathWalk::default();
        walk.prepend(path);
        walk
    }

    /// Goes on with a link's target. That starts from the directory that holds the link.
    pub fn follow_link(&mut self, target: &Path) -> Result<()> {
        if self.links == MOST_LINKS {
            return Err(Errno::LOOP);
        }
        self.links += 1;
        self.prepend(target);
        Ok(())
    }

    pub fn is_at_end(&self) -> bool {
        self.pending.is_empty()
    }

    pub(crate) fn prepend(&mut self, path: &Path) {
        self.pending.extend(path.components().rev().filter_map(|part| match part {
            Component::RootDir => Some(PathPart::Root),
            Component::ParentDir => Some(PathPart::Parent),
            Component::Normal(name) => Some(PathPart::Name(name.into())),
            Component::CurDir | Component::Prefix(_) => None,
        }));
    }
}

impl Iterator for PathWalk {
    type Item = PathPart;

    fn next(&mut self) -> Option<PathPart> {
        self.pending.pop()
    }
}
