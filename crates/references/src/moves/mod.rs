//! What the names of moved code, and those of its new file, mean before the move and after it.

mod surroundings;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use lensfs_search::Query;
use lensfs_syntax::SymbolKind;
use lensfs_syntax::bindings::{
    BindingKind, Ecosystem, Flow, Mention, ScopeId, Space, Term, TermId,
};
use lensfs_text::scan::{show_line, show_path};

use super::Rewritten;
use super::resolve::{BoundFile, Declaration, PlannedFiles, Program, Value};

/// What Python gives each module a value of its own for.
const PER_MODULE: [&str; 5] = ["__name__", "__file__", "__package__", "__spec__", "globals"];

/// A declaration's old file and span, and its new file.
pub struct DeclarationMove<'a> {
    pub from: &'a Path,
    pub span: Range<usize>,
    pub to: &'a Path,
}

#[derive(Default)]
pub struct Consequences {
    /// The names that moved code took from the top of its old file, and that its new one lacks.
    pub missing: Vec<String>,
    /// What moved code finds by the place of its file.
    pub relative: Vec<String>,
    /// How a name would come to mean something else.
    pub conflict: Option<String>,
    /// What else may break, each with its tag.
    pub warnings: Vec<String>,
    /// The language, if it has no bindings.
    pub unchecked: Option<&'static str>,
}

/// The files before and after an edit that has moves.
pub struct Moves<'a> {
    old: Program<'a>,
    new: Program<'a>,
    all: &'a [DeclarationMove<'a>],
}

/// Where a name leads, in words that a move does not change. Empty if nothing binds it.
type NameOrigin = BTreeSet<String>;

