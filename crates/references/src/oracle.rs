//! Having a language server settle the uses that syntax leaves doubtful.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::family::Family;
use super::sort::spot_of;
use super::{Certainty, Sorted, Spot, Use};
use lensfs_lsp::{AskedFile, Declared, Servers};
use lensfs_search::Query;
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::Result;

/// Says where the name at each spot is declared. Nothing means "not known".
pub type Oracle<'a> = &'a dyn Fn(&[&Spot]) -> Vec<Result<Vec<Declared>>>;

/// The oracle of one request, whose questions share one timeout. Only the live tree has servers.
pub fn ask_servers<'a>(
    servers: Option<&'a Servers>,
    query: Query<'a>,
) -> impl Fn(&[&Spot]) -> Vec<Result<Vec<Declared>>> + 'a {
    let waited = Cell::new(Duration::ZERO);
    move |spots| {
        let Some(servers) = servers.filter(|_| query.finder.is_some()) else { return Vec::new() };
        let file = |it: &&Spot| AskedFile { path: it.path.clone(), document: it.document.clone() };
        let files: Vec<AskedFile> = spots.iter().map(file).collect();
        let names: Vec<_> = files.iter().zip(spots.iter().map(|it| it.span.start)).collect();
        let start = Instant::now();
        let answers = servers.asking_briefly(query, waited.get()).declarations(&names, true);
        waited.set(waited.get() + start.elapsed());
        answers
    }
}

/// Each doubtful use shares the fate of its declaration.
pub fn settle(sorted: &mut Sorted, family: &Family, oracle: Oracle<'_>) {
    // A server gives one answer for both halves of a shorthand.
    let is_open = |it: &Use| {
        it.certainty == Certainty::Doubtful && !it.is_declaration && it.shorthand.is_none()
    };
    let open: Vec<usize> = (0..sorted.uses.len()).filter(|it| is_open(&sorted.uses[*it])).collect();
    if open.is_empty() {
        return;
    }
    let answers = oracle(&open.iter().map(|it| &sorted.uses[*it].spot).collect::<Vec<_>>());
    let own: Vec<Spot> = family.sure.iter().filter_map(spot_of).collect();
    let mut known: FxHashMap<(&Path, usize), Certainty> = FxHashMap::default();
    let found = sorted.uses.iter().map(|it| (&it.spot, it.certainty));
    for (spot, certainty) in found.chain(own.iter().map(|it| (it, Certainty::Sure))) {
        let least = known.entry((&spot.path, spot.span.start)).or_insert(certainty);
        *least = certainty.min(*least);
    }
    // With no bindings, nothing is known of what the declaration overrides.
    let stands_alone = !own.is_empty() && family.foreign_bases.is_empty();
    let may_be_copy =
        |path: &Path| own.iter().any(|it| it.path.file_prefix() == path.file_prefix());
    let fate = |Declared { path, offset, .. }: &Declared| match offset {
        Some(offset) => known.get(&(&**path, *offset)).copied().unwrap_or(Certainty::Doubtful),
        None if stands_alone && !may_be_copy(path) => Certainty::Anothers,
        None => Certainty::Doubtful,
    };
    let agreed = |answer: &Result<Vec<Declared>>| {
        let mut fates = answer.iter().flatten().map(fate);
        fates.next().filter(|first| fates.all(|it| it == *first))
    };
    let verdicts: Vec<Option<Certainty>> = answers.iter().map(agreed).collect();
    for (index, verdict) in open.into_iter().zip(verdicts) {
        sorted.uses[index].certainty = verdict.unwrap_or(Certainty::Doubtful);
    }
    let failure = answers.iter().find_map(|answer| answer.as_ref().err());
    sorted.unasked = failure.map(|failure| show_line(failure.to_string().as_bytes()));
}
