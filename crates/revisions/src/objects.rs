//! Git's objects, from a `git cat-file --batch` that is kept for a while.
//!
//! Revisions go to it as input, so none can be taken for an option. Objects are cached by id.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bstr::ByteSlice;
use parking_lot::Mutex;
use quick_cache::Weighter;
use rustix::io::Errno;

use super::process::{GitProcess, Launcher, missing};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::limits::{IDLE_CACHE_BYTES, MIB, PARSE_BYTES};
use lensfs_workspace::source::GIT_DIR;

pub const DIRECTORY: u32 = 0o040000;
pub const LINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;

const CACHE_BYTES: u64 = 64 * MIB as u64;
const LARGEST_CACHED: u64 = MIB as u64;
/// A git holds packs open that may have been deleted, and does not see new grafts.
const KEPT_FOR: Duration = Duration::from_secs(30);
const MOST_IDLE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id {
    bytes: [u8; 32],
    length: u8,
}

impl Id {
    pub fn new(hash: &[u8]) -> Id {
        let mut bytes = [0; 32];
        bytes[..hash.len()].copy_from_slice(hash);
        Id { bytes, length: hash.len() as u8 }
    }

    pub fn padded(self) -> [u8; 32] {
        self.bytes
    }

    pub fn parse(hex: &[u8]) -> Option<Id> {
        let digit = |digit: u8| char::from(digit).to_digit(16);
        let byte = |&[high, low]: &[u8; 2]| Some((digit(high)? << 4 | digit(low)?) as u8);
        let pairs = matches!(hex.len(), 40 | 64).then(|| hex.as_chunks().0)?;
        Some(Id::new(&pairs.iter().map(byte).collect::<Option<Vec<u8>>>()?))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes[..self.length.into()].iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

pub struct TreeEntry {
    pub name: Box<[u8]>,
    pub mode: u32,
    pub id: Id,
}

#[derive(Clone, Copy)]
pub struct CommitHead {
    pub id: Id,
    pub tree: Id,
    /// In seconds.
    pub time: u64,
}

#[derive(Clone)]
enum Cached {
    /// By name.
    Tree(Arc<[TreeEntry]>),
    Blob(Arc<Vec<u8>>),
    /// Of a blob that is too large to keep.
    Size(u64),
}

#[derive(Clone)]
struct Weight;

impl Weighter<Id, Cached> for Weight {
    fn weight(&self, _: &Id, object: &Cached) -> u64 {
        128 + match object {
            Cached::Tree(entries) => entries.len() as u64 * 96,
            Cached::Blob(bytes) => bytes.len() as u64,
            Cached::Size(_) => 0,
        }
    }
}

/// An id names its content, so no entry can be stale. All repositories that replace none share them.
pub struct ObjectCache(quick_cache::sync::Cache<Id, Cached, Weight>);

impl ObjectCache {
    pub fn new() -> ObjectCache {
        ObjectCache(quick_cache::sync::Cache::with_weighter(256, CACHE_BYTES, Weight))
    }

    pub fn drop_if_large(&self) {
        if self.0.weight() > IDLE_CACHE_BYTES {
            self.0.clear();
        }
    }
}

pub struct Objects {
    launcher: Arc<Launcher>,
    cache: Arc<ObjectCache>,
    hash_bytes: usize,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    processes: Vec<GitProcess>,
    is_watched: bool,
}

enum BatchReply {
    Missing,
    Ambiguous,
    Object { id: Id, kind: Vec<u8>, bytes: Vec<u8> },
}

type Admit<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

impl Objects {
    pub fn new(launcher: Arc<Launcher>, cache: Arc<ObjectCache>, hash_bytes: usize) -> Objects {
        Objects { launcher, cache, hash_bytes, idle: Arc::default() }
    }

    /// `None` if git knows no such name. The name is input to git, and never an argument.
    pub fn commit(&self, name: &[u8], budget: &Budget<'_>) -> Result<Option<CommitHead>> {
        if name.is_empty() || name.len() > 1000 || name.iter().any(u8::is_ascii_control) {
            return Ok(None);
        }
        let not_one = || Failure::new(Errno::NOENT, "it is no commit");
        let mut admit = |size| if size > PARSE_BYTES as u64 { Err(not_one()) } else { Ok(()) };
        let was_running = !self.idle.lock().processes.is_empty();
        let mut reply = self.ask(name, &mut admit, budget)?;
        if was_running && matches!(reply, BatchReply::Missing) {
            // It may have started before a fetch deepened the history, or added the remote.
            self.idle.lock().processes.clear();
            reply = self.ask(name, &mut admit, budget)?;
        }
        match reply {
            BatchReply::Missing => Ok(None),
            BatchReply::Ambiguous => fail!(INVAL, "several objects start so; give more digits"),
            BatchReply::Object { id, kind, .. } if kind == b"tag" => {
                let peeled = self.commit(format!("{id}^{{commit}}").as_bytes(), budget)?;
                peeled.ok_or_else(not_one).map(Some)
            }
            BatchReply::Object { id, kind, bytes } => {
                let field =
                    |name: &str| bytes.lines().find_map(|it| it.strip_prefix(name.as_bytes()));
                let tree = field("tree ").filter(|_| kind == b"commit").and_then(Id::parse);
                let time =
                    || field("committer ")?.rsplit_str(" ").nth(1)?.to_str().ok()?.parse().ok();
                let time = time().map_or(0, |time: u32| time.into());
                Ok(Some(CommitHead { id, tree: tree.ok_or_else(not_one)?, time }))
            }
        }
    }

    /// By name. It lacks the names that git would refuse to check out.
    pub fn tree(&self, id: Id, budget: &Budget<'_>) -> Result<Arc<[TreeEntry]>> {
        if let Some(Cached::Tree(entries)) = self.cache.0.get(&id) {
            return Ok(entries);
        }
        let bytes = self.object(id, &mut lensfs_workspace::source::check_size, budget)?;
        let Some(entries) = parse_tree(&bytes, self.hash_bytes) else {
            fail!(IO, "git's tree {id} is damaged");
        };
        let entries: Arc<[TreeEntry]> = entries.into();
        self.cache.0.insert(id, Cached::Tree(entries.clone()));
        Ok(entries)
    }

    /// Reads it once `admit` has accepted its size.
    pub fn blob(&self, id: Id, admit: Admit<'_>, budget: &Budget<'_>) -> Result<Arc<Vec<u8>>> {
        match self.cache.0.get(&id) {
            Some(Cached::Blob(bytes)) => return admit(bytes.len() as u64).map(|()| bytes),
            Some(Cached::Size(size)) => {
                admit(size)?;
                return self.object(id, &mut |_| Ok(()), budget).map(Arc::new);
            }
            _ => {}
        }
        let mut note_size = |size| {
            if size > LARGEST_CACHED {
                self.cache.0.insert(id, Cached::Size(size));
            }
            admit(size)
        };
        let bytes = Arc::new(self.object(id, &mut note_size, budget)?);
        if bytes.len() as u64 <= LARGEST_CACHED {
            self.cache.0.insert(id, Cached::Blob(bytes.clone()));
        }
        Ok(bytes)
    }

    pub fn size(&self, id: Id, budget: &Budget<'_>) -> Result<u64> {
        let mut found = None;
        let mut only_if_small = |size| {
            found = Some(size);
            if size > LARGEST_CACHED { Err(Errno::FBIG.into()) } else { Ok(()) }
        };
        let read = self.blob(id, &mut only_if_small, budget);
        found.map_or_else(|| read.map(|bytes| bytes.len() as u64), Ok)
    }

    fn object(&self, id: Id, admit: Admit<'_>, budget: &Budget<'_>) -> Result<Vec<u8>> {
        match self.ask(id.to_string().as_bytes(), admit, budget)? {
            BatchReply::Object { bytes, .. } => Ok(bytes),
            _ => Err(missing()),
        }
    }

    /// A git that is left in the middle of a reply is dropped.
    fn ask(&self, name: &[u8], admit: Admit<'_>, budget: &Budget<'_>) -> Result<BatchReply> {
        let request = [name, b"\n"].concat();
        let idle = self.idle.lock().processes.pop();
        let process = match idle.filter(|process| process.send(&request).is_ok()) {
            Some(process) => process,
            None => {
                let process = self.launcher.start(["cat-file", "--batch"], None)?;
                // If it has died already, it says why below.
                let _ = process.send(&request);
                process
            }
        };
        let mut output = process.output(budget);
        let Some(header) = output.line()? else {
            return process.finish(budget).and(Err(Failure::new(Errno::IO, "git gave no answer")));
        };
        let reply = match header.split_str(" ").collect::<Vec<_>>()[..] {
            [.., b"ambiguous"] => BatchReply::Ambiguous,
            [id, kind, size]
                if let Some(id) = Id::parse(id)
                    && let Ok(size) = size.to_str_lossy().parse() =>
            {
                admit(size)?;
                let mut bytes = output.bytes(size as usize + 1)?;
                bytes.pop();
                BatchReply::Object { id, kind: kind.into(), bytes }
            }
            _ => BatchReply::Missing,
        };
        self.keep(process);
        Ok(reply)
    }

    fn keep(&self, process: GitProcess) {
        let mut idle = self.idle.lock();
        if !idle.is_watched {
            let watched = Arc::downgrade(&self.idle);
            let thread = std::thread::Builder::new().name("git".into());
            idle.is_watched = thread.spawn(move || dismiss_later(&watched)).is_ok();
        }
        if idle.is_watched && idle.processes.len() < MOST_IDLE {
            idle.processes.push(process);
        }
    }
}

fn dismiss_later(idle: &Weak<Mutex<Idle>>) {
    std::thread::sleep(KEPT_FOR);
    let dismissed = idle.upgrade().map(|idle| std::mem::take(&mut *idle.lock()));
    drop(dismissed);
}

fn parse_tree(mut rest: &[u8], hash_bytes: usize) -> Option<Vec<TreeEntry>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (head, after) = rest.split_once_str(b"\0")?;
        let ((mode, name), id);
        ((mode, name), (id, rest)) =
            (head.split_once_str(" ")?, after.split_at_checked(hash_bytes)?);
        let mode = canonical_mode(u32::from_str_radix(mode.to_str().ok()?, 8).ok()?);
        let is_path = matches!(name, b"" | b"." | b"..") || name.contains(&b'/');
        if !is_path && !name.eq_ignore_ascii_case(GIT_DIR.as_bytes()) {
            entries.push(TreeEntry { name: name.into(), mode, id: Id::new(id) });
        }
    }
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    entries.dedup_by(|one, other| one.name == other.name);
    Some(entries)
}

/// Git knows two modes of a regular file.
pub fn canonical_mode(mode: u32) -> u32 {
    match mode & libc::S_IFMT {
        libc::S_IFREG if mode & 0o100 == 0 => 0o100644,
        libc::S_IFREG => 0o100755,
        kind @ (DIRECTORY | LINK) => kind,
        _ => SUBMODULE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_sorted_by_name_and_holds_no_way_out() {
        let row = |head: &str| [head.as_bytes(), &[0], &[7; 20]].concat();
        let heads = ["100664 a.b", "40000 a", "40000 ..", "100644 x/y", "40000 .GIT"];
        let bytes = heads.map(row).concat();
        let entries = parse_tree(&bytes, 20).unwrap();
        let found: Vec<_> = entries.iter().map(|entry| (&*entry.name, entry.mode)).collect();
        assert_eq!(found, [(&b"a"[..], DIRECTORY), (b"a.b", 0o100644)]);
        assert!(Id::parse("07".repeat(20).as_bytes()) == Some(entries[0].id));
        assert!(parse_tree(&bytes[..bytes.len() - 1], 20).is_none());
    }
}
