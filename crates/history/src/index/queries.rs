//! What is asked of the index.

use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};
use rusqlite::{OptionalExtension, Params, Row, params};

use super::LogIndex;
use crate::StepId;
use crate::error::{Error, Result};
use crate::listing::Filter;
use crate::points::{LogPoint, START};
use crate::record::{Gap, Mark, Position, Step};
use crate::store::frames;
use crate::summary::{Class, Summary};

const COLUMNS: &str = "SELECT first, last, ended_ns, class, label, seen FROM steps";
const LISTED: &str = "(is_edit OR ifnull(class, 0) = 0) AND last >= ?1 AND (?2 IS NULL OR caller = ?2) AND (is_edit OR NOT ?3)";

pub struct IndexedStep {
    pub step: Step,
    /// Of its first record, and of its last change.
    pub first: Position,
    pub last: Position,
    /// Of its last record of any kind.
    seen: u64,
    pub ended_ns: i64,
    pub class: Option<Class>,
}

fn entry(row: &Row<'_>) -> Result<IndexedStep> {
    let classes = [Class::Listed, Class::Nothing, Class::FillsCaches, Class::HoldsPlaces];
    Ok(IndexedStep {
        first: Position(row.get(0)?),
        last: Position(row.get(1)?),
        seen: row.get(5)?,
        ended_ns: row.get(2)?,
        class: row.get::<_, Option<usize>>(3)?.and_then(|class| classes.get(class).copied()),
        step: minicbor::decode(&row.get::<_, Vec<u8>>(4)?)?,
    })
}

impl LogIndex {
    pub fn step(&self, id: StepId) -> Result<IndexedStep> {
        self.all("id = ?", [id])?.pop().ok_or(Error::NoStep(id))
    }

    /// Newest first, listed or not.
    pub fn steps(&self, ids: RangeInclusive<StepId>) -> Result<Vec<IndexedStep>> {
        self.all("id BETWEEN ? AND ?", [*ids.start(), *ids.end()])
    }

    pub fn unsummarized(&self) -> Result<Vec<IndexedStep>> {
        self.all("class IS NULL", [])
    }

    /// The latest steps of sandboxes that made or removed mount points.
    pub fn holding_places(&self) -> Result<Vec<IndexedStep>> {
        self.all(
            "class = ? AND id > (SELECT max(id) FROM steps) - 1000",
            [Class::HoldsPlaces as u8],
        )
    }

    /// Newest first, while `visit` says so. It heeds all of the filter but its paths.
    pub fn each_listed(
        &self,
        filter: &Filter<'_>,
        visit: impl FnMut(IndexedStep) -> Result<bool>,
    ) -> Result<()> {
        self.each(LISTED, params![filter.since.0, filter.caller, filter.edits_only], visit)
    }

    /// When the latest step began that is not known to be unlisted.
    pub fn latest_start(&self) -> Result<Option<i64>> {
        let mut found = None;
        self.each("class IS NULL OR class = 0", [], |entry| {
            found = Some(entry.step.started_ns);
            Ok(false)
        })?;
        Ok(found)
    }

    /// The oldest step with a record at or after a position.
    pub fn first_reaching(&self, position: Position) -> Result<StepId> {
        let mut query =
            self.db.prepare_cached("SELECT ifnull(min(id), 0) FROM steps WHERE last >= ?")?;
        Ok(query.query_row([position.0], |row| row.get(0))?)
    }

    pub fn count(&self, filter: &Filter<'_>) -> Result<usize> {
        let mut query =
            self.db.prepare_cached(&format!("SELECT count(*) FROM steps WHERE {LISTED}"))?;
        Ok(query.query_row(params![filter.since.0, filter.caller, filter.edits_only], |row| {
            row.get(0)
        })?)
    }

    /// Whether an undo that still stands has taken a step back, for the steps from `first` on.
    pub fn undone(&self, first: StepId) -> Result<impl Fn(StepId) -> bool + use<>> {
        let mut ranges: Vec<(StepId, StepId)> = Vec::new();
        let is_among = |ranges: &[(StepId, StepId)], id| {
            ranges.iter().any(|(first, last)| (*first..=*last).contains(&id))
        };
        for IndexedStep { step, .. } in self.all("is_undo AND id > ?", [first])? {
            if !is_among(&ranges, step.id) {
                ranges.extend(step.takes_back);
            }
        }
        Ok(move |id| is_among(&ranges, id))
    }

    pub fn summary(&self, id: StepId) -> Result<Summary> {
        Ok(self.blob("summary", id)?.unwrap_or_default())
    }

