//! Colour and the pager, by git's conventions.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};
use clap::ColorChoice;

use super::arguments::Display;
use super::print;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::Blue.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub struct Screen {
    pub is_terminal: bool,
    pub has_colour: bool,
    pager: Option<OsString>,
}

impl Screen {
    pub fn new(display: &Display) -> Screen {
        let (is_terminal, variable) = (std::io::stdout().is_terminal(), std::env::var_os);
        let has_colour = match display.color {
            ColorChoice::Auto => {
                is_terminal
                    && variable("NO_COLOR").is_none_or(|it| it.is_empty())
                    && variable("TERM").is_some_and(|it| it != "dumb")
            }
            choice => choice == ColorChoice::Always,
        };
        let less = || {
            let path = variable("PATH")?;
            std::env::split_paths(&path)
                .any(|dir| dir.join("less").is_file())
                .then(|| "less".into())
        };
        let pager = variable("GIT_PAGER").or_else(|| variable("PAGER")).or_else(less);
        let pager =
            pager.filter(|it| is_terminal && !display.no_pager && !it.is_empty() && it != "cat");
        Screen { is_terminal, has_colour, pager }
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.into()
        }
    }

    pub fn page(&self, text: &str) -> Result<()> {
        let Some(pager) = self.pager.as_ref().filter(|_| !text.is_empty()) else {
            return print(text.as_bytes());
        };
        // Ctrl-C is for the pager, which must not be left behind on the terminal.
        signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
        let unset = [("LESS", "FRX"), ("LV", "-c")]
            .into_iter()
            .filter(|(name, _)| std::env::var_os(name).is_none());
        let mut command = Command::new("sh");
        let mut child = command
            .arg("-c")
            .arg(pager)
            .envs(unset)
            .stdin(Stdio::piped())
            .spawn()
            .context("cannot start the pager")?;
        // It fails if the user quits before the end.
        let _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
        let is_missing = matches!(child.wait()?.code(), Some(126 | 127));
        ensure!(!is_missing, "cannot run the pager `{}`; give --no-pager", pager.display());
        Ok(())
    }
}
