//! Kept bytes. A copy lies in a *pack*, with others of its rank. A *held* file is the removed file
//! itself, under a hard link. A name says all that is needed to choose what to drop.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use minicbor::{Decode, Encode};
use rustix::fs::{self, AtFlags, CWD, StatxFlags};

use super::{KEPT_DIR, Store};
use crate::file::{FileId, FileStat, Hash, each_chunk, now_ns};
use crate::record::{Copy, Limits};

/// A pack is dropped whole, so it is small, and holds bytes of about one age.
const PACK_BYTES: u64 = 4 << 20;
const PACK_AGE_NS: i64 = 600 * 1_000_000_000;
const SMALL_BYTES: u64 = 64 << 10;
const LARGEST_TEXT: u64 = 1 << 20;

/// What a full store drops first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Rebuildable,
    /// No step has destroyed it. It serves diffs and merges after a change from outside.
    Spare,
    /// Old bytes of a large or binary file that was changed in place.
    Overwritten,
    /// A large binary file that was removed or replaced.
    Binary,
    /// Large text, or a small binary file.
    Medium,
    Text,
}

const RANKS: [Rank; 6] =
    [Rank::Rebuildable, Rank::Spare, Rank::Overwritten, Rank::Binary, Rank::Medium, Rank::Text];

