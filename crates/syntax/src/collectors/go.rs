//! The bindings of Go.

use tree_sitter::{Node, Parser};

use super::builder::{Builder, NOTHING, New, UNKNOWN};
use crate::bindings::{
    BindingId, BindingKind, Bindings, ELEMENT, ScopeId, ScopeKind, Space, Term, TermId,
};

pub fn collect(out: Builder<'_>) -> Bindings {
    let mut parser = Parser::new();
    let is_set = parser.set_language(&tree_sitter_go::LANGUAGE.into()).is_ok();
    let Some(tree) = parser.parse(out.text, None).filter(|_| is_set) else {
        return out.finish(true);
    };
    let mut collector = GoCollector { out };
    collector.visit_children(tree.root_node());
    collector.out.finish(tree.root_node().has_error())
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).filter(Node::is_named).collect()
}

/// The members of the list in that field.
fn list<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.child_by_field_name(name).map(children).unwrap_or_default()
}

fn has_token(node: Node<'_>, token: &str) -> bool {
    node.children(&mut node.walk()).any(|child| child.kind() == token)
}

/// The name in `T`, `*T`, `p.T` or `T[A]`.
fn type_name(node: Node<'_>) -> Option<Node<'_>> {
    match node.kind() {
        "type_identifier" => Some(node),
        "qualified_type" => node.child_by_field_name("name"),
        _ => type_name(node.named_child(0)?),
    }
}

struct GoCollector<'a> {
    out: Builder<'a>,
}

