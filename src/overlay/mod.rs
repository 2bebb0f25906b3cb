//! The engine as the mount's virtual files.

mod cut_queries;
mod draft;
mod spans_read;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use lensfs_mount::{Claim, Draft, Kind, Opening, Requester, Snapshot, Views};
use rustix::io::{Errno, Result as OsResult};

use crate::callers::caller_of;
use crate::edit::read_span;
use crate::engine::Engine;
use crate::failure::{Failure, InFile, Result, fail};
use crate::limits::REQUEST_BYTES;
use crate::name::{MARKER, Name, Request, Target, View, views};
use crate::parallel::Budget;
use crate::views::{Reading, place_of};
use cut_queries::CutQueries;
use spans_read::SpansRead;

/// A view of a larger file is rendered off the FUSE workers.
const QUICK_BYTES: i64 = 256 * 1024;

pub struct Overlay {
    engine: Arc<Engine>,
    spans_read: Arc<SpansRead>,
    cut_queries: CutQueries,
}

impl Overlay {
    pub fn new(engine: Arc<Engine>) -> Overlay {
        Overlay { engine, spans_read: Arc::default(), cut_queries: CutQueries::default() }
    }

    /// Keeps a failure for `.@error`.
    fn noting<T>(&self, path: &Path, who: Requester, outcome: Result<T>) -> OsResult<T> {
        outcome
            .map_err(|failure| self.engine.note_failure(&caller_of(who.pid), path, failure).errno)
    }

    fn name(&self, path: &Path) -> Result<Name> {
        self.engine.name(path)?.ok_or_else(|| Errno::NOENT.into())
    }

    fn kind(&self, path: &Path) -> Result<Kind> {
        let name = self.name(path)?;
        match &name.target {
            Target::Menu | Target::Arguments(_) => Ok(Kind::Directory),
            Target::MenuItem(spec) => Ok(Kind::Link(Path::new("..").join(name.sibling(spec)))),
            Target::View(request) => {
                self.check_span(&name, request)?;
                Ok(Kind::File {
                    writable: request.is_writable(),
                    slow: self.is_slow(&name, request),
                })
            }
        }
    }

    /// A name that is no span must be absent, or no temporary file could be made under it.
    fn check_span(&self, name: &Name, request: &Request) -> Result<()> {
        match request.spec.view {
            View::Symbol => {
                let (document, _) =
                    self.engine.workspace.document(&self.engine.subject_file(name)?)?;
                read_span(&document, &place_of(request)?).map(drop).in_file(&name.subject)
            }
            View::Lines if request.argument.iter().any(u8::is_ascii_alphabetic) => {
                place_of(request)
                    .map(drop)
                    .map_err(|failure| Failure { errno: Errno::NOENT, ..failure })
            }
            View::Lines => place_of(request).map(drop),
            _ => Ok(()),
        }
    }

    fn is_slow(&self, name: &Name, request: &Request) -> bool {
        match request.spec.view {
            View::Ls | View::Status => true,
            _ if !name.of_file => request.spec.walks,
            _ => self.engine.workspace.tree.lstat(&name.subject).is_ok_and(|stat| {
                stat.st_size > QUICK_BYTES || crate::workspace::kind_of(&stat).is_symlink()
            }),
        }
    }

    fn snapshot(&self, path: &Path, who: Requester, cancelled: &AtomicBool) -> Result<Snapshot> {
        let name = self.name(path)?;
        let Target::View(request) = &name.target else { return Err(Errno::ISDIR.into()) };
        let budget = if request.spec.walks {
            Budget::new(cancelled).on_disposable_thread()
        } else {
            Budget::new(cancelled)
        };
        let answer = Reading {
            engine: &self.engine,
            subject: &name.subject,
            request,
            caller: &|| caller_of(who.pid),
            budget: &budget,
        }
        .answer()?;
        if budget.is_cancelled() {
            fail!(INTR, "the reader was interrupted");
        }
        let is_span =
            matches!(request.spec.view, View::Symbol | View::Lines) && request.is_writable();
        let hash = is_span.then(|| crate::document::hash(&answer.bytes));
        let (engine, spans_read, path, refusal) =
            (self.engine.clone(), self.spans_read.clone(), path.to_owned(), answer.refusal);
        let on_open = move || {
            if let Some(failure) = &refusal {
                return Err(engine.note_failure(&caller_of(who.pid), &path, failure.clone()).errno);
            }
            hash.into_iter().for_each(|hash| spans_read.note(who, &path, hash));
            Ok(())
        };
        Ok(Snapshot { bytes: answer.bytes, modified: answer.modified, on_open: Box::new(on_open) })
    }

