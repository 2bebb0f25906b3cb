//! Which paths are virtual, given the files that exist, and what lies under them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_mount::Claim;

use super::Engine;
use crate::failure::{InFile, Result, fail};
use crate::name::{MARKER, Name, Parts, Target, View, encode, views};
use crate::parallel::Budget;
use crate::scan::show_path;
use crate::workspace::{Scope, kind_of};

impl Engine {
    /// What the last name of a path is, in a real directory.
    pub fn claim(&self, path: &Path) -> Claim {
        let Some(parts) = path.file_name().and_then(Parts::of) else { return Claim::Real };
        let has_subject =
            || parts.file.is_empty() || self.workspace.is_file(&path.with_file_name(parts.file));
        let is_word = parts.view.iter().all(u8::is_ascii_alphabetic);
        if parts.spec().is_some() || parts.is_menu() {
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

    pub fn is_shadowed(&self, path: &Path) -> bool {
        self.claim(path) == Claim::View
    }

    /// The walked files that a view hides.
    pub fn shadowed(&self, budget: &Budget<'_>) -> Vec<Arc<Path>> {
        let mut files = self.finder.files(&Scope::default(), budget).files;
        files.retain(|path| {
            path.as_os_str().as_bytes().contains_str(MARKER)
                && path.ancestors().any(|path| self.is_shadowed(path))
        });
        files
    }

    /// Cuts a path at its first virtual name: the directory, that name, and all after its `/`.
    pub fn split<'p>(&self, path: &'p Path) -> Option<(&'p Path, &'p OsStr, Option<&'p [u8]>)> {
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
                    Claim::Lookalike => self.workspace.tree.lstat(&here).is_err(),
                    claim => claim == Claim::View,
                }
            };
            if is_virtual {
                return Some((
                    as_path(&bytes[..start]),
                    OsStr::from_bytes(name),
                    bytes.get(end + 1..).filter(|rest| !rest.is_empty()),
                ));
            }
            start = end + 1;
        }
        None
    }

    /// `None` for a real path.
    pub fn name(&self, path: &Path) -> Result<Option<Name>> {
        let Some((dir, name, argument)) = self.split(path) else { return Ok(None) };
        let Some(parts) = Parts::of(name) else { return Ok(None) };
        let dir = self.workspace.resolve(dir, true)?;
        let subject = dir.join(parts.file);
        if parts.file.is_empty() {
            self.workspace.tree.directory(&dir).in_file(&dir)?;
        }
        if !parts.file.is_empty() && !self.workspace.is_file(&subject) {
            if self.workspace.tree.lstat(&subject).is_ok_and(|stat| kind_of(&stat).is_dir()) {
                fail!(
                    NOENT,
                    "{0} is a directory; its views are inside it, as in {0}/.@ls",
                    show_path(&subject)
                );
            }
            fail!(
                NOENT,
                r#"there is no file {}; .@find/NAME looks for one, and "op":"create" in .@edit makes one"#,
                show_path(&subject)
            );
        }
        Name::parse(&dir, &parts, argument).map(Some)
    }

    /// The names in a virtual directory.
    pub fn entries(&self, name: &Name) -> Result<Vec<String>> {
        Ok(match &name.target {
            Target::Menu => views(name.of_file).map(|spec| spec.name.into()).collect(),
            Target::Arguments(spec) if spec.view == View::Symbol => {
                let (document, _) = self.workspace.document(&self.subject_file(name)?)?;
                let outline = document.language.map(|_| document.outline()).transpose()?;
                outline
                    .iter()
                    .flat_map(|outline| &outline.symbols)
                    .map(|symbol| self.masked(encode(&symbol.address)))
                    .collect()
            }
            _ => Vec::new(),
        })
    }

    pub fn subject_file(&self, name: &Name) -> Result<PathBuf> {
        self.workspace.resolve(&name.subject, true)
    }
}
