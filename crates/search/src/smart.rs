//! `smart` search: several readings of one query, merged best first.

use rustc_hash::FxHashMap;

use super::{FileHits, Found, Pattern, Query, Shape, Syntax};
use lensfs_workspace::failure::Result;

/// The readings of a query, from the closest to the loosest.
pub fn smart_patterns(query: &[u8]) -> Result<Vec<Pattern>> {
    let plain = Syntax::default();
    let mut patterns = Vec::new();
    for syntax in [Syntax { word: true, ..plain }, plain, Syntax { any_case: true, ..plain }] {
        patterns.push(Pattern::new(query, syntax)?);
    }
    let text = String::from_utf8_lossy(query);
    let words = identifier_words(&text);
    if words.len() > 1 {
        patterns.push(Pattern::new(
            words.join("[_ -]?").as_bytes(),
            Syntax { regex: true, any_case: true, word: false },
        )?);
    }
    // Not every query is a regex, and one that matches the empty string matches every line.
    if regex::escape(&text) != text {
        let as_regex = Pattern::new(query, Syntax { regex: true, ..plain }).ok();
        patterns.extend(as_regex.filter(|pattern| !pattern.matcher.is_match(b"")));
    }
    Ok(patterns)
}

/// `parse`, `HTTP`, `Header` for `parseHTTPHeader`; nothing if the text is no identifier.
pub(super) fn identifier_words(text: &str) -> Vec<String> {
    if !text.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c)) {
        return Vec::new();
    }
    let chars: Vec<char> = text.chars().collect();
    let mut spaced = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let follows_lower = at > 0 && !chars[at - 1].is_uppercase();
        if c.is_uppercase()
            && (follows_lower || chars.get(at + 1).is_some_and(|next| next.is_lowercase()))
        {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced.split(['_', '-', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

impl Query<'_> {
    /// Files come in the order of the best pattern that they match, then by path.
    pub fn grep_best_first(&self, patterns: &[Pattern], shape: Shape) -> Found {
        let (mut merged, mut places) = (Found::default(), FxHashMap::default());
        for pattern in patterns {
            let found = self.grep(pattern, shape);
            merged.skipped = found.skipped;
            merged.limited = found.limited;
            for file in found.files {
                match places.get(&file.path) {
                    Some(&place) => add(&mut merged.files[place], file, shape),
                    None => {
                        places.insert(file.path.clone(), merged.files.len());
                        merged.files.push(file);
                    }
                }
            }
            merged.cap(shape);
            if merged.limited {
                break;
            }
        }
        merged
    }
}

/// Adds a looser pattern's lines, as far as the better ones have left room.
fn add(file: &mut FileHits, mut looser: FileHits, shape: Shape) {
    let known: rustc_hash::FxHashSet<usize> =
        file.hits.iter().filter(|hit| hit.is_match).map(|hit| hit.line).collect();
    looser.hits.retain(|hit| !known.contains(&hit.line));
    let room = shape.per_file.saturating_sub(known.len());
    file.matches = file.matches.max(looser.matches).max(known.len() + looser.kept());
    if room > 0 {
        looser.keep(room, shape.context);
        file.hits.append(&mut looser.hits);
        file.hits.sort_by_key(|hit| (hit.line, !hit.is_match));
        file.hits.dedup_by_key(|hit| hit.line);
    }
}
