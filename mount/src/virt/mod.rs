//! Virtual files.
//!
//! Every lookup of a view makes a new node, so each open has an inode, a size and pages of its
//! own. A lookup holds its directory's lock and so renders nothing. The kernel then asks for
//! attributes to check permissions, with no lock held, and that takes the snapshot.

mod buffer;
mod closing;
mod reading;
mod table;
mod temporary;
mod writing;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use crate::event_relay::{EventRelay, ReplayedEvent};
use crate::kernel_cache::KernelCache;
use crate::real::Real;
use crate::views::{Views, WriteOutcome};
use buffer::Buffers;
use table::{Table, VirtualNode};

pub use writing::{Blocking, MUST_WAIT};

/// Set in the id of every virtual node.
const VIRTUAL: u64 = 1 << 63;

pub fn is_virtual(id: u64) -> bool {
    id & VIRTUAL != 0
}

/// A node's own lock is taken before `table`.
pub struct Virtual {
    views: Arc<dyn Views>,
    real: Arc<Real>,
    kernel: Arc<KernelCache>,
    pub relay: EventRelay,
    buffers: Buffers,
    table: Mutex<Table>,
}

impl Virtual {
    pub fn new(
        views: Arc<dyn Views>,
        real: Arc<Real>,
        kernel: Arc<KernelCache>,
        relay: EventRelay,
    ) -> Virtual {
        let buffers = Buffers::new(views.max_request());
        Virtual { views, real, kernel, relay, buffers, table: Mutex::new(Table::new()) }
    }

    /// The path of any node, from the root of the mount.
    pub fn path(&self, id: u64) -> Result<PathBuf> {
        if !is_virtual(id) {
            return self.real.path(id);
        }
        let node = self.node(id)?;
        Ok(self.path(node.parent)?.join(&node.name))
    }

    pub fn forget(&self, id: u64, count: u64) {
        self.table.lock().forget(id, count);
    }

    fn node(&self, id: u64) -> Result<Arc<VirtualNode>> {
        self.table.lock().get(id).ok_or(Errno::STALE)
    }

    /// Shows an edit to the kernel and to watchers of the mount, and gives its receipt.
    fn publish(&self, applied: WriteOutcome, wait: bool) -> Vec<u8> {
        self.real.catch_up(wait);
        self.announce(&applied);
        applied.receipt
    }

    /// A changed path that is gone was removed. If its directory is gone too, the outermost such
    /// directory is announced in its place.
    fn announce(&self, WriteOutcome { changed, made, .. }: &WriteOutcome) {
        let is_gone = |path: &&Path| self.real.kind_at(path).is_none();
        let (mut removed, mut remaining) = (BTreeSet::new(), Vec::new());
        for path in changed {
            match path.ancestors().take_while(is_gone).last() {
                Some(outermost) => drop(removed.insert(outermost)),
                None => remaining.push(path),
            }
        }
        let dirs: BTreeSet<&Path> =
            changed.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for path in removed {
            let kind =
                if dirs.contains(path) { FileType::Directory } else { FileType::RegularFile };
            self.relay.announce(path.into(), ReplayedEvent::Removed(kind));
        }
        for (path, kind) in made.iter().filter_map(|path| Some((path, self.real.kind_at(path)?))) {
            self.relay.announce(path.clone(), ReplayedEvent::Made(kind));
        }
        remaining
            .into_iter()
            .for_each(|path| self.relay.announce(path.clone(), ReplayedEvent::Changed));
    }
}
