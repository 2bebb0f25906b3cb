"""Search on the Linux tree, beside ripgrep, codesearch, and tgrep if it is on PATH."""

import os
import random
import re
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common import (
    commit_all,
    linux_tree,
    memory_mib,
    mounted,
    report,
    scratch,
    sh,
    side_by_side,
    timed,
    view,
    wait_for_index,
)

RG = "rg -n --hidden --no-require-git"
UNINDEXABLE = ["@`", r"[0-9]{2}\s[A-Z]\s[0-9]{7}\s"]


def identifiers(tree: Path, count: int) -> list[str]:
    """One called name from each of some randomly chosen C files."""
    chooser = random.Random(1)
    chosen: set[str] = set()
    files = sorted(tree.rglob("*.c"))
    while len(chosen) < count:
        text = chooser.choice(files).read_text(errors="replace")
        if names := re.findall(r"\b([a-z_][a-z0-9_]{5,})\(", text):
            chosen.add(chooser.choice(names))
    return sorted(chosen)


def build(tree: Path, indexes: int) -> tuple[float, float]:
    """Seconds from the mount command to a ready index, and the peak heap in MiB."""
    cache = Path(os.environ["XDG_CACHE_HOME"])
    start, heap = time.monotonic(), 0.0
    with mounted(tree) as mount:
        pid = view(mount / ".@status,json")["pid"]
        # Asking for the status all the while would take time from the build.
        while len(list(cache.glob("lensfs/*/index"))) < indexes:
            heap = max(heap, memory_mib(pid, "RssAnon"))
            time.sleep(0.02)
        status = wait_for_index(mount)
        seconds, heap = time.monotonic() - start, max(heap, memory_mib(status["pid"], "RssAnon"))
    index = status["index"]
    print(f"{index['files']} files: ready in {seconds:.2f} s, heap {heap:.0f} MiB, ", end="")
    print(f"index {index['bytes'] / 1e6:.0f} MB")
    return seconds, heap


@contextmanager
def tgrep_server(tree: Path, index: Path) -> Iterator[None]:
    """It listens on loopback, and its client finds it through the index's directory."""
    where = [str(tree), "--index-path", str(index)]
    with subprocess.Popen(["tgrep", "serve", *where], stderr=subprocess.DEVNULL) as server:
        try:
            ready = f"tgrep status {shlex.join(where)} 2>&1 | grep -q 'Indexing: *complete'"
            sh(f"until {ready}; do kill -0 {server.pid}; sleep 0.2; done")
            yield
        finally:
            server.terminate()


def first_queries(tree: Path, mount: Path, peers: dict[str, str]) -> None:
    """Each tool prints every matching line, with no cap."""
    names = identifiers(tree, 60)
    tools = {"lensfs": f"cat {mount}/.@search,limit=0/{{}}", **peers}
    rows = []
    for number, name in enumerate(names):
        # The first to read a file leaves it in the processor's cache, so they take turns.
        order = list(tools)[:: -1 if number % 2 else 1]
        times = timed([tools[tool].format(name) for tool in order], runs=1, warmup=0)
        rows.append(dict(zip(order, times, strict=True)))
    report("first query", **{tool: statistics.median(row[tool] for row in rows) for tool in tools})
    answers = [view(mount / f".@search,limit=0,json/{name}")["files"] for name in names]
    found = [sum(len(file["matches"]) for file in files) for files in answers]
    for peer, command in peers.items():
        # tgrep's server puts `--` between lines that are apart.
        theirs = [
            int(sh(f"{command.format(name)} | grep -acvx -- --", check=False)) for name in names
        ]
        same = sum(a == b for a, b in zip(found, theirs, strict=True))
        print(f"{peer} gives as many lines as lensfs for {same} of {len(names)}")
    status = view(mount / ".@status,json")
    counts = [files_opened(status["pid"], mount / f".@search/{name}") for name in names]
    shares = [100 - 100 * count / status["index"]["files"] for count in counts]
    print(f"files never opened: median {statistics.median(shares):.2f}%, least {min(shares):.2f}%")


