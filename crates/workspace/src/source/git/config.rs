//! The few settings of git that lensfs heeds, from the files that `git-config(1)` lists.
//!
//! They are parsed here, since `gix-config` would bring in gix's crates for refs and objects.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use globset::GlobBuilder;
use lensfs_tree::Tree;

use super::inputs::ConfigInputs;
use lensfs_text::lines::bom_length;

/// As deep as git goes.
const INCLUDE_DEPTH: usize = 10;
/// A file that includes itself many times would otherwise be read without end.
const MOST_INPUTS: usize = 500;

/// The key is `section.subsection.name`, in lower case but for the subsection.
type Setting = (Vec<u8>, Vec<u8>);

pub struct GitConfig(Vec<Setting>);

/// Which settings to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Origins {
    All,
    /// Those that no repository has a say in.
    Protected,
}

/// Where a repository keeps things. All are absolute.
#[derive(PartialEq)]
pub struct Places {
    pub work_tree: PathBuf,
    pub git_dir: PathBuf,
    /// What linked worktrees share.
    pub common_dir: PathBuf,
}

impl GitConfig {
    /// A file in git's syntax that includes no others, such as `.gitmodules`.
    pub fn of_file(bytes: &[u8]) -> GitConfig {
        GitConfig(parse(bytes))
    }

    pub fn read(
        tree: &Tree,
        places: &Places,
        origins: Origins,
        inputs: &mut ConfigInputs,
    ) -> GitConfig {
        let mut reader = ConfigReader {
            tree,
            places,
            origins,
            inputs,
            config: GitConfig(Vec::new()),
            urls: None,
        };
        reader.all_files();
        // That condition is on settings which may come after it.
        if reader.config.0.iter().any(|(key, _)| key.starts_with(b"includeif.hasconfig:")) {
            let is_url = |(key, _): &Setting| key.starts_with(b"remote.") && key.ends_with(b".url");
            reader.urls = Some(reader.config.0.drain(..).filter(is_url).map(|it| it.1).collect());
            reader.all_files();
        }
        reader.config
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(known, _)| known == key.as_bytes()).map(|(_, value)| &value[..])
    }

    /// The values of a setting that may repeat. An empty one cancels those before it.
    pub fn all(&self, key: &str) -> Vec<&[u8]> {
        let values = self.0.iter().rev().filter(|(known, _)| known == key.as_bytes());
        values.map(|(_, value)| &value[..]).take_while(|value| !value.is_empty()).collect()
    }

    /// Each subsection that has that setting, with its value.
    pub fn in_each<'a>(
        &'a self,
        section: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.0.iter().filter_map(move |(key, value)| {
            let rest = key.to_str().ok()?.strip_prefix(section)?.strip_suffix(name)?;
            Some((rest.strip_prefix('.')?.strip_suffix('.')?, &value[..]))
        })
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_true)
    }

    pub fn excludes_file(&self, work_tree: &Path) -> Option<PathBuf> {
        self.path_or_own("core.excludesfile", "ignore", work_tree)
    }

    pub fn attributes_file(&self, work_tree: &Path) -> Option<PathBuf> {
        self.path_or_own("core.attributesfile", "attributes", work_tree)
    }

    /// An empty setting means no file, and not the user's own.
    fn path_or_own(&self, key: &str, own: &str, work_tree: &Path) -> Option<PathBuf> {
        match self.get(key) {
            Some(_) => self.path(key, work_tree),
            None => Some(user_dir()?.join(own)),
        }
    }

    pub fn path(&self, key: &str, work_tree: &Path) -> Option<PathBuf> {
        Some(work_tree.join(expanded(self.get(key)?)?))
    }
}

struct ConfigReader<'a> {
    tree: &'a Tree,
    places: &'a Places,
    origins: Origins,
    inputs: &'a mut ConfigInputs,
    config: GitConfig,
    urls: Option<Vec<Vec<u8>>>,
}

