"""The least client that gets a file's diagnostics from a language server, to time the server alone."""

import json
import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

LANGUAGES = {".py": "python", ".ts": "typescript", ".go": "go", ".rs": "rust", ".cc": "cpp"}
CAPABILITIES = {
    "workspace": {"configuration": True, "didChangeWatchedFiles": {"dynamicRegistration": True}},
    "textDocument": {"diagnostic": {"dynamicRegistration": True}},
    "experimental": {"serverStatusNotification": True},
}


class Server:
    """Started from a `[[server]]` of lensfs's own table, with one file open."""

    def __init__(self, profile: Any, root: Path, file: Path, cache: Path) -> None:
        env = {name: value.format(cache=cache) for name, value in profile.get("env", {}).items()}
        self.profile, self.uri, self.count = profile, file.as_uri(), 0
        self.process = subprocess.Popen(
            profile["command"],
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.ask(
            "initialize",
            processId=os.getpid(),
            rootUri=root.as_uri(),
            workspaceFolders=[{"uri": root.as_uri(), "name": "project"}],
            initializationOptions=profile.get("options"),
            capabilities=CAPABILITIES,
        )
        self.send(method="initialized", params={})
        if profile["diagnostics"] == "rust-analyzer":
            self.wait(lambda message: message.get("params", {}).get("quiescent", False))
        item = {"uri": self.uri, "languageId": LANGUAGES[file.suffix], "text": file.read_text()}
        self.send(method="textDocument/didOpen", params={"textDocument": item | {"version": 0}})
        self.version = 0

    def send(self, **message: Any) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def wait(self, is_it: Callable[[Any], bool]) -> Any:
        assert self.process.stdout
        while True:
            length = int(self.process.stdout.readline().split()[1])
            while self.process.stdout.readline().strip():
                pass
            message = json.loads(self.process.stdout.read(length))
            if "method" in message and "id" in message:
                items = message.get("params", {}).get("items")
                self.send(id=message["id"], result=items and [self.setting(it) for it in items])
            elif is_it(message):
                return message

    def setting(self, item: Any) -> Any:
        value = self.profile.get("settings")
        for key in item.get("section", "").split("."):
            value = value and value.get(key)
        return value

    def ask(self, method: str, **params: Any) -> Any:
        while True:
            self.count += 1
            self.send(id=self.count, method=method, params=params)
            answer = self.wait(lambda message: message.get("id") == self.count)
            if answer.get("error", {}).get("code") not in (-32800, -32801, -32802):
                return answer["result"]

    def change(self, text: str) -> None:
        self.version += 1
        document = {"uri": self.uri, "version": self.version}
        params = {"textDocument": document, "contentChanges": [{"text": text}]}
        self.send(method="textDocument/didChange", params=params)

    def diagnose(self) -> None:
        match self.profile["diagnostics"]:
            case "clangd":
                self.wait(lambda message: message.get("params", {}).get("version") == self.version)
            case "tsserver":
                for command in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"]:
                    arguments = [command, {"file": self.uri}, {}]
                    request = "typescript.tsserverRequest"
                    self.ask("workspace/executeCommand", command=request, arguments=arguments)
            case _:
                self.ask("textDocument/diagnostic", textDocument={"uri": self.uri})

    def close(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
