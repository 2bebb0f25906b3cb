//! Evaluating the terms of [`Bindings`] across files. Each file is read when a term first leads to it.
//!
//! Whatever cannot be followed is unknown, and what is unknown proves nothing.

mod crates;
mod foreign;
mod lookup;
mod members;
mod modules;
mod values;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{
    Binding, BindingId, BindingKind, Bindings, Ecosystem, NameScope, ScopeId, Space, TermId,
};
use rustc_hash::FxHashMap;

pub use lookup::{Meaning, OtherMeanings};
pub use values::{Value, Values};

use lensfs_search::Query;
use lensfs_workspace::document::Document;

/// About what a parsed file takes for each of its bytes.
pub const PARSED_WEIGHT: usize = 12;

/// The files that an edit would leave. `None` for one that it removes.
pub type PlannedFiles = BTreeMap<PathBuf, Option<Arc<Document>>>;

type Memo<Key, Found> = RefCell<FxHashMap<Key, Found>>;

pub struct Program<'a> {
    /// Terms also lead out of its scope.
    pub query: Query<'a>,
    planned: PlannedFiles,
    documents: Memo<PathBuf, Option<Arc<Document>>>,
    files: Memo<PathBuf, Option<BoundFile>>,
    paths: OnceCell<Vec<Arc<Path>>>,
    python_roots: OnceCell<modules::PythonRoots>,
    packages: Memo<&'static str, Rc<[modules::Package]>>,
    modules: Memo<(Ecosystem, PathBuf, String), Values>,
    /// `None` while it is being worked out.
    values: Memo<(BoundFile, TermId), Option<Values>>,
    own_members: Memo<(MemberScope, String, Space), Vec<Declaration>>,
    extensions: Memo<MemberScope, Rc<[MemberScope]>>,
    /// The imports that are being followed.
    following: RefCell<Vec<Declaration>>,
    /// The members and module variables with no annotation that evaluation has gone through.
    pub untyped: RefCell<BTreeSet<String>>,
    depth: Cell<usize>,
}

/// A file in a language that has bindings.
#[derive(Clone)]
pub struct BoundFile(Rc<BoundFileParts>);

pub struct BoundFileParts {
    pub path: Arc<Path>,
    pub document: Arc<Document>,
    pub bindings: Arc<Bindings>,
    pub ecosystem: Ecosystem,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Declaration {
    pub file: BoundFile,
    pub id: BindingId,
}

/// The scope of a type's members, or of a module's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MemberScope {
    pub file: BoundFile,
    pub id: ScopeId,
}

impl Deref for BoundFile {
    type Target = BoundFileParts;

    fn deref(&self) -> &BoundFileParts {
        &self.0
    }
}

impl PartialEq for BoundFile {
    fn eq(&self, other: &BoundFile) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for BoundFile {}

impl Hash for BoundFile {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Rc::as_ptr(&self.0).hash(hasher)
    }
}

impl BoundFile {
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// JavaScript with no import or export, whose names all such files may share.
    pub fn is_script(&self) -> bool {
        let (bindings, exports) = (&self.bindings, &self.bindings[self.bindings.exports]);
        self.ecosystem == Ecosystem::EcmaScript
            && exports.bindings.is_empty()
            && exports.globs.is_empty()
            && !self.document.text().contains_str("export {}")
            && bindings.binding_ids().all(|id| bindings[id].kind != BindingKind::Import)
    }

    pub fn body(&self, id: ScopeId) -> MemberScope {
        MemberScope { file: self.clone(), id }
    }

    pub fn declaration(&self, id: BindingId) -> Declaration {
        Declaration { file: self.clone(), id }
    }
}

impl Declaration {
    pub fn binding(&self) -> &Binding {
        &self.file.bindings[self.id]
    }

    pub fn word(&self) -> &str {
        &self.file.bindings[self.binding().word]
    }

    pub fn holder(&self) -> MemberScope {
        self.file.body(self.binding().scope)
    }

    pub fn is_shared_by_scripts(&self) -> bool {
        self.binding().scope == ScopeId::FILE && self.file.is_script()
    }

