//! The bindings of JavaScript and TypeScript. Oxc's walk opens the scopes and finds the names, and
//! the nodes that say more about them are read here and in the modules below.

mod modules;
mod types;
mod values;

use std::cell::Cell;
use std::ops::Range;

use oxc_allocator::Allocator;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_semantic::ScopeFlags;
use oxc_span::{GetSpan, SourceType};

use super::builder::{Builder, NOTHING, New, UNKNOWN};
use crate::bindings::{BindingKind, Bindings, ScopeId, ScopeKind, Separator, Space, Term, TermId};

pub fn collect(mut out: Builder<'_>, language: &str) -> Bindings {
    let source_type = match language {
        "javascript" => SourceType::jsx(),
        "typescript" => SourceType::ts(),
        "typescript/declarations" => SourceType::d_ts(),
        _ => SourceType::tsx(),
    };
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, out.text, source_type.with_unambiguous(true)).parse();
    out.found.exports = out.add_scope(ScopeKind::Module, None);
    let mut collector = ScriptCollector {
        out,
        function: ScopeId::FILE,
        class: None,
        results: Vec::new(),
        is_mock: false,
    };
    collector.visit_statements(&parsed.program.body);
    collector.out.finish(parsed.panicked || !parsed.diagnostics.is_empty())
}

fn span(node: &impl GetSpan) -> Range<usize> {
    node.span().start as usize..node.span().end as usize
}

struct ScriptCollector<'t> {
    out: Builder<'t>,
    /// Where `var` declares.
    function: ScopeId,
    /// The class that `this` is of.
    class: Option<ScopeId>,
    /// What the current function returns.
    results: Vec<TermId>,
    /// Within `jest.mock(…)`, where an object stands in for a module.
    is_mock: bool,
}

/// What functions, arrows and signatures have in common.
struct Signature<'n, 'a> {
    type_parameters: Option<&'n TSTypeParameterDeclaration<'a>>,
    parameters: &'n FormalParameters<'a>,
    result: Option<&'n TSTypeAnnotation<'a>>,
}

impl<'a> ScriptCollector<'_> {
    fn variable(&self, value: TermId) -> New {
        New { space: Space::VALUE, ..self.out.binding(BindingKind::Variable, value) }
    }

    /// Gives the function's binding. `body` gives what it returns besides its `return`s.
    fn callable(
        &mut self,
        signature: Signature<'_, 'a>,
        is_async: bool,
        body: impl FnOnce(&mut Self) -> Option<TermId>,
    ) -> New {
        let outer = self.out.enter(ScopeKind::Block);
        let (scope, results) = (self.out.scope, std::mem::take(&mut self.results));
        let function = std::mem::replace(&mut self.function, scope);
        signature
            .type_parameters
            .into_iter()
            .for_each(|it| self.visit_ts_type_parameter_declaration(it));
        self.visit_formal_parameters(signature.parameters);
        let annotated = self.annotated(signature.result);
        let last = body(self);
        let mut returned = std::mem::replace(&mut self.results, results);
        returned.extend(last);
        let mut inferred = self.out.either(returned);
        if is_async {
            let promise = self.out.builtin("Promise", vec![inferred]);
            inferred = self.out.term(Term::Instance(promise));
        }
        let result = annotated.unwrap_or_else(|| self.out.wrap(Term::Guess, inferred));
        (self.out.scope, self.function) = (outer, function);
        New { kind: BindingKind::Function { body: scope, arity: (0, 0) }, ..self.variable(result) }
    }

    /// It has a scope of its own, since the parameters' defaults do not see what it declares.
    fn function_body(&mut self, body: &FunctionBody<'a>) {
        self.out.enter(ScopeKind::Block);
        self.function = self.out.scope;
        self.visit_statements(&body.statements);
    }

