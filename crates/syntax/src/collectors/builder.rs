//! What the collectors of all languages write [`Bindings`] with.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::bindings::{
    Binding, BindingId, BindingKind, Bindings, Flow, Mention, NameScope, ScopeId, ScopeKind,
    Separator, Shorthand, Space, Term, TermId, Word,
};

pub const UNKNOWN: TermId = TermId(0);
pub const NOTHING: TermId = TermId(1);
const UNRELATED: TermId = TermId(2);
/// For a member that no bare name reaches.
pub const NEVER: usize = u32::MAX as usize;

pub struct Builder<'a> {
    pub text: &'a str,
    /// Where names are looked up, and where most are declared.
    pub scope: ScopeId,
    pub found: Bindings,
    /// Where `text` starts in its file.
    offset: usize,
    words: FxHashMap<String, Word>,
    /// Each name that is assigned to, with the value.
    assignments: Vec<(TermId, TermId)>,
}

/// A binding that is about to be made.
#[derive(Clone, Copy)]
pub struct New {
    pub scope: ScopeId,
    pub kind: BindingKind,
    pub space: Space,
    pub value: TermId,
    pub is_typed: bool,
    pub is_optional: bool,
    /// 0 if it is seen in all of its scope.
    pub visible_from: usize,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, offset: usize) -> Builder<'a> {
        let terms = vec![Term::Unknown, Term::Nothing, Term::Unrelated];
        let mut builder = Builder {
            text,
            scope: ScopeId::FILE,
            found: Bindings { terms, ..Bindings::default() },
            offset,
            words: FxHashMap::default(),
            assignments: Vec::new(),
        };
        builder.add_scope(ScopeKind::Module, None);
        builder
    }

    pub fn word(&mut self, text: &str) -> Word {
        if let Some(word) = self.words.get(text) {
            return *word;
        }
        let word = Word(self.found.words.len() as u32);
        self.found.words.push(text.into());
        self.words.insert(text.into(), word);
        word
    }

    pub fn term(&mut self, term: Term) -> TermId {
        self.found.terms.push(term);
        TermId(self.found.terms.len() as u32 - 1)
    }

    /// A term about one other, of which there may be nothing to say.
    pub fn wrap(&mut self, outer: fn(TermId) -> Term, inner: TermId) -> TermId {
        if inner == UNKNOWN { UNKNOWN } else { self.term(outer(inner)) }
    }

    pub fn either(&mut self, terms: Vec<TermId>) -> TermId {
        match terms[..] {
            [] => UNKNOWN,
            [only] => only,
            _ => self.term(Term::Either(terms)),
        }
    }

    pub fn builtin(&mut self, name: &str, arguments: Vec<TermId>) -> TermId {
        let word = self.word(name);
        let plain = self.term(Term::Builtin(word));
        if arguments.is_empty() { plain } else { self.term(Term::Apply(plain, arguments)) }
    }

    /// A value of one of the language's own types.
    pub fn literal(&mut self, name: &str) -> TermId {
        let builtin = self.builtin(name, Vec::new());
        self.term(Term::Instance(builtin))
    }

    pub fn module(&mut self, specifier: &str) -> TermId {
        let word = self.word(specifier);
        self.term(Term::Module(word))
    }

    /// The type that has the members of all of these.
    pub fn intersection(&mut self, kind: ScopeKind, bases: Vec<TermId>) -> TermId {
        if bases.len() < 2 {
            return self.either(bases);
        }
        let scope = self.add_scope(kind, None);
        self.scope_mut(scope).bases = bases;
        self.term(Term::Body(scope))
    }

    pub fn add_scope(&mut self, kind: ScopeKind, parent: Option<ScopeId>) -> ScopeId {
        let (name, bases, globs, bindings) = (None, Vec::new(), Vec::new(), Vec::new());
        self.found.scopes.push(NameScope { kind, parent, name, bases, globs, bindings });
        ScopeId(self.found.scopes.len() as u32 - 1)
    }

    /// The scope of a type's members or a module's, and the term for it.
    pub fn add_body(&mut self, kind: ScopeKind, name: Option<Range<usize>>) -> (ScopeId, TermId) {
        let scope = self.add_scope(kind, Some(self.scope));
        self.scope_mut(scope).name = name.map(|name| self.word_at(name).0);
        (scope, self.term(Term::Body(scope)))
    }

    /// Gives the scope to go back to.
    pub fn enter(&mut self, kind: ScopeKind) -> ScopeId {
        let inner = self.add_scope(kind, Some(self.scope));
        std::mem::replace(&mut self.scope, inner)
    }

    pub fn scope_mut(&mut self, scope: ScopeId) -> &mut NameScope {
        &mut self.found.scopes[scope.0 as usize]
    }

    /// Without the `r#` of Rust, or the `#` of JavaScript.
    pub fn word_at(&mut self, span: Range<usize>) -> (Word, Range<usize>) {
        let written = self.text.get(span.clone()).unwrap_or_default();
        let text = written.rsplit('#').next().unwrap_or(written);
        (self.word(text), span.end - text.len()..span.end)
    }

    pub fn mention(&mut self, span: Range<usize>, term: TermId) -> TermId {
        let [start, end] = [span.start, span.end].map(|at| (at + self.offset) as u32);
        self.found.mentions.push(Mention { start, end, term, shorthand: None });
        term
    }

    pub fn unrelated(&mut self, span: Range<usize>) {
        self.mention(span, UNRELATED);
    }

    pub fn name(&mut self, span: Range<usize>, space: Space) -> TermId {
        let (word, span) = self.word_at(span);
        let at = (span.start + self.offset) as u32;
        let term = self.term(Term::Name { word, scope: self.scope, at, space });
        self.mention(span, term)
    }

    /// A lookup of a name that is not written here.
    pub fn implied_name(&mut self, name: &str, space: Space) -> TermId {
        let word = self.word(name);
        self.term(Term::Name { word, scope: self.scope, at: 0, space })
    }

    pub fn member(&mut self, of: TermId, span: Range<usize>, space: Space) -> TermId {
        let (word, span) = self.word_at(span);
        let term = self.term(Term::Member { of, word, space });
        self.mention(span, term)
    }

    pub fn implied_member(&mut self, of: TermId, name: &str, space: Space) -> TermId {
        let word = self.word(name);
        self.term(Term::Member { of, word, space })
    }

    pub fn key(&mut self, of: TermId, span: Range<usize>) {
        let (word, span) = self.word_at(span);
        let term = self.term(Term::Key { of, word });
        self.mention(span, term);
    }

    /// In the current scope, and in every namespace.
    pub fn binding(&self, kind: BindingKind, value: TermId) -> New {
        let (scope, space) = (self.scope, Space::ANY);
        New { scope, kind, space, value, is_typed: false, is_optional: false, visible_from: 0 }
    }

    pub fn declare(&mut self, span: Range<usize>, new: New) {
        let (word, span) = self.word_at(span);
        let id = self.bind(word, Some((span.start + self.offset) as u32), new);
        let term = self.term(Term::Declaration(id));
        self.mention(span, term);
    }

    /// Binds a name that is not written here.
    pub fn imply(&mut self, name: &str, new: New) {
        let word = self.word(name);
        self.bind(word, None, new);
    }

    fn bind(&mut self, word: Word, start: Option<u32>, new: New) -> BindingId {
        let New { scope, kind, space, value, is_typed, is_optional, visible_from } = new;
        let visible_from = match visible_from {
            0 | NEVER => visible_from,
            at => at + self.offset,
        } as u32;
        let id = BindingId(self.found.bindings.len() as u32);
        let binding =
            Binding { word, start, scope, visible_from, kind, space, value, is_typed, is_optional };
        self.found.bindings.push(binding);
        self.scope_mut(scope).bindings.push(id);
        id
    }

    /// Makes the last two mentions the halves of a shorthand, if they are of one word.
    pub fn pair(&mut self, separator: Separator) {
        if let [.., left, right] = &mut self.found.mentions[..]
            && left.span() == right.span()
        {
            left.shorthand = Some(Shorthand { is_left: true, separator });
            right.shorthand = Some(Shorthand { is_left: false, separator });
        }
    }

    /// Gives another value to a variable that is declared elsewhere in the file.
    pub fn assign(&mut self, span: Range<usize>, value: TermId) {
        let name = self.name(span, Space::VALUE);
        self.assignments.push((name, value));
        self.found.flows.push(Flow::Assign(name));
    }

    /// Gives another value to a member.
    pub fn store(&mut self, place: TermId, value: TermId) {
        self.found.flows.extend((value != UNKNOWN).then_some(Flow::Store { place, value }));
    }

    pub fn spread(&mut self, value: TermId) {
        self.found.flows.extend((value != UNKNOWN).then_some(Flow::Spread(value)));
    }

    pub fn pass(&mut self, callee: TermId, keyword: Option<&str>, position: usize, value: TermId) {
        if callee != UNKNOWN && value != UNKNOWN {
            let (keyword, position) = (keyword.map(|it| self.word(it)), position as u32);
            self.found.flows.push(Flow::Pass { callee, keyword, position, value });
        }
    }

    pub fn finish(mut self, has_errors: bool) -> Bindings {
        let Bindings { words, scopes, bindings, mentions, .. } = &mut self.found;
        for scope in scopes {
            scope.bindings.sort_by_key(|id| &words[bindings[id.0 as usize].word.0 as usize]);
        }
        mentions.sort_by_key(|mention| (mention.start, mention.end));
        for (name, value) in std::mem::take(&mut self.assignments) {
            let found = &self.found;
            let Term::Name { word, scope, at, space } = found[name] else { continue };
            let variable = std::iter::successors(Some(scope), |scope| found[*scope].parent)
                .find_map(|scope| found.visible(scope, &found[word], at, space).pop());
            let is_open = |id: &BindingId| {
                use BindingKind::{Parameter, Variable};
                !found[*id].is_typed && matches!(found[*id].kind, Variable | Parameter)
            };
            let Some(id) = variable.filter(is_open) else { continue };
            let both = vec![found[id].value, value];
            self.found.bindings[id.0 as usize].value = self.either(both);
        }
        Bindings { has_errors, ..self.found }
    }
}
