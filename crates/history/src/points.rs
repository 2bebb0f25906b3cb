//! Moments by name: checkpoints, `start`, `prompt` and `before:N`.

use crate::StepId;
use lensfs_text::lines::bom_length;
use lensfs_text::scan::{mask, secrets, show_line};

use crate::History;
use crate::error::{Error, Result};
use crate::file::now_ns;
use crate::index::LogIndex;
use crate::record::{Event, Limits, Mark, Note, Position, ProcessId, Record};

pub const START: &str = "start";
pub const PROMPT: &str = "prompt";
const RUN: &str = "run";
const LONGEST_NAME: usize = 100;
/// So much is kept of a prompt, or of a run's command.
const NOTE_BYTES: usize = 100;
const MOST_RUNS: u32 = 10_000;

/// A place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogPoint {
    pub position: Position,
    pub time_ns: i64,
}

/// A prompt that an agent was given, or the start of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Noted {
    pub point: LogPoint,
    pub caller: String,
    /// The first words of the prompt, or of the command.
    pub text: String,
    /// A run's.
    pub process: Option<ProcessId>,
}

impl Noted {
    /// The file name of a run's program.
    pub fn program(&self) -> &str {
        self.text.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
    }
}

fn noted((position, mark): (Position, Mark)) -> Option<Noted> {
    let (Note { text, process }, point) =
        (mark.note?, LogPoint { position, time_ns: mark.time_ns });
    Some(Noted { point, caller: mark.caller?, text, process })
}

fn latest(index: &LogIndex, name: &str, caller: Option<&str>) -> Result<Option<LogPoint>> {
    Ok(index.notes((name, caller), None, 1)?.pop().and_then(noted).map(|it| it.point))
}

/// On one line. Secrets are masked before the cut, which would make them hard to recognise.
fn first_words(text: &[u8]) -> String {
    let masked = mask(text, &secrets(text));
    let words = masked.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let line = show_line(&words.take(NOTE_BYTES).collect::<Vec<_>>().join(&b' '));
    if line.len() <= NOTE_BYTES {
        return line;
    }
    let head = &line[..line.floor_char_boundary(NOTE_BYTES)];
    format!("{}…", head.rsplit_once(' ').map_or(head, |(words, _)| words))
}

/// The name that a write to `.@checkpoint` gives.
fn checkpoint_name(data: &[u8]) -> Result<&str> {
    let name = std::str::from_utf8(data[bom_length(data)..].trim_ascii()).unwrap_or_default();
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c));
    let has_odd_dots = name.starts_with('.') || name.contains("..");
    match name {
        START => Err(Error::ReservedName),
        _ if is_plain && !has_odd_dots && (1..=LONGEST_NAME).contains(&name.len()) => Ok(name),
        _ => Err(Error::BadCheckpointName),
    }
}

