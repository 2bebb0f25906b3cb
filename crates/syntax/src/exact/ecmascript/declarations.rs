//! Which nodes of a JavaScript or TypeScript program are symbols.

use std::ops::Range;

use oxc_ast::AstKind;
use oxc_ast::ast::{
    Argument, AssignmentTarget, BindingPattern, ExportDefaultDeclaration,
    ExportDefaultDeclarationKind, Expression, ExpressionStatement, Program, TSNamespaceDeclaration,
    TSNamespaceDeclarationBody, VariableDeclaration,
};
use oxc_ast_visit::Visit;
use rustc_hash::FxHashSet;

use super::span;
use crate::facts::SymbolKind;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

const TEST_FUNCTIONS: [&str; 12] = [
    "describe",
    "it",
    "test",
    "suite",
    "context",
    "specify",
    "bench",
    "xdescribe",
    "xit",
    "xtest",
    "fdescribe",
    "fit",
];

pub fn collect(program: &Program<'_>, parsed: &mut Parsed) {
    let (path, assigned) = Default::default();
    DeclarationCollector { text: program.source_text, parsed, path, assigned }
        .visit_program(program);
}

struct DeclarationCollector<'a, 'p> {
    text: &'a str,
    parsed: &'p mut Parsed,
    /// The nodes around the one that is being entered.
    path: Vec<AstKind<'a>>,
    /// The names that each class is known to have, by where its body starts.
    assigned: FxHashSet<(usize, &'a str)>,
}

impl<'a> Visit<'a> for DeclarationCollector<'a, '_> {
    fn enter_node(&mut self, node: AstKind<'a>) {
        match node {
            AstKind::Decorator(it) => self.parsed.remarks.push((span(it), Remark::Attribute)),
            AstKind::VariableDeclaration(it) => self.variables(it),
            _ => {
                let found = self.declaration(node).or_else(|| self.field(node));
                self.parsed.declarations.extend(found);
            }
        }
        self.path.push(node);
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        self.path.pop();
    }
}

/// What a value is, if it is a function or a class, and where its body starts.
fn callable(value: &Expression<'_>) -> Option<(SymbolKind, Option<usize>)> {
    Some(match value {
        Expression::ArrowFunctionExpression(it) => (SymbolKind::Fn, Some(span(&it.body).start)),
        Expression::FunctionExpression(it) => {
            (SymbolKind::Fn, it.body.as_ref().map(|body| span(&**body).start))
        }
        Expression::ClassExpression(it) => (SymbolKind::Class, Some(span(&*it.body).start)),
        _ => return None,
    })
}

fn function(value: &Expression<'_>) -> Option<(SymbolKind, Option<usize>)> {
    callable(value).filter(|(kind, _)| *kind == SymbolKind::Fn)
}

impl<'a> DeclarationCollector<'a, '_> {
    fn declaration(&self, node: AstKind<'a>) -> Option<ParsedDeclaration> {
        let (name, (kind, body_start)) = match node {
            AstKind::Function(it) if it.is_declaration() => {
                let body = it.body.as_ref().map(|body| span(&**body).start);
                let kind = if body.is_some() { SymbolKind::Fn } else { SymbolKind::Decl };
                (span(it.id.as_ref()?), (kind, body))
            }
            AstKind::Class(it) if it.is_declaration() => {
                (span(it.id.as_ref()?), (SymbolKind::Class, Some(span(&*it.body).start)))
            }
            AstKind::MethodDefinition(it) => {
                let body = it.value.body.as_ref().map(|body| span(&**body).start);
                let kind = if body.is_some() { SymbolKind::Fn } else { SymbolKind::Decl };
                (self.key(span(&it.key), it.computed), (kind, body))
            }
            AstKind::PropertyDefinition(it) => {
                (self.key(span(&it.key), it.computed), function(it.value.as_ref()?)?)
            }
            AstKind::ObjectProperty(it) => {
                (self.key(span(&it.key), it.computed), function(&it.value)?)
            }
            AstKind::TSMethodSignature(it) => {
                (self.key(span(&it.key), it.computed), (SymbolKind::Decl, None))
            }
            AstKind::TSInterfaceDeclaration(it) => {
                (span(&it.id), (SymbolKind::Interface, Some(span(&*it.body).start)))
            }
            AstKind::TSTypeAliasDeclaration(it) => (span(&it.id), (SymbolKind::Type, None)),
            AstKind::TSEnumDeclaration(it) => (span(&it.id), (SymbolKind::Enum, None)),
            AstKind::TSExternalModuleDeclaration(it) => {
                (span(&it.id), (SymbolKind::Namespace, None))
            }
            AstKind::TSNamespaceDeclaration(it)
                if !matches!(self.path.last(), Some(AstKind::TSNamespaceDeclaration(_))) =>
            {
                (span(&it.id).start..dotted_name_end(it), (SymbolKind::Namespace, None))
            }
            AstKind::ExportDefaultDeclaration(it) => self.default_export(it)?,
            AstKind::ExpressionStatement(it) => assignment(it).or_else(|| self.test_block(it))?,
            _ => return None,
        };
        Some(ParsedDeclaration::new(kind, self.statement(span(&node)), name).with_body(body_start))
    }

