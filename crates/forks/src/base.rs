//! The base: what a fork and its project last had in common, with the bytes that a merge needs.
//!
//! It is pinned in the fork's own directory. The project's timeline could not serve, since that
//! misses changes from outside and drops what is old.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lensfs_history::{Hash, StoredPath};
use lensfs_workspace::failure::{Failure, InFile, Result};
use minicbor::{Decode, Encode};
use rustix::io::Errno;

use crate::git_dir::{ForkRepositories, GitState};
use crate::landing::{FormerFile, Landing, LandingFate};
use crate::snapshot::{Entry, Files, TreeSnapshot};
use crate::store::Fork;

/// A larger file is not merged by lines, so its hash is enough.
pub const KEPT_BYTES: u64 = 16 << 20;
const BASE_NAME: &str = "base";
const BYTES_NAME: &str = "base-bytes";

pub struct Base {
    pub files: Files,
    pub repositories: ForkRepositories,
    /// The merges and updates that have made it, oldest first, with what of each still stands.
    pub landings: Vec<Landing>,
}

#[derive(Encode, Decode)]
struct StoredBase(
    #[n(0)] Vec<(StoredPath, Entry)>,
    #[n(1)] Vec<(StoredPath, GitState)>,
    #[n(2)] Vec<Landing>,
);

/// The bytes of all of a fork's bases, end to end.
pub struct BaseBytes {
    file: BufWriter<File>,
    length: u64,
}

impl BaseBytes {
    pub fn open(fork: &Fork) -> Result<BaseBytes> {
        let file =
            File::options().read(true).append(true).create(true).open(fork.path(BYTES_NAME))?;
        Ok(BaseBytes {
            length: file.metadata()?.len(),
            file: BufWriter::with_capacity(1 << 20, file),
        })
    }

    /// Gives their offset.
    pub fn add(&mut self, bytes: &[u8]) -> Result<u64> {
        self.file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        Ok(self.length - bytes.len() as u64)
    }

    /// For bytes that belong to no file of the base.
    pub fn keep(&mut self, bytes: &[u8]) -> Result<Entry> {
        Ok(Entry {
            offset: Some(self.add(bytes)?),
            ..Entry::new(0, bytes.len() as u64, Hash::of(bytes))
        })
    }

    /// `None` if they were too many to keep.
    pub fn read(&self, path: &Path, entry: &Entry) -> Result<Option<Vec<u8>>> {
        let Some(offset) = entry.offset else { return Ok(None) };
        let mut bytes = vec![0; entry.size.min(self.length) as usize];
        match self.file.get_ref().read_exact_at(&mut bytes, offset) {
            Ok(()) if Hash::of(&bytes) == entry.hash => Ok(Some(bytes)),
            _ => Err(Failure::new(Errno::BADMSG, "the fork's copy of its base is damaged"))
                .in_file(path),
        }
    }
}

impl Base {
    /// Without what has never landed, or has been undone.
    pub fn load(fork: &Fork) -> Result<Base> {
        let (latest, StoredBase(files, repositories, landings)) =
            (fork.record()?.latest, fork.load(BASE_NAME)?);
        let mut base = Base {
            files: files.into_iter().map(|(path, entry)| (path.0, entry)).collect(),
            repositories: repositories.into_iter().map(|(dir, state)| (dir.0, state)).collect(),
            landings: Vec::new(),
        };
        for mut landing in landings.into_iter().rev() {
            let is_update = landing.is_update;
            landing.landed =
                landing.landed.or(latest.filter(|it| it.0 == landing.token).map(|it| it.1));
            let fate = landing.fate(|| fork.history_of(is_update))?;
            let target = if is_update { &fork.tree } else { &fork.forks.project };
            for FormerFile { path, in_base, .. } in
                landing.files.extract_if(.., |it| fate.takes_back_file(it, target))
            {
                set(&mut base.files, &path, in_base);
            }
            let undone = landing
                .repositories
                .extract_if(.., |(dir, former)| fate.takes_back_repository(dir, former, target));
            base.repositories.extend(undone.map(|(dir, former)| (dir.0, former)));
            if !matches!(fate, LandingFate::Stands(_)) || landing.position.is_none() {
                (landing.position, landing.files, landing.repositories) =
                    (None, Vec::new(), Vec::new());
            }
            let is_needed = landing.position.is_some()
                || !landing.unsettled.is_empty()
                || !base.landings.iter().any(|later| later.is_update == is_update);
            if is_needed && !matches!(fate, LandingFate::Fell) {
                base.landings.insert(0, landing);
            }
        }
        Ok(base)
    }

    pub fn save(self, fork: &Fork, mut bytes: BaseBytes) -> Result<()> {
        bytes.file.flush()?;
        bytes.file.get_ref().sync_all()?;
        let files = self.files.into_iter().map(|(path, entry)| (StoredPath(path), entry));
        let repositories =
            self.repositories.into_iter().map(|(dir, state)| (StoredPath(dir), state));
        fork.save(BASE_NAME, StoredBase(files.collect(), repositories.collect(), self.landings))
    }

    /// The base once `from` has been brought into the other side, but for the `held` paths.
    pub fn next(
        &self,
        [from, into]: [&TreeSnapshot; 2],
        (held, repositories): (&[PathBuf], ForkRepositories),
        mut landing: Landing,
        bytes: &mut BaseBytes,
    ) -> Result<Base> {
        let mut files = from.files.clone();
        for (path, entry) in files.iter_mut().filter(|(_, entry)| !entry.is_dir()) {
            entry.offset = match self.files.get(path).filter(|old| old.hash == entry.hash) {
                Some(old) => old.offset,
                None if entry.size > KEPT_BYTES => None,
                None => Some(bytes.add(&from.read(path)?)?),
            };
            entry.stamps[1] =
                into.files.get(path).filter(|it| it.is_like(entry)).and_then(|it| it.stamps[0]);
        }
        held.iter().for_each(|path| set(&mut files, path, self.files.get(path).cloned()));
        let brief = |files: &Files, path: &Path| files.get(path).map(|it| (it.mode, it.hash));
        for path in
            self.files.keys().chain(files.keys().filter(|path| !self.files.contains_key(*path)))
        {
            if brief(&self.files, path) != brief(&files, path) {
                let (in_base, in_target) =
                    (self.files.get(path).cloned(), brief(&into.files, path));
                landing.files.push(FormerFile { path: path.into(), in_base, in_target });
            }
        }
        for (dir, state) in &repositories {
            let former = self.repositories.get(dir).cloned().unwrap_or_default();
            landing.repositories.extend((former != *state).then(|| (dir.into(), former)));
        }
        Ok(Base { files, repositories, landings: [self.landings.clone(), vec![landing]].concat() })
    }
}

fn set(files: &mut Files, path: &Path, entry: Option<Entry>) {
    files.remove(path);
    files.extend(entry.map(|entry| (path.into(), entry)));
}
