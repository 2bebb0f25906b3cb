//! A text as indented lines, for what must be judged where a parse has failed.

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
