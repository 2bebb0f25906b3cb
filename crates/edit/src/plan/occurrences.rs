//! Where a text or a regex occurs. LF in the request matches CRLF in the file, and the reverse.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use super::PlannedFile;
use super::literals::Literals;
use crate::operation::Needle;
use lensfs_search::{Hit, Syntax};
use lensfs_text::lines::{bom_length, without_ending};
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::limits::{FILE_BYTES, MATCHES_PER_FILE};

const MOST_PLACES: usize = 10;
/// Up to this many texts are found sooner by a pass each.
const FEW_NEEDLES: usize = 32;

pub struct Matcher {
    literal: Vec<u8>,
    regex: Option<Regex>,
    expands: bool,
}

#[derive(Clone)]
pub struct Occurrence {
    pub span: Range<usize>,
    /// The content, with this match's groups in it.
    pub expanded: Option<Vec<u8>>,
}

/// What the searches of one file share. For a few, it holds nothing.
#[derive(Default)]
pub struct Searches {
    /// The texts that will be looked for. `None` if they are few.
    wanted: Option<Vec<Vec<u8>>>,
    shared: OnceCell<(Flat, Literals)>,
    /// For the operations that each take another `nth` of one needle.
    known: RefCell<FxHashMap<NeedleKey, Rc<[Occurrence]>>>,
}

/// The text, `word` and `regex`.
type NeedleKey = (String, bool, bool);

impl Searches {
    pub fn new(needles: &[&Needle]) -> Searches {
        let literals = needles.iter().filter(|needle| !needle.regex);
        let wanted = (needles.len() > FEW_NEEDLES)
            .then(|| literals.map(|needle| flat_text(needle).into_bytes()).collect());
        Searches { wanted, ..Searches::default() }
    }

    /// Without `all` and `nth`, a lone match that overlaps itself counts twice, being ambiguous.
    pub fn find(&self, text: &[u8], needle: &Needle, content: &[u8]) -> Result<Rc<[Occurrence]>> {
        let overlapping = !needle.all && needle.nth.is_none();
        let find = |flat: &Flat, literals: &Literals| -> Result<Rc<[Occurrence]>> {
            Ok(Matcher::new(needle)?.find(text, (flat, literals), content, overlapping)?.into())
        };
        let Some(wanted) = &self.wanted else {
            return find(&Flat::new(text), &Literals::default());
        };
        let (flat, literals) = self.shared.get_or_init(|| {
            let flat = Flat::new(text);
            let literals = Literals::find(flat.text(text), wanted).unwrap_or_default();
            (flat, literals)
        });
        if needle.nth.is_none() || (needle.regex && content.contains(&b'$')) {
            return find(flat, literals);
        }
        let key = (needle.text.clone(), needle.word, needle.regex);
        if let Some(found) = self.known.borrow().get(&key) {
            return Ok(found.clone());
        }
        find(flat, literals)
            .inspect(|found| drop(self.known.borrow_mut().insert(key, found.clone())))
    }
}

fn flat_text(needle: &Needle) -> String {
    needle.text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A text with LF for each CRLF, and without its byte-order mark.
struct Flat {
    /// `None` if the text has no CRLF.
    copy: Option<Vec<u8>>,
    start: usize,
    /// The offsets of the newlines that lost a carriage return.
    shortened: Vec<usize>,
}

impl Flat {
    fn new(whole: &[u8]) -> Flat {
        #[cfg(test)]
        super::tests::note_work(whole.len());
        let (start, text) = (bom_length(whole), &whole[bom_length(whole)..]);
        let shortened: Vec<usize> =
            memmem::find_iter(text, "\r\n").enumerate().map(|(lost, at)| at - lost).collect();
        let copy = (!shortened.is_empty()).then(|| bstr::ByteSlice::replace(text, "\r\n", "\n"));
        Flat { copy, start, shortened }
    }

    fn text<'a>(&'a self, whole: &'a [u8]) -> &'a [u8] {
        self.copy.as_deref().unwrap_or(&whole[self.start..])
    }

    fn original(&self, span: Range<usize>) -> Range<usize> {
        let offset =
            |at: usize| self.start + at + self.shortened.partition_point(|&newline| newline < at);
        offset(span.start)..offset(span.end)
    }
}

impl Matcher {
    pub fn new(needle: &Needle) -> Result<Matcher> {
        let text = flat_text(needle);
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
            || memmem::find(flat.text(text), &self.literal).is_some(),
            |regex| regex.is_match(flat.text(text)),
        )
    }

    /// The first match of a literal, or of a whole word, from `from` on.
    fn next(&self, text: &[u8], from: usize, likely: Option<&[usize]>) -> Option<usize> {
        let Some(likely) = likely else {
            #[cfg(test)]
            super::tests::note_work(text.len() - from);
            return match &self.regex {
                Some(word) => word.find_at(text, from).map(|found| found.start()),
                None => memmem::find(&text[from..], &self.literal).map(|gap| from + gap),
            };
        };
        let is_match = |&start: &usize| {
            // One more character shows whether the word ends there.
            let seen = &text[..text.len().min(start + self.literal.len() + char::MAX_LEN_UTF8)];
            let is_word = |word: &Regex| {
                word.find_at(seen, start).is_some_and(|found| found.start() == start)
            };
            text[start..].starts_with(&self.literal) && self.regex.as_ref().is_none_or(is_word)
        };
        likely[likely.partition_point(|start| *start < from)..].iter().copied().find(is_match)
    }

    fn find(
        &self,
        text: &[u8],
        (flat, literals): (&Flat, &Literals),
        content: &[u8],
        overlapping: bool,
    ) -> Result<Vec<Occurrence>> {
        let (haystack, most) = (flat.text(text), MATCHES_PER_FILE + 1);
        let plain = |span: Range<usize>| Occurrence { span: flat.original(span), expanded: None };
        let mut found: Vec<Occurrence> = Vec::new();
        match self.regex.as_ref().filter(|_| self.expands) {
            Some(regex) if content.contains(&b'$') => {
                check_groups(regex, content)?;
                let mut size = 0;
                for groups in regex.captures_iter(haystack).take(most) {
                    let mut expanded = Vec::new();
                    groups.expand(content, &mut expanded);
                    size += expanded.len();
                    if size > FILE_BYTES {
                        lensfs_workspace::source::check_size(size as u64)?;
                    }
                    found.push(Occurrence {
                        expanded: Some(expanded),
                        ..plain(groups.get_match().range())
                    });
                }
            }
            Some(regex) => {
                found.extend(regex.find_iter(haystack).take(most).map(|found| plain(found.range())))
            }
            None => {
                let likely = literals.likely_starts(&self.literal);
                let next = |from: usize| self.next(haystack, from, likely);
                let all = std::iter::successors(next(0), |start| next(start + self.literal.len()));
                let mut starts: Vec<usize> = all.take(most).collect();
                if let ([only], true, None) = (&starts[..], overlapping, &self.regex) {
                    starts.extend(next(only + 1));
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
pub fn places(subject: PlannedFile<'_>, starts: impl ExactSizeIterator<Item = usize>) -> String {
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
