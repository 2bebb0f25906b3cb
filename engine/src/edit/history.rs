//! Past edits: one record a file, bounded in age, size and number.

use std::fs::File;
use std::path::Path;

use super::record::{Header, Record};
use crate::failure::{Failure, Result, fail};
use crate::limits::{HISTORY_AGE, HISTORY_BYTES, HISTORY_EDITS};
use crate::storage::PrivateDir;

const PREFIX: &str = "edit-";
/// The bounds are enforced once in so many edits, and after each large one.
const PRUNE_EVERY: usize = 32;
const LARGE: u64 = HISTORY_BYTES / 256;

#[derive(Clone, Copy)]
pub struct History<'a> {
    pub dir: &'a PrivateDir,
}

pub fn file_name(id: u64) -> String {
    format!("{PREFIX}{id}")
}

impl<'a> History<'a> {
    /// Newest first.
    pub fn ids(self) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        for entry in std::fs::read_dir(self.dir.path(""))? {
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

    /// Of the record, in bytes; 0 if there is none.
    pub fn size(self, id: u64) -> usize {
        std::fs::metadata(self.dir.path(file_name(id))).map_or(0, |found| found.len() as usize)
    }

    pub fn record(self, id: u64) -> Result<Record> {
        self.open(id).and_then(Record::read).map_err(|failure| failure.within(format!("edit {id}")))
    }

    /// Newest first. A record that cannot be read may be the wanted one, so it is a failure.
    fn headers(self) -> Result<impl Iterator<Item = Result<Header>> + 'a> {
        let is_pruned = |header: &Result<Header>| {
            header.as_ref().is_err_and(|failure| failure.errno == rustix::io::Errno::NOENT)
        };
        Ok(self
            .ids()?
            .into_iter()
            .map(move |id| self.header(id))
            .take_while(move |header| !is_pruned(header)))
    }

    /// The caller's latest edit, on `file` if one is given. For a caller with no edits, anyone's.
    pub fn latest(self, caller: &str, file: Option<&Path>) -> Result<Option<Header>> {
        let (mut anyones, mut has_own) = (None, false);
        for header in self.headers()? {
            let header = header?;
            has_own |= header.caller == caller;
            match file.is_none_or(|file| header.is_on(file)) {
                true if header.caller == caller => return Ok(Some(header)),
                true => anyones = anyones.or(Some(header)),
                false => {}
            }
        }
        Ok(anyones.filter(|_| !has_own))
    }

    /// Called with the edit lock held. The newest edit always stays, and with it the count.
    pub fn prune_after(self, id: u64) -> Result<()> {
        let size_and_age = |id: u64| {
            let found = std::fs::metadata(self.dir.path(file_name(id)))?;
            Ok::<_, Failure>((found.len(), found.modified()?.elapsed().unwrap_or_default()))
        };
        let ids = self.ids()?;
        let is_after_a_pause = ids.get(1).is_some_and(|&before| {
            size_and_age(before).is_ok_and(|(_, age)| age > HISTORY_AGE / 30)
        });
        if !ids.len().is_multiple_of(PRUNE_EVERY)
            && size_and_age(id)?.0 < LARGE
            && !is_after_a_pause
        {
            return Ok(());
        }
        let mut total = 0;
        for (newer, id) in ids.into_iter().enumerate() {
            let (size, age) = size_and_age(id)?;
            total += size;
            if newer > 0 && (newer >= HISTORY_EDITS || total > HISTORY_BYTES || age > HISTORY_AGE) {
                std::fs::remove_file(self.dir.path(file_name(id)))?;
            }
        }
        Ok(())
    }

    pub fn erase(self) -> Result<()> {
        Ok(self.dir.clear(|name| !name.starts_with(PREFIX))?)
    }

    fn open(self, id: u64) -> Result<File> {
        match File::open(self.dir.path(file_name(id))) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                fail!(NOENT, "it is not in .@history")
            }
            opened => Ok(opened?),
        }
    }
}
