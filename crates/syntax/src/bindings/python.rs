//! The bindings of Python.

use std::ops::Range;

use ruff_python_ast::visitor::{Visitor, walk_except_handler, walk_expr, walk_pattern, walk_stmt};
use ruff_python_ast::{
    Comprehension, ExceptHandler, Expr, ExprCall, ExprStringLiteral, Operator, Parameters, Pattern,
    PySourceType, Stmt, StmtClassDef, StmtFunctionDef, StmtImport, StmtImportFrom, TypeParams,
};
use ruff_python_parser::parse_unchecked_source;
use ruff_python_parser::typing::parse_type_annotation;
use ruff_text_size::Ranged;

use super::builder::{Builder, NEVER, NOTHING, New, UNKNOWN};
use super::{BindingKind, Bindings, ScopeId, ScopeKind, Separator, Space, Term, TermId};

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

pub fn collect(out: Builder<'_>) -> Bindings {
    let module = parse_unchecked_source(out.text, PySourceType::Python);
    let mut collector = Collector { out, frame: Frame::default(), class: None, is_type: false };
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

struct Collector<'a> {
    out: Builder<'a>,
    frame: Frame,
    /// The nearest class around.
    class: Option<ScopeId>,
    /// Whether a string here spells a type.
    is_type: bool,
}

/// The body of a module, a class or a function.
#[derive(Default)]
struct Frame {
    /// Where it binds names, also from within a comprehension.
    scope: ScopeId,
    globals: Vec<String>,
    nonlocals: Vec<String>,
    results: Vec<TermId>,
}

impl Collector<'_> {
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

    /// A value of the type that the annotation names.
    fn annotated(&mut self, annotation: &Expr) -> TermId {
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

    fn value(&mut self, expression: &Expr) -> TermId {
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
                _ => drop(self.plain_value(argument)),
            }
        }
        for keyword in &call.arguments.keywords {
            keyword.arg.iter().for_each(|name| self.out.key(callee, span(name)));
            match (last_word(&call.func), keyword.arg.as_ref().map(|name| name.as_str())) {
                ("TypeVar", Some("bound")) => self.annotated(&keyword.value),
                _ => self.plain_value(&keyword.value),
            };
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

    /// Each one's name, and its value if that is known. `owner` is the class of a method.
    fn parameters(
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

    fn declare_parameters(&mut self, parameters: Vec<(Range<usize>, TermId)>) {
        for (name, value) in parameters {
            let new = self.out.binding(BindingKind::Parameter, value);
            self.out.declare(name, New { is_typed: value != UNKNOWN, ..new });
        }
    }

    /// Gives them a scope, which the caller leaves.
    fn type_parameters(&mut self, all: Option<&TypeParams>) {
        let Some(all) = all else { return };
        self.out.enter(ScopeKind::Block);
        for one in &all.type_params {
            self.out.declare(span(one.name()), self.out.binding(BindingKind::Parameter, UNKNOWN));
        }
        self.visit_type_params(all);
    }

    /// Gives what it returns.
    fn body(&mut self, statements: &[Stmt]) -> Vec<TermId> {
        let inner = Frame { scope: self.out.scope, ..Frame::default() };
        let outer = std::mem::replace(&mut self.frame, inner);
        self.visit_body(statements);
        std::mem::replace(&mut self.frame, outer).results
    }

    fn function(&mut self, function: &StmtFunctionDef) {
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

    fn class(&mut self, class: &StmtClassDef) {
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

    /// The parts of `a.b.c` name modules, and no declarations.
    fn module_path(&mut self, path: Range<usize>) {
        let mut start = path.start;
        for part in self.out.text[path].split('.') {
            self.out.unrelated(start..start + part.len());
            start += part.len() + 1;
        }
    }

    fn import(&mut self, import: &StmtImport) {
        for alias in &import.names {
            let (path, whole) = (span(&alias.name), alias.name.as_str());
            self.module_path(path);
            let top = whole.split('.').next().unwrap_or(whole);
            let module = self.out.module(if alias.asname.is_some() { whole } else { top });
            let new = self.out.binding(BindingKind::Import, module);
            match &alias.asname {
                Some(name) => self.bind(span(name), new, span(import).end),
                None => self.out.imply(top, new),
            }
        }
    }

    fn import_from(&mut self, import: &StmtImportFrom) {
        import.module.iter().for_each(|path| self.module_path(span(path)));
        let path = import.module.as_ref().map_or("", |path| path.as_str());
        let module = self.out.module(&(".".repeat(import.level as usize) + path));
        for alias in &import.names {
            if alias.name.as_str() == "*" {
                self.out.scope_mut(ScopeId::FILE).globs.push(module);
                continue;
            }
            let imported = self.out.member(module, span(&alias.name), Space::ANY);
            let name = span(alias.asname.as_ref().unwrap_or(&alias.name));
            self.bind(name, self.out.binding(BindingKind::Import, imported), span(import).end);
            self.out.pair(Separator::As);
        }
    }

    /// The strings in `__all__` are uses of the module's names.
    fn exports(&mut self, target: &Expr, list: &Expr) {
        let names = match list {
            Expr::List(it) => &it.elts,
            Expr::Tuple(it) => &it.elts,
            _ => return,
        };
        for name in names.iter().filter(|_| last_word(target) == "__all__") {
            let quoted = span(name);
            if name.as_string_literal_expr().is_some_and(|it| it.value.len() + 2 == quoted.len()) {
                self.out.name(quoted.start + 1..quoted.end - 1, Space::ANY);
            }
        }
    }
}

impl Visitor<'_> for Collector<'_> {
    fn visit_expr(&mut self, expression: &Expr) {
        self.value(expression);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        let end = span(statement).end;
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
