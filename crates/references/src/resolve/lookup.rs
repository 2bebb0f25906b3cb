//! From a name to its declarations, through scopes and imports.

use std::rc::Rc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeId, ScopeKind, Space, Term, TermId};

use super::foreign::Foreign;
use super::values::{Value, Values};
use super::{BoundFile, Declaration, MemberScope, Program};

/// All that a name may mean.
#[derive(Clone, Default)]
pub struct Meaning {
    pub declarations: Vec<Declaration>,
    /// The values of what has no declaration in the workspace, such as a module.
    pub others: Vec<Value>,
    /// The types from outside whose member it may be, or the functions whose keyword it is.
    pub foreign_owners: Vec<Rc<str>>,
    pub open: OtherMeanings,
    pub is_guess: bool,
}

/// What else it may mean.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherMeanings {
    #[default]
    No,
    /// Some type's member.
    Member,
    Anything,
}

impl Meaning {
    pub(super) fn open(open: OtherMeanings) -> Meaning {
        Meaning { open, ..Meaning::default() }
    }

    fn of_values(values: Values) -> Meaning {
        let is_known = !values.all.contains(&Value::Unknown);
        let open = if is_known { OtherMeanings::No } else { OtherMeanings::Anything };
        Meaning { others: values.all, is_guess: values.is_guess, ..Meaning::open(open) }
    }

    /// Nothing has the name.
    pub fn is_missing(&self) -> bool {
        self.declarations.is_empty() && self.others.is_empty() && self.open == OtherMeanings::No
    }

    pub(super) fn or_open(self, open: OtherMeanings) -> Meaning {
        if self.is_missing() { Meaning::open(open) } else { self }
    }

    pub(super) fn add(&mut self, other: Meaning) {
        for declaration in other.declarations {
            if !self.declarations.contains(&declaration) {
                self.declarations.push(declaration);
            }
        }
        self.others.extend(other.others);
        self.foreign_owners.extend(other.foreign_owners);
        self.open = self.open.max(other.open);
        self.is_guess |= other.is_guess;
    }
}

