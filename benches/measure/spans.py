"""Outlines of real code against independent oracles: Python's ast, syn, ctags and acorn."""

import ast
import json
import random
import re
import shlex
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common import PYTHON_LIBRARY, crates, linux_tree, mounted, node_modules, scratch, sh, view

# A name, a line that must be in its span, and its first and last line.
Expected = tuple[str, int, int, int]
CTAGS_KINDS = {"function", "struct", "enum", "union"}
ACORN = """
const declared = ["FunctionDeclaration", "ClassDeclaration", "MethodDefinition"];
const [text, comments] = [require("fs").readFileSync(0, "utf8"), []];
const tree = require("acorn").parse(text, {
  ecmaVersion: "latest", locations: true, allowReturnOutsideFunction: true, onComment: comments,
  allowImportExportEverywhere: true, allowAwaitOutsideFunction: true });
const hasOwnLine = ({ start, loc }) => !text.slice(start - loc.start.column, start).trim();
require("acorn-walk").fullAncestor(tree, (node, _, path) => {
  const name = (node.id ?? node.key)?.name;
  if (!name || !declared.includes(node.type)) return;
  let first = path.at(-2).type.startsWith("Export") ? path.at(-2) : node;
  for (const comment of comments.filter(({ end }) => end <= node.start).reverse()) {
    const touches = /^[ \\t\\r]*\\n?[ \\t]*$/.test(text.slice(comment.end, first.start));
    if (touches && hasOwnLine(comment) && !text.startsWith("#!", comment.start)) first = comment;
  }
  console.log(JSON.stringify([name, node.loc.start.line, first.loc.start.line, node.loc.end.line]));
});
"""
SYN = """
use syn::{spanned::Spanned, visit::{self, Visit}};
struct Print;
macro_rules! print_each {
    ($($visit:ident $node:ident $($name:ident).+;)*) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            let (name, span) = (&node.$($name).+, node.span());
            let lines = (name.span().start().line, span.start().line, span.end().line);
            println!("[\\"{name}\\", {}, {}, {}]", lines.0, lines.1, lines.2);
            visit::$visit(self, node);
        }
    )*};
}
impl Visit<'_> for Print {
    print_each! {
        visit_item_fn ItemFn sig.ident; visit_impl_item_fn ImplItemFn sig.ident;
        visit_trait_item_fn TraitItemFn sig.ident; visit_item_struct ItemStruct ident;
        visit_item_enum ItemEnum ident; visit_item_trait ItemTrait ident;
        visit_item_union ItemUnion ident; visit_item_mod ItemMod ident;
    }
}
fn main() {
    let text = std::io::read_to_string(std::io::stdin()).unwrap_or_default();
    syn::parse_file(&text).iter().for_each(|file| Print.visit_file(file));
}
"""


def by_ast(path: Path) -> Iterator[Expected]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first = min([node.lineno] + [decorator.lineno for decorator in node.decorator_list])
            assert node.end_lineno
            yield node.name, node.lineno, first, node.end_lineno


def by_ctags(path: Path) -> Iterator[Expected]:
    command = (
        f"ctags --output-format=json --fields=+ne --extras=-{{anonymous}} {shlex.quote(str(path))}"
    )
    lines = path.read_text(errors="replace").split("\n")
    for tag in map(json.loads, sh(command).split("\n")[:-1]):
        if tag.get("kind") in CTAGS_KINDS and "end" in tag:
            yield tag["name"], tag["line"], first_line_in_c(lines, tag["line"]), tag["end"]


def first_line_in_c(lines: list[str], line: int) -> int:
    """ctags knows the line of a name. Its type may be above that, and then its comments."""
    while line > 1 and re.fullmatch(r"[A-Za-z_][^;{}\\]*(?<!\*/)", lines[line - 2]):
        line -= 1
    while line > 1:
        start = line - 1
        if lines[start - 1].rstrip().endswith("*/"):
            while start > 1 and "/*" not in lines[start - 1]:
                start -= 1
        if not lines[start - 1].lstrip().startswith(("/*", "//")):
            break
        line = start
    return line


def by_program(command: str, home: Path) -> Callable[[Path], Iterator[Expected]]:
    return lambda path: map(json.loads, sh(command, home, path.read_bytes()).splitlines())


def verdict(expected: Expected, outline: dict[str, Any]) -> str:
    name, line, first, last = expected
    around = [s for s in outline["symbols"] if s["start"] <= line <= s["end"]]
    named = [s for s in around if name in s["name"] or name in s["signature"]]
    if any((first, last) == (s["start"], s["end"]) for s in named):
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
        sh("cargo new -q --vcs none oracle && cd oracle && cargo add -q syn@2 -F full,visit", home)
        (home / "oracle/src/main.rs").write_text(SYN)
        sh("cargo add -q proc-macro2 -F span-locations && cargo build -q", home / "oracle")
        by_syn = by_program("oracle/target/debug/oracle", home)
        python = [f for f in PYTHON_LIBRARY.rglob("*.py") if "site-packages" not in f.parts]
        rust_files = sample([f for crate in rust for f in crate.rglob("*.rs")], 500)
        scripts = sample(list(node_modules().rglob("*.js")), 800)
        savings = check("Python", by_ast, PYTHON_LIBRARY, python)
        savings += check("Rust", by_syn, rust[0].parent, rust_files)
        savings += check("C", by_ctags, linux, sample(list(linux.rglob("*.c")), 300))
        savings += check("JavaScript", by_program("node oracle.js", home), node_modules(), scripts)
        print(f"All {len(savings)} outlines: {statistics.median(savings):.1f}% smaller than cat -n")


main()
