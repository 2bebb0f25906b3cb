//! Which steps a write to `.@undo` means.

use crate::failure::{Result, fail};
use crate::lines::bom_length;
use crate::timeline::Timeline;
use crate::timeline::step::Step;
use crate::timeline::store::Store;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UndoRequest {
    /// The caller's last edit.
    Last,
    /// The caller's latest step that is not an undo and not yet undone.
    Back,
    /// The same, of any caller.
    Latest,
    Steps(u64, u64),
    Since(String),
}

impl UndoRequest {
    pub fn parse(data: &[u8]) -> Result<UndoRequest> {
        let text = String::from_utf8_lossy(&data[bom_length(data)..]);
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(UndoRequest::Steps(first.parse().ok()?, last.parse().ok()?))
        };
        let request = match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            ["last"] => Some(UndoRequest::Last),
            ["back"] => Some(UndoRequest::Back),
            ["latest"] => Some(UndoRequest::Latest),
            ["since", point] => Some(UndoRequest::Since(point.into())),
            [word] => range(word),
            _ => None,
        };
        match request {
            Some(UndoRequest::Steps(first, last)) if first > last => {
                fail!(INVAL, "the range {first}-{last} ends before it starts")
            }
            Some(request) => Ok(request),
            None => {
                fail!(INVAL, "write `back`, `last`, `since POINT`, or an id or A-B from .@timeline")
            }
        }
    }

    /// Whether no more of a request can be on its way.
    pub fn is_whole(data: &[u8]) -> bool {
        data.ends_with(b"\n") && !data.trim_ascii().is_empty()
            || UndoRequest::parse(data)
                .is_ok_and(|request| !matches!(request, UndoRequest::Since(_)))
    }
}

impl Timeline {
    /// The first and last step, and warnings. `Last` is the history's to answer.
    pub fn select(&self, request: &UndoRequest, caller: &str) -> Result<((u64, u64), Vec<String>)> {
        self.flush()?;
        match request {
            UndoRequest::Steps(first, last) => self.with_store(|store| {
                store.step(*first).and(store.step(*last)).map(|_| ((*first, *last), Vec::new()))
            }),
            UndoRequest::Since(point) => {
                let first = self.first_step_since(point)?;
                self.with_store(|store| match store.count_visible(first..=u64::MAX)? {
                    0 => fail!(NOENT, "nothing has changed since {point}"),
                    _ => Ok(((first, store.last_step()?), Vec::new())),
                })
            }
            UndoRequest::Latest => self.with_store(|store| step_back(store, None)),
            UndoRequest::Back | UndoRequest::Last => {
                self.with_store(|store| step_back(store, Some(caller)))
            }
        }
    }

    /// The caller's commands after an edit that still stand, newest first.
    pub fn commands_after(&self, edit: u64, caller: &str) -> Result<Vec<u64>> {
        if self.opened()?.folder.counters().last_id <= edit {
            return Ok(Vec::new());
        }
        self.flush()?;
        self.with_store(|store| {
            let mut ids = Vec::new();
            store.each_visible(edit + 1, |brief| {
                let step = store.step(brief.id)?;
                if step.command.is_some()
                    && step.caller == caller
                    && !only_rebuilds(store, &step)?
                    && !only_holds_places(store, &step)?
                    && !store.is_undone(step.id)?
                {
                    ids.push(step.id);
                }
                Ok(ids.len() < 10)
            })?;
            Ok(ids)
        })
    }
}

fn step_back(store: &Store, caller: Option<&str>) -> Result<((u64, u64), Vec<String>)> {
    let (mut found, mut anothers, mut passed) = (None, None, Vec::new());
    store.each_visible(0, |brief| {
        let step = store.step(brief.id)?;
        if caller.is_some_and(|caller| caller != step.caller) {
            anothers.get_or_insert(step.id);
        } else if step.undoes.is_some()
            || store.is_undone(step.id)?
            || only_holds_places(store, &step)?
        {
        } else if only_rebuilds(store, &step)? {
            passed.push(step.id.to_string());
        } else {
            found = Some(step.id);
        }
        Ok(found.is_none())
    })?;
    let warning = (!passed.is_empty()).then(|| {
        format!(
            "passed_over: step {} only wrote to directories that can be made again",
            passed[..passed.len().min(5)].join(", ")
        )
    });
    match (found, anothers) {
        (Some(id), _) => Ok(((id, id), warning.into_iter().collect())),
        (None, Some(id)) => fail!(
            NOENT,
            "this caller has no step left to undo. Step {id} is another's; write its id to undo it"
        ),
        (None, None) => fail!(NOENT, "there is no step left to undo"),
    }
}

/// Codex's sandbox makes these empty directories before each command, to mount on, and then
/// removes them. `back` would never get past those steps.
fn only_holds_places(store: &Store, step: &Step) -> Result<bool> {
    const PLACES: [&str; 4] = [".agents", ".aws", ".codex", ".git"];
    let is_sandbox = |line: &String| line.starts_with("bwrap ") || line.contains("codex");
    if !step.command.as_ref().is_some_and(is_sandbox) {
        return Ok(false);
    }
    let items = store.items(step.id)?;
    Ok(!items.is_empty()
        && items.iter().all(|item| {
            PLACES.iter().any(|name| item.path().ends_with(name))
                && item.before.iter().chain(&item.after).all(|state| state.kind().is_dir())
        }))
}

/// As a build or a test run does. There is nothing of it to take back.
fn only_rebuilds(store: &Store, step: &Step) -> Result<bool> {
    if step.unkept.is_empty() || step.unkept.iter().any(|mark| mark.is_needed()) {
        return Ok(false);
    }
    let effect = crate::timeline::effect::Effect::new(store.items(step.id)?);
    let makes_one = |item: &crate::timeline::effect::Item| {
        item.before.is_none()
            && step
                .unkept
                .iter()
                .any(|mark| mark.dir.starts_with(item.path()) || item.path().starts_with(&mark.dir))
    };
    Ok(effect.items().all(|item| effect.is_nothing(item) || makes_one(item)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_read_whatever_their_line_endings() {
        let parse = |text: &str| UndoRequest::parse(text.as_bytes()).ok();
        assert_eq!(parse("\u{feff}back\r\n"), Some(UndoRequest::Back));
        assert_eq!(parse(" 3-12"), Some(UndoRequest::Steps(3, 12)));
        assert_eq!(parse("since  before:4\n"), Some(UndoRequest::Since("before:4".into())));
        assert_eq!(["since", "5-3", "1 2", "-1", "back\nback"].map(parse), [const { None }; 5]);
        assert_eq!(
            ["ba", "3-", "since a", "7", "x\n"].map(|text| UndoRequest::is_whole(text.as_bytes())),
            [false, false, false, true, true]
        );
    }
}
