//! An agent's command line and environment, while lensfs adds to them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Agent;

#[derive(Default)]
pub struct Launch {
    /// Without the program.
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// What the user is to be told.
    pub notes: Vec<String>,
    pub(super) instructions: String,
    /// Where the agent starts.
    pub(super) dir: PathBuf,
    /// Removed when this is dropped.
    files: Option<TempDir>,
}

/// `words` are a program and its arguments, which stay as they are unless it is an agent.
pub fn set_up(words: &[OsString], dir: &Path, instructions: Option<String>) -> Launch {
    let plain = || Launch { arguments: words[1..].into(), dir: dir.into(), ..Launch::default() };
    let has_session = |agent: &&Agent| {
        words.get(1).is_none_or(|first| agent.errands.iter().all(|it| first != *it))
    };
    let Some((agent, instructions)) =
        Agent::of_program(&words[0]).filter(has_session).zip(instructions)
    else {
        return plain();
    };
    let mut launch = Launch { instructions, ..plain() };
    match (agent.set_up)(&mut launch) {
        Ok(()) => launch,
        Err(error) => {
            let note = format!(
                "{} is not set up ({error:#}); give it the text of `lensfs cat .@help/agent` yourself",
                agent.name
            );
            Launch { notes: vec![note], ..plain() }
        }
    }
}

impl Launch {
    /// The command that marks the prompt on its standard input.
    pub(super) fn hook(&self) -> Result<[String; 3]> {
        let program = std::env::current_exe()?.into_os_string().into_string().ok();
        Ok([
            program.context("lensfs's own path is not UTF-8")?,
            "checkpoint".into(),
            "--prompt".into(),
        ])
    }

    /// The same, for a shell.
    pub(super) fn hook_line(&self) -> Result<String> {
        let [program, rest @ ..] = self.hook()?;
        Ok(format!("'{}' {}", program.replace('\'', r"'\''"), rest.join(" ")))
    }

    /// Makes a file that lasts as long as the run, and gives the directory that its path starts at.
    pub(super) fn file(&mut self, path: &str, text: &str) -> Result<String> {
        let files = match &mut self.files {
            Some(files) => files,
            none => none.insert(
                tempfile::Builder::new()
                    .prefix("lensfs-agent-")
                    .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                    .tempdir()?,
            ),
        };
        let (top, whole) = (files.path(), files.path().join(path));
        std::fs::create_dir_all(whole.parent().unwrap_or(top))?;
        std::fs::write(whole, text)?;
        top.to_str().map(String::from).context("the temporary directory's path is not UTF-8")
    }

    /// Adds an argument before the user's, and so before any subcommand or `--`.
    pub(super) fn prepend(&mut self, word: impl Into<OsString>) {
        self.arguments.insert(0, word.into());
    }

    /// Takes out each use of a flag whose value fits, and gives those values.
    pub(super) fn take(&mut self, flags: &[&str], fits: impl Fn(&[u8]) -> bool) -> Vec<OsString> {
        let (mut values, mut at) = (Vec::new(), 0);
        while let Some(word) = self.arguments.get(at).filter(|word| *word != "--") {
            let value = |flag: &&str| match word.as_bytes().strip_prefix(flag.as_bytes())? {
                [] => Some((self.arguments.get(at + 1)?.as_bytes(), 2)),
                [b'=', value @ ..] => Some((value, 1)),
                value => (!flag.starts_with("--")).then_some((value, 1)),
            };
            match flags.iter().find_map(value).filter(|(value, _)| fits(value)) {
                Some((value, words)) => {
                    values.push(OsString::from_vec(value.into()));
                    self.arguments.drain(at..at + words);
                }
                None => at += 1,
            }
        }
        values
    }

    /// The last value of a flag, which stays where it is.
    pub(super) fn value(&self, flags: &[&str]) -> Option<OsString> {
        Launch { arguments: self.arguments.clone(), ..Launch::default() }
            .take(flags, |_| true)
            .pop()
    }

    /// The user's own instructions, and then those of lensfs.
    pub(super) fn after(&self, own: Option<&str>) -> String {
        own.map_or(String::new(), |own| format!("{own}\n\n")) + &self.instructions
    }
}
