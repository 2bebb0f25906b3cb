"""Renames declarations picked at random, and moves functions, each judged by the project's compiler
or tests. It fails if an edit lands at the first request and breaks a place that its receipt omits.

usage: rename_sweep.py CLONE...

Each is a clone of one of PROJECTS, under its name. It needs tsc, rustc, go and javac.
"""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import scratch, sh

RENAMES, MOVES = 100, 30
NO_DECLARATIONS = {"impl", "test"}
PLACE = re.compile(r"([\w./-]+\.(?:py|ts|rs|go|java))[:(](\d+(?:,\d+)*)")


@dataclass
class Project:
    name: str
    commit: str
    sources: str
    judge: str
    has_moves: bool = False


PROJECTS = [
    Project(
        "tomli",
        "920e20b",
        "[st]*/**/*.py",
        "PYTHONPATH=src python3 -B -m unittest -f",
        has_moves=True,
    ),
    Project(
        "immer",
        "061c242",
        "src/**/*.ts",
        "echo 'declare const process: any' >> src/types/globals.d.ts; tsc -p . --pretty false",
        has_moves=True,
    ),
    Project(
        "semver",
        "8591f23",
        "src/*.rs",
        "check='rustc --edition 2021 -Awarnings --emit metadata --out-dir ../out';"
        " $check --cfg 'feature=\"std\"' --crate-type lib --crate-name semver src/lib.rs;"
        " for test in version version_req identifier; do"
        " $check --test --extern semver=../out/libsemver.rmeta tests/test_$test.rs; done",
    ),
    Project("mux", "db9d1d0", "*[!t].go", "go build ."),
    Project(
        "minimal-json",
        "c091e69",
        "com.eclipsesource.json/src/main/**/*.java",
        "javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -nowarn -encoding UTF-8 -d ../out"
        " $(find com.eclipsesource.json/src/main -name '*.java')",
    ),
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
    return run(["lensfs", "edit", ".@edit,brief"], root, json.dumps(request))


def places(text: str) -> set[tuple[str, int]]:
    """By the file's name alone, since compilers start their paths in different places."""
    found = PLACE.findall(text.replace('", line ', ":"))
    return {(Path(path).name, int(line)) for path, lines in found for line in lines.split(",")}


def is_named(faults: str, receipt: str) -> bool:
    """Whether a note or a warning names a faulty line, or the file that lacks an import."""
    told = "\n".join(it for it in receipt.splitlines() if not re.match(r"\S+ \+\d+|\s\d+:", it))
    lacking = {Path(path).name for path in re.findall(r"needs_import: (\S+)", told)}
    return any(it in places(told) or it[0] in lacking for it in places(faults))


def quoted(refusal: str) -> set[tuple[str, int]]:
    """A line with no path is in the file of the one above."""
    found, name = set(), ""
    for path, line in re.findall(r"^(?:\S+ \d+)? (?:(\S+?):)??(\d+):", refusal, re.MULTILINE):
        name = Path(path).name or name
        found.add((name, int(line)))
    return found


def receivers(refusal: str) -> list[str]:
    rows = refusal.split("by receiver:\n")[1].split("Send it again")[0].splitlines()
    heads = [row for row in rows if not row.startswith(" ")]
    # The last row may list the groups that have no samples.
    lists = [row.split(", ") if re.fullmatch(r"(\S+ \w+(, |$))+", row) else [row] for row in heads]
    return [head.split()[0] for row in lists for head in row if re.match(r"\S+ \d+( |$)", head)]


def attempt(project: Project, root: Path, request: dict[str, Any]) -> str:
    """A request that asks is sent again with every group taken, which a reader would not do."""
    landed, receipt = edit(root, request)
    outcome, asked = "landed", set()
    if not landed and "doubtful ones, by receiver" in receipt:
        outcome, asked = "asked", quoted(receipt)
        landed, receipt = edit(root, {**request, "via": receivers(receipt)})
    if not landed:
        print(f"  refused {json.dumps(request)}: {receipt.splitlines()[0][:200]}", file=sys.stderr)
        return "refused" if outcome == "landed" else "asked, then refused"
    is_sound, faults = run(["bash", "-ec", project.judge], root)
    print(f"  {outcome}, sound: {is_sound}: {request['symbol']}", file=sys.stderr)
    sh("git checkout -q . && git clean -qfd", root)
    if is_sound:
        return outcome
    is_told = is_named(faults, receipt) or asked & places(faults)
    outcome += ", broke a named place" if is_told else ", broke another place"
    if outcome.endswith("another place"):
        print(
            f"  {outcome}: {json.dumps(request)}\n{receipt[:900]}{faults[-900:]}", file=sys.stderr
        )
    return outcome


def sweep(project: Project, root: Path) -> Counter[str]:
    is_sound, faults = run(["bash", "-ec", project.judge], root)
    assert is_sound, faults
    sh("git checkout -q .", root)
    files = sorted(str(path.relative_to(root)) for path in root.glob(project.sources))
    symbols = [
        (file, symbol)
        for file in files
        for symbol in json.loads(sh(f"lensfs cat {file}.@outline,fields,json", root))["symbols"]
        if symbol["kind"] not in NO_DECLARATIONS
    ]
    chance, counts = random.Random(1), Counter[str]()
    for file, symbol in chance.sample(symbols, RENAMES):
        word = re.sub(r"@\d+$", "", symbol["name"]).split(".")[-1]
        request = {"op": "rename", "file": file, "symbol": symbol["name"], "to": f"{word}Q2"}
        counts[f"renames {attempt(project, root, request)}"] += 1
    functions = [it for it in symbols if it[1]["kind"] == "fn" and it[1]["depth"] == 0]
    for file, symbol in chance.sample(functions, MOVES) if project.has_moves else []:
        to = chance.choice([it for it in files if it != file and not it.endswith(".d.ts")])
        request = {"op": "move", "file": file, "symbol": symbol["name"], "to": to}
        counts[f"moves {attempt(project, root, request)}"] += 1
    return counts


def main() -> None:
    unnamed = 0
    for clone in (Path(it).resolve() for it in sys.argv[1:]):
        project = next(it for it in PROJECTS if it.name == clone.name)
        with scratch() as home:
            root = home / project.name
            sh(f"git clone -q '{clone}' {root} && git -C {root} checkout -q {project.commit}")
            counts = sweep(project, root)
        print(f"{project.name}: {json.dumps(dict(sorted(counts.items())))}", flush=True)
        unnamed += sum(
            n for key, n in counts.items() if key.endswith("landed, broke another place")
        )
    sys.exit(unnamed > 0)


if __name__ == "__main__":
    main()
