//! JSON. serde_json judges it, once its comments and trailing commas are taken out.

use std::ops::Range;

use lensfs_text::lines::{line_end, split};
use serde::de::IgnoredAny;

use crate::facts::{SymbolKind, SyntaxError};
use crate::layout::blank;
use crate::parsed::{Declaration, Parsed, Remark};

/// Keys that lie deeper are no symbols.
const DEEPEST: usize = 2;

pub fn parse(text: &str, is_strict: bool) -> Parsed {
    let (mut parsed, mut plain) = (Parsed::default(), text.as_bytes().to_vec());
    let (mut keys, mut extension) = (Keys::default(), None);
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
        keys.take(first, token);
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
    parsed.declarations = keys.found;
    parsed
}

/// Finds the keys in any run of tokens, so that a broken file has them too.
#[derive(Default)]
struct Keys {
    found: Vec<Declaration>,
    /// Each bracket that is open, with the key whose value is being read in it.
    open: Vec<(u8, Option<usize>)>,
    /// The last token, if it was a string, and where that key ended before it.
    string: Option<(Range<usize>, usize)>,
    end: usize,
}

impl Keys {
    fn take(&mut self, first: u8, token: Range<usize>) {
        let string = self.string.take();
        let is_listed =
            self.open.len() <= DEEPEST && self.open.iter().all(|(bracket, _)| *bracket == b'{');
        match (first, self.open.last_mut()) {
            (b'{' | b'[', _) => self.open.push((first, None)),
            (b'}' | b']', _) => drop(self.open.pop()),
            (b',', Some((_, key))) => *key = None,
            (b'"', _) => self.string = Some((token.clone(), self.end)),
            (b':', Some((_, key))) if is_listed => {
                if let Some((name, end_before)) = string {
                    // With no comma between them, the key above took this name for its value.
                    if let Some(above) = key.replace(self.found.len()) {
                        self.found[above].statement.end = end_before;
                    }
                    self.found.push(Declaration::new(SymbolKind::Key, name.clone(), name));
                }
            }
            _ => {}
        }
        self.end = token.end;
        for key in self.open.iter().take(DEEPEST).filter_map(|(_, key)| *key) {
            self.found[key].statement.end = token.end;
        }
    }
}

/// Strings, comments, and each other byte or word that is not blank.
fn tokens(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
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
