"""Changes white space at random, and has each language's own parser judge every change that
`.@changes` calls layout. It fails if a tree differs.

usage: layout_sweep.py PROJECT...

It takes the small files of the projects. It needs rustc, go, java, and a node that finds
the package typescript@5.
"""

import ast
import json
import random
import re
import sys
from pathlib import Path

from common import commit_all, scratch, sh

CHANGES, AT_ONCE, LARGEST = 300, 50, 9000
SPACES = ["", "", " ", "  ", "\n", "\n\n", "\t", "\n    "]

# Each prints a line for each file: its tree with no places in it, or `error`.
TYPESCRIPT = r"""
const ts = require("typescript"), fs = require("fs");
const jsx = (text) => ts.transpile(`<a>${text}</a>`, { jsx: "react" }, "a.tsx");
function tree(node) {
  if (ts.isJsxText(node)) return jsx(node.text) == jsx("") ? [] : [jsx(node.text)];
  const children = [];
  ts.forEachChild(node, (child) => void children.push(...tree(child)));
  return [[node.kind, node.operator, ts.isSourceFile(node) ? "" : node.text, children]];
}
for (const path of process.argv.slice(2)) {
  const file = ts.createSourceFile(path, fs.readFileSync(path, "utf8"), ts.ScriptTarget.Latest);
  console.log(file.parseDiagnostics.length ? "error" : JSON.stringify(tree(file)));
}
"""
GO = r"""
package main

import ("bytes"; "fmt"; "go/ast"; "go/parser"; "go/token"; "os"; "reflect")

func main() {
	for _, path := range os.Args[2:] {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil { fmt.Println("error"); continue }
		var tree bytes.Buffer
		ast.Fprint(&tree, nil, file, func(_ string, value reflect.Value) bool {
			return value.Type() != reflect.TypeOf(token.NoPos)
		})
		fmt.Printf("%q\n", tree.String())
	}
}
"""
JAVA = r"""
import javax.tools.*;

class Trees {
  public static void main(String[] paths) throws Exception {
    var compiler = ToolProvider.getSystemJavaCompiler();
    var files = compiler.getStandardFileManager(null, null, null);
    for (var path : paths) {
      var faults = new DiagnosticCollector<JavaFileObject>();
      var task = compiler.getTask(null, files, faults, null, null, files.getJavaFileObjects(path));
      var tree = ((com.sun.source.util.JavacTask) task).parse().iterator().next().toString();
      tree = tree.replaceAll("(?s)/\\*\\*.*?\\*/\\s*", "").replace("\n", "\\n");
      System.out.println(faults.getDiagnostics().isEmpty() ? tree : "error");
    }
  }
}
"""
PROGRAMS = {
    "ts": ("trees.cjs", TYPESCRIPT, "node trees.cjs"),
    "tsx": ("trees.cjs", TYPESCRIPT, "node trees.cjs"),
    "go": ("trees.go", GO, "go run trees.go --"),
    "java": ("Trees.java", JAVA, "java Trees.java"),
}


def python_tree(path: Path) -> str:
    try:
        return ast.dump(ast.parse(path.read_bytes()))
    except SyntaxError:
        return "error"


def rust_tree(path: Path) -> str:
    tree = sh(f"RUSTC_BOOTSTRAP=1 rustc --edition 2021 -Zunpretty=ast-tree {path}", check=False)
    noise = r"\S+\.rs:\d+:\d+: \d+:\d+|\b(Alone|Joint|JointHidden)\b|DocComment\(\s*\w+,(\s*\w+,)?\s*\".*"
    return re.sub(noise, "", tree) or "error"


def trees(suffix: str, paths: list[Path], home: Path) -> list[str]:
    if suffix not in PROGRAMS:
        return [(python_tree if suffix == "py" else rust_tree)(path) for path in paths]
    name, source, command = PROGRAMS[suffix]
    (home / name).write_text(source)
    return sh(f"{command} {' '.join(map(str, paths))}", home).removesuffix("\n").split("\n")


def mutated(text: str, chance: random.Random) -> str:
    """Replaces one run of space, or puts one beside a mark. It passes over lines of comments."""
    spots = [it.span() for it in re.finditer(r"\s+|(?<=[^\w\s])(?=\S)|(?<=\w)(?=[^\w\s])", text)]
    while True:
        start, end = chance.choice(spots)
        new = text[:start] + chance.choice(SPACES) + text[end:]
        line = text[text.rfind("\n", 0, start) + 1 :].lstrip()
        if new != text and not line.startswith(("//", "/*", "*", "# ")):
            return new


def sweep(suffix: str, home: Path) -> int:
    chance, root = random.Random(1), home / "project"
    found = sorted(
        path for it in sys.argv[1:] for path in Path(it).resolve().glob(f"**/*.{suffix}")
    )
    sources = [path for path in found if 500 < path.stat().st_size < LARGEST]
    before = dict(zip(sources, trees(suffix, sources, home), strict=True))
    sources = [path for path in sources if before[path] != "error"]
    originals = {
        root / f"{n // AT_ONCE}/f{n}.{suffix}": chance.choice(sources) for n in range(CHANGES)
    }
    for path, source in originals.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.read_text())
    commit_all(root)
    for path in originals:
        path.write_text(mutated(path.read_text(), chance))
    called = set()
    for part in range(CHANGES // AT_ONCE):
        for file in json.loads(sh(f"lensfs cat {part}/.@changes,json", root))["files"]:
            assert not any(note.startswith("not ") for note in file["notes"]), file
            symbols = [symbol["cosmetic"] for symbol in file["symbols"]]
            if file["cosmetic"] or (symbols and all(symbols) and not file["outside"]):
                called.add(root / file["path"])
    after = zip(originals, trees(suffix, list(originals), home), strict=True)
    same = {path for path, tree in after if tree == before[originals[path]]}
    for path in sorted(called - same):
        print(sh(f"git diff -U1 {path}", root), file=sys.stderr)
    counts = (
        f"{len(same)} leave the tree, {len(called)} called layout, {len(called - same)} wrongly"
    )
    print(f"{suffix}: of {CHANGES} in {len(sources)} files, {counts}", flush=True)
    return len(called - same)


def main() -> None:
    wrong = 0
    for suffix in ["py", "ts", "tsx", "rs", "go", "java"]:
        with scratch() as home:
            wrong += sweep(suffix, home)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
