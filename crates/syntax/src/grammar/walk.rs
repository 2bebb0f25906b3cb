//! What is read off a whole tree, with no query.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use crate::facts::{SyntaxError, Uses};
use lensfs_text::words::is_word_byte;

/// Every error in the tree, inner ones before those that hold them.
pub fn errors(tree: &Tree) -> Vec<SyntaxError> {
    let (mut found, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        let before = pending.len();
        pending.extend(node.children(&mut node.walk()).filter(Node::has_error));
        // With no faulty child in sight, the fault is a missing token that the grammar hides.
        if node.is_error() || (node.has_error() && pending.len() == before) {
            let message = match node.is_missing() {
                true => format!("missing `{}`", node.kind()),
                false => "syntax error".into(),
            };
            found.push(SyntaxError { span: node.byte_range(), message });
        }
    }
    found.reverse();
    found
}

/// Where `word` starts a line and was taken for a name, though it follows no `.`.
pub fn stray_closers(tree: &Tree, text: &[u8], word: &str) -> Vec<SyntaxError> {
    let is_stray = |span: &Range<usize>| {
        let before = text[..span.start].iter().rev().find(|byte| !b" \t".contains(byte));
        let node = || tree.root_node().descendant_for_byte_range(span.start, span.end);
        let is_method =
            |node: Node<'_>| node.prev_sibling().is_some_and(|it| it.kind().ends_with('.'));
        before == Some(&b'\n')
            && node().is_some_and(|it| {
                it.kind() == "identifier" && it.byte_range() == *span && !is_method(it)
            })
    };
    let all = memchr::memmem::find_iter(text, word).map(|at| at..at + word.len());
    all.filter(is_stray)
        .map(|span| SyntaxError::new(span, format!("`{word}` closes nothing")))
        .collect()
}

/// Whether as many braces close as open, not counting those that the parser made up.
pub fn has_even_braces(tree: &Tree) -> bool {
    let (mut open, mut pending) = (0isize, vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        pending.extend(node.children(&mut node.walk()));
        if !node.is_named() && !node.is_missing() {
            open += isize::from(node.kind().ends_with('{')) - isize::from(node.kind() == "}");
        }
    }
    open == 0
}

pub fn add_uses(tree: &Tree, text: &[u8], uses: &mut Uses) {
    let is_text = |node: Node<'_>| {
        let kinds = ["comment", "string", "content", "text", "heredoc", "regex"];
        node.is_named() && kinds.iter().any(|kind| node.kind().contains(kind))
    };
    // Comments, and the like of a backslash that joins lines, are extras.
    let counts = |node: Node<'_>| {
        node.is_named()
            && node.id() != tree.root_node().id()
            && !node.is_extra()
            && !node.kind().contains("comment")
    };
    let (mut cursor, mut skipped) = (tree.walk(), None);
    loop {
        loop {
            let node = cursor.node();
            if node.is_extra() && !node.kind().contains("heredoc") {
                skipped = skipped.or(Some(node.id()));
            } else if counts(node) && skipped.is_none() {
                uses.mark(node.start_byte(), node.kind_id());
            }
            if !cursor.goto_first_child() {
                break;
            }
        }
        let token = cursor.node();
        let span = (token.start_byte() as u32, token.end_byte() as u32);
        if token.kind() == "preproc_arg" {
            uses.unparsed.push(span);
        } else if !is_text(token) {
            uses.words.extend(text[token.byte_range()].iter().any(is_word_byte).then_some(span));
        } else if skipped.is_none() && !token.kind().contains("comment") {
            uses.mark(token.start_byte(), &text[token.byte_range()]);
        }
        loop {
            let node = cursor.node();
            if counts(node) && skipped.is_none() {
                let length = text[node.byte_range()].trim_ascii_end().len();
                uses.mark(node.start_byte() + length.saturating_sub(1), "end");
            }
            skipped = skipped.filter(|id| *id != node.id());
            if cursor.goto_next_sibling() {
                break;
            }
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}
