//! Python's imports, and `__all__`.

use std::ops::Range;

use ruff_python_ast::{Expr, StmtImport, StmtImportFrom};

use super::{PythonCollector, last_word, span};
use crate::bindings::{BindingKind, ScopeId, Separator, Space};

impl PythonCollector<'_> {
    /// The parts of `a.b.c` name modules, and no declarations.
    fn module_path(&mut self, path: Range<usize>) {
        let mut start = path.start;
        for part in self.out.text[path].split('.') {
            self.out.unrelated(start..start + part.len());
            start += part.len() + 1;
        }
    }

    pub(super) fn import(&mut self, import: &StmtImport) {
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

    pub(super) fn import_from(&mut self, import: &StmtImportFrom) {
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
    pub(super) fn exports(&mut self, target: &Expr, list: &Expr) {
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
