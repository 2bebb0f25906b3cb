//! The tree as it was at a point: the live tree, seen through all that has happened since.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::History;
use crate::StepId;
use crate::body::Body;
use crate::error::{Error, Result};
use crate::file::{FileStat, now_ns};
use crate::points::LogPoint;
use crate::record::Loss;
use crate::replay::{FileAtMoment, Moment, NOW, ROOT, Replay, Scrutiny, Selection};

/// File times lag the clock by up to a tick.
const TICK_NS: i64 = 25_000_000;

pub struct Past {
    history: Arc<History>,
    pub point: LogPoint,
    replay: SharedReplay,
}

/// With when it was loaded.
pub(crate) type SharedReplay = Arc<Mutex<(Arc<Replay>, i64)>>;

pub struct PastFile {
    /// With the file's type.
    pub mode: u32,
    pub size: u64,
    pub modified_ns: i64,
    /// Where the same file is now, if it still is.
    pub path_now: Option<PathBuf>,
    pub body: std::result::Result<Body, Loss>,
}

impl History {
    pub fn past(self: &Arc<Self>, point: LogPoint) -> Result<Arc<Past>> {
        let mut last = self.past.lock();
        let replay = match last.clone().filter(|(known, _)| *known == point) {
            Some((_, replay)) => replay,
            None => last.insert((point, Arc::new(Mutex::new(load(self, point)?)))).1.clone(),
        };
        Ok(Arc::new(Past { history: self.clone(), point, replay }))
    }
}

fn load(history: &History, point: LogPoint) -> Result<(Arc<Replay>, i64)> {
    let time_ns = now_ns();
    Ok((
        Arc::new(Replay::load(&history.tree, &history.store, point.position, Scrutiny::Usual)?),
        time_ns,
    ))
}

fn moment(replay: &Replay) -> Moment<'_> {
    Moment { replay, time: replay.start, with: None }
}

impl Past {
    /// The paths that may differ now: of those that steps have changed, and of `live`. With a
    /// caller, only those that its steps have changed.
    pub fn touched(&self, live: &[Arc<Path>], caller: Option<&str>) -> Result<Vec<PathBuf>> {
        let replay = self.refreshed(true)?;
        let mut steps: Selection = replay.changing_steps().collect();
        if let Some(caller) = caller {
            let known = self.history.with_index(|index| {
                index.steps(steps.iter().copied().min().unwrap_or(StepId::NONE)..=StepId::MAX)
            })?;
            steps = known
                .into_iter()
                .filter(|it| it.step.caller == caller)
                .map(|it| it.step.id)
                .collect();
        }
        let (effect, mut repositories) =
            (replay.effect(&steps), crate::git::Repositories::default());
        let items = effect.segments.iter().flatten().map(|item| (item.dentry, item.last));
        let runs = effect
            .runs
            .iter()
            .flat_map(|run| replay[run.node].homes.iter().map(|(_, name)| (*name, run.last)));
        let (mut paths, mut moved) = (Vec::new(), Vec::new());
        for (dentry, cause) in items.chain(runs).filter(|(_, cause)| cause.rebuildable.is_none()) {
            if repositories.around(&replay, dentry, cause.time).is_none() {
                let [then, now] = [replay.start, NOW]
                    .map(|time| (replay[dentry].node_at(time), replay.path_at(dentry, time)));
                paths.extend(
                    [then, now]
                        .into_iter()
                        .filter(|(node, _)| node.is_some_and(|it| !replay[it].is_dir()))
                        .map(|(_, path)| path),
                );
                let dir = replay[dentry]
                    .node()
                    .filter(|node| replay[*node].is_dir() && replay[*node].born.is_none());
                moved.extend(dir.map(|dir| {
                    (replay.node_path_at(dir, NOW), replay.node_path_at(dir, replay.start))
                }));
            }
        }
        moved.retain(|(now, then)| now != then);
        moved.sort();
        for path in live {
            let origin = moved
                .iter()
                .rev()
                .find_map(|(now, then)| Some(then.join(path.strip_prefix(now).ok()?)));
            // A program outside the mount leaves no step, but it does leave a time.
            let is_newer = || matches!(FileStat::in_tree(&replay.tree, path), Ok(Some(it)) if it.changed_ns > self.point.time_ns);
            if origin.is_some() || (caller.is_none() && is_newer()) {
                paths.extend(origin.into_iter().chain([path.to_path_buf()]));
            }
        }
        Ok(paths)
    }

    pub fn file(&self, path: &Path) -> Result<PastFile> {
        let (FileAtMoment { stat, node, live_path, mut body }, replay) = self.find(path)?;
        // The log has seen it only after the point, or never.
        let is_first_sight = node.is_none_or(|node| replay[node].born.is_none());
        let changed_ns = node.and_then(|it| replay[it].first_changed_ns).unwrap_or(stat.changed_ns);
        if stat.has_bytes() && is_first_sight && changed_ns > self.point.time_ns {
            body = Err(Loss::Outside);
        }
        Ok(PastFile {
            mode: stat.mode,
            size: stat.size,
            modified_ns: stat.modified_ns,
            path_now: live_path,
            body,
        })
    }

    /// Up to `length` bytes, once `admit` has accepted the file.
    pub fn read<E: From<Error>>(
        &self,
        path: &Path,
        length: u64,
        admit: &mut dyn FnMut(&PastFile) -> std::result::Result<(), E>,
    ) -> std::result::Result<(PastFile, Vec<u8>), E> {
        let mut tries = 0;
        loop {
            let file = self.file(path)?;
            admit(&file)?;
            tries += 1;
            match self
                .history
                .read(&file.body.as_ref().map_err(|loss| Error::NotKept(*loss))?.part(0..length))
            {
                Err(error) if error.is_race() && tries < 4 => drop(self.refreshed(true)?),
                bytes => return Ok((file, bytes?)),
            }
        }
    }

    pub fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        moment(&self.find(dir)?.1).list(ROOT, dir)
    }

    /// What is known serves for as long as it leads to files that have not changed since.
    fn find(&self, path: &Path) -> Result<(FileAtMoment, Arc<Replay>)> {
        let (replay, loaded_ns) = self.replay.lock().clone();
        let is_quiet = |now: &PathBuf| matches!(FileStat::in_tree(&replay.tree, now), Ok(Some(it)) if it.changed_ns < loaded_ns - TICK_NS);
        let is_settled = |found: &FileAtMoment| {
            found.live_path.as_ref().is_none_or(is_quiet) && found.body.is_ok()
        };
        if let Ok(Some(found)) =
            moment(&replay).find(ROOT, path).map(|found| found.filter(is_settled))
        {
            return Ok((found, replay));
        }
        let replay = self.refreshed(false)?;
        Ok((moment(&replay).find(ROOT, path)?.ok_or(Errno::NOENT)?, replay))
    }

    /// A change from outside does not show in the log, so `always` is for when one is suspected.
    fn refreshed(&self, always: bool) -> Result<Arc<Replay>> {
        let mut replay = self.replay.lock();
        if always || self.history.store.end()? != replay.0.end {
            *replay = load(&self.history, self.point)?;
        }
        Ok(replay.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::ScratchHistory;

    #[test]
    fn a_history_that_has_shown_the_past_can_still_be_freed() {
        let scratch = ScratchHistory::new();
        let history = Arc::downgrade(&scratch.history);
        scratch.history.past(scratch.history.mark("a", None, None).unwrap()).unwrap();
        drop(scratch);
        assert!(history.upgrade().is_none());
    }
}