impl Program<'_> {
    pub fn meaning(&self, file: &BoundFile, term: TermId) -> Meaning {
        self.meaning_in(file, term, None).or_open(OtherMeanings::Anything)
    }

    /// An import is followed only for the `wanted` namespaces, and may have nothing in them.
    fn meaning_in(&self, file: &BoundFile, term: TermId, wanted: Option<Space>) -> Meaning {
        let bindings = &file.bindings;
        let narrowed = |space: Space| wanted.map_or(space, |wanted| space.within(wanted));
        match bindings[term] {
            Term::Name { word, scope, at, space } => {
                let found = self.lookup(&file.body(scope), &bindings[word], at, narrowed(space));
                if found.is_missing() { self.unbound(file, &bindings[word], space) } else { found }
            }
            Term::Member { of, word, space } => {
                let space = if file.ecosystem == Ecosystem::Rust { narrowed(space) } else { space };
                let mut found = self.member(file, &self.value(file, of), &bindings[word], space);
                if found.open == OtherMeanings::Anything && self.is_no_module(file, of, space) {
                    found.open = OtherMeanings::Member;
                }
                found
            }
            Term::Key { of, word } => self.key(file, &self.value(file, of), &bindings[word]),
            Term::Declaration(id) => {
                let (own, space) = (file.declaration(id), bindings[id].space);
                // In Python, all that bind a name in one scope bind one variable.
                let is_shared =
                    file.ecosystem == Ecosystem::Python && bindings[id].kind == BindingKind::Import;
                let all = if is_shared { own.holder().named(own.word(), space) } else { vec![own] };
                self.follow(all, space)
            }
            Term::Module(specifier) => {
                let modules = self.module(file, &bindings[specifier]);
                let whole = match &modules.all[..] {
                    [Value::Module(body)] => body.named("module.exports", Space::ANY),
                    _ => Vec::new(),
                };
                match whole.is_empty() {
                    true => Meaning::of_values(modules),
                    false => {
                        Meaning { is_guess: modules.is_guess, ..self.follow(whole, Space::ANY) }
                    }
                }
            }
            Term::Unrelated => Meaning { others: vec![Value::Unknown], ..Meaning::default() },
            _ => Meaning::of_values(self.value(file, term)),
        }
    }

    /// Go and Rust have no variable that holds a module.
    fn is_no_module(&self, file: &BoundFile, receiver: TermId, space: Space) -> bool {
        match (file.ecosystem, &file.bindings[receiver]) {
            _ if space == Space::FIELD => true,
            (Ecosystem::Rust, term) => matches!(term, Term::Instance(_)),
            (Ecosystem::Go, Term::Name { .. }) => {
                !self.meaning(file, receiver).declarations.is_empty()
            }
            (ecosystem, _) => ecosystem == Ecosystem::Go,
        }
    }

    /// Puts what each import means in its place.
    pub(super) fn follow(&self, mut found: Vec<Declaration>, space: Space) -> Meaning {
        let is_import = |it: &Declaration| it.binding().kind == BindingKind::Import;
        let has_own = !found.iter().all(is_import);
        let is_rust = found.iter().any(|it| it.file.ecosystem == Ecosystem::Rust);
        // Beside an item, a `use` of the same name can only be of another namespace.
        if has_own && is_rust && space != Space::ANY {
            found.retain(|it| !is_import(it));
        }
        let (imports, declarations): (Vec<_>, Vec<_>) = found.into_iter().partition(is_import);
        let declarations =
            declarations.into_iter().map(|it| self.matched_by(&it).unwrap_or(it)).collect();
        let mut meaning = Meaning { declarations, ..Meaning::default() };
        for import in imports {
            if self.following.borrow().contains(&import) {
                continue;
            }
            self.following.borrow_mut().push(import.clone());
            let imported = || self.meaning_in(&import.file, import.binding().value, Some(space));
            meaning.add(self.deeper(imported).unwrap_or(Meaning::open(OtherMeanings::Anything)));
            self.following.borrow_mut().pop();
        }
        meaning
    }

    /// A name in a Rust pattern binds nothing if a constant or a variant has it.
    fn matched_by(&self, variable: &Declaration) -> Option<Declaration> {
        if variable.file.ecosystem != Ecosystem::Rust || variable.binding().visible_from == 0 {
            return None;
        }
        // At offset 0 a lookup sees items, and no variable.
        let items = self.lookup(&variable.holder(), variable.word(), 0, Space::VALUE).declarations;
        items.into_iter().find(|it| {
            matches!(it.binding().kind, BindingKind::Variable | BindingKind::Item)
                && it.binding().space.overlaps(Space::VALUE)
        })
    }

    /// What a bare name means at an offset in a scope.
    pub fn lookup(&self, from: &MemberScope, word: &str, at: u32, space: Space) -> Meaning {
        let (file, bindings) = (&from.file, &from.file.bindings);
        if file.ecosystem == Ecosystem::Rust
            && let Some(module) = self.path_keyword(from, word, space)
        {
            return Meaning::of_values(module);
        }
        let (mut sees_locals, mut is_guess) = (true, false);
        for id in std::iter::successors(Some(from.id), |id| bindings[*id].parent) {
            let (body, kind) = (file.body(id), bindings[id].kind);
            let mut seen = bindings.visible(id, word, at, space);
            seen.retain(|id| sees_locals || bindings[*id].visible_from == 0);
            let is_bound = !seen.is_empty();
            // If the class has not bound it after all, the name is the module's.
            is_guess |= file.ecosystem == Ecosystem::Python
                && seen.iter().any(|id| bindings[*id].is_optional);
            let mut found =
                self.follow(seen.into_iter().map(|id| file.declaration(id)).collect(), space);
            if found.is_missing() && id == ScopeId::FILE && file.ecosystem == Ecosystem::Go {
                found = self.in_package(file.dir(), body.name(), word);
            }
            if found.is_missing() {
                found = self.in_globs(&body, word, space, &mut Vec::new());
            }
            // An import that leads nowhere still hides what is around it.
            is_guess |= found.is_guess || (is_bound && found.is_missing());
            if !found.is_missing() {
                return Meaning { is_guess, ..found };
            }
            sees_locals &= kind != ScopeKind::Item;
            if kind == ScopeKind::Module && space != Space::MACRO {
                break;
            }
        }
        Meaning::default()
    }

    fn unbound(&self, file: &BoundFile, word: &str, space: Space) -> Meaning {
        let is_path = file.ecosystem == Ecosystem::Rust && space.overlaps(Space::TYPE);
        match Foreign::builtin(file.ecosystem, word) {
            // A script or a macro may declare the same name where no import shows it.
            Some(builtin) => {
                Meaning { others: vec![builtin], ..Meaning::open(OtherMeanings::Anything) }
            }
            None if is_path => Meaning::of_values(self.module(file, word)),
            None => Meaning::open(OtherMeanings::Anything),
        }
    }

    /// What a Python `import *` gives for `word`, unless the file binds `own` after it.
    pub fn starred_over(&self, file: &BoundFile, word: &str, own: &str) -> Vec<Declaration> {
        let (top, star) = (file.body(ScopeId::FILE), file.document.text().rfind("import *"));
        let is_earlier = |it: &Declaration| Some(it.binding().start.unwrap_or(0) as usize) < star;
        if file.ecosystem != Ecosystem::Python || !top.named(own, Space::ANY).iter().all(is_earlier)
        {
            return Vec::new();
        }
        self.in_globs(&top, word, Space::ANY, &mut Vec::new()).declarations
    }

    /// What is missing is a guess, if one of the modules is not known.
    fn in_globs(
        &self,
        body: &MemberScope,
        word: &str,
        space: Space,
        seen: &mut Vec<MemberScope>,
    ) -> Meaning {
        let mut found = Meaning::default();
        for glob in body.scope().globs.iter().filter(|it| !self.is_evaluating(&body.file, **it)) {
            let modules = self.value(&body.file, *glob);
            for module in &modules.all {
                let inner = match module {
                    Value::Module(inner) => self.in_module(inner, word, space, seen),
                    Value::Directory(dir, Ecosystem::Go) => self.in_package(dir, None, word),
                    Value::Type(variants) => self.follow(variants.named(word, space), space),
                    Value::Foreign(_) => continue,
                    _ => Meaning { is_guess: true, ..Meaning::default() },
                };
                found.is_guess |= modules.is_guess && !inner.is_missing();
                found.add(inner);
            }
        }
        found
    }

    pub fn in_module(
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
        let found = self.follow(body.named(word, space), space);
        if !found.is_missing() {
            return found;
        }
        let globbed = self.deeper(|| self.in_globs(body, word, space, seen));
        globbed.unwrap_or(Meaning::open(OtherMeanings::Anything))
    }

    fn member(&self, file: &BoundFile, receivers: &Values, word: &str, space: Space) -> Meaning {
        let mut found = Meaning { is_guess: receivers.is_guess, ..Meaning::default() };
        for receiver in &receivers.all {
            found.add(match receiver {
                Value::Module(body) => self.module_member(body, word, space),
                Value::Directory(dir, Ecosystem::Go) => self.in_package(dir, None, word),
                Value::Directory(dir, _) => Meaning::of_values(self.python_module(&dir.join(word))),
                Value::Type(body) | Value::Instance(body) => {
                    let mut member = self.members(body, word, space).or_open(OtherMeanings::Member);
                    if member.open == OtherMeanings::Member
                        && file.ecosystem == Ecosystem::Rust
                        && matches!(word, "clone" | "default")
                    {
                        let derived = Values::from(receiver.clone()).instances();
                        member.others.push(Value::Returning(derived.into()));
                    } else if member.open != OtherMeanings::No {
                        member.others.push(Value::Unknown);
                    }
                    member
                }
                Value::Bases(body) => {
                    self.inherited(body, word, space).or_open(OtherMeanings::Member)
                }
                Value::Foreign(foreign) => foreign.member(word, file.ecosystem),
                Value::Function(_) | Value::Returning(_) => Meaning::open(OtherMeanings::Member),
                Value::Unknown => Meaning::of_values(Values::unknown()),
            });
        }
        found
    }

    fn module_member(&self, body: &MemberScope, word: &str, space: Space) -> Meaning {
        let file = &body.file;
        if file.ecosystem == Ecosystem::Rust
            && let Some(module) = self.path_keyword(body, word, space)
        {
            return Meaning::of_values(module);
        }
        let found = self.in_module(body, word, space, &mut Vec::new());
        match file.ecosystem {
            _ if !found.is_missing() => found,
            Ecosystem::Python if file.path.file_stem().is_some_and(|it| it == "__init__") => {
                Meaning::of_values(self.python_module(&file.dir().join(word)))
            }
            // It may be in another namespace, and then an import of it hides nothing.
            Ecosystem::Rust if space != Space::ANY => found,
            _ => Meaning::open(OtherMeanings::Anything),
        }
    }

    /// A keyword argument is a parameter's name, or a field's where a class has no `__init__`.
    fn key(&self, file: &BoundFile, of: &Values, word: &str) -> Meaning {
        let is_python = file.ecosystem == Ecosystem::Python;
        let parameter = |function: &Declaration| match function.binding().kind {
            BindingKind::Function { body, .. } => {
                self.follow(function.file.body(body).named(word, Space::ANY), Space::ANY)
            }
            _ => Meaning::default(),
        };
        let mut found = Meaning { is_guess: of.is_guess, ..Meaning::default() };
        for value in &of.all {
            let one = match value {
                Value::Function(function) => parameter(function),
                Value::Instance(body) if !is_python => self.members(body, word, Space::ANY),
                Value::Type(body) => {
                    match self.members(body, "__init__", Space::ANY).declarations.last() {
                        Some(constructor) if constructor.holder() == *body => {
                            parameter(constructor)
                        }
                        // A dataclass makes its own, over the one that it inherits.
                        Some(constructor) => {
                            let mut both = parameter(constructor);
                            both.add(self.follow(body.named(word, Space::ANY), Space::ANY));
                            both
                        }
                        None => self.members(body, word, Space::ANY),
                    }
                }
                _ => Meaning::default(),
            };
            found.add(one.or_open(if is_python {
                OtherMeanings::Member
            } else {
                OtherMeanings::Anything
            }));
        }
        let foreign =
            |it: &Value| if let Value::Foreign(it) = it { Some(it.name.clone()) } else { None };
        let callees: Option<Vec<_>> = of.all.iter().map(foreign).collect();
        found
            .foreign_owners
            .extend(callees.into_iter().flatten().filter(|_| is_python && !of.is_guess));
        found
    }
}
