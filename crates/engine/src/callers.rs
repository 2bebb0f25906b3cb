//! Each caller's last receipt and last error.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::receipt::Receipt;
use lensfs_history::{PrivateDir, Storage};
use lensfs_workspace::failure::Failure;

pub const SAVED_NAME: &str = "receipts";
const MOST_CALLERS: usize = 256;
const MOST_SAVED: usize = 40;

#[derive(Clone, Serialize, Deserialize)]
pub struct LastError {
    pub errno: i32,
    pub message: String,
}

impl From<&Failure> for LastError {
    fn from(failure: &Failure) -> LastError {
        LastError { errno: failure.errno().raw_os_error(), message: failure.to_string() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Caller {
    name: String,
    /// Whether a process that masks secrets wrote this.
    #[serde(default)]
    is_masked: bool,
    pub receipt: Option<Receipt>,
    pub error: Option<LastError>,
    /// A name that was not found, and the error that stood before that.
    #[serde(skip)]
    pub before_lookup: Option<(PathBuf, Option<LastError>)>,
}

pub struct Callers {
    /// The latest first.
    known: Mutex<VecDeque<Caller>>,
    /// For a process too short-lived to remember them.
    saved_in: Option<Arc<Storage>>,
    masks_secrets: bool,
}

impl Callers {
    pub fn new(saved_in: Option<Arc<Storage>>, masks_secrets: bool) -> Callers {
        Callers { known: Mutex::default(), saved_in, masks_secrets }
    }

    pub fn are_saved(&self) -> bool {
        self.saved_in.is_some()
    }

    pub fn update(&self, name: &str, change: impl FnOnce(&mut Caller)) {
        self.with(true, |known| {
            let own = known
                .iter()
                .position(|caller| caller.name == name)
                .and_then(|place| known.remove(place));
            let mut own = own.unwrap_or(Caller { name: name.into(), ..Caller::default() });
            own.is_masked = self.masks_secrets;
            change(&mut own);
            known.push_front(own);
            known.truncate(if self.saved_in.is_some() { MOST_SAVED } else { MOST_CALLERS });
        });
    }

    pub fn receipt(&self, name: &str) -> Option<Receipt> {
        self.with(false, |known| {
            let having = || known.iter().filter(|caller| caller.receipt.is_some());
            let caller = having().find(|caller| caller.name == name).or_else(|| having().next())?;
            let mut receipt = caller.receipt.clone()?;
            receipt.other_caller = caller.name != name;
            Some(receipt)
        })
    }

    pub fn error(&self, name: &str) -> Option<LastError> {
        self.with(false, |known| {
            known.iter().find(|caller| caller.name == name).or(known.front())?.error.clone()
        })
    }

    fn with<T>(&self, changes: bool, work: impl FnOnce(&mut VecDeque<Caller>) -> T) -> T {
        let mut known = self.known.lock();
        let state = self.saved_in.as_ref().and_then(|storage| storage.state().ok());
        let Some(file) = state.and_then(|state| locked(state).ok()) else {
            return work(&mut known);
        };
        // They were printed when they were new, so losing them costs little.
        *known = serde_json::from_reader(std::io::BufReader::new(&file)).unwrap_or_default();
        // Once it is quoted in a message, a dotenv file's value cannot be told from other text.
        known.retain(|caller| caller.is_masked || !self.masks_secrets);
        let result = work(&mut known);
        if changes && let Ok(bytes) = serde_json::to_vec(&*known) {
            let _ = std::os::unix::fs::FileExt::write_all_at(&file, &bytes, 0)
                .and_then(|()| file.set_len(bytes.len() as u64));
        }
        result
    }
}

fn locked(state: &PrivateDir) -> std::io::Result<std::fs::File> {
    let file = state.open(SAVED_NAME, std::fs::File::options().read(true).write(true))?;
    file.lock().map(|()| file)
}
