//! The files that use what has changed. They are found by name, which errs on the side of too many:
//! servers miss references, and some look at no file that is not open.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lensfs_syntax::{Language, SymbolKind};
use regex::bytes::Regex;

use super::Changed;
use lensfs_lsp::{AskedFile, Servers};
use lensfs_search::{OWN_PACKAGE_IMPORT, Pattern, Query, Shape, Syntax, import_statements};
use lensfs_text::line_diff::changed_in;
use lensfs_text::lines::line_start;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::outline::Symbol;
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::{Skip, module_name};

/// The users of what changed, and the users of what those declare with it. After those two rounds,
/// only subtypes and re-exports are followed.
const MOST_ROUNDS: usize = 8;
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

type NameSet = BTreeSet<String>;

/// Those in the query's scope that have not changed themselves, the direct users first, and what
/// could not be searched.
pub fn of(
    changed: &[Changed],
    query: Query<'_>,
    servers: &Servers,
) -> (Vec<AskedFile>, Vec<(Arc<Path>, Skip)>) {
    let (mut languages, mut names) = (Vec::<&Language>::new(), NameSet::new());
    let mut packages: Vec<&Path> = Vec::new();
    for change in changed.iter().take_while(|_| !query.budget.is_spent()) {
        if let Some(language) =
            change.language().filter(|it| it.is_code() && servers.serves_both(it, it))
        {
            languages.extend((!languages.contains(&language)).then_some(language));
            let own = changed_names(change, query);
            let module = module_name(&change.path).filter(|name| own.contains(*name));
            packages.extend(
                change.path.parent().filter(|dir| module.is_some_and(|name| dir.ends_with(name))),
            );
            names.extend(own);
        } else if change.language().is_some_and(|it| it.name == "json")
            && let Some(script) = Language::by_name(Path::new("a.ts"))
            && servers.serves_both(script, script)
            && !servers.sets_up(&change.path, None)
        {
            languages.push(script);
            names.extend(change.path.file_name().map(|name| name.to_string_lossy().into()));
        }
    }
    let is_akin = |path: &Path| {
        Language::by_name(path)
            .is_some_and(|own| languages.iter().any(|other| servers.serves_both(own, other)))
    };
    let has_changed = |path: &Path| changed.binary_search_by(|it| (*it.path).cmp(path)).is_ok();
    let (mut users, mut skipped, mut sought) = (Vec::new(), Vec::new(), NameSet::new());
    let mut seen = BTreeSet::new();
    for round in 1..=MOST_ROUNDS {
        let mut paths = BTreeSet::new();
        let mut search = |regex: &str, word: bool, is_near: &dyn Fn(&Path) -> bool| {
            let syntax = Syntax { regex: true, word, ..Syntax::default() };
            let Ok(pattern) = Pattern::new(regex.as_bytes(), syntax) else {
                return skipped.push((query.scope.dir.as_path().into(), Skip::TooLarge));
            };
            let (found, is_wanted) =
                (query.grep(&pattern, Shape::FILES), |it: &Path| is_akin(it) && is_near(it));
            paths.extend(found.files.into_iter().map(|file| file.path).filter(|it| is_wanted(it)));
            let cut = found.skipped.into_iter().filter(|(_, skip)| skip.is_cut());
            skipped.extend(cut.filter(|(path, _)| is_wanted(path)));
        };
        for some in names.iter().collect::<Vec<_>>().chunks(NAMES_AT_ONCE) {
            let any = some.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|");
            search(&any, true, &|_| true);
        }
        if round == 1 && !packages.is_empty() {
            search(OWN_PACKAGE_IMPORT, false, &|path| {
                packages.iter().any(|dir| path.starts_with(dir))
            });
        }
        let examine = |(): &mut (), path: &Arc<Path>| {
            let document = match query.workspace.load(path, query.budget) {
                Ok(loaded) => loaded.document,
                Err(failure) => return Some(Err((path.clone(), Skip::of(&failure)?))),
            };
            let passed_on = passed_on((path, &document), &names, round == 1, query);
            Some(Ok((AskedFile { path: path.clone(), document }, passed_on.unwrap_or_default())))
        };
        let mut next = NameSet::new();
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
fn changed_names(change: &Changed, query: Query<'_>) -> NameSet {
    let (mut names, mut is_all_named) = (NameSet::new(), true);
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
    names: &mut NameSet,
) -> Result<bool> {
    use SymbolKind::{Decl, Fn, Mod, Module, Namespace, Test};
    let (uses, outline) =
        (document.uses_within(query.budget)?, document.outline_within(query.budget)?);
    let (text, mut is_all_named) = (document.text(), !outline.partial);
    for run in runs {
        let Range { start, end } = document.span_of_lines(run);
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
            let is_common = COMMON_WORDS.split(' ').any(|it| it.as_bytes() == token.as_bytes());
            if is_declared && !is_common && WORD.is_match(token.as_bytes()) && uses.contains(&span)
            {
                names.insert(String::from_utf8_lossy(token.as_bytes()).into());
            }
        }
    }
    Ok(is_all_named)
}

/// What a file gives another name or passes on whole, and the types that it declares with one of
/// these names in their heads. For a direct user, all else that it declares so, too.
fn passed_on(
    (path, document): (&Path, &Document),
    names: &NameSet,
    is_direct: bool,
    query: Query<'_>,
) -> Result<NameSet> {
    let (text, mut passed) = (document.text(), NameSet::new());
    let is_named = |word: &[u8]| std::str::from_utf8(word).is_ok_and(|word| names.contains(word));
    let has_name = |text: &[u8]| WORD.find_iter(text).any(|word| is_named(word.as_bytes()));
    if import_statements(text).any(|import| import.passes_on_all() && has_name(import.text)) {
        passed.extend(module_name(path).map(String::from));
    }
    let symbols = document.outline_within(query.budget)?.symbols.iter();
    for symbol in symbols
        .filter(|it| is_direct || matches!(it.kind, SymbolKind::Class | SymbolKind::Interface))
    {
        let is_whole =
            matches!(symbol.kind, SymbolKind::Type | SymbolKind::Const | SymbolKind::Var);
        let head = if is_whole {
            text[symbol.declaration.clone()].into()
        } else {
            symbol.signature(text).into_bytes()
        };
        if has_name(&head) {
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
