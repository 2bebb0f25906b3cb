//! Which paths are virtual, given the files that exist.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use rustix::io::Errno;

use super::{MARKER, Parts, Specs, ViewName};
use crate::failure::{InFile, Result, fail};
use crate::source::Workspace;
use lensfs_text::scan::show_path;

/// What a name in a real directory stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Real,
    /// A view, which wins over a real file of that name.
    View,
    /// Real if it exists, but too much like a view to be created.
    Lookalike,
}

/// The names of one workspace: its files, and their views.
#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    pub workspace: &'a Workspace,
    pub specs: Specs,
}

/// A path, cut at its first virtual name.
pub struct Split<'p> {
    pub dir: &'p Path,
    pub name: &'p OsStr,
    /// All after that name's `/`.
    pub argument: Option<&'p [u8]>,
}

impl Namespace<'_> {
    /// What the last name of a path is, in a real directory.
    pub fn claim(self, path: &Path) -> Claim {
        let Some(parts) = path.file_name().and_then(|name| Parts::of(name, self.specs)) else {
            return Claim::Real;
        };
        let has_subject =
            || parts.file.is_empty() || self.workspace.is_file(&path.with_file_name(parts.file));
        let is_word = parts.view.iter().all(u8::is_ascii_alphabetic);
        if parts.is_view() {
            if has_subject() {
                Claim::View
            } else if parts.is_menu() {
                Claim::Real
            } else {
                Claim::Lookalike
            }
        } else if parts.resembles().is_some()
            || parts.extends_writable()
            || (is_word && has_subject())
        {
            Claim::Lookalike
        } else {
            Claim::Real
        }
    }

    /// Whether a view hides the real file at this path, or a directory above it.
    pub fn is_shadowed(self, path: &Path) -> bool {
        path.as_os_str().as_bytes().contains_str(MARKER)
            && path.ancestors().any(|path| self.claim(path) == Claim::View)
    }

    pub fn split(self, path: &Path) -> Option<Split<'_>> {
        let (bytes, as_path) =
            (path.as_os_str().as_bytes(), |bytes| Path::new(OsStr::from_bytes(bytes)));
        let mut start = 0;
        for name in bytes.split_str("/") {
            let end = start + name.len();
            let is_virtual = name.contains_str(MARKER) && {
                let here = self
                    .workspace
                    .resolve(as_path(&bytes[..end]), false)
                    .unwrap_or_else(|_| as_path(name).into());
                match self.claim(&here) {
                    Claim::Lookalike => self.workspace.source.stat(&here).is_err(),
                    claim => claim == Claim::View,
                }
            };
            if is_virtual {
                let argument = bytes.get(end + 1..).filter(|rest| !rest.is_empty());
                return Some(Split {
                    dir: as_path(&bytes[..start]),
                    name: OsStr::from_bytes(name),
                    argument,
                });
            }
            start = end + 1;
        }
        None
    }

    /// `None` for a real path.
    pub fn name(self, path: &Path) -> Result<Option<ViewName>> {
        let Some(Split { dir, name, argument }) = self.split(path) else { return Ok(None) };
        let Some(parts) = Parts::of(name, self.specs) else { return Ok(None) };
        let (dir, source) = (self.workspace.resolve(dir, true)?, &self.workspace.source);
        let subject = dir.join(parts.file);
        if parts.file.is_empty() {
            if !source.stat(&dir).in_file(&dir)?.kind.is_dir() {
                return Err(Errno::NOTDIR).in_file(&dir);
            }
        } else if !self.workspace.is_file(&subject) {
            let shown = show_path(&subject);
            if source.stat(&subject).is_ok_and(|info| info.kind.is_dir()) {
                fail!(NOENT, "{shown} is a directory; its views are inside it, as in {shown}/.@ls");
            }
            fail!(
                NOENT,
                r#"there is no file {shown}; .@find/NAME looks for one, and "op":"create" in .@edit makes one"#
            );
        }
        ViewName::parse(&dir, &parts, argument).map(Some)
    }
}
