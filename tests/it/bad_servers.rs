//! Servers that are missing, misbehave, or would be the project's own choice.

use serde_json::json;

use crate::servers::{configured, places, server};
use crate::support::{Project, REPOSITORY, contents, eventually, is_running};

/// The config of a server for Python, with arguments for `fake_server.py`.
pub fn fake(arguments: &[&str]) -> String {
    let script = format!("{REPOSITORY}/tests/fixtures/fake_server.py");
    let command = json!([&["python3", &script], arguments].concat());
    format!("[[server]]\nname = 'fake'\nlanguages = ['python']\ncommand = {command}\n")
}

fn project(config: &str) -> Project {
    configured(Project::new(), config).with("a.py", "x = 1\n")
}

fn reason(project: &Project, view: &str) -> String {
    let found = project.json(&format!("{view},json"));
    assert_eq!(found["checked"], 0, "{found}");
    found["unchecked"][0]["reason"].as_str().unwrap().into()
}

#[test]
fn a_server_that_fails_leaves_a_file_unchecked_with_its_syntax_errors() {
    for (fault, words) in [
        ("crashes", "fake: it ended (exit status 1): fatal: out of luck"),
        ("babbles", "fake: it sent a line that is no header"),
        ("boasts", "fake: it sent no length, or one over 64 MiB"),
        ("shrugs", "fake: it sent an answer of an unknown form"),
        ("refuses", "fake: not today"),
    ] {
        let project = project(&fake(&[fault])).with("b.py", "def (\n").mounted_with("--lsp");
        assert_eq!(
            project.read("a.py.@check"),
            format!("unchecked: a.py: {words}\n1 file unchecked\n")
        );
        assert_eq!(reason(&project, "b.py.@check"), words);
        assert!(project.read("b.py.@check").starts_with("b.py:1:5: error: syntax error"));
    }
}

#[test]
fn a_slow_server_costs_one_view_its_timeout_and_holds_up_nothing_else() {
    for (fault, is_silent) in
        [("sleeps", true), ("hangs", true), ("stalls", false), ("ignores", false)]
    {
        let config = format!("timeout_seconds = 1\n{}", fake(&[fault]));
        let project =
            project("").with("../config/lensfs/config.toml", config).mounted_with("--lsp");
        assert_eq!(reason(&project, "a.py.@check"), "fake: no answer in 1 s; try again");
        if is_silent {
            assert_eq!(server(&project, "fake")["state"], "silent");
            assert!(reason(&project, "a.py.@check").contains("silent for"));
        }
    }
    let project = project(&fake(&["hangs"])).mounted_with("--lsp");
    let script = r#"for reader in $(seq 20); do cat a.py.@check,limit=$reader > ../found & readers+=" $!"; done
        until grep -q 'fake, in ., busy' .@status; do sleep 0.01; done
        echo 'x = 2' > a.py.@lines/1; echo 'y = 3' >> a.py; cat a.py.@lines/1- ../found; kill $readers"#;
    assert_eq!(project.sh(script), "x = 2\ny = 3\n");
}

#[test]
fn an_early_empty_list_is_not_the_answer() {
    let project = project(&fake(&["dribbles"])).mounted_with("--lsp");
    assert!(project.read("a.py.@check").starts_with("a.py:1:1: error: x = 1\n"));
    project.sh("echo 'x = 2' > a.py");
    assert!(project.read("a.py.@check").starts_with("a.py:1:1: error: x = 2\n"));
}

#[test]
fn a_wild_place_or_message_is_tamed() {
    let project = project(&fake(&["strays"])).mounted_with("--lsp");
    assert_eq!(
        project.read("a.py.@check"),
        "a.py:1:6: error: far \\u{1b}[2Jaway\n1 error; 1 file checked\n"
    );
}

#[test]
fn a_server_cannot_change_the_project() {
    let project = project(&fake(&["meddles"]));
    let before = contents(&project.source);
    let refused =
        "a.py:1:1: error: Read-only file system, Read-only file system\n1 error; 1 file checked\n";
    assert_eq!(project.sh("lensfs cat --lsp a.py.@check"), refused);
    assert_eq!(project.sh("lensfs run --lsp -- cat a.py.@check"), refused);
    let project = project.mounted_with("--lsp");
    assert_eq!(project.read("a.py.@check"), refused);
    assert_eq!(project.json(".@timeline,json")["steps"], json!([]));
    assert_eq!(contents(&project.source), before);
}

