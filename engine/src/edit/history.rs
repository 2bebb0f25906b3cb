//! Past edits: one record a file, bounded in age, size and number.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::record::{Header, Record};
use crate::failure::{Result, fail};
use crate::limits::{HISTORY_AGE, HISTORY_BYTES, HISTORY_EDITS};
use crate::storage::PrivateDir;

const PREFIX: &str = "edit-";
const PRUNE_EVERY: usize = 32;
const LARGE: usize = HISTORY_BYTES as usize / 256;

/// When this process last enforced the bounds, and its edits since. Listing the records costs more
/// than a small edit, so it is done at the first, once in many, after a large one, and daily.
#[derive(Default)]
pub struct Pruning(Mutex<Option<(SystemTime, usize)>>);

impl Pruning {
    pub fn after_edit(&self, history: History<'_>, id: u64) -> Result<()> {
        let mut last = self.0.lock();
        if let Some((time, edits)) = &mut *last {
            *edits += 1;
            let is_recent = time.elapsed().is_ok_and(|age| age < HISTORY_AGE / 30);
            if is_recent && *edits < PRUNE_EVERY && history.size(id) < LARGE {
                return Ok(());
            }
        }
        *last = Some((SystemTime::now(), 0));
        history.prune()
    }
}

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
    fn prune(self) -> Result<()> {
        let mut total = 0;
        for (newer, id) in self.ids()?.into_iter().enumerate() {
            let found = std::fs::metadata(self.dir.path(file_name(id)))?;
            let (size, age) = (found.len(), found.modified()?.elapsed().unwrap_or_default());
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
