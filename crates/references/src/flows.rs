//! Members of unrelated types that one use may reach, because values flow from one to the other.

use std::collections::BTreeSet;

use lensfs_search::{Pattern, Syntax};
use lensfs_syntax::bindings::{BindingKind, Ecosystem, Flow, Space, Term, Word};
use lensfs_text::words::is_name_byte;

use super::candidates::Candidates;
use super::resolve::{BoundFile, Declaration, OtherMeanings, Program, Value, Values};

type Groups = Vec<Vec<Declaration>>;

/// The groups of `namesakes` that stand in for each other. `target` is one of them.
pub fn stand_ins(program: &Program<'_>, target: &Declaration, namesakes: &[Declaration]) -> Groups {
    let flows = Flows {
        program,
        target,
        members: namesakes.iter().filter(|it| it.is_member()).collect(),
        untyped: program.untyped.borrow().clone(),
    };
    [flows.stored(), flows.overridden(), flows.passed_or_copied()].concat()
}

struct Flows<'a> {
    program: &'a Program<'a>,
    target: &'a Declaration,
    members: Vec<&'a Declaration>,
    /// The names whose values were inferred on the way to a use.
    untyped: BTreeSet<String>,
}

impl Flows<'_> {
    /// What the target's name means in each of the values.
    fn members_of(&self, values: &Values) -> Vec<Declaration> {
        let (word, space) = (self.target.word(), self.target.binding().space);
        let member = |value: &Value| match value {
            Value::Instance(body) | Value::Type(body) => {
                self.program.members(body, word, space).declarations
            }
            _ => Vec::new(),
        };
        values.all.iter().flat_map(member).collect()
    }

    /// The same for a variable's value, or a function's result.
    fn members_in(&self, it: &Declaration) -> Vec<Declaration> {
        self.members_of(&self.program.value(&it.file, it.binding().value))
    }

    /// `app.out = B()`, where `out` holds the target's type.
    fn stored(&self) -> Groups {
        let (program, mut groups) = (self.program, Groups::new());
        for file in files_with(program, r"\.", self.untyped.iter().map(|it| &**it), r"\s*=([^=]|$)")
        {
            for flow in &file.bindings.flows {
                let Flow::Store { place, value } = *flow else { continue };
                let Term::Member { word, .. } = file.bindings[place] else { continue };
                if !self.untyped.contains(&file.bindings[word]) {
                    continue;
                }
                let mut group = self.members_of(&program.value(&file, value));
                // A place that is not known may be the field that holds the target's type.
                if program.meaning(&file, place).open != OtherMeanings::No {
                    group.push(self.target.clone());
                }
                group.extend(self.members_of(&program.value(&file, place)));
                groups.push(group);
            }
        }
        groups
    }

    /// A subclass gives a field, or a method's result, another type than its base does.
    fn overridden(&self) -> Groups {
        let (before, words) =
            (r"(def |self\.|this\.|^|[{;}])\s*", self.untyped.iter().map(|it| &**it));
        let mut groups = Groups::new();
        for file in files_with(self.program, before, words, r"\s*[=(]") {
            let all = file.bindings.binding_ids().map(|id| file.declaration(id));
            for own in all.filter(|it| it.is_member() && self.untyped.contains(it.word())) {
                for base in self.program.overridden(&own) {
                    groups.push([self.members_in(&own), self.members_in(&base)].concat());
                }
            }
        }
        groups
    }

    /// A stand-in is passed where an annotation names another type, or a spread copies its fields.
    fn passed_or_copied(&self) -> Groups {
        let (program, mut groups) = (self.program, Groups::new());
        let is_field = self.target.binding().kind == BindingKind::Variable;
        if !is_field && self.target.file.ecosystem != Ecosystem::Python {
            return groups;
        }
        let holders: Vec<_> = self.members.iter().map(|it| it.holder()).collect();
        let owners = holders.iter().filter_map(|it| it.name()).chain([self.target.word()]);
        for file in files_with(program, r"\b", owners, r"\b") {
            for flow in &file.bindings.flows {
                match *flow {
                    // What a copy is used as is seldom written beside it, so it may be any type with that field.
                    Flow::Spread(source) if is_field => {
                        for copied in self.members_of(&program.value(&file, source)) {
                            let pair = |it: &&Declaration| vec![copied.clone(), (*it).clone()];
                            groups.extend(self.members.iter().map(pair));
                        }
                    }
                    Flow::Pass { callee, keyword, position, value } => {
                        let mut group = self.members_of(&program.value(&file, value));
                        if !group.is_empty() {
                            let all = program.value(&file, callee).all;
                            let taking = all
                                .iter()
                                .filter_map(|it| self.parameter(&file, it, keyword, position));
                            group.extend(taking.flat_map(|it| self.members_in(&it)));
                            groups.push(group);
                        }
                    }
                    _ => {}
                }
            }
        }
        groups
    }

    /// The one that takes an argument of a call in `file`.
    fn parameter(
        &self,
        file: &BoundFile,
        callee: &Value,
        keyword: Option<Word>,
        position: u32,
    ) -> Option<Declaration> {
        let function = match callee {
            Value::Function(it) => it.clone(),
            Value::Type(it) => {
                self.program.members(it, "__init__", Space::ANY).declarations.pop()?
            }
            _ => return None,
        };
        let BindingKind::Function { body, .. } = function.binding().kind else { return None };
        let all =
            function.file.bindings[body].bindings.iter().map(|id| function.file.declaration(*id));
        let mut all: Vec<Declaration> = all
            .filter(|it| {
                it.binding().kind == BindingKind::Parameter && it.binding().start.is_some()
            })
            .filter(|it| !matches!(it.word(), "self" | "cls"))
            .collect();
        all.sort_by_key(|it| it.binding().start);
        match keyword {
            Some(word) => all.into_iter().find(|it| it.word() == file.bindings[word]),
            None => all.into_iter().nth(position as usize),
        }
    }
}

/// The files that have one of the words between two patterns.
fn files_with<'w>(
    program: &Program<'_>,
    before: &str,
    words: impl Iterator<Item = &'w str>,
    after: &str,
) -> Vec<BoundFile> {
    let words = words.filter(|it| !it.is_empty() && it.bytes().all(|byte| is_name_byte(&byte)));
    let words: Vec<String> = words.map(|it| it.replace('$', r"\$")).collect();
    let text = format!("{before}({}){after}", words.join("|"));
    let pattern = Pattern::new(text.as_bytes(), Syntax { regex: true, ..Syntax::default() });
    let Some(pattern) = pattern.ok().filter(|_| !words.is_empty()) else { return Vec::new() };
    let found = Candidates::matching(program, program.query, &pattern).files;
    found.iter().filter_map(|(path, _)| program.file(path)).collect()
}
