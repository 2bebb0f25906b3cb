//! Creating files as the process that asked for them.

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{setfsgid, setfsuid};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid, umask};
use rustix::thread::{capabilities, set_capabilities};

thread_local! {
    static HAS_OWN_UMASK: bool = unshare(CloneFlags::CLONE_FS).is_ok();
}

#[derive(Clone, Copy)]
pub struct Creator {
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub umask: u32,
}

impl Creator {
    /// Runs `create` with the creator's ids and umask. The source filesystem applies the umask
    /// itself, because a default ACL overrides it.
    pub(super) fn create<T>(self, create: impl FnOnce(Mode) -> Result<T>) -> Result<T> {
        let (mode, mask) = (Mode::from_raw_mode(self.mode), Mode::from_raw_mode(self.umask));
        if !HAS_OWN_UMASK.with(|own| *own) {
            return self.with_ids(|| create(mode - mask));
        }
        let before = umask(mask);
        let result = self.with_ids(|| create(mode));
        umask(before);
        result
    }

    fn with_ids<T>(self, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        if self.uid == uid && (self.gid == gid || uid != 0) {
            return create();
        }
        if uid != 0 {
            return Err(Errno::PERM);
        }
        // The kernel has checked the caller's rights, with groups that this thread lacks. So it
        // keeps its capabilities, which a change of owner would drop.
        let kept = capabilities(None)?;
        set_file_owner(self.uid, self.gid);
        let result = set_capabilities(None, kept).and_then(|()| create());
        set_file_owner(uid, gid);
        result
    }
}

/// Sets whose files this thread creates.
fn set_file_owner(uid: u32, gid: u32) {
    setfsgid(gid.into());
    setfsuid(uid.into());
}
