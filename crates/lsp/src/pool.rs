//! The running servers: one for each language and root, a bounded number, and none for long idle.

use std::path::PathBuf;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::connection::{CHECK_EVERY, Connection, ServerPatience};
use super::session::Session;
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::failure::Result;

/// How many stopped servers `.@status` still lists.
const MOST_STOPPED: usize = 16;
const TIME_TO_END: Duration = Duration::from_secs(1);

/// The preferred server's name, and the root.
pub type ServerKey = (String, PathBuf);

pub struct ServerPool {
    /// The least recently used first.
    slots: Mutex<Vec<Slot>>,
    freed: Condvar,
    most: usize,
    idle: Duration,
    reaper: Once,
}

struct Slot {
    key: ServerKey,
    /// `None` while it is lent, or stopped.
    session: Option<Session>,
    is_lent: bool,
    used: Instant,
    /// The last server that was started here, with its name.
    latest: Option<(String, Arc<Connection>)>,
    why_stopped: Option<&'static str>,
}

/// One view's sole use of a server, or its right to start one.
pub struct ServerLease<'a> {
    pool: &'a ServerPool,
    key: ServerKey,
    pub session: Option<Session>,
}

#[derive(Serialize)]
pub struct ServerStatus {
    pub name: String,
    pub root: Option<String>,
    /// `ready`, `busy`, `silent`, `stopped`, `failed`, `unused` or `missing`.
    pub state: &'static str,
    /// Of its process group.
    pub pid: Option<u32>,
    pub note: Option<String>,
}

impl Slot {
    fn stop(&mut self, why: &'static str) {
        if self.session.take().is_some_and(|session| session.connection.inbox().ended.is_none()) {
            self.why_stopped = Some(why);
        }
    }

    fn takes_room(&self) -> bool {
        self.is_lent
            || self.session.as_ref().is_some_and(|it| it.connection.inbox().ended.is_none())
    }
}

impl ServerPool {
    pub fn new(most: usize, idle: Duration) -> Arc<ServerPool> {
        Arc::new(ServerPool {
            slots: Mutex::default(),
            freed: Condvar::new(),
            most,
            idle,
            reaper: Once::new(),
        })
    }

    pub fn lease(
        self: &Arc<Self>,
        key: &ServerKey,
        patience: ServerPatience<'_>,
    ) -> Result<ServerLease<'_>> {
        self.reaper.call_once(|| {
            let pool = Arc::downgrade(self);
            // With no thread, servers still end with the process, and their number is still bounded.
            let _ = std::thread::Builder::new().name("lsp".into()).spawn(move || stop_idle(&pool));
        });
        let mut slots = self.slots.lock();
        loop {
            patience.check()?;
            let own = slots.iter().find(|slot| slot.key == *key);
            let (is_lent, is_running) =
                (own.is_some_and(|slot| slot.is_lent), own.is_some_and(Slot::takes_room));
            if !is_lent
                && (is_running || slots.iter().filter(|slot| slot.takes_room()).count() < self.most)
            {
                break;
            }
            match slots.iter_mut().find(|slot| !is_lent && !slot.is_lent && slot.takes_room()) {
                Some(oldest) => oldest.stop("to make room"),
                None => drop(self.freed.wait_for(&mut slots, CHECK_EVERY)),
            }
        }
        let old = slots.iter().position(|slot| slot.key == *key).map(|place| slots.remove(place));
        let (session, latest) = old.map_or((None, None), |slot| (slot.session, slot.latest));
        if slots.len() >= self.most + MOST_STOPPED
            && let Some(place) = slots.iter().position(|slot| !slot.takes_room())
        {
            slots.remove(place);
        }
        let used = Instant::now();
        slots.push(Slot {
            key: key.clone(),
            session: None,
            is_lent: true,
            used,
            latest,
            why_stopped: None,
        });
        Ok(ServerLease { pool: self, key: key.clone(), session })
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        let status = |slot: &Slot| {
            let (name, connection) = slot.latest.as_ref()?;
            let inbox = connection.inbox();
            let (state, note) = match (slot.why_stopped, &inbox.ended) {
                (Some(why), _) => ("stopped", Some(why)),
                (_, Some(why)) => ("failed", Some(&**why)),
                _ if inbox.silent_since.is_some() => ("silent", None),
                _ if slot.is_lent || !inbox.tasks.is_empty() => ("busy", None),
                _ => ("ready", inbox.complaint.as_deref()),
            };
            let pid = (!matches!(state, "stopped" | "failed")).then_some(connection.pid);
            let note = note.map(|note| show_line(lensfs_syntax::shorten(note, 300).as_bytes()));
            Some(ServerStatus {
                name: name.clone(),
                root: Some(show_path(&slot.key.1)),
                state,
                pid,
                note,
            })
        };
        let mut all: Vec<_> = self.slots.lock().iter().filter_map(status).collect();
        all.sort_by(|one, other| (&one.name, &one.root).cmp(&(&other.name, &other.root)));
        all
    }

    /// Ends every server, and gives them a moment to be gone.
    pub fn stop_all(&self) {
        let latest = |slot: &Slot| Some(slot.latest.as_ref()?.1.clone());
        let all: Vec<Arc<Connection>> = self.slots.lock().iter().filter_map(latest).collect();
        all.iter().for_each(|connection| connection.stop());
        let until = Instant::now() + TIME_TO_END;
        all.iter().for_each(|connection| connection.wait_until_reaped(until));
    }

    fn with_slot(&self, key: &ServerKey, change: impl FnOnce(&mut Slot)) {
        self.slots.lock().iter_mut().find(|slot| slot.key == *key).map(change);
    }
}

fn stop_idle(pool: &Weak<ServerPool>) {
    while let Some(pool) = pool.upgrade() {
        let mut next = pool.idle;
        for slot in pool.slots.lock().iter_mut().filter(|slot| slot.session.is_some()) {
            match pool.idle.checked_sub(slot.used.elapsed()) {
                Some(left) => next = next.min(left),
                None => slot.stop("idle"),
            }
        }
        drop(pool);
        std::thread::sleep(next);
    }
}

impl ServerLease<'_> {
    pub fn install(&mut self, session: Session) -> &mut Session {
        let latest = (session.profile.name.clone(), session.connection.clone());
        self.pool.with_slot(&self.key, |slot| slot.latest = Some(latest));
        self.session.insert(session)
    }
}

impl Drop for ServerLease<'_> {
    fn drop(&mut self) {
        // After a panic there is no telling what the server has been sent.
        let session = self.session.take().filter(|_| !std::thread::panicking());
        self.pool.with_slot(&self.key, |slot| {
            (slot.session, slot.is_lent, slot.used) = (session, false, Instant::now())
        });
        self.pool.freed.notify_all();
    }
}
