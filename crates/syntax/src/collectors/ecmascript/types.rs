//! The types of TypeScript, and their declarations.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};

use super::{ScriptCollector, Signature, span};
use crate::bindings::{BindingKind, ScopeId, ScopeKind, Space, Term, TermId};
use crate::collectors::builder::{NOTHING, New, UNKNOWN};

impl<'a> ScriptCollector<'_> {
    /// A value of the annotation's type, if there is one.
    pub(super) fn annotated(
        &mut self,
        annotation: Option<&TSTypeAnnotation<'a>>,
    ) -> Option<TermId> {
        let named = self.named_type(&annotation?.type_annotation);
        Some(self.out.wrap(Term::Instance, named))
    }

    pub(super) fn type_arguments(
        &mut self,
        all: Option<&TSTypeParameterInstantiation<'a>>,
    ) -> Vec<TermId> {
        all.iter().flat_map(|all| &all.params).map(|one| self.named_type(one)).collect()
    }

    pub(super) fn type_name(&mut self, name: &TSTypeName<'a>, space: Space) -> TermId {
        match name {
            TSTypeName::IdentifierReference(it) => self.out.name(span(&**it), space),
            TSTypeName::QualifiedName(it) => {
                let of = self.type_name(&it.left, space);
                self.out.member(of, span(&it.right), Space::ANY)
            }
            TSTypeName::ThisExpression(_) => self.out.implied_name("this", Space::VALUE),
        }
    }

    pub(super) fn named_type(&mut self, named: &TSType<'a>) -> TermId {
        match named {
            TSType::TSTypeReference(it) => {
                let plain = self.type_name(&it.type_name, Space::TYPE);
                let arguments = self.type_arguments(it.type_arguments.as_deref());
                if arguments.is_empty() {
                    plain
                } else {
                    self.out.term(Term::Apply(plain, arguments))
                }
            }
            TSType::TSUnionType(it) => {
                let all = it.types.iter().map(|one| self.named_type(one)).collect();
                self.out.either(all)
            }
            TSType::TSIntersectionType(it) => {
                let all = it.types.iter().map(|one| self.named_type(one)).collect();
                self.out.intersection(ScopeKind::Interface, all)
            }
            TSType::TSArrayType(it) => {
                let element = self.named_type(&it.element_type);
                self.out.builtin("Array", vec![element])
            }
            TSType::TSParenthesizedType(it) => self.named_type(&it.type_annotation),
            TSType::TSTypeLiteral(it) => {
                let (members, body) = self.out.add_body(ScopeKind::Interface, None);
                self.signatures(&it.members, members);
                body
            }
            TSType::TSIndexedAccessType(it)
                if let TSType::TSLiteralType(index) = &it.index_type
                    && let TSLiteral::StringLiteral(key) = &index.literal =>
            {
                let of = self.named_type(&it.object_type);
                self.quoted_member(of, key)
            }
            TSType::TSImportType(it) => {
                let module = self.out.module(it.source.value.as_str());
                self.type_arguments(it.type_arguments.as_deref());
                match &it.qualifier {
                    Some(TSImportTypeQualifier::Identifier(name)) => {
                        self.out.member(module, span(&**name), Space::ANY)
                    }
                    _ => UNKNOWN,
                }
            }
            TSType::TSThisType(_) => self.out.implied_name("this", Space::VALUE),
            TSType::TSStringKeyword(_) => self.out.builtin("String", Vec::new()),
            TSType::TSNumberKeyword(_) => self.out.builtin("Number", Vec::new()),
            TSType::TSNullKeyword(_) | TSType::TSUndefinedKeyword(_) | TSType::TSVoidKeyword(_) => {
                NOTHING
            }
            _ => {
                walk::walk_ts_type(self, named);
                UNKNOWN
            }
        }
    }

