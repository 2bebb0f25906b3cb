//! `F.@blame/NAME` and `F.@blame/A-B`: runs of lines by the commit that last changed them.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::past::commits::{self, CommittedFile};
use super::viewed_file::ViewedFile;
use super::{Context, Output, View};
use lensfs_revisions::{Commit, Id};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::redact::Redactor;

pub struct BlameView;

pub struct Blamed {
    /// Lines from 0. Those with no commit are not committed yet.
    runs: Vec<(Range<usize>, Option<Id>)>,
    /// In the order of their first runs.
    commits: Vec<Commit>,
    redactor: Redactor,
}

impl View for BlameView {
    const SPEC: Spec = Spec {
        name: "blame",
        subject: Subject::File,
        argument: Some("NAME"),
        cost: Cost::Files,
        writable: false,
        help: "the commit of each line; also A-B",
    };

    type Found = Blamed;

    fn parse(_: &mut Options) -> BlameView {
        BlameView
    }

    fn find(&self, context: &Context<'_>) -> Result<Blamed> {
        let (file, (head, path)) = (ViewedFile::peek(context)?, commits::revision_of(context)?);
        let (lines, repo) = (commits::lines_named(&file, context)?.0, head.repo.clone());
        let mut ids: Vec<Option<Id>> = vec![None; lines.len()];
        for revision in commits::with_merged(head, context) {
            let Some(committed) = CommittedFile::find(revision?, &path, context)? else { continue };
            let old_lines = committed.old_lines(&file, &lines, context)?.into_iter();
            let open: Vec<(&mut Option<Id>, usize)> = ids
                .iter_mut()
                .zip(old_lines)
                .filter_map(|(id, old)| id.is_none().then_some((id, old?)))
                .collect();
            let Some((first, last)) = open.first().zip(open.last()).map(|(a, b)| (a.1, b.1)) else {
                continue;
            };
            let blamed =
                committed.revision.blame(&committed.path, first..last + 1, context.budget)?;
            open.into_iter().for_each(|(id, old)| *id = blamed[old - first]);
        }
        let (mut runs, mut start) = (Vec::new(), lines.start);
        for run in ids.chunk_by(|one, next| one == next) {
            runs.push((start..start + run.len(), run[0]));
            start += run.len();
        }
        let mut seen = FxHashSet::default();
        let ids: Vec<Id> =
            runs.iter().filter_map(|run| run.1).filter(|id| seen.insert(*id)).collect();
        Ok(Blamed {
            runs,
            commits: repo.commits(&ids, context.budget)?,
            redactor: context.state.redactor,
        })
    }

    fn text(&self, found: &Blamed) -> Result<Output> {
        let mut commits: FxHashMap<Id, (&Commit, bool)> =
            found.commits.iter().map(|commit| (commit.id, (commit, false))).collect();
        let row = |(lines, id): &(Range<usize>, Option<Id>)| {
            let whose = match id.and_then(|id| commits.get_mut(&id)) {
                None => "uncommitted".into(),
                Some((commit, is_told)) => match std::mem::replace(is_told, true) {
                    true => commit.short_id.clone(),
                    false => commits::row(commit, found.redactor),
                },
            };
            match lines.len() {
                1 => format!("{} {whose}\n", lines.end),
                _ => format!("{}-{} {whose}\n", lines.start + 1, lines.end),
            }
        };
        Ok(found.runs.iter().map(row).collect::<String>().into())
    }

    fn json(&self, found: &Blamed) -> Value {
        let run = |(lines, id): &(Range<usize>, Option<Id>)| json!({ "start": lines.start + 1, "end": lines.end, "id": id.map(|id| id.to_string()) });
        json!({
            "runs": found.runs.iter().map(run).collect::<Value>(),
            "commits": found.commits.iter().map(|it| commits::json(it, found.redactor)).collect::<Value>(),
        })
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        commits::symbol_names(context)
    }
}
