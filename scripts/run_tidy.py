"""Runs clang-tidy, in parallel, once on each of the given files that the build compiles.

usage: run_tidy.py BUILD_FOLDER FILE...

Headers are checked through the sources that include them. Where the build compiles a folder as one unit, that
unit is checked whole.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# From version 22 on it skips system headers, which otherwise take most of its time.
CLANG_TIDY = "clang-tidy-22"
GCC_ONLY_FLAGS = ("-W", "-fno-tree-", "-fno-schedule-")


def read_flags(build_folder: Path) -> dict[Path, list[str]]:
    """The flags of each source's first compilation: the kernels are compiled once per CPU target."""
    # GCC's own folder supplies omp.h.
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((build_folder / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        kept = [word for word in words[1 : words.index("-o")] if not word.startswith(GCC_ONLY_FLAGS)]
        flags.setdefault(Path(entry["file"]).resolve(), [*kept, "-idirafter", gcc_headers])
    return flags


def sources_of(unit: Path) -> set[Path]:
    included = re.findall(r'^#include "(/.*\.cpp)"', unit.read_text(), re.MULTILINE) if unit.exists() else []
    return {unit, *(Path(name).resolve() for name in included)}


def passes(source: Path, flags: list[str]) -> bool:
    command = [CLANG_TIDY, "--quiet", str(source), "--", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    flags = read_flags(Path(sys.argv[1]))
    files = {Path(name).resolve() for name in sys.argv[2:]}
    units = [unit for unit in flags if sources_of(unit) & files]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, flags[unit]), units))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
