//! A module's variables, and a class's fields: what its body assigns or annotates, and what
//! `__init__` assigns to `self`.

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Expr, Stmt, StmtClassDef};
use rustc_hash::FxHashSet;

use super::span;
use crate::facts::SymbolKind;
use crate::parsed::ParsedDeclaration;

/// Only the first statement that gives a field a value declares it.
pub fn of(class: &StmtClassDef) -> Vec<ParsedDeclaration> {
    let is_enum = class.bases().iter().any(|base| {
        let attribute = base.as_attribute_expr().map(|it| it.attr.as_str());
        let name = base.as_name_expr().map(|it| it.id.as_str()).or(attribute);
        name.is_some_and(|name| name.ends_with("Enum") || name.ends_with("Flag"))
    });
    let kind = if is_enum { SymbolKind::Variant } else { SymbolKind::Field };
    let mut fields = Fields { kind, is_in_init: false, seen: FxHashSet::default(), found: vec![] };
    fields.visit_body(&class.body);
    (fields.kind, fields.is_in_init) = (SymbolKind::Field, true);
    let methods = class.body.iter().filter_map(Stmt::as_function_def_stmt);
    methods.filter(|it| it.name.as_str() == "__init__").for_each(|it| fields.visit_body(&it.body));
    fields.found
}

/// Those whose names are not `listed` in the outline already.
pub fn of_module<'a>(body: &'a [Stmt], listed: FxHashSet<&'a str>) -> Vec<ParsedDeclaration> {
    let mut fields =
        Fields { kind: SymbolKind::Var, is_in_init: false, seen: listed, found: vec![] };
    fields.visit_body(body);
    fields.found.into_iter().map(ParsedDeclaration::unlisted).collect()
}

struct Fields<'a> {
    kind: SymbolKind,
    is_in_init: bool,
    seen: FxHashSet<&'a str>,
    found: Vec<ParsedDeclaration>,
}

impl<'a> StatementVisitor<'a> for Fields<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let targets = match statement {
            Stmt::Assign(it) => &it.targets[..],
            Stmt::AnnAssign(it) => std::slice::from_ref(&*it.target),
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => return,
            _ => return walk_stmt(self, statement),
        };
        let targets = targets.iter().flat_map(unpacked);
        let is_self = |owner: &Expr| owner.as_name_expr().is_some_and(|it| it.id == "self");
        let names: Vec<_> = targets
            .filter_map(|target| match target {
                Expr::Name(it) if !self.is_in_init => Some((it.id.as_str(), span(it))),
                Expr::Attribute(it) if self.is_in_init && is_self(&it.value) => {
                    Some((it.attr.as_str(), span(&it.attr)))
                }
                _ => None,
            })
            .collect();
        let spans: Vec<_> = names.iter().map(|(_, name)| name.clone()).collect();
        for (_, name) in names.into_iter().filter(|(name, _)| self.seen.insert(name)) {
            self.found
                .push(ParsedDeclaration::new(self.kind, span(statement), name).beside(&spans));
        }
    }
}

/// The single targets in one such as `a, (b, *c)`.
fn unpacked(target: &Expr) -> Vec<&Expr> {
    match target {
        Expr::Tuple(it) => it.elts.iter().flat_map(unpacked).collect(),
        Expr::List(it) => it.elts.iter().flat_map(unpacked).collect(),
        Expr::Starred(it) => unpacked(&it.value),
        one => vec![one],
    }
}
