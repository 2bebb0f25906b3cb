"""What recording costs, beside a build with no timeline; and undo beside a shadow repository."""

import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

from common import (
    GIT,
    commit_all,
    compare,
    crate,
    linux_tree,
    mounted,
    node_modules,
    report,
    scratch,
    sh,
    timed,
)

ROUNDS = 5
SMALL_FILES = """
import os
for n in range(10_000):
    os.makedirs(f"small/{n // 100}", exist_ok=True)
    with open(f"small/{n // 100}/{n}", "w") as file:
        file.write(f"file {n} of process {os.getpid()}\\n" * 40)
"""
SOME = "$(cat ../some)"


def recording(home: Path, tree: Path, old_build: Path) -> None:
    sh(f"cp -a {tree} a; cp -a {tree} b; mkdir old; {old_build} mount a old", home)
    with ExitStack() as stack:
        stack.callback(sh, f"{old_build} unmount old", home)
        roots = {"old": home / "old", "recording": stack.enter_context(mounted(home / "b"))}
        for root in roots.values():
            sh("git status", root)
        some = f"$(cat {home}/some)"
        compare("rg over every file", roots, "for n in 1 2 3; do rg -c return .; done")
        compare("git status", roots, "for n in 1 2 3 4 5; do git status; done")
        compare("sed -i over 1,000 files", roots, f'sed -i "1s/$/ $RANDOM/" {some}')
        switch = "git checkout -q other; git checkout -q -"
        compare("branch switch, 1,000 files", roots, switch, "git checkout -q .")
        compare("rm -r of 10,000 files", roots, "rm -r small", f"python3 {home}/small.py")
        compare("create, then delete 10,000 files", roots, f"python3 {home}/small.py; rm -r small")
        build = "cd crate; cargo build -q --offline --target-dir target"
        compare("clean cargo build", roots, build, "rm -rf crate/target")
        install = f"cd app; npm install --offline --no-audit --no-fund {home}/npm-*.tgz"
        compare("npm install", roots, install, "rm -rf app; mkdir app; echo {} > app/package.json")


def beside_shadow_git(home: Path, tree: Path) -> None:
    sh(f"cp -a {tree} c; cp -a {tree} d; git init -q --bare shadow; mkdir empty", home)
    git = f"git --git-dir={home}/shadow --work-tree={home}/d"
    save = f"{git} add -A; {git} write-tree > {home}/saved"
    restore = f"{git} add -A; {git} read-tree -u --reset $(cat {home}/saved)"
    with mounted(home / "c") as mount:
        for count in [1, 100]:
            change = f'sed -i "1s/$/ $RANDOM/" $(head -n {count} {home}/some); sleep 1'
            # The shell's clock leaves its own start out, which is longer than a checkpoint.
            clock = "t=$EPOCHREALTIME; {}; echo $t $EPOCHREALTIME"
            ways = {
                "lensfs": (mount, "echo saved > .@checkpoint", "echo since saved > .@undo"),
                "shadow git": (home / "d", save, restore),
            }
            sh(save, home / "d")
            times: dict[str, list[list[float]]] = {name: [] for name in ways}
            for _ in range(ROUNDS):
                for name, (root, *commands) in ways.items():
                    script = "; ".join(f"{change}; {clock.format(each)}" for each in commands)
                    rows = [row.split() for row in sh(script, root).splitlines()]
                    times[name].append([float(end) - float(start) for start, end in rows])
            for column, label in enumerate(["checkpoint", "restore"]):
                medians = {n: statistics.median(t[column] for t in ts) for n, ts in times.items()}
                report(f"{label} after a change to {count} files", **medians)


def scale(home: Path) -> None:
    with mounted(home / "empty") as empty, mounted(linux_tree()) as linux:
        marks = [f"sh -c 'echo a > {root}/.@checkpoint'" for root in [empty, linux]]
        report("checkpoint", **dict(zip(["empty", "Linux"], timed(marks, 200), strict=True)))
        lists = []
        for steps in [100, 99_900]:
            # Each subshell is a command of its own, and the edit keeps them from being one row.
            sh(f"for ((n = 0; n < {steps}; n++)); do (echo $n > $((n % 500))); done", empty)
            sh("for n in {1..20}; do echo $RANDOM > 1.@lines/1; done; cat .@timeline", empty)
            lists.append(timed([f"cat {empty}/.@timeline", f"cat {empty}/1.@timeline"], 20))
        print("newest step:", sh("head -n 1 .@timeline", empty).strip())
        report(".@timeline", few=lists[0][0], many=lists[1][0])
        report("F.@timeline", few=lists[0][1], many=lists[1][1])


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(f"usage: {sys.argv[0]} LINUX_TREE OLD_BUILD (see docs/benchmarks.md)")
    with scratch() as home:
        tree = home / "tree"
        sh(f"mkdir {tree} && cp -r fs net kernel mm include {tree}", linux_tree())
        sh(f"cp -r {crate('regex-syntax')} crate; cd crate; cargo generate-lockfile -q", tree)
        commit_all(tree)
        sh("git ls-files '*.c' | sed -n 1,1000p > ../some", tree)
        sh(f"git checkout -qb other; sed -i '1i // other' {SOME}; {GIT} commit -qam other", tree)
        sh("git checkout -q -", tree)
        sh(f"npm pack --silent --ignore-scripts {node_modules().parent}", home)
        (home / "small.py").write_text(SMALL_FILES)
        print(sh("git ls-files | wc -l", tree).strip(), "files")
        recording(home, tree, Path(sys.argv[2]).resolve())
        beside_shadow_git(home, tree)
        scale(home)


if __name__ == "__main__":
    main()
