//! Matching lines, under their paths.

use std::fmt::Write;
use std::path::Path;

use lensfs_syntax::Language;
use serde_json::{Value, json};

use super::skipped::Omissions;
use crate::views::Context;
use lensfs_search::{FileHits, Found, Hit, Shape, is_aside, is_test_scope};
use lensfs_text::scan::{counted, show_line, show_path};
use lensfs_workspace::name::encode;

const LIMIT: usize = 500;
const PER_FILE: usize = 25;
/// The most files that are named among those whose matches are only counted.
const MOST_COUNTED: usize = 8;

/// Matching lines with no context, within the given limits or else the defaults. Giving `limit`
/// makes it the default for each file too.
pub fn capped(limit: Option<usize>, per_file: Option<usize>) -> Shape {
    Shape {
        limit: limit.unwrap_or(LIMIT),
        per_file: per_file.or(limit).unwrap_or(PER_FILE),
        context: 0,
        scope: false,
        first_only: false,
    }
}

pub struct MatchingLines {
    pub query: Vec<u8>,
    pub files: Vec<FileHits>,
    pub omissions: Omissions,
    /// The limit, if there are matches past it.
    cut_at: Option<usize>,
    is_brief: bool,
}

impl MatchingLines {
    pub fn new(found: Found, shape: Shape, context: &Context<'_>) -> MatchingLines {
        MatchingLines {
            query: context.argument.into(),
            files: found.files,
            omissions: Omissions::new(found.skipped, context.budget).with_partial(found.partial),
            cut_at: found.limited.then_some(shape.limit),
            is_brief: false,
        }
    }

    /// Drops indentation. If the project's own code has matches, those in tests, docs and data are
    /// only counted.
    pub fn keep_to_main_code(&mut self) {
        let is_main = |path: &Path, hit: &Hit| {
            Language::by_name(path).is_some_and(Language::is_code)
                && !is_aside(path)
                && !hit.scope.as_deref().is_some_and(is_test_scope)
        };
        let has_main =
            self.files.iter().any(|file| file.hits.iter().any(|hit| is_main(&file.path, hit)));
        for FileHits { path, hits, .. } in &mut self.files {
            hits.retain(|hit| !has_main || is_main(path, hit));
            hits.iter_mut().for_each(|hit| hit.text = hit.text.trim_ascii_start().into());
        }
        self.is_brief = true;
    }

    fn is_only_counted(&self, file: &FileHits) -> bool {
        self.is_brief && file.hits.is_empty()
    }

    fn counts(&self) -> String {
        let files = self.files.iter().filter(|file| self.is_only_counted(file));
        let mut counts: Vec<String> =
            files.map(|file| format!("{} {}", show_path(&file.path), file.matches)).collect();
        if counts.len() > MOST_COUNTED {
            let more = counted(counts.split_off(MOST_COUNTED).len(), "more file");
            counts.push(more);
        }
        if counts.is_empty() {
            String::new()
        } else {
            format!("; without ,brief also {}", counts.join(", "))
        }
    }

    /// Each file's lines, and the totals. `noun` is what a match is called.
    pub fn text(&self, noun: &str, advice: &str) -> String {
        self.lines() + &self.totals(noun, advice)
    }

    pub fn lines(&self) -> String {
        let mut text = String::new();
        self.files
            .iter()
            .filter(|file| !self.is_only_counted(file))
            .for_each(|file| write_file(&mut text, file));
        text
    }

    /// `advice` is for a query that found nothing.
    pub fn totals(&self, noun: &str, advice: &str) -> String {
        let total = self.files.iter().map(|file| file.matches).sum();
        let counts = format!("{} in {}", counted(total, noun), counted(self.files.len(), "file"));
        self.last_line(&counts, if total == 0 { advice } else { "" }, total == 0)
    }

    /// An answer that `is_empty` also tells of the usual skips.
    pub fn last_line(&self, counts: &str, rest: &str, is_empty: bool) -> String {
        let mut line = format!("\"{}\": {counts}", show_line(&self.query));
        if let Some(limit) = self.cut_at {
            line += &format!(", and more: cut at limit={limit} (0 lifts it)");
        }
        line += &self.counts();
        line + rest + &self.omissions.clauses(is_empty) + "\n"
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
