//! Which files are used often and lately. A *sweep*, such as grep or a build opening many files,
//! does not count as use.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

const HALF_LIFE: Duration = Duration::from_secs(60 * 60);
/// Opens with at most this pause between them form one burst.
const BURST_GAP: Duration = Duration::from_millis(500);
/// A thread that opens more files in one burst is sweeping.
const FILES_PER_THREAD: usize = 3;
/// A burst with more files, besides those threads', is a sweep by many processes.
const FILES_PER_BURST: usize = 8;
const MOST_THREADS: usize = 256;
const MOST_FILES: usize = 4096;

#[derive(Default)]
pub struct Frecency(Mutex<FrecencyState>);

#[derive(Default)]
struct FrecencyState {
    scores: FxHashMap<PathBuf, (f64, Instant)>,
    /// What each thread has opened in this burst; `None` once it is sweeping.
    burst: FxHashMap<u32, Option<Vec<PathBuf>>>,
    last_open: Option<Instant>,
}

impl Frecency {
    /// A view or an edit of the file.
    pub fn note_use(&self, path: &Path) {
        self.0.lock().count(path.into(), Instant::now());
    }

    /// A plain open, which may turn out to be part of a sweep.
    pub fn note_open(&self, path: &Path, thread: u32) {
        self.0.lock().open(path, thread, Instant::now());
    }

    pub fn scores(&self) -> FxHashMap<PathBuf, f64> {
        self.0.lock().scores(Instant::now())
    }
}

fn decayed((score, then): (f64, Instant), now: Instant) -> f64 {
    score * 0.5f64.powf(now.duration_since(then).div_duration_f64(HALF_LIFE))
}

impl FrecencyState {
    fn open(&mut self, path: &Path, thread: u32, now: Instant) {
        if let Some(last) =
            self.last_open.replace(now).filter(|last| now.duration_since(*last) > BURST_GAP)
        {
            self.burst_uses().into_iter().for_each(|path| self.count(path, last));
            self.burst.clear();
        }
        if self.burst.len() > MOST_THREADS {
            return;
        }
        let opened = self.burst.entry(thread).or_insert_with(|| Some(Vec::new()));
        match opened {
            Some(paths) if paths.iter().any(|known| known == path) => {}
            Some(paths) if paths.len() < FILES_PER_THREAD => paths.push(path.into()),
            _ => *opened = None,
        }
    }

    fn burst_uses(&self) -> Vec<PathBuf> {
        let opened: Vec<PathBuf> = self.burst.values().flatten().flatten().cloned().collect();
        if opened.iter().collect::<FxHashSet<_>>().len() > FILES_PER_BURST {
            Vec::new()
        } else {
            opened
        }
    }

    fn count(&mut self, path: PathBuf, now: Instant) {
        let score = self.scores.get(&path).map_or(0.0, |known| decayed(*known, now));
        self.scores.insert(path, (score + 1.0, now));
        if self.scores.len() > MOST_FILES {
            let mut kept: Vec<_> = self.scores.drain().collect();
            kept.sort_by(|a, b| decayed(b.1, now).total_cmp(&decayed(a.1, now)));
            self.scores.extend(kept.into_iter().take(MOST_FILES / 2));
        }
    }

    fn scores(&self, now: Instant) -> FxHashMap<PathBuf, f64> {
        let mut scores: FxHashMap<PathBuf, f64> =
            self.scores.iter().map(|(path, known)| (path.clone(), decayed(*known, now))).collect();
        self.burst_uses().into_iter().for_each(|path| *scores.entry(path).or_default() += 1.0);
        scores
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_are_not_use() {
        let (mut state, start) = (FrecencyState::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        for file in 0..20 {
            state.open(Path::new(&format!("grep{file}")), 1, at(0));
        }
        state.open(Path::new("read"), 2, at(0));
        for file in 0..20 {
            state.open(Path::new(&format!("build{file}")), 100 + file, at(5));
        }
        assert_eq!(state.scores(at(6)).into_keys().collect::<Vec<_>>(), [Path::new("read")]);
    }
}
