//! A language's own syntax checker, as a second opinion where its grammar objects.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use lensfs_text::lines::{bom_length, line_end};
use lensfs_tree::Programs;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::facts::shorten;
use crate::languages::Language;

const TIME_LIMIT: Duration = Duration::from_secs(2);

/// By language: the command, and what comes before the line number in its complaints. Each one
/// only parses its standard input, and reads no start-up file.
const CHECKERS: [(&str, &str, &str); 7] = [
    ("shell", "bash --norc -O extglob -n", ": line "),
    ("shell/zsh", "zsh -f -n /dev/stdin", "/dev/stdin:"),
    ("go", "gofmt -e -l", "<standard input>:"),
    ("ruby", "ruby --disable=gems -W0 -c", "-:"),
    ("php", "php -n -l", " on line "),
    ("lua", "luac -p -", "stdin:"),
    ("zig", "zig fmt --color off --stdin", "<stdin>:"),
];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Valid,
    Invalid { program: &'static str, line: usize, message: String },
}

impl Language {
    /// `None` if no checker is installed, or it gave no answer in time. A program that lies under
    /// one of `project`'s directories is the project's own code, and is never run.
    pub fn check(&self, text: &[u8], project: &[PathBuf]) -> Option<Verdict> {
        self.check_with(text, &Programs::outside(project))
    }

    fn check_with(&self, text: &[u8], programs: &Programs) -> Option<Verdict> {
        let (_, command_line, marker) = CHECKERS.iter().find(|(id, ..)| *id == self.id)?;
        let (program, arguments) = command_line.split_once(' ')?;
        let mut command = Command::new(programs.find(program)?);
        // Variables such as RUBYOPT name code to load. A version manager's shim needs these two.
        command.env_clear().env("PATH", programs.search_path());
        command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
        // Ruby obeys a shebang line's `-r`, even when it only checks.
        let text = &text[bom_length(text)..];
        let text = if text.starts_with(b"#!") {
            &[b"\n", &text[line_end(text, 0)..]].concat()
        } else {
            text
        };
        let (status, output) = run(command.args(arguments.split(' ')), text)?;
        // Bash only warns of a here-document that is never closed.
        if status.success() && !(program == "bash" && output.contains("here-document")) {
            return Some(Verdict::Valid);
        }
        // A failure that names no line is the checker's own.
        output.lines().find_map(|complaint| {
            let (before, after) = complaint.split_once(marker)?;
            let cause = after.trim_start_matches(|c: char| c.is_ascii_digit() || ": ".contains(c));
            let line = after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
            let message = shorten(if cause.is_empty() { before } else { cause }, 160);
            Some(Verdict::Invalid { program, line, message })
        })
    }
}

/// Files in memory stand in for pipes, so that neither side can wait for the other.
fn run(command: &mut Command, input: &[u8]) -> Option<(ExitStatus, String)> {
    let file = || memfd_create("checker", MemfdFlags::CLOEXEC).map(File::from).ok();
    let (mut stdin, mut output) = (file()?, file()?);
    stdin.write_all(input).and_then(|()| stdin.rewind()).ok()?;
    command
        .stdin(stdin)
        .stderr(output.try_clone().ok()?)
        .stdout(Stdio::from(output.try_clone().ok()?));
    let mut child = command.current_dir("/").process_group(0).spawn().ok()?;
    let deadline = Instant::now() + TIME_LIMIT;
    while child.try_wait().ok()?.is_none() {
        if Instant::now() > deadline {
            // Either fails only if it has ended already.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
            return None;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 16).read_to_end(&mut bytes)).ok()?;
    Some((child.wait().ok()?, String::from_utf8_lossy(&bytes).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell() -> &'static Language {
        Language::by_id("shell").unwrap()
    }

    /// A directory with a `bash` that does what `script` says.
    fn with_bash(script: &str) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        // Another test's fork could inherit a descriptor that this process wrote the file through.
        let write = format!("printf '#!/bin/sh\\n%s\\n' '{script}' > bash; chmod +x bash");
        Command::new("sh").args(["-c", &write]).current_dir(&directory).status().unwrap();
        directory
    }

    #[test]
    fn bash_judges_a_script_and_does_not_run_it() {
        let directory = tempfile::tempdir().unwrap();
        let script = format!("touch {}/ran\n", directory.path().display());
        assert_eq!(shell().check(script.as_bytes(), &[]), Some(Verdict::Valid));
        assert!(!directory.path().join("ran").exists());
        for broken in ["#!/bin/sh\nfi\n", "cat <<END\ntext\n"] {
            let verdict = shell().check(broken.as_bytes(), &[]);
            assert!(matches!(verdict, Some(Verdict::Invalid { line: 2, .. })), "{verdict:?}");
        }
    }

    #[test]
    fn a_checker_in_the_project_is_not_run() {
        let directory = with_bash("exit 0");
        let check = |project| {
            shell().check_with(b"fi\n", &Programs::on_path(project, directory.path().into()))
        };
        assert_eq!(check(&[]), Some(Verdict::Valid));
        assert_eq!(check(&[directory.path().into()]), None);
    }

    #[test]
    fn a_checker_that_hangs_or_fails_gives_no_verdict() {
        for script in ["/bin/sleep 600", "echo no such version; exit 1"] {
            let directory = with_bash(script);
            assert_eq!(
                shell().check_with(b"fi\n", &Programs::on_path(&[], directory.path().into())),
                None
            );
        }
    }
}