impl<'a> GoCollector<'a> {
    fn text(&self, node: Node<'_>) -> &'a str {
        self.out.text.get(node.byte_range()).unwrap_or_default()
    }

    fn visit_children(&mut self, node: Node<'_>) {
        children(node).into_iter().for_each(|child| _ = self.value(child));
    }

    fn field(&mut self, node: Node<'_>, name: &str) -> TermId {
        node.child_by_field_name(name).map_or(UNKNOWN, |child| self.value(child))
    }

    /// A value of the type in the field `type`.
    fn typed(&mut self, node: Node<'_>) -> TermId {
        let named = self.field(node, "type");
        self.out.wrap(Term::Instance, named)
    }

    /// Within a function, a name is seen only after `end`.
    fn local(&self, kind: BindingKind, value: TermId, end: usize) -> New {
        let visible_from = if self.out.scope == ScopeId::FILE { 0 } else { end };
        New { visible_from, ..self.out.binding(kind, value) }
    }

    fn value(&mut self, node: Node<'_>) -> TermId {
        match node.kind() {
            "identifier" | "type_identifier" | "package_identifier" => {
                self.out.name(node.byte_range(), Space::ANY)
            }
            "selector_expression" => self.selection(node, "operand", "field"),
            "qualified_type" => self.selection(node, "package", "name"),
            "call_expression" => self.call(node),
            "composite_literal" => {
                let named = self.field(node, "type");
                let value = self.out.wrap(Term::Instance, named);
                let kind = node.child_by_field_name("type").map_or("", |it| it.kind());
                let has_fields = !["map", "slice", "array"].iter().any(|it| kind.contains(it));
                self.elements(list(node, "body"), value, has_fields);
                value
            }
            "type_assertion_expression" | "type_conversion_expression" => {
                self.field(node, "operand");
                self.typed(node)
            }
            "index_expression" => {
                let of = self.field(node, "operand");
                self.field(node, "index");
                self.out.term(Term::Apply(of, Vec::new()))
            }
            "unary_expression" if has_token(node, "&") || has_token(node, "*") => {
                self.field(node, "operand")
            }
            "parenthesized_expression"
            | "parenthesized_type"
            | "pointer_type"
            | "generic_type"
            | "slice_expression" => {
                let parts: Vec<TermId> =
                    children(node).into_iter().map(|it| self.value(it)).collect();
                parts.first().copied().unwrap_or(UNKNOWN)
            }
            "slice_type" | "array_type" | "implicit_length_array_type" => {
                self.field(node, "length");
                let element = self.field(node, "element");
                self.out.builtin("slice", vec![element])
            }
            "map_type" => {
                let both = vec![self.field(node, "key"), self.field(node, "value")];
                self.out.builtin("map", both)
            }
            "struct_type" | "interface_type" => self.members(node, None),
            "func_literal" | "function_type" => {
                self.function(node);
                UNKNOWN
            }
            "nil" => NOTHING,
            _ => {
                self.statement(node);
                UNKNOWN
            }
        }
    }

    fn selection(&mut self, node: Node<'_>, of: &str, name: &str) -> TermId {
        let of = self.field(node, of);
        let name = node.child_by_field_name(name);
        name.map_or(UNKNOWN, |name| self.out.member(of, name.byte_range(), Space::ANY))
    }

    fn call(&mut self, node: Node<'_>) -> TermId {
        let callee = self.field(node, "function");
        self.field(node, "type_arguments");
        let arguments: Vec<TermId> =
            list(node, "arguments").into_iter().map(|it| self.value(it)).collect();
        match (node.child_by_field_name("function").map(|it| self.text(it)), arguments.first()) {
            (Some("new" | "make" | "append"), Some(first)) => self.out.wrap(Term::Instance, *first),
            _ => self.out.wrap(Term::Call, callee),
        }
    }

    /// The elements of a literal whose value is `whole`. The types of inner ones may be left out.
    fn elements(&mut self, elements: Vec<Node<'_>>, whole: TermId, has_fields: bool) {
        let element = self.out.term(Term::Apply(whole, Vec::new()));
        for one in elements {
            let (key, value) = match one.kind() {
                "keyed_element" => {
                    (one.child_by_field_name("key"), one.child_by_field_name("value"))
                }
                _ => (None, Some(one)),
            };
            for (part, is_key) in [(key, true), (value, false)] {
                let Some(part) = part.and_then(|it| it.named_child(0)) else { continue };
                match part.kind() {
                    "identifier" if is_key && has_fields => self.out.key(whole, part.byte_range()),
                    "literal_value" => {
                        self.elements(children(part), if is_key { UNKNOWN } else { element }, true)
                    }
                    _ => drop(self.value(part)),
                }
            }
        }
    }

    fn statement(&mut self, node: Node<'_>) {
        match node.kind() {
            "package_clause" => {
                let Some(name) = node.named_child(0) else { return };
                self.out.unrelated(name.byte_range());
                let word = self.out.word_at(name.byte_range()).0;
                self.out.scope_mut(ScopeId::FILE).name = Some(word);
            }
            "import_spec" => self.import(node),
            "label_name" => self.out.unrelated(node.byte_range()),
            "function_declaration" | "method_declaration" => {
                let (mut new, receiver) = self.function(node);
                if let Some(receiver) = receiver {
                    new.scope = self.out.add_scope(ScopeKind::Extension(receiver), None);
                }
                fields(node, "name")
                    .iter()
                    .for_each(|name| self.out.declare(name.byte_range(), new));
            }
            "type_spec" | "type_alias" => self.type_declaration(node),
            "var_spec" | "const_spec" => {
                let declared = node.child_by_field_name("type").map(|_| self.typed(node));
                self.variables(node, fields(node, "name"), list(node, "value"), declared);
            }
            "short_var_declaration" => {
                self.variables(node, list(node, "left"), list(node, "right"), None)
            }
            "range_clause" | "receive_statement" if has_token(node, ":=") => {
                let source = self.field(node, "right");
                for (index, name) in list(node, "left").into_iter().enumerate() {
                    let is_element = index == 1 && node.kind() == "range_clause";
                    let value = if is_element {
                        self.out.term(Term::Apply(source, Vec::new()))
                    } else {
                        UNKNOWN
                    };
                    let new = self.local(BindingKind::Variable, value, node.end_byte());
                    self.out.declare(name.byte_range(), new);
                }
            }
            "type_switch_statement" => self.type_switch(node),
            "block"
            | "if_statement"
            | "for_statement"
            | "expression_switch_statement"
            | "expression_case"
            | "default_case"
            | "communication_case" => {
                let outer = self.out.enter(ScopeKind::Block);
                self.visit_children(node);
                self.out.scope = outer;
            }
            _ => self.visit_children(node),
        }
    }

    fn import(&mut self, node: Node<'_>) {
        let path = node.child_by_field_name("path").map_or("", |path| self.text(path));
        let path = path.trim_matches(['"', '`']);
        let module = self.out.module(path);
        let new = self.out.binding(BindingKind::Import, module);
        match node.child_by_field_name("name") {
            Some(name) if name.kind() == "dot" => {
                self.out.scope_mut(ScopeId::FILE).globs.push(module)
            }
            Some(name) => self.out.declare(name.byte_range(), new),
            None => {
                let is_version = |part: &&str| {
                    part.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok())
                };
                let last = path.rsplit('/').find(|part| !is_version(part)).unwrap_or(path);
                self.out.imply(last.split('.').next().unwrap_or(last), new);
            }
        }
    }

