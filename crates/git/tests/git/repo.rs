//! A scratch repository, and copies of its git directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lensfs_git::index::GitIndex;
use lensfs_git::refs::Refs;
use lensfs_git::{GitDir, Unreadable};
use tempfile::TempDir;

#[derive(Clone, Default)]
pub struct Snapshot(pub BTreeMap<PathBuf, Vec<u8>>);

impl GitDir for Snapshot {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Unreadable> {
        Ok(self.0.get(path).cloned())
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, bool)>, Unreadable> {
        let below = self.0.keys().filter_map(|path| path.strip_prefix(dir).ok());
        let first = |path: &Path| Some((path.iter().next()?.into(), path.iter().count() > 1));
        let mut names: Vec<_> = below.filter_map(first).collect();
        names.dedup();
        Ok(names)
    }
}

pub struct Repo {
    _home: TempDir,
    work_tree: PathBuf,
    pub git_dir: PathBuf,
}

impl Repo {
    /// With one commit of `a`, `b`, `in/c`, `out/d` and `out/e`.
    pub fn new(init_options: &str) -> Repo {
        let home = TempDir::new().unwrap();
        let work_tree = home.path().join("main");
        fs::create_dir(&work_tree).unwrap();
        let repo = Repo { _home: home, git_dir: work_tree.join(".git"), work_tree };
        repo.sh(&format!(
            "git init -b main --template= {init_options}; git config maintenance.auto false
             mkdir in out; for f in a b in/c out/d out/e; do echo $f > $f; done
             git add .; git commit -m first"
        ));
        repo
    }

    pub fn into_linked_worktree(self) -> Repo {
        self.sh("git worktree add ../linked");
        let work_tree = self.work_tree.with_file_name("linked");
        Repo { work_tree, git_dir: self.git_dir.join("worktrees/linked"), ..self }
    }

    /// Gives the output of a script that must succeed.
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.work_tree).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for who in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{who}_NAME"), "A").env(format!("GIT_{who}_EMAIL"), "a@b");
            command.env(format!("GIT_{who}_DATE"), "@4000000000 -0130");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut files, mut dirs) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(dir) = dirs.pop() {
            for entry in fs::read_dir(self.git_dir.join(&dir)).unwrap().map(Result::unwrap) {
                let path = dir.join(entry.file_name());
                if entry.path().is_file() {
                    files.insert(path, fs::read(entry.path()).unwrap());
                } else if !path.starts_with("objects") && !path.starts_with("logs") {
                    dirs.push(path);
                }
            }
        }
        Snapshot(files)
    }

    pub fn refs(&self) -> Refs {
        Refs::read(&self.snapshot()).unwrap()
    }

    pub fn index(&self) -> GitIndex {
        GitIndex::read(&self.snapshot()).unwrap()
    }

    pub fn write(&self, files: Vec<(PathBuf, Option<Vec<u8>>)>) {
        for (path, bytes) in files {
            let path = self.git_dir.join(path);
            let Some(bytes) = bytes else {
                fs::remove_file(path).unwrap();
                continue;
            };
            if path.is_dir() {
                fs::remove_dir(&path).unwrap();
            }
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
}
