//! Rust's tree of modules, and the crates of a workspace.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use lensfs_syntax::bindings::{ScopeId, ScopeKind, Space};

use super::foreign::Foreign;
use super::modules::{Package, joined};
use super::values::{Value, Values};
use super::{BoundFile, MemberScope, Program, has_extension, is_in};

const DEEPEST_MODULE: usize = 64;

/// A string in a table of a manifest.
fn setting<'a>(manifest: &'a str, table: &str, key: &str) -> Option<&'a str> {
    let lines = manifest.lines().map(str::trim).skip_while(|line| *line != table).skip(1);
    lines.take_while(|line| !line.starts_with('[')).find_map(|line| {
        line.strip_prefix(key)?.trim_start().strip_prefix('=')?.split(['"', '\'']).nth(1)
    })
}

/// The scope itself, and those around it, that are modules.
fn modules_around(body: &MemberScope) -> impl Iterator<Item = MemberScope> {
    let bindings = &body.file.bindings;
    let scopes = std::iter::successors(Some(body.id), |id| bindings[*id].parent);
    scopes.filter(|id| bindings[*id].kind == ScopeKind::Module).map(|id| body.file.body(id))
}

impl Program<'_> {
    fn crates(&self) -> Rc<[Package]> {
        self.packages("Cargo.toml", |text| {
            let name = setting(text, "[lib]", "name").or(setting(text, "[package]", "name"));
            Some(name?.replace('-', "_"))
        })
    }

    pub(super) fn crate_dir<'f>(&self, file: &'f BoundFile) -> &'f Path {
        let has_manifest = |dir: &&Path| self.document(&dir.join("Cargo.toml")).is_some();
        file.dir().ancestors().find(has_manifest).unwrap_or(Path::new(""))
    }

    pub(super) fn extern_crate(&self, from: &BoundFile, name: &str) -> Values {
        let crates = self.crates();
        if let Some(own) = crates.iter().find(|package| package.name == name) {
            let root = setting(&own.manifest, "[lib]", "path").unwrap_or("src/lib.rs");
            let found = joined(&own.dir, root).and_then(|path| self.module_at(&path));
            return found.unwrap_or(Value::Unknown).into();
        }
        // One that is given a `path` or another `package` may be the workspace's own.
        let mut lines = (crates.iter().filter(|package| from.path.starts_with(&package.dir)))
            .flat_map(|package| package.manifest.lines())
            .filter(|line| {
                let key =
                    line.trim_start_matches("[dependencies.").split([' ', '=', '.', ']']).next();
                key.is_some_and(|key| key.replace('-', "_") == name)
            })
            .peekable();
        let is_dependency = lines.peek().is_some()
            && lines.all(|line| !line.contains("path =") && !line.contains("package ="));
        let is_foreign = is_dependency || is_in("alloc core proc_macro std", name);
        if is_foreign { Foreign::module(name).into() } else { Values::unknown() }
    }

    /// The file of `mod name;`.
    pub(super) fn submodule(&self, holder: &MemberScope, name: &str) -> Values {
        let file = &holder.file;
        let mut inline: Vec<String> =
            modules_around(holder).filter_map(|it| it.name().map(String::from)).collect();
        inline.reverse();
        let below: PathBuf = inline.iter().map(String::as_str).chain([name]).collect();
        // The modules of a crate's root and of a `mod.rs` are beside it.
        let dirs = [file.path.with_extension(""), file.dir().into()];
        let paths = dirs.iter().map(|dir| dir.join(&below));
        let mut paths = paths.flat_map(|it| [it.with_added_extension("rs"), it.join("mod.rs")]);
        paths.find_map(|path| self.module_at(&path)).unwrap_or(Value::Unknown).into()
    }

    /// What `self`, `super` or `crate` means in a path.
    pub(super) fn path_keyword(
        &self,
        from: &MemberScope,
        word: &str,
        space: Space,
    ) -> Option<Values> {
        if !is_in("self super crate", word) || !space.overlaps(Space::TYPE) {
            return None;
        }
        let own = modules_around(from).next();
        let mut upward =
            std::iter::successors(own, |it| self.parent_module(it)).take(DEEPEST_MODULE);
        let found = match word {
            "self" => upward.next(),
            "super" => upward.nth(1),
            _ => upward.last(),
        };
        Some(found.map_or(Value::Unknown, Value::Module).into())
    }

    fn parent_module(&self, module: &MemberScope) -> Option<MemberScope> {
        if module.id != ScopeId::FILE {
            return modules_around(module).nth(1);
        }
        let file = &module.file;
        let own = if file.path.ends_with("mod.rs") { file.dir() } else { &file.path };
        let (name, dir) = (own.file_stem()?.to_str()?, own.parent()?);
        let above = [dir.with_added_extension("rs").into()];
        let beside = self.paths_below(dir).filter(|it| it.parent() == Some(dir));
        let paths = above.iter().chain(beside).filter(|it| has_extension(it, "rs"));
        let holders = self.files_with(paths, &[&format!("mod {name};")]);
        let is_it = Values::from(Value::Module(module.clone()));
        let mut tops = holders.iter().filter(|it| *it != file).map(|it| it.body(ScopeId::FILE));
        tops.find(|top| self.submodule(top, name) == is_it)
    }
}
