//! Python, by Ruff's parser.

mod fields;
mod rules;

use std::ops::Range;

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Decorator, Expr, Identifier, PySourceType, Stmt};
use ruff_python_parser::{LexicalErrorType, ParseError, ParseErrorType, parse_unchecked_source};
use ruff_text_size::Ranged;

use crate::facts::{Detail, SymbolKind, SyntaxError};
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

pub fn parse(text: &str, detail: Detail) -> Parsed {
    let (module, mut parsed) =
        (parse_unchecked_source(text, PySourceType::Python), Parsed::default());
    parsed.validity.errors =
        module.errors().iter().map(|error| syntax_error(error, text)).collect();
    if parsed.validity.errors.is_empty() {
        parsed.validity.broken_rule = rules::first_broken(module.suite(), text);
    }
    if detail < Detail::Symbols {
        return parsed;
    }
    parsed.declarations.extend(module.suite().iter().filter_map(constant));
    let constants = parsed.declarations.iter().map(|it| &text[it.name.clone()]);
    let defined = module.suite().iter().filter_map(|statement| match statement {
        Stmt::FunctionDef(it) => Some(it.name.as_str()),
        Stmt::ClassDef(it) => Some(it.name.as_str()),
        _ => None,
    });
    let variables = fields::of_module(module.suite(), constants.chain(defined).collect());
    parsed.declarations.extend(variables);
    parsed.visit_body(module.suite());
    for token in module.tokens() {
        match token.kind() {
            TokenKind::Comment => parsed.add_comment(span(token), Remark::Comment),
            kind if detail >= Detail::Uses && (kind == TokenKind::Name || kind.is_keyword()) => {
                if kind.is_keyword() && module.errors().is_empty() {
                    parsed.uses.keywords.push(span(token).start as u32);
                }
                parsed.add_word(span(token))
            }
            TokenKind::String | TokenKind::FStringMiddle | TokenKind::TStringMiddle
                if detail >= Detail::Uses =>
            {
                parsed.uses.mark(span(token).start, text[span(token)].replace('\'', "\""))
            }
            _ => {}
        }
    }
    parsed
}

fn span(node: impl Ranged) -> Range<usize> {
    node.range().into()
}

fn syntax_error(error: &ParseError, text: &str) -> SyntaxError {
    let whole = span(error.location);
    let message = match &error.error {
        ParseErrorType::UnexpectedIndentation => "unexpected indent",
        ParseErrorType::Lexical(LexicalErrorType::IndentationError) => {
            if text[whole.clone()].contains('\t') {
                "tabs and spaces are mixed, or the indent matches no outer level"
            } else {
                "the indent matches no outer level"
            }
        }
        cause => return SyntaxError::new(whole, cause),
    };
    SyntaxError { span: whole.end..whole.end, message: message.into() }
}

/// An assignment to a name in capitals.
fn constant(statement: &Stmt) -> Option<ParsedDeclaration> {
    let (first, others) = match statement {
        Stmt::Assign(assignment) => assignment.targets.split_first()?,
        Stmt::AnnAssign(assignment) => (&*assignment.target, &[][..]),
        _ => return None,
    };
    let name = first.as_name_expr()?.id.as_bytes();
    let is_capital = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    let is_constant = matches!(name.strip_prefix(b"_").unwrap_or(name), [b'A'..=b'Z', _, ..])
        && name.iter().all(is_capital);
    is_constant.then(|| ParsedDeclaration {
        also_declares: others.iter().filter_map(Expr::as_name_expr).map(span).collect(),
        ..ParsedDeclaration::new(SymbolKind::Const, span(statement), span(first))
    })
}

impl StatementVisitor<'_> for Parsed {
    fn visit_stmt(&mut self, statement: &Stmt) {
        let mut define = |kind, name: &Identifier, decorators: &[Decorator], body: &[Stmt]| {
            self.remarks.extend(decorators.iter().map(|found| (span(found), Remark::Attribute)));
            let body_start = body.first().map(|first| span(first).start);
            let found = ParsedDeclaration::new(kind, span(statement), span(name));
            self.declarations.push(found.with_body(body_start));
        };
        match statement {
            Stmt::FunctionDef(it) => define(SymbolKind::Fn, &it.name, &it.decorator_list, &it.body),
            Stmt::ClassDef(it) => {
                define(SymbolKind::Class, &it.name, &it.decorator_list, &it.body);
                self.declarations.extend(fields::of(it));
            }
            Stmt::Expr(it) if it.value.is_string_literal_expr() => self.docstrings.push(span(it)),
            Stmt::TypeAlias(it) => self.declarations.push(ParsedDeclaration::new(
                SymbolKind::Type,
                span(it),
                span(&*it.name),
            )),
            _ => {}
        }
        walk_stmt(self, statement);
    }
}
