//! Results as text or JSON. Nothing here finds or edits.

mod exact;
mod help;
mod history;
mod listing;
mod map;
mod matches;
mod numbered;
mod outline;
mod patch;
mod receipt;
mod skipped;
mod status;
mod warnings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

pub use exact::place_of;
pub use help::help;
pub use receipt::Receipt;

use crate::document::Document;
use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::name::{Request, View};
use crate::parallel::Budget;
use crate::scan::{self, show_path};
use crate::search::Query;
use crate::workspace::{Globs, Ignoring, Scope};

/// One read of a view.
pub struct Reading<'a> {
    pub engine: &'a Engine,
    /// The file or directory that the view is of.
    pub subject: &'a Path,
    pub request: &'a Request,
    /// Costs a look into `/proc`, which most views can do without.
    pub caller: &'a dyn Fn() -> String,
    pub budget: &'a Budget<'a>,
}

pub struct Answer {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    /// The view exists and may be overwritten, but is not to be read.
    pub refusal: Option<Failure>,
}

enum Rendered {
    Text(String),
    Json(Value),
    Exact(Vec<u8>),
    Refused(Failure),
}

/// The file that a view is of.
struct Source {
    path: PathBuf,
    document: Arc<Document>,
    mask_secrets: bool,
}

impl Reading<'_> {
    pub fn answer(&self) -> Result<Answer> {
        let mut modified = SystemTime::now();
        let mut source = || {
            let workspace = &self.engine.workspace;
            let (document, stat) = workspace.document(&workspace.resolve(self.subject, true)?)?;
            modified =
                UNIX_EPOCH + Duration::new(stat.st_mtime.max(0) as u64, stat.st_mtime_nsec as u32);
            self.engine.frecency.note_use(self.subject);
            Ok::<_, Failure>(Source {
                path: self.subject.into(),
                document,
                mask_secrets: workspace.secrets,
            })
        };
        let rendered = match self.request.spec.view {
            View::Outline => outline::render(self, &source()?)?,
            View::Symbol | View::Lines => exact::render(self, &source()?)?,
            View::Full => numbered::full(self, &source()?),
            View::Compact => numbered::compact(self, &source()?),
            View::FileWarnings => warnings::of_file(self)?,
            View::Warnings => warnings::of_tree(self)?,
            View::FileDiff | View::Diff => history::diff(self)?,
            View::History => history::list(self)?,
            View::FileEdit | View::Edit | View::Undo => receipt::render(self),
            View::Error => receipt::error(self),
            View::Help => self.either(help, || json!({ "help": help() })),
            View::Ls => listing::ls(self)?,
            View::Tree => listing::tree(self)?,
            View::Find => listing::find(self)?,
            View::Map => map::render(self)?,
            View::Search => matches::search(self)?,
            View::Def | View::Refs => matches::symbols(self)?,
            View::Status => status::render(self),
        };
        let (bytes, refusal) = match rendered {
            Rendered::Text(text) => (self.engine.masked(text).into(), None),
            Rendered::Json(value) => (self.engine.json_text(value).into(), None),
            Rendered::Exact(bytes) => (bytes, None),
            Rendered::Refused(failure) => (Vec::new(), Some(failure)),
        };
        Ok(Answer { bytes, modified, refusal })
    }

    fn has(&self, option: &str) -> bool {
        self.request.options.has(option)
    }

    fn either(&self, text: impl FnOnce() -> String, json: impl FnOnce() -> Value) -> Rendered {
        if self.has("json") { Rendered::Json(json()) } else { Rendered::Text(text()) }
    }

    fn argument(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.request.argument)
    }

    fn scope(&self) -> Result<Scope> {
        let ignoring = if self.has("no-ignore") { Ignoring::Nothing } else { Ignoring::Everything };
        Ok(Scope {
            dir: self.subject.into(),
            ignoring,
            globs: Globs::new(self.request.options.values("glob"))?,
        })
    }

    fn query<'q>(&'q self, scope: &'q Scope) -> Query<'q> {
        Query {
            workspace: &self.engine.workspace,
            finder: &self.engine.finder,
            scope,
            budget: self.budget,
        }
    }
}

impl Source {
    fn shown(&self) -> &[u8] {
        self.document.shown(self.mask_secrets)
    }

    fn language(&self) -> &'static str {
        self.document.language.map_or("text", |language| language.name)
    }

    fn warning_count(&self) -> usize {
        self.document.hidden().len()
            + if self.mask_secrets { self.document.secrets().len() } else { 0 }
    }

    /// The first line of a formatted view.
    fn header(&self, partial: bool) -> String {
        let Source { path, document, .. } = self;
        let (lines, warnings) =
            (counted(document.lines().count(), "line"), counted(self.warning_count(), "warning"));
        let partial = if partial { ", partial" } else { "" };
        let encoding =
            if !document.is_utf8() { r", not UTF-8 (such bytes show as \xNN)" } else { "" };
        format!(
            "{}: {}, {lines}, rev {}, {warnings}{partial}{encoding}\n",
            show_path(path),
            self.language(),
            document.rev()
        )
    }

    /// The same in JSON, with more keys added.
    fn json(&self, more: Value) -> Value {
        let Source { path, document, .. } = self;
        let mut value = json!({ "path": show_path(path), "rev": document.rev(), "language": self.language(), "lines": document.lines().count() });
        if let (Value::Object(keys), Value::Object(more)) = (&mut value, more) {
            keys.extend(more);
        }
        value
    }

    /// What formatted views say of a binary file, if this is one.
    fn binary_notice(&self, reading: &Reading<'_>, list_key: &str) -> Option<Rendered> {
        let Source { path, document, .. } = self;
        let text = || {
            format!(
                "{}: binary, {}, rev {}\n",
                show_path(path),
                counted(document.bytes.len(), "byte"),
                document.rev()
            )
        };
        let json = || {
            self.json(json!({ "language": "binary", "lines": 0, "partial": false, list_key: [] }))
        };
        (document.encoding == scan::Encoding::Binary).then(|| reading.either(text, json))
    }
}

/// `1 line`, `2 lines`, `2 matches`.
fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}
