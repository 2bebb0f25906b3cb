//! What a term's value may be.

use std::path::Path;
use std::rc::Rc;

use lensfs_syntax::bindings::{BindingKind, ELEMENT, Ecosystem, ScopeId, Space, Term, TermId};

use super::foreign::Foreign;
use super::{BoundFile, Declaration, Meaning, MemberScope, OtherMeanings, Program};

/// Keeps the evaluation well within a thread's stack.
const DEEPEST: usize = 120;
const MOST_CHOICES: usize = 24;

#[derive(Clone, PartialEq)]
pub enum Value {
    Unknown,
    /// A file, a Rust module or a namespace.
    Module(MemberScope),
    /// A Go package, or a Python package that has no `__init__.py`.
    Directory(Rc<Path>, Ecosystem),
    Type(MemberScope),
    Instance(MemberScope),
    /// `super` in that class.
    Bases(MemberScope),
    Function(Declaration),
    /// A well-known method, which gives this.
    Returning(Rc<Values>),
    Foreign(Foreign),
}

/// It is one of these, or null.
#[derive(Clone, Default, PartialEq)]
pub struct Values {
    pub all: Vec<Value>,
    /// It may well be something else.
    pub is_guess: bool,
}

impl From<Value> for Values {
    fn from(value: Value) -> Values {
        Values { all: vec![value], is_guess: false }
    }
}

impl FromIterator<Values> for Values {
    fn from_iter<All: IntoIterator<Item = Values>>(all: All) -> Values {
        let mut union = Values::default();
        for part in all {
            union.is_guess |= part.is_guess;
            for value in part.all {
                let value = if union.all.len() < MOST_CHOICES { value } else { Value::Unknown };
                if !union.all.contains(&value) {
                    union.all.push(value);
                }
            }
        }
        union
    }
}

impl Values {
    pub fn unknown() -> Values {
        Value::Unknown.into()
    }

    pub fn guessed(self) -> Values {
        Values { is_guess: true, ..self }
    }

    fn map(&self, each: impl Fn(&Value) -> Values) -> Values {
        let mapped: Values = self.all.iter().map(each).collect();
        Values { is_guess: mapped.is_guess || self.is_guess, ..mapped }
    }

    /// For an operation that is known only of the language's own types.
    fn map_foreign(&self, each: impl Fn(&Foreign) -> Option<Values>) -> Values {
        self.map(|value| match value {
            Value::Foreign(foreign) => each(foreign).unwrap_or_else(Values::unknown),
            _ => Values::unknown(),
        })
    }

    /// The values that have these types.
    pub fn instances(&self) -> Values {
        self.map(|value| match value {
            Value::Type(body) | Value::Instance(body) => Value::Instance(body.clone()).into(),
            Value::Foreign(foreign) => foreign.instance(),
            _ => Values::unknown(),
        })
    }
}

