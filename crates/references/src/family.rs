//! The declarations that are one name with the target, and those that may be.

#![expect(clippy::mutable_key_type, reason = "a file is hashed by its address")]

use std::collections::VecDeque;
use std::rc::Rc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, ScopeId, ScopeKind, Space, Term};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Certainty;
use super::candidates::Candidates;
use super::flows;
use super::receiver::UNNAMED;
use super::resolve::{
    BoundFile, Declaration, Meaning, MemberScope, OtherMeanings, Program, Value, is_in,
};
use lensfs_search::{Pattern, Syntax};

/// The lines that declare a type with several supertypes, which may join their members.
const JOINING: &str =
    r"^\s*class \w+(\[.*\])?\((.*,|\s*$)|\bimplements\b|\binterface .* extends .*,";

#[derive(Default)]
pub struct Family {
    /// Overloads, overrides and what they override. They change together.
    pub sure: Vec<Declaration>,
    /// Those that are tied to it only by a type's shape, each with the name of its group.
    doubtful: FxHashMap<Declaration, Rc<str>>,
    /// The names of the types that have it.
    owners: Vec<String>,
    /// The supertypes from outside the workspace, which may declare it too.
    pub foreign_bases: Vec<String>,
    /// A type from outside may have it: by a trait, or as a supertype.
    reaches_outside: bool,
}

/// Types that no base from outside is built on, and objects that only hold functions.
const SEALED: &str = "JSON Math Object Reflect String Symbol bytes str";

/// What makes an attribute of any keyword, or passes keywords on.
const KEYWORDS_TO_FIELDS: &str = "AsyncMock MagicMock Mock Namespace NonCallableMock SimpleNamespace \
    create_autospec dict multiple object partial patch";

/// The declarations that must have one name, by each of them.
type Ties = FxHashMap<Declaration, Vec<Declaration>>;

fn tie(ties: &mut Ties, all: &[Declaration]) {
    for pair in all.windows(2) {
        ties.entry(pair[0].clone()).or_default().push(pair[1].clone());
        ties.entry(pair[1].clone()).or_default().push(pair[0].clone());
    }
}

impl Family {
    /// `meant` has the declarations that each occurrence of the name leads to.
    pub fn of(program: &Program<'_>, targets: &[Declaration], meant: &[&[Declaration]]) -> Family {
        let (ties, stand_ins) = Default::default();
        let mut relatives = Relatives { program, ties, stand_ins, all: Vec::new() };
        relatives.add(targets.iter().chain(meant.iter().copied().flatten()));
        relatives.tie_stubs();
        let mut family = relatives.spread(targets);
        let is_apart = |it: &Declaration| it.is_member() && !family.sure.contains(it);
        if let Some(target) = targets.iter().find(|it| it.is_member() && is_dynamic(&it.file))
            && relatives.all.iter().any(is_apart)
        {
            relatives.join_bases(target);
            let flows = flows::stand_ins(program, target, &relatives.all);
            for group in flows.iter().map(|it| &it[..]).chain(meant.iter().copied()) {
                if group.iter().any(|it| family.sure.contains(it)) {
                    relatives.stand_ins.extend(group.iter().cloned());
                }
            }
            family = relatives.spread(targets);
        }
        for member in family.sure.iter().filter(|it| it.is_member()) {
            let (holder, is_rust) = (member.holder(), member.file.ecosystem == Ecosystem::Rust);
            let owner = program.owner(&holder);
            family.owners.extend(owner.as_ref().and_then(MemberScope::name).map(String::from));
            if member.file.ecosystem == Ecosystem::Go || (is_rust && is_inherent(&holder)) {
                continue;
            }
            let outside = program.ancestry(&holder).1;
            family.reaches_outside |= is_rust || !outside.is_empty();
            let is_declared_here = is_rust
                && (holder.scope().kind == ScopeKind::Trait
                    || !program.overridden(member).is_empty());
            for base in outside.iter().filter(|_| !is_declared_here) {
                family.foreign_bases.extend(match base {
                    Value::Foreign(base) => Some(base.name.to_string()),
                    _ => (!is_rust).then(|| "a type that was not found".into()),
                });
            }
        }
        family.foreign_bases.sort();
        family.foreign_bases.dedup();
        family
    }

    /// The methods of Go's interfaces that a type fits only with the target.
    pub fn fitted(&self, program: &Program<'_>) -> Vec<&Declaration> {
        let owners = self.sure.iter().filter(|it| it.file.ecosystem == Ecosystem::Go);
        let owners = owners.filter(|it| it.holder().scope().kind != ScopeKind::Interface);
        let owners: Vec<MemberScope> =
            owners.filter_map(|it| program.owner(&it.holder())).collect();
        let is_fitted = |it: &&Declaration| {
            let shape = it.holder();
            shape.scope().kind == ScopeKind::Interface
                && owners.iter().any(|owner| program.has_shape(owner, &shape))
        };
        let mut found: Vec<&Declaration> = self.doubtful.keys().filter(is_fitted).collect();
        found.sort_by_key(|it| (&it.file.path, it.binding().start));
        found
    }

