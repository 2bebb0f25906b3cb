//! Imports and exports, of both ECMAScript and CommonJS.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_semantic::ScopeFlags;

use super::{ScriptCollector, span};
use crate::bindings::{BindingKind, ScopeId, Separator, Space, TermId};
use crate::collectors::builder::{New, UNKNOWN};

/// `require("a")`, `require("a").b` or `await import("a")`.
pub fn is_import(value: &Expression<'_>) -> bool {
    match value {
        Expression::CallExpression(it) => it.common_js_require().is_some(),
        Expression::StaticMemberExpression(it) => is_import(&it.object),
        Expression::AwaitExpression(it) => matches!(it.argument, Expression::ImportExpression(_)),
        _ => false,
    }
}

impl<'a> ScriptCollector<'_> {
    fn export(&self, value: TermId) -> New {
        let scope =
            if self.out.scope == ScopeId::FILE { self.out.found.exports } else { self.out.scope };
        New { scope, ..self.out.binding(BindingKind::Import, value) }
    }

    fn imported(&mut self, module: TermId, name: &ModuleExportName<'a>) -> TermId {
        match name {
            ModuleExportName::StringLiteral(key) => self.quoted_member(module, key),
            _ => self.out.member(module, span(name), Space::ANY),
        }
    }

    fn export_as(&mut self, name: &ModuleExportName<'a>, value: TermId) {
        self.out.declare(span(name), self.export(value));
        self.out.pair(Separator::As);
    }

    pub(super) fn module_declaration(&mut self, declaration: &ModuleDeclaration<'a>) {
        match declaration {
            ModuleDeclaration::ImportDeclaration(it) => {
                let module = self.out.module(it.source.value.as_str());
                for specifier in it.specifiers.iter().flatten() {
                    let value = match specifier {
                        ImportDeclarationSpecifier::ImportSpecifier(it) => {
                            self.imported(module, &it.imported)
                        }
                        ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => {
                            self.out.implied_member(module, "default", Space::ANY)
                        }
                        ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => module,
                    };
                    self.out.declare(
                        span(specifier.local()),
                        self.out.binding(BindingKind::Import, value),
                    );
                    self.out.pair(Separator::As);
                }
            }
            ModuleDeclaration::ExportAllDeclaration(it) => {
                let (module, exports) =
                    (self.out.module(it.source.value.as_str()), self.out.found.exports);
                match &it.exported {
                    Some(name) => self.export_as(name, module),
                    None => self.out.scope_mut(exports).globs.push(module),
                }
            }
            ModuleDeclaration::ExportFromDeclaration(it) => {
                let module = self.out.module(it.source.value.as_str());
                for specifier in &it.specifiers {
                    let value = self.imported(module, &specifier.local);
                    self.export_as(&specifier.exported, value);
                }
            }
            ModuleDeclaration::ExportNamedDeclaration(it) => {
                for specifier in &it.specifiers {
                    let value = self.out.name(span(&specifier.local), Space::ANY);
                    self.export_as(&specifier.exported, value);
                }
            }
            ModuleDeclaration::ExportDeclaration(it) => {
                let before = self.out.found[ScopeId::FILE].bindings.len();
                self.visit_declaration(&it.declaration);
                let found = &self.out.found;
                let declared = found[ScopeId::FILE].bindings[before..].iter();
                for name in declared.map(|id| found[found[*id].word].clone()).collect::<Vec<_>>() {
                    self.export_local(&name, &name);
                }
            }
            ModuleDeclaration::ExportDefaultDeclaration(it) => self.default_export(&it.declaration),
            ModuleDeclaration::TSExportAssignment(it) => {
                let value = self.value(&it.expression);
                self.out.imply("default", self.export(value));
            }
            _ => walk::walk_module_declaration(self, declaration),
        }
    }

    fn export_local(&mut self, local: &str, exported: &str) {
        let value = self.out.implied_name(local, Space::ANY);
        self.out.imply(exported, self.export(value));
    }

    fn default_export(&mut self, exported: &ExportDefaultDeclarationKind<'a>) {
        let (name, value) = match exported {
            ExportDefaultDeclarationKind::FunctionDeclaration(it) => {
                self.visit_function(it, ScopeFlags::Function);
                (it.id.as_ref(), UNKNOWN)
            }
            ExportDefaultDeclarationKind::ClassDeclaration(it) => (it.id.as_ref(), self.class(it)),
            ExportDefaultDeclarationKind::TSInterfaceDeclaration(it) => {
                let value = self.interface(it);
                self.out.declare(span(&it.id), self.out.binding(BindingKind::Item, value));
                (Some(&it.id), value)
            }
            ExportDefaultDeclarationKind::Identifier(it) => {
                let value = self.out.name(span(&**it), Space::ANY);
                return self.out.imply("default", self.export(value));
            }
            other => (None, other.as_expression().map_or(UNKNOWN, |value| self.value(value))),
        };
        match name {
            Some(name) => self.export_local(name.name.as_str(), "default"),
            None => {
                self.out.imply("default", New { kind: BindingKind::Variable, ..self.export(value) })
            }
        }
    }

    /// Reads `exports.a = …` or `module.exports = …`, and gives its value.
    pub(super) fn common_js_export(&mut self, it: &AssignmentExpression<'a>) -> Option<TermId> {
        let AssignmentTarget::StaticMemberExpression(target) = &it.left else { return None };
        let scope = self.out.found.exports;
        match (&self.out.text[span(&target.object)], target.property.name.as_str(), &it.right) {
            ("exports" | "module.exports", _, value) => {
                let new = self.exported(value);
                self.out.declare(span(&target.property), New { scope, ..new });
            }
            ("module", "exports", Expression::ObjectExpression(object)) => {
                for property in &object.properties {
                    match property {
                        ObjectPropertyKind::ObjectProperty(it) if it.shorthand => {
                            let value =
                                self.out.implied_name(&self.out.text[span(&it.key)], Space::VALUE);
                            self.declare_member(&it.key, scope, self.export(value));
                            self.value(&it.value);
                            self.out.pair(Separator::Colon);
                        }
                        ObjectPropertyKind::ObjectProperty(it) => {
                            let new = self.exported(&it.value);
                            self.declare_member(&it.key, scope, new);
                        }
                        ObjectPropertyKind::SpreadProperty(it) => {
                            let module = self.value(&it.argument);
                            self.out.scope_mut(scope).globs.push(module);
                        }
                    }
                }
            }
            ("module", "exports", value) => {
                let new = self.exported(value);
                self.out.imply("module.exports", New { scope, ..new });
            }
            _ => return None,
        }
        Some(UNKNOWN)
    }

    /// A name that is exported is still the same declaration.
    fn exported(&mut self, value: &Expression<'a>) -> New {
        let new = self.initialized(value);
        if matches!(value, Expression::Identifier(_)) || is_import(value) {
            self.export(new.value)
        } else {
            new
        }
    }
}