    fn variables(
        &mut self,
        node: Node<'_>,
        names: Vec<Node<'_>>,
        sources: Vec<Node<'_>>,
        declared: Option<TermId>,
    ) {
        let values: Vec<TermId> = sources.iter().map(|source| self.value(*source)).collect();
        for (index, name) in names.iter().enumerate() {
            let value = match (declared, &values[..]) {
                (Some(declared), _) => declared,
                _ if values.len() == names.len() => values[index],
                (_, [all]) if sources[0].kind() == "call_expression" => {
                    self.out.term(Term::Nth(*all, index as u32))
                }
                // The second is whether a lookup or an assertion held.
                (_, [first]) if index == 0 => *first,
                _ => UNKNOWN,
            };
            // `:=` only assigns to a name that its scope has already, which keeps its type.
            let found = &self.out.found;
            let is_same = |id: &BindingId| found[found[*id].word] == self.text(*name);
            if node.kind() == "short_var_declaration"
                && names.len() > 1
                && found[self.out.scope].bindings.iter().any(is_same)
            {
                self.value(*name);
            } else {
                self.out.declare(
                    name.byte_range(),
                    self.local(BindingKind::Variable, value, node.end_byte()),
                );
            }
        }
    }

    fn type_switch(&mut self, node: Node<'_>) {
        let outer = self.out.enter(ScopeKind::Block);
        self.field(node, "initializer");
        self.field(node, "value");
        let alias = list(node, "alias").pop();
        alias.iter().for_each(|alias| self.out.unrelated(alias.byte_range()));
        for case in children(node).into_iter().filter(|it| it.kind().ends_with("_case")) {
            let types: Vec<TermId> =
                fields(case, "type").into_iter().map(|it| self.value(it)).collect();
            let value =
                if let [only] = types[..] { self.out.wrap(Term::Instance, only) } else { UNKNOWN };
            let switch = self.out.enter(ScopeKind::Block);
            if let Some(alias) = alias {
                self.out.imply(self.text(alias), self.out.binding(BindingKind::Variable, value));
            }
            let body = children(case).into_iter().filter(|it| it.kind() == "statement_list");
            body.for_each(|statements| self.visit_children(statements));
            self.out.scope = switch;
        }
        self.out.scope = outer;
    }

    fn type_parameters(&mut self, node: Node<'_>) {
        for parameter in list(node, "type_parameters") {
            self.field(parameter, "type");
            for name in fields(parameter, "name") {
                self.out
                    .declare(name.byte_range(), self.out.binding(BindingKind::Parameter, UNKNOWN));
            }
        }
    }

    fn type_declaration(&mut self, node: Node<'_>) {
        let Some((name, written)) =
            node.child_by_field_name("name").zip(node.child_by_field_name("type"))
        else {
            return;
        };
        let outer = self.out.enter(ScopeKind::Block);
        self.type_parameters(node);
        let value = match written.kind() {
            "struct_type" | "interface_type" => self.members(written, Some(name)),
            _ if node.kind() == "type_alias" => self.value(written),
            _ => {
                let underlying = self.value(written);
                let whole = self.out.wrap(Term::Instance, underlying);
                let element = self.out.term(Term::Apply(whole, Vec::new()));
                let (scope, body) = self.out.add_body(ScopeKind::Class, Some(name.byte_range()));
                self.out.imply(
                    ELEMENT,
                    New { scope, ..self.out.binding(BindingKind::Variable, element) },
                );
                body
            }
        };
        self.out.scope = outer;
        self.out.declare(name.byte_range(), self.local(BindingKind::Item, value, name.end_byte()));
    }

