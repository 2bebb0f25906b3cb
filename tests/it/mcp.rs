//! The MCP server, on the wire. `scripts/measure/mcp_client.py` drives it with the official SDK.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::Project;

#[test]
fn bad_messages_get_errors_and_the_next_is_served() {
    let project = Project::from_fixture("project");
    let mut server = project
        .command("lensfs")
        .arg("mcp")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |message: String| {
        writeln!(input, "{message}").unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
    };
    let message = |method: &str, params: Value| {
        json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string()
    };
    let call = |name: &str, arguments: Value| {
        message("tools/call", json!({ "name": name, "arguments": arguments }))
    };

    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    assert_eq!(ask(message("initialize", hello))["result"]["serverInfo"]["name"], "lensfs");
    let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    assert_eq!(ask(format!("{ready}\n{{not json"))["error"]["code"], -32700);
    assert_eq!(ask("[1]".into())["error"]["code"], -32600);
    let huge = ask(call("edit", json!({ "request": "PAD" })).replace("PAD", &"x".repeat(65 << 20)));
    assert_eq!((&huge["id"], &huge["error"]["code"]), (&json!(7), &json!(-32600)));
    assert_eq!(ask(call("read", json!({ "path": "x" })))["result"]["isError"], true);
    assert_eq!(
        ask(message("tools/list", json!({})))["result"]["tools"].as_array().unwrap().len(),
        2
    );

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
    drop(input);
    assert!(server.wait().unwrap().success());
}
