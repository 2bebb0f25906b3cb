//! What a git repository adds to the ignore files in the tree: its excludes, and what it tracks.
//!
//! Git's files are read here, and git is not run. To see the work tree it would enter a mount in
//! place, and may start programs that the repository names.

mod config;
mod discovery;
mod inputs;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use lensfs_git::index::{IndexEntry, tracked};
use lensfs_git::index::{TrackedPaths, tracked_paths};
use lensfs_tree::Tree;
use parking_lot::Mutex;

use super::IGNORE_FILES;
pub use config::Places;
use config::{GitConfig, as_path, expanded};
pub use discovery::GIT_DIR;
use discovery::{Discovered, discover};
use inputs::ConfigInputs;

/// The outcome of looking for a repository at a directory, or for the root also above it.
pub struct Repository {
    tree: Tree,
    /// From the root.
    dir: PathBuf,
    /// `None` if there is none.
    pub settings: Option<GitSettings>,
    inputs: Mutex<ConfigInputs>,
    /// Read when something first turns out to be ignored.
    tracked: Mutex<Option<(TrackedPaths, ConfigInputs)>>,
}

#[derive(PartialEq)]
pub struct GitSettings {
    /// From the top of the work tree to the directory.
    pub prefix: PathBuf,
    pub ignores_case: bool,
    /// The user's excludes, then the repository's, which beat them.
    pub excludes: Vec<u8>,
    /// The [`IGNORE_FILES`] of each directory above the root, from the top of the work tree down.
    pub files_above: Vec<[Option<Vec<u8>>; IGNORE_FILES.len()]>,
    pub places: Places,
    pub hash_bytes: usize,
    pub checkout: Checkout,
    /// The commits that `blame.ignoreRevsFile` lists.
    pub ignored_revisions: Vec<u8>,
}

/// How the files of a work tree stand to git's objects.
#[derive(PartialEq)]
pub struct Checkout {
    /// Whether a file with no attributes has its line endings normalized, if it looks like text.
    pub guesses_text: bool,
    pub writes_crlf: bool,
    pub trusts_modes: bool,
    pub has_links: bool,
    /// There is no work tree here.
    pub is_bare: bool,
    /// A file that the index marks as left out counts if it is there after all.
    pub is_sparse: bool,
    pub submodules: Submodules,
    /// The user's attributes, which all others beat, and the repository's, which beat all others.
    pub attributes: [Vec<u8>; 2],
}

/// What does not count as a change of each submodule.
#[derive(PartialEq)]
pub struct Submodules {
    by_path: Vec<(PathBuf, Overlooked)>,
    otherwise: Overlooked,
}

/// The values of `submodule.NAME.ignore`. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Overlooked {
    Nothing,
    Untracked,
    Dirty,
    All,
}

impl Submodules {
    fn of(config: &GitConfig, gitmodules: Option<Vec<u8>>) -> Submodules {
        let level = |value: &[u8]| match value {
            b"untracked" => Overlooked::Untracked,
            b"dirty" => Overlooked::Dirty,
            b"all" => Overlooked::All,
            _ => Overlooked::Nothing,
        };
        let listed = GitConfig::of_file(&gitmodules.unwrap_or_default());
        let setting = |(name, path)| {
            let key = format!("submodule.{name}.ignore");
            Some((as_path(path).into(), level(config.get(&key).or(listed.get(&key))?)))
        };
        Submodules {
            by_path: listed.in_each("submodule", "path").filter_map(setting).collect(),
            otherwise: level(config.get("diff.ignoresubmodules").unwrap_or_default()),
        }
    }

    /// `path` is as git names it.
    pub fn overlooked_in(&self, path: &Path) -> Overlooked {
        self.by_path.iter().rfind(|it| it.0 == path).map_or(self.otherwise, |it| it.1)
    }
}

/// How a repository has changed since it was read.
pub enum Drift {
    Settings,
    /// The paths, from the root, that have come to be tracked or ceased to be.
    Tracking(Vec<PathBuf>),
}

impl Repository {
    pub fn at(tree: Tree, dir: &Path) -> Repository {
        let mut inputs = ConfigInputs::default();
        let settings = GitSettings::read(&tree, dir, &mut inputs);
        Repository { tree, dir: dir.into(), settings, inputs: inputs.into(), tracked: None.into() }
    }

    /// Whether it tracks the path, which starts at the root, or for a directory anything in it.
    pub fn tracks(&self, path: &Path, is_dir: bool) -> bool {
        let Ok(path) = path.strip_prefix(&self.dir) else { return false };
        let (path, mut tracked) = (path.as_os_str().as_bytes(), self.tracked.lock());
        let (paths, _) = tracked.get_or_insert_with(|| self.read_index());
        let from = |start: &[u8]| paths.get(paths.partition_point(|known| **known < *start));
        let has_below = || {
            let start = if path.is_empty() { Vec::new() } else { [path, b"/"].concat() };
            from(&start).is_some_and(|known| known.starts_with(&start))
        };
        from(path).is_some_and(|known| **known == *path) || (is_dir && has_below())
    }

