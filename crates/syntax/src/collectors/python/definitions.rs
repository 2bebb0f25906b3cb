//! Python's functions and classes.

use std::ops::Range;

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Parameters, Stmt, StmtClassDef, StmtFunctionDef, TypeParams};

use super::{PythonCollector, PythonFrame, last_word, span};
use crate::bindings::{BindingKind, ScopeId, ScopeKind, Term, TermId};
use crate::collectors::builder::{NOTHING, New, UNKNOWN};

/// Any other decorator may turn a function into something else.
const PLAIN_DECORATORS: [&str; 8] = [
    "abstractmethod",
    "cache",
    "classmethod",
    "final",
    "lru_cache",
    "overload",
    "override",
    "staticmethod",
];

impl PythonCollector<'_> {
    /// Each one's name, and its value if that is known. `owner` is the class of a method.
    pub(super) fn parameters(
        &mut self,
        all: &Parameters,
        owner: Option<ScopeId>,
    ) -> Vec<(Range<usize>, TermId)> {
        let mut found = Vec::new();
        for one in all {
            one.default().into_iter().for_each(|default| self.visit_expr(default));
            let annotated = one.annotation().map(|annotation| self.annotated(annotation));
            let class = owner.filter(|_| found.is_empty()).map(|it| self.out.term(Term::Body(it)));
            let value = match (annotated, class, one.name().as_str()) {
                _ if one.is_variadic() => UNKNOWN,
                (Some(annotated), ..) => annotated,
                (None, Some(class), "self") => self.out.term(Term::Instance(class)),
                (None, Some(class), "cls") => class,
                _ => UNKNOWN,
            };
            found.push((span(one.name()), value));
        }
        found
    }

    pub(super) fn declare_parameters(&mut self, parameters: Vec<(Range<usize>, TermId)>) {
        for (name, value) in parameters {
            let new = self.out.binding(BindingKind::Parameter, value);
            self.out.declare(name, New { is_typed: value != UNKNOWN, ..new });
        }
    }

    /// Gives them a scope, which the caller leaves.
    pub(super) fn type_parameters(&mut self, all: Option<&TypeParams>) {
        let Some(all) = all else { return };
        self.out.enter(ScopeKind::Block);
        for one in &all.type_params {
            self.out.declare(span(one.name()), self.out.binding(BindingKind::Parameter, UNKNOWN));
        }
        self.visit_type_params(all);
    }

    /// Gives what it returns.
    fn body(&mut self, statements: &[Stmt]) -> Vec<TermId> {
        let inner = PythonFrame { scope: self.out.scope, ..PythonFrame::default() };
        let outer = std::mem::replace(&mut self.frame, inner);
        self.visit_body(statements);
        std::mem::replace(&mut self.frame, outer).results
    }

    pub(super) fn function(&mut self, function: &StmtFunctionDef) {
        let (outer, owner) = (self.out.scope, self.is_in_class().then_some(self.out.scope));
        function.decorator_list.iter().for_each(|it| self.visit_expr(&it.expression));
        self.type_parameters(function.type_params.as_deref());
        let parameters = self.parameters(&function.parameters, owner);
        let annotated =
            function.returns.as_deref().map(|returns| match (last_word(returns), owner) {
                ("Self", Some(class)) => {
                    self.annotated(returns);
                    let class = self.out.term(Term::Body(class));
                    self.out.term(Term::Instance(class))
                }
                _ => self.annotated(returns),
            });
        // A generic method's own scope sees the class, and its body must not.
        self.out.scope = outer;
        self.enter(ScopeKind::Block);
        let body = self.out.scope;
        for one in function.type_params.iter().flat_map(|all| &all.type_params) {
            self.out.imply(one.name().as_str(), self.out.binding(BindingKind::Parameter, UNKNOWN));
        }
        self.declare_parameters(parameters);
        let results = self.body(&function.body);
        self.out.scope = outer;

        let returned = self.out.either(results);
        let result = annotated.unwrap_or_else(|| self.out.wrap(Term::Guess, returned));
        let decorators = function.decorator_list.iter().map(|it| last_word(&it.expression));
        let changing: Vec<&str> = decorators.filter(|it| !PLAIN_DECORATORS.contains(it)).collect();
        let (kind, value) = match changing[..] {
            [] => (BindingKind::Function { body, arity: (0, 0) }, result),
            ["property" | "cached_property"] => (BindingKind::Variable, result),
            ["setter" | "deleter"] => (BindingKind::Variable, NOTHING),
            _ => (BindingKind::Variable, UNKNOWN),
        };
        let new = New { is_typed: true, ..self.out.binding(kind, value) };
        self.bind(span(&function.name), new, span(function).end);
    }

    pub(super) fn class(&mut self, class: &StmtClassDef) {
        let outer = self.out.scope;
        class.decorator_list.iter().for_each(|it| self.visit_expr(&it.expression));
        self.type_parameters(class.type_params.as_deref());
        let bases = class.bases().iter().map(|base| self.value(base)).collect();
        class.keywords().iter().for_each(|keyword| self.visit_expr(&keyword.value));
        let is_protocol = class.bases().iter().any(|base| last_word(base) == "Protocol");
        self.enter(if is_protocol { ScopeKind::Interface } else { ScopeKind::Class });
        let (members, name) = (self.out.scope, self.out.word(class.name.as_str()));
        let scope = self.out.scope_mut(members);
        (scope.bases, scope.name) = (bases, Some(name));
        let around = self.class.replace(members);
        self.body(&class.body);
        (self.class, self.out.scope) = (around, outer);
        let body = self.out.term(Term::Body(members));
        self.bind(span(&class.name), self.out.binding(BindingKind::Item, body), span(class).end);
    }
}
