//! A query as a matcher that stays within lines, and as what the index can require of a file.

use std::ops::Range;

use lensfs_text::words::is_word_byte;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look,
    Repetition,
};

use super::index::Prefilter;
use lensfs_workspace::failure::{Failure, Result, fail};

#[derive(Clone, Copy, Default)]
pub struct Syntax {
    pub regex: bool,
    pub any_case: bool,
    pub word: bool,
}

pub struct Pattern {
    pub(super) matcher: Regex,
    pub(super) prefilter: Prefilter,
    /// If it is one whole word as it is spelled. The regex skips less quickly from place to place.
    word: Option<Finder<'static>>,
}

impl Syntax {
    /// The query in regex syntax. With `word`, a match may have no letter or digit beside it.
    pub fn source(self, query: &[u8]) -> Result<String> {
        let source = if self.regex {
            let source = std::str::from_utf8(query).map_err(|_| {
                Failure::invalid("a regex must be UTF-8; write other bytes as (?-u:\\xE9)")
            })?;
            // Parsed alone, so that an error points into what the user wrote.
            self.parse(source)?;
            source.to_owned()
        } else {
            let escape = |chunk: std::str::Utf8Chunk<'_>| {
                let bytes = chunk.invalid().iter().map(|byte| format!("(?-u:\\x{byte:02X})"));
                regex::escape(chunk.valid()) + &bytes.collect::<String>()
            };
            query.utf8_chunks().map(escape).collect()
        };
        Ok(if self.word { format!(r"\b{{start-half}}(?:{source})\b{{end-half}}") } else { source })
    }

    fn parse(self, source: &str) -> Result<Hir> {
        let mut parser = ParserBuilder::new();
        parser.utf8(false).multi_line(true).crlf(true).case_insensitive(self.any_case);
        parser.build().parse(source).map_err(Failure::invalid)
    }
}

impl Pattern {
    pub fn new(query: &[u8], syntax: Syntax) -> Result<Pattern> {
        if query.is_empty() {
            fail!(INVAL, "the query is empty");
        }
        let hir = within_lines(syntax.parse(&syntax.source(query)?)?)?;
        let matcher = RegexBuilder::new(&hir.to_string())
            .nest_limit(1000)
            .build()
            .map_err(Failure::invalid)?;
        let is_word = syntax.word && !syntax.any_case && query.iter().all(is_ascii_word_byte);
        let word = is_word.then(|| Finder::new(query).into_owned());
        Ok(Pattern { matcher, prefilter: Prefilter::of(&hir), word })
    }

    /// Every match, and for a word also those beside a letter that is not ASCII.
    pub(super) fn possible_matches<'a>(
        &'a self,
        text: &'a [u8],
    ) -> Box<dyn Iterator<Item = Range<usize>> + 'a> {
        let Some(word) = &self.word else {
            return Box::new(self.matcher.find_iter(text).map(|found| found.range()));
        };
        let spans = word.find_iter(text).map(|start| start..start + word.needle().len());
        Box::new(spans.filter(|span| {
            ![text[..span.start].last(), text.get(span.end)]
                .into_iter()
                .flatten()
                .any(is_ascii_word_byte)
        }))
    }

    /// No match begins before this.
    pub(super) fn earliest(&self, text: &[u8]) -> Option<usize> {
        match self.word {
            Some(_) => self.possible_matches(text).next().map(|span| span.start),
            None => Some(0),
        }
    }
}

fn is_ascii_word_byte(byte: &u8) -> bool {
    byte.is_ascii() && is_word_byte(byte)
}

/// Keeps a regex from matching a newline, so that matching a whole file equals matching each line.
fn within_lines(hir: Hir) -> Result<Hir> {
    let each = |parts: Vec<Hir>| parts.into_iter().map(within_lines).collect::<Result<Vec<Hir>>>();
    Ok(match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => {
            fail!(INVAL, "a query cannot hold a line feed; search matches within one line")
        }
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Class(Class::Unicode(mut class)) => {
            class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Class(Class::Bytes(mut class)) => {
            class.difference(&ClassBytes::new([ClassBytesRange::new(b'\n', b'\n')]));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Look(Look::Start | Look::StartCRLF) => Hir::look(Look::StartLF),
        HirKind::Look(Look::End) => Hir::look(Look::EndCRLF),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Repetition(repeat) => {
            Hir::repetition(Repetition { sub: Box::new(within_lines(*repeat.sub)?), ..repeat })
        }
        HirKind::Capture(capture) => within_lines(*capture.sub)?,
        HirKind::Concat(parts) => Hir::concat(each(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)?),
    })
}
