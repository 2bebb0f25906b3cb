"""Spans from lensfs's own scanners against tree-sitter's grammars, and PostgreSQL's parser.

Files that the oracle cannot parse are left out of the comparison, but count towards `partial`.
"""

import argparse
import bisect
import importlib
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import mounted, scratch, view

Span = tuple[int, int]
LARGEST_FILE = 300_000
ELEMENTS = "element script_element style_element template_element snippet_statement"
STYLES = """rule_set declaration at_rule media_statement supports_statement keyframes_statement
    mixin_statement function_statement include_statement placeholder"""
# By grammar: its files, and the nodes that a symbol may be.
LANGUAGES = {
    "vue": ("*.vue", ELEMENTS),
    "svelte": ("*.svelte", ELEMENTS),
    "html": ("*.html", ELEMENTS),
    "css": ("*.css", STYLES),
    "scss": ("*.scss", STYLES),
    "sql": ("*.sql", ""),
    "make": ("Makefile", "rule variable_assignment shell_assignment define_directive"),
    "dockerfile": ("Dockerfile*", "from_instruction arg_instruction"),
    "hcl": ("*.tf", "block attribute"),
    "proto": ("*.proto", "message enum service rpc extend"),
    "scala": (
        "*.scala",
        """class_definition object_definition trait_definition enum_definition package_object
        function_definition function_declaration val_definition var_definition type_definition
        given_definition extension_definition package_clause call_expression""",
    ),
    "elixir": ("*.ex*", "call unary_operator"),
    "dart": (
        "*.dart",
        """class_definition enum_declaration mixin_declaration extension_declaration type_alias
        extension_type_declaration declaration method_signature function_signature getter_signature
        setter_signature expression_statement static_final_declaration_list
        initialized_identifier_list""",
    ),
}
ATTRIBUTE = re.compile(
    rb"@(doc|typedoc|spec|impl|deprecated|tag|decorate|dialyzer)\b|(attr|slot)[ (]+:"
)
CLAUSE = re.compile(rb"(def(?:macro|guard|delegate)?p?) +([\w?!]+)")


def walk(root: Any) -> Iterator[Any]:
    nodes = [root]
    while nodes:
        yield (node := nodes.pop())
        nodes.extend(node.named_children)


def last_line(node: Any) -> int:
    """Grammars often put the comments and blank lines that follow a node into it."""
    code = [it for it in node.children if "comment" not in it.type and it.text.strip()]
    if code and code[-1].end_byte < node.start_byte + len(node.text.rstrip()):
        tail = node.children[-1]
        if "comment" not in tail.type:
            code = []
    if code:
        return last_line(code[-1])
    return int(node.start_point.row + 1 + node.text.rstrip().count(b"\n"))


def clause(node: Any) -> tuple[bytes, int] | None:
    """An Elixir function's keyword and name, and how many parameters it has."""
    if not (head := CLAUSE.match(node.text)) or node.type != "call":
        return None
    call = node.children[1].named_children[0]
    call = call.children[0] if call.type == "binary_operator" else call
    listed = call.children[1].named_children if call.type == "call" else []
    return head[0], sum(it.type != "comment" for it in listed)


def continues(node: Any, following: Any) -> bool:
    is_in_stage = node.type == "from_instruction" != following.type
    return is_in_stage or (clause(node) is not None and clause(node) == clause(following))


def extent(language: str, node: Any) -> tuple[Any, Any]:
    """The first and last of the sibling nodes that make one declaration."""
    first = last = node
    following = node.next_named_sibling
    if language == "dart":
        last = following if following and following.type == "function_body" else node
        while (above := first.prev_sibling) and (
            "annotation" in above.type
            or not re.search(rb"[;{}]$", above.text)
            and "comment" not in above.type
        ):
            first = above
    while following and language in ("elixir", "dockerfile"):
        if following.type == "comment" or ATTRIBUTE.match(following.text):
            pass
        elif continues(node, following):
            last = following
        else:
            break
        following = following.next_named_sibling
    return first, last


def first_line(language: str, node: Any, above: dict[int, tuple[int, bool]]) -> int:
    """Up over attributes, and over comments that have no blank line below them."""
    line = first = int(node.start_point.row + 1)
    is_detached = False
    while language not in ("vue", "svelte", "html") and line - 1 in above:
        line, is_attribute = above[line - 1]
        is_detached |= line < 0
        line = abs(line)
        if is_attribute or not is_detached:
            first, is_detached = line, False
    return first


