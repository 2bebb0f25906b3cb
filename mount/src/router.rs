//! Decides, for each name, whether the real side or the virtual side answers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fuser::FopenFlags;
use rustix::fs::{AtFlags, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use crate::attributes::LookupReply;
use crate::event_relay::{ReplayedEvent, stand_in};
use crate::real::{Creator, NewNode, Real};
use crate::rename_sources::RenameSources;
use crate::views::{Call, NameClaim, Views};
use crate::virt::{Virtual, is_virtual};

/// The handle of a virtual file that reads its snapshot, through the page cache.
pub const SNAPSHOT_HANDLE: u64 = 0;
/// The handle of a virtual file whose bytes change, with no cache.
pub const DRAFT_HANDLE: u64 = 1;

pub struct Router {
    pub real: Arc<Real>,
    pub virt: Virtual,
    pub views: Arc<dyn Views>,
    /// The only user who gets views.
    pub owner: u32,
    pub rename_sources: RenameSources,
}

type ParentAndName<'a> = (u64, &'a OsStr);

impl Router {
    /// The real side, or `errno` for a virtual node.
    pub fn real_side(&self, node: u64, errno: Errno) -> Result<&Real> {
        if is_virtual(node) { Err(errno) } else { Ok(&self.real) }
    }

    pub fn lookup(&self, (parent, name): ParentAndName<'_>, call: &Call) -> Result<LookupReply> {
        let found = || self.find((parent, name), call);
        let relayed = || self.virt.relay.event_at(|| self.real.path(parent), name);
        let is_absent =
            |found: &Result<LookupReply>| found.as_ref().map_or(true, |entry| entry.id() == 0);
        if !self.virt.relay.is_sender(call.pid) {
            let found = found();
            // The relay's lookup must reach us, so the kernel may not cache that the name is gone.
            return if is_absent(&found) && relayed().is_some() {
                found.and(Err(Errno::NOENT))
            } else {
                found
            };
        }
        match relayed() {
            Some(ReplayedEvent::Made(_)) => Err(Errno::NOENT),
            Some(ReplayedEvent::Removed(kind)) if !self.real.exists(parent, name) => {
                Ok(stand_in(kind))
            }
            _ => found(),
        }
    }

    fn find(&self, (parent, name): ParentAndName<'_>, call: &Call) -> Result<LookupReply> {
        let real = || self.real.lookup(parent, name, call.pid);
        match self.claim((parent, name), call)? {
            NameClaim::View => self.virt.lookup(parent, name, call),
            NameClaim::Real => real().map(|entry| self.with_ttl(name, entry)),
            NameClaim::Lookalike => match real() {
                Ok(entry) if entry.id() != 0 => Ok(self.with_ttl(name, entry)),
                _ => self.virt.lookup(parent, name, call),
            },
        }
    }

    pub fn list_virtual(
        &self,
        id: u64,
        offset: u64,
        call: &Call,
    ) -> Result<Vec<(OsString, u64, LookupReply)>> {
        self.owner_only(call)?;
        self.virt.list(id, offset, call)
    }

    /// As [`Real::list`], without the files that views hide.
    pub fn list_real(
        &self,
        id: u64,
        offset: u64,
        mut add: impl FnMut(&OsStr, u64, LookupReply) -> bool,
    ) -> Result<()> {
        let shadowed = |dir: &Path, name: &OsStr| {
            self.is_marked(name) && self.views.claim(&dir.join(name)) == NameClaim::View
        };
        self.real.list(id, offset, shadowed, |name, next, entry| {
            add(name, next, self.with_ttl(name, entry))
        })
    }

    pub fn open(
        &self,
        id: u64,
        flags: OFlags,
        call: &Call,
        drop_privileges: bool,
    ) -> Result<(u64, FopenFlags)> {
        if !is_virtual(id) {
            let is_relay = self.virt.relay.is_sender(call.pid);
            let flags = if is_relay { OFlags::RDONLY } else { flags };
            let (handle, caching, path) = self.real.open(id, flags, call.pid, drop_privileges)?;
            if !is_relay {
                self.views.note_open(&path, call);
            }
            return Ok((handle, caching));
        }
        self.owner_only(call)?;
        if flags & OFlags::RWMODE == OFlags::RDONLY && !self.virt.is_temporary(id) {
            self.virt.open_for_reading(id)?;
            return Ok((SNAPSHOT_HANDLE, FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH));
        }
        self.virt.open_for_writing(id, flags, call)?;
        Ok((DRAFT_HANDLE, FopenFlags::FOPEN_DIRECT_IO))
    }

