//! The MCP server, on the wire. `benches/measure/mcp_client.py` drives it with the official SDK.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, eventually};

struct Server {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Server {
    fn start(project: &Project, version: &str) -> Server {
        let mut command = project.command("lensfs");
        let mut process =
            command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut server = Server { process, output };
        let hello = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let agreed = &server.ask(message(0, "initialize", hello))["result"];
        assert_eq!(
            (&agreed["serverInfo"]["name"], &agreed["protocolVersion"]),
            (&json!("lensfs"), &json!(version))
        );
        server.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    fn send(&mut self, message: impl ToString) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{}", message.to_string()).unwrap();
    }

    fn ask(&mut self, message: impl ToString) -> Value {
        self.send(message);
        serde_json::from_str(&self.output.next().unwrap().unwrap()).unwrap()
    }

    /// By its answer, the server has taken in all that was sent before.
    fn ping(&mut self) {
        assert_eq!(self.ask(message(999, "ping", json!({})))["id"], 999);
    }

    /// Asserts that it has said nothing more.
    fn end(mut self) {
        drop(self.process.stdin.take());
        assert_eq!(self.output.next().map(Result::unwrap), None);
        assert!(self.process.wait().unwrap().success());
    }
}

fn message(id: usize, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn call(id: usize, name: &str, arguments: Value) -> Value {
    message(id, "tools/call", json!({ "name": name, "arguments": arguments }))
}

fn create(id: usize) -> Value {
    call(
        id,
        "edit",
        json!({ "request": { "op": "create", "file": format!("made{id}"), "content": "x" } }),
    )
}

fn cancel(id: usize) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })
}

fn text(answer: &Value, block: usize) -> &str {
    answer["result"]["content"][block]["text"].as_str().unwrap_or_else(|| panic!("{answer}"))
}

/// Keeps every edit waiting until it is dropped.
fn edit_lock(project: &Project) -> File {
    let source = File::open(&project.source).unwrap();
    source.lock().unwrap();
    source
}

/// How many descriptors of a process and its children are open on the path.
fn opens(project: &Project, process: u32, path: &std::path::Path) -> usize {
    let script = format!(
        "cd /; for each in {process} $(cat /proc/{process}/task/*/children); do readlink /proc/$each/fd/* || true; done"
    );
    project.sh(&script).lines().filter(|open| path.as_os_str() == *open).count()
}

#[test]
fn a_cancelled_edit_does_not_land_whether_it_waits_for_its_turn_or_the_lock() {
    for project in [Project::new().with("a", "a\n"), Project::new().with("a", "a\n").mounted()] {
        let mut server = Server::start(&project, "2025-06-18");
        let editor =
            if project.root == project.source { server.process.id() } else { project.daemon() };
        let (lock, idle) = (edit_lock(&project), opens(&project, editor, &project.source));
        (1..=40).for_each(|id| server.send(create(id)));
        // An edit opens the source to lock it.
        eventually(|| opens(&project, editor, &project.source) > idle);
        assert_eq!(text(&server.ask(call(50, "read", json!({ "paths": ["a"] }))), 0), "a\n");
        (1..=40).rev().for_each(|id| server.send(cancel(id)));
        server.ping();
        eventually(|| opens(&project, editor, &project.source) <= idle);
        drop(lock);
        assert!(text(&server.ask(create(60)), 0).starts_with("ok: edit 1\n"));
        assert!(text(&server.ask(create(60)), 0).starts_with("error: made60: "));
        assert!(
            text(&server.ask(call(61, "read", json!({ "paths": [".@diff"] }))), 0)
                .contains("made60")
        );
        server.end();
        assert_eq!(project.sh("ls"), "a\nmade60\n");
    }
}

#[test]
fn only_so_many_calls_wait() {
    let project = Project::new();
    let (mut server, _lock) = (Server::start(&project, "2025-06-18"), edit_lock(&project));
    (1..=256).for_each(|id| server.send(create(id)));
    let refused = server.ask(create(257));
    assert!(refused["id"] == 257 && text(&refused, 0).contains("too many calls"), "{refused}");
    (1..=256).for_each(|id| server.send(cancel(id)));
    server.ping();
    assert_eq!(
        server.ask(call(300, "read", json!({ "paths": [".@ls"] })))["result"]["isError"],
        false
    );
    server.end();
}

