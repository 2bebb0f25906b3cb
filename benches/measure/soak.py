"""Eight clients read, search, edit and build, beside plain appenders, rename-savers and readers
inside the mount and outside it. Takes minutes."""

import errno
import json
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from common import PYTHON_LIBRARY, crate, memory_mib, mounted, scratch, sh, view

CLIENTS = 8
SIDES = ("inside", "outside")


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


def append(log: Path, side: str, end: float) -> int:
    """Gives the number of lines that it has appended."""
    count = 0
    while time.monotonic() < end:
        with log.open("a") as file:
            file.write(f"{side} {count}\n")
        count += 1
        time.sleep(random.uniform(0, 0.02))
    return count


def save(file: Path, end: float) -> int:
    """Saves by rename, each time with a line that says how often it is repeated."""
    count = 0
    while time.monotonic() < end:
        count += 1
        temporary, repeats = file.with_suffix(f".{os.getpid()}"), 1 + count % 9
        temporary.write_text("heading\n" + f"{file.name} {repeats}\n" * repeats)
        temporary.rename(file)
        time.sleep(random.uniform(0, 0.005))
    return count


def read(plain: Path, end: float) -> Counter[str]:
    """Counts reads by their outcome. A saved file that is not whole raises."""
    count: Counter[str] = Counter()
    while time.monotonic() < end:
        for name in ("inside", "outside", "both", "inside.log", "both.log"):
            try:
                with (plain / name).open("rb") as file:
                    os.fstat(file.fileno())
                    lines = file.read(4096).decode().splitlines()[1:]
            except OSError as error:
                count[f"{name}: {error.strerror}"] += 1
                continue
            assert name.endswith(".log") or set(lines) == {f"{name} {len(lines)}"}, (name, lines)
            count["ok"] += 1
        time.sleep(0.001)
    return count


def edit_headings(plain: Path, end: float) -> tuple[Counter[str], str]:
    """Edits the files that the others write. Gives the outcomes, and what was said to be kept."""
    outcomes, kept = Counter[str](), ""
    while time.monotonic() < end:
        for name in ("inside.log", "both.log", "inside", "outside"):
            try:
                (plain / f"{name}.@lines/1").write_text(f"heading{'.' * random.randrange(9)}\n")
                outcomes["landed"] += 1
            except OSError as error:
                # Only a program outside can win every try, or leave a file to be kept.
                assert name in ("both.log", "outside"), (plain / ".@edit").read_text()
                assert error.errno in (errno.ESTALE, errno.EIO), error
                outcomes["refused"] += 1
            receipt = (plain / ".@edit").read_text().splitlines(keepends=True)
            kept += "".join(line for line in receipt if "kept:" in line)
    return outcomes, kept


def check_appends(plain: Path, appended: dict[tuple[str, str], int], kept: str) -> int:
    """Gives the number of files that edits have kept."""
    copies = list(plain.glob("lensfs-recovered-*"))
    assert all(f"{copy.name}\n" in kept for copy in copies), (copies, kept)
    in_copies = {line for copy in copies for line in copy.read_text().splitlines()}
    for (name, side), count in appended.items():
        lines = [line for line in (plain / name).read_text().splitlines() if line.startswith(side)]
        expected = [f"{side} {number}" for number in range(count)]
        if side == "inside":
            assert lines == expected, (name, set(lines) ^ set(expected))
        else:
            lost = set(expected) - set(lines) - in_copies
            assert not lost, (name, lost)
    return len(copies)


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    with scratch() as home:
        source = home / "source"
        sh(
            f"mkdir -p source/{{counts,plain}}; cp {PYTHON_LIBRARY}/*.py source; cp -r {crate('strsim')} source/crate",
            home,
        )
        for name in "ab":
            (source / f"counts/{name}.py").write_text(
                "".join(f"client_{n} = 0\n" for n in range(CLIENTS))
            )
        for name in (*SIDES, "both", "inside.log", "both.log"):
            body = "" if name.endswith(".log") else f"{name} 1\n"
            (source / "plain" / name).write_text(f"heading\n{body}")
        with (
            mounted(source) as mount,
            ThreadPoolExecutor(CLIENTS + 1) as pool,
            ProcessPoolExecutor(10) as programs,
        ):
            pid, end = view(mount / ".@status,json")["pid"], time.monotonic() + seconds
            plain = {"inside": mount / "plain", "outside": source / "plain"}
            logs = [("inside.log", "inside"), ("both.log", "inside"), ("both.log", "outside")]
            appenders = [programs.submit(append, plain[side] / n, side, end) for n, side in logs]
            saved = [plain[side] / name for side in SIDES for name in (side, "both")]
            savers = [programs.submit(save, file, end) for file in saved]
            readers = [programs.submit(read, plain["inside"], end) for _ in range(2)]
            headings = programs.submit(edit_headings, plain["inside"], end)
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
            appended = {log: done.result() for log, done in zip(logs, appenders, strict=True)}
            saves = sum(done.result() for done in savers)
            failed = sum((done.result() for done in readers), Counter[str]())
            reads = failed.pop("ok")
            outcomes, kept = headings.result()
        copies = check_appends(source / "plain", appended, kept)
        print(
            f"{sum(appended.values())} appends, none lost; {saves} saves; {reads} reads;",
            f"failed reads: {dict(failed) or 'none'};",
            f"{outcomes['landed']} edits of those files landed, {outcomes['refused']} were refused,",
            f"and {copies} displaced files were kept",
        )
        expected = "".join(f"client_{number} = {count}\n" for number, count in enumerate(counts))
        assert all((source / f"counts/{name}.py").read_text() == expected for name in "ab")
        print(
            f"{sum(counts)} edits of two files each, none lost;",
            sh("cat state/lensfs/*/log", home) or "the log is empty",
        )
        assert not failed


main()
