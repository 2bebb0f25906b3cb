//! The timeline of version 1: a database of steps, and spools of changes that were not yet in it.
//!
//! Its values are encoded with postcard, so the order of these fields and variants is the format.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::Old;
use super::edits::after_signature;
use super::events::{OldChange, OldFile};
use crate::START;
use crate::StepId;
use crate::error::{At, Error, Result};
use crate::file::{FileId, FileStat, Hash, Xattrs};
use crate::record::{Content, Copy, Limits, Loss, Mark, ProcessId, Step};
use crate::store::Rank;
use crate::transaction::Site;

const LIMIT_NAMES: [&str; 4] =
    ["limit_bytes", "limit_days", "limit_file_bytes", "limit_free_percent"];

#[derive(Deserialize)]
struct OldStepRow {
    id: StepId,
    started_ns: i64,
    _ended_ns: i64,
    caller: String,
    command: Option<String>,
    parent: Option<ProcessId>,
    undoes: Option<(StepId, StepId)>,
    is_partial: bool,
    _is_restore: bool,
    /// Directories that were not recorded, each with whether it lost files and whether it was refilled.
    unkept: Vec<(Vec<u8>, bool, bool)>,
}

#[derive(Deserialize)]
struct ItemRow {
    before: Option<FileState>,
    after: Option<FileState>,
    _gaps: Vec<(FileState, FileState)>,
}

#[derive(Deserialize)]
pub struct FileState {
    path: Vec<u8>,
    pub mode: u32,
    owner: Option<(u32, u32)>,
    /// Its bytes are the first so many of `place`.
    size: u64,
    /// 0 if it is not known.
    pub inode: u64,
    modified_ns: i64,
    changed_ns: i64,
    has_other_names: bool,
    xattrs: Xattrs,
    place: OldPlace,
}

/// Where a file's bytes are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
enum OldPlace {
    /// They were not destroyed, or not changed.
    Untouched,
    /// They are new, and were not read.
    Unread,
    /// By their BLAKE3 hash. The store may not have them.
    Hashed([u8; 32]),
    Lost(u8),
    /// The offset and the length in the spool's data.
    Spooled(u64, u64),
    SpooledFile(u64),
}

#[derive(Deserialize)]
enum SpoolEntry {
    Step(OldStepRow),
    Change(StepId, Vec<ItemRow>),
    /// The change before it failed.
    Failed,
    /// The file is now so.
    Written(StepId, FileState),
}

struct Importer<'a> {
    site: Site<'a>,
    dir: &'a Path,
    database: Option<Connection>,
    /// The one that is being read.
    spool: Option<PathBuf>,
    /// The steps that have an edit record, which has more to say.
    edits: FxHashSet<StepId>,
    /// By place and size.
    copied: FxHashMap<(OldPlace, u64), Content>,
}

impl FileState {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    pub fn stat(&self) -> FileStat {
        let FileState { mode, owner, size, inode, modified_ns, changed_ns, .. } = *self;
        let (id, links) = (FileId { inode, born_ns: 0 }, 1 + u32::from(self.has_other_names));
        FileStat { id, mode, owner, links, size, modified_ns, changed_ns, device: None }
    }
}

/// Oldest first.
pub fn spools(dir: &Path) -> Vec<PathBuf> {
    let is_spool = |name: &str| name.starts_with("spool-") && !name.contains('.');
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let spools = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_spool));
    let mut spools: Vec<PathBuf> = spools.map(|entry| entry.path()).collect();
    spools.sort();
    spools
}

pub fn read(site: Site<'_>, dir: &Path, old: &mut Old) -> Result<()> {
    let (edits, copied) = (old.steps.keys().copied().collect(), FxHashMap::default());
    let mut importer = Importer { site, dir, database: None, spool: None, edits, copied };
    let path = dir.join("database");
    match if path.exists() { importer.read_database(&path, old) } else { Ok(()) } {
        Err(Error::Index(_)) => old.damaged.push(path),
        outcome => outcome?,
    }
    spools(dir).into_iter().try_for_each(|spool| importer.read_spool(spool, old))?;
    let counters = std::fs::read(dir.join("counters")).unwrap_or_default();
    old.last_id =
        old.last_id.max(StepId(counters.first_chunk().map_or(0, |it| u64::from_le_bytes(*it))));
    Ok(())
}

fn decode<T: for<'a> Deserialize<'a>>(row: &rusqlite::Row<'_>) -> Result<T> {
    postcard::from_bytes(&row.get::<_, Vec<u8>>(0)?).map_err(|it| Error::Index(it.to_string()))
}

