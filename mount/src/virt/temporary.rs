//! Saving by rename: a temporary file beside a view, moved over it.

use std::ffi::OsStr;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::Virtual;
use super::reading::entry;
use super::table::{NodeState, VirtualNode};
use crate::attributes::LookupReply;
use crate::views::{Call, ViewCost, ViewKind, WriteMode};

impl Virtual {
    pub fn create_temporary(
        &self,
        parent: u64,
        name: &OsStr,
        flags: OFlags,
        call: &Call,
    ) -> Result<LookupReply> {
        let path = self.path(parent)?.join(name);
        self.views.admit_temporary(&path, call, flags.contains(OFlags::EXCL))?;
        let state =
            NodeState { temporary: Some(self.buffers.holding(Vec::new())), ..NodeState::default() };
        Ok(self.enter(
            parent,
            name,
            ViewKind::File { writable: true, cost: ViewCost::Instant, permissions: 0o644 },
            state,
        ))
    }

    pub fn lookup_temporary(&self, parent: u64, name: &OsStr) -> Option<LookupReply> {
        let node = self.temporary(parent, name)?;
        self.table.lock().count_lookup(node.id);
        let mut entry = entry(&node);
        entry.attributes.attr.size = node.state.lock().temporary.as_ref()?.len() as u64;
        Some(entry)
    }

    pub fn is_temporary(&self, id: u64) -> bool {
        self.node(id).is_ok_and(|node| node.state.lock().temporary.is_some())
    }

    /// Whether a virtual directory holds no temporary file.
    pub(super) fn has_no_temporaries(&self, dir: u64) -> bool {
        !self.table.lock().has_lasting_child(dir)
    }

    /// False if there is no temporary file of that name.
    pub fn remove_temporary(&self, parent: u64, name: &OsStr) -> bool {
        self.temporary(parent, name).map(|node| self.table.lock().end_name(&node)).is_some()
    }

    /// Applies a temporary or real file as a write to a view, and removes it if that succeeds.
    pub fn rename_over(&self, from: (u64, &OsStr), to: (u64, &OsStr), call: &Call) -> Result<()> {
        let limit = self.views.max_request();
        let temporary = self.temporary(from.0, from.1);
        let (data, overflow) = match &temporary {
            Some(node) => {
                let state = node.state.lock();
                let buffer = state.temporary.as_ref().ok_or(Errno::STALE)?;
                (buffer.to_vec(), buffer.overflow)
            }
            None => {
                let data = self.real.read_whole(from.0, from.1, limit + 1, call.pid)?;
                let overflow = (data.len() > limit).then_some(Errno::FBIG);
                (data, overflow)
            }
        };
        let mut draft = self.views.write(&self.path(to.0)?.join(to.1), call, WriteMode::Rename)?;
        if let Some(cause) = overflow {
            draft.dropped(cause);
            return Err(cause);
        }
        // At `ESTALE` the kernel tries again by itself, and the writer has seen nothing in between.
        let set_stale = |now| {
            temporary
                .as_ref()
                .is_some_and(|node| std::mem::replace(&mut node.state.lock().was_stale, now))
        };
        if set_stale(false) {
            return Err(Errno::STALE);
        }
        let applied = draft.commit(&data, call).inspect_err(|errno| {
            set_stale(*errno == Errno::STALE);
        })?;
        // The rename holds its directories' locks, so waiting for an invalidation in a real one
        // would deadlock.
        self.publish(applied, super::is_virtual(from.0) && super::is_virtual(to.0));
        match temporary {
            Some(node) => self.table.lock().end_name(&node),
            // The edit has landed, so the rename has succeeded whatever becomes of the file.
            None => self.real.consume(from.0, from.1, call.pid).unwrap_or_else(|errno| {
                tracing::warn!("cannot remove a file that was renamed over a view: {errno}");
            }),
        }
        Ok(())
    }

    pub(crate) fn has_temporary(&self, parent: u64, name: &OsStr) -> bool {
        self.temporary(parent, name).is_some()
    }

    fn temporary(&self, parent: u64, name: &OsStr) -> Option<Arc<VirtualNode>> {
        self.table.lock().lasting(parent, name).filter(|node| !node.kind.is_directory())
    }
}
