//! The parts of an undo that can be chosen one by one.
//!
//! A part's id is a hash of what it does, so a choice still holds after other lines have changed,
//! and is refused if its own have.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use lensfs_edit::Change;
use lensfs_edit::patch::hunk;
use lensfs_history::{Body, Choice, FileRow, StepFileChange, UndoPlan};
use lensfs_text::line_diff::Run;
use lensfs_text::lines;
use lensfs_text::scan::{Encoding, show, show_path};
use lensfs_workspace::document::hash;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::limits::PARSE_BYTES;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::review::loaded;
use crate::state::State;

const CONTEXT: usize = 3;

/// One of a plan's changes, the way round that the steps made it.
pub struct HunkedFile {
    /// Among the plan's changes.
    place: usize,
    row: FileRow,
    /// `None` unless it is text that can be shown.
    change: Option<Change>,
    /// The old mode and the present one.
    modes: Option<(u32, u32)>,
    /// One for each run and then one for the mode, or just one if it can only be undone whole.
    ids: Vec<String>,
    is_whole: bool,
}

/// A request, and the ids that follow the word `hunks` in it.
pub fn split_request(data: &[u8]) -> (&[u8], Option<FxHashSet<String>>) {
    let is_ids = |(_, ids): &(_, &[u8])| ids.fields().next().is_some();
    match data.rsplit_once_str(" hunks ").filter(is_ids) {
        Some((request, ids)) => {
            (request, Some(ids.fields().map(|id| id.to_str_lossy().into()).collect()))
        }
        None => (data, None),
    }
}

pub fn files(plan: &UndoPlan, state: &State) -> Vec<HunkedFile> {
    let is_separable = plan.separable();
    let moved: FxHashSet<_> = plan
        .transaction
        .actions
        .iter()
        .filter(|it| !it.arrives().is_empty())
        .filter_map(|it| it.leaves())
        .collect();
    let file = |(place, change): (usize, &StepFileChange)| {
        let is_moved = change.before.as_ref().is_some_and(|now| moved.contains(&*now.path));
        HunkedFile::new(place, change.clone().reversed(), is_moved, state)
    };
    plan.changes.iter().enumerate().filter(|(_, change)| is_separable(change)).map(file).collect()
}

pub fn choices(
    plan: &UndoPlan,
    ids: &FxHashSet<String>,
    state: &State,
) -> Result<BTreeMap<usize, Choice>> {
    let files = files(plan, state);
    let known: FxHashSet<&String> = files.iter().flat_map(|file| &file.ids).collect();
    if !ids.iter().all(|id| known.contains(id)) {
        fail!(
            STALE,
            "a chosen hunk has changed since it was shown, so nothing was undone; choose again"
        );
    }
    Ok(files.iter().filter_map(|file| Some((file.place, file.choice(ids)?))).collect())
}

impl HunkedFile {
    fn new(place: usize, made: StepFileChange, is_moved: bool, state: &State) -> HunkedFile {
        let is_small = !made.is_dir() && made.bytes() <= 2 * PARSE_BYTES as u64;
        let change = is_small
            .then(|| loaded(&state.history, &made, &state.workspace.documents).ok())
            .flatten();
        let sides = || change.iter().flat_map(|it| it.before.iter().chain(&it.after));
        let is_text = change.is_some() && sides().all(|it| it.document.encoding == Encoding::Plain);
        let both = made.before.as_ref().zip(made.after.as_ref());
        let modes = both.map(|(old, new)| (old.mode, new.mode)).filter(|(old, new)| old != new);
        let is_plain =
            both.is_some() && !is_moved && made.sides().all(|side| side.kind().is_file());
        let mut row = FileRow::of(&made);
        if !is_moved && row.from.take().is_some() {
            row.status = lensfs_history::FileStatus::Changed;
        }
        let id = |what: &[u8]| {
            format!(
                "{:016x}",
                hash(&[row.path.as_os_str().as_encoded_bytes(), b"\0", what].concat()) as u64
            )
        };
        let parts = change.as_ref().filter(|it| is_plain && is_text && !it.runs().is_empty());
        let ids = match parts {
            Some(change) => {
                let mode = modes.map(|modes| format!("{modes:?}").into_bytes());
                run_keys(change).into_iter().chain(mode).map(|key| id(&key)).collect()
            }
            None => {
                let sizes: Vec<_> = made
                    .sides()
                    .map(|it| (&it.path, it.mode, it.body.as_ref().ok().map(Body::size)))
                    .collect();
                let hashes: Vec<_> = sides().map(|it| it.document.hash).collect();
                vec![id(format!("{sizes:?} {hashes:?}").as_bytes())]
            }
        };
        HunkedFile {
            place,
            is_whole: parts.is_none(),
            row,
            modes,
            ids,
            change: change.filter(|_| is_text),
        }
    }

