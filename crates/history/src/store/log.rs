//! Appending to the log. One lock orders all changes of all processes: its holder writes a record,
//! makes the change, and lets go.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::sync::Arc;

use parking_lot::MutexGuard;
use rustix::fs::{self, FallocateFlags, FlockOperation};

use super::segments::{LoggedRecord, decode};
use super::unmade::is_unmade;
use super::{LOG_DIR, Store, frames};
use crate::StepId;
use crate::error::{Error, Result};
use crate::file::now_ns;
use crate::record::{Content, Event, Gap, GapCause, Limits, Position, Record, Segment};

/// A segment is closed at this size. Its room is taken at the start, so that on a full disk the
/// log can still say what was lost.
const SEGMENT_BYTES: u64 = 128 << 10;
const CLOSED_MODE: u32 = 0o400;
const MOST_ENDINGS: usize = 64;

/// What this process knows of the log's end.
#[derive(Default)]
pub struct Tail {
    directory: Option<File>,
    segment: Option<OpenSegment>,
    next: u64,
    last_step: StepId,
    limits: Option<Limits>,
    epoch: u64,
    endings: Vec<Ending>,
    /// What the next record must be preceded by.
    unwritten: Option<Gap>,
    /// The last frame that was read of another process's, until it has been checked.
    unchecked: Vec<LoggedRecord>,
    buffer: Vec<u8>,
}

struct OpenSegment {
    file: Arc<File>,
    first: Position,
    previous: Option<Position>,
    length: u64,
}

/// Steps that must not go on, because a checkpoint, an edit or an undo has come after them.
pub struct Ending {
    /// `None` for any caller's.
    pub caller: Option<String>,
    pub steps: RangeInclusive<StepId>,
}

/// The log, locked against all other threads and processes.
pub struct Log<'a> {
    store: &'a Store,
    tail: MutexGuard<'a, Tail>,
}

impl Store {
    /// Makes the log if there is none.
    pub fn lock_log(&self) -> Result<Log<'_>> {
        loop {
            match self.lock_existing_log()? {
                Some(log) => return Ok(log),
                None => self.create()?,
            }
        }
    }

    pub fn lock_existing_log(&self) -> Result<Option<Log<'_>>> {
        let mut log = Log { store: self, tail: self.tail.lock() };
        loop {
            if log.tail.directory.is_none() {
                self.require_usable()?;
                log.tail.directory = match File::open(self.path(LOG_DIR)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                    directory => Some(directory?),
                };
            }
            log.flock(FlockOperation::LockExclusive)?;
            if log.catch_up()? {
                log.cancel_unmade();
                return Ok(Some(log));
            }
            // It has been erased, or its newest segment has been dropped.
            log.flock(FlockOperation::Unlock)?;
            let (epoch, unwritten) = (log.tail.epoch + 1, log.tail.unwritten.take());
            *log.tail = Tail { epoch, unwritten, ..Tail::default() };
            log.tail.endings.push(Ending { caller: None, steps: StepId::NONE..=StepId::MAX });
        }
    }

    /// Where the next record will be. Every change before it has been made.
    pub fn end(&self) -> Result<Position> {
        Ok(self.lock_existing_log()?.map_or(Position(0), |log| log.end()))
    }

    /// Changes are being made that cannot be written down.
    pub fn note_gap(&self, gap: Gap) {
        self.tail.lock().unwritten.get_or_insert(gap);
    }
}