impl History {
    /// Marks this moment, and gives the name. A name that is in use moves.
    pub fn checkpoint<'d>(&self, data: &'d [u8], caller: &str, dry_run: bool) -> Result<&'d str> {
        let name = checkpoint_name(data)?;
        if !dry_run {
            self.mark(name, Some(caller), None)?;
        }
        Ok(name)
    }

    /// Marks that a caller has been given a prompt.
    pub fn note_prompt(&self, caller: &str, text: &[u8]) -> Result<()> {
        let note = Note { text: first_words(text), process: None };
        self.mark_with(PROMPT, Some(caller), None, Some(note)).map(drop)
    }

    /// Marks that a `lensfs run` has begun.
    pub fn note_run(&self, caller: &str, process: ProcessId, command: &[u8]) -> Result<()> {
        let note = Note { text: first_words(command), process: Some(process) };
        self.mark_with(RUN, Some(caller), None, Some(note)).map(drop)
    }

    /// Newest first, ended or not.
    pub fn runs(&self) -> Result<Vec<Noted>> {
        let all = self.with_index(|index| index.notes((RUN, None), None, MOST_RUNS))?;
        Ok(all.into_iter().filter_map(noted).collect())
    }

    pub fn latest_prompt(&self, caller: &str) -> Result<Option<Noted>> {
        let mut found = self.with_index(|index| index.notes((PROMPT, Some(caller)), None, 1))?;
        Ok(found.pop().and_then(noted))
    }

    /// For each step, the latest prompt that its caller had been given in that run.
    pub fn prompts_of(&self, steps: &[StepId]) -> Result<Vec<Option<Noted>>> {
        self.with_index(|index| {
            let prompt = |id: &StepId| {
                let entry = index.step(*id)?;
                let [prompt, run] = [PROMPT, RUN].map(|name| {
                    let found = index.notes((name, Some(&entry.step.caller)), Some(entry.first), 1);
                    found.map(|mut found| found.pop())
                });
                let start = run?.map(|(position, _)| position);
                Ok(prompt?.filter(|(position, _)| Some(*position) > start).and_then(noted))
            };
            steps.iter().map(prompt).collect()
        })
    }

    pub fn has_caller(&self, name: &str) -> Result<bool> {
        self.with_index(|index| index.has_caller(name))
    }

    /// Newest first, each with its time in seconds.
    pub fn checkpoints(&self) -> Result<Vec<(String, u64)>> {
        let all = self.with_index(|index| index.checkpoints())?.into_iter();
        Ok(all.map(|(name, time_ns)| (name, time_ns as u64 / 1_000_000_000)).collect())
    }

    /// `None` if the name is not the timeline's. With a caller, `start` and `prompt` are its own.
    pub fn point(&self, name: &str, caller: Option<&str>) -> Result<Option<LogPoint>> {
        self.point_for(name, caller, &String::new)
    }

    /// The same, for the caller that `asker` names. To a run or an agent, `prompt` is its own.
    pub fn point_for(
        &self,
        name: &str,
        caller: Option<&str>,
        asker: &dyn Fn() -> String,
    ) -> Result<Option<LogPoint>> {
        self.with_index(|index| {
            if let Some(id) = name.strip_prefix("before:") {
                let entry = index.step(id.parse().map_err(|_| Error::BadBefore)?)?;
                return Ok(Some(LogPoint {
                    position: entry.first,
                    time_ns: entry.step.started_ns,
                }));
            }
            if name != START {
                let checkpoint = index.mark(name, None)?;
                if checkpoint.is_some() || name != PROMPT {
                    return Ok(checkpoint);
                }
                let whose = caller.map_or_else(asker, String::from);
                return match latest(index, PROMPT, Some(&whose))? {
                    None if caller.is_none() && latest(index, RUN, Some(&whose))?.is_none() => {
                        latest(index, PROMPT, None)?
                    }
                    own => own,
                }
                .map(Some)
                .ok_or(Error::NoPrompt);
            }
            let callers = match caller {
                Some(_) => [index.mark(START, caller)?, latest(index, RUN, caller)?],
                None => [None; 2],
            };
            let callers = callers.into_iter().flatten().max_by_key(|point| point.position);
            match (callers, self.start.get()) {
                (Some(point), _) => Ok(Some(point)),
                (None, Some(own)) if index.has_mark(*own)? => Ok(Some(*own)),
                // Its own has been dropped or erased, and another mount's would be the wrong one.
                (None, Some(_)) => Err(Error::NoStart),
                (None, None) => index.mark(START, None)?.map(Some).ok_or(Error::NoStart),
            }
        })
    }

    pub fn require_point(
        &self,
        name: &str,
        caller: Option<&str>,
        asker: &dyn Fn() -> String,
    ) -> Result<LogPoint> {
        self.point_for(name, caller, asker)?.ok_or_else(|| Error::NoPoint(name.into()))
    }

    /// Every change that is yet to be made will lie after this.
    pub fn now(&self) -> Position {
        let log = self.store.lock_existing_log().ok().flatten();
        log.map_or(Position(0), |mut log| {
            log.begin_epoch();
            log.end()
        })
    }

    pub(crate) fn mark(
        &self,
        name: &str,
        caller: Option<&str>,
        limits: Option<Limits>,
    ) -> Result<LogPoint> {
        self.mark_with(name, caller, limits, None)
    }

    fn mark_with(
        &self,
        name: &str,
        caller: Option<&str>,
        limits: Option<Limits>,
        note: Option<Note>,
    ) -> Result<LogPoint> {
        let mut log = self.store.lock_log()?;
        let point = LogPoint { position: log.prepare()?, time_ns: now_ns() };
        let mark = Mark {
            name: name.into(),
            time_ns: point.time_ns,
            caller: caller.map(Into::into),
            limits,
            note,
        };
        log.append(&[Record::new(StepId::NONE, Event::Mark(mark))]).map(|()| point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_kept_as_one_short_harmless_line() {
        assert_eq!(first_words(b" fix\r\n the\t\x07bell "), "fix the \\u{7}bell");
        assert_eq!(first_words("wörd ".repeat(99).as_bytes()), ["wörd"; 16].join(" ") + "…");
        assert_eq!(first_words("語".repeat(99).as_bytes()), "語".repeat(33) + "…");
    }

    #[test]
    fn a_name_is_one_plain_word() {
        assert_eq!(checkpoint_name(b"\xEF\xBB\xBFv1.0-\xC3\xA9\r\n").unwrap(), "v1.0-é");
        for bad in ["", "start", "a b", "a/b", "before:1", "a..b", ".", "a,b", "a\nb", "a.@ls"] {
            assert!(checkpoint_name(bad.as_bytes()).is_err(), "{bad}");
        }
    }
}