impl Program<'_> {
    pub fn value(&self, file: &BoundFile, term: TermId) -> Values {
        let key = (file.clone(), term);
        if let Some(known) = self.values.borrow().get(&key) {
            return known.clone().unwrap_or_else(Values::unknown);
        }
        self.values.borrow_mut().insert(key.clone(), None);
        let found = self.deeper(|| self.evaluate(file, term)).unwrap_or_else(Values::unknown);
        self.values.borrow_mut().insert(key, Some(found.clone()));
        found
    }

    pub(super) fn is_evaluating(&self, file: &BoundFile, term: TermId) -> bool {
        matches!(self.values.borrow().get(&(file.clone(), term)), Some(None))
    }

    /// `None` past the limit of depth, or of time.
    pub(super) fn deeper<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let depth = self.depth.replace(self.depth.get() + 1);
        let found = (depth < DEEPEST && !self.query.budget.is_spent()).then(work);
        self.depth.set(depth);
        found
    }

    fn evaluate(&self, file: &BoundFile, term: TermId) -> Values {
        let value = |term: &TermId| self.value(file, *term);
        match &file.bindings[term] {
            Term::Unknown | Term::Unrelated | Term::Key { .. } => Values::unknown(),
            Term::Nothing => Values::default(),
            Term::Name { .. } | Term::Member { .. } | Term::Declaration(_) | Term::Module(_) => {
                self.value_of(self.meaning(file, term))
            }
            Term::Submodule(scope, word) => {
                self.submodule(&file.body(*scope), &file.bindings[*word])
            }
            Term::Body(scope) if file.bindings[*scope].kind.has_members() => {
                Value::Type(file.body(*scope)).into()
            }
            Term::Body(scope) => Value::Module(file.body(*scope)).into(),
            Term::Bases(scope) => Value::Bases(file.body(*scope)).into(),
            Term::Builtin(word) => Foreign::named(&file.bindings[*word]).into(),
            Term::Instance(named) => value(named).instances(),
            Term::Call(callee) => value(callee).map(|callee| self.result(callee)),
            Term::Apply(of, arguments) => value(of).map(|of| match of {
                Value::Type(_) => of.clone().into(),
                Value::Instance(body) => {
                    let element = self.members(body, ELEMENT, Space::ANY);
                    self.value_of(element.or_open(OtherMeanings::Member))
                }
                Value::Foreign(it) => it.apply(|| arguments.iter().map(value).collect()),
                _ => Values::unknown(),
            }),
            Term::Item(of) => value(of).map_foreign(Foreign::item),
            Term::Nth(of, index) => value(of).map_foreign(|it| it.nth(*index as usize)),
            Term::Unwrap(of) => value(of).map(|of| match of {
                Value::Foreign(it) => it.unwrapped().unwrap_or_else(Values::unknown),
                // An `async def` is annotated with what awaiting it gives.
                Value::Instance(_) if file.ecosystem != Ecosystem::Rust => {
                    Values::from(of.clone()).guessed()
                }
                _ => Values::unknown(),
            }),
            Term::Either(all) => all.iter().map(value).collect(),
            Term::Guess(of) => value(of).guessed(),
        }
    }

    fn result(&self, callee: &Value) -> Values {
        match callee {
            Value::Type(body) => Value::Instance(body.clone()).into(),
            Value::Function(it) => self.value(&it.file, it.binding().value),
            Value::Returning(result) => Values::clone(result),
            Value::Foreign(it) => it.constructed(),
            _ => Values::unknown(),
        }
    }

    fn is_descriptor(&self, class: &MemberScope) -> bool {
        !self.members(class, "__get__", Space::ANY).declarations.is_empty()
    }

    pub fn value_of(&self, meaning: Meaning) -> Values {
        // An annotation holds for all that is assigned to the name.
        let is_typed = |it: &&Declaration| it.binding().is_typed;
        let holders: Vec<MemberScope> =
            meaning.declarations.iter().filter(is_typed).map(Declaration::holder).collect();
        let declared = |it: &Declaration| {
            let is_python = it.file.ecosystem == Ecosystem::Python;
            let is_overruled = !is_typed(&it) && holders.contains(&it.holder());
            let is_variable = !is_typed(&it) && it.binding().kind == BindingKind::Variable;
            let is_inferred = matches!(it.file.bindings[it.binding().value], Term::Guess(_));
            let is_global = is_python && it.binding().scope == ScopeId::FILE;
            if (it.is_member() && (is_variable || is_inferred)) || (is_global && is_variable) {
                self.untyped.borrow_mut().insert(it.word().into());
            }
            let values = match it.binding().kind {
                _ if is_overruled && (!is_python || it.is_member()) => return Values::default(),
                BindingKind::Function { .. } => Value::Function(it.clone()).into(),
                _ => self.value(&it.file, it.binding().value),
            };
            values.map(|value| match value {
                // Python lets a parameter be converted in place, so a plain constructor counts too.
                Value::Instance(_) if is_overruled => value.clone().into(),
                _ if is_overruled => Values::default(),
                Value::Instance(body)
                    if is_python && it.is_member() && self.is_descriptor(body) =>
                {
                    Values::unknown()
                }
                _ => value.clone().into(),
            })
        };
        let is_unknown = meaning.open != OtherMeanings::No && meaning.others.is_empty();
        let rest = Values { all: meaning.others.clone(), is_guess: meaning.is_guess };
        let declared = meaning.declarations.iter().map(declared);
        let is_partial = meaning.open != OtherMeanings::No && !meaning.declarations.is_empty();
        declared.chain([rest]).chain((is_unknown || is_partial).then(Values::unknown)).collect()
    }
}
