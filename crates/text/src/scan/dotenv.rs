//! The values of a dotenv file, any of which may be a secret.
//!
//! Its readers (shells, Docker, the dotenv libraries) disagree on comments, quotes and escapes.
//! Whatever one of them could take for a value is taken for one here.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{Finding, FindingKind};
use crate::lines::{bom_length, line_end};

const OTHER_NAMES: [&str; 3] = [".envrc", ".flaskenv", ".dev.vars"];
/// Such a file is written to be shared.
const TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "tpl"];

/// Up to the value. A comment may hold an assignment that is no longer in use.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:(?:export|set)[ \t]+)?["']?[\w.-]+["']?"#;
    Regex::new(&format!(r"(?-u)^[ \t]*(?:{name}(?:[ \t]*=|:[ \t])|#[# \t]*{name}[ \t]*=)"))
        .expect("a constant pattern")
});

/// `.env`, `.env.local`, `prod.env`, `.env~` and the like.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes().to_ascii_lowercase();
    let begins = |stem: &str| {
        let rest = name.strip_prefix(stem.as_bytes());
        rest.is_some_and(|rest| rest.first().is_none_or(|next| !next.is_ascii_alphabetic()))
    };
    let is_template = |word: &[u8]| TEMPLATES.iter().any(|template| word == template.as_bytes());
    (begins(".env") || name.ends_with(b".env") || OTHER_NAMES.into_iter().any(begins))
        && !name.split(|byte| !byte.is_ascii_alphanumeric()).any(is_template)
}

/// Also each line that is neither an assignment nor a comment, since it may be part of a value.
pub fn dotenv_values(text: &[u8]) -> Vec<Finding> {
    let (mut values, mut at) = (Vec::new(), bom_length(text));
    while at < text.len() {
        let end = line_end(text, at);
        let is_comment = text[at..end].trim_ascii_start().starts_with(b"#");
        let span = match NAME.find(&text[at..end]) {
            Some(name) if is_comment => at + name.end()..end,
            None if is_comment => end..end,
            // The padding of base64 is no assignment.
            Some(name) if text[at + name.end()..end].trim_ascii() == b"=" => at..end,
            name => value_from(text, at + name.map_or(0, |name| name.end())),
        };
        at = span.end;
        let span = trimmed(text, span);
        values.extend((!span.is_empty()).then_some(Finding {
            span,
            kind: FindingKind::DotenvValue,
            withheld: true,
        }));
    }
    values
}

/// To the end of the line on which its quotes close, and of the lines that a backslash adds.
fn value_from(text: &[u8], start: usize) -> Range<usize> {
    let mut at = start + text[start..].iter().take_while(|byte| b" \t".contains(byte)).count();
    if let Some(&quote @ (b'"' | b'\'' | b'`')) = text.get(at) {
        at += 1;
        while let Some(&byte) = text.get(at).filter(|byte| **byte != quote) {
            at += if byte == b'\\' { 2 } else { 1 };
        }
    }
    while at < text.len() {
        let line = text[at..].lines_with_terminator().next().unwrap_or_default();
        at += line.len();
        if !line.trim_ascii_end().ends_with(b"\\") {
            break;
        }
    }
    start..at.min(text.len())
}

/// Without the spaces and the quotes around it.
fn trimmed(text: &[u8], span: Range<usize>) -> Range<usize> {
    let start = span.end - text[span.clone()].trim_ascii_start().len();
    let value = text[span].trim_ascii();
    let quotes = usize::from(matches!(value, [b'"', .., b'"'] | [b'\'', .., b'\'']));
    start + quotes..start + value.len() - quotes
}

#[cfg(test)]
mod tests {
    use super::super::mask;
    use super::*;

    #[test]
    fn values_are_masked_and_names_and_comments_are_not() {
        for (text, masked) in [
            (
                "A=b\nexport C = 'd e'\nEMPTY=\nQ=\"\"\nF: g",
                "A=*\nexport C = '***'\nEMPTY=\nQ=\"\"\nF: *",
            ),
            (
                "\u{feff}A=b\n\n# Note: this\n## OLD='c\nD=e",
                "\u{feff}A=*\n\n# Note: this\n## OLD=**\nD=*",
            ),
            ("A=b #c\nD=\"e\\\"\nf=g\n#h\"\nI=j", "A=****\nD=\"***\n***\n**\"\nI=*"),
            ("A=b\\\nc=d\nloose text\nYWI==\n", "A=**\n***\n**********\n*****\n"),
            ("A=\"open\nB=c\\", "A=*****\n****"),
        ] {
            for ending in ["\n", "\r\n"] {
                let text = text.replace('\n', ending);
                let got = mask(text.as_bytes(), &dotenv_values(text.as_bytes()));
                assert_eq!(got.as_bstr(), masked.replace('\n', ending));
            }
        }
    }

    #[test]
    fn a_dotenv_file_is_known_by_its_name() {
        for name in
            [".env", "a/.env.local", "prod.env", ".ENV", ".env~", ".env-old", ".envrc", ".dev.vars"]
        {
            assert!(is_dotenv(Path::new(name)), "{name}");
        }
        for name in
            [".env.example", "sample.env", "env.py", ".environment", ".env/bin/activate", ""]
        {
            assert!(!is_dotenv(Path::new(name)), "{name}");
        }
    }
}
