//! Following a user's path without ever leaving the workspace.

use std::path::{Path, PathBuf};

use lensfs_tree::{PathPart, PathWalk};
use rustix::io::Errno;

use super::Workspace;
use crate::failure::{Failure, InFile, Result, fail};
use lensfs_text::scan::show_path;

impl Workspace {
    /// The path from the root with no `..` and no symbolic link, except at its end if not
    /// `follow_last`. It need not exist.
    pub fn resolve(&self, path: &Path, follow_last: bool) -> Result<PathBuf> {
        let mut resolved = PathBuf::new();
        let mut walk = PathWalk::new(self.made_relative(path, path)?);
        while let Some(part) = walk.next() {
            match part {
                PathPart::Name(name) => resolved.push(name),
                PathPart::Parent if resolved.pop() => continue,
                PathPart::Parent | PathPart::Root => return outside(path),
            }
            if walk.is_at_end() && !follow_last {
                break;
            }
            match self.source.link_target(&resolved) {
                Ok(target) => {
                    walk.follow_link(self.made_relative(&target, path)?).in_file(path)?;
                    resolved.pop();
                    if target.is_absolute() {
                        resolved.clear();
                    }
                }
                Err(failure)
                    if matches!(failure.errno(), Errno::INVAL | Errno::NOENT | Errno::NOTDIR) => {}
                Err(failure) => return Err(failure.in_file(path)),
            }
        }
        Ok(resolved)
    }

    /// An absolute path becomes one from the root. A failure names the path that was `asked` for.
    fn made_relative<'p>(&self, path: &'p Path, asked: &Path) -> Result<&'p Path> {
        if path.as_os_str().as_encoded_bytes().contains(&0) {
            return Err(Failure::invalid("a path cannot hold a NUL").in_file(asked));
        }
        if path.is_relative() {
            return Ok(path);
        }
        let inside = self.aliases.iter().find_map(|root| path.strip_prefix(root).ok());
        inside.map_or_else(|| outside(asked), Ok)
    }
}

fn outside<T>(path: &Path) -> Result<T> {
    fail!(ACCESS, "{} leads outside the workspace; paths start at its root", show_path(path))
}
