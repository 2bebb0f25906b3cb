//! The files that use what has changed. They are found by name, which errs on the side of too many:
//! servers miss references, and some look at no file that is not open.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lensfs_syntax::{Language, SymbolKind};
use regex::bytes::Regex;

use super::Changed;
use crate::document::Document;
use crate::edit::changed_in;
use crate::failure::Result;
use crate::lines::line_start;
use crate::lsp::{File, Servers};
use crate::outline::Symbol;
use crate::parallel::find_in_order;
use crate::search::{Pattern, Query, Shape, Syntax};
use crate::source::{Skip, module_name};

/// The users of what changed, and the users of what those declare with it.
const ROUNDS: usize = 2;
const NAMES_AT_ONCE: usize = 500;

/// Keywords and built-in types, which stand beside the names that a line declares.
const COMMON_WORDS: &str = "_ any as auto bool boolean byte char class const def default double enum error export \
    extern false float fn from func i32 i64 impl import include int interface let long mod mut number package \
    private protected pub public readonly self static str string struct true type typedef u32 u64 u8 unsigned \
    use usize var void";

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w$]+").expect("a constant pattern"));
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w$]+|\S").expect("a constant pattern"));
/// An importer calls such a thing what it likes.
static NAMELESS_EXPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"export\s+default|as\s+default|export\s*=|module\.exports")
        .expect("a constant pattern")
});

type Names = BTreeSet<String>;

/// Those in the query's scope that have not changed themselves, the direct users first, and what
/// could not be searched.
pub fn of(
    changed: &[Changed],
    query: Query<'_>,
    servers: &Servers,
) -> (Vec<File>, Vec<(Arc<Path>, Skip)>) {
    let (mut languages, mut names) = (Vec::<&Language>::new(), Names::new());
    for change in changed.iter().take_while(|_| !query.budget.is_spent()) {
        if let Some(language) =
            change.language().filter(|it| it.is_code() && servers.serves_both(it, it))
        {
            languages.extend((!languages.contains(&language)).then_some(language));
            names.extend(changed_names(change, query));
        }
    }
    let is_akin = |path: &Path| {
        Language::by_name(path)
            .is_some_and(|own| languages.iter().any(|other| servers.serves_both(own, other)))
    };
    let has_changed = |path: &Path| changed.binary_search_by(|it| (*it.path).cmp(path)).is_ok();
    let (mut users, mut skipped, mut sought) = (Vec::new(), Vec::new(), Names::new());
    let mut seen = BTreeSet::new();
    for round in 1..=ROUNDS {
        names.retain(|name| !COMMON_WORDS.split(' ').any(|common| common == name));
        let mut paths = BTreeSet::new();
        for some in names.iter().collect::<Vec<_>>().chunks(NAMES_AT_ONCE) {
            let any = some.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|");
            match Pattern::new(
                any.as_bytes(),
                Syntax { regex: true, word: true, ..Syntax::default() },
            ) {
                Ok(pattern) => {
                    let found = query.grep(&pattern, Shape::FILES);
                    paths.extend(
                        found.files.into_iter().map(|file| file.path).filter(|path| is_akin(path)),
                    );
                    skipped.extend(
                        found
                            .skipped
                            .into_iter()
                            .filter(|(path, skip)| skip.is_cut() && is_akin(path)),
                    );
                }
                Err(_) => skipped.push((query.scope.dir.as_path().into(), Skip::TooLarge)),
            }
        }
        let examine = |(): &mut (), path: &Arc<Path>| {
            let document = match query.workspace.load(path, query.budget) {
                Ok(loaded) => loaded.document,
                Err(failure) => return Some(Err((path.clone(), Skip::of(&failure)?))),
            };
            let passed_on =
                if round < ROUNDS { passed_on(&document, &names, query).ok() } else { None };
            Some(Ok((File { path: path.clone(), document }, passed_on.unwrap_or_default())))
        };
        let mut next = Names::new();
        for outcome in find_in_order(&Vec::from_iter(paths), query.budget, || false, examine) {
            match outcome {
                Ok((file, passed_on)) => {
                    next.extend(passed_on);
                    let is_new = !has_changed(&file.path) && seen.insert(file.path.clone());
                    users.extend(is_new.then_some(file));
                }
                Err(unread) => skipped.push(unread),
            }
        }
        sought.append(&mut names);
        names = &next - &sought;
    }
    (users, skipped)
}

