//! CSS and SCSS, and Less within a component: rules by their selectors, and mixins, functions and variables by name.

use super::lexer::{Blocks, Lexicon, Literal, TokenKind, skip};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const CSS: Lexicon = Lexicon {
    line_comments: &[],
    block_comments: Blocks::Flat,
    word_marks: b"-$",
    operators: b"",
    literal,
};
const SCSS: Lexicon = Lexicon { line_comments: &["//"], ..CSS };

fn literal(text: &[u8], at: usize) -> Option<Literal> {
    let is_bare = || {
        let end = skip(text, at + 4, |byte| !b"\"'()\n".contains(&byte));
        text.get(end) == Some(&b')')
    };
    match &text[at..] {
        [b'\\', _, ..] => Some(Literal::of(2)),
        [b'#', b'{', ..] => Some(Literal { hole: "#{", ..Literal::between(2, b"}") }),
        [b'@', b'{', ..] => Some(Literal::between(2, b"}")),
        [b'u', b'r', b'l', b'(', ..] if is_bare() => Some(Literal::between(4, b")")),
        rest => Some(Literal { hole: "#{", ..Literal::string(rest, b"\"'")? }),
    }
}

pub fn css(text: &[u8], _: Detail) -> Parsed {
    scan(Tokens::new(text, &CSS))
}

pub fn scss(text: &[u8], _: Detail) -> Parsed {
    scan(Tokens::new(text, &SCSS))
}

fn scan(mut tokens: Tokens<'_>) -> Parsed {
    keep_names_as_uses(&mut tokens);
    let mut bodies = vec![tokens.whole()];
    while let Some(body) = bodies.pop() {
        for statement in tokens.statements(body.clone()) {
            match tokens.find(statement.clone(), "{") {
                Some(open) => bodies.extend(block(&mut tokens, statement, open)),
                None => variable(&mut tokens, statement, body.start == 0),
            }
        }
    }
    tokens.finish()
}

/// Properties, values and classes would crowd out a program's own `width` or `active`.
fn keep_names_as_uses(tokens: &mut Tokens<'_>) {
    let text = tokens.text;
    tokens.parsed.uses.words.retain(|&(start, end)| {
        let (before, word) = (&text[..start as usize], &text[start as usize..]);
        word.starts_with(b"$")
            || word.starts_with(b"--")
            || text.get(end as usize) == Some(&b'(')
            || before.ends_with(b"@include ")
    });
    for index in tokens.whole() {
        if tokens.is(index, TokenKind::Literal) && tokens.word(index).starts_with("#{") {
            tokens.parsed.add_unparsed(tokens.span(index..index + 1));
        }
    }
}

fn variable(tokens: &mut Tokens<'_>, statement: TokenRun, is_top: bool) {
    let first = statement.start;
    let name = first..first + 1 + usize::from(tokens.word(first) == "@");
    let kind = match tokens.word(first).as_bytes() {
        _ if tokens.word(name.end) != ":" => return,
        [b'$' | b'@', ..] if is_top => SymbolKind::Var,
        [b'-', b'-', ..] => SymbolKind::Field,
        _ => return,
    };
    tokens.declare(kind, statement, name);
}

/// Gives the body, if it may hold symbols.
fn block(tokens: &mut Tokens<'_>, statement: TokenRun, open: usize) -> Option<TokenRun> {
    let first = statement.start;
    let at_rule = (tokens.word(first) == "@").then(|| tokens.word(first + 1));
    let (kind, name) = match at_rule {
        Some("mixin") => (SymbolKind::Mixin, first + 2..first + 3),
        Some("function") => (SymbolKind::Fn, first + 2..first + 3),
        Some("if" | "else" | "each" | "for" | "while") => return Some(tokens.inside(open)),
        // With its `@`, a nested rule's name would hold `.@`.
        Some(_) => (SymbolKind::Rule, first + 1..open),
        None if tokens.before(open) == ":" => return None,
        None => (SymbolKind::Rule, first..open),
    };
    let body_start = tokens.start(open);
    tokens.declare(kind, statement, name)?.body_start = Some(body_start);
    (!at_rule.is_some_and(|rule| rule.ends_with("keyframes"))).then(|| tokens.inside(open))
}
