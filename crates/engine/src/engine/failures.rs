//! Keeping failures for `.@error`, and telling them from what editors try on the side.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use rustix::io::Errno;

use super::Engine;
use crate::callers::LastError;
use crate::views::SPECS;
use lensfs_text::scan::show_path;
use lensfs_workspace::budget::Request;
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::name::{MARKER, Parts, Split, Target};

impl Engine {
    /// Keeps a failure for `.@error`, and gives it as it may be shown. One that comes of the
    /// request's cancellation is not kept: whoever cancelled it has moved on.
    pub fn note_failure(&self, path: &Path, request: &Request<'_>, failure: Failure) -> Failure {
        // A view's name holds its file's, which needs no second mention.
        let asked = show_path(path);
        let is_named = |file: &Path| asked.starts_with(&format!("{}.@", show_path(file)));
        let failure = self.state.redactor.failure(failure.without_file(is_named));
        let failure = failure.within(self.state.redactor.text(asked));
        tracing::debug!("failed: {failure}");
        if !(request.is_cancelled)() {
            self.state.callers.update(&(request.caller)(), |caller| {
                caller.error = Some(LastError::from(&failure))
            });
        }
        failure
    }

    /// Allows or refuses a new virtual name as a temporary file, to be renamed over a view.
    pub fn admit_temporary(
        &self,
        path: &Path,
        exclusive: bool,
        request: &Request<'_>,
    ) -> Result<()> {
        if !((exclusive || holds_tmp(path)) && self.is_beside_writable(path)) {
            let failure = self.node(path, request).err().unwrap_or(Errno::EXIST.into());
            return Err(self.note_failure(path, request, failure));
        }
        // The lookup that came before was no failure after all.
        self.state.callers.update(&(request.caller)(), |caller| {
            if let Some((_, error)) =
                caller.before_lookup.take_if(|(looked_up, _)| looked_up == path)
            {
                caller.error = error;
            }
        });
        Ok(())
    }

    /// Refuses to remove, move or link a view, or to make anything else under such a name.
    pub fn refuse_change(&self, path: &Path, request: &Request<'_>) -> Failure {
        let refusal = r#"a view cannot be removed, moved, linked or cut; to take text out, write "op":"delete" to .@edit"#;
        let message = self
            .namespace()
            .name(path)
            .map_or_else(|failure| failure.to_string(), |_| refusal.into());
        self.note_failure(path, request, Failure::new(Errno::PERM, message))
    }

    pub(super) fn note_failed_lookup(
        &self,
        path: &Path,
        request: &Request<'_>,
        failure: Failure,
    ) -> Failure {
        if self.is_beside_writable(path) {
            if is_editors_own(path) {
                return Errno::NOENT.into();
            }
            if failure.errno() == Errno::NOENT {
                self.state.callers.update(&(request.caller)(), |caller| {
                    caller.before_lookup = Some((path.into(), caller.error.clone()));
                });
            }
        }
        self.note_failure(path, request, failure)
    }

    /// Whether a temporary file of this name would lie beside a writable view.
    fn is_beside_writable(&self, path: &Path) -> bool {
        match self.namespace().split(path) {
            Some(Split { dir, name, argument: Some(_) }) => {
                let target =
                    self.namespace().name(&dir.join(name)).ok().flatten().map(|name| name.target);
                matches!(target, Some(Target::Arguments(spec)) if spec.writable)
            }
            Some(Split { name, .. }) => {
                Parts::of(name, SPECS).is_some_and(|parts| parts.extends_writable())
            }
            None => false,
        }
    }
}

fn holds_tmp(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().contains_str(".tmp"))
}

/// Editors look for their temporary, swap and backup files, and have not failed by that.
fn is_editors_own(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    holds_tmp(path)
        || name.ends_with(b"~")
        || (name.starts_with(b".") && !name.contains_str(MARKER))
        || name.ends_with(b".swp")
}
