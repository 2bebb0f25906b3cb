//! Keeping the store within its limits. Dropping bytes takes only a listing, and so needs no room.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{KEPT_DIR, LOG_DIR, Rank, Store};
use crate::error::Result;
use crate::file::now_ns;
use crate::record::Limits;

const TRASH_DIR: &str = "trash";
/// What the store may take however full its disk is.
const LEAST_BYTES: u64 = 4 << 20;
const DAY_NS: i64 = 24 * 60 * 60 * 1_000_000_000;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub bytes: u64,
    /// Of those, what is past the limit, and stays only because it was removed in the last day.
    pub excess_bytes: u64,
}

impl Usage {
    /// How much is held past the limit, and how to free it, if anything is.
    pub fn excess_note(self) -> Option<String> {
        let size = |bytes: u64| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30));
        (self.excess_bytes > 0).then(|| {
            format!(
                "removed files are held for a day, so the timeline takes {}, {} past its limit; `lensfs forget` frees that, and erases the timeline",
                size(self.bytes),
                size(self.excess_bytes)
            )
        })
    }
}

/// A file of the store.
struct Stored {
    path: PathBuf,
    bytes: u64,
    /// When it was last added to, or came to be held.
    time_ns: i64,
}

struct Kept {
    file: Stored,
    rank: Rank,
    is_held: bool,
}

impl Stored {
    fn at(path: PathBuf) -> Option<Stored> {
        let found = path.symlink_metadata().ok()?;
        let time_ns =
            found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec());
        Some(Stored { path, bytes: found.blocks() * 512, time_ns })
    }
}

fn total<'a>(files: impl IntoIterator<Item = &'a Stored>) -> u64 {
    files.into_iter().map(|file| file.bytes).sum()
}

/// One round of dropping.
struct Collection {
    /// In the order in which they go.
    kept: Vec<Kept>,
    newest_dropped_ns: Option<i64>,
}

impl Collection {
    fn bytes(&self, fits: impl Fn(&Kept) -> bool) -> u64 {
        total(self.kept.iter().filter(|kept| fits(kept)).map(|kept| &kept.file))
    }

    /// Drops those that fit until so many bytes are freed. Gives how many are still wanted.
    fn drop_some(&mut self, mut wanted: u64, fits: impl Fn(&Kept) -> bool) -> u64 {
        self.kept.retain(|kept| {
            let goes = wanted > 0 && fits(kept);
            if goes {
                // Another process may have been quicker.
                let _ = std::fs::remove_file(&kept.file.path);
                wanted = wanted.saturating_sub(kept.file.bytes);
                if kept.rank > Rank::Spare {
                    self.newest_dropped_ns = self.newest_dropped_ns.max(Some(kept.file.time_ns));
                }
            }
            !goes
        });
        wanted
    }
}

impl Store {
    pub fn usage(&self, limits: &Limits) -> Usage {
        let bytes = total(self.kept().iter().map(|kept| &kept.file)) + self.bytes_of_records();
        let excess_bytes = if limits.is_hard { 0 } else { bytes.saturating_sub(limits.bytes) };
        Usage { bytes, excess_bytes }
    }

