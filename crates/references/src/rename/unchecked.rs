//! What a rename may break where no name leads, told so that it never claims to leave nothing.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use lensfs_search::{Pattern, Query, Syntax};
use lensfs_syntax::Language;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeKind, Term};
use lensfs_text::scan::{show_line, show_path};
use lensfs_text::words::is_name_byte;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::source::{Ignoring, Scope, Skip};
use regex::bytes::Regex;

use super::leftovers::OWN;
use super::{MOST_LISTED, listed};
use crate::candidates::{Candidates, is_code, spots};
use crate::family::{Family, is_dynamic};
use crate::groups::places;
use crate::resolve::{Declaration, Program, Value, is_in};
use crate::sort::declaration_at;
use crate::{Certainty, Sorted, Spot, Use};

/// Ignored folders may be large, and have no index.
const IGNORED_TIME: Duration = Duration::from_secs(1);
/// The methods that a language's own library looks for in any object that it is given.
const PYTHON_PROTOCOLS: &str =
    "close fileno flush keys read readinto readline seek send tell throw write";
const JAVASCRIPT_PROTOCOLS: &str = "handleEvent next return then throw";
/// The decorators, attributes and derives that make nothing of a name.
const INERT: &str = "Clone Copy Debug Default Eq Error Hash Ord PartialEq PartialOrd abstractmethod \
    allow asynccontextmanager cache cached_property cfg cfg_attr classmethod cold contextmanager dataclass \
    deprecated derive doc expect final inline lru_cache must_use non_exhaustive overload override \
    property repr staticmethod test track_caller";
/// The methods that a Rust type has with no `impl` of its own.
const DERIVED_METHODS: &str = "borrow borrow_mut clone cmp default eq from hash into max min ne \
    partial_cmp to_owned to_string try_from try_into";

pub struct Rename<'a> {
    pub program: &'a Program<'a>,
    pub family: &'a Family,
    pub sorted: &'a Sorted,
    pub target: &'a Spot,
    pub new: &'a str,
}

