//! Names whose very spelling means something to their language.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use bstr::ByteSlice;
use lensfs_syntax::SymbolKind;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeId, Space, Term};
use lensfs_text::words::is_name_byte;
use lensfs_workspace::failure::Result;
use lensfs_workspace::outline::Symbol;
use regex::bytes::Regex;

use crate::candidates::{Candidates, is_code, spots};
use crate::resolve::{Program, is_in};
use crate::sort::declaration_at;
use crate::{Certainty, Sorted, Spot, Use};

const CALLED_BY_JAVASCRIPT: [&str; 4] = ["constructor", "toJSON", "toString", "valueOf"];
/// The methods that Go's standard library looks for, and that have hardly another purpose.
const CALLED_BY_GO: &str = "Error GoString Less MarshalBinary MarshalJSON MarshalText MarshalXML \
    RoundTrip ServeHTTP String UnmarshalBinary UnmarshalJSON UnmarshalText UnmarshalXML Unwrap WriteHeader";
const CALLED_BY_JAVA: &str = "readResolve serialVersionUID writeReplace";
const CALLED: &str = "would change what the language itself calls";

/// Where the new name would change what code does though it clashes with none, and why.
pub fn fault(
    program: &Program<'_>,
    sorted: &Sorted,
    target: &Spot,
    new: &str,
) -> Option<(Spot, &'static str)> {
    let old = target.word();
    let Some(declared) = declaration_at(program, target) else {
        let is_java = target.document.language?.name == "java";
        let is_main = old.eq_ignore_ascii_case("main") && target.declared()?.kind == SymbolKind::Fn;
        let rest = target.document.text()[target.span.end..].lines().next().unwrap_or_default();
        let is_hook = is_in("readObject writeObject", &old) && rest.contains_str("putStream");
        return (is_main || (is_java && (is_hook || is_in(CALLED_BY_JAVA, &old))))
            .then(|| (target.clone(), CALLED));
    };
    let (ecosystem, is_member) = (declared.file.ecosystem, declared.is_member());
    let is_top = declared.holder().id == ScopeId::FILE;
    let is_method = matches!(declared.binding().kind, BindingKind::Function { .. });
    let is_special = |word: &str| match ecosystem {
        Ecosystem::Python => word.starts_with("__") && word.ends_with("__") && is_member,
        Ecosystem::EcmaScript => CALLED_BY_JAVASCRIPT.contains(&word) && is_member,
        Ecosystem::Go if is_member => is_method && is_in(CALLED_BY_GO, word),
        Ecosystem::Go => matches!(word, "init" | "main") && is_top,
        Ecosystem::Rust => word == "main" && is_top,
    };
    if is_special(&old) || (is_special(new) && ecosystem == Ecosystem::Go && !is_member) {
        return Some((target.clone(), CALLED));
    }
    if ecosystem == Ecosystem::Rust && !is_member && is_linked_by_name(target) {
        return Some((target.clone(), "would change the name that the linker goes by"));
    }
    let is_lowered = old.starts_with(char::is_uppercase) && !new.starts_with(char::is_uppercase);
    let gains = |prefix: &str| new.starts_with(prefix) && !old.starts_with(prefix);
    let package = |spot: &Spot| {
        let top = program.file(&spot.path)?.body(ScopeId::FILE);
        Some((top.file.dir().to_owned(), top.name()?.to_owned()))
    };
    let find = |is_broken: &dyn Fn(&Spot) -> bool, why| {
        let mut uses = sorted.with(Certainty::Sure).map(|it| &it.spot);
        Some((uses.find(|it| is_broken(it))?.clone(), why))
    };
    match ecosystem {
        Ecosystem::Go if is_lowered => find(
            &|it| package(it) != package(target),
            "would not be exported, and another package uses it",
        ),
        Ecosystem::EcmaScript if is_lowered && new.starts_with(char::is_lowercase) => {
            find(&is_tag, "would be an HTML tag in JSX")
        }
        Ecosystem::Python if is_member && gains("__") && !new.ends_with("__") => {
            let outline = target.document.outline().ok()?;
            let class = &outline.symbols[target.declared()?.parent?].span;
            find(
                &|it| it.path != target.path || !class.contains(&it.span.start),
                "would be private to its class, and is used outside",
            )
        }
        Ecosystem::Python if !is_member => {
            let is_mangled = |it: &Spot| is_private(new) && !is_private(&old) && is_in_class(it);
            let is_left_out = |it: &Spot| is_top && gains("_") && comes_by_star(program, it);
            find(&is_mangled, "would be mangled within a class")
                .or_else(|| find(&is_left_out, "would be left out by `import *`"))
        }
        _ => None,
    }
}

