//! Dart: what libraries and types declare, and test blocks.

use super::lexer::{Blocks, Lexicon, Literal, TokenKind};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const LEXICON: Lexicon = Lexicon {
    line_comments: &["//", "#!"],
    block_comments: Blocks::Nested,
    word_marks: b"$",
    operators: b"",
    literal,
};
/// A `(` after one of these opens a type, and not parameters.
const BEFORE_TYPES: &str =
    "Function static final const late var abstract external covariant typedef";

fn literal(text: &[u8], at: usize) -> Option<Literal> {
    let is_raw = text[at] == b'r';
    let string = Literal::long_string(&text[at + usize::from(is_raw)..], b"\"'")?;
    Some(match is_raw {
        true => Literal { opener: string.opener + 1, has_escapes: false, ..string },
        false => Literal { hole: "${", ..string },
    })
}

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let mut tokens = Tokens::new(text, &LEXICON);
    let mut bodies = vec![tokens.whole()];
    while let Some(mut body) = bodies.pop() {
        let is_top = body.start == 0;
        while !body.is_empty() {
            let start = past_annotations(&mut tokens, body.clone());
            let end = statement_end(&tokens, start..body.end);
            tokens.is_sound &= end.is_some();
            body.start = end.unwrap_or(body.end);
            bodies.extend(declaration(&mut tokens, start..body.start, is_top));
        }
    }
    test_blocks(&mut tokens);
    tokens.finish()
}

fn past_annotations(tokens: &mut Tokens<'_>, run: TokenRun) -> usize {
    let mut at = run.start;
    while at < run.end && tokens.word(at) == "@" {
        let start = at;
        at += 2;
        while tokens.word(at) == "." {
            at += 2;
        }
        if tokens.word(at) == "<" {
            at = tokens.find(at..run.end, "(").unwrap_or(at);
        }
        if tokens.word(at) == "(" && tokens.is_attached(at) {
            at = tokens.past(at);
        }
        tokens.add_attribute(start..at);
    }
    at
}

fn statement_end(tokens: &Tokens<'_>, run: TokenRun) -> Option<usize> {
    let (mut has_value, mut has_initializers, mut is_operator) = (false, false, false);
    for at in tokens.level(run) {
        match tokens.word(at) {
            ";" => return Some(at + 1),
            "operator" => is_operator = tokens.is(at + 1, TokenKind::Mark),
            "(" => is_operator = false,
            ":" => has_initializers = true,
            "=" if !is_operator && !has_initializers => has_value = true,
            // In `A() : b = {} {}`, only the last braces are the body.
            "{" if has_initializers && tokens.is_any(tokens.past(at), ", ; { . ? : as") => {}
            "{" if !has_value => return Some(tokens.past(at)),
            _ => {}
        }
    }
    None
}

/// The tokens of a run that are outside all brackets, `<>` included.
fn outermost(tokens: &Tokens<'_>, run: TokenRun) -> Vec<usize> {
    let mut depth = 0usize;
    let is_outside = |&at: &usize| {
        let before = depth;
        depth += usize::from(tokens.word(at) == "<");
        depth = depth.saturating_sub(usize::from(tokens.word(at) == ">"));
        before == 0 && depth == 0
    };
    tokens.level(run).filter(is_outside).collect()
}

