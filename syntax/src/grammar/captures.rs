//! Runs a language's query. What each capture means is in `docs/architecture.md`.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tree_sitter::{Node, QueryCursor, StreamingIterator, Tree};

use super::declarator::declared_name;
use crate::facts::SymbolKind;
use crate::languages::Language;

pub struct Declaration<'tree> {
    pub node: Node<'tree>,
    pub kind: SymbolKind,
    pub name: Option<Node<'tree>>,
    /// A receiver type, or the trait that a block implements.
    pub scope: Option<Node<'tree>>,
    pattern: usize,
}

/// What may stand above a declaration, in rising order of how firmly it belongs to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    Comment,
    Doc,
    Attribute,
}

#[derive(Default)]
pub struct Captures<'tree> {
    pub declarations: Vec<Declaration<'tree>>,
    /// By a node's id, the statement that exists only to hold it.
    pub wrappers: FxHashMap<usize, Node<'tree>>,
    pub comments: Vec<Range<usize>>,
    /// In order, with no trailing blanks.
    pub remarks: Vec<(Range<usize>, Remark)>,
}

impl<'tree> Captures<'tree> {
    pub fn new(language: &'static Language, tree: &'tree Tree, text: &[u8]) -> Captures<'tree> {
        let (query, mut cursor, mut found) =
            (language.query(), QueryCursor::new(), Captures::default());
        let mut matches = cursor.matches(query, tree.root_node(), text);
        while let Some(matched) = matches.next() {
            let named = matched
                .captures()
                .iter()
                .map(|capture| (query.capture_names()[capture.index as usize], capture.node));
            found.add(matched.pattern_index, named, text);
        }
        // Where patterns overlap, the first in the file wins.
        found.declarations.sort_by_key(|declaration| (declaration.node.id(), declaration.pattern));
        found.declarations.dedup_by_key(|declaration| declaration.node.id());
        found
            .remarks
            .sort_by_key(|(span, remark)| (span.start, std::cmp::Reverse((span.end, *remark))));
        found.remarks.dedup_by(|later, earlier| later.0.start < earlier.0.end);
        found.comments.sort_by_key(|span| span.start);
        found
    }

    fn add(
        &mut self,
        pattern: usize,
        captures: impl Iterator<Item = (&'static str, Node<'tree>)>,
        text: &[u8],
    ) {
        let (mut declared, mut name, mut scope, mut inner, mut wrapper) =
            (None, None, None, None, None);
        let mut is_function = None;
        for (capture, node) in captures {
            let span = || {
                node.start_byte()
                    ..node.start_byte() + text[node.byte_range()].trim_ascii_end().len()
            };
            match capture {
                "name" => name = Some(node),
                "declarator" => (name, is_function) = declared_name(node).unzip(),
                "scope" => scope = Some(node),
                "inner" => inner = Some(node),
                "wrapper" => wrapper = Some(node),
                "doc" => self.remarks.push((span(), Remark::Doc)),
                "attribute" => self.remarks.push((span(), Remark::Attribute)),
                "comment" => {
                    self.comments.push(span());
                    self.remarks.push((span(), Remark::Comment));
                }
                _ => {
                    declared = capture
                        .strip_prefix("def.")
                        .and_then(SymbolKind::named)
                        .map(|kind| (kind, node))
                        .or(declared)
                }
            }
        }
        self.wrappers.extend(inner.map(|inner| inner.id()).zip(wrapper));
        let Some((kind, node)) = declared else { return };
        // The same C declaration is a prototype or a variable by its declarator alone.
        let fits = is_function.is_none_or(|is_function| {
            kind != if is_function { SymbolKind::Var } else { SymbolKind::Decl }
        });
        if fits && name.is_none_or(|name| !name.byte_range().is_empty()) {
            self.declarations.push(Declaration { node, kind, name, scope, pattern });
        }
    }
}
