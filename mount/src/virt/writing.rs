//! Collecting what is written to a view, and applying it once.

use parking_lot::MutexGuard;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::Virtual;
use super::buffer::Buffer;
use super::closing::{Closing, FlushAction, Processes, Stage};
use super::reading::{attributes, mark};
use super::table::{NodeState, VirtualNode};
use crate::attributes::{AttributeChanges, KernelAttributes};
use crate::process;
use crate::views::{Call, PendingWrite, ViewKind, WriteMode};

/// The result of a call that may not block and would have to. The call can then be repeated.
pub const MUST_WAIT: Errno = Errno::WOULDBLOCK;

/// Whether a call may wait for the edit lock, or for another call that is waiting for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocking {
    Forbidden,
    Allowed,
}

impl Blocking {
    fn require(self) -> Result<()> {
        if self == Blocking::Allowed { Ok(()) } else { Err(MUST_WAIT) }
    }

    fn lock(self, node: &VirtualNode) -> Result<MutexGuard<'_, NodeState>> {
        match self {
            Blocking::Forbidden => node.state.try_lock().ok_or(MUST_WAIT),
            Blocking::Allowed => Ok(node.state.lock()),
        }
    }
}

pub struct OpenWrite {
    draft: Box<dyn PendingWrite>,
    data: Buffer,
    /// The data is to be checked before the write that brought it returns.
    is_check_due: bool,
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

impl OpenWrite {
    pub fn len(&self) -> usize {
        self.data.len()
    }

    fn fail(&mut self, errno: Errno) -> Errno {
        self.closing.stage = Stage::Failed(errno);
        self.data.clear();
        errno
    }

    fn discard(&mut self, cause: Errno) -> Errno {
        self.draft.dropped(cause);
        self.fail(cause)
    }

    fn begin_change(&mut self, call: &Call) -> Result<()> {
        match self.closing.stage {
            Stage::Failed(errno) => return Err(errno),
            Stage::Applied => {
                self.draft.dropped(Errno::BADF);
                return Err(Errno::BADF);
            }
            _ => self.closing.stage = Stage::Written,
        }
        self.closing.note_writer(call.pid, &self.handle);
        Ok(())
    }
}

impl Virtual {
    pub fn open_for_writing(&self, id: u64, flags: OFlags, call: &Call) -> Result<()> {
        let node = self.node(id)?;
        let mut state = node.state.lock();
        if let Some(bytes) = &mut state.temporary {
            if flags.contains(OFlags::TRUNC) {
                bytes.clear();
            }
            return Ok(());
        }
        // The same node is opened again, as through `/dev/stdout`. It continues the same request.
        if let Some(writing) = &mut state.writing {
            writing.opens += 1;
            writing.closing.note_writer(call.pid, &writing.handle);
            return Ok(());
        }
        let opening = if flags.contains(OFlags::TRUNC) {
            WriteMode::Truncate
        } else if flags.contains(OFlags::APPEND) {
            WriteMode::Append
        } else {
            WriteMode::Modify
        };
        let mut draft = self.views.write(&self.path(id)?, call, opening)?;
        let initial = draft.initial();
        let handle =
            ProcHandle { inode: state.shape.map_or(id, |shape| shape.inode), mark: mark(&node) };
        let mut closing = Closing::default();
        closing.note_writer(call.pid, &handle);
        state.writing = Some(OpenWrite {
            draft,
            by_offset: initial.is_some(),
            data: self.buffers.holding(initial.unwrap_or_default()),
            is_check_due: false,
            closing,
            handle,
            receipt: Vec::new(),
            receipt_start: None,
            opens: 1,
        });
        self.kernel.drop_attributes(id);
        Ok(())
    }

    /// Writes at `offset`, or with `None` at the end. [`Virtual::check_early`] comes next.
    pub fn write(
        &self,
        id: u64,
        offset: Option<u64>,
        data: &[u8],
        call: &Call,
        blocking: Blocking,
    ) -> Result<()> {
        let node = self.node(id)?;
        let mut state = blocking.lock(&node)?;
        if let Some(buffer) = &mut state.temporary {
            return buffer.put(offset, data);
        }
        let writing = state.writing.as_mut().ok_or(Errno::BADF)?;
        // A line's ending may come in a write of its own.
        if writing.closing.stage == Stage::Applied
            && writing.draft.is_final(&writing.data)
            && data.trim_ascii().is_empty()
        {
            return Ok(());
        }
        writing.begin_change(call)?;
        let offset = offset.filter(|_| writing.by_offset);
        writing.data.put(offset, data).map_err(|errno| writing.discard(errno))?;
        writing.is_check_due = writing.draft.receive(&writing.data, call);
        Ok(())
    }

