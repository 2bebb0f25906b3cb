//! A scratch project, its mount, and a shell in it.

pub mod git;
mod snapshot;
mod watchdog;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use lensfs_testing::seeds;
use serde_json::Value;
pub use snapshot::Snapshot;
use tempfile::TempDir;
use watchdog::Watchdog;

pub const BINARY: &str = env!("CARGO_BIN_EXE_lensfs");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Defined for every script. A shell's `-e` ignores `! COMMAND`, but stops at `fails COMMAND`.
pub const FAILS: &str = r#"fails() { if "$@"; then echo "did not fail: $*" >&2; return 1; fi; }"#;

pub struct Project {
    home: TempDir,
    pub source: PathBuf,
    /// The mount if there is one, else the source.
    pub root: PathBuf,
    daemon: Option<(u32, Watchdog)>,
    other_daemons: Vec<Watchdog>,
}

impl Project {
    pub fn new() -> Project {
        let home = tempfile::Builder::new().prefix("lensfs-test-").tempdir().unwrap();
        let source = home.path().canonicalize().unwrap().join("source");
        fs::create_dir(&source).unwrap();
        Project { home, root: source.clone(), source, daemon: None, other_daemons: Vec::new() }
    }

    pub fn from_fixture(name: &str) -> Project {
        let project = Project::new();
        project.sh(&format!("cp -r '{REPOSITORY}/tests/fixtures/{name}/.' ."));
        project
    }

    pub fn with(self, path: &str, bytes: impl AsRef<[u8]>) -> Project {
        self.put(path, bytes);
        self
    }

    pub fn mounted(self) -> Project {
        self.mounted_with("")
    }

    pub fn mounted_with(mut self, flags: &str) -> Project {
        self.sh(&format!("mkdir -p ../mount && lensfs mount {flags} . ../mount"));
        self.root = self.source.with_file_name("mount");
        let daemon = self.json(".@status,json")["pid"].as_u64().unwrap() as u32;
        self.daemon = Some((daemon, Watchdog::start(daemon)));
        self
    }

    /// Another mount of the source, with a daemon of its own.
    pub fn mount_again(&mut self, name: &str) -> PathBuf {
        self.sh(&format!("mkdir ../{name} && lensfs mount \"$SOURCE\" ../{name}"));
        let daemon = self.json(&format!("../{name}/.@status,json"))["pid"].as_u64().unwrap();
        self.other_daemons.push(Watchdog::start(daemon as u32));
        self.home().join(name)
    }

    pub fn home(&self) -> &Path {
        self.source.parent().unwrap()
    }

    pub fn daemon(&self) -> u32 {
        self.daemon.as_ref().unwrap().0
    }

