//! A repository's refs and index, before and after what some steps did to them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;

use crate::StepId;
use lensfs_git::index::GitIndex;
use lensfs_git::refs::Refs;
use lensfs_git::{GitDir, Unreadable};
use rustix::io::Errno;

use super::Role;
use crate::body::BodyReader;
use crate::error::Error;
use crate::replay::{DentryId, Moment, NOW, NodeId, Provenance, Replay, Selection, Time};

/// Changes to the files of one role, all selected or none.
pub struct Span {
    pub is_selected: bool,
    pub start: Time,
    pub last: Provenance,
    /// Those who made them, in order.
    pub steps: Vec<StepId>,
}

struct AtMoment<'a> {
    moment: Moment<'a>,
    dir: NodeId,
    reader: RefCell<BodyReader<'a>>,
    /// A list of refs that the log does not know, and that is younger than this, was written outside.
    known_until_ns: i64,
}

/// From the first selected change on, oldest first.
pub fn spans(replay: &Replay, dir: NodeId, role: Role, selection: &Selection) -> Vec<Span> {
    let fits = |dentry: &&DentryId| Role::of(replay[**dentry].name.as_ref()) == role;
    let mut pending: Vec<DentryId> = replay[dir].children.values().filter(fits).copied().collect();
    let (mut causes, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
    while let Some(dentry) = pending.pop() {
        let entry = &replay[dentry];
        if entry.name.as_encoded_bytes().ends_with(b".lock") || !seen.insert(dentry) {
            continue;
        }
        causes.extend(entry.rebinds.iter().map(|rebind| rebind.cause));
        for node in entry.nodes().map(|node| &replay[node]) {
            causes
                .extend(node.modifications.iter().filter(|it| it.is_of_bytes()).map(|it| it.cause));
            pending.extend(node.children.values());
        }
    }
    causes.sort_by_key(|cause| cause.time);
    let is_selected = |cause: &Provenance| selection.contains(&cause.step);
    let span = |causes: &[Provenance]| {
        let mut steps: Vec<StepId> = causes.iter().map(|cause| cause.step).collect();
        steps.dedup();
        Span {
            is_selected: is_selected(&causes[0]),
            start: causes[0].time,
            last: causes[causes.len() - 1],
            steps,
        }
    };
    let all = causes.chunk_by(|one, next| is_selected(one) == is_selected(next)).map(span);
    all.skip_while(|span| !span.is_selected).collect()
}

/// Before and after a span of these steps. With no span, both are as they are now.
pub fn read_refs(
    replay: &Replay,
    dir: NodeId,
    span: Option<(&Span, &Selection)>,
) -> Result<[Refs; 2], Unreadable> {
    let [before, after] = sides(replay, dir, span);
    Ok([Refs::read(&before)?, Refs::read(&after)?])
}

pub fn read_index(
    replay: &Replay,
    dir: NodeId,
    span: Option<(&Span, &Selection)>,
) -> Result<[GitIndex; 2], Unreadable> {
    let [before, after] = sides(replay, dir, span);
    Ok([GitIndex::read(&before)?, GitIndex::read(&after)?])
}

fn sides<'a>(
    replay: &'a Replay,
    dir: NodeId,
    span: Option<(&Span, &'a Selection)>,
) -> [AtMoment<'a>; 2] {
    let time = span.map_or(NOW, |(span, _)| span.start);
    let step = span.and_then(|(span, _)| replay.steps.get(span.steps.first()?));
    let known_until_ns = step.map_or(i64::MAX, |step| step.started_ns);
    [None, span.map(|(span, selection)| (selection, span.last.time))].map(|with| AtMoment {
        moment: Moment { replay, time, with },
        dir,
        reader: replay.reader().into(),
        known_until_ns,
    })
}

impl GitDir for AtMoment<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Unreadable> {
        let found = self.moment.find(self.dir, path).map_err(|_| Unreadable)?;
        let Some(found) = found.filter(|found| found.stat.kind().is_file()) else {
            return Ok(None);
        };
        if path == Path::new("packed-refs")
            && found.node.is_none()
            && found.stat.modified_ns > self.known_until_ns
        {
            return Err(Unreadable);
        }
        let body = found.body.map_err(|_| Unreadable)?;
        self.reader.borrow_mut().bytes(&body).map(Some).map_err(|_| Unreadable)
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, bool)>, Unreadable> {
        match self.moment.list(self.dir, dir) {
            Ok(entries) => {
                Ok(entries.into_iter().map(|(name, kind)| (name, kind.is_dir())).collect())
            }
            Err(Error::Os(Errno::NOENT | Errno::NOTDIR)) => Ok(Vec::new()),
            Err(_) => Err(Unreadable),
        }
    }
}
