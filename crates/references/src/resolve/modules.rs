//! From what an import spells to the files that it means.
//!
//! A module is foreign only if nothing in the workspace could be it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::Ecosystem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::foreign::Foreign;
use super::values::{Value, Values};
use super::{BoundFile, Program, has_extension, is_in, remembered};

const SCRIPT_ENDINGS: [&str; 9] =
    [".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs", ".d.ts"];
/// A project's own directory of such a name is not what an import means.
const PYTHON_TYPING: &str = "__future__ abc collections typing typing_extensions";
const NODE_MODULES: &str = "assert buffer child_process crypto events fs http https net os path \
    process stream url util zlib";

const DEPENDENCIES: [&str; 3] = ["dependencies", "devDependencies", "peerDependencies"];

pub type PythonRoots = FxHashMap<OsString, BTreeSet<PathBuf>>;

/// A directory with a manifest.
pub struct Package {
    pub dir: PathBuf,
    pub name: String,
    pub manifest: String,
}

impl Package {
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }
}

impl Program<'_> {
    pub(super) fn module(&self, from: &BoundFile, specifier: &str) -> Values {
        let key = (from.ecosystem, from.dir().to_owned(), specifier.to_owned());
        remembered(&self.modules, key, || match from.ecosystem {
            Ecosystem::EcmaScript => self.script_import(from.dir(), specifier),
            Ecosystem::Go => self.go_import(from.dir(), specifier),
            Ecosystem::Python => self.python_import(from.dir(), specifier),
            Ecosystem::Rust => self.extern_crate(from, specifier),
        })
    }

    pub(super) fn module_at(&self, path: &Path) -> Option<Value> {
        self.file(path).map(|file| Value::Module(file.body(file.bindings.exports)))
    }

    pub(super) fn packages(
        &self,
        manifest: &'static str,
        name_in: fn(&str) -> Option<String>,
    ) -> Rc<[Package]> {
        let package = |path: &Arc<Path>| {
            let manifest = self.document(path)?.text().to_str_lossy().replace('\u{feff}', "");
            let name = name_in(&manifest).unwrap_or_default();
            Some(Package { dir: path.parent()?.into(), name, manifest })
        };
        remembered(&self.packages, manifest, || {
            self.paths()
                .iter()
                .filter(|path| path.ends_with(manifest))
                .filter_map(package)
                .collect()
        })
    }

    /// `path` has no extension.
    pub(super) fn python_module(&self, path: &Path) -> Values {
        let files = |stem: PathBuf| -> Vec<Value> {
            let paths = ["py", "pyi"].map(|extension| stem.with_added_extension(extension));
            paths.iter().filter_map(|path| self.module_at(path)).take(1).collect()
        };
        let mut all = files(path.join("__init__"));
        if all.is_empty() {
            all = files(path.into());
        }
        match self.paths_below(path).any(|below| has_extension(below, "py")) {
            _ if !all.is_empty() => Values { all, is_guess: false },
            true => Value::Directory(path.into(), Ecosystem::Python).into(),
            false => Values::unknown(),
        }
    }

    fn python_import(&self, dir: &Path, specifier: &str) -> Values {
        let dotted = specifier.trim_start_matches('.');
        let below: PathBuf = dotted.split('.').filter(|part| !part.is_empty()).collect();
        if let Some(up) = (specifier.len() - dotted.len()).checked_sub(1) {
            let package = dir.ancestors().nth(up);
            return package.map_or_else(Values::unknown, |it| self.python_module(&it.join(below)));
        }
        let top = dotted.split('.').next().unwrap_or(dotted);
        if let Some(inside) = self.below_root_package(&below) {
            return inside.map_or_else(Values::unknown, |path| self.python_module(path));
        }
        let mut roots: Vec<&Path> = self
            .python_roots()
            .get(OsStr::new(top))
            .into_iter()
            .flatten()
            .map(|it| &**it)
            .collect();
        if roots.is_empty() || is_in(PYTHON_TYPING, top) {
            return Foreign::module(top).into();
        }
        // A package's own directory is seldom on the path.
        roots.retain(|root| self.document(&root.join("__init__.py")).is_none());
        let found = |root: &&Path| {
            Some(self.python_module(&root.join(&below))).filter(|it| *it != Values::unknown())
        };
        let mut choices: Vec<(&Path, Values)> =
            roots.iter().filter_map(|root| Some((*root, found(root)?))).collect();
        match choices.iter().rposition(|(root, _)| dir.starts_with(root)) {
            _ if choices.is_empty() => Values::unknown(),
            Some(nearest) if choices.len() > 1 => choices.swap_remove(nearest).1.guessed(),
            _ => choices.into_iter().map(|(_, modules)| modules).collect(),
        }
    }

    /// By the name of a module or a package, the directories that hold one.
    fn python_roots(&self) -> &PythonRoots {
        self.python_roots.get_or_init(|| {
            // A module that an edit removes does not become another package's.
            let paths =
                self.paths().iter().map(|it| &**it).chain(self.planned.keys().map(|it| &**it));
            let modules = paths.filter(|it| has_extension(it, "py") || has_extension(it, "pyi"));
            let (mut roots, mut seen) = (PythonRoots::default(), FxHashSet::default());
            for module in modules {
                for part in module.ancestors().take_while(|part| seen.insert(part.as_os_str())) {
                    if let (Some(name), Some(dir)) = (part.file_stem(), part.parent()) {
                        roots.entry(name.into()).or_default().insert(dir.into());
                    }
                }
            }
            roots
        })
    }

    /// For a workspace that is itself a package or a part of one, and a module of that package: its
    /// path in the workspace, if it has one.
    fn below_root_package<'p>(&self, module: &'p Path) -> Option<Option<&'p Path>> {
        self.document(Path::new("__init__.py"))?;
        let (root, top) = (self.query.workspace.aliases.last()?, module.iter().next()?);
        let above = root.ancestors().find(|dir| dir.file_name() == Some(top))?.parent()?;
        Some(module.strip_prefix(root.strip_prefix(above).ok()?).ok())
    }

    fn script_at(&self, path: &Path) -> Option<Value> {
        // TypeScript imports `a.ts` as `a.js`.
        let is_script = SCRIPT_ENDINGS.iter().any(|ending| has_extension(path, &ending[1..]));
        let stem = if is_script { path.with_extension("") } else { path.into() };
        let stems = [stem, path.join("index")];
        let spelled = stems
            .iter()
            .flat_map(|stem| SCRIPT_ENDINGS.map(|ending| stem.with_added_extension(&ending[1..])));
        let exact = is_script.then(|| path.to_owned());
        exact.into_iter().chain(spelled).find_map(|path| self.module_at(&path))
    }

    fn script_import(&self, dir: &Path, specifier: &str) -> Values {
        if specifier.starts_with('.') {
            let found = joined(dir, specifier).and_then(|path| self.script_at(&path));
            return found.unwrap_or(Value::Unknown).into();
        }
        let packages = self.packages("package.json", |text| {
            Some(serde_json::from_str::<serde_json::Value>(text).ok()?["name"].as_str()?.into())
        });
        let parts = if specifier.starts_with('@') { 2 } else { 1 };
        let name = specifier.split('/').take(parts).collect::<Vec<_>>().join("/");
        let rest = specifier[name.len()..].trim_start_matches('/');
        // Only a build knows what `exports` and `paths` lead to, so these are the usual layouts.
        let guess = |dirs: Vec<&Path>, rest: &str| {
            let paths = dirs.into_iter().flat_map(|dir| [dir.join("src"), dir.into()]);
            let found =
                paths.filter_map(|dir| joined(&dir, rest)).find_map(|it| self.script_at(&it));
            Values::from(found.unwrap_or(Value::Unknown)).guessed()
        };
        if let Some(own) = packages.iter().find(|package| package.name == name) {
            return guess(vec![&own.dir], rest);
        }
        let is_dependency = |package: &Package| {
            let manifest =
                if dir.starts_with(&package.dir) { package.json() } else { Default::default() };
            let mut versions =
                DEPENDENCIES.iter().filter_map(|table| manifest[table][&name].as_str());
            // One such as `file:../a` may be the workspace's own.
            versions.any(|version| !version.contains(':'))
        };
        if name.starts_with("node:")
            || is_in(NODE_MODULES, &name)
            || packages.iter().any(is_dependency)
        {
            return Foreign::module(&name).into();
        }
        guess(dir.ancestors().collect(), specifier.trim_start_matches(['@', '~', '#', '$', '/']))
    }

    fn go_import(&self, dir: &Path, specifier: &str) -> Values {
        let packages = self.packages("go.mod", |text| {
            let line = text.lines().find_map(|line| line.trim().strip_prefix("module"))?;
            Some(line.split_whitespace().next()?.trim_matches('"').into())
        });
        let inside = |package: &Package| {
            let rest = Path::new(specifier).strip_prefix(&package.name).ok()?;
            (!package.name.is_empty()).then(|| (package.name.len(), package.dir.join(rest)))
        };
        let has_module = packages.iter().any(|package| dir.starts_with(&package.dir));
        let is_standard = specifier.split('/').next().is_some_and(|host| !host.contains('.'));
        let last = specifier.rsplit('/').next().unwrap_or(specifier);
        let is_here =
            || self.paths().iter().any(|it| it.parent().is_some_and(|it| it.ends_with(last)));
        match packages.iter().filter_map(inside).max() {
            Some((_, dir)) => Value::Directory(dir.into(), Ecosystem::Go).into(),
            None if has_module || (is_standard && !is_here()) => Foreign::module(last).into(),
            None => Values::unknown(),
        }
    }
}

/// `None` if it leaves the workspace.
pub fn joined(dir: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = dir.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(path)
}
