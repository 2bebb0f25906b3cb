//! Rust, by rust-analyzer's parser. Its events are read as they come, and no tree is built.

use std::ops::Range;

use ra_ap_parser::SyntaxKind::{self, *};
use ra_ap_parser::{Edition, LexedStr, StrStep, TopEntryPoint};

use crate::facts::{Detail, SymbolKind, SyntaxError};
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

const DOCUMENTS_NOTHING: &str = "a doc comment documents nothing";

/// A file does not tell its edition. Code that is valid in any is valid in one of these two.
pub fn parse(text: &str, detail: Detail) -> Parsed {
    let parsed = parse_as(Edition::Edition2021, text, detail);
    if parsed.validity.errors.is_empty() {
        return parsed;
    }
    Some(parse_as(Edition::Edition2015, text, detail))
        .filter(|older| older.validity.errors.is_empty())
        .unwrap_or(parsed)
}

fn parse_as(edition: Edition, text: &str, detail: Detail) -> Parsed {
    let lexed = LexedStr::new(edition, text);
    let output = TopEntryPoint::SourceFile.parse(&lexed.to_input(edition));
    let mut reader = RustReader {
        text,
        detail,
        parsed: Parsed::default(),
        open: Vec::new(),
        at: 0,
        code_end: 0,
        pending_doc: None,
    };
    let errors =
        lexed.errors().map(|(token, cause)| SyntaxError::new(lexed.text_range(token), cause));
    reader.parsed.validity.errors.extend(errors);
    lexed.intersperse_trivia(&output, &mut |step| match step {
        StrStep::Enter { kind } => reader.open.push(OpenNode::new(kind)),
        StrStep::Token { kind, text } => reader.token(kind, text),
        StrStep::Exit => reader.exit(),
        StrStep::Error { msg, pos } => {
            reader.parsed.validity.errors.push(SyntaxError::new(pos..pos, in_plain_words(msg)))
        }
    });
    let last_doc = reader.pending_doc.take();
    reader.break_rule(last_doc.map(|doc| (doc, DOCUMENTS_NOTHING)));
    reader.parsed
}

/// The parser calls tokens by their names in its source.
fn in_plain_words(message: &str) -> String {
    let tokens = "SEMICOLON ; COMMA , COLON : EQ = FAT_ARROW => L_CURLY { R_CURLY } L_PAREN ( \
        R_PAREN ) L_BRACK [ R_BRACK ] L_ANGLE < R_ANGLE > PIPE | BANG !";
    let mut words = tokens.split(' ');
    let mark = message.strip_prefix("expected ").and_then(|name| {
        words.find(|word| *word == name)?;
        words.next()
    });
    mark.map_or(message.into(), |mark| format!("expected `{mark}`"))
}

struct OpenNode {
    kind: SyntaxKind,
    /// Of its first token that is code.
    start: Option<usize>,
    name: Option<Range<usize>>,
    scope: Option<Range<usize>>,
    body_start: Option<usize>,
    /// Of a binary or range expression: its own, and that of its latest operand.
    operator: Option<SyntaxKind>,
    operand_operator: Option<SyntaxKind>,
}

impl OpenNode {
    fn new(kind: SyntaxKind) -> OpenNode {
        OpenNode {
            kind,
            start: None,
            name: None,
            scope: None,
            body_start: None,
            operator: None,
            operand_operator: None,
        }
    }
}

struct RustReader<'a> {
    text: &'a str,
    detail: Detail,
    parsed: Parsed,
    open: Vec<OpenNode>,
    at: usize,
    code_end: usize,
    /// A doc comment that no code has followed yet.
    pending_doc: Option<Range<usize>>,
}

