//! Reading a name, and the two lesser forms of that: looking it up, and listing it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::io::Errno;

use super::Engine;
use crate::budget::{Budget, Request};
use crate::document::hash;
use crate::failure::{Failure, Result, fail};
use crate::limits::QUERY_TIME;
use crate::memory::Reservation;
use crate::name::{Cost, Name, Spec, Subject, Target};
use crate::scan::show_path;
use crate::views::{self, Accepts, Context, Output, SPECS, Writing};

pub struct Answer {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    /// The view exists and may be overwritten, but is not to be read. This is not kept for
    /// `.@error`, since a writer has not failed by it.
    pub withheld: Option<Failure>,
    /// For a writable span, what [`super::Opening::Rename`] takes.
    pub span_hash: Option<u128>,
    /// The bytes count against the memory of views until this is dropped.
    pub reservation: Option<Reservation>,
}

/// What a virtual path is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// With what it costs to look up or list the names in it.
    Directory(Cost),
    Link(PathBuf),
    File {
        cost: Cost,
        writable: bool,
        /// Its last name is free text, in which a user may have left a bare `/`.
        is_query: bool,
    },
}

impl Answer {
    fn new(bytes: Vec<u8>, modified: SystemTime) -> Answer {
        Answer { bytes, modified, withheld: None, span_hash: None, reservation: None }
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

    pub fn list(&self, path: &Path, request: &Request<'_>) -> Result<Vec<(String, Node)>> {
        let _span = self.span("list", path).entered();
        let entries = self.virtual_name(path).and_then(|name| self.entries(&name, request));
        entries.map_err(|failure| self.note_failure(path, request, failure))
    }

    pub(super) fn span(&self, action: &'static str, path: &Path) -> tracing::Span {
        tracing::debug_span!("name", action, path = self.state.redactor.text(show_path(path)))
    }

    pub(super) fn virtual_name(&self, path: &Path) -> Result<Name> {
        self.namespace().name(path)?.ok_or_else(|| Errno::NOENT.into())
    }

    pub(super) fn node(&self, path: &Path, request: &Request<'_>) -> Result<Node> {
        let name = self.virtual_name(path)?;
        match &name.target {
            Target::Menu => Ok(Node::Directory(Cost::Instant)),
            Target::MenuItem(spec) => Ok(Node::Link(Path::new("..").join(name.sibling(spec)))),
            // The argument of a file's view is checked against the file.
            Target::Arguments(spec) => views::parse(spec, &name.options)
                .map(|_| Node::Directory(if is_query(spec) { Cost::Instant } else { spec.cost })),
            Target::View(spec, argument) => {
                let view = views::parse(spec, &name.options)?;
                self.in_context(&name, argument, request, |context| view.check_argument(context))?;
                Ok(Node::File {
                    cost: spec.cost,
                    writable: view.writing().is_some(),
                    is_query: is_query(spec),
                })
            }
        }
    }

    fn entries(&self, name: &Name, request: &Request<'_>) -> Result<Vec<(String, Node)>> {
        match &name.target {
            Target::Menu => {
                let link = |spec: &Spec| (spec.name.into(), Node::Link(name.sibling(spec)));
                Ok(SPECS.of(name.subject).map(link).collect())
            }
            Target::Arguments(spec) => {
                let view = views::parse(spec, &name.options)?;
                let node = Node::File { cost: spec.cost, writable: spec.writable, is_query: false };
                let names =
                    self.in_context(name, b"", request, |context| view.arguments(context))?;
                Ok(names
                    .into_iter()
                    .map(|name| (self.state.redactor.text(name), node.clone()))
                    .collect())
            }
            Target::MenuItem(_) | Target::View(..) => Err(Errno::NOTDIR.into()),
        }
    }

    fn answer(&self, path: &Path, request: &Request<'_>) -> Result<Answer> {
        let Some(name) = self.namespace().name(path)? else { return self.real_file(path, request) };
        match &name.target {
            Target::View(spec, argument) => self
                .in_context(&name, argument, request, |context| self.render(spec, &name, context)),
            Target::MenuItem(spec) => {
                let dir = name
                    .path
                    .parent()
                    .filter(|_| name.subject == Subject::File)
                    .unwrap_or(&name.path);
                self.answer(&dir.join(name.sibling(spec)), request)
            }
            Target::Menu | Target::Arguments(_) => {
                let names = self.entries(&name, request)?.into_iter().map(|(name, _)| name + "\n");
                Ok(Answer::new(names.collect::<String>().into(), SystemTime::now()))
            }
        }
    }

    fn real_file(&self, path: &Path, request: &Request<'_>) -> Result<Answer> {
        let workspace = &self.state.workspace;
        let file =
            workspace.load_uncached(&workspace.resolve(path, true)?, &self.budget(request))?;
        let bytes = Arc::into_inner(file.document).map(|document| document.bytes);
        Ok(Answer::new(bytes.unwrap_or_default(), file.info.modified))
    }

    fn render(&self, spec: &Spec, name: &Name, context: &Context<'_>) -> Result<Answer> {
        let (view, redactor) = (views::parse(spec, &name.options)?, self.state.redactor);
        let output = view.render(context);
        if context.budget.is_cancelled() {
            fail!(INTR, "the reader was interrupted");
        }
        // An editor will not save over a file whose time has moved since it was read.
        let timeless =
            if spec.cost == Cost::Instant { self.state.started } else { SystemTime::now() };
        let answer = |bytes| Answer::new(bytes, context.modified.get().unwrap_or(timeless));
        let is_span = matches!(view.writing(), Some(Writing { accepts: Accepts::Span(_), .. }));
        match output {
            Ok(Output::Text(text)) => Ok(answer(redactor.text(text).into())),
            Ok(Output::Json(value)) => Ok(answer(redactor.json(value).into())),
            Ok(Output::Exact(bytes)) => {
                Ok(Answer { span_hash: is_span.then(|| hash(&bytes)), ..answer(bytes) })
            }
            Err(failure) if matches!(failure.errno, Errno::STALE | Errno::ILSEQ) => {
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
        name: &Name,
        argument: &[u8],
        request: &Request<'_>,
        work: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        work(&Context {
            workspace: &self.state.workspace,
            finder: Some(&self.state.finder),
            path: &name.path,
            argument,
            caller: request.caller,
            budget: &self.budget(request),
            state: &self.state,
            modified: None.into(),
        })
    }
}

fn is_query(spec: &Spec) -> bool {
    spec.cost == Cost::Walk && spec.argument.is_some()
}
