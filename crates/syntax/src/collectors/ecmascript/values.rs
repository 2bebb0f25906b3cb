//! The expressions of JavaScript.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};

use super::{ScriptCollector, span};
use crate::bindings::{ScopeKind, Separator, Space, Term, TermId};
use crate::collectors::builder::{NOTHING, New, UNKNOWN};

impl<'a> ScriptCollector<'_> {
    pub(super) fn value(&mut self, expression: &Expression<'a>) -> TermId {
        if let Some(member) = expression.as_member_expression() {
            return self.member(member);
        }
        match expression {
            Expression::Identifier(it) if it.name.as_str() == "undefined" => NOTHING,
            Expression::Identifier(it) => self.out.name(span(&**it), Space::VALUE),
            Expression::ThisExpression(_) => self.out.implied_name("this", Space::VALUE),
            Expression::Super(_) => {
                self.class.map_or(UNKNOWN, |class| self.out.term(Term::Bases(class)))
            }
            Expression::NullLiteral(_) => NOTHING,
            Expression::CallExpression(it) => self.call(it),
            Expression::NewExpression(it) => {
                let mut class = self.value(&it.callee);
                let arguments = self.type_arguments(it.type_arguments.as_deref());
                if !arguments.is_empty() {
                    class = self.out.term(Term::Apply(class, arguments));
                }
                self.visit_arguments(&it.arguments);
                self.out.wrap(Term::Instance, class)
            }
            Expression::ChainExpression(it) => match &it.expression {
                ChainElement::CallExpression(call) => self.call(call),
                ChainElement::TSNonNullExpression(inner) => self.value(&inner.expression),
                other => other.as_member_expression().map_or(UNKNOWN, |it| self.member(it)),
            },
            Expression::ParenthesizedExpression(it) => self.value(&it.expression),
            Expression::TSNonNullExpression(it) => self.value(&it.expression),
            Expression::TSAsExpression(it) => self.cast(&it.expression, &it.type_annotation),
            Expression::TSTypeAssertion(it) => self.cast(&it.expression, &it.type_annotation),
            Expression::TSSatisfiesExpression(it) => self.cast(&it.expression, &it.type_annotation),
            Expression::AwaitExpression(it) => {
                let awaited = self.value(&it.argument);
                self.out.wrap(Term::Unwrap, awaited)
            }
            Expression::LogicalExpression(it) => {
                let both = vec![self.value(&it.left), self.value(&it.right)];
                self.out.either(both)
            }
            Expression::ConditionalExpression(it) => {
                self.value(&it.test);
                let both = vec![self.value(&it.consequent), self.value(&it.alternate)];
                self.out.either(both)
            }
            Expression::AssignmentExpression(it) => self.assignment(it),
            Expression::ObjectExpression(it) => self.object(it, None),
            Expression::ClassExpression(it) => self.class(it),
            Expression::ImportExpression(it)
                if let Expression::StringLiteral(path) = &it.source =>
            {
                self.out.module(path.value.as_str())
            }
            _ => {
                walk::walk_expression(self, expression);
                match expression {
                    Expression::StringLiteral(_) | Expression::TemplateLiteral(_) => {
                        self.out.literal("String")
                    }
                    Expression::RegExpLiteral(_) => self.out.literal("RegExp"),
                    Expression::ArrayExpression(_) => self.out.literal("Array"),
                    _ => UNKNOWN,
                }
            }
        }
    }

    pub(super) fn member(&mut self, member: &MemberExpression<'a>) -> TermId {
        let of = self.value(member.object());
        match member {
            MemberExpression::StaticMemberExpression(it) => {
                self.out.member(of, span(&it.property), Space::VALUE)
            }
            MemberExpression::PrivateFieldExpression(it) => {
                self.out.member(of, span(&it.field), Space::FIELD)
            }
            MemberExpression::ComputedMemberExpression(it) => match &it.expression {
                Expression::StringLiteral(key) => self.quoted_member(of, key),
                index => {
                    self.value(index);
                    self.out.term(Term::Apply(of, Vec::new()))
                }
            },
        }
    }

    /// `a["name"]`, as a value or a type.
    pub(super) fn quoted_member(&mut self, of: TermId, key: &StringLiteral<'a>) -> TermId {
        let quoted = span(key);
        let is_word = key.value.as_str().chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
        if !is_word || key.value.as_str().len() + 2 != quoted.len() {
            return UNKNOWN;
        }
        self.out.member(of, quoted.start + 1..quoted.end - 1, Space::VALUE)
    }

