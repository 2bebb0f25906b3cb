//! Matching lines, under their paths.

use std::fmt::Write;

use serde_json::{Value, json};

use super::skipped::Omissions;
use crate::name::encode;
use crate::scan::{counted, show_line, show_path};
use crate::search::{FileHits, Found, Hit, Shape};
use crate::views::Context;

const LIMIT: usize = 500;
const PER_FILE: usize = 25;

/// Bare matching lines, within the given caps or else the usual ones. Whoever gives a limit wants
/// that many, from whichever files.
pub fn capped(limit: Option<usize>, per_file: Option<usize>) -> Shape {
    Shape {
        limit: limit.unwrap_or(LIMIT),
        per_file: per_file.or(limit).unwrap_or(PER_FILE),
        context: 0,
        scope: false,
        first_only: false,
    }
}

pub struct Matches {
    pub query: Vec<u8>,
    pub files: Vec<FileHits>,
    pub omissions: Omissions,
    /// The limit, if there are matches past it.
    cut_at: Option<usize>,
}

impl Matches {
    pub fn new(found: Found, shape: Shape, context: &Context<'_>) -> Matches {
        Matches {
            query: context.argument.into(),
            files: found.files,
            omissions: Omissions::new(found.skipped, context.budget).with_partial(found.partial),
            cut_at: found.limited.then_some(shape.limit),
        }
    }

    /// Each file's lines, and the totals. `noun` is what a match is called.
    pub fn text(&self, noun: &str, advice: &str) -> String {
        let mut text = String::new();
        self.files.iter().for_each(|file| write_file(&mut text, file));
        text + &self.totals(noun, advice)
    }

    /// `advice` is for a query that found nothing.
    pub fn totals(&self, noun: &str, advice: &str) -> String {
        let total = self.files.iter().map(|file| file.matches).sum();
        let mut line = format!(
            "\"{}\": {} in {}",
            show_line(&self.query),
            counted(total, noun),
            counted(self.files.len(), "file")
        );
        if let Some(limit) = self.cut_at {
            line += &format!(", and more: cut at limit={limit} (0 lifts it)");
        }
        line + if total == 0 { advice } else { "" } + &self.omissions.clauses(total == 0) + "\n"
    }

    /// `add_keys` completes each file's object.
    pub fn json(&self, add_keys: impl Fn(&FileHits, &mut Value)) -> Value {
        let file = |file: &FileHits| {
            let mut row =
                json!({ "path": show_path(&file.path), "more": file.matches - file.kept() });
            row["matches"] = json_lines(file, true);
            add_keys(file, &mut row);
            row
        };
        let mut value = json!({
            "query": show_line(&self.query),
            "limited": self.cut_at.is_some() || self.omissions.is_cut(),
            "skipped": self.omissions.json(),
            "skipped_count": self.omissions.count(),
        });
        value["files"] = self.files.iter().map(file).collect();
        self.omissions.add_partial(value)
    }
}

/// The file's matching lines, or else its lines of context.
pub fn json_lines(file: &FileHits, matching: bool) -> Value {
    let row = |hit: &Hit| {
        let scope = hit.scope.as_deref().map(encode);
        let mut row = json!({ "line": hit.line, "text": show_line(&hit.text), "scope": scope });
        hit.last_line.into_iter().for_each(|last| row["end"] = last.into());
        row
    };
    file.hits.iter().filter(|hit| hit.is_match == matching).map(row).collect()
}

fn write_file(text: &mut String, file: &FileHits) {
    let _ = writeln!(text, "{}", show_path(&file.path));
    let mut scope = None;
    for hit in &file.hits {
        let (line, code) = (hit.line, show_line(&hit.text));
        let _ = match (hit.last_line, &hit.scope) {
            (Some(last), Some(name)) => writeln!(text, "{line}-{last} {}: {code}", encode(name)),
            _ if !hit.is_match => writeln!(text, "{line}-{code}"),
            (_, around) if around.as_ref() == std::mem::replace(&mut scope, around.as_ref()) => {
                writeln!(text, "{line}:{code}")
            }
            (_, around) => writeln!(
                text,
                " in {}\n{line}:{code}",
                around.as_deref().map_or("no symbol".into(), encode)
            ),
        };
    }
    if file.matches > file.kept() {
        let _ = writeln!(text, "+{} more matches", file.matches - file.kept());
    }
}