/// Gives the body, if it holds members.
fn declaration(tokens: &mut Tokens<'_>, whole: TokenRun, is_top: bool) -> Option<TokenRun> {
    let is_modifier = |&at: &usize| {
        tokens.is_any(at, "abstract base final sealed interface")
            || (tokens.word(at) == "mixin" && tokens.word(at + 1) == "class")
    };
    let first = whole.clone().find(|at| !is_modifier(at))?;
    let (kind, name) = match tokens.word(first) {
        "import" | "export" | "library" | "part" if is_top => return None,
        "class" => (SymbolKind::Class, first + 1),
        "enum" => (SymbolKind::Enum, first + 1),
        "mixin" if is_top => (SymbolKind::Mixin, first + 1),
        "extension" if is_top && tokens.word(first + 1) == "type" => {
            (SymbolKind::Type, first + 2 + usize::from(tokens.word(first + 2) == "const"))
        }
        "extension" if is_top && tokens.is_any(first + 1, "on <") => {
            (SymbolKind::Extension, tokens.find(whole.clone(), "on")? + 1)
        }
        "extension" if is_top => (SymbolKind::Mixin, first + 1),
        _ => return member(tokens, whole, is_top).and(None),
    };
    tokens.declare(kind, whole.clone(), name..name + 1);
    let mut body = tokens.inside(tokens.find(whole, "{")?);
    if kind == SymbolKind::Enum {
        let end = tokens.find(body.clone(), ";").unwrap_or(body.end);
        for item in tokens.items(body.start..end) {
            let name = past_annotations(tokens, item.clone());
            // What follows the comma in `a<B, C>()` is no value.
            if tokens.word(name + 1) != ">" {
                tokens.declare(SymbolKind::Variant, name..item.end, name..name + 1);
            }
        }
        body.start = end + 1;
    }
    Some(body)
}

/// A function, a getter, a variable or a `typedef`.
fn member(tokens: &mut Tokens<'_>, whole: TokenRun, is_top: bool) -> Option<()> {
    let outer = outermost(tokens, whole.clone());
    let (kind, name) = outer
        .windows(2)
        .find_map(|pair| {
            let (at, next) = (pair[0], pair[1]);
            match (tokens.word(at), tokens.word(next)) {
                _ if !tokens.is(at, TokenKind::Word) => None,
                ("get", _) if tokens.is(next, TokenKind::Word) => {
                    Some((SymbolKind::Property, next..next + 1))
                }
                (_, "(") if tokens.before(at) == "set" => Some((SymbolKind::Property, at..at + 1)),
                (_, "(") if !tokens.is_any(at, BEFORE_TYPES) => Some((SymbolKind::Fn, at..at + 1)),
                (_, "=" | ";" | ",") => Some((SymbolKind::Var, at..at + 1)),
                _ => None,
            }
        })
        .unzip();
    let head = whole.start..name.as_ref().map_or(whole.end, |name| name.end);
    let is_operator = |&at: &usize| tokens.is_any(at + 1, "+ - * / % ~ & | ^ < > [ =");
    let operator = tokens.find(head, "operator").filter(is_operator);
    let operator = operator.and_then(|at| Some(at..tokens.find(at..whole.end, "(")?));
    let name = operator.clone().or(name)?;
    let kind = match kind.filter(|_| operator.is_none()).unwrap_or(SymbolKind::Fn) {
        _ if tokens.word(whole.start) == "typedef" => SymbolKind::Type,
        SymbolKind::Var if tokens.find(whole.start..name.start, "const").is_some() => {
            SymbolKind::Const
        }
        SymbolKind::Var if !is_top => SymbolKind::Field,
        kind => kind,
    };
    let is_variable = matches!(kind, SymbolKind::Var | SymbolKind::Const | SymbolKind::Field);
    let is_another =
        |&at: &usize| is_variable && tokens.before(at) == "," && tokens.is_any(at + 1, "= ; ,");
    let others = tokens
        .level(whole.clone())
        .filter(is_another)
        .filter(|&at| tokens.word(at + 1) != "," || outer.binary_search(&at).is_ok());
    let others = others.map(|at| tokens.span(at..at + 1)).take(64).collect();
    let keyword = operator.map(|run| run.map(|at| tokens.word(at)).collect());
    let found = tokens.declare(kind, whole, name)?;
    (found.also_declares, found.keyword) = (others, keyword);
    Some(())
}

fn test_blocks(tokens: &mut Tokens<'_>) {
    for at in tokens.whole() {
        if tokens.starts_line(at)
            && tokens.is_any(at, "test group testWidgets")
            && tokens.word(at + 1) == "("
            && tokens.is(at + 2, TokenKind::Literal)
            && tokens.word(tokens.past(at + 1)) == ";"
        {
            tokens.declare(SymbolKind::Test, at..tokens.past(at + 1), at + 2..at + 3);
        }
    }
}