    fn call(&mut self, call: &CallExpression<'a>) -> TermId {
        if let Some(path) = call.common_js_require() {
            return self.out.module(path.value.as_str());
        }
        let callee = self.value(&call.callee);
        self.type_arguments(call.type_arguments.as_deref());
        let is_mock = self.is_mock
            || matches!(call.callee_name(), Some("mock" | "doMock" | "unstable_mockModule"));
        let outer = std::mem::replace(&mut self.is_mock, is_mock);
        let copies = self.out.text.get(span(&call.callee)) == Some("Object.assign");
        for argument in &call.arguments {
            match argument.as_expression().filter(|_| copies) {
                Some(source) => {
                    let source = self.value(source);
                    self.out.spread(source);
                }
                None => self.visit_argument(argument),
            }
        }
        self.is_mock = outer;
        self.out.wrap(Term::Call, callee)
    }

    /// A cast may lie, so the value still counts if it is known.
    fn cast(&mut self, value: &Expression<'a>, named: &TSType<'a>) -> TermId {
        if named.is_const_type_reference() {
            return self.value(value);
        }
        let named = self.named_type(named);
        let expected = self.out.wrap(Term::Instance, named);
        match value {
            Expression::ObjectExpression(it) => self.object(it, Some(expected)),
            _ => self.value(value),
        };
        self.out.wrap(Term::Guess, expected)
    }

    /// `expected` is a value of the type that it is declared to have.
    pub(super) fn object(
        &mut self,
        object: &ObjectExpression<'a>,
        expected: Option<TermId>,
    ) -> TermId {
        let (members, body) = self.out.add_body(ScopeKind::Literal, None);
        self.out.scope_mut(members).bases.extend(expected);
        let instance = self.out.term(Term::Instance(body));
        let this = self.out.term(Term::Guess(instance));
        let mut result = instance;
        for property in &object.properties {
            let it = match property {
                ObjectPropertyKind::ObjectProperty(it) => it,
                ObjectPropertyKind::SpreadProperty(spread) => {
                    let source = self.value(&spread.argument);
                    self.out.spread(source);
                    result = UNKNOWN;
                    continue;
                }
            };
            if it.shorthand {
                // The key comes first, so it cannot be given the value's own term.
                let name = self.out.implied_name(&self.out.text[span(&it.key)], Space::VALUE);
                let value = self.out.term(Term::Guess(name));
                self.property(&it.key, New { scope: members, ..self.variable(value) });
                self.value(&it.value);
                self.out.pair(Separator::Colon);
                continue;
            }
            let mut new = match (&it.value, it.kind) {
                (Expression::FunctionExpression(method), PropertyKind::Init) => {
                    self.function(method, this, None)
                }
                (Expression::FunctionExpression(accessor), _) => {
                    self.function(accessor, this, None);
                    self.variable(UNKNOWN)
                }
                (value, _) => self.initialized(value),
            };
            new.value = self.out.wrap(Term::Guess, new.value);
            self.property(&it.key, New { scope: members, ..new });
        }
        result
    }

    fn property(&mut self, key: &PropertyKey<'a>, new: New) {
        match self.key(key) {
            Some((name, space)) if self.is_mock => _ = self.out.member(UNKNOWN, name, space),
            Some((name, _)) => self.out.declare(name, new),
            None => {}
        }
    }

    fn assignment(&mut self, it: &AssignmentExpression<'a>) -> TermId {
        if let Some(exported) = self.common_js_export(it) {
            return exported;
        }
        let value = self.value(&it.right);
        match (&it.left, self.class) {
            (AssignmentTarget::AssignmentTargetIdentifier(name), _) => {
                self.out.assign(span(&**name), value)
            }
            (AssignmentTarget::StaticMemberExpression(field), Some(scope))
                if matches!(field.object, Expression::ThisExpression(_)) =>
            {
                let value = self.out.wrap(Term::Guess, value);
                self.out.declare(span(&field.property), New { scope, ..self.variable(value) });
            }
            (target, _) if let Some(member) = target.as_member_expression() => {
                let place = self.member(member);
                self.out.store(place, value);
            }
            (target, _) => self.visit_assignment_target(target),
        }
        if it.operator.is_assign() { value } else { UNKNOWN }
    }

    pub(super) fn for_each(
        &mut self,
        left: &ForStatementLeft<'a>,
        source: &Expression<'a>,
        body: &Statement<'a>,
        gives_items: bool,
    ) {
        let source = self.value(source);
        let item = if gives_items { self.out.wrap(Term::Item, source) } else { UNKNOWN };
        let outer = self.out.enter(ScopeKind::Block);
        match left {
            ForStatementLeft::VariableDeclaration(all) => self.variables(all, Some(item)),
            target => self.visit_for_statement_left(target),
        }
        self.visit_statement(body);
        self.out.scope = outer;
    }
}