    fn field(&mut self, node: AstKind<'a>) -> Option<ParsedDeclaration> {
        let (kind, name) = match node {
            AstKind::TSEnumMember(it) => (SymbolKind::Variant, span(&it.id)),
            AstKind::PropertyDefinition(it) => {
                (SymbolKind::Field, self.key(span(&it.key), it.computed))
            }
            AstKind::AccessorProperty(it) => {
                (SymbolKind::Field, self.key(span(&it.key), it.computed))
            }
            AstKind::TSPropertySignature(it) if !self.is_in_parameter() => {
                (SymbolKind::Field, self.key(span(&it.key), it.computed))
            }
            AstKind::FormalParameter(it) if it.has_modifier() => {
                (SymbolKind::Field, span(it.pattern.get_binding_identifier()?))
            }
            AstKind::ExpressionStatement(it) => (SymbolKind::Field, self.first_assigned(it)?),
            _ => return None,
        };
        Some(ParsedDeclaration::new(kind, span(&node), name))
    }

    fn is_in_parameter(&self) -> bool {
        self.path.iter().rev().any(|node| matches!(node, AstKind::FormalParameter(_)))
    }

    /// `this.name = …` directly in a constructor, if its class does not declare the name.
    fn first_assigned(&mut self, statement: &ExpressionStatement<'a>) -> Option<Range<usize>> {
        let Expression::AssignmentExpression(it) = &statement.expression else { return None };
        let AssignmentTarget::StaticMemberExpression(target) = &it.left else { return None };
        let [.., AstKind::ClassBody(class), AstKind::MethodDefinition(method), _, _] =
            self.path[..]
        else {
            return None;
        };
        if !method.kind.is_constructor() || !matches!(target.object, Expression::ThisExpression(_))
        {
            return None;
        }
        let (text, start) = (self.text, span(class).start);
        if self.assigned.insert((start, "")) {
            let keys = class.body.iter().filter_map(|element| element.property_key());
            let properties = method.value.params.items.iter().filter(|it| it.has_modifier());
            let names = keys.map(span).chain(properties.map(|it| span(&it.pattern)));
            self.assigned.extend(names.map(|name| (start, &text[name])));
        }
        let name = span(&target.property);
        self.assigned.insert((start, &text[name.clone()])).then_some(name)
    }

    /// A declaration with its `export`.
    fn statement(&self, own: Range<usize>) -> Range<usize> {
        match self.path.last() {
            Some(
                export @ (AstKind::ExportDeclaration(_) | AstKind::ExportDefaultDeclaration(_)),
            ) => span(export).start.min(own.start)..span(export).end,
            _ => own,
        }
    }

    /// A computed key goes by its brackets too.
    fn key(&self, key: Range<usize>, is_computed: bool) -> Range<usize> {
        if !is_computed {
            return key;
        }
        let start = self.text[..key.start].rfind('[').unwrap_or(key.start);
        start..self.text[key.end..].find(']').map_or(key.end, |close| key.end + close + 1)
    }

