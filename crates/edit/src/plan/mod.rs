//! From operations and the files as they are to the files as they will be. No input or output.

mod anchors;
mod by_name;
mod cells;
mod declaration;
mod endings;
mod guard;
mod hunks;
mod line_table;
mod list_item;
mod literals;
mod nearest;
mod occurrences;
mod pending;
mod put;
mod relocate;
mod splice;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use occurrences::Matcher;
pub use put::read_span;

use super::change::{Change, Metadata, Version};
use super::operation::{EditAction, FileSelection, Hunk, Needle, Operation, Order, Place, Put};
use lensfs_text::lines::{self, bom_length, without_ending};
use lensfs_workspace::document::{Document, Documents};
use lensfs_workspace::failure::{Failure, InFile, Result, fail};
use lensfs_workspace::source::check_size;
use line_table::{LineTable, Tables};
use occurrences::Searches;
pub use relocate::Moved;
use steps::Steps;

#[derive(Default)]
pub struct Inputs {
    /// Each operation, with the files that it is on.
    pub operations: Vec<(Operation, Vec<PathBuf>)>,
    pub files: BTreeMap<PathBuf, Version>,
    /// The words that renames replace, and what the receipt is to say of that.
    pub renamed: Vec<String>,
    pub notes: Vec<String>,
}

impl Inputs {
    /// The files that a regex, a glob or a rename works on.
    pub fn swept(&self) -> BTreeSet<PathBuf> {
        let sweeps = |operation: &Operation| {
            matches!(operation.files, FileSelection::Globs(_))
                || matches!(operation.action, EditAction::Replace(_))
                || needle_of(operation).is_some_and(|needle| needle.regex)
        };
        let sweeping = self.operations.iter().filter(|(operation, _)| sweeps(operation));
        sweeping.flat_map(|(_, paths)| paths.iter().cloned()).collect()
    }

    /// Of all that comes from the tree, and not from the request.
    pub fn fingerprint(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for (operation, paths) in &self.operations {
            paths.hash(&mut hasher);
            match &operation.action {
                EditAction::Put(Put { content, .. }) | EditAction::Create { content, .. } => {
                    content.bytes().hash(&mut hasher)
                }
                EditAction::Move { to }
                | EditAction::Copy { to, .. }
                | EditAction::MoveSymbol { to, .. } => to.hash(&mut hasher),
                EditAction::Replace(spans) => spans.hash(&mut hasher),
                _ => {}
            }
        }
        self.files.values().for_each(|file| (file.document.hash, &file.metadata).hash(&mut hasher));
        hasher.digest128()
    }
}

#[derive(Clone, Default)]
pub struct Plan {
    /// By path. Files that stay as they are are among them.
    pub changes: Vec<Change>,
    /// The places that `old` and `pattern` found, if they were used.
    pub matches: Option<usize>,
    pub warnings: Vec<String>,
    pub moves: Vec<Moved>,
}

/// A file that operations are on, with how it may be quoted in messages.
#[derive(Clone, Copy)]
pub struct PlannedFile<'a> {
    pub document: &'a Document,
    pub mask_secrets: bool,
    lookups: &'a Lookups,
}

/// What the operations on one version of a file share, so that many cost one pass over it.
#[derive(Default)]
struct Lookups {
    tables: Tables,
    searches: Searches,
}

impl<'a> PlannedFile<'a> {
    fn lines(self) -> LineTable<'a> {
        LineTable { document: self.document, tables: &self.lookups.tables }
    }
}

struct Planner<'a> {
    documents: &'a Documents,
    mask_secrets: bool,
    steps: Steps<'a>,
    needles: BTreeMap<&'a Path, Vec<&'a Needle>>,
    /// For the files of the current step.
    lookups: BTreeMap<&'a Path, Rc<Lookups>>,
    matches: Option<usize>,
    moves: Vec<Moved>,
}

