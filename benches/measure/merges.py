"""Replays the merges of real clones through forks, beside git and, if it is installed, mergiraf.

Usage: merges.py CLONE... Of each it takes the latest merges in which both sides have changes.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common import scratch, sh

MERGES_PER_CLONE = 250


@dataclass
class Merge:
    clone: Path
    result: str
    base: str
    ours: str
    theirs: str

    def blob(self, tree: str, path: str) -> bytes | None:
        done = git(self.clone, "cat-file", "blob", f"{tree}:{path}")
        return None if done.returncode else done.stdout


def git(clone: Path, *words: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", "-C", clone, *words], capture_output=True, check=False)


def fields(clone: Path, *words: str) -> list[str]:
    return git(clone, *words).stdout.decode().split()


def is_whole(clone: Path, *commits: str) -> bool:
    """A clone may lack some large files."""
    return not git(clone, "rev-list", "--objects", "--no-walk", "--quiet", *commits).returncode


def merges(clone: Path) -> Iterator[Merge]:
    rows = sh("git rev-list --all --parents --min-parents=2 --max-parents=2", clone).splitlines()
    for result, ours, theirs in map(str.split, rows):
        bases = fields(clone, "merge-base", "--all", ours, theirs)
        if (
            len(bases) == 1
            and bases[0] not in (ours, theirs)
            and is_whole(clone, ours, theirs, *bases)
        ):
            yield Merge(clone, result, bases[0], ours, theirs)


def by_git(merge: Merge) -> tuple[str, list[str]]:
    """Its tree, and the files in conflict."""
    words = ["--write-tree", "--name-only", "--no-messages", "-z", merge.ours, merge.theirs]
    tree, *files = git(merge.clone, "merge-tree", *words).stdout.decode().split("\0")
    return tree, [file for file in files if file]


def by_lensfs(merge: Merge, home: Path) -> tuple[str, list[dict[str, str]]]:
    """Its tree, and its conflicts."""
    script = f"""export GIT_DIR={merge.clone} GIT_WORK_TREE=. GIT_INDEX_FILE={home}/index
        rm -rf project state cache index; mkdir project; cd project
        git read-tree -u --reset {merge.base}; cp ../index ../own
        GIT_INDEX_FILE={home}/own lensfs run -C . --no-record --fork f -- git read-tree -u --reset {merge.theirs}
        git read-tree -u --reset {merge.ours}
        env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE lensfs fork merge -C . --json f || true
        git add -Af; git write-tree"""
    receipt, tree = sh(script, home).splitlines()
    return tree, json.loads(receipt)["conflicts"]


def by_mergiraf(merge: Merge, path: str, home: Path) -> bytes | None:
    names: list[Path] = []
    for commit in [merge.base, merge.ours, merge.theirs]:
        if (blob := merge.blob(commit, path)) is None:
            return None
        names.append(home / f"{len(names)}-{Path(path).name}")
        names[-1].write_bytes(blob)
    command = ["mergiraf", "merge", *map(str, names), "-p", path]
    done = subprocess.run(command, capture_output=True, check=False)
    return None if done.returncode else done.stdout


def verdict(merge: Merge, settled: dict[str, bytes | None]) -> str:
    """How the files that git left in conflict compare with what people made of them."""
    pairs = [(text or b"", merge.blob(merge.result, path) or b"") for path, text in settled.items()]
    if all(own == theirs for own, theirs in pairs):
        return "as people did"
    lines = [[sorted(filter(bytes.strip, text.splitlines())) for text in pair] for pair in pairs]
    return "in another order" if all(own == theirs for own, theirs in lines) else "otherwise"


def replay(merge: Merge, home: Path) -> Iterator[str]:
    """What is to be counted. All that deserves a look is printed."""
    (git_tree, files), (tree, conflicts) = by_git(merge), by_lensfs(merge, home)
    said = ", ".join(f"{it['path']} {it['symbol'] or ''} ({it['reason']})" for it in conflicts)
    if not files:
        differing = fields(
            merge.clone, "diff-tree", "-r", "--name-only", "--ignore-submodules", git_tree, tree
        )
        outcome = "a conflict" if conflicts else "ANOTHER TREE" if differing else "the same tree"
        if outcome != "the same tree":
            print(f"{merge.result[:10]}: git is clean; lensfs has {outcome}: {said or differing}")
        yield f"git is clean; lensfs has {outcome}"
        return
    yield "git has a conflict"
    settlers = {"lensfs": None if conflicts else {path: merge.blob(tree, path) for path in files}}
    if shutil.which("mergiraf"):
        texts = {path: by_mergiraf(merge, path, home) for path in files}
        settlers["mergiraf"] = None if None in texts.values() else texts
    for name, settled in settlers.items():
        if settled is not None:
            yield (outcome := f"git has a conflict; {name} settles it {verdict(merge, settled)}")
            if name == "lensfs":
                print(f"{merge.result[:10]}: {outcome}: {' '.join(files)}")


def main() -> None:
    total: Counter[str] = Counter()
    for source in sys.argv[1:]:
        with scratch() as home:
            sh(f"git clone -q --mirror --shared '{source}' {home}/clone")
            print(f"== {source}")
            counts: Counter[str] = Counter()
            for _, merge in zip(range(MERGES_PER_CLONE), merges(home / "clone"), strict=False):
                counts.update(["merges", *replay(merge, home)])
                sys.stdout.flush()
            print(dict(counts))
            total += counts
    for outcome, count in sorted(total.items()):
        print(f"{count:5} {outcome}")
    sys.exit(any("ANOTHER TREE" in outcome for outcome in total))


if __name__ == "__main__":
    main()
