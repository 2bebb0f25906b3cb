//! `lensfs status`

use anyhow::Result;
use lensfs_forks::ListedFork;
use lensfs_history::Unkept;
use lensfs_text::scan::counted;
use serde_json::Value;

use super::arguments::{Display, Secrets, WorkspaceArguments};
use super::session::{CliSession, RUNS, items, text};
use super::terminal::{BLUE, BOLD, RED, Screen, YELLOW};
use super::{fork, print, project};

pub fn status(place: &WorkspaceArguments, json: bool, display: &Display) -> Result<()> {
    let (status, forks) = gather(place)?;
    let screen = Screen::new(display);
    print(if json { format!("{status}\n") } else { described(&status, &forks, &screen) }.as_bytes())
}

fn gather(place: &WorkspaceArguments) -> Result<(Value, Vec<ListedFork>)> {
    let mut status = CliSession::open(place)?.json(RUNS)?;
    status.as_object_mut().map(|keys| keys.shift_remove("started"));
    let root = place.locate()?.root;
    let own = place.fork.clone().or_else(|| project::fork_around(&root));
    let mut runs = runs_in(&status, own.as_deref());
    // From inside a fork or a guarded mount, the others cannot be seen.
    let project = project::reach(&root).ok().filter(|_| own.is_none());
    let forks = project.map(|tree| project::forks_of(tree).all()).transpose()?.unwrap_or_default();
    for fork in &forks {
        if fork.is_in_use()? {
            let secrets = Secrets { on: place.secrets.on };
            let place = WorkspaceArguments {
                dir: Some(root.clone()),
                fork: Some(fork.name.clone()),
                secrets,
                ..WorkspaceArguments::default()
            };
            runs.extend(runs_in(&CliSession::open(&place)?.json(RUNS)?, Some(&fork.name)));
        }
    }
    let listed = fork::listed(&forks)?;
    (status["runs"], status["forks"]) =
        (runs.into(), listed.iter().map(ListedFork::json).collect());
    // Whether it records is a mount's to say, and each run may have its own.
    status["timeline"].as_object_mut().map(|keys| keys.shift_remove("state"));
    Ok((status, listed))
}

fn runs_in(status: &Value, fork: Option<&str>) -> Vec<Value> {
    let mut runs = items(&status["runs"]).to_vec();
    runs.iter_mut().for_each(|run| run["fork"] = fork.into());
    runs
}

fn described(status: &Value, forks: &[ListedFork], screen: &Screen) -> String {
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let mut lines = vec![screen.paint(BOLD, text(&status["source"]))];
    if items(&status["runs"]).is_empty() {
        lines.push("Nothing is running here under `lensfs run`.".into());
    }
    for run in items(&status["runs"]) {
        let fork =
            run["fork"].as_str().map(|name| format!(", in the fork {name}")).unwrap_or_default();
        let caller = screen.paint(YELLOW, text(&run["caller"]));
        lines.push(format!("{caller} (pid {}{fork}): {}", run["pid"], text(&run["command"])));
        lines.extend(
            run["prompt"]["text"].as_str().map(|it| screen.paint(BLUE, &format!(" > {it}"))),
        );
        let files = Unkept::some(items(&run["files"]).iter().map(|file| text(file).into()));
        lines.push(match number(&run["steps"]) as usize {
            0 => " no steps yet".into(),
            steps if files.is_empty() => format!(" {}", counted(steps, "step")),
            steps => format!(" {}, on {files}", counted(steps, "step")),
        });
    }
    lines.extend(forks.iter().map(|fork| format!("Fork {}", fork.text().trim_end())));
    let timeline = &status["timeline"];
    if timeline["steps"].is_number() {
        let [bytes, limit] =
            ["bytes", "limit_bytes"].map(|key| indicatif::HumanBytes(number(&timeline[key])));
        let [steps, days] = [("steps", "step"), ("limit_days", "day")]
            .map(|(key, noun)| counted(number(&timeline[key]) as usize, noun));
        lines.push(format!("The timeline holds {steps} in {bytes}. It keeps {limit} and {days}."));
    }
    let notes =
        items(&status["notices"]).iter().chain([&timeline["note"]]).filter_map(Value::as_str);
    lines.extend(notes.map(|note| screen.paint(RED, note)));
    lines.join("\n") + "\n"
}
