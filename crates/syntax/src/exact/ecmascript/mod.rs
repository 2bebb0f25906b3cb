//! JavaScript, TypeScript and JSX, by Oxc's parser.

mod declarations;
mod recovery;
mod shape;

use std::ops::Range;

use oxc_allocator::Allocator;
use oxc_diagnostics::{OxcDiagnostic, Severity};
use oxc_parser::config::RuntimeParserConfig;
use oxc_parser::{Kind, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::{GetSpan, SourceType};

use crate::facts::{Detail, SyntaxError};
use crate::parsed::{Parsed, Remark};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    JavaScript,
    TypeScript,
    Declarations,
    Tsx,
}

pub fn parse(text: &str, dialect: Dialect, detail: Detail) -> Parsed {
    let usual = match dialect {
        Dialect::JavaScript => SourceType::jsx(),
        Dialect::TypeScript => SourceType::ts(),
        Dialect::Declarations => SourceType::d_ts(),
        Dialect::Tsx => SourceType::tsx(),
    }
    .with_unambiguous(true);
    let (parsed, gave_up) = parse_as(usual, text, detail);
    if parsed.validity.is_clean() {
        return parsed;
    }
    // CommonJS may `return` from a file, and most of Flow's types are written as TypeScript's are.
    let is_flow = text[..text.floor_char_boundary(2000)].contains("@flow");
    let other = if is_flow { SourceType::tsx() } else { usual.with_commonjs(true) };
    if dialect == Dialect::JavaScript
        && let (other, _) = parse_as(other, text, detail)
        && other.validity.is_clean()
        && (is_flow || !has_module_syntax(text))
    {
        return other;
    }
    if !gave_up {
        return parsed;
    }
    let repair = recovery::repair(text, &|piece| fatal_error(usual, piece));
    let (mut rest, _) = parse_as(usual, &repair.text, detail);
    rest.map_offsets(|at| repair.original_offset(at));
    let mut errors = parsed.validity.errors;
    errors.extend(repair.errors.into_iter().chain(rest.validity.errors));
    errors.sort_by_key(|error| error.span.start);
    errors.dedup_by_key(|error| error.span.start);
    (rest.validity.errors, rest.validity.broken_rule) = (errors, None);
    rest
}

fn has_module_syntax(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("import ") || line.starts_with("export "))
}

/// Also tells whether the parser gave up, which leaves no declarations at all.
fn parse_as(source_type: SourceType, text: &str, detail: Detail) -> (Parsed, bool) {
    let (allocator, mut parsed) = (Allocator::default(), Parsed::default());
    let config = RuntimeParserConfig::new(detail >= Detail::Uses);
    let result = Parser::new(&allocator, text, source_type).with_config(config).parse();
    parsed.validity.errors = result.diagnostics.iter().filter_map(syntax_error).collect();
    if parsed.validity.errors.is_empty() {
        let checked = SemanticBuilder::new().with_check_syntax_error(true).build(&result.program);
        // In TypeScript, what concerns names is the type checker's to judge.
        let is_syntax = |found: &&OxcDiagnostic| {
            source_type.is_javascript()
                || !(found.code.is_some() || found.message.contains("already been declared"))
        };
        parsed.validity.broken_rule =
            checked.diagnostics.iter().filter(is_syntax).find_map(syntax_error);
    }
    if detail >= Detail::Symbols {
        declarations::collect(&result.program, &mut parsed);
        for comment in &result.program.comments {
            parsed.add_comment(span(&comment.span), Remark::Doc);
        }
        for found in &mut parsed.declarations {
            found.statement.end = own_end(found.statement.end, &parsed.comments, text);
        }
    }
    let names = if detail >= Detail::Uses {
        shape::mark(&result.program, &mut parsed.uses)
    } else {
        vec![]
    };
    for token in &result.tokens {
        if token.kind().is_any_keyword()
            && parsed.validity.errors.is_empty()
            && names.binary_search(&(token.start() as usize)).is_err()
        {
            parsed.uses.keywords.push(token.start());
        }
        let is_private = token.kind() == Kind::PrivateIdentifier;
        if is_private || token.kind().is_identifier_name() {
            parsed.add_word(token.start() as usize + usize::from(is_private)..token.end() as usize);
        }
    }
    (parsed, result.panicked)
}

/// In code without semicolons, one that starts a line belongs to what follows it.
fn own_end(end: usize, comments: &[Range<usize>], text: &str) -> usize {
    let starts_line = |before: &&str| before.trim_end_matches([' ', '\t']).ends_with('\n');
    let Some(mut code) = text[..end].strip_suffix(';').filter(starts_line) else { return end };
    loop {
        code = code.trim_end();
        match comments.get(comments.partition_point(|comment| comment.end < code.len())) {
            Some(comment) if comment.start < code.len() => code = &code[..comment.start],
            _ => return code.len(),
        }
    }
}

fn fatal_error(source_type: SourceType, text: &str) -> Option<SyntaxError> {
    let allocator = Allocator::default();
    let result = Parser::new(&allocator, text, source_type).parse();
    result.diagnostics.iter().filter_map(syntax_error).next_back().filter(|_| result.panicked)
}

fn syntax_error(found: &OxcDiagnostic) -> Option<SyntaxError> {
    // The other labels point back, as to the bracket that was left open.
    let label = found.labels.iter().max_by_key(|label| (label.primary(), label.offset()));
    let place = label.map_or(0..0, |label| span(&label.span()));
    (found.severity == Severity::Error).then(|| SyntaxError::new(place, &found.message))
}

fn span(node: &impl GetSpan) -> Range<usize> {
    node.span().start as usize..node.span().end as usize
}
