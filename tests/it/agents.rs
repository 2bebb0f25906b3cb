//! What lensfs relies on in real agents, imitated by scripts with their names. `scripts/try-agents`
//! drives the real ones.

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY};

const PRELUDE: &str = r#"#!/usr/bin/env node
const fs = require("fs"), { execSync, execFileSync } = require("child_process");
const words = process.argv.slice(2), read = (path) => fs.readFileSync(path, "utf8");
const flag = (name) => words.find((word) => word.startsWith(name + "="))?.slice(name.length + 1);
const say = (value) => console.log(JSON.stringify(value));
const shell = (line, input) => execSync(line, { input, detached: true, encoding: "utf8" });
const save = (path, text) => {
    fs.mkdirSync(require("path").dirname(path), { recursive: true });
    fs.writeFileSync(path + ".tmp.1.a", text, { flag: "wx" });
    fs.renameSync(path + ".tmp.1.a", path);
};
"#;

/// Runs `script`, in which `name` is a program with this body.
fn with_agent(project: &Project, name: &str, body: &str, script: &str) -> String {
    project.put(&format!("../bin/{name}"), format!("{PRELUDE}{body}"));
    project.sh(&format!(
        "chmod +x ../bin/*; mkdir -p ../tmp; export HOME=$(realpath ..); export PATH=$HOME/bin:$PATH TMPDIR=$HOME/tmp
        unset CODEX_HOME GEMINI_CLI_HOME OPENCODE_CONFIG_CONTENT\n{script}\nrmdir ../tmp"
    ))
}

fn lines(said: &str) -> Vec<Value> {
    said.lines().map(|line| serde_json::from_str(line).unwrap_or(line.into())).collect()
}

fn instructions(project: &Project) -> String {
    project.sh("lensfs cat .@help/agent")
}

const STEPS: &str =
    "lensfs log --json | grep -o '\"command\":[^,]*' | cut -d: -f2 | tac | xargs -d '\\n'";

#[test]
fn the_readme_shows_the_instructions() {
    let readme = std::fs::read_to_string(format!("{REPOSITORY}/README.md")).unwrap();
    assert!(readme.contains(&format!("```markdown\n{}```", instructions(&Project::new()))));
}

#[test]
fn claude_gets_the_instructions_after_the_users_and_a_hook_that_prints_nothing() {
    let project = Project::new().with("own.md", "mine");
    let body = r#"const dir = flag("--plugin-dir");
        if (!dir) return say(words);
        say([read(flag("--append-system-prompt-file")), read(flag("--append-subagent-system-prompt-file")), words.slice(3)]);
        const [{ hooks: [{ command }] }] = JSON.parse(read(dir + "/hooks/hooks.json")).hooks.UserPromptSubmit;
        say(shell(command, JSON.stringify({ prompt: "it's\nnew" }))); save("f", "x");"#;
    let script = "lensfs run -- claude --settings s --append-system-prompt-file own.md -- --append-system-prompt x
        lensfs log | sed -n 1p; lensfs run --no-setup -- claude -p; lensfs run -- claude mcp list; ls -A | xargs";
    let text = instructions(&project);
    assert_eq!(
        lines(&with_agent(&project, "claude", body, script)),
        [
            json!([
                format!("mine\n\n{text}"),
                text,
                ["--settings", "s", "--", "--append-system-prompt", "x"]
            ]),
            json!(""),
            json!("> it's new"),
            json!(["-p"]),
            json!(["mcp", "list"]),
            json!("f own.md")
        ]
    );
}

#[test]
fn an_agent_is_told_of_its_fork_and_its_hook_is_quiet_where_nothing_can_change() {
    let project = Project::new().with("f", "x");
    let body = r#"const text = read(flag("--append-system-prompt-file"));
        const [{ hooks: [{ command }] }] = JSON.parse(read(flag("--plugin-dir") + "/hooks/hooks.json")).hooks.UserPromptSubmit;
        say([text.match(/private fork `(\w+)`.*cat \.@merge/)?.[1], text == read(".@help/agent"), shell(command, "go")]);"#;
    let script = "lensfs run --fork one -- claude; lensfs run --fork two -- lensfs run -- claude
        LENSFS_FORK=elsewhere lensfs run --read-only -- claude";
    assert_eq!(
        lines(&with_agent(&project, "claude", body, script)),
        [json!(["one", true, ""]), json!(["two", true, ""]), json!([null, true, ""])]
    );
}

#[test]
fn codex_keeps_the_instructions_that_would_have_held() {
    let project = Project::new()
        .with("../.codex/config.toml", "developer_instructions = 'home'\n")
        .with("../.codex/work.config.toml", "developer_instructions = 'profile'\n")
        .with(".codex/config.toml", "developer_instructions = 'project'\n");
    let body = r#"const own = words.findLast((word) => word.startsWith("developer_instructions="));
        const hook = words.find((word) => word.startsWith("hooks.UserPromptSubmit="));
        console.log(own.match(/(\w+)\s+lensfs adds/)[1], hook.includes("checkpoint --prompt"), words.filter((it) => it != own && it != hook).join(" "));"#;
    let script = r#"lensfs run -- codex exec 2>&1 | cut -c-46
        printf '[hooks.state."/<session-flags>/config.toml:user_prompt_submit:0:0"]\n' >> ~/.codex/config.toml
        lensfs run -- codex -p work 2>&1
        printf '[projects."%s"]\ntrust_level = "trusted"\n' "$PWD" >> ~/.codex/config.toml
        lensfs run -- codex; lensfs run -- codex exec -c model=m -cdeveloper_instructions=flag go"#;
    assert_eq!(
        with_agent(&project, "codex", body, script),
        "lensfs: codex runs no hook until you trust it,\nhome true -c -c exec\nprofile true -c -c -p work\n\
         project true -c -c\nflag true -c model=m -c developer_instructions=flag -c -c exec go\n"
    );
}

