//! The files backend: a loose file for each ref, over `packed-refs`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::value::{Peeled, RefContent};
use super::{RefKey, RefValue, RefValues, Updates, Writes};
use crate::bytes::{hex, id_from_hex};
use crate::{GitDir, Unreadable};

const PACKED_REFS: &str = "packed-refs";
/// Git cannot open a longer path.
const MOST_NAME_BYTES: usize = 4096;

pub struct FilesBackend {
    loose: BTreeSet<BString>,
    packed: Vec<u8>,
}

impl FilesBackend {
    pub fn read(dir: &dyn GitDir, values: &mut RefValues) -> Result<FilesBackend, Unreadable> {
        let packed = dir.read(Path::new(PACKED_REFS))?.unwrap_or_default();
        parse_packed(&packed, values).ok_or(Unreadable)?;
        let mut loose = BTreeSet::new();
        let mut unread = vec![(PathBuf::from("HEAD"), false), (PathBuf::from("refs"), true)];
        while let Some((path, is_dir)) = unread.pop() {
            let name = path.as_os_str().as_bytes();
            if name.len() > MOST_NAME_BYTES {
                return Err(Unreadable);
            } else if is_dir {
                let inside = dir.list(&path)?.into_iter();
                unread.extend(inside.map(|(name, is_dir)| (path.join(name), is_dir)));
            } else if can_be_loose(name)
                && let Some(bytes) = dir.read(&path)?
            {
                values.insert(RefKey::Ref(name.into()), parse_loose(bytes));
                loose.insert(name.into());
            }
        }
        Ok(FilesBackend { loose, packed })
    }

    /// `packed-refs` comes first, so that removing a loose file never uncovers an older value.
    pub fn writes(&self, updates: &Updates) -> Result<Writes, BString> {
        let (mut deleted, mut written) = (BTreeSet::new(), Writes::new());
        for (key, value) in updates {
            let name = match key {
                RefKey::Ref(name) if can_be_loose(name) => name,
                _ => return Err(key.name().into()),
            };
            let bytes = match value.map(|value| &value.0) {
                None => {
                    deleted.insert(name.as_bytes());
                    continue;
                }
                Some(RefContent::Direct { id, .. }) => format!("{}\n", hex(id)).into_bytes(),
                Some(RefContent::Symbolic(target)) => [b"ref: ", target.as_bytes(), b"\n"].concat(),
                Some(RefContent::Garbage(bytes)) => bytes.to_vec(),
                Some(RefContent::Log { .. }) => return Err(name.clone()),
            };
            written.push((path_of(name), Some(bytes)));
        }
        let packed = self.packed_without(&deleted).map(|bytes| (PACKED_REFS.into(), Some(bytes)));
        let removed = deleted.iter().filter(|name| self.loose.contains(name.as_bstr()));
        let removed = removed.map(|name| (path_of(name), None));
        Ok(packed.into_iter().chain(removed).chain(written).collect())
    }

    /// `None` if it has none of them.
    fn packed_without(&self, names: &BTreeSet<&[u8]>) -> Option<Vec<u8>> {
        let (mut out, mut is_dropped) = (Vec::new(), false);
        for line in self.packed.split_inclusive(|byte| *byte == b'\n') {
            // A peeled id belongs to the line above it.
            if !line.starts_with(b"^") {
                is_dropped = packed_ref(line).is_some_and(|(name, _)| names.contains(name));
            }
            if !is_dropped {
                out.extend(line);
            }
        }
        (out.len() < self.packed.len()).then_some(out)
    }
}

fn parse_packed(packed: &[u8], values: &mut RefValues) -> Option<()> {
    let mut lines = packed.split_inclusive(|byte| *byte == b'\n').peekable();
    lines.next_if(|line| line.starts_with(b"#"));
    while let Some(line) = lines.next() {
        let (name, id) = packed_ref(line)?;
        let peeled = match lines.next_if(|line| line.starts_with(b"^")) {
            Some(line) => {
                Some(id_from_hex(line[1..].trim_ascii_end()).filter(|it| it.len() == id.len())?)
            }
            None => None,
        };
        if name.starts_with(b"refs/") && can_be_loose(name) {
            values.insert(
                RefKey::Ref(name.into()),
                RefValue(RefContent::Direct { id, peeled: Peeled(peeled) }),
            );
        }
    }
    Some(())
}

/// The name and the id.
fn packed_ref(line: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let (id, name) = line.strip_suffix(b"\n")?.split_once_str(" ")?;
    Some((name, id_from_hex(id)?))
}

fn parse_loose(bytes: Vec<u8>) -> RefValue {
    // Git ignores what follows an id and white space.
    let first_word = bytes.split(u8::is_ascii_whitespace).next();
    RefValue(if let Some(target) = bytes.strip_prefix(b"ref:") {
        RefContent::Symbolic(target.trim_ascii().into())
    } else if let Some(id) = first_word.and_then(id_from_hex) {
        RefContent::Direct { id, peeled: Peeled::default() }
    } else {
        RefContent::Garbage(bytes.into())
    })
}

/// Looser than git's rules for names, but no such path leads out of `refs/` or to a lock.
fn can_be_loose(name: &[u8]) -> bool {
    let is_plain = |part: &[u8]| !matches!(part, b"" | b"." | b"..") && !part.contains(&0);
    name == b"HEAD"
        || name.starts_with(b"refs/")
            && !name.ends_with(b".lock")
            && name.split_str("/").all(is_plain)
}

fn path_of(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name).into()
}
