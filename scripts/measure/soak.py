"""Eight clients read, search, edit and build while the source changes outside. Takes minutes."""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import PYTHON_LIBRARY, crate, memory_mib, mounted, scratch, sh, view

CLIENTS = 8


def client(number: int, mount: Path, end: float) -> int:
    """Counts up in its own line of two files that all clients share. Gives its count."""
    chooser, count = random.Random(number), 0
    files = sorted(path.name for path in mount.glob("*.py"))
    while time.monotonic() < end:
        file = chooser.choice(files)
        sh(
            f"cat {file}.@{{outline,compact,warnings}} {file} .@search/{file[:5]} .@find/{file[:4]} .@def/main .@history",
            mount,
        )
        change = {
            "old": f"client_{number} = {count}\n",
            "content": f"client_{number} = {count + 1}\n",
        }
        request = json.dumps([{"file": f"counts/{name}.py", **change} for name in "ab"])
        script = f"export LENSFS_CALLER={number}; cat > .@edit; cat '.@search,files,word/client_{number} = {count + 1}'"
        assert sh(script, mount, request.encode()) == "counts/a.py\ncounts/b.py\n"
        count += 1
        if chooser.random() < 0.02:
            sh(
                f"touch src/lib.rs; cargo build -q --offline --target-dir target/{number}",
                mount / "crate",
            )
    return count


def outside(source: Path, mount: Path, end: float) -> None:
    while (now := time.monotonic()) < end:
        sh(
            f"rm -rf outside; mkdir outside; for n in $(seq 30); do echo {now} > outside/$n; done",
            source,
        )
        assert sh("cat outside/30", mount) == f"{now}\n"
        time.sleep(0.2)


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    with scratch() as home:
        source = home / "source"
        sh(
            f"mkdir -p source/counts; cp {PYTHON_LIBRARY}/*.py source; cp -r {crate('strsim')} source/crate",
            home,
        )
        for name in "ab":
            (source / f"counts/{name}.py").write_text(
                "".join(f"client_{n} = 0\n" for n in range(CLIENTS))
            )
        with mounted(source) as mount, ThreadPoolExecutor(CLIENTS + 1) as pool:
            pid, end = view(mount / ".@status,json")["pid"], time.monotonic() + seconds
            clients = [pool.submit(client, number, mount, end) for number in range(CLIENTS)]
            changes = pool.submit(outside, source, mount, end)
            for tenth in range(1, 11):
                time.sleep(seconds / 10)
                descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
                print(
                    f"{tenth * seconds // 10} s: {memory_mib(pid, 'RssAnon'):.0f} MiB, {descriptors} descriptors",
                    flush=True,
                )
            counts = [done.result() for done in clients]
            changes.result()
        expected = "".join(f"client_{number} = {count}\n" for number, count in enumerate(counts))
        assert all((source / f"counts/{name}.py").read_text() == expected for name in "ab")
        print(
            f"{sum(counts)} edits of two files each, none lost;",
            sh("cat state/lensfs/*/log", home) or "the log is empty",
        )


main()