pub fn plan(inputs: &Inputs, documents: &Documents, mask_secrets: bool) -> Result<Plan> {
    let mut planner = Planner {
        documents,
        mask_secrets,
        steps: Steps::new(&inputs.files, documents),
        needles: BTreeMap::new(),
        lookups: BTreeMap::new(),
        matches: None,
        moves: Vec::new(),
    };
    for (operation, paths) in &inputs.operations {
        for (needle, path) in needle_of(operation).into_iter().cycle().zip(paths) {
            planner.needles.entry(path).or_default().push(needle);
        }
    }
    for (index, (operation, paths)) in inputs.operations.iter().enumerate() {
        let numbered = |failure: Failure| match operation.action {
            EditAction::Put(_) | EditAction::MoveSymbol { .. } if inputs.operations.len() > 1 => {
                failure.within(format!("operation {}", index + 1))
            }
            _ => failure,
        };
        planner.add(operation, paths).map_err(numbered)?;
    }
    let Planner { mut steps, matches, moves, .. } = planner;
    if !moves.is_empty() {
        relocate::carry_out(&moves, &mut steps, documents)?;
    }
    let mut plan = Plan { matches, moves, ..steps.finish(mask_secrets)? };
    plan.changes.sort_by(|a, b| (a.path(), a.after.is_some()).cmp(&(b.path(), b.after.is_some())));
    plan.warnings.sort();
    plan.warnings.dedup();
    Ok(plan)
}

fn needle_of(operation: &Operation) -> Option<&Needle> {
    match &operation.action {
        EditAction::Put(Put { place: Place::Old(needle) | Place::Pattern(needle), .. }) => {
            Some(needle)
        }
        _ => None,
    }
}

impl<'a> Planner<'a> {
    fn add(&mut self, operation: &Operation, paths: &'a [PathBuf]) -> Result<()> {
        let mut matches = 0;
        for path in paths {
            if self.begins_step(operation, path) {
                self.steps.advance()?;
                self.lookups.clear();
            }
            match &operation.action {
                EditAction::Create { content, metadata } => {
                    self.create(path, content.bytes(), metadata).in_file(path)?
                }
                _ => matches += self.alter(operation, path).in_file(path)?,
            }
        }
        if let Some(needle) = needle_of(operation) {
            if let Some(count) = needle.count.filter(|count| *count != matches) {
                fail!(
                    INVAL,
                    "`count` is {count}, but there are {matches} matches in {} files",
                    paths.len()
                );
            }
            *self.matches.get_or_insert(0) +=
                if needle.nth.is_some() { paths.len() } else { matches };
        }
        Ok(())
    }

    fn begins_step(&mut self, operation: &Operation, path: &'a Path) -> bool {
        let is_worked_on = self.steps.intents.contains_key(path);
        match (operation.order, &operation.action) {
            (Order::AfterAll, _) => true,
            (Order::Together, _) | (_, EditAction::Create { .. }) => false,
            _ if self.steps.file(path).is_none() => true,
            (order, EditAction::Patch(hunks)) if is_worked_on => {
                self.depends_on_step(order, hunks, path)
            }
            // The copies and renames of one commit all start from the files as they were before it.
            (_, EditAction::Copy { .. }) => false,
            (_, EditAction::Move { .. }) => is_worked_on,
            _ => is_worked_on || self.steps.is_being_created(path),
        }
    }

    fn depends_on_step(&mut self, order: Order, hunks: &[Hunk], path: &'a Path) -> bool {
        let (lookups, mask_secrets) = (self.lookups(path), self.mask_secrets);
        let file =
            self.steps.file(path).cloned().filter(|file| file.document.require_plain().is_ok());
        let (Some(file), Some(intent)) = (file, self.steps.intents.get_mut(path)) else {
            return true;
        };
        let subject = PlannedFile { document: &file.document, mask_secrets, lookups: &lookups };
        intent.pending.catch_up(&intent.splices);
        let pending = &intent.pending;
        if order == Order::AfterIfAbsent {
            let is_awaited =
                |hunk| !hunks::is_present(subject, hunk) && pending.may_supply(subject, hunk);
            return hunks.iter().any(is_awaited);
        }
        intent.is_removed
            || intent.moves_to.is_some()
            || !hunks.iter().all(|hunk| pending.leaves_alone(subject, hunk))
            || hunks::splices(subject, hunks).is_err()
    }