impl Rename<'_> {
    /// `has_guessed` if `via` took some uses.
    pub fn unchecked(&self, has_guessed: bool) -> Vec<String> {
        let languages = self.renamed().filter_map(|it| it.document.language);
        let languages: BTreeSet<&str> =
            languages.filter(|it| it.ecosystem().is_none()).map(|it| it.name).collect();
        let languages = listed(languages.into_iter().map(String::from).collect());
        let broken = listed(self.sorted.partial.iter().map(|it| show_path(it)).collect());
        let is_of_other_object = |it: &Use| !it.is_declaration && !OWN.contains(&&*it.receiver);
        let may_be_stand_in =
            has_guessed || self.sorted.with(Certainty::Sure).any(is_of_other_object);
        let namesakes = if may_be_stand_in { self.namesakes() } else { String::new() };
        let lists = [
            ("scopes and types in", languages),
            ("what does not parse in", broken),
            ("names put together at", places(&self.composed(), MOST_LISTED)),
            ("the scope of `with` at", places(&self.with_statements(), MOST_LISTED)),
            ("whether a use also reaches", namesakes),
            ("uses in ignored", self.ignored_users()),
        ];
        let lists = lists.into_iter().filter(|it| !it.1.is_empty());
        let outside =
            declaration_at(self.program, self.target).and_then(|it| self.outside_user(&it));
        lists.map(|(what, list)| format!("{what} {list}")).chain(outside).collect()
    }

    fn renamed(&self) -> impl Iterator<Item = &Spot> {
        self.sorted.with(Certainty::Sure).map(|it| &it.spot)
    }

    /// JavaScript's `with` gives names to its body that only a run can tell.
    fn with_statements(&self) -> Vec<Spot> {
        let mut files: Vec<&Spot> = self.sorted.uses.iter().map(|it| &it.spot).collect();
        files.dedup_by(|a, b| a.path == b.path);
        files.retain(|it| it.document.language.is_some_and(|it| it.name == "javascript"));
        let is_statement = |it: &Spot| {
            let words = it.document.uses_within(self.program.query.budget);
            words.is_ok_and(|words| words.is_keyword(&it.span))
                && it.document.text()[it.span.end..].trim_ascii_start().starts_with(b"(")
        };
        files
            .iter()
            .flat_map(|it| spots(&it.path, &it.document, "with"))
            .filter(is_statement)
            .collect()
    }

    /// The members of other types, whose objects may stand in for this one's by ways that are not
    /// followed.
    fn namesakes(&self) -> String {
        let is_duck = |spot: &&Spot| {
            declaration_at(self.program, spot)
                .is_some_and(|it| it.is_member() && is_dynamic(&it.file))
        };
        let others = self.sorted.with(Certainty::Anothers).filter(|it| it.is_declaration);
        let others = others.map(|it| &it.spot).filter(|it| is_duck(it) && is_duck(&self.target));
        places(others, MOST_LISTED)
    }

    /// The ignored files of the language that have the word. Those that are rebuildable are left out.
    fn ignored_users(&self) -> String {
        let (word, query) = (self.target.word(), self.program.query);
        let family = |it: &'static Language| it.ecosystem().ok_or(it.name);
        let budget = Budget::of(IGNORED_TIME.min(query.budget.time_left() / 2));
        let is_unseen = |path: &Arc<Path>| {
            Language::by_name(path).map(family) == self.target.document.language.map(family)
                && *path != self.target.path
                && query
                    .workspace
                    .load(path, &budget)
                    .is_ok_and(|it| spots(path, &it.document, &word).next().is_some())
        };
        let mut found = Vec::new();
        for (path, _) in self.sorted.skipped.iter().filter(|it| it.1 == Skip::Ignored) {
            let (dir, ignoring) = (path.to_path_buf(), Ignoring::OnlyRebuildable);
            let scope = Scope { dir, ignoring, ..Scope::default() };
            let files = Query { scope: &scope, budget: &budget, ..query }.files().files;
            let users = files.into_iter().take_while(|_| !budget.is_spent()).filter(is_unseen);
            found.extend(users.map(|it| show_path(&it)));
        }
        found.extend(budget.cut().map(|_| "files that there was no time to read".into()));
        listed(found)
    }

    /// Where code joins the first or the last part of the name to something else, as in `"cmd_" + x`.
    fn composed(&self) -> Vec<Spot> {
        let (word, language) = (self.target.word(), self.target.document.language);
        let ecosystem = language.and_then(|it| it.ecosystem());
        let mut forms = Vec::new();
        for (at, letter) in word.char_indices().filter(|it| it.0 > 1) {
            let [head, tail] = [&word[..at], &word[at..]].map(regex::escape);
            let starts_word = letter.is_uppercase() && word[..at].ends_with(char::is_lowercase);
            if ecosystem == Some(Ecosystem::Rust) {
                forms.extend(head.ends_with('_').then(|| format!(r"\[<\s*{head}\s*\$")));
                forms.extend((letter == '_').then(|| format!(r"\s{tail}\s*>\]")));
            } else if head.ends_with('_') && letter != '_' || starts_word {
                forms.push(format!(r#"["'`]{head}(["'`]\s*\+|[$#]?\{{|%s)"#));
                forms.push(format!(r#"(startswith|startsWith|HasPrefix)\(.*["']{head}["']"#));
            }
            if ecosystem != Some(Ecosystem::Rust) && (letter == '_' || starts_word) {
                forms.push(format!(r#"(\+\s*["']|\}}|%s){tail}["'`]"#));
            }
        }
        let text = forms.join("|");
        let pattern = Pattern::new(text.as_bytes(), Syntax { regex: true, ..Syntax::default() });
        let Some((pattern, regex)) =
            pattern.ok().filter(|_| !forms.is_empty()).zip(Regex::new(&text).ok())
        else {
            return Vec::new();
        };
        let files = Candidates::matching(self.program, self.program.query, &pattern).files;
        let mut found = Vec::new();
        for (path, document) in files.iter().filter(|it| is_code(&it.1)) {
            if document.language.and_then(|it| it.ecosystem()) == ecosystem {
                let spot = |span| Spot { path: path.clone(), document: document.clone(), span };
                found.extend(regex.find_iter(document.text()).map(|it| spot(it.range())));
            }
        }
        found
    }

    /// What outside the workspace may go by the name.
    fn outside_user(&self, own: &Declaration) -> Option<String> {
        let is_function = matches!(own.binding().kind, BindingKind::Function { .. });
        let is_exported =
            [own.word(), self.new].iter().any(|it| it.starts_with(char::is_uppercase));
        let is_protocol = |list| own.is_member() && is_in(list, own.word());
        let is_unused = self.sorted.with(Certainty::Sure).all(|it| it.is_declaration);
        let (symbol, outline) = (self.target.declared()?, self.target.document.outline().ok()?);
        let text = self.target.document.text();
        let macro_on = |it: &lensfs_workspace::outline::Symbol| {
            let word = active_attribute(text.get(it.span.start..it.name_span.start)?)?;
            Some(format!("what `{}` makes of the name", show_line(word)))
        };
        let user = match own.file.ecosystem {
            // A type fits an interface without naming it.
            Ecosystem::Go if own.is_member() && is_exported && is_function => {
                "interfaces outside the workspace"
            }
            Ecosystem::Go if own.is_member() && is_exported && self.may_be_encoded(own) => {
                "encoders, which go by a field's name"
            }
            Ecosystem::Python if is_protocol(PYTHON_PROTOCOLS) => "callers outside the workspace",
            Ecosystem::EcmaScript if is_protocol(JAVASCRIPT_PROTOCOLS) => {
                "callers outside the workspace"
            }
            _ if is_unused && own.holder().scope().kind == ScopeKind::Literal => {
                "readers outside the workspace"
            }
            Ecosystem::Rust if symbol.kind.is_field() => {
                let is_named =
                    text.get(symbol.span.start..symbol.name_span.start)?.contains_str("rename =");
                return macro_on(outline.symbols.get(symbol.parent?)?).filter(|_| !is_named);
            }
            _ => return macro_on(symbol).filter(|_| is_unused),
        };
        Some(user.into())
    }

    /// Whether a Go field has no tag, in a package that has tags or an encoder.
    fn may_be_encoded(&self, field: &Declaration) -> bool {
        let line = self.target.document.text()[self.target.span.end..].lines().next();
        let has = |mark: &&str| !self.program.package_files(field.file.dir(), &[mark]).is_empty();
        !line.is_some_and(|it| it.contains_str(":\""))
            && ["\"encoding/", "yaml", "toml", "`json:"].iter().any(has)
    }

    /// Whether a word that is spelled like the new name may meet it in a way that is not resolved.
    pub fn may_be_rival(&self, existing: &Spot) -> bool {
        let program = self.program;
        let Some(file) = program.file(&existing.path) else {
            let words = existing.document.uses_within(program.query.budget);
            return self.renamed().any(|it| it.path == existing.path)
                && words.is_ok_and(|words| words.contains(&existing.span));
        };
        let Some(own) = self.family.sure.first().filter(|it| it.file.ecosystem == file.ecosystem)
        else {
            return false;
        };
        let is_trait = |it: &Declaration| it.holder().scope().kind == ScopeKind::Trait;
        if let Some(other) = declaration_at(program, existing) {
            return (self.family.sure.iter().any(is_trait) && is_trait(&other))
                || (own.is_shared_by_scripts() && other.is_shared_by_scripts());
        }
        // A member of its own comes before one that a type has from outside.
        let is_borrowed = || match file.ecosystem {
            Ecosystem::Rust => {
                let lends = |it: &Value| matches!(it, Value::Foreign(it) if is_in("Deref Iterator", &it.name));
                matches!(own.binding().kind, BindingKind::Function { .. })
                    && (is_in(DERIVED_METHODS, self.new)
                        || program
                            .owner(&own.holder())
                            .is_some_and(|it| program.ancestry(&it).1.iter().any(lends)))
            }
            _ => !self.family.foreign_bases.is_empty(),
        };
        own.is_member()
            && file.bindings.mentions_at(&existing.span).iter().any(|it| {
                let Term::Member { of, .. } = file.bindings[it.term] else { return false };
                program.value(&file, of).all.contains(&Value::Unknown) && is_borrowed()
            })
    }
}

/// The first decorator, attribute or derive in a declaration's head that may act on names.
fn active_attribute(head: &[u8]) -> Option<&[u8]> {
    head.lines().map(<[u8]>::trim_ascii_start).enumerate().find_map(|(index, line)| {
        let list = match line.strip_prefix(b"#[").or(line.strip_prefix(b"@"))? {
            // A list of derives may go on over several lines.
            rest if rest.contains_str("derive(") => {
                let start: usize = head.lines_with_terminator().take(index).map(<[u8]>::len).sum();
                head[start..].split_once_str("derive(")?.1.split_str(")").next()?
            }
            rest => rest.split(|it| b"(]= ,".contains(it)).next()?,
        };
        let last_word =
            |path| <[u8]>::rsplit(path, |it| !is_name_byte(it)).find(|it| !it.is_empty());
        list.split_str(",").filter_map(last_word).find(|it| !is_in(INERT, &it.to_str_lossy()))
    })
}
