//! JSON. serde_json judges it, once its comments and trailing commas are taken out.

use std::ops::Range;

use lensfs_text::lines::{line_end, split};
use serde::de::IgnoredAny;

use crate::facts::{DEEPEST_MEMBER, Detail, MOST_MEMBERS, SymbolKind, SyntaxError};
use crate::layout::blank;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

/// Keys that lie deeper, or in an array, are members.
const LISTED_LEVELS: usize = 2;

pub fn parse(text: &str, is_strict: bool, detail: Detail) -> Parsed {
    let (mut parsed, mut plain) = (Parsed::default(), text.as_bytes().to_vec());
    let mut extension = None;
    let mut earlier = [(b'[', 0), (b'[', 0)];
    for token in tokens(text.as_bytes()) {
        let code = &text[token.clone()];
        if code.starts_with("//") || (code.starts_with("/*") && code[2..].ends_with("*/")) {
            blank(&mut plain[token.clone()]);
            extension.get_or_insert((token.clone(), "this kind of JSON file takes no comments"));
            parsed.add_comment(token, Remark::Doc);
            continue;
        }
        let first = code.as_bytes()[0];
        if let (b'}' | b']', [(before, _), (b',', comma)]) = (first, earlier)
            && !matches!(before, b'{' | b'[' | b',')
        {
            plain[comma] = b' ';
            extension.get_or_insert((comma..comma + 1, "trailing comma"));
        }
        earlier = [earlier[1], (first, token.start)];
    }
    if plain.trim_ascii().is_empty() {
        extension.get_or_insert((0..0, "expected a value"));
    } else if let Err(error) = serde_json::from_slice::<IgnoredAny>(&plain) {
        let above: usize =
            split(&plain).take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
        let at = (above + error.column().saturating_sub(1)).min(plain.trim_ascii_end().len());
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        parsed.validity.errors.push(SyntaxError::new(at..at, cause));
    }
    parsed.validity.broken_rule =
        extension.filter(|_| is_strict).map(|(span, cause)| SyntaxError::new(span, cause));
    if detail >= Detail::Symbols {
        let mut keys = KeyFinder::new(&plain);
        tokens(&plain).for_each(|token| keys.take(plain[token.start], token));
        while keys.close().is_some() {}
        parsed.declarations = keys.found;
    }
    parsed
}

/// Finds the keys and items in any run of tokens, so that a broken file has them too.
#[derive(Default)]
struct KeyFinder {
    found: Vec<ParsedDeclaration>,
    open: Vec<Bracket>,
    /// For each level, how many more members it may have.
    room: Vec<usize>,
    /// The last token, if it was a string, and where the one before it ended.
    string: Option<(Range<usize>, usize)>,
    end: usize,
}

struct Bracket {
    is_array: bool,
    /// Whether its keys are symbols.
    is_listed: bool,
    /// Whether it is the file's own, or the value of what was kept.
    is_kept: bool,
    /// The key or item whose value is being read.
    entry: Option<usize>,
}

impl KeyFinder {
    /// Millions of members would take gigabytes. One level and one member more than can be kept are
    /// found, which tells that some are lacking.
    fn new(text: &[u8]) -> KeyFinder {
        let mut room = vec![usize::MAX; DEEPEST_MEMBER + 1];
        if text.len() > 2 * MOST_MEMBERS {
            let mut left = MOST_MEMBERS + 1;
            for (level, count) in room.iter_mut().zip(members_by_level(text)) {
                (*level, left) = (left, left.saturating_sub(count));
            }
        }
        KeyFinder { room, ..KeyFinder::default() }
    }

    fn take(&mut self, first: u8, token: Range<usize>) {
        let string = self.string.take();
        let is_due = self.open.last().is_some_and(|open| open.is_array && open.entry.is_none());
        if is_due && !b",]}".contains(&first) {
            self.begin(ParsedDeclaration::new(
                SymbolKind::Item,
                token.clone(),
                token.start..token.start,
            ));
        }
        match (first, self.open.last()) {
            (b'{' | b'[', outer) => self.open.push(Bracket {
                is_array: first == b'[',
                is_listed: first == b'{'
                    && self.open.len() < LISTED_LEVELS
                    && outer.is_none_or(|outer| outer.is_listed),
                is_kept: outer.is_none_or(|outer| outer.entry.is_some()),
                entry: None,
            }),
            (b'}' | b']', _) => drop(self.close()),
            (b',', _) => self.finish(self.end),
            (b'"', _) => self.string = Some((token.clone(), self.end)),
            (b':', Some(&Bracket { is_array: false, is_listed, .. })) => {
                if let Some((name, end_before)) = string {
                    // With no comma between them, the key above took this name for its value.
                    self.finish(end_before);
                    let key = ParsedDeclaration::new(SymbolKind::Key, name.clone(), name);
                    self.begin(ParsedDeclaration { is_member: !is_listed, ..key });
                }
            }
            _ => {}
        }
        self.end = token.end;
    }

    fn begin(&mut self, entry: ParsedDeclaration) {
        let room = self.room.get_mut(self.open.len() - 1);
        let Some((open, room)) = self.open.last_mut().zip(room) else { return };
        if !entry.is_member || (open.is_kept && *room > 0) {
            *room -= usize::from(entry.is_member);
            open.entry = Some(self.found.len());
            self.found.push(entry);
        }
    }

    fn finish(&mut self, end: usize) {
        if let Some(entry) = self.open.last_mut().and_then(|open| open.entry.take()) {
            self.found[entry].statement.end = end;
        }
    }

    fn close(&mut self) -> Option<Bracket> {
        self.finish(self.end);
        self.open.pop()
    }
}

fn members_by_level(text: &[u8]) -> [usize; DEEPEST_MEMBER + 1] {
    let (mut counts, mut open, mut last) = ([0; DEEPEST_MEMBER + 1], Vec::new(), b' ');
    for first in tokens(text).map(|token| text[token.start]) {
        let is_listed = open.len() <= LISTED_LEVELS && !open.contains(&b'[');
        let begins = matches!(last, b'{' | b'[' | b',') && !b",]}".contains(&first);
        if begins
            && !is_listed
            && let Some(count) = counts.get_mut(open.len() - 1)
        {
            *count += 1;
        }
        match first {
            b'{' | b'[' => open.push(first),
            b'}' | b']' => drop(open.pop()),
            _ => {}
        }
        last = first;
    }
    counts
}

/// Strings, comments, and each other byte or word that is not blank.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = text.len() - text[at..].trim_ascii_start().len();
        let rest = &text[start..];
        let is_mark = |byte: &u8| byte.is_ascii_whitespace() || b"{}[],:\"/".contains(byte);
        at = match rest {
            [] => return None,
            [b'/', b'/', ..] => line_end(text, start),
            [b'/', b'*', inside @ ..] => {
                memchr::memmem::find(inside, b"*/").map_or(text.len(), |end| start + end + 4)
            }
            [b'"', ..] => string_end(text, start + 1),
            _ => start + rest.iter().position(is_mark).unwrap_or(rest.len()).max(1),
        };
        Some(start..at)
    })
}

/// One that is not closed ends with its line.
fn string_end(text: &[u8], mut at: usize) -> usize {
    while let Some(next) = text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest))
    {
        match text[at + next] {
            b'\\' => at += next + 2,
            byte => return at + next + usize::from(byte == b'"'),
        }
    }
    text.len()
}
