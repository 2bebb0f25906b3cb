//! Which directories hold what a tool can make again.

use std::ffi::OsStr;

/// The file that marks a cache, by the Cache Directory Tagging Specification.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
const ENVIRONMENT_TAG: &str = "pyvenv.cfg";
const GIT_DIR: &str = ".git";

/// What kind of files a directory holds. The innermost recognized directory decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Area {
    #[default]
    Own,
    /// Files that a tool writes again when it needs them.
    Cache,
    /// Installed packages.
    Dependencies,
    /// The top of a Python virtual environment, where source may lie too.
    Environment,
    /// The `lib` or `include` of a virtual environment, where source may lie too.
    EnvironmentLibrary,
}

impl Area {
    /// The area of what lies in the directory `name`, which itself lies in `self`. `has` says
    /// whether that directory holds a name, and `read_tag` gives the start of its [`CACHE_TAG`]:
    /// 43 bytes are enough.
    pub fn enter(
        self,
        name: &OsStr,
        has: impl Fn(&str) -> bool,
        read_tag: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Area {
        if name == GIT_DIR {
            return Area::Own;
        }
        if has(GIT_DIR) {
            return Area::of_root(has);
        }
        let is_for_packages = |name: &[u8]| {
            ["python", "pypy", "site"].iter().any(|start| name.starts_with(start.as_bytes()))
        };
        let by_name = match (self, name.as_encoded_bytes()) {
            (_, b"__pycache__") => return Area::Cache,
            (_, b"node_modules") => return Area::Dependencies,
            (Area::Cache | Area::Dependencies, _) => self,
            (Area::Environment, b"bin" | b"Scripts") => Area::Dependencies,
            (Area::Environment, b"lib" | b"lib64" | b"Lib" | b"include") => {
                Area::EnvironmentLibrary
            }
            (Area::EnvironmentLibrary, name) if is_for_packages(name) => Area::Dependencies,
            _ => Area::Own,
        };
        if has(ENVIRONMENT_TAG) {
            // Some tools tag an environment as a cache, even one that they make beside source.
            if by_name.is_rebuildable() { Area::Dependencies } else { Area::Environment }
        } else if has(CACHE_TAG) && read_tag().is_some_and(|tag| tag.starts_with(CACHE_SIGNATURE)) {
            Area::Cache
        } else {
            by_name
        }
    }

    /// The area of a workspace's root, which is never rebuildable.
    pub fn of_root(has: impl Fn(&str) -> bool) -> Area {
        if has(ENVIRONMENT_TAG) { Area::Environment } else { Area::Own }
    }

    /// Files that git tracks are never rebuildable, which the caller must check.
    pub fn is_rebuildable(self) -> bool {
        matches!(self, Area::Cache | Area::Dependencies)
    }

    /// Whether making or changing a file of this name can change an area.
    pub fn depends_on(name: &OsStr) -> bool {
        [CACHE_TAG, ENVIRONMENT_TAG, GIT_DIR].iter().any(|file| name == *file)
    }
}

#[cfg(test)]
mod tests {
    use super::Area::*;
    use super::*;

    /// Each directory is its name, then what it holds after a `+`. `unsigned` is an empty tag.
    fn area_of(path: &str) -> Area {
        let mut dirs = path.split('/').map(|dir| dir.split('+').collect::<Vec<_>>());
        let root = dirs.next().unwrap();
        dirs.fold(Area::of_root(|name| root.contains(&name)), |area, dir| {
            let is_unsigned = dir.contains(&"unsigned");
            let has = |name: &str| dir[1..].contains(&name) || (is_unsigned && name == CACHE_TAG);
            let tag = || Some(if is_unsigned { Vec::new() } else { CACHE_SIGNATURE.into() });
            area.enter(dir[0].as_ref(), has, tag)
        })
    }

    #[test]
    fn the_innermost_directory_decides() {
        for (path, area) in [
            ("+CACHEDIR.TAG/src", Own),
            ("/bin", Own),
            ("/lib/python3", Own),
            ("/a/__pycache__", Cache),
            ("/target+CACHEDIR.TAG/debug", Cache),
            ("/notes+unsigned", Own),
            ("/node_modules/a/lib", Dependencies),
            ("/node_modules/a+unsigned", Dependencies),
            ("/node_modules/.cache+CACHEDIR.TAG", Cache),
            ("/target+CACHEDIR.TAG/node_modules", Dependencies),
            ("/node_modules/a+.git/src", Own),
            ("/node_modules/a+.git/node_modules", Dependencies),
            ("/node_modules+.git", Own),
            ("/node_modules/.git/objects", Own),
            ("/target+CACHEDIR.TAG+.git", Own),
            ("/env+pyvenv.cfg+CACHEDIR.TAG", Environment),
            ("/env+pyvenv.cfg+CACHEDIR.TAG/src/bin", Own),
            ("/env+pyvenv.cfg/bin", Dependencies),
            ("/env+pyvenv.cfg/lib", EnvironmentLibrary),
            ("/env+pyvenv.cfg/lib/mine/python", Own),
            ("/env+pyvenv.cfg/lib64/pypy3.10/a", Dependencies),
            ("/env+pyvenv.cfg/Lib/site-packages/a/__pycache__", Cache),
            ("/env+pyvenv.cfg+.git/Scripts", Dependencies),
            ("+pyvenv.cfg/include/python3.12", Dependencies),
            ("/.tox+CACHEDIR.TAG/py3+pyvenv.cfg/log", Dependencies),
        ] {
            assert_eq!(area_of(path), area, "{path}");
        }
    }
}
