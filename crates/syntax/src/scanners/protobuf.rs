//! Protocol Buffers: messages, enums and services.

use super::lexer::{Blocks, Lexicon, Literal};
use super::tokens::Tokens;
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const LEXICON: Lexicon = Lexicon {
    line_comments: &["//"],
    block_comments: Blocks::Flat,
    word_marks: b"",
    operators: b"",
    literal: |text, at| Literal::string(&text[at..], b"\"'"),
};

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let mut tokens = Tokens::new(text, &LEXICON);
    // Each with what `name = 1` is in it.
    let mut bodies = vec![(tokens.whole(), None)];
    while let Some((body, member)) = bodies.pop() {
        for statement in tokens.statements(body) {
            let (first, open) = (statement.start, tokens.find(statement.clone(), "{"));
            let (second, equals) = (first + 1..first + 2, tokens.find(statement.clone(), "="));
            let (kind, name) = match (tokens.word(first), equals, open) {
                ("option", ..) => continue,
                ("rpc", None, _) => (Some(SymbolKind::Fn), second),
                ("message", None, Some(_)) => (Some(SymbolKind::Message), second),
                ("enum", None, Some(_)) => (Some(SymbolKind::Enum), second),
                ("service", None, Some(_)) => (Some(SymbolKind::Service), second),
                ("extend", None, Some(open)) => (Some(SymbolKind::Extension), first + 1..open),
                // A group is a message and a field in one.
                (_, Some(at), Some(_)) => (Some(SymbolKind::Message), at.saturating_sub(1)..at),
                (_, Some(at), None) => (member, at.saturating_sub(1)..at),
                _ => (None, second),
            };
            let is_enum = kind == Some(SymbolKind::Enum);
            let member = if is_enum { SymbolKind::Variant } else { SymbolKind::Field };
            bodies.extend(open.map(|open| (tokens.inside(open), Some(member))));
            if let Some(kind) = kind {
                tokens.declare(kind, statement, name);
            }
        }
    }
    tokens.finish()
}
