//! Reading a name, and the two lesser forms of that: looking it up, and listing it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::Engine;
use crate::point::Point;
use crate::stale::SpanRead;
use crate::views::{self, Accepts, Context, Output, ParsedView, SPECS, Writing};
use lensfs_text::scan::{is_dotenv, show_path};
use lensfs_workspace::budget::{Budget, Request};
use lensfs_workspace::document::{Document, hash};
use lensfs_workspace::failure::{Failure, InFile, Result, fail};
use lensfs_workspace::limits::QUERY_TIME;
use lensfs_workspace::memory::Reservation;
use lensfs_workspace::name::{Cost, Namespace, Spec, Subject, Target, ViewName, decode};
use lensfs_workspace::source::Workspace;

pub struct Answer {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    /// The view exists and may be overwritten, but is not to be read. This is not kept for
    /// `.@error`, since a writer has not failed by it.
    pub withheld: Option<Failure>,
    /// For a writable span, what [`super::Opening::Rename`] takes.
    pub span_hash: Option<u128>,
    /// For [`Engine::note_read`], once the answer has really been read.
    pub spans_read: Vec<SpanRead>,
    /// The bytes count against the memory of views until this is dropped.
    pub reservation: Option<Reservation>,
}

/// What a virtual path is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// The cost is that of looking up or listing the names in it.
    Directory {
        cost: Cost,
        permissions: u16,
    },
    Link(PathBuf),
    File {
        cost: Cost,
        writable: bool,
        permissions: u16,
        /// Its last name is free text, in which a user may have left a bare `/`.
        is_query: bool,
    },
}

/// A path, in the tree that it leads to.
pub(super) struct Located {
    /// `None` for the live one.
    pub past: Option<Workspace>,
    pub point: Point,
    pub path: PathBuf,
    /// `None` for a real file.
    pub name: Option<ViewName>,
}

impl Node {
    fn directory(cost: Cost) -> Node {
        Node::Directory { cost, permissions: 0o755 }
    }

    fn view(spec: &Spec, writable: bool) -> Node {
        Node::File {
            cost: spec.cost,
            writable,
            permissions: if writable { 0o644 } else { 0o444 },
            is_query: spec.is_query(),
        }
    }

    /// A file of the past has its own mode, so that a copy of it gets that too.
    fn of_past(kind: FileType, permissions: u16, target: PathBuf) -> Node {
        match kind {
            FileType::Directory => Node::Directory { cost: Cost::Files, permissions },
            FileType::Symlink => Node::Link(target),
            _ => Node::File { cost: Cost::Files, writable: false, permissions, is_query: false },
        }
    }
}

impl Answer {
    fn new(bytes: Vec<u8>, modified: SystemTime) -> Answer {
        Answer {
            bytes,
            modified,
            withheld: None,
            span_hash: None,
            spans_read: Vec::new(),
            reservation: None,
        }
    }
}

impl Engine {
    /// A view, a real file, or the names in a virtual directory.
    pub fn read(&self, path: &Path, request: &Request<'_>) -> Result<Answer> {
        let _span = self.span("read", path).entered();
        let answer = self
            .answer(path, request)
            .map_err(|failure| self.note_failure(path, request, failure))?;
        tracing::debug!(bytes = answer.bytes.len(), took = ?request.arrived.elapsed(), "answered");
        Ok(Answer { reservation: Some(self.state.memory.hold(answer.bytes.len())), ..answer })
    }

    /// Checks that a virtual path exists, without rendering it.
    pub fn lookup(&self, path: &Path, request: &Request<'_>) -> Result<Node> {
        let _span = self.span("lookup", path).entered();
        self.node(path, request).map_err(|failure| self.note_failed_lookup(path, request, failure))
    }

    pub fn list(&self, path: &Path, request: &Request<'_>) -> Result<Vec<(OsString, Node)>> {
        let _span = self.span("list", path).entered();
        let entries = self.locate(path, request).and_then(|at| self.entries(&at, request));
        entries.map_err(|failure| self.note_failure(path, request, failure))
    }

    /// Remembers what a caller has seen of a file, to tell a stale write later.
    pub fn note_read(&self, read: &SpanRead, request: &Request<'_>) {
        self.state.reads.note(&(request.caller)(), read.clone());
    }

    pub(super) fn span(&self, action: &'static str, path: &Path) -> tracing::Span {
        tracing::debug_span!("name", action, path = self.state.redactor.text(show_path(path)))
    }

    /// Follows a path through a view that holds a tree, such as `.@at`.
    pub(super) fn locate(&self, path: &Path, request: &Request<'_>) -> Result<Located> {
        self.locate_with(None, path, request)
    }

