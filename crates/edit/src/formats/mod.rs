//! Reading a request, in whichever format it comes. Nothing here looks at a file.

mod blocks;
mod envelope;
mod file_header;
mod json;
#[cfg(test)]
mod testing;
mod unified;

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::operation::{EditRequest, LineSign};
use lensfs_text::lines::{self, bom_length, without_ending};
use lensfs_text::scan::{Encoding, show_line};
use lensfs_workspace::failure::{Failure, Result, fail};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Unified,
    Envelope,
    Blocks,
}

pub fn parse(request: &[u8]) -> Result<EditRequest> {
    let decoded = Encoding::of(request).decode(request);
    let request = decoded.as_deref().unwrap_or(request);
    let request = &request[bom_length(request)..];
    let transaction = match detect(request) {
        Some(Format::Json) => json::parse(unfenced(request).trim_ascii_end())?,
        Some(Format::Unified) => unified::parse(request)?,
        Some(Format::Envelope) => envelope::parse(request)?,
        Some(Format::Blocks) => blocks::parse(request)?,
        None if request.trim_ascii().contains(&b'\r') && !request.trim_ascii().contains(&b'\n') => {
            fail!(INVAL, "not a request: its lines end in CR alone; send LF or CRLF")
        }
        None => fail!(
            INVAL,
            r#"not a request; send JSON such as {{"file":"a.rs","old":"x","content":"y"}}, a unified diff, a *** Begin Patch envelope, or <<<<<<< SEARCH blocks"#
        ),
    };
    if transaction.operations.is_empty() {
        fail!(INVAL, "the request holds no operation");
    }
    Ok(transaction)
}

/// Whether a request that is still being written can be judged: it is whole, or past mending.
pub fn is_decided(request: &[u8]) -> bool {
    let request = request[bom_length(request)..].trim_ascii();
    let last_line = &request[lines::line_start(request, request.len())..];
    match last_line.last() {
        _ if last_line == envelope::END => detect(request) == Some(Format::Envelope),
        // A first line such as `[id].tsx` may be the file name of a block.
        Some(b'}' | b']') if request.starts_with(b"{") || request.starts_with(b"[") => {
            detect(request) == Some(Format::Json) && !json::is_unfinished(request)
        }
        _ => request.len() < 1 << 16 && request.starts_with(b"{\"") && json::is_broken(request),
    }
}

/// The first marker line decides. No line of valid JSON can be one.
fn detect(request: &[u8]) -> Option<Format> {
    let marker = |line: &[u8]| match line {
        _ if line.trim_ascii() == envelope::BEGIN => Some(Format::Envelope),
        _ if blocks::opening(line).is_some() => Some(Format::Blocks),
        _ => [&b"diff --git "[..], b"+++ ", b"@@"]
            .iter()
            .any(|start| line.starts_with(start))
            .then_some(Format::Unified),
    };
    let is_json = matches!(unfenced(request).trim_ascii().first(), Some(b'{' | b'['));
    lines::split(request.trim_ascii_start()).find_map(marker).or(is_json.then_some(Format::Json))
}

/// Whether a line looks like part of a change in any format, and so may not be passed over.
fn starts_a_change(line: &[u8]) -> bool {
    static JSON_OR_CONTEXT_DIFF: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?-u)^([\[{",].*)?"(file|glob)"\s*:|^\*{3} \d+(,\d+)? \*{4}$"#;
        Regex::new(pattern).expect("a constant pattern")
    });
    let text = line.trim_ascii();
    let starts = ["diff --git ", "+++ ", "@@", "*** Begin Patch", "*** End Patch"];
    let is_file_marker = text.starts_with(b"*** ") && text.contains_str(" File:");
    starts.iter().any(|start| text.starts_with(start.as_bytes()))
        || is_file_marker
        || (text.find_byteset(b"\"*").is_some() && JSON_OR_CONTEXT_DIFF.is_match(text))
        || blocks::resembles_marker(line)
}

fn is_fence(line: &[u8]) -> bool {
    line.starts_with(b"```") || line.starts_with(b"~~~")
}

fn unfenced(request: &[u8]) -> &[u8] {
    let text = request.trim_ascii();
    let (first_end, last_start) = (lines::line_end(text, 0), lines::line_start(text, text.len()));
    let is_fenced = is_fence(text) && is_fence(&text[last_start..]) && first_end <= last_start;
    if is_fenced { &text[first_end..last_start] } else { request }
}

/// A patch's lines, taken one by one.
struct PatchReader<'a> {
    lines: Vec<&'a [u8]>,
    next: usize,
    /// The patch itself was saved with CRLF, so its endings say nothing of the file's.
    is_crlf: bool,
}

impl<'a> PatchReader<'a> {
    fn new(request: &'a [u8]) -> PatchReader<'a> {
        let lines: Vec<&[u8]> = lines::split(request).collect();
        let is_crlf = lines.iter().all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n"));
        PatchReader { lines, next: 0, is_crlf }
    }

    /// A line without its ending.
    fn ahead(&self, count: usize) -> Option<&'a [u8]> {
        self.lines.get(self.next + count).map(|line| without_ending(line))
    }

    fn take(&mut self) -> Option<&'a [u8]> {
        self.ahead(0).inspect(|_| self.next += 1)
    }

    fn take_after(&mut self, prefix: &str) -> Option<&'a [u8]> {
        self.ahead(0)?.strip_prefix(prefix.as_bytes()).inspect(|_| self.next += 1)
    }

    /// As [`PatchReader::take_after`], for a line that may be indented.
    fn take_marked(&mut self, marker: &str) -> Option<&'a [u8]> {
        self.ahead(0)?.trim_ascii().strip_prefix(marker.as_bytes()).inspect(|_| self.next += 1)
    }

    /// The next line as a file's text, past `skip` bytes, and ending in a newline.
    fn take_text(&mut self, skip: usize) -> Vec<u8> {
        let line = self.lines[self.next];
        let line = if self.is_crlf {
            without_ending(line)
        } else {
            line.strip_suffix(b"\n").unwrap_or(line)
        };
        self.next += 1;
        [&line[skip.min(line.len())..], b"\n"].concat()
    }

    /// The next line of a hunk. Editors strip the blank of an empty line of context.
    fn take_signed(&mut self) -> Option<(LineSign, Vec<u8>)> {
        let line = self.ahead(0)?;
        Some((sign_of(line)?, self.take_text(line.len().min(1))))
    }

    /// A failure about the next line.
    fn unexpected(&self, expected: &str) -> Failure {
        // The line is not quoted: it may be one of a secret's, which no scan could tell.
        let start = self
            .ahead(0)
            .map(|line| format!("it starts with `{}`", show_line(&line[..line.len().min(3)])));
        let found = start.unwrap_or("the request ends there, so it may have been cut short".into());
        Failure::invalid(format!(
            "request line {}: expected {expected}, but {found}",
            self.next + 1
        ))
    }
}

fn sign_of(line: &[u8]) -> Option<LineSign> {
    match line.first() {
        None | Some(b' ') => Some(LineSign::Same),
        Some(b'-') => Some(LineSign::Removed),
        Some(b'+') => Some(LineSign::Added),
        Some(_) => None,
    }
}
