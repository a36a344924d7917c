"""Times the Python package against the command line, on the same requests. `attn_run` must be importable.

usage: python_speed.py PROGRAM MODEL [--threads N] [--rounds N]

Each side loads the model anew in each round, and is timed from before that to its last result. Starting
Python and importing are left out. The sides take turns at going first, and must give the same tokens.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

import attn_run

Tokens = list[list[int]]
PROMPT = "Tell me a long story about a lighthouse."
ROWS = [f"{number}. Write a sentence about the number {number * 37}." for number in range(128)]


def run_program(words: list[str], stdin: str = "") -> Tokens:
    lines = subprocess.run(words, input=stdin, capture_output=True, text=True, check=True).stdout
    return [json.loads(line)["token_ids"] for line in lines.splitlines()]


def generate_one(model: attn_run.Model) -> Tokens:
    return [model.generate(PROMPT, max_tokens=256, ignore_eos=True)["token_ids"]]


def stream_one(model: attn_run.Model) -> Tokens:
    stream = model.stream(PROMPT, max_tokens=256, ignore_eos=True)
    "".join(stream)
    return [stream.result["token_ids"]] if stream.result else []


def generate_rows(model: attn_run.Model) -> Tokens:
    results = model.generate(ROWS, max_tokens=16, ignore_eos=True, progress=False)
    return [result["token_ids"] for result in results]


def compare(name: str, program: Callable[[], Tokens], python: Callable[[], Tokens], rounds: int) -> None:
    seconds: dict[Callable[[], Tokens], list[float]] = {program: [], python: []}
    expected = program()  # and the files are now cached
    for number in range(rounds):
        for side in (program, python) if number % 2 else (python, program):
            start = time.perf_counter()
            tokens = side()
            seconds[side].append(time.perf_counter() - start)
            if tokens != expected:
                raise SystemExit(f"{name}: the tokens differ")
    ratios = [ours / theirs for ours, theirs in zip(seconds[python], seconds[program], strict=True)]
    print(
        f"{name:<20} program {statistics.median(seconds[program]):.3f} s, "
        f"Python {statistics.median(seconds[python]):.3f} s, "
        f"ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()

    def in_python(work: Callable[[attn_run.Model], Tokens]) -> Callable[[], Tokens]:
        return lambda: work(attn_run.Model(given.model, threads=given.threads))

    shared = ["-m", given.model, "-t", str(given.threads), "--ignore-eos"]
    one = partial(run_program, [given.program, *shared, "-p", PROMPT, "-n", "256", "--json"])
    lines = "".join(json.dumps({"prompt": row}) + "\n" for row in ROWS)
    many = partial(run_program, [given.program, "batch", *shared, "-n", "16"], lines)
    compare("generate 256 tokens", one, in_python(generate_one), given.rounds)
    compare("stream 256 tokens", one, in_python(stream_one), given.rounds)
    compare("128 rows of 16", many, in_python(generate_rows), given.rounds)


if __name__ == "__main__":
    main()
