//! How Claude Code, opencode and Gemini CLI take instructions and a hook for one run.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Launch;

pub fn claude(launch: &mut Launch) -> Result<()> {
    // Of each of these it takes only one, so the user's text goes into our file.
    for flag in ["--append-system-prompt", "--append-subagent-system-prompt"] {
        let (from_file, mut own) = (format!("{flag}-file"), Vec::new());
        if let Some(path) = launch.take(&[&from_file], |_| true).pop() {
            let bytes = std::fs::read(launch.dir.join(&path))
                .with_context(|| path.display().to_string())?;
            own.push(String::from_utf8_lossy(&bytes).into_owned());
        }
        own.extend(launch.take(&[flag], |_| true).pop().map(|text| text.to_string_lossy().into()));
        let own = own.into_iter().reduce(|one, other| format!("{one}\n\n{other}"));
        let name = format!("{}.md", flag.trim_start_matches('-'));
        let dir = launch.file(&name, &launch.after(own.as_deref()))?;
        launch.prepend(format!("{from_file}={dir}/{name}"));
    }
    // Unlike `--settings`, a plugin comes beside any that the user gives.
    let hook = json!({ "type": "command", "command": launch.hook_line()? });
    let hooks = json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [hook] }] } });
    launch.file("lensfs/.claude-plugin/plugin.json", r#"{"name":"lensfs"}"#)?;
    let dir = launch.file("lensfs/hooks/hooks.json", &hooks.to_string())?;
    launch.prepend(format!("--plugin-dir={dir}/lensfs"));
    Ok(())
}

pub fn opencode(launch: &mut Launch) -> Result<()> {
    const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
    let mut config = match std::env::var(CONFIG).ok().filter(|text| !text.trim().is_empty()) {
        Some(text) => {
            serde_json::from_str(&text).with_context(|| format!("{CONFIG} is not plain JSON"))?
        }
        None => serde_json::Map::new(),
    };
    let plugin = include_str!("opencode.js").replace("HOOK", &json!(launch.hook()?).to_string());
    launch.file("lensfs.js", &plugin)?;
    let dir = launch.file("lensfs.md", &launch.after(None))?;
    for (key, item) in [
        ("instructions", format!("{dir}/lensfs.md")),
        ("plugin", format!("file://{dir}/lensfs.js")),
    ] {
        let list = config.entry(key).or_insert(json!([])).as_array_mut();
        list.with_context(|| format!("`{key}` in {CONFIG} is no list"))?.push(item.into());
    }
    launch.variables.push((CONFIG, Value::from(config).to_string()));
    Ok(())
}

/// It takes a hook only from the user's or the project's settings, or from a file that root owns.
pub fn gemini(launch: &mut Launch) -> Result<()> {
    const HOOK: &str = "! printenv LENSFS_RUN >/dev/null || lensfs checkpoint --prompt";
    let dir = launch.file("GEMINI.md", &launch.after(None))?;
    launch.prepend(format!("--include-directories={dir}"));
    let home = std::env::var_os("GEMINI_CLI_HOME").map(Into::into).or_else(std::env::home_dir);
    let is_hooked = home.iter().chain([&launch.dir]).any(|dir| {
        std::fs::read_to_string(dir.join(".gemini/settings.json"))
            .is_ok_and(|it| it.contains("checkpoint --prompt"))
    });
    if !is_hooked {
        let hooks =
            json!({ "BeforeAgent": [{ "hooks": [{ "type": "command", "command": HOOK }] }] });
        launch.notes.push(format!("gemini takes no hook for one run, so its prompts are not marked. For that, add to ~/.gemini/settings.json:\n\"hooks\": {hooks}"));
    }
    Ok(())
}
