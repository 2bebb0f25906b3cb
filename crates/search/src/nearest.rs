//! What may have been meant by a name that nothing declares.

use std::path::Path;
use std::sync::Arc;

use super::{Pattern, Query, Shape, Syntax};

const MOST_NEAREST: usize = 5;
/// Typos are looked for in names of these lengths. A shorter name is one typo from too many others.
const TYPO_LENGTHS: std::ops::RangeInclusive<usize> = 4..=48;

const FEW: Shape = Shape { limit: 3, per_file: 3, context: 0, scope: false, first_only: false };
const SAMPLE: Shape = Shape { limit: 400, per_file: 8, ..FEW };

impl Query<'_> {
    /// Files that hold the longest part of a qualified name, as a word.
    pub fn files_naming(&self, name: &str, most: usize) -> Vec<Arc<Path>> {
        let word = name.split(['.', ':']).max_by_key(|part| part.len()).unwrap_or(name);
        let pattern = Pattern::new(word.as_bytes(), Syntax { word: true, ..Syntax::default() });
        let found = pattern.map(|it| self.grep(&it, Shape { limit: most, per_file: 1, ..FEW }));
        found.unwrap_or_default().files.into_iter().map(|file| file.path).collect()
    }

    /// The full names of declarations whose own name contains this one, or is a typo away from it.
    pub fn nearest(&self, name: &str) -> Vec<String> {
        let leaf = name.rsplit(['.', ':']).next().unwrap_or(name);
        let syntax = Syntax { regex: true, any_case: true, word: true };
        let Ok(pattern) = Pattern::new(spellings(leaf).as_bytes(), syntax) else {
            return Vec::new();
        };
        let found = self.grep(&pattern, SAMPLE);
        let lines = found.files.iter().flat_map(|file| &file.hits);
        let mut words: Vec<String> = (lines.flat_map(|hit| pattern.matcher.find_iter(&hit.text)))
            .map(|word| String::from_utf8_lossy(word.as_bytes()).into())
            .collect();
        let distance = |word: &String| strsim::damerau_levenshtein(&plain(word), &plain(leaf));
        words.sort_by_cached_key(|word| (distance(word), word.clone()));
        words.dedup();
        let declared = words.iter().take(4 * MOST_NEAREST).flat_map(|word| {
            let files = self.definitions(word, FEW).unwrap_or_default().files;
            files.into_iter().flat_map(|file| file.hits).filter_map(|hit| hit.scope)
        });
        let mut nearest = Vec::new();
        for address in declared.take(4 * MOST_NEAREST) {
            let name = lensfs_workspace::outline::counted(&address)
                .map_or(&*address, |it| it.0)
                .to_owned();
            if !nearest.contains(&name) {
                nearest.push(name);
            }
            if nearest.len() == MOST_NEAREST {
                break;
            }
        }
        nearest
    }
}

fn plain(word: &str) -> String {
    word.to_lowercase().replace('_', "")
}

/// A regex for the words that hold the name, with or without underscores, and for the name with any
/// two neighbouring letters changed.
fn spellings(name: &str) -> String {
    const LETTER: &str = "[A-Za-z0-9_]";
    let letters: Vec<String> = name.chars().map(|c| regex::escape(&c.to_string())).collect();
    let words = super::smart::identifier_words(name);
    let spelled = if words.is_empty() { letters.concat() } else { words.join("_?") };
    let mut choices = vec![format!("{LETTER}*{spelled}{LETTER}*")];
    if TYPO_LENGTHS.contains(&letters.len()) {
        choices.extend((0..letters.len() - 1).map(|at| {
            format!("{}{LETTER}{{1,3}}{}", letters[..at].concat(), letters[at + 2..].concat())
        }));
    }
    choices.join("|")
}
