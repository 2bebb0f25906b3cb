//! A text as indented lines, for what must be judged where a parse has failed.

use std::borrow::Cow;
use std::ops::Range;

use lensfs_text::lines::{bom_length, split};

pub struct Line {
    /// Without the blanks around it.
    pub code: Range<usize>,
    /// In columns.
    pub indent: usize,
}

/// The lines that are not blank.
pub fn code_lines(text: &[u8]) -> Vec<Line> {
    let (mut lines, mut at) = (Vec::new(), bom_length(text));
    for line in split(&text[at..]) {
        let (margin, code) = (line.len() - line.trim_ascii_start().len(), line.trim_ascii());
        if !code.is_empty() {
            let advance = |column: usize, byte: &u8| {
                if *byte == b'\t' { column / 8 * 8 + 8 } else { column + 1 }
            };
            let indent = line[..margin].iter().fold(0, advance);
            lines.push(Line { code: at + margin..at + margin + code.len(), indent });
        }
        at += line.len();
    }
    lines
}

/// Keeps only the line breaks.
pub fn blank(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
}

/// Has a line feed and a blank for each CRLF, for a lexer that expects its caller to have removed
/// carriage returns. Every offset stays the same.
pub fn without_crlf(text: &str) -> String {
    text.replace("\r\n", "\n ")
}

/// Has a letter for each byte that is not UTF-8, so that every offset stays the same.
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let letter = |byte: &u8| char::from(b'g' + byte % 7);
        let chunks = bytes.utf8_chunks();
        chunks
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(letter)))
            .collect()
    })
}