    /// Gives the name of the group too, if the doubt is about a declaration.
    pub fn judge(
        &self,
        file: &BoundFile,
        term: &Term,
        meaning: &Meaning,
    ) -> (Certainty, Option<Rc<str>>) {
        let found = &meaning.declarations;
        let own = found.iter().filter(|it| self.sure.contains(it)).count();
        let group = found.iter().find_map(|it| self.doubtful.get(it)).cloned();
        let certainty = if own > 0 {
            let is_all = own == found.len()
                && meaning.others.is_empty()
                && meaning.open == OtherMeanings::No;
            if is_all { Certainty::Sure } else { Certainty::Doubtful }
        } else if group.is_some()
            || self.sure.iter().any(|it| self.may_mean(it, file, term, meaning))
        {
            Certainty::Doubtful
        } else {
            Certainty::Anothers
        };
        (certainty, group.filter(|_| own == 0))
    }

    /// Whether a use that leads elsewhere, or nowhere, may still be of the target.
    fn may_mean(
        &self,
        target: &Declaration,
        file: &BoundFile,
        term: &Term,
        meaning: &Meaning,
    ) -> bool {
        let (binding, holder) = (target.binding(), target.holder());
        let is_unproven = meaning.open != OtherMeanings::No || meaning.is_guess;
        let (is_bare, space) = match *term {
            Term::Name { space, .. } => (true, space),
            Term::Member { of, space, .. } => (matches!(file.bindings[of], Term::Module(_)), space),
            Term::Key { .. } => (false, Space::ANY),
            _ => (true, Space::ANY),
        };
        if file.ecosystem != target.file.ecosystem || !space.overlaps(binding.space) {
            return false;
        }
        if !target.is_member() {
            // A Go field that embeds a type has its name.
            let is_embedded = file.ecosystem == Ecosystem::Go && binding.kind == BindingKind::Item;
            let is_local = matches!(holder.scope().kind, ScopeKind::Block | ScopeKind::Item);
            let is_some_member = meaning.open != OtherMeanings::Anything
                && !(matches!(term, Term::Name { .. }) && meaning.is_guess)
                && (meaning.open == OtherMeanings::Member
                    || !meaning.foreign_owners.is_empty()
                    || meaning.declarations.iter().any(Declaration::is_member));
            return is_unproven
                && (!is_some_member || is_embedded)
                && (!is_local || (is_bare && *file == target.file));
        }
        match term {
            // Only the variants of an enum can be imported.
            _ if is_bare => {
                is_unproven
                    && file.ecosystem == Ecosystem::Rust
                    && binding.kind == BindingKind::Item
            }
            Term::Key { .. } => {
                // A library takes as keywords the fields that a class lists, not those set on `self`.
                let is_apart = binding.visible_from == u32::MAX
                    && !meaning.foreign_owners.is_empty()
                    && !meaning.foreign_owners.iter().any(|it| is_in(KEYWORDS_TO_FIELDS, it));
                is_unproven && binding.kind == BindingKind::Variable && !is_apart
            }
            _ => {
                let may_have_it = |name: &Rc<str>| {
                    let mut known = self.owners.iter().chain(&self.foreign_bases);
                    (self.reaches_outside && !(is_dynamic(file) && is_in(SEALED, name)))
                        || known.any(|own| **own == **name)
                };
                is_unproven || meaning.foreign_owners.iter().any(may_have_it)
            }
        }
    }
}

pub fn is_dynamic(file: &BoundFile) -> bool {
    matches!(file.ecosystem, Ecosystem::EcmaScript | Ecosystem::Python)
}

/// A Rust type's own body, or an `impl` of no trait.
fn is_inherent(holder: &MemberScope) -> bool {
    match holder.scope().kind {
        ScopeKind::Extension(_) => holder.scope().bases.is_empty(),
        kind => kind != ScopeKind::Trait,
    }
}

struct Relatives<'a> {
    program: &'a Program<'a>,
    ties: Ties,
    /// The members that a use of the target may reach in its place.
    stand_ins: FxHashSet<Declaration>,
    all: Vec<Declaration>,
}

