//! What Python's compiler refuses after parsing, such as `break` outside a loop.
//!
//! Ruff has the rules, and asks what surrounds each node. Where the answer would take a table of
//! names, the one given finds no fault.

use std::cell::OnceCell;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, PythonVersion, Stmt};
use ruff_python_parser::semantic_errors::{
    LazyImportContext, SemanticSyntaxChecker, SemanticSyntaxContext, SemanticSyntaxError,
};
use ruff_text_size::TextRange;

use super::span;
use crate::facts::SyntaxError;

pub fn first_broken(module: &[Stmt], text: &str) -> Option<SyntaxError> {
    let context = RuleContext { text, place: RulePlace::default(), first: OnceCell::new() };
    let mut walk = RuleWalk { checker: SemanticSyntaxChecker::new(), context };
    walk.visit_body(module);
    walk.context.first.into_inner()
}

#[derive(Clone, Copy, Default, PartialEq)]
enum RuleScope {
    #[default]
    Module,
    Class,
    Function,
    AsyncFunction,
}

#[derive(Clone, Copy, Default)]
struct RulePlace {
    scope: RuleScope,
    is_in_loop: bool,
    /// A generator expression may await anywhere.
    is_in_generator: bool,
}

struct RuleContext<'a> {
    text: &'a str,
    place: RulePlace,
    first: OnceCell<SyntaxError>,
}

struct RuleWalk<'a> {
    checker: SemanticSyntaxChecker,
    context: RuleContext<'a>,
}

impl RuleWalk<'_> {
    fn within(&mut self, place: RulePlace, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.context.place, place);
        visit(self);
        self.context.place = outer;
    }

    fn visit_loop(&mut self, head: &[&Expr], body: &[Stmt], otherwise: &[Stmt]) {
        head.iter().for_each(|expression| self.visit_expr(expression));
        self.within(RulePlace { is_in_loop: true, ..self.context.place }, |walk| {
            walk.visit_body(body)
        });
        self.visit_body(otherwise);
    }
}

impl Visitor<'_> for RuleWalk<'_> {
    fn visit_stmt(&mut self, statement: &Stmt) {
        self.checker.visit_stmt(statement, &self.context);
        let (decorators, body, scope) = match statement {
            Stmt::For(it) => return self.visit_loop(&[&it.target, &it.iter], &it.body, &it.orelse),
            Stmt::While(it) => return self.visit_loop(&[&it.test], &it.body, &it.orelse),
            Stmt::FunctionDef(it) => {
                self.visit_parameters(&it.parameters);
                let scope =
                    if it.is_async { RuleScope::AsyncFunction } else { RuleScope::Function };
                (&it.decorator_list[..], &it.body[..], scope)
            }
            Stmt::ClassDef(it) => (&it.decorator_list[..], &it.body[..], RuleScope::Class),
            _ => return walk_stmt(self, statement),
        };
        decorators.iter().for_each(|decorator| self.visit_decorator(decorator));
        self.within(RulePlace { scope, ..RulePlace::default() }, |walk| walk.visit_body(body));
    }

    fn visit_expr(&mut self, expression: &Expr) {
        let place = match expression {
            Expr::Lambda(_) => RulePlace { scope: RuleScope::Function, ..RulePlace::default() },
            Expr::Generator(_) => RulePlace { is_in_generator: true, ..self.context.place },
            _ => self.context.place,
        };
        self.checker.visit_expr(expression, &self.context);
        self.within(place, |walk| walk_expr(walk, expression));
    }
}

impl SemanticSyntaxContext for RuleContext<'_> {
    fn report_semantic_error(&self, error: SemanticSyntaxError) {
        self.first.get_or_init(|| SyntaxError::new(span(error.range), &error));
    }

    fn source(&self) -> &str {
        self.text
    }

    fn python_version(&self) -> PythonVersion {
        // The last that lets an annotation be any expression.
        PythonVersion::PY313
    }

    fn in_async_context(&self) -> bool {
        self.place.scope == RuleScope::AsyncFunction || self.place.is_in_generator
    }

    fn in_await_allowed_context(&self) -> bool {
        self.in_function_scope() || self.place.is_in_generator
    }

    fn in_yield_allowed_context(&self) -> bool {
        self.in_function_scope()
    }

    fn in_module_scope(&self) -> bool {
        self.place.scope == RuleScope::Module
    }

    fn in_function_scope(&self) -> bool {
        matches!(self.place.scope, RuleScope::Function | RuleScope::AsyncFunction)
    }

    fn in_generator_context(&self) -> bool {
        self.place.is_in_generator
    }

    fn in_loop_context(&self) -> bool {
        self.place.is_in_loop
    }

    fn future_annotations_or_stub(&self) -> bool {
        false
    }

    fn lazy_import_context(&self) -> Option<LazyImportContext> {
        None
    }

    fn global(&self, _: &str) -> Option<TextRange> {
        None
    }

    fn has_nonlocal_binding(&self, _: &str) -> bool {
        true
    }

    fn in_sync_comprehension(&self) -> bool {
        false
    }

    fn in_class_body_comprehension(&self) -> bool {
        false
    }

    fn in_notebook(&self) -> bool {
        false
    }

    fn is_bound_parameter(&self, _: &str) -> bool {
        false
    }
}
