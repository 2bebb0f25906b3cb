//! Stale writes: a caller must not overwrite a span that has changed since it read it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;

use lensfs_edit::{Change, EditAction, FileSelection, How, Operation, Place, Put, read_span};
use lensfs_history::{History, Position, Storage, Transition};
use lensfs_text::lines;
use lensfs_text::scan::{show, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::{Document, Documents, hash};
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::limits::{MIB, QUERY_TIME};
use lensfs_workspace::line_range::LineRange;
use lensfs_workspace::notes;
use lensfs_workspace::source::Workspace;

const MOST_READS: usize = 4096;
/// Of the versions that are remembered, all together.
const MOST_BYTES: usize = 64 * MIB;
/// For each caller and file, in a process too short-lived to remember them.
const MOST_SAVED: usize = 8;
const SHOWN_LINES: usize = 80;

/// Lines that a view has shown.
#[derive(Clone)]
pub struct SpanRead {
    pub(crate) path: PathBuf,
    pub(crate) document: Arc<Document>,
    pub(crate) lines: RangeInclusive<usize>,
    /// Every change that this version may lack lies after this.
    pub(crate) since: Position,
}

pub struct Reads {
    history: Arc<History>,
    documents: Arc<Documents>,
    /// With their callers, newest first.
    remembered: Mutex<VecDeque<(String, SpanRead)>>,
    /// For a process too short-lived to remember them.
    saved_in: Option<Arc<Storage>>,
}

/// The bytes that a place stands for in one version.
fn bytes_at<'d>(document: &'d Document, place: &Place) -> Option<&'d [u8]> {
    read_span(document, place).ok().map(|span| &document.text()[span])
}

fn lines_at(document: &Document, place: &Place) -> Option<RangeInclusive<usize>> {
    let (first, last) = document.lines().lines_of(&read_span(document, place).ok()?);
    Some(first..=last)
}

/// The operation's span, if it is one whose staleness matters.
fn checked_put(operation: &Operation) -> Option<&Put> {
    let EditAction::Put(put) = &operation.action else { return None };
    let is_by_position = match put.place {
        Place::Lines(_) | Place::LastLines(_) => true,
        Place::Symbol(_) => matches!(put.how, How::Replace | How::Delete),
        _ => false,
    };
    is_by_position.then_some(put)
}

impl Reads {
    pub fn new(
        history: Arc<History>,
        documents: Arc<Documents>,
        saved_in: Option<Arc<Storage>>,
    ) -> Reads {
        Reads { history, documents, remembered: Mutex::default(), saved_in }
    }

    pub fn note(&self, caller: &str, read: SpanRead) {
        let is_covered = |old: &SpanRead| {
            old.path == read.path
                && old.document.hash == read.document.hash
                && read.lines.contains(old.lines.start())
                && read.lines.contains(old.lines.end())
        };
        if let Some(storage) = &self.saved_in {
            let mut reads = self.of(caller, &read.path);
            reads.retain(|old| !is_covered(old));
            reads.insert(0, read);
            return save(storage, caller, &reads[..reads.len().min(MOST_SAVED)]);
        }
        let mut reads = self.remembered.lock();
        reads.retain(|(whose, old)| whose != caller || !is_covered(old));
        reads.push_front((caller.into(), read));
        let (mut seen, mut bytes) = (FxHashSet::default(), 0);
        let fits = |(_, read): &&(String, SpanRead)| {
            let was_within = bytes <= MOST_BYTES;
            bytes += if seen.insert(read.document.hash) { read.document.bytes.len() } else { 0 };
            was_within
        };
        let kept = reads.iter().take(MOST_READS).take_while(fits).count();
        reads.truncate(kept);
    }

