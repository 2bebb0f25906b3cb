//! A tree at one moment: bytes, modes, and which names share a file.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

pub struct Snapshot {
    entries: BTreeMap<PathBuf, (u32, BString)>,
    inodes: BTreeMap<PathBuf, u64>,
    links: BTreeSet<Vec<PathBuf>>,
}

/// Inode numbers do not count: a file that comes back may be a new one.
impl PartialEq for Snapshot {
    fn eq(&self, other: &Snapshot) -> bool {
        self.entries == other.entries && self.links == other.links
    }
}

impl Snapshot {
    pub fn of(dir: &Path) -> Snapshot {
        let entries = super::contents(dir);
        let (mut inodes, mut names) = (BTreeMap::new(), BTreeMap::<u64, Vec<PathBuf>>::new());
        for path in entries.keys() {
            let stat = dir.join(path).symlink_metadata().unwrap();
            inodes.insert(path.clone(), stat.ino());
            if stat.is_file() {
                names.entry(stat.ino()).or_default().push(path.clone());
            }
        }
        let links = names.into_values().filter(|names| names.len() > 1).collect();
        Snapshot { entries, inodes, links }
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.entries.get(path).is_some_and(|(mode, _)| mode & libc::S_IFMT == libc::S_IFDIR)
    }

    pub fn are_linked(&self, one: &Path, other: &Path) -> bool {
        self.inodes.get(one).is_some_and(|inode| self.inodes.get(other) == Some(inode))
    }

    /// The paths whose presence, mode or bytes differ.
    pub fn changed<'a>(&'a self, other: &'a Snapshot) -> BTreeSet<&'a Path> {
        let all = self.entries.keys().chain(other.entries.keys()).map(PathBuf::as_path);
        all.filter(|path| self.entries.get(*path) != other.entries.get(*path)).collect()
    }

    /// Fails with a line for each difference.
    pub fn expect(&self, wanted: &Snapshot) -> Result<(), String> {
        let mut lines = Vec::new();
        for path in self.changed(wanted) {
            let (found, wanted) = (self.entries.get(path), wanted.entries.get(path));
            let same = found.zip(wanted).map_or(0, |((_, found), (_, wanted))| {
                found.iter().zip(wanted.iter()).take_while(|(one, other)| one == other).count()
            });
            let [found, wanted] = [found, wanted].map(|entry| describe(entry, same));
            lines.push(format!("{}: {found}; wanted {wanted}", path.display()));
        }
        if self.links != wanted.links {
            lines.push(format!("hard links {:?}; wanted {:?}", self.links, wanted.links));
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }
}

fn describe(entry: Option<&(u32, BString)>, from: usize) -> String {
    entry.map_or("absent".into(), |(mode, bytes)| {
        let shown = bytes[from..bytes.len().min(from + 16)].as_bstr();
        format!("mode {mode:o}, {} bytes, {shown:?} at {from}", bytes.len())
    })
}