impl ConfigReader<'_> {
    fn all_files(&mut self) {
        let has_system =
            variable("GIT_CONFIG_NOSYSTEM").is_none_or(|off| !is_true(off.as_os_str().as_bytes()));
        let system = variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into());
        let global = match std::env::var_os("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file.into()), None],
            None => [user_dir().map(|dir| dir.join("config")), expanded(b"~/.gitconfig")],
        };
        let local = self.places.common_dir.join("config");
        let files = has_system.then_some(system).into_iter().chain(global.into_iter().flatten());
        let is_whole = self.origins == Origins::All;
        files.chain(is_whole.then_some(local)).for_each(|file| self.file(&file, 0));
        if is_whole && self.config.is_on("extensions.worktreeconfig") {
            self.file(&self.places.git_dir.join("config.worktree"), 0);
        }
        self.take(from_environment(), Path::new("/"), 0);
    }

    fn file(&mut self, path: &Path, depth: usize) {
        if depth <= INCLUDE_DEPTH && self.inputs.count() <= MOST_INPUTS {
            let settings = parse(&self.inputs.read(self.tree, path).unwrap_or_default());
            self.take(settings, path.parent().unwrap_or(path), depth);
        }
    }

    /// Includes start at `dir`.
    fn take(&mut self, settings: Vec<Setting>, dir: &Path, depth: usize) {
        for (key, value) in settings {
            let condition =
                key.strip_prefix(b"includeif.").and_then(|it| it.strip_suffix(b".path"));
            if key == b"include.path"
                || condition.is_some_and(|it| self.holds(it, dir) == Some(true))
            {
                expanded(&value).iter().for_each(|file| self.file(&dir.join(file), depth + 1));
            }
            self.config.0.push((key, value));
        }
    }

    /// `dir` holds the file that states the condition.
    fn holds(&mut self, condition: &[u8], dir: &Path) -> Option<bool> {
        let (kind, pattern) = condition.to_str().ok()?.split_once(':')?;
        let (kind, any_case) = kind.strip_suffix("/i").map_or((kind, false), |kind| (kind, true));
        let below = if pattern.ends_with('/') { "**" } else { "" };
        let fits = |pattern: &str, text: &Path| {
            let mut glob = GlobBuilder::new(pattern);
            let glob = glob.literal_separator(true).case_insensitive(any_case).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
        };
        match kind {
            "gitdir" | "worktree" => {
                let real = |dir: &Path| {
                    Some(globset::escape(self.tree.find_anywhere(dir).ok()?.path.to_str()?))
                };
                let pattern = match pattern.split_once('/') {
                    Some(("~", rest)) => format!("{}/{rest}", real(&variable("HOME")?)?),
                    Some((".", rest)) => format!("{}/{rest}", real(dir)?),
                    Some(("", _)) => pattern.into(),
                    _ => format!("**/{pattern}"),
                };
                let Places { git_dir, work_tree, .. } = self.places;
                Some(fits(&(pattern + below), if kind == "gitdir" { git_dir } else { work_tree }))
            }
            "onbranch" => {
                let head = self.inputs.head(self.tree, &self.places.git_dir)?;
                let branch = head.trim_ascii().strip_prefix(b"ref: refs/heads/")?;
                Some(fits(&format!("{pattern}{below}"), as_path(branch)))
            }
            "hasconfig" => {
                let pattern = pattern.strip_prefix("remote.*.url:")?;
                Some(self.urls.as_ref()?.iter().any(|url| fits(pattern, as_path(url))))
            }
            _ => None,
        }
    }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Those of `GIT_CONFIG_COUNT`, and then those that `git -c` passes to the programs it starts.
fn from_environment() -> Vec<Setting> {
    let bytes = |name: &str| std::env::var_os(name).map(OsString::into_vec);
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|it| it.parse().ok());
    let numbered = (0..count.unwrap_or(0usize)).map_while(|it| {
        bytes(&format!("GIT_CONFIG_KEY_{it}")).zip(bytes(&format!("GIT_CONFIG_VALUE_{it}")))
    });
    let passed = parameters(&bytes("GIT_CONFIG_PARAMETERS").unwrap_or_default());
    let folded = |(mut key, value): Setting| {
        let (first, last) = key.find_byte(b'.').zip(key.rfind_byte(b'.'))?;
        key[..first].make_ascii_lowercase();
        key[last..].make_ascii_lowercase();
        Some((key, value))
    };
    numbered.chain(passed).filter_map(folded).collect()
}

