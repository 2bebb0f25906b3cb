//! An ignore file's lines as a matcher.

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::lines::bom_length;

const CLASSES: [(&str, &str); 9] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:blank:]", " \t"),
    ("[:cntrl:]", "\x01-\x1f\x7f"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:space:]", " \t-\r"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];
/// Patterns must be UTF-8, so a byte that is not stands for any byte outside ASCII.
const HIGH_BYTE: &str = "[!\x01-\x7f]";

#[derive(Clone, Copy)]
pub enum Dialect {
    Ripgrep,
    Git { ignores_case: bool },
}

pub fn compile(file: &[u8], dialect: Dialect) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    if let Dialect::Git { ignores_case } = dialect {
        builder.allow_unclosed_class(false).case_insensitive(ignores_case).ok()?;
    }
    for line in file[bom_length(file)..].lines() {
        let line: String = (line.utf8_chunks())
            .flat_map(|chunk| {
                std::iter::once(chunk.valid()).chain(chunk.invalid().iter().map(|_| HIGH_BYTE))
            })
            .collect();
        let line = if matches!(dialect, Dialect::Git { .. }) { from_git(&line) } else { line };
        // Git too passes over a pattern that it cannot read.
        let _ = builder.add_line(None, &line);
    }
    builder.build().ok().filter(|patterns| !patterns.is_empty())
}

/// To git, braces are plain characters, and a class may hold named classes.
fn from_git(mut rest: &str) -> String {
    let (mut glob, mut in_class) = (String::new(), false);
    while let Some(next) = rest.chars().next() {
        if in_class && let Some((name, members)) = CLASSES.iter().find(|it| rest.starts_with(it.0))
        {
            glob.push_str(members);
            rest = &rest[name.len()..];
            continue;
        }
        let escaped = rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let (token, after) = rest.split_at(next.len_utf8() + escaped.map_or(0, char::len_utf8));
        match token {
            "{" | "}" if !in_class => glob.push('\\'),
            "[" | "]" => in_class = token == "[",
            _ => {}
        }
        glob.push_str(token);
        rest = after;
    }
    glob
}
