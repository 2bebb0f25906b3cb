//! Where a text or a regex occurs. LF in the request matches CRLF in the file, and the reverse.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

use super::Subject;
use crate::edit::operation::Needle;
use crate::failure::{Failure, Result, fail};
use crate::limits::{FILE_BYTES, MATCHES_PER_FILE};
use crate::lines::{bom_length, without_ending};
use crate::scan::show_line;
use crate::search::{Hit, Syntax};

const MOST_PLACES: usize = 10;

pub struct Matcher {
    literal: Vec<u8>,
    regex: Option<Regex>,
    expands: bool,
}

pub struct Occurrence {
    pub span: Range<usize>,
    /// The content, with this match's groups in it.
    pub expanded: Option<Vec<u8>>,
}

/// A text with LF for each CRLF, and without its byte-order mark.
struct Flat<'a> {
    text: Cow<'a, [u8]>,
    start: usize,
    /// The offsets of the newlines that lost a carriage return.
    shortened: Vec<usize>,
}

impl<'a> Flat<'a> {
    fn new(whole: &'a [u8]) -> Flat<'a> {
        let (start, text) = (bom_length(whole), &whole[bom_length(whole)..]);
        let shortened: Vec<usize> =
            memmem::find_iter(text, "\r\n").enumerate().map(|(lost, at)| at - lost).collect();
        let text = if shortened.is_empty() {
            text.into()
        } else {
            bstr::ByteSlice::replace(text, "\r\n", "\n").into()
        };
        Flat { text, start, shortened }
    }

    fn original(&self, span: Range<usize>) -> Range<usize> {
        let offset =
            |at: usize| self.start + at + self.shortened.partition_point(|&newline| newline < at);
        offset(span.start)..offset(span.end)
    }
}

impl Matcher {
    pub fn new(needle: &Needle) -> Result<Matcher> {
        let text = needle.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if text.is_empty() {
            fail!(INVAL, "a byte-order mark is no text that can be found");
        }
        let compile = || {
            let source = Syntax { regex: needle.regex, word: needle.word, any_case: false }
                .source(text.as_bytes())?;
            RegexBuilder::new(&source).multi_line(true).build().map_err(Failure::invalid)
        };
        let regex = (needle.regex || needle.word).then(compile).transpose()?;
        Ok(Matcher { literal: text.into(), regex, expands: needle.regex })
    }

    pub fn occurs_in(&self, text: &[u8]) -> bool {
        let flat = Flat::new(text);
        self.regex.as_ref().map_or_else(
            || memmem::find(&flat.text, &self.literal).is_some(),
            |regex| regex.is_match(&flat.text),
        )
    }

    /// With `overlapping`, a lone match that overlaps itself counts twice, being ambiguous.
    pub(super) fn find(
        &self,
        text: &[u8],
        content: &[u8],
        overlapping: bool,
    ) -> Result<Vec<Occurrence>> {
        let (flat, most) = (Flat::new(text), MATCHES_PER_FILE + 1);
        let plain = |span: Range<usize>| Occurrence { span: flat.original(span), expanded: None };
        let mut found: Vec<Occurrence> = Vec::new();
        match &self.regex {
            Some(regex) if self.expands && content.contains(&b'$') => {
                check_groups(regex, content)?;
                let mut size = 0;
                for groups in regex.captures_iter(&flat.text).take(most) {
                    let mut expanded = Vec::new();
                    groups.expand(content, &mut expanded);
                    size += expanded.len();
                    if size > FILE_BYTES {
                        crate::source::check_size(size as u64)?;
                    }
                    found.push(Occurrence {
                        expanded: Some(expanded),
                        ..plain(groups.get_match().range())
                    });
                }
            }
            Some(regex) => found
                .extend(regex.find_iter(&flat.text).take(most).map(|found| plain(found.range()))),
            None => {
                let mut starts: Vec<usize> =
                    memmem::find_iter(&flat.text, &self.literal).take(most).collect();
                if let ([only], true) = (&starts[..], overlapping) {
                    starts.extend(
                        memmem::find(&flat.text[only + 1..], &self.literal)
                            .map(|gap| only + 1 + gap),
                    );
                }
                found.extend(
                    starts.into_iter().map(|start| plain(start..start + self.literal.len())),
                );
            }
        }
        // After the last newline there is no line for `^` or `$` to match.
        found.pop_if(|last| last.span.start == text.len() && text.ends_with(b"\n"));
        if found.len() > MATCHES_PER_FILE {
            fail!(FBIG, "over {MATCHES_PER_FILE} matches in one file, which is the limit");
        }
        Ok(found)
    }
}

/// The regex library would put nothing for a group that does not exist, as in `$1_id`.
fn check_groups(regex: &Regex, content: &[u8]) -> Result<()> {
    let references = Regex::new(r"(?-u)\$(?:\$|\{([^}]*)\}|(\w+))").expect("a constant pattern");
    for name in
        references.captures_iter(content).filter_map(|groups| groups.get(1).or(groups.get(2)))
    {
        let name = String::from_utf8_lossy(name.as_bytes());
        let is_numbered = name.parse::<usize>().is_ok_and(|number| number < regex.captures_len());
        if !is_numbered && !regex.capture_names().flatten().any(|known| known == name) {
            fail!(
                INVAL,
                "the regex has no group `{name}`; write ${{1}}x for group 1 and then x, and $$ for a dollar sign"
            );
        }
    }
    Ok(())
}

/// One row for each place, as far as they are worth listing.
pub fn places(subject: Subject<'_>, starts: impl ExactSizeIterator<Item = usize>) -> String {
    let (text, lines, count) =
        (subject.document.shown(subject.mask_secrets), subject.document.lines(), starts.len());
    let row = |start: usize| {
        let line = lines.line_at(start);
        let span = if lines.count() == 0 { 0..0 } else { lines.span(line, line) };
        let at = start.saturating_sub(span.start);
        let hit = Hit::at(line, without_ending(&text[span]), at..at);
        format!("\n  {line}:{}", show_line(hit.text.trim_ascii()))
    };
    let rows: String = starts.take(MOST_PLACES).map(row).collect();
    if count > MOST_PLACES { format!("{rows}\n  +{} more", count - MOST_PLACES) } else { rows }
}
