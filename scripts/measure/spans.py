"""Outlines of real code against independent oracles: Python's ast, and universal-ctags."""

import ast
import json
import random
import shlex
import statistics
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import PYTHON_LIBRARY, crates, linux_tree, mounted, node_modules, scratch, sh, view

# A name, a line that must be in its span, and its first and last line where the oracle knows them.
Expected = tuple[str, int, int | None, int | None]
CTAGS_KINDS = {"function", "method", "struct", "enum", "class", "interface", "union"}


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


def verdict(expected: Expected, outline: dict[str, Any]) -> str:
    name, line, first, last = expected
    around = [s for s in outline["symbols"] if s["start"] <= line <= s["end"]]
    named = [s for s in around if name in s["name"] or name in s["signature"]]
    if any(first in (None, s["start"]) and last in (None, s["end"]) for s in named):
        return "right"
    cause = "other span" if named else "inside another symbol" if around else "not listed"
    return cause + (", in a partial parse" if outline["partial"] else "")


def check(label: str, root: Path, files: list[Path]) -> None:
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}
    savings = []
    with mounted(root, "--read-only") as mount:
        for path in files:
            seen = f"{mount / path.relative_to(root)}.@"
            outline = view(Path(seen + "outline,json"))
            for symbol in outline["symbols"][:50]:
                assert Path(f"{seen}symbol,force/{symbol['name']}").exists(), (path, symbol)
            for expected in by_ast(path) if label == "Python" else by_ctags(path):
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


def sample(files: list[Path], count: int) -> list[Path]:
    return random.Random(1).sample(sorted(f for f in files if f.is_file()), count)


def main() -> None:
    warnings.simplefilter("ignore")
    linux, rust = linux_tree() / "fs", crates()
    with scratch():
        python = [f for f in PYTHON_LIBRARY.rglob("*.py") if "site-packages" not in f.parts]
        check("Python", PYTHON_LIBRARY, python)
        check(
            "Rust", rust[0].parent, sample([f for crate in rust for f in crate.rglob("*.rs")], 500)
        )
        check("C", linux, sample(list(linux.rglob("*.c")), 300))
        check("JavaScript", node_modules(), sample(list(node_modules().rglob("*.js")), 800))


main()
