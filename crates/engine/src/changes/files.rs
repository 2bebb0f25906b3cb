//! Reading both versions of each path that may differ, and finding the files that were renamed.

use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64;

use super::matching::likeness;
use super::{FileChange, Status};
use crate::point::Point;
use lensfs_revisions::{Difference, GitAttributes, GitVersion, LINK, SUBMODULE};
use lensfs_text::scan::{Encoding, show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::limits::PARSE_BYTES;
use lensfs_workspace::source::Workspace;

/// What a file takes for each of its bytes, with its lines, symbols and edits.
const WEIGHT: usize = 6;
/// The steps that all comparisons of removed with added files may take.
const EFFORT: usize = 200_000_000;
const LOCK_FILES: [&str; 6] =
    [".lock", "-lock.json", "-lock.yaml", ".lock.json", "go.sum", "npm-shrinkwrap.json"];
const GENERATED_FILES: [&str; 4] = [".min.js", ".min.css", ".js.map", ".css.map"];
const ONLY_STAGED: &str = "differs only in the index";
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

pub struct ChangeReader<'a> {
    pub points: [&'a Point; 2],
    pub workspaces: [Workspace; 2],
    pub budget: &'a Budget<'a>,
}

impl ChangeReader<'_> {
    /// `None` if it has not changed after all.
    pub fn read(&self, difference: &Difference) -> Option<FileChange> {
        let (path, versions) = (&*difference.path, [difference.old, difference.new]);
        let mut file = FileChange::new(difference);
        if difference.is_staged && !difference.is_in_conflict && difference.old == difference.new {
            return Some(FileChange { status: Status::Changed, ..file.noting(ONLY_STAGED.into()) });
        }
        if versions.iter().flatten().any(|version| version.mode == SUBMODULE) {
            return Some(file.noting(submodule_note(path, versions)));
        }
        let modes = versions.map(|version| version.map(|version| version.mode));
        if let [Some(old), Some(new)] = modes
            && old != new
        {
            file.notes.push(match (old, new) {
                (LINK, _) => "was a link".into(),
                (_, LINK) => "was a file".into(),
                _ => format!("mode {:o} to {:o}", old & 0o777, new & 0o777),
            });
        }
        if file.ids[0].is_some() && file.ids[0] == file.ids[1] {
            return Some(file);
        }
        if self.workspaces[0].source.policy().hides(path) {
            return Some(file.noting("hidden".into()));
        }
        let attributes = self.attributes(path);
        let is_converted =
            self.points.iter().filter(|point| point.revision().is_some()).count() == 1;
        let is_link = modes.contains(&Some(LINK));
        if is_converted && !is_link && attributes.is_lfs() {
            return Some(file.noting("LFS".into()));
        }
        let load = |side: usize| modes[side].map(|mode| self.load(side, path, mode)).transpose();
        let mut documents = match load(0).and_then(|old| Ok([old, load(1)?])) {
            Ok(documents) => documents,
            Err(failure) => return Some(file.noting(format!("not compared: {failure}"))),
        };
        if is_converted && !is_link {
            self.check_in(path, &attributes, &mut documents);
        }
        if let [Some(old), Some(new)] = &documents
            && old.hash == new.hash
        {
            if difference.is_staged && file.notes.is_empty() {
                file.notes.push(ONLY_STAGED.into());
            }
            return (!file.notes.is_empty()).then_some(file);
        }
        file.hashes = documents.each_ref().map(|it| it.as_ref().map(|document| document.hash));
        let any =
            |holds: &dyn Fn(&Document) -> bool| documents.iter().flatten().any(|it| holds(it));
        if let Some(filter) =
            attributes.filter.filter(|_| is_converted && file.status == Status::Changed)
        {
            return Some(file.noting(format!("not compared: git stores it through {filter}")));
        } else if any(&|document| document.encoding == Encoding::Binary) {
            return Some(file.noting("binary".into()));
        } else if any(&|document| document.bytes.starts_with(LFS_POINTER)) {
            return Some(file.noting("LFS".into()));
        } else if let (Some(LINK), Some(link)) = (modes[1], &documents[1]) {
            file.notes.push(format!("link to {}", show_line(&link.bytes)));
        }
        // A mark that this very change adds must not hide the change.
        let first = documents.iter().flatten().next();
        file.is_generated =
            attributes.is_generated || is_generated(path, first.map_or(&[], |it| it.text()));
        self.budget.charge(documents.iter().flatten().map(|it| it.bytes.len() * WEIGHT).sum());
        [file.old, file.new] = documents;
        Some(file)
    }

    fn attributes(&self, path: &Path) -> GitAttributes {
        match self.points {
            [Point::Git(_), Point::Git(new)] => new.attributes(path).unwrap_or_default(),
            [Point::Git(revision), _] | [_, Point::Git(revision)] => {
                revision.repo.live_attributes(path)
            }
            _ => GitAttributes::default(),
        }
    }

    fn load(&self, side: usize, path: &Path, mode: u32) -> Result<Arc<Document>> {
        let workspace = &self.workspaces[side];
        if let Some(cut) = self.budget.is_spent().then(|| self.budget.cut()).flatten() {
            return Err(Failure::new(Errno::TIMEDOUT, cut.to_string()));
        } else if mode == LINK {
            let target = workspace.source.link_target(path)?.into_os_string().into_vec();
            return Ok(Arc::new(Document::opaque(target)));
        }
        let mut admit = |size| match size > PARSE_BYTES as u64 {
            true => Err(Failure::new(Errno::FBIG, "too large")),
            false => Ok(()),
        };
        let mut bytes = Vec::new();
        workspace.source.read(path, &mut bytes, &mut admit)?;
        Ok(workspace.documents.get(path, bytes))
    }

    /// Gives the side that is not git's the line endings that git would store.
    fn check_in(
        &self,
        path: &Path,
        attributes: &GitAttributes,
        documents: &mut [Option<Arc<Document>>; 2],
    ) {
        let side = usize::from(self.points[0].revision().is_some());
        let committed = documents[1 - side].as_ref().map_or(&[][..], |it| &it.bytes);
        let file = documents[side].as_ref().filter(|file| file.bytes != committed);
        if let Some(bytes) = file.and_then(|file| attributes.checked_in(&file.bytes, committed)) {
            documents[side] = Some(self.workspaces[side].documents.get(path, bytes));
        }
    }
}

