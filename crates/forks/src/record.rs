//! A fork's record of its merges and updates, and the format of its small files.

use std::fs::File;
use std::io::Write;

use lensfs_history::{Filter, Position, StoredPath};
use lensfs_workspace::failure::{Result, fail};
use minicbor::{Decode, Encode};

use crate::store::Fork;

const SIGNATURE: &str = "lensfs-fork ";
const VERSION: u32 = 1;
const RECORD_NAME: &str = "record";

#[derive(Clone, Encode, Decode)]
pub(crate) struct Record {
    #[n(0)]
    pub created_ns: i64,
    /// It is only for a check, and goes when that has ended.
    #[n(1)]
    pub is_scratch: bool,
    /// The merges and updates so far. Each has made a new base.
    #[n(2)]
    pub landings: Vec<Landing>,
}

/// It is written before its transaction, and counts only while that step stands.
#[derive(Clone, Encode, Decode)]
pub(crate) struct Landing {
    /// It names the base, and marks the step.
    #[n(0)]
    pub token: u64,
    #[n(1)]
    pub is_update: bool,
    /// Where the log ended before the step. `None` if there was nothing to change.
    #[n(2)]
    pub position: Option<Position>,
    /// The step's id and when it ended, once that is known.
    #[n(3)]
    pub landed: Option<(u64, i64)>,
    /// An update's conflicts that have no markers: path, symbol and reason.
    #[n(4)]
    pub unsettled: Vec<(StoredPath, Option<String>, crate::merge::Reason)>,
}

impl Record {
    /// It names the base that counts now.
    pub fn base_token(&self) -> u64 {
        self.landings.last().map_or(0, |it| it.token)
    }
}

impl Fork {
    /// The record, cut off at the first landing that never landed or has been undone. With an older
    /// base a merge only does more work, so that is also taken where the timeline no longer tells.
    pub(crate) fn standing_record(&self) -> Result<Record> {
        let mut record = self.record()?;
        let last_with_step = record.landings.iter().rposition(|it| it.position.is_some());
        for (index, landing) in record.landings.iter_mut().enumerate() {
            let Some(since) = landing.position else { continue };
            let history = self.history_of(landing.is_update);
            let ids = match landing.landed {
                Some((id, _)) => vec![id],
                None => history
                    .rows(&Filter { since, ..Filter::default() }, usize::MAX, false)?
                    .0
                    .concat(),
            };
            let steps = history.describe(&ids).unwrap_or_default();
            let stands = match steps.iter().find(|it| it.step.process == Some((0, landing.token))) {
                Some(found) => {
                    landing.landed.get_or_insert((found.step.id, found.step.started_ns));
                    !found.is_undone
                }
                // It stood when a later one landed.
                None => landing.landed.is_some() && Some(index) != last_with_step,
            };
            if !stands {
                record.landings.truncate(index);
                break;
            }
        }
        Ok(record)
    }

    pub(crate) fn record(&self) -> Result<Record> {
        self.load(RECORD_NAME)
    }

    pub(crate) fn set_record(&self, record: &Record) -> Result<()> {
        self.save(RECORD_NAME, record)
    }

    pub(crate) fn load<T: for<'a> Decode<'a, ()>>(&self, name: &str) -> Result<T> {
        let bytes = std::fs::read(self.path(name))?;
        let split = || {
            let (line, rest) = bstr::ByteSlice::split_once_str(&bytes[..], "\n")?;
            let version: u32 = str::from_utf8(line).ok()?.strip_prefix(SIGNATURE)?.parse().ok()?;
            let (payload, checksum) = rest.split_last_chunk()?;
            Some((version, payload, xxhash_rust::xxh3::xxh3_64(payload).to_le_bytes() == *checksum))
        };
        match split() {
            Some((version, ..)) if version > VERSION => {
                fail!(
                    NOTSUP,
                    "fork {} has format {version}, from a later lensfs; use that one",
                    self.name
                )
            }
            Some((_, payload, true)) if let Ok(value) = minicbor::decode(payload) => Ok(value),
            _ => fail!(
                BADMSG,
                "the {name} of fork {} is damaged; its files are still in {}",
                self.name,
                self.tree.path().display()
            ),
        }
    }

    /// Replaces a file of the fork's, whole and durably.
    pub(crate) fn save(&self, name: &str, value: impl Encode<()>) -> Result<()> {
        let payload = minicbor::to_vec(value).unwrap_or_default();
        let checksum = xxhash_rust::xxh3::xxh3_64(&payload).to_le_bytes();
        let mut file = File::create(self.path("unfinished"))?;
        file.write_all(
            &[format!("{SIGNATURE}{VERSION}\n").as_bytes(), &payload, &checksum].concat(),
        )?;
        file.sync_all()?;
        std::fs::rename(self.path("unfinished"), self.path(name))?;
        Ok(self.dir.sync_all()?)
    }
}
