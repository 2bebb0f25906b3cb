//! The id of a step.

use std::fmt::{self, Display};
use std::num::ParseIntError;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Serialize};

/// The number that `.@timeline` shows for a step. A step that begins later has a greater one.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Encode,
    Decode,
    Serialize,
    Deserialize,
)]
#[cbor(transparent)]
pub struct StepId(#[n(0)] pub u64);

impl StepId {
    /// The step of a record that belongs to none, and of a change made outside. It is before all.
    pub(crate) const NONE: StepId = StepId(0);
    /// For a range with no end.
    pub const MAX: StepId = StepId(u64::MAX);

    pub(crate) fn next(self) -> StepId {
        StepId(self.0.saturating_add(1))
    }
}

impl Display for StepId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl FromStr for StepId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<StepId, ParseIntError> {
        text.parse().map(StepId)
    }
}

/// SQLite's integers are signed. No step's id comes near their limit, but a request's may.
impl ToSql for StepId {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        i64::try_from(self.0).unwrap_or(i64::MAX).to_sql(assign)
    }
}

impl FromSql for StepId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<StepId> {
        u64::column_result(value).map(StepId)
    }
}
