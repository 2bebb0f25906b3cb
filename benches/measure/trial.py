"""The token trial: agents do the tasks of trial.toml through a shell that logs every byte.

CLONES is a directory with clones called flask, jinja, marshmallow, commander, express and chi.
Its file projects.toml adds to the projects of trial.toml, and gives chi's `test`.

`setup` installs their dependencies under CLONES, once. `verify` shows that each check can both fail
and pass. `prepare` makes a run and prints the path of its prompt, which is all that a fresh agent
is given. `score` unmounts finished runs, checks their results and counts their tokens.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import statistics
import sys
import tempfile
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import commit_all, count_tokens, sh, wait_for_index

TRIAL = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
SIDES = ("plain", "advised", "lensfs")
# The advice in lensfs's instructions that needs no lensfs. The side `advised` has it, and plain tools.
ADVICE = """Run many commands in one shell call. Read little: only the functions that you need, never \
a whole file or class, and no code twice. Read one test, to copy its style and put yours beside it. \
Run tests in the same call as an edit, and do not diff, search or reread after one.
"""
# As much of a command's output as agents' own shells pass on.
SHELL = """#!/bin/bash
cd {run}/work; export LENSFS_CALLER=agent PATH={path}
call=$(mktemp {run}/log/"$(date +%s%N)".XXX); cat > "$call"
timeout 120 bash "$call" < /dev/null 2>&1 | head -c 30000 | tee "$call.out"
"""
PROMPT = """Do these three tasks, each in the project of its name.

{tasks}

{duties} Add no changelog entries or pages of docs, and do not commit.

Reach the projects only through this shell, which starts in the directory that holds all three:

{run}/shell <<'EOF'
cd {first}; your commands
EOF

Do not read, search or change the projects with any other tool. Read nothing else in {run}, and \
nothing anywhere else on this machine, through the shell or otherwise. Dependencies are installed. \
Tests are run from a project's directory, like this:

{commands}
{notes}"""
CHANGE_DUTIES = "For each task, add a test, and run the relevant tests."
OTHER_DUTIES = """After the rename, run the relevant tests. For the review and the question, change \
nothing, and give each answer in a few sentences in {run}/PROJECT.answer, with your own tool for \
writing files."""

Record = dict[str, Any]


@dataclass
class Task:
    """A task of trial.toml, with the settings of its project."""

    clones: Path
    kind: str
    project: str
    commit: str
    task: str
    test: str
    example: str
    tests: str
    setup: str = ""
    link: str = ""
    check: str = ":"
    judge: str = ""
    slip: str = ""
    answer: tuple[str, ...] = ()
    right: str = ""
    wrong: str = ""

    @property
    def needs_a_test(self) -> bool:
        return self.kind in ("fix", "feature")

    @property
    def installer(self) -> str:
        return self.setup.replace("COMMIT", self.commit)

    @property
    def installed(self) -> Path:
        """Tasks with the same setup share its result."""
        digest = hashlib.sha256(self.installer.encode()).hexdigest()[:8]
        return self.clones / "installed" / f"{self.project}-{digest}"

    def install(self) -> None:
        if self.setup and not (self.installed / "done").exists():
            self.installed.mkdir(parents=True, exist_ok=True)
            clone = self.clones / self.project
            sh(f"CLONE={clone}\n{self.installer}\ntouch done", self.installed)

    def unpack(self, tree: Path, commit: str, paths: str = ".") -> None:
        """Replaces the files that fit a pathspec with those of an upstream commit."""
        archive = f"git -C {self.clones / self.project} archive {commit} '{paths}'"
        listed = f"git ls-files -zco --exclude-standard '{paths}'"
        sh(f"set -o pipefail; {listed} | xargs -0 rm -f; {archive} | tar xm", tree)

    def start(self, tree: Path) -> None:
        """Makes the tree, with no history in which an agent could look the answer up."""
        tree.mkdir(parents=True)
        sh("git init -q", tree)
        self.unpack(tree, self.commit if self.kind == "question" else f"{self.commit}~")
        commit_all(tree)
        if self.kind == "review":
            self.unpack(tree, self.commit)
            before = sh("git diff", tree)
            assert sh(f"{self.slip}; git diff", tree) != before, self.slip
        if self.link:
            if not (self.installed / "done").exists():
                sys.exit(f"{self.project} has no dependencies yet: run setup")
            (tree / self.link).symlink_to(self.installed / self.link)
            sh(f"mkdir -p .git/info; echo /{self.link} >> .git/info/exclude", tree)

    def accepts(self, answer: str) -> bool:
        return all(re.search(pattern, answer, re.IGNORECASE) for pattern in self.answer)

    def passes(self, tree: Path, log: Path) -> bool:
        """Judges a copy of the tree, in which upstream's tests take the place of the agent's."""
        log.write_text("")
        logged = f"exec >> {log} 2>&1; TEST={shlex.quote(self.test)}\n"
        with tempfile.TemporaryDirectory(prefix="lensfs-trial-") as name:
            copy = Path(name) / self.project
            sh(f"cp -a {tree} {copy}; find {copy} -name __pycache__ -prune -exec rm -r {{}} +")
            if not succeeds(logged + self.check, copy):
                return False
            self.unpack(copy, self.commit, self.tests)
            return succeeds(f"{logged}{self.test} {self.judge}", copy)

    def is_right(self, run: Path) -> bool:
        if self.answer:
            answer = run / f"{self.project}.answer"
            return answer.exists() and self.accepts(answer.read_text())
        return self.passes(run / "work" / self.project, run / f"{self.project}.check")


def succeeds(script: str, cwd: Path) -> bool:
    try:
        sh(script, cwd)
    except RuntimeError:
        return False
    return True


def tasks_of(clones: Path, batch: str) -> list[Task]:
    local = tomllib.loads((clones / "projects.toml").read_text())
    return [
        Task(clones, **TRIAL["projects"][task["project"]] | local.get(task["project"], {}) | task)
        for task in TRIAL["batches"][batch]
    ]


def verify(clones: Path, batches: list[str]) -> bool:
    """Each check must fail at the start or on a wrong answer, and pass on the right result."""
    is_sound = True
    for batch in batches:
        for task in tasks_of(clones, batch):
            with tempfile.TemporaryDirectory(prefix="lensfs-trial-") as name:
                tree = Path(name) / task.project
                task.start(tree)
                if task.answer:
                    fails = not any(map(task.accepts, ["", task.task, task.wrong]))
                    passes = task.accepts(task.right)
                else:
                    logs = clones / "verified" / batch
                    logs.mkdir(parents=True, exist_ok=True)
                    fails = not task.passes(tree, logs / f"{task.project}.before")
                    task.unpack(tree, task.commit)
                    passes = task.passes(tree, logs / f"{task.project}.after")
            verdict = "ok" if fails and passes else "CANNOT PASS" if fails else "CANNOT FAIL"
            print(f"{batch} {task.project} {task.kind}: {verdict}", flush=True)
            is_sound &= fails and passes
    return is_sound


def prepare(clones: Path, run: Path, batch: str, tools: str) -> None:
    tasks = tasks_of(clones, batch)
    trees = [run / "work" / task.project for task in tasks]
    (run / "log").mkdir(parents=True)
    for task, tree in zip(tasks, trees, strict=True):
        task.start(tree)
    told = ADVICE if tools == "advised" else ""
    if tools == "lensfs":
        lensfs = f"XDG_STATE_HOME={run}/state XDG_CACHE_HOME={run}/cache lensfs"
        for tree in trees:
            sh(f"{lensfs} mount {tree}")
            wait_for_index(tree)
        told = sh(f"{lensfs} cat .@help/agent", trees[0])
    (run / "shell").write_text(SHELL.format(run=run, path=shlex.quote(os.environ["PATH"])))
    (run / "shell").chmod(0o755)
    prompt = PROMPT.format(
        run=run,
        first=tasks[0].project,
        tasks="\n\n".join(f"{task.project} ({task.kind}): {task.task}" for task in tasks),
        duties=CHANGE_DUTIES if tasks[0].needs_a_test else OTHER_DUTIES.format(run=run),
        commands="\n".join(f"{task.project}: {task.test} {task.example}" for task in tasks),
        notes=f"\nEach project's AGENTS.md says:\n\n{told}" if told else "",
    )
    (run / "prompt").write_text(prompt)
    (run / "run.json").write_text(json.dumps({"batch": batch, "tools": tools, "told": told}))
    print(run / "prompt")


def score(clones: Path, run: Path) -> Record:
    record: Record = json.loads((run / "run.json").read_text())
    tasks = tasks_of(clones, record["batch"])
    for task in tasks:
        if os.path.ismount(tree := run / "work" / task.project):
            sh(f"XDG_STATE_HOME={run}/state XDG_CACHE_HOME={run}/cache lensfs unmount {tree}")
    if "wrong" not in record:
        record["wrong"] = [task.project for task in tasks if not task.is_right(run)]
        record["no test added"] = [
            task.project
            for task in tasks
            if task.needs_a_test
            and not sh(f"git status --porcelain '{task.tests}'", run / "work" / task.project)
        ]
        (run / "run.json").write_text(json.dumps(record))
    outputs = list((run / "log").glob("*.out"))
    written = [path.with_suffix("").read_text(errors="replace") for path in outputs]
    read = [record.pop("told"), *(path.read_text(errors="replace") for path in outputs)]
    return record | {
        "right": len(tasks) - len(record["wrong"]),
        "calls": len(outputs),
        "written": sum(map(count_tokens, written)),
        "tokens": sum(map(count_tokens, written + read)),
        "bytes": sum(len(text.encode()) for text in written + read),
    }


def summarize(label: str, cells: list[dict[str, list[Record]]]) -> None:
    """Prints the sums over some batches of their runs' mean, least and most."""
    print(f"\n{label}")
    means = {}
    for side in SIDES:
        batches = [cell[side] for cell in cells]
        if not all(batches):
            continue
        means[side] = mean = {
            key: sum(statistics.mean(run[key] for run in runs) for runs in batches)
            for key in ("tokens", "bytes", "calls")
        }
        least, most = (
            sum(end(run["tokens"] for run in runs) for runs in batches) for end in (min, max)
        )
        right = sum(run["right"] for runs in batches for run in runs)
        wrong = sum(len(run["wrong"]) for runs in batches for run in runs)
        print(
            f"  {side}: {mean['tokens']:,.0f} tokens ({least:,} to {most:,}), "
            f"{mean['calls']:.1f} calls, {right} of {right + wrong} right"
        )
    for peer in SIDES[:-1]:
        if peer in means and "lensfs" in means and all(means[peer].values()):
            saved = (
                f"{1 - means['lensfs'][key] / n:.1%} of {key}" for key, n in means[peer].items()
            )
            print(f"  saving beside {peer}: {', '.join(saved)}")


