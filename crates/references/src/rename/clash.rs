//! Whether a new name would change what any name means.

use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeId, Space, Term, TermId};

use crate::candidates::{Candidates, spots};
use crate::family::Family;
use crate::resolve::{BoundFile, Declaration, Meaning, MemberScope, Program, Value};
use crate::sort::spot_of;
use crate::{Certainty, Sorted, Spot, full_name};

/// The first place where it would, and why. `existing` are the words that are spelled like `new`.
pub fn find(
    program: &Program<'_>,
    family: &Family,
    sorted: &Sorted,
    target: &Spot,
    (new, existing): (&str, &[Spot]),
) -> Option<(Spot, &'static str)> {
    let renamed = || sorted.with(Certainty::Sure).map(|it| &it.spot);
    let clashes = Clashes { program, family, old: &target.word(), new };
    let clash = renamed()
        .find_map(|it| clashes.declared_beside(it).or_else(|| clashes.hiding(it)))
        .or_else(|| existing.iter().find(|it| clashes.is_disturbed(it)).cloned())
        .or_else(|| existing.first().and_then(|_| clashes.inherited_beside()))
        .or_else(|| clashes.is_submodule().then(|| target.clone()));
    clash.map(|spot| (spot, "clashes with a name that is there already"))
}

struct Clashes<'a> {
    program: &'a Program<'a>,
    family: &'a Family,
    old: &'a str,
    new: &'a str,
}

impl Clashes<'_> {
    /// A symbol with the new name and the same owner. This needs no bindings.
    fn declared_beside(&self, renamed: &Spot) -> Option<Spot> {
        let symbol = renamed.declared().filter(|_| self.program.file(&renamed.path).is_none())?;
        let name = format!("{}{}", full_name(symbol).strip_suffix(self.old)?, self.new);
        let other =
            renamed.document.outline().ok()?.named(&name).find(|it| it.depth == symbol.depth)?;
        Some(Spot::naming(&renamed.path, &renamed.document, other))
    }

    /// A member with the new name, of a type that has the target from another of its bases.
    fn inherited_beside(&self) -> Option<Spot> {
        let program = self.program;
        self.family.sure.iter().filter(|it| it.is_member()).find_map(|own| {
            let (owner, space) = (program.owner(&own.holder())?, own.binding().space);
            let files = Candidates::with_word(program, program.query, owner.name()?).ok()?.files;
            files.iter().filter_map(|it| program.file(&it.0)).find_map(|file| {
                let bodies = file.bindings.scope_ids().map(|id| file.body(id));
                let heirs = bodies.filter(|it| !it.scope().bases.is_empty());
                heirs
                    .filter_map(|it| program.owner(&it))
                    .filter(|it| program.members(it, self.old, space).declarations.contains(own))
                    .find_map(|it| first_spot(&program.members(&it, self.new, space)))
            })
        })
    }

    /// Importing a Python package's module replaces whatever the package has under that name.
    fn is_submodule(&self) -> bool {
        self.family.sure.iter().any(|it| {
            let module = it.file.dir().join(self.new);
            it.file.path.ends_with("__init__.py")
                && it.binding().scope == ScopeId::FILE
                && [module.with_extension("py"), module.join("__init__.py")]
                    .iter()
                    .any(|path| self.program.document(path).is_some())
        })
    }

    /// What the new name already means where a renamed one stands.
    fn hiding(&self, renamed: &Spot) -> Option<Spot> {
        let (program, file) = (self.program, self.program.file(&renamed.path)?);
        let bound = |from: &MemberScope, at: u32, space: Space| {
            let found = program.lookup(from, self.new, at, space);
            let imports = || spots(&file.path, &file.document, self.new).next();
            (!found.is_missing())
                .then(|| first_spot(&found).or_else(imports).unwrap_or(renamed.clone()))
        };
        file.bindings.mentions_at(&renamed.span).iter().find_map(|mention| {
            let meaning = program.meaning(&file, mention.term);
            let is_other = !meaning.declarations.is_empty()
                && !meaning.declarations.iter().any(|it| self.family.sure.contains(it));
            match file.bindings[mention.term] {
                _ if is_other && mention.shorthand.is_some() => None,
                Term::Declaration(id) => {
                    let (own, space) = (file.declaration(id), file.bindings[id].space);
                    match program.owner(&own.holder()) {
                        Some(owner) => first_spot(&program.members(&owner, self.new, space)),
                        None if own.is_member() => {
                            own.holder().named(self.new, space).iter().find_map(spot_of)
                        }
                        None => bound(&own.holder(), u32::MAX, space),
                    }
                }
                Term::Name { scope, at, space, .. }
                    if !meaning.declarations.iter().any(Declaration::is_member) =>
                {
                    bound(&file.body(scope), at, space)
                }
                Term::Member { of, space, .. } => {
                    self.members_of(&file, of, self.new, space).iter().find_map(first_spot)
                }
                _ => None,
            }
        })
    }

    /// Whether a name that is spelled like the new one would come to mean, or override, the target.
    fn is_disturbed(&self, existing: &Spot) -> bool {
        let Some(file) = self.program.file(&existing.path) else { return false };
        let mentions = file.bindings.mentions_at(&existing.span);
        let is_replaced = || {
            let starred = self.program.starred_over(&file, self.old, self.new);
            !file.body(ScopeId::FILE).named(self.new, Space::ANY).is_empty()
                && starred.iter().any(|it| self.family.sure.contains(it))
        };
        mentions.iter().any(|it| self.reaches_target(&file, &file.bindings[it.term]))
            || (!mentions.is_empty() && is_replaced())
    }

    fn reaches_target(&self, file: &BoundFile, term: &Term) -> bool {
        let program = self.program;
        let is_own =
            |found: Meaning| found.declarations.iter().any(|it| self.family.sure.contains(it));
        match *term {
            // One that a local declares keeps its meaning, unless `hiding` has objected.
            Term::Name { scope, at, space, .. } => {
                let (bindings, is_go) = (&file.bindings, file.ecosystem == Ecosystem::Go);
                let scopes = std::iter::successors(Some(scope), |id| bindings[*id].parent);
                // Go lets no import share a name with what its package declares.
                let is_declared = scopes
                    .flat_map(|id| bindings.visible(id, self.new, at, space))
                    .any(|id| !is_go || bindings[id].kind != BindingKind::Import);
                !is_declared && is_own(program.lookup(&file.body(scope), self.old, at, space))
            }
            Term::Declaration(id) => {
                let owner = program.owner(&file.declaration(id).holder());
                owner.is_some_and(|it| {
                    is_own(program.members(&it, self.old, file.bindings[id].space))
                })
            }
            // It may be a member of a supertype from outside.
            Term::Member { of, space, .. } => {
                self.members_of(file, of, self.old, space).into_iter().any(is_own)
            }
            _ => false,
        }
    }

    /// What a word means in each type or module that a receiver may be.
    fn members_of(
        &self,
        file: &BoundFile,
        receiver: TermId,
        word: &str,
        space: Space,
    ) -> Vec<Meaning> {
        let member = |value: &Value| match value {
            Value::Instance(it) | Value::Type(it) => Some(self.program.members(it, word, space)),
            Value::Module(it) => Some(self.program.in_module(it, word, space, &mut Vec::new())),
            _ => None,
        };
        self.program.value(file, receiver).all.iter().filter_map(member).collect()
    }
}

fn first_spot(meaning: &Meaning) -> Option<Spot> {
    meaning.declarations.iter().find_map(spot_of)
}