    /// Takes in a new index. After [`Drift::Settings`], the repository must be read anew.
    pub fn refresh(&self) -> Drift {
        let mut inputs = self.inputs.lock();
        if inputs.have_changed(&self.tree) {
            *inputs = ConfigInputs::default();
            if GitSettings::read(&self.tree, &self.dir, &mut inputs) != self.settings {
                return Drift::Settings;
            }
        }
        let mut changed = Vec::new();
        if let Some(tracked) = &mut *self.tracked.lock()
            && tracked.1.have_changed(&self.tree)
        {
            let (old, _) = std::mem::replace(tracked, self.read_index());
            // That decides whether a repository which ignores the root has any say in it.
            if old.is_empty() != tracked.0.is_empty() {
                return Drift::Settings;
            }
            for (these, others) in [(&old, &tracked.0), (&tracked.0, &old)] {
                let mut others = others.iter().peekable();
                changed.extend(these.iter().filter_map(|path| {
                    while others.next_if(|other| *other < path).is_some() {}
                    others.next_if_eq(&path).is_none().then(|| self.dir.join(as_path(path)))
                }));
            }
        }
        Drift::Tracking(changed)
    }

    /// The paths below the directory, from there. A missing or damaged index tracks nothing.
    fn read_index(&self) -> (TrackedPaths, ConfigInputs) {
        let mut inputs = ConfigInputs::default();
        let mut read = |settings: &GitSettings| {
            let mut read =
                |name: &str| inputs.read(&self.tree, &settings.places.git_dir.join(name));
            let paths = tracked_paths(&read("index")?, settings.hash_bytes, read)?;
            let prefix = settings.prefix.join("");
            Some(match prefix.as_os_str().as_bytes() {
                b"" => paths,
                prefix => {
                    paths.iter().filter_map(|it| it.strip_prefix(prefix)).map(Into::into).collect()
                }
            })
        };
        (self.settings.as_ref().and_then(&mut read).unwrap_or_default(), inputs)
    }
}

impl GitSettings {
    fn read(tree: &Tree, dir: &Path, inputs: &mut ConfigInputs) -> Option<GitSettings> {
        let start = tree.path().join(dir);
        let Discovered { places, config, is_bare } = discover(tree, dir, inputs)?;
        let prefix = start.strip_prefix(&places.work_tree).ok()?.components().collect::<PathBuf>();
        let excludes =
            [config.excludes_file(&places.work_tree), Some(places.common_dir.join("info/exclude"))];
        let excludes = excludes.iter().flatten().filter_map(|file| inputs.read(tree, file));
        let excludes = excludes
            .flat_map(|bytes| [&bytes[lensfs_text::lines::bom_length(&bytes)..], b"\n"].concat())
            .collect();
        let mut files_above: Vec<_> = (prefix.ancestors().skip(1))
            .map(|dir| {
                IGNORE_FILES.map(|name| {
                    let path = places.work_tree.join(dir).join(name);
                    // As within the tree, a link is not followed.
                    inputs::read(&inputs.find(tree, &path).filter(|found| found.path == path)?)
                })
            })
            .collect();
        files_above.reverse();
        let mut read = |file: Option<PathBuf>| inputs.read(tree, &file?);
        let attributes = [
            config.attributes_file(&places.work_tree),
            Some(places.common_dir.join("info/attributes")),
        ];
        let is_input_only = config.get("core.autocrlf") == Some(b"input");
        let is_on_by_default = |key| config.get(key).is_none() || config.is_on(key);
        let checkout = Checkout {
            guesses_text: is_input_only || config.is_on("core.autocrlf"),
            writes_crlf: !is_input_only
                && (config.is_on("core.autocrlf") || config.get("core.eol") == Some(b"crlf")),
            trusts_modes: is_on_by_default("core.filemode"),
            has_links: is_on_by_default("core.symlinks"),
            is_bare,
            is_sparse: config.is_on("core.sparsecheckout")
                && !config.is_on("sparse.expectfilesoutsideofpatterns"),
            submodules: Submodules::of(&config, read(Some(places.work_tree.join(".gitmodules")))),
            attributes: attributes.map(|file| read(file).unwrap_or_default()),
        };
        let lists = config.all("blame.ignorerevsfile").into_iter().filter_map(expanded);
        let lists = lists.filter_map(|file| read(Some(places.work_tree.join(file))));
        let ignored_revisions = lists.collect::<Vec<_>>().join(&b'\n');
        Some(GitSettings {
            checkout,
            ignored_revisions,
            prefix,
            ignores_case: config.is_on("core.ignorecase"),
            excludes,
            files_above,
            hash_bytes: if config.get("extensions.objectformat") == Some(b"sha256") {
                32
            } else {
                20
            },
            places,
        })
    }
}
