//! What `log`, `diff`, `status`, `checkpoint` and `undo` share: views of the whole workspace, with
//! their options made from flags.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::arguments::WorkspaceArguments;
use super::client::{Client, Follower};
use super::farewell::quoted;
use super::location::Location;
use super::progress::while_waiting;

pub const RUNS: &str = ".@status,runs,json";

pub struct CliSession {
    client: Client,
    pub location: Location,
}

/// `,NAME=VALUE`, or nothing.
pub fn option(name: &str, value: Option<impl ToString>) -> String {
    let escaped = |text: String| text.replace('%', "%25").replace('/', "%2F").replace(',', "%2C");
    value.map(|value| format!(",{name}={}", escaped(value.to_string()))).unwrap_or_default()
}

pub fn flag(name: &str, is_on: bool) -> String {
    if is_on { format!(",{name}") } else { String::new() }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |items| items)
}

impl CliSession {
    pub fn open(place: &WorkspaceArguments) -> Result<CliSession> {
        Ok(CliSession {
            client: Client::for_one_command(place)?.at_root(),
            location: place.locate()?,
        })
    }

    /// The real path from which views are named.
    pub fn root(&self) -> &Path {
        match &self.client {
            Client::Mounted { root, .. } => root,
            Client::Direct(..) => &self.location.root,
        }
    }

    pub fn is_in_fork(&self) -> bool {
        match &self.client {
            Client::Mounted { root, .. } => super::project::fork_around(root).is_some(),
            Client::Direct(engine, _) => engine.fork().is_some(),
        }
    }

    pub fn read(&self, view: impl AsRef<Path>) -> Result<Vec<u8>> {
        let view = view.as_ref();
        while_waiting("reading the timeline".into(), |follower| self.client.read(view, follower))
            .map_err(reworded)
    }

    /// With no sign of progress.
    pub fn json(&self, view: impl AsRef<Path>) -> Result<Value> {
        Ok(serde_json::from_slice(
            &self.client.read(view.as_ref(), Follower::NONE).map_err(reworded)?,
        )?)
    }

    /// Gives the receipt.
    pub fn write(&self, view: &str, data: &[u8]) -> Result<Vec<u8>> {
        let label = if view.starts_with(".@undo") { "undoing" } else { "writing" };
        while_waiting(label.into(), |follower| self.client.write(view.as_ref(), data, follower))
            .map_err(reworded)
    }

    pub fn globs(&self, globs: &[String]) -> String {
        globs.iter().map(|glob| option("glob", Some(self.location.filter(glob)))).collect()
    }

    /// The option for a caller, which a run's program or process id may stand for: the one that
    /// is running, or else the latest.
    pub fn caller(&self, name: Option<&str>) -> Result<String> {
        let Some(name) = name else { return Ok(String::new()) };
        let status = self.json(RUNS)?;
        let fits = |run: &&Value| {
            run["program"] == name || name.parse::<u64>().is_ok_and(|pid| run["pid"] == pid)
        };
        let fitting = || items(&status["started"]).iter().filter(fits);
        let is_running = |run: &&Value| {
            let is_same = |it: &Value| it["caller"] == run["caller"] && it["pid"] == run["pid"];
            items(&status["runs"]).iter().any(is_same)
        };
        let mut callers: Vec<&str> =
            fitting().filter(is_running).map(|run| text(&run["caller"])).collect();
        if callers.is_empty() {
            callers.extend(fitting().next().map(|run| text(&run["caller"])));
        }
        let is_own_name = || {
            self.json(format!(".@timeline,json,prompts,limit=1{}", option("caller", Some(name))))
                .is_ok()
        };
        match callers[..] {
            [_, ..] if is_own_name() => Ok(option("caller", Some(name))),
            [] | [_] => Ok(option("caller", callers.first().or(Some(&name)))),
            _ => bail!("{name} is running more than once here; name one of {}", callers.join(", ")),
        }
    }
}

/// A failure without the name of a view, which the user did not write, and with its advice as flags.
fn reworded(failure: lensfs_engine::Failure) -> anyhow::Error {
    let message = format!("{failure:#}");
    let named =
        message.split_once(": ").filter(|(view, _)| view.contains(".@") && view.contains(','));
    anyhow!(with_flags(named.map_or(&message, |(_, cause)| cause)))
}

fn with_flags(refusal: &str) -> String {
    let flag = |option: &str| match option.split_once('=') {
        Some((name, value)) => {
            let value = lensfs_engine::decode(value.as_bytes());
            format!(" --{name} {}", quoted(&String::from_utf8_lossy(&value)))
        }
        None => format!(" --{option}"),
    };
    let advice = refusal.split_once("Write the same to '.@undo,");
    match advice.and_then(|(before, rest)| Some((before, rest.split_once('\'')?))) {
        Some((before, (options, after))) => {
            format!(
                "{before}Run it with{}{after}",
                options.split(',').map(flag).collect::<String>()
            )
        }
        None => refusal.replace(" ,force", " --force").replace(" ,glob=!.git", " --glob '!.git'"),
    }
}
