//! Scala 2 and 3, with braces or with indentation.

use lensfs_text::lines::line_start;
use lensfs_text::words::is_word_byte;

use super::lexer::{Blocks, Lexicon, Literal, TokenKind};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const LEXICON: Lexicon = Lexicon {
    line_comments: &["//"],
    block_comments: Blocks::Nested,
    word_marks: b"$",
    operators: b"!#%&*+-/:<=>?\\^|~",
    literal,
};
const MODIFIERS: &str = "private protected override final sealed abstract implicit lazy inline \
    transparent opaque open infix";
const KEYWORDS: &str = "class trait object enum def val var type given extension package case";
/// A statement goes on after a line that ends with one of these, or before one that starts so.
const OPENERS: &str = "= => ?=> : with then else do yield try catch finally match for <-";
const JOINERS: &str = ". , = => : { extends with derives then else yield catch finally match";

fn literal(text: &[u8], at: usize) -> Option<Literal> {
    match &text[at..] {
        [b'\'', b'\\', ..] => Literal::string(&text[at..], b"'"),
        [b'\'', _, b'\'', ..] => Some(Literal::of(3)),
        [b'`', ..] => {
            Some(Literal { is_one_line: true, is_code: true, ..Literal::between(1, b"`") })
        }
        rest => {
            let string = Literal::long_string(rest, b"\"")?;
            let has_prefix = text[..at].last().is_some_and(is_word_byte);
            let hole = if has_prefix { "${" } else { "" };
            Some(Literal { has_escapes: string.is_one_line, hole, ..string })
        }
    }
}

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let mut tokens = Tokens::new(text, &LEXICON);
    tokens.parsed.remarks.retain(|(span, _)| !ends_region(text, span));
    let mut bodies = vec![(tokens.whole(), SymbolKind::Object)];
    while let Some((mut body, holder)) = bodies.pop() {
        while !body.is_empty() {
            let start = past_annotations(&tokens, body.start).min(body.end);
            if start > body.start {
                tokens.add_attribute(body.start..start);
            }
            let end = statement_end(&tokens, start..body.end);
            bodies.extend(declaration(&mut tokens, start..end, holder));
            body.start = end.max(start + 1);
        }
    }
    tokens.finish()
}

/// A comment on its own line that is deeper than the next line belongs to the code above it.
fn ends_region(text: &[u8], comment: &std::ops::Range<usize>) -> bool {
    let margin = &text[line_start(text, comment.start)..comment.start];
    let next = text.len() - text[comment.end..].trim_ascii_start().len();
    margin.trim_ascii().is_empty() && margin.len() > next - line_start(text, next)
}

fn past_annotations(tokens: &Tokens<'_>, mut at: usize) -> usize {
    while tokens.word(at) == "@" {
        at = tokens.past(at + 1);
        while tokens.is_any(at, ". ( [") && !tokens.starts_line(at) {
            at = tokens.past(at + usize::from(tokens.word(at) == "."));
        }
    }
    at
}

/// Past annotations and modifiers, the keyword of the declaration that starts here, if one does.
fn keyword(tokens: &Tokens<'_>, mut at: usize) -> Option<usize> {
    loop {
        at = past_annotations(tokens, at);
        let is_case = tokens.is_any(at, "case package") && tokens.is_any(at + 1, "class object");
        if !is_case && !tokens.is_any(at, MODIFIERS) {
            let is_soft = tokens.word(at) == "extension" && !tokens.is_any(at + 1, "( [");
            return (tokens.is_any(at, KEYWORDS) && !is_soft).then_some(at);
        }
        at = if tokens.word(at + 1) == "[" { tokens.past(at + 1) } else { at + 1 };
    }
}

fn is_operator(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.is(at, TokenKind::Mark)
        && tokens.word(at) != "???"
        && tokens.word(at).bytes().all(|byte| LEXICON.operators.contains(&byte))
}

