//! Facts from tree-sitter's grammars.

mod captures;
mod declarator;
mod scanner_guard;
mod symbols;

use std::borrow::Cow;
use std::collections::VecDeque;

use lensfs_text::lines::{common_ends, count_newlines};
use tree_sitter::{InputEdit, Node, Parser, Point, Tree};

pub use scanner_guard::Guarded;

use crate::facts::{Detail, Facts, SyntaxError, Uses};
use crate::languages::Language;
use crate::parser::{Job, ParseError};
use captures::Captures;

/// A tree takes about 30 times the memory of its text.
const RECENT_BYTES: usize = 2 << 20;
const RECENT_TREES: usize = 8;

/// The latest trees with no errors, newest first. An edit's new text is parsed again only where it
/// differs from one of them.
#[derive(Default)]
pub struct RecentTrees(VecDeque<Parsed>);

struct Parsed {
    language: &'static Language,
    text: Vec<u8>,
    tree: Tree,
}

impl RecentTrees {
    pub fn facts(&mut self, Job { language, text, detail }: Job<'_>) -> Result<Facts, ParseError> {
        let (tree, mut facts) =
            (self.parse(language, &language.without_noise(text))?, Facts::default());
        facts.validity.errors = errors(&tree);
        if detail >= Detail::Symbols {
            let captures = Captures::new(language, &tree, text);
            facts.symbols = symbols::symbols(&captures, text);
            facts.comments = captures.comments;
        }
        if detail >= Detail::Uses {
            facts.uses = uses(&tree, text);
        }
        Ok(facts)
    }

    fn parse(&mut self, language: &'static Language, text: &[u8]) -> Result<Tree, ParseError> {
        let earlier = self.nearest(language, text).map(|old| edited(&old.tree, &old.text, text));
        let mut tree = language.run(text, earlier.as_ref())?;
        // Recovery from an error depends on the old tree, and facts must not.
        if tree.root_node().has_error() && earlier.is_some() {
            tree = language.run(text, None)?;
        }
        if !tree.root_node().has_error() && text.len() <= RECENT_BYTES {
            self.0.push_front(Parsed { language, text: text.into(), tree: tree.clone() });
            self.0.truncate(RECENT_TREES);
            while self.0.iter().map(|parsed| parsed.text.len()).sum::<usize>() > RECENT_BYTES {
                self.0.pop_back();
            }
        }
        Ok(tree)
    }

    fn nearest(&self, language: &Language, text: &[u8]) -> Option<&Parsed> {
        let shared = |parsed: &&Parsed| {
            let (prefix, suffix) = common_ends(&parsed.text, text);
            prefix + suffix
        };
        let same_language = self.0.iter().filter(|parsed| parsed.language == language);
        same_language.max_by_key(shared).filter(|parsed| shared(parsed) > text.len() / 4)
    }
}

impl Language {
    fn run(&self, text: &[u8], old: Option<&Tree>) -> Result<Tree, ParseError> {
        let mut parser = Parser::new();
        parser.set_language(&self.grammar.grammar).map_err(|_| ParseError::Crashed)?;
        self.grammar.run(|| parser.parse(text, old)).flatten().ok_or(ParseError::TooDeep)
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

/// Every error in the tree, inner ones before those that hold them.
fn errors(tree: &Tree) -> Vec<SyntaxError> {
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

fn uses(tree: &Tree, text: &[u8]) -> Uses {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let is_text = |node: Node<'_>| {
        let kinds = ["comment", "string", "content", "text", "heredoc", "regex"];
        node.is_named() && kinds.iter().any(|kind| node.kind().contains(kind))
    };
    let (mut uses, mut cursor) = (Uses::default(), tree.walk());
    loop {
        while cursor.goto_first_child() {}
        let token = cursor.node();
        let span = (token.start_byte() as u32, token.end_byte() as u32);
        if token.kind() == "preproc_arg" {
            uses.unparsed.push(span);
        } else if text[token.byte_range()].iter().any(is_letter) && !is_text(token) {
            uses.words.push(span);
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return uses;
            }
        }
    }
}
