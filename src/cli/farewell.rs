//! What `lensfs run` says as it ends: what was lost, always, and on a terminal what changed.

use std::io::IsTerminal;

use lensfs_history::{Described, History, Result, Totals, UndoOptions, UndoRequest, Unkept};
use lensfs_text::scan::{counted, show_path};

use super::arguments::WorkspaceArguments;
use super::tell;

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
        let own = if totals.others_have_steps {
            format!(" --caller {}", quoted(run))
        } else {
            String::new()
        };
        let offer = undo_words(history, run, &totals)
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

/// How to take back this run's steps and no others, if a dry run of that succeeds.
fn undo_words(history: &History, run: &str, totals: &Totals) -> Option<String> {
    let first = totals.steps.first()?.step.id;
    let is_one_caller = totals.steps.iter().all(|it| it.step.caller == run);
    let (only_caller, point) = match totals.others_have_steps {
        false if totals.is_latest_start => (None, "start".into()),
        false => (None, format!("before:{first}")),
        true if is_one_caller => (Some(run), "start".into()),
        true => return None,
    };
    let options = UndoOptions { caller: run, only_caller, admits: None, force: false };
    history.plan_undo(&UndoRequest::Since(point.clone()), &options, false).ok()?;
    Some(
        only_caller.map(|name| format!("--caller {} ", quoted(name))).unwrap_or_default()
            + "since "
            + &point,
    )
}

pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
