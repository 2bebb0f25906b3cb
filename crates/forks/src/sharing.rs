//! Which files a project and its forks have in common, by hard links.
//!
//! Each fork has a table of them, sorted by inode. A file in it is never changed through lensfs:
//! whoever would change it first gets a copy. So if its size or time differs from the table's, a
//! program outside has changed it, and the fork no longer serves it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_history::{FORKS_DIR, Storage};
use lensfs_tree::{Shared, Sharing, Tree, fd_path};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Statx, StatxFlags, StatxTimestamp};

pub(crate) const TABLE_NAME: &str = "shared";
const ROW_BYTES: usize = 32;
/// In place of the time of a git object, which git sets anew whenever it meets the object again.
const ANY_TIME: u64 = u64::MAX;

/// The inode number, the time of birth, the size and the time of modification.
pub(crate) type Row = [u64; 4];

pub(crate) fn statx(
    dir: impl std::os::fd::AsFd,
    name: &std::ffi::OsStr,
) -> rustix::io::Result<Statx> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
    rustix::fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)
}

pub(crate) fn nanos(time: StatxTimestamp) -> i64 {
    time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into())
}

pub(crate) fn row(file: &Statx, is_object: bool) -> Row {
    let born =
        if file.stx_mask & StatxFlags::BTIME.bits() != 0 { nanos(file.stx_btime) } else { 0 };
    let modified = if is_object { ANY_TIME } else { nanos(file.stx_mtime) as u64 };
    [file.stx_ino, born as u64, file.stx_size, modified]
}

pub(crate) fn table(mut rows: Vec<Row>) -> Vec<u8> {
    rows.sort_unstable();
    rows.into_iter().flatten().flat_map(u64::to_le_bytes).collect()
}

/// It reads only the rows on its way, so that the cost hardly grows with the dependencies.
fn look_up(table: &File, file: &Statx) -> Option<Shared> {
    let now = row(file, false);
    let (mut low, mut high) = (0, table.metadata().ok()?.len() / ROW_BYTES as u64);
    const WINDOW: u64 = 128;
    while high - low > WINDOW {
        let (middle, mut inode) = (low + (high - low) / 2, [0; 8]);
        table.read_exact_at(&mut inode, middle * ROW_BYTES as u64).ok()?;
        if u64::from_le_bytes(inode) <= now[0] { low = middle } else { high = middle }
    }
    let mut bytes = vec![0; (high - low) as usize * ROW_BYTES];
    table.read_exact_at(&mut bytes, low * ROW_BYTES as u64).ok()?;
    let numbers: Vec<u64> = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
    let then: &Row = numbers.as_chunks().0.iter().find(|then: &&Row| then[..2] == now[..2])?;
    Some(match then[3] {
        ANY_TIME if then[2] == now[2] => Shared::Object,
        _ if *then == now => Shared::Intact,
        _ => Shared::Spoiled,
    })
}

struct OfProject(Arc<Storage>);

struct OfFork {
    table: File,
    spoiled: Mutex<BTreeSet<PathBuf>>,
}

/// For a workspace, whether or not it has forks yet. A user may also name a fork's own files as one.
pub fn sharing_of(tree: &Tree, storage: Arc<Storage>) -> Option<Arc<dyn Sharing>> {
    match crate::Forks::name_at(tree.path()) {
        Some(_) => of_fork(&File::open(tree.path().parent()?).ok()?),
        None => Some(Arc::new(OfProject(storage))),
    }
}

/// `dir` is the fork's own directory.
pub(crate) fn of_fork(dir: &File) -> Option<Arc<dyn Sharing>> {
    let table = File::open(fd_path(dir).join(TABLE_NAME)).ok()?;
    let is_empty = table.metadata().is_ok_and(|it| it.len() == 0);
    (!is_empty).then(|| Arc::new(OfFork { table, spoiled: Mutex::default() }) as Arc<dyn Sharing>)
}

impl Sharing for OfProject {
    fn shared(&self, file: BorrowedFd<'_>) -> Option<Shared> {
        let file = statx(file, "".as_ref()).ok().filter(|it| it.stx_nlink > 1 && is_regular(it))?;
        let forks = std::fs::read_dir(self.0.state().ok()?.path(FORKS_DIR)).ok()?.flatten();
        let mut tables = forks.filter_map(|fork| File::open(fork.path().join(TABLE_NAME)).ok());
        // What a program outside has written is the project's own.
        tables
            .find_map(|table| look_up(&table, &file))
            .map(|it| if it == Shared::Spoiled { Shared::Intact } else { it })
    }
}

impl Sharing for OfFork {
    fn shared(&self, file: BorrowedFd<'_>) -> Option<Shared> {
        look_up(&self.table, &statx(file, "".as_ref()).ok().filter(is_regular)?)
    }

    fn may_read(&self, file: BorrowedFd<'_>, path: &Path) -> bool {
        let is_spoiled = self.shared(file) == Some(Shared::Spoiled);
        if is_spoiled && self.spoiled.lock().insert(path.into()) {
            tracing::warn!("{}: a program outside has changed it in the project", path.display());
        }
        !is_spoiled
    }

    fn spoiled(&self) -> Vec<PathBuf> {
        self.spoiled.lock().iter().cloned().collect()
    }
}

fn is_regular(file: &Statx) -> bool {
    u32::from(file.stx_mode) & libc::S_IFMT == libc::S_IFREG
}
