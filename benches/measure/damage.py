"""Takes one brace out of real files, and tries to delete by name each symbol whose span has moved.

Every such edit should be refused. Only a refusal of the span counts, and not one of the result.
"""

import argparse
import json
import random
import re
from collections import Counter
from pathlib import Path

from common import mounted, scratch, view

LARGEST_FILE = 40_000
BRACE = re.compile(rb"(?m)^(?![ \t]*(?://|/?\*|#))[^\n]*?([{}]);?$")


def is_span_refused(mount: Path, path: str, name: str) -> bool:
    request = {"file": path, "op": "delete", "symbol": name}
    try:
        (mount / ".@edit,dry-run").write_text(json.dumps(request))
    except OSError:
        return "give force to take that span" in (mount / ".@error").read_text()
    return False


def damage(original: Path, mount: Path, chance: random.Random, counts: Counter[str]) -> None:
    text, path = original.read_bytes(), "a" + original.suffix
    (mount / path).write_bytes(text)
    sound = view(mount / f"{path}.@outline,json")
    braces = [found.start(1) for found in BRACE.finditer(text)]
    if sound["partial"] or not braces:
        return
    at = chance.choice(braces)
    line, spans = text.count(b"\n", 0, at) + 1, {(s["start"], s["end"]) for s in sound["symbols"]}
    (mount / path).write_bytes(text[:at] + text[at + 1 :])
    counts["files"] += 1
    for symbol in view(mount / f"{path}.@outline,json")["symbols"]:
        start, end = symbol["start"], symbol["end"]
        # What the brace closed may as well end above it. A local that now seems a global is whole.
        if (start, end) in spans or (start, line) in spans and end == line - 1:
            continue
        if start == end != line and all(start != first for first, _ in spans):
            continue
        counts["moved"] += 1
        if not is_span_refused(mount, path, symbol["name"]):
            counts["accepted"] += 1
            print(
                f"  accepted {original} less {chr(text[at])} at {line}: {symbol['name']} {start}-{end}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("patterns", nargs="+", metavar="GLOB")
    parser.add_argument("--count", type=int, default=1000, help="damaged files")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    found = (path for pattern in options.patterns for path in options.tree.rglob(pattern))
    files = sorted(path for path in found if path.stat().st_size <= LARGEST_FILE)
    chance, counts = random.Random(options.seed), Counter[str]()
    with scratch() as home:
        (home / "tree").mkdir()
        with mounted(home / "tree") as mount:
            for path in chance.choices(files, k=options.count):
                damage(path, mount, chance, counts)
    print(
        f"{counts['files']} damaged files: {counts['moved']} spans moved,",
        f"{counts['accepted']} of them accepted by name",
    )


main()