#[test]
fn batches_are_served_in_the_one_version_that_has_them() {
    let (project, ping) = (Project::new(), |id| message(id, "ping", json!({})));
    for version in ["2024-11-05", "2025-06-18", "2025-11-25"] {
        let mut server = Server::start(&project, version);
        assert_eq!(server.ask(json!([create(1)]))["error"]["code"], -32600);
        server.end();
    }
    let mut server = Server::start(&project, "2025-03-26");
    let outcomes = |answers: Value| {
        let outcome = |answer: &Value| format!("{} {}", answer["id"], answer["error"]["code"]);
        let mut outcomes: Vec<_> = answers.as_array().unwrap().iter().map(outcome).collect();
        outcomes.sort();
        outcomes
    };
    let hello = json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    assert_eq!(
        outcomes(server.ask(json!([
            create(2),
            ping(3),
            ping(3),
            1,
            cancel(9),
            message(4, "initialize", hello)
        ]))),
        ["2 null", "3 -32600", "3 null", "4 -32600", "null -32600"]
    );
    assert_eq!(server.ask("[]")["error"]["code"], -32600);
    let _lock = edit_lock(&project);
    server.send(json!([cancel(9)]));
    server.send(json!([create(5), ping(6)]));
    assert_eq!(outcomes(server.ask(cancel(5))), ["6 null"]);
    server.end();
    assert_eq!(project.sh("ls"), "made2\n");
}

#[test]
fn an_oversized_read_is_cut_and_says_so() {
    let files = || {
        Project::new()
            .with("lines", "123456789\n".repeat(100_000))
            .with("one", "日".repeat(100_000))
    };
    for project in [files(), files().mounted()] {
        let mut server = Server::start(&project, "2025-06-18");
        let paths = ["lines", "one", "lines.@full", "lines.@lines/1-", "lines"];
        let answer = server.ask(call(1, "read", json!({ "paths": paths })));
        let start = format!(
            "==> lines <==\n{}(cut after 26214 whole lines, 262140 bytes: one path",
            "123456789\n".repeat(26214)
        );
        assert!(text(&answer, 0).starts_with(&start));
        assert!(text(&answer, 1).contains("日\n(cut after 0 whole lines, 262143 bytes"));
        assert!(
            text(&answer, 4)
                .starts_with("==> lines <==\n(cut after 0 whole lines, 0 bytes: one call")
        );
        server.end();
    }
}

#[test]
fn tools_say_what_they_may_change() {
    let project = Project::new();
    let mut server = Server::start(&project, "2025-06-18");
    let listed = server.ask(message(1, "tools/list", json!({})));
    let hints = |tool: &Value| {
        let hints = &tool["annotations"];
        json!([
            tool["name"],
            hints["readOnlyHint"],
            hints["destructiveHint"],
            hints["openWorldHint"]
        ])
    };
    assert_eq!(
        listed["result"]["tools"].as_array().unwrap().iter().map(hints).collect::<Value>(),
        json!([["read", true, false, false], ["edit", false, true, false]])
    );
    server.end();
}

#[test]
fn bad_messages_get_errors_and_the_next_is_served() {
    let project = Project::from_fixture("project");
    let mut server = Server::start(&project, "2025-06-18");
    let mut ask = |message: String| server.ask(message);
    let call = |name: &str, arguments: Value| call(7, name, arguments).to_string();
    assert_eq!(ask("{not json".into())["error"]["code"], -32700);
    assert_eq!(ask("[1]".into())["error"]["code"], -32600);
    let huge = ask(call("edit", json!({ "request": "PAD" })).replace("PAD", &"x".repeat(65 << 20)));
    assert_eq!((&huge["id"], &huge["error"]["code"]), (&json!(7), &json!(-32600)));
    assert_eq!(ask(call("read", json!({ "path": "x" })))["result"]["isError"], true);

    let edited = ask(call(
        "edit",
        json!({ "request": { "file": "src/main.rs", "range": "1", "content": "mod login;" } }),
    ));
    assert!(edited["result"]["content"][0]["text"].as_str().unwrap().starts_with("ok: edit 1\n"));
    let read = ask(call("read", json!({ "paths": ["src/main.rs.@lines/1", "../x"] })));
    assert_eq!(read["result"]["content"][0]["text"], "==> src/main.rs.@lines/1 <==\nmod login;\n");
    assert!(
        read["result"]["content"][1]["text"].as_str().unwrap().contains("outside the workspace")
    );
    server.end();
}
