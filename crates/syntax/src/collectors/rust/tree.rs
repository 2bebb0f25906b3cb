//! A syntax tree from the events of rust-analyzer's parser.

use std::ops::Range;

use ra_ap_parser::SyntaxKind::{self, *};
use ra_ap_parser::{Edition, LexedStr, StrStep, TopEntryPoint};

pub struct RustNode {
    pub kind: SyntaxKind,
    /// Without the blanks and comments around it.
    pub span: Range<usize>,
    pub children: Vec<RustNode>,
    /// Those that are directly in it.
    pub tokens: Vec<(SyntaxKind, Range<usize>)>,
}

/// The tree of a text that starts at `offset`, and whether it has errors.
pub fn parse(
    text: &str,
    offset: usize,
    entry: TopEntryPoint,
    edition: Edition,
) -> (RustNode, bool) {
    let lexed = LexedStr::new(edition, text);
    let output = entry.parse(&lexed.to_input(edition));
    let (mut open, mut at, mut has_errors) =
        (vec![RustNode::new(SOURCE_FILE, offset)], offset, false);
    lexed.intersperse_trivia(&output, &mut |step| match step {
        StrStep::Enter { kind } => open.push(RustNode::new(kind, at)),
        StrStep::Token { kind, text } => {
            at += text.len();
            if let Some(node) = open.last_mut().filter(|_| !matches!(kind, WHITESPACE | COMMENT)) {
                node.cover(at - text.len()..at);
                node.tokens.push((kind, at - text.len()..at));
            }
        }
        StrStep::Exit => {
            if let Some((node, holder)) = open.pop().zip(open.last_mut()) {
                holder.cover(node.span.clone());
                holder.children.push(node);
            }
        }
        StrStep::Error { .. } => has_errors = true,
    });
    (open.pop().unwrap_or(RustNode::new(ERROR, offset)), has_errors)
}

impl RustNode {
    fn new(kind: SyntaxKind, at: usize) -> RustNode {
        RustNode { kind, span: at..at, children: Vec::new(), tokens: Vec::new() }
    }

    fn cover(&mut self, part: Range<usize>) {
        self.span = if self.span.is_empty() { part } else { self.span.start..part.end };
    }

    pub fn child(&self, kind: SyntaxKind) -> Option<&RustNode> {
        self.children.iter().find(|child| child.kind == kind)
    }

    pub fn all(&self, kind: SyntaxKind) -> impl Iterator<Item = &RustNode> {
        self.children.iter().filter(move |child| child.kind == kind)
    }

    /// The children of the child of that kind.
    pub fn list(&self, kind: SyntaxKind) -> &[RustNode] {
        self.child(kind).map_or(&[], |list| &list.children)
    }

    /// The first child that is more than a remark on it.
    pub fn first(&self) -> Option<&RustNode> {
        self.children.iter().find(|child| !matches!(child.kind, ATTR | LABEL | VISIBILITY))
    }

    pub fn has(&self, token: SyntaxKind) -> bool {
        self.tokens.iter().any(|(kind, _)| *kind == token)
    }

    /// The first child after that token.
    pub fn after(&self, token: SyntaxKind) -> Option<&RustNode> {
        let (_, token) = self.tokens.iter().find(|(kind, _)| *kind == token)?;
        self.children.iter().find(|child| child.span.start >= token.end)
    }

    pub fn name(&self) -> Option<Range<usize>> {
        self.child(NAME).or(self.child(NAME_REF)).map(|name| name.span.clone())
    }
}
