//! What syntax proves about a file's names, in one form for every language.
//!
//! A [`Mention`] is a name in the text, and its [`Term`] says how to find what it means: look it up
//! in a [`NameScope`], or take it from the value of another term. Terms are only recorded here.
//! Most of them lead to other files, so the engine evaluates them.
//!
//! Bindings are the last level of a parse, asked for only by a qualified name, a rename, or an edit
//! that loses a declaration. They depend on one file alone, and so are cached by its content.

use std::ops::{BitOr, Index, Range};

use serde::{Deserialize, Serialize};

/// The member that stands for what indexing a value gives.
pub const ELEMENT: &str = "[]";

/// The languages that can import from each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ecosystem {
    EcmaScript,
    Go,
    Python,
    Rust,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bindings {
    pub(crate) words: Vec<String>,
    pub(crate) scopes: Vec<NameScope>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) terms: Vec<Term>,
    /// By position.
    pub mentions: Vec<Mention>,
    pub flows: Vec<Flow>,
    /// The scope that an importer sees.
    pub exports: ScopeId,
    /// The text did not parse, so bindings may be missing or in the wrong scope.
    pub has_errors: bool,
}

macro_rules! ids {
    ($($id:ident $table:ident $row:ty;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $id(pub(crate) u32);

        impl Index<$id> for Bindings {
            type Output = $row;

            fn index(&self, id: $id) -> &$row {
                &self.$table[id.0 as usize]
            }
        }
    )*};
}

ids! {
    Word words String;
    ScopeId scopes NameScope;
    BindingId bindings Binding;
    TermId terms Term;
}

impl ScopeId {
    pub const FILE: ScopeId = ScopeId(0);
}

/// The namespaces that a name is in, or is looked for in. A type and a variable may share a name,
/// as may a field and a method in Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Space(u8);

impl Space {
    pub const TYPE: Space = Space(1);
    pub const VALUE: Space = Space(2);
    pub const MACRO: Space = Space(4);
    /// A field in Rust, and a `#private` member in JavaScript.
    pub const FIELD: Space = Space(8);
    /// All that can be imported.
    pub const ANY: Space = Space(7);

    pub fn overlaps(self, other: Space) -> bool {
        self.0 & other.0 != 0
    }

    pub fn within(self, other: Space) -> Space {
        Space(self.0 & other.0)
    }
}

impl BitOr for Space {
    type Output = Space;

