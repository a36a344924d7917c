"""Checks that each folder includes only what src/CMakeLists.txt says it USES, and what those reach.

usage: check_arrows.py FILE...   (from the project's root)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDER_CALL = re.compile(r"^\s*attn_run_folder\((\w+)(?:\s+USES((?:\s+[a-z_]+\b)+))?", re.MULTILINE)
OWNED_PATH = re.compile(r"(src|include/attn_run)/(\w+)/")
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')
PUBLIC_HEADER = re.compile(r"attn_run/(\w+)/")
PRIVATE_LIBRARY = re.compile(r"hwy/|\w+intrin\.h|arm_neon\.h|cuda|pcre2|curl/")


def read_arrows() -> dict[str, list[str]]:
    calls = FOLDER_CALL.findall(Path("src/CMakeLists.txt").read_text())
    arrows = {folder: uses.split() for folder, uses in calls}
    return arrows | {"cli": list(arrows)}


def reach(folder: str, arrows: dict[str, list[str]]) -> set[str]:
    found, waiting = set(), [folder]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += arrows.get(name, [])
    return found


def objection(header: str, folder: str, in_public_header: bool, arrows: dict[str, list[str]]) -> str | None:
    """Why `folder` may not include `header`, if it may not."""
    first = header.split("/")[0]
    if (public := PUBLIC_HEADER.match(header)) and public[1] not in reach(folder, arrows):
        return f"{folder} does not reach {public[1]} by the USES lists of src/CMakeLists.txt"
    if first == ".." or (first in arrows and first != folder):
        return "other folders are included as attn_run/FOLDER/..."
    if in_public_header and PRIVATE_LIBRARY.match(header):
        return "public headers stay free of SIMD, CUDA, PCRE2 and curl"
    if first == "CLI" and folder != "cli":
        return "only cli uses CLI11"
    return None


def problems(file: str, arrows: dict[str, list[str]]) -> Iterator[str]:
    if not (owner := OWNED_PATH.match(file)):
        return
    tree, folder = owner.groups()
    if folder not in arrows:
        yield f"{file}: src/CMakeLists.txt has no attn_run_folder({folder} ...)"
        return
    for number, line in enumerate(Path(file).read_text().splitlines(), start=1):
        if (include := INCLUDE.match(line)) and (why := objection(include[1], folder, tree != "src", arrows)):
            yield f"{file}:{number}: includes {include[1]}, but {why}"


def main() -> None:
    arrows = read_arrows()
    if found := [problem for file in sys.argv[1:] for problem in problems(file, arrows)]:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
