//! What the filesystem says of one file, in the form in which the log stores it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use lensfs_tree::{Stamp, Tree, fd_path};
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use rustix::fs::{self, AtFlags, FileType, OFlags, StatxFlags, StatxTimestamp};
use rustix::io::{Errno, Result};

/// The most that Linux allows for one attribute's value, and for the list of names.
const XATTR_BYTES: usize = 65536;
/// Opening a pipe would otherwise wait for a writer.
pub(crate) const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// Extended attributes: names with their values.
pub type Xattrs = Vec<(Vec<u8>, Vec<u8>)>;

/// Which file it is, under whatever names. The device is left out, since its number may change at a
/// reboot. The time of birth tells apart two files that had one inode number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct FileId {
    /// 0 if it is not known.
    #[n(0)]
    pub inode: u64,
    /// 0 if it is not known.
    #[n(1)]
    pub born_ns: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct FileStat {
    #[n(0)]
    pub id: FileId,
    #[n(1)]
    pub mode: u32,
    #[n(2)]
    pub owner: Option<(u32, u32)>,
    #[n(3)]
    pub links: u32,
    #[n(4)]
    pub size: u64,
    #[n(5)]
    pub modified_ns: i64,
    #[n(6)]
    pub changed_ns: i64,
    /// Of a device file: the device that it stands for.
    #[n(7)]
    pub device: Option<u64>,
}

/// All that a file has besides its bytes and names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Attributes {
    /// With the file's type.
    #[n(0)]
    pub mode: u32,
    /// User and group. `None` for a new file, whose mode the umask still narrows.
    #[n(1)]
    pub owner: Option<(u32, u32)>,
    #[n(2)]
    pub xattrs: Xattrs,
    /// `None` leaves the time of modification to the filesystem.
    #[n(3)]
    pub modified_ns: Option<i64>,
}

/// The XXH3-128 of some bytes. It finds damage, and is no defence against forgery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash(pub u128);

/// A path from the workspace's root, stored as its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StoredPath(pub PathBuf);

impl FileId {
    /// Whether both are known, and are one file.
    pub fn is(self, other: FileId) -> bool {
        self.inode != 0
            && self.inode == other.inode
            && (self.born_ns == other.born_ns || self.born_ns == 0 || other.born_ns == 0)
    }
}

impl FileStat {
    /// Of `name` in `dir`, or with no name of `dir` itself. It follows no link.
    pub fn at(dir: impl AsFd, name: &OsStr) -> Result<FileStat> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let found = fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let nanos = |time: StatxTimestamp| {
            time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into())
        };
        let has_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
        let device = fs::makedev(found.stx_rdev_major, found.stx_rdev_minor);
        Ok(FileStat {
            id: FileId {
                inode: found.stx_ino,
                born_ns: if has_birth { nanos(found.stx_btime) } else { 0 },
            },
            mode: found.stx_mode.into(),
            owner: Some((found.stx_uid, found.stx_gid)),
            links: found.stx_nlink,
            size: found.stx_size,
            modified_ns: nanos(found.stx_mtime),
            changed_ns: nanos(found.stx_ctime),
            device: (device != 0).then_some(device),
        })
    }

    pub fn of(file: impl AsFd) -> Result<FileStat> {
        FileStat::at(file, OsStr::new(""))
    }

    /// `None` if nothing is at that path.
    pub fn in_tree(tree: &Tree, path: &Path) -> Result<Option<FileStat>> {
        match tree.open(path, OFlags::PATH).and_then(FileStat::of) {
            Err(errno) if is_absence(errno) => Ok(None),
            found => found.map(Some),
        }
    }

    /// For a file of which nothing more is known.
    pub fn with_mode(mode: u32) -> FileStat {
        FileStat { mode, links: 1, ..FileStat::default() }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// A link's bytes are its target.
    pub fn has_bytes(&self) -> bool {
        self.kind().is_file() || self.kind().is_symlink()
    }

    /// Whether no write can have come between the two.
    pub fn has_bytes_of(&self, other: &FileStat) -> bool {
        !self.has_bytes() || (self.size, self.modified_ns) == (other.size, other.modified_ns)
    }

    pub fn stamp(&self) -> Stamp {
        let FileStat { id, size, modified_ns, changed_ns, .. } = *self;
        Stamp { inode: id.inode, size, modified_ns, changed_ns }
    }

    pub fn attributes(&self, xattrs: Xattrs) -> Attributes {
        Attributes { mode: self.mode, owner: self.owner, xattrs, modified_ns: None }
    }
}

impl Attributes {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }
}

