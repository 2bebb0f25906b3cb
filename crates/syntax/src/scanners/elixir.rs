//! Elixir. The clauses of a function that stand together are one symbol.

use super::lexer::{Blocks, Lexicon, Literal, TokenKind, skip};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;
use lensfs_text::words::is_word_byte;

const LEXICON: Lexicon = Lexicon {
    line_comments: &["#"],
    block_comments: Blocks::None,
    word_marks: b"?",
    operators: b"+-*/<>=|&^~\\.:!",
    literal,
};
/// The attributes that are about the next declaration.
const ATTRIBUTES: &str = "doc typedoc spec impl deprecated tag decorate dialyzer";

fn literal(text: &[u8], at: usize) -> Option<Literal> {
    let string = |rest: &[u8]| {
        Some(Literal { hole: "#{", is_one_line: false, ..Literal::long_string(rest, b"\"'")? })
    };
    match &text[at..] {
        [b'?', b'\\', _, ..] => Some(Literal::of(3)),
        [b'?', _, ..] => Some(Literal::of(2)),
        [b':', first, ..] if text[..at].last() != Some(&b':') => {
            let end = match is_word_byte(first) {
                true => skip(text, at + 1, |byte| is_word_byte(&byte) || b"?!@".contains(&byte)),
                false => skip(text, at + 1, |byte| b"+-*/<>=|&^~\\.!".contains(&byte)),
            };
            (end > at + 1).then(|| Literal { is_code: true, ..Literal::of(end - at) })
        }
        [b'~', letter, ..] if letter.is_ascii_alphabetic() => {
            let open = skip(text, at + 1, |byte| byte.is_ascii_alphanumeric());
            let pair = b"([{</|".iter().position(|it| Some(it) == text.get(open));
            let pair = pair.map(|it| Literal::between(1, &b")]}>/|"[it..=it]));
            let sigil = pair.or_else(|| string(&text[open..]))?;
            Some(Literal {
                opener: open - at + sigil.opener,
                has_escapes: true,
                hole: if letter.is_ascii_lowercase() { "#{" } else { "" },
                is_code: *letter == b'H',
                ..sigil
            })
        }
        rest => string(rest),
    }
}

/// `do` in `do:`.
fn is_key(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.word(at + 1) == ":" && tokens.is_attached(at + 1)
}

fn bracket<'a>(tokens: &Tokens<'a>, at: usize) -> &'a str {
    match tokens.word(at) {
        "do" | "fn" | "end" if is_key(tokens, at) || tokens.before(at) == "." => "",
        "fn" => "do",
        word => word,
    }
}

fn statement_end(tokens: &Tokens<'_>, run: TokenRun) -> Option<usize> {
    let goes_on = |at: usize| {
        let (last, next) = (tokens.before(at), tokens.word(at));
        let is_operator = |at: usize| match tokens.is(at, TokenKind::Mark) {
            true => tokens.word(at).bytes().all(|byte| LEXICON.operators.contains(&byte)),
            false => tokens.is_any(at, "when and or in") && !is_key(tokens, at),
        };
        let is_prefix = matches!(next, "+" | "-" | "!" | "!!" | "^" | "&" | "..." | "<<" | "<<>>");
        let is_last = last.ends_with(">>") || last == "..." || tokens.before(at - 1) == ".";
        (is_operator(at - 1) && !is_last)
            || (is_operator(at) && !is_prefix)
            || last == ","
            || next == "do"
    };
    let ends = |&at: &usize| {
        tokens.word(at) == ";" || tokens.before(at) == ";" || tokens.starts_line(at) && !goes_on(at)
    };
    tokens.level(run).skip(1).find(ends)
}

/// What the clauses of one function share: `def` or the like, the name, and how many parameters.
type Head<'a> = (&'a str, &'a str, usize);

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let mut tokens = Tokens::with_brackets(text, &LEXICON, bracket);
    let mut bodies = vec![tokens.whole()];
    while let Some(body) = bodies.pop() {
        let (mut above, mut attributes) = (None::<Head<'_>>, Vec::new());
        for whole in tokens.cut(body, |rest| statement_end(&tokens, rest)) {
            let first = whole.start;
            if tokens.word(first) == "@" && tokens.is_any(first + 1, ATTRIBUTES)
                || tokens.is_any(first, "attr slot") && tokens.is(first + 1, TokenKind::Literal)
            {
                attributes.push(whole);
                continue;
            }
            let opens = |&at: &usize| tokens.word(at) == "do" && !is_key(&tokens, at);
            let block = tokens.level(whole.clone()).find(opens);
            let found = named(&tokens, whole.start..block.unwrap_or(whole.end));
            attach(&mut tokens, std::mem::take(&mut attributes), found.as_ref());
            let is_function = matches!(found, Some((SymbolKind::Fn | SymbolKind::Macro, _)));
            let head = found.as_ref().filter(|_| is_function).map(|(_, name)| {
                let count = arity(&tokens, name.end);
                (
                    tokens.word(first),
                    std::str::from_utf8(&text[tokens.span(name.clone())]).unwrap_or_default(),
                    count,
                )
            });
            let (end, body_start) =
                (tokens.span(whole.clone()).end, block.map(|it| tokens.start(it)));
            if head.is_some()
                && head == above
                && let Some(function) = tokens.parsed.declarations.last_mut()
            {
                function.statement.end = end;
                continue;
            }
            bodies.extend(block.filter(|_| !is_function).map(|open| tokens.inside(open)));
            let found = found.and_then(|(kind, name)| tokens.declare(kind, whole, name));
            above = found.and_then(|found| {
                found.body_start = body_start;
                head
            });
        }
    }
    add_words_with_bangs(&mut tokens);
    tokens.finish()
}

