//! One write to a view through the mount, from its open to its last close.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_engine::{self as engine, Failure};
use lensfs_mount::{Call, PendingWrite, WriteOutcome};
use rustix::io::{Errno, Result};

use super::ask;
use super::echoes::Echoes;
use super::spans_read::SpansRead;
use crate::caller::caller_of;

/// A request that comes a line at a time is checked after each, but only for so long.
const EARLY_CHECK_TIME: Duration = Duration::from_millis(500);

pub struct MountedWrite {
    draft: engine::Draft,
    spans_read: Arc<SpansRead>,
    echoes: Arc<Echoes>,
    path: PathBuf,
    opener: u32,
    has_data: bool,
    /// The data has passed a check since it last changed.
    is_checked: bool,
    checked_for: Duration,
}

impl MountedWrite {
    pub fn new(
        draft: engine::Draft,
        (spans_read, echoes): (Arc<SpansRead>, Arc<Echoes>),
        path: &Path,
        opener: u32,
    ) -> MountedWrite {
        MountedWrite {
            draft,
            spans_read,
            echoes,
            path: path.into(),
            opener,
            has_data: false,
            is_checked: false,
            checked_for: Duration::ZERO,
        }
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut engine::Draft) -> T) -> T {
        let (start, result) = (Instant::now(), work(&mut self.draft));
        self.checked_for += start.elapsed();
        result
    }
}

impl PendingWrite for MountedWrite {
    fn initial(&mut self) -> Option<Vec<u8>> {
        self.draft.take_initial()
    }

    fn receive(&mut self, data: &[u8], call: &Call) -> bool {
        // In `LENSFS_CALLER=x cat > view` the shell opens, and only `cat` has the variable.
        if !std::mem::replace(&mut self.has_data, true) {
            self.draft.set_caller(caller_of(call.pid));
        }
        self.is_checked = false;
        self.checked_for < EARLY_CHECK_TIME && self.timed(|draft| draft.is_decided(data))
    }

    fn is_final(&self, data: &[u8]) -> bool {
        self.draft.is_final(data)
    }

    fn check(&mut self, data: &[u8], call: &Call) -> Result<()> {
        if std::mem::replace(&mut self.is_checked, true) {
            return Ok(());
        }
        self.timed(|draft| ask(call, |request| draft.check(data, request)))
    }

    fn commit(&mut self, data: &[u8], call: &Call) -> Result<WriteOutcome> {
        let applied = ask(call, |request| self.draft.commit(data, request))?;
        self.spans_read.forget(self.opener, &self.path);
        self.echoes.note(self.opener, &self.path, data.len());
        Ok(WriteOutcome {
            receipt: applied.receipt.into(),
            changed: applied.changed,
            made: applied.made,
        })
    }

    fn dropped(&mut self, cause: Errno) {
        let message = match cause {
            Errno::FBIG => {
                return drop(self.draft.refuse(lensfs_engine::Cause::RequestTooLarge.into()));
            }
            Errno::NOMEM => {
                "other requests that are still being written take all the memory for those; try again"
            }
            Errno::INTR => "the writer was killed by a signal, so nothing was applied",
            _ => {
                "more was written after the request had been applied, and that part was dropped; see .@diff, and open the view again for each request"
            }
        };
        self.draft.refuse(Failure::new(cause, message));
    }
}
