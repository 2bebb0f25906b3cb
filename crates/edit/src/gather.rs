//! Resolving a request's paths and reading its files, so that planning needs nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_syntax::Language;
use lensfs_tree::Tree;

use super::change::Version;
use super::operation::{
    EditAction, FileSelection, Needle, NewContent, Operation, Order, Place, Put, Spans,
};
use super::plan::{Inputs, Matcher};
use super::repository::is_in_git_dir;
use super::{Origin, Sources};
use lensfs_references::{Oracle, Renaming, ReplacedText};
use lensfs_search::{Finder, Query, Shape};
use lensfs_text::scan::{Encoding, show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, InFile, Result, fail};
use lensfs_workspace::limits::{MIB, QUERY_TIME, TRANSACTION_BYTES};
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::{Globs, Scope, Skip, Workspace, read_file};
use rustix::io::Errno;

/// Of common files that may have no [`Language`].
const PLAIN_EXTENSIONS: [&str; 7] = ["txt", "rst", "csv", "ini", "cfg", "conf", "xml"];

pub struct Gatherer<'a> {
    tree: &'a Tree,
    workspace: &'a Workspace,
    finder: &'a Finder,
    oracle: Oracle<'a>,
    origin: &'a Origin,
    warnings: &'a mut Vec<String>,
    files: BTreeMap<PathBuf, Version>,
    bytes: usize,
    /// Where `.git` leads, if it is a link.
    git_dir: Option<PathBuf>,
    /// Whether operations may work on what earlier ones made.
    has_steps: bool,
    /// The paths that operations so far give to a file, and those that they take one from.
    made: BTreeSet<PathBuf>,
    vacated: BTreeSet<PathBuf>,
    replaced: Vec<ReplacedText>,
    renamed: Vec<String>,
    /// The files that must take a new name with their declaration.
    renamed_files: Vec<(PathBuf, PathBuf)>,
    /// The new names that renames give, with their files and owners.
    given: BTreeSet<(PathBuf, String)>,
    notes: Vec<String>,
}

pub fn gather(
    tree: &Tree,
    (workspace, finder, oracle): Sources<'_>,
    origin: &Origin,
    operations: Vec<Operation>,
    warnings: &mut Vec<String>,
) -> Result<Inputs> {
    let has_rename = operations.iter().any(|it| matches!(it.action, EditAction::Rename(_)));
    let mut gatherer = Gatherer {
        tree,
        workspace,
        finder,
        oracle,
        origin,
        warnings,
        files: BTreeMap::new(),
        bytes: 0,
        git_dir: workspace
            .resolve(Path::new(".git"), true)
            .ok()
            .filter(|dir| dir.file_name().is_some()),
        has_steps: operations.iter().any(|operation| operation.order != Order::Together),
        made: BTreeSet::new(),
        vacated: BTreeSet::new(),
        replaced: operations
            .iter()
            .filter(|_| has_rename)
            .filter_map(Operation::replaced_text)
            .collect(),
        renamed: Vec::new(),
        renamed_files: Vec::new(),
        given: BTreeSet::new(),
        notes: Vec::new(),
    };
    let mut operations: Vec<_> =
        operations.into_iter().map(|operation| gatherer.add(operation)).collect::<Result<_>>()?;
    for (from, to) in std::mem::take(&mut gatherer.renamed_files) {
        let is_handled = |(operation, paths): &(Operation, Vec<PathBuf>)| {
            matches!(operation.action, EditAction::Move { .. } | EditAction::Remove { .. })
                && paths.contains(&from)
        };
        if !operations.iter().any(is_handled) {
            let (files, action) = (FileSelection::Named(from), EditAction::Move { to });
            let order = Order::Together;
            operations.push(gatherer.add(Operation {
                files,
                action,
                rev: None,
                force: false,
                order,
            })?);
        }
    }
    let Gatherer { files, renamed, notes, .. } = gatherer;
    Ok(Inputs { operations, files, renamed, notes })
}

