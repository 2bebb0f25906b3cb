"""Replays real changes from git histories through the syntax guard, whole and damaged.

A real change is valid unless the language's compiler refuses it. A damaged one has one random slip
in a line that the change added, and counts only if the compiler refuses it. lensfs runs with no
checker on its PATH unless --checkers is given, so that its own parsers are what is measured.
"""

import argparse
import difflib
import json
import os
import random
import re
import shutil
import subprocess
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import scratch, sh

Judge = Callable[[bytes], bool]
LARGEST_FILE = 150_000
EXTENSIONS = {
    "python": "py",
    "javascript": "js mjs cjs jsx",
    "typescript": "ts",
    "tsx": "tsx",
    "rust": "rs",
    "json": "json",
    "toml": "toml",
    "go": "go",
    "c": "c h",
    "cpp": "cc cpp hpp h",
    "java": "java",
    "csharp": "cs",
    "kotlin": "kt",
    "swift": "swift",
    "ruby": "rb",
    "php": "php",
    "zig": "zig",
    "lua": "lua",
    "shell": "sh",
    "yaml": "yaml yml",
    "vue": "vue",
    "svelte": "svelte",
}
COMPILERS = {
    "rust": "rustc --edition=2021 -Zparse-crate-root-only -",
    "go": "gofmt -e",
    "ruby": "ruby --disable=gems -c",
    "php": "php -n -l",
    "zig": "zig fmt --stdin",
    "lua": "luac -p -",
    "shell": "bash -O extglob -n",
}
# Each reads a text as a line of hex, and prints 1 if it parses.
NODE_JUDGE = """
const [ts, vm, kind] = [require("typescript"), require("vm"), process.argv[2]];
const runs = (parse) => { try { parse(); return true } catch { return false } };
const byTypeScript = (text, fileName) => !ts.transpileModule(text, {
  fileName, reportDiagnostics: true, compilerOptions: { jsx: "preserve", target: "esnext" },
}).diagnostics.length;
const judge = (text) => kind != "js" ? byTypeScript(text, `a.${kind}`)
  : runs(() => vm.compileFunction(text.replace(/^#!/, "//")))
    || runs(() => new vm.SourceTextModule(text))
    || (/<\\/|\\/>/.test(text) && byTypeScript(text, "a.tsx"));
require("readline").createInterface({ input: process.stdin }).on("line", (line) =>
  console.log(+judge(Buffer.from(line, "hex").toString())));
"""
JAVA_JUDGE = """
import java.util.*;
import javax.tools.*;
class Judge {
  public static void main(String[] arguments) throws Exception {
    var compiler = ToolProvider.getSystemJavaCompiler();
    var files = compiler.getStandardFileManager(null, null, null);
    for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
      var text = new String(HexFormat.of().parseHex(lines.nextLine()));
      var source = new SimpleJavaFileObject(java.net.URI.create("a:/A.java"), JavaFileObject.Kind.SOURCE) {
        public CharSequence getCharContent(boolean lenient) { return text; }
      };
      var found = new DiagnosticCollector<JavaFileObject>();
      ((com.sun.source.util.JavacTask) compiler.getTask(null, files, found, null, null, List.of(source))).parse();
      System.out.println(found.getDiagnostics().stream().anyMatch(it -> it.getKind() == Diagnostic.Kind.ERROR) ? 0 : 1);
    }
  }
}
"""


@dataclass
class Change:
    origin: str
    path: str
    old: bytes
    new: bytes


class Server:
    """A long-lived process that answers each line with a line."""

    def __init__(self, stack: ExitStack, command: list[str], path: str | None = None) -> None:
        environment = os.environ if path is None else {**os.environ, "PATH": path}
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        self.process = stack.enter_context(process)

    def send(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, line: str) -> bytes:
        assert self.process.stdout
        self.send(line)
        return self.process.stdout.readline()

    def accepts(self, text: bytes) -> bool:
        return {b"0\n": False, b"1\n": True}[self.ask(text.hex())]


class Guard:
    """Dry runs of edits, through `lensfs mcp`."""

    def __init__(self, stack: ExitStack, tree: Path, has_checkers: bool) -> None:
        self.tree = tree
        command = [shutil.which("lensfs") or "lensfs", "mcp", "-C", str(tree)]
        self.server = Server(stack, command, None if has_checkers else "")
        client = {"name": "guard", "version": "1"}
        self.call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.server.send('{"jsonrpc":"2.0","method":"notifications/initialized"}')

    def call(self, method: str, **params: object) -> dict[str, list[dict[str, str]]]:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return dict(json.loads(self.server.ask(json.dumps(request)))["result"])

    def refusal(self, path: str, old: bytes, new: bytes) -> str | None:
        file = self.tree / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(old)
        rows = difflib.unified_diff(lines(old), lines(new), f"a/{path}", f"b/{path}")
        arguments = {"request": "".join(rows), "path": ".@edit,dry-run"}
        answer = self.call("tools/call", name="edit", arguments=arguments)["content"][0]["text"]
        file.unlink()
        assert answer.startswith("ok") or "would break it" in answer, answer
        return None if answer.startswith("ok") else " | ".join(answer.splitlines()[:2])


def lines(text: bytes) -> list[str]:
    return re.findall(r"[^\n]*\n", text.decode())


