//! The engine as a mount sees it: its virtual files, and its hook on real ones.

mod commands;
mod cut_queries;
mod echoes;
mod extent;
pub mod heap;
mod spans_read;
mod unseen;
mod writing;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lensfs_engine::limits::{QUERY_TIME, REQUEST_BYTES};
use lensfs_engine::{self as engine, Answer, Engine, Failure, MARKER, Node, Request};
use lensfs_mount::{
    Admission, Call, Hook, NameClaim, PendingWrite, PlainChange, Sign, Snapshot, ViewCost,
    ViewKind, Views, WriteMode, Writer, walks_through,
};
use lensfs_tree::Denial;
use rustix::io::{Errno, Result};

use crate::agents::looks_for_instructions;
use crate::caller::caller_of;
use commands::Commands;
use cut_queries::CutQueries;
use echoes::Echoes;
use spans_read::SpansRead;
use writing::MountedWrite;

/// After its own limit, a view has this long to print what it has found.
const TIME_TO_PRINT: Duration = Duration::from_secs(5);

pub struct MountedEngine {
    engine: Engine,
    spans_read: Arc<SpansRead>,
    echoes: Arc<Echoes>,
    cut_queries: CutQueries,
    commands: Commands,
}

impl MountedEngine {
    pub fn new(engine: Engine, mountpoint: PathBuf) -> MountedEngine {
        MountedEngine {
            engine,
            spans_read: Arc::default(),
            echoes: Arc::default(),
            cut_queries: CutQueries::default(),
            commands: Commands::new(mountpoint),
        }
    }

    /// A language server reads the project through the mount, and may change nothing in it.
    fn is_server(&self, thread: u32) -> bool {
        self.engine.runs_server(|| lensfs_mount::session_of(thread))
    }
}

