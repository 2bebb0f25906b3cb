//! Python's expressions and annotations.

use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Comprehension, Expr, ExprCall, ExprStringLiteral, Operator};
use ruff_python_parser::typing::parse_type_annotation;

use super::{PythonCollector, last_word, span};
use crate::bindings::{BindingKind, ScopeKind, Space, Term, TermId};
use crate::collectors::builder::{NOTHING, New, UNKNOWN};

impl PythonCollector<'_> {
    /// A value of the type that the annotation names.
    pub(super) fn annotated(&mut self, annotation: &Expr) -> TermId {
        let outer = std::mem::replace(&mut self.is_type, true);
        let named = self.value(annotation);
        self.is_type = outer;
        self.out.wrap(Term::Instance, named)
    }

    fn plain_value(&mut self, expression: &Expr) -> TermId {
        let outer = std::mem::replace(&mut self.is_type, false);
        let value = self.value(expression);
        self.is_type = outer;
        value
    }

    pub(super) fn value(&mut self, expression: &Expr) -> TermId {
        match expression {
            Expr::Name(_) => self.out.name(span(expression), Space::ANY),
            Expr::Attribute(it) => {
                let of = self.value(&it.value);
                self.out.member(of, span(&it.attr), Space::ANY)
            }
            Expr::Call(it) => self.call(it),
            Expr::Subscript(it) => {
                let (of, generic) = (self.value(&it.value), last_word(&it.value));
                let parts = it
                    .slice
                    .as_tuple_expr()
                    .map_or(std::slice::from_ref(&*it.slice), |it| &it.elts);
                let argument = |(index, part): (usize, &Expr)| match (generic, index) {
                    ("Literal", _) | ("Annotated", 1..) => self.plain_value(part),
                    _ => self.value(part),
                };
                let arguments = parts.iter().enumerate().map(argument).collect();
                if it.slice.is_slice_expr() {
                    UNKNOWN
                } else {
                    self.out.term(Term::Apply(of, arguments))
                }
            }
            Expr::BinOp(it) if self.is_type && it.op == Operator::BitOr => {
                let both = vec![self.value(&it.left), self.value(&it.right)];
                self.out.either(both)
            }
            Expr::BoolOp(it) => {
                let all = it.values.iter().map(|value| self.value(value)).collect();
                self.out.either(all)
            }
            Expr::If(it) => {
                self.value(&it.test);
                let both = vec![self.value(&it.body), self.value(&it.orelse)];
                self.out.either(both)
            }
            Expr::Await(it) => {
                let awaited = self.value(&it.value);
                self.out.wrap(Term::Unwrap, awaited)
            }
            Expr::Named(it) => {
                let value = self.value(&it.value);
                let new = self.out.binding(BindingKind::Variable, value);
                self.bind(span(&*it.target), New { scope: self.frame.scope, ..new }, span(it).end);
                value
            }
            Expr::Lambda(it) => {
                let parameters = it.parameters.as_deref().map(|all| self.parameters(all, None));
                let outer = self.enter(ScopeKind::Block);
                self.declare_parameters(parameters.unwrap_or_default());
                self.value(&it.body);
                self.out.scope = outer;
                UNKNOWN
            }
            Expr::ListComp(it) => self.comprehension(&it.generators, [Some(&it.elt), None], "list"),
            Expr::SetComp(it) => self.comprehension(&it.generators, [Some(&it.elt), None], "set"),
            Expr::Generator(it) => {
                self.comprehension(&it.generators, [Some(&it.elt), None], "Iterator")
            }
            Expr::DictComp(it) => {
                self.comprehension(&it.generators, [it.key.as_deref(), Some(&it.value)], "dict")
            }
            Expr::StringLiteral(it) if self.is_type => self.quoted_type(it),
            Expr::NoneLiteral(_) => NOTHING,
            _ => {
                walk_expr(self, expression);
                match expression {
                    Expr::StringLiteral(_) | Expr::FString(_) => self.out.literal("str"),
                    Expr::BytesLiteral(_) => self.out.literal("bytes"),
                    Expr::List(_) => self.out.literal("list"),
                    Expr::Dict(_) => self.out.literal("dict"),
                    Expr::Set(_) => self.out.literal("set"),
                    Expr::Yield(_) | Expr::YieldFrom(_) => {
                        self.frame.results.push(UNKNOWN);
                        UNKNOWN
                    }
                    _ => UNKNOWN,
                }
            }
        }
    }

    fn quoted_type(&mut self, string: &ExprStringLiteral) -> TermId {
        // With escapes or in several parts, its names have no places of their own.
        match parse_type_annotation(string, self.out.text) {
            Ok(parsed) if parsed.kind().is_simple() => self.value(parsed.expression()),
            _ => UNKNOWN,
        }
    }

    fn call(&mut self, call: &ExprCall) -> TermId {
        let callee = self.value(&call.func);
        let mut result = self.out.wrap(Term::Call, callee);
        for (index, argument) in call.arguments.args.iter().enumerate() {
            match (last_word(&call.func), index, call.arguments.args.len()) {
                ("cast", 0, 2)
                    if argument.is_string_literal_expr() || !last_word(argument).is_empty() =>
                {
                    let cast = self.annotated(argument);
                    result = self.out.wrap(Term::Guess, cast);
                }
                ("asdict" | "vars", 0, _) => {
                    let source = self.plain_value(argument);
                    self.out.spread(source);
                }
                _ => {
                    let value = self.plain_value(argument);
                    self.out.pass(callee, None, index, value);
                }
            }
        }
        for keyword in &call.arguments.keywords {
            keyword.arg.iter().for_each(|name| self.out.key(callee, span(name)));
            let name = keyword.arg.as_ref().map(|name| name.as_str());
            let value = match (last_word(&call.func), name) {
                ("TypeVar", Some("bound")) => self.annotated(&keyword.value),
                _ => self.plain_value(&keyword.value),
            };
            let found = &self.out.found;
            let called = if let Term::Call(inner) = found[value] { inner } else { value };
            match (name, &found[called]) {
                (Some(_), _) => self.out.pass(callee, name, 0, value),
                // As in `**a.__dict__` and `**a._asdict()`.
                (None, &Term::Member { of, word, .. })
                    if found[word].contains("dict") || found[word].contains("dump") =>
                {
                    self.out.spread(of)
                }
                (None, _) => {}
            }
        }
        match (&*call.func, self.class) {
            (Expr::Name(name), Some(class)) if name.id.as_str() == "super" => {
                self.out.term(Term::Bases(class))
            }
            _ => result,
        }
    }

    fn comprehension(
        &mut self,
        loops: &[Comprehension],
        results: [Option<&Expr>; 2],
        kind: &str,
    ) -> TermId {
        let outer = self.out.scope;
        for (index, one) in loops.iter().enumerate() {
            let source = self.value(&one.iter);
            if index == 0 {
                self.enter(ScopeKind::Block);
            }
            let item = self.out.wrap(Term::Item, source);
            self.assign(&one.target, item, false, 0);
            one.ifs.iter().for_each(|test| self.visit_expr(test));
        }
        results.into_iter().flatten().for_each(|result| self.visit_expr(result));
        self.out.scope = outer;
        self.out.literal(kind)
    }
}
