"""Checks .@changes, .@at and blame against git over real commits, and times them beside it.

Each argument is a clone with its history. It is cloned again, and never changed.
"""

import argparse
import random
import re
import shlex
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from common import count_tokens, mounted, report, scratch, sh, side_by_side, view

CODE = (".py", ".ts", ".rs", ".go", ".c")


def git(clone: Path, *words: str) -> str:
    done = subprocess.run(["git", *words], cwd=clone, capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


def names(clone: Path, command: str, *words: str) -> list[str]:
    return git(clone, command, "-z", *words).split("\0")[:-1]


def lines_of(clone: Path, commit: str, path: str) -> list[bytes]:
    command = ["git", "cat-file", "blob", f"{commit}:{path}"]
    blob = subprocess.run(command, cwd=clone, capture_output=True, check=False).stdout
    return re.findall(rb"[^\n]*\n|[^\n]+", blob)


def unlisted(lines: list[bytes], spans: list[Any]) -> Counter[bytes]:
    """The lines that lie in none of the spans."""
    listed = {line for span in spans for line in range(span["start"], span["end"] + 1)}
    return Counter(text for line, text in enumerate(lines, 1) if line not in listed)


def unaccounted(clone: Path, commit: str, files: list[Any]) -> list[str]:
    """Files with more changed lines outside their listed symbols than are counted as outside.

    Two diffs may pair equal lines differently, so this takes no line numbers from either. A line
    has changed for sure if the other version, as a whole, has fewer of its text.
    """
    faults = []
    moved = [symbol["old"] for file in files for symbol in file["symbols"] if "old" in symbol]
    for file in files:
        if {"binary", "LFS"} & set(file["notes"]) or "submodule" in str(file["notes"]):
            continue
        old_path, symbols = file["from"] or file["path"], file["symbols"]
        old, new = lines_of(clone, f"{commit}^", old_path), lines_of(clone, commit, file["path"])
        old_spans = [symbol for symbol in symbols if symbol["status"] == "removed"]
        old_spans += [span for span in moved if span["path"] == old_path]
        new_spans = [symbol for symbol in symbols if symbol["status"] != "removed"]
        added = (unlisted(new, new_spans) - Counter(old)).total()
        removed = (unlisted(old, old_spans) - Counter(new)).total()
        if (
            added > file["outside"]["lines_added"]
            or removed > file["outside"]["lines_removed"]
            or file["lines_added"] - file["lines_removed"] != len(new) - len(old)
            or not is_rest_alike(file, unlisted(old, old_spans), unlisted(new, new_spans))
        ):
            faults.append(f"{commit} {file['path']}: a changed line is not accounted for")
    return faults


def is_rest_alike(file: Any, old: Counter[bytes], new: Counter[bytes]) -> bool:
    """Where no line is counted as outside, all text outside the listed symbols must be as it was."""
    if any(file["outside"].values()) or any(it["status"] != "changed" for it in file["symbols"]):
        return True
    return not any(line.strip() for line in (old - new) + (new - old))


def check_changes(clone: Path, mount: Path, commits: list[str]) -> tuple[list[str], list[Any]]:
    """The faults, and for each commit the tokens of git diff and of each form of .@changes."""
    faults, tokens = [], []
    for commit in commits:
        between = f"{commit}^..{commit}"
        files = view(mount / ".@changes,json" / between)["files"]
        named = {path for file in files for path in (file["path"], file["from"]) if path}
        text = (mount / ".@changes" / between).read_text()
        expected = set(names(clone, "diff", "--name-only", "--no-renames", between))
        if named != expected or not ("left out:" in text or all(it in text for it in expected)):
            faults.append(f"{commit}: other files than git's: {sorted(named ^ expected)}")
        faults += unaccounted(clone, commit, files)
        views = (".@changes,diff,budget=0", ".@changes,diff,brief,budget=0")
        hunks = [(mount / name / between).read_text() for name in views]
        if expected:
            tokens.append([count_tokens(it) for it in (git(clone, "diff", between), text, *hunks)])
    return faults, tokens


def check_checkout(clone: Path, mount: Path, commit: str) -> list[str]:
    """Compares the tree, and the commit as uncommitted work with the commit itself."""
    git(clone, "checkout", "-qf", "--detach", commit)
    faults = sh(f"diff -rq --no-dereference -x .git '{mount}/.@at/{commit}' . 2>&1 || echo", clone)
    git(clone, "reset", "-q", "HEAD^")
    live, past = (mount / ".@changes").read_text(), mount / f".@changes/{commit}^..{commit}"
    # Git passes over a new file that is ignored, until it is added.
    is_alike = live == past.read_text() or "no changes" in live
    is_alike |= bool(names(clone, "ls-files", "-oi", "--exclude-standard"))
    git(clone, "reset", "-q", "--hard", commit)
    return faults.splitlines() + ([] if is_alike else [f"{commit}: differs when uncommitted"])


def check_blame(clone: Path, mount: Path, path: str, rng: random.Random) -> tuple[list[str], int]:
    """With a line that is not committed."""
    lines = lines_of(clone, "HEAD", path)
    lines.insert(rng.randrange(len(lines) or 1), b"a line that is not committed\n")
    (mount / path).write_bytes(b"".join(lines))
    runs = view(mount / f"{path}.@blame,json/1-")["runs"]
    ours = [run["id"] or "0" * 40 for run in runs for _ in range(run["start"], run["end"] + 1)]
    theirs = re.findall(r"(?m)^([0-9a-f]{40}) \d+ \d+", git(clone, "blame", "-p", "--", path))
    git(clone, "checkout", "-q", "--", path)
    return [] if ours == theirs else [f"{path}: blame differs"], len(theirs)


def time_views(clone: Path, mount: Path, commits: list[str], runs: int) -> None:
    """On the commit with code whose diff has the median size, as uncommitted work."""

    def code_in(commit: str) -> list[str]:
        changed = names(clone, "diff", "--name-only", "--diff-filter=M", f"{commit}^", commit)
        return [path for path in changed if path.endswith(CODE)]

    with_code = sorted(filter(code_in, commits), key=lambda it: len(git(clone, "show", it)))
    commit = with_code[len(with_code) // 2]
    path = code_in(commit)[0]
    git(clone, "checkout", "-qf", "--detach", commit)
    symbols = view(mount / f"{path}.@outline,json")["symbols"]
    functions = [it for it in symbols if it["kind"] == "fn"] or symbols
    symbol = max(functions, key=lambda it: it["end"] - it["start"])
    lines = f"{symbol['start']},{symbol['end']}"
    listed = sh(f"ls '{mount}/{path}.@symbol/'").splitlines()
    name = next(
        it
        for it in listed
        if symbol["name"].rsplit(".")[-1] in it
        and view(mount / f"{path}.@symbol,json" / it)["start"] == symbol["start"]
    )

    def compare(label: str, theirs: str, ours: str, prepare: str = "") -> None:
        commands = [f"git -C {clone} {theirs}", f"cat {shlex.quote(f'{mount}/{ours}')}"]
        seconds = side_by_side(commands, runs, rounds=3, prepare=prepare)
        report(f"  {label}", git=seconds[0], lensfs=seconds[1])

    compare("log of a symbol", f"log -s -L{lines}:{path}", f"{path}.@log,limit=0/{name}")
    compare("blame of a symbol", f"blame -L{lines} {path}", f"{path}.@blame/{name}")
    compare("a file of the past", f"show HEAD~5:{path}", f".@at/HEAD~5/{path}")
    sh("git reset -q HEAD^; git add -N .; sleep 1.1; git status", clone)
    compare("changes", "diff HEAD", ".@changes")
    compare("changes,diff", "diff HEAD", ".@changes,diff")
    compare("changes, after an edit", "diff HEAD", ".@changes", f"sh -c 'echo >> {mount}/{path}'")
    git(clone, "reset", "-q", "--hard", commit)


def saving(tokens: list[Any]) -> str:
    ours = [statistics.median(1 - row[at] / row[0] for row in tokens) for at in (1, 2, 3)]
    return (
        f"{len(tokens)} commits, median tokens of git diff"
        f" {statistics.median(row[0] for row in tokens):.0f}; fewer with .@changes {ours[0]:.1%},"
        f" with ,diff {ours[1]:.1%}, with ,diff,brief {ours[2]:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=70, help="the latest, but for merges")
    parser.add_argument("--checkouts", type=int, default=3, help="of those, to compare whole")
    parser.add_argument("--blames", type=int, default=10, help="files to blame")
    parser.add_argument("--runs", type=int, default=5, help="for each round of timing; 0 for none")
    options, rng = parser.parse_args(), random.Random(1)
    faults: list[str] = []
    tokens: list[Any] = []
    with scratch() as home:
        for origin in options.clones:
            clone = home / origin.resolve().name
            git(home, "clone", "-q", str(origin.resolve()), str(clone))
            only = ["--min-parents=1", "--max-parents=1", f"-{options.commits}"]
            commits = git(clone, "rev-list", *only, "HEAD").split()
            with mounted(clone) as mount:
                found, counts = check_changes(clone, mount, commits)
                code = [path for path in names(clone, "ls-files") if path.endswith(CODE)]
                blamed = 0
                for path in rng.sample(code, min(options.blames, len(code))):
                    differing, lines = check_blame(clone, mount, path, rng)
                    found, blamed = found + differing, blamed + lines
                checkouts = rng.sample(commits, min(options.checkouts, len(commits)))
                for commit in checkouts:
                    found += check_checkout(clone, mount, commit)
                print(f"{clone.name} at {commits[0][:8]}: {saving(counts)}")
                print(f"  {len(checkouts)} checkouts, {blamed} lines blamed, {len(found)} faults")
                if options.runs:
                    time_views(clone, mount, commits, options.runs)
            faults, tokens = faults + found, tokens + counts
    print(f"all: {saving(tokens)}; {len(faults)} faults", *faults, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