#[test]
fn a_server_is_neither_sent_a_hidden_file_nor_finds_it_in_the_source() {
    let heard = |flags: &str| {
        let project = Project::new();
        let paths = [project.home().join("heard"), project.source.join("keys.py")];
        let config = fake(&["pries", paths[0].to_str().unwrap(), paths[1].to_str().unwrap()]);
        let project = configured(project, &config).with("a.py", "").with("keys.py", "sword = 1");
        let project = project.mounted_with(flags);
        places(&project, "a.py.@check");
        project.sh("echo 'fish = 1' > \"$SOURCE/keys.py\"; echo 'x = 1' > a.py");
        project.read(".@check,new");
        std::fs::read_to_string(&paths[0]).unwrap()
    };
    let open = heard("--lsp");
    assert!(open.contains("read: sword") && open.contains("\"text\": \"fish"), "{open}");
    let hidden = heard("--lsp --hide keys.py");
    assert!(hidden.contains("Permission denied") && hidden.contains("x = 1"), "{hidden}");
    assert!(!hidden.contains("sword") && !hidden.contains("fish"), "{hidden}");
}

#[test]
fn no_server_and_no_child_of_one_outlives_the_daemon() {
    for end in ["kill -KILL $DAEMON", "lensfs unmount $SOURCE"] {
        let project = Project::new();
        let ids = project.home().join("ids");
        let project =
            configured(project, &fake(&["breeds", ids.to_str().unwrap()])).with("a.py", "");
        project.sh("cd ..; lensfs mount --lsp source");
        assert_eq!(places(&project, "a.py.@check"), [""; 0]);
        let ids =
            std::fs::read_to_string(ids).unwrap() + &server(&project, "fake")["pid"].to_string();
        let ids: Vec<u32> = ids.lines().map(|id| id.parse().unwrap()).collect();
        assert_eq!(ids.iter().filter(|id| is_running(**id)).count(), 4);
        project.sh(&format!("cd /; DAEMON={}; {end}", project.json(".@status,json")["pid"]));
        eventually(|| !ids.iter().any(|id| is_running(*id)) && project.mountpoints().is_empty());
    }
}

#[test]
fn the_project_chooses_no_command() {
    let trap = "#!/bin/sh\ntouch \"$SOURCE/../ran\"\n";
    let config = "[[server]]\nname = 'own'\ncommand = ['own']\nlanguages = ['ruby']\n";
    let project = project(config)
        .with("a.rb", "1\n")
        .with("bin/own", trap)
        .with("lensfs/config.toml", config);
    project.sh(
        "chmod +x bin/own; ln -s source/bin ../link; mkdir ../bin; ln -s ../source/bin/own ../bin",
    );
    for start in ["lensfs cat --lsp", "lensfs run --lsp -- cat"] {
        assert_eq!(
            project.sh(&format!(
                "PATH=$PWD/bin:bin:$PWD/../link:$PWD/../bin:$PATH {start} a.rb.@check"
            )),
            "unchecked: a.rb: no own is installed outside the project\n1 file unchecked\n"
        );
        let said = project.sh(&format!("XDG_CONFIG_HOME=$PWD {start} a.rb.@check"));
        assert!(said.contains("it lies in the project"), "{said}");
    }
    assert!(!project.home().join("ran").exists());
}

#[test]
fn the_next_server_stands_in_for_one_that_does_not_start() {
    let project = project("[[server]]\nname = 'old'\ncommand = ['false']\nlanguages = ['python']");
    let project = project.with("b.py", "x: int = ''\n").with("a.zig", "").mounted_with("--lsp");
    assert_eq!(places(&project, "b.py.@check"), ["b.py:1"]);
    assert_eq!(reason(&project, "a.zig.@check"), "no server for zig is named in config.toml");
}

#[test]
fn a_slip_in_the_config_is_told_and_stops_no_edit() {
    let project = project("idle = 3");
    assert!(project.sh("echo 'x = 2' | lensfs edit --lsp a.py.@lines/1").starts_with("ok"));
    let project = project.mounted_with("--lsp");
    assert!(
        reason(&project, ".@check,since=before:1")
            .contains("config.toml: line 2: unknown field `idle`")
    );
    assert_eq!(server(&project, "config")["state"], "failed");
}

#[test]
fn each_source_of_diagnostics_is_asked() {
    let found = project(&fake(&["divides"])).mounted_with("--lsp").json("a.py.@check,json");
    let rows = found["diagnostics"].as_array().unwrap().iter();
    let mut messages: Vec<&str> = rows.map(|row| row["message"].as_str().unwrap()).collect();
    messages.sort_unstable();
    assert_eq!(messages, ["in each", "syntax", "types"]);
}

#[test]
fn a_file_that_no_server_looks_at_is_unchecked() {
    let project = project("")
        .with("ty.toml", "[src]\nexclude = ['old']\n")
        .with("old/b.py", "print(nowhere)\n")
        .with("dist/b.py", "print(nowhere)\n")
        .with("c.ipynb", r#"{"cells": [{"cell_type": "code", "source": "nowhere"}]}"#)
        .mounted_with("--lsp");
    assert!(places(&project, "a.py.@check").is_empty());
    for view in ["old/b.py.@check", "dist/b.py.@check"] {
        assert_eq!(reason(&project, view), "ty: its settings or an ignore file exclude this file");
    }
    assert_eq!(reason(&project, "c.ipynb.@check"), "no server is shown a notebook's cells");
}
