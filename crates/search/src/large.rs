//! Searching one file that is too large to hold, a window at a time.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::grep::{HIT_BYTES, matching_lines};
use super::{FileHits, Found, Pattern, Query, Shape};
use lensfs_text::lines::{count_newlines, line_end, line_start};
use lensfs_workspace::limits::{FILE_BYTES, MIB};
use lensfs_workspace::source::Skip;

const WINDOW_BYTES: usize = 8 * MIB;
/// Windows share this much, for context and for secrets that span lines.
const OVERLAP_BYTES: usize = MIB / 8;

impl Query<'_> {
    /// `None` unless the scope is such a file.
    pub(super) fn grep_large(&self, pattern: &Pattern, shape: Shape) -> Option<Found> {
        let info = self.workspace.source.stat(&self.scope.dir).ok()?;
        if !info.kind.is_file() || info.size <= FILE_BYTES as u64 {
            return None;
        }
        let (path, mut found) = (Arc::from(&*self.scope.dir), Found::default());
        let reader = self.workspace.source.stream(&path).map_err(|_| Skip::TooLarge);
        match reader.and_then(|reader| self.by_windows(&path, reader, WINDOW_BYTES, pattern, shape))
        {
            Ok(file) => found.files.extend((file.matches > 0).then_some(file)),
            Err(skip) => found.skipped.push((path, skip)),
        }
        found.cap(shape);
        Some(found)
    }

    fn by_windows(
        &self,
        path: &Arc<Path>,
        mut reader: impl Read,
        size: usize,
        pattern: &Pattern,
        shape: Shape,
    ) -> Result<FileHits, Skip> {
        let mut all = FileHits { path: path.clone(), hits: Vec::new(), matches: 0 };
        // `above` counts the lines before the window, and `seen` the bytes that it shares with the
        // last.
        let (mut window, mut above, mut seen) = (Vec::new(), 0, 0);
        while !self.budget.is_spent() {
            let read = reader.by_ref().take(size as u64).read_to_end(&mut window);
            let is_last = read.map_err(|_| Skip::Unreadable)? < size;
            let end = if is_last { window.len() } else { line_start(&window, window.len()) };
            if window.len() - end > 4 * size {
                return Err(Skip::TooLarge);
            }
            if let Some(text) =
                self.text_with_match(path, &window[..end], (pattern, &pattern.matcher))?
            {
                let search = |text, shape| matching_lines(path, text, &pattern.matcher, shape);
                let counting = Shape { per_file: 0, first_only: false, ..shape };
                let known = search(&text[..seen.min(text.len())], counting).matches;
                let room =
                    shape.per_file.min(shape.limit.saturating_add(1)).saturating_sub(all.matches);
                let most = if room == 0 { 0 } else { room.saturating_add(known) };
                let file = search(&text, Shape { per_file: most, limit: most, ..shape });
                let printed = all.hits.last().map_or(0, |hit| hit.line);
                for mut hit in file.hits.into_iter().filter(|hit| hit.line + above > printed) {
                    self.budget.charge(HIT_BYTES + 3 * hit.text.len());
                    hit.line += above;
                    all.hits.push(hit);
                }
                all.matches += file.matches.saturating_sub(known);
            }
            if is_last || (shape.first_only && all.matches > 0) {
                break;
            }
            let kept_from = end.checked_sub(OVERLAP_BYTES).map_or(0, |at| line_end(&window, at));
            above += count_newlines(&window[..kept_from]);
            seen = end - kept_from;
            window.drain(..kept_from);
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Syntax;
    use lensfs_workspace::budget::Budget;
    use lensfs_workspace::limits::QUERY_TIME;
    use lensfs_workspace::source::Scope;
    use lensfs_workspace::testing::ScratchTree;

    #[test]
    fn windows_give_what_the_whole_file_does() {
        let line = |n: usize| {
            format!("{n} {}{}\n", "x".repeat(n % 90), ["", " hit"][usize::from(n % 7 == 3)])
        };
        let text: String = (0..12_000).map(line).collect::<String>() + "last hit";
        let (scratch, path) = (ScratchTree::new(&[]), Arc::from(Path::new("log")));
        let (workspace, budget) = (&scratch.workspace(), &Budget::of(QUERY_TIME));
        let query = Query { workspace, finder: None, scope: &Scope::default(), budget };
        let pattern = Pattern::new(b"hit", Syntax::default()).unwrap();
        let rows = |file: FileHits| {
            (
                file.matches,
                file.hits.into_iter().map(|hit| (hit.line, hit.text)).collect::<Vec<_>>(),
            )
        };
        for (per_file, context) in [(usize::MAX, 0), (usize::MAX, 2), (900, 0)] {
            let shape = Shape { per_file, context, first_only: false, ..Shape::FILES };
            let windowed = query.by_windows(&path, text.as_bytes(), 200_000, &pattern, shape);
            let whole = matching_lines(&path, text.as_bytes(), &pattern.matcher, shape);
            assert!(rows(windowed.unwrap()) == rows(whole), "{per_file} {context}");
        }
    }
}
