//! Edit records of version 1: the line `lensfs-edit 1`, a header in JSON, each file's old and new
//! bytes, and the XXH3-64 of all that. The journal of an edit is its record under another name.

use std::path::{Path, PathBuf};

use crate::StepId;
use bstr::ByteSlice;
use lensfs_text::quoting::unquote;
use serde::Deserialize;

use super::Old;
use super::events::{OldChange, OldFile, OldStep};
use crate::error::{At, Error, Result};
use crate::file::{FileId, FileStat, StoredPath, Xattrs};
use crate::record::{Content, Step};
use crate::store::Rank;
use crate::transaction::Site;

#[derive(Deserialize)]
pub struct OldEdit {
    pub id: StepId,
    time: i64,
    time_ns: Option<i64>,
    caller: String,
    undoes: Option<StepId>,
    interrupted: bool,
    pub files: Vec<EditedFile>,
    unchanged: Vec<QuotedPath>,
    /// Outermost first.
    pub made_dirs: Vec<QuotedPath>,
    /// They gave way to a file. With their modes, innermost first.
    pub cleared_dirs: Vec<(QuotedPath, u32)>,
    /// A part of the names of its staged files.
    pub process: u32,
}

#[derive(Deserialize)]
pub struct EditedFile {
    pub before: Option<EditedSide>,
    pub after: Option<EditedSide>,
    /// The new bytes are stored without so many at each end that the old have too.
    shared: (usize, usize),
    /// The directory of its staged files.
    pub shelf: QuotedPath,
    pub in_place: bool,
}

#[derive(Deserialize)]
pub struct EditedSide {
    pub path: QuotedPath,
    size: usize,
    pub metadata: EditedMetadata,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Deserialize)]
pub struct EditedMetadata {
    pub mode: u32,
    owner: Option<(u32, u32)>,
    xattrs: Xattrs,
    pub inode: u64,
    has_other_names: bool,
    /// Of modification and of change.
    times_ns: Option<(i64, i64)>,
}

#[derive(Deserialize, PartialEq)]
#[serde(from = "String")]
pub struct QuotedPath(pub PathBuf);

impl From<String> for QuotedPath {
    fn from(text: String) -> QuotedPath {
        QuotedPath(unquote(text.as_bytes()))
    }
}

pub fn file_name(id: StepId) -> String {
    format!("edit-{id}")
}

pub fn id_of(name: &str) -> Option<StepId> {
    name.strip_prefix("edit-")?.parse().ok()
}

/// Gives the rest of a file that starts with the line `NAME 1`, and `None` if it is damaged.
pub fn after_signature<'b>(bytes: &'b [u8], name: &str) -> Result<Option<&'b [u8]>> {
    let split = || {
        let (line, rest) = bytes.split_once_str("\n")?;
        Some((line.to_str().ok()?.strip_prefix(name)?.trim().parse::<u32>().ok()?, rest))
    };
    match split() {
        Some((version @ 2.., _)) => Err(Error::LaterFormat(version.to_string())),
        found => Ok(found.map(|(_, rest)| rest)),
    }
}

pub fn read_all(site: Site<'_>, dir: &Path, old: &mut Old) -> Result<()> {
    for path in super::old_files(dir) {
        if let Some(id) = path.file_name().and_then(|name| id_of(name.to_str()?)) {
            old.last_id = old.last_id.max(id);
            match OldEdit::read(&path)? {
                Some(edit) => drop(old.steps.insert(edit.id, edit.step(site)?)),
                None => old.damaged.push(path),
            }
        }
    }
    Ok(())
}

impl OldEdit {
    /// `None` if it is damaged.
    pub fn read(path: &Path) -> Result<Option<OldEdit>> {
        let bytes = std::fs::read(path).at(path)?;
        let parse = |rest: &[u8]| {
            let (whole, checksum) = bytes.split_last_chunk()?;
            let (header, mut blobs) = rest.split_once_str("\n")?;
            let mut edit: OldEdit = serde_json::from_slice(header).ok()?;
            edit.files.iter_mut().try_for_each(|file| file.take_bytes(&mut blobs))?;
            (xxhash_rust::xxh3::xxh3_64(whole) == u64::from_le_bytes(*checksum)).then_some(edit)
        };
        Ok(after_signature(&bytes, "lensfs-edit ").at(path)?.and_then(parse))
    }

