//! The members of types: their own, those that blocks add, and those that they inherit.

use std::path::Path;
use std::rc::Rc;

use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeId, ScopeKind, Space};

use super::values::{Value, Values};
use super::{
    BoundFile, Declaration, Meaning, MemberScope, Program, has_extension, is_in, remembered,
};

impl Program<'_> {
    pub fn members(&self, body: &MemberScope, word: &str, space: Space) -> Meaning {
        self.members_once(body, word, space, &mut Vec::new())
    }

    pub fn inherited(&self, body: &MemberScope, word: &str, space: Space) -> Meaning {
        self.inherited_once(body, word, space, &mut vec![body.clone()])
    }

    fn members_once(
        &self,
        body: &MemberScope,
        word: &str,
        space: Space,
        seen: &mut Vec<MemberScope>,
    ) -> Meaning {
        if seen.contains(body) {
            return Meaning::default();
        }
        seen.push(body.clone());
        let own = self.own_members(body, word, space);
        if !own.is_empty() {
            return self.follow(own, space);
        }
        let inherited = self.deeper(|| self.inherited_once(body, word, space, seen));
        inherited.unwrap_or(Meaning { is_guess: true, ..Meaning::default() })
    }

    fn inherited_once(
        &self,
        body: &MemberScope,
        word: &str,
        space: Space,
        seen: &mut Vec<MemberScope>,
    ) -> Meaning {
        let bases = self.bases(body);
        let mut found = Meaning::default();
        for base in &bases.all {
            match base {
                Value::Type(base) | Value::Instance(base) => {
                    found.add(self.members_once(base, word, space, seen))
                }
                Value::Foreign(_) => {}
                _ => found.is_guess = true,
            }
        }
        found.is_guess |= bases.is_guess;
        found
    }

    /// Its supertypes, the types that it embeds, or the traits that it implements.
    pub fn bases(&self, body: &MemberScope) -> Values {
        let is_rust = body.file.ecosystem == Ecosystem::Rust;
        let blocks = if is_rust { self.extensions(body) } else { Rc::new([]) };
        let of = |body: &MemberScope| -> Values {
            body.scope().bases.iter().map(|base| self.value(&body.file, *base)).collect()
        };
        std::iter::once(body).chain(&*blocks).map(of).collect()
    }

    fn own_members(&self, body: &MemberScope, word: &str, space: Space) -> Vec<Declaration> {
        let direct = body.named(word, space);
        if !direct.is_empty() || space == Space::FIELD {
            return direct;
        }
        remembered(&self.own_members, (body.clone(), word.into(), space), || {
            let blocks = self.extensions(body);
            let named = |is_inherent: bool| -> Vec<Declaration> {
                let blocks = blocks.iter().filter(|it| it.scope().bases.is_empty() == is_inherent);
                blocks.flat_map(|block| block.named(word, space)).collect()
            };
            let (mut inherent, mut of_traits) = (named(true), named(false));
            // A trait's method that takes `self` is tried before an inherent one that borrows it.
            let is_first = inherent.iter().any(takes_self);
            of_traits.retain(|it| inherent.is_empty() || (!is_first && takes_self(it)));
            inherent.append(&mut of_traits);
            inherent
        })
    }

    /// The `impl` blocks of a type in its own crate, or the methods of one in its Go package.
    fn extensions(&self, body: &MemberScope) -> Rc<[MemberScope]> {
        let (file, Some(name)) = (&body.file, body.name()) else { return Rc::new([]) };
        remembered(&self.extensions, body.clone(), || {
            let mut files = match file.ecosystem {
                Ecosystem::Go => self.package_files(file.dir(), &[name]),
                Ecosystem::Rust => {
                    let paths = self.paths_below(self.crate_dir(file));
                    self.files_with(paths.filter(|it| has_extension(it, "rs")), &[name, "impl"])
                }
                Ecosystem::EcmaScript | Ecosystem::Python => return Rc::from([]),
            };
            if !files.contains(file) {
                files.push(file.clone());
            }
            let scopes = files.iter().flat_map(|it| it.bindings.scope_ids().map(|id| it.body(id)));
            let extends = |block: &MemberScope| {
                matches!(block.scope().kind, ScopeKind::Extension(_))
                    && self.owner(block).as_ref() == Some(body)
            };
            scopes.filter(extends).collect()
        })
    }

    /// The type whose members a scope holds, if that is one of the workspace.
    pub fn owner(&self, holder: &MemberScope) -> Option<MemberScope> {
        let ScopeKind::Extension(subject) = holder.scope().kind else {
            return holder.scope().kind.has_members().then(|| holder.clone());
        };
        match self.value(&holder.file, subject) {
            Values { all, is_guess: false } => all.into_iter().find_map(|value| match value {
                Value::Type(body) => Some(body),
                _ => None,
            }),
            _ => None,
        }
    }

    /// The members that this one overrides or implements.
    pub fn overridden(&self, member: &Declaration) -> Vec<Declaration> {
        let (holder, space) = (member.holder(), member.binding().space);
        let can_override = match (member.file.ecosystem, holder.scope().kind) {
            (Ecosystem::Go, kind) => kind == ScopeKind::Interface,
            (Ecosystem::Rust, kind) => matches!(kind, ScopeKind::Extension(_)),
            (_, kind) => kind.has_members() && space != Space::FIELD,
        };
        if can_override {
            self.inherited(&holder, member.word(), space).declarations
        } else {
            vec![]
        }
    }

    /// The type and all its known supertypes, and then the supertypes that are not known.
    pub fn ancestry(&self, body: &MemberScope) -> (Vec<MemberScope>, Vec<Value>) {
        let (mut known, mut others, mut next) = (vec![body.clone()], Vec::new(), 0);
        while let Some(body) = known.get(next).cloned() {
            for base in self.bases(&body).all {
                match base {
                    Value::Type(base) | Value::Instance(base) if known.contains(&base) => {}
                    Value::Type(base) | Value::Instance(base) => known.push(base),
                    Value::Foreign(it) if is_in("ABC Generic Protocol object", &it.name) => {}
                    other => others.push(other),
                }
            }
            next += 1;
        }
        (known, others)
    }

    /// Whether a type has every member that another requires.
    pub fn has_shape(&self, body: &MemberScope, shape: &MemberScope) -> bool {
        // What a Go type embeds from outside is too seldom what an interface asks for.
        if body.file.ecosystem != Ecosystem::Go && !self.ancestry(body).1.is_empty() {
            return true;
        }
        self.ancestry(shape).0.iter().all(|part| {
            let members = part.scope().bindings.iter().map(|id| part.file.declaration(*id));
            members.filter(|it| !it.binding().is_optional && it.word() != "constructor").all(|it| {
                !self.members(body, it.word(), it.binding().space).declarations.is_empty()
            })
        })
    }

    pub fn package_files(&self, dir: &Path, words: &[&str]) -> Vec<BoundFile> {
        let paths = self.paths_below(dir);
        self.files_with(
            paths.filter(|it| it.parent() == Some(dir) && has_extension(it, "go")),
            words,
        )
    }

    /// What a Go package declares. With no name, it is the package that importers of `dir` get.
    pub(super) fn in_package(&self, dir: &Path, name: Option<&str>, word: &str) -> Meaning {
        let tops = self.package_files(dir, &[word]).into_iter().map(|it| it.body(ScopeId::FILE));
        let is_part = |top: &MemberScope| match name {
            Some(_) => top.name() == name,
            None => top.name().is_some_and(|own| !own.ends_with("_test")),
        };
        let mut declarations: Vec<Declaration> =
            tops.filter(is_part).flat_map(|top| top.named(word, Space::ANY)).collect();
        declarations.retain(|it| it.binding().kind != BindingKind::Import);
        Meaning { declarations, ..Meaning::default() }
    }
}

fn takes_self(method: &Declaration) -> bool {
    let end = method.binding().start.unwrap_or(0) as usize + method.word().len();
    let rest = method.file.document.text().get(end..).and_then(|it| it.strip_prefix(b"("));
    rest.map(<[u8]>::trim_ascii_start)
        .is_some_and(|it| it.starts_with(b"self") || it.starts_with(b"mut self"))
}