/// Whether the token is the `end` of `end name`, alone on its line.
fn is_end_marker(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.word(at) == "end" && !tokens.starts_line(at + 1) && tokens.starts_line(at + 2)
}

fn statement_end(tokens: &Tokens<'_>, run: TokenRun) -> usize {
    let (own, head) = (tokens.indent(run.start), keyword(tokens, run.start));
    let is_import = tokens.is_any(run.start, "import export");
    // Only an indented region can hold declarations outside of brackets.
    let mut has_region = head.is_some_and(|at| tokens.word(at) == "extension");
    let (mut has_value, mut has_cases, mut is_past_first_line) = (false, false, false);
    if tokens.word(run.start) == ";" {
        return run.end.min(run.start + 1);
    }
    for at in tokens.level(head.unwrap_or(run.start)..run.end).skip(1) {
        if tokens.starts_line(at) {
            let declares = keyword(tokens, at).is_some_and(|it| tokens.word(it) != "case");
            let is_due = tokens.is_any(at - 1, OPENERS);
            has_region |= is_due
                || tokens.before(at) == ")" && has_value && tokens.indent(at) > own && !declares;
            let is_block = tokens.word(at) == "{" && tokens.follows_blank_line(at);
            // The cases of a `match` need not be indented.
            has_cases |= tokens.is_any(at - 1, "match catch") && tokens.indent(at) == own;
            let is_joined = tokens.is_any(at, JOINERS) && !is_block
                || has_cases && tokens.word(at) == "case" && tokens.indent(at) == own
                || is_operator(tokens, at) && !tokens.is_attached(at + 1)
                || tokens.word(at) == "("
                    && head.is_some()
                    && !has_value
                    && tokens.indent(at) > own;
            let is_open = is_due
                || tokens.is_any(at - 1, ". , extends derives new")
                || is_operator(tokens, at - 1) && !is_import;
            if tokens.indent(at) == own && is_end_marker(tokens, at) {
                return run.end.min(at + 2);
            }
            let goes_on = match tokens.indent(at) > own {
                true => has_region || !(declares || tokens.word(at) == "case" && !has_value),
                false => !declares && (is_joined || is_open),
            };
            if !goes_on {
                return at;
            }
            is_past_first_line = true;
        }
        if tokens.word(at) == ";" && !(has_region && is_past_first_line) {
            return at;
        }
        has_value |= tokens.word(at) == "=";
    }
    run.end
}

/// Gives the body and its kind, if it holds members.
fn declaration(
    tokens: &mut Tokens<'_>,
    whole: TokenRun,
    holder: SymbolKind,
) -> Option<(TokenRun, SymbolKind)> {
    let Some(first) = keyword(tokens, whole.start) else { return test_block(tokens, whole) };
    let has_fields = matches!(holder, SymbolKind::Class | SymbolKind::Trait | SymbolKind::Enum);
    let is_joined = tokens.word(first + 1).ends_with('_')
        && tokens.is_attached(first + 2)
        && is_operator(tokens, first + 2);
    let mut name = first + 1..first + 2 + usize::from(is_joined);
    let (body, stop) = body_of(tokens, first + 1..whole.end).unzip();
    let kind = match tokens.word(first) {
        "class" => SymbolKind::Class,
        "trait" => SymbolKind::Trait,
        "object" => SymbolKind::Object,
        "enum" => SymbolKind::Enum,
        "def" => SymbolKind::Fn,
        "type" => SymbolKind::Type,
        "case" if holder == SymbolKind::Enum => SymbolKind::Variant,
        // A pattern has no one name.
        "val" | "var" if tokens.word(first + 1) == "(" || tokens.is_any(name.end, "( ::") => {
            return None;
        }
        "val" | "var" if has_fields => SymbolKind::Field,
        "val" => SymbolKind::Const,
        "var" => SymbolKind::Var,
        "package" => {
            name.end = stop?;
            SymbolKind::Namespace
        }
        "given" => {
            name = given_name(tokens, first + 1..whole.end)?;
            SymbolKind::Object
        }
        "extension" => {
            let receiver = tokens.inside(tokens.find(first..whole.end, "(")?);
            let at = tokens.find(receiver, ":")? + 1;
            name = at..at + 1;
            SymbolKind::Extension
        }
        _ => return None,
    };
    let others = (name.end..whole.end).step_by(2).take_while(|&at| tokens.word(at) == ",");
    let others = others.take(64).map(|at| tokens.span(at + 1..at + 2)).collect();
    let value = tokens.find(name.end..whole.end, "=").filter(|_| kind == SymbolKind::Fn);
    let body_start = value.map(|at| tokens.start(at));
    let found = tokens.declare(kind, whole.clone(), name.clone())?;
    (found.also_declares, found.body_start) = (others, body_start);
    match kind {
        SymbolKind::Class | SymbolKind::Trait | SymbolKind::Enum => {
            parameters(tokens, name.end..whole.end, tokens.before(first) == "case");
        }
        SymbolKind::Extension if body.is_none() => {
            let method =
                tokens.level(first + 1..whole.end).find(|&it| !tokens.is_any(it, "( ["))?;
            return Some((method..whole.end, kind));
        }
        SymbolKind::Object | SymbolKind::Namespace | SymbolKind::Extension => {}
        _ => return None,
    }
    Some((body?, kind))
}

