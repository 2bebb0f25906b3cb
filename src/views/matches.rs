//! `.@search`, `.@def` and `.@refs`

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use serde_json::{Value, json};

use super::{Reading, Rendered, counted, skipped};
use crate::failure::{Result, fail};
use crate::name::{View, encode};
use crate::scan::{hidden, show_line, show_path};
use crate::search::{FileHits, Found, Hit, Pattern, Shape, Syntax, smart_patterns};

const LIMIT: usize = 500;
const PER_FILE: usize = 25;

fn shape(reading: &Reading<'_>) -> Shape {
    let options = &reading.request.options;
    Shape {
        limit: options.cap("limit", LIMIT),
        per_file: options.cap("per-file", PER_FILE),
        context: options.number("context").unwrap_or(0),
        scope: options.has("scope"),
        first_only: false,
    }
}

pub(super) fn search(reading: &Reading<'_>) -> Result<Rendered> {
    let (scope, text) = (reading.scope()?, &reading.request.argument);
    let shape = match (reading.has("files"), reading.has("count")) {
        (true, _) => Shape::FILES,
        (_, true) => Shape { first_only: false, ..Shape::FILES },
        _ => shape(reading),
    };
    let found = if reading.has("smart") {
        reading.query(&scope).grep_best_first(&smart_patterns(text)?, shape)
    } else {
        let syntax = Syntax {
            regex: reading.has("regex"),
            any_case: reading.has("i"),
            word: reading.has("word"),
        };
        reading.query(&scope).grep(&Pattern::new(text, syntax)?, shape)
    };
    if reading.has("files") {
        bare_paths(reading, &found)
    } else {
        Ok(render(reading, &found, "match"))
    }
}

pub(super) fn symbols(reading: &Reading<'_>) -> Result<Rendered> {
    let (scope, name) = (reading.scope()?, reading.argument());
    Ok(match reading.request.spec.view {
        View::Def => render(
            reading,
            &reading
                .query(&scope)
                .definitions(&name, Shape { per_file: usize::MAX, ..shape(reading) })?,
            "declaration",
        ),
        _ => render(reading, &reading.query(&scope).references(&name, shape(reading))?, "use"),
    })
}

/// Scripts act on this list, so it is whole or it is a failure.
fn bare_paths(reading: &Reading<'_>, found: &Found) -> Result<Rendered> {
    let cuts = skipped::clauses(&found.skipped, reading.budget, false);
    if !cuts.is_empty() {
        fail!(FBIG, "the list would not be whole{cuts}; leave those out with ,glob=!PATH");
    }
    if found.files.len() > reading.request.options.cap("limit", 0) {
        fail!(FBIG, "{} files match, which is over the limit given", found.files.len());
    }
    if reading.has("json") {
        return Ok(Rendered::Json(json(reading, found)));
    }
    let row = |file: &FileHits| {
        let path = file.path.as_os_str().as_bytes();
        let is_safe = !path.contains(&b'\n')
            && hidden(path).next().is_none()
            && !reading.engine.workspace.secrets;
        if is_safe {
            [path, b"\n"].concat()
        } else {
            (reading.engine.masked(show_line(path)) + "\n").into()
        }
    };
    Ok(Rendered::Exact(found.files.iter().flat_map(row).collect()))
}

fn render(reading: &Reading<'_>, found: &Found, noun: &str) -> Rendered {
    let text = || {
        let mut text = String::new();
        for file in &found.files {
            if reading.has("count") {
                let _ = writeln!(text, "{}:{}", show_path(&file.path), file.matches);
            } else {
                write_file(&mut text, file);
            }
        }
        text + &last_line(reading, found, noun)
    };
    reading.either(text, || json(reading, found))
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

fn last_line(reading: &Reading<'_>, found: &Found, noun: &str) -> String {
    let (query, total) =
        (&reading.request.argument, found.files.iter().map(|file| file.matches).sum());
    let mut line = format!(
        "\"{}\": {} in {}",
        show_line(query),
        counted(total, noun),
        counted(found.files.len(), "file")
    );
    if found.limited {
        line += &format!(", and more: cut at limit={} (0 lifts it)", shape(reading).limit);
    }
    let is_literal =
        reading.request.spec.view == View::Search && !reading.has("regex") && !reading.has("smart");
    if total == 0
        && is_literal
        && ([".*", "|", r"\"].iter().any(|mark| query.contains_str(mark))
            || query.starts_with(b"^"))
    {
        line += "; this was literal text, and .@search,regex takes a pattern";
    }
    line + &skipped::clauses(&found.skipped, reading.budget, total == 0) + "\n"
}

fn json(reading: &Reading<'_>, found: &Found) -> Value {
    let hit = |hit: &Hit| {
        let mut row = json!({ "line": hit.line, "text": show_line(&hit.text), "scope": hit.scope.as_deref().map(encode) });
        hit.last_line.into_iter().for_each(|last| row["end"] = last.into());
        row
    };
    let file = |file: &FileHits| {
        let rows = |matches: bool| {
            file.hits.iter().filter(|hit| hit.is_match == matches).map(hit).collect::<Value>()
        };
        let mut row = json!({ "path": show_path(&file.path), "more": file.matches - file.kept(), "matches": rows(true) });
        if reading.has("context") {
            row["context"] = rows(false);
        }
        if reading.has("count") {
            row["count"] = file.matches.into();
        }
        row
    };
    json!({
        "query": show_line(&reading.request.argument),
        "limited": found.limited || reading.budget.was_cut(),
        "skipped": skipped::json(&found.skipped),
        "skipped_count": found.skipped.len(),
        "files": found.files.iter().map(file).collect::<Value>(),
    })
}