/// Words quoted for a shell, each `'key'='value'`, `'key=value'` or `'key'`.
fn parameters(text: &[u8]) -> Vec<Setting> {
    let (mut words, mut is_quoted, mut bytes) = (vec![Vec::new()], false, text.iter().copied());
    while let Some(byte) = bytes.next() {
        match (byte, words.last_mut()) {
            (b'\'', _) => is_quoted = !is_quoted,
            (b' ', _) if !is_quoted => words.push(Vec::new()),
            (b'\\', Some(word)) if !is_quoted => word.extend(bytes.next()),
            (_, word) => word.into_iter().for_each(|word| word.push(byte)),
        }
    }
    let setting = |word: &Vec<u8>| {
        let (key, value) = word.split_once_str("=").unwrap_or((word, b"true"));
        (key.into(), value.into())
    };
    words.iter().map(setting).collect()
}

fn user_dir() -> Option<PathBuf> {
    Some(variable("XDG_CONFIG_HOME").or_else(|| expanded(b"~/.config"))?.join("git"))
}

pub fn expanded(path: &[u8]) -> Option<PathBuf> {
    match as_path(path).strip_prefix("~") {
        Ok(rest) => Some(variable("HOME")?.join(rest)),
        Err(_) => (!path.is_empty()).then(|| as_path(path).into()),
    }
}

fn is_true(value: &[u8]) -> bool {
    !matches!(&value.to_ascii_lowercase()[..], b"" | b"0" | b"false" | b"no" | b"off")
}

fn parse(file: &[u8]) -> Vec<Setting> {
    let text = file[bom_length(file)..].replace("\r\n", "\n");
    let (mut bytes, mut section, mut settings) = (text.into_iter().peekable(), vec![], vec![]);
    while let Some(byte) = bytes.next() {
        match byte {
            b'#' | b';' => drop(bytes.find(|byte| *byte == b'\n')),
            b'[' => section = section_name(&mut bytes),
            _ if byte.is_ascii_alphabetic() => {
                let mut key = [&section[..], &[b'.', byte.to_ascii_lowercase()]].concat();
                while let Some(byte) = bytes.next_if(|it| it.is_ascii_alphanumeric() || *it == b'-')
                {
                    key.push(byte.to_ascii_lowercase());
                }
                while bytes.next_if(|byte| matches!(byte, b' ' | b'\t')).is_some() {}
                let has_value = bytes.next_if_eq(&b'=').is_some();
                settings.push((key, if has_value { value(&mut bytes) } else { b"true".into() }));
            }
            _ => {}
        }
    }
    settings
}

fn section_name(bytes: &mut impl Iterator<Item = u8>) -> Vec<u8> {
    let (mut name, mut is_quoted) = (Vec::new(), false);
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'\n', _) | (b']', false) => break,
            (b'"', _) => {
                is_quoted = !is_quoted;
                name.extend(is_quoted.then_some(b'.'));
            }
            (b'\\', true) => name.extend(bytes.next()),
            (_, true) => name.push(byte),
            (b' ' | b'\t', false) => {}
            (_, false) => name.push(byte.to_ascii_lowercase()),
        }
    }
    name
}

fn value(bytes: &mut impl Iterator<Item = u8>) -> Vec<u8> {
    // `length` leaves out the spaces at the end.
    let (mut value, mut length, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => break,
            b'#' | b';' if !is_quoted => {
                bytes.find(|byte| *byte == b'\n');
                break;
            }
            b' ' | b'\t' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => match bytes.next() {
                Some(b'\n') | None => continue,
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(b'b') => value.push(8),
                Some(other) => value.push(other),
            },
            _ => value.push(byte),
        }
        length = value.len();
    }
    value.truncate(length);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_those_that_git_lists() {
        let text = "\u{feff}# a = b\r\n[Core] ExcludesFile = \" a;b\" c  ; d\r\n\tignoreCase\n\
            [includeIf \"gitdir:~/W \\\"]/\"]\npath=x\\\n y\\t\\\\\n[old.Style]\nempty =\nlast = 1";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let listed = git.args(["config", "--list", "-f"]).arg(file.path()).output().unwrap().stdout;
        let line = |(key, value): Setting| format!("{}={}\n", key.as_bstr(), value.as_bstr());
        assert_eq!(
            parse(text.as_bytes()).into_iter().map(line).collect::<String>(),
            listed.to_str_lossy().replace("ignorecase", "ignorecase=true")
        );
    }
}
