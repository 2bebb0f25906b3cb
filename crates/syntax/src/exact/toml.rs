//! TOML, by the parser that Cargo uses.

use toml::de::DeTable;
use toml_parser::Source;
use toml_parser::parser::{Event, EventKind, RecursionGuard, parse_document};

use crate::facts::{Detail, SymbolKind, SyntaxError};
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

const DEEPEST_VALUE: u32 = 80;

pub fn parse(text: &str, detail: Detail) -> Parsed {
    let (mut parsed, mut events) = (Parsed::default(), Vec::<Event>::new());
    let errors = DeTable::parse_recoverable(text).1;
    let error = |error: &toml::de::Error| {
        SyntaxError::new(error.span().unwrap_or_default(), error.message())
    };
    parsed.validity.errors = errors.iter().map(error).collect();
    if detail >= Detail::Symbols {
        let tokens = Source::new(text).lex().into_vec();
        parse_document(&tokens, &mut RecursionGuard::new(&mut events, DEEPEST_VALUE), &mut ());
        declare(&events, &mut parsed);
        declare_members(&events, &mut parsed.declarations);
    }
    parsed
}

/// Tables, and the keys that are directly in one or above them all.
fn declare(events: &[Event], parsed: &mut Parsed) {
    let (mut table, mut line, mut is_naming, mut depth) = (None, None, false, 0usize);
    for event in events {
        let span = event.span().start()..event.span().end();
        let mut begin = |kind| {
            parsed.declarations.push(ParsedDeclaration::new(
                kind,
                span.clone(),
                span.start..span.start,
            ));
            Some(parsed.declarations.len() - 1)
        };
        match event.kind() {
            EventKind::Comment => {
                parsed.add_comment(span, Remark::Doc);
                continue;
            }
            EventKind::Newline if depth == 0 => {
                line = None;
                continue;
            }
            EventKind::Newline | EventKind::Whitespace => continue,
            EventKind::StdTableOpen | EventKind::ArrayTableOpen => {
                table = begin(SymbolKind::Table);
                (line, is_naming, depth) = (table, true, 0);
            }
            EventKind::SimpleKey if line.is_none() => {
                (line, is_naming) = (begin(SymbolKind::Key), true)
            }
            EventKind::SimpleKey | EventKind::KeySep => {}
            EventKind::ArrayOpen | EventKind::InlineTableOpen => depth += 1,
            EventKind::ArrayClose | EventKind::InlineTableClose => depth = depth.saturating_sub(1),
            _ => is_naming = false,
        }
        if let Some(line) = line.filter(|_| is_naming && event.kind() == EventKind::SimpleKey) {
            let name = &mut parsed.declarations[line].name;
            *name = if name.start == name.end { span.start } else { name.start }..span.end;
        }
        for index in table.into_iter().chain(line) {
            let statement = &mut parsed.declarations[index].statement;
            statement.end = statement.end.max(span.end);
        }
    }
}

/// The items of arrays, and the keys of inline tables.
fn declare_members(events: &[Event], found: &mut Vec<ParsedDeclaration>) {
    use EventKind::*;
    // Each bracket that is open: whether it is an array's, and the member being read in it.
    let (mut open, mut end) = (Vec::<(bool, Option<usize>)>::new(), 0);
    for event in events.iter().filter(|it| !matches!(it.kind(), Comment | Newline | Whitespace)) {
        let span = event.span().start()..event.span().end();
        match (event.kind(), open.last_mut()) {
            (ValueSep | ArrayClose | InlineTableClose, Some((_, member))) => {
                member.take().into_iter().for_each(|index| found[index].statement.end = end)
            }
            (SimpleKey, Some((false, Some(key)))) => found[*key].name.end = span.end,
            (SimpleKey, Some((false, member))) => {
                let key = ParsedDeclaration::new(SymbolKind::Key, span.clone(), span.clone());
                *member = Some(found.len());
                found.push(ParsedDeclaration { is_member: true, ..key });
            }
            (Scalar | ArrayOpen | InlineTableOpen, Some((true, member @ None))) => {
                *member = Some(found.len());
                found.push(ParsedDeclaration::new(
                    SymbolKind::Item,
                    span.clone(),
                    span.start..span.start,
                ));
            }
            _ => {}
        }
        match event.kind() {
            ArrayOpen | InlineTableOpen => open.push((event.kind() == ArrayOpen, None)),
            ArrayClose | InlineTableClose => drop(open.pop()),
            _ => {}
        }
        end = span.end;
    }
}