    /// `known` is the point of that view, if it need not be asked.
    fn locate_with(
        &self,
        known: Option<Point>,
        path: &Path,
        request: &Request<'_>,
    ) -> Result<Located> {
        let name = self.namespace().name(path)?;
        if let Some(ViewName { target: Target::View(spec, argument), path: dir, options, .. }) =
            &name
            && spec.argument.is_some()
            && spec.subject == Subject::Directory
            && !spec.is_query()
        {
            let (first, rest) = argument.split_once_str("/").unwrap_or((argument, b""));
            let (view, first) = (views::parse(spec, options)?, decode(first));
            let ask =
                || view.tree((&first, request.caller), dir, &self.state, &self.budget(request));
            if let Some(point) = known.map(Ok).or_else(ask) {
                let point = point?;
                let workspace = point.workspace(&self.state);
                let path = dir.join(OsStr::from_bytes(rest.trim_start_with(|c| c == '/')));
                let name = Namespace { workspace: &workspace, specs: SPECS }.name(&path)?;
                return Ok(Located { past: Some(workspace), point, path, name });
            }
        }
        Ok(Located { past: None, point: Point::Now, path: path.into(), name })
    }

    pub(super) fn node(&self, path: &Path, request: &Request<'_>) -> Result<Node> {
        if let Some(point) = self.last_point.above(path)
            && let Ok(at) = self.locate_with(Some(point), path, request)
            && let Ok(node) = self.node_at(&at, request)
        {
            return Ok(node);
        }
        let at = self.locate(path, request)?;
        self.last_point.note(path, &at.point);
        self.node_at(&at, request)
    }

    fn node_at(&self, at: &Located, request: &Request<'_>) -> Result<Node> {
        let Some(name) = &at.name else {
            let past = at.past.as_ref().ok_or(Errno::NOENT)?;
            let path = past.resolve(&at.path, false)?;
            let info = past.source.stat(&path)?;
            let target =
                info.kind.is_symlink().then(|| past.source.link_target(&path)).transpose()?;
            return Ok(Node::of_past(
                info.kind,
                info.permissions as u16,
                target.unwrap_or_default(),
            ));
        };
        match &name.target {
            Target::Menu => {
                Ok(Node::directory(if at.past.is_some() { Cost::Files } else { Cost::Instant }))
            }
            Target::MenuItem(spec) => Ok(Node::Link(Path::new("..").join(name.sibling(spec)))),
            // Any other argument is checked against a file or the timeline.
            Target::Arguments(spec) => views::parse(spec, &name.options).map(|_| {
                Node::directory(if spec.is_query() && at.past.is_none() {
                    Cost::Instant
                } else {
                    Cost::Files
                })
            }),
            Target::View(spec, argument) => {
                let view = views::parse(spec, &name.options)?;
                self.in_context(at, argument, false, request, |context| {
                    view.check_argument(context)
                })?;
                let spec = Spec {
                    cost: if view.cost == Cost::Instant && at.past.is_some() {
                        Cost::Files
                    } else {
                        view.cost
                    },
                    ..**spec
                };
                Ok(Node::view(&spec, view.writing().is_some() && at.past.is_none()))
            }
        }
    }

    fn entries(&self, at: &Located, request: &Request<'_>) -> Result<Vec<(OsString, Node)>> {
        let Some(name) = &at.name else {
            let past = at.past.as_ref().ok_or(Errno::NOENT)?;
            let entries = past.source.list(&past.resolve(&at.path, true)?)?.into_iter();
            let namespace = Namespace { workspace: past, specs: SPECS };
            let entries = entries.filter(|(name, _)| !namespace.is_shadowed(&at.path.join(name)));
            return Ok(entries
                .map(|(name, kind)| (name, Node::of_past(kind, 0, PathBuf::new())))
                .collect());
        };
        let target = match &name.target {
            Target::View(spec, argument) if spec.may_take_argument() && argument.is_empty() => {
                &Target::Arguments(spec)
            }
            target => target,
        };
        match target {
            Target::Menu => {
                let link = |spec: &Spec| (spec.name.into(), Node::Link(name.sibling(spec)));
                let is_here = |spec: &&Spec| spec.name != "merge" || self.fork().is_some();
                Ok(SPECS.of(name.subject).filter(is_here).map(link).collect())
            }
            Target::Arguments(spec) => {
                let view = views::parse(spec, &name.options)?;
                let node = if spec.subject == Subject::File || spec.is_query() {
                    Node::view(spec, spec.writable)
                } else {
                    Node::directory(spec.cost)
                };
                let names =
                    self.in_context(at, b"", false, request, |context| view.arguments(context))?;
                Ok(names
                    .into_iter()
                    .map(|name| (self.state.redactor.text(name).into(), node.clone()))
                    .collect())
            }
            Target::MenuItem(_) | Target::View(..) => Err(Errno::NOTDIR.into()),
        }
    }

