//! Opening a node whose name may be given to another file at any moment.
//!
//! If the name has moved on, the answer is `ESTALE`, and the kernel looks it up and tries again, but
//! only once. So that lookup opens the file there and then, and the second try cannot fail.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fuser::FileType;
use lensfs_tree::{Access, Shared, outwait_lease};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};

use super::Real;
use super::locate::{LocatedFile, reopen};
use super::pins::HOLD_TIME;
use crate::attributes::{LookupReply, kind_of};
use crate::hook::{Admission, Writer};

/// Bounds a lookup's chase of a name that keeps changing.
const MOST_LOOKUPS: usize = 32;

/// The second lookup waits for its directory, which a rename may hold for the whole of a commit.
const LOOKUP_TIME: Duration = Duration::from_secs(30);

const WRITING: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::PATH);

/// What is about to be done to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenIntent {
    Empty,
    SetTime,
    /// By its name, which `truncate` does and `ftruncate` does not.
    Truncate,
    Change,
}

pub struct Opened {
    pub located: LocatedFile,
    pub admission: Option<Admission>,
}

/// By thread.
#[derive(Default)]
pub struct Retries(Mutex<FxHashMap<u32, Retry>>);

struct Retry {
    flags: OFlags,
    /// The node that was stale, and the names by which the thread may have come to it.
    stale: Option<u64>,
    names: Vec<Arc<OsStr>>,
    /// The stale node was shared with another tree, and this path has a copy in its place.
    copy: Option<PathBuf>,
    found: Option<(u64, Opened)>,
    since: Instant,
}

impl Retries {
    fn take(&self, thread: u32) -> Option<Retry> {
        self.0.lock().remove(&thread)
    }

    /// Drops those that never came. True if none is left.
    pub fn sweep(&self) -> bool {
        let mut retries = self.0.lock();
        retries.retain(|_, retry| {
            retry.since.elapsed() < if retry.found.is_some() { 2 * HOLD_TIME } else { LOOKUP_TIME }
        });
        retries.is_empty()
    }
}

impl Real {
    /// `O_PATH` is for a change of metadata, and is admitted as a writer is. `O_APPEND` only
    /// bears on the admission, since each write says whether it appends.
    pub(super) fn open_node(&self, id: u64, flags: OFlags, thread: u32) -> Result<Opened> {
        let opened = self.open_unchecked(id, flags, thread)?;
        let access = if flags.intersects(WRITING) { Access::Change } else { Access::Read };
        self.permit_open(id, &opened.located, access, thread).map(|()| opened)
    }

    /// For a file that is about to be changed. True if it was shared with another tree, so that its
    /// name now has a copy, which is another node.
    pub(super) fn unshare(
        &self,
        LocatedFile { fd, path, .. }: &LocatedFile,
        intent: OpenIntent,
    ) -> Result<bool> {
        match self.tree.shared(fd.as_fd()) {
            None => Ok(false),
            Some(Shared::Object) if intent == OpenIntent::SetTime => Ok(false),
            Some(_) if path.as_os_str().is_empty() => Err(Errno::BUSY),
            Some(_) => self.hook.unshare(path, intent != OpenIntent::Empty).map(|()| true),
        }
    }

    /// Has the kernel look the name up again, and find the copy.
    pub(super) fn retry_with_copy(
        &self,
        (id, path): (u64, &Path),
        flags: OFlags,
        thread: u32,
    ) -> Errno {
        let names = Vec::from_iter(path.file_name().map(Arc::from));
        let (stale, copy, since) = (Some(id), Some(path.into()), Instant::now());
        self.await_retry(thread, Retry { flags, stale, names, copy, found: None, since });
        Errno::STALE
    }

    fn open_unchecked(&self, id: u64, flags: OFlags, thread: u32) -> Result<Opened> {
        let retry = self.retries.take(thread).filter(|retry| retry.flags == flags);
        let is_second_try = retry.as_ref().is_some_and(|retry| retry.stale == Some(id));
        let is_retry = retry.is_some();
        // The C library's `lchmod` goes through `/proc/self/fd`, which is not looked up again.
        let copy = retry.as_ref().and_then(|retry| retry.copy.clone());
        if let Some(path) = copy.filter(|_| is_second_try && flags == OFlags::PATH) {
            let (admission, fd) = (self.admit(id, flags), self.tree.open(&path, flags)?);
            return Ok(Opened {
                located: LocatedFile { stat: fs::fstat(&fd)?, fd, path },
                admission,
            });
        }
        if let Some((_, opened)) = retry.and_then(|retry| retry.found).filter(|found| found.0 == id)
        {
            return Ok(opened);
        }
        match self.open_by_name(id, flags) {
            Err(Errno::STALE) => {}
            opened => return opened,
        }
        let mut nodes = self.nodes.lock();
        let node = nodes.get(id).ok_or(Errno::STALE)?;
        // A reader may have the file that lost the name during its open. Anyone may have a file
        // that is open: only a way through `/proc/PID/fd` comes back to it with no lookup.
        let is_reader = !flags.intersects(WRITING);
        let pin = node.pin.clone().filter(|_| is_reader && (is_retry || node.removed.is_some()));
        let open = node.open.first().filter(|_| is_second_try).cloned();
        drop(nodes);
        let Some(held) = pin.as_deref().or(open.as_ref().map(|file| &file.fd)) else {
            return Err(self.ask_for_retry(thread, flags, Some(id), self.names_of(id)));
        };
        let admission = self.admit(id, flags);
        let fd = outwait_lease(|| reopen(held.as_fd(), flags - OFlags::APPEND))?;
        let located = LocatedFile { stat: fs::fstat(&fd)?, fd, path: PathBuf::new() };
        Ok(Opened { located, admission })
    }

