//! What each parser hands over. Names, spans and nesting are made from it in one way for all.

use std::cmp::Reverse;
use std::ops::Range;

use crate::facts::{SymbolKind, Uses, Validity};

/// Its lists may be in any order.
#[derive(Default)]
pub struct Parsed {
    pub validity: Validity,
    pub declarations: Vec<ParsedDeclaration>,
    /// Where a declaration was passed over, or taken for something else, with no error.
    pub lost: Vec<Range<usize>>,
    pub comments: Vec<Range<usize>>,
    pub docstrings: Vec<Range<usize>>,
    pub remarks: Vec<(Range<usize>, Remark)>,
    /// Where each `#if`, `#else` and `#endif` starts, with the starts of its own `#if` and `#endif`.
    pub conditionals: Vec<(usize, Range<usize>)>,
    pub uses: Uses,
}

#[derive(Clone)]
pub struct ParsedDeclaration {
    pub kind: SymbolKind,
    /// With what exists only to hold it, such as `export`.
    pub statement: Range<usize>,
    pub name: Range<usize>,
    /// What it goes by if it has no name, as a constructor may not.
    pub keyword: Option<String>,
    /// A receiver type, the trait that a block implements, or a package's version.
    pub scope: Option<Range<usize>>,
    pub body_start: Option<usize>,
    pub also_declares: Vec<Range<usize>>,
    pub is_member: bool,
    /// Whether its reader had to guess where it ends.
    pub is_in_doubt: bool,
}

/// What may stand above a declaration, in rising order of how firmly it belongs to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    Comment,
    Doc,
    Attribute,
}

impl ParsedDeclaration {
    pub fn new(kind: SymbolKind, statement: Range<usize>, name: Range<usize>) -> ParsedDeclaration {
        let (keyword, scope, body_start, also_declares) = (None, None, None, Vec::new());
        let is_member = kind.is_field() || matches!(kind, SymbolKind::Item | SymbolKind::Package);
        ParsedDeclaration {
            kind,
            statement,
            name,
            keyword,
            scope,
            body_start,
            also_declares,
            is_member,
            is_in_doubt: false,
        }
    }

    /// `names` are all that its statement declares. A few are enough to tell that it is shared.
    pub fn beside(self, names: &[Range<usize>]) -> ParsedDeclaration {
        let others = names.iter().filter(|other| other.end != self.name.end).take(64);
        ParsedDeclaration { also_declares: others.cloned().collect(), ..self }
    }

    /// With a name, but no row in a plain outline.
    pub fn unlisted(self) -> ParsedDeclaration {
        ParsedDeclaration { is_member: true, ..self }
    }

    pub fn with_body(self, body_start: Option<usize>) -> ParsedDeclaration {
        ParsedDeclaration { body_start, ..self }
    }
}

impl Parsed {
    pub fn add_comment(&mut self, span: Range<usize>, remark: Remark) {
        self.comments.push(span.clone());
        self.remarks.push((span, remark));
    }

    pub fn add_word(&mut self, span: Range<usize>) {
        self.uses.words.push((span.start as u32, span.end as u32));
    }

    pub fn add_unparsed(&mut self, span: Range<usize>) {
        self.uses.unparsed.push((span.start as u32, span.end as u32));
    }

    /// Makes a member of each name that a member's statement also declares.
    pub fn declare_neighbours(&mut self) {
        let neighbours = |found: &ParsedDeclaration| {
            let names = [std::slice::from_ref(&found.name), &found.also_declares].concat();
            let one = |name: &Range<usize>| {
                ParsedDeclaration { name: name.clone(), ..found.clone() }.beside(&names)
            };
            let is_inside = |name: &&Range<usize>| name.end <= found.statement.end;
            found.also_declares.iter().filter(is_inside).map(one).collect::<Vec<_>>()
        };
        let members = self.declarations.iter().filter(|it| it.is_member);
        let more: Vec<ParsedDeclaration> = members.flat_map(neighbours).collect();
        self.declarations.extend(more);
    }

    pub fn doubt_all(&mut self, text: &[u8]) {
        self.lost.push(0..text.len());
        self.declarations.iter_mut().for_each(|found| found.is_in_doubt = true);
    }

    /// Takes in the parse of a part of the text, which starts at `start`.
    pub fn absorb(&mut self, mut part: Parsed, start: usize) {
        part.map_offsets(|at| at + start);
        self.validity.errors.append(&mut part.validity.errors);
        self.declarations.append(&mut part.declarations);
        self.lost.append(&mut part.lost);
        self.comments.append(&mut part.comments);
        self.remarks.append(&mut part.remarks);
        self.uses.words.append(&mut part.uses.words);
        self.uses.unparsed.append(&mut part.uses.unparsed);
        self.uses.keywords.append(&mut part.uses.keywords);
        self.uses.shape.append(&mut part.uses.shape);
    }

    /// For a parse of another text than the file's own.
    pub fn map_offsets(&mut self, map: impl Fn(usize) -> usize) {
        let errors = self.validity.errors.iter_mut().chain(&mut self.validity.broken_rule);
        let mut spans: Vec<_> = errors.map(|error| &mut error.span).collect();
        spans.extend(self.remarks.iter_mut().map(|(span, _)| span).chain(&mut self.comments));
        spans.extend(self.lost.iter_mut().chain(&mut self.docstrings));
        for found in &mut self.declarations {
            found.body_start = found.body_start.map(&map);
            spans.extend([&mut found.statement, &mut found.name]);
            spans.extend(found.scope.iter_mut().chain(&mut found.also_declares));
        }
        spans.into_iter().for_each(|span| *span = map(span.start)..map(span.end));
        for (start, end) in self.uses.words.iter_mut().chain(&mut self.uses.unparsed) {
            (*start, *end) = (map(*start as usize) as u32, map(*end as usize) as u32);
        }
        let marks = self.uses.shape.iter_mut().map(|(at, _)| at);
        marks.chain(&mut self.uses.keywords).for_each(|at| *at = map(*at as usize) as u32);
    }

    pub fn put_in_order(&mut self, text: &[u8]) {
        for span in self.comments.iter_mut().chain(self.remarks.iter_mut().map(|(span, _)| span)) {
            span.end = span.start + text[span.clone()].trim_ascii_end().len();
        }
        for statement in self.declarations.iter_mut().map(|found| &mut found.statement) {
            statement.end = statement.start + text[statement.clone()].trim_ascii_end().len();
        }
        self.remarks.sort_by_key(|(span, remark)| (span.start, Reverse((span.end, *remark))));
        self.remarks.dedup_by(|later, earlier| later.0.start < earlier.0.end);
        self.comments.sort_by_key(|span| span.start);
        self.comments.dedup();
        self.docstrings.sort_by_key(|span| span.start);
        self.conditionals.sort_by_key(|(at, _)| *at);
        self.uses.words.sort_unstable();
        self.uses.words.dedup();
        self.uses.keywords.sort_unstable();
        self.uses.shape.sort_by_key(|(at, _)| *at);
        self.uses.unparsed.sort_unstable_by_key(|&(start, end)| (start, Reverse(end)));
        self.uses.unparsed.dedup_by(|later, earlier| later.1 <= earlier.1);
    }
}