    fn answer(&self, path: &Path, request: &Request<'_>) -> Result<Answer> {
        let at = self.locate(path, request)?;
        let is_past_directory = || {
            at.past.as_ref().is_some_and(|past| {
                past.resolve(&at.path, true)
                    .and_then(|path| past.source.stat(&path))
                    .is_ok_and(|info| info.kind.is_dir())
            })
        };
        match at.name.as_ref().map(|name| (name, &name.target)) {
            None if !is_past_directory() => self.real_file(&at, request),
            Some((name, Target::View(spec, argument))) => {
                let view = views::parse(spec, &name.options)?;
                let answer = self.in_context(&at, argument, view.is_json, request, |context| {
                    self.render(spec, &view, context)
                })?;
                Ok(if at.past.is_some() {
                    Answer { spans_read: Vec::new(), ..answer }
                } else {
                    answer
                })
            }
            Some((name, Target::MenuItem(spec))) => self.answer(
                &path.parent().and_then(Path::parent).unwrap_or(path).join(name.sibling(spec)),
                request,
            ),
            None | Some((_, Target::Menu | Target::Arguments(_))) => {
                let names = self
                    .entries(&at, request)?
                    .into_iter()
                    .map(|(name, _)| show_path(name.as_ref()) + "\n");
                Ok(Answer::new(names.collect::<String>().into(), SystemTime::now()))
            }
        }
    }

    /// A file of the past that cannot be read is still listed. Under `--secrets`, it is an exact view.
    fn real_file(&self, at: &Located, request: &Request<'_>) -> Result<Answer> {
        let workspace = at.past.as_ref().unwrap_or(&self.state.workspace);
        let path = workspace.resolve(&at.path, true)?;
        let withheld = |failure| {
            Ok(Answer {
                withheld: Some(failure),
                ..Answer::new(Vec::new(), workspace.source.stat(&path).in_file(&path)?.modified)
            })
        };
        match workspace.load_uncached(&path, &self.budget(request)) {
            Err(failure)
                if at.past.is_some()
                    && matches!(
                        failure.errno(),
                        Errno::STALE | Errno::FBIG | Errno::INVAL | Errno::ACCESS
                    ) =>
            {
                withheld(failure)
            }
            Ok(file)
                if at.past.is_some()
                    && workspace.secrets
                    && holds_secret(&at.path, &file.document) =>
            {
                withheld(Failure::new(
                    Errno::ILSEQ,
                    "it holds a secret; add .@full to its name to see it masked, or .@lines,force/1- for the exact bytes",
                ))
            }
            file => {
                let file = file?;
                let bytes = Arc::into_inner(file.document).map(|document| document.bytes);
                Ok(Answer::new(bytes.unwrap_or_default(), file.info.modified))
            }
        }
    }

    fn render(&self, spec: &Spec, view: &ParsedView, context: &Context<'_>) -> Result<Answer> {
        let redactor = self.state.redactor;
        let output = view.render(context);
        if context.budget.is_cancelled() {
            fail!(INTR, "the reader was interrupted");
        }
        // An editor will not save over a file whose time has moved since it was read.
        let timeless =
            if spec.cost == Cost::Instant { self.state.started } else { SystemTime::now() };
        let answer = |bytes| Answer {
            spans_read: context.shown.take(),
            ..Answer::new(bytes, context.modified.get().unwrap_or(timeless))
        };
        let is_span = matches!(view.writing(), Some(Writing { accepts: Accepts::Span(_), .. }));
        match output {
            Ok(Output::Text(text)) => Ok(answer(redactor.text(text).into())),
            Ok(Output::Json(value)) => Ok(answer(redactor.json(value).into())),
            Ok(Output::Exact(bytes)) => {
                Ok(Answer { span_hash: is_span.then(|| hash(&bytes)), ..answer(bytes) })
            }
            Err(failure) if matches!(failure.errno(), Errno::STALE | Errno::ILSEQ) => {
                Ok(Answer { withheld: Some(failure), ..answer(Vec::new()) })
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) fn budget<'a>(&'a self, request: &Request<'a>) -> Budget<'a> {
        let is_mounted = self.state.settings.mountpoint.is_some();
        Budget::for_request(request, QUERY_TIME)
            .within(&self.state.memory)
            .at_low_priority(is_mounted)
    }

    fn in_context<T>(
        &self,
        at: &Located,
        argument: &[u8],
        is_json: bool,
        request: &Request<'_>,
        work: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        work(&Context {
            workspace: at.past.as_ref().unwrap_or(&self.state.workspace),
            point: &at.point,
            finder: at.past.is_none().then_some(&self.state.finder),
            path: at.name.as_ref().map_or(&at.path, |name| &name.path),
            argument: &decode(argument),
            escaped_argument: argument,
            caller: request.caller,
            budget: &self.budget(request),
            state: &self.state,
            modified: None.into(),
            shown: Vec::new().into(),
            is_json,
        })
    }
}

/// A link called `.env` may lead to a file of any name.
fn holds_secret(path: &Path, document: &Document) -> bool {
    let renamed = (is_dotenv(path) && !document.is_dotenv)
        .then(|| Document::unparsed(path, document.bytes.clone()));
    renamed.as_ref().unwrap_or(document).to_mask().iter().any(|secret| secret.withheld)
}