    /// Each holds only if its step has not gone on meanwhile.
    pub fn set_summaries(&mut self, all: &[(IndexedStep, Summary, Class)]) -> Result<()> {
        let db = self.db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        for (IndexedStep { step, seen, .. }, summary, class) in all {
            db.prepare_cached("REPLACE INTO summaries VALUES (?, NULL, ?)")?
                .execute(params![step.id, frames::encode(summary)])?;
            db.prepare_cached("UPDATE steps SET class = ? WHERE id = ? AND seen = ?")?
                .execute(params![*class as u8, step.id, seen])?;
        }
        Ok(db.commit()?)
    }

    pub fn counts<T: for<'a> Decode<'a, ()>>(&self, id: StepId) -> Result<Option<T>> {
        self.blob("counts", id)
    }

    pub fn set_counts(&self, id: StepId, counts: impl Encode<()>) -> Result<()> {
        let mut update = self.db.prepare_cached("UPDATE summaries SET counts = ? WHERE id = ?")?;
        Ok(update.execute(params![frames::encode(counts), id]).map(drop)?)
    }

    /// The latest of that name, and of that caller if one is given.
    pub fn mark(&self, name: &str, caller: Option<&str>) -> Result<Option<LogPoint>> {
        let sql = "SELECT position, time_ns FROM marks WHERE name = ?1 AND (?2 IS NULL OR caller = ?2) ORDER BY position DESC";
        let point =
            |row: &Row<'_>| Ok(LogPoint { position: Position(row.get(0)?), time_ns: row.get(1)? });
        Ok(self.db.prepare_cached(sql)?.query_row(params![name, caller], point).optional()?)
    }

    /// Up to `limit` prompts or runs before a position, newest first.
    pub fn notes(
        &self,
        (name, caller): (&str, Option<&str>),
        before: Option<Position>,
        limit: u32,
    ) -> Result<Vec<(Position, Mark)>> {
        let sql = "SELECT position, mark FROM notes WHERE name = ?1 AND (?2 IS NULL OR caller = ?2) AND position < ?3 ORDER BY position DESC LIMIT ?4";
        let mut query = self.db.prepare_cached(sql)?;
        let values = params![name, caller, before.map_or(i64::MAX as u64, |it| it.0), limit];
        let rows = query.query_map(values, |row| Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?)))?;
        let decode =
            |(position, blob): (u64, Vec<u8>)| Ok((Position(position), minicbor::decode(&blob)?));
        rows.map(|row| decode(row?)).collect()
    }

    /// Whether a step or a mark bears the name.
    pub fn has_caller(&self, caller: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM notes WHERE caller = ?1 UNION ALL SELECT 1 FROM marks WHERE caller = ?1 UNION ALL SELECT 1 FROM steps WHERE caller = ?1";
        Ok(self.db.prepare_cached(sql)?.exists([caller])?)
    }

    pub fn has_mark(&self, point: LogPoint) -> Result<bool> {
        Ok(self
            .db
            .prepare_cached("SELECT 1 FROM marks WHERE position = ? AND time_ns = ?")?
            .exists(params![point.position.0, point.time_ns])?)
    }

    /// Newest first, each name once, with its time.
    pub fn checkpoints(&self) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT name, time_ns, max(position) FROM marks WHERE name != ? GROUP BY name ORDER BY 3 DESC";
        let mut query = self.db.prepare_cached(sql)?;
        Ok(query
            .query_map([START], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// Newest first.
    pub fn gaps(&self, after: Position) -> Result<Vec<Gap>> {
        let mut query = self
            .db
            .prepare_cached("SELECT gap FROM gaps WHERE position > ? ORDER BY position DESC")?;
        let blobs = query.query_map([after.0], |row| row.get::<_, Vec<u8>>(0))?;
        blobs.map(|blob| Ok(minicbor::decode(&blob?)?)).collect()
    }

    fn blob<T: for<'a> Decode<'a, ()>>(&self, column: &str, id: StepId) -> Result<Option<T>> {
        let mut query =
            self.db.prepare_cached(&format!("SELECT {column} FROM summaries WHERE id = ?"))?;
        let blob: Option<Vec<u8>> = query.query_row([id], |row| row.get(0)).optional()?.flatten();
        Ok(blob.map(|blob| minicbor::decode(&blob)).transpose()?)
    }

    fn all(&self, condition: &str, values: impl Params) -> Result<Vec<IndexedStep>> {
        let mut all = Vec::new();
        self.each(condition, values, |entry| {
            all.push(entry);
            Ok(true)
        })?;
        Ok(all)
    }

    fn each(
        &self,
        condition: &str,
        values: impl Params,
        mut visit: impl FnMut(IndexedStep) -> Result<bool>,
    ) -> Result<()> {
        let mut query =
            self.db.prepare_cached(&format!("{COLUMNS} WHERE {condition} ORDER BY id DESC"))?;
        let mut rows = query.query(values)?;
        while let Some(row) = rows.next()? {
            if !visit(entry(row)?)? {
                break;
            }
        }
        Ok(())
    }
}
