//! The bindings of Rust: its items here, their bodies in `expressions`, and macros in `macros`.

mod expressions;
mod macros;
mod tree;

use ra_ap_parser::SyntaxKind::*;
use ra_ap_parser::{Edition, TopEntryPoint};

use super::builder::{Builder, New, UNKNOWN};
use crate::bindings::{BindingKind, Bindings, ScopeId, ScopeKind, Separator, Space, Term, TermId};
use tree::RustNode;

pub fn collect(out: Builder<'_>) -> Bindings {
    let parse = |edition| tree::parse(out.text, 0, TopEntryPoint::SourceFile, edition);
    let (root, has_errors) = match parse(Edition::Edition2021) {
        (_, true) if let older @ (_, false) = parse(Edition::Edition2015) => older,
        parsed => parsed,
    };
    let mut collector = RustCollector { out, macro_depth: 0 };
    collector.visit_all(&root.children);
    collector.out.finish(has_errors)
}

struct RustCollector<'a> {
    out: Builder<'a>,
    macro_depth: usize,
}

impl<'a> RustCollector<'a> {
    fn text(&self, node: &RustNode) -> &'a str {
        self.out.text.get(node.span.clone()).unwrap_or_default()
    }

    fn visit_all<'n>(&mut self, nodes: impl IntoIterator<Item = &'n RustNode>) {
        nodes.into_iter().for_each(|node| _ = self.value(node));
    }

    fn optional(&mut self, node: Option<&RustNode>) -> TermId {
        node.map_or(UNKNOWN, |node| self.value(node))
    }

    /// A value of the type that the node names.
    fn typed(&mut self, node: Option<&RustNode>) -> TermId {
        let named = self.optional(node);
        self.out.wrap(Term::Instance, named)
    }

    /// Declares it in `scope`, which for a member is not where its body looks names up.
    fn item(&mut self, node: &RustNode, scope: ScopeId) {
        let outer = self.out.scope;
        let (kind, space, value) = match node.kind {
            FN => {
                self.enter_generics(node);
                let result = self.function(node);
                (
                    BindingKind::Function { body: self.out.scope, arity: (0, 0) },
                    Space::VALUE,
                    result,
                )
            }
            STRUCT | UNION | ENUM | TRAIT => {
                let is_value = node.kind == STRUCT && node.child(RECORD_FIELD_LIST).is_none();
                let space = if is_value { Space::TYPE | Space::VALUE } else { Space::TYPE };
                (BindingKind::Item, space, self.type_declaration(node))
            }
            TYPE_ALIAS => {
                self.enter_generics(node);
                self.optional(node.child(TYPE_BOUND_LIST));
                (BindingKind::Item, Space::TYPE, self.optional(node.after(EQ)))
            }
            CONST | STATIC => {
                self.out.enter(ScopeKind::Item);
                self.optional(node.after(EQ));
                (BindingKind::Variable, Space::VALUE, self.typed(node.after(COLON)))
            }
            MODULE => (BindingKind::Item, Space::TYPE, self.module(node)),
            MACRO_RULES | MACRO_DEF => {
                self.macro_bodies(node);
                (BindingKind::Item, Space::MACRO, UNKNOWN)
            }
            _ => return self.visit_all([node]),
        };
        self.out.scope = outer;
        if let Some(name) = node.name() {
            self.out.declare(name, New { scope, space, ..self.out.binding(kind, value) });
        }
    }

    fn module(&mut self, node: &RustNode) -> TermId {
        let Some(items) = node.child(ITEM_LIST) else {
            let is_elsewhere =
                node.all(ATTR).any(|attribute| self.text(attribute).contains("path"));
            let Some(name) = node.name().filter(|_| !is_elsewhere) else { return UNKNOWN };
            let word = self.out.word_at(name).0;
            return self.out.term(Term::Submodule(self.out.scope, word));
        };
        let body;
        (self.out.scope, body) = self.out.add_body(ScopeKind::Module, node.name());
        self.visit_all(&items.children);
        body
    }

    /// Enters the item's own scope. A type parameter has the members of its bounds.
    fn enter_generics(&mut self, node: &RustNode) {
        self.out.enter(ScopeKind::Item);
        let mut clauses = Vec::new();
        for clause in node.list(WHERE_CLAUSE) {
            let bounded =
                clause.children.iter().find(|it| !matches!(it.kind, FOR_BINDER | TYPE_BOUND_LIST));
            self.optional(bounded);
            clauses.push((bounded.map(|it| self.text(it)), self.bounds(clause)));
        }
        for parameter in node.list(GENERIC_PARAM_LIST) {
            let Some(name) = parameter.child(NAME) else { continue };
            let mut bounds = self.bounds(parameter);
            let own = clauses.iter().filter(|(bounded, _)| *bounded == Some(self.text(name)));
            bounds.extend(own.flat_map(|(_, bounds)| bounds));
            self.visit_all(parameter.children.iter().filter(|it| it.kind != TYPE_BOUND_LIST));
            // Seen from outside, the parameter is a type that may have a method of its own.
            let bound = self.out.intersection(ScopeKind::Trait, bounds);
            let value = self.out.wrap(Term::Guess, bound);
            let space = if parameter.kind == CONST_PARAM { Space::VALUE } else { Space::TYPE };
            let new = New { space, ..self.out.binding(BindingKind::Parameter, value) };
            self.out.declare(name.span.clone(), new);
        }
    }

    fn bounds(&mut self, node: &RustNode) -> Vec<TermId> {
        let types = node.list(TYPE_BOUND_LIST).iter().filter_map(|bound| bound.children.last());
        let (lifetimes, traits): (Vec<&RustNode>, _) = types.partition(|it| it.kind == LIFETIME);
        self.visit_all(lifetimes);
        traits.into_iter().map(|named| self.value(named)).collect()
    }

    fn imply_self_type(&mut self, value: TermId) {
        self.out.imply("Self", self.out.binding(BindingKind::Item, value));
    }

    /// Gives its result.
    fn function(&mut self, node: &RustNode) -> TermId {
        self.parameters(node);
        self.optional(node.child(BLOCK_EXPR));
        let result = self.optional(node.list(RET_TYPE).first());
        let result =
            if node.has(ASYNC_KW) { self.out.builtin("Future", vec![result]) } else { result };
        self.out.wrap(Term::Instance, result)
    }

    fn parameters(&mut self, node: &RustNode) {
        let end = node.child(PARAM_LIST).map_or(0, |list| list.span.end);
        for parameter in node.list(PARAM_LIST) {
            let mut value = self.typed(parameter.after(COLON));
            if parameter.kind == SELF_PARAM {
                if !parameter.has(COLON) {
                    let own = self.out.implied_name("Self", Space::TYPE);
                    value = self.out.term(Term::Instance(own));
                }
                let new =
                    New { space: Space::VALUE, ..self.out.binding(BindingKind::Parameter, value) };
                self.out.imply("self", new);
            } else if let Some(pattern) = parameter.first() {
                self.pattern(pattern, value, end);
            }
        }
    }

    fn type_declaration(&mut self, node: &RustNode) -> TermId {
        let kind = if node.kind == TRAIT { ScopeKind::Trait } else { ScopeKind::Class };
        let (members, body) = self.out.add_body(kind, node.name());
        self.enter_generics(node);
        self.imply_self_type(body);
        self.out.scope_mut(members).bases = self.bounds(node);
        self.fields(node, members);
        node.list(ASSOC_ITEM_LIST).iter().for_each(|item| self.item(item, members));
        for variant in node.list(VARIANT_LIST) {
            let (fields, value) = self.out.add_body(ScopeKind::Class, variant.name());
            self.out.scope_mut(fields).bases.push(body);
            self.fields(variant, fields);
            self.optional(variant.after(EQ));
            let new = New { scope: members, ..self.out.binding(BindingKind::Item, value) };
            variant.name().into_iter().for_each(|name| self.out.declare(name, new));
        }
        body
    }

    fn fields(&mut self, node: &RustNode, scope: ScopeId) {
        let all = node.list(RECORD_FIELD_LIST).iter().chain(node.list(TUPLE_FIELD_LIST));
        for (index, field) in all.enumerate() {
            let value = self.typed(field.after(COLON).or(field.first()));
            let new = New {
                scope,
                space: Space::FIELD,
                ..self.out.binding(BindingKind::Variable, value)
            };
            match field.name() {
                Some(name) => self.out.declare(name, new),
                None => self.out.imply(&index.to_string(), new),
            }
        }
    }

    fn implementation(&mut self, node: &RustNode) {
        let outer = self.out.scope;
        self.enter_generics(node);
        let is_type = |it: &&RustNode| {
            !matches!(
                it.kind,
                ATTR | VISIBILITY | GENERIC_PARAM_LIST | WHERE_CLAUSE | ASSOC_ITEM_LIST
            )
        };
        let mut types: Vec<TermId> =
            node.children.iter().filter(is_type).map(|it| self.value(it)).collect();
        let subject = types.pop().unwrap_or(UNKNOWN);
        self.imply_self_type(subject);
        let members = self.out.add_scope(ScopeKind::Extension(subject), None);
        self.out.scope_mut(members).bases = types;
        node.list(ASSOC_ITEM_LIST).iter().for_each(|item| self.item(item, members));
        self.out.scope = outer;
    }

    /// `prefix` is what the trees around it have named, with the last word of that.
    fn use_tree(&mut self, node: &RustNode, prefix: Option<(TermId, &str)>) {
        let (path, list) = (node.child(PATH), node.child(USE_TREE_LIST));
        let name = path.and_then(|path| path.child(PATH_SEGMENT)?.child(NAME_REF));
        let is_self = prefix.is_some() && path.is_some_and(|path| self.text(path) == "self");
        let space = if list.is_some() || node.has(STAR) { Space::TYPE } else { Space::ANY };
        let named = match path.filter(|_| !is_self) {
            Some(path) => {
                let term = self.path(path, prefix.map(|(term, _)| term), space);
                Some((term, name.map_or("", |name| self.text(name))))
            }
            None => prefix,
        };
        if let Some(list) = list {
            return list.children.iter().for_each(|inner| self.use_tree(inner, named));
        }
        let Some((term, word)) = named else { return };
        let new = self.out.binding(BindingKind::Import, term);
        match (node.child(RENAME), name) {
            _ if node.has(STAR) => self.out.scope_mut(new.scope).globs.push(term),
            (Some(rename), _) => {
                rename.name().into_iter().for_each(|name| self.out.declare(name, new))
            }
            _ if is_self => self.out.imply(word, New { space: Space::TYPE, ..new }),
            (None, Some(name)) => {
                self.out.declare(name.span.clone(), new);
                self.out.pair(Separator::As);
            }
            (None, None) => {}
        }
    }

    fn extern_crate(&mut self, node: &RustNode) {
        let Some(name) = node.child(NAME_REF) else { return };
        self.out.unrelated(name.span.clone());
        let module = self.out.module(self.text(name));
        let new = New { space: Space::TYPE, ..self.out.binding(BindingKind::Import, module) };
        match node.child(RENAME).and_then(RustNode::name) {
            Some(alias) => self.out.declare(alias, new),
            None => self.out.imply(self.text(name), new),
        }
    }

    /// `space` is that of its last segment.
    fn path(&mut self, node: &RustNode, prefix: Option<TermId>, space: Space) -> TermId {
        let of = node.child(PATH).map(|inner| self.path(inner, prefix, Space::TYPE)).or(prefix);
        let Some(segment) = node.child(PATH_SEGMENT) else { return UNKNOWN };
        let named = match (segment.child(NAME_REF), of) {
            (Some(name), Some(of)) => self.out.member(of, name.span.clone(), space),
            (Some(name), None)
                if segment.tokens.first().is_some_and(|it| it.1.end <= name.span.start) =>
            {
                self.out.unrelated(name.span.clone());
                self.out.module(self.text(name))
            }
            (Some(name), None) => self.out.name(name.span.clone(), space),
            // `<T>` or `<T as Trait>`.
            (None, _) => segment.list(TYPE_ANCHOR).iter().fold(UNKNOWN, |_, it| self.value(it)),
        };
        self.visit_all(
            segment
                .children
                .iter()
                .filter(|it| matches!(it.kind, PARENTHESIZED_ARG_LIST | RET_TYPE)),
        );
        let mut arguments = Vec::new();
        for argument in segment.list(GENERIC_ARG_LIST) {
            match (argument.kind, argument.name()) {
                (TYPE_ARG, _) => arguments.push(self.optional(argument.first())),
                (ASSOC_TYPE_ARG, Some(name)) => {
                    self.out.member(named, name, Space::TYPE);
                    self.visit_all(&argument.children);
                }
                _ => self.visit_all([argument]),
            }
        }
        if arguments.is_empty() { named } else { self.out.term(Term::Apply(named, arguments)) }
    }
}
