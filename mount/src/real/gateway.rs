//! Asking the policy, and passing changes through the hook. Nothing else in `real` changes the
//! source.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::{Access, Denial, Policy};
use rustix::io::{Errno, Result};

use super::Real;
use super::locate::LocatedFile;
use crate::hook::{Aspect, PlainChange, Writer};

/// The hook is told no more of a file's hard links, or making many would cost their square.
const MOST_NAMES: usize = 8;

impl Real {
    pub(super) fn permit(
        &self,
        thread: u32,
        check: impl FnOnce(&Policy) -> std::result::Result<(), Denial>,
    ) -> Result<()> {
        let policy = self.tree.policy();
        if policy.is_empty() {
            return Ok(());
        }
        check(policy).map_err(|denial| {
            self.hook.denied(denial, thread);
            Errno::ACCESS
        })
    }

    /// As with permissions, a file is checked when it is opened, and not at each use.
    pub(super) fn permit_open(
        &self,
        id: u64,
        LocatedFile { path, stat, .. }: &LocatedFile,
        access: Access,
        thread: u32,
    ) -> Result<()> {
        self.permit(thread, |policy| match path.as_os_str().is_empty() {
            false => policy.check_file(path, stat, access),
            true => self.ways_in(id).iter().try_for_each(|it| policy.check_file(it, stat, access)),
        })
    }

    /// The paths by which a call may have come to a node, which it may have lost since.
    pub(super) fn ways_in(&self, id: u64) -> Vec<PathBuf> {
        let mut nodes = self.nodes.lock();
        let names = nodes.get(id).map(|node| node.ways_in()).unwrap_or_default();
        let path = |(parent, name): &(u64, Arc<OsStr>)| {
            nodes.path(*parent, 0).unwrap_or_default().join(&**name)
        };
        names.iter().map(path).collect()
    }

    pub(super) fn change<T>(
        &self,
        change: PlainChange<'_>,
        writer: impl Into<Writer>,
        mut apply: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        tracing::debug!(?change);
        let writer = writer.into();
        self.permit(writer.thread, |policy| match change {
            // These were checked where more is known: at the open, and with the new file's kind.
            PlainChange::Node { .. } | PlainChange::Create(..) | PlainChange::Link { .. } => Ok(()),
            PlainChange::Remove(name) => policy.check(name.path, Access::Change),
            PlainChange::Rename { from, to } => policy.check_move(from.path, to.path),
            PlainChange::Exchange(one, other) => policy
                .check_move(one.path, other.path)
                .and_then(|()| policy.check_move(other.path, one.path)),
        })?;
        let holds_private =
            |path: &Path| self.tree.private().iter().any(|private| private.starts_with(path));
        if matches!(change, PlainChange::Rename { .. } | PlainChange::Exchange(..))
            && change.paths().any(holds_private)
        {
            return Err(Errno::BUSY);
        }
        let mut value = None;
        self.hook.around(change, writer, &mut || {
            // The hook may have waited for another process's edit, which has swapped the file out.
            if writer.named.is_some_and(|id| !self.has_name(id)) {
                return Err(Errno::STALE);
            }
            apply().map(|done| value = Some(done))
        })?;
        value.ok_or(Errno::IO)
    }

    pub(super) fn change_node<T>(
        &self,
        aspect: Aspect,
        (id, fd): (u64, BorrowedFd<'_>),
        writer: impl Into<Writer>,
        apply: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        // A file is copied when it is opened for a change, which one that has lost its name cannot be.
        let is_forbidden = |how| how != lensfs_tree::Shared::Object || aspect == Aspect::Attributes;
        if !matches!(aspect, Aspect::Content { .. })
            && self.tree.shared(fd).is_some_and(is_forbidden)
        {
            return Err(Errno::BUSY);
        }
        self.change(PlainChange::Node { aspect, paths: &self.paths_of(id), fd }, writer, apply)
    }

    pub(super) fn paths_of(&self, id: u64) -> Vec<PathBuf> {
        let nodes = self.nodes.lock();
        (0..MOST_NAMES).filter_map(|nth| nodes.path(id, nth)).collect()
    }
}
