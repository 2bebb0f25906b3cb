"""Tokens for four tasks on real code, counting commands and their output on both sides."""

import ast
import random
import statistics
from pathlib import Path

from common import PYTHON_LIBRARY, commit_all, count_tokens, mounted, scratch, sh

Costs = dict[str, list[tuple[int, int]]]


def cost(root: Path, *commands: str) -> int:
    return sum(count_tokens(command + "\n" + sh(command, root)) for command in commands)


def one_function(chooser: random.Random, path: Path) -> tuple[ast.FunctionDef, str, str] | None:
    """A function with a name of its own, and a one-line change to it."""
    text = path.read_text()
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    chooser.shuffle(functions)
    for node in functions:
        last = text.split("\n")[(node.end_lineno or 1) - 1].strip()
        is_plain = (
            last.startswith("return ")
            and not set(last) & set("'\"\\/&#[*$")
            and text.count(last) == 1
        )
        if is_plain and [f.name for f in functions].count(node.name) == 1:
            return node, last, f"return ({last[7:]})"
    return None


def file_tasks(
    costs: Costs, mount: Path, file: str, change: tuple[ast.FunctionDef, str, str]
) -> None:
    node, old, new = change
    find, whole = f"rg -n 'def {node.name}\\b' {file}", f"cat -n {file}"
    window = f"sed -n {max(1, node.lineno - 10)},{(node.end_lineno or 1) + 10}p {file}"
    sed, diff = f"sed -i 's/{old}/{new}/' {file}", f"git diff {file}"
    outline, read = f"cat {file}.@outline", f"cat {file}.@symbol/{node.name}"
    request = f'{{"old":"{old}","content":"{new}"}}'
    write = f"cat > {file}.@edit <<'END' && cat .@edit\n{request}\nEND"
    for task, theirs, ours in [
        ("explore a file: cat -n, against outline and one symbol", [whole], [outline, read]),
        (
            "change a function: search, read the file, edit, diff, against one write",
            [find, whole, sed, diff],
            [write],
        ),
        (
            "the same, reading only around the function, against one write",
            [find, window, sed, diff],
            [write],
        ),
        (
            "the same, against reading the symbol and one write",
            [find, window, sed, diff],
            [read, write],
        ),
    ]:
        pair = []
        for commands in (theirs, ours):
            pair.append(cost(mount, *commands))
            sh(f"git checkout -q {file}", mount)
        costs.setdefault(task, []).append((pair[0], pair[1]))


def main() -> None:
    chooser = random.Random(1)
    costs: Costs = {}
    with scratch() as home:
        source = home / "source"
        sh(
            f"mkdir source; cd {PYTHON_LIBRARY}; cp -r *.py asyncio email http json logging xml {source}; rm -rf {source}/{{*,*/*}}/__pycache__",
            home,
        )
        commit_all(source)
        with mounted(source) as mount:
            for path in sorted(source.glob("*.py")):
                if 500 <= path.read_bytes().count(b"\n") <= 4000 and (
                    change := one_function(chooser, path)
                ):
                    file_tasks(costs, mount, path.name, change)
            folders = [
                mount,
                *(
                    mount / path.name
                    for path in source.iterdir()
                    if path.is_dir() and path.name != ".git"
                ),
            ]
            costs["list a directory: ls -la, against .@ls"] = [
                (cost(f, "ls -la"), cost(f, "cat .@ls")) for f in folders
            ]
            shares = [100 - 100 * len(sh("cat .@ls", f)) / len(sh("ls -la", f)) for f in folders]
            print(f".@ls in bytes: {statistics.median(shares):.1f}% smaller than ls -la")
            words = ["import", "raise ValueError", "encoding", "timeout", "isinstance"]
            for label, name in [
                ("with its caps", ".@search"),
                ("uncapped", ".@search,limit=0,per-file=0"),
            ]:
                pairs = [
                    (cost(mount, f"rg -n '{word}' ."), cost(mount, f"cat '{name}/{word}'"))
                    for word in words
                ]
                costs[f"search broadly: rg -n, against .@search {label}"] = pairs
            print(".@help:", count_tokens(sh("cat .@help", mount)), "tokens")
            print(".@outline:", count_tokens(sh("cat .@outline", mount)), "tokens")
    for task, pairs in costs.items():
        before, after = (statistics.median(side) for side in zip(*pairs, strict=True))
        saving = statistics.median(100 - 100 * ours / theirs for theirs, ours in pairs)
        print(
            f"{task}: {before:.0f} to {after:.0f} tokens, {saving:.1f}% fewer ({len(pairs)} cases)"
        )


main()
