//! The files as the steps of a request leave them. Most requests are one step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pending::Pending;
use super::splice::{self, Splice};
use super::{Plan, guard};
use crate::change::{Change, Version};
use lensfs_text::line_diff::changed_in;
use lensfs_text::scan::show_path;
use lensfs_workspace::document::{Document, Documents};
use lensfs_workspace::failure::{Failure, InFile, Result, fail};

/// All that one step does to one file.
#[derive(Default)]
pub struct FileIntent {
    pub splices: Vec<Splice>,
    pub pending: Pending,
    pub warnings: Vec<String>,
    pub mode: Option<u32>,
    pub moves_to: Option<PathBuf>,
    pub is_removed: bool,
    pub is_forced: bool,
}

/// A file that earlier steps have made or worked on.
struct WorkingFile {
    /// `None` if the request makes it.
    before: Option<Version>,
    now: Version,
    /// Those of the last step that had any, and how many steps did.
    splices: Vec<Splice>,
    rewrites: usize,
    warnings: Vec<String>,
    is_forced: bool,
}

pub struct Steps<'a> {
    documents: &'a Documents,
    /// The files that no finished step has worked on.
    untouched: BTreeMap<&'a Path, &'a Version>,
    drafts: BTreeMap<PathBuf, WorkingFile>,
    removed: Vec<Version>,
    /// What the current step does.
    pub intents: BTreeMap<PathBuf, FileIntent>,
    created: Vec<Version>,
    created_paths: BTreeSet<PathBuf>,
}

impl WorkingFile {
    fn new(before: Option<Version>, now: Version) -> WorkingFile {
        WorkingFile {
            before,
            now,
            splices: vec![],
            rewrites: 0,
            warnings: vec![],
            is_forced: false,
        }
    }
}

impl<'a> Steps<'a> {
    pub fn new(files: &'a BTreeMap<PathBuf, Version>, documents: &'a Documents) -> Steps<'a> {
        Steps {
            documents,
            untouched: files.iter().map(|(path, file)| (path.as_path(), file)).collect(),
            drafts: BTreeMap::new(),
            removed: Vec::new(),
            intents: BTreeMap::new(),
            created: Vec::new(),
            created_paths: BTreeSet::new(),
        }
    }

    /// As it was when the current step began.
    pub fn file(&self, path: &Path) -> Option<&Version> {
        self.drafts.get(path).map(|draft| &draft.now).or(self.untouched.get(path).copied())
    }

    pub fn create(&mut self, file: Version) {
        self.created_paths.insert(file.path.clone());
        self.created.push(file);
    }

    pub fn is_being_created(&self, path: &Path) -> bool {
        self.created_paths.contains(path)
    }

    /// Ends the current step. All its files leave their paths before any takes one.
    pub fn advance(&mut self) -> Result<()> {
        self.created_paths.clear();
        let mut arriving: Vec<WorkingFile> =
            self.created.drain(..).map(|file| WorkingFile::new(None, file)).collect();
        for (path, intent) in std::mem::take(&mut self.intents) {
            let untouched = self.untouched.remove(&*path);
            let fresh = untouched.map(|file| WorkingFile::new(Some(file.clone()), file.clone()));
            if let Some(draft) = fresh.or_else(|| self.drafts.remove(&path)) {
                arriving.extend(self.carry_out(draft, intent).in_file(&path)?);
            }
        }
        for draft in arriving {
            let path = draft.now.path.clone();
            if self.untouched.contains_key(&*path) {
                fail!(
                    EXIST,
                    "{}: it exists already; remove it in the same request, or use replace",
                    show_path(&path)
                );
            }
            if let Some(other) = self.drafts.insert(path, draft) {
                return Err(
                    Failure::invalid("two files would have this path").in_file(&other.now.path)
                );
            }
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        mut draft: WorkingFile,
        mut intent: FileIntent,
    ) -> Result<Option<WorkingFile>> {
        if intent.is_removed {
            if !intent.splices.is_empty() {
                fail!(INVAL, "it is both changed and removed");
            }
            self.removed.extend(draft.before);
            return Ok(None);
        }
        let now = &mut draft.now;
        if let Some(to) = intent.moves_to {
            now.path = to;
        }
        if let Some(mode) = intent.mode.filter(|_| !now.metadata.is_link()) {
            now.metadata.mode = mode;
        }
        if !intent.splices.is_empty() {
            #[cfg(test)]
            super::tests::note_work(now.bytes().len());
            let bytes = splice::apply(now.bytes(), &mut intent.splices)?;
            draft.warnings.extend(mixed_encoding(&now.document, &intent.splices));
            now.document = Arc::new(Document::unparsed(&now.path, bytes));
            (draft.splices, draft.rewrites) = (intent.splices, draft.rewrites + 1);
        }
        draft.warnings.extend(intent.warnings);
        draft.is_forced |= intent.is_forced;
        Ok(Some(draft))
    }

    /// Ends the last step. The guard sees only the result, as no state between is ever a file.
    pub fn finish(mut self, mask_secrets: bool) -> Result<Plan> {
        self.advance()?;
        let removed = self.removed.into_iter().map(|file| Change::new(Some(file), None));
        let mut plan = Plan { changes: removed.collect(), ..Plan::default() };
        for mut draft in self.drafts.into_values() {
            let path = draft.before.as_ref().unwrap_or(&draft.now).path.clone();
            if draft.rewrites > 0 {
                let bytes = Arc::try_unwrap(draft.now.document)
                    .map_or_else(|shared| shared.bytes.clone(), |own| own.bytes);
                draft.now.document = self.documents.get(&draft.now.path, bytes);
                check(&mut draft, mask_secrets).in_file(&path)?;
            }
            let named =
                |warning: &String| warning.replacen(": ", &format!(": {}: ", show_path(&path)), 1);
            plan.warnings.extend(draft.warnings.iter().map(named));
            plan.changes.push(Change::new(draft.before, Some(draft.now)));
        }
        Ok(plan)
    }
}

fn check(draft: &mut WorkingFile, mask_secrets: bool) -> Result<()> {
    let Some(before) = &draft.before else { return Ok(()) };
    let (old, new) = (&*before.document, &*draft.now.document);
    if draft.rewrites > 1 {
        draft.splices = splices_between(old, new);
    }
    let edited = guard::Edited { old, new, splices: &draft.splices };
    edited.check_declarations()?;
    if !draft.is_forced && !before.metadata.is_link() {
        draft.warnings.extend(edited.check_syntax(mask_secrets)?);
    }
    Ok(())
}

fn splices_between(old: &Document, new: &Document) -> Vec<Splice> {
    let span = |document: &Document, lines: std::ops::Range<usize>| {
        let after = |count: usize| document.lines().after(count.min(document.lines().count()));
        after(lines.start)..after(lines.end)
    };
    let splice = |(removed, added)| {
        let landed = span(new, added);
        let text = new.text()[landed.clone()].to_vec();
        Splice { landed, ..Splice::new(span(old, removed), text) }
    };
    changed_in(old.text(), new.text()).into_iter().map(splice).collect()
}

fn mixed_encoding(old: &Document, splices: &[Splice]) -> Option<String> {
    let is_wide =
        |splice: &Splice| !splice.text.is_ascii() && std::str::from_utf8(&splice.text).is_ok();
    let is_mixed = splices.iter().any(is_wide) && !old.is_utf8();
    is_mixed.then(|| "mixed_encoding: the file is not UTF-8, but the new text is; send its own encoding as content_b64".into())
}
