//! `lensfs undo`, and its questions under `--patch`.

use std::collections::VecDeque;
use std::io::IsTerminal;

use anyhow::Result;
use serde_json::Value;

use super::arguments::{Display, Undo};
use super::diff::painted;
use super::print;
use super::session::{CliSession, flag, items, option, text};
use super::terminal::{BLUE, BOLD, RED, Screen};

const ANSWERS: &str = "y - undo this
n - keep this
a - undo this and the rest of the file
d - keep this and the rest of the file
s - split this into smaller hunks
q - keep the rest, and undo what has been chosen
Nothing changes before the last answer, so Ctrl-C keeps everything.";

pub fn undo(Undo { place, patch, dry_run, force, glob, caller, what }: &Undo) -> Result<()> {
    let (session, mut request) = (CliSession::open(place)?, what.join(" "));
    let options =
        session.globs(glob) + &session.caller(caller.as_deref())? + &flag("force", *force);
    if *patch {
        let offer =
            session.json(format!(".@diff,json{}{options}", option("hunks", Some(&request))))?;
        let chosen = choose(items(&offer["files"]), &Screen::new(&Display::default()))?;
        if chosen.is_empty() {
            let why = if items(&offer["files"]).is_empty() {
                "No file differs"
            } else {
                "Nothing was chosen"
            };
            return print(format!("{why}, so nothing was undone.\n").as_bytes());
        }
        request = format!("{request} hunks {}", chosen.join(" "));
    }
    let view = format!(".@undo{options}{}", flag("dry-run", *dry_run));
    let receipt = session.write(&view, (request + "\n").as_bytes())?;
    // The hunks have just been shown.
    let end = bstr::ByteSlice::find_iter(&receipt[..], "\n").map(|at| at + 1).find(|at| {
        *patch
            && ["@@ ", "--- ", "diff --git "]
                .iter()
                .any(|start| receipt[*at..].starts_with(start.as_bytes()))
    });
    print(&receipt[..end.unwrap_or(receipt.len())])
}

/// The ids of the hunks to undo.
fn choose<'a>(files: &'a [Value], screen: &Screen) -> Result<Vec<&'a str>> {
    let mut chosen = Vec::new();
    let ids = |hunk: &'a Value| items(&hunk["ids"]).iter().map(text);
    for file in files {
        let from = file["from"].as_str().map(|from| format!(" from {from}")).unwrap_or_default();
        let title = format!("{} {}{from}", text(&file["path"]), text(&file["status"]));
        print(format!("{}\n", screen.paint(BOLD, &title)).as_bytes())?;
        let (mut waiting, mut done): (VecDeque<&Value>, _) =
            (items(&file["hunks"]).iter().collect(), 0);
        while let Some(hunk) = waiting.pop_front() {
            print(painted(text(&hunk["text"]), screen).as_bytes())?;
            let what = match (text(&hunk["kind"]), text(&file["status"])) {
                ("hunk", _) => "this hunk",
                ("mode", _) => "this change of mode",
                (_, "created") => "making this file",
                (_, "removed") => "this removal",
                (_, "moved") => "this move",
                _ => "the change to this file",
            };
            let parts = items(&hunk["parts"]);
            let question = format!("({}/{}) Undo {what}", done + 1, done + 1 + waiting.len());
            match ask(&question, if parts.is_empty() { "ynqad" } else { "ynqads" }, screen)? {
                'y' => chosen.extend(ids(hunk)),
                'a' => chosen.extend([hunk].into_iter().chain(waiting.drain(..)).flat_map(ids)),
                'd' => waiting.clear(),
                'q' => return Ok(chosen),
                's' => {
                    waiting = parts.iter().chain(waiting).collect();
                    continue;
                }
                _ => {}
            }
            done += 1;
        }
    }
    Ok(chosen)
}

/// One of `letters`. The end of the input is `q`.
fn ask(question: &str, letters: &str, screen: &Screen) -> Result<char> {
    let offered: String = letters.chars().flat_map(|letter| [letter, ',']).collect();
    loop {
        print(screen.paint(BLUE, &format!("{question} [{offered}?]? ")).as_bytes())?;
        let mut line = Vec::new();
        let is_over =
            std::io::BufRead::read_until(&mut std::io::stdin().lock(), b'\n', &mut line)? == 0;
        if is_over || !std::io::stdin().is_terminal() {
            print(b"\n")?;
        }
        match line.trim_ascii().first().map(|byte| char::from(byte.to_ascii_lowercase())) {
            _ if is_over => return Ok('q'),
            Some(letter) if letters.contains(letter) => return Ok(letter),
            None => {}
            Some(_) => {
                let help =
                    ANSWERS.lines().filter(|line| letters.contains('s') || !line.starts_with('s'));
                print(
                    help.map(|line| screen.paint(RED, line) + "\n").collect::<String>().as_bytes(),
                )?
            }
        }
    }
}
