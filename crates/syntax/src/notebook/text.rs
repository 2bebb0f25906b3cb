//! A cell's source, between the JSON strings that a notebook keeps it in and plain text.
//!
//! A span starts and ends inside a string, and may run across several. That of a cell with no
//! string at all is empty, and follows its `[`.

use std::ops::Range;

use lensfs_text::lines::{line_start, split};

/// The plain text of a span.
pub fn decode(raw: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(raw.len());
    each_byte(raw, |byte, _| text.push(byte));
    text
}

/// Each byte of the plain text, with the character or the escape that it comes from.
pub fn each_byte(raw: &[u8], mut take: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while let Some(&byte) = raw.get(at) {
        at += match byte {
            b'"' => 2 + raw[at + 1..].iter().take_while(|byte| **byte != b'"').count(),
            b'\\' if let Some((character, length)) = escape(&raw[at..]) => {
                character.bytes().for_each(|byte| take(byte, at..at + length));
                length
            }
            _ => {
                take(byte, at..at + 1);
                1
            }
        };
    }
}

/// A character outside the basic plane takes two `\u` escapes.
fn escape(raw: &[u8]) -> Option<(String, usize)> {
    let lengths: &[usize] = if raw.get(1) == Some(&b'u') { &[6, 12] } else { &[2] };
    lengths.iter().find_map(|&length| {
        let quoted = [b"\"", raw.get(..length)?, b"\""].concat();
        Some((serde_json::from_slice(&quoted).ok()?, length))
    })
}

/// What stands in place of `span` for it to hold `text`, in the layout of the cell at `cell`.
pub fn encode(text: &str, span: &Range<usize>, cell: usize, notebook: &[u8]) -> Vec<u8> {
    let is_bare = notebook[..cell].ends_with(b"[");
    let first = cell - usize::from(!is_bare);
    let is_list = is_bare || notebook[..first].trim_ascii_end().ends_with(b"[");
    let start = line_start(notebook, first);
    let (line, is_crlf) = (&notebook[start..first], notebook[..start].ends_with(b"\r\n"));
    let margin = &line[..line.len() - line.trim_ascii_start().len()];
    let below = [if is_crlf { &b"\r\n"[..] } else { b"\n" }, margin].concat();
    let between = match (is_list, is_bare && start > 0, margin == line) {
        (false, ..) => Vec::new(),
        (_, true, _) => [b"\",", &below[..], b" \""].concat(),
        (_, _, true) => [b"\",", &below[..], b"\""].concat(),
        _ => b"\", \"".to_vec(),
    };
    let inside = |line: &[u8]| {
        let quoted = serde_json::Value::from(String::from_utf8_lossy(line)).to_string();
        quoted.as_bytes()[1..quoted.len() - 1].to_vec()
    };
    let strings = split(text.as_bytes()).map(inside).collect::<Vec<_>>().join(&between[..]);
    match is_bare && span.is_empty() && !text.is_empty() {
        true if start > 0 => [&below[..], b" \"", &strings, b"\"", &below].concat(),
        true => [b"\"", &strings[..], b"\""].concat(),
        false => strings,
    }
}