    /// Bytes kept since `latest_step_ns` go last. Gives the time of the newest bytes that went, of
    /// those that a step had destroyed and that cannot be made again.
    pub fn collect(
        &self,
        limits: &Limits,
        latest_step_ns: impl FnOnce() -> Option<i64>,
        forget: super::Forget<'_>,
    ) -> Result<Option<i64>> {
        self.empty_trash();
        // The bytes of a transaction that is under way must stay until it has ended.
        if self.path(super::JOURNAL_NAME).exists() {
            return Ok(None);
        }
        self.close_packs();
        let (now, disk) = (now_ns(), self.disk(limits));
        let mut round = Collection { kept: self.kept(), newest_dropped_ns: None };
        round.kept.sort_by_key(|kept| (kept.rank, kept.file.time_ns));

        let oldest = now.saturating_sub(DAY_NS.saturating_mul(limits.days.min(1 << 20) as i64));
        round.drop_some(u64::MAX, |kept| kept.file.time_ns < oldest);
        self.drop_segments(|segment, _| last_written_ns(segment) < oldest)?;

        // What can be made again never takes more than a tenth of the room that there would be without it.
        let is_rebuildable = |kept: &Kept| kept.rank == Rank::Rebuildable;
        let rebuildable = round.bytes(is_rebuildable);
        let surplus = rebuildable.saturating_sub(rebuildable.saturating_add(disk.room()) / 10);
        let lacking = disk.floor.saturating_sub(disk.free).max(surplus);
        round.drop_some(lacking, is_rebuildable);
        let lacking = disk.floor.saturating_sub(self.disk(limits).free);
        round.drop_some(lacking, |kept| kept.rank < Rank::Medium || kept.is_held);

        // Below its floor, the store keeps small files in an eighth of what is left.
        let disk = self.disk(limits);
        let share = disk.free.saturating_add(round.bytes(|_| true)) / 8;
        let limit =
            if disk.is_low() { limits.bytes.min(share.max(LEAST_BYTES)) } else { limits.bytes };
        let counts = |kept: &Kept| {
            let is_of_today = kept.rank >= Rank::Binary && now - kept.file.time_ns < DAY_NS;
            limits.is_hard || disk.is_low() || !is_of_today
        };
        let over = |round: &Collection| {
            let bytes = round.bytes(counts) + self.bytes_of_records();
            // A tenth more goes, so that the next step does not start this again.
            if bytes > limit { bytes - limit / 10 * 9 } else { 0 }
        };
        round.drop_some(u64::MAX, |kept| counts(kept) && kept.file.bytes > limit);
        if round.drop_some(over(&round), |kept| kept.rank <= Rank::Spare) > 0 {
            self.thin_segments()?;
            if self.bytes_of_records() > limits.bytes / 4 {
                self.sift_segments(limits.bytes / 8, forget)?;
            }
            self.drop_segments(|_, bytes| bytes > limits.bytes / 4)?;
        }
        if over(&round) > 0 {
            let recent = start_of_recent(&round.kept, limit, latest_step_ns(), counts);
            round.drop_some(over(&round), |kept| counts(kept) && kept.file.time_ns < recent);
            round.drop_some(over(&round).saturating_sub(limit / 10), counts);
        }
        Ok(round.newest_dropped_ns)
    }

    /// The directory for files that nothing needs any more, which are freed later.
    pub fn trash(&self) -> std::io::Result<std::fs::File> {
        std::fs::create_dir_all(self.path(TRASH_DIR))?;
        std::fs::File::open(self.path(TRASH_DIR))
    }

    pub fn empty_trash(&self) {
        // What another process adds meanwhile, it removes itself.
        let _ = std::fs::remove_dir_all(self.path(TRASH_DIR));
    }

    fn kept(&self) -> Vec<Kept> {
        let kept = |entry: std::fs::DirEntry| {
            let name = entry.file_name();
            let is_held = name.as_encoded_bytes().get(1..6) == Some(b"-held");
            Some(Kept { rank: Rank::of_name(&name)?, is_held, file: Stored::at(entry.path())? })
        };
        std::fs::read_dir(self.path(KEPT_DIR))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(kept)
            .collect()
    }

    /// Of the log, and of the index beside it.
    fn bytes_of_records(&self) -> u64 {
        let entries = [LOG_DIR, ""].map(|dir| std::fs::read_dir(self.path(dir)));
        let entries = entries.into_iter().flatten().flatten().flatten();
        entries.filter_map(|entry| Stored::at(entry.path())).map(|file| file.bytes).sum()
    }

    /// Drops the oldest for as long as `goes`, which is also told the size of all that are left.
    fn drop_segments(&self, goes: impl Fn(&Stored, u64) -> bool) -> Result<()> {
        let segments = self.segments()?.into_iter();
        let all: Vec<Stored> =
            segments.filter_map(|it| Stored::at(self.segment_path(it))).collect();
        let mut bytes = total(&all);
        // The newest holds the last step's id.
        for segment in &all[..all.len().saturating_sub(1)] {
            if !goes(segment, bytes) {
                break;
            }
            std::fs::remove_file(&segment.path)?;
            bytes -= segment.bytes;
        }
        Ok(())
    }
}

fn last_written_ns(segment: &Stored) -> i64 {
    let modified = segment.path.metadata().map(|found| found.mtime());
    modified.map_or(i64::MAX, |seconds| seconds.saturating_mul(1_000_000_000))
}

/// From when on bytes go last: the newest quarter of the limit, and the latest step if it fits.
fn start_of_recent(
    kept: &[Kept],
    limit: u64,
    latest_step_ns: Option<i64>,
    counts: impl Fn(&Kept) -> bool,
) -> i64 {
    // File times lag the clock by up to a tick.
    const TICK_NS: i64 = 20_000_000;
    let mut files: Vec<&Stored> = kept.iter().filter(|it| counts(it)).map(|it| &it.file).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.time_ns));
    let (mut bytes, mut start) = (0, i64::MAX);
    for file in files {
        bytes += file.bytes;
        let is_latest = latest_step_ns.is_some_and(|began| file.time_ns >= began - TICK_NS);
        if bytes > if is_latest { limit / 10 * 9 } else { limit / 4 } {
            break;
        }
        start = file.time_ns;
    }
    start
}
