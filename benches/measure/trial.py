"""The token trial: agents do the tasks of trial.toml through a shell that logs every byte.

`prepare` makes a run and prints the path of its prompt, which is all that a fresh agent is given.
`score` checks the results of finished runs and counts their tokens. PROJECTS is a directory with
clones of pallets/click, honojs/hono, BurntSushi/ripgrep, spf13/cobra and spf13/pflag. The checks
need pytest, vitest, cargo and go.
"""

import argparse
import json
import os
import re
import statistics
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

from common import REPOSITORY, commit_all, count_tokens, sh

BATCHES: dict[str, list[dict[str, Any]]] = tomllib.loads(
    Path(__file__).with_suffix(".toml").read_text()
)
# As much of a command's output as agents' own shells pass on.
SHELL = """#!/bin/bash
cd {run}/work; export LENSFS_CALLER=agent
call=$(mktemp {run}/log/"$(date +%s%N)".XXX); cat > "$call"
timeout 120 bash "$call" < /dev/null 2>&1 | head -c 30000 | tee "$call.out"
"""
PROMPT = """Do these four tasks, each in the project of its name.

{tasks}

Reach the projects only through this shell, which starts in the directory that holds all four:

{run}/shell <<'EOF'
cd click; your commands
EOF

Do not build, run tests or add tests or changelog entries: the results are checked afterwards. Give \
the answer to an Explain or Review task in a few sentences in {run}/PROJECT.answer, with your own \
tool for writing files.
{paragraph}"""


def paragraph() -> str:
    """What the README says to tell an agent."""
    return (REPOSITORY / "README.md").read_text().split("```markdown\n")[1].split("```")[0]


def prepare(projects: Path, run: Path, batch: str, tools: str) -> None:
    (run / "log").mkdir(parents=True)
    for task in BATCHES[batch]:
        tree = run / "work" / task["project"]
        tree.mkdir(parents=True)
        # With no history, in which an agent could look the answer up.
        unpack = f"git -C {projects / task['project']} archive {{}} | tar x"
        sh(unpack.format(task["commit"]), tree)
        commit_all(tree)
        if "uncommitted" in task:
            sh(f"git ls-files -z | xargs -0 rm; {unpack.format(task['uncommitted'])}", tree)
            before = sh("git diff", tree)
            assert sh(f"{task['slip']}; git diff", tree) != before, task
        if tools == "lensfs":
            sh(f"XDG_STATE_HOME={run}/state XDG_CACHE_HOME={run}/cache lensfs mount {tree}")
    (run / "shell").write_text(SHELL.format(run=run))
    (run / "shell").chmod(0o755)
    told = paragraph() if tools == "lensfs" else ""
    tasks = "\n\n".join(f"{task['project']}: {task['task']}" for task in BATCHES[batch])
    notes = f"\nEach project's AGENTS.md says:\n\n{told}" if told else ""
    (run / "prompt").write_text(PROMPT.format(run=run, tasks=tasks, paragraph=notes))
    (run / "run.json").write_text(json.dumps({"batch": batch, "tools": tools, "told": told}))
    print(run / "prompt")


def is_right(projects: Path, run: Path, task: dict[str, Any]) -> bool:
    name = task["project"]
    if "answer" in task:
        answer = run / f"{name}.answer"
        text = answer.read_text() if answer.exists() else ""
        return bool(re.search(task["answer"], text, re.DOTALL | re.IGNORECASE))
    # One path for all runs lets cargo and go keep what they have built.
    checks = projects / "checks"
    tree, flags = checks / "src/github.com/spf13" / name, checks / "src/github.com/spf13/pflag"
    sh(f"mkdir -p {tree}; rsync -rlpc --delete {run}/work/{name}/ {tree}")
    sh(f"test -e {flags} || cp -r {projects}/pflag {flags}; rm -f vitest.config.ts", tree)
    if "tests" in task:
        commit, path = task["tests"]
        sh(f"git -C {projects / name} show {commit}:{path} > {path}", tree)
    settings = f"export GOPATH={checks} GO111MODULE=off CARGO_TARGET_DIR={checks}/target"
    try:
        sh(f"exec > {run}/{name}.check 2>&1; {settings}\n{task['check']}", tree)
    except RuntimeError:
        return False
    return True


def score(projects: Path, run: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads((run / "run.json").read_text())
    tasks = BATCHES[record["batch"]]
    for task in tasks:
        if os.path.ismount(tree := run / "work" / task["project"]):
            sh(f"lensfs unmount {tree}")
    if "wrong" not in record:
        record["wrong"] = [task["project"] for task in tasks if not is_right(projects, run, task)]
        (run / "run.json").write_text(json.dumps(record))
    outputs = list((run / "log").glob("*.out"))
    written = [path.with_suffix("").read_text(errors="replace") for path in outputs]
    read = [record["told"], *(path.read_text(errors="replace") for path in outputs)]
    return record | {
        "calls": len(outputs),
        "written": sum(map(count_tokens, written)),
        "tokens": sum(map(count_tokens, written + read)),
        "bytes": sum(len(text.encode()) for text in written + read),
    }


def report(projects: Path, runs: list[Path]) -> None:
    by_side: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        result = score(projects, run.resolve())
        by_side[result["tools"]][result["batch"]].append(result)
        print(run.name, {key: value for key, value in result.items() if key != "told"})
    if set(by_side["plain"]) == set(by_side["lensfs"]):
        for key in ("tokens", "bytes", "calls"):
            plain, lensfs = (
                sum(statistics.mean(run[key] for run in batch) for batch in by_side[side].values())
                for side in ("plain", "lensfs")
            )
            print(f"{key}: plain {plain:.1f}, lensfs {lensfs:.1f}, {1 - lensfs / plain:.1%} fewer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    preparing = commands.add_parser("prepare")
    preparing.add_argument("run", type=Path)
    preparing.add_argument("batch", choices=BATCHES)
    preparing.add_argument("tools", choices=["plain", "lensfs"])
    commands.add_parser("score").add_argument("runs", type=Path, nargs="+")
    given = parser.parse_args()
    if given.command == "prepare":
        prepare(given.projects.resolve(), given.run.resolve(), given.batch, given.tools)
    else:
        report(given.projects.resolve(), given.runs)


main()
