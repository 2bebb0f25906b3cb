//! Moments by name: checkpoints, `start` and `before:N`.

use lensfs_text::lines::bom_length;

use crate::History;
use crate::error::{Error, Result};
use crate::file::now_ns;
use crate::record::{Event, Limits, Mark, NO_STEP, Position, Record};

pub const START: &str = "start";
const LONGEST_NAME: usize = 100;

/// A place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub position: Position,
    pub time_ns: i64,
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

    /// Newest first, each with its time in seconds.
    pub fn checkpoints(&self) -> Result<Vec<(String, u64)>> {
        let all = self.with_index(|index| index.checkpoints())?.into_iter();
        Ok(all.map(|(name, time_ns)| (name, time_ns as u64 / 1_000_000_000)).collect())
    }

    /// `None` if the name is not the timeline's. With a caller, `start` is when its run began.
    pub fn point(&self, name: &str, caller: Option<&str>) -> Result<Option<Point>> {
        self.with_index(|index| {
            if let Some(id) = name.strip_prefix("before:") {
                let entry = index.step(id.parse().map_err(|_| Error::BadBefore)?)?;
                return Ok(Some(Point { position: entry.first, time_ns: entry.step.started_ns }));
            }
            if name != START {
                return index.mark(name, None);
            }
            let callers = caller.map(|_| index.mark(START, caller)).transpose()?.flatten();
            match (callers, self.start.get()) {
                (Some(point), _) => Ok(Some(point)),
                (None, Some(own)) if index.has_mark(*own)? => Ok(Some(*own)),
                // Its own has been dropped or erased, and another mount's would be the wrong one.
                (None, Some(_)) => Err(Error::NoStart),
                (None, None) => index.mark(START, None)?.map(Some).ok_or(Error::NoStart),
            }
        })
    }

    pub fn require_point(&self, name: &str, caller: Option<&str>) -> Result<Point> {
        self.point(name, caller)?.ok_or_else(|| Error::NoPoint(name.into()))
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
    ) -> Result<Point> {
        let mut log = self.store.lock_log()?;
        let point = Point { position: log.prepare()?, time_ns: now_ns() };
        let mark = Mark {
            name: name.into(),
            time_ns: point.time_ns,
            caller: caller.map(Into::into),
            limits,
        };
        log.append(&[Record::new(NO_STEP, Event::Mark(mark))]).map(|()| point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_plain_word() {
        assert_eq!(checkpoint_name(b"\xEF\xBB\xBFv1.0-\xC3\xA9\r\n").unwrap(), "v1.0-é");
        for bad in ["", "start", "a b", "a/b", "before:1", "a..b", ".", "a,b", "a\nb", "a.@ls"] {
            assert!(checkpoint_name(bad.as_bytes()).is_err(), "{bad}");
        }
    }
}
