//! Numbered lines, under a header and the warnings about them.

use std::fmt::Write;
use std::ops::Range;

use lensfs_syntax::notebook::each_byte;
use serde_json::{Value, json};

use super::ViewedFile;
use super::findings::{self, FindingRow};
use lensfs_text::scan::show;

pub struct Numbered {
    first_line: usize,
    /// Each line's number, where they do not count up from the first.
    numbers: Vec<usize>,
    shown: String,
    warnings: Vec<FindingRow>,
    /// Whether blank lines and trailing blanks are left out.
    is_trimmed: bool,
}

impl Numbered {
    pub fn span(file: &ViewedFile, span: Range<usize>) -> Numbered {
        Numbered {
            first_line: file.document().lines().line_at(span.start),
            numbers: Vec::new(),
            shown: show(&file.shown()[span.clone()]),
            warnings: findings::within(file, span),
            is_trimmed: false,
        }
    }

    /// `code` has all the lines of the file, with parts of them taken out.
    pub fn trimmed(file: &ViewedFile, code: &[u8]) -> Numbered {
        let warnings = findings::within(file, 0..file.shown().len());
        Numbered {
            first_line: 1,
            numbers: Vec::new(),
            shown: show(code),
            warnings,
            is_trimmed: true,
        }
    }

    /// Spans of a notebook as plain text, each under its heading, by the lines of the file.
    pub fn cells(
        file: &ViewedFile,
        spans: impl IntoIterator<Item = (Option<String>, Range<usize>)>,
        is_trimmed: bool,
    ) -> Numbered {
        let (mut text, mut numbers, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        let lines = file.document().lines();
        for (heading, span) in spans {
            if let Some(heading) = heading {
                numbers.push(lines.line_at(span.start));
                text.extend(heading.bytes().chain(*b"\n"));
            }
            each_byte(&file.shown()[span.clone()], |byte, from| {
                if text.last().is_none_or(|last| *last == b'\n') {
                    numbers.push(lines.line_at(span.start + from.start));
                }
                text.push(byte);
            });
            text.extend(text.last().filter(|last| **last != b'\n').map(|_| b'\n'));
            warnings.extend(findings::within(file, span));
        }
        Numbered { first_line: 1, numbers, shown: show(&text), warnings, is_trimmed }
    }

    pub fn text(&self, header: String) -> String {
        let mut text = header + &findings::text(&self.warnings);
        for (number, line) in self.lines() {
            let _ = writeln!(text, "{number}\t{line}");
        }
        text
    }

    pub fn json(&self, file: &ViewedFile) -> Value {
        let lines: Value =
            self.lines().map(|(line, text)| json!({ "line": line, "text": text })).collect();
        let mut value = file.json(json!({ "warnings": self.warnings }));
        value["text"] = lines;
        value
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines =
            self.shown.lines().map(|line| if self.is_trimmed { line.trim_end() } else { line });
        let numbers = self.numbers.iter().copied().chain(self.first_line..);
        numbers.zip(lines).filter(|(_, line)| !(self.is_trimmed && line.is_empty()))
    }
}
