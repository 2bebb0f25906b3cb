//! What `lensfs run` says as it ends: what was lost, always, and on a terminal what changed.

use std::io::IsTerminal;

use lensfs_history::{
    Described, History, Result, START, StepId, Totals, UndoOptions, UndoRequest, Unkept,
};
use lensfs_text::scan::{counted, show_path};

use super::arguments::WorkspaceArguments;
use super::{serve, tell};

/// `told` are the notices that the user has had already.
pub fn say(history: &History, run: &str, told: &[String], place: &WorkspaceArguments) {
    history.notices().iter().filter(|notice| !told.contains(notice)).for_each(tell);
    let is_terminal = std::io::stderr().is_terminal();
    if is_terminal || history.has_lost() {
        match lines(history, run, place, is_terminal) {
            Ok(lines) => lines.into_iter().for_each(tell),
            Err(error) => tell(format!("the timeline cannot be read: {error}")),
        }
    }
    if history.has_changed() {
        history.usage().excess_note().into_iter().for_each(tell);
    }
}

fn lines(
    history: &History,
    run: &str,
    WorkspaceArguments { dir, fork, .. }: &WorkspaceArguments,
    is_terminal: bool,
) -> Result<Vec<String>> {
    let totals = history.totals()?;
    let lost = |it: &Described| {
        let names: Vec<_> = it
            .losses()
            .map(|(path, loss)| format!("{} ({})", show_path(path), loss.reason()))
            .collect();
        (!names.is_empty() && !it.is_undone).then(|| {
            format!(
                "not kept, so step {} cannot be undone whole: {}",
                it.step.id,
                Unkept::some(names.into_iter())
            )
        })
    };
    let mut lines: Vec<String> = totals.steps.iter().filter_map(lost).collect();
    if is_terminal && !(totals.steps.is_empty() && totals.has_gaps) {
        let dir = dir.iter().map(|dir| format!(" -C {}", quoted(&show_path(dir))));
        let place: String = dir.chain(fork.iter().map(|name| format!(" --fork {name}"))).collect();
        let is_one_caller = totals.steps.iter().all(|it| it.step.caller == run);
        let own = if is_one_caller && !totals.others.is_empty() {
            format!(" --caller {}", quoted(run))
        } else {
            String::new()
        };
        let offer = undo_words(history, run, &totals, is_one_caller)
            .map(|words| format!(", or take it back with `lensfs undo{place} {words}`"));
        lines.push(match totals.steps.len() {
            0 => "nothing changed".into(),
            steps => format!(
                "{} changed in {}; see `lensfs log{place}{own}`{}",
                counted(history.count_changed(&totals.steps)?, "file"),
                counted(steps, "step"),
                offer.unwrap_or_default()
            ),
        });
    }
    Ok(lines)
}

/// How to take back this run's steps and no others, if a dry run of that succeeds. Beside other
/// runs the steps are given by id, since `since` would also take what those go on to do.
fn undo_words(
    history: &History,
    run: &str,
    totals: &Totals,
    is_one_caller: bool,
) -> Option<String> {
    let (first, last) = (totals.steps.first()?.step.id, totals.steps.last()?.step.id);
    let runs = history.runs().ok()?;
    let mut processes = runs.iter().filter_map(|it| it.process);
    let is_alone = totals.is_latest_start
        && totals.others.is_empty()
        && !processes.any(|it| it.0 != std::process::id() && serve::is_running(it));
    let only_caller = Some(run).filter(|_| is_one_caller && !is_alone && first != last);
    let is_taken_too = |(id, caller): &(StepId, String)| {
        (first..=last).contains(id) && only_caller.is_none_or(|it| it == caller)
    };
    let (request, words) = match () {
        () if is_alone => (UndoRequest::Since(START.into()), format!("since {START}")),
        () if totals.others.iter().any(is_taken_too) => return None,
        () if first == last => (UndoRequest::Steps(first, last), first.to_string()),
        () => (UndoRequest::Steps(first, last), format!("{first}-{last}")),
    };
    let options = UndoOptions { caller: run, only_caller, admits: None, force: false };
    history.plan_undo(&request, &options, false).ok()?;
    Some(only_caller.map(|name| format!("--caller {} ", quoted(name))).unwrap_or_default() + &words)
}

pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
