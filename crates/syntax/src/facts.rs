//! All that a parse tells of a text. It is plain data, the same whichever parser made it.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use lensfs_text::scan::show;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::bindings::Bindings;

pub(crate) const LONGEST_SIGNATURE: usize = 200;
pub(crate) const DEEPEST_MEMBER: usize = 64;
/// Of more than this in one file, the shallowest are kept.
pub const MOST_MEMBERS: usize = 100_000;

/// How much to find out. Each level includes those before it, and costs more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Detail {
    Validity,
    Symbols,
    Uses,
    Bindings,
}

/// What lies past the [`Detail`] that was asked for is empty.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub validity: Validity,
    /// By position; a parent comes before its children.
    pub symbols: Vec<DeclaredSymbol>,
    /// What has a name but no place in a plain outline: fields, enum members, deep keys and items.
    /// By position, and after them all a lock file's packages.
    pub members: Vec<DeclaredSymbol>,
    /// Whether there were too many members, or too deep ones, to keep.
    pub lacks_members: bool,
    pub comments: Vec<Range<usize>>,
    /// Strings that stand as statements, and so only document.
    pub docstrings: Vec<Range<usize>>,
    pub uses: Uses,
    pub bindings: Bindings,
    /// Set if symbols may be missing: the parse had errors, or passed over a declaration.
    pub gap: Option<OutlineGap>,
}

/// Where an outline starts to be partial, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlineGap {
    pub at: usize,
    /// One line. It may quote the text.
    pub cause: String,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    /// Inner errors come before those that hold them.
    pub errors: Vec<SyntaxError>,
    /// The first break of a rule that leaves the parse whole, such as `return` outside a function.
    pub broken_rule: Option<SyntaxError>,
}

impl Validity {
    pub fn is_clean(&self) -> bool {
        self.errors.is_empty() && self.broken_rule.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyntaxError {
    pub span: Range<usize>,
    /// One line. It may quote the text.
    pub message: String,
}

impl SyntaxError {
    /// From a parser's own words.
    pub(crate) fn new(span: Range<usize>, cause: impl fmt::Display) -> SyntaxError {
        let mut cause = shorten(cause.to_string().lines().next().unwrap_or_default(), 160);
        if matches!(cause.as_bytes(), [b'A'..=b'Z', b'a'..=b'z' | b' ', ..]) {
            cause[..1].make_ascii_lowercase();
        }
        SyntaxError { span, message: format!("syntax error: {}", cause.trim_end_matches('.')) }
    }
}

/// The words that are code, and not part of a comment or a string, and how the code is built.
/// Each list is in order.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Uses {
    pub(crate) words: Vec<(u32, u32)>,
    /// Where those of the words start that an exact parser takes for keywords, and not for names.
    pub(crate) keywords: Vec<u32>,
    /// Code that the parser keeps as one token, such as the body of a C macro.
    pub(crate) unparsed: Vec<(u32, u32)>,
    /// A hash for where each node of the tree starts and ends, and for each literal text.
    pub(crate) shape: Vec<(u32, u32)>,
}

impl Uses {
    pub(crate) fn mark(&mut self, at: usize, what: impl Hash) {
        self.shape.push((at as u32, FxBuildHasher.hash_one(what) as u32));
    }

    /// What the parser made of a span. A change of layout alone leaves it the same.
    pub fn shape_of(&self, span: &Range<usize>) -> impl Iterator<Item = u32> {
        let place = |at: usize| self.shape.partition_point(|mark| (mark.0 as usize) < at);
        self.shape[place(span.start)..place(span.end)].iter().map(|mark| mark.1)
    }

    pub fn is_keyword(&self, span: &Range<usize>) -> bool {
        self.keywords.binary_search(&(span.start as u32)).is_ok()
    }

    pub fn contains(&self, span: &Range<usize>) -> bool {
        let (start, end) = (span.start as u32, span.end as u32);
        let around = self.unparsed.get(self.unparsed.partition_point(|token| token.1 < end));
        self.words.binary_search(&(start, end)).is_ok()
            || around.is_some_and(|token| token.0 <= start)
    }
}

macro_rules! symbol_kinds {
    ($($kind:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum SymbolKind { $($kind),* }

        impl SymbolKind {
            /// As outlines show it.
            pub fn name(self) -> &'static str {
                match self { $(SymbolKind::$kind => $name),* }
            }

            pub(crate) fn named(name: &str) -> Option<SymbolKind> {
                match name { $($name => Some(SymbolKind::$kind),)* _ => None }
            }
        }
    };
}

symbol_kinds! {
    Class "class" Concept "concept" Const "const" Decl "decl" Enum "enum" Extension "extension"
    Fn "fn" Impl "impl" Interface "interface" Key "key" Macro "macro" Mod "mod" Module "module"
    Namespace "namespace" Object "object" Property "property" Protocol "protocol" Record "record"
    Section "section" Struct "struct" Table "table" Test "test" Trait "trait" Type "type"
    Union "union" Var "var"
    Alter "alter" Block "block" Element "element" Index "index" Message "message" Mixin "mixin"
    Rule "rule" Service "service" Stage "stage" Target "target" Trigger "trigger" View "view"
    Field "field" Variant "variant" Item "item" Package "package"
    Cell "cell" Code "code" Markdown "markdown"
}

impl SymbolKind {
    /// A field or an enum member.
    pub fn is_field(self) -> bool {
        matches!(self, SymbolKind::Field | SymbolKind::Variant)
    }

