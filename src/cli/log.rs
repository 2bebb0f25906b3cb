//! `lensfs log`

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use lensfs_text::scan::show_path;
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::arguments::LogArguments;
use super::location::literal;
use super::print;
use super::session::{CliSession, items, option, text};
use super::terminal::{BLUE, DIM, RED, Screen, YELLOW};

const ROWS: usize = 200;
const ROWS_BEFORE_FOLLOWING: usize = 10;
/// So many of the latest steps are looked at each time, unless there are more new ones.
const WATCHED: usize = 30;
const PAUSE: Duration = Duration::from_millis(300);

pub fn log(arguments: &LogArguments) -> Result<()> {
    let LogArguments { place, path, since, caller, max_count, json, display, .. } = arguments;
    let (session, screen) = (CliSession::open(place)?, Screen::new(display));
    let mut view = timeline_of(path.as_deref(), &session)?.into_os_string();
    view.push(format!(
        ",prompts{}{}",
        option("since", since.as_ref()),
        session.caller(caller.as_deref())?
    ));
    let with = |options: String| PathBuf::from([&*view, options.as_ref()].join("".as_ref()));
    if arguments.follow {
        let read = |limit| session.json(with(format!(",json,limit={limit}")));
        let first = max_count.unwrap_or(if since.is_some() { 0 } else { ROWS_BEFORE_FOLLOWING });
        return follow(read, first, (!json).then_some(&screen));
    }
    let limit = max_count.unwrap_or(if *json || since.is_some() { 0 } else { ROWS });
    if *json {
        return print(&session.read(with(format!(",json,limit={limit}")))?);
    }
    let rows = session.read(with(format!(",limit={limit}")))?;
    screen.page(&painted(&String::from_utf8_lossy(&rows), &screen))
}

/// A path that is gone is looked for by its name.
fn timeline_of(path: Option<&Path>, session: &CliSession) -> Result<PathBuf> {
    let Some(path) = path else { return Ok(".@timeline".into()) };
    let mut whole = PathBuf::new();
    for part in session.location.here.join(path).components() {
        if part == Component::ParentDir { _ = whole.pop() } else { whole.push(part) }
    }
    let inside = whole.strip_prefix(session.root()).ok();
    let inside = inside.with_context(|| format!("{} is outside the workspace", show_path(path)))?;
    Ok(match whole.symlink_metadata() {
        Ok(found) if found.is_dir() => inside.join(".@timeline"),
        Ok(found) if found.is_file() => {
            [inside.as_os_str(), ".@timeline".as_ref()].join("".as_ref()).into()
        }
        _ => {
            let globs =
                ["", "/**"].map(|end| option("glob", Some(format!("/{}{end}", literal(inside)))));
            format!(".@timeline{}", globs.concat()).into()
        }
    })
}

/// Prints each step once it has stood still for a pause, and again if it goes on after that.
/// With no `screen`, as JSON.
fn follow(
    read: impl Fn(usize) -> Result<Value>,
    first: usize,
    screen: Option<&Screen>,
) -> Result<()> {
    let id = |step: &Value| step["id"].as_u64().unwrap_or_default();
    let effects =
        |step: &Value| text(&step["text"]).split_once('\n').unwrap_or_default().1.to_owned();
    let mut page = read(first)?;
    let oldest = items(&page["steps"]).last().filter(|_| page["more"] != 0).map_or(0, id);
    let mut seen: FxHashMap<u64, String> =
        items(&page["steps"]).iter().map(|it| (id(it), effects(it))).collect();
    let (mut shown, mut prompt) = (FxHashMap::default(), Value::Null);
    loop {
        for step in items(&page["steps"]).iter().rev().filter(|step| id(step) >= oldest) {
            let now = Some(effects(step));
            let is_still = seen.insert(id(step), effects(step)) == now;
            if !is_still || shown.insert(id(step), effects(step)) == now {
                continue;
            }
            let Some(screen) = screen else {
                print(format!("{step}\n").as_bytes())?;
                continue;
            };
            let own = if step["prompt"].is_null() {
                Value::Null
            } else {
                serde_json::json!([step["prompt"], step["caller"]])
            };
            let heading = match std::mem::replace(&mut prompt, own) == prompt {
                true => String::new(),
                false => {
                    format!("> {}\n", step["prompt"]["text"].as_str().unwrap_or("(no prompt)"))
                }
            };
            print(painted(&(heading + text(&step["text"])), screen).as_bytes())?;
        }
        if is_unread_after(PAUSE) {
            return Ok(());
        }
        let mut limit = WATCHED;
        page = loop {
            let page = read(limit)?;
            let last = items(&page["steps"]).last().map_or(0, id);
            if page["more"] == 0 || last <= oldest || shown.contains_key(&last) {
                break page;
            }
            limit *= 4;
        };
    }
}

/// Waits, and says whether the reader of the output has gone, as `head` does.
fn is_unread_after(pause: Duration) -> bool {
    let (out, pause) = (std::io::stdout(), Timespec::try_from(pause).ok());
    matches!(poll(&mut [PollFd::new(&out, PollFlags::empty())], pause.as_ref()), Ok(1..))
}

fn painted(rows: &str, screen: &Screen) -> String {
    let line = |line: &str| match (line.as_bytes(), line.split_once(' ')) {
        ([b'>', ..], _) => screen.paint(BLUE, line),
        ([b'+', ..], Some((more, _))) => screen.paint(DIM, &format!("{more} more; -n 0 shows all")),
        ([b'0'..=b'9', ..], Some((id, rest))) => {
            let (who, what) = rest.split_at(rest.find(": ").map_or(0, |at| at + 1));
            format!("{} {}{what}", screen.paint(YELLOW, id), screen.paint(DIM, who))
        }
        _ => {
            let trouble =
                ["no longer parses:", "not kept:"].iter().find_map(|words| line.find(words));
            let (plain, trouble) = line.split_at(trouble.unwrap_or(line.len()));
            plain.to_owned() + &screen.paint(RED, trouble)
        }
    };
    rows.lines().map(|row| line(row) + "\n").collect()
}
