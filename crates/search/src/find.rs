//! Paths by fuzzy match or glob.

use std::path::Path;
use std::sync::Arc;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::{Frecency, Query};
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::{Globs, Listing};

/// What one recent use is worth, in a fuzzy score that gives about 16 for each letter matched.
const USE_WEIGHT: f64 = 24.0;

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// The files that fit, best first.
pub fn find_paths(query: &Query<'_>, text: &str, frecency: &Frecency) -> Result<Listing> {
    let mut listing = query.files();
    let uses = frecency.scores();
    let (globs, mut fuzzy) = (is_glob(text).then(|| Globs::new([text])).transpose()?, fuzzy(text));
    let mut fit = |path: &Path| {
        globs.as_ref().map_or_else(|| fuzzy(path), |globs| globs.admit(path, false).then_some(0))
    };
    let rank = |path: Arc<Path>| {
        let used = uses.get(&*path).map_or(0.0, |score| USE_WEIGHT * (1.0 + score).log2());
        Some((fit(&path)? + used as u32, path))
    };
    let mut ranked: Vec<(u32, Arc<Path>)> = listing.files.drain(..).filter_map(rank).collect();
    // Stable, so equals stay in path order.
    ranked.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    listing.files = ranked.into_iter().map(|(_, path)| path).collect();
    Ok(listing)
}

fn fuzzy(text: &str) -> impl FnMut(&Path) -> Option<u32> + use<> {
    let pattern = Pattern::new(text, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut chars) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let wanted = text.to_owned();
    move |path| {
        let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut chars), &mut matcher);
        let whole = score(&path.to_string_lossy())?;
        let name = path.file_name()?.to_string_lossy();
        let is_exact = path.ends_with(&wanted)
            || path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(&wanted));
        // A match in the name beats one spread over directories, and a short path a long one.
        let brevity = 8u32.saturating_sub(path.as_os_str().len() as u32 / 8);
        Some(whole + score(&name).unwrap_or(0) / 2 + 20 * u32::from(is_exact) + brevity)
    }
}
