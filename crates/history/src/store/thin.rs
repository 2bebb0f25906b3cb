//! Taking records out of closed segments, so that builds and busy databases do not push the steps
//! that matter out of the log. What is gone then looks like a change from outside.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use rustc_hash::FxHashSet;

use super::segments::{LoggedRecord, decode};
use super::{KeptFile, Rank, Store, frames};
use crate::StepId;
use crate::error::Result;
use crate::record::{Content, Event, GapCause, Position, Record, Segment};

/// Is told of steps before they go, and of the position of the gap that they leave.
pub type Forget<'a> = &'a dyn Fn(&FxHashSet<StepId>, Position) -> Result<()>;

impl Store {
    /// Drops the records of rebuildable files. Each step that loses some gets a gap in their place.
    pub(super) fn thin_segments(&self) -> Result<()> {
        for first in self.segments()?.into_iter().rev().skip(1) {
            if self.header(first)?.is_thinned {
                break;
            }
            let (mut entries, mut noted) = (self.entries(first)?, FxHashSet::default());
            entries.retain_mut(|LoggedRecord { record, .. }| match &mut record.event {
                Event::Segment(header) => !std::mem::replace(&mut header.is_thinned, true),
                _ if record.rebuildable.is_none() => true,
                _ => {
                    *record = Record::new(record.step, Event::gap(GapCause::Dropped));
                    record.step != StepId::NONE && noted.insert(record.step)
                }
            });
            self.rewrite(first, entries)?;
        }
        Ok(())
    }

    /// Outside the newest so many bytes of the log, drops each command that has destroyed nothing
    /// of value that is still kept.
    pub(super) fn sift_segments(&self, spared_bytes: u64, forget: Forget<'_>) -> Result<()> {
        let (mut old, mut bytes) = (Vec::new(), 0);
        for first in self.segments()?.into_iter().rev().skip(1) {
            bytes += self.segment_path(first).metadata()?.len();
            if bytes > spared_bytes && self.header(first)?.is_sifted.is_none() {
                old.push(first);
            }
        }
        let (mut dropped, mut valued) = (FxHashSet::default(), FxHashSet::default());
        for first in &old {
            for LoggedRecord { record, .. } in self.entries(*first)? {
                dropped.extend(matches!(record.event, Event::Step(_)).then_some(record.step));
                valued.extend(self.is_of_value(&record).then_some(record.step));
            }
        }
        dropped.retain(|step| !valued.contains(step));
        for first in old.into_iter().rev() {
            let (mut gone, mut entries): (Vec<_>, Vec<_>) =
                self.entries(first)?.into_iter().partition(|it| dropped.contains(&it.record.step));
            let steps = gone.iter().map(|entry| entry.record.step).collect();
            if let Some(last) = gone.pop() {
                forget(&steps, last.position)?;
                entries.push(LoggedRecord {
                    record: Record::new(StepId::NONE, Event::gap(GapCause::Evicted)),
                    ..last
                });
                entries.sort_by_key(|entry| entry.position);
            }
            if let Some(Event::Segment(header)) = entries.first_mut().map(|it| &mut it.record.event)
            {
                header.is_sifted = Some(true);
            }
            self.rewrite(first, entries)?;
        }
        Ok(())
    }

    fn is_of_value(&self, record: &Record) -> bool {
        match &record.event {
            Event::Step(step) => step.command.is_none(),
            Event::Remove { content: Content::Held, file, .. } => self.has(KeptFile::Held(file.id)),
            Event::Remove { content: Content::Copied(copy), .. }
            | Event::Write { content: Content::Copied(copy), .. } => {
                Rank::of_pack(copy.pack) > Some(Rank::Overwritten) && self.has_pack(copy.pack)
            }
            _ => false,
        }
    }

    /// One that is empty or damaged is left as it is.
    fn header(&self, first: Position) -> Result<Segment> {
        let mut head = [0; 256];
        let length = File::open(self.segment_path(first))?.read_at(&mut head, 0)?;
        Ok(match decode(&head[..length], first, Position(0)).first().map(|it| &it.record.event) {
            Some(Event::Segment(header)) => *header,
            _ => Segment { is_sifted: Some(true), ..Segment::default() },
        })
    }

    fn entries(&self, first: Position) -> Result<Vec<LoggedRecord>> {
        let mut entries = decode(&std::fs::read(self.segment_path(first))?, first, Position(0));
        entries.retain(|entry| !matches!(entry.record.event, Event::Failed(_)));
        Ok(entries)
    }

    fn rewrite(&self, first: Position, entries: Vec<LoggedRecord>) -> Result<()> {
        let (path, mut bytes) = (self.segment_path(first), Vec::new());
        for LoggedRecord { position, time_ns, record } in entries {
            frames::append(&mut bytes, position.0, time_ns, &[record][..]);
        }
        let unfinished = self.path(format!("thinned-{}", std::process::id()));
        let _ = std::fs::remove_file(&unfinished);
        let file = File::options().write(true).create_new(true).mode(0o400).open(&unfinished)?;
        file.write_all_at(&bytes, 0)?;
        file.set_modified(path.metadata()?.modified()?)?;
        file.sync_all()?;
        Ok(std::fs::rename(unfinished, path)?)
    }
}