impl RustReader<'_> {
    fn token(&mut self, kind: SyntaxKind, text: &str) {
        let span = self.at..self.at + text.len();
        self.at = span.end;
        if kind == WHITESPACE {
            return;
        }
        if text.starts_with("//") || text.starts_with("/*") {
            let is_doc = (text.starts_with("///") && !text.starts_with("////"))
                || (text.starts_with("/**") && !text.starts_with("/***") && text != "/**/");
            let remark = if is_doc { Remark::Attribute } else { Remark::Comment };
            if is_doc {
                self.pending_doc = Some(span.clone());
            }
            return self.parsed.add_comment(span, remark);
        }
        self.check_token(kind, &span);
        self.code_end = span.end;
        for node in self.open.iter_mut().rev().take_while(|node| node.start.is_none()) {
            node.start = Some(span.start);
        }
        match (self.open.last_mut(), kind) {
            (Some(node), FOR_KW) if node.kind == IMPL => node.scope = node.name.take(),
            (Some(node), UNDERSCORE) if node.kind == CONST => node.name = Some(span.clone()),
            _ => {}
        }
        let is_word =
            || text.trim_start_matches("r#").chars().all(|c| c.is_alphanumeric() || c == '_');
        if self.detail >= Detail::Uses && (kind == LIFETIME_IDENT || is_word()) {
            let prefix = text.rfind(['#', '\'']).map_or(0, |mark| mark + 1);
            self.parsed.add_word(span.start + prefix..span.end);
        }
    }

    /// The rules of rustc's parser that rust-analyzer's leaves to later passes.
    fn check_token(&mut self, kind: SyntaxKind, span: &Range<usize>) {
        let doc = self.pending_doc.take();
        let Some(node) = self.open.last_mut() else { return };
        let is_comparison = |kind| matches!(kind, EQ2 | NEQ | L_ANGLE | R_ANGLE | LTEQ | GTEQ);
        let fault = match (node.kind, node.operand_operator) {
            (TOKEN_TREE, _) => None,
            (BIN_EXPR, Some(DOT2 | DOT2EQ)) => {
                Some((span.clone(), "a range needs parentheses here"))
            }
            (BIN_EXPR, Some(left)) if is_comparison(left) && is_comparison(kind) => {
                Some((span.clone(), "comparisons cannot be chained"))
            }
            _ => doc.filter(|_| kind == R_CURLY).map(|doc| (doc, DOCUMENTS_NOTHING)),
        };
        if matches!(node.kind, BIN_EXPR | RANGE_EXPR) {
            node.operator = Some(kind);
        }
        self.break_rule(fault);
    }

    fn is_in_condition(&self) -> bool {
        let holder = self.open.iter().rev().find(|node| node.kind != BIN_EXPR);
        holder.is_some_and(|node| matches!(node.kind, IF_EXPR | WHILE_EXPR | MATCH_GUARD))
    }

    fn break_rule(&mut self, fault: Option<(Range<usize>, &str)>) {
        if let Some((span, cause)) = fault {
            self.parsed.validity.broken_rule.get_or_insert(SyntaxError::new(span, cause));
        }
    }

    fn exit(&mut self) {
        let Some(node) = self.open.pop() else { return };
        let Some(span) = node.start.map(|start| start..self.code_end) else { return };
        if let Some((kind, name)) = symbol_kind(node.kind).zip(node.name) {
            let found = ParsedDeclaration::new(kind, span.clone(), name).with_body(node.body_start);
            self.parsed.declarations.push(ParsedDeclaration { scope: node.scope, ..found });
        }
        if node.kind == LET_EXPR && !self.is_in_condition() {
            self.break_rule(Some((span.clone(), "expected an expression, found `let`")));
        }
        let Some(holder) = self.open.last_mut() else { return };
        holder.operand_operator = node.operator;
        match (holder.kind, node.kind) {
            (_, ATTR) if !self.text[span.clone()].starts_with("#!") => {
                self.parsed.remarks.push((span, Remark::Attribute))
            }
            (_, NAME) => holder.name = Some(span),
            (FN, BLOCK_EXPR)
            | (_, ITEM_LIST | ASSOC_ITEM_LIST | VARIANT_LIST)
            | (_, RECORD_FIELD_LIST | TUPLE_FIELD_LIST) => holder.body_start = Some(span.start),
            (IMPL, ATTR | VISIBILITY | GENERIC_PARAM_LIST | WHERE_CLAUSE | ERROR) => {}
            (IMPL, _) => holder.name = Some(span),
            _ => {}
        }
    }
}

fn symbol_kind(kind: SyntaxKind) -> Option<SymbolKind> {
    Some(match kind {
        FN => SymbolKind::Fn,
        STRUCT => SymbolKind::Struct,
        UNION => SymbolKind::Union,
        ENUM => SymbolKind::Enum,
        TRAIT => SymbolKind::Trait,
        IMPL => SymbolKind::Impl,
        MODULE => SymbolKind::Mod,
        TYPE_ALIAS => SymbolKind::Type,
        CONST => SymbolKind::Const,
        STATIC => SymbolKind::Var,
        MACRO_RULES | MACRO_DEF => SymbolKind::Macro,
        RECORD_FIELD => SymbolKind::Field,
        VARIANT => SymbolKind::Variant,
        _ => return None,
    })
}