impl Gatherer<'_> {
    fn add(&mut self, mut operation: Operation) -> Result<(Operation, Vec<PathBuf>)> {
        let is_whole_file = matches!(
            operation.action,
            EditAction::Create { .. } | EditAction::Remove { .. } | EditAction::Move { .. }
        );
        let paths = match (&operation.files, &self.origin.file, &operation.action) {
            (FileSelection::Implied, Some(file), _) => {
                vec![self.workspace.resolve(file, !is_whole_file)?]
            }
            (FileSelection::Implied, None, EditAction::Rename(renaming)) => {
                vec![self.declaring_file(&renaming.symbol)?]
            }
            (FileSelection::Implied, None, _) => {
                fail!(INVAL, "no file is named; name one in the request, or write to FILE.@edit")
            }
            (FileSelection::Named(path), ..) => vec![self.confine(path, !is_whole_file)?],
            (FileSelection::Either { path, fallback }, ..) => {
                let path =
                    if !self.exists(path) && self.exists(fallback) { fallback } else { path };
                vec![self.confine(path, !is_whole_file)?]
            }
            (FileSelection::Previous { path, mentioned }, ..) => {
                self.check_mentions(path, mentioned)?;
                vec![self.confine(path, !is_whole_file)?]
            }
            (FileSelection::Unfollowed(path), ..) => vec![self.confine(path, false)?],
            (
                FileSelection::Globs(globs),
                None,
                EditAction::Put(Put { place: Place::Old(needle), .. }),
            ) => self.matching(globs, needle)?,
            (FileSelection::Globs(_), ..) => fail!(INVAL, "`glob` goes to a directory's .@edit"),
        };
        if !matches!(operation.action, EditAction::Copy { .. }) {
            paths.iter().try_for_each(|path| self.keep_out_of_git(path, path))?;
        }
        match &mut operation.action {
            EditAction::Put(Put { content, .. }) | EditAction::Create { content, .. } => {
                self.load(content)?
            }
            EditAction::Move { to } | EditAction::Copy { to, .. } => *to = self.destination(to)?,
            EditAction::MoveSymbol { to, .. } => {
                *to = self.destination(to)?;
                if self.workspace.is_file(to) {
                    *to = self.workspace.resolve(to, true)?;
                    self.keep_out_of_git(to, to)?;
                    self.read(to)?;
                }
            }
            _ => {}
        }
        if !matches!(operation.action, EditAction::Create { .. }) {
            paths.iter().try_for_each(|path| self.read(path))?;
        }
        if let (EditAction::Rename(renaming), [path]) = (&operation.action, &paths[..]) {
            let files = self.rename(renaming, path, &operation)?;
            let paths = files.keys().cloned().collect();
            return Ok((
                Operation { action: EditAction::Replace(files), rev: None, ..operation },
                paths,
            ));
        }
        if self.has_steps {
            self.note_names(&operation.action, &paths);
        }
        Ok((operation, paths))
    }

    /// The one file in the request's directory that declares a symbol.
    fn declaring_file(&self, symbol: &str) -> Result<PathBuf> {
        const MOST_NAMED: usize = 8;
        let scope = Scope { dir: self.origin.dir.clone(), ..Scope::default() };
        let (workspace, budget) = (self.workspace, &Budget::of(QUERY_TIME));
        let query = Query { workspace, finder: None, scope: &scope, budget };
        let found = query.definitions(symbol, Shape::FILES)?;
        let is_whole = budget.cut().is_none() && !found.skipped.iter().any(|it| it.1.is_cut());
        let files = found.files.iter().take(MOST_NAMED).map(|file| show_path(&file.path));
        let (name, files) = (show_line(symbol.as_bytes()), files.collect::<Vec<_>>().join(", "));
        match &found.files[..] {
            _ if !is_whole => {
                fail!(INVAL, "not every file could be searched for `{name}`; give `file`")
            }
            [] => fail!(NOENT, "no file declares `{name}`"),
            [only] => Ok(only.path.to_path_buf()),
            _ => fail!(INVAL, "several files declare `{name}`; give one as `file`: {files}"),
        }
    }

    /// Finds the uses by reading every file, as `matching` does, and takes in those that change.
    fn rename(&mut self, renaming: &Renaming, path: &Path, operation: &Operation) -> Result<Spans> {
        let Some(document) = self.files.get(path).map(|file| file.document.clone()) else {
            fail!(
                NOENT,
                "{}: the request only makes this file; rename in another",
                show_path(path)
            );
        };
        if let Some(rev) = operation.rev.as_ref().filter(|rev| **rev != document.rev()) {
            return Err(document.stale(rev).in_file(path));
        }
        let (scope, budget) = (Scope::default(), Budget::of(QUERY_TIME));
        let query =
            Query { workspace: self.workspace, finder: None, scope: &scope, budget: &budget };
        let renamed = renaming
            .plan(query, (path, &document), self.oracle, &self.replaced, operation.force)
            .in_file(path)?;
        if !self.given.insert((path.into(), renamed.new_name)) && !operation.force {
            let twice = format!("two renames give the name `{}`", renaming.to);
            return Err(Failure::new(Errno::EXIST, twice).in_file(path));
        }
        let mut files = Spans::new();
        for (path, (seen, spans)) in renamed.files {
            if !path.starts_with(&self.origin.dir) {
                fail!(
                    ACCESS,
                    "{} uses it too, and is not below {}; write to the root's .@edit",
                    show_path(&path),
                    show_path(&self.origin.dir)
                );
            }
            self.keep_out_of_git(&path, &path)?;
            self.read(&path)?;
            if self.files.get(&*path).is_none_or(|file| file.document.hash != seen.hash) {
                fail!(
                    STALE,
                    "{}: it changed while the uses were found; send it again",
                    show_path(&path)
                );
            }
            files.insert(path.to_path_buf(), spans);
        }
        self.renamed_files.extend(renamed.new_path.map(|to| (path.to_owned(), to)));
        self.renamed.push(renamed.word);
        self.notes.extend(renamed.notes);
        self.warnings.extend(renamed.warnings);
        Ok(files)
    }

    fn note_names(&mut self, action: &EditAction, paths: &[PathBuf]) {
        match action {
            EditAction::Create { .. } => self.made.extend(paths.iter().cloned()),
            EditAction::Move { to } | EditAction::Copy { to, .. } => {
                _ = self.made.insert(to.clone())
            }
            _ => {}
        }
        if matches!(action, EditAction::Move { .. } | EditAction::Remove { .. }) {
            self.vacated.extend(paths.iter().cloned());
        }
    }

    /// A hook or a setting there runs code, and nothing in it shows in `git status`.
    fn keep_out_of_git(&self, named: &Path, resolved: &Path) -> Result<()> {
        if is_in_git_dir(named)
            || is_in_git_dir(resolved)
            || self.git_dir.as_ref().is_some_and(|dir| resolved.starts_with(dir))
        {
            fail!(
                ACCESS,
                "{}: a request cannot write into .git; use git, or a plain write",
                show_path(named)
            );
        }
        Ok(())
    }

    fn exists(&self, path: &Path) -> bool {
        self.workspace.resolve(path, false).is_ok_and(|path| {
            self.made.contains(&path) || self.workspace.source.stat(&path).is_ok()
        })
    }

    /// A word may mean a file and miss it, by a wrong directory or by none.
    fn check_mentions(&self, previous: &Path, mentioned: &[PathBuf]) -> Result<()> {
        let is_file = |word: &Path| {
            self.workspace.resolve(word, false).is_ok_and(|path| self.workspace.is_file(&path))
        };
        let is_previous = |word: &PathBuf| {
            word == previous
                || (word.file_name().is_some() && previous.ends_with(word) && !is_file(word))
        };
        let looks_like_file = |word: &Path| {
            Language::by_name(word).is_some()
                || word.extension().is_some_and(|extension| {
                    Some(extension) == previous.extension()
                        || (word.components().count() > 1 && !word.to_string_lossy().contains(' '))
                        || PLAIN_EXTENSIONS.iter().any(|plain| extension == *plain)
                })
        };
        match mentioned.iter().find(|word| looks_like_file(word) || is_file(word)) {
            Some(other) if !mentioned.iter().any(is_previous) => fail!(
                INVAL,
                "a block could be for {}, as the one before is, or for {}; put its file's name alone on a line above it",
                show_path(previous),
                show_path(other)
            ),
            _ => Ok(()),
        }
    }

    /// The rule is about the path as it is named; a link there may lead anywhere in the workspace.
    fn confine(&self, path: &Path, follow: bool) -> Result<PathBuf> {
        let (workspace, dir) = (self.workspace, &self.origin.dir);
        let named = workspace.resolve(path, false)?;
        if let Some(file) = self.origin.file.as_ref().filter(|file| **file != named) {
            fail!(
                INVAL,
                "the request names {}, but was written to {}.@edit; write it to .@edit",
                show_path(path),
                show_path(file)
            );
        }
        if !named.starts_with(dir) {
            fail!(
                ACCESS,
                "{} is not below {}; paths start at the workspace root, as in {}",
                show_path(path),
                show_path(dir),
                show_path(&dir.join(path))
            );
        }
        if let Some(link) = path.ancestors().skip(1).find(|above| self.vacated.contains(*above))
            && !named.starts_with(link)
        {
            fail!(
                INVAL,
                "{} is beyond the link {}, which the request removes; send the two apart",
                show_path(path),
                show_path(link)
            );
        }
        self.keep_out_of_git(path, &named)?;
        // A link that an earlier step has replaced leads nowhere.
        let follow = follow && !self.made.contains(&named);
        if follow { workspace.resolve(&named, true) } else { Ok(named) }
    }

    fn destination(&self, to: &Path) -> Result<PathBuf> {
        if self.origin.file.is_some() {
            let resolved = self.workspace.resolve(to, false)?;
            self.keep_out_of_git(to, &resolved).map(|()| resolved)
        } else {
            self.confine(to, false)
        }
    }

    fn load(&mut self, content: &mut NewContent) -> Result<()> {
        if let NewContent::File(path) = content {
            let mut bytes = Vec::new();
            let read = |path: PathBuf| read_file(self.tree, &path, &mut bytes).in_file(&path);
            self.workspace
                .resolve(path, true)
                .and_then(read)
                .map_err(|failure| failure.within("content_file"))?;
            self.count(bytes.len())?;
            *content = NewContent::Bytes(bytes);
        }
        Ok(())
    }

    fn read(&mut self, path: &Path) -> Result<()> {
        let is_only_planned = self.made.contains(path) && !self.workspace.is_file(path);
        if !self.files.contains_key(path) && !is_only_planned {
            let hint = |failure: Failure| match failure.errno() {
                Errno::NOENT => failure.advising(
                    r#"; paths start at the workspace root, and "op":"create" makes a file"#,
                ),
                _ => failure,
            };
            let version =
                Version::read(self.tree, &self.workspace.documents, path).map_err(hint)?;
            self.count(2 * version.bytes().len())?;
            self.files.insert(path.into(), version);
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > TRANSACTION_BYTES {
            fail!(
                FBIG,
                "the old and new files of one edit are limited to {} MiB; split it",
                TRANSACTION_BYTES / MIB
            );
        }
        Ok(())
    }

    /// Reads every file that fits. The index is not asked, as it can lag behind a mapped write.
    fn matching(&mut self, globs: &[String], needle: &Needle) -> Result<Vec<PathBuf>> {
        let (matcher, budget) = (Matcher::new(needle)?, Budget::of(QUERY_TIME));
        let scope = Scope {
            dir: self.origin.dir.clone(),
            globs: Globs::new(globs.iter().map(String::as_str))?,
            ..Scope::default()
        };
        let (tree, mut listing) = (
            self.tree,
            Query {
                workspace: self.workspace,
                finder: Some(self.finder),
                scope: &scope,
                budget: &budget,
            }
            .files(),
        );
        let examine = |bytes: &mut Vec<u8>, path: &Arc<Path>| {
            let skip = match read_file(tree, path, bytes).map(|_| Encoding::of(bytes)) {
                Err(failure) => {
                    Some(self.workspace.skip_for(path, &failure).filter(|skip| skip.is_cut())?)
                }
                Ok(encoding)
                    if !matcher.occurs_in(encoding.decode(bytes).as_deref().unwrap_or(bytes)) =>
                {
                    return None;
                }
                Ok(encoding) => (encoding == Encoding::Binary).then_some(Skip::Binary),
            };
            Some((path.clone(), skip))
        };
        let found = find_in_order(&listing.files, &budget, || false, examine);
        if budget.cut().is_some() {
            fail!(
                FBIG,
                "looking for the files took over {} s; narrow the glob",
                QUERY_TIME.as_secs()
            );
        }
        listing.skipped.retain(|(_, skip)| skip.is_cut());
        listing
            .skipped
            .extend(found.iter().filter_map(|(path, skip)| Some((path.clone(), (*skip)?))));
        self.warnings.extend(
            listing
                .skipped
                .iter()
                .map(|(path, skip)| format!("skipped: {} ({})", show_path(path), skip.reason())),
        );
        let paths: Vec<PathBuf> = found
            .iter()
            .filter(|(_, skip)| skip.is_none())
            .map(|(path, _)| path.to_path_buf())
            .collect();
        if paths.is_empty() {
            let globs = show_line(globs.join(" ").as_bytes());
            fail!(
                NOENT,
                "`old` is in none of the {} files that fit {globs}; ignored and binary files are left out",
                listing.files.len()
            );
        }
        Ok(paths)
    }
}
