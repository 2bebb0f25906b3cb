//! Rust's expressions, types and patterns.

use ra_ap_parser::SyntaxKind::*;

use super::RustCollector;
use super::tree::RustNode;
use crate::bindings::{BindingKind, ScopeKind, Separator, Space, Term, TermId};
use crate::collectors::builder::{New, UNKNOWN};

impl RustCollector<'_> {
    pub(super) fn value(&mut self, node: &RustNode) -> TermId {
        match node.kind {
            PATH_TYPE => self.path_in(node, Space::TYPE),
            PATH_EXPR | PATH_PAT => self.path_in(node, Space::VALUE),
            REF_TYPE | PAREN_TYPE | FOR_TYPE | PAREN_EXPR | REF_EXPR | CAST_EXPR => {
                let last = node.children.iter().fold(UNKNOWN, |_, child| self.value(child));
                if node.kind == CAST_EXPR { self.out.wrap(Term::Instance, last) } else { last }
            }
            DYN_TRAIT_TYPE | IMPL_TRAIT_TYPE => {
                let bounds = self.bounds(node);
                self.out.intersection(ScopeKind::Trait, bounds)
            }
            SLICE_TYPE | ARRAY_TYPE | TUPLE_TYPE => {
                let parts = node.children.iter().map(|part| self.value(part)).collect();
                self.out.builtin(if node.kind == TUPLE_TYPE { "tuple" } else { "slice" }, parts)
            }
            METHOD_CALL_EXPR | FIELD_EXPR => {
                let of = self.optional(node.first());
                self.visit_all(
                    node.children
                        .iter()
                        .filter(|it| matches!(it.kind, ARG_LIST | GENERIC_ARG_LIST)),
                );
                let Some(name) = node.name() else { return UNKNOWN };
                if node.kind == FIELD_EXPR {
                    return self.out.member(of, name, Space::FIELD);
                }
                // Only a path reaches into a module, and a value's type is all that counts here.
                let of = self.out.term(Term::Instance(of));
                let method = self.out.member(of, name, Space::VALUE);
                self.out.term(Term::Call(method))
            }
            CALL_EXPR | TRY_EXPR | AWAIT_EXPR => {
                let inner = self.optional(node.first());
                self.optional(node.child(ARG_LIST));
                self.out.wrap(if node.kind == CALL_EXPR { Term::Call } else { Term::Unwrap }, inner)
            }
            INDEX_EXPR => {
                let (of, index) = (self.optional(node.first()), node.after(L_BRACK));
                self.optional(index);
                // An index that is no literal may be a range, which gives a slice.
                let element = self.out.term(Term::Apply(of, Vec::new()));
                if index.is_some_and(|it| it.kind == RANGE_EXPR) {
                    of
                } else {
                    self.out.term(Term::Guess(element))
                }
            }
            // `*` may go through `Deref` to another type.
            PREFIX_EXPR if node.has(STAR) => {
                let pointer = self.optional(node.first());
                self.out.wrap(Term::Guess, pointer)
            }
            RECORD_EXPR => self.record(node),
            LITERAL if node.has(STRING) => self.out.literal("str"),
            MACRO_EXPR | MACRO_TYPE | MACRO_PAT => self.optional(node.first()),
            MACRO_CALL => self.macro_call(node),
            _ => {
                self.statement(node);
                UNKNOWN
            }
        }
    }

    pub(super) fn path_in(&mut self, node: &RustNode, space: Space) -> TermId {
        node.child(PATH).map_or(UNKNOWN, |path| self.path(path, None, space))
    }

    fn statement(&mut self, node: &RustNode) {
        let outer = self.out.scope;
        match node.kind {
            FN | STRUCT | UNION | ENUM | TRAIT | TYPE_ALIAS | CONST | STATIC | MODULE
            | MACRO_RULES | MACRO_DEF => self.item(node, outer),
            IMPL => self.implementation(node),
            USE_TREE => self.use_tree(node, None),
            EXTERN_CRATE => self.extern_crate(node),
            LIFETIME => self.out.unrelated(node.span.start + 1..node.span.end),
            LET_STMT | LET_EXPR => {
                let assigned = self.optional(node.after(EQ));
                let value = if node.has(COLON) { self.typed(node.after(COLON)) } else { assigned };
                self.optional(node.child(LET_ELSE));
                node.first().into_iter().for_each(|it| self.pattern(it, value, node.span.end));
            }
            STMT_LIST | WHILE_EXPR | IF_EXPR => {
                let otherwise = node.after(ELSE_KW).map(|it| it.span.start);
                self.out.enter(ScopeKind::Block);
                for child in &node.children {
                    if Some(child.span.start) == otherwise {
                        self.out.scope = outer;
                    }
                    self.value(child);
                }
            }
            FOR_EXPR => {
                let source = self.optional(node.after(IN_KW));
                let item = self.out.wrap(Term::Item, source);
                self.out.enter(ScopeKind::Block);
                node.first().into_iter().for_each(|it| self.pattern(it, item, it.span.end));
                self.optional(node.children.last());
            }
            MATCH_EXPR => {
                let matched = self.optional(node.first());
                for arm in node.list(MATCH_ARM_LIST) {
                    self.out.enter(ScopeKind::Block);
                    arm.first().into_iter().for_each(|it| self.pattern(it, matched, it.span.end));
                    self.visit_all(arm.child(MATCH_GUARD).into_iter().chain(arm.after(FAT_ARROW)));
                    self.out.scope = outer;
                }
            }
            CLOSURE_EXPR | FN_PTR_TYPE => {
                self.out.enter(ScopeKind::Block);
                self.parameters(node);
                self.visit_all(node.children.iter().filter(|it| it.kind != PARAM_LIST));
            }
            ATTR => {}
            _ => self.visit_all(&node.children),
        }
        self.out.scope = outer;
    }

    fn record(&mut self, node: &RustNode) -> TermId {
        let named = self.path_in(node, Space::TYPE);
        let value = self.out.term(Term::Instance(named));
        for field in node.list(RECORD_EXPR_FIELD_LIST) {
            if field.kind != RECORD_EXPR_FIELD {
                self.value(field);
                continue;
            }
            let Some(key) = field.first() else { continue };
            self.out.member(value, key.span.clone(), Space::FIELD);
            self.optional(field.after(COLON).or(Some(key)));
            self.out.pair(Separator::Colon);
        }
        value
    }

    /// Binds the names in a pattern that matches `value`. They are seen from `end` on.
    pub(super) fn pattern(&mut self, node: &RustNode, value: TermId, end: usize) {
        match node.kind {
            IDENT_PAT => {
                let Some(name) = node.child(NAME) else { return };
                // By convention, a capital means a constant or a variant.
                if self.text(name).starts_with(char::is_uppercase) {
                    self.out.name(name.span.clone(), Space::VALUE);
                } else {
                    let new = self.out.binding(BindingKind::Variable, value);
                    self.out.declare(
                        name.span.clone(),
                        New { space: Space::VALUE, visible_from: end, ..new },
                    );
                }
                node.after(AT).into_iter().for_each(|inner| self.pattern(inner, value, end));
            }
            TUPLE_PAT | TUPLE_STRUCT_PAT => {
                let (path, named) =
                    (node.child(PATH).map(|it| self.text(it)), self.path_in(node, Space::VALUE));
                for (index, inner) in node.children.iter().filter(|it| it.kind != PATH).enumerate()
                {
                    let part = match path {
                        _ if node.child(REST_PAT).is_some() => UNKNOWN,
                        Some("Some" | "Ok") => self.out.wrap(Term::Unwrap, value),
                        Some(_) => self.out.implied_member(named, &index.to_string(), Space::FIELD),
                        None => self.out.term(Term::Nth(value, index as u32)),
                    };
                    self.pattern(inner, part, end);
                }
            }
            RECORD_PAT => {
                let named = self.path_in(node, Space::TYPE);
                for field in node.list(RECORD_PAT_FIELD_LIST) {
                    let Some(inner) = field.after(COLON).or(field.first()) else { continue };
                    let key = field.name().or(inner.name());
                    let part = key.map_or(UNKNOWN, |key| self.out.member(named, key, Space::FIELD));
                    self.pattern(inner, part, end);
                    self.out.pair(Separator::Colon);
                }
            }
            REF_PAT | PAREN_PAT | OR_PAT => {
                node.children.iter().for_each(|it| self.pattern(it, value, end))
            }
            SLICE_PAT | BOX_PAT | RANGE_PAT | DEREF_PAT => {
                node.children.iter().for_each(|it| self.pattern(it, UNKNOWN, end))
            }
            _ => self.visit_all([node]),
        }
    }
}
