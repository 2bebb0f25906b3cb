"""What a fork costs, beside `cp -al` and `cp -a`. Usage: forks.py CLONE_WITH_NODE_MODULES"""

import statistics
import sys
from pathlib import Path

from common import report, scratch, seconds, sh

ROUNDS = 5
MAKERS = {
    "cp -al": "cp -al . ../copy",
    "cp -al, synced": "cp -al . ../copy; sync -f .",
    "fork": "lensfs run --fork new -- true",
    "cp -a": "cp -a . ../copy",
}


def added_mib(project: Path) -> float:
    """What the copy or the fork adds. `du` counts a file under its first name alone."""
    rows = sh("mkdir -p ../copy ../state; du -sk . ../copy ../state", project).splitlines()
    return sum(int(row.split()[0]) for row in rows[1:]) / 1024


def making(project: Path, makers: dict[str, str], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in makers}
    sizes = {}
    for _ in range(rounds):
        for name, command in makers.items():
            sh("rm -rf ../copy ../state; sync", project)
            times[name].append(seconds(command, project))
            sizes[name] = f"{added_mib(project):.0f} MiB"
    report(" making", **{name: statistics.median(each) for name, each in times.items()})
    print(" disk:", sizes)


def using(project: Path) -> dict[str, float]:
    """The seconds to enter a fork, and to merge a change of one line."""
    sh("lensfs run --fork old -- true; sync; sleep 3", project)
    times: dict[str, list[float]] = {"enter": [], "merge": []}
    for turn in range(3 * ROUNDS):
        times["enter"].append(seconds("lensfs run --fork old -- true", project))
        sh(f"lensfs run --fork old -- sh -c 'echo {turn} >> README.md'", project)
        times["merge"].append(seconds("lensfs fork merge old", project))
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    with scratch() as home:
        project = home / "project"
        sh(f"cp -a '{sys.argv[1]}' {project}; mv {project}/node_modules {home}")
        uses = {"none": using(project)}
        sh("mv ../node_modules .", project)
        for label in ["once", "tenfold"]:
            if label == "tenfold":
                # Links would not do: the copies must be files of their own.
                copy = "cp -a --attributes-only node_modules ../$n"
                sh(f"for n in {{1..9}}; do {copy}; done; mv ../[1-9] node_modules", project)
            print(f"dependencies {label}:", sh("find . | wc -l", project).strip(), "entries")
            if label == "once":
                making(project, MAKERS, ROUNDS)
            else:
                making(project, {name: MAKERS[name] for name in list(MAKERS)[:3]}, 3)
            uses[label] = using(project)
        for use in ["enter", "merge"]:
            report(f"{use}, by dependencies", **{label: each[use] for label, each in uses.items()})


if __name__ == "__main__":
    main()