def is_plain(text: bytes) -> bool:
    is_utf8 = text.decode(errors="ignore").encode() == text
    return is_utf8 and text.endswith(b"\n") and b"\0" not in text and len(text) <= LARGEST_FILE


def changes(repository: str, language: str) -> Iterator[Change]:
    """Changes to existing files, newest first, at most five from a commit."""
    globs = " ".join(f"'*.{extension}'" for extension in EXTENSIONS[language].split())
    options = "--no-merges --no-renames --diff-filter=M --raw --no-abbrev --format=%h -n 800"
    commit, taken = "", 0
    for row in filter(None, sh(f"git -C '{repository}' log {options} -- {globs}").splitlines()):
        if not row.startswith(":"):
            commit, taken = row, 0
        elif (taken := taken + 1) <= 5:
            *_, old_id, new_id, _, path = row.split(maxsplit=5)
            show = ["git", "-C", repository, "cat-file", "blob"]
            old, new = (
                subprocess.run([*show, blob], capture_output=True, check=False).stdout
                for blob in (old_id, new_id)
            )
            # TypeScript's judge reads neither, and Python's takes no comments.
            is_dialect = re.search(r"\.d\.ts$|tsconfig|deno\.json|\.vscode|devcontainer", path)
            if old != new and is_plain(old) and is_plain(new) and not is_dialect:
                yield Change(commit, path, old, new)


def damaged(change: Change, chance: random.Random) -> bytes:
    """Drops, doubles or cuts short an added line, or drops or adds a token in it."""
    old, new = set(lines(change.old)), lines(change.new)
    added = [index for index, line in enumerate(new) if line not in old and line.strip()]
    index = chance.choice(added or range(len(new)))
    line = new[index]
    token = chance.choice(list(re.finditer(r"\w+|\S|\n", line)))
    before, after = line[: token.start()], line[token.end() :]
    extra = chance.choice("(){}[],;:=.\"'")
    slips = ["", line * 2, before + "\n", before + after, before + extra + token[0] + after]
    new[index] = chance.choice(slips)
    return "".join(new).encode()


def by_command(command: str, text: bytes) -> bool:
    environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    done = subprocess.run(
        command.split(), input=text, capture_output=True, env=environment, check=False, timeout=60
    )
    return done.returncode == 0 and b"here-document" not in done.stderr


def by_function(parse: Callable[[str], object], text: bytes) -> bool:
    try:
        parse(text.decode())
    except (SyntaxError, ValueError):
        return False
    return True


def judge_for(language: str, stack: ExitStack, home: Path) -> Judge | None:
    parsers: dict[str, Callable[[str], object]] = {
        "python": lambda text: compile(text, "a.py", "exec", dont_inherit=True),
        "json": json.loads,
        "toml": tomllib.loads,
    }
    if language in parsers:
        return partial(by_function, parsers[language])
    if language in ("javascript", "typescript", "tsx"):
        sh("npm install --silent --prefix . typescript@5", home)
        (home / "judge.js").write_text(NODE_JUDGE)
        node = ["node", "--no-warnings", "--experimental-vm-modules", str(home / "judge.js")]
        return Server(stack, [*node, EXTENSIONS[language].split()[0]]).accepts
    if language == "java" and shutil.which("javac"):
        (home / "Judge.java").write_text(JAVA_JUDGE)
        return Server(stack, ["java", str(home / "Judge.java")]).accepts
    if language in COMPILERS and shutil.which(COMPILERS[language].split()[0]):
        return partial(by_command, COMPILERS[language])
    return None


def replay(real: list[Change], judge: Judge | None, guard: Guard, count: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    for change in real:
        counts["valid"] += 1
        if refusal := guard.refusal(change.path, change.old, change.new):
            counts["refused"] += 1
            print(f"  refused {change.origin} {refusal[:260]}")
    chance = random.Random(1)
    for change in real * 10 if judge else []:
        if counts["broken"] == count:
            break
        text = damaged(change, chance)
        if judge and is_plain(text) and not judge(text):
            counts["broken"] += 1
            if not guard.refusal(change.path, change.old, text):
                counts["passed"] += 1
                rows = difflib.unified_diff(lines(change.new), lines(text), n=0)
                print(f"  passed {change.origin} {change.path} {list(rows)[2:]}"[:300])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="LANGUAGE=REPOSITORY[,REPOSITORY]")
    parser.add_argument("--count", type=int, default=300, help="changes of each sort")
    parser.add_argument("--checkers", action="store_true", help="let lensfs find checkers")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for language, repositories in (source.split("=") for source in options.sources):
        with scratch() as home, ExitStack() as stack:
            (home / "tree").mkdir()
            judge, real = judge_for(language, stack, home), list[Change]()
            for change in (c for one in repositories.split(",") for c in changes(one, language)):
                if len(real) == options.count:
                    break
                if not judge or (judge(change.old) and judge(change.new)):
                    real.append(change)
            guard = Guard(stack, home / "tree", options.checkers)
            counts = replay(real, judge, guard, options.count)
            print(
                f"{language}: {counts['refused']} of {counts['valid']} valid changes refused,",
                f"{counts['passed']} of {counts['broken']} broken ones passed",
                flush=True,
            )


main()
