"""The speed of outlines, and how time and memory grow with a file."""

import statistics
import time
from pathlib import Path

from common import (
    PYTHON_LIBRARY,
    crate,
    mounted,
    peak_with_parsers_mib,
    report,
    scratch,
    sh,
    side_by_side,
    timed,
    view,
)


def first_outlines(source: Path, mount: Path) -> None:
    files = [f for f in sorted(source.glob("*.??")) if 500 <= f.read_bytes().count(b"\n") <= 4000]
    rows = [
        timed([f"ast-grep outline {f}", f"cat {mount / f.name}.@outline"], 1, warmup=0)
        for f in files
    ]
    peer, lensfs = (statistics.median(times) for times in zip(*rows, strict=True))
    report(f"first outline, {len(files)} files", ast_grep=peer, lensfs=lensfs)


def growth(source: Path) -> None:
    unit = (PYTHON_LIBRARY / "argparse.py").read_bytes()
    for name, mib in [
        ("outline", 1),
        ("outline", 4),
        ("outline", 15),
        ("outline", 17),
        ("full", 25),
        ("full", 250),
        ("full", 257),
    ]:
        (source / "big.py").write_bytes(unit * (mib * 2**20 // len(unit)))
        with mounted(source) as mount:
            pid, start = view(mount / ".@status,json")["pid"], time.monotonic()
            refusal = sh(f"cat big.py.@{name} > /dev/null || cat .@error", mount).strip()
            seconds = time.monotonic() - start
            print(
                f"{name} of {mib} MiB: {seconds:.2f} s, peak {peak_with_parsers_mib(pid):.0f} MiB {refusal}"
            )


def main() -> None:
    with scratch() as home:
        source = home / "source"
        sh(
            f"mkdir source big; cp {PYTHON_LIBRARY}/*.py {crate('regex-syntax')}/src/*/*.rs -n source",
            home,
        )
        (home / "small").write_text("small\n")
        with mounted(source) as mount:
            time.sleep(2)
            first_outlines(source, mount)
            native, lensfs = side_by_side(
                [f"cat {home}/small", f"cat {mount}/argparse.py.@outline"], 200
            )
            report("repeated outline", native_cat=native, lensfs=lensfs)
        growth(home / "big")


main()
