//! `.@search/TEXT`: matching lines, or the files that hold them.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use serde_json::Value;

use super::passages::Room;
use super::passages::bodies::{BUDGET, Bodies};
use super::walks::WalkOptions;
use super::walks::matches::{MatchingLines, capped, json_lines};
use super::{Context, Output, View};
use lensfs_search::{FileHits, Pattern, Shape, Syntax, smart_patterns};
use lensfs_text::scan::{hidden, show_line, show_path};
use lensfs_workspace::failure::{InFile, Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::redact::Redactor;
use lensfs_workspace::source::Scope;

pub struct Searched {
    matches: MatchingLines,
    bodies: Option<Bodies>,
    redactor: Redactor,
}

pub struct SearchView {
    syntax: Syntax,
    smart: bool,
    context: Option<usize>,
    scope: bool,
    files: bool,
    count: bool,
    bodies: bool,
    room: Room,
    limit: Option<usize>,
    per_file: Option<usize>,
    walk: WalkOptions,
}

impl View for SearchView {
    const SPEC: Spec = Spec {
        name: "search",
        subject: Subject::Directory,
        argument: Some("TEXT"),
        cost: Cost::Walk,
        writable: false,
        help: "matching lines; ,bodies the symbols around them",
    };

    type Found = Searched;

    fn parse(options: &mut Options) -> SearchView {
        options.conflict("count", &["limit"]);
        options.conflict("files", &["count", "context", "scope", "per-file"]);
        options.conflict("count", &["context", "scope", "per-file"]);
        options.conflict("smart", &["regex", "i", "word"]);
        options.conflict("bodies", &["files", "count", "context", "scope"]);
        options.conflict("brief", &["files", "count"]);
        options.requires("budget", "bodies");
        SearchView {
            syntax: Syntax {
                regex: options.flag("regex"),
                any_case: options.flag("i"),
                word: options.flag("word"),
            },
            smart: options.flag("smart"),
            context: options.number("context"),
            scope: options.flag("scope"),
            files: options.flag("files"),
            count: options.flag("count"),
            bodies: options.flag("bodies"),
            room: Room::parse(options, BUDGET),
            limit: options.cap("limit"),
            per_file: options.cap("per-file"),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<Searched> {
        self.find_in(self.walk.scope(context)?, self.shape(), context)
    }

    fn text(&self, found: &Searched) -> Result<Output> {
        let Searched { matches, bodies, redactor } = found;
        let advice = self.advice(&matches.query);
        Ok(if self.files {
            Output::Exact(
                matches.files.iter().flat_map(|file| bare_path(file, *redactor)).collect(),
            )
        } else if self.count {
            let row = |file: &FileHits| format!("{}:{}\n", show_path(&file.path), file.matches);
            Output::Text(
                matches.files.iter().map(row).collect::<String>()
                    + &matches.totals("match", advice),
            )
        } else if let Some(bodies) = bodies {
            Output::Text(bodies.text() + &matches.totals("match", advice))
        } else {
            Output::Text(matches.text("match", advice))
        })
    }

    fn json(&self, found: &Searched) -> Value {
        let mut answer = found.matches.json(|file, row| {
            if self.context.is_some() {
                row["context"] = json_lines(file, false);
            }
            if self.count {
                row["count"] = file.matches.into();
            }
        });
        found.bodies.iter().for_each(|bodies| bodies.add_keys(&mut answer));
        answer
    }
}

impl SearchView {
    /// As of one file, for which the cap on each file is no use.
    pub(super) fn find_in_file(&self, context: &Context<'_>) -> Result<Searched> {
        let dir = context.workspace.resolve(context.path, true)?;
        context.workspace.source.read_head(&dir, 0).in_file(context.path)?;
        let shape = self.shape();
        let per_file = if shape.per_file == 0 { 0 } else { self.per_file.unwrap_or(usize::MAX) };
        self.find_in(Scope { dir, ..Scope::default() }, Shape { per_file, ..shape }, context)
    }

    fn find_in(&self, scope: Scope, shape: Shape, context: &Context<'_>) -> Result<Searched> {
        let (query, text) = (context.query(&scope), context.argument);
        let found = match self.smart {
            true => query.grep_best_first(&smart_patterns(text)?, shape),
            false => query.grep(&Pattern::new(text, self.syntax)?, shape),
        };
        let mut matches = MatchingLines::new(found, shape, context);
        if self.room.is_brief {
            matches.keep_to_main_code();
        }
        if self.files {
            self.require_whole(&matches)?;
        }
        let bodies = self.bodies.then(|| Bodies::around(&matches.files, self.room, context));
        Ok(Searched { matches, bodies, redactor: context.state.redactor })
    }

    fn shape(&self) -> Shape {
        match (self.files, self.count) {
            (true, _) => Shape::FILES,
            (_, true) => Shape { first_only: false, ..Shape::FILES },
            _ if self.bodies => Shape {
                scope: self.room.is_brief,
                ..capped(self.limit, self.per_file.or(Some(usize::MAX)))
            },
            _ => Shape {
                context: self.context.unwrap_or(0),
                scope: self.scope || self.room.is_brief,
                ..capped(self.limit, self.per_file)
            },
        }
    }

    /// Scripts act on a list of files, so it is whole or it is a failure.
    fn require_whole(&self, matches: &MatchingLines) -> Result<()> {
        let cuts = matches.omissions.clauses(false);
        if !cuts.is_empty() {
            fail!(FBIG, "the list would not be whole{cuts}; leave those out with ,glob=!PATH");
        }
        if self.limit.is_some_and(|limit| matches.files.len() > limit) {
            fail!(FBIG, "{} files match, which is over the limit given", matches.files.len());
        }
        Ok(())
    }

    fn advice(&self, query: &[u8]) -> &'static str {
        let looks_like_regex = [".*", "|", r"\"].iter().any(|mark| query.contains_str(mark))
            || query.starts_with(b"^");
        match looks_like_regex && !self.syntax.regex && !self.smart {
            true => "; this was literal text, and .@search,regex takes a pattern",
            false => "",
        }
    }
}

/// The path's very bytes, unless they could break a line or hide something.
fn bare_path(file: &FileHits, redactor: Redactor) -> Vec<u8> {
    let path = file.path.as_os_str().as_bytes();
    let is_safe =
        !path.contains(&b'\n') && hidden(path).next().is_none() && !redactor.masks_secrets;
    if is_safe { [path, b"\n"].concat() } else { (redactor.text(show_line(path)) + "\n").into() }
}
