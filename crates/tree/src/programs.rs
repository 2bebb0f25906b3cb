//! Finding programs that the project had no say in: git, language servers and syntax checkers.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode};

use crate::outside::{Devices, HANDLE};
use crate::{PathPart, PathWalk};

/// The programs that lie outside the project. One inside is the project's own code, and is never run.
pub struct Programs {
    /// The source, and the mountpoint.
    project: Vec<PathBuf>,
    search_path: OsString,
    devices: Devices,
}

impl Programs {
    /// Those on this process's PATH.
    pub fn outside(project: &[PathBuf]) -> Programs {
        Programs::on_path(project, std::env::var_os("PATH").unwrap_or_default())
    }

    pub fn on_path(project: &[PathBuf], search_path: OsString) -> Programs {
        Programs { project: project.into(), search_path, devices: Devices::default() }
    }

    /// Whether an absolute path never enters the project, by any link. It is followed a name at a
    /// time, so that nothing in the project, which may be our own mount, is touched.
    pub fn is_outside(&self, path: &Path) -> bool {
        let (mut reached, mut walk) = (PathBuf::new(), PathWalk::new(path));
        while let Some(part) = walk.next().filter(|_| path.is_absolute()) {
            match part {
                PathPart::Root => reached.push("/"),
                PathPart::Parent => _ = reached.pop(),
                PathPart::Name(name) => reached.push(name),
            }
            let handle = || fs::open(&reached, HANDLE, Mode::empty());
            if self.project.contains(&reached)
                || handle().is_ok_and(|it| self.devices.is_own_mount(&it))
            {
                return false;
            }
            if let Ok(target) = reached.read_link() {
                reached.pop();
                if walk.follow_link(&target).is_err() {
                    return false;
                }
            }
        }
        path.is_absolute()
    }

    /// PATH without the project. Give it to a program that is found, since it may run others.
    pub fn search_path(&self) -> OsString {
        std::env::join_paths(self.directories()).unwrap_or_default()
    }

    fn directories(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(&self.search_path).filter(|dir| self.is_outside(dir))
    }

    /// A program by its name, or by its absolute path.
    pub fn find(&self, program: &str) -> Option<PathBuf> {
        let is_program = |path: &PathBuf| {
            self.is_outside(path)
                && path
                    .metadata()
                    .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        match program.contains('/') {
            true => Some(program.into()).filter(is_program),
            false => self.directories().map(|dir| dir.join(program)).find(is_program),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_way_through_the_project_finds_a_program() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        for name in ["project", "bin"] {
            std::fs::create_dir(home.join(name)).unwrap();
        }
        symlink("/bin/sh", home.join("project/server")).unwrap();
        symlink("../project/server", home.join("bin/server")).unwrap();
        symlink("project", home.join("link")).unwrap();
        symlink("/bin/sh", home.join("bin/own")).unwrap();
        symlink("loop", home.join("bin/loop")).unwrap();
        let entries = ["project", "link", "bin/../project", "bin"].map(|name| home.join(name));
        let path =
            std::env::join_paths(entries.into_iter().chain(["".into(), ".".into()])).unwrap();
        let programs = Programs::on_path(&[home.join("project")], path);
        assert_eq!(programs.directories().collect::<Vec<_>>(), [home.join("bin")]);
        assert_eq!(programs.find("own"), Some(home.join("bin/own")));
        assert_eq!(programs.find("/bin/sh"), Some("/bin/sh".into()));
        for program in ["server", "loop", "./own", home.join("project/server").to_str().unwrap()] {
            assert_eq!(programs.find(program), None, "{program}");
        }
    }
}
