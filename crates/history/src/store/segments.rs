//! The files of the log, and reading them. Each is named by the position of its first record.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;

use super::{LOG_DIR, Store, frames};
use crate::StepId;
use crate::error::Result;
use crate::record::{Event, GapCause, Position, Record};

/// A record as it is read back.
pub struct LoggedRecord {
    pub position: Position,
    pub time_ns: i64,
    pub record: Record,
}

impl LoggedRecord {
    fn gap(position: u64, cause: GapCause) -> LoggedRecord {
        let record = Record::new(StepId::NONE, Event::gap(cause));
        LoggedRecord { position: Position(position), time_ns: 0, record }
    }
}

/// The records from position `from` on, of bytes that start at `first`. Those of failed calls are
/// left out, and damage becomes a gap.
pub fn decode(bytes: &[u8], first: Position, from: Position) -> Vec<LoggedRecord> {
    let (mut entries, mut frames) = (Vec::new(), frames::read(bytes).peekable());
    let mut next = first.0;
    while let Some(frame) = frames.next() {
        let following = frames.peek().and_then(|frame| Some(frame.as_ref()?.position));
        if following.is_some_and(|position| position <= from.0) {
            continue;
        }
        next = frame.as_ref().map_or(next, |frame| frame.position);
        let Some((records, frame)) = frame.and_then(|it| Some((it.decode::<Vec<Record>>()?, it)))
        else {
            entries.push(LoggedRecord::gap(next.max(from.0), GapCause::Damaged));
            continue;
        };
        for record in records {
            if let Event::Failed(count) = record.event {
                let since = next.saturating_sub(count.into());
                entries.truncate(entries.partition_point(|it| it.position.0 < since));
            }
            if next >= from.0 {
                entries.push(LoggedRecord {
                    position: Position(next),
                    time_ns: frame.time_ns,
                    record,
                });
            }
            next = next.saturating_add(1);
        }
    }
    entries
}

impl Store {
    pub fn segment_path(&self, first: Position) -> PathBuf {
        self.path(format!("{LOG_DIR}/{:016x}", first.0))
    }

    /// Oldest first.
    pub fn segments(&self) -> Result<Vec<Position>> {
        let entries = match std::fs::read_dir(self.path(LOG_DIR)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let position = |entry: std::fs::DirEntry| {
            u64::from_str_radix(entry.file_name().to_str()?, 16).ok().filter(|it| *it < 1 << 60)
        };
        let mut all: Vec<_> = entries.flatten().filter_map(position).map(Position).collect();
        all.sort_unstable();
        Ok(all)
    }

    /// The records in a range, one segment's at a time, oldest first. Missing segments become gaps.
    pub fn read(
        &self,
        range: Range<Position>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<Vec<LoggedRecord>>>> {
        let all = self.segments()?;
        let start = all.partition_point(|first| *first <= range.start).saturating_sub(1);
        let end = all.partition_point(|first| *first < range.end);
        Ok((start..end).map(move |index| {
            let (first, from) = (all[index], range.start.max(all[index]));
            let bytes = match std::fs::read(self.segment_path(first)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Ok(vec![LoggedRecord::gap(from.0, GapCause::Damaged)]);
                }
                bytes => bytes?,
            };
            // An empty file takes no room, so that is how a full disk is noted.
            if bytes.is_empty() {
                return Ok(vec![LoggedRecord::gap(from.0, GapCause::Unwritable)]);
            }
            let mut entries = decode(&bytes, first, range.start);
            entries.truncate(entries.partition_point(|entry| entry.position < range.end));
            let follows = |entry: &LoggedRecord| match entry.record.event {
                Event::Segment(header) => index == 0 || header.previous == Some(all[index - 1]),
                _ => true,
            };
            if !entries.first().is_none_or(follows)
                || (index == 0 && range.start < first && range.start.0 > 0)
            {
                entries.insert(0, LoggedRecord::gap(first.0, GapCause::Damaged));
            }
            Ok(entries)
        }))
    }
}
