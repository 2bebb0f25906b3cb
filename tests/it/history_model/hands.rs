//! Makes calls in one directory, and holds files between them.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{
    CWD, FallocateFlags, MemfdFlags, RenameFlags, fallocate, memfd_create, renameat_with,
};
use serde_json::json;

use super::calls::{Access, Call, Data, Edit, Name, SLOTS};
use crate::support::request;

pub struct Hands {
    /// A mount, or the source.
    pub root: PathBuf,
    dir: String,
    slots: [Option<Held>; SLOTS],
}

enum Held {
    File(File, Access),
    Mapping(Mapping),
}

impl Hands {
    pub fn new(root: &Path, dir: &str) -> Hands {
        Hands { root: root.into(), dir: dir.into(), slots: Default::default() }
    }

    /// Snapshots tell what came of a call, so its own result does not matter.
    pub fn call(&mut self, call: Call) {
        let _ = self.try_call(call);
    }

    /// Lets go of what would make an edit or an undo fail with `EBUSY`.
    pub fn release_writers(&mut self) {
        for slot in &mut self.slots {
            slot.take_if(|held| !matches!(held, Held::File(_, Access::Read | Access::Append)));
        }
    }

    fn try_call(&mut self, call: Call) -> io::Result<()> {
        let dir = self.root.join(&self.dir);
        let path = |name: Name| dir.join(name);
        let writer = |name| File::options().read(true).write(true).open(path(name));
        let appender = |name| File::options().append(true).create(true).open(path(name));
        match call {
            Call::Write(name, data) => fs::write(path(name), data.bytes()),
            Call::Append(name, data) => appender(name)?.write_all(&data.bytes()),
            Call::WriteAt(name, at, data) => writer(name)?.write_all_at(&data.bytes(), at as u64),
            Call::WriteMapped(name, at, data) => Mapping::of(writer(name)?)?.write(at, data),
            Call::Save(name, data) => {
                let temporary = path(name).with_extension("new");
                fs::write(&temporary, data.bytes())?;
                fs::rename(&temporary, path(name)).or_else(|_| fs::remove_file(&temporary))
            }
            Call::Copy(from, to) => fs::copy(path(from), path(to)).map(drop),
            Call::Truncate(name, size) => writer(name)?.set_len(size as u64),
            Call::Allocate(name, at, size) => {
                Ok(fallocate(writer(name)?, FallocateFlags::empty(), at as u64, size as u64)?)
            }
            Call::PunchHole(name, at, size) => {
                let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                Ok(fallocate(writer(name)?, flags, at as u64, size as u64)?)
            }
            Call::Touch(name) => appender(name)?.set_modified(SystemTime::now()),
            Call::Chmod(name, mode) => {
                // A snapshot must be able to enter every directory.
                let own = if path(name).is_dir() { 0o700 } else { 0 };
                fs::set_permissions(path(name), Permissions::from_mode(mode.0 | own))
            }
            Call::Unlink(name) => fs::remove_file(path(name)),
            Call::RemoveAll(name) => fs::remove_dir_all(path(name)),
            Call::MakeDir(name) => fs::create_dir(path(name)),
            Call::Rename(from, to) => fs::rename(path(from), path(to)),
            Call::Exchange(one, other) => {
                Ok(renameat_with(CWD, path(one), CWD, path(other), RenameFlags::EXCHANGE)?)
            }
            Call::MoveAndRemake(from, to) => {
                fs::rename(path(from), path(to))?;
                fs::create_dir(path(from))
            }
            Call::Link(from, to) => fs::hard_link(path(from), path(to)),
            Call::LinkOver(from, to) => {
                let temporary = path(to).with_extension("new");
                fs::hard_link(path(from), &temporary)?;
                // A rename between two names of one file leaves both.
                fs::rename(&temporary, path(to)).and(fs::remove_file(&temporary))
            }
            Call::Symlink(target, name) => symlink(target, path(name)),
            Call::Hold(slot, name, access) => {
                self.slots[slot] = Some(match access {
                    Access::Read => Held::File(File::open(path(name))?, access),
                    Access::Write => Held::File(writer(name)?, access),
                    Access::Append => Held::File(appender(name)?, access),
                    Access::Map => Held::Mapping(Mapping::of(writer(name)?)?),
                });
                Ok(())
            }
            Call::WriteHeld(slot, at, data) => match self.held(slot)? {
                Held::File(file, Access::Append) => file.write_all(&data.bytes()),
                Held::File(file, _) => file.write_all_at(&data.bytes(), at as u64),
                Held::Mapping(mapping) => mapping.write(at, data).and(mapping.sync()),
            },
            Call::TruncateHeld(slot, size) => match self.held(slot)? {
                Held::File(file, _) => file.set_len(size as u64),
                Held::Mapping(_) => Ok(()),
            },
            Call::Release(slot) => {
                self.slots[slot] = None;
                Ok(())
            }
            Call::Edit(edit) => {
                self.release_writers();
                request(&self.root, ".@edit", &self.json(edit)).map(drop).map_err(io::Error::other)
            }
        }
    }

    /// What is in this slot, or else in another.
    fn held(&mut self, slot: usize) -> io::Result<&mut Held> {
        let (before, from) = self.slots.split_at_mut(slot);
        from.iter_mut().chain(before).flatten().next().ok_or(io::ErrorKind::NotFound.into())
    }

    fn json(&self, edit: Edit) -> String {
        let path = |name: Name| format!("{}/{name}", self.dir);
        let text = |data: Data| String::from_utf8(data.bytes()).unwrap();
        let operations = match edit {
            Edit::Replace(name, data) => json!({ "file": path(name), "content": text(data) }),
            Edit::FirstLine(name, data) => {
                json!({ "file": path(name), "range": "1", "content": text(data) })
            }
            Edit::Create(name, data) => {
                json!({ "file": path(name), "op": "create", "content": text(data) })
            }
            Edit::Remove(name) => json!({ "file": path(name), "op": "remove" }),
            Edit::Move(from, to) => json!({ "file": path(from), "op": "move", "to": path(to) }),
            Edit::AppendAndRemove(name, data, other) => json!([
                { "file": path(name), "op": "append", "content": text(data) },
                { "file": path(other), "op": "remove" },
            ]),
        };
        operations.to_string()
    }
}

struct Mapping {
    address: usize,
    size: usize,
}

impl Mapping {
    fn of(file: File) -> io::Result<Mapping> {
        let (size, access) = (file.metadata()?.len() as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses the address, and no reference into the mapping is ever made.
        let address = unsafe {
            libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Mapping { address: address as usize, size })
    }

    /// The kernel does the copying, so a file that has shrunk gives `EFAULT` and not `SIGBUS`.
    fn write(&self, at: usize, data: Data) -> io::Result<()> {
        let mut source = File::from(memfd_create("data", MemfdFlags::CLOEXEC)?);
        source.write_all(&data.bytes())?;
        let at = at % self.size;
        // SAFETY: the range is the rest of the mapping.
        let count =
            unsafe { libc::pread(source.as_raw_fd(), (self.address + at) as _, self.size - at, 0) };
        if count < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        // SAFETY: the range is the mapping.
        let status = unsafe { libc::msync(self.address as _, self.size, libc::MS_SYNC) };
        if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is the mapping, which is not used again.
        unsafe { libc::munmap(self.address as _, self.size) };
    }
}