    fn signatures(&mut self, all: &[TSSignature<'a>], members: ScopeId) {
        for one in all {
            let (key, is_optional, new) = match one {
                TSSignature::TSPropertySignature(it) => {
                    let value = self.annotated(it.type_annotation.as_deref());
                    (&it.key, it.optional, self.variable(value.unwrap_or(UNKNOWN)))
                }
                TSSignature::TSMethodSignature(it) => {
                    let (type_parameters, result) =
                        (it.type_parameters.as_deref(), it.return_type.as_deref());
                    let signature = Signature { type_parameters, parameters: &it.params, result };
                    let method = self.callable(signature, false, |_| None);
                    let is_method = it.kind == TSMethodSignatureKind::Method;
                    (
                        &it.key,
                        it.optional,
                        if is_method { method } else { self.variable(method.value) },
                    )
                }
                _ => {
                    self.visit_ts_signature(one);
                    continue;
                }
            };
            self.declare_member(key, members, New { is_optional, is_typed: true, ..new });
        }
    }

    /// Reads the declaration if it is TypeScript's own, and says whether it was.
    pub(super) fn type_declaration(&mut self, declaration: &Declaration<'a>) -> bool {
        let outer = self.out.scope;
        let (name, space, value) = match declaration {
            Declaration::TSInterfaceDeclaration(it) => (&it.id, Space::TYPE, self.interface(it)),
            Declaration::TSTypeAliasDeclaration(it) => {
                self.out.enter(ScopeKind::Block);
                it.type_parameters
                    .iter()
                    .for_each(|it| self.visit_ts_type_parameter_declaration(it));
                let value = self.named_type(&it.type_annotation);
                if let Term::Body(members) = self.out.found[value] {
                    self.out.scope_mut(members).name = Some(self.out.word(it.id.name.as_str()));
                }
                (&it.id, Space::TYPE, value)
            }
            Declaration::TSEnumDeclaration(it) => {
                let body;
                (self.out.scope, body) =
                    self.out.add_body(ScopeKind::Namespace, Some(span(&it.id)));
                for member in &it.body.members {
                    member.initializer.iter().for_each(|value| self.visit_expression(value));
                    if let TSEnumMemberName::Identifier(name) = &member.id {
                        self.out.declare(
                            span(&**name),
                            self.out.binding(BindingKind::Variable, UNKNOWN),
                        );
                    }
                }
                (&it.id, Space::ANY, body)
            }
            Declaration::TSNamespaceDeclaration(it) => (&it.id, Space::ANY, self.namespace(it)),
            // What these add to belongs to other files, so their names stay in doubt.
            Declaration::TSExternalModuleDeclaration(_) | Declaration::TSGlobalDeclaration(_) => {
                return true;
            }
            _ => return false,
        };
        self.out.scope = outer;
        self.out.declare(span(name), New { space, ..self.out.binding(BindingKind::Item, value) });
        true
    }

    pub(super) fn interface(&mut self, it: &TSInterfaceDeclaration<'a>) -> TermId {
        let (members, body) = self.out.add_body(ScopeKind::Interface, Some(span(&it.id)));
        let outer = self.out.enter(ScopeKind::Block);
        self.out.imply("this", self.variable(body));
        it.type_parameters.iter().for_each(|it| self.visit_ts_type_parameter_declaration(it));
        for base in &it.extends {
            let named = self.type_name(&base.type_name, Space::TYPE);
            let arguments = self.type_arguments(base.type_arguments.as_deref());
            let applied = self.out.term(Term::Apply(named, arguments));
            self.out.scope_mut(members).bases.push(applied);
        }
        self.signatures(&it.body.body, members);
        self.out.scope = outer;
        body
    }

    fn namespace(&mut self, it: &TSNamespaceDeclaration<'a>) -> TermId {
        let (scope, body) = self.out.add_body(ScopeKind::Namespace, Some(span(&it.id)));
        let outer = (
            std::mem::replace(&mut self.out.scope, scope),
            std::mem::replace(&mut self.function, scope),
        );
        match &it.body {
            TSNamespaceDeclarationBody::TSModuleBlock(block) => self.visit_statements(&block.body),
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => {
                let value = self.namespace(inner);
                self.out.declare(span(&inner.id), self.out.binding(BindingKind::Item, value));
            }
        }
        (self.out.scope, self.function) = outer;
        body
    }
}
