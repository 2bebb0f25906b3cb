//! Runs a grammar's query. These are the captures that a query can use.
//!
//! | Capture | Marks |
//! |---|---|
//! | `@def.KIND` | A declaration. Of several patterns for one node, the first wins. |
//! | `@member` | That it is no row of a plain outline, as `field`, `variant` and `item` never are |
//! | `@name`, or `@declarator` in C | Its name |
//! | `@scope` | A receiver type, or the trait that a block implements |
//! | `@inner` with `@wrapper` | A statement that only holds a declaration, such as `export` |
//! | `@comment` | What `compact` drops |
//! | `@doc`, `@attribute` | What belongs to the declaration below it |
//! | `@lost` | A declaration that cannot be listed, which marks the outline `partial` |

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use tree_sitter::{Node, Query, QueryCursor, StreamingIterator, Tree};

use super::declarator::declared_name;
use crate::facts::SymbolKind;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

struct Captured<'tree> {
    node: Node<'tree>,
    kind: SymbolKind,
    name: Option<Node<'tree>>,
    scope: Option<Node<'tree>>,
    pattern: usize,
    is_member: bool,
}

#[derive(Default)]
struct Captures<'tree> {
    declarations: Vec<Captured<'tree>>,
    /// By a node's id, the statement that exists only to hold it.
    wrappers: FxHashMap<usize, Node<'tree>>,
}

/// Adds the tree's declarations and remarks to `parsed`.
pub fn capture(query: &Query, tree: &Tree, text: &[u8], parsed: &mut Parsed) {
    let (mut cursor, mut found) = (QueryCursor::new(), Captures::default());
    let mut matches = cursor.matches(query, tree.root_node(), text);
    while let Some(matched) = matches.next() {
        let named = matched
            .captures()
            .iter()
            .map(|capture| (query.capture_names()[capture.index as usize], capture.node));
        found.add(matched.pattern_index, named, parsed);
    }
    // Where patterns overlap, the first in the file wins.
    found.declarations.sort_by_key(|one| (one.node.id(), one.is_member, one.pattern));
    for same in found.declarations.chunk_by(|one, next| one.node.id() == next.node.id()) {
        let (symbols, members) = same.split_at(same.partition_point(|one| !one.is_member));
        if let Some((first, others)) = symbols.split_first() {
            parsed.declarations.push(found.declaration(first, others, text));
        }
        // Unlike a symbol, a member is declared once for each name in its statement.
        let names: Vec<_> = same.iter().filter_map(|one| Some(one.name?.byte_range())).collect();
        let mut seen: FxHashSet<_> = symbols.iter().take(1).map(|one| one.name).collect();
        for member in members.iter().filter(|member| seen.insert(member.name)) {
            parsed.declarations.push(found.declaration(member, &[], text).beside(&names));
        }
    }
}

impl<'tree> Captures<'tree> {
    fn add<'query>(
        &mut self,
        pattern: usize,
        captures: impl Iterator<Item = (&'query str, Node<'tree>)>,
        parsed: &mut Parsed,
    ) {
        let (mut declared, mut name, mut scope, mut inner, mut wrapper) =
            (None, None, None, None, None);
        let (mut is_function, mut is_member) = (None, false);
        for (capture, node) in captures {
            match capture {
                "name" => name = Some(node),
                "declarator" => (name, is_function) = declared_name(node).unzip(),
                "scope" => scope = Some(node),
                "inner" => inner = Some(node),
                "wrapper" => wrapper = Some(node),
                "doc" => parsed.remarks.push((node.byte_range(), Remark::Doc)),
                "attribute" => parsed.remarks.push((node.byte_range(), Remark::Attribute)),
                "comment" => parsed.add_comment(node.byte_range(), Remark::Comment),
                "lost" => parsed.lost.push(node.byte_range()),
                "member" => is_member = true,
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
        let fits = is_function.is_none_or(|is_function| match is_function {
            true => !matches!(kind, SymbolKind::Var | SymbolKind::Field),
            false => kind != SymbolKind::Decl,
        });
        let is_member = is_member || kind.is_field() || kind == SymbolKind::Item;
        if fits && name.is_none_or(|name| !name.byte_range().is_empty()) {
            self.declarations.push(Captured { node, kind, name, scope, pattern, is_member });
        }
    }

    /// `others` are further matches of the same node.
    fn declaration(
        &self,
        found: &Captured<'tree>,
        others: &[Captured<'tree>],
        text: &[u8],
    ) -> ParsedDeclaration {
        let node = found.node;
        let outer =
            std::iter::successors(Some(node), |node| self.wrappers.get(&node.id()).copied())
                .last()
                .unwrap_or(node);
        let name =
            found.name.map_or(node.start_byte()..node.start_byte(), |name| name.byte_range());
        // Ruby declares a field by `attr_reader :name`.
        let colon = found.kind == SymbolKind::Field && text[name.clone()].starts_with(b":");
        let name = name.start + usize::from(colon)..name.end;
        let other_names = others.iter().filter_map(|other| Some(other.name?.byte_range()));
        let mut also_declares: Vec<Range<usize>> =
            other_names.filter(|other| *other != name).collect();
        also_declares.dedup();
        let holders = std::iter::successors(Some(node), |node| {
            node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"))
        });
        let body = holders.take(3).find_map(|node| node.child_by_field_name("body"));
        ParsedDeclaration {
            is_in_doubt: false,
            kind: found.kind,
            statement: outer.start_byte()..code_end(outer, text),
            name,
            keyword: found
                .name
                .is_none()
                .then(|| node.kind().rsplit('_').next().unwrap_or_default().into()),
            scope: found.scope.map(|scope| scope.byte_range()),
            body_start: body.map(|body| body.start_byte()),
            also_declares,
            is_member: found.is_member,
        }
    }
}

/// Grammars of indented languages let a block swallow the comments that follow it.
fn code_end(mut node: Node<'_>, text: &[u8]) -> usize {
    let start = node.start_byte();
    loop {
        let mut children = (0..node.child_count()).rev().filter_map(|index| node.child(index));
        match children
            .find(|child| (!child.is_extra() || child.is_error()) && !child.byte_range().is_empty())
        {
            // Hidden tokens, such as a block scalar's text, may follow the last child.
            Some(child)
                if child.end_byte() == node.end_byte() || is_trivia_after(child, node, text) =>
            {
                node = child
            }
            _ => return start + text[start..node.end_byte()].trim_ascii_end().len(),
        }
    }
}

fn is_trivia_after(child: Node<'_>, parent: Node<'_>, text: &[u8]) -> bool {
    let last = parent.child(parent.child_count() - 1).unwrap_or(child);
    text[last.end_byte()..parent.end_byte()].trim_ascii().is_empty()
}
