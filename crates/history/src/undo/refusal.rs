//! Why an undo is refused, and what to do instead.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::StepId;
use lensfs_text::scan::show_path;

use crate::record::{Loss, Step};

const MOST_NAMES: usize = 8;

/// A later change that the undo would destroy or contradict.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub path: PathBuf,
    pub obstacle: Obstacle,
    /// The step in the way, if one is known that still stands.
    pub by: Option<Step>,
    /// That step and the undone ones are mixed, so only all from this one on can go.
    pub mixed_since: Option<StepId>,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    Line(usize),
    Rewritten,
    Attribute(&'static str),
    Removed,
    Moved,
    Taken,
    /// Its directories have been moved into each other.
    Tangled,
    Ref(String),
    Staged(String),
    /// An object that git would need.
    Pruned(String),
}

/// An undo needs bytes that were not kept.
#[derive(Clone, Debug)]
pub struct Unkept {
    pub lost: Vec<(PathBuf, Loss)>,
    /// What could be restored without them.
    pub rest: Vec<PathBuf>,
}

impl Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: ", show_path(&self.path))?;
        match &self.obstacle {
            Obstacle::Line(line) => write!(out, "line {line} has changed again since"),
            Obstacle::Rewritten => out.write_str("it has changed again since"),
            Obstacle::Attribute(what) => write!(out, "its {what} has changed again since"),
            Obstacle::Removed => out.write_str("it has been removed since"),
            Obstacle::Moved => out.write_str("it has been moved again since"),
            Obstacle::Taken => out.write_str("something else has been put there since"),
            Obstacle::Tangled => {
                return out.write_str(
                    "later steps have moved its directories into each other; undo those first",
                );
            }
            Obstacle::Ref(name) => write!(out, "{name} has moved since"),
            Obstacle::Staged(path) => {
                write!(out, "what is staged of {path} has changed again since")
            }
            Obstacle::Pruned(id) => {
                write!(out, "git has dropped the object {id} since")?;
                return match &self.by {
                    Some(step) => write!(out, ", by {}; undo that first", step.label()),
                    None => {
                        out.write_str(", outside the mount; ,glob=!.git restores the files alone")
                    }
                };
            }
        }?;
        match (&self.by, self.mixed_since) {
            (Some(step), None) => write!(out, ", by {}; undo that first, or give ,force", step.label()),
            (Some(step), Some(first)) => {
                write!(out, ", by {}, which ran at the same time; write `since before:{first}` to undo both, or give ,force", step.label())
            }
            (None, _) => out.write_str(", by no step that stands, so perhaps outside the mount; ,force puts the old bytes back"),
        }
    }
}

impl Unkept {
    /// The first few of some names.
    pub fn some(names: impl ExactSizeIterator<Item = String>) -> String {
        let more = names.len().saturating_sub(MOST_NAMES);
        let shown = names.take(MOST_NAMES).collect::<Vec<_>>().join(", ");
        if more > 0 { format!("{shown} and {more} more") } else { shown }
    }
}

impl Display for Unkept {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named =
            self.lost.iter().map(|(path, loss)| format!("{} ({})", show_path(path), loss.reason()));
        write!(out, "not kept, so it cannot be brought back: {}", Unkept::some(named))
    }
}