    fn members(&mut self, node: Node<'_>, name: Option<Node<'_>>) -> TermId {
        let is_struct = node.kind() == "struct_type";
        let kind = if is_struct { ScopeKind::Class } else { ScopeKind::Interface };
        let (scope, body) = self.out.add_body(kind, name.map(|name| name.byte_range()));
        for member in children(if is_struct { node.named_child(0).unwrap_or(node) } else { node }) {
            let names = fields(member, "name");
            let new = if member.kind() == "method_elem" {
                self.function(member).0
            } else if !names.is_empty() {
                let value = self.typed(member);
                self.out.binding(BindingKind::Variable, value)
            } else {
                self.embed(member, scope, is_struct);
                continue;
            };
            names.iter().for_each(|name| self.out.declare(name.byte_range(), New { scope, ..new }));
        }
        body
    }

    fn embed(&mut self, member: Node<'_>, scope: ScopeId, is_field: bool) {
        for written in children(member).into_iter().filter(|it| !it.kind().ends_with("literal")) {
            let base = self.value(written);
            self.out.scope_mut(scope).bases.push(base);
            // The field goes by its type's name, and so is renamed with it.
            if let Some(name) = type_name(written).filter(|_| is_field) {
                let new = self.out.binding(BindingKind::Import, base);
                self.out.imply(self.text(name), New { scope, ..new });
            }
        }
    }

    /// Gives the type of each. Their names are seen from `body` on.
    fn parameters(&mut self, parameters: Vec<Node<'_>>, body: usize) -> Vec<TermId> {
        let mut types = Vec::new();
        for parameter in parameters {
            let (mut named, names) = (self.field(parameter, "type"), fields(parameter, "name"));
            if parameter.kind() == "variadic_parameter_declaration" {
                named = self.out.builtin("slice", vec![named]);
            }
            let value = self.out.wrap(Term::Instance, named);
            for name in &names {
                self.out
                    .declare(name.byte_range(), self.local(BindingKind::Parameter, value, body));
            }
            types.extend(std::iter::repeat_n(named, names.len().max(1)));
        }
        types
    }

    /// Gives its binding, and for a method the type of its receiver.
    fn function(&mut self, node: Node<'_>) -> (New, Option<TermId>) {
        let outer = self.out.enter(ScopeKind::Block);
        let block = node.child_by_field_name("body");
        let start = block.map_or(node.end_byte(), |block| block.start_byte());
        self.type_parameters(node);
        for receiver in list(node, "receiver") {
            let generic =
                receiver.child_by_field_name("type").and_then(type_name).and_then(|it| it.parent());
            for parameter in generic.map(|it| list(it, "type_arguments")).unwrap_or_default() {
                self.out
                    .imply(self.text(parameter), self.out.binding(BindingKind::Parameter, UNKNOWN));
            }
        }
        let receiver = self.parameters(list(node, "receiver"), start).pop();
        let parameters = self.parameters(list(node, "parameters"), start).len();
        let results = match node.child_by_field_name("result") {
            Some(all) if all.kind() == "parameter_list" => self.parameters(children(all), start),
            only => only.map(|only| self.value(only)).into_iter().collect(),
        };
        block.into_iter().for_each(|block| self.visit_children(block));
        let arity = (parameters as u8, results.len() as u8);
        let result = if results.len() > 1 {
            self.out.builtin("tuple", results)
        } else {
            self.out.either(results)
        };
        let (result, body) =
            (self.out.wrap(Term::Instance, result), std::mem::replace(&mut self.out.scope, outer));
        (self.out.binding(BindingKind::Function { body, arity }, result), receiver)
    }
}
