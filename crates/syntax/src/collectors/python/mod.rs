//! The bindings of Python: its scopes and assignments here, and each kind of syntax below.

mod definitions;
mod expressions;
mod imports;
mod statements;

use std::ops::Range;

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Expr, PySourceType};
use ruff_python_parser::parse_unchecked_source;
use ruff_text_size::Ranged;

use super::builder::{Builder, NEVER, New, UNKNOWN};
use crate::bindings::{BindingKind, Bindings, ScopeId, ScopeKind, Term, TermId};

pub fn collect(out: Builder<'_>) -> Bindings {
    let module = parse_unchecked_source(out.text, PySourceType::Python);
    let mut collector =
        PythonCollector { out, frame: PythonFrame::default(), class: None, is_type: false };
    collector.visit_body(module.suite());
    collector.out.finish(!module.errors().is_empty())
}

fn span(node: impl Ranged) -> Range<usize> {
    node.range().into()
}

/// `c` for `a.b.c`, `a.b.c()` and `a.b.c[d]`.
fn last_word(expression: &Expr) -> &str {
    match expression {
        Expr::Name(it) => it.id.as_str(),
        Expr::Attribute(it) => it.attr.as_str(),
        Expr::Call(it) => last_word(&it.func),
        Expr::Subscript(it) => last_word(&it.value),
        _ => "",
    }
}

struct PythonCollector<'a> {
    out: Builder<'a>,
    frame: PythonFrame,
    /// The nearest class around.
    class: Option<ScopeId>,
    /// Whether a string here spells a type.
    is_type: bool,
}

/// The body of a module, a class or a function.
#[derive(Default)]
struct PythonFrame {
    /// Where it binds names, also from within a comprehension.
    scope: ScopeId,
    globals: Vec<String>,
    nonlocals: Vec<String>,
    results: Vec<TermId>,
    /// How many statements are around what is being read, itself included.
    depth: usize,
}

impl PythonCollector<'_> {
    fn is_in_class(&self) -> bool {
        self.out.found[self.out.scope].kind.has_members()
    }

    /// Enters a scope, which does not see the names of the classes around it.
    fn enter(&mut self, kind: ScopeKind) -> ScopeId {
        let found = &self.out.found;
        let parent = std::iter::successors(Some(self.out.scope), |scope| found[*scope].parent)
            .find(|scope| !found[*scope].kind.has_members());
        let inner = self.out.add_scope(kind, parent);
        std::mem::replace(&mut self.out.scope, inner)
    }

    /// Binds a name by a statement that ends at `end`.
    fn bind(&mut self, name: Range<usize>, mut new: New, end: usize) {
        let is_listed =
            |names: &[String]| names.iter().any(|it| *it == self.out.text[name.clone()]);
        if new.scope == self.frame.scope && is_listed(&self.frame.nonlocals) {
            let value = if new.kind == BindingKind::Variable { new.value } else { UNKNOWN };
            return self.out.assign(name, value);
        }
        if new.scope == self.frame.scope && is_listed(&self.frame.globals) {
            new.scope = ScopeId::FILE;
        }
        // Until a class has bound a name, its body sees the module's.
        if self.out.found[new.scope].kind.has_members() {
            new.visible_from = end;
            new.is_optional = self.frame.depth > 1;
            if new.kind == BindingKind::Variable && !new.is_typed {
                new.value = self.out.wrap(Term::Guess, new.value);
            }
        }
        self.out.declare(name, new);
    }

    fn bind_unknown(&mut self, name: Range<usize>) {
        self.bind(name.clone(), self.out.binding(BindingKind::Variable, UNKNOWN), name.end);
    }

    fn assign(&mut self, target: &Expr, value: TermId, is_typed: bool, end: usize) {
        let new = New { is_typed, ..self.out.binding(BindingKind::Variable, value) };
        match target {
            Expr::Name(_) => self.bind(span(target), new, end),
            Expr::Attribute(it)
                if let Some(scope) = self.class
                    && it.value.as_name_expr().is_some_and(|name| name.id.as_str() == "self") =>
            {
                self.value(&it.value);
                let value = if is_typed { value } else { self.out.wrap(Term::Guess, value) };
                self.out.declare(span(&it.attr), New { scope, value, visible_from: NEVER, ..new });
            }
            Expr::Attribute(_) => {
                let place = self.value(target);
                self.out.store(place, value);
            }
            Expr::Tuple(it) => self.unpack(&it.elts, value, end),
            Expr::List(it) => self.unpack(&it.elts, value, end),
            Expr::Starred(it) => self.assign(&it.value, UNKNOWN, false, end),
            _ => self.visit_expr(target),
        }
    }

    fn unpack(&mut self, targets: &[Expr], value: TermId, end: usize) {
        let whole = if targets.iter().any(Expr::is_starred_expr) { UNKNOWN } else { value };
        for (index, target) in targets.iter().enumerate() {
            let part = self.out.term(Term::Nth(whole, index as u32));
            self.assign(target, part, false, end);
        }
    }
}
