"""Draws docs/benchmarks.svg from the ratios in docs/benchmarks.md, so the two cannot disagree."""

import math
import re
from html import escape

from common import REPOSITORY

# The chart's label, the start of the table row, and the row's cell that holds the ratio.
BARS = [
    ("Search / ripgrep", "First query", 4),
    ("First outline / ast-grep", "First outline", 3),
    ("Index build / tgrep", "Index build", 2),
    ("Search / codesearch", "First query", 3),
    ("Search / tgrep", "First query", 2),
    ("Index build / codesearch", "Index build", 3),
    ("git status / native", "`git status`", 2),
    ("npm install / native", "`npm install`", 2),
    ("cargo build / native", "Clean `cargo", 2),
    ("Edit and diff / sed and git diff", "Guarded edit", 3),
    ("pip install / native", "`pip install`", 2),
    ("rg / native", "`rg` over", 2),
    ("Create and delete / native", "Create, then", 2),
]
EQUAL_X, PIXELS_PER_DECADE, ROW_HEIGHT, TOP = 530, 100, 24, 40


def time_ratio(page: str, row: str, cell: int) -> float:
    line = next(line for line in page.splitlines() if line.startswith(f"| {row}"))
    text = line.strip("|").split("|")[cell]
    speed_up = re.search(r"\(([\d.]+)x\)", text)
    return 1 / float(speed_up[1]) if speed_up else float(text)


def bar(y: int, label: str, ratio: float) -> str:
    length = math.log10(ratio) * PIXELS_PER_DECADE
    colour, anchor, gap = ("#2a7f62", "end", -5) if ratio < 1 else ("#b5651d", "start", 5)
    return (
        f'<text x="10" y="{y + 13}">{escape(label)}</text>'
        f'<rect x="{EQUAL_X + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17"'
        f' fill="{colour}"/>'
        f'<text x="{EQUAL_X + length + gap:.0f}" y="{y + 13}" text-anchor="{anchor}">'
        f"{ratio:.{3 if ratio < 0.1 else 2}f}</text>"
    )


def main() -> None:
    page = (REPOSITORY / "docs/benchmarks.md").read_text()
    height = TOP + ROW_HEIGHT * len(BARS) + 6
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}"'
            ' font-family="sans-serif" font-size="13">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
        (
            '<text x="10" y="22" font-weight="bold">'
            "Time with lensfs / time of the peer (log scale; left of the line is faster)</text>"
        ),
        f'<path d="M{EQUAL_X} {TOP - 6}V{height - 6}" stroke="black"/>',
    ]
    for number, (label, row, cell) in enumerate(BARS):
        parts.append(bar(TOP + ROW_HEIGHT * number, label, time_ratio(page, row, cell)))
    (REPOSITORY / "docs/benchmarks.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
