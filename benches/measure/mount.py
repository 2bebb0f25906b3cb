"""Real files through lensfs, bindfs and fuse-overlayfs, beside the native filesystem."""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from common import (
    GIT,
    commit_all,
    compare,
    crate,
    node_modules,
    scratch,
    settle,
    sh,
    view,
    wait_for_index,
)

CHURN = """
import os, sys
for n in range(int(sys.argv[1]) // 100):
    os.makedirs(f"churn/{n}")
for n in range(int(sys.argv[1])):
    with open(f"churn/{n // 100}/{n}", "wb") as file:
        file.write(b"small")
os.execvp("rm", ["rm", "-r", "churn"])
"""
PACKAGES = "flask==3.1.0 requests==2.32.3 rich==13.9.4 pytest==8.3.4"
PIP = f"{sys.executable} -m pip -q"
VENV = f"{sys.executable} -m venv"


@dataclass
class Workload:
    """Shell scripts that run in a copy of the tree. `$WORK` is a directory outside it."""

    label: str
    timed: str
    before_each: str = ":"
    # Runs once, before the tree is copied.
    setup: str = ":"


WORKLOADS = {
    "pip": Workload(
        "pip install",
        f"venv/bin/python -m pip install -q --no-index --find-links $WORK/wheels {PACKAGES}",
        before_each="rm -rf venv; cp -a $WORK/venv .",
        setup=f"{VENV} $WORK/venv; {PIP} download -d $WORK/wheels {PACKAGES}",
    ),
    "npm": Workload(
        "npm install",
        "cd app; npm install --offline --no-audit --no-fund $WORK/npm-*.tgz",
        before_each="rm -rf app; mkdir app; echo {} > app/package.json",
        setup="cd $WORK; npm pack --silent --ignore-scripts $NPM",
    ),
    "churn": Workload("create and delete 10,000 files", f"{sys.executable} $WORK/churn.py 10000"),
    "churn10": Workload("the same with 100,000", f"{sys.executable} $WORK/churn.py 100000"),
    "rg": Workload(
        "rg over every file, 5 times", "for n in {1..5}; do rg -c return $FOLDERS; done"
    ),
    "switch": Workload(
        "branch switch of 1,000 files, and back",
        "git checkout -q other; git checkout -q -",
        setup="git checkout -qb other; git ls-files '*.c' | sed -n 1,1000p | xargs sed -i '1i //'\n"
        f"{GIT} commit -qam other; git checkout -q -",
    ),
    "pytest": Workload(
        "pytest of click",
        "cd click; PYTHONPATH=src venv/bin/python -m pytest -q -k 'not pager' tests",
        setup=f"{PIP} download -d $WORK --no-deps --no-binary click click==8.1.8\n"
        "mkdir click; cd click; tar xf $WORK/click-*.tar.gz --strip-components=1\n"
        f"{VENV} venv; venv/bin/pip install -q pytest==8.3.4",
    ),
    "find": Workload(
        "find with stat, 10 times", "for n in {1..10}; do find $FOLDERS -printf %s; done"
    ),
    "status": Workload("git status, 10 times", "for n in {1..10}; do git status; done"),
    "commit": Workload(
        "git commit of 5 files",
        f"{GIT} commit -qam more",
        before_each='git ls-files "mm/*.c" | sed -n 1,5p | xargs sed -i "1s/$/ $RANDOM/"; git status',
    ),
    "large": Workload(
        "write and read 256 MiB",
        "dd if=/dev/zero of=large bs=1M count=256; dd if=large of=/dev/null bs=128k",
        before_each="rm -f large",
    ),
    "cargo": Workload(
        "clean cargo build",
        "cd crate; cargo build -q --offline --target-dir target",
        before_each="rm -rf crate/target",
        setup="cp -r $CRATE crate; cd crate; cargo generate-lockfile -q",
    ),
}
USUAL = ["pip", "npm", "churn", "rg"]
FOLDERS = "fs net kernel mm include"