impl Log<'_> {
    pub fn end(&self) -> Position {
        Position(self.tail.next)
    }

    pub fn next_step(&self) -> StepId {
        self.tail.last_step.next()
    }

    /// Those of the latest mount.
    pub fn limits(&self) -> Option<Limits> {
        self.tail.limits
    }

    /// Changes wherever a point may lie, and wherever another process has written. Within one
    /// epoch, a step need keep the old bytes of a range only once.
    pub fn epoch(&self) -> u64 {
        self.tail.epoch
    }

    pub fn begin_epoch(&mut self) {
        self.tail.epoch += 1;
    }

    pub fn take_endings(&mut self) -> Vec<Ending> {
        std::mem::take(&mut self.tail.endings)
    }

    /// Where the first of the records that are appended next will be.
    pub fn prepare(&mut self) -> Result<Position> {
        let length = self.tail.segment.as_ref().map(|segment| segment.length);
        if length == Some(0) {
            let gap =
                self.tail.unwritten.clone().map_or(Event::gap(GapCause::Unwritable), Event::Gap);
            let header = self.header(self.tail.segment.as_ref().and_then(|it| it.previous));
            self.tail.next = self.tail.segment.as_ref().map_or(0, |segment| segment.first.0);
            self.write(&[header, Record::new(StepId::NONE, gap)])?;
        } else if let Some(gap) = self.tail.unwritten.clone() {
            self.write(&[Record::new(StepId::NONE, Event::Gap(gap))])?;
        }
        self.tail.unwritten = None;
        Ok(self.end())
    }

    /// All of the records are appended, or none.
    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        self.prepare()?;
        self.write(records)
    }

    /// Notes a change that goes unrecorded, in a way that needs no room.
    pub fn note_gap(&mut self, gap: Gap) {
        self.tail.unwritten.get_or_insert(gap);
        self.begin_epoch();
        if self.tail.segment.as_ref().is_some_and(|segment| segment.length > 0) {
            let _ = self.start_segment(None);
        }
    }

    /// For making what has been appended durable, once the lock has been let go.
    pub fn files(&self) -> Result<Vec<Arc<File>>> {
        let directory = self.tail.directory.as_ref().map(File::try_clone).transpose()?;
        let segment = self.tail.segment.as_ref().map(|segment| segment.file.clone());
        Ok(segment.into_iter().chain(directory.map(Arc::new)).collect())
    }

    fn header(&self, previous: Option<Position>) -> Record {
        let Tail { last_step, limits, .. } = *self.tail;
        let header = Segment { previous, last_step, limits, ..Segment::default() };
        Record::new(StepId::NONE, Event::Segment(header))
    }

    fn write(&mut self, records: &[Record]) -> Result<()> {
        let tail = &mut *self.tail;
        let segment = tail.segment.as_mut().ok_or(Error::Os(rustix::io::Errno::NOENT))?;
        tail.buffer.clear();
        frames::append(&mut tail.buffer, tail.next, now_ns(), records);
        if let Err(error) = segment.file.write_all_at(&tail.buffer, segment.length) {
            if segment.file.metadata()?.len() > segment.length {
                segment.file.set_len(segment.length)?;
            }
            return Err(error.into());
        }
        segment.length += tail.buffer.len() as u64;
        tail.buffer.shrink_to(SEGMENT_BYTES as usize);
        tail.next += records.len() as u64;
        records.iter().for_each(|record| tail.note(record));
        Ok(())
    }

    fn flock(&self, operation: FlockOperation) -> Result<()> {
        let Some(directory) = &self.tail.directory else { return Ok(()) };
        Ok(rustix::io::retry_on_intr(|| fs::flock(directory, operation))?)
    }

    /// Reads what other processes have appended. False if the files that are open are gone.
    fn catch_up(&mut self) -> Result<bool> {
        if let Some(segment) = &self.tail.segment {
            let now = fs::fstat(&segment.file)?;
            if now.st_nlink == 0 {
                return Ok(false);
            }
            let is_whole = now.st_size as u64 == segment.length || self.read_on()?;
            if is_whole && now.st_mode & 0o777 != CLOSED_MODE {
                return Ok(true);
            }
        }
        if self
            .tail
            .directory
            .as_ref()
            .map(fs::fstat)
            .transpose()?
            .is_none_or(|it| it.st_nlink == 0)
        {
            return Ok(false);
        }
        self.open_newest().map(|()| true)
    }

    fn open_newest(&mut self) -> Result<()> {
        let (all, mut newest) = (self.store.segments()?, None);
        // One that is empty or damaged does not tell the last step, so those before it are read too.
        for (index, first) in all.iter().enumerate().rev() {
            let path = self.store.segment_path(*first);
            let is_closed = std::fs::metadata(&path)?.permissions().mode() & 0o777 == CLOSED_MODE;
            let file = Arc::new(File::options().read(true).write(!is_closed).open(&path)?);
            let previous = index.checked_sub(1).map(|index| all[index]);
            self.tail.segment = Some(OpenSegment { file, first: *first, previous, length: 0 });
            self.tail.next = self.tail.next.max(first.0 + 1);
            let is_whole = self.read_on()?;
            let open = self.tail.segment.take();
            let has_records = open.as_ref().is_some_and(|open| open.length > 0);
            newest.get_or_insert((open, is_closed, is_whole));
            if is_whole && has_records {
                break;
            }
        }
        let (open, is_closed, is_whole) = newest.unwrap_or((None, true, true));
        if let Some(damaged) = open.as_ref().filter(|_| !is_whole) {
            self.store.notify("the end of the timeline's log is damaged, as after a power cut, so its latest steps may be missing".into());
            // No position that it may have held is used again.
            self.tail.next = self.tail.next.max(damaged.first.0 + damaged.length);
        }
        self.tail.segment = open;
        match is_closed || !is_whole {
            true => self.start_segment(Some(self.header(all.last().copied()))),
            false => Ok(()),
        }
    }

    /// False if the new bytes are damaged.
    fn read_on(&mut self) -> Result<bool> {
        let Some(segment) = &mut self.tail.segment else { return Ok(true) };
        let size = segment.file.metadata()?.len();
        let Some(new) = size.checked_sub(segment.length) else { return Ok(false) };
        let mut bytes = vec![0; new as usize];
        segment.file.read_exact_at(&mut bytes, segment.length)?;
        let (first, mut is_whole) = (segment.first, true);
        segment.length = size;
        self.begin_epoch();
        let mut entries = decode(&bytes, first, Position(0));
        for LoggedRecord { position, time_ns, record } in &entries {
            is_whole &= *time_ns != 0;
            self.tail.next = self.tail.next.max(position.0 + 1);
            self.tail.note(record);
        }
        let last_frame = entries.chunk_by(|one, next| one.time_ns == next.time_ns).next_back();
        self.tail.unchecked = entries.split_off(entries.len() - last_frame.map_or(0, <[_]>::len));
        Ok(is_whole)
    }

    /// Does for a process that was killed in a change what it would have done had the change failed.
    fn cancel_unmade(&mut self) {
        let frame = std::mem::take(&mut self.tail.unchecked);
        let is_last = frame.last().is_some_and(|last| last.position.0 + 1 == self.tail.next);
        let failed = Record::new(StepId::NONE, Event::Failed(frame.len() as u32));
        if is_last && is_unmade(&self.store.tree, &frame) && self.write(&[failed]).is_ok() {
            for LoggedRecord { record, .. } in frame {
                if let Event::Remove { file, content: Content::Held, .. } = record.event {
                    self.store.release(file.id);
                }
            }
        }
    }

    /// With no header, or no room for one, the new segment is empty, which stands for a gap.
    fn start_segment(&mut self, header: Option<Record>) -> Result<()> {
        let previous = self.tail.segment.as_ref().map(|old| old.first);
        if let Some(old) = self.tail.segment.take() {
            // Other processes see the mode, and look for the next segment.
            old.file.set_permissions(Permissions::from_mode(CLOSED_MODE))?;
        }
        let (first, unfinished) = (self.end(), self.store.path(format!("{LOG_DIR}/new")));
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let file = Arc::new(options.open(&unfinished)?);
        let _ = fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, SEGMENT_BYTES);
        self.tail.segment = Some(OpenSegment { file, first, previous, length: 0 });
        if header.is_none_or(|header| self.write(&[header]).is_err()) {
            self.tail.next += 1;
        }
        let named = std::fs::rename(unfinished, self.store.segment_path(first));
        Ok(named.inspect_err(|_| self.tail.segment = None)?)
    }
}