impl Relatives<'_> {
    fn add<'d>(&mut self, declarations: impl Iterator<Item = &'d Declaration>) {
        let mut seen: FxHashSet<Declaration> = self.all.iter().cloned().collect();
        let mut waiting: VecDeque<Declaration> = declarations.cloned().collect();
        while let Some(next) = waiting.pop_front() {
            if seen.insert(next.clone()) {
                let mut tied = [self.redeclared(&next), self.program.overridden(&next)].concat();
                waiting.extend(tied.iter().cloned());
                tied.push(next.clone());
                tie(&mut self.ties, &tied);
                self.all.push(next);
            }
        }
    }

    /// Overloads, an accessor's two halves, and one declaration for each platform.
    fn redeclared(&self, one: &Declaration) -> Vec<Declaration> {
        let (holder, binding) = (one.holder(), one.binding());
        let is_shared = one.file.ecosystem == Ecosystem::EcmaScript && !one.is_member();
        let space = if is_shared { Space::ANY } else { binding.space };
        let mut found = match (holder.scope().kind, self.program.owner(&holder)) {
            (ScopeKind::Extension(_), Some(owner)) if is_inherent(&holder) => {
                let mut all = self.program.members(&owner, one.word(), space).declarations;
                all.retain(|it| self.program.owner(&it.holder()).as_ref() == Some(&owner));
                all.retain(|it| is_inherent(&it.holder()));
                all
            }
            _ if one.file.ecosystem == Ecosystem::Go && holder.id == ScopeId::FILE => {
                let files = self.program.package_files(one.file.dir(), &[one.word()]);
                let tops = files.iter().map(|file| file.body(ScopeId::FILE));
                let tops = tops.filter(|top| top.name() == holder.name());
                tops.flat_map(|top| top.named(one.word(), space)).collect()
            }
            _ => holder.named(one.word(), space),
        };
        found.retain(|it| it != one && it.binding().kind != BindingKind::Import);
        // Each is tied to the first, which keeps a variable with many assignments cheap.
        found.truncate(if is_dynamic(&one.file) { 2 } else { usize::MAX });
        found
    }

    /// `a.pyi` and `a.d.ts` declare again what the file beside them does.
    fn tie_stubs(&mut self) {
        let key = |it: &Declaration| {
            let name = it.file.path.file_name()?.to_str()?;
            let stem = name.rsplit_once('.')?.0;
            let is_stub = name.ends_with(".pyi") || stem.ends_with(".d");
            let module = it.file.dir().join(stem.strip_suffix(".d").unwrap_or(stem));
            let holder = it.holder();
            let is_seen = is_dynamic(&it.file) && (it.is_member() || holder.id == ScopeId::FILE);
            is_seen.then(|| ((module, it.is_member(), holder.name().map(String::from)), is_stub))
        };
        let mut twins: FxHashMap<_, (bool, Vec<Declaration>)> = FxHashMap::default();
        for declaration in &self.all {
            let Some((key, is_stub)) = key(declaration) else { continue };
            let (has_stub, all) = twins.entry((declaration.file.ecosystem, key)).or_default();
            *has_stub |= is_stub;
            all.push(declaration.clone());
        }
        twins.values().filter(|it| it.0).for_each(|it| tie(&mut self.ties, &it.1));
    }

    /// In `class C(A, B)`, a member of `A` overrides that of `B`, though `C` may not mention it.
    fn join_bases(&mut self, target: &Declaration) {
        let program = self.program;
        let syntax = Syntax { regex: true, ..Syntax::default() };
        let Ok(pattern) = Pattern::new(JOINING.as_bytes(), syntax) else { return };
        for (path, _) in Candidates::matching(program, program.query, &pattern).files {
            let Some(file) = program.file(&path) else { continue };
            let bodies = file.bindings.scope_ids().map(|id| file.body(id));
            for body in bodies.filter(|it| it.scope().bases.len() > 1 && it.name().is_some()) {
                let joined = program.inherited(&body, target.word(), target.binding().space);
                self.add(joined.declarations.iter());
                tie(&mut self.ties, &joined.declarations);
            }
        }
    }

    fn spread(&self, targets: &[Declaration]) -> Family {
        let (mut family, mut seen) = (Family::default(), FxHashSet::default());
        // What is sure goes to the front, so that it is never reached first by a doubt.
        let mut waiting: VecDeque<(Declaration, Option<Rc<str>>)> =
            targets.iter().map(|it| (it.clone(), None)).collect();
        while let Some((next, group)) = waiting.pop_front() {
            if !seen.insert(next.clone()) || self.program.query.budget.is_spent() {
                continue;
            }
            for tied in self.ties.get(&next).into_iter().flatten() {
                waiting.push_front((tied.clone(), group.clone()));
            }
            let is_interface = next.holder().scope().kind == ScopeKind::Interface;
            let is_implemented = is_interface && next.file.ecosystem == Ecosystem::Go;
            for other in self.all.iter().filter(|_| group.is_none() || is_implemented) {
                match self.likeness(&next, other).filter(|_| !seen.contains(other)) {
                    Some(Certainty::Sure) => waiting.push_front((other.clone(), group.clone())),
                    Some(_) if group.is_none() => {
                        waiting.push_back((other.clone(), Some(self.group_of(other))))
                    }
                    _ => {}
                }
            }
            match group {
                Some(group) => drop(family.doubtful.insert(next, group)),
                None => family.sure.push(next),
            }
        }
        family
    }

    fn group_of(&self, declaration: &Declaration) -> Rc<str> {
        let owner = self.program.owner(&declaration.holder());
        let unnamed = if declaration.is_member() { UNNAMED } else { super::receiver::BARE };
        owner.as_ref().and_then(MemberScope::name).unwrap_or(unnamed).into()
    }

    /// Whether `other` must or may change with `one`, though nothing that is declared ties them.
    fn likeness(&self, one: &Declaration, other: &Declaration) -> Option<Certainty> {
        let (program, ecosystem) = (self.program, one.file.ecosystem);
        if ecosystem != other.file.ecosystem || !one.binding().space.overlaps(other.binding().space)
        {
            return None;
        }
        if other.binding().kind == BindingKind::Parameter {
            return is_fixture(one).then_some(Certainty::Doubtful);
        }
        if !one.is_member() || !other.is_member() {
            // Interfaces and namespaces of one name merge.
            let may_merge = |it: &Declaration| {
                it.binding().kind == BindingKind::Item
                    && it.file.document.language.is_some_and(|it| it.name != "javascript")
                    && it.is_shared_by_scripts()
            };
            if may_merge(one) && may_merge(other) {
                return Some(Certainty::Doubtful);
            }
            // A record may be keyed by the names of an enum.
            let kinds = (one.holder().scope().kind, other.holder().scope().kind);
            return (kinds == (ScopeKind::Namespace, ScopeKind::Literal))
                .then_some(Certainty::Doubtful);
        }
        let holders = [one.holder(), other.holder()];
        let is = |index: usize, kind| holders[index].scope().kind == kind;
        let is_lost = |holder: &MemberScope| program.ancestry(holder).1.contains(&Value::Unknown);
        let fits = |body: usize, shape: usize| {
            program.owner(&holders[body]).is_some_and(|it| program.has_shape(&it, &holders[shape]))
        };
        let is_alike = match ecosystem {
            Ecosystem::Go => {
                let is_same = matches!((one.binding().kind, other.binding().kind),
                    (BindingKind::Function { arity, .. }, BindingKind::Function { arity: its, .. }) if arity == its);
                if is_same
                    && is(0, ScopeKind::Interface)
                    && !is(1, ScopeKind::Interface)
                    && fits(1, 0)
                {
                    return Some(Certainty::Sure);
                }
                let fields = |holder: &MemberScope| -> Vec<String> {
                    let all = holder.scope().bindings.iter();
                    all.map(|id| holder.file.declaration(*id).word().into()).collect()
                };
                // Structs with the same fields convert to each other.
                let converts = is(0, ScopeKind::Class)
                    && is(1, ScopeKind::Class)
                    && fields(&holders[0]) == fields(&holders[1]);
                // A type that embeds it may have the rest of the interface.
                converts || is_same && (is(0, ScopeKind::Interface) || is(1, ScopeKind::Interface))
            }
            Ecosystem::Rust => {
                let is_unplaced = |it: &Declaration| {
                    !is_inherent(&it.holder())
                        && is_lost(&it.holder())
                        && program.overridden(it).is_empty()
                };
                (is(0, ScopeKind::Trait) && is_unplaced(other))
                    || (is(1, ScopeKind::Trait) && is_unplaced(one))
            }
            _ if one.binding().space == Space::FIELD => false,
            _ if self.stand_ins.contains(other) => true,
            // What a literal is passed as is seldom written beside it.
            _ if is(1, ScopeKind::Literal) => program.overridden(other).is_empty(),
            _ => {
                let is_shape =
                    |index| is(index, ScopeKind::Interface) || ecosystem == Ecosystem::EcmaScript;
                holders.iter().any(is_lost)
                    || (is_shape(1) && fits(0, 1))
                    || (is_shape(0) && fits(1, 0))
            }
        };
        is_alike.then_some(Certainty::Doubtful)
    }
}

/// pytest passes a fixture to every parameter that has its name.
fn is_fixture(function: &Declaration) -> bool {
    let document = &function.file.document;
    let at = function.binding().start.unwrap_or(0) as usize;
    let symbol = document.outline().ok().and_then(|outline| outline.enclosing(&(at..at + 1)));
    function.file.ecosystem == Ecosystem::Python
        && symbol.is_some_and(|it| {
            it.name_span.start == at && document.text()[it.span.start..at].contains_str("fixture")
        })
}
