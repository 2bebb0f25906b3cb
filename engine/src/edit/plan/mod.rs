//! From operations and the files as they are to the files as they will be. No input or output.

mod declaration;
mod endings;
mod guard;
mod hunks;
mod nearest;
mod occurrences;
mod put;
mod revert;
mod splice;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};

pub use occurrences::Matcher;
pub use put::read_span;

use super::change::{Change, Metadata, Version};
use super::operation::{Action, Files, Operation, Place, Put};
use crate::document::{Document, Documents};
use crate::failure::{Failure, InFile, Result, fail};
use crate::lines::{self, bom_length, without_ending};
use crate::scan::show_path;
use crate::source::check_size;
use splice::Splice;

pub struct Inputs {
    /// Each operation, with the files that it is on.
    pub operations: Vec<(Operation, Vec<PathBuf>)>,
    pub files: BTreeMap<PathBuf, Version>,
}

impl Inputs {
    /// Of all that comes from the tree, and not from the request.
    pub fn fingerprint(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for (operation, paths) in &self.operations {
            paths.hash(&mut hasher);
            match &operation.action {
                Action::Put(Put { content, .. }) | Action::Create { content, .. } => {
                    content.bytes().hash(&mut hasher)
                }
                Action::Move { to } | Action::Copy { to, .. } => to.hash(&mut hasher),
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
}

/// A file that operations are on, with how it may be quoted in messages.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub document: &'a Document,
    pub mask_secrets: bool,
}

/// All that is to happen to one existing file.
#[derive(Clone, Default)]
struct Intent {
    splices: Vec<Splice>,
    warnings: Vec<String>,
    mode: Option<u32>,
    moves_to: Option<PathBuf>,
    is_removed: bool,
    is_forced: bool,
}

struct Planner<'a> {
    documents: &'a Documents,
    mask_secrets: bool,
    intents: BTreeMap<&'a Path, Intent>,
    plan: Plan,
}

pub fn plan(inputs: &Inputs, documents: &Documents, mask_secrets: bool) -> Result<Plan> {
    let mut planner =
        Planner { documents, mask_secrets, intents: BTreeMap::new(), plan: Plan::default() };
    for (index, (operation, paths)) in inputs.operations.iter().enumerate() {
        let numbered = |failure: Failure| match operation.action {
            Action::Put(_) if inputs.operations.len() > 1 => {
                failure.within(format!("operation {}", index + 1))
            }
            _ => failure,
        };
        planner.add(operation, paths, &inputs.files).map_err(numbered)?;
    }
    for (path, intent) in std::mem::take(&mut planner.intents) {
        let before = &inputs.files[path];
        let after = planner.carry_out(before, intent).in_file(path)?;
        planner.plan.changes.push(Change::new(Some(before.clone()), after));
    }
    let mut plan = planner.plan;
    plan.changes.sort_by(|a, b| (a.path(), a.after.is_some()).cmp(&(b.path(), b.after.is_some())));
    plan.warnings.sort();
    plan.warnings.dedup();
    Ok(plan)
}

impl<'a> Planner<'a> {
    fn add(
        &mut self,
        operation: &Operation,
        paths: &'a [PathBuf],
        files: &BTreeMap<PathBuf, Version>,
    ) -> Result<()> {
        let mut matches = 0;
        for path in paths {
            match &operation.action {
                Action::Create { content, metadata } => {
                    self.create(path, content.bytes(), metadata).in_file(path)?
                }
                _ => matches += self.alter(operation, path, &files[path]).in_file(path)?,
            }
        }
        if let Action::Put(put) = &operation.action
            && let Place::Old(needle) | Place::Pattern(needle) = &put.place
        {
            if let Some(count) = needle.count.filter(|count| *count != matches) {
                fail!(
                    INVAL,
                    "`count` is {count}, but there are {matches} matches in {} files",
                    paths.len()
                );
            }
            *self.plan.matches.get_or_insert(0) += matches;
        }
        Ok(())
    }