    /// Writes straight to the source.
    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.source.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Reads straight from the source.
    pub fn get(&self, path: &str) -> Vec<u8> {
        fs::read(self.source.join(path)).unwrap()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path))
            .unwrap_or_else(|error| panic!("{path}: {error}\n{}", self.error()))
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Writes a view, and gives the receipt or the refusal.
    pub fn write(&self, path: &str, request: impl AsRef<[u8]>) -> Result<String, String> {
        use std::io::{Read, Write};
        let exchange = || {
            let mut view = fs::File::options()
                .read(true)
                .write(true)
                .truncate(true)
                .open(self.root.join(path))?;
            let mut receipt = String::new();
            view.write_all(request.as_ref())?;
            view.read_to_string(&mut receipt).map(|_| receipt)
        };
        exchange().map_err(|error| format!("{error}: {}", self.error()))
    }

    /// Under `timeout`, in the root, with this project's own state.
    pub fn command(&self, program: &str) -> Command {
        let servers =
            std::env::var("LENSFS_TEST_SERVERS").unwrap_or(format!("{REPOSITORY}/target/servers"));
        let path = format!(
            "{}:{servers}/bin:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "200", program]).current_dir(&self.root).stdin(Stdio::null());
        command
            .env("PATH", path)
            .env("PWD", &self.root)
            .env("SOURCE", &self.source)
            .env("LC_ALL", "C");
        command
            .env("XDG_STATE_HOME", self.home().join("state"))
            .env("XDG_CACHE_HOME", self.home().join("cache"));
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("XDG_CONFIG_HOME", self.home().join("config"))
            .env_remove("LENSFS_CALLER")
            .env_remove("LENSFS_LSP")
            .env_remove("LENSFS_SECRETS");
        // The timeline would keep nothing on a machine whose disk happens to be nearly full.
        command.env("LENSFS_KEEP_FREE", "0");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        command
    }

    /// The output of a bash script, every command of which must succeed.
    pub fn sh(&self, script: &str) -> String {
        self.shell("bash", &format!("set -o pipefail\n{script}"))
    }

    pub fn shell(&self, shell: &str, script: &str) -> String {
        let output =
            self.command(shell).args(["-ec", &format!("{FAILS}; {script}")]).output().unwrap();
        let [out, errors] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        assert!(output.status.success(), "{shell}: {script}\n{}\n{out}\n{errors}", output.status);
        out
    }

    /// As `sh`, but a failure gives its status and all that the script printed.
    pub fn try_sh(&self, script: &str) -> Result<String, String> {
        let script = format!("{FAILS}; {script}");
        let output =
            self.command("bash").args(["-eo", "pipefail", "-c", &script]).output().unwrap();
        let [out, errors] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        if output.status.success() {
            Ok(out)
        } else {
            Err(format!("{}\n{out}{errors}", output.status))
        }
    }

    fn error(&self) -> String {
        fs::read_to_string(self.root.join(".@error")).unwrap_or_default()
    }

    pub fn mountpoints(&self) -> Vec<PathBuf> {
        let all = lensfs_mount::mounts().unwrap().into_iter().map(|mount| mount.mountpoint);
        all.filter(|mountpoint| mountpoint.starts_with(self.home())).collect()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.root = "/".into();
        for mountpoint in self.mountpoints() {
            self.command("lensfs").arg("unmount").arg(mountpoint).status().unwrap();
        }
        let logs = fs::read_dir(self.home().join("state/lensfs")).into_iter().flatten().flatten();
        let log: String =
            logs.filter_map(|dir| fs::read_to_string(dir.path().join("log")).ok()).collect();
        let left = self.mountpoints();
        self.home.disable_cleanup(!left.is_empty());
        if std::thread::panicking() {
            return eprintln!("{log}");
        }
        assert!(left.is_empty(), "still mounted: {left:?}");
        assert!(!log.contains("panicked"), "{log}");
        assert!(self.daemon.as_ref().is_none_or(|(daemon, _)| !is_running(*daemon)));
    }
}

/// For a property whose every case mounts.
pub fn few_cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config { max_shrink_iters: 300, ..lensfs_testing::cases(cases) }
}

/// Writes a view of any mount, and gives what it then reads, or the refusal.
pub fn request(mount: &Path, view: &str, text: &str) -> Result<String, String> {
    use std::io::{Read, Write};
    let exchange = || {
        let mut view =
            fs::File::options().read(true).write(true).truncate(true).open(mount.join(view))?;
        let mut receipt = String::new();
        view.write_all(text.as_bytes())?;
        view.read_to_string(&mut receipt).map(|_| receipt)
    };
    let reason = || fs::read_to_string(mount.join(".@error")).unwrap_or_default();
    exchange().map_err(|error| format!("{error}: {}", reason()))
}

pub fn is_running(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// For what happens in the background. The patience is for a loaded machine, and is no target.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Every path below `dir`, with its type, mode, and bytes or target.
pub fn contents(dir: &Path) -> std::collections::BTreeMap<PathBuf, (u32, bstr::BString)> {
    use std::os::unix::{ffi::OsStringExt, fs::MetadataExt};
    let (mut found, mut pending) = (std::collections::BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(next) = pending.pop() {
        for path in fs::read_dir(next).unwrap().map(|entry| entry.unwrap().path()) {
            let stat = path.symlink_metadata().unwrap();
            let bytes = if stat.is_symlink() {
                path.read_link().unwrap().into_os_string().into_vec()
            } else if stat.is_file() {
                fs::read(&path).unwrap()
            } else {
                Vec::new()
            };
            assert!(stat.is_dir() || stat.len() == bytes.len() as u64, "the size of {path:?}");
            found.insert(path.strip_prefix(dir).unwrap().to_owned(), (stat.mode(), bytes.into()));
            pending.extend(stat.is_dir().then_some(path));
        }
    }
    found
}
