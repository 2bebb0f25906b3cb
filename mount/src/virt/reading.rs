//! Looking up, listing and reading virtual files.

use std::ffi::{OsStr, OsString};
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::FileType;
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid};

use super::table::{NodeState, SnapshotStat, VirtualNode};
use super::{VIRTUAL, Virtual};
use crate::attributes::{KernelAttributes, LONG, LookupReply, blank};
use crate::views::{Call, Snapshot, ViewCost, ViewKind};

impl Virtual {
    pub fn lookup(&self, parent: u64, name: &OsStr, call: &Call) -> Result<LookupReply> {
        if let Some(entry) = self.lookup_temporary(parent, name) {
            return Ok(entry);
        }
        let kind = self.views.lookup(&self.path(parent)?.join(name), call)?;
        Ok(self.enter(parent, name, kind, NodeState::default()))
    }

    pub(super) fn enter(
        &self,
        parent: u64,
        name: &OsStr,
        kind: ViewKind,
        state: NodeState,
    ) -> LookupReply {
        let mut table = self.table.lock();
        let same = |node: &Arc<VirtualNode>| node.kind == kind && kind.is_directory();
        let node = match table.lasting(parent, name).filter(same) {
            Some(node) => {
                table.count_lookup(node.id);
                node
            }
            None => table.insert(parent, name, kind, state),
        };
        let evictable = table.evictable();
        drop(table);
        // Dropping a directory would drop the temporary files in it.
        if let Some(old) =
            evictable.filter(|old| !old.kind.is_directory() || self.has_no_temporaries(old.id))
        {
            self.kernel.evict(old.parent, &old.name);
        }
        entry(&node)
    }

    /// The cost of the next `getattr` on a file, or of a lookup or listing in a directory.
    pub fn cost(&self, id: u64) -> ViewCost {
        let Ok(node) = self.node(id) else { return ViewCost::Instant };
        match (&node.kind, node.state.try_lock()) {
            (ViewKind::Directory { cost, .. }, _) => *cost,
            (_, None) => ViewCost::Files,
            (ViewKind::File { cost, .. }, Some(state)) if state.shape.is_none() => *cost,
            _ => ViewCost::Instant,
        }
    }

    /// Whether a request on the node would have to wait for another, such as an edit.
    pub fn is_busy(&self, id: u64) -> bool {
        self.node(id).is_ok_and(|node| node.state.is_locked())
    }

    pub fn is_directory(&self, id: u64) -> bool {
        self.node(id).is_ok_and(|node| node.kind.is_directory())
    }

