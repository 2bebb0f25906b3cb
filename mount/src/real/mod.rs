//! Real files: every operation, passed to the source tree.

mod coherence;
mod credentials;
mod files;
mod gateway;
mod listing;
mod locate;
mod locks;
mod metadata;
mod names;
mod nodes;
mod opening;
mod pins;
mod unseen;

use std::sync::Arc;

use lensfs_tree::{Listener, Tree, Watcher};
use parking_lot::{Mutex, RwLock};

pub use credentials::Creator;
pub use locks::LockRequest;
pub use names::NewNode;

use crate::hook::Hook;
use crate::kernel_cache::KernelCache;

pub const ROOT: u64 = 1;

/// Locks are taken in the order of the fields. None is held while waiting on the kernel's cache.
pub struct Real {
    tree: Arc<Tree>,
    watcher: Arc<Watcher>,
    kernel: Arc<KernelCache>,
    hook: Arc<dyn Hook>,
    /// The device and inode number of the source's root.
    root: (u64, u64),
    /// In a user namespace: our user and group, the only ids that the kernel can represent.
    only_ids: Option<(u32, u32)>,
    /// Read while a node's path is in use; written by a rename, which changes paths.
    renames: RwLock<()>,
    nodes: Mutex<nodes::Nodes>,
    files: files::OpenFiles,
    listings: listing::Listings,
    locks: locks::RangeLocks,
    pins: pins::Pins,
    retries: opening::Retries,
}

impl Real {
    pub fn new(
        tree: Arc<Tree>,
        watcher: Arc<Watcher>,
        kernel: Arc<KernelCache>,
        hook: Arc<dyn Hook>,
        only_ids: Option<(u32, u32)>,
    ) -> std::io::Result<Arc<Real>> {
        let root = rustix::fs::fstat(tree.root())?;
        let real = Arc::new(Real {
            tree,
            watcher,
            kernel,
            hook,
            root: (root.st_dev, root.st_ino),
            only_ids,
            renames: RwLock::default(),
            nodes: Mutex::new(nodes::Nodes::new()),
            files: Default::default(),
            listings: Default::default(),
            locks: Default::default(),
            pins: Default::default(),
            retries: Default::default(),
        });
        real.start_sweeper()?;
        real.watcher.subscribe(Arc::downgrade(&(real.clone() as Arc<dyn Listener>)));
        real.watch(ROOT, real.tree.root());
        Ok(real)
    }
}
