//! HCL. Terraform's blocks go by the names that its expressions use: `var.region`, `aws_vpc.main`.

use lensfs_text::lines::{line_end, split};
use lensfs_text::words::is_word_byte;

use super::lexer::{Blocks, Lexicon, Literal, TokenKind, skip};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const LEXICON: Lexicon = Lexicon {
    line_comments: &["#", "//"],
    block_comments: Blocks::Flat,
    word_marks: b"-",
    operators: b"",
    literal,
};

fn literal(text: &[u8], at: usize) -> Option<Literal> {
    let Some(rest) = text[at..].strip_prefix(b"<<") else {
        return Some(Literal { hole: "${", ..Literal::string(&text[at..], b"\"")? });
    };
    let start = at + 2 + usize::from(rest.starts_with(b"-"));
    let tag = &text[start..skip(text, start, |byte| is_word_byte(&byte) || byte == b'-')];
    let mut end = line_end(text, at);
    for line in split(&text[end..]) {
        if line.trim_ascii() == tag {
            let length = end + line.trim_ascii_end().len() - at;
            return Some(Literal { is_code: true, ..Literal::of(length) });
        }
        end += line.len();
    }
    Some(Literal::between(end - at, b"\n"))
}

#[derive(Clone, Copy, PartialEq)]
enum HclPlace {
    Top,
    Locals,
    Symbol,
    Member,
}

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let mut tokens = Tokens::new(text, &LEXICON);
    let mut bodies = vec![(tokens.whole(), HclPlace::Top)];
    while let Some((body, place)) = bodies.pop() {
        let line =
            |rest: TokenRun| tokens.level(rest).skip(1).find(|&index| tokens.starts_line(index));
        for statement in tokens.cut(body, line) {
            let is_named = tokens.is(statement.start, TokenKind::Word);
            match tokens.find(statement.clone(), "= {").filter(|_| is_named) {
                Some(at) if tokens.word(at) == "=" => attribute(&mut tokens, statement, place),
                Some(open) => {
                    bodies.push((tokens.inside(open), block(&mut tokens, statement, open, place)))
                }
                None => tokens.is_sound = false,
            }
        }
    }
    tokens.finish()
}

fn attribute(tokens: &mut Tokens<'_>, statement: TokenRun, place: HclPlace) {
    let is_listed = matches!(place, HclPlace::Top | HclPlace::Locals);
    let kind = if is_listed { SymbolKind::Var } else { SymbolKind::Field };
    let first = statement.start;
    let local = (place == HclPlace::Locals).then(|| format!("local.{}", tokens.word(first)));
    if let Some(found) = tokens.declare(kind, statement, first..first + 1) {
        found.keyword = local;
    }
}

/// Gives the place that its body is.
fn block(tokens: &mut Tokens<'_>, statement: TokenRun, open: usize, place: HclPlace) -> HclPlace {
    let head = statement.start..open;
    let mut words: Vec<&str> = head.map(|index| tokens.word(index).trim_matches('"')).collect();
    let is_member = place != HclPlace::Top
        && (place == HclPlace::Member || words.len() == 1 || words[0] == "dynamic");
    match words[..] {
        ["locals"] if place == HclPlace::Top => return HclPlace::Locals,
        ["resource", _, _] | ["dynamic", _] => drop(words.remove(0)),
        ["variable", _] => words[0] = "var",
        _ => {}
    }
    let kind = if is_member { SymbolKind::Field } else { SymbolKind::Block };
    let quote =
        usize::from(tokens.before(open).len() > 2 && tokens.is(open - 1, TokenKind::Literal));
    let body_start = tokens.start(open);
    if let Some(found) = tokens.declare(kind, statement, open - 1..open) {
        found.name = found.name.start + quote..found.name.end - quote;
        (found.keyword, found.body_start) = (Some(words.join(".")), Some(body_start));
    }
    if is_member { HclPlace::Member } else { HclPlace::Symbol }
}