/// Runs a method of the engine for a call. The engine keeps the words of a failure.
fn ask<T>(call: &Call, method: impl FnOnce(&Request<'_>) -> engine::Result<T>) -> Result<T> {
    let (caller, is_cancelled) = (|| caller_of(call.pid), || call.is_cancelled());
    let request =
        Request { arrived: call.arrived, is_cancelled: &is_cancelled, ..Request::new(&caller) };
    method(&request).map_err(|failure| failure.errno())
}

fn note_failure(engine: &Engine, path: &Path, thread: u32, failure: Failure) -> Errno {
    engine.note_failure(path, &Request::new(&|| caller_of(thread)), failure).errno()
}

fn kind_of(node: Node) -> ViewKind {
    let convert = |cost| match cost {
        engine::Cost::Instant => ViewCost::Instant,
        engine::Cost::Files => ViewCost::Files,
        engine::Cost::Directory => ViewCost::Directory,
        engine::Cost::Walk => ViewCost::Walk,
        engine::Cost::Server => ViewCost::Server,
    };
    match node {
        Node::Directory { cost, permissions } => {
            ViewKind::Directory { cost: convert(cost), permissions }
        }
        Node::Link(target) => ViewKind::Link(target),
        Node::File { cost, writable, permissions, .. } => {
            ViewKind::File { writable, permissions, cost: convert(cost) }
        }
    }
}

impl Views for MountedEngine {
    fn marker(&self) -> &'static [u8] {
        MARKER
    }

    fn max_request(&self) -> usize {
        REQUEST_BYTES
    }

    fn time_limit(&self) -> Duration {
        QUERY_TIME + TIME_TO_PRINT
    }

    fn claim(&self, path: &Path) -> NameClaim {
        match self.engine.claim(path) {
            engine::Claim::Real => NameClaim::Real,
            engine::Claim::View => NameClaim::View,
            engine::Claim::Lookalike => NameClaim::Lookalike,
        }
    }

    fn lookup(&self, path: &Path, call: &Call) -> Result<ViewKind> {
        if looks_for_instructions(path, call.pid) {
            return Err(Errno::NOENT);
        }
        self.cut_queries.report(&self.engine);
        let node = ask(call, |request| self.engine.lookup(path, request))?;
        if let Some(name) = path.file_name().filter(|name| engine::may_take_argument(name))
            && walks_through(call.pid, name)
        {
            return Ok(ViewKind::Directory { cost: ViewCost::Files, permissions: 0o755 });
        }
        if matches!(node, Node::File { is_query: true, .. }) {
            self.cut_queries.note_lookup(path, call.pid);
        }
        Ok(kind_of(node))
    }

    fn list(&self, path: &Path, call: &Call) -> Result<Vec<(OsString, ViewKind)>> {
        let entries = ask(call, |request| self.engine.list(path, request))?;
        Ok(entries.into_iter().map(|(name, node)| (name, kind_of(node))).collect())
    }

    fn read(&self, path: &Path, call: &Call) -> Result<Snapshot> {
        self.cut_queries.note_read(path, call.pid);
        if let Some(size) = self.echoes.size(call.pid, path) {
            let (echoes, path) = (self.echoes.clone(), path.to_owned());
            // The kernel then looks the name up again, and the reader gets the view itself.
            let on_open = Box::new(move || {
                echoes.forget(&path);
                Err(Errno::STALE)
            });
            return Ok(Snapshot {
                bytes: vec![0; size],
                modified: std::time::SystemTime::now(),
                on_open,
            });
        }
        let Answer { bytes, modified, withheld, span_hash, spans_read: shown, reservation } =
            ask(call, |request| self.engine.read(path, request))?;
        let (engine, spans_read, path, thread) =
            (self.engine.clone(), self.spans_read.clone(), path.to_owned(), call.pid);
        let on_open = move || {
            // The memory counts for as long as the snapshot lives.
            let _held = &reservation;
            if let Some(failure) = &withheld {
                return Err(note_failure(&engine, &path, thread, failure.clone()));
            }
            shown
                .iter()
                .for_each(|read| engine.note_read(read, &Request::new(&|| caller_of(thread))));
            span_hash.into_iter().for_each(|hash| spans_read.note(thread, &path, hash));
            Ok(())
        };
        Ok(Snapshot { bytes, modified, on_open: Box::new(on_open) })
    }

    fn write(&self, path: &Path, call: &Call, opening: WriteMode) -> Result<Box<dyn PendingWrite>> {
        if self.is_server(call.pid) {
            return Err(Errno::ROFS);
        }
        let opening = match opening {
            WriteMode::Truncate => engine::Opening::Truncate,
            WriteMode::Append => engine::Opening::Append,
            WriteMode::Modify => engine::Opening::Modify,
            WriteMode::Rename => {
                engine::Opening::Rename { as_read: self.spans_read.hash(call.pid, path) }
            }
        };
        let draft = ask(call, |request| self.engine.write(path, opening, request))?;
        Ok(Box::new(MountedWrite::new(
            draft,
            (self.spans_read.clone(), self.echoes.clone()),
            path,
            call.pid,
        )))
    }

    fn admit_temporary(&self, path: &Path, call: &Call, exclusive: bool) -> Result<()> {
        ask(call, |request| self.engine.admit_temporary(path, exclusive, request))
    }

    fn refuse_change(&self, path: &Path, call: &Call) -> Errno {
        self.engine.refuse_change(path, &Request::new(&|| caller_of(call.pid))).errno()
    }

    fn abandoned(&self, path: &Path, call: &Call, cause: Errno) {
        self.cut_queries.note_read(path, call.pid);
        let message = match cause {
            Errno::INTR => "the reader was interrupted".into(),
            Errno::BUSY => "too many views are waiting already; try again".into(),
            _ => format!(
                "it had no answer after {} s; ask for less, or try again",
                self.time_limit().as_secs()
            ),
        };
        note_failure(&self.engine, path, call.pid, Failure::new(cause, message));
    }

    fn note_open(&self, path: &Path, call: &Call) {
        if !self.is_server(call.pid) {
            self.engine.note_open(path, call.pid);
        }
    }
}

impl Hook for MountedEngine {
    fn may_map(&self, thread: u32) {
        if self.engine.history().is_recording() {
            self.commands.may_map(thread);
        }
    }

    fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        self.engine.history().closed(paths, fd);
    }

    fn unshare(&self, path: &Path, keeps_bytes: bool) -> Result<()> {
        self.engine.history().unshare(path, keeps_bytes).map(drop).map_err(|error| error.errno())
    }

    fn note_unseen(&self, sign: Sign) {
        self.commands.note_unseen(sign);
    }

    fn denied(&self, denial: Denial, thread: u32) {
        // A server may have its user's caller id, and must not replace that user's error.
        if !self.is_server(thread) {
            note_failure(&self.engine, &denial.path.clone(), thread, denial.into());
        }
    }

    fn admit_writer(&self, paths: &[PathBuf], inode: (u64, u64), only_appends: bool) -> Admission {
        Box::new(self.engine.history().gate().admit_writer(paths, inode, only_appends))
    }

    fn around(
        &self,
        change: PlainChange<'_>,
        writer: Writer,
        apply: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        if self.is_server(writer.thread) {
            return Err(Errno::ROFS);
        }
        self.engine.history().change(
            change,
            || self.commands.of(writer, change),
            writer.handle,
            apply,
        )
    }
}
