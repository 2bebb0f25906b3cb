//! Passing changes through the hook. Nothing else in `real` changes the source.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use rustix::io::{Errno, Result};

use super::Real;
use crate::hook::{Aspect, Change, Writer};

/// The hook is told no more of a file's hard links, or making many would cost their square.
const MOST_NAMES: usize = 8;

impl Real {
    pub(super) fn change<T>(
        &self,
        change: Change<'_>,
        writer: impl Into<Writer>,
        apply: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        tracing::debug!(?change);
        let (mut apply, mut value) = (Some(apply), None);
        self.hook.around(change, writer.into(), &mut || {
            apply.take().ok_or(Errno::IO)?().map(|done| value = Some(done))
        })?;
        value.ok_or(Errno::IO)
    }

    pub(super) fn change_node<T>(
        &self,
        aspect: Aspect,
        (id, fd): (u64, BorrowedFd<'_>),
        writer: impl Into<Writer>,
        apply: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.change(Change::Node { aspect, paths: &self.paths_of(id), fd }, writer, apply)
    }

    pub(super) fn paths_of(&self, id: u64) -> Vec<PathBuf> {
        let nodes = self.nodes.lock();
        (0..MOST_NAMES).map_while(|nth| nodes.path(id, nth)).collect()
    }
}
