//! Following a user's path without ever leaving the workspace.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use lensfs_tree::MOST_LINKS;
use rustix::io::Errno;

use super::Workspace;
use crate::failure::{InFile, Result, fail};
use lensfs_text::scan::show_path;

impl Workspace {
    /// The path from the root with no `..` and no symbolic link, except at its end if not
    /// `follow_last`. It need not exist.
    pub fn resolve(&self, path: &Path, follow_last: bool) -> Result<PathBuf> {
        let (mut resolved, mut pending, mut links) = (PathBuf::new(), Vec::new(), 0);
        self.push_parts(path, path, &mut resolved, &mut pending)?;
        while let Some(part) = pending.pop() {
            if part == ".." {
                if !resolved.pop() {
                    return outside(path);
                }
                continue;
            }
            resolved.push(part);
            if pending.is_empty() && !follow_last {
                break;
            }
            match self.source.link_target(&resolved) {
                Ok(_) if links == MOST_LINKS => return Err(Errno::LOOP).in_file(path),
                Ok(target) => {
                    links += 1;
                    resolved.pop();
                    self.push_parts(&target, path, &mut resolved, &mut pending)?;
                }
                Err(failure)
                    if matches!(failure.errno, Errno::INVAL | Errno::NOENT | Errno::NOTDIR) => {}
                Err(failure) => return Err(failure.in_file(path)),
            }
        }
        Ok(resolved)
    }

    fn push_parts(
        &self,
        mut parts: &Path,
        asked: &Path,
        resolved: &mut PathBuf,
        pending: &mut Vec<OsString>,
    ) -> Result<()> {
        if parts.as_os_str().as_encoded_bytes().contains(&0) {
            fail!(INVAL, "{}: a path cannot hold a NUL", show_path(asked));
        }
        if parts.is_absolute() {
            let Some(inside) = self.aliases.iter().find_map(|root| parts.strip_prefix(root).ok())
            else {
                return outside(asked);
            };
            parts = inside;
            resolved.clear();
        }
        let named = parts.components().rev().filter(|part| *part != Component::CurDir);
        pending.extend(named.map(|part| part.as_os_str().to_owned()));
        Ok(())
    }
}

fn outside<T>(path: &Path) -> Result<T> {
    fail!(ACCESS, "{} leads outside the workspace; paths start at its root", show_path(path))
}