/// A `@spec` may stand apart from its function, and a constant takes no `@doc`.
fn attach(
    tokens: &mut Tokens<'_>,
    attributes: Vec<TokenRun>,
    next: Option<&(SymbolKind, TokenRun)>,
) {
    let Some((_, name)) = next.filter(|(kind, _)| *kind != SymbolKind::Field) else { return };
    let is_anothers = |it: &TokenRun| {
        let is_call = tokens.word(it.start + 1) == "spec" && tokens.is(name.start, TokenKind::Word);
        is_call && tokens.word(it.start + 2) != tokens.word(name.start)
    };
    let first = attributes.iter().rposition(is_anothers).map_or(0, |last| last + 1);
    attributes.into_iter().skip(first).for_each(|own| tokens.add_attribute(own));
}

/// The length of the list that opens at `open`, if one does. A binary has commas of its own.
fn arity(tokens: &Tokens<'_>, open: usize) -> usize {
    if tokens.word(open) != "(" || tokens.word(open + 1) == ")" {
        return 0;
    }
    let mut depth = 0;
    let parts = |&at: &usize| {
        let word = if tokens.is(at, TokenKind::Mark) { tokens.word(at) } else { "" };
        depth += i32::from(word.contains("<<")) - i32::from(word.contains(">>"));
        depth == 0 && word == ","
    };
    1 + tokens.level(tokens.inside(open)).filter(parts).count()
}

/// What a statement declares, from its tokens before `do`.
fn named(tokens: &Tokens<'_>, head: TokenRun) -> Option<(SymbolKind, TokenRun)> {
    let first = head.start;
    let second = first + 1 + usize::from(tokens.word(first + 1) == "(");
    let name_at = |at: usize| {
        let has_bang = tokens.word(at + 1) == "!" && tokens.is_attached(at + 1);
        // In `def a <~> b`, the name is the operator.
        let is_infix = tokens.is(at + 1, TokenKind::Mark)
            && !tokens.starts_line(at + 1)
            && !tokens.is_any(at + 1, "( ) , ; ! ::");
        match tokens.word(at) {
            _ if is_infix && tokens.word(first) != "@" => at + 1..at + 2,
            "unquote" => at..tokens.past(at + 1),
            _ => at..at + 1 + usize::from(has_bang),
        }
    };
    let to_comma = || second..tokens.find(second..head.end, ", )").unwrap_or(head.end);
    Some(match tokens.word(first) {
        "def" | "defp" | "defdelegate" | "defn" | "defnp" => (SymbolKind::Fn, name_at(second)),
        "defmacro" | "defmacrop" | "defguard" | "defguardp" => (SymbolKind::Macro, name_at(second)),
        "defmodule" => (SymbolKind::Module, to_comma()),
        "defprotocol" => (SymbolKind::Protocol, to_comma()),
        "defimpl" => (SymbolKind::Impl, to_comma()),
        "defstruct" | "defexception" => (SymbolKind::Struct, first..first + 1),
        "test" | "describe" | "property" if tokens.is(second, TokenKind::Literal) => {
            (SymbolKind::Test, second..second + 1)
        }
        "@" => match tokens.word(first + 1) {
            "type" | "typep" | "opaque" => (SymbolKind::Type, name_at(first + 2)),
            "callback" | "macrocallback" => (SymbolKind::Decl, name_at(first + 2)),
            "moduledoc" | "behaviour" | "derive" | "compile" | "moduletag" => return None,
            _ if head.len() > 2 && tokens.word(first + 2) != "." => {
                (SymbolKind::Field, first + 1..first + 2)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// `!` is an operator, and also the last letter of `fetch!`.
fn add_words_with_bangs(tokens: &mut Tokens<'_>) {
    for at in tokens.whole() {
        if tokens.word(at) == "!" && tokens.is_attached(at) && tokens.is(at - 1, TokenKind::Word) {
            tokens.parsed.add_word(tokens.span(at - 1..at + 1));
        }
    }
}
