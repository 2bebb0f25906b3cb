//! An ignore file's lines as a matcher.

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use lensfs_text::lines::bom_length;

const CLASSES: [(&str, &[(char, char)]); 12] = [
    ("[:alnum:]", &[('0', '9'), ('A', 'Z'), ('a', 'z')]),
    ("[:alpha:]", &[('A', 'Z'), ('a', 'z')]),
    ("[:blank:]", &[(' ', ' '), ('\t', '\t')]),
    ("[:cntrl:]", &[('\x01', '\x1f'), ('\x7f', '\x7f')]),
    ("[:digit:]", &[('0', '9')]),
    ("[:graph:]", &[('!', '~')]),
    ("[:lower:]", &[('a', 'z')]),
    ("[:print:]", &[(' ', '~')]),
    ("[:punct:]", &[('!', '/'), (':', '@'), ('[', '`'), ('{', '~')]),
    ("[:space:]", &[(' ', ' '), ('\t', '\r')]),
    ("[:upper:]", &[('A', 'Z')]),
    ("[:xdigit:]", &[('0', '9'), ('A', 'F'), ('a', 'f')]),
];
/// Patterns must be UTF-8, so an invalid byte is replaced by this class of all non-ASCII bytes.
const HIGH_BYTE: &str = "[!\x01-\x7f]";

#[derive(Clone, Copy)]
pub enum IgnoreDialect {
    Ripgrep,
    Git { ignores_case: bool },
}

pub fn compile(file: &[u8], dialect: IgnoreDialect) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    if let IgnoreDialect::Git { ignores_case } = dialect {
        builder.allow_unclosed_class(false).case_insensitive(ignores_case).ok()?;
    }
    for line in file[bom_length(file)..].lines() {
        let line: String = (line.utf8_chunks())
            .flat_map(|chunk| {
                std::iter::once(chunk.valid()).chain(chunk.invalid().iter().map(|_| HIGH_BYTE))
            })
            .collect();
        let line =
            if matches!(dialect, IgnoreDialect::Git { .. }) { from_git(&line) } else { line };
        // Git too passes over a pattern that it cannot read.
        let _ = builder.add_line(None, &line);
    }
    builder.build().ok().filter(|patterns| !patterns.is_empty())
}

/// Translates a pattern of git's, in which braces are literal and three or more stars mean two.
fn from_git(mut rest: &str) -> String {
    let mut glob = String::new();
    while let Some(next) = rest.chars().next() {
        if let Some((class, after)) = rest.strip_prefix('[').and_then(class_from_git) {
            (glob, rest) = (glob + &class, after);
            continue;
        }
        let escaped = rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let (token, after) = rest.split_at(next.len_utf8() + escaped.map_or(0, char::len_utf8));
        match token {
            "{" | "}" => glob.extend(["\\", token]),
            "*" if after.starts_with("**") => {}
            _ => glob.push_str(token),
        }
        rest = after;
    }
    glob
}

/// Translates a character class, given from after its `[`, and also returns the text after it. Git
/// allows escapes and named classes there. globset has neither, so each special character is moved
/// to a position where it is literal.
fn class_from_git(text: &str) -> Option<(String, &str)> {
    let negation = if text.starts_with(['!', '^']) { "!" } else { "" };
    let (mut rest, mut ranges) = (&text[negation.len()..], Vec::new());
    let take = |rest: &mut &str| {
        let mut chars = rest.strip_prefix('\\').unwrap_or(rest).chars();
        chars.next().inspect(|_| *rest = &rest[rest.len() - chars.as_str().len()..])
    };
    while ranges.is_empty() || !rest.starts_with(']') {
        if let Some((name, members)) = CLASSES.iter().find(|it| rest.starts_with(it.0)) {
            ranges.extend_from_slice(members);
            rest = &rest[name.len()..];
            continue;
        }
        let first = take(&mut rest)?;
        let is_range = rest.starts_with('-') && !rest.starts_with("-]");
        rest = &rest[usize::from(is_range)..];
        ranges.push((first, if is_range { take(&mut rest)?.max(first) } else { first }));
    }
    let holds = |c: &char| ranges.iter().any(|(first, last)| (first..=last).contains(&c));
    let is_special = |c: &char| "]-".contains(*c);
    let wide = ranges.iter().filter(|(_, last)| !last.is_ascii());
    let members = (']'..=']')
        .filter(holds)
        // No name holds a NUL, which keeps `!` and `^` from standing first.
        .chain(['\0'])
        .chain(('\x01'..='\x7f').filter(|c| holds(c) && !is_special(c) && *c != '/'))
        .chain(wide.flat_map(|(first, last)| [*first.max(&'\u{80}'), '-', *last]))
        .chain(('-'..='-').filter(holds));
    Some((format!("[{negation}{}]", members.collect::<String>()), &rest[1..]))
}
