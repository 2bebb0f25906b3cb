//! Which servers there are: those of `known.toml`, and before them those of the user's config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lensfs_syntax::Language;
use serde::Deserialize;
use serde_json::{Map, Value};

use lensfs_tree::Programs;
use lensfs_workspace::failure::{Failure, InFile, Result, fail};

const KNOWN: &str = include_str!("known.toml");

pub struct ServerConfig {
    /// The longest that one view waits for servers.
    pub timeout: Duration,
    pub idle: Duration,
    pub max_servers: usize,
    /// The preferred first.
    pub profiles: Vec<Arc<Profile>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    timeout_seconds: Option<u16>,
    idle_seconds: Option<u32>,
    max_servers: Option<u8>,
    #[serde(default)]
    server: Vec<Map<String, Value>>,
}

/// How to run one kind of server.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    disabled: bool,
    pub command: Vec<String>,
    languages: Vec<String>,
    /// Names that mark a project's root. An earlier one wins, however far up it lies.
    pub roots: Vec<String>,
    restart_on: Vec<String>,
    pub diagnostics: Protocol,
    /// A text that it finds fault with, if it may pass over a file in silence.
    pub probe: Option<String>,
    /// `initializationOptions`
    pub options: Value,
    /// What `workspace/configuration` is answered from.
    pub settings: Value,
    pub env: BTreeMap<String, String>,
}

/// How to get all of a file's diagnostics, and not an early part of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// Ask if the server offers that. Else wait until it has published and fallen quiet.
    #[default]
    Auto,
    Pull,
    /// Ask, once it says that it has loaded the workspace.
    RustAnalyzer,
    /// It publishes once for each version.
    Clangd,
    /// It publishes in parts and with no version, but passes requests on to `tsserver`.
    Tsserver,
}

impl Profile {
    pub fn serves(&self, language: &Language) -> bool {
        self.languages.iter().any(|name| name == language.name)
    }

    /// Whether a file says how the project is built, so that a server is started anew if it changes.
    pub fn is_set_up_by(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        self.roots.iter().chain(&self.restart_on).any(|pattern| match pattern.split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == pattern,
        })
    }
}

impl ServerConfig {
    /// To be called before a mount is made, since it reads by path.
    pub fn load(programs: &Programs) -> Result<ServerConfig> {
        let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let base = chosen.filter(|base| base.is_absolute());
        let Some(base) = base.or_else(|| Some(std::env::home_dir()?.join(".config"))) else {
            return ServerConfig::parse("");
        };
        let path = base.join("lensfs/config.toml");
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => ServerConfig::parse(""),
            _ if !programs.is_outside(&path) => Err(Failure::invalid(
                "it lies in the project, whose files choose no command; set XDG_CONFIG_HOME",
            )),
            text => ServerConfig::parse(&text.in_file(&path)?),
        }
        .in_file(&path)
    }

    fn parse(text: &str) -> Result<ServerConfig> {
        let read = |text: &str| {
            toml::from_str::<Written>(text).map_err(|error| {
                let at = error.span().map_or(0, |span| span.start);
                let line = lensfs_text::lines::count_newlines(&text.as_bytes()[..at]) + 1;
                Failure::invalid(format!("line {line}: {}", error.message()))
            })
        };
        let (written, mut known, mut profiles) = (read(text)?, read(KNOWN)?.server, Vec::new());
        let over_known = |keys: Map<String, Value>| {
            let place = known.iter().position(|known| known.get("name") == keys.get("name"));
            let mut all = place.map(|place| known.remove(place)).unwrap_or_default();
            merge(&mut all, keys);
            all
        };
        let own: Vec<_> = written.server.into_iter().map(over_known).collect();
        for keys in own.into_iter().chain(known) {
            let profile = Profile::deserialize(Value::Object(keys))
                .map_err(|error| Failure::invalid(format!("in a [[server]]: {error}")))?;
            if profile.name.is_empty() || profile.command.is_empty() || profile.languages.is_empty()
            {
                fail!(INVAL, "a [[server]] that is not known needs name, command and languages");
            }
            profiles.extend((!profile.disabled).then(|| Arc::new(profile)));
        }
        let (timeout, idle) =
            (written.timeout_seconds.unwrap_or(12), written.idle_seconds.unwrap_or(600));
        let max_servers = written.max_servers.unwrap_or(4).into();
        if timeout == 0 || idle == 0 || max_servers == 0 {
            fail!(INVAL, "timeout_seconds, idle_seconds and max_servers must be above 0");
        }
        let (timeout, idle) =
            (Duration::from_secs(timeout.into()), Duration::from_secs(idle.into()));
        Ok(ServerConfig { timeout, idle, max_servers, profiles })
    }
}

/// So that setting one option keeps the others.
fn merge(all: &mut Map<String, Value>, more: Map<String, Value>) {
    for (key, value) in more {
        match (all.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            (_, value) => drop(all.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_server_comes_first_and_keeps_what_is_not_given() {
        let text = "\u{feff}[[server]]\r\nname = 'gopls'\r\noptions.staticcheck = true\r\n\
                    [[server]]\nname = 'ty'\ndisabled = true";
        let profiles = ServerConfig::parse(text).unwrap().profiles;
        assert_eq!([&profiles[0].name, &profiles[1].name], ["gopls", "pyright"]);
        assert_eq!(
            profiles[0].options.to_string(),
            r#"{"pullDiagnostics":true,"staticcheck":true}"#
        );
        assert!(profiles[2].is_set_up_by(Path::new("app/tsconfig.build.json")));
        assert!(!profiles[2].is_set_up_by(Path::new("tsconfig.ts")));
    }

    #[test]
    fn each_slip_is_named() {
        for (text, words) in [
            ("\ntimeout = 3", "line 2: unknown field `timeout`"),
            ("max_servers = 0", "must be above 0"),
            ("[[server]]\nname = 'zls'", "needs name, command and languages"),
            ("[[server]]\nname = 'ty'\ncommand = 'ty server'", "expected a sequence"),
            ("[[server", "line 1: "),
        ] {
            let message = ServerConfig::parse(text).err().unwrap().message();
            assert!(message.contains(words), "{message}");
        }
    }
}
