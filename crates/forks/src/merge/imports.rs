//! Where a file's imports end, and which names they bring in.

use std::sync::LazyLock;

use bstr::ByteSlice;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use regex::bytes::Regex;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let starts = [
        r"(import|using|require|require_relative|include)\b",
        r"from\s+\S+\s+import\b",
        r"(pub(\(\w+\))?\s+)?(use|extern crate)\s",
        r"#\s*(include|import)\b",
        r"export\s+(type\s+)?(\*|\{)",
        r"(const|let|var|local)\s[^=]+=\s*require\b",
    ];
    Regex::new(&format!(r"^\s*({})", starts.join("|"))).expect("a constant pattern")
});
/// One name or path in an import that has a line for each.
static IMPORTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*(([\w.]+\s+)?"[^"]+"|(type\s+)?[\w:$]+(\s+as\s+[\w$]+)?,)\s*((//|#).*)?\s*$"#)
        .expect("a constant pattern")
});
/// The last word of each path in an import is the name that it brings in.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)([\w$]+)\s*([,;})#]|//|$|\sfrom\b)").expect("a constant pattern")
});
static GO_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^(?:import)?\s*(?:([\w.]+)\s+"|"(?:[^"]*/)?(\w+)")"#)
        .expect("a constant pattern")
});

pub struct ImportLine<'a> {
    pub name: &'a str,
    /// What it comes from, in a language that allows the same import twice.
    pub origin: Option<&'a [u8]>,
    /// It holds for the whole file, under no condition.
    pub is_plain: bool,
}

/// Empty for a language whose imports name nothing, or are not known.
pub fn imports<'a>(document: &'a Document, budget: &Budget<'_>) -> Vec<ImportLine<'a>> {
    let (Some(language), Ok(uses)) = (document.language, document.uses_within(budget)) else {
        return Vec::new();
    };
    let (keywords, may_repeat): (&[&str], _) = match language.id {
        "python" => (&["import ", "from "], true),
        "java" | "kotlin" | "scala" => (&["import "], true),
        "javascript" | "typescript" | "tsx" | "go" => (&["import "], false),
        "rust" => (&["use ", "pub use ", "pub(crate) use "], false),
        _ => return Vec::new(),
    };
    let (text, mut found) = (document.text(), Vec::new());
    let lines: Vec<&[u8]> = lensfs_text::lines::split(text).collect();
    for (first, line) in lines.iter().enumerate() {
        let is_import = keywords.iter().any(|word| line.trim_start().starts_with_str(word));
        let Some(end) = is_import.then(|| end_of_import(&lines, first)).flatten() else { continue };
        let span = document.span_of_lines(&(first..end));
        let is_conditional = first > 0 && lines[first - 1].starts_with(b"#[cfg");
        let is_plain = !is_conditional && !line[0].is_ascii_whitespace();
        let origin =
            may_repeat.then(|| line.trim().split_str(" import ").next().unwrap_or_default());
        let pattern = if language.id == "go" { &GO_NAME } else { &NAME };
        for words in pattern.captures_iter(&text[span.clone()]) {
            let Some(word) = words.iter().skip(1).flatten().next() else { continue };
            let (start, name) =
                (span.start + word.start(), word.as_bytes().to_str().unwrap_or("_"));
            let is_bound = match language.id {
                "go" => name.strip_prefix('v').is_none_or(|it| it.parse::<u32>().is_err()),
                "python" if text[..start].ends_with(b".") => false,
                _ => uses.contains(&(start..start + name.len())),
            };
            found.extend((is_bound && !["_", ".", "self"].contains(&name)).then_some(ImportLine {
                name,
                origin,
                is_plain,
            }));
        }
    }
    found
}

/// The line after the import that starts at this one, or after this one if it lies in an import.
pub fn end_of_import(lines: &[&[u8]], first: usize) -> Option<usize> {
    let opens = |line: &[u8]| {
        line.iter()
            .map(|byte| isize::from(b"({".contains(byte)) - isize::from(b")}".contains(byte)))
            .sum::<isize>()
    };
    if !IMPORT.is_match(lines[first]) {
        let above = lines[..first]
            .iter()
            .rfind(|line| !IMPORTED.is_match(line) && !line.trim().is_empty())?;
        return (IMPORTED.is_match(lines[first]) && IMPORT.is_match(above) && opens(above) > 0)
            .then_some(first + 1);
    }
    let mut depth = 0;
    let closes = |line: &&[u8]| {
        depth += opens(line);
        depth == 0 && !line.trim_end().ends_with(b"\\")
    };
    lines[first..].iter().position(closes).map(|count| first + count + 1)
}
