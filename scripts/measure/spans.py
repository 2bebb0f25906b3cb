"""Outlines of real code against independent oracles: Python's ast, ctags and acorn."""

import ast
import json
import random
import shlex
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common import PYTHON_LIBRARY, crates, linux_tree, mounted, node_modules, scratch, sh, view

# A name, a line that must be in its span, and its first and last line where the oracle knows them.
Expected = tuple[str, int, int | None, int | None]
CTAGS_KINDS = {"function", "method", "struct", "enum", "class", "interface", "union"}
ACORN = """
const declared = ["FunctionDeclaration", "ClassDeclaration", "MethodDefinition"];
const text = require("fs").readFileSync(0, "utf8");
const tree = require("acorn").parse(text, {
  ecmaVersion: "latest", locations: true, allowReturnOutsideFunction: true,
  allowImportExportEverywhere: true, allowAwaitOutsideFunction: true });
require("acorn-walk").full(tree, ({ type, id, key, loc }) => {
  const name = (id ?? key)?.name;
  if (name && declared.includes(type))
    console.log(JSON.stringify([name, loc.start.line, null, loc.end.line]));
});
"""


def by_ast(path: Path) -> Iterator[Expected]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first = min([node.lineno] + [decorator.lineno for decorator in node.decorator_list])
            yield node.name, node.lineno, first, node.end_lineno


def by_ctags(path: Path) -> Iterator[Expected]:
    command = (
        f"ctags --output-format=json --fields=+ne --extras=-{{anonymous}} {shlex.quote(str(path))}"
    )
    for tag in map(json.loads, sh(command).split("\n")[:-1]):
        if tag.get("kind") in CTAGS_KINDS:
            yield tag["name"], tag["line"], None, tag.get("end")


def by_acorn(path: Path, home: Path) -> Iterator[Expected]:
    yield from map(json.loads, sh("node oracle.js", home, path.read_bytes()).splitlines())


def verdict(expected: Expected, outline: dict[str, Any]) -> str:
    name, line, first, last = expected
    around = [s for s in outline["symbols"] if s["start"] <= line <= s["end"]]
    named = [s for s in around if name in s["name"] or name in s["signature"]]
    if any(first in (None, s["start"]) and last in (None, s["end"]) for s in named):
        return "right"
    cause = "other span" if named else "inside another symbol" if around else "not listed"
    return cause + (", in a partial parse" if outline["partial"] else "")


def check(
    label: str, oracle: Callable[[Path], Iterator[Expected]], root: Path, files: list[Path]
) -> list[float]:
    """Prints the verdicts. Gives how much smaller than `cat -n` each mid-sized file's outline is."""
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}
    savings = []
    with mounted(root, "--read-only") as mount:
        for path in files:
            seen = f"{mount / path.relative_to(root)}.@"
            outline = view(Path(seen + "outline,json"))
            for symbol in outline["symbols"][:50]:
                assert Path(f"{seen}symbol,force/{symbol['name']}").exists(), (path, symbol)
            for expected in oracle(path):
                counts[kind := verdict(expected, outline)] += 1
                examples.setdefault(kind, []).append(f"{path.relative_to(root)}:{expected}")
            if 500 <= outline["lines"] <= 4000:
                numbered = path.stat().st_size + 7 * outline["lines"]
                savings.append(100 - 100 * Path(seen + "outline").stat().st_size / numbered)
    print(
        f"{label}: {len(files)} files, {counts.total()} declarations, {100 * counts['right'] / counts.total():.2f}% right"
    )
    print(
        f"  {len(savings)} outlines of 500 to 4,000 lines: {statistics.median(savings):.1f}% smaller than cat -n"
    )
    for kind, count in counts.most_common()[1:]:
        print(
            f"  {count} {kind}",
            *random.Random(1).sample(examples[kind], min(count, 4)),
            sep="\n    ",
        )
    return savings


def sample(files: list[Path], count: int) -> list[Path]:
    return random.Random(1).sample(sorted(f for f in files if f.is_file()), count)


def main() -> None:
    warnings.simplefilter("ignore")
    linux, rust = linux_tree() / "fs", crates()
    with scratch() as home:
        sh("npm install --silent --prefix . acorn acorn-walk", home)
        (home / "oracle.js").write_text(ACORN)
        python = [f for f in PYTHON_LIBRARY.rglob("*.py") if "site-packages" not in f.parts]
        rust_files = sample([f for crate in rust for f in crate.rglob("*.rs")], 500)
        scripts = sample(list(node_modules().rglob("*.js")), 800)
        savings = check("Python", by_ast, PYTHON_LIBRARY, python)
        savings += check("Rust", by_ctags, rust[0].parent, rust_files)
        savings += check("C", by_ctags, linux, sample(list(linux.rglob("*.c")), 300))
        savings += check("JavaScript", lambda path: by_acorn(path, home), node_modules(), scripts)
        print(f"All {len(savings)} outlines: {statistics.median(savings):.1f}% smaller than cat -n")


main()
