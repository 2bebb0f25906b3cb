//! Parsing within the limits, and reading what a tree says of its text.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use tree_sitter::{InputEdit, Node, ParseOptions, ParseState, Parser, Point, Tree};

use super::Language;
use crate::failure::{Failure, Result, fail};
use crate::limits::{MIB, PARSE_BYTES, PARSE_TIME};
use crate::lines::{common_ends, count_newlines};

impl Language {
    /// Parses `text`, reusing the tree of an `earlier` text where the two are the same.
    pub fn parse(&self, text: &[u8], earlier: Option<(&[u8], &Tree)>) -> Result<Tree> {
        if text.len() > PARSE_BYTES {
            fail!(
                FBIG,
                "too large to parse (the limit is {} MiB); use .@lines/A-B",
                PARSE_BYTES / MIB
            );
        }
        let text = self.without_noise(text);
        if let Some((old_text, old_tree)) =
            earlier.filter(|(_, tree)| !tree.root_node().has_error())
        {
            let tree =
                self.run(&text, Some(&edited(old_tree, &self.without_noise(old_text), &text)))?;
            // Recovery from an error depends on the old tree, and answers must not.
            if !tree.root_node().has_error() {
                return Ok(tree);
            }
        }
        self.run(&text, None)
    }

    fn run(&self, text: &[u8], old: Option<&Tree>) -> Result<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&self.grammar.grammar).map_err(Failure::invalid)?;
        let start = Instant::now();
        let mut in_time = |_: &ParseState| {
            if start.elapsed() > PARSE_TIME {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let options = ParseOptions::new().progress_callback(&mut in_time);
        let mut read = |at: usize, _| text.get(at..).unwrap_or_default();
        match self.grammar.run(|| parser.parse_with_options(&mut read, old, Some(options))) {
            Some(Some(tree)) => Ok(tree),
            Some(None) => {
                fail!(FBIG, "parsing took over {} s; use .@lines/A-B", PARSE_TIME.as_secs())
            }
            None => fail!(FBIG, "it is nested too deeply to parse; use .@lines/A-B"),
        }
    }

    fn without_noise<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut quiet = Cow::Borrowed(text);
        for groups in self.noise().into_iter().flat_map(|noise| noise.captures_iter(text)) {
            groups
                .iter()
                .skip(1)
                .flatten()
                .for_each(|group| quiet.to_mut()[group.range()].fill(b' '));
        }
        quiet
    }
}

fn edited(tree: &Tree, old: &[u8], new: &[u8]) -> Tree {
    let point = |text: &[u8], at: usize| {
        Point::new(
            count_newlines(&text[..at]),
            at - memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1),
        )
    };
    let (start, suffix) = common_ends(old, new);
    let (old_end, new_end) = (old.len() - suffix, new.len() - suffix);
    let mut tree = tree.clone();
    tree.edit(&InputEdit {
        start_byte: start,
        old_end_byte: old_end,
        new_end_byte: new_end,
        start_position: point(old, start),
        old_end_position: point(old, old_end),
        new_end_position: point(new, new_end),
    });
    tree
}

pub struct SyntaxError {
    pub span: Range<usize>,
    /// The token that the parser had to supply, if it was that.
    pub missing: Option<String>,
}

/// Every error in the tree, inner ones before those that hold them.
pub fn errors(tree: &Tree) -> Vec<SyntaxError> {
    let (mut found, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        let before = pending.len();
        pending.extend(node.children(&mut node.walk()).filter(Node::has_error));
        // With no faulty child in sight, the fault is a missing token that the grammar hides.
        if node.is_error() || (node.has_error() && pending.len() == before) {
            let missing = node.is_missing().then(|| node.kind().to_owned());
            found.push(SyntaxError { span: node.byte_range(), missing });
        }
    }
    found.reverse();
    found
}

/// Whether the word at `span` is code, and not part of a comment or a string.
pub fn is_identifier_at(tree: &Tree, span: Range<usize>) -> bool {
    let Some(node) = tree.root_node().descendant_for_byte_range(span.start, span.end) else {
        return false;
    };
    let is_text = ["comment", "string", "content", "text", "heredoc", "regex"]
        .iter()
        .any(|kind| node.kind().contains(kind));
    // The body of a C macro is one unparsed token.
    node.kind() == "preproc_arg" || (node.byte_range() == span && !(is_text && node.is_named()))
}
