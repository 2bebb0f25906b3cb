//! Past edits: one record a file, bounded in age, size and number.

use std::fs::File;
use std::path::Path;

use super::record::{Header, Record};
use crate::failure::{Failure, Result, fail};
use crate::limits::{HISTORY_AGE, HISTORY_BYTES, HISTORY_EDITS};
use crate::workspace::PrivateDir;

const PREFIX: &str = "edit-";
/// The bounds are enforced once in so many edits, and after each large one.
const PRUNE_EVERY: u64 = 32;
const LARGE: u64 = HISTORY_BYTES / 256;

#[derive(Clone, Copy)]
pub struct History<'a>(pub &'a PrivateDir);

pub fn file_name(id: u64) -> String {
    format!("{PREFIX}{id}")
}

impl<'a> History<'a> {
    /// Newest first.
    pub fn ids(self) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        for entry in std::fs::read_dir(self.0.path(""))? {
            ids.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|name| name.strip_prefix(PREFIX)?.parse::<u64>().ok()),
            );
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    pub fn header(self, id: u64) -> Result<Header> {
        self.open(id).and_then(Header::read).map_err(|failure| failure.within(format!("edit {id}")))
    }

    pub fn record(self, id: u64) -> Result<Record> {
        self.open(id).and_then(Record::read).map_err(|failure| failure.within(format!("edit {id}")))
    }

    /// The caller's latest edit, or with no caller anyone's, and on `file` if one is given.
    pub fn latest(self, caller: Option<&str>, file: Option<&Path>) -> Result<Option<Header>> {
        for id in self.ids()? {
            // A record that cannot be read may be the one that is wanted, so it is not passed over.
            let header = match self.header(id) {
                Err(failure) if failure.errno == rustix::io::Errno::NOENT => continue,
                header => header?,
            };
            if caller.is_none_or(|caller| caller == header.caller)
                && file.is_none_or(|file| header.is_on(file))
            {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    /// Called with the edit lock held. The newest edit always stays, and with it the count.
    pub fn prune_after(self, id: u64) -> Result<()> {
        let size_and_age = |id: u64| {
            let found = std::fs::metadata(self.0.path(file_name(id)))?;
            Ok::<_, Failure>((found.len(), found.modified()?.elapsed().unwrap_or_default()))
        };
        let is_after_a_pause = size_and_age(id - 1).is_ok_and(|(_, age)| age > HISTORY_AGE / 30);
        if !id.is_multiple_of(PRUNE_EVERY) && size_and_age(id)?.0 < LARGE && !is_after_a_pause {
            return Ok(());
        }
        let mut total = 0;
        for (newer, id) in self.ids()?.into_iter().enumerate() {
            let (size, age) = size_and_age(id)?;
            total += size;
            if newer > 0 && (newer >= HISTORY_EDITS || total > HISTORY_BYTES || age > HISTORY_AGE) {
                std::fs::remove_file(self.0.path(file_name(id)))?;
            }
        }
        Ok(())
    }

    pub fn erase(self) -> Result<()> {
        Ok(self.0.clear(|name| !name.starts_with(PREFIX))?)
    }

    fn open(self, id: u64) -> Result<File> {
        match File::open(self.0.path(file_name(id))) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                fail!(NOENT, "it is not in .@history")
            }
            opened => Ok(opened?),
        }
    }
}
