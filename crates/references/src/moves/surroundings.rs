//! What moved code has from its place and not by a name: order, paths, privacy and build conditions.

use std::ops::Range;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, Mention, ScopeId, Space, Term};
use lensfs_text::lines::line_start;
use lensfs_text::scan::{show_line, show_path};
use lensfs_text::words::is_name_byte;

use super::{Moves, top_name};
use crate::Spot;
use crate::candidates::{Candidates, spots};
use crate::groups::places;
use crate::resolve::{BoundFile, Declaration, is_in};

const MOST_PLACES: usize = 8;
/// The last parts of a Go file's name that decide when it is built.
const GO_SUFFIXES: &str = "386 aix amd64 android arm arm64 darwin dragonfly freebsd illumos ios js \
    linux loong64 mips mips64 netbsd openbsd plan9 ppc64 ppc64le riscv64 s390x solaris test wasip1 \
    wasm windows";

/// The moves from one file to another.
pub struct MoveRoute<'a> {
    pub moves: &'a Moves<'a>,
    /// As it is before the edit.
    pub source: &'a BoundFile,
    /// As it is after the edit.
    pub destination: &'a BoundFile,
    pub spans: Vec<Range<usize>>,
    /// What the moved code declares at the top of the source.
    pub arriving: Vec<Declaration>,
}