    /// Refuses the operations if one is stale, and ties each that it checks to the span as it is.
    /// Gives the places that they write in files that the caller has read.
    pub fn check(
        &self,
        caller: &str,
        operations: &mut [Operation],
        implied: Option<&Path>,
        workspace: &Workspace,
    ) -> Result<Vec<(PathBuf, Place)>> {
        let (mut written, mut files) = (Vec::new(), FxHashMap::default());
        for operation in operations {
            let Some(put) = checked_put(operation) else { continue };
            let named = match &operation.files {
                FileSelection::Implied => implied,
                FileSelection::Named(path) => Some(&**path),
                _ => None,
            };
            // The planner says what is wrong with a file or a span that is not there.
            let Some(named) = named else { continue };
            let Some((path, reads, now)) = files
                .entry(named.to_owned())
                .or_insert_with(|| self.file_read(caller, named, workspace))
            else {
                continue;
            };
            written.push((path.clone(), put.place.clone()));
            if operation.force || operation.rev.is_some() || put.as_read.is_some() {
                continue;
            }
            let Some((read, place)) = deciding_read(reads, &put.place) else { continue };
            let Some(bytes) = bytes_at(now, &put.place) else { continue };
            if bytes_at(now, &place) != bytes_at(&read.document, &place) {
                let transitions = self.history.transitions(
                    path,
                    read.since,
                    (&read.document.bytes, &now.bytes),
                )?;
                // A file put back from outside to a version that the caller has read is no news to it.
                let is_known = reads.iter().any(|read| read.document.hash == now.hash);
                if let Some(other) = transitions
                    .iter()
                    .filter(|transition| transition.step.is_some() || !is_known)
                    .rfind(|transition| self.is_anothers(transition, caller, path, &place))
                {
                    let lines = lines_at(now, &put.place).unwrap_or(1..=1);
                    let refusal = refusal(path, now, &lines, other, workspace.secrets);
                    self.note(
                        caller,
                        SpanRead {
                            path: path.clone(),
                            document: now.clone(),
                            lines,
                            since: self.history.now(),
                        },
                    );
                    return Err(refusal);
                }
            }
            let is_whole =
                !matches!(put.place, Place::Lines(range) if range.exact(now.lines()).is_err());
            if let EditAction::Put(put) = &mut operation.action {
                put.as_read = is_whole.then(|| hash(bytes));
            }
        }
        Ok(written)
    }

    /// A caller that has read a file also knows what it has written there since.
    pub fn note_edit(&self, caller: &str, places: &[(PathBuf, Place)], changes: &[Change]) {
        for (change, (_, new)) in
            changes.iter().filter_map(|change| Some((change, change.rewrites()?)))
        {
            let mut own = places
                .iter()
                .filter(|(path, _)| *path == new.path)
                .map(|(_, place)| place)
                .peekable();
            if own.peek().is_none() {
                continue;
            }
            let symbols =
                own.filter(|place| matches!(place, Place::Symbol(_))).take(MOST_READS / 64);
            let written = change
                .runs()
                .iter()
                .filter(|(_, added)| !added.is_empty())
                .map(|(_, added)| added.start + 1..=added.end);
            for lines in written
                .take(MOST_SAVED / 2)
                .chain(symbols.filter_map(|place| lines_at(&new.document, place)))
            {
                self.note(
                    caller,
                    SpanRead {
                        path: new.path.clone(),
                        document: new.document.clone(),
                        lines,
                        since: self.history.now(),
                    },
                );
            }
        }
    }

    fn is_anothers(
        &self,
        transition: &Transition,
        caller: &str,
        path: &Path,
        place: &Place,
    ) -> bool {
        let span = |bytes: &Vec<u8>| {
            bytes_at(&self.documents.uncached(path, bytes.clone()), place).map(<[u8]>::to_vec)
        };
        transition.step.as_ref().is_none_or(|step| step.caller != caller)
            && transition
                .before
                .as_ref()
                .zip(transition.after.as_ref())
                .is_none_or(|(before, after)| span(before) != span(after))
    }

    /// A file that the caller has read: its path with no link in it, those reads, and its bytes now.
    fn file_read(
        &self,
        caller: &str,
        named: &Path,
        workspace: &Workspace,
    ) -> Option<(PathBuf, Vec<SpanRead>, Arc<Document>)> {
        let path = workspace.resolve(named, true).ok()?;
        let reads = Some(self.of(caller, &path)).filter(|reads| !reads.is_empty())?;
        let now = workspace.load(&path, &Budget::of(QUERY_TIME)).ok()?.document;
        Some((path, reads, now))
    }