#[test]
fn opencode_keeps_the_users_variable_and_gemini_is_told_of_the_hook() {
    let project = Project::new();
    let body = r#"const { model, instructions: [own, ours], plugin: [url] } = JSON.parse(process.env.OPENCODE_CONFIG_CONTENT);
        say([model, own, read(ours)]);
        import("data:text/javascript," + encodeURIComponent(read(new URL(url)))).then(async ({ Lensfs }) => {
            const hooks = await Lensfs({ directory: "." });
            await hooks.event({ event: { type: "session.created", properties: { info: { id: "sub", parentID: "main" } } } });
            for (const sessionID of ["main", "sub"]) await hooks["chat.message"]({ sessionID }, { parts: [{ type: "text", text: sessionID }] });
            fs.writeFileSync("f", "x");
        });"#;
    let script = r#"OPENCODE_CONFIG_CONTENT='{"model":"m","instructions":["own"]}' lensfs run -- opencode; lensfs log | sed -n 1p"#;
    let text = instructions(&project);
    assert_eq!(
        lines(&with_agent(&project, "opencode", body, script)),
        [json!(["m", "own", text]), json!("> main")]
    );

    let body = r#"say(read(flag("--include-directories") + "/GEMINI.md"));
        if (!fs.existsSync("../.gemini")) return;
        shell(JSON.parse(read("../.gemini/settings.json")).hooks.BeforeAgent[0].hooks[0].command, '{"prompt":"hooked"}');
        fs.writeFileSync("f", "y");"#;
    let script = r#"lensfs run -- gemini 2> ../advice; mkdir ../.gemini; echo "{$(tail -1 ../advice)}" > ../.gemini/settings.json
        lensfs run -- gemini 2>&1; lensfs log | sed -n 1p"#;
    assert_eq!(
        lines(&with_agent(&project, "gemini", body, script)),
        [json!(text), json!(text), json!("> hooked")]
    );
}

#[test]
fn each_quick_write_is_a_step_and_the_sandboxs_placeholders_are_none() {
    let body = r#"fs.writeFileSync(".git/config.worktree", ""); fs.mkdirSync(".claude/.cc-writes", { recursive: true });
        save("a", "1"); save("a", "2"); save("new/b", "3");
        const places = [".bashrc", ".git/config.lock"];
        execFileSync("bwrap", ["--dev-bind", "/", "/", ...places.flatMap((it) => ["--ro-bind", "/dev/null", process.cwd() + "/" + it]), "--", "rm", "-r", "docs"]);
        places.forEach((it) => fs.unlinkSync(it));
        save("c", "4");
        for (let round = 0; round < 4; round++) console.log(shell("echo back > .@undo; echo * $(cat a)").trim());"#;
    for start in ["lensfs run -- claude", "claude"] {
        let project = Project::new().with("docs/x", "x");
        project.sh("git init -q");
        let project = if start == "claude" { project.mounted() } else { project };
        let own = r#""claude's own edit""#;
        assert_eq!(
            with_agent(&project, "claude", body, &format!("{start}; {STEPS}")),
            format!(
                "a new 2\na docs new 2\na docs 2\na docs 1\n{own} {own} {own} \"rm -r docs\" {own} null null null null\n"
            ),
        );
    }
}

#[test]
fn a_patch_is_one_step_though_each_file_has_a_sandbox() {
    let body = r#"if (words[0] == "--helper") return fs.writeFileSync(words[1], "x");
        shell("touch first");
        for (const file of ["a", "b"]) {
            execFileSync("bwrap", ["--dev-bind", "/", "/", "--ro-bind", "/dev/null", process.cwd() + "/.place-" + file, "--new-session", "--", __filename, "--helper", file]);
        }
        console.log(shell("echo back > .@undo; ls").trim());"#;
    let project = Project::new().mounted();
    assert_eq!(with_agent(&project, "codex", body, "codex"), "first\n");
}

#[test]
fn its_own_write_to_a_view_has_the_size_written_and_no_view_is_instructions() {
    let body = r#"for (const [view, request] of [[".@edit", '{"file":"f","old":"1","content":"11"}'], [".@undo", "back"]]) {
            save(view, request);
            console.log(fs.statSync(view).size == request.length, read("f"), read(view).slice(0, 8));
        }
        say([".@show/CLAUDE.md", ".@search/AGENTS.md", ".@at/start/GEMINI.md", ".@search/GEMINI%2Emd"].map(fs.existsSync));
        console.log(shell("cat .@find/GEMINI.md .@at/start/GEMINI.md").includes("rules"));"#;
    let project = Project::new().with("f", "1").with("GEMINI.md", "rules");
    assert_eq!(
        with_agent(&project, "claude", body, "lensfs run -- claude"),
        "true 11 ok: edit\ntrue 1 ok: edit\n[false,false,false,true]\ntrue\n"
    );
}
