//! The caller of a process that nothing names: its session.
//!
//! Agents start each command in a session of its own, so that they can kill it whole. Such a
//! session counts as the one that started it.
//!
//! A session is taken as made for one command unless it is older than the mount, has a terminal, is
//! a child of init, or has itself started such a session.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::lineage::Lineage;
use crate::sandbox;

const INIT: u32 = 1;
const MOST_SESSIONS: usize = 4096;

/// Session ids start again at each boot, and the history does not.
static BOOT: LazyLock<String> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().chars().take(8).collect()
});

static SESSIONS: LazyLock<Mutex<SessionCallers>> = LazyLock::new(Mutex::default);

/// What was decided for each session, since a job can outlive the processes that showed it.
#[derive(Default)]
struct SessionCallers {
    by_id: FxHashMap<u32, SessionCaller>,
    uses: u64,
}

struct SessionCaller {
    /// Tells the session from a later one with its id.
    leader: Option<(u32, u64)>,
    counts_as: u32,
    last_use: u64,
}

pub fn caller_in(lineage: Option<&Lineage>) -> String {
    format!("session-{}-{}", lineage.map_or(0, counts_as), *BOOT)
}

fn counts_as(member: &Lineage) -> u32 {
    if let Some(known) = SESSIONS.lock().recall(member) {
        return known;
    }
    let Some((leader, starter)) = origin_of(member) else { return member.process.session };
    // A sandbox may make a session inside the one that was made for the command.
    let session = if sandbox::wraps(starter, leader) {
        counts_as(starter)
    } else {
        // It starts commands, so from now on it is not taken for one.
        SESSIONS.lock().decide(starter, starter.process.session);
        starter.process.session
    };
    SESSIONS.lock().decide(member, session);
    session
}

fn leader_of(member: &Lineage) -> Option<&Lineage> {
    member.upwards().find(|it| it.process.id == member.process.session)
}

/// A session's leader and the process that started it, if it may have been made for one command.
fn origin_of(member: &Lineage) -> Option<(&Lineage, &Lineage)> {
    let leader = leader_of(member).filter(|it| it.is_newer() && !it.process.has_terminal)?;
    // Init adopts the orphans of every caller.
    Some((leader, leader.parent.as_deref().filter(|parent| parent.process.id != INIT)?))
}

impl SessionCallers {
    fn recall(&mut self, member: &Lineage) -> Option<u32> {
        let decision = self.by_id.get_mut(&member.process.session)?;
        let leader = leader_of(member).map(|leader| leader.process.unique_id());
        self.uses += 1;
        decision.last_use = self.uses;
        (leader.is_none() || leader == decision.leader).then_some(decision.counts_as)
    }

    fn decide(&mut self, member: &Lineage, counts_as: u32) {
        self.uses += 1;
        if self.by_id.len() >= MOST_SESSIONS {
            let oldest = self.uses.saturating_sub(MOST_SESSIONS as u64 / 2);
            self.by_id.retain(|_, decision| decision.last_use > oldest);
        }
        let leader = leader_of(member).map(|leader| leader.process.unique_id());
        let decision = SessionCaller { leader, counts_as, last_use: self.uses };
        self.by_id.insert(member.process.session, decision);
    }
}