def report(clones: Path, runs: list[Path]) -> None:
    cells: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        result = score(clones, run.resolve())
        cells[result["batch"]][result["tools"]].append(result)
        print(run.name, result, flush=True)
    # The halves are never added up: only `final` is free of tuning.
    for half in ("tuning", "final"):
        batches = [f"{half}-{kind}" for kind in ("fixes", "features", "other")]
        groups = {batch: [batch] for batch in batches}
        groups |= {f"{half}, fixes and features": batches[:2], f"{half}, over all": batches}
        for label, members in groups.items():
            if all(batch in cells for batch in members):
                summarize(label, [cells[batch] for batch in members])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("setup")
    commands.add_parser("verify").add_argument("batches", nargs="*", help="by default, all")
    preparing = commands.add_parser("prepare")
    preparing.add_argument("run", type=Path)
    preparing.add_argument("batch", choices=TRIAL["batches"])
    preparing.add_argument("tools", choices=SIDES)
    commands.add_parser("score").add_argument("runs", type=Path, nargs="+")
    given = parser.parse_args()
    clones = given.clones.resolve()
    if given.command == "setup":
        for batch in TRIAL["batches"]:
            for task in tasks_of(clones, batch):
                task.install()
    elif given.command == "verify":
        sys.exit(not verify(clones, given.batches or list(TRIAL["batches"])))
    elif given.command == "prepare":
        prepare(clones, given.run.resolve(), given.batch, given.tools)
    else:
        report(clones, given.runs)


main()
