//! How Codex takes instructions and a hook for one run.
//!
//! A `-c` replaces what its files say, so the instructions that would have held are looked up.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::Launch;

const INSTRUCTIONS: &str = "developer_instructions";
const HOOKS: &str = "hooks.UserPromptSubmit";

pub fn set_up(launch: &mut Launch) -> Result<()> {
    let home = std::env::var_os("CODEX_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".codex"))).unwrap_or_default();
    // Those after a subcommand would replace all before it, so all go to the front.
    let given = launch.take(&["-c", "--config"], |value| value.contains(&b'='));
    let setting = |key: &str| {
        let mut pairs = given.iter().rev().filter_map(|it| it.to_str()?.split_once('='));
        let (_, text) = pairs.find(|(name, _)| name.trim() == key)?;
        Some(
            text.trim()
                .parse()
                .unwrap_or_else(|_| Value::from(text.trim().trim_matches(['"', '\'']))),
        )
    };
    let layers = layers(launch, &home)?;
    let own = setting(INSTRUCTIONS)
        .or_else(|| layers.iter().rev().find_map(|it| it.get(INSTRUCTIONS).cloned()));
    let instructions = Value::from(launch.after(own.as_ref().and_then(Value::as_str)));
    let mut hooks = setting(HOOKS).and_then(|it| it.as_array().cloned()).unwrap_or_default();
    hooks.push(
        format!(
            r#"{{ hooks = [{{ type = "command", command = {} }}] }}"#,
            Value::from(launch.hook_line()?)
        )
        .parse()?,
    );
    let ours =
        [format!("{INSTRUCTIONS}={instructions}"), format!("{HOOKS}={}", Value::from(hooks))];
    for setting in given.iter().cloned().chain(ours.map(Into::into)).rev() {
        launch.prepend(setting);
        launch.prepend("-c");
    }
    let trusted =
        layers.iter().filter_map(|it| it.get("hooks")?.get("state")?.as_table()).flatten();
    if !trusted
        .into_iter()
        .any(|(key, _)| key.contains("session-flags") && key.contains("user_prompt_submit"))
    {
        launch.notes.push("codex runs no hook until you trust it, so its prompts are not marked. For that, trust lensfs's under /hooks in codex".into());
    }
    Ok(())
}

/// Its files of settings, the weakest first. A project's count only if the user trusts it.
fn layers(launch: &Launch, home: &Path) -> Result<Vec<Table>> {
    let profile = launch
        .value(&["-p", "--profile"])
        .map(|name| home.join(format!("{}.config.toml", name.display())));
    let own =
        ["/etc/codex/config.toml".into(), home.join("config.toml")].into_iter().chain(profile);
    let mut layers = own.map(|path| read(&path)).collect::<Result<Vec<_>>>()?;
    let start = launch.dir.join(launch.value(&["-C", "--cd"]).unwrap_or_default());
    let start = start.canonicalize().unwrap_or(start);
    let depth = start.ancestors().position(|dir| dir.join(".git").exists()).unwrap_or(0);
    let mut is_trusted = false;
    for dir in start.ancestors().take(depth + 1).collect::<Vec<_>>().into_iter().rev() {
        let level = |layer: &Table| {
            Some(
                layer.get("projects")?.get(dir.to_str()?)?.get("trust_level")?.as_str()?
                    == "trusted",
            )
        };
        is_trusted = layers.iter().take(2).rev().find_map(level).unwrap_or(is_trusted);
        if is_trusted {
            layers.push(read(&dir.join(".codex/config.toml"))?);
        }
    }
    Ok(layers)
}

fn read(path: &Path) -> Result<Table> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    // The parser's message would quote the file, which may hold keys.
    text.parse().ok().with_context(|| format!("{} is not valid TOML", path.display()))
}