fn submodule_note(path: &Path, versions: [Option<GitVersion>; 2]) -> String {
    let short = |version: Option<GitVersion>| Some(version?.id?.to_string()[..10].to_owned());
    match (versions, versions.map(short)) {
        ([None, _], [_, None]) => "a repository".into(),
        ([_, Some(GitVersion { mode: SUBMODULE, .. })], [Some(old), None]) => {
            format!("submodule, see {}/.@changes/{old}", show_path(path))
        }
        ([Some(one), Some(other)], [Some(old), Some(new)]) if one.mode == other.mode => {
            format!("submodule, see {}/.@changes/{old}..{new}", show_path(path))
        }
        _ => "submodule".into(),
    }
}

/// By its name, or by a comment at its top.
fn is_generated(path: &Path, text: &[u8]) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let is_mark = |line: &[u8]| {
        !line.trim_ascii().first().is_some_and(u8::is_ascii_alphanumeric)
            && (line.contains_str("@generated") || line.contains_str("DO NOT EDIT"))
    };
    LOCK_FILES.iter().chain(&GENERATED_FILES).any(|end| name.ends_with(end.as_bytes()))
        || text[..text.len().min(1000)].lines().take(5).any(is_mark)
}

/// Makes one file of a removed and an added one that have the same bytes, or half their lines.
pub fn join_renames(files: &mut Vec<FileChange>) {
    let with_status = |status| (0..files.len()).filter(|at| files[*at].status == status).collect();
    let (removed, added): (Vec<usize>, Vec<usize>) =
        (with_status(Status::Removed), with_status(Status::Added));
    if removed.is_empty() || added.is_empty() {
        return;
    }
    let mut scored = same_content(files, &removed, &added);
    let mut is_taken = vec![false; files.len()];
    let mut pairs = take_best(&mut scored, files, &mut is_taken);
    let lines = |among: &[usize]| -> Vec<(usize, Vec<u64>)> {
        let left = among.iter().filter(|at| !is_taken[**at]);
        left.filter_map(|&at| {
            Some((at, line_hashes(files[at].old.as_ref().or(files[at].new.as_ref())?)))
        })
        .collect()
    };
    let (olds, news, mut effort) = (lines(&removed), lines(&added), EFFORT);
    for ((new, after), (old, before)) in
        news.iter().flat_map(|new| olds.iter().map(move |old| (new, old)))
    {
        let is_possible = 3 * before.len().min(after.len()) >= before.len().max(after.len());
        let cost = if is_possible { 8 + before.len() + after.len() } else { 8 };
        let Some(left) = effort.checked_sub(cost) else { break };
        effort = left;
        scored.extend(
            is_possible.then(|| (likeness(before, after), *old, *new)).filter(|it| it.0 >= 0.5),
        );
    }
    pairs.extend(take_best(&mut scored, files, &mut is_taken));
    let mut is_gone = vec![false; files.len()];
    for (old, new) in pairs {
        let [old_file, file] = files.get_disjoint_mut([old, new]).expect("two files of the list");
        (file.status, file.from, file.old) =
            (Status::Renamed, Some(old_file.path.clone()), old_file.old.take());
        is_gone[old] = true;
    }
    let mut is_gone = is_gone.into_iter();
    files.retain(|_| is_gone.next() == Some(false));
}

