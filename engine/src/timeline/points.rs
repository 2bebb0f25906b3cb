//! Moments by name: checkpoints, `start` and `before:N`.

use std::sync::Arc;

use super::Timeline;
use super::past::Past;
use super::step::now_ns;
use super::store::Point;
use crate::failure::{Result, fail};
use crate::lines::bom_length;
use crate::scan::show_line;

pub const START: &str = "start";
const LONGEST_NAME: usize = 100;

/// The name that a write to `.@checkpoint` gives.
fn checkpoint_name(data: &[u8]) -> Result<&str> {
    let name = std::str::from_utf8(data[bom_length(data)..].trim_ascii()).unwrap_or_default();
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+".contains(c);
    if name == START {
        fail!(INVAL, "`start` is when the mount began; choose another name");
    }
    if name.is_empty()
        || name.len() > LONGEST_NAME
        || !name.chars().all(is_plain)
        || name.starts_with('.')
        || name.contains("..")
    {
        fail!(
            INVAL,
            "write one name, of up to {LONGEST_NAME} letters, digits and - _ + or single dots"
        );
    }
    Ok(name)
}

impl Timeline {
    /// Marks this moment, and gives the name. A name that is in use moves.
    pub fn checkpoint<'d>(&self, data: &'d [u8], dry_run: bool) -> Result<&'d str> {
        let name = checkpoint_name(data)?;
        if !dry_run {
            self.with_store(|store| store.set_checkpoint(name, self.close_steps()?))?;
        }
        Ok(name)
    }

    /// Newest first, each with its time in seconds.
    pub fn checkpoints(&self) -> Result<Vec<(String, u64)>> {
        let all = self
            .with_store(|store| store.checkpoints())?
            .into_iter()
            .filter(|(name, _)| name != START);
        Ok(all.map(|(name, point)| (name, point.time_ns as u64 / 1_000_000_000)).collect())
    }

    /// The first step after a point.
    pub fn first_step_since(&self, point: &str) -> Result<u64> {
        match self.point(point)? {
            Some(point) => Ok(point.next_step),
            None => fail!(
                NOENT,
                "no point `{}` in the timeline; give a name from .@checkpoint, start or before:N, since a git revision marks no step",
                show_line(point.as_bytes())
            ),
        }
    }

    /// The tree as it was. `None` if the name is not the timeline's.
    pub fn at(self: &Arc<Self>, point: &str) -> Result<Option<Arc<Past>>> {
        self.point(point)?.map(|point| self.past_at(point)).transpose()
    }

    /// The id that the next step will have at the least. No step that has begun goes on past this.
    pub(super) fn close_steps(&self) -> Result<Point> {
        let counters =
            self.opened()?.folder.update(|counters| counters.closed_through = counters.last_id)?;
        Ok(Point { next_step: counters.last_id + 1, time_ns: now_ns() })
    }

    pub(super) fn past_at(self: &Arc<Self>, point: Point) -> Result<Arc<Past>> {
        let mut last = self.past.lock();
        match last.clone().filter(|past| past.point == point) {
            Some(past) => Ok(past),
            None => Ok(last.insert(Arc::new(Past::new(self.clone(), point)?)).clone()),
        }
    }

    pub(super) fn before(&self, id: u64) -> Result<Point> {
        if self.with_store(|store| store.find_step(id))?.is_none() {
            self.flush()?;
        }
        self.with_store(|store| {
            Ok(Point {
                next_step: id,
                time_ns: store.step(id)?.started_ns.max(store.end_of_steps_before(id)?),
            })
        })
    }

    fn point(&self, name: &str) -> Result<Option<Point>> {
        if let Some(id) = name.strip_prefix("before:") {
            let Ok(id) = id.parse() else {
                fail!(NOENT, "write before:N with a step's id from .@timeline")
            };
            return self.before(id).map(Some);
        }
        let (stored, dropped_through) =
            self.with_store(|store| Ok((store.checkpoint(name)?, store.dropped_through()?)))?;
        let is_erased = stored.is_none();
        match self.start.get().copied().filter(|_| name == START && !is_erased).or(stored) {
            Some(point) if point.next_step > dropped_through => Ok(Some(point)),
            None if name != START => Ok(None),
            _ => fail!(NOENT, "the timeline does not reach back to the start of a mount"),
        }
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
