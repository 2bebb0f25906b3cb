//! The committed version of the file that a view is of, and commits as rows.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::Access;
use rustix::io::Errno;
use serde_json::{Value, json};

use crate::changes::Changes;
use crate::point::Point;
use crate::views::Context;
use crate::views::viewed_file::ViewedFile;
use lensfs_revisions::{Commit, LINK, Revision, SUBMODULE};
use lensfs_text::line_diff::{Run, changed_in};
use lensfs_text::scan::Encoding;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Failure, InFile, Result};
use lensfs_workspace::line_range::LineRange;
use lensfs_workspace::name::encode;
use lensfs_workspace::redact::Redactor;

/// A file in a commit.
pub struct CommittedFile {
    pub revision: Revision,
    pub path: PathBuf,
}

/// The revision that the view is at, or else `HEAD`; and the file's path with no link in it.
pub fn revision_of(context: &Context<'_>) -> Result<(Revision, PathBuf)> {
    let path = context.workspace.resolve(context.path, true)?;
    context.workspace.source.policy().check(&path, Access::Read).in_file(&path)?;
    if let Some(revision) = context.point.revision() {
        return Ok((revision.clone(), path));
    }
    let repo = context.state.git.around(path.parent().unwrap_or(&path)).map_err(|failure| {
        match failure.errno() {
            Errno::NOENT => {
                Failure::new(Errno::NOENT, format!("{failure}; FILE.@timeline needs none"))
            }
            _ => failure,
        }
    });
    Ok((repo?.head(context.budget)?, path))
}

/// What is not in `HEAD` may have come with a merge that is under way, so those commits follow it.
pub fn with_merged(
    head: Revision,
    context: &Context<'_>,
) -> impl Iterator<Item = Result<Revision>> {
    let repo = head.repo.clone();
    let merging = repo.merging().into_iter().filter(|_| context.point.revision().is_none());
    let merged = merging.map(move |id| repo.revision(id.to_string().as_bytes(), context.budget));
    std::iter::once(Ok(head)).chain(merged)
}

impl CommittedFile {
    /// Follows a rename that is not committed yet. `None` if the revision lacks the file.
    pub fn find(
        revision: Revision,
        path: &Path,
        context: &Context<'_>,
    ) -> Result<Option<CommittedFile>> {
        let is_file = |mode| ![libc::S_IFDIR, LINK, SUBMODULE].contains(&mode);
        if let Some(version) = revision.version_if_any(path)? {
            return Ok(is_file(version.mode).then(|| CommittedFile { revision, path: path.into() }));
        }
        let (points, top) = ([&Point::Git(revision.clone()), context.point], revision.repo.dir());
        let changes = Changes::of_files(points, top, &|_| true, context.state, context.budget)?;
        let from =
            changes.files.into_iter().find(|file| file.path == path).and_then(|file| file.from);
        Ok(from.map(|path| CommittedFile { revision, path }))
    }

    pub fn document(&self, context: &Context<'_>) -> Result<Arc<Document>> {
        let workspace = Point::Git(self.revision.clone()).stored(context.state);
        Ok(workspace.load(&self.path, context.budget)?.document)
    }

    /// What is not committed of the file.
    pub fn runs(&self, file: &ViewedFile, context: &Context<'_>) -> Result<Vec<Run>> {
        if context.point.revision().is_some() {
            return Ok(Vec::new());
        }
        let (old, new) = (self.document(context)?, &file.document().bytes);
        let converted = self.revision.repo.live_attributes(&file.path).checked_in(new, &old.bytes);
        Ok(changed_in(&old.bytes, converted.as_ref().filter(|_| old.bytes != *new).unwrap_or(new)))
    }

    /// For each of `lines` of the file as it is, the committed line that it still is.
    pub fn old_lines(
        &self,
        file: &ViewedFile,
        lines: &Range<usize>,
        context: &Context<'_>,
    ) -> Result<Vec<Option<usize>>> {
        let runs = self.runs(file, context)?;
        let filter = self.revision.repo.live_attributes(&file.path).filter;
        if let Some(filter) = filter.filter(|_| !runs.is_empty()) {
            let cause =
                format!("git stores it through {filter}, which lensfs does not apply; ask git");
            return Err(Failure::new(Errno::NOTSUP, cause).in_file(&file.path));
        }
        let old_line =
            |line: usize| match runs[..runs.partition_point(|run| run.1.start <= line)].last() {
                Some((old, new)) => line.checked_sub(new.end).map(|past| old.end + past),
                None => Some(line),
            };
        Ok(lines.clone().map(old_line).collect())
    }
}

/// The lines, counted from 0, that the view's argument names: a range, or a symbol.
pub fn lines_named(
    file: &ViewedFile,
    context: &Context<'_>,
) -> Result<(Range<usize>, Option<String>)> {
    let name = context.argument_text();
    if file.document().encoding != Encoding::Plain {
        file.document().require_plain().in_file(&file.path)?;
    }
    let (span, address) = if name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        (LineRange::parse(&name)?.clamped(file.document().lines()).in_file(&file.path)?, None)
    } else {
        let outline = file.document().outline_within(context.budget).in_file(&file.path)?;
        let symbol = outline.resolve(&name, file.document().lines()).in_file(&file.path)?;
        (symbol.span.clone(), Some(symbol.address.clone()))
    };
    let (first, last) = file.document().lines().lines_of(&span);
    Ok((first - 1..last.min(file.document().lines().count()), address))
}

/// For `ls`.
pub fn symbol_names(context: &Context<'_>) -> Result<Vec<String>> {
    let mut file = ViewedFile::peek(context)?;
    file.parse(context)?;
    let symbols = file.outline().into_iter().flat_map(|outline| &outline.symbols);
    Ok(symbols.map(|symbol| encode(&symbol.address)).collect())
}

pub fn row(commit: &Commit, redactor: Redactor) -> String {
    let Commit { short_id, date, author, .. } = commit;
    let end =
        if commit.ends_shallow_clone { " (or earlier: this shallow clone ends here)" } else { "" };
    format!("{short_id} {date} {author}: {}{end}", commit.subject(|text| redactor.text(text)))
}

pub fn json(commit: &Commit, redactor: Redactor) -> Value {
    json!({
        "id": commit.id.to_string(),
        "time": commit.time,
        "author": commit.author,
        "subject": commit.subject(|text| redactor.text(text)),
        "shallow": commit.ends_shallow_clone,
    })
}
