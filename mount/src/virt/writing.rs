//! Collecting what is written to a view, and applying it once.

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::Virtual;
use super::closing::{Closing, Processes, Stage, Verdict};
use super::reading::{attributes, mark};
use super::table::{Node, State};
use crate::attributes::{Attributes, Changes};
use crate::process;
use crate::views::{Draft, Kind, Opening, Requester};

pub struct Writing {
    draft: Box<dyn Draft>,
    data: Vec<u8>,
    /// Whether writes go by offset, not one after another.
    by_offset: bool,
    closing: Closing,
    handle: ProcHandle,
    receipt: Vec<u8>,
    /// The file offset at which the writer began to read its receipt.
    receipt_start: Option<u64>,
    opens: u32,
}

/// One node's descriptors, as `/proc` shows them.
struct ProcHandle {
    inode: u64,
    mark: u32,
}

impl Processes for ProcHandle {
    fn process_of(&self, thread: u32) -> Option<u32> {
        process::process_of(thread)
    }

    fn is_dying_of_signal(&self, thread: u32) -> bool {
        process::is_dying_of_signal(thread)
    }

    fn holds_handle(&self, process: u32) -> bool {
        process::holds_file(process, self.inode, self.mark)
    }
}

impl Writing {
    pub fn len(&self) -> usize {
        self.data.len()
    }

    fn fail(&mut self, errno: Errno) -> Errno {
        self.closing.stage = Stage::Failed(errno);
        self.data = Vec::new();
        errno
    }

    fn discard(&mut self, cause: Errno) -> Errno {
        self.draft.dropped(cause);
        self.fail(cause)
    }

    fn begin_change(&mut self, who: Requester) -> Result<()> {
        match self.closing.stage {
            Stage::Failed(errno) => return Err(errno),
            Stage::Applied => {
                self.draft.dropped(Errno::BADF);
                return Err(Errno::BADF);
            }
            _ => self.closing.stage = Stage::Written,
        }
        self.closing.note_writer(who.pid, &self.handle);
        Ok(())
    }
}

/// Writes into a buffer as into a file, at its end if there is no offset.
pub(super) fn put(
    buffer: &mut Vec<u8>,
    offset: Option<u64>,
    data: &[u8],
    limit: usize,
) -> Result<()> {
    let start = offset.map_or(buffer.len(), |offset| offset as usize);
    let end = start.checked_add(data.len()).filter(|&end| end <= limit).ok_or(Errno::FBIG)?;
    buffer.resize(buffer.len().max(end), 0);
    buffer[start..end].copy_from_slice(data);
    Ok(())
}

