//! Dockerfiles: stages, by their names or else their images, and what `ARG` and `ENV` set.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::facts::{Detail, SymbolKind};
use crate::layout::code_lines;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a constant pattern")
}

static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)^#\s*(?:syntax|check|escape)\s*=\s*(\S*)"));
static HEREDOC: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)(?:^|\s)\d*<<-?["']?([A-Za-z_][\w.-]*)"#));
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m-u)^[ \t]*#.*|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|[^\s\\`])+"#));

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let (mut parsed, mut stage) = (Parsed::default(), None::<usize>);
    for whole in instructions(text, &mut parsed) {
        let words = WORD.find_iter(&text[whole.clone()]);
        let words = words.filter(|word| !word.as_bytes().trim_ascii().starts_with(b"#"));
        let words: Vec<Range<usize>> =
            words.map(|word| whole.start + word.start()..whole.start + word.end()).collect();
        let Some((first, rest)) = words.split_first() else { continue };
        let key = |word: &Range<usize>| {
            Some(word.start..word.start + memchr::memchr(b'=', &text[word.clone()])?)
        };
        match (&text[first.clone()].to_ascii_uppercase()[..], rest) {
            (b"FROM", [.., name]) => {
                stage = Some(parsed.declarations.len());
                parsed.declarations.push(ParsedDeclaration::new(
                    SymbolKind::Stage,
                    whole.clone(),
                    name.clone(),
                ));
            }
            (b"ARG" | b"ENV", [name, ..]) => {
                let names: Vec<_> = rest.iter().map_while(key).collect();
                let name = names.first().unwrap_or(name).clone();
                let kind = if stage.is_some() { SymbolKind::Field } else { SymbolKind::Var };
                parsed
                    .declarations
                    .push(ParsedDeclaration::new(kind, whole.clone(), name).beside(&names));
            }
            _ => {}
        }
        stage.into_iter().for_each(|stage| parsed.declarations[stage].statement.end = whole.end);
        parsed.add_unparsed(whole);
    }
    parsed.declare_neighbours();
    if parsed.lost.pop().is_some() {
        parsed.doubt_all(text);
    }
    parsed
}

/// Each with its continued lines and its here-documents. One that is left open is noted as lost.
fn instructions(text: &[u8], parsed: &mut Parsed) -> Vec<Range<usize>> {
    let (mut all, mut escape) = (Vec::<Range<usize>>::new(), &b"\\"[..]);
    let (mut goes_on, mut tags) = (false, Vec::<&[u8]>::new());
    for line in code_lines(text) {
        let code = &text[line.code.clone()];
        let is_in_document = !goes_on && !tags.is_empty();
        if code.starts_with(b"#") && !is_in_document {
            match DIRECTIVE.captures(code).filter(|_| all.is_empty()) {
                Some(found) if &found[1] == b"`" => escape = b"`",
                Some(_) => {}
                None => parsed.add_comment(line.code, Remark::Doc),
            }
            continue;
        }
        match all.last_mut().filter(|_| goes_on || is_in_document) {
            Some(open) => open.end = line.code.end,
            None => all.push(line.code),
        }
        if !is_in_document {
            goes_on = code.ends_with(escape);
            tags.extend(HEREDOC.captures_iter(code).filter_map(|it| Some(it.get(1)?.as_bytes())));
        } else if code == tags[0] {
            tags.remove(0);
        }
    }
    parsed.lost.extend(all.last().filter(|_| !tags.is_empty()).cloned());
    all
}
