//! `lensfs status`

use anyhow::Result;
use lensfs_history::Unkept;
use lensfs_text::scan::counted;
use serde_json::Value;

use super::arguments::{Display, Place};
use super::print;
use super::session::{RUNS, Session, items, text};
use super::terminal::{BLUE, BOLD, RED, Screen, YELLOW};

pub fn status(place: &Place, json: bool, display: &Display) -> Result<()> {
    let status = gather(place)?;
    let screen = Screen::new(display);
    print(if json { format!("{status}\n") } else { described(&status, &screen) }.as_bytes())
}

fn gather(place: &Place) -> Result<Value> {
    let mut status = Session::open(place)?.json(RUNS)?;
    for run in status["runs"].as_array_mut().into_iter().flatten() {
        run["fork"] = Value::Null;
    }
    // Whether it records is a mount's to say, and each run may have its own.
    status["timeline"].as_object_mut().map(|keys| keys.shift_remove("state"));
    Ok(status)
}

fn described(status: &Value, screen: &Screen) -> String {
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