impl Virtual {
    pub fn open_for_writing(&self, id: u64, flags: OFlags, who: Requester) -> Result<()> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        if let Some(bytes) = &mut state.temporary {
            if flags.contains(OFlags::TRUNC) {
                bytes.clear();
            }
            return Ok(());
        }
        // Opened again through `/dev/stdout` or the like: it is still the one request.
        if let Some(writing) = &mut state.writing {
            writing.opens += 1;
            writing.closing.note_writer(who.pid, &writing.handle);
            return Ok(());
        }
        let opening = if flags.contains(OFlags::TRUNC) {
            Opening::Truncate
        } else if flags.contains(OFlags::APPEND) {
            Opening::Append
        } else {
            Opening::Modify
        };
        let mut draft = self.views.write(&self.path(id)?, who, opening)?;
        let initial = draft.initial();
        let handle =
            ProcHandle { inode: state.shape.map_or(id, |shape| shape.inode), mark: mark(&node) };
        let mut closing = Closing::default();
        closing.note_writer(who.pid, &handle);
        state.writing = Some(Writing {
            draft,
            by_offset: initial.is_some(),
            data: initial.unwrap_or_default(),
            closing,
            handle,
            receipt: Vec::new(),
            receipt_start: None,
            opens: 1,
        });
        self.kernel.drop_attributes(id);
        Ok(())
    }

    /// Writes at `offset`, or with `None` at the end.
    pub fn write(&self, id: u64, offset: Option<u64>, data: &[u8], who: Requester) -> Result<()> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        if let Some(bytes) = &mut state.temporary {
            // A byte past the limit is kept, so that renaming what is left is refused too.
            let limit = self.views.max_request();
            return put(bytes, offset, data, limit).inspect_err(|_| bytes.resize(limit + 1, 0));
        }
        let writing = state.writing.as_mut().ok_or(Errno::BADF)?;
        writing.begin_change(who)?;
        let offset = offset.filter(|_| writing.by_offset);
        put(&mut writing.data, offset, data, self.views.max_request())
            .map_err(|errno| writing.discard(errno))?;
        writing.draft.inspect(&writing.data, who).map_err(|errno| writing.fail(errno))
    }

    /// Only a size has an effect. Editors also copy modes and times, which views do not keep.
    pub fn setattr(&self, id: u64, changes: &Changes, who: Requester) -> Result<Attributes> {
        let node = self.node(id)?;
        if !matches!(node.kind, Kind::File { writable: true, .. }) {
            return Err(self.views.refuse_change(&self.path(id)?, who));
        }
        let mut state = node.state.lock();
        if let Some(size) = changes.size {
            self.resize(&node, &mut state, size, who)?;
        }
        Ok(attributes(&node, &state))
    }

    fn resize(&self, node: &Node, state: &mut State, size: u64, who: Requester) -> Result<()> {
        let size = usize::try_from(size).ok().filter(|&size| size <= self.views.max_request());
        match (&mut state.temporary, &mut state.writing) {
            (Some(bytes), _) => bytes.resize(size.ok_or(Errno::FBIG)?, 0),
            (None, Some(writing)) => {
                let size = size.ok_or_else(|| writing.discard(Errno::FBIG))?;
                let is_changed = size != writing.data.len();
                if is_changed && (size > 0 || writing.closing.stage != Stage::Empty) {
                    writing.begin_change(who)?;
                }
                writing.data.resize(size, 0);
                if is_changed {
                    writing
                        .draft
                        .inspect(&writing.data, who)
                        .map_err(|errno| writing.fail(errno))?;
                }
            }
            (None, None) => return Err(self.views.refuse_change(&self.path(node.id)?, who)),
        }
        Ok(())
    }

    /// Reads on a handle that is not a snapshot's. After a write, that applies the request.
    pub fn read_back(&self, id: u64, offset: u64, size: u32) -> Result<Vec<u8>> {
        let node = self.node(id)?;
        let state = &mut *node.state.lock();
        let part = |bytes: &[u8], offset: u64| {
            bytes.iter().skip(offset as usize).take(size as usize).copied().collect()
        };
        if let Some(bytes) = &state.temporary {
            return Ok(part(bytes, offset));
        }
        let writing = state.writing.as_mut().ok_or(Errno::BADF)?;
        match writing.closing.stage {
            Stage::Failed(errno) => return Err(errno),
            Stage::Empty if writing.by_offset && writing.data.is_empty() => return Ok(Vec::new()),
            Stage::Empty => {
                let snapshot = state.snapshot.as_ref().ok_or(Errno::STALE)?;
                (snapshot.on_open)()?;
                return Ok(part(
                    if writing.by_offset { &writing.data } else { &snapshot.bytes },
                    offset,
                ));
            }
            Stage::Written | Stage::Checked(_) => self.commit(writing)?,
            Stage::Applied => {}
        }
        let start = writing.receipt_start.map_or(offset, |start| start.min(offset));
        writing.receipt_start = Some(start);
        Ok(part(&writing.receipt, offset - start))
    }

    pub fn flush(&self, id: u64, who: Requester) -> Result<()> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        let Some(writing) = &mut state.writing else { return Ok(()) };
        match writing.closing.at_flush(who.pid, &writing.handle) {
            Verdict::Nothing => Ok(()),
            Verdict::Repeat(errno) => Err(errno),
            Verdict::Discard => Err(writing.discard(Errno::INTR)),
            Verdict::Commit => self.commit(writing),
            Verdict::Check => {
                let outcome = writing.draft.check(&writing.data);
                writing.closing.stage = Stage::Checked(outcome.err());
                outcome
            }
        }
    }

    pub fn release_writer(&self, id: u64) {
        let Ok(node) = self.node(id) else { return };
        let mut state = node.state.lock();
        let Some(writing) = &mut state.writing else { return };
        writing.opens -= 1;
        if writing.opens > 0 {
            return;
        }
        // No close was seen to be the last. Late is better than lost; a refusal is on record.
        if matches!(writing.closing.stage, Stage::Written | Stage::Checked(None)) {
            let _ = self.commit(writing);
        }
        state.writing = None;
        if state.readers == 0 {
            state.snapshot = None;
        }
    }

    fn commit(&self, writing: &mut Writing) -> Result<()> {
        // Stays so if the commit panics.
        writing.closing.stage = Stage::Failed(Errno::IO);
        let applied = writing.draft.commit(&writing.data).map_err(|errno| writing.fail(errno))?;
        writing.closing.stage = Stage::Applied;
        writing.receipt = self.publish(applied, true);
        Ok(())
    }
}