@contextmanager
def serving(command: str, tree: Path, name: str) -> Iterator[Path]:
    """Mounts a copy of the tree, since git would find another's inode numbers in its index."""
    source, mountpoint = tree.with_name(f"{name}-source"), tree.with_name(name)
    sh(f"cp -a {tree} {source}; mkdir {mountpoint}")
    sh(f"{command.format(source)} {mountpoint} > /dev/null 2>&1")
    try:
        if (mountpoint / ".@status").exists():
            wait_for_index(mountpoint)
        yield mountpoint
    finally:
        sh(f"lensfs unmount {mountpoint} || fusermount3 -uz {mountpoint}")


def count_requests(tree: Path, workloads: list[Workload]) -> None:
    """Of each workload's second run, from the log of the FUSE library."""
    with serving("LENSFS_LOG=fuser=debug lensfs mount {}", tree, "counted") as root:
        log = Path(view(root / ".@status,json")["log"])
        for workload in workloads:
            sh(f"({workload.before_each}; {workload.timed}); {workload.before_each}", root)
            settle(root)
            os.truncate(log, 0)
            sh(workload.timed, root)
            counts = Counter(re.findall(r"FUSE\( *\d+\) ino \w+ (\w+)", log.read_text("latin-1")))
            each = ", ".join(f"{name.lower()} {count}" for name, count in counts.most_common())
            print(f"{workload.label}: {counts.total()} requests: {each}", flush=True)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("linux_tree", type=Path)
    names = f"any of {', '.join(WORKLOADS)}, or all (default: {' '.join(USUAL)})"
    parser.add_argument("workloads", nargs="*", default=USUAL, help=names)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", action="store_true", help="count requests, and time nothing")
    parser.add_argument("--no-peers", action="store_true", help="no bindfs and fuse-overlayfs")
    parser.add_argument(
        "--beside", action="append", default=[], type=Path, help="a directory with another lensfs"
    )
    chosen = parser.parse_args()
    if chosen.workloads == ["all"]:
        chosen.workloads = [name for name in WORKLOADS if name != "churn10"]
    if unknown := set(chosen.workloads) - set(WORKLOADS):
        parser.error(f"no workload {', '.join(sorted(unknown))}; give {names}")
    return chosen


def main() -> None:
    chosen = arguments()
    workloads = [WORKLOADS[name] for name in chosen.workloads]
    with scratch() as home, ExitStack() as stack:
        os.environ.update(WORK=str(home), FOLDERS=FOLDERS, NPM=str(node_modules().parent))
        if "cargo" in chosen.workloads:
            os.environ["CRATE"] = str(crate("regex-syntax"))
        (home / "churn.py").write_text(CHURN)
        native = home / "native"
        sh(f"mkdir {native} {home}/lower {home}/work; cp -r $FOLDERS {native}", chosen.linux_tree)
        commit_all(native)
        print(sh("git ls-files | wc -l", native).strip(), "files", flush=True)
        for workload in workloads:
            sh(workload.setup, native)
        if chosen.requests:
            return count_requests(native, workloads)
        servers = {"lensfs": "lensfs mount {}"}
        for build in chosen.beside:
            servers[f"lensfs-{build.name}"] = f"{build.resolve()}/lensfs mount {{}}"
        if not chosen.no_peers:
            layers = f"lowerdir={home}/lower,upperdir={{}},workdir={home}/work"
            servers |= {"bindfs": "bindfs {}", "fuse-overlayfs": f"fuse-overlayfs -o {layers}"}
        roots = {"native": native}
        for name, command in servers.items():
            roots[name] = stack.enter_context(serving(command, native, name))
        for root in roots.values():
            sh("git status; rg -c warm $FOLDERS", root)
        for workload in workloads:
            compare(workload.label, roots, workload.timed, workload.before_each, chosen.rounds)


if __name__ == "__main__":
    main()