    fn is_query(&self, path: &Path) -> bool {
        self.name(path).is_ok_and(|name| {
            matches!(name.target, Target::View(Request { spec, .. }) if spec.walks && spec.argument.is_some())
        })
    }

    /// Whether a temporary file of this name would lie beside a writable view.
    fn is_beside_writable(&self, path: &Path) -> bool {
        match self.engine.split(path) {
            Some((dir, name, Some(_))) => self
                .name(&dir.join(name))
                .is_ok_and(|name| matches!(name.target, Target::Arguments(spec) if spec.writable)),
            Some((_, name, None)) => {
                crate::name::Parts::of(name).is_some_and(|parts| parts.extends_writable())
            }
            None => false,
        }
    }
}

fn holds_tmp(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().contains_str(".tmp"))
}

impl Views for Overlay {
    fn marker(&self) -> &'static [u8] {
        MARKER
    }

    fn max_request(&self) -> usize {
        REQUEST_BYTES
    }

    fn claim(&self, path: &Path) -> Claim {
        self.engine.claim(path)
    }

    fn lookup(&self, path: &Path, who: Requester) -> OsResult<Kind> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        // Editors look for their temporary, swap and backup files, and have not failed by that.
        let is_probe = holds_tmp(path)
            || name.ends_with(b"~")
            || (name.starts_with(b".") && !name.contains_str(MARKER))
            || name.ends_with(b".swp");
        self.cut_queries.report(&self.engine);
        match self.kind(path) {
            Ok(kind @ Kind::File { slow: true, .. }) if self.is_query(path) => {
                self.cut_queries.note_lookup(path, who);
                Ok(kind)
            }
            Err(_) if is_probe && self.is_beside_writable(path) => Err(Errno::NOENT),
            Err(failure) if failure.errno == Errno::NOENT && self.is_beside_writable(path) => {
                Err(self.engine.note_retractable(&caller_of(who.pid), path, failure))
            }
            outcome => self.noting(path, who, outcome),
        }
    }

    fn list(&self, path: &Path, who: Requester) -> OsResult<Vec<(OsString, Kind)>> {
        let name = self.noting(path, who, self.name(path))?;
        if let Target::Menu = name.target {
            return Ok(views(name.of_file)
                .map(|spec| (spec.name.into(), Kind::Link(name.sibling(spec))))
                .collect());
        }
        let entries = self.noting(path, who, self.engine.entries(&name))?;
        Ok(entries
            .into_iter()
            .map(|entry| (entry.into(), Kind::File { writable: true, slow: false }))
            .collect())
    }

    fn read(&self, path: &Path, who: Requester, cancelled: &AtomicBool) -> OsResult<Snapshot> {
        self.cut_queries.note_read(path, who);
        self.noting(path, who, self.snapshot(path, who, cancelled))
    }

    fn write(&self, path: &Path, who: Requester, opening: Opening) -> OsResult<Box<dyn Draft>> {
        let draft = self
            .name(path)
            .and_then(|name| draft::Writing::open(self, &name, (path, who), opening));
        Ok(Box::new(self.noting(path, who, draft)?))
    }

    fn admit_temporary(&self, path: &Path, who: Requester, exclusive: bool) -> OsResult<()> {
        if (exclusive || holds_tmp(path)) && self.is_beside_writable(path) {
            self.engine.retract(&caller_of(who.pid), path);
            return Ok(());
        }
        self.noting(path, who, self.kind(path).and(Err(Errno::EXIST.into())))
    }

    fn refuse_change(&self, path: &Path, who: Requester) -> Errno {
        let failure = match self.name(path) {
            Ok(_) => Failure::new(
                Errno::PERM,
                "a view cannot be removed, moved, linked or cut; to take text out, write \"op\":\"delete\" to .@edit",
            ),
            Err(failure) => Failure { errno: Errno::PERM, ..failure },
        };
        self.engine.note_failure(&caller_of(who.pid), path, failure).errno
    }

    fn note_open(&self, path: &Path, who: Requester) {
        self.engine.frecency.note_open(path, who.pid);
    }
}
