//! One edit as it is stored: first as the journal, then in the history.
//!
//! The format is in `docs/formats.md`. Every later release must read every version of it.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::change::{Change, Metadata, Version};
use super::quoting::{quote, unquote};
use crate::document::Document;
use crate::failure::{Failure, Result, fail};
use crate::lines::common_ends;

const SIGNATURE: &str = "lensfs-edit ";
const VERSION: u32 = 1;

pub struct Record {
    pub header: Header,
    /// One for each of the header's files.
    pub changes: Vec<Change>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub id: u64,
    /// Seconds since 1970.
    pub time: u64,
    /// The same in nanoseconds, in records that have it.
    #[serde(default)]
    pub time_ns: Option<i64>,
    pub caller: String,
    pub undoes: Option<u64>,
    /// These files are what recovery could not take back.
    pub interrupted: bool,
    pub files: Vec<FileRecord>,
    /// Files that the edit was on and left as they were.
    pub unchanged: Vec<StoredPath>,
    /// Outermost first.
    pub made_dirs: Vec<StoredPath>,
    /// Directories that give way to a file, with their modes, innermost first.
    pub cleared_dirs: Vec<(StoredPath, u32)>,
    /// Removed at the end if they are empty, innermost first.
    pub prune: Vec<StoredPath>,
    /// Part of the names of staged files.
    pub process: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileRecord {
    before: Option<Side>,
    after: Option<Side>,
    /// The new bytes are stored without those at each end that the old have too.
    shared: (usize, usize),
    pub lines_added: usize,
    pub lines_removed: usize,
    /// The directory in which its staged files lie.
    #[serde(rename = "shelf")]
    pub staging_dir: StoredPath,
    pub in_place: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Side {
    path: StoredPath,
    size: usize,
    metadata: Metadata,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct StoredPath(pub PathBuf);

impl From<String> for StoredPath {
    fn from(text: String) -> StoredPath {
        StoredPath(unquote(text.as_bytes()))
    }
}

impl From<StoredPath> for String {
    fn from(path: StoredPath) -> String {
        quote("", &path.0)
    }
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl FileRecord {
    pub fn new(change: &Change, staging_dir: PathBuf, in_place: bool) -> FileRecord {
        let side = |version: &Version| Side {
            path: StoredPath(version.path.clone()),
            size: version.bytes().len(),
            metadata: version.metadata.clone(),
        };
        FileRecord {
            before: change.before.as_ref().map(side),
            after: change.after.as_ref().map(side),
            shared: (0, 0),
            lines_added: 0,
            lines_removed: 0,
            staging_dir: StoredPath(staging_dir),
            in_place,
        }
    }

    /// The path after, then the path before.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.after.iter().chain(&self.before).map(|side| &*side.path.0)
    }
}

impl Header {
    pub fn read(file: File) -> Result<Header> {
        Header::parse(&mut BufReader::new(file))
    }

    pub fn is_on(&self, path: &Path) -> bool {
        self.files
            .iter()
            .flat_map(FileRecord::paths)
            .chain(self.unchanged.iter().map(|path| &*path.0))
            .any(|known| known == path)
    }

    fn parse(input: &mut impl BufRead) -> Result<Header> {
        let mut line = || {
            let mut line = Vec::new();
            input.read_until(b'\n', &mut line).map(|_| String::from_utf8_lossy(&line).into_owned())
        };
        match line()?
            .strip_prefix(SIGNATURE)
            .and_then(|rest| rest.strip_suffix('\n')?.parse::<u32>().ok())
        {
            Some(VERSION) => serde_json::from_str(&line()?).map_err(|_| damaged()),
            Some(version) => {
                fail!(NOTSUP, "it has format {version}, from a later lensfs; use that one")
            }
            None => Err(damaged()),
        }
    }
}

fn damaged() -> Failure {
    Failure::new(rustix::io::Errno::BADMSG, "its record is damaged")
}

impl Record {
    /// Completes the header with what a dry run has no need of.
    pub fn new(mut header: Header, changes: &[Change]) -> Record {
        for (entry, change) in header.files.iter_mut().zip(changes) {
            (entry.lines_added, entry.lines_removed) = change.line_counts();
            entry.shared =
                change.both().map_or((0, 0), |(old, new)| common_ends(old.bytes(), new.bytes()));
        }
        Record { header, changes: changes.to_vec() }
    }

    pub fn write(&self, file: &File) -> std::io::Result<()> {
        let head = format!("{SIGNATURE}{VERSION}\n{}\n", serde_json::to_string(&self.header)?);
        let mut parts = vec![head.as_bytes()];
        for (change, FileRecord { shared: (prefix, suffix), .. }) in
            self.changes.iter().zip(&self.header.files)
        {
            parts.extend(change.before.as_ref().map(Version::bytes));
            parts.extend(
                change.after.as_ref().map(|new| &new.bytes()[*prefix..new.bytes().len() - suffix]),
            );
        }
        let (mut out, mut checksum) = (BufWriter::new(file), Xxh3Default::new());
        for part in parts {
            checksum.update(part);
            out.write_all(part)?;
        }
        out.write_all(&checksum.digest().to_le_bytes())?;
        out.flush()
    }

    pub fn read(mut file: File) -> Result<Record> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (body, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let mut blobs = body;
        let header = Header::parse(&mut blobs)?;
        let changes =
            header.files.iter().map(|entry| take_change(entry, &mut blobs)).collect::<Option<_>>();
        let changes =
            changes.filter(|_| xxhash_rust::xxh3::xxh3_64(body) == u64::from_le_bytes(*checksum));
        Ok(Record { changes: changes.ok_or_else(damaged)?, header })
    }
}

fn take_change(entry: &FileRecord, blobs: &mut &[u8]) -> Option<Change> {
    let version = |side: &Side, bytes: Vec<u8>| {
        let document = Arc::new(Document::unparsed(&side.path.0, bytes));
        Version { path: side.path.0.clone(), document, metadata: side.metadata.clone() }
    };
    let (prefix, suffix) = entry.shared;
    let old = blobs.split_off(..entry.before.as_ref().map_or(0, |side| side.size))?;
    let middle = blobs.split_off(
        ..entry
            .after
            .as_ref()
            .map_or(0, |side| side.size)
            .checked_sub(prefix.checked_add(suffix)?)?,
    )?;
    let new = [old.get(..prefix)?, middle, &old[old.len().checked_sub(suffix)?..]].concat();
    Some(Change::new(
        entry.before.as_ref().map(|side| version(side, old.to_vec())),
        entry.after.as_ref().map(|side| version(side, new)),
    ))
}