    fn lookups(&mut self, path: &'a Path) -> Rc<Lookups> {
        let searches = || Searches::new(self.needles.get(path).map_or(&[], Vec::as_slice));
        let fresh = || Rc::new(Lookups { searches: searches(), ..Lookups::default() });
        self.lookups.entry(path).or_insert_with(fresh).clone()
    }

    fn create(&mut self, path: &Path, bytes: &[u8], metadata: &Metadata) -> Result<()> {
        check_size(bytes.len() as u64)?;
        let document = self.documents.get(path, bytes.to_vec());
        self.steps.create(Version { path: path.into(), document, metadata: metadata.clone() });
        Ok(())
    }

    /// Gives the number of matches.
    fn alter(&mut self, operation: &Operation, path: &'a Path) -> Result<usize> {
        let Some(file) = self.steps.file(path).cloned() else {
            fail!(NOENT, "an earlier part of the request removes or moves it");
        };
        let (lookups, mask_secrets) = (self.lookups(path), self.mask_secrets);
        let subject = PlannedFile { document: &file.document, mask_secrets, lookups: &lookups };
        if let Some(rev) = operation.rev.as_ref().filter(|rev| **rev != file.document.rev()) {
            return Err(file.document.stale(rev));
        }
        if let EditAction::Copy { to, hunks, executable } = &operation.action {
            let mode = with_executable(file.metadata.git_mode(), *executable);
            let bytes = splice::apply(file.bytes(), &mut hunks::splices(subject, hunks)?)?;
            return self.create(to, &bytes, &Metadata::new(mode)).map(|()| 0);
        }
        let intent = self.steps.intents.entry(path.into()).or_default();
        intent.is_forced |= operation.force;
        match &operation.action {
            EditAction::Put(put) => {
                let is_one_of_many = matches!(operation.files, FileSelection::Globs(_));
                let placed = put::splices(subject, put, is_one_of_many)?;
                if !operation.force {
                    by_name::check_spans(subject.document, &placed.splices)?;
                }
                intent.splices.extend(placed.splices);
                intent.warnings.extend(placed.warning);
                return Ok(placed.matches);
            }
            EditAction::Patch(hunks) => intent.splices.extend(hunks::splices(subject, hunks)?),
            EditAction::Replace(files) => {
                file.document.require_plain()?;
                let spans = files.get(path).into_iter().flatten().cloned();
                intent.splices.extend(spans.map(|(span, text)| splice::Splice::new(span, text)))
            }
            EditAction::MoveSymbol { symbol, to } => {
                self.moves.push(Moved::new(&file, symbol, to, operation.force)?)
            }
            EditAction::Remove { .. } | EditAction::Move { .. }
                if intent.is_removed || intent.moves_to.is_some() =>
            {
                fail!(INVAL, "it is moved or removed twice")
            }
            EditAction::Remove { expected: Some(expected) }
                if !same_lines(expected, file.bytes()) =>
            {
                fail!(
                    STALE,
                    "it does not hold the text that is to be removed with it; it has changed"
                )
            }
            EditAction::Remove { .. } => intent.is_removed = true,
            EditAction::Move { to } => intent.moves_to = Some(to.clone()),
            EditAction::SetExecutable(on) => {
                intent.mode = Some(with_executable(file.metadata.mode, Some(*on)))
            }
            EditAction::Create { .. } | EditAction::Copy { .. } | EditAction::Rename(_) => {}
        }
        Ok(0)
    }
}

fn with_executable(mode: u32, executable: Option<bool>) -> u32 {
    match executable {
        Some(true) => mode | 0o100 | (mode & 0o044) >> 2,
        Some(false) => mode & !0o111,
        None => mode,
    }
}

fn same_lines(one: &[u8], other: &[u8]) -> bool {
    let [one, other] =
        [one, other].map(|text| lines::split(&text[bom_length(text)..]).map(without_ending));
    one.eq(other)
}