    fn create(&mut self, path: &Path, bytes: &[u8], metadata: &Metadata) -> Result<()> {
        check_size(bytes.len() as u64)?;
        let document = self.documents.get(path, bytes.to_vec());
        let after = Some(Version { path: path.into(), document, metadata: metadata.clone() });
        self.plan.changes.push(Change::new(None, after));
        Ok(())
    }

    /// Gives the number of matches.
    fn alter(&mut self, operation: &Operation, path: &'a Path, file: &Version) -> Result<usize> {
        let subject = Subject { document: &file.document, mask_secrets: self.mask_secrets };
        if let Some(rev) = operation.rev.as_ref().filter(|rev| **rev != file.document.rev()) {
            return Err(file.document.stale(rev));
        }
        if let Action::Copy { to, hunks, executable } = &operation.action {
            let mode = with_executable(file.metadata.git_mode(), *executable);
            let bytes = splice::apply(file.bytes(), &mut hunks::splices(subject, hunks)?)?;
            return self.create(to, &bytes, &Metadata::new(mode)).map(|()| 0);
        }
        let intent = self.intents.entry(path).or_default();
        intent.is_forced |= operation.force;
        match &operation.action {
            Action::Put(put) => {
                let is_one_of_many = matches!(operation.files, Files::Globs(_));
                let placed = put::splices(subject, put, is_one_of_many)?;
                intent.splices.extend(placed.splices);
                intent.warnings.extend(placed.warning);
                return Ok(placed.matches);
            }
            Action::Patch(hunks) => intent.splices.extend(hunks::splices(subject, hunks)?),
            Action::Revert { before, after } => {
                intent.splices.extend(revert::splices(&before.bytes, &after.bytes, file.bytes())?)
            }
            Action::Remove { .. } | Action::Move { .. }
                if intent.is_removed || intent.moves_to.is_some() =>
            {
                fail!(INVAL, "it is moved or removed twice")
            }
            Action::Remove { expected: Some(expected) } if !same_lines(expected, file.bytes()) => {
                fail!(
                    STALE,
                    "it does not hold the text that is to be removed with it; it has changed"
                )
            }
            Action::Remove { .. } => intent.is_removed = true,
            Action::Move { to } => intent.moves_to = Some(to.clone()),
            Action::SetExecutable(on) => {
                intent.mode = Some(with_executable(file.metadata.mode, Some(*on)))
            }
            Action::SetMode(mode) => intent.mode = Some(*mode),
            Action::Create { .. } | Action::Copy { .. } => {}
        }
        Ok(0)
    }

    fn carry_out(&mut self, before: &Version, mut intent: Intent) -> Result<Option<Version>> {
        if intent.is_removed && !intent.splices.is_empty() {
            fail!(INVAL, "it is both changed and removed");
        }
        let mut after = before.clone();
        after.path = intent.moves_to.unwrap_or(after.path);
        after.metadata.mode =
            intent.mode.filter(|_| !before.metadata.is_link()).unwrap_or(after.metadata.mode);
        if !intent.splices.is_empty() {
            let bytes = splice::apply(before.bytes(), &mut intent.splices)?;
            after.document = self.documents.get(&after.path, bytes);
            let edited = guard::Edited {
                old: &before.document,
                new: &after.document,
                splices: &intent.splices,
            };
            edited.check_declarations()?;
            if !intent.is_forced && !before.metadata.is_link() {
                intent.warnings.extend(edited.check_syntax(self.mask_secrets)?);
            }
            intent.warnings.extend(mixed_encoding(&before.document, &intent.splices));
        }
        let named = |warning: String| {
            warning.replacen(": ", &format!(": {}: ", show_path(&before.path)), 1)
        };
        self.plan.warnings.extend(intent.warnings.into_iter().map(named));
        Ok((!intent.is_removed).then_some(after))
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

fn mixed_encoding(old: &Document, splices: &[Splice]) -> Option<String> {
    let is_wide =
        |splice: &Splice| !splice.text.is_ascii() && std::str::from_utf8(&splice.text).is_ok();
    let is_mixed = splices.iter().any(is_wide) && !old.is_utf8();
    is_mixed.then(|| "mixed_encoding: the file is not UTF-8, but the new text is; send its own encoding as content_b64".into())
}
