//! One lensfs edit, or all that one command did.

use serde::{Deserialize, Serialize};

use super::effect::Unkept;
use crate::scan::{mask, secrets, show_line};

/// A process id and its start time, which together are never used again.
pub type ProcessId = (u32, u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: u64,
    pub started_ns: i64,
    pub ended_ns: i64,
    pub caller: String,
    /// `None` for an edit.
    pub command: Option<String>,
    /// The process that started the command.
    pub parent: Option<ProcessId>,
    /// The first and the last step that it takes back.
    pub undoes: Option<(u64, u64)>,
    /// It left out some of what it could have taken back of those.
    pub is_partial: bool,
    /// It is an edit that has no record of its own: an undo made from the timeline.
    pub is_restore: bool,
    pub unkept: Vec<Unkept>,
}

impl Step {
    /// When it began, since 1970.
    pub fn seconds(&self) -> u64 {
        self.started_ns as u64 / 1_000_000_000
    }

    /// Its command, cut to about so many bytes, or what kind of edit it is.
    pub fn summary(&self, longest: usize) -> String {
        match (&self.command, self.undoes) {
            // Masked before it is cut, since a secret that is cut short is no longer recognised.
            (Some(line), _) if line.len() > longest => {
                let line =
                    String::from_utf8_lossy(&mask(line.as_bytes(), &secrets(line.as_bytes())))
                        .into_owned();
                format!("{}…", &line[..line.floor_char_boundary(longest)])
            }
            (Some(line), _) => line.clone(),
            (None, Some(steps)) => undo_label(steps),
            (None, None) => "edit".into(),
        }
    }

    pub fn withhold_arguments(&mut self) {
        if let Some((program, _)) = self.command.as_ref().and_then(|line| line.split_once(' ')) {
            self.command = Some(format!("{program} …"));
        }
    }

    /// For a message.
    pub fn label(&self) -> String {
        format!("step {} ({}: {})", self.id, show_line(self.caller.as_bytes()), self.summary(60))
    }
}

pub fn undo_label((first, last): (u64, u64)) -> String {
    if first == last { format!("undo of {first}") } else { format!("undo of {first}-{last}") }
}

pub fn now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

/// How much a timeline keeps.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: u64,
    pub days: u64,
    pub file_bytes: u64,
    /// The share of its disk that it leaves free, in percent.
    pub free_percent: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { bytes: 2 << 30, days: 30, file_bytes: 100 << 20, free_percent: 5 }
    }
}