    /// `this` is its value in the body, and `class` the class that it is of.
    fn function(&mut self, it: &Function<'a>, this: TermId, class: Option<ScopeId>) -> New {
        let (type_parameters, result) = (it.type_parameters.as_deref(), it.return_type.as_deref());
        let around = std::mem::replace(&mut self.class, class);
        let signature = Signature { type_parameters, parameters: &it.params, result };
        let new = self.callable(signature, it.r#async, |inner| {
            let declared = inner
                .annotated(it.this_param.as_ref().and_then(|it| it.type_annotation.as_deref()));
            inner.out.imply("this", inner.variable(declared.unwrap_or(this)));
            if let Some(name) = it.id.as_ref().filter(|_| !it.is_declaration()) {
                inner.out.declare(span(name), inner.variable(UNKNOWN));
            }
            it.body.iter().for_each(|body| inner.function_body(body));
            it.generator.then_some(UNKNOWN)
        });
        self.class = around;
        new
    }

    fn arrow(&mut self, it: &ArrowFunctionExpression<'a>) -> New {
        let (type_parameters, result) = (it.type_parameters.as_deref(), it.return_type.as_deref());
        self.callable(
            Signature { type_parameters, parameters: &it.params, result },
            it.r#async,
            |inner| {
                if let ArrowFunctionBody::FunctionBody(body) = &it.body {
                    inner.function_body(body);
                }
                it.body.as_expression().map(|value| inner.value(value))
            },
        )
    }

    /// The binding for a name that is given this value.
    fn initialized(&mut self, value: &Expression<'a>) -> New {
        match value {
            Expression::ArrowFunctionExpression(it) => self.arrow(it),
            Expression::FunctionExpression(it) => self.function(it, UNKNOWN, None),
            _ => {
                let value = self.value(value);
                self.variable(value)
            }
        }
    }

    fn pattern(&mut self, pattern: &BindingPattern<'a>, new: New) {
        let part = |value| match new.kind {
            BindingKind::Function { .. } => {
                New { kind: BindingKind::Variable, value: UNKNOWN, ..new }
            }
            _ => New { value, is_typed: false, ..new },
        };
        match pattern {
            BindingPattern::BindingIdentifier(name) => self.out.declare(span(&**name), new),
            BindingPattern::AssignmentPattern(it) => {
                self.pattern(&it.left, new);
                self.out.pair(Separator::Colon);
                self.value(&it.right);
            }
            BindingPattern::ObjectPattern(it) => {
                for property in &it.properties {
                    let value = match self.key(&property.key) {
                        Some((key, space)) => self.out.member(part(new.value).value, key, space),
                        None => UNKNOWN,
                    };
                    self.pattern(&property.value, part(value));
                    self.out.pair(Separator::Colon);
                }
                // The rest has the members that were not taken.
                it.rest.iter().for_each(|_| self.out.spread(part(new.value).value));
                it.rest.iter().for_each(|rest| self.pattern(&rest.argument, part(UNKNOWN)));
            }
            BindingPattern::ArrayPattern(it) => {
                for (index, element) in it.elements.iter().enumerate() {
                    let value = self.out.term(Term::Nth(new.value, index as u32));
                    element.iter().for_each(|element| self.pattern(element, part(value)));
                }
                it.rest.iter().for_each(|rest| self.pattern(&rest.argument, part(UNKNOWN)));
            }
        }
    }

    /// The name in a key, unless it is computed or quoted.
    fn key(&mut self, key: &PropertyKey<'a>) -> Option<(Range<usize>, Space)> {
        match key {
            PropertyKey::StaticIdentifier(name) => Some((span(&**name), Space::VALUE)),
            PropertyKey::PrivateIdentifier(name) => Some((span(&**name), Space::FIELD)),
            _ => {
                self.visit_property_key(key);
                None
            }
        }
    }

    fn declare_member(&mut self, key: &PropertyKey<'a>, scope: ScopeId, new: New) {
        if let Some((name, space)) = self.key(key) {
            self.out.declare(name, New { scope, space, ..new });
        }
    }

    /// `item` is the value that a loop gives them.
    fn variables(&mut self, all: &VariableDeclaration<'a>, item: Option<TermId>) {
        for one in &all.declarations {
            let annotated = self.annotated(one.type_annotation.as_deref());
            let mut new = match (&one.init, annotated) {
                (Some(Expression::ObjectExpression(it)), Some(expected)) => {
                    let value = self.object(it, Some(expected));
                    self.variable(value)
                }
                (Some(value), _) => self.initialized(value),
                (None, _) => self.variable(item.unwrap_or(NOTHING)),
            };
            if let Some(annotated) = annotated {
                new = New { is_typed: true, ..self.variable(annotated) };
            } else if one.init.as_ref().is_some_and(modules::is_import) {
                new = self.out.binding(BindingKind::Import, new.value);
            } else if !all.kind.is_const() && new.kind != BindingKind::Variable {
                new = self.variable(UNKNOWN);
            }
            let scope = if all.kind.is_var() { self.function } else { self.out.scope };
            self.pattern(&one.id, New { scope, ..new });
        }
    }

    fn class(&mut self, it: &Class<'a>) -> TermId {
        self.visit_decorators(&it.decorators);
        let name = it.id.as_ref().map(span);
        let (members, body) = self.out.add_body(ScopeKind::Class, name.clone());
        let outer = self.out.enter(ScopeKind::Block);
        let scope = if it.is_declaration() { outer } else { self.out.scope };
        let new = New { scope, ..self.out.binding(BindingKind::Item, body) };
        name.into_iter().for_each(|name| self.out.declare(name, new));
        it.type_parameters.iter().for_each(|it| self.visit_ts_type_parameter_declaration(it));
        let mut bases = Vec::new();
        if let Some(heritage) = &it.heritage {
            bases.push(self.value(&heritage.expression));
            self.type_arguments(heritage.type_arguments.as_deref());
        }
        for implemented in &it.implements {
            bases.push(self.type_name(&implemented.expression, Space::TYPE));
            self.type_arguments(implemented.type_arguments.as_deref());
        }
        self.out.scope_mut(members).bases = bases;
        let (instance, around) = (self.out.term(Term::Instance(body)), self.class.replace(members));
        let this = |is_static: bool| if is_static { body } else { instance };
        for element in &it.body.body {
            let class_scope = self.out.enter(ScopeKind::Block);
            self.out.imply("this", self.variable(this(element.r#static())));
            self.class_element(element, members, this(element.r#static()));
            self.out.scope = class_scope;
        }
        (self.class, self.out.scope) = (around, outer);
        body
    }

    fn class_element(&mut self, element: &ClassElement<'a>, members: ScopeId, this: TermId) {
        let (key, decorators, annotation, value) = match element {
            ClassElement::MethodDefinition(it) => {
                self.visit_decorators(&it.decorators);
                let method = self.function(&it.value, this, Some(members));
                let new = match it.kind {
                    MethodDefinitionKind::Get => self.variable(method.value),
                    MethodDefinitionKind::Set => self.variable(NOTHING),
                    _ => method,
                };
                return self.declare_member(&it.key, members, New { is_typed: true, ..new });
            }
            ClassElement::PropertyDefinition(it) => {
                (&it.key, &it.decorators, &it.type_annotation, &it.value)
            }
            ClassElement::AccessorProperty(it) => {
                (&it.key, &it.decorators, &it.type_annotation, &it.value)
            }
            _ => return walk::walk_class_element(self, element),
        };
        self.visit_decorators(decorators);
        let annotated = self.annotated(annotation.as_deref());
        let mut new =
            value.as_ref().map_or(self.variable(NOTHING), |value| self.initialized(value));
        new.value = self.out.wrap(Term::Guess, new.value);
        let new = annotated.map_or(new, |value| New { is_typed: true, ..self.variable(value) });
        self.declare_member(key, members, new);
    }

    fn jsx_member(&mut self, it: &JSXMemberExpression<'a>) -> TermId {
        let of = match &it.object {
            JSXMemberExpressionObject::IdentifierReference(name) => {
                self.out.name(span(&**name), Space::VALUE)
            }
            JSXMemberExpressionObject::MemberExpression(inner) => self.jsx_member(inner),
            JSXMemberExpressionObject::ThisExpression(_) => {
                self.out.implied_name("this", Space::VALUE)
            }
        };
        self.out.member(of, span(&it.property), Space::VALUE)
    }
}

impl<'a> Visit<'a> for ScriptCollector<'_> {
    fn enter_scope(&mut self, _: ScopeFlags, _: &Cell<Option<oxc_semantic::ScopeId>>) {
        self.out.enter(ScopeKind::Block);
    }

    fn leave_scope(&mut self) {
        self.out.scope = self.out.found[self.out.scope].parent.unwrap_or(ScopeId::FILE);
    }

    fn visit_statement(&mut self, it: &Statement<'a>) {
        match it.as_module_declaration() {
            Some(declaration) => self.module_declaration(declaration),
            None => walk::walk_statement(self, it),
        }
    }

    fn visit_declaration(&mut self, it: &Declaration<'a>) {
        if !self.type_declaration(it) {
            walk::walk_declaration(self, it);
        }
    }

    fn visit_expression(&mut self, it: &Expression<'a>) {
        self.value(it);
    }

    fn visit_member_expression(&mut self, it: &MemberExpression<'a>) {
        self.member(it);
    }

    fn visit_ts_type(&mut self, it: &TSType<'a>) {
        self.named_type(it);
    }

    fn visit_ts_type_name(&mut self, it: &TSTypeName<'a>) {
        self.type_name(it, Space::ANY);
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        self.out.name(span(it), Space::ANY);
    }

    fn visit_binding_identifier(&mut self, it: &BindingIdentifier<'a>) {
        self.out.declare(span(it), self.out.binding(BindingKind::Variable, UNKNOWN));
    }

    fn visit_binding_pattern(&mut self, it: &BindingPattern<'a>) {
        self.pattern(it, self.variable(UNKNOWN));
    }

    fn visit_label_identifier(&mut self, it: &LabelIdentifier<'a>) {
        self.out.unrelated(span(it));
    }

    fn visit_function(&mut self, it: &Function<'a>, _: ScopeFlags) {
        let new = self.function(it, UNKNOWN, None);
        if let Some(name) = it.id.as_ref().filter(|_| it.is_declaration()) {
            self.out.declare(span(name), new);
        }
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.arrow(it);
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        self.class(it);
    }

    fn visit_variable_declaration(&mut self, it: &VariableDeclaration<'a>) {
        self.variables(it, None);
    }

    fn visit_for_in_statement(&mut self, it: &ForInStatement<'a>) {
        self.for_each(&it.left, &it.right, &it.body, false);
    }

    fn visit_for_of_statement(&mut self, it: &ForOfStatement<'a>) {
        self.for_each(&it.left, &it.right, &it.body, true);
    }

    fn visit_return_statement(&mut self, it: &ReturnStatement<'a>) {
        let value = it.argument.as_ref().map_or(NOTHING, |value| self.value(value));
        self.results.push(value);
    }

    fn visit_formal_parameter(&mut self, it: &FormalParameter<'a>) {
        self.visit_decorators(&it.decorators);
        it.initializer.iter().for_each(|value| self.visit_expression(value));
        let annotated = self.annotated(it.type_annotation.as_deref());
        let new =
            New { is_typed: annotated.is_some(), ..self.variable(annotated.unwrap_or(UNKNOWN)) };
        // `constructor(private name: T)` declares a member, and the parameter goes by its name.
        if let (Some(scope), BindingPattern::BindingIdentifier(name)) = (self.class, &it.pattern)
            && (it.accessibility.is_some() || it.readonly || it.r#override)
        {
            self.out.declare(span(&**name), New { scope, ..new });
            let class = self.out.term(Term::Body(scope));
            let member = self.out.implied_member(class, name.name.as_str(), Space::VALUE);
            return self.out.imply(
                name.name.as_str(),
                New { kind: BindingKind::Import, value: member, ..new },
            );
        }
        self.pattern(&it.pattern, New { kind: BindingKind::Parameter, ..new });
    }

    fn visit_ts_type_parameter(&mut self, it: &TSTypeParameter<'a>) {
        let bound = it.constraint.as_ref().map_or(UNKNOWN, |bound| self.named_type(bound));
        it.default.iter().for_each(|default| self.visit_ts_type(default));
        let value = self.out.wrap(Term::Guess, bound);
        let new = New { space: Space::TYPE, ..self.out.binding(BindingKind::Parameter, value) };
        self.out.declare(span(&it.name), new);
    }

    fn visit_simple_assignment_target(&mut self, it: &SimpleAssignmentTarget<'a>) {
        match it {
            SimpleAssignmentTarget::AssignmentTargetIdentifier(name) => {
                self.out.assign(span(&**name), UNKNOWN)
            }
            _ => walk::walk_simple_assignment_target(self, it),
        }
    }

    fn visit_assignment_target_property_identifier(
        &mut self,
        it: &AssignmentTargetPropertyIdentifier<'a>,
    ) {
        self.out.member(UNKNOWN, span(&it.binding), Space::VALUE);
        self.out.assign(span(&it.binding), UNKNOWN);
        self.out.pair(Separator::Colon);
        it.init.iter().for_each(|value| self.visit_expression(value));
    }

    fn visit_jsx_element_name(&mut self, it: &JSXElementName<'a>) {
        match it {
            JSXElementName::Identifier(tag) => self.out.unrelated(span(&**tag)),
            JSXElementName::MemberExpression(member) => _ = self.jsx_member(member),
            _ => walk::walk_jsx_element_name(self, it),
        }
    }

    fn visit_jsx_spread_attribute(&mut self, it: &JSXSpreadAttribute<'a>) {
        let source = self.value(&it.argument);
        self.out.spread(source);
    }

    fn visit_jsx_attribute_name(&mut self, it: &JSXAttributeName<'a>) {
        let props = self.out.term(Term::Instance(UNKNOWN));
        self.out.member(props, span(it), Space::VALUE);
    }
}