impl Hash {
    pub fn of(bytes: &[u8]) -> Hash {
        Hash(xxhash_rust::xxh3::xxh3_128(bytes))
    }

    pub fn of_range(file: &File, offset: u64, length: u64) -> std::io::Result<Hash> {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        each_chunk(file, offset, length, |chunk| {
            hasher.update(chunk);
            Ok::<_, std::io::Error>(())
        })?;
        Ok(Hash(hasher.digest128()))
    }
}

/// Reads a range piece by piece. It fails if the file ends before the range does.
pub(crate) fn each_chunk<E: From<std::io::Error>>(
    file: &File,
    offset: u64,
    length: u64,
    mut take: impl FnMut(&[u8]) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    const CHUNK: u64 = 1 << 20;
    let mut buffer = vec![0; length.min(CHUNK) as usize];
    for done in (0..length).step_by(CHUNK as usize) {
        let chunk = &mut buffer[..(length - done).min(CHUNK) as usize];
        std::os::unix::fs::FileExt::read_exact_at(file, chunk, offset.saturating_add(done))?;
        take(chunk)?;
    }
    Ok(())
}

/// An undo may need a file or a directory that its owner has locked since. If `work` is denied, it is
/// tried again with the owner's read and write permission, which is then taken back.
pub(crate) fn despite_mode<T>(file: BorrowedFd<'_>, work: impl Fn() -> Result<T>) -> Result<T> {
    match work() {
        Err(Errno::ACCESS) => {
            let mode = fs::Mode::from_raw_mode(fs::fstat(file)?.st_mode);
            fs::chmod(fd_path(file), mode | fs::Mode::RUSR | fs::Mode::WUSR)
                .map_err(|_| Errno::ACCESS)?;
            let outcome = work();
            fs::chmod(fd_path(file), mode).and(outcome)
        }
        outcome => outcome,
    }
}

pub(crate) fn open_despite_mode(tree: &Tree, path: &Path, flags: OFlags) -> Result<File> {
    let open = || tree.open(path, flags).map(File::from);
    match open() {
        Err(Errno::ACCESS) => despite_mode(tree.open(path, OFlags::PATH)?.as_fd(), open),
        file => file,
    }
}

pub(crate) fn is_absence(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

pub(crate) fn now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

/// In the order of their names. The descriptor may be `O_PATH`.
pub fn read_xattrs(file: BorrowedFd<'_>) -> Result<Xattrs> {
    // Most files have none, and asking for the length spares the kernel a large buffer.
    let length = match fs::flistxattr_query(file) {
        Err(Errno::BADF) => fs::listxattr_query(fd_path(file)),
        length => length,
    };
    if matches!(length, Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(Vec::new());
    }
    let (path, mut names) = (fd_path(file), Vec::with_capacity(XATTR_BYTES));
    fs::listxattr(&path, rustix::buffer::spare_capacity(&mut names))?;
    let read = |name: &[u8]| {
        let mut value = Vec::with_capacity(XATTR_BYTES);
        fs::getxattr(&path, name, rustix::buffer::spare_capacity(&mut value))?;
        value.shrink_to_fit();
        Ok((name.to_vec(), value))
    };
    let names = names.split_str("\0").filter(|name| !name.is_empty());
    let mut all = names.map(read).collect::<Result<Xattrs>>()?;
    all.sort();
    Ok(all)
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for StoredPath {
    fn from(path: &P) -> StoredPath {
        StoredPath(path.as_ref().into())
    }
}

type Encoded<W> = std::result::Result<(), encode::Error<<W as encode::Write>::Error>>;

impl<C> Encode<C> for StoredPath {
    fn encode<W: encode::Write>(&self, out: &mut Encoder<W>, _: &mut C) -> Encoded<W> {
        out.bytes(self.0.as_os_str().as_bytes())?.ok()
    }
}

impl<C> Decode<'_, C> for StoredPath {
    fn decode(input: &mut Decoder<'_>, _: &mut C) -> std::result::Result<Self, decode::Error> {
        Ok(StoredPath(OsString::from_vec(input.bytes()?.into()).into()))
    }
}

impl<C> Encode<C> for Hash {
    fn encode<W: encode::Write>(&self, out: &mut Encoder<W>, _: &mut C) -> Encoded<W> {
        out.bytes(&self.0.to_le_bytes())?.ok()
    }
}

impl<C> Decode<'_, C> for Hash {
    fn decode(input: &mut Decoder<'_>, _: &mut C) -> std::result::Result<Self, decode::Error> {
        let bytes = input.bytes()?.try_into().map_err(|_| decode::Error::message("not a hash"))?;
        Ok(Hash(u128::from_le_bytes(bytes)))
    }
}
