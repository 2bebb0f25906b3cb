"""Varied literal and regex queries on real trees, which must give ripgrep's lines."""

import random
import re
import subprocess
import sys
from pathlib import Path

from common import copy_python_library, linux_tree, mounted, scratch, view, wait_for_index

FLAGS = {"i": "-i", "word": "-w"}


def some_query(chooser: random.Random, files: list[Path]) -> tuple[str, list[str]]:
    words: list[str] = []
    while len(words) < 2:
        line = chooser.choice(chooser.choice(files).read_text(errors="ignore").split("\n"))[:200]
        words = re.findall(r"\w{4,}", line) if line.isprintable() else []
    one, other, start = words[0], words[-1], chooser.randrange(len(line) - 5)
    options = [option for option in FLAGS if chooser.random() < 0.25]
    if chooser.random() < 0.5:
        return chooser.choice(
            [one, other[1:], line[start : start + chooser.randint(4, 25)]]
        ), options
    patterns = [
        f"{one}.*{other}",
        f"{one}|{other}",
        rf"^\s*{one}\b",
        rf"{other}\W*$",
        rf"{one[:3]}\w+{one[-2:]}",
        rf"({one})?[^a-z]{other}",
        rf"(?i:{one})\s*[(=]",
        rf"{one}|\p{{Han}}{{3}}",
    ]
    return chooser.choice(patterns), [*options, "regex"]


def differences(tree: Path, pattern: str, count: int) -> int:
    chooser, files, wrong, lines = random.Random(1), sorted(tree.rglob(pattern)), 0, 0
    with mounted(tree, "--read-only") as mount:
        wait_for_index(mount)
        for _ in range(count):
            query, options = some_query(chooser, files)
            name = ",".join([".@search,json,limit=0,per-file=0", *options])
            found = view(mount / name / query.replace("%", "%25").replace("/", "%2F"))["files"]
            ours = {
                f"{file['path']}:{match['line']}" for file in found for match in file["matches"]
            }
            flags = [FLAGS[o] for o in options if o in FLAGS] + (
                [] if "regex" in options else ["-F"]
            )
            command = [
                "rg",
                "-n",
                "--crlf",
                "--hidden",
                "--no-require-git",
                "--no-ignore-parent",
                *flags,
                "-e",
                query,
                ".",
            ]
            rows = subprocess.run(command, cwd=tree, capture_output=True, check=False).stdout
            theirs = {row.decode() for row in re.findall(rb"(?m)^\./([^:\n]+:\d+):", rows)}
            lines += len(theirs)
            if ours != theirs:
                wrong += 1
                print(
                    query,
                    options,
                    "only lensfs:",
                    sorted(ours - theirs)[:3],
                    "only ripgrep:",
                    sorted(theirs - ours)[:3],
                )
    print(f"{tree.name}: {count - wrong} of {count} queries the same, with {lines} lines")
    return wrong


def main() -> None:
    with scratch() as home:
        wrong = differences(linux_tree() / "fs", "*.c", 100)
        sys.exit(wrong + differences(copy_python_library(home / "python"), "*.py", 100))


main()
