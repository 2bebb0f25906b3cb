//! Finding many texts in one pass over a file.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use rustc_hash::FxHashMap;

use lensfs_workspace::limits::MATCHES_PER_FILE;

/// Only so much of a text goes into the automaton, which bounds its size.
const KEY_BYTES: usize = 512;

/// Where each of some texts may start.
#[derive(Default)]
pub struct Literals(FxHashMap<Vec<u8>, Vec<usize>>);

fn key(literal: &[u8]) -> &[u8] {
    &literal[..literal.len().min(KEY_BYTES)]
}

impl Literals {
    /// `None` if they occur too often to be kept.
    pub fn find(text: &[u8], literals: &[Vec<u8>]) -> Option<Literals> {
        #[cfg(test)]
        super::tests::note_work(text.len());
        let mut keys: Vec<&[u8]> = literals.iter().map(|literal| key(literal)).collect();
        keys.retain(|key| !key.is_empty());
        keys.sort_unstable();
        keys.dedup();
        let mut builder = AhoCorasick::builder();
        let automaton = builder.kind(Some(AhoCorasickKind::ContiguousNFA)).build(&keys).ok()?;
        let mut starts = vec![Vec::new(); keys.len()];
        for (count, found) in automaton.find_overlapping_iter(text).enumerate() {
            if count > 4 * MATCHES_PER_FILE {
                return None;
            }
            starts[found.pattern().as_usize()].push(found.start());
        }
        Some(Literals(keys.into_iter().map(<[u8]>::to_vec).zip(starts).collect()))
    }

    /// In order, with those that overlap. `None` for a text that was not looked for.
    pub fn likely_starts(&self, literal: &[u8]) -> Option<&[usize]> {
        self.0.get(key(literal)).map(Vec::as_slice)
    }
}