/// The declarations around changed lines, and what else changed lines that are in no function may
/// declare, such as fields and re-exports. Also the module's name, unless only functions have changed.
fn changed_names(change: &Changed, query: Query<'_>) -> Names {
    let (mut names, mut is_all_named) = (Names::new(), true);
    let versions = change.versions();
    let [old, new] = versions.map(|version| version.map_or(&[][..], |document| document.text()));
    let (removed, added): (Vec<_>, Vec<_>) = changed_in(old, new).into_iter().unzip();
    for (document, runs) in versions.into_iter().zip([removed, added]) {
        is_all_named &= document.is_some_and(|document| {
            add_names(document, &runs, query, &mut names).unwrap_or(false)
                && !NAMELESS_EXPORT.is_match(document.text())
        });
    }
    names.extend(module_name(&change.path).filter(|_| !is_all_named).map(Into::into));
    names
}

/// Tells whether all that these runs of lines hold is functions and plain comments.
fn add_names(
    document: &Document,
    runs: &[Range<usize>],
    query: Query<'_>,
    names: &mut Names,
) -> Result<bool> {
    use SymbolKind::{Decl, Fn, Mod, Module, Namespace, Test};
    let (uses, outline) =
        (document.uses_within(query.budget)?, document.outline_within(query.budget)?);
    let (text, lines, mut is_all_named) = (document.text(), document.lines(), !outline.partial);
    for run in runs {
        let [start, end] = [run.start, run.end].map(|count| lines.after(count.min(lines.count())));
        for token in TOKEN.find_iter(&text[start..end]) {
            let span = start + token.start()..start + token.end();
            let inner = outline.enclosing(&span);
            let outward = || std::iter::successors(inner, |it| Some(&outline.symbols[it.parent?]));
            // What is declared within a function is not seen from outside it.
            let function = outward().filter(|it| matches!(it.kind, Fn | Decl | Test)).last();
            let depth = function.map_or(usize::MAX, |function| function.depth);
            let around = outward().filter(|it| !matches!(it.kind, Mod | Module | Namespace));
            names.extend(around.filter(|it| it.depth <= depth).flat_map(words_of));
            if function.is_some() {
                continue;
            }
            // A comment's `@typedef` declares something.
            let comment =
                outline.comments.get(outline.comments.partition_point(|it| it.end < span.end));
            is_all_named &=
                token.as_bytes() != b"@" && comment.is_some_and(|it| it.start <= span.start);
            // A type or a value is not declared here.
            let head = &text[line_start(text, span.start)..span.start];
            let is_declared = !head.ends_with(b": ") && !head.contains(&b'=');
            if is_declared && WORD.is_match(token.as_bytes()) && uses.contains(&span) {
                names.insert(String::from_utf8_lossy(token.as_bytes()).into());
            }
        }
    }
    Ok(is_all_named)
}

/// What a file declares with one of these names in its signature, or gives another name.
fn passed_on(document: &Document, names: &Names, query: Query<'_>) -> Result<Names> {
    let (text, mut passed) = (document.text(), Names::new());
    let is_named = |word: &[u8]| std::str::from_utf8(word).is_ok_and(|word| names.contains(word));
    for symbol in &document.outline_within(query.budget)?.symbols {
        let is_whole =
            matches!(symbol.kind, SymbolKind::Type | SymbolKind::Const | SymbolKind::Var);
        let head = if is_whole {
            text[symbol.declaration.clone()].into()
        } else {
            symbol.signature(text).into_bytes()
        };
        if WORD.find_iter(&head).any(|word| is_named(word.as_bytes())) {
            passed.extend(words_of(symbol));
        }
    }
    let words: Vec<Range<usize>> = WORD.find_iter(text).map(|word| word.range()).collect();
    let uses = document.uses_within(query.budget)?;
    for [name, keyword, alias] in words.array_windows() {
        if &text[keyword.clone()] == b"as" && is_named(&text[name.clone()]) && uses.contains(alias)
        {
            passed.insert(String::from_utf8_lossy(&text[alias.clone()]).into());
        }
    }
    Ok(passed)
}

/// `Parser` and `parse` for a method that is declared apart from its type.
fn words_of(symbol: &Symbol) -> impl Iterator<Item = String> {
    let name = symbol.prefix.as_ref().unwrap_or(&symbol.name);
    let words = WORD.find_iter(name.as_bytes()).filter(|_| symbol.kind != SymbolKind::Test);
    words.map(|word| String::from_utf8_lossy(word.as_bytes()).into())
}