    fn step(&self, site: Site<'_>) -> Result<OldStep> {
        let mut changes =
            self.files.iter().map(|file| file.change(site)).collect::<Result<Vec<_>>>()?;
        let made = |dir: &QuotedPath| Some(OldFile::directory(&dir.0, libc::S_IFDIR | 0o755));
        changes.extend(self.made_dirs.iter().map(|dir| OldChange::new(None, made(dir))));
        let cleared = self.cleared_dirs.iter().map(|(dir, mode)| OldFile::directory(&dir.0, *mode));
        changes.extend(cleared.map(|dir| OldChange::new(Some(dir), None)));
        let undoes = self.undoes.map(|id| (id, id));
        let label = Step {
            id: self.id,
            started_ns: self.time_ns.unwrap_or(self.time.saturating_mul(1_000_000_000)),
            caller: self.caller.clone(),
            undoes,
            takes_back: Vec::from_iter(undoes.filter(|_| !self.interrupted)),
            is_interrupted: self.interrupted,
            unchanged: self.unchanged.iter().map(|path| StoredPath::from(&path.0)).collect(),
            ..Step::default()
        };
        Ok(OldStep { label, groups: vec![changes], has_unkept: false })
    }
}

impl EditedFile {
    pub fn both(&self) -> Option<(&EditedSide, &EditedSide)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    pub fn is_relocated(&self) -> bool {
        self.both().is_none_or(|(old, new)| old.path != new.path)
    }

    fn take_bytes(&mut self, blobs: &mut &[u8]) -> Option<()> {
        let (prefix, suffix) = self.shared;
        let old = blobs.split_off(..self.before.as_ref().map_or(0, |side| side.size))?;
        self.before.iter_mut().for_each(|side| side.bytes = old.into());
        if let Some(new) = &mut self.after {
            let middle = blobs.split_off(..new.size.checked_sub(prefix.checked_add(suffix)?)?)?;
            new.bytes =
                [old.get(..prefix)?, middle, &old[old.len().checked_sub(suffix)?..]].concat();
        }
        Some(())
    }

    fn change(&self, site: Site<'_>) -> Result<OldChange> {
        let is_moved_only = self.both().is_some_and(|(old, new)| old.bytes == new.bytes);
        let is_in_place = self.in_place || is_moved_only;
        let before = self.before.as_ref().map(|old| old.file(site)).transpose()?;
        let mut after = self.after.as_ref().map(|new| new.file(site)).transpose()?;
        // The new side's numbers are those of the old file.
        if let Some(new) = after.as_mut().filter(|_| !is_moved_only) {
            (new.stat.modified_ns, new.stat.changed_ns) = (0, 0);
            new.stat.id.inode *= u64::from(is_in_place);
        }
        Ok(OldChange { is_in_place, ..OldChange::new(before, after) })
    }
}

impl EditedSide {
    fn file(&self, site: Site<'_>) -> Result<OldFile> {
        let EditedMetadata { mode, owner, inode, has_other_names, times_ns, .. } = self.metadata;
        let (size, (modified_ns, changed_ns)) = (self.size as u64, times_ns.unwrap_or_default());
        let (id, links) = (FileId { inode, born_ns: 0 }, 1 + u32::from(has_other_names));
        let copy = site.store.put(&self.bytes, Rank::of(size, &self.bytes, true), site.limits)?;
        Ok(OldFile {
            path: (&self.path.0).into(),
            stat: FileStat { id, mode, owner, links, size, modified_ns, changed_ns, device: None },
            xattrs: self.metadata.xattrs.clone(),
            bytes: Some(Content::Copied(copy)),
        })
    }
}
