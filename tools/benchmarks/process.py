"""Runs a program to its end, and measures it."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class Failure(Exception):
    """A problem whose message is all that the user needs."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int  # Resident memory. The system counts from this script's own, so it is never less.
    stdout: str
    stderr: str


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(
    command: Sequence[object], environment: Mapping[str, str] | None = None, folder: Path | None = None
) -> Finished:
    words = [str(word) for word in command]
    variables = {**os.environ, **(environment or {})}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=variables, cwd=folder
            )
        except OSError as error:
            raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read(1 << 20).decode(errors="replace") for file in (out, err))
    if child.returncode != 0:
        last_lines = "\n".join(stderr.splitlines()[-8:])
        raise Failure(f"{shlex.join(words)} ended with status {child.returncode}:\n{last_lines}")
    return Finished(seconds, usage.ru_maxrss * 1024, stdout, stderr)
