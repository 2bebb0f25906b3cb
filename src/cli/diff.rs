//! `lensfs diff`, and how a patch looks on a terminal.

use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::Result;
use lensfs_history::{StepId, UndoRequest};
use lensfs_text::scan::show;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::arguments::Diff;
use super::print;
use super::session::{CliSession, flag, items, option};
use super::terminal::{BOLD, CYAN, GREEN, RED, Screen, YELLOW};

/// The words of longer blocks are not compared, nor any once the time is up.
const LONGEST_BLOCK: usize = 20_000;
const WORD_TIME: Duration = Duration::from_secs(2);

pub fn diff(Diff { place, what, symbols, caller, glob, display }: &Diff) -> Result<()> {
    let (session, screen) = (CliSession::open(place)?, Screen::new(display));
    let usual = if session.is_in_fork() && caller.is_none() { "base" } else { "start" };
    let what = &what.clone().unwrap_or(usual.into());
    let filters = session.caller(caller.as_deref())? + &session.globs(glob);
    let steps = match UndoRequest::parse(what.as_bytes()) {
        Ok(UndoRequest::Steps(..)) if is_checkpoint(what, &session)? => None,
        Ok(UndoRequest::Steps(first, last)) => Some((first, last)),
        Err(error @ lensfs_history::Error::BackwardRange(..)) => anyhow::bail!("{error}"),
        _ => None,
    };
    let read = |view| session.read(view).map_err(|error| with_advice(error, what, &session));
    if *symbols {
        let range = steps.map_or(Ok(what.clone()), |steps| between(&session, steps))?;
        let text = read(format!(".@changes,budget=0{filters}/{range}"))?;
        return screen.page(&String::from_utf8_lossy(&text));
    }
    let is_for_people = screen.is_terminal || screen.has_colour;
    let which = option(if steps.is_some() { "id" } else { "since" }, Some(what));
    let patch = read(format!(".@diff,git{}{which}{filters}", flag("binary", !is_for_people)))?;
    if is_for_people { screen.page(&painted(&show(&patch), &screen)) } else { print(&patch) }
}

fn is_checkpoint(name: &str, session: &CliSession) -> Result<bool> {
    Ok(items(&session.json(".@checkpoint,json")?["checkpoints"])
        .iter()
        .any(|it| it["name"] == name))
}

/// For the two mistakes that are made first: a path as git takes it, and a diff before any run.
fn with_advice(error: anyhow::Error, what: &str, session: &CliSession) -> anyhow::Error {
    let is = |known: lensfs_history::Error| error.to_string().contains(&known.to_string());
    if is(lensfs_history::Error::NoStart) {
        anyhow::anyhow!("{error}; `lensfs run -- CMD` records what a command changes")
    } else if is(lensfs_history::Error::NoPoint(what.into()))
        && session.location.here.join(what).exists()
    {
        anyhow::anyhow!("{error}. For a path, give --glob")
    } else {
        error
    }
}

/// The points around some steps, as `.@changes` takes them.
fn between(session: &CliSession, (first, last): (StepId, StepId)) -> Result<String> {
    let later = session.json(format!(".@timeline,json,limit=0,since=before:{last}"))?;
    let next = items(&later["steps"])
        .iter()
        .filter_map(|step| step["id"].as_u64().map(StepId))
        .filter(|id| *id > last)
        .min();
    Ok(format!("before:{first}{}", next.map(|id| format!("..before:{id}")).unwrap_or_default()))
}

/// Colours a patch whose control characters have been made harmless.
pub fn painted(patch: &str, screen: &Screen) -> String {
    let lines: Vec<&str> = patch.split_terminator('\n').collect();
    let (mut out, mut rest, mut is_in_hunk) = (String::new(), &lines[..], false);
    let deadline = Instant::now() + WORD_TIME;
    while let [line, after @ ..] = rest {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
        if is_in_hunk && line.starts_with(['-', '+']) {
            let mut take = |sign| {
                let count = rest.iter().take_while(|line| line.starts_with([sign, '\\'])).count();
                rest.split_off(..count).unwrap_or_default()
            };
            out += &block([take('-'), take('+')], screen, deadline);
            continue;
        }
        let style = match line.as_bytes() {
            [b'@', ..] => CYAN,
            [b'#', ..] => YELLOW,
            _ if is_in_hunk => Style::new(),
            _ => BOLD,
        };
        out += &(screen.paint(style, &line.trim_end_matches('\r').replace('\x0c', "^L")) + "\n");
        rest = after;
    }
    out
}

/// Removed lines and those that take their place, with the words that differ marked.
fn block(sides: [&[&str]; 2], screen: &Screen, deadline: Instant) -> String {
    let texts = sides.map(|lines| {
        let own = lines.iter().filter(|line| !line.starts_with('\\'));
        own.map(|line| format!("{}\n", &line[1..])).collect::<String>()
    });
    // Line endings are shown only where they are part of the change.
    let [old_has_cr, new_has_cr] = texts.each_ref().map(|text| text.contains('\r'));
    let has_both = texts.iter().all(|text| !text.is_empty());
    let cr = if has_both && old_has_cr != new_has_cr { "^M" } else { "" };
    let texts = texts.map(|text| text.replace('\r', cr).replace('\x0c', "^L"));
    let words = texts.each_ref().map(|text| words(text));
    let mut marks = words.each_ref().map(|words| vec![false; words.len()]);
    if screen.has_colour
        && has_both
        && texts.iter().all(|it| it.len() <= LONGEST_BLOCK)
        && Instant::now() < deadline
    {
        for op in
            capture_diff_slices_deadline(Algorithm::Myers, &words[0], &words[1], Some(deadline))
        {
            marks[0][op.old_range()].fill(op.tag() != DiffTag::Equal);
            marks[1][op.new_range()].fill(op.tag() != DiffTag::Equal);
        }
    }
    let mut out = String::new();
    for (side, (sign, colour)) in [("-", RED), ("+", GREEN)].into_iter().enumerate() {
        let marked: Vec<(&str, bool)> =
            words[side].iter().copied().zip(marks[side].iter().copied()).collect();
        for line in marked.split_inclusive(|(word, _)| *word == "\n") {
            let line = &line[..line.len() - 1];
            let size = |line: &[(&str, bool)], mark| {
                line.iter().filter(|it| it.1 == mark).map(|it| it.0.trim().len()).sum::<usize>()
            };
            // On a line that is mostly new, marks would say nothing.
            let is_related = size(line, true) <= 3 * size(line, false);
            out += &screen.paint(colour, sign);
            for run in line.chunk_by(|one, other| !is_related || one.1 == other.1) {
                let style = if is_related && run[0].1 { colour.invert() } else { colour };
                out += &screen.paint(style, &run.iter().map(|it| it.0).collect::<String>());
            }
            out.push('\n');
        }
        out.extend(
            sides[side]
                .iter()
                .filter(|line| line.starts_with('\\'))
                .map(|line| format!("{line}\n")),
        );
    }
    out
}

/// Each name or number, and each other character.
fn words(text: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let name = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(name.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}
