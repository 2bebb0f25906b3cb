//! Running git so that it can only read its own directory, and cannot outlive its use.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use lensfs_tree::{FoundFile, Programs, Tree, fd_path};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};

use lensfs_text::scan::show_line;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::limits::QUERY_TIME;
use lensfs_workspace::source::GitSettings;

const CHECK_EVERY: Duration = Duration::from_millis(20);
/// What is past this in a line of git's is dropped.
const LONGEST_LINE: u64 = 1 << 16;
/// The `libc` crate lacks it. It is 10 on every architecture but PA-RISC.
const F_SETSIG: libc::c_int = 10;

const ENVIRONMENT: [(&str, &str); 12] = [
    // With these, git builds no path from where its directory lies, which a mount may hide.
    ("GIT_COMMON_DIR", "."),
    ("GIT_WORK_TREE", "."),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    // A git too old for the first still tries to fetch, and the second allows it no way to.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_FLUSH", "1"),
    ("LC_ALL", "C"),
];

/// Over a repository's own settings, where those name a program or a file. Each command also turns
/// off the programs that only it would run.
const SETTINGS: [&str; 8] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.attributesFile=/dev/null",
    "core.warnAmbiguousRefs=false",
    "diff.orderFile=/dev/null",
    "log.showSignature=false",
    "mailmap.file=/dev/null",
    "mailmap.blob=HEAD:.mailmap",
];

pub struct Launcher {
    program: PathBuf,
    search_path: OsString,
    /// Git starts here, by the descriptor.
    common_dir: FoundFile,
    /// From there.
    git_dir: PathBuf,
}

/// A running git, which is killed when this is dropped.
pub struct GitProcess {
    child: std::process::Child,
    socket: UnixStream,
    /// Its standard error.
    lifeline: PipeReader,
    is_reaped: bool,
}

/// What git prints, for as long as a budget lasts.
pub struct GitOutput<'a>(BufReader<Patient<'a>>);

struct Patient<'a> {
    socket: &'a UnixStream,
    budget: &'a Budget<'a>,
    deadline: Option<Instant>,
}

impl Launcher {
    /// A `git` that lies in the workspace is the project's own code, and is never run.
    pub fn new(tree: &Tree, settings: &GitSettings) -> Result<Launcher> {
        Launcher::at(tree, &settings.places.git_dir, &settings.places.common_dir)
    }

    pub fn at(tree: &Tree, git_dir: &Path, common_dir: &Path) -> Result<Launcher> {
        let programs = Programs::outside(&[tree.path().into()]);
        let Some(program) = programs.find("git") else {
            fail!(NOENT, "there is no git on lensfs's PATH");
        };
        let git_dir = match git_dir.strip_prefix(common_dir) {
            Ok(below) => Path::new(".").iter().chain(below).collect(),
            Err(_) => git_dir.into(),
        };
        Ok(Launcher {
            program,
            search_path: programs.search_path(),
            common_dir: tree.find_anywhere(common_dir)?,
            git_dir,
        })
    }

    /// Whether its directory is still the one at that path.
    pub fn is_in_place(&self, tree: &Tree) -> bool {
        let now = tree.find_anywhere(&self.common_dir.path);
        now.is_ok_and(|now| now.stat.st_ino == self.common_dir.stat.st_ino)
    }

    /// With no `input`, git reads what [`GitProcess::send`] writes.
    pub fn start<Word: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = Word>,
        input: Option<&[u8]>,
    ) -> Result<GitProcess> {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(ENVIRONMENT).env("GIT_DIR", &self.git_dir);
        command.env("PATH", &self.search_path);
        command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
        command.arg("--no-pager").args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(arguments).current_dir(fd_path(&self.common_dir)).process_group(0);
        GitProcess::start(command, input)
            .map_err(|error| Failure::from(error).within("cannot run git"))
    }
}

