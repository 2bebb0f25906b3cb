//! Finding programs that the project had no say in.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// All that lies outside the project.
pub struct Outside {
    /// The source, and the mountpoint.
    project: Vec<PathBuf>,
    search_path: OsString,
}

impl Outside {
    pub fn new(project: &[PathBuf], search_path: OsString) -> Outside {
        Outside { project: project.into(), search_path }
    }

    /// Whether an absolute path never enters the project, by any link. It is followed a name at a
    /// time, so that nothing in the project, which may be our own mount, is touched.
    pub fn holds(&self, path: &Path) -> bool {
        let names = |path: &Path| -> Vec<PathBuf> {
            let parts = path.components().rev().filter(|part| *part != Component::CurDir);
            parts.map(|part| part.as_os_str().into()).collect()
        };
        let (mut reached, mut pending, mut links) = (PathBuf::new(), names(path), 0);
        while let Some(name) = pending.pop().filter(|_| path.is_absolute()) {
            if name == Path::new("..") {
                reached.pop();
                continue;
            }
            reached.push(name);
            if links > MOST_LINKS || self.project.contains(&reached) {
                return false;
            }
            if let Ok(target) = reached.read_link() {
                reached.pop();
                pending.extend(names(&target));
                links += 1;
            }
        }
        path.is_absolute()
    }

    /// PATH without the project. A server gets this too, since it runs programs of its own.
    pub fn directories(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(&self.search_path).filter(|dir| self.holds(dir))
    }

    /// A program by its name, or by its absolute path.
    pub fn find(&self, program: &str) -> Option<PathBuf> {
        let is_program = |path: &PathBuf| {
            self.holds(path)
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
        let outside = Outside::new(&[home.join("project")], path);
        assert_eq!(outside.directories().collect::<Vec<_>>(), [home.join("bin")]);
        assert_eq!(outside.find("own"), Some(home.join("bin/own")));
        assert_eq!(outside.find("/bin/sh"), Some("/bin/sh".into()));
        for program in ["server", "loop", "./own", home.join("project/server").to_str().unwrap()] {
            assert_eq!(outside.find(program), None, "{program}");
        }
    }
}
