//! Resolves the names again in the files as a rename would leave them.
//!
//! Only a name that is spelled like the old or the new one can come to mean something else directly.
//! Any other does so only through one of those.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lensfs_workspace::parallel::find_in_order;

use super::Replacements;
use crate::Spot;
use crate::resolve::{BoundFile, Declaration, PlannedFiles, Program};

/// A declaration's file, and where its name was before the rename.
type DeclarationPlace = (Arc<Path>, usize);

/// The first of `spots` that would lead to other declarations than it does, and why. If `may_lose`,
/// uses have been left on purpose, so a name may come to lead to fewer.
pub fn changed_meaning<'s>(
    before: &Program<'_>,
    replacements: &Replacements,
    spots: impl IntoIterator<Item = &'s Spot>,
    may_lose: bool,
) -> Option<(Spot, &'static str)> {
    let (mut planned, mut shifts) = (PlannedFiles::new(), BTreeMap::new());
    for (path, (document, spans)) in replacements {
        let (text, shift) = Shift::apply(document.text(), spans);
        planned.insert(path.to_path_buf(), Some(before.query.workspace.documents.get(path, text)));
        shifts.insert(&**path, shift);
    }
    let (budget, documents) = (before.query.budget, Vec::from_iter(planned.values().flatten()));
    // The files are resolved one by one, so they are first parsed on every core.
    find_in_order(
        &documents,
        budget,
        || false,
        |(): &mut (), document| {
            document.language?.ecosystem()?;
            document.bindings_within(budget).ok().map(drop)
        },
    );
    let (after, unmoved) = (Program::new(before.query, planned), Shift::default());
    let shift = |path: &Path| shifts.get(path).unwrap_or(&unmoved);
    spots.into_iter().find_map(|spot| {
        let (old, new) = (before.file(&spot.path)?, after.file(&spot.path)?);
        // The syntax guard has better words for that.
        if new.bindings.has_errors {
            return None;
        }
        let was = meant(before, &old, spot.span.clone(), |path, at| shift(path).rounded(at));
        let span = shift(&spot.path).forward(&spot.span);
        let is = meant(&after, &new, span, |path, at| shift(path).back(at));
        let why = match () {
            _ if !is.is_subset(&was) => "would make this name mean something else",
            _ if is != was && !may_lose => "would part this name from its declaration",
            _ => return None,
        };
        Some((spot.clone(), why))
    })
}

/// What the names within a span lead to.
fn meant(
    program: &Program<'_>,
    file: &BoundFile,
    span: Range<usize>,
    original: impl Fn(&Path, usize) -> usize,
) -> BTreeSet<DeclarationPlace> {
    let mentions = &file.bindings.mentions;
    let rest = &mentions[mentions.partition_point(|it| it.span().start < span.start)..];
    let identity = |it: Declaration| {
        Some((it.file.path.clone(), original(&it.file.path, it.binding().start? as usize)))
    };
    let within = rest.iter().take_while(|it| it.span().end <= span.end);
    within.flat_map(|it| program.meaning(file, it.term).declarations).filter_map(identity).collect()
}

/// Each replaced span of a file, with the span that its replacement takes up.
#[derive(Default)]
struct Shift(Vec<(Range<usize>, Range<usize>)>);

impl Shift {
    /// `spans` are in order.
    fn apply(old: &[u8], spans: &[(Range<usize>, Vec<u8>)]) -> (Vec<u8>, Shift) {
        let (mut text, mut shift, mut at) = (Vec::new(), Shift::default(), 0);
        for (span, new) in spans {
            text.extend(old.get(at..span.start).unwrap_or_default());
            shift.0.push((span.clone(), text.len()..text.len() + new.len()));
            text.extend(new);
            at = span.end;
        }
        text.extend(&old[at..]);
        (text, shift)
    }

    fn forward(&self, span: &Range<usize>) -> Range<usize> {
        match self.0[..self.0.partition_point(|it| it.0.start <= span.start)].last() {
            Some((old, new)) if span.start < old.end => new.clone(),
            Some((old, new)) => span.start - old.end + new.end..span.end - old.end + new.end,
            None => span.clone(),
        }
    }

    /// A place within a replacement goes back to the start of what it replaced.
    fn back(&self, at: usize) -> usize {
        match self.0[..self.0.partition_point(|it| it.1.start <= at)].last() {
            Some((old, new)) if at < new.end => old.start,
            Some((old, new)) => at - new.end + old.end,
            None => at,
        }
    }

    /// The same for a place in the old text.
    fn rounded(&self, at: usize) -> usize {
        self.back(self.forward(&(at..at)).start)
    }
}
