"""Renames of names that have namesakes, judged by each project's own tests or type check, and the
tokens of `.@refs` beside those of `rg -n`.

usage: renames.py CLICK HONO RIPGREP COBRA [PROJECT...]

Each is a git repository, which is cloned. It needs pytest, tsc, cargo, go, a clone of spf13/pflag
beside COBRA, and cobra's other dependencies as Debian packs them (apt-get build-dep golang-github-spf13-cobra).
"""

import json
import re
import statistics
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from common import count_tokens, mounted, scratch, sh, view

LEAST_SAVING = 0.8
MATCHERS = [
    f"inner.{it}_matcher" for it in ("custom_ignore", "git_exclude", "git_ignore", "ignore")
]


@dataclass
class Project:
    name: str
    commit: str
    # The file, the symbol, and the receivers to take: a model chose them from the refusal's text.
    renames: list[tuple[str, str, list[str]]]
    check: str
    # Finds each fault in the check's output, without the words that a rename changes.
    fault: str
    setup: str = "true"
    # By symbol: a line that the receipt must quote as text that means the name, and is then mended.
    in_text: dict[str, tuple[str, int]] = field(default_factory=dict)
    # Any other number means that the check did not run as it should.
    faults_before: int = 0


PROJECTS = [
    Project(
        "click",
        "2c8cd3ac",
        [
            ("src/click/core.py", "Context.invoke", ["ctx"]),
            ("src/click/core.py", "Context.fail", ["ctx"]),
            ("src/click/core.py", "Context.exit", ["ctx"]),
            ("src/click/core.py", "Context.close", []),
            ("src/click/types.py", "ParamType.convert", ["type"]),
        ],
        "PYTHONPATH=src:../metadata python3 -m pytest -q -rfE -p no:cacheprovider",
        r"^(?:FAILED|ERROR) \S+",
        "mkdir -p ../metadata/click-9.dist-info"
        " && printf 'Name: click\\nVersion: 9\\n' > ../metadata/click-9.dist-info/METADATA",
        {"ParamType.convert": ("tests/test_types.py", 141)},
    ),
    Project(
        "hono",
        "28a9c128",
        [
            ("src/request.ts", "HonoRequest.header", ["c.req", "ctx.req"]),
            ("src/request.ts", "HonoRequest.queries", ["c.req"]),
            ("src/context.ts", "Context.json", ["c", "-"]),
            ("src/router/trie-router/node.ts", "Node.search", []),
            ("src/router/reg-exp-router/trie.ts", "Trie.insert", []),
        ],
        "tsc -p tsconfig.spec.json --composite false --typeRoots ../node_modules",
        r"^(\S+\(\d+),\d+\): error (TS\d+)",
        "npm install --silent --prefix .. --ignore-scripts vitest@3.2.4 @types/node@24.3.0",
        faults_before=47,
    ),
    Project(
        "ripgrep",
        "3fce3b5b",
        [
            ("crates/globset/src/lib.rs", "GlobSet.is_match", []),
            ("crates/globset/src/glob.rs", "Glob.regex", ["p", "pat"]),
            ("crates/ignore/src/walk.rs", "WalkBuilder.build", []),
            ("crates/ignore/src/gitignore.rs", "Gitignore.matched", MATCHERS),
            ("crates/searcher/src/searcher/mod.rs", "Searcher.line_terminator", []),
        ],
        "cargo check -q --ignore-rust-version --workspace --bins --tests --examples"
        " --message-format short",
        r"^\S+: error.*",
    ),
    Project(
        "cobra",
        "adbc881",
        [
            ("command.go", "Command.Name", []),
            ("command.go", "Command.Context", []),
            ("command.go", "Command.Flag", []),
            ("command.go", "Command.Usage", []),
            ("command.go", "Command.Println", []),
        ],
        "export GO111MODULE=off GOPATH=$PWD/../go:/usr/share/gocode; cd ../go/src/*/spf13/cobra"
        " && go test -vet=off -skip 'TestFailGen|TestGenManSeeAlso' . ./doc && GOOS=windows go build . ./doc",
        r"^--- FAIL.*?\s\w+|^\S+\.go:\d+.*",
        "mkdir -p ../go/src/{github.com/spf13,go.yaml.in/yaml}; ln -s $PWD ../go/src/github.com/spf13/cobra"
        "; ln -s /usr/share/gocode/src/gopkg.in/yaml.v3 ../go/src/go.yaml.in/yaml/v3"
        "; git clone -qb v1.0.9 $(git remote get-url origin)/../pflag ../go/src/github.com/spf13/pflag",
    ),
]