/// One file of kept bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum KeptFile {
    #[n(0)]
    Pack(#[n(0)] u64),
    #[n(1)]
    Held(#[n(0)] FileId),
}

#[derive(Default)]
pub struct Packs {
    /// Those that this process is filling, by rank.
    open: [Option<Pack>; RANKS.len()],
    unsynced: std::collections::BTreeSet<u64>,
}

struct Pack {
    id: u64,
    file: File,
    length: u64,
}

/// The filesystem that holds the store.
#[derive(Clone, Copy)]
pub struct Disk {
    pub free: u64,
    /// What is to stay free.
    pub floor: u64,
}

impl Rank {
    /// For destroyed bytes of a file of this size. `sample` is some of them.
    pub fn of(size: u64, sample: &[u8], is_removed: bool) -> Rank {
        let is_text = !sample[..sample.len().min(8192)].contains(&0);
        match (size, is_text) {
            (..=SMALL_BYTES, true) => Rank::Text,
            (..=SMALL_BYTES, false) | (..=LARGEST_TEXT, true) => Rank::Medium,
            _ if !is_removed => Rank::Overwritten,
            (_, true) => Rank::Medium,
            (_, false) => Rank::Binary,
        }
    }

    pub fn numbered(number: u8) -> Option<Rank> {
        RANKS.get(usize::from(number)).copied()
    }

    pub(super) fn of_pack(id: u64) -> Option<Rank> {
        Rank::numbered(id as u8 & 7)
    }

    /// From the name of a unit.
    pub(super) fn of_name(name: &OsStr) -> Option<Rank> {
        Rank::numbered(name.as_encoded_bytes().first()?.checked_sub(b'0')?)
    }
}

impl Disk {
    /// What may still be taken.
    pub fn room(self) -> u64 {
        self.free.saturating_sub(self.floor)
    }

    pub fn is_low(self) -> bool {
        self.free < self.floor
    }
}

impl Store {
    pub fn disk(&self, limits: &Limits) -> Disk {
        match self.storage.state.as_ref().map(|state| state.statvfs()) {
            Ok(Ok(disk)) if disk.f_blocks > 0 => Disk {
                free: disk.f_bavail * disk.f_frsize,
                floor: disk.f_blocks * disk.f_frsize / 100 * limits.free_percent,
            },
            _ => Disk { free: u64::MAX, floor: 0 },
        }
    }

    pub fn put(&self, bytes: &[u8], rank: Rank, limits: &Limits) -> io::Result<Copy> {
        self.put_with(rank, bytes.len() as u64, limits, |pack, offset| {
            pack.write_all_at(bytes, offset).map(|()| Hash::of(bytes))
        })
    }

    /// Copies a range of a file, of any length.
    pub fn put_range(
        &self,
        (file, start, length): (&File, u64, u64),
        rank: Rank,
        limits: &Limits,
    ) -> io::Result<Copy> {
        self.put_with(rank, length, limits, |pack, mut offset| {
            let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
            each_chunk(file, start, length, |chunk| {
                hasher.update(chunk);
                pack.write_all_at(chunk, offset).map(|()| offset += chunk.len() as u64)
            })?;
            Ok(Hash(hasher.digest128()))
        })
    }

    /// `write` puts `length` bytes into a pack at an offset, and gives their hash.
    pub fn put_with<E: From<io::Error>>(
        &self,
        rank: Rank,
        length: u64,
        limits: &Limits,
        write: impl FnOnce(&File, u64) -> Result<Hash, E>,
    ) -> Result<Copy, E> {
        let has_room = |pack: &Pack| {
            pack.length + length <= PACK_BYTES.min(limits.bytes / 32)
                && now_ns() - (pack.id as i64) < PACK_AGE_NS
                && pack.file.metadata().is_ok_and(|file| file.nlink() > 0)
        };
        // It is taken out, so that a long copy holds up no other thread.
        let open = self.packs.lock().open[rank as usize].take().filter(has_room);
        let mut pack = open.map_or_else(|| self.new_pack(rank), Ok)?;
        let (id, offset) = (pack.id, pack.length);
        let written = write(&pack.file, offset);
        match written {
            Ok(_) => pack.length += length,
            Err(_) => drop(pack.file.set_len(offset)),
        }
        self.packs.lock().unsynced.insert(id);
        // An open descriptor would keep a dropped pack's room taken.
        if pack.length < PACK_BYTES {
            self.packs.lock().open[rank as usize] = Some(pack);
        }
        Ok(Copy { pack: id, offset, length, hash: written? })
    }

    /// Makes durable what this process has put into packs, and the journal's name.
    pub fn sync(&self) -> io::Result<()> {
        let unsynced = std::mem::take(&mut self.packs.lock().unsynced);
        let packs = unsynced.into_iter().map(|id| self.pack_path(id));
        for path in packs.chain([self.path(KEPT_DIR), self.path("")]) {
            // One that has been dropped needs no sync.
            File::open(path).iter().try_for_each(File::sync_data)?;
        }
        Ok(())
    }

    /// From now on, [`Store::sync`] covers what is put.
    pub fn begin_sync(&self) {
        self.packs.lock().unsynced.clear();
    }

    pub(super) fn close_packs(&self) {
        self.packs.lock().open = Default::default();
    }

    fn new_pack(&self, rank: Rank) -> io::Result<Pack> {
        let create = |path| File::options().write(true).create_new(true).mode(0o600).open(path);
        self.name_pack(rank, create).map(|(id, file)| Pack { id, file, length: 0 })
    }

    /// An id is the time, with the rank in its last three bits.
    fn name_pack<T>(
        &self,
        rank: Rank,
        make: impl Fn(PathBuf) -> io::Result<T>,
    ) -> io::Result<(u64, T)> {
        loop {
            let id = now_ns() as u64 & !7 | rank as u64;
            match make(self.pack_path(id)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return Ok((id, made?)),
            }
        }
    }

    /// Makes a pack of a file that will not change, by a hard link. Gives its id.
    pub fn adopt(&self, file: &std::path::Path, rank: Rank) -> io::Result<u64> {
        self.name_pack(rank, |path| std::fs::hard_link(file, path)).map(|(id, ())| id)
    }

    /// For when the log refers to none of it.
    pub fn drop_all_kept(&self) {
        self.close_packs();
        let entries = std::fs::read_dir(self.path(KEPT_DIR)).into_iter().flatten().flatten();
        entries.for_each(|entry| drop(std::fs::remove_file(entry.path())));
    }

    pub fn pack_path(&self, id: u64) -> PathBuf {
        self.path(format!("{KEPT_DIR}/{}-pack-{id:016x}", id & 7))
    }

    pub fn held_path(&self, id: FileId, rank: Rank) -> PathBuf {
        self.path(format!("{KEPT_DIR}/{}-held-{:x}-{:x}", rank as u8, id.inode, id.born_ns))
    }

    /// Gives a file a name in the store. That needs no room, but one filesystem.
    pub fn hold(
        &self,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        id: FileId,
        rank: Rank,
    ) -> io::Result<()> {
        match fs::linkat(dir, name, CWD, self.held_path(id, rank), AtFlags::empty()) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            linked => Ok(linked?),
        }
    }

    /// Whether a file in this directory can be linked to from the store.
    pub fn can_hold(&self, dir: BorrowedFd<'_>) -> bool {
        let mount = |found: fs::Statx| (found.stx_dev_major, found.stx_dev_minor, found.stx_mnt_id);
        let own = fs::statx(CWD, self.path(KEPT_DIR), AtFlags::empty(), StatxFlags::MNT_ID);
        let other = fs::statx(dir, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID);
        own.is_ok() && own.map(mount) == other.map(mount)
    }

    pub fn held(&self, id: FileId) -> Option<(PathBuf, FileStat)> {
        [Rank::Binary, Rank::Medium, Rank::Rebuildable].into_iter().find_map(|rank| {
            let path = self.held_path(id, rank);
            let stat = FileStat::at(CWD, path.as_os_str()).ok()?;
            Some((path, stat))
        })
    }

    /// For a held file that has a name in the workspace again.
    pub fn release(&self, id: FileId) {
        while self.held(id).is_some_and(|(path, _)| std::fs::remove_file(path).is_ok()) {}
    }

    pub fn has_pack(&self, id: u64) -> bool {
        self.pack_path(id).exists()
    }

    pub fn has(&self, unit: KeptFile) -> bool {
        match unit {
            KeptFile::Pack(id) => self.has_pack(id),
            KeptFile::Held(id) => self.held(id).is_some(),
        }
    }
}
