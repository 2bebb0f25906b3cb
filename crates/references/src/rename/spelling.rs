//! Names whose very spelling means something to their language.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lensfs_syntax::bindings::{Ecosystem, ScopeId, Space, Term};
use lensfs_text::words::is_name_byte;
use lensfs_workspace::failure::Result;

use crate::candidates::{Candidates, is_code, spots};
use crate::resolve::{Body, Declaration, Program};
use crate::sort::declaration_at;
use crate::{Certainty, Sorted, Spot, Use};

const CALLED_BY_JAVASCRIPT: [&str; 4] = ["constructor", "toJSON", "toString", "valueOf"];

/// Where the new name would change what code does though it clashes with none, and why.
pub fn fault(
    program: &Program<'_>,
    sorted: &Sorted,
    target: &Spot,
    new: &str,
) -> Option<(Spot, &'static str)> {
    let (declared, old) = (declaration_at(program, target)?, target.word());
    let (ecosystem, is_member) = (declared.file.ecosystem, declared.is_member());
    let is_top = declared.holder().id == ScopeId::FILE;
    let is_special = |word: &str| match ecosystem {
        Ecosystem::Python => word.starts_with("__") && word.ends_with("__") && is_member,
        Ecosystem::EcmaScript => CALLED_BY_JAVASCRIPT.contains(&word) && is_member,
        Ecosystem::Go => matches!(word, "init" | "main") && is_top,
        Ecosystem::Rust => word == "main" && is_top,
    };
    if is_special(&old) || (is_special(new) && ecosystem == Ecosystem::Go) {
        return Some((target.clone(), "would change what the language itself calls"));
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
        Ecosystem::Python if is_top && gains("_") => {
            find(&|it| comes_by_star(program, it), "would be left out by `import *`")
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
        let is_private = |word: &str| word.starts_with("__") && !word.ends_with("__");
        // Python stores a class's `__name` as `_Class__name`.
        if language == Some("python") && is_private(&old) {
            let holder =
                declaration_at(program, spot).filter(Declaration::is_member).map(|it| it.holder());
            let Some(class) = holder.as_ref().and_then(Body::name) else { continue };
            let prefix = format!("_{}", class.trim_start_matches('_'));
            let mangled = format!("{prefix}{old}");
            let new = if is_private(new) { prefix + new } else { new.into() };
            if seen.insert(mangled.clone()) {
                let files = Candidates::with_word(program, program.query, &mangled)?.files;
                let all = files
                    .iter()
                    .filter(|it| is_code(&it.1))
                    .flat_map(|(path, it)| spots(path, it, &mangled));
                found.extend(all.map(|it| (it, new.clone())));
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
