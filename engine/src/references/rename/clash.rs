//! Whether a new name would change what any name means.

use lensfs_syntax::bindings::{Ecosystem, Space, Term};

use crate::failure::{Result, fail};
use crate::references::candidates::{Candidates, spots};
use crate::references::family::Family;
use crate::references::groups::sample;
use crate::references::resolve::{Body, Declaration, File, Meaning, Program};
use crate::references::sort::spot_of;
use crate::references::{Certainty, Sorted, Spot, full_name};
use crate::scan::show_path;

pub fn check(
    program: &Program<'_>,
    family: &Family,
    sorted: &Sorted,
    target: &Spot,
    new: &str,
) -> Result<()> {
    let renamed = || sorted.with(Certainty::Sure).map(|it| &it.spot);
    let is_go = family.sure.iter().any(|it| it.file.ecosystem == Ecosystem::Go);
    let package = |spot: &Spot| {
        let top = program.file(&spot.path)?.body(Default::default());
        Some((top.file.dir().to_owned(), top.name()?.to_owned()))
    };
    let is_exported = |word: &str| word.starts_with(char::is_uppercase);
    let is_hidden = is_go && is_exported(&target.word()) && !is_exported(new);
    let outside = renamed().find(|it| is_hidden && package(it) != package(target));
    let clashes = Clashes { program, family, old: &target.word(), new };
    let candidates = Candidates::with_word(program, program.query, new)?;
    let mut existing = candidates.files.iter().flat_map(|(path, it)| spots(path, it, new));
    let clash = renamed()
        .find_map(|it| clashes.declared_beside(it).or_else(|| clashes.hiding(it)))
        .or_else(|| existing.find(|it| clashes.is_disturbed(it)));
    let (spot, why) = match (outside, clash) {
        (Some(spot), _) => (spot.clone(), "would not be exported, and another package uses it"),
        (_, Some(spot)) => (spot, "clashes with a name that is there already"),
        _ => return Ok(()),
    };
    fail!(
        EXIST,
        "`{new}` {why}:\n{}:{}:{}\nChoose another name, or give force.",
        show_path(&spot.path),
        spot.line(),
        sample(&spot, program.query.workspace.secrets)
    )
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

    /// What the new name already means where a renamed one stands.
    fn hiding(&self, renamed: &Spot) -> Option<Spot> {
        let (program, file) = (self.program, self.program.file(&renamed.path)?);
        let bound = |from: &Body, at: u32, space: Space| {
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
                _ => None,
            }
        })
    }

    /// Whether a name that is spelled like the new one would come to mean, or override, the target.
    fn is_disturbed(&self, existing: &Spot) -> bool {
        let Some(file) = self.program.file(&existing.path) else { return false };
        file.bindings
            .mentions_at(&existing.span)
            .iter()
            .any(|it| self.reaches_target(&file, &file.bindings[it.term]))
    }

    fn reaches_target(&self, file: &File, term: &Term) -> bool {
        let program = self.program;
        let is_own =
            |found: Meaning| found.declarations.iter().any(|it| self.family.sure.contains(it));
        match *term {
            // One that a local declares keeps its meaning, unless `hiding` has objected.
            Term::Name { scope, at, space, .. } => {
                let from = file.body(scope);
                program.lookup(&from, self.new, at, space).is_missing()
                    && is_own(program.lookup(&from, self.old, at, space))
            }
            Term::Declaration(id) => {
                let owner = program.owner(&file.declaration(id).holder());
                owner.is_some_and(|it| is_own(program.members(&it, self.old, file.bindings[id].space)))
            }
            // It may be a member of a supertype from outside.
            Term::Member { of, space, .. } => program.value(file, of).all.iter().any(|value| {
                use crate::references::resolve::Value::{Instance, Module, Type};
                matches!(value, Instance(it) | Type(it) | Module(it) if is_own(program.members(it, self.old, space)))
            }),
            _ => false,
        }
    }
}

fn first_spot(meaning: &Meaning) -> Option<Spot> {
    meaning.declarations.iter().find_map(spot_of)
}
