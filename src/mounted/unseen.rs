//! Telling apart the commands of writers outside our pid namespace, whose requests all say pid 0.
//!
//! Two signs are left: a pause, and the lock owner that comes with each `close`, which differs from
//! one process to the next. A wrong guess joins two steps or splits one, and loses nothing.

use std::time::{Duration, Instant};

use lensfs_mount::Sign;

const PAUSE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Unseen {
    /// Counts the commands.
    number: u64,
    /// The lock owner of the current command, as far as is known.
    owner: Option<u64>,
    /// The lock owner of the latest `close`.
    closer: Option<u64>,
    /// The open file that the latest change came through.
    handle: Option<u64>,
    /// The current command has made a file and not closed it, so it cannot be over.
    is_writing: bool,
    /// When the current command was last heard from.
    active: Option<Instant>,
}

impl Unseen {
    pub fn note(&mut self, sign: Sign, now: Instant) {
        let Sign::Closed { owner, was_writable } = sign else {
            self.is_writing = true;
            return;
        };
        self.closer = Some(owner);
        // Who closes a written file has made the latest changes. A reader may be the next command.
        if self.is_active(now) && (was_writable || self.owner == self.closer) {
            (self.owner, self.active) = (self.closer, Some(now));
        }
        self.is_writing &= !was_writable;
    }

    /// The number of the command that makes a change now.
    pub fn command(&mut self, handle: Option<u64>, now: Instant) -> u64 {
        let is_same_file = handle.is_some() && handle == self.handle;
        let is_same_process = self.is_writing || self.closer == self.owner;
        if !(is_same_file || (is_same_process && self.is_active(now))) {
            self.number += 1;
            (self.owner, self.is_writing) = (self.closer, false);
        }
        (self.closer, self.handle, self.active) = (self.owner, handle, Some(now));
        self.number
    }

    fn is_active(&self, now: Instant) -> bool {
        self.active.is_some_and(|active| now.saturating_duration_since(active) < PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command of each change. `-` is a change by name, `h` one through an open file, and `.` a
    /// pause. `r1` and `w1` are owner 1 closing a file that it has read or written, and `c` says that
    /// the change before made a file.
    fn commands(events: &str) -> String {
        let (mut unseen, mut now, mut numbers) = (Unseen::default(), Instant::now(), String::new());
        for event in events.split(' ') {
            match event.as_bytes() {
                [how, owner] => unseen
                    .note(Sign::Closed { owner: (*owner).into(), was_writable: *how == b'w' }, now),
                b"c" => unseen.note(Sign::Created, now),
                b"." => now += PAUSE,
                _ => numbers += &unseen.command((event == "h").then_some(7), now).to_string(),
            }
        }
        numbers
    }

    #[test]
    fn a_pause_or_another_process_begins_a_command() {
        for (events, expected) in [
            ("- - . -", "112"),
            ("- r1 - r1 -", "122"),
            ("- h w1 r1 - r2 -", "1112"),
            ("r1 - r2 r1 -", "11"),
            ("h . h r2 h -", "1111"),
            ("- c r1 h w1 - r2 -", "1112"),
            ("r1 - . r1 -", "12"),
        ] {
            assert_eq!(commands(events), expected, "{events}");
        }
    }
}
