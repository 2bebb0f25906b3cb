//! Parsing again only what differs from a text that was parsed before.

use std::collections::VecDeque;

use lensfs_text::lines::{common_ends, count_newlines};
use tree_sitter::{InputEdit, Point, Tree};

use super::Grammar;
use crate::error::ParseError;

/// A tree takes about 30 times the memory of its text.
const RECENT_BYTES: usize = 2 << 20;
const RECENT_TREES: usize = 8;

/// The latest texts, newest first. An edit's new text is parsed again only where it differs from
/// the nearest of them.
#[derive(Default)]
pub struct RecentTrees(VecDeque<Recent>);

struct Recent {
    grammar: &'static Grammar,
    text: Vec<u8>,
    /// `None` if it has errors. A text near it is then likely to have them too.
    tree: Option<Tree>,
}

impl RecentTrees {
    pub(super) fn parse(
        &mut self,
        grammar: &'static Grammar,
        text: &[u8],
    ) -> Result<Tree, ParseError> {
        let nearest = self.nearest(grammar, text);
        let earlier = nearest.and_then(|old| Some(edited(old.tree.as_ref()?, &old.text, text)));
        let mut tree = grammar.run(text, earlier.as_ref())?;
        // Recovery from an error depends on the old tree, and facts must not.
        if tree.root_node().has_error() && earlier.is_some() {
            tree = grammar.run(text, None)?;
        }
        if text.len() <= RECENT_BYTES {
            let tree = Some(tree.clone()).filter(|tree| !tree.root_node().has_error());
            self.0.push_front(Recent { grammar, text: text.into(), tree });
            self.0.truncate(RECENT_TREES);
            while self.0.iter().map(|recent| recent.text.len()).sum::<usize>() > RECENT_BYTES {
                self.0.pop_back();
            }
        }
        Ok(tree)
    }

    fn nearest(&self, grammar: &Grammar, text: &[u8]) -> Option<&Recent> {
        let shared = |recent: &&Recent| {
            let (prefix, suffix) = common_ends(&recent.text, text);
            prefix + suffix
        };
        // Of several that are as near, this takes the newest.
        let same_grammar =
            self.0.iter().rev().filter(|recent| std::ptr::eq(recent.grammar, grammar));
        same_grammar.max_by_key(shared).filter(|recent| shared(recent) > text.len() / 4)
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