    pub fn is_cell(self) -> bool {
        matches!(self, SymbolKind::Cell | SymbolKind::Code | SymbolKind::Markdown)
    }
}

impl fmt::Display for SymbolKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A declaration. It has one span, which outlines show, reads give and edits replace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredSymbol {
    pub kind: SymbolKind,
    /// As it is declared: `parse`, `Parser.parse` for a method defined apart, `Drop for Parser`.
    pub name: String,
    /// The nearest of [`Facts::symbols`] that holds it.
    pub parent: Option<usize>,
    /// Whether it is one of [`Facts::members`].
    pub is_member: bool,
    /// The member that holds it, if one is nearer than its parent.
    pub within: Option<usize>,
    pub depth: usize,
    /// With its doc comments and attributes, and its lines whole if it has them to itself.
    pub span: Range<usize>,
    pub is_whole_lines: bool,
    /// The declaration proper, after its doc comments and attributes.
    pub declaration: Range<usize>,
    pub name_span: Range<usize>,
    pub(crate) signature: Range<usize>,
    /// What its children's names start with: `Parser` for `impl Parser`.
    pub prefix: Option<String>,
    /// The other names that its statement declares: `b` for `a` in `int a, b;`.
    pub also_declares: Vec<Range<usize>>,
    pub doubt: Option<Doubt>,
    /// What tells it from its like: an item's `name`, a package's version, a cell's first line.
    pub title: Option<Range<usize>>,
    /// What else a path may call it: `bin.0` and `bin.cli` for a `[[bin]]` whose name is `cli`.
    pub aliases: Vec<String>,
}

/// Why a symbol's span may not be the declaration, whole and alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    /// The file has errors, and its indentation does not bear the span out; or a scanner had to guess.
    Layout,
    /// It holds a part of an `#if`, and not all of it.
    Conditional,
}

impl DeclaredSymbol {
    /// One whose span is given, and not worked out from what stands around it.
    pub(crate) fn at(kind: SymbolKind, name: String, span: Range<usize>) -> DeclaredSymbol {
        DeclaredSymbol {
            kind,
            name,
            parent: None,
            is_member: false,
            within: None,
            depth: 0,
            is_whole_lines: false,
            declaration: span.clone(),
            name_span: span.start..span.start,
            signature: span.start..span.start,
            span,
            prefix: None,
            also_declares: Vec::new(),
            doubt: None,
            title: None,
            aliases: Vec::new(),
        }
    }

    /// The declaration up to its body, on one line.
    pub fn signature(&self, text: &[u8]) -> String {
        self.signature_in(text, Cow::Borrowed)
    }

    /// The same, for a text that needs decoding.
    pub fn signature_in<'a>(
        &self,
        text: &'a [u8],
        decode: impl Fn(&'a [u8]) -> Cow<'a, [u8]>,
    ) -> String {
        let head = decode(
            &text[self.signature.start
                ..self.signature.end.min(self.signature.start + 4 * LONGEST_SIGNATURE)],
        );
        let line = show(head.trim_ascii_end()).split_whitespace().collect::<Vec<_>>().join(" ");
        let line = line.replace("( ", "(").replace(", )", ")").replace(" )", ")");
        shorten(line.trim_end_matches([' ', '{', ':', '=', ';']), LONGEST_SIGNATURE)
    }

    /// All of the declaration up to its body.
    pub fn signature_span(&self) -> Range<usize> {
        self.signature.clone()
    }

    /// The name without what it belongs to.
    pub fn leaf(&self) -> &str {
        if self.is_free_text() {
            &self.name
        } else {
            self.name.rsplit('.').next().unwrap_or(&self.name)
        }
    }

    /// Whether a dot in its name is only a dot.
    fn is_free_text(&self) -> bool {
        use SymbolKind::*;
        matches!(self.kind, Section | Key | Test | Impl | Extension | Package)
            || matches!(self.kind, Element | Rule | Stage | Target)
            || self.kind.is_cell()
    }

    /// Whether it adds to a type that is declared elsewhere.
    pub fn is_block(&self) -> bool {
        self.prefix.is_some()
    }
}

pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit)])
    }
}
