"""Language servers on real repositories: what `.@check,new` finds, what `F.@check` costs beside
the server alone, and what is left of a server once the daemon is killed.

usage: servers.py CLICK HONO GITLEAKS RIPGREP LEVELDB [SERVER...]

Each is a git repository, which is cloned. With no SERVER, all are tried, and must be on PATH.
"""

import os
import re
import signal
import statistics
import sys
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import REPOSITORY, scratch, sh, view
from lsp_client import Server

ROUNDS = 41
MOST_RATIO = 1.3


@dataclass
class Case:
    commit: str
    servers: list[str]
    # The file, the function, and what gives it one more parameter when put after its name.
    library: str
    name: str
    change: tuple[str, str]
    # A file that calls it, and a line that is put at its end to be wrong from the start.
    caller: str
    old_fault: str
    comment: str = "//"
    setup: str = "true"


CASES = [
    Case(
        "2c8cd3ac",
        ["ty", "pyright"],
        "src/click/_compat.py",
        "term_len",
        ("term_len(x: str", "term_len(x: str,\n    extra: int"),
        "src/click/formatting.py",
        'OLD: int = ""',
        comment="#",
    ),
    Case(
        "28a9c128",
        ["tsc", "typescript-language-server"],
        "src/utils/url.ts",
        "checkOptionalParameter",
        (
            "checkOptionalParameter = (path: string",
            "checkOptionalParameter = (\npath: string, _: 1",
        ),
        "src/router/reg-exp-router/router.ts",
        "export const OLD: number = ''",
    ),
    Case(
        "b58d3f10",
        ["gopls"],
        "detect/baseline.go",
        "IsNew",
        ("func IsNew(", "func IsNew(\nextra chan int, "),
        "detect/detect.go",
        'var Old int = ""',
    ),
    Case(
        "3fce3b5b",
        ["rust-analyzer"],
        "crates/cli/src/lib.rs",
        "is_readable_stdin",
        ("pub fn is_readable_stdin(", "pub fn is_readable_stdin(\n_extra: u8"),
        "crates/core/flags/hiargs.rs",
        'fn _old() -> u8 { "" }',
        setup="sed -i /^rust-version/d Cargo.toml crates/*/Cargo.toml; cargo fetch --locked -q",
    ),
    Case(
        "78a352f",
        ["clangd"],
        "util/logging.h",
        "ConsumeDecimalNumber",
        ("ConsumeDecimalNumber(Slice* in", "ConsumeDecimalNumber(\nSlice* in, int extra"),
        "db/filename.cc",
        'int old = "";',
        setup=r"printf '%s\n' -xc++ -I. -Iinclude -DLEVELDB_PLATFORM_POSIX -ferror-limit=0 "
        "> compile_flags.txt",
    ),
]


def check(path: Path) -> Any:
    """Reads again while a server is still loading."""
    for _ in range(20):
        found = view(path)
        if not any("try again" in row["reason"] for row in found["unchecked"]):
            break
    return found


def calls(case: Case, tree: Path) -> set[tuple[str, int]]:
    """Every call outside comments, by text alone. A definition starts in the first column."""
    call = rf"^\s.*\b({case.name}\(|map\({case.name},)"
    rows = sh(f"git grep -nE '{call}' -- ':!*.md'", tree).splitlines()
    parts = [row.split(":", 2) for row in rows]
    return {(path, int(line)) for path, line, text in parts if not re.match(r"\s*(//|#|\*)", text)}


def broken_callers(case: Case, tree: Path) -> bool:
    library = tree / case.library
    before = library.read_text()
    library.write_text(before.replace(*case.change, 1))
    sh(f"sed -i '1i {case.comment} Every line moves.' {case.caller}", tree)
    start = time.perf_counter()
    found = check(tree / ".@check,new,json,limit=0")
    took = time.perf_counter() - start
    shown = {(row["path"], row["line"]) for row in found["diagnostics"]}
    expected = calls(case, tree)
    unopened = {path for path, _ in shown & expected} - {case.library, case.caller}
    print(
        f"  .@check,new: {len(shown & expected)} of {len(expected)} calls, "
        f"in {len(unopened)} untouched files; {len(shown - expected)} other lines; "
        f"{found['old']} old left out; {found['checked']} files checked, "
        f"{len(found['unchecked'])} unchecked; {took:.1f} s"
    )
    for place in sorted(shown ^ expected):
        print("   ", "missed" if place in expected else "other", *place)
    for row in found["unchecked"]:
        print("    unchecked", row["path"], row["reason"])
    library.write_text(before)
    return shown == expected and found["old"] > 0


