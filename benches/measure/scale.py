"""Time and memory on large work. Usage: scale.py LINUX_TREE [PART[:TIMES]...]

The parts are show, rename, changes, heap and edit. TIMES multiplies the number of files, or for edit
the length of the one file.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from common import (
    PYTHON_LIBRARY,
    commit_all,
    linux_tree,
    memory_mib,
    mounted,
    report,
    scratch,
    seconds,
    settle,
    sh,
    side_by_side,
    view,
    wait_for_index,
)

NAMES = ["printk", "kfree", "mutex_lock", "EINVAL", "u32", "list_head", "ARRAY_SIZE", "jiffies"]


def daemon(mount: Path) -> int:
    return int(view(mount / ".@status,json")["pid"])


def write_modules(root: Path, count: int, head: str, function: str, functions: int) -> None:
    """In `function`, {i} is the module's number and {j} the function's."""
    for i in range(count):
        (root / f"d{i // 100}").mkdir(parents=True, exist_ok=True)
        body = "".join(function.format(i=i, j=j) for j in range(functions))
        (root / f"d{i // 100}/m{i}.py").write_text(head + body)


def write_users(root: Path, count: int) -> None:
    function = "\ndef f{i}_{j}(x):\n    return fetch(x) + {j}\n"
    write_modules(root, count, "from core import fetch\n", function, 10)
    (root / "core.py").write_text("def fetch(x):\n    return x\n")
    commit_all(root)


def rename_request(old: str, new: str) -> str:
    request = json.dumps({"op": "rename", "file": "core.py", "symbol": old, "to": new})
    return f"echo '{request}' > .@edit; grep -q {new} d0/m0.py"


def show(home: Path, times: int) -> None:
    tree = linux_tree() if times == 1 else home / "source"
    for nth in range(times if times > 1 else 0):
        sh(f"mkdir -p {tree}; cp -al {linux_tree()} {tree}/{nth}")
    with mounted(tree, "--read-only") as mount:
        wait_for_index(mount)
        # This starts the parsers, which only a mount's first query waits for.
        sh("cat .@show/kmalloc", mount)
        for name in NAMES:
            first = seconds(f"cat .@show/{name}", mount)
            commands = [f"rg -lw {name} {tree}", f"cat {mount}/.@show/{name}"]
            rg, lensfs = side_by_side(commands, max(1, 2 // times), rounds=max(1, 3 // times))
            report(f".@show/{name}", rg=rg, lensfs=lensfs, first=first)


def rename(home: Path, times: int) -> None:
    write_users(home / "source", 2000 * times)
    sh("cp -a source native; sync", home)
    theirs, ours = [], []
    with mounted(home / "source") as mount:
        for turn in range(5):
            old, new = f"fetch{turn or ''}", f"fetch{turn + 1}"
            settle(mount)
            sed = rf"git grep -lw {old} | xargs sed -i 's/\b{old}\b/{new}/g'; sync -f ."
            theirs.append(seconds(sed, home / "native"))
            ours.append(seconds(rename_request(old, new), mount))
    label = f"a rename in {2000 * times} files"
    report(label, sed=statistics.median(theirs), lensfs=statistics.median(ours))


def changes(home: Path, times: int) -> None:
    function, source = "def f{i}_{j}(x):\n    return x + {j}\n\n", home / "source"
    write_modules(source, 20_000 * times, "", function, 20)
    commit_all(source)
    sh("git ls-files | xargs sed -i '2s/0/77/'; sync", source)
    with mounted(source) as mount:
        git = seconds("git diff --stat", source)
        lensfs = seconds(f"cat .@changes > {home}/answer", mount)
        report(f".@changes over {20_000 * times} files", git=git, lensfs=lensfs)
        print(f"peak {memory_mib(daemon(mount), 'VmHWM'):.0f} MiB")
        lines = (home / "answer").read_text().splitlines()
        print(*lines[:2], lines[-1], sep="\n")


def heap(home: Path, times: int) -> None:
    write_users(home / "source", 2000 * times)
    with mounted(home / "source") as mount:
        pid = daemon(mount)
        for turn in range(1, 85 // times + 1):
            script = rename_request("fetch", f"fetch{turn}") + "; cat .@changes; rm -r d1*"
            sh(script + "; echo back > .@undo; echo back > .@undo", mount)
            if turn % 5 == 0 or times > 1:
                print(f"after {turn} rounds: {memory_mib(pid, 'RssAnon'):.0f} MiB", flush=True)
        time.sleep(150)
        print(f"once idle: {memory_mib(pid, 'RssAnon'):.0f} MiB")


def edit(home: Path, times: int) -> None:
    sh("mkdir native", home)
    files = {
        PYTHON_LIBRARY / "argparse.py": ("self._width = width", "self._width = width + $$"),
        linux_tree() / "kernel/kthread.c": ("self->parked);", "self->parked + $$);"),
    }
    for path, (plain, _) in files.items():
        text = path.read_text()
        copy = text.replace(plain, plain.replace("self", "other"))
        (home / "native" / path.name).write_text(text + copy * (times - 1))
    commit_all(home / "native")
    sh("cp -a native source; sync", home)
    with mounted(home / "source") as mount:
        for path, change in files.items():
            name, pairs = path.name, [change, change[::-1]]
            sed = [f'sed -i "s/{old}/{new}/" {name}; git diff {name}' for old, new in pairs]
            requests = [json.dumps({"old": old, "content": new}) for old, new in pairs]
            edits = [f"cat > {name}.@edit <<END\n{it}\nEND\ncat {name}.@diff" for it in requests]
            (home / "theirs").write_text("\n".join([f"cd {home}/native", *sed]))
            (home / "ours").write_text("\n".join([f"cd {mount}", *edits]))
            theirs, ours = side_by_side([f"sh -e {home}/theirs", f"sh -e {home}/ours"], 10)
            report(f"two guarded edits of {name}, each with its diff", sed=theirs, lensfs=ours)


def main() -> None:
    parts = {part.__name__: part for part in [show, rename, changes, heap, edit]}
    linux_tree()
    for argument in sys.argv[2:] or parts:
        name, _, times = argument.partition(":")
        with scratch() as home:
            parts[name](home, int(times or 1))


main()
