//! One write to a view through the mount, from its open to its last close.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_mount::{Applied, Draft, Opening, Requester};
use rustix::io::{Errno, Result as OsResult};

use super::Overlay;
use super::spans_read::SpansRead;
use crate::callers::caller_of;
use crate::edit::{How, read_span};
use crate::engine::{Engine, Write};
use crate::failure::{Failure, Result};
use crate::name::{Name, View};
use crate::views::place_of;

/// A request that comes a line at a time is checked after each, but only for so long.
const INSPECTION_TIME: Duration = Duration::from_millis(500);

pub struct Writing {
    engine: Arc<Engine>,
    spans_read: Arc<SpansRead>,
    write: Write,
    path: PathBuf,
    opener: Requester,
    initial: Option<Vec<u8>>,
    has_data: bool,
    /// The data has passed a check since it last changed.
    is_checked: bool,
    inspected_for: Duration,
}

impl Writing {
    pub fn open(
        overlay: &Overlay,
        name: &Name,
        (path, who): (&Path, Requester),
        opening: Opening,
    ) -> Result<Writing> {
        let Overlay { engine, spans_read, .. } = overlay;
        let (mut write, mut initial) = (engine.begin_write(name, caller_of(who.pid))?, None);
        match opening {
            _ if !matches!(write.request.spec.view, View::Symbol | View::Lines) => {}
            Opening::Truncate => initial = Some(Vec::new()),
            Opening::Append => write.how = How::After,
            Opening::Rename => write.as_read = spans_read.hash(who, path),
            Opening::Modify => {
                let (document, _) = engine.workspace.document(&engine.subject_file(name)?)?;
                let span = &document.text()[read_span(&document, &place_of(&write.request)?)?];
                (write.as_read, initial) = (Some(crate::document::hash(span)), Some(span.to_vec()));
            }
        }
        let (engine, spans_read) = (engine.clone(), spans_read.clone());
        Ok(Writing {
            engine,
            spans_read,
            write,
            path: path.into(),
            opener: who,
            initial,
            has_data: false,
            is_checked: false,
            inspected_for: Duration::ZERO,
        })
    }
}

impl Draft for Writing {
    fn initial(&mut self) -> Option<Vec<u8>> {
        self.initial.take()
    }

    fn inspect(&mut self, data: &[u8], who: Requester) -> OsResult<()> {
        // In `LENSFS_CALLER=x cat > view` the shell opens, and only `cat` has the variable.
        if !std::mem::replace(&mut self.has_data, true) {
            self.write.origin.caller = caller_of(who.pid);
        }
        self.is_checked = false;
        self.write.rehearsal.take();
        let start = Instant::now();
        let outcome = if self.inspected_for < INSPECTION_TIME && self.write.is_decided(data) {
            self.check(data)
        } else {
            Ok(())
        };
        self.inspected_for += start.elapsed();
        outcome
    }

    fn check(&mut self, data: &[u8]) -> OsResult<()> {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.engine.check(&self.write, data).map_err(|failure| failure.errno)?;
        }
        Ok(())
    }

    fn commit(&mut self, data: &[u8]) -> OsResult<Applied> {
        let (receipt, changed) =
            self.engine.commit(&self.write, data).map_err(|failure| failure.errno)?;
        if matches!(self.write.request.spec.view, View::Symbol | View::Lines) {
            self.spans_read.forget(self.opener, &self.path);
        }
        Ok(Applied { receipt: receipt.into(), changed })
    }

    fn dropped(&mut self, cause: Errno) {
        let failure = match cause {
            Errno::FBIG => Write::too_large(),
            Errno::INTR => {
                Failure::new(cause, "the writer was killed by a signal, so nothing was applied")
            }
            _ => Failure::new(
                cause,
                "more was written after the request had been applied, and that part was dropped; see .@diff, and open the view again for each request",
            ),
        };
        self.engine.refuse(&self.write, failure);
    }
}
