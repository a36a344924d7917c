"""What the command lines of both tools share."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.process import Failure

ROOT = Path(__file__).resolve().parents[2]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def path(text: str) -> Path:
    return Path(text).absolute()


def program(text: str) -> Path:
    """Links are kept, since a virtual environment's python is one."""
    return path(shutil.which(text) or text)


def add_shared(parser: argparse.ArgumentParser, work: str) -> None:
    parser.add_argument(
        "--attn-run",
        type=program,
        default=ROOT / "build/release/attn-run",
        metavar="PROGRAM",
        help="the program to measure (build/release/attn-run)",
    )
    parser.add_argument(
        "--work", type=path, default=ROOT / work, metavar="FOLDER", help=f"keeps converted models ({work})"
    )
    parser.add_argument(
        "--threads",
        type=count,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="threads for every run (one per CPU)",
    )


def exit_after(main: Callable[[], None]) -> None:
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