def warm_cost(case: Case, profile: Any, tree: Path, twin: Path) -> bool:
    """Both sides get the same new last line in each round, and take turns."""
    server = Server(profile, twin, twin / case.caller, twin.parent / "twin-cache")
    server.diagnose()
    text, times = (tree / case.caller).read_text(), list[list[float]]()
    for number in range(ROUNDS + 2):
        changed = (
            f"{text}{case.old_fault.replace('OLD', f'N{number}').replace('ld', f'{number}')}\n"
        )
        (tree / case.caller).write_text(changed)
        (twin / case.caller).write_text(changed)
        row = []
        for side in ["server", "lensfs", "again"]:
            # What one server goes on doing after its answer is not the other's time.
            time.sleep(0.3)
            start = time.perf_counter()
            if side == "server":
                server.change(changed)
                server.diagnose()
            else:
                found = check(tree / f"{case.caller}.@check,json,limit=0")
                assert changed.count("\n") in [it["line"] for it in found["diagnostics"]], found
            row.append(time.perf_counter() - start)
        times.append(row)
    server.close()
    own, ours, again = (statistics.median(side) * 1000 for side in zip(*times[2:], strict=True))
    print(
        f"  F.@check after a change: server {own:.1f} ms, lensfs {ours:.1f} ms "
        f"({ours / own:.2f}x); with no change {again:.1f} ms"
    )
    return float(ours / own) <= MOST_RATIO


def processes() -> dict[int, int]:
    """The parent of each living process."""
    rows = (row.split() for row in sh("ps -eo pid=,ppid=,stat=").splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if state[0] != "Z"}


def survivors(tree: Path) -> bool:
    status, parents = view(tree / ".@status,json"), processes()
    family = {row["pid"] for row in status["servers"] if row["pid"]}
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    os.kill(status["pid"], signal.SIGKILL)
    time.sleep(1)
    left = family & processes().keys()
    print(f"  1 s after SIGKILL: {len(left)} of {len(family)} processes left")
    return len(family) > 1 and not left


def measure(case: Case, repository: str, profile: Any) -> bool:
    print(f"{profile['name']}, on {repository} at {case.commit}", flush=True)
    with scratch() as home:
        tree, twin = home / "tree", home / "twin"
        sh(f"git clone -q '{repository}' {tree} && git -C {tree} checkout -q {case.commit}")
        with (tree / case.caller).open("a") as caller:
            print(case.old_fault, file=caller)
        sh(f"{case.setup}; cp -a . {twin}", tree)
        (home / "lensfs").mkdir()
        (home / "lensfs/config.toml").write_text(f"[[server]]\nname = '{profile['name']}'\n")
        sh(f"XDG_CONFIG_HOME={home} lensfs mount --lsp {tree}")
        try:
            met = [broken_callers(case, tree), warm_cost(case, profile, tree, twin)]
            used = [it["name"] for it in view(tree / ".@status,json")["servers"] if it["pid"]]
            assert set(used) == {profile["name"]}, used
            return all([*met, survivors(tree)])
        finally:
            sh(f"lensfs unmount {tree}", check=False)


def main() -> None:
    repositories, wanted = sys.argv[1 : len(CASES) + 1], sys.argv[len(CASES) + 1 :]
    if len(repositories) < len(CASES):
        sys.exit(__doc__)
    # The modules that gitleaks needs are not fetched, so its imports of them are old errors.
    os.environ["GOPROXY"] = "off"
    known = tomllib.loads((REPOSITORY / "crates/lsp/src/known.toml").read_text())["server"]
    missed = [
        profile["name"]
        for case, repository in zip(CASES, repositories, strict=True)
        for profile in known
        if profile["name"] in case.servers and profile["name"] in (wanted or case.servers)
        if not measure(case, repository, profile)
    ]
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