    pub fn getattr(&self, id: u64, call: &Call) -> Result<KernelAttributes> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        if matches!(node.kind, ViewKind::File { .. })
            && state.shape.is_none()
            && state.temporary.is_none()
        {
            self.take_snapshot(&node, &mut state, call)?;
        }
        Ok(attributes(&node, &state))
    }

    fn take_snapshot(&self, node: &VirtualNode, state: &mut NodeState, call: &Call) -> Result<()> {
        // A file that this view has just shown must not then be read stale from the kernel's cache.
        if matches!(
            node.kind,
            ViewKind::File { cost: ViewCost::Directory | ViewCost::Walk | ViewCost::Server, .. }
        ) {
            self.real.catch_up(true);
        }
        let path = self.path(node.id)?;
        let snapshot = self.views.read(&path, call)?;
        let mut hasher = rustc_hash::FxHasher::default();
        (&path, &snapshot.bytes).hash(&mut hasher);
        let size = snapshot.bytes.len();
        let inode = VIRTUAL | hasher.finish();
        state.shape = Some(SnapshotStat { size: size as u64, inode, modified: snapshot.modified });
        state.snapshot = Some(Arc::new(snapshot));
        let surplus = self.table.lock().hold_bytes(node.id, size);
        for old in surplus {
            if let Some(mut old) = old.state.try_lock().filter(|old| old.readers == 0) {
                old.snapshot = None;
            }
        }
        Ok(())
    }

    pub fn open_for_reading(&self, id: u64) -> Result<()> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        if state.temporary.is_none() {
            // If the snapshot was evicted, `ESTALE` makes the kernel look up a new node.
            (state.snapshot.as_ref().ok_or(Errno::STALE)?.on_open)()?;
        }
        state.readers += 1;
        self.table.lock().opened(id);
        Ok(())
    }

    pub fn snapshot(&self, id: u64) -> Result<Arc<Snapshot>> {
        self.node(id)?.state.lock().snapshot.clone().ok_or(Errno::STALE)
    }

    /// Finds data or a hole. A virtual file is all data.
    pub fn seek(&self, id: u64, offset: i64, whence: i32) -> Result<u64> {
        let node = self.node(id)?;
        let size = attributes(&node, &node.state.lock()).attr.size;
        let offset =
            u64::try_from(offset).ok().filter(|&offset| offset < size).ok_or(Errno::NXIO)?;
        Ok(if whence == libc::SEEK_HOLE { size } else { offset })
    }

    pub fn release_reader(&self, id: u64) {
        let Ok(node) = self.node(id) else { return };
        let mut state = node.state.lock();
        state.readers = state.readers.saturating_sub(1);
        if state.readers == 0 {
            state.snapshot = None;
        }
    }

    pub fn readlink(&self, id: u64) -> Result<Vec<u8>> {
        match &self.node(id)?.kind {
            ViewKind::Link(target) => Ok(target.as_os_str().as_bytes().to_vec()),
            _ => Err(Errno::INVAL),
        }
    }

    /// The entries after `offset`, each with its own offset.
    pub fn list(
        &self,
        id: u64,
        offset: u64,
        call: &Call,
    ) -> Result<Vec<(OsString, u64, LookupReply)>> {
        let dots = [".", ".."].map(|name| {
            (name.into(), ViewKind::Directory { cost: ViewCost::Instant, permissions: 0o755 })
        });
        let names = dots.into_iter().chain(self.views.list(&self.path(id)?, call)?);
        let listed = |((name, kind), next): ((OsString, ViewKind), u64)| {
            // Entries get an id that no node has, so that a listing renders and keeps nothing.
            let mut entry = LookupReply::absent(Duration::ZERO);
            entry.attributes.attr = blank(u64::MAX - next, file_type(&kind));
            (name, next, entry)
        };
        Ok(names.zip(1..).skip(offset as usize).map(listed).collect())
    }
}

/// Never cached, so that each use of the name is a new lookup, followed by `getattr`.
pub(super) fn entry(node: &VirtualNode) -> LookupReply {
    let attributes =
        KernelAttributes { ttl: Duration::ZERO, ..attributes(node, &NodeState::default()) };
    LookupReply { attributes, ttl: Duration::ZERO, generation: 0 }
}

/// Tells this node's descriptors from those of other opens of the view, which have the same
/// inode number. It is the nanoseconds of the access time.
pub(super) fn mark(node: &VirtualNode) -> u32 {
    (node.id % 1_000_000_000) as u32
}

pub(super) fn attributes(node: &VirtualNode, state: &NodeState) -> KernelAttributes {
    // A directory's mtime is always the present, so the kernel never trusts its cached listing.
    let shape = state.shape.unwrap_or(SnapshotStat {
        size: 0,
        inode: node.id,
        modified: SystemTime::now(),
    });
    let written = state.writing.as_ref().map(|writing| writing.len());
    let changing = written.or(state.temporary.as_ref().map(|bytes| bytes.len()));
    let mut attr = blank(shape.inode, file_type(&node.kind));
    (attr.perm, attr.size) = match &node.kind {
        ViewKind::Directory { permissions, .. } => (*permissions, 0),
        ViewKind::Link(target) => (0o777, target.as_os_str().len() as u64),
        ViewKind::File { permissions, .. } => {
            (*permissions, changing.map_or(shape.size, |size| size as u64))
        }
    };
    attr.blocks = attr.size.div_ceil(512);
    (attr.uid, attr.gid) = (geteuid().as_raw(), getegid().as_raw());
    (attr.mtime, attr.ctime) = (shape.modified, shape.modified);
    let seconds = shape.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    attr.atime = UNIX_EPOCH + Duration::new(seconds, mark(node));
    let fixed = state.shape.is_some() && changing.is_none();
    KernelAttributes { attr, ttl: if fixed { LONG } else { Duration::ZERO } }
}

fn file_type(kind: &ViewKind) -> FileType {
    match kind {
        ViewKind::Directory { .. } => FileType::Directory,
        ViewKind::Link(_) => FileType::Symlink,
        ViewKind::File { .. } => FileType::RegularFile,
    }
}
