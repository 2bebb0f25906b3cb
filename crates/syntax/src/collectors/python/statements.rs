//! Python's statements and patterns.

use ruff_python_ast::visitor::{Visitor, walk_except_handler, walk_pattern, walk_stmt};
use ruff_python_ast::{ExceptHandler, Expr, Pattern, Stmt};

use super::{PythonCollector, last_word, span};
use crate::bindings::{BindingKind, ScopeId, Space, Term, TermId};
use crate::collectors::builder::NOTHING;

impl Visitor<'_> for PythonCollector<'_> {
    fn visit_expr(&mut self, expression: &Expr) {
        self.value(expression);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        let end = span(statement).end;
        self.frame.depth += 1;
        match statement {
            Stmt::FunctionDef(it) => self.function(it),
            Stmt::ClassDef(it) => self.class(it),
            Stmt::Import(it) => self.import(it),
            Stmt::ImportFrom(it) => self.import_from(it),
            Stmt::Assign(it) => {
                let value = self.value(&it.value);
                for target in &it.targets {
                    self.exports(target, &it.value);
                    self.assign(target, value, false, end);
                }
            }
            Stmt::AugAssign(it) => {
                self.exports(&it.target, &it.value);
                self.value(&it.value);
                match it.target.as_name_expr() {
                    Some(name) if self.frame.globals.iter().any(|it| it == name.id.as_str()) => {
                        self.assign(&it.target, NOTHING, false, end)
                    }
                    _ => self.visit_expr(&it.target),
                }
            }
            Stmt::AnnAssign(it) => {
                let annotated = self.annotated(&it.annotation);
                it.value.iter().for_each(|value| self.exports(&it.target, value));
                self.is_type = last_word(&it.annotation) == "TypeAlias";
                let assigned = it.value.as_deref().map(|value| self.value(value));
                let value = assigned.filter(|_| std::mem::take(&mut self.is_type));
                self.is_type = false;
                self.assign(&it.target, value.unwrap_or(annotated), true, end);
            }
            Stmt::TypeAlias(it) => {
                let outer = self.out.scope;
                self.type_parameters(it.type_params.as_deref());
                self.is_type = true;
                let value = self.value(&it.value);
                (self.is_type, self.out.scope) = (false, outer);
                self.bind(span(&*it.name), self.out.binding(BindingKind::Item, value), end);
            }
            Stmt::For(it) => {
                let source = self.value(&it.iter);
                let item = self.out.wrap(Term::Item, source);
                self.assign(&it.target, item, false, span(&*it.iter).end);
                self.visit_body(&it.body);
                self.visit_body(&it.orelse);
            }
            Stmt::With(it) => {
                for item in &it.items {
                    let manager = self.value(&item.context_expr);
                    let Some(target) = &item.optional_vars else { continue };
                    let method = if it.is_async { "__aenter__" } else { "__enter__" };
                    let method = self.out.implied_member(manager, method, Space::ANY);
                    let entered = self.out.term(Term::Call(method));
                    self.assign(target, entered, false, span(item).end);
                }
                self.visit_body(&it.body);
            }
            Stmt::Return(it) => {
                let value = it.value.as_deref().map_or(NOTHING, |value| self.value(value));
                self.frame.results.push(value);
            }
            Stmt::Global(it) => {
                let inner = std::mem::replace(&mut self.out.scope, ScopeId::FILE);
                let outer: Vec<TermId> =
                    it.names.iter().map(|name| self.out.name(span(name), Space::ANY)).collect();
                self.out.scope = inner;
                for (name, global) in it.names.iter().zip(outer).filter(|_| inner != ScopeId::FILE)
                {
                    self.out.imply(name.as_str(), self.out.binding(BindingKind::Import, global));
                    self.frame.globals.push(name.to_string());
                }
            }
            Stmt::Nonlocal(it) => {
                for name in &it.names {
                    self.out.name(span(name), Space::ANY);
                    self.frame.nonlocals.push(name.to_string());
                }
            }
            _ => walk_stmt(self, statement),
        }
        self.frame.depth -= 1;
    }

    fn visit_except_handler(&mut self, handler: &ExceptHandler) {
        let ExceptHandler::ExceptHandler(it) = handler;
        let Some((name, caught)) = it.name.as_ref().zip(it.type_.as_deref()) else {
            return walk_except_handler(self, handler);
        };
        let caught = self.value(caught);
        let value = self.out.wrap(Term::Instance, caught);
        self.bind(span(name), self.out.binding(BindingKind::Variable, value), span(name).end);
        self.visit_body(&it.body);
    }

    fn visit_pattern(&mut self, pattern: &Pattern) {
        let captured = match pattern {
            Pattern::MatchAs(it) => it.name.as_ref(),
            Pattern::MatchStar(it) => it.name.as_ref(),
            Pattern::MatchMapping(it) => it.rest.as_ref(),
            Pattern::MatchClass(it) => {
                let class = self.value(&it.cls);
                for keyword in &it.arguments.keywords {
                    self.out.member(class, span(&keyword.attr), Space::ANY);
                }
                return self.visit_pattern_arguments(&it.arguments);
            }
            _ => None,
        };
        captured.into_iter().for_each(|name| self.bind_unknown(span(name)));
        walk_pattern(self, pattern);
    }
}