    /// Shell builtins ignore a failed `close`, so a whole request is also checked by its `write`.
    pub fn check_early(&self, id: u64, call: &Call, blocking: Blocking) -> Result<()> {
        let node = self.node(id)?;
        let mut state = blocking.lock(&node)?;
        let Some(writing) = state.writing.as_mut().filter(|writing| writing.is_check_due) else {
            return Ok(());
        };
        blocking.require()?;
        writing.is_check_due = false;
        if writing.draft.is_final(&writing.data) {
            return self.commit(writing, call, blocking);
        }
        writing.draft.check(&writing.data, call).map_err(|errno| writing.fail(errno))
    }

    /// Only a size has an effect. Editors also copy modes and times, which views do not keep.
    pub fn setattr(
        &self,
        id: u64,
        changes: &AttributeChanges,
        call: &Call,
        blocking: Blocking,
    ) -> Result<KernelAttributes> {
        let node = self.node(id)?;
        if !matches!(node.kind, ViewKind::File { writable: true, .. }) {
            return Err(self.views.refuse_change(&self.path(id)?, call));
        }
        if let Some(size) = changes.size {
            self.resize(&node, &mut *blocking.lock(&node)?, size, call)?;
            self.check_early(id, call, blocking)?;
        }
        Ok(attributes(&node, &*blocking.lock(&node)?))
    }

    fn resize(
        &self,
        node: &VirtualNode,
        state: &mut NodeState,
        size: u64,
        call: &Call,
    ) -> Result<()> {
        match (&mut state.temporary, &mut state.writing) {
            (Some(buffer), _) => buffer.resize(size),
            (None, Some(writing)) if size == writing.data.len() as u64 => Ok(()),
            (None, Some(writing)) => {
                if size > 0 || writing.closing.stage != Stage::Empty {
                    writing.begin_change(call)?;
                }
                writing.data.resize(size).map_err(|errno| writing.discard(errno))?;
                writing.is_check_due = writing.draft.receive(&writing.data, call);
                Ok(())
            }
            (None, None) => Err(self.views.refuse_change(&self.path(node.id)?, call)),
        }
    }

    /// Reads from a handle that is open for writing. After a write, this applies the request and
    /// gives its receipt.
    pub fn read_back(
        &self,
        id: u64,
        offset: u64,
        size: u32,
        call: &Call,
        blocking: Blocking,
    ) -> Result<Vec<u8>> {
        let node = self.node(id)?;
        let state = &mut *blocking.lock(&node)?;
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
                    if writing.by_offset { &writing.data[..] } else { &snapshot.bytes },
                    offset,
                ));
            }
            Stage::Written | Stage::Checked(_) => self.commit(writing, call, blocking)?,
            Stage::Applied => {}
        }
        let start = writing.receipt_start.map_or(offset, |start| start.min(offset));
        writing.receipt_start = Some(start);
        Ok(part(&writing.receipt, offset - start))
    }

    pub fn flush(&self, id: u64, call: &Call, blocking: Blocking) -> Result<()> {
        let node = self.node(id)?;
        let mut state = blocking.lock(&node)?;
        let Some(writing) = &mut state.writing else { return Ok(()) };
        match writing.closing.at_flush(call.pid, &writing.handle) {
            FlushAction::Nothing => Ok(()),
            FlushAction::Repeat(errno) => Err(errno),
            FlushAction::Discard => Err(writing.discard(Errno::INTR)),
            FlushAction::Commit => self.commit(writing, call, blocking),
            FlushAction::Check => {
                blocking.require()?;
                let outcome = writing.draft.check(&writing.data, call);
                writing.closing.stage = Stage::Checked(outcome.err());
                outcome
            }
        }
    }

    pub fn release_writer(&self, id: u64, call: &Call, blocking: Blocking) -> Result<()> {
        let Ok(node) = self.node(id) else { return Ok(()) };
        let mut state = blocking.lock(&node)?;
        let Some(writing) = &mut state.writing else { return Ok(()) };
        if writing.opens > 1 {
            writing.opens -= 1;
            return Ok(());
        }
        // No `flush` was recognized as the last. Applying late beats losing the request, and a
        // refusal still reaches `.@error`.
        if matches!(writing.closing.stage, Stage::Written | Stage::Checked(None)) {
            blocking.require()?;
            let _ = self.commit(writing, call, blocking);
        }
        state.writing = None;
        if state.readers == 0 {
            state.snapshot = None;
        }
        Ok(())
    }

    fn commit(&self, writing: &mut OpenWrite, call: &Call, blocking: Blocking) -> Result<()> {
        blocking.require()?;
        // Set first, so that a panic in the commit leaves the request failed.
        writing.closing.stage = Stage::Failed(Errno::IO);
        let applied =
            writing.draft.commit(&writing.data, call).map_err(|errno| writing.fail(errno))?;
        writing.closing.stage = Stage::Applied;
        writing.receipt = self.publish(applied, true);
        Ok(())
    }
}
