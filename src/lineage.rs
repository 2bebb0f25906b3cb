//! A process with its ancestors.
//!
//! The first write of every process asks for this, and most processes share all their ancestors
//! with the one before. So the chain above a parent that has not changed is used again.

use std::ffi::OsString;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use lensfs_mount::Process;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::caller::CALLER_VARIABLE;

/// After this, an ancestor's own parent is looked at again.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_GENERATIONS: usize = 128;
const MOST_KNOWN: usize = 1024;

static KNOWN: LazyLock<Mutex<FxHashMap<u32, Arc<Lineage>>>> = LazyLock::new(Mutex::default);
static OWN: LazyLock<Option<Process>> = LazyLock::new(|| Process::of_thread(std::process::id()));

pub struct Lineage {
    pub process: Process,
    pub parent: Option<Arc<Lineage>>,
    /// How many ancestors follow.
    generations: usize,
    seen: Instant,
    arguments: OnceLock<Vec<OsString>>,
    program: Arc<Executable>,
}

/// What holds until the next `exec`. Each is read when it is first wanted.
#[derive(Default)]
struct Executable {
    executable: OnceLock<Option<String>>,
    caller: OnceLock<Option<String>>,
}

impl Lineage {
    pub fn of_thread(thread: u32) -> Option<Arc<Lineage>> {
        Some(Lineage::new(Process::of_thread(thread)?, MOST_GENERATIONS))
    }

    /// `room` is how many ancestors it may have.
    fn new(process: Process, room: usize) -> Arc<Lineage> {
        let known = KNOWN.lock().get(&process.id).cloned();
        let known = known.filter(|known| known.process.unique_id() == process.unique_id());
        let known = known.filter(|known| known.process.shares_image_with(&process));
        if let Some(known) = &known
            && known.process == process
            && known.generations <= room
            && known.seen.elapsed() < TRUSTED_FOR
        {
            return known.clone();
        }
        let parent =
            room.checked_sub(1).and_then(|room| Some(Lineage::new(process.parent()?, room)));
        let lineage = Arc::new(Lineage {
            process,
            generations: parent.as_ref().map_or(0, |parent| parent.generations + 1),
            parent,
            seen: Instant::now(),
            arguments: OnceLock::new(),
            program: known.map(|known| known.program.clone()).unwrap_or_default(),
        });
        let mut all = KNOWN.lock();
        if all.len() >= MOST_KNOWN {
            all.clear();
        }
        all.insert(lineage.process.id, lineage.clone());
        lineage
    }

    /// This process, then its ancestors from the nearest.
    pub fn upwards(&self) -> impl Iterator<Item = &Lineage> {
        std::iter::successors(Some(self), |lineage| lineage.parent.as_deref())
    }

    pub fn arguments(&self) -> &[OsString] {
        self.arguments.get_or_init(|| self.process.arguments())
    }

    /// The file name of what it runs, if that can be seen.
    pub fn executable(&self) -> Option<&str> {
        self.program.executable.get_or_init(|| self.process.executable()).as_deref()
    }

    /// The `LENSFS_CALLER` that it was started with.
    pub fn named_caller(&self) -> Option<&str> {
        let read = || {
            let name = self.process.variable(CALLER_VARIABLE).filter(|name| !name.is_empty())?;
            Some(String::from_utf8_lossy(&name).into())
        };
        self.program.caller.get_or_init(read).as_deref()
    }

    pub fn is_own_process(&self) -> bool {
        OWN.as_ref().is_some_and(|own| own.unique_id() == self.process.unique_id())
    }

    /// Whether it was started after our own process.
    pub fn is_newer(&self) -> bool {
        OWN.as_ref().is_some_and(|own| self.process.is_newer_than(own))
    }
}
