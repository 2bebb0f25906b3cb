//! Numbered lines, under a header and the warnings about them.

use std::fmt::Write;
use std::ops::Range;

use serde_json::{Value, json};

use super::file::ViewedFile;
use super::findings::{self, Row};
use crate::scan::show;

pub struct Numbered {
    first_line: usize,
    shown: String,
    warnings: Vec<Row>,
    /// Whether blank lines and trailing blanks are left out.
    is_trimmed: bool,
}

impl Numbered {
    pub fn span(file: &ViewedFile, span: Range<usize>) -> Numbered {
        Numbered {
            first_line: file.document().lines().line_at(span.start),
            shown: show(&file.shown()[span.clone()]),
            warnings: findings::within(file, span),
            is_trimmed: false,
        }
    }

    /// `code` has all the lines of the file, with parts of them taken out.
    pub fn trimmed(file: &ViewedFile, code: &[u8]) -> Numbered {
        let warnings = findings::within(file, 0..file.shown().len());
        Numbered { first_line: 1, shown: show(code), warnings, is_trimmed: true }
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
        (self.first_line..).zip(lines).filter(|(_, line)| !(self.is_trimmed && line.is_empty()))
    }
}