impl MoveRoute<'_> {
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| &self.source.document.text()[span.clone()])
    }

    fn leaves_file(&self) -> bool {
        self.source.path != self.destination.path
    }

    fn leaves_dir(&self) -> bool {
        self.source.dir() != self.destination.dir()
    }

    /// The forms in the moved code that start from its file or directory.
    pub fn relative(&self) -> Vec<String> {
        let (of_file, of_dir): (&[&str], &[&str]) = match self.source.ecosystem {
            Ecosystem::EcmaScript => (
                &["import.meta.url", "import.meta.filename", "__filename"],
                &[
                    "import.meta.dirname",
                    "__dirname",
                    "import('.",
                    "import(\".",
                    "import(`.",
                    "require('.",
                    "require(\".",
                ],
            ),
            Ecosystem::Rust => (&["module_path!"], &["include!", "include_str!", "include_bytes!"]),
            Ecosystem::Go => (&[], &["go:embed"]),
            Ecosystem::Python => (&[], &[]),
        };
        let forms = of_file.iter().filter(|_| self.leaves_file());
        let forms = forms.chain(of_dir.iter().filter(|_| self.leaves_dir()));
        let found = forms.filter(|form| self.texts().any(|text| text.contains_str(form)));
        found.map(|form| form.split('(').next().unwrap_or(form).into()).collect()
    }

    /// A third file whose `import *` would now replace a name of its own.
    pub fn starred_over(&self) -> Option<String> {
        let Moves { old, new, .. } = self.moves;
        let is_python = self.source.ecosystem == Ecosystem::Python && self.leaves_file();
        self.arriving.iter().filter(|_| is_python).find_map(|own| {
            let (word, files) =
                (own.word(), Candidates::with_word(old, old.query, own.word()).ok()?.files);
            let is_captured = |file: &BoundFile| {
                let was = old.lookup(&file.body(ScopeId::FILE), word, u32::MAX, Space::ANY);
                let arrives = |it: &Declaration| it.file == *self.destination;
                !was.is_missing()
                    && !was.declarations.contains(own)
                    && new
                        .file(&file.path)
                        .is_some_and(|it| new.starred_over(&it, word, word).iter().any(arrives))
            };
            let file = files.iter().filter_map(|it| old.file(&it.0)).find(is_captured)?;
            Some(format!("`import *` would make `{word}` mean it in {}", show_path(&file.path)))
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let (from, to) = (show_path(&self.source.path), show_path(&self.destination.path));
        let listed =
            |spots: Vec<Spot>| Some(places(&spots, MOST_PLACES)).filter(|it| !it.is_empty());
        let is_go = self.source.ecosystem == Ecosystem::Go;
        let has_members = self.source.bindings.mentions.iter().any(|it| {
            matches!(self.source.bindings[it.term], Term::Member { .. })
                && self.spans.iter().any(|span| span.contains(&it.span().start))
        });
        let unknown = match self.source.ecosystem {
            Ecosystem::Rust if self.leaves_file() => Some("privacy and the traits in scope"),
            Ecosystem::Go if self.leaves_dir() => Some("what is not exported"),
            _ => None,
        };
        [
            listed(self.early_uses()).map(|it| {
                format!("changed_meaning: it is now declared after it is needed at {it}")
            }),
            listed(self.old_paths())
                .map(|it| format!("named_in_string: these look for it in {from}: {it}")),
            (is_go && conditions(self.source) != conditions(self.destination)).then(|| {
                format!("changed_meaning: {to} is built under other conditions than {from}")
            }),
            Some(self.unused_imports().join(", "))
                .filter(|it| !it.is_empty())
                .map(|it| format!("unused_import: {from} must drop {it}")),
            self.lacks_module().then(|| format!("needs_import: no `mod` declares {to}")),
            unknown
                .filter(|_| has_members)
                .map(|it| format!("uses_unchecked: {it}, for the code moved to {to}")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The uses that run as the destination is loaded, before the declaration at its end has.
    fn early_uses(&self) -> Vec<Spot> {
        let (file, bindings, mut found) =
            (self.destination, &self.destination.bindings, Vec::new());
        let text = file.document.text();
        for word in self.arriving.iter().map(Declaration::word) {
            let declared = file.body(ScopeId::FILE).named(word, Space::VALUE);
            let declared = declared.iter().filter(|it| it.binding().kind != BindingKind::Import);
            let Some(start) = declared.filter_map(|it| it.binding().start).min() else { continue };
            let before = text[..start as usize].trim_end_with(|it| it == ' ' || it == '*');
            let wanted = match file.ecosystem {
                Ecosystem::Python => Space::ANY,
                Ecosystem::EcmaScript if !before.ends_with(b"function") => Space::VALUE,
                _ => continue,
            };
            let is_run = |it: &Mention| {
                matches!(bindings[it.term], Term::Name { scope, space, .. }
                    if space == wanted && (scope == ScopeId::FILE || bindings[scope].kind.has_members()))
                    && top_name(file, it).is_some()
                    && !text[line_start(text, it.span().start)..]
                        .trim_ascii_start()
                        .starts_with(b"global ")
                    && !matches!(text[..it.span().start].last(), Some(b'"' | b'\''))
            };
            let earlier =
                spots(&file.path, &file.document, word).filter(|it| it.span.start < start as usize);
            found.extend(earlier.filter(|it| bindings.mentions_at(&it.span).iter().any(is_run)));
        }
        found
    }

    /// Strings such as `"pkg.old.name"`, which mocks and entry points take.
    fn old_paths(&self) -> Vec<Spot> {
        let (new, source, mut found) = (&self.moves.new, self.source, Vec::new());
        let module = if source.path.ends_with("__init__.py") { source.dir() } else { &source.path };
        let stem = module.file_stem().unwrap_or_default().as_encoded_bytes();
        let is_python = source.ecosystem == Ecosystem::Python && self.leaves_file();
        for word in self.arriving.iter().map(Declaration::word).filter(|_| is_python) {
            let is_kept = new
                .file(&source.path)
                .is_some_and(|it| !it.body(ScopeId::FILE).named(word, Space::ANY).is_empty());
            let files =
                Candidates::with_word(new, new.query, word).map(|it| it.files).unwrap_or_default();
            let is_path = |it: &Spot| {
                let (before, after) =
                    (&it.document.text()[..it.span.start], it.document.text().get(it.span.end));
                let package = before
                    .strip_suffix(b".")
                    .or(before.strip_suffix(b":"))
                    .and_then(|it| it.strip_suffix(stem));
                package.is_some_and(|it| !it.last().is_some_and(is_name_byte))
                    && matches!(after, Some(b'"' | b'\''))
            };
            let all =
                files.iter().filter(|_| !is_kept).flat_map(|(path, it)| spots(path, it, word));
            found.extend(all.filter(is_path));
        }
        found
    }

    /// The imports that only the moved code used, which Go does not allow to stay.
    fn unused_imports(&self) -> Vec<String> {
        let is_go = self.source.ecosystem == Ecosystem::Go;
        let Some(left) = self.moves.new.file(&self.source.path).filter(|_| is_go) else {
            return Vec::new();
        };
        let uses = |file: &BoundFile, word: &str| {
            file.bindings
                .mentions
                .iter()
                .any(|it| top_name(file, it).is_some_and(|it| it.0 == word))
        };
        let top = left.bindings[ScopeId::FILE].bindings.iter().map(|id| left.declaration(*id));
        top.filter(|it| it.binding().kind == BindingKind::Import)
            .filter(|it| uses(self.source, it.word()) && !uses(&left, it.word()))
            .map(|it| show_line(it.word().as_bytes()))
            .collect()
    }

    /// Whether the destination is a new Rust file that nothing declares as a module.
    fn lacks_module(&self) -> bool {
        let (Moves { old, new, .. }, file) = (self.moves, self.destination);
        if file.ecosystem != Ecosystem::Rust || old.file(&file.path).is_some() {
            return false;
        }
        let module = if file.path.ends_with("mod.rs") { file.dir() } else { &file.path };
        let word = module.file_stem().unwrap_or_default().to_string_lossy();
        let is_root = is_in("lib main", &word)
            || file
                .dir()
                .file_name()
                .is_some_and(|it| is_in("benches bin examples tests", &it.to_string_lossy()));
        let declares = |dir: &std::path::Path| {
            let beside = ["lib.rs", "main.rs", "mod.rs"].map(|it| dir.join(it));
            let mut parents =
                beside.into_iter().chain([dir.with_extension("rs")]).filter_map(|it| new.file(&it));
            parents.any(|it| !it.body(ScopeId::FILE).named(&word, Space::TYPE).is_empty())
        };
        !is_root && !module.parent().is_some_and(declares)
    }
}

/// What decides whether a Go file is built.
fn conditions(file: &BoundFile) -> Vec<&[u8]> {
    let stem = file.path.file_stem().unwrap_or_default().as_encoded_bytes();
    let parts = stem.split_str("_").skip(1).filter(|it| is_in(GO_SUFFIXES, &it.to_str_lossy()));
    parts.chain(file.document.text().lines().filter(|it| it.starts_with(b"//go:build "))).collect()
}

/// What a name in moved code lacks though the destination binds it: Python's `a.b` where only `a` is
/// imported, or a value where TypeScript imports only the type.
pub fn half_imported(
    source: &BoundFile,
    mention: &Mention,
    destination: &BoundFile,
) -> Option<String> {
    let (word, space) = top_name(source, mention)?;
    if source.ecosystem == Ecosystem::Python {
        let rest = source.document.text()[mention.span().end..].strip_prefix(b".")?;
        let part = rest.split(|it| !is_name_byte(it)).next()?;
        let path = format!("{word}.{}", part.to_str_lossy());
        let imports = |file: &BoundFile| {
            spots(&file.path, &file.document, &path).any(|it| {
                let first = file.bindings.mentions_at(&(it.span.start..it.span.start + word.len()));
                first.iter().any(|it| file.bindings[it.term] == Term::Unrelated)
                    && !file.document.text()[..it.span.start].ends_with(b"from ")
            })
        };
        return (path != "os.path" && imports(source) && !imports(destination)).then_some(path);
    }
    let is_only_type = |file: &BoundFile| {
        file.body(ScopeId::FILE).named(word, space).iter().any(|it| {
            let before = &file.document.text()[..it.binding().start.unwrap_or(0) as usize];
            let statement = before.rfind("import ").map_or(&[][..], |at| &before[at..]);
            it.binding().kind == BindingKind::Import
                && (statement.starts_with(b"import type ") || statement.ends_with(b"type "))
        })
    };
    let is_value = source.ecosystem == Ecosystem::EcmaScript && space == Space::VALUE;
    (is_value && is_only_type(destination) && !is_only_type(source))
        .then(|| format!("{word} (as a value)"))
}
