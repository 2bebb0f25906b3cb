//! Points: the moments that a name can stand for, in the timeline, in git or in a fork.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::state::State;
use lensfs_forks::BaseSource;
use lensfs_history::{Past, START};
use lensfs_revisions::{Repo, Revision};
use lensfs_text::scan::show_line;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::source::PastSource;
use lensfs_workspace::source::Workspace;

pub const BASE: &str = "base";
const GIT_PREFIX: &str = "git:";
/// Long enough for the kernel to look up the rest of a path.
const ONE_WALK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub enum Point {
    Now,
    Timeline(Arc<Past>),
    Git(Revision),
    /// What a fork and its project last had in common.
    Base(Arc<BaseSource>),
}

impl Point {
    /// The timeline's point of that name, or else the revision of the repository around `dir`.
    /// With a `caller`, `start` and `prompt` are its own. `asker` names who asks.
    pub fn named(
        (caller, asker): (Option<&str>, &dyn Fn() -> String),
        name: &[u8],
        dir: &Path,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<Point> {
        let in_git = name.strip_prefix(GIT_PREFIX.as_bytes());
        if in_git.is_none()
            && let Some(point) = state.history.point_for(&name.to_str_lossy(), caller, asker)?
        {
            return Ok(Point::Timeline(state.history.past(point)?));
        }
        if let Some(fork) = state.settings.fork.as_ref().filter(|_| name == BASE.as_bytes()) {
            return Ok(Point::Base(BaseSource::of(fork)?.into()));
        }
        let revision =
            state.git.around(dir).and_then(|repo| repo.revision(in_git.unwrap_or(name), budget));
        revision.map(Point::Git).map_err(|failure| match (failure.errno(), show_line(name)) {
            (Errno::NOENT, name) if in_git.is_none() => {
                failure.within(format!("no point `{name}` in .@checkpoint"))
            }
            (_, name) => failure.within(format!("`{name}`")),
        })
    }

    /// What changes count from unless told: `HEAD`, or with no git, `start`.
    pub fn usual(dir: &Path, state: &State, budget: &Budget<'_>) -> Result<Point> {
        let with_work_tree = |repo: Arc<Repo>| match repo.is_bare() {
            true => Err(Failure::new(Errno::NOENT, "the repository has no work tree here")),
            false => Ok(repo),
        };
        match state.git.around(dir).and_then(with_work_tree) {
            Ok(repo) => repo.head(budget).map(Point::Git),
            Err(no_git) if no_git.errno() == Errno::NOENT => {
                let start =
                    Point::named((None, &String::new), START.as_bytes(), dir, state, budget);
                start.map_err(|failure| {
                    Failure::new(failure.errno(), format!("{no_git}, and {failure}"))
                })
            }
            Err(failure) => Err(failure),
        }
    }

    /// The files as they were.
    pub fn workspace(&self, state: &State) -> Workspace {
        match self {
            Point::Now => state.workspace.clone(),
            Point::Timeline(past) => {
                state.workspace.at(Arc::new(PastSource(past.clone(), state.tree.policy().clone())))
            }
            Point::Git(revision) => state.workspace.at(Arc::new(revision.clone())),
            Point::Base(base) => state.workspace.at(base.clone()),
        }
    }

    /// The same, but a revision's are as git stores them, with no line endings converted.
    pub fn stored(&self, state: &State) -> Workspace {
        match self {
            Point::Git(revision) => Point::Git(revision.stored()).workspace(state),
            _ => self.workspace(state),
        }
    }

    pub fn revision(&self) -> Option<&Revision> {
        match self {
            Point::Git(revision) => Some(revision),
            _ => None,
        }
    }
}

/// The revision that a lookup has just led into, so that git is not asked again at each name below.
/// A read always asks, and so does the lookup that starts the next walk.
#[derive(Default)]
pub struct LastPoint(Mutex<Option<(PathBuf, Instant, Revision)>>);

impl LastPoint {
    pub fn note(&self, path: &Path, point: &Point) {
        if let Point::Git(revision) = point {
            *self.0.lock() = Some((path.into(), Instant::now(), revision.clone()));
        } else if !matches!(point, Point::Now) {
            // A new checkpoint may have taken the revision's name.
            *self.0.lock() = None;
        }
    }

    pub fn above(&self, path: &Path) -> Option<Point> {
        let last = self.0.lock();
        let (top, since, revision) = last.as_ref()?;
        (path != top && path.starts_with(top) && since.elapsed() < ONE_WALK)
            .then(|| Point::Git(revision.clone()))
    }
}