impl<'a> Moves<'a> {
    pub fn new(
        query: Query<'a>,
        edit: &[Rewritten<'_>],
        all: &'a [DeclarationMove<'a>],
    ) -> Moves<'a> {
        let come =
            edit.iter().filter_map(|it| it.after).map(|it| (it.0.to_owned(), Some(it.1.clone())));
        Moves {
            old: Program::new(query, PlannedFiles::new()),
            new: Program::new(query, come.collect()),
            all,
        }
    }

    /// Of the moves from one file to another.
    pub fn consequences(&self, from: &Path, to: &Path) -> Consequences {
        let mut found = Consequences::default();
        let Some((source, destination)) = self.old.file(from).zip(self.new.file(to)) else {
            let language = self.old.document(from).and_then(|it| it.language);
            found.unchecked = language.filter(|it| it.is_code() && from != to).map(|it| it.name);
            return found;
        };
        let is_moved = |at: usize| self.destination(from, at) == Some(to);
        let (bindings, there) = (&source.bindings, self.old.file(to));
        let mut conflicts = Vec::from_iter(self.parted_variable(&source, to));
        for mention in bindings.mentions.iter().filter(|it| is_moved(it.span().start) && from != to)
        {
            if let Term::Declaration(id) = bindings[mention.term] {
                let own = source.declaration(id);
                let is_elsewhere =
                    from.parent() != to.parent() && own.binding().kind == BindingKind::Import;
                let spelled = spelling(&source, own.binding().value);
                found
                    .relative
                    .extend((is_elsewhere && spelled.starts_with('.')).then(|| own.word().into()));
            }
            let Some((word, space)) = top_name(&source, mention) else { continue };
            let was = self.origin(&self.old, &source, word, space);
            let is = self.origin(&self.new, &destination, word, space);
            let had = there.as_ref().map(|it| self.origin(&self.old, it, word, space));
            if is.is_empty() && !was.is_empty() {
                found.missing.push(word.into());
            } else if let Some(part) = surroundings::half_imported(&source, mention, &destination) {
                found.missing.push(part);
            } else if is.is_empty()
                && source.ecosystem == Ecosystem::Python
                && PER_MODULE.contains(&word)
            {
                found.relative.push(word.into());
            } else if is != was
                && had.is_some_and(|had| had != was && !had.is_empty() && !had.is_disjoint(&is))
            {
                conflicts.push(format!(
                    "it uses `{word}`, which means something else in {}",
                    show_path(to)
                ));
            }
        }
        for (file, mention) in
            there.iter().flat_map(|it| it.bindings.mentions.iter().map(move |one| (it, one)))
        {
            let Some((word, space)) = top_name(file, mention).filter(|_| from != to) else {
                continue;
            };
            let arrives =
                |it: &Declaration| it.binding().start.is_some_and(|at| is_moved(at as usize));
            if source.body(ScopeId::FILE).named(word, space).iter().any(arrives)
                && self.origin(&self.old, file, word, space)
                    != self.origin(&self.new, &destination, word, space)
            {
                let line = file.document.lines().line_at(mention.span().start);
                conflicts
                    .push(format!("`{word}` at {}:{line} would come to mean it", show_path(to)));
            }
        }
        let top = bindings[ScopeId::FILE].bindings.iter().map(|id| source.declaration(*id));
        let mut arriving: Vec<Declaration> =
            top.filter(|it| it.binding().start.is_some_and(|at| is_moved(at as usize))).collect();
        arriving.dedup_by(|a, b| a.word() == b.word());
        let spans = self.all.iter().filter(|it| (it.from, it.to) == (from, to));
        let route = surroundings::MoveRoute {
            moves: self,
            source: &source,
            destination: &destination,
            spans: spans.map(|it| it.span.clone()).collect(),
            arriving,
        };
        conflicts.extend(route.starred_over());
        found.relative.extend(route.relative());
        found.warnings = route.warnings();
        let is_lazy = |file: &BoundFile| {
            file.body(ScopeId::FILE)
                .named("annotations", Space::ANY)
                .iter()
                .any(|it| spelling(file, it.binding().value).starts_with("__future__"))
        };
        if is_lazy(&source) && !is_lazy(&destination) && route.texts().any(has_annotation) {
            found.missing.push("annotations (of __future__)".into());
        }
        for names in [&mut found.missing, &mut found.relative] {
            let mut seen = BTreeSet::new();
            names.retain(|it| seen.insert(it.clone()));
        }
        Consequences { conflict: conflicts.first().map(|it| show_line(it.as_bytes())), ..found }
    }

    fn destination(&self, path: &Path, at: usize) -> Option<&Path> {
        self.all.iter().find(|it| it.from == path && it.span.contains(&at)).map(|it| it.to)
    }

    /// A module's variable that code assigns, and that the move would leave in two files. Python's
    /// import copies a value, and JavaScript's cannot be assigned.
    fn parted_variable(&self, file: &BoundFile, to: &Path) -> Option<String> {
        let (bindings, top) = (&file.bindings, file.body(ScopeId::FILE));
        let home = |at: usize| self.destination(&file.path, at).unwrap_or(&file.path);
        let are_parted =
            |a: usize, b: usize| home(a) != home(b) && [home(a), home(b)].contains(&to);
        let start = |it: &Declaration| it.binding().start.map(|at| at as usize);
        let why = |word: &str, at: usize| {
            let (path, line) = (show_path(&file.path), file.document.lines().line_at(at));
            format!("the global `{word}` is assigned at {path}:{line}, and would be in two files")
        };
        let outline = file.document.outline().ok()?;
        match file.ecosystem {
            Ecosystem::Python => {
                let is_in_function = |at: &usize| {
                    let around = outline.enclosing(&(*at..*at));
                    around
                        .is_some_and(|it| it.name_span.start != *at && it.kind != SymbolKind::Const)
                };
                top.scope().bindings.iter().map(|id| file.declaration(*id)).find_map(|own| {
                    let at = start(&own).filter(is_in_function)?;
                    let is_parted = |it: &Mention| {
                        file.document.text()[it.span()] == *own.word().as_bytes()
                            && are_parted(at, it.span().start)
                            && self
                                .old
                                .meaning(file, it.term)
                                .declarations
                                .iter()
                                .any(|it| it.holder() == top)
                    };
                    bindings.mentions.iter().any(is_parted).then(|| why(own.word(), at))
                })
            }
            Ecosystem::EcmaScript => bindings.flows.iter().find_map(|flow| {
                let Flow::Assign(name) = *flow else { return None };
                let Term::Name { at, .. } = bindings[name] else { return None };
                let own = self
                    .old
                    .meaning(file, name)
                    .declarations
                    .pop()
                    .filter(|it| it.holder() == top)?;
                are_parted(at as usize, start(&own)?).then(|| why(own.word(), at as usize))
            }),
            Ecosystem::Go | Ecosystem::Rust => None,
        }
    }

    /// Of a name at the top of a file, in the old program or the new.
    fn origin(
        &self,
        program: &Program<'_>,
        file: &BoundFile,
        word: &str,
        space: Space,
    ) -> NameOrigin {
        let (top, is_old) = (file.body(ScopeId::FILE), std::ptr::eq(program, &self.old));
        let meaning = program.lookup(&top, word, u32::MAX, space);
        let declared = meaning.declarations.iter().map(|it| {
            let at = it.binding().start.filter(|_| is_old);
            let path = at.and_then(|at| self.destination(&it.file.path, at as usize));
            format!("{} in {}", it.word(), path.unwrap_or(&it.file.path).display())
        });
        let modules = meaning.others.iter().filter_map(|it| match it {
            Value::Module(body) => {
                Some(format!("{:?} of {}", body.name(), body.file.path.display()))
            }
            Value::Directory(dir, _) => Some(dir.display().to_string()),
            _ => None,
        });
        let mut origin: NameOrigin = declared.chain(modules).collect();
        // What comes from outside the workspace is known by how it is imported.
        if origin.is_empty() {
            origin
                .extend(top.named(word, space).iter().map(|it| spelling(file, it.binding().value)));
        }
        origin.extend((origin.is_empty() && !meaning.is_missing()).then(|| "unknown".into()));
        origin
    }
}

/// The word of a mention that is looked up at the top of its file.
fn top_name<'f>(file: &'f BoundFile, mention: &Mention) -> Option<(&'f str, Space)> {
    let bindings = &file.bindings;
    let Term::Name { word, scope, at, space } = bindings[mention.term] else { return None };
    let mut scopes = std::iter::successors(Some(scope), |id| bindings[*id].parent);
    let is_local = scopes.any(|id| {
        id != ScopeId::FILE && !bindings.visible(id, &bindings[word], at, space).is_empty()
    });
    (!is_local).then_some((&bindings[word], space))
}

/// The path that an import names.
fn spelling(file: &BoundFile, term: TermId) -> String {
    let (bindings, mut parts) = (&file.bindings, Vec::new());
    let mut next = Some(term);
    while let Some(term) = next.take() {
        match bindings[term] {
            Term::Member { of, word, .. } => {
                parts.push(&*bindings[word]);
                next = Some(of);
            }
            Term::Name { word, .. } | Term::Module(word) => {
                parts.push(bindings[word].trim_start_matches("node:"))
            }
            _ => {}
        }
    }
    parts.reverse();
    parts.join(".")
}

/// Whether a Python signature may have an annotation, which a module without the future import evaluates.
fn has_annotation(code: &[u8]) -> bool {
    use bstr::ByteSlice;
    code.contains_str("->") || code.contains_str(": ")
}