    fn bitor(self, other: Space) -> Space {
        Space(self.0 | other.0)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct NameScope {
    pub kind: ScopeKind,
    /// Where a lookup goes on.
    pub parent: Option<ScopeId>,
    /// Of a type, a module or a Go package.
    pub name: Option<Word>,
    /// Supertypes, embedded types, or the trait that an extension implements.
    pub bases: Vec<TermId>,
    /// The modules from which it imports every name.
    pub globs: Vec<TermId>,
    /// By name, then by position.
    pub bindings: Vec<BindingId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScopeKind {
    /// A file, or a Rust module, which sees only the macros of what is around it.
    Module,
    /// Names that are reached from outside, and that see what is around them.
    Namespace,
    Block,
    /// A Rust item, which does not see the variables around it.
    Item,
    Class,
    /// A type that others have by their shape alone.
    Interface,
    Trait,
    /// An object literal.
    Literal,
    /// Members of the type that the term names: a Rust `impl`, or a Go method.
    Extension(TermId),
}

impl ScopeKind {
    pub fn has_members(self) -> bool {
        use ScopeKind::*;
        matches!(self, Class | Interface | Trait | Literal | Extension(_))
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub word: Word,
    /// Where its name is. `None` for one that is implied, such as `this`.
    pub start: Option<u32>,
    pub scope: ScopeId,
    /// The offset from which a lookup sees it. Of several in a scope, the latest hides the rest.
    pub visible_from: u32,
    pub kind: BindingKind,
    pub space: Space,
    /// For a function, that of its result.
    pub value: TermId,
    /// Its value comes from an annotation, and not from what is assigned.
    pub is_typed: bool,
    /// A member that an interface does not require, or that a Python class binds only sometimes.
    pub is_optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindingKind {
    Variable,
    Parameter,
    Function {
        /// The scope of its parameters.
        body: ScopeId,
        /// The numbers of parameters and results, where they decide which interfaces fit.
        arity: (u8, u8),
    },
    /// A type, a module or a macro.
    Item,
    /// Another name for what its value means.
    Import,
}

/// An expression or a type, as far as it bears on names.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Term {
    Unknown,
    /// A name that is no declaration's, such as a label or a part of a module's path.
    Unrelated,
    /// `None` or `null`, which has no members.
    Nothing,
    Name {
        word: Word,
        scope: ScopeId,
        at: u32,
        space: Space,
    },
    Member {
        of: TermId,
        word: Word,
        space: Space,
    },
    /// A keyword argument in a call of `of`, or a key in a Go literal of that type.
    Key {
        of: TermId,
        word: Word,
    },
    Declaration(BindingId),
    /// As an import spells it.
    Module(Word),
    /// The file of a Rust `mod name;` in that scope.
    Submodule(ScopeId, Word),
    /// The type or module whose members are in that scope.
    Body(ScopeId),
    /// `super` in that class.
    Bases(ScopeId),
    /// One of the language's own types.
    Builtin(Word),
    /// A value of that type.
    Instance(TermId),
    Call(TermId),
    /// A generic type with its arguments, or else what indexing gives.
    Apply(TermId, Vec<TermId>),
    /// What a loop over it gives.
    Item(TermId),
    /// What `await` or `?` gives.
    Unwrap(TermId),
    /// A part of a tuple.
    Nth(TermId, u32),
    Either(Vec<TermId>),
    /// A value that code elsewhere may replace. It never proves that a use is another's.
    Guess(TermId),
}

/// A way in which a value comes to stand where another type's members are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flow {
    /// `a.b = value`, from outside the class.
    Store { place: TermId, value: TermId },
    /// `{ ...value }`, which copies each member under its name.
    Spread(TermId),
    /// An argument of a Python call, by its keyword or else its position.
    Pass { callee: TermId, keyword: Option<Word>, position: u32, value: TermId },
    /// `a = …`, where the name is declared elsewhere.
    Assign(TermId),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub(crate) start: u32,
    pub(crate) end: u32,
    pub term: TermId,
    pub shorthand: Option<Shorthand>,
}

/// One word that stands for two, as `{ a }` does for `{ a: a }`. Each is a mention of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shorthand {
    pub is_left: bool,
    pub separator: Separator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Separator {
    Colon,
    As,
}

impl Mention {
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Bindings {
    /// None, one, or the two halves of a shorthand.
    pub fn mentions_at(&self, span: &Range<usize>) -> &[Mention] {
        let key = (span.start as u32, span.end as u32);
        let rest = &self.mentions[self.mentions.partition_point(|it| (it.start, it.end) < key)..];
        &rest[..rest.partition_point(|it| (it.start, it.end) == key)]
    }

    /// The bindings of one name in one scope.
    pub fn named(&self, scope: ScopeId, word: &str) -> &[BindingId] {
        let (all, text) = (&self[scope].bindings, |id: &BindingId| &*self[self[*id].word]);
        let rest = &all[all.partition_point(|id| text(id) < word)..];
        &rest[..rest.partition_point(|id| text(id) == word)]
    }

    /// Those of one scope that a lookup at that offset sees.
    pub fn visible(&self, scope: ScopeId, word: &str, at: u32, space: Space) -> Vec<BindingId> {
        let fits = |id: &BindingId| self[*id].visible_from <= at && self[*id].space.overlaps(space);
        let mut found: Vec<BindingId> =
            self.named(scope, word).iter().copied().filter(fits).collect();
        let latest = found.iter().map(|id| self[*id].visible_from).max();
        found.retain(|id| Some(self[*id].visible_from) == latest);
        found
    }

    pub fn scope_ids(&self) -> impl Iterator<Item = ScopeId> + use<> {
        (0..self.scopes.len() as u32).map(ScopeId)
    }

    pub fn binding_ids(&self) -> impl Iterator<Item = BindingId> + use<> {
        (0..self.bindings.len() as u32).map(BindingId)
    }
}
