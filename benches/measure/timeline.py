"""What recording costs, and undo beside git. Parts can be named after the Linux tree."""

import statistics
import sys
from pathlib import Path

from common import (
    GIT,
    commit_all,
    compare,
    linux_tree,
    mounted,
    report,
    scratch,
    seconds,
    settle,
    sh,
    timed,
    view,
)

ROUNDS = 5
SMALL_FILES = """
import os
for n in range(10_000):
    os.makedirs(f"small/{n // 100}", exist_ok=True)
    with open(f"small/{n // 100}/{n}", "w") as file:
        file.write(f"file {n} of process {os.getpid()}\\n" * 40)
"""
APPEND = """
import sys
for name in sys.argv[1:]:
    with open(name, "a") as file:
        file.write("more")
"""
SOME = "$(cat ../some)"


def recording(home: Path, tree: Path) -> None:
    sh(f"cp -a {tree} a; cp -a {tree} b", home)
    with mounted(home / "a", "--no-record") as plain, mounted(home / "b") as recorded:
        roots = {"no-record": plain, "recording": recorded}
        some = f"$(cat {home}/some)"
        compare("sed -i over 1,000 files", roots, f'sed -i "1s/$/ $RANDOM/" {some}', rounds=9)
        compare("append to 1,000 files", roots, f"for f in {some}; do echo >> $f; done", rounds=9)
        compare("the same by one program", roots, f"python3 -c '{APPEND}' {some}", rounds=9)
        compare("copy and delete a tree", roots, "cp -r fs copy; rm -r copy", rounds=9)
        switch = "git checkout -q other; git checkout -q -"
        compare("branch switch, 1,000 files", roots, switch, "git checkout -q .")
        compare("rm -r of 10,000 files", roots, "rm -r small", f"python3 {home}/small.py")


def large_undo(home: Path, tree: Path) -> None:
    sh(f"cp -a {tree} g; cp -a {tree} h", home)
    change = "git ls-files '*.c' | sed -n 1,2000p | xargs sed -i '1i // changed'"
    with mounted(home / "g") as mount:
        ways = {
            "git": (home / "h", "git checkout -q -- . && sync -f ."),
            "lensfs": (mount, "echo latest > .@undo"),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(9):
            for name, (root, undo) in ways.items():
                sh(change, root)
                settle(root)
                times[name].append(seconds(undo, root))
                sh("git diff --quiet", root)
                settle(root)
        report("undo in 2,000 files", **{n: statistics.median(t) for n, t in times.items()})


def database(home: Path, _tree: Path) -> None:
    rows = "select value, randomblob(1000) from generate_series(1, 50000)"
    table = f"create table t(a integer primary key, b); insert into t {rows}"
    sh(f"mkdir data; sqlite3 data/db '{table}'; cp data/db first.db", home)
    with mounted(home / "data") as mount:
        update = 'sqlite3 db "update t set b = randomblob(1000) where a = $((n * 97))"'
        sh(f"for n in {{1..500}}; do {update}; done", mount)
        settle(mount)
        stored = view(mount / ".@status,json")["timeline"]["bytes"]
        sh(f"for n in {{1..500}}; do echo latest > .@undo; done; cmp db {home}/first.db", mount)
        print(f"500 updates of a 50 MB database: {stored / 1e6:.1f} MB stored, each undone")


def beside_shadow_git(home: Path, tree: Path) -> None:
    sh(f"cp -a {tree} c; cp -a {tree} d; git init -q --bare shadow", home)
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


def scale(home: Path, _tree: Path) -> None:
    (home / "empty").mkdir()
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
    parts = [recording, large_undo, database, beside_shadow_git, scale]
    names = [part.__name__ for part in parts]
    if unknown := set(sys.argv[2:]) - set(names):
        sys.exit(f"no part {', '.join(sorted(unknown))}; give any of {', '.join(names)}")
    with scratch() as home:
        tree = home / "tree"
        sh(f"mkdir {tree} && cp -r fs net kernel mm include {tree}", linux_tree())
        commit_all(tree)
        sh("git ls-files '*.c' | sed -n 1,1000p > ../some", tree)
        sh(f"git checkout -qb other; sed -i '1i // other' {SOME}; {GIT} commit -qam other", tree)
        sh("git checkout -q -", tree)
        (home / "small.py").write_text(SMALL_FILES)
        print(sh("git ls-files | wc -l", tree).strip(), "files")
        for part in parts:
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(home, tree)


if __name__ == "__main__":
    main()