impl Tail {
    fn note(&mut self, record: &Record) {
        self.last_step = self.last_step.max(record.step);
        let own = |caller: &String| Ending {
            caller: Some(caller.clone()),
            steps: StepId::NONE..=self.last_step,
        };
        match &record.event {
            Event::Segment(header) => {
                self.last_step = self.last_step.max(header.last_step);
                self.limits = header.limits.or(self.limits);
                return;
            }
            Event::Step(step) if step.command.is_none() => {
                let undone = step.undoes.map(|(first, last)| first..=last);
                self.endings.push(own(&step.caller));
                self.endings.extend(undone.map(|steps| Ending { caller: None, steps }));
            }
            Event::Mark(mark) => {
                self.limits = mark.limits.or(self.limits);
                self.endings
                    .extend(mark.caller.as_ref().filter(|_| mark.limits.is_none()).map(own));
            }
            Event::Step(_) => {}
            _ => return,
        }
        self.epoch += 1;
        if self.endings.len() > MOST_ENDINGS {
            self.endings = vec![Ending { caller: None, steps: StepId::NONE..=self.last_step }];
        }
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        let full = self.tail.segment.as_ref().filter(|segment| segment.length >= SEGMENT_BYTES);
        if let Some(header) = full.map(|segment| self.header(Some(segment.first))) {
            // If this fails, whoever locks the log next tries again.
            let _ = self.start_segment(Some(header));
        }
        let _ = self.flock(FlockOperation::Unlock);
    }
}
