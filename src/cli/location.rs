//! Which directory is a command's workspace, and where in it the user stands.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::arguments::{Guards, WorkspaceArguments};
use super::{directory, mounts};

#[derive(Clone)]
pub struct Location {
    pub root: PathBuf,
    /// The real path from which relative paths and globs start.
    pub here: PathBuf,
}

impl WorkspaceArguments {
    /// As the user gave it.
    pub fn named(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }

    pub fn locate(&self) -> Result<Location> {
        let here = directory(self.named())?;
        let root = match (&self.dir, mounts::holding(&here)?) {
            (Some(_), _) => &here,
            (None, Some(mount)) => &mount.mountpoint.clone(),
            (None, None) => work_tree(&here).unwrap_or(&here),
        };
        Ok(Location { root: root.into(), here })
    }
}

/// A home directory may be a repository of dotfiles. As in git, one that another user has put
/// above, say in `/tmp`, does not count.
fn work_tree(here: &Path) -> Option<&Path> {
    let is_top = |dir: &&Path| dir.join(".git/HEAD").exists() || dir.join(".git").is_file();
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let owner = |path: &Path| path.symlink_metadata().ok().map(|it| it.uid());
    let trusted = [owner(here), Some(rustix::process::geteuid().as_raw())];
    here.ancestors().find(is_top).filter(|top| {
        let holds_home = home.as_ref().is_some_and(|home| home == top);
        top.parent().is_some() && !holds_home && trusted.contains(&owner(&top.join(".git")))
    })
}

impl Location {
    /// From the root to where the user stands.
    pub fn below(&self) -> &Path {
        self.here.strip_prefix(&self.root).unwrap_or(Path::new(""))
    }

    /// A glob that chooses files, as one from the root. A leading `/` is the root already, and a
    /// bare name that is left out is left out everywhere: refusals give advice in those forms.
    pub fn filter(&self, glob: &str) -> String {
        let name = glob.strip_prefix('!');
        let is_general =
            name.unwrap_or(glob).starts_with('/') || name.is_some_and(|it| !is_anchored(it));
        if is_general { glob.into() } else { self.rebased(glob) }
    }

    pub fn guards(&self, Guards { hide, protect }: &Guards) -> Guards {
        let guard = |glob: &String| {
            let path = Path::new(glob.strip_prefix('!').unwrap_or(glob));
            let top: PathBuf = path.iter().take(2).collect();
            // The policy takes whole paths, and refuses those that lie outside.
            let is_whole = path.starts_with("~")
                || path.starts_with(&self.root)
                || (path.is_absolute()
                    && top != path
                    && top.is_dir()
                    && !self.here.join(top.iter().skip(1).collect::<PathBuf>()).exists());
            if is_whole { glob.clone() } else { self.rebased(glob) }
        };
        Guards {
            hide: hide.iter().map(guard).collect(),
            protect: protect.iter().map(guard).collect(),
        }
    }

    fn rebased(&self, glob: &str) -> String {
        let (sign, pattern) = glob.strip_prefix('!').map_or(("", glob), |rest| ("!", rest));
        let (mut dir, mut rest) = (self.below(), pattern.trim_start_matches('/'));
        if dir.as_os_str().is_empty() || rest.is_empty() {
            return glob.into();
        }
        while let Some(after) = rest.strip_prefix("./").or(rest.strip_prefix("../")) {
            if rest.starts_with("..") {
                let Some(parent) = dir.parent() else { return glob.into() };
                dir = parent;
            }
            rest = after;
        }
        // With `./` first, it cannot be taken for a path that lies outside.
        let dir: String = dir.iter().map(|name| literal(name.as_ref()) + "/").collect();
        let start = if dir.is_empty() { "/" } else { "./" };
        format!("{sign}{start}{dir}{}{rest}", if is_anchored(pattern) { "" } else { "**/" })
    }
}

fn is_anchored(glob: &str) -> bool {
    glob.trim_end_matches('/').contains('/')
}

/// The glob that fits just this path.
pub fn literal(path: &Path) -> String {
    let one = |c: char| match c {
        char::REPLACEMENT_CHARACTER => "*".into(),
        _ if "\\[]{}*?!#".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    path.to_string_lossy().chars().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_start_where_the_user_stands() {
        let at = Location { root: "/p".into(), here: "/p/a/[b]".into() };
        let filters = ["*.rs", "x/y", "./x", "../x", "../../x", "!x/y", "!.git", "/x"];
        assert_eq!(
            filters.map(|glob| at.filter(glob)).join(" "),
            r"./a/\[b\]/**/*.rs ./a/\[b\]/x/y ./a/\[b\]/x ./a/x /x !./a/\[b\]/x/y !.git /x"
        );
        let hide = [".env", "!.env", "/x", "/p/x", "/etc/passwd"].map(String::from).into();
        assert_eq!(
            at.guards(&Guards { hide, protect: Vec::new() }).hide.join(" "),
            r"./a/\[b\]/**/.env !./a/\[b\]/**/.env ./a/\[b\]/x /p/x /etc/passwd"
        );
    }
}
