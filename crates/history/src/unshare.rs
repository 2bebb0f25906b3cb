//! Giving a name a file of its own, in place of one that it shares with a fork or a project.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use lensfs_tree::Shared;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::History;
use crate::StepId;
use crate::body::{Body, BodyReader};
use crate::error::Result;
use crate::file::{Attributes, FileStat, despite_mode, now_ns, open_despite_mode, read_xattrs};
use crate::record::{Content, Event, Record};
use crate::transaction::{Site, set_attributes};
use lensfs_tree::STAGING_PREFIX;

impl History {
    /// To be called before a file is changed. False if it is the tree's own already. Without
    /// `keeps_bytes`, it is about to be emptied.
    pub fn unshare(&self, path: &Path, keeps_bytes: bool) -> Result<bool> {
        self.at_site(|site| site.unshare(path, keeps_bytes))
    }
}

impl Site<'_> {
    pub fn unshare(&self, path: &Path, keeps_bytes: bool) -> Result<bool> {
        let shared = || {
            let handle = self.tree.open(path, OFlags::PATH).ok()?;
            self.tree.shared(handle.as_fd()).map(|how| (handle, how))
        };
        if shared().is_none() {
            return Ok(false);
        }
        // Under the lock, no other writer can have made a copy and changed that meanwhile.
        let mut log = self.store.lock_existing_log().ok().flatten();
        let Some((handle, how)) = shared() else { return Ok(true) };
        let body = match how {
            Shared::Spoiled if keeps_bytes => return Err(Errno::IO.into()),
            Shared::Spoiled => Body::default(),
            _ => Body::of_file(open_despite_mode(self.tree, path, OFlags::RDONLY)?)?,
        };
        let (old, (dir, name)) = (FileStat::of(&handle)?, self.tree.parent(path)?);
        let staged = format!("{STAGING_PREFIX}{:x}", now_ns());
        let replace = || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let copy = File::from(despite_mode(dir.as_fd(), || {
                fs::openat(&dir, &staged, flags, Mode::RUSR | Mode::WUSR)
            })?);
            BodyReader::new(self.tree, self.store).write_to(&body, &copy)?;
            let attributes = old.attributes(read_xattrs(handle.as_fd())?);
            set_attributes(
                copy.as_fd(),
                &Attributes { modified_ns: Some(old.modified_ns), ..attributes },
            )?;
            despite_mode(dir.as_fd(), || fs::renameat(&dir, &staged, &dir, name))?;
            Ok::<_, crate::Error>(FileStat::of(&copy)?)
        };
        let new = replace().inspect_err(|_| {
            let _ = fs::unlinkat(&dir, &staged, AtFlags::empty());
        })?;
        let seen =
            |file| Event::Observe { path: Some(path.into()), file, content: Content::Unneeded };
        let events = [seen(old), Event::Renumber(path.into()), seen(new)];
        // Without these, it only looks like a change from outside.
        let _ = log
            .as_mut()
            .map(|log| log.append(&events.map(|event| Record::new(StepId::NONE, event))));
        Ok(true)
    }
}