impl GitProcess {
    fn start(mut command: Command, input: Option<&[u8]>) -> io::Result<GitProcess> {
        let ((socket, theirs), (lifeline, errors)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_read_timeout(Some(CHECK_EVERY))?;
        let stdin: Stdio = match input {
            None => OwnedFd::from(theirs.try_clone()?).into(),
            Some(input) => {
                let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
                file.write_all(input).and_then(|()| file.rewind())?;
                file.into()
            }
        };
        // It is read only at the end, so git must not wait for room in it.
        fcntl_setfl(&errors, OFlags::NONBLOCK)?;
        fcntl_setfl(&lifeline, OFlags::NONBLOCK)?;
        command.stdin(stdin).stdout(OwnedFd::from(theirs)).stderr(errors.try_clone()?);
        let process = GitProcess { child: command.spawn()?, socket, lifeline, is_reaped: false };
        tracing::debug!(pid = process.child.id(), "started git");
        kill_on_close(&errors, process.child.id());
        Ok(process)
    }

    pub fn send(&self, bytes: &[u8]) -> Result<()> {
        Ok((&self.socket).write_all(bytes)?)
    }

    pub fn output<'a>(&'a self, budget: &'a Budget<'a>) -> GitOutput<'a> {
        GitOutput(BufReader::new(Patient { socket: &self.socket, budget, deadline: None }))
    }

    /// For a git whose output has ended. A failure is in its own words.
    pub fn finish(mut self, budget: &Budget<'_>) -> Result<()> {
        let mut pause = Duration::from_micros(20);
        let status = loop {
            match self.child.try_wait()? {
                Some(status) => break status,
                None if budget.is_spent() => return Err(too_slow()),
                None => std::thread::sleep(pause),
            }
            pause = CHECK_EVERY.min(pause * 2);
        };
        self.is_reaped = true;
        if status.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        // It fails only where there is no more to read.
        let _ = self.lifeline.read_to_end(&mut said);
        let lacks = ["lazy fetch", "promisor", "unable to read", "Cannot read blob", "bad object"];
        if lacks.iter().any(|words| said.contains_str(words)) {
            return Err(missing());
        }
        let last = ByteSlice::lines(&said[..]).next_back().map_or(status.to_string(), show_line);
        fail!(IO, "git: {}", last.trim_start_matches("fatal: "))
    }
}

impl Drop for GitProcess {
    fn drop(&mut self) {
        if !self.is_reaped {
            // Either fails only if it has ended already.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Has the kernel kill a process group when the pipe's reader closes, as it does if this process is
/// killed. A parent-death signal would cost a `fork`, and come when the starting thread ends.
fn kill_on_close(pipe: &PipeWriter, group: u32) {
    let fd = pipe.as_raw_fd();
    // SAFETY: these calls take plain numbers, and the descriptor is open. Where they fail, git
    // still ends at its next read or write.
    unsafe {
        libc::fcntl(fd, libc::F_SETOWN, -(group as libc::c_int));
        libc::fcntl(fd, F_SETSIG, libc::SIGKILL);
        libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK | libc::O_ASYNC);
    }
}

pub fn missing() -> Failure {
    let words = "git lacks an object for it, as a partial clone does, and lensfs fetches nothing";
    Failure::new(Errno::STALE, words)
}

fn too_slow() -> Failure {
    Failure::new(Errno::TIMEDOUT, format!("git had not finished after {} s", QUERY_TIME.as_secs()))
}

fn explained(error: io::Error) -> Failure {
    if error.kind() == ErrorKind::TimedOut { too_slow() } else { error.into() }
}

impl GitOutput<'_> {
    /// One that comes before the budget's.
    pub fn deadline(&mut self, deadline: Option<Instant>) {
        self.0.get_mut().deadline = deadline;
    }

    /// Without its ending. `None` at the end.
    pub fn line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        (&mut self.0).take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(explained)?;
        match line.pop() {
            None => return Ok(None),
            Some(b'\n') => {}
            Some(_) => drop(self.0.skip_until(b'\n').map_err(explained)?),
        }
        Ok(Some(line))
    }

    pub fn bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).map_err(explained).map(|()| bytes)
    }
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.budget.is_spent() && self.deadline.is_none_or(|end| Instant::now() < end) {
            match self.socket.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(0),
                outcome => return outcome,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn sleeper() -> GitProcess {
        let mut command = Command::new("sleep");
        command.arg("600").process_group(0);
        GitProcess::start(command, None).unwrap()
    }

    #[test]
    fn a_silent_child_is_given_up_at_the_deadline() {
        let (process, budget) = (sleeper(), Budget::of(CHECK_EVERY));
        assert_eq!(process.output(&budget).line().unwrap_err().errno(), Errno::TIMEDOUT);
        let entry = format!("/proc/{}", process.child.id());
        drop(process);
        assert!(!std::path::Path::new(&entry).exists());
    }

    #[test]
    fn a_child_dies_when_its_lifeline_closes() {
        let mut process = sleeper();
        process.lifeline = io::pipe().unwrap().0;
        assert_eq!(process.child.wait().unwrap().signal(), Some(libc::SIGKILL));
        process.is_reaped = true;
    }
}