def shows(tree: Path, mount: Path) -> None:
    """A warm `.@show` beside a search for the same name."""
    views = [
        [f"cat {mount}/.@{kind}/{name}" for kind in ("search", "show")]
        for name in identifiers(tree, 60)
    ]
    rows = [timed(commands, runs=3) for commands in views]
    search, show = (statistics.median(times) for times in zip(*rows, strict=True))
    report("warm, by the same name", search=search, show=show)
    ratios = sorted(show / search for search, show in rows)
    print(f"{sum(ratio < 3 for ratio in ratios)} of {len(ratios)} shows take under 3 searches")
    print(f"show over search: 90th percentile {ratios[53]:.1f}x, worst {ratios[-1]:.1f}x")


def files_opened(pid: int, query: Path) -> int:
    """By the daemon's read calls, of which each file takes at least one."""

    def reads() -> int:
        return int(Path(f"/proc/{pid}/io").read_text().split("syscr:")[1].split()[0])

    before = reads()
    query.read_bytes()
    return reads() - before


def under_load(tree: Path, home: Path) -> None:
    work = home / "work"
    sh(f"mkdir {work} && cp -r fs net kernel mm include {work}", tree)
    commit_all(work)
    (home / "chain").write_text(
        "cd $1; for n in $(seq 10); do echo // $n$$ > mm/util.c.@lines/1; done; git status"
    )
    with mounted(work) as mount:
        wait_for_index(mount)
        sh("sync; git status", mount)
        [idle] = timed([f"sh -e {home}/chain {mount}"], runs=20, warmup=3)
        slow = r"while :; do cat '.@search,regex,count/\w{9}\W+\w{9}\W+\w{30}'; done"
        load = subprocess.Popen(
            ["timeout", "60", "sh", "-c", slow], cwd=mount, stdout=subprocess.DEVNULL
        )
        [busy] = timed([f"sh -e {home}/chain {mount}"], runs=20, warmup=3)
        load.terminate()
        load.wait()
    report("10 edits and git status", idle=idle, during_slow_queries=busy)


def main() -> None:
    tree = linux_tree()
    with scratch() as home:
        os.environ["CSEARCHINDEX"] = str(home / "csearch")
        sh(f"{RG} -c warm_the_cache {tree} || true")
        print("source:", int(sh("du -sb .", tree).split()[0]) // 10**6, "MB")
        tenth = f"find . -type f | sort | sed -n 1~10p | rsync --files-from=- . {home}/tenth; sync"
        sh(tenth, tree)
        build(home / "tenth", indexes=1)
        seconds, _ = build(tree, indexes=2)
        builds = {"csearch": f"cindex -reset {tree}"}
        peers = {"csearch": "csearch -n {}", "ripgrep": f"{RG} -F {{}} {tree}"}
        if shutil.which("tgrep"):
            builds["tgrep"] = f"tgrep index {tree} --index-path {home}/tgrep"
            peers["tgrep"] = f"tgrep -n -F {{}} {tree} --index-path {home}/tgrep"
        times = timed(list(builds.values()), 1, warmup=0)
        report("index build", lensfs=seconds, **dict(zip(builds, times, strict=True)))
        print("remount: ", end="")
        build(tree, indexes=2)
        with mounted(tree) as mount, ExitStack() as servers:
            wait_for_index(mount)
            if "tgrep" in peers:
                servers.enter_context(tgrep_server(tree, home / "tgrep"))
            time.sleep(5)
            first_queries(tree, mount, peers)
            servers.close()
            shows(tree, mount)
            for query in UNINDEXABLE:
                commands = [
                    f"sh -c '{RG} \"$0\" {tree} || true' '{query}'",
                    f"cat '{mount}/.@search,regex/{query}'",
                ]
                ripgrep, lensfs = side_by_side(commands, runs=1)
                report(f"no help from the index, {query}", ripgrep=ripgrep, lensfs=lensfs)
            theirs, ours = (
                int(sh(f"{RG} const . | wc -c", tree)),
                len((mount / ".@search/const").read_bytes()),
            )
            print(f"const: ripgrep {theirs} bytes, lensfs {ours} ({theirs / ours:.0f}x less)")
        under_load(tree, home)


main()