    /// Newest first.
    fn of(&self, caller: &str, path: &Path) -> Vec<SpanRead> {
        if let Some(storage) = &self.saved_in {
            return self.load(storage, caller, path);
        }
        self.remembered
            .lock()
            .iter()
            .filter(|(whose, read)| whose == caller && read.path == path)
            .map(|(_, read)| read.clone())
            .collect()
    }

    fn load(&self, storage: &Storage, caller: &str, path: &Path) -> Vec<SpanRead> {
        type Rows = Vec<(Option<usize>, RangeInclusive<usize>, u64)>;
        let saved = notes::read(storage, hash(&key(caller, path))).unwrap_or_default();
        let (versions, rows): (Vec<&[u8]>, Rows) = postcard::from_bytes(&saved).unwrap_or_default();
        let versions: Vec<Arc<Document>> =
            versions.into_iter().map(|bytes| self.documents.get(path, bytes.into())).collect();
        let read = |(version, lines, since): (Option<usize>, _, _)| {
            Some(SpanRead {
                path: path.into(),
                document: versions.get(version?)?.clone(),
                lines,
                since: Position(since),
            })
        };
        rows.into_iter().filter_map(read).collect()
    }
}

/// A read that cannot be saved only goes unchecked.
fn save(storage: &Storage, caller: &str, reads: &[SpanRead]) {
    let mut versions: Vec<&[u8]> = reads.iter().map(|read| &read.document.bytes[..]).collect();
    versions.dedup();
    let index = |read: &SpanRead| versions.iter().position(|bytes| *bytes == read.document.bytes);
    let rows: Vec<_> = reads.iter().map(|read| (index(read), &read.lines, read.since.0)).collect();
    if versions.iter().map(|bytes| bytes.len()).sum::<usize>() <= 4 * MIB
        && let Ok(bytes) = postcard::to_stdvec(&(&versions, rows))
    {
        let _ = notes::save(storage, hash(&key(caller, &reads[0].path)), &bytes);
    }
}

fn key(caller: &str, path: &Path) -> Vec<u8> {
    [caller.as_bytes(), b"\0", path.as_os_str().as_encoded_bytes()].concat()
}

/// The newest read of the whole place, or else of a part of it, and the place to compare.
fn deciding_read<'r>(reads: &'r [SpanRead], place: &Place) -> Option<(&'r SpanRead, Place)> {
    let seen = |read: &'r SpanRead| {
        let lines = lines_at(&read.document, place)?;
        let (first, last) =
            (*lines.start().max(read.lines.start()), *lines.end().min(read.lines.end()));
        let is_whole = (first..=last) == lines;
        let compared = match place {
            Place::Lines(_) if !is_whole => Place::Lines(LineRange { first, last: Some(last) }),
            place => place.clone(),
        };
        (first <= last).then_some((is_whole, read, compared))
    };
    let mut overlapping = reads.iter().filter_map(seen);
    let newest = overlapping.next()?;
    let (_, read, compared) = if newest.0 {
        newest
    } else {
        overlapping
            .find(|(is_whole, ..)| *is_whole)
            .filter(|_| matches!(place, Place::Symbol(_)))
            .unwrap_or(newest)
    };
    Some((read, compared))
}

fn refusal(
    path: &Path,
    now: &Document,
    lines: &RangeInclusive<usize>,
    cause: &Transition,
    mask_secrets: bool,
) -> Failure {
    let who = cause.step.as_ref().map_or("a program outside the mount".into(), |step| step.label());
    let span = if now.lines().count() == 0 {
        0..0
    } else {
        now.lines().span(*lines.start(), *lines.end())
    };
    let rows = lines.clone().zip(lines::split(&now.shown(mask_secrets)[span])).take(SHOWN_LINES);
    let mut text: String = rows
        .map(|(number, line)| format!("\n{number}\t{}", show(lines::without_ending(line))))
        .collect();
    if lines.clone().count() > SHOWN_LINES {
        text +=
            &format!("\n(cut; the rest is lines {}-{})", lines.start() + SHOWN_LINES, lines.end());
    }
    let message = format!(
        "{}: since you read that span, {who} has changed or moved it. Write again to replace it as it is now:{text}",
        show_path(path)
    );
    Failure::new(Errno::STALE, message)
}