    fn choice(&self, chosen: &FxHashSet<String>) -> Option<Choice> {
        let is_chosen: Vec<bool> = self.ids.iter().map(|id| chosen.contains(id)).collect();
        if !is_chosen.contains(&false) || !is_chosen.contains(&true) {
            return is_chosen[0].then_some(Choice::Whole);
        }
        let change = self.change.as_ref()?;
        let ((old, now), [old_lines, new_lines]) = (change.both()?, split(change, None));
        let (mut kept, mut at) = (Vec::new(), 0);
        for ((removed, added), _) in change.runs().iter().zip(&is_chosen).filter(|(_, it)| **it) {
            kept.extend(new_lines[at..added.start].iter().chain(&old_lines[removed.clone()]));
            at = added.end;
        }
        kept.extend(&new_lines[at..]);
        let mode =
            if is_chosen.get(change.runs().len()) == Some(&true) { old } else { now }.metadata.mode;
        Some(Choice::Part(Body::of(bstr::concat::<&[u8], _>(kept)), mode))
    }

    /// Its hunks, each with the parts that it can be split into.
    pub fn json(&self, mask_secrets: bool) -> Value {
        let runs = self.change.as_ref().map_or(&[][..], Change::runs);
        let [old, new] =
            self.change.as_ref().map(|it| split(it, Some(mask_secrets))).unwrap_or_default();
        let text = |runs: &[Run], context| {
            let mut text = Vec::new();
            hunk(&mut text, runs, (&old, &new), context);
            show(&text)
        };
        let groups = runs.chunk_by(|(one, _), (next, _)| next.start - one.end <= 2 * CONTEXT);
        let mode = self.modes.map(|(old, new)| format!("old mode {old:o}\nnew mode {new:o}\n"));
        let mut hunks = Vec::new();
        if self.is_whole {
            let text: String =
                mode.into_iter().chain(groups.map(|runs| text(runs, CONTEXT))).collect();
            hunks.push(json!({ "kind": "file", "ids": self.ids, "text": text, "parts": [] }));
        } else {
            hunks.extend(mode.map(|text| json!({ "kind": "mode", "ids": [self.ids.last()], "text": text, "parts": [] })));
            let mut rest = &self.ids[..];
            for group in groups {
                let ids = rest.split_off(..group.len()).unwrap_or_default();
                let gaps = group.windows(2).map(|pair| pair[1].0.start - pair[0].0.end);
                let context = gaps.fold(CONTEXT, usize::min);
                let part = |(run, id)| json!({ "kind": "hunk", "ids": [id], "text": text(std::slice::from_ref(run), context), "parts": [] });
                let parts: Value =
                    group.iter().zip(ids).filter(|_| group.len() > 1).map(part).collect();
                hunks.push(json!({ "kind": "hunk", "ids": ids, "text": text(group, CONTEXT), "parts": parts }));
            }
        }
        json!({
            "path": show_path(&self.row.path) + if self.row.is_dir { "/" } else { "" },
            "status": self.row.status.word(),
            "from": self.row.from.as_deref().map(show_path),
            "hunks": hunks,
        })
    }
}

/// The lines of both sides: exact, or as they are shown with or without masks.
fn split(change: &Change, masks: Option<bool>) -> [Vec<&[u8]>; 2] {
    [&change.before, &change.after].map(|side| {
        let text =
            side.as_ref().map(|it| masks.map_or(it.bytes(), |masks| it.document.shown(masks)));
        lines::split(text.unwrap_or_default()).collect()
    })
}

/// What tells each run from the others: its lines and, among its likes, its place.
fn run_keys(change: &Change) -> Vec<Vec<u8>> {
    let [old, new] = split(change, None);
    let own = |(removed, added): &Run| {
        let [removed, added] =
            [&old[removed.clone()], &new[added.clone()]].map(|it| hash(&it.concat()));
        (removed, added)
    };
    let mut likes: FxHashMap<_, usize> = FxHashMap::default();
    let numbered: Vec<_> = (change.runs().iter().map(own))
        .map(|key| (key, *likes.entry(key).and_modify(|count| *count += 1).or_default()))
        .collect();
    numbered.iter().map(|(key, nth)| format!("{key:?} {nth} of {}", likes[key]).into()).collect()
}