    pub fn is_member(&self) -> bool {
        self.holder().scope().kind.has_members()
    }
}

impl MemberScope {
    pub fn scope(&self) -> &NameScope {
        &self.file.bindings[self.id]
    }

    pub fn name(&self) -> Option<&str> {
        self.scope().name.map(|name| &*self.file.bindings[name])
    }

    /// What it binds under that name itself.
    pub fn named(&self, word: &str, space: Space) -> Vec<Declaration> {
        let all = self.file.bindings.named(self.id, word).iter();
        let fitting = all.filter(|id| self.file.bindings[**id].space.overlaps(space));
        fitting.map(|id| self.file.declaration(*id)).collect()
    }
}

impl<'a> Program<'a> {
    pub fn new(query: Query<'a>, planned: PlannedFiles) -> Program<'a> {
        Program {
            query,
            documents: RefCell::new(planned.clone().into_iter().collect()),
            planned,
            files: Memo::default(),
            paths: OnceCell::new(),
            python_roots: OnceCell::new(),
            packages: Memo::default(),
            modules: Memo::default(),
            values: Memo::default(),
            own_members: Memo::default(),
            extensions: Memo::default(),
            following: RefCell::default(),
            untyped: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    /// Takes a document that has been read, and gives the one that counts: a file has one version.
    pub fn adopt(&self, path: &Path, document: Arc<Document>) -> Arc<Document> {
        let mut documents = self.documents.borrow_mut();
        documents.entry(path.into()).or_default().get_or_insert(document).clone()
    }

    pub fn document(&self, path: &Path) -> Option<Arc<Document>> {
        remembered(&self.documents, path.into(), || {
            let Query { workspace, budget, .. } = self.query;
            let document = workspace.load(path, budget).ok()?.document;
            budget.charge(document.bytes.len());
            Some(document)
        })
    }

    pub fn file(&self, path: &Path) -> Option<BoundFile> {
        remembered(&self.files, path.into(), || {
            let document = self.document(path)?;
            let ecosystem = document.language?.ecosystem()?;
            let bindings = document.bindings_within(self.query.budget).ok()?.clone();
            self.query.budget.charge(PARSED_WEIGHT * document.bytes.len());
            Some(BoundFile(Rc::new(BoundFileParts {
                path: path.into(),
                document,
                bindings,
                ecosystem,
            })))
        })
    }

    /// Every file of the workspace, in order.
    fn paths(&self) -> &[Arc<Path>] {
        self.paths.get_or_init(|| {
            let mut paths = Query { scope: &Default::default(), ..self.query }.files().files;
            paths.retain(|path| !self.planned.contains_key(&**path));
            let made = self.planned.iter().filter(|(_, document)| document.is_some());
            paths.extend(made.map(|(path, _)| path.as_path().into()));
            paths.sort();
            paths
        })
    }

    fn paths_below<'p>(&'p self, dir: &'p Path) -> impl Iterator<Item = &'p Arc<Path>> {
        let rest = &self.paths()[self.paths().partition_point(|path| &**path < dir)..];
        rest.iter().take_while(move |path| path.starts_with(dir))
    }

    /// Parses only those of the files that hold all the words.
    fn files_with<'p>(
        &self,
        paths: impl Iterator<Item = &'p Arc<Path>>,
        words: &[&str],
    ) -> Vec<BoundFile> {
        let holds = |path: &&Arc<Path>| {
            let document = self.document(path);
            document.is_some_and(|it| words.iter().all(|word| it.text().contains_str(word)))
        };
        let in_time = paths.take_while(|_| !self.query.budget.is_spent());
        in_time.filter(holds).filter_map(|path| self.file(path)).collect()
    }
}

/// `find` may use the same memo.
fn remembered<Key: Hash + Eq, Found: Clone>(
    memo: &Memo<Key, Found>,
    key: Key,
    find: impl FnOnce() -> Found,
) -> Found {
    if let Some(known) = memo.borrow().get(&key) {
        return known.clone();
    }
    let found = find();
    memo.borrow_mut().insert(key, found.clone());
    found
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// Whether it is one of the words in the list.
pub fn is_in(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