def faults(project: Project, tree: Path) -> tuple[Counter[object], str]:
    """The check's faults, and its exit status."""
    output = sh(f"({project.check}) 2>&1 && echo 0 || echo $?", tree)
    return Counter(re.findall(project.fault, output, re.MULTILINE)), output.split()[-1]


def tokens(mount: Path, tree: Path, symbol: str) -> tuple[int, int, int]:
    """Of `.@refs`, of `rg -n`, and of `rg -nw`."""
    word = symbol.rsplit(".", 1)[-1]
    searches = [count_tokens(sh(f"rg {flags} {word} < /dev/null", tree)) for flags in ("-n", "-nw")]
    return count_tokens((mount / ".@refs" / symbol).read_text()), searches[0], searches[1]


def rename(mount: Path, project: Project, file: str, symbol: str, via: list[str]) -> str:
    old = symbol.rsplit(".", 1)[-1]
    new = old + "2"
    request = {"op": "rename", "file": file, "symbol": symbol, "to": new, "via": via}
    try:
        (mount / ".@edit").write_text(json.dumps(request))
    except OSError:
        sys.exit((mount / ".@error").read_text())
    notes = view(mount / ".@edit,json")["notes"]
    if symbol in project.in_text:
        path, line = project.in_text[symbol]
        assert f"{path}:{line}:" in notes[-1], notes
        sh(rf"sed -i '{line}s/\.{old}\b/.{new}/' {path}", mount)
    return "; ".join(note.split(" (")[0] for note in notes[:2])


def measure(project: Project, repository: str) -> tuple[bool, list[tuple[int, int, int]]]:
    print(f"{project.name} at {project.commit}", flush=True)
    with scratch() as home:
        tree = home / "tree"
        sh(f"git clone -q '{repository}' {tree} && git -C {tree} checkout -q {project.commit}")
        sh(project.setup, tree)
        before, status_before = faults(project, tree)
        with mounted(tree) as mount:
            counts = [tokens(mount, tree, symbol) for _, symbol, _ in project.renames]
            for (file, symbol, via), (ours, plain, word) in zip(
                project.renames, counts, strict=True
            ):
                print(f"  {symbol}: {ours} tokens, rg -n {plain}, rg -nw {word}")
                print(f"    {rename(mount, project, file, symbol, via)}", flush=True)
        after, status = faults(project, tree)
    print(f"  check: exit {status} with {after.total()} faults", end="")
    print(f"; before, exit {status_before} with {before.total()}")
    for fault in after - before:
        print(f"  new: {fault}")
    has_run = before.total() == project.faults_before and (status_before == "0") == (not before)
    return has_run and status == status_before and not after - before, counts


def main() -> None:
    repositories, wanted = sys.argv[1 : len(PROJECTS) + 1], sys.argv[len(PROJECTS) + 1 :]
    if len(repositories) < len(PROJECTS):
        sys.exit(__doc__)
    results = {
        project.name: measure(project, repository)
        for project, repository in zip(PROJECTS, repositories, strict=True)
        if not wanted or project.name in wanted
    }
    counts = [row for _, rows in results.values() for row in rows]
    for label, column in (("rg -n", 1), ("rg -nw", 2)):
        savings = [1 - row[0] / row[column] for row in counts]
        total = 1 - sum(row[0] for row in counts) / sum(row[column] for row in counts)
        met = sum(saving >= LEAST_SAVING for saving in savings)
        print(
            f"fewer tokens than {label}: {total:.0%} in all, median {statistics.median(savings):.0%},"
            f" least {min(savings):.0%}; {met} of {len(counts)} save {LEAST_SAVING:.0%}"
        )
    broken = [name for name, (is_sound, _) in results.items() if not is_sound]
    sys.exit(f"broken: {', '.join(broken)}" if broken else 0)


if __name__ == "__main__":
    main()
