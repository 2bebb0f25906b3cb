//! `.@show/NAME,…`: declarations from anywhere below, in one read.

use std::path::Path;

use serde_json::Value;

use super::passages::declarations::{BUDGET, Shown, names, passages_of};
use super::passages::{Passage, Room};
use super::viewed_file::ViewedFile;
use super::walks::WalkOptions;
use super::walks::matches::capped;
use super::walks::skipped::Omissions;
use super::{Context, Output, View};
use lensfs_search::{FileHits, Query, is_aside};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject, encode};
use lensfs_workspace::outline::{Outline, Symbol, counted};

const MOST_NAMESAKES: usize = 100;
/// The most data files and documents that are parsed for a name. That happens only if no code has
/// it.
const MOST_OTHER_FILES: usize = 100;

pub struct ShowView {
    room: Room,
    walk: WalkOptions,
}

impl View for ShowView {
    const SPEC: Spec = Spec {
        name: "show",
        subject: Subject::Directory,
        argument: Some("NAMES"),
        cost: Cost::Walk,
        writable: false,
        help: "those declarations, wherever they are",
    };

    type Found = Shown;

    fn parse(options: &mut Options) -> ShowView {
        ShowView { room: Room::parse(options, BUDGET), walk: WalkOptions::parse(options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Shown> {
        let (scope, mut shown) = (self.walk.scope(context)?, Shown::default());
        let (query, mut skipped, mut partial) = (context.query(&scope), Vec::new(), Vec::new());
        let shape = capped(
            Some(if self.room.budget == usize::MAX { usize::MAX } else { MOST_NAMESAKES }),
            None,
        );
        for name in names(context)? {
            let plain = counted(&name).map_or(&*name, |(plain, _)| plain);
            // A name may end in punctuation, such as `operator<<`, which a whole-word search would
            // miss.
            let mut found = query.definitions(plain, shape).unwrap_or_default();
            found.files.sort_by_key(|file| is_aside(&file.path));
            let of_file = |file: &FileHits| {
                let addresses = file.hits.iter().filter_map(|hit| hit.scope.as_deref());
                let names: Vec<&str> =
                    if plain == name { addresses.collect() } else { vec![&name] };
                self.passages(&file.path, context, |outline, viewed| {
                    let lines = viewed.document().lines();
                    names.iter().filter_map(|name| outline.resolve(name, lines).ok()).collect()
                })
            };
            let mut passages: Vec<Passage> = found.files.iter().flat_map(of_file).collect();
            if passages.is_empty() {
                passages = self.outside_code(&query, &name, context);
            }
            if passages.is_empty() {
                let nearest: Vec<String> =
                    query.nearest(plain).iter().map(|it| encode(it)).collect();
                let hint =
                    (!nearest.is_empty()).then(|| format!("nearest: {}", nearest.join(", ")));
                shown.add_missing(&name, hint.unwrap_or_default());
                partial.extend(found.partial);
            }
            shown.add(passages, self.room.budget, context);
            shown.is_limited |= found.limited;
            skipped.extend(found.skipped.into_iter().filter(|(_, skip)| skip.is_cut()));
        }
        skipped.sort_unstable();
        skipped.dedup();
        shown.omissions =
            Omissions::new(skipped, context.budget).with_partial(partial).clauses(false);
        Ok(shown)
    }

    fn text(&self, shown: &Shown) -> Result<Output> {
        Ok(shown.text().into())
    }

    fn json(&self, shown: &Shown) -> Value {
        shown.json()
    }
}

impl ShowView {
    /// The file is read again, so that its symbols and its text are of one version.
    fn passages(
        &self,
        path: &Path,
        context: &Context<'_>,
        choose: impl for<'f> Fn(&'f Outline, &ViewedFile) -> Vec<&'f Symbol>,
    ) -> Vec<Passage> {
        let Ok(mut file) = ViewedFile::at(path, context) else { return Vec::new() };
        let _ = file.parse(context);
        let symbols = file.outline().map(|outline| choose(outline, &file)).unwrap_or_default();
        passages_of(&file, &symbols, self.room)
    }

    /// A key path, a section of a document, or a test's title.
    fn outside_code(&self, query: &Query<'_>, name: &str, context: &Context<'_>) -> Vec<Passage> {
        let of_file = |path: &std::sync::Arc<Path>| {
            self.passages(path, context, |outline, file| match outline.declared_as(name) {
                named if named.is_empty() && name.contains('.') => {
                    outline.resolve(name, file.document().lines()).into_iter().collect()
                }
                named => named,
            })
        };
        query.files_naming(name, MOST_OTHER_FILES).iter().flat_map(of_file).collect()
    }
}
