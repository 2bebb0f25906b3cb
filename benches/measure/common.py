"""What the benchmarks and checks share: scratch space, mounts, timing and corpora."""

import functools
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
PYTHON_LIBRARY = Path(sysconfig.get_paths()["stdlib"])
BUILD = os.environ.get("LENSFS_BUILD", f"{REPOSITORY}/target/release")
GIT = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0"
os.environ["PATH"] = f"{BUILD}:{os.environ['PATH']}"
os.environ["LC_ALL"] = "C.UTF-8"


def sh(script: str, cwd: Path | None = None, stdin: bytes = b"", check: bool = True) -> str:
    command = ["timeout", "900", "bash", "-ec", script]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, check=False)
    if check and done.returncode:
        raise RuntimeError(f"{script}\n{done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary directory, which also holds lensfs's state and cache."""
    with tempfile.TemporaryDirectory(prefix="lensfs-measure-") as name:
        os.environ.update(XDG_STATE_HOME=f"{name}/state", XDG_CACHE_HOME=f"{name}/cache")
        yield Path(name)


@contextmanager
def mounted(source: Path, flags: str = "") -> Iterator[Path]:
    mountpoint = Path(tempfile.mkdtemp(prefix="lensfs-mount-"))
    sh(f"lensfs mount {flags} '{source}' {mountpoint}")
    try:
        yield mountpoint
    finally:
        sh(f"lensfs unmount {mountpoint}")
        mountpoint.rmdir()


def view(path: Path) -> Any:
    return json.loads(path.read_bytes())


def wait_for_index(mount: Path) -> Any:
    while (status := view(mount / ".@status,json"))["index"]["state"] != "ready":
        if status["index"]["state"] == "off":
            raise RuntimeError(status["index"]["note"])
        time.sleep(0.1)
    return status


def memory_mib(pid: int, field: str) -> float:
    rows = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(row.split()[1]) for row in rows if row.startswith(field + ":")) / 1024


def peak_with_parsers_mib(pid: int) -> float:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return sum(memory_mib(process, "VmHWM") for process in [pid, *children])


def timed(
    commands: list[str], runs: int, cwd: Path | None = None, warmup: int = 1, prepare: str = ""
) -> list[float]:
    """The median seconds of each whole command, started with no shell, each time after `prepare`."""
    with tempfile.NamedTemporaryFile() as report:
        options = [f"--runs={runs}", f"--warmup={warmup}", f"--export-json={report.name}"]
        options += [f"--prepare={prepare}"] if prepare else []
        command = ["timeout", "900", "hyperfine", "-N", "--output=pipe", *options, *commands]
        subprocess.run(command, cwd=cwd, check=True, capture_output=True)
        return [result["median"] for result in view(Path(report.name))["results"]]


def side_by_side(commands: list[str], runs: int, rounds: int = 5, prepare: str = "") -> list[float]:
    """As `timed`, in alternating rounds, so that drift in the machine hits all alike."""
    results = [timed(commands, runs, prepare=prepare) for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*results, strict=True)]


def report(label: str, **seconds: float) -> None:
    """Prints each time, and as a multiple of the first."""
    base = next(iter(seconds.values()))
    cells = [f"{name} {t * 1000:.2f} ms ({t / base:.3g}x)" for name, t in seconds.items()]
    print(f"{label}: {', '.join(cells)}", flush=True)


def seconds(script: str, cwd: Path) -> float:
    start = time.perf_counter()
    sh(script, cwd)
    return time.perf_counter() - start


def settle(root: Path) -> None:
    """Lets a daemon finish its own work, so that the next in turn is not charged for it."""
    while any(Path(os.environ["XDG_STATE_HOME"]).glob("lensfs/*/history/trash")):
        time.sleep(0.1)
    sh("cat .@timeline,glob=none 2> /dev/null || true; sync", root)


def compare(
    label: str, roots: dict[str, Path], script: str, prepare: str = ":", rounds: int = 5
) -> None:
    """Times a script in each root by turns, and reports the medians."""
    times: dict[str, list[float]] = {name: [] for name in roots}
    for turn in range(rounds):
        for name, root in list(roots.items())[:: -1 if turn % 2 else 1]:
            sh(prepare, root)
            settle(root)
            times[name].append(seconds(script, root))
            settle(root)
    report(label, **{name: statistics.median(each) for name, each in times.items()})


@functools.cache
def tokenizer() -> Any:
    return importlib.import_module("tokenizers").Tokenizer.from_pretrained("openai-community/gpt2")


def count_tokens(text: str) -> int:
    return len(tokenizer().encode(text).ids)


def linux_tree() -> Path:
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} LINUX_TREE (see docs/benchmarks.md)")
    return Path(sys.argv[1]).resolve()


def crates() -> list[Path]:
    """The sources of this project's dependencies, as cargo has unpacked them."""
    packages = json.loads(sh("cargo metadata --locked --format-version 1", REPOSITORY))["packages"]
    return sorted(Path(p["manifest_path"]).parent for p in packages if p["source"])


def crate(name: str) -> Path:
    return next(path for path in crates() if path.name.rsplit("-", 1)[0] == name)


def node_modules() -> Path:
    """The packages that npm itself is made of."""
    return Path(shutil.which("npm") or "npm").resolve().parents[1] / "node_modules"


def copy_python_library(to: Path) -> Path:
    shutil.copytree(
        PYTHON_LIBRARY, to, ignore=shutil.ignore_patterns("site-packages", "__pycache__")
    )
    return to


def commit_all(tree: Path) -> None:
    sh(f"git init -q && git add -Af && {GIT} commit -qm all", tree)