def spans(language: str, root: Any, text: bytes) -> set[Span]:
    lines, nodes = text.split(b"\n"), list(walk(root))
    # By last line: the first line, negative for a blank one, and whether it is an attribute.
    above = {at: (-at, False) for at, line in enumerate(lines, 1) if not line.strip()}
    for node in nodes:
        row, column = node.start_point
        is_attribute = (
            language == "elixir"
            and node.type in ("call", "unary_operator")
            and bool(ATTRIBUTE.match(node.text))
        ) or (language == "dart" and "annotation" in node.type)
        is_comment = "comment" in node.type and not re.match(rb"# *syntax *=", node.text)
        if (is_comment or is_attribute) and not lines[row][:column].strip():
            above[row + 1 + node.text.rstrip().count(b"\n")] = (row + 1, is_attribute)
    found, ends = set(), [end.start() for end in re.finditer(rb"\n|\Z", text)]
    for node in (it for it in nodes if it.type in LANGUAGES[language][1].split()):
        first, last = extent(language, node)
        row, column = first.start_point
        start = row + 1 if lines[row][:column].strip() else first_line(language, first, above)
        found.add((start, last_line(last)))
        # The grammar leaves `end name` out.
        if language == "scala":
            marker = rb"(\s|//.*)*\n%bend \S+$" % (b" " * column)
            if ended := re.compile(marker, re.MULTILINE).match(text, ends[last_line(last) - 1]):
                found.add((start, text.count(b"\n", 0, ended.end()) + 1))
        # A symbol takes the `.PHONY` line that names it alone, and a `;` on a line of its own.
        if language == "make" and node.text.startswith(b".PHONY") and node.next_named_sibling:
            found.add((start, last_line(node.next_named_sibling)))
        if last.next_sibling and last.next_sibling.type == ";":
            found.add((start, last_line(last.next_sibling)))
    return found


def by_grammar(language: str, text: bytes) -> set[Span] | None:
    parser = importlib.import_module("tree_sitter_language_pack").get_parser(language)
    root = parser.parse(text).root_node
    return None if root.has_error else spans(language, root, text)


def by_postgres(text: bytes) -> set[Span] | None:
    parser = importlib.import_module("pglast.parser")
    # Commands to psql, and the placeholders of extensions, never reach the server.
    sql = re.sub(r"(?m)^\\.*", "", re.sub(r"@(\w+)@", r"\1", text.decode("ascii", "ignore")))
    try:
        statements, tokens = parser.split(sql, only_slices=True), parser.scan(sql)
    except parser.ParseError:
        return None
    found, starts = set(), [token.start for token in tokens]
    for statement in statements:
        first, last = (bisect.bisect_left(starts, at) for at in (statement.start, statement.stop))
        while "COMMENT" in tokens[first].name.split("_")[1:]:
            first += 1
        while first and tokens[first - 1].name.endswith("_COMMENT"):
            comment = tokens[first - 1]
            margin = sql[sql.rfind("\n", 0, comment.start) + 1 : comment.start]
            if margin.strip() or sql.count("\n", comment.end + 1, starts[first]) > 1:
                break
            first -= 1
        end = starts[last] if last < len(starts) else statement.stop
        found.add((sql.count("\n", 0, starts[first]) + 1, sql.count("\n", 0, end) + 1))
    return found


def check(language: str, tree: Path, mount: Path, count: int) -> None:
    files = sorted(
        path
        for path in tree.rglob(LANGUAGES[language][0])
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= LARGEST_FILE
    )
    counts: Counter[str] = Counter()
    for path in random.Random(1).sample(files, min(count, len(files))):
        name, text = path.relative_to(tree), path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        if not (seen := mount / f"{name}.@outline,json").exists():
            continue
        outline = view(seen)
        known = by_postgres(text) if language == "sql" else by_grammar(language, text)
        counts.update(files=1, partial=outline["partial"])
        if outline["partial"]:
            print(f"  partial {name}")
        if outline["partial"] or known is None:
            continue
        # Scripts and styles are compared in their own languages.
        is_markup = LANGUAGES[language][1] == ELEMENTS
        for symbol in (it for it in outline["symbols"] if it["kind"] == "element" or not is_markup):
            span = (symbol["start"], symbol["end"])
            counts.update(symbols=1, same=span in known)
            if span not in known:
                near = [it for it in sorted(known) if it[0] == span[0] or it[1] == span[1]]
                print(f"  differs {name} {symbol['name']} {span} from {near[:3]}")
    print(
        f"{language}: {counts['partial']} of {counts['files']} files partial,",
        f"{counts['same']} of {counts['symbols']} spans the same",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a directory of checkouts")
    parser.add_argument("languages", nargs="*", default=list(LANGUAGES))
    parser.add_argument("--count", type=int, default=300, help="files of each language")
    options = parser.parse_args()
    with scratch(), mounted(options.tree.resolve(), "--read-only") as mount:
        for language in options.languages:
            check(language, options.tree, mount, options.count)


main()