    /// Functions and classes anywhere, and other values where a module declares them. A plain
    /// outline leaves out those that a pattern binds, and variables that are not exported.
    fn variables(&mut self, all: &VariableDeclaration<'a>) {
        let is_exported = matches!(self.path.last(), Some(AstKind::ExportDeclaration(_)));
        let is_top = matches!(self.path.last(), Some(AstKind::Program(_)));
        let is_in_module = matches!(self.path.last(), Some(AstKind::TSModuleBlock(_)));
        let plain = if all.kind.is_var() { SymbolKind::Var } else { SymbolKind::Const };
        for one in &all.declarations {
            let statement =
                if all.declarations.len() == 1 { self.statement(span(all)) } else { span(one) };
            let is_import = one.init.as_ref().is_some_and(|it| {
                ["require(", "await import("]
                    .iter()
                    .any(|call| self.text[span(it)].starts_with(call))
            });
            let names: Vec<_> = one.id.get_binding_identifiers().into_iter().map(span).collect();
            let unlisted = names
                .iter()
                .filter(|_| is_exported || ((is_top || is_in_module) && !is_import))
                .map(|name| ParsedDeclaration::new(plain, statement.clone(), name.clone()))
                .map(|found| found.beside(&names).unlisted());
            let BindingPattern::BindingIdentifier(name) = &one.id else {
                self.parsed.declarations.extend(unlisted);
                continue;
            };
            let is_listed = match &one.init {
                _ if is_exported || all.declare => true,
                None => is_in_module,
                Some(value) => {
                    is_top && !all.kind.is_var() && !self.text[span(value)].starts_with("require(")
                }
            };
            let Some((kind, body_start)) =
                one.init.as_ref().and_then(callable).or(is_listed.then_some((plain, None)))
            else {
                self.parsed.declarations.extend(unlisted);
                continue;
            };
            let found = ParsedDeclaration::new(kind, statement, span(&**name));
            self.parsed.declarations.push(found.with_body(body_start));
        }
    }

    /// One with no name of its own goes by `default`.
    fn default_export(&self, export: &ExportDefaultDeclaration<'a>) -> Option<Named> {
        let what = match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(it) if it.id.is_none() => {
                (SymbolKind::Fn, it.body.as_ref().map(|body| span(&**body).start))
            }
            ExportDefaultDeclarationKind::ClassDeclaration(it) if it.id.is_none() => {
                (SymbolKind::Class, Some(span(&*it.body).start))
            }
            value => callable(value.as_expression()?).unwrap_or((SymbolKind::Const, None)),
        };
        let start = span(export).start + self.text[span(export)].find("default")?;
        Some((start..start + "default".len(), what))
    }

    /// `it("title", () => {…})`, with any chain such as `describe.each(table)` or `Deno.test`.
    fn test_block(&self, statement: &ExpressionStatement<'a>) -> Option<Named> {
        let call = match &statement.expression {
            Expression::AwaitExpression(it) => &it.argument,
            other => other,
        };
        let Expression::CallExpression(call) = call else { return None };
        let (title, rest) = call.arguments.split_first()?;
        rest.iter().filter_map(Argument::as_expression).find_map(function)?;
        let callee = &self.text[span(&call.callee)];
        let mut chain = callee.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
        let is_test = match chain.next()? {
            "Deno" | "QUnit" | "t" => chain.next() == Some("test"),
            first => TEST_FUNCTIONS.contains(&first),
        };
        let is_title = matches!(
            title,
            Argument::StringLiteral(_)
                | Argument::TemplateLiteral(_)
                | Argument::BinaryExpression(_)
                | Argument::Identifier(_)
                | Argument::StaticMemberExpression(_)
        );
        (is_test && is_title).then(|| (span(title), (SymbolKind::Test, Some(span(title).end))))
    }
}

/// A name, a kind, and where the body starts.
type Named = (Range<usize>, (SymbolKind, Option<usize>));

/// `exports.run = function () {}`.
fn assignment(statement: &ExpressionStatement<'_>) -> Option<Named> {
    let Expression::AssignmentExpression(it) = &statement.expression else { return None };
    let what = match it.left {
        AssignmentTarget::AssignmentTargetIdentifier(_) => function(&it.right),
        AssignmentTarget::StaticMemberExpression(_)
        | AssignmentTarget::PrivateFieldExpression(_) => callable(&it.right),
        _ => None,
    };
    Some((span(&it.left), what.filter(|_| it.operator.is_assign())?))
}

fn dotted_name_end(mut namespace: &TSNamespaceDeclaration<'_>) -> usize {
    while let TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) = &namespace.body {
        namespace = inner;
    }
    span(&namespace.id).end
}