/// Empty files have nothing in common.
fn same_content(
    files: &[FileChange],
    removed: &[usize],
    added: &[usize],
) -> Vec<(f64, usize, usize)> {
    const MOST_EQUALS: usize = 100;
    let key = |at: usize, side: usize| {
        let file = &files[at];
        let is_empty = [&file.old, &file.new][side].as_ref().is_some_and(|it| it.bytes.is_empty());
        let by_id = file.ids[side].filter(|_| file.hashes[side].is_none());
        Some((file.hashes[side], by_id)).filter(|key| *key != (None, None) && !is_empty)
    };
    let mut by_content: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    removed.iter().for_each(|&at| by_content.entry(key(at, 0)).or_default().push(at));
    let equals = |&new: &usize| {
        let olds = by_content.get(&key(new, 1)).filter(|_| key(new, 1).is_some());
        olds.into_iter().flatten().take(MOST_EQUALS).map(move |&old| (1.0, old, new))
    };
    added.iter().flat_map(equals).collect()
}

/// Empties `scored`. Of equal scores, one with the same file name goes first.
fn take_best(
    scored: &mut Vec<(f64, usize, usize)>,
    files: &[FileChange],
    is_taken: &mut [bool],
) -> Vec<(usize, usize)> {
    let keeps_name = |&(_, old, new): &(f64, usize, usize)| {
        files[old].path.file_name() == files[new].path.file_name()
    };
    scored.sort_by(|one, other| {
        other.0.total_cmp(&one.0).then(keeps_name(other).cmp(&keeps_name(one)))
    });
    let take = |(_, old, new): (f64, usize, usize)| {
        let is_free = !is_taken[old] && !is_taken[new];
        is_free.then(|| (is_taken[old], is_taken[new]) = (true, true)).map(|()| (old, new))
    };
    scored.drain(..).filter_map(take).collect()
}

/// Of the lines with a word on them, in order.
fn line_hashes(document: &Document) -> Vec<u64> {
    let lines = document.text().lines().filter(|line| {
        line.iter().any(|byte| !byte.is_ascii_punctuation() && !byte.is_ascii_whitespace())
    });
    let mut hashes: Vec<u64> = lines.map(|line| xxh3_64(line.trim_ascii())).collect();
    hashes.sort_unstable();
    hashes
}
