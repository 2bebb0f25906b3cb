"""Renames declarations picked at random, and moves functions, each judged by the project's compiler
or tests. It fails if an edit breaks only places that lensfs has not named.

usage: rename_sweep.py CLONE...

Each is a clone of one of PROJECTS, under its name. The file judges.toml beside it gives, by that
name, a shell command that passes if the project is sound, and else names the faulty lines.
"""

import json
import random
import re
import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import scratch, sh

RENAMES, MOVES, TRIES = 100, 30, 4
NO_DECLARATIONS = {"impl", "test"}
ASKS, UNNAMED = "doubtful ones, by receiver", "broke another place"
PLACE = re.compile(r"([\w./-]+\.(?:py|ts|rs|go|java))[:(](\d+(?:,\d+)*)")


@dataclass
class Project:
    name: str
    commit: str
    sources: str
    has_moves: bool = False
    judge: str = ""


PROJECTS = [
    Project("tomli", "920e20b", "[st]*/**/*.py", has_moves=True),
    Project("immer", "061c242", "src/**/*.ts", has_moves=True),
    Project("semver", "8591f23", "src/*.rs"),
    Project("mux", "db9d1d0", "*.go"),
    Project("minimal-json", "c091e69", "com.eclipsesource.json/src/main/**/*.java"),
]


def run(command: list[str], root: Path, stdin: str = "") -> tuple[bool, str]:
    done = subprocess.run(
        ["timeout", "120", *command],
        cwd=root,
        input=stdin.encode(),
        capture_output=True,
        check=False,
    )
    return done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")


def edit(root: Path, request: dict[str, Any]) -> tuple[bool, str]:
    """Sends it again if a busy machine made lensfs give up."""
    for _ in range(TRIES):
        sh("git checkout -q . && git clean -qfd", root)
        landed, receipt = run(["lensfs", "edit", ".@edit,brief"], root, json.dumps(request))
        if not re.search("took too long|no time to look|cannot be told in time", receipt):
            break
    return landed, receipt


def places(text: str) -> set[tuple[str, int]]:
    """By the file's name alone, since compilers start their paths in different places."""
    found = PLACE.findall(text.replace('", line ', ":"))
    return {(Path(path).name, int(line)) for path, lines in found for line in lines.split(",")}


def is_named(faults: str, receipt: str) -> bool:
    """Whether a note or a warning names a faulty line, or the file that lacks an import."""
    told = "\n".join(it for it in receipt.splitlines() if not re.match(r"\S+ \+\d+|\s\d+:", it))
    lacking = {Path(path).name for path in re.findall(r"needs_import: (\S+)", told)}
    return any(it in places(told) or it[0] in lacking for it in places(faults))


def changed_lines(root: Path) -> set[tuple[str, int]]:
    """A rename adds and removes no line."""
    found, name = set[tuple[str, int]](), ""
    hunks = r"^\+\+\+ (\S+)|^@@ \S+ \+(\d+)(?:,(\d+))?"
    for path, start, count in re.findall(hunks, sh("git diff -U0", root), re.MULTILINE):
        name = Path(path).name or name
        found |= {(name, int(start) + n) for n in range(int(count or 1)) if start}
    return found


def receivers(refusal: str) -> list[str]:
    groups = refusal.split("by receiver:\n")[1].split("Send it again")[0]
    heads = [re.sub(r" \S+:\d+:.*", "", it) for it in groups.splitlines() if it[0] != " "]
    return [it.split()[0] for head in heads for it in head.split(", ") if not it.endswith(" more")]


def judged(project: Project, root: Path) -> str:
    """The faults of the edit that has landed, which is then taken back."""
    is_sound, faults = run(["bash", "-ec", project.judge], root)
    # Python blames the first line of an import that takes several.
    for path, line in re.findall(r'"(\S+)", line (\d+), in \S+\n +from \S+ import \(\n', faults):
        last = int(line) + "\n".join(Path(path).read_text().split("\n")[int(line) - 1 :]).split(
            ")"
        )[0].count("\n")
        faults += "".join(f" {path}:{it}" for it in range(int(line), last))
    sh("git checkout -q . && git clean -qfd", root)
    return "" if is_sound else faults or "it failed in silence"


def attempt(project: Project, root: Path, request: dict[str, Any]) -> str:
    """A request that asks is sent again with every group taken, and if that fails, with none."""
    landed, receipt = edit(root, request)
    if not landed and ASKS not in receipt:
        return f"refused\n{receipt.splitlines()[0]}"
    outcome, asked = "landed", set[tuple[str, int]]()
    if landed:
        faults = judged(project, root)
    else:
        outcome, refusal = "asked", receipt
        landed, receipt = edit(root, {**request, "via": receivers(refusal)})
        if not landed:
            return f"asked, then refused\n{receipt.splitlines()[0]}"
        asked, faults = changed_lines(root), judged(project, root)
        if not faults:
            return f"asked, and all could be taken\n{refusal}"
        if edit(root, {**request, "via": []})[0]:
            asked -= changed_lines(root)
            if not judged(project, root):
                return f"asked, and none could be taken\n{refusal}"
    if not faults:
        return outcome
    if is_named(faults, receipt) or asked & places(faults):
        return f"{outcome}, broke a named place"
    return f"{outcome}, {UNNAMED}\n{receipt}{faults[-900:]}"


def count(counts: Counter[str], project: Project, root: Path, request: dict[str, Any]) -> None:
    outcome, _, details = attempt(project, root, request).partition("\n")
    counts[f"{request['op']}s {outcome}"] += 1
    print(f"{outcome}: {json.dumps(request)}\n{details[:3000]}".strip(), file=sys.stderr)


def sweep(project: Project, root: Path) -> Counter[str]:
    is_sound, faults = run(["bash", "-ec", project.judge], root)
    assert is_sound, faults
    sh("git checkout -q .", root)
    files = sorted(str(path.relative_to(root)) for path in root.glob(project.sources))
    symbols = [
        (file, symbol)
        for file in files
        for symbol in json.loads(sh(f"lensfs cat {file}.@outline,fields,json", root))["symbols"]
        if symbol["kind"] not in NO_DECLARATIONS and not symbol["name"].endswith("]")
    ]
    chance, counts = random.Random(1), Counter[str]()
    for file, symbol in chance.sample(symbols, RENAMES):
        word = re.sub(r"@\d+$", "", symbol["name"]).split(".")[-1]
        request = {"op": "rename", "file": file, "symbol": symbol["name"], "to": f"{word}Q2"}
        count(counts, project, root, request)
    functions = [it for it in symbols if it[1]["kind"] == "fn" and it[1]["depth"] == 0]
    for file, symbol in chance.sample(functions, MOVES) if project.has_moves else []:
        to = chance.choice([it for it in files if it != file and not it.endswith(".d.ts")])
        request = {"op": "move", "file": file, "symbol": symbol["name"], "to": to}
        count(counts, project, root, request)
    return counts


def main() -> None:
    unnamed = 0
    for clone in (Path(it).resolve() for it in sys.argv[1:]):
        project = next(it for it in PROJECTS if it.name == clone.name)
        project.judge = tomllib.loads(clone.with_name("judges.toml").read_text())[project.name]
        with scratch() as home:
            root = home / project.name
            sh(f"git clone -q '{clone}' {root} && git -C {root} checkout -q {project.commit}")
            counts = sweep(project, root)
        print(f"{project.name}: {json.dumps(dict(sorted(counts.items())))}", flush=True)
        unnamed += sum(n for key, n in counts.items() if key.endswith(UNNAMED))
    sys.exit(unnamed > 0)


if __name__ == "__main__":
    main()