    pub fn create(
        &self,
        (parent, name): ParentAndName<'_>,
        flags: OFlags,
        creator: Creator,
        call: &Call,
    ) -> Result<(LookupReply, u64, FopenFlags)> {
        if self.claim((parent, name), call)? != NameClaim::Real {
            let entry = self.virt.create_temporary(parent, name, flags, call)?;
            return Ok((entry, DRAFT_HANDLE, FopenFlags::FOPEN_DIRECT_IO));
        }
        let (entry, handle, caching) = self.real.create(parent, Some(name), flags, creator)?;
        Ok((self.with_ttl(name, entry), handle, caching))
    }

    pub fn make(
        &self,
        name: ParentAndName<'_>,
        new: NewNode<'_>,
        creator: Creator,
        call: &Call,
    ) -> Result<LookupReply> {
        if self.virt.relay.is_sender(call.pid) {
            let made = self.real.lookup(name.0, name.1, call.pid)?;
            return if made.id() == 0 {
                Err(Errno::NOENT)
            } else {
                Ok(self.with_ttl(name.1, made))
            };
        }
        self.real_only(name, call)?;
        self.real.make(name.0, name.1, new, creator).map(|entry| self.with_ttl(name.1, entry))
    }

    pub fn link(&self, id: u64, name: ParentAndName<'_>, call: &Call) -> Result<LookupReply> {
        if is_virtual(id) {
            return Err(self.views.refuse_change(&self.virt.path(id)?, call));
        }
        self.real_only(name, call)?;
        self.real.link(id, name.0, name.1, call.pid).map(|entry| self.with_ttl(name.1, entry))
    }

    pub fn remove(
        &self,
        (parent, name): ParentAndName<'_>,
        flags: AtFlags,
        call: &Call,
    ) -> Result<()> {
        if self.virt.relay.is_sender(call.pid) {
            return if self.real.exists(parent, name) { Err(Errno::EXIST) } else { Ok(()) };
        }
        match self.claim((parent, name), call)? {
            NameClaim::View | NameClaim::Lookalike if self.virt.remove_temporary(parent, name) => {
                Ok(())
            }
            NameClaim::View => Err(self.refuse((parent, name), call)),
            NameClaim::Real | NameClaim::Lookalike => {
                self.real.remove(parent, name, flags, call.pid)
            }
        }
    }

    pub fn rename(
        &self,
        from: ParentAndName<'_>,
        to: ParentAndName<'_>,
        flags: RenameFlags,
        call: &Call,
    ) -> Result<()> {
        let origin = self.claim(from, call)?;
        let temporary = origin != NameClaim::Real && self.virt.has_temporary(from.0, from.1);
        if origin == NameClaim::View && !temporary {
            return Err(self.refuse(from, call));
        }
        match self.claim(to, call)? {
            NameClaim::View if flags.is_empty() => {
                if !temporary {
                    self.rename_sources.require_uncached(from.1, call.pid)?;
                }
                self.virt.rename_over(from, to, call)
            }
            NameClaim::Real if !temporary => self.real.rename(from, to, flags, call.pid),
            // Saving over a real file that already has such a name creates nothing.
            NameClaim::Lookalike if !temporary && self.real.exists(to.0, to.1) => {
                self.real.rename(from, to, flags, call.pid)
            }
            _ => Err(self.refuse(to, call)),
        }
    }

    /// Whether the name might be virtual.
    pub fn is_special(&self, (parent, name): ParentAndName<'_>) -> bool {
        is_virtual(parent) || self.is_marked(name)
    }

    fn claim(&self, (parent, name): ParentAndName<'_>, call: &Call) -> Result<NameClaim> {
        if is_virtual(parent) {
            return self.owner_only(call).map(|()| NameClaim::View);
        }
        if !self.is_marked(name) || call.uid != self.owner {
            return Ok(NameClaim::Real);
        }
        Ok(self.views.claim(&self.real.path(parent)?.join(name)))
    }

    fn is_marked(&self, name: &OsStr) -> bool {
        let marker = self.views.marker();
        name.as_bytes().windows(marker.len()).any(|window| window == marker)
    }

    /// A name that contains `.@` can turn into a view at any time, so the kernel must not cache it.
    fn with_ttl(&self, name: &OsStr, entry: LookupReply) -> LookupReply {
        let is_fleeting = self.rename_sources.note_entry(name) || self.is_marked(name);
        if is_fleeting { LookupReply { ttl: Duration::ZERO, ..entry } } else { entry }
    }

    fn real_only(&self, name: ParentAndName<'_>, call: &Call) -> Result<()> {
        match self.claim(name, call)? {
            NameClaim::Real => Ok(()),
            NameClaim::View | NameClaim::Lookalike => Err(self.refuse(name, call)),
        }
    }

    fn owner_only(&self, call: &Call) -> Result<()> {
        if call.uid == self.owner { Ok(()) } else { Err(Errno::ACCESS) }
    }

    fn refuse(&self, (parent, name): ParentAndName<'_>, call: &Call) -> Errno {
        self.virt
            .path(parent)
            .map_or_else(|errno| errno, |dir| self.views.refuse_change(&dir.join(name), call))
    }
}