impl Importer<'_> {
    fn read_database(&mut self, path: &Path, old: &mut Old) -> Result<()> {
        let open = || Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let db = open()?;
        match db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
            0 => return Ok(()),
            1 => self.database = Some(open()?),
            later => return Err(Error::LaterFormat(later.to_string())),
        }
        let limits = self.limits();
        let mut marks = db.prepare("SELECT next_step, name, time FROM checkpoints")?;
        for row in marks.query_map([], |row| <(StepId, String, i64)>::try_from(row))? {
            let (next, name, time_ns) = row?;
            let limits = limits.filter(|_| name == START);
            old.marks.push((next, Mark { name, time_ns, caller: None, limits, note: None }));
        }
        let mut items = db.prepare("SELECT item FROM items WHERE step = ? ORDER BY rowid")?;
        for row in db.prepare("SELECT step FROM steps")?.query_and_then([], decode::<OldStepRow>)? {
            let row = row?;
            if !self.edits.contains(&row.id) {
                let items = items.query_and_then([row.id], decode::<ItemRow>)?;
                let group = items.map(|item| self.change(item?)).collect::<Result<_>>()?;
                label(old, row).groups.push(group);
            }
        }
        Ok(())
    }

    fn number(&self, name: &str) -> Option<u64> {
        let sql = "SELECT value FROM numbers WHERE name = ?";
        self.database.as_ref()?.query_row(sql, [name], |row| row.get(0)).ok()
    }

    fn limits(&self) -> Option<Limits> {
        let [bytes, days, file_bytes, free_percent] = LIMIT_NAMES.map(|name| self.number(name));
        Some(Limits {
            bytes: bytes?,
            is_hard: bytes != Some(Limits::default().bytes),
            days: days?,
            file_bytes: file_bytes?,
            free_percent: free_percent?,
        })
    }

    fn read_spool(&mut self, path: PathBuf, old: &mut Old) -> Result<()> {
        let bytes = std::fs::read(&path).at(&path)?;
        let mut rest = after_signature(&bytes, "lensfs-spool ")?.unwrap_or_default();
        // Its steps went into the database newest first, and that may have been cut short.
        let stored_from = self.number(&path.file_name().unwrap_or_default().to_string_lossy());
        self.spool = Some(path);
        self.copied.retain(|(place, _), _| matches!(place, OldPlace::Hashed(_)));
        let next = || {
            let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
            postcard::from_bytes::<SpoolEntry>(rest.split_off(..length as usize)?).ok()
        };
        let mut entries = std::iter::from_fn(next).peekable();
        while let Some(entry) = entries.next() {
            let is_due = |id: StepId| stored_from.is_none_or(|first| id < StepId(first));
            let (id, group) = match entry {
                SpoolEntry::Step(row) if is_due(row.id) => (label(old, row).label.id, Vec::new()),
                SpoolEntry::Change(..) if matches!(entries.peek(), Some(SpoolEntry::Failed)) => {
                    continue;
                }
                SpoolEntry::Change(id, items) if is_due(id) => {
                    (id, items.into_iter().map(|item| self.opening(item)).collect::<Result<_>>()?)
                }
                SpoolEntry::Written(id, state) if is_due(id) => {
                    let file = Some(self.file(&state, false)?);
                    let seen = OldChange::new(file.clone(), file);
                    (id, vec![OldChange { is_in_place: true, ..seen }])
                }
                _ => continue,
            };
            old.steps.entry(id).and_modify(|step| step.groups.push(group));
        }
        Ok(())
    }

    /// A spool's item was written before its change, and so cannot say how a write ended.
    fn opening(&mut self, item: ItemRow) -> Result<OldChange> {
        let is_open = item.after.as_ref().is_some_and(|new| {
            new.place == OldPlace::Unread
                || item.before.as_ref().is_some_and(|it| it.path == new.path)
        });
        Ok(OldChange { is_open, ..self.change(item)? })
    }

    fn change(&mut self, ItemRow { before, after, .. }: ItemRow) -> Result<OldChange> {
        let both = before.as_ref().zip(after.as_ref());
        let is_in_place = both.is_some_and(|(old, new)| {
            let is_same_inode = old.inode != 0 && old.inode == new.inode;
            let is_same_kind = old.stat().kind() == new.stat().kind();
            is_same_kind
                && (is_same_inode || !old.stat().has_bytes() || old.place == OldPlace::Untouched)
        });
        // Both sides of an append may be the starts of one content.
        let is_kept_by_file = is_in_place
            && both.is_some_and(|(old, new)| {
                matches!(old.place, OldPlace::Hashed(_))
                    && old.place == new.place
                    && old.size <= new.size
            });
        let before = before.map(|old| match is_kept_by_file {
            true => self.file(&FileState { place: OldPlace::Untouched, ..old }, true),
            false => self.file(&old, true),
        });
        let after = after.map(|new| self.file(&new, false));
        Ok(OldChange { is_in_place, ..OldChange::new(before.transpose()?, after.transpose()?) })
    }

    fn file(&mut self, state: &FileState, is_destroyed: bool) -> Result<OldFile> {
        use Loss::*;
        const LOSSES: [Loss; 6] = [TooLarge, DiskFull, StoreFull, Unreadable, Outside, Rebuildable];
        let bytes = match (state.place, self.copied.get(&(state.place, state.size))) {
            (OldPlace::Untouched | OldPlace::Unread, _) => None,
            (OldPlace::Lost(why), _) => Some(Content::Lost(LOSSES[usize::from(why).min(5)])),
            (_, Some(known)) => Some(*known),
            (place, None) => {
                let content = self.copy(state)?;
                Some(*self.copied.entry((place, state.size)).or_insert(content))
            }
        };
        let bytes = bytes.filter(|bytes| is_destroyed || matches!(bytes, Content::Copied(_)));
        Ok(OldFile {
            path: state.path().into(),
            stat: state.stat(),
            xattrs: state.xattrs.clone(),
            bytes,
        })
    }

    fn copy(&self, state: &FileState) -> Result<Content> {
        let beside_spool =
            |ending: &str| self.spool.clone().unwrap_or_default().with_extension(ending);
        let bytes = match state.place {
            OldPlace::Hashed(hash) => match self.row(&hash)? {
                Some(bytes) if blake3::hash(&bytes) != hash => {
                    return Ok(Content::Lost(Loss::Damaged));
                }
                Some(bytes) => Some(bytes),
                None => {
                    let name = blake3::Hash::from(hash).to_hex();
                    return self.adopt(&self.dir.join("contents").join(name.as_str()), state);
                }
            },
            OldPlace::SpooledFile(number) => {
                return self.adopt(&beside_spool(&number.to_string()), state);
            }
            OldPlace::Spooled(offset, length) => {
                File::open(beside_spool("data")).ok().and_then(|data| {
                    let mut bytes = vec![0; length.min(data.metadata().ok()?.len()) as usize];
                    data.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
                })
            }
            OldPlace::Untouched | OldPlace::Unread | OldPlace::Lost(_) => None,
        };
        let Some(bytes) = bytes.as_ref().and_then(|bytes| bytes.get(..state.size as usize)) else {
            return Ok(Content::Lost(Loss::Unreadable));
        };
        let rank = Rank::of(state.size, bytes, true);
        Ok(Content::Copied(self.site.store.put(bytes, rank, self.site.limits)?))
    }

    fn row(&self, hash: &[u8; 32]) -> Result<Option<Vec<u8>>> {
        let Some(db) = &self.database else { return Ok(None) };
        let sql = "SELECT bytes FROM bytes JOIN contents ON content = id WHERE hash = ?";
        Ok(db.prepare_cached(sql)?.query_row([hash], |row| row.get(0)).optional()?)
    }

    /// A large content becomes a pack as it is, which takes no room.
    fn adopt(&self, path: &Path, state: &FileState) -> Result<Content> {
        let Ok(file) = File::open(path) else { return Ok(Content::Lost(Loss::StoreFull)) };
        let now = FileStat::of(&file)?;
        let is_intact = match state.place {
            OldPlace::Hashed(hash) => {
                blake3::Hasher::new().update_reader(&file)?.finalize() == hash
            }
            _ => now.id.inode != state.inode || now.has_bytes_of(&state.stat()),
        };
        if !is_intact || now.size < state.size {
            return Ok(Content::Lost(Loss::Damaged));
        }
        let mut start = [0; 4096];
        let length = file.read_at(&mut start, 0)?;
        let pack = self.site.store.adopt(path, Rank::of(state.size, &start[..length], true))?;
        let hash = Hash::of_range(&file, 0, state.size)?;
        Ok(Content::Copied(Copy { pack, offset: 0, length: state.size, hash }))
    }
}

fn label(old: &mut Old, row: OldStepRow) -> &mut super::events::OldStep {
    let OldStepRow { id, started_ns, caller, command, parent, undoes, .. } = row;
    let step = old.steps.entry(id).or_default();
    let takes_back = Vec::from_iter(undoes.filter(|_| !row.is_partial));
    step.label =
        Step { id, started_ns, caller, command, parent, undoes, takes_back, ..Step::default() };
    step.has_unkept |= row.unkept.iter().any(|(_, _, is_refilled)| !is_refilled);
    step
}