    fn names_of(&self, id: u64) -> Vec<Arc<OsStr>> {
        let ways_in = self.nodes.lock().get(id).map(|node| node.ways_in()).unwrap_or_default();
        ways_in.into_iter().map(|(_, name)| name).collect()
    }

    pub(super) fn ask_for_retry(
        &self,
        thread: u32,
        flags: OFlags,
        stale: Option<u64>,
        names: Vec<Arc<OsStr>>,
    ) -> Errno {
        self.await_retry(
            thread,
            Retry { flags, stale, names, copy: None, found: None, since: Instant::now() },
        );
        Errno::STALE
    }

    fn await_retry(&self, thread: u32, retry: Retry) {
        self.retries.0.lock().insert(thread, Retry { since: Instant::now(), ..retry });
        self.wake_sweeper();
    }

    pub fn lookup(&self, parent: u64, name: &OsStr, thread: u32) -> Result<LookupReply> {
        // The stale node's number may be another file's by now, so a reader is served by any name.
        let is_for_name = |retry: &Retry| {
            !retry.flags.intersects(WRITING) || retry.names.iter().any(|known| **known == *name)
        };
        let is_retry = self.retries.0.lock().get(&thread).is_some_and(is_for_name);
        let Some(mut retry) = is_retry.then(|| self.retries.take(thread)).flatten() else {
            return self.find(parent, name);
        };
        (retry.stale, retry.found) = (None, None);
        for _ in 0..MOST_LOOKUPS {
            let entry = self.find(parent, name)?;
            // A directory on the way may have the same name, as may a link.
            if entry.id() != 0 && entry.attributes.attr.kind == FileType::RegularFile {
                match self.open_by_name(entry.id(), retry.flags) {
                    Ok(opened) => retry.found = Some((entry.id(), opened)),
                    Err(Errno::STALE) => {
                        self.forget(entry.id(), 1);
                        continue;
                    }
                    Err(_) => return Ok(entry),
                }
            }
            if entry.id() != 0 {
                self.await_retry(thread, retry);
            }
            return Ok(entry);
        }
        self.find(parent, name)
    }

    /// As `with_node`, for a change of metadata, which an edit must not leave behind on the old
    /// file. Unless it is a truncation by name, it may come through any descriptor.
    pub(super) fn with_node_to_change<T>(
        &self,
        (id, thread): (u64, u32),
        intent: OpenIntent,
        action: impl FnOnce(BorrowedFd<'_>, Writer) -> Result<T>,
    ) -> Result<T> {
        let open = self.nodes.lock().get(id).and_then(|node| {
            node.in_use = true;
            node.open.iter().max_by_key(|file| file.writable).cloned()
        });
        let is_open = open.is_some();
        let is_nameless =
            || intent != OpenIntent::Truncate && self.locate(id, OFlags::PATH).is_err();
        match open.filter(|file| file.writable || is_nameless()) {
            Some(file) => {
                drop(self.retries.take(thread));
                action(file.fd.as_fd(), thread.into())
            }
            None => {
                let is_first_try = !self.retries.0.lock().contains_key(&thread);
                let opened = self.open_node(id, OFlags::PATH, thread)?;
                let is_file = kind_of(&opened.located.stat) == FileType::RegularFile;
                // A call on a descriptor is never tried again.
                let named = (is_file && is_first_try && !is_open).then_some(id);
                match self.unshare(&opened.located, intent)? {
                    false => {
                        match action(opened.located.fd.as_fd(), Writer { named, ..thread.into() }) {
                            Err(Errno::STALE) if named.is_some() => Err(self.ask_for_retry(
                                thread,
                                OFlags::PATH,
                                named,
                                self.names_of(id),
                            )),
                            outcome => outcome,
                        }
                    }
                    true if is_open => {
                        let copy = self.tree.open(&opened.located.path, OFlags::PATH)?;
                        action(copy.as_fd(), thread.into())
                    }
                    true => {
                        Err(self.retry_with_copy((id, &opened.located.path), OFlags::PATH, thread))
                    }
                }
            }
        }
    }

    fn open_by_name(&self, id: u64, flags: OFlags) -> Result<Opened> {
        let admission = self.admit(id, flags);
        Ok(Opened { located: self.locate(id, flags - OFlags::APPEND)?, admission })
    }

    pub(super) fn admit(&self, id: u64, flags: OFlags) -> Option<Admission> {
        if !flags.intersects(WRITING) {
            return None;
        }
        let inode = self.nodes.lock().get(id)?.inode;
        // A descriptor that can read too can be mapped.
        let only_appends =
            flags.contains(OFlags::PATH) || flags.contains(OFlags::WRONLY | OFlags::APPEND);
        Some(self.hook.admit_writer(&self.paths_of(id), inode, only_appends))
    }
}