/// The places where code has the name in another spelling, each with its new text.
pub fn other_forms(
    program: &Program<'_>,
    sorted: &Sorted,
    new: &str,
) -> Result<Vec<(Spot, String)>> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for Use { spot, is_declaration, .. } in sorted.with(Certainty::Sure) {
        let (old, language) = (spot.word(), spot.document.language.map(|it| it.name));
        if language == Some("python") {
            for (mangled, new) in mangled(program, spot, new) {
                if seen.insert(mangled.clone()) {
                    let files = Candidates::with_word(program, program.query, &mangled)?.files;
                    let all = files.iter().filter(|it| is_code(&it.1));
                    let all = all.flat_map(|(path, it)| spots(path, it, &mangled));
                    found.extend(all.map(|it| (it, new.clone())));
                }
            }
        // Vue takes `<user-card>` for `<UserCard>`.
        } else if language == Some("vue")
            && !is_declaration
            && seen.insert(spot.path.display().to_string())
        {
            let dashed = |(at, letter): (usize, char)| {
                (at > 0 && letter.is_uppercase())
                    .then_some('-')
                    .into_iter()
                    .chain(letter.to_lowercase())
            };
            let tag: String = old.char_indices().flat_map(dashed).collect();
            let is_tag = |it: &Spot| {
                let (before, after) =
                    (&it.document.text()[..it.span.start], &it.document.text()[it.span.end..]);
                tag.contains('-')
                    && (before.ends_with(b"<") || before.ends_with(b"</"))
                    && !after.starts_with(b"-")
            };
            found.extend(
                spots(&spot.path, &spot.document, &tag).filter(is_tag).map(|it| (it, new.into())),
            );
        }
    }
    Ok(found)
}

fn is_private(word: &str) -> bool {
    word.starts_with("__") && !word.ends_with("__")
}

/// Python stores a class's `__name` as `_Class__name`. Gives each such form that changes with the
/// member or the class that is declared at a spot, and what it becomes.
fn mangled(program: &Program<'_>, spot: &Spot, new: &str) -> Vec<(String, String)> {
    let stored = |class: &str, word: &str| match is_private(word) {
        true => format!("_{}{word}", class.trim_start_matches('_')),
        false => word.into(),
    };
    let Some(own) = declaration_at(program, spot) else { return Vec::new() };
    let (holder, mut found) = (own.holder(), Vec::new());
    if let Some(class) = holder.name().filter(|_| own.is_member() && is_private(own.word())) {
        found.push((stored(class, own.word()), stored(class, new)));
    }
    if let Term::Body(class) = own.file.bindings[own.binding().value] {
        let members = own.file.bindings[class].bindings.iter().map(|id| own.file.declaration(*id));
        let private = members.filter(|it| is_private(it.word()));
        found.extend(private.map(|it| (stored(own.word(), it.word()), stored(new, it.word()))));
    }
    found
}

fn is_in_class(spot: &Spot) -> bool {
    let holds = |it: &Symbol| {
        it.kind == SymbolKind::Class
            && it.span.contains(&spot.span.start)
            && it.name_span != spot.span
    };
    spot.document.outline().is_ok_and(|outline| outline.symbols.iter().any(holds))
}

/// Whether a Rust item is in an `extern` block or is `no_mangle`, with no other name for the linker.
fn is_linked_by_name(spot: &Spot) -> bool {
    static OPEN_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m-u)^\s*(unsafe\s+)?extern\s*("[\w-]+"\s*)?\{[^{}]*\z"#)
            .expect("a constant pattern")
    });
    let (before, start) =
        (&spot.document.text()[..spot.span.start], spot.declared().map(|it| it.span.start));
    let head = before.get(start.unwrap_or(before.len())..).unwrap_or_default();
    (head.contains_str("no_mangle") || OPEN_BLOCK.is_match(before))
        && !["link_name", "export_name"].iter().any(|it| head.contains_str(it))
}

/// In Java, a file has the name of the type that it is for.
pub fn new_path(target: &Spot, new: &str) -> Option<PathBuf> {
    let is_named = target.document.language?.name == "java"
        && target.declared()?.parent.is_none()
        && target.path.file_stem()? == &*target.word();
    is_named.then(|| target.path.with_file_name(format!("{new}.java")))
}

/// A type's arguments follow a word, and a tag's `<` does not.
fn is_tag(spot: &Spot) -> bool {
    let (text, span) = (spot.document.text(), &spot.span);
    let before = text[..span.start].strip_suffix(b"<");
    before.is_some_and(|it| !it.last().is_some_and(is_name_byte))
        && text.get(span.end) != Some(&b'.')
        && spot.document.language.is_some_and(|it| it.name != "typescript")
}

fn comes_by_star(program: &Program<'_>, spot: &Spot) -> bool {
    program.file(&spot.path).is_some_and(|file| {
        let (mentions, top) = (file.bindings.mentions_at(&spot.span), file.body(ScopeId::FILE));
        mentions.iter().any(|it| matches!(file.bindings[it.term], Term::Name { .. }))
            && !top.scope().globs.is_empty()
            && top.named(&spot.word(), Space::ANY).is_empty()
    })
}