/// What is within a type's braces or below its colon, and the token that opens that.
fn body_of(tokens: &Tokens<'_>, run: TokenRun) -> Option<(TokenRun, usize)> {
    let opens = |&at: &usize| match tokens.word(at) {
        ":" => tokens.starts_line(at + 1),
        "with" => tokens.starts_line(at + 1) && keyword(tokens, at + 1).is_some(),
        word => matches!(word, "{" | "=" | "def"),
    };
    let open = tokens.level(run.clone()).find(opens).filter(|&at| !tokens.is_any(at, "= def"))?;
    Some((if tokens.word(open) == "{" { tokens.inside(open) } else { open + 1..run.end }, open))
}

/// Its own name, or else the type that it gives.
fn given_name(tokens: &Tokens<'_>, run: TokenRun) -> Option<TokenRun> {
    let at = tokens.level(run.clone()).find(|&at| tokens.is(at, TokenKind::Word))?;
    let after = tokens.level(at + 1..run.end).find(|&at| !tokens.is_any(at, "( ["));
    let is_named = after.is_some_and(|it| tokens.word(it) == ":" && !tokens.starts_line(it + 1));
    Some(at..if is_named || tokens.word(at + 1) != "[" { at + 1 } else { tokens.past(at + 1) })
}

/// Those of a class that are also its fields.
fn parameters(tokens: &mut Tokens<'_>, run: TokenRun, is_case: bool) {
    let Some(open) = tokens.find(run, "( { : extends").filter(|&at| tokens.word(at) == "(") else {
        return;
    };
    for item in tokens.items(tokens.inside(open)) {
        let is_field = is_case || tokens.find(item.clone(), "val var").is_some();
        if let Some(colon) = tokens.find(item.clone(), ":").filter(|_| is_field) {
            tokens.declare(SymbolKind::Field, item, colon - 1..colon);
        }
    }
}

/// `test("title") {…}`.
fn test_block(tokens: &mut Tokens<'_>, whole: TokenRun) -> Option<(TokenRun, SymbolKind)> {
    let first = whole.start;
    let is_test = tokens.is_any(first, "test describe it property")
        && tokens.word(first + 1) == "("
        && tokens.word(first + 2).starts_with('"');
    let body = body_of(tokens, first + 1..whole.end).filter(|_| is_test);
    tokens.declare(SymbolKind::Test, whole, body.as_ref().map(|_| first + 2..first + 3)?);
    body.filter(|_| tokens.word(first) == "describe").map(|(body, _)| (body, SymbolKind::Class))
}
