//! What a view is, and what it has to work with.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;

use crate::point::Point;
use crate::stale::SpanRead;
use crate::state::State;
use lensfs_edit::Place;
use lensfs_search::{Finder, Query};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Namespace, Options, Spec};
use lensfs_workspace::source::{Scope, Workspace};

/// A value of the type is the view's options. Only [`View::find`] can reach the files.
pub trait View: Sized + Send + 'static {
    const SPEC: Spec;

    /// All that the text and the JSON are made from.
    type Found;

    /// Asks for each option but `json`, which every view has.
    fn parse(options: &mut Options) -> Self;

    /// `ESTALE` and `EILSEQ`, here or from `text`, mean that the view exists but is not to be read.
    fn find(&self, context: &Context<'_>) -> Result<Self::Found>;

    fn text(&self, found: &Self::Found) -> Result<Output>;

    fn json(&self, found: &Self::Found) -> Value;

    /// Overrides the spec's cost, for a view that some options make slower.
    fn cost(&self) -> Cost {
        Self::SPEC.cost
    }

    /// For a view whose argument may name nothing. A lookup calls this and does not call `find`.
    fn check_argument(&self, _context: &Context<'_>) -> Result<()> {
        Ok(())
    }

    /// For a view whose argument is one of a few names, which `ls` shows.
    fn arguments(&self, _context: &Context<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a view whose argument names a tree, and then a path in that.
    fn tree(&self, _: Asked<'_>, _dir: &Path, _: &State, _: &Budget<'_>) -> Option<Result<Point>> {
        None
    }

    /// For a view whose spec says that it is writable.
    fn writing(&self) -> Option<Writing> {
        None
    }
}

/// The name of a tree, and who asks for it.
pub type Asked<'a> = (&'a [u8], &'a dyn Fn() -> String);

pub enum Output {
    /// Secrets in it are still to be masked.
    Text(String),
    Json(Value),
    Exact(Vec<u8>),
}

impl From<String> for Output {
    fn from(text: String) -> Output {
        Output::Text(text)
    }
}

/// What a write to a view means.
#[derive(Clone)]
pub struct Writing {
    pub accepts: Accepts,
    pub rev: Option<String>,
    pub dry_run: bool,
    pub force: bool,
    /// Whether the receipt leaves out the text that was sent.
    pub is_brief: bool,
    /// For an undo: the part to restore.
    pub globs: Vec<String>,
    /// For an undo: whose steps to take back.
    pub only_caller: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Accepts {
    /// A request, in any of the formats.
    Request,
    /// What to undo.
    Undo,
    /// A name for this moment.
    Checkpoint,
    /// The prompt that an agent has just been given.
    Prompt,
    /// The process id, start time and command of a run that begins, with spaces between.
    Run,
    /// New text for the span that the argument names.
    Span(fn(&str) -> Result<Place>),
}

impl Writing {
    pub fn only(accepts: Accepts, dry_run: bool) -> Writing {
        Writing {
            accepts,
            rev: None,
            dry_run,
            force: false,
            is_brief: false,
            globs: Vec::new(),
            only_caller: None,
        }
    }

    /// Asks for the options that every view that edits has.
    pub fn parse(accepts: Accepts, options: &mut Options) -> Writing {
        Writing {
            accepts,
            rev: options.text("rev"),
            dry_run: options.flag("dry-run"),
            force: options.flag("force"),
            is_brief: options.flag("brief"),
            globs: Vec::new(),
            only_caller: None,
        }
    }
}

/// One read of a view.
pub struct Context<'a> {
    /// The files, which need not be the live ones.
    pub workspace: &'a Workspace,
    /// The moment that `workspace` shows.
    pub point: &'a Point,
    pub finder: Option<&'a Finder>,
    /// The file or directory that the view is of.
    pub path: &'a Path,
    pub argument: &'a [u8],
    /// The same with its escapes, for an argument that is a list.
    pub escaped_argument: &'a [u8],
    pub caller: &'a dyn Fn() -> String,
    pub budget: &'a Budget<'a>,
    /// History, receipts and settings. A view reads no file through it.
    pub state: &'a State,
    /// The time of the file that the view is of, once that has been read.
    pub modified: Cell<Option<SystemTime>>,
    /// The lines of files that the view shows.
    pub shown: RefCell<Vec<SpanRead>>,
    /// For a view that finds less when it is printed as text.
    pub is_json: bool,
}

impl Context<'_> {
    pub fn argument_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.argument)
    }

    pub fn query<'q>(&'q self, scope: &'q Scope) -> Query<'q> {
        Query { workspace: self.workspace, finder: self.finder, scope, budget: self.budget }
    }

    pub fn namespace(&self) -> Namespace<'_> {
        Namespace { workspace: self.workspace, specs: super::SPECS }
    }
}

/// Any view, with its options.
pub struct ParsedView {
    view: Box<dyn AnyView>,
    pub is_json: bool,
    pub cost: Cost,
}

impl ParsedView {
    pub(super) fn new<V: View>(options: &[u8]) -> Result<ParsedView> {
        let mut options = Options::new(options);
        let (view, is_json) = (Box::new(V::parse(&mut options)), options.flag("json"));
        options.check(V::SPEC.name).map(|()| ParsedView { cost: View::cost(&*view), view, is_json })
    }

    pub fn render(&self, context: &Context<'_>) -> Result<Output> {
        self.view.render(context, self.is_json)
    }

    pub fn check_argument(&self, context: &Context<'_>) -> Result<()> {
        self.view.check_argument(context)
    }

    pub fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        self.view.arguments(context)
    }

    pub fn tree(
        &self,
        name: Asked<'_>,
        dir: &Path,
        state: &State,
        budget: &Budget<'_>,
    ) -> Option<Result<Point>> {
        if self.is_json { None } else { self.view.tree(name, dir, state, budget) }
    }

    /// A span is writable only in its exact form.
    pub fn writing(&self) -> Option<Writing> {
        self.view
            .writing()
            .filter(|writing| !(self.is_json && matches!(writing.accepts, Accepts::Span(_))))
    }
}

/// [`View`] as a trait object.
trait AnyView: Send {
    fn render(&self, context: &Context<'_>, is_json: bool) -> Result<Output>;
    fn check_argument(&self, context: &Context<'_>) -> Result<()>;
    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>>;
    fn tree(
        &self,
        name: Asked<'_>,
        dir: &Path,
        state: &State,
        budget: &Budget<'_>,
    ) -> Option<Result<Point>>;
    fn writing(&self) -> Option<Writing>;
}

impl<V: View> AnyView for V {
    fn render(&self, context: &Context<'_>, is_json: bool) -> Result<Output> {
        let found = self.find(context)?;
        if is_json { Ok(Output::Json(self.json(&found))) } else { self.text(&found) }
    }

    fn check_argument(&self, context: &Context<'_>) -> Result<()> {
        View::check_argument(self, context)
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        View::arguments(self, context)
    }

    fn tree(
        &self,
        name: Asked<'_>,
        dir: &Path,
        state: &State,
        budget: &Budget<'_>,
    ) -> Option<Result<Point>> {
        View::tree(self, name, dir, state, budget)
    }

    fn writing(&self) -> Option<Writing> {
        View::writing(self)
    }
}
