"""Fails if the top-level modules of a crate import each other in a cycle.

    python3 dev/imports.py [CRATE]...

A name that a crate's root re-exports counts as its module's. Comments and tests do not count.
"""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

CRATES = Path(__file__).resolve().parent.parent / "crates"


def code(path: Path) -> str:
    text = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text())[0]
    return re.sub(r"//.*", "", text)


def first_names(text: str, root: str) -> set[str]:
    """What follows `root::`, with a group in braces giving the start of each member."""
    names = set(re.findall(rf"(?<!:)\b{root}::(\w+)", text))
    for group in re.findall(rf"(?<!:)\b{root}::\{{([^;]*)\}};", text):
        while "{" in group:
            group = re.sub(r"\{[^{}]*\}", "", group)
        names.update(re.findall(r"(?:^|,)\s*(\w+)", group))
    return names


def imports(source: Path) -> dict[str, dict[str, str]]:
    """For each module, the modules that it imports, each with one place that does."""
    root = code(next(path for path in (source / "lib.rs", source / "main.rs") if path.exists()))
    owners = {name: name for name in re.findall(r"\bmod (\w+);", root) if name != "tests"}
    for module, rest in re.findall(r"\buse (?:self::|crate::)?(\w+)::([^;]*);", root):
        if owners.get(module) == module:
            owners = {name: module for name in re.findall(r"\w+", rest)} | owners
    graph: dict[str, dict[str, str]] = {}
    for path in sorted(source.rglob("*.rs")):
        parts = path.relative_to(source).with_suffix("").parts
        if owners.get(parts[0]) != parts[0] or any(part.endswith("tests") for part in parts):
            continue
        to_root = "::".join(["super"] * (len(parts) - (parts[-1] == "mod")))
        for name in sorted(first_names(code(path), "crate") | first_names(code(path), to_root)):
            if owners.get(name, parts[0]) != parts[0]:
                graph.setdefault(parts[0], {}).setdefault(
                    owners[name], f"{path.relative_to(CRATES)} uses {name}"
                )
    return graph


def main() -> int:
    status = 0
    for crate in sys.argv[1:] or sorted(path.name for path in CRATES.iterdir()):
        graph = imports(CRATES / crate / "src")
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            print(f"{crate} has an import cycle: {' -> '.join(cycle)}")
            print("\n".join(f"    {graph[one][other]}" for one, other in pairwise(cycle)))
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
