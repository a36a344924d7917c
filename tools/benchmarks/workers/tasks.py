"""The command line of a peer's worker: WEIGHTS SETTING THREADS (time SHAPES | start | kl REFERENCE)."""

import json
import resource
import sys
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from statistics import median
from typing import Protocol

import numpy as np

from benchmarks.workers.reference import Floats, Tokens, mean_kl
from benchmarks.workloads import Shape, Timing


class Runner(Protocol):
    def generate(self, prompts: Tokens, steps: int) -> tuple[float, float]:
        """The seconds to the first greedy token, and for `steps` more. Prompts are [sequence, token]."""

    def warm_up(self, prompts: Tokens) -> None:
        """Does whatever the engine does only once for prompts of this size."""

    def logits(self, window: Tokens) -> Floats: ...


def time_shapes(runner: Runner, shapes: list[Shape]) -> list[Timing]:
    random = np.random.default_rng(0)

    def fresh_prompts(shape: Shape) -> Tokens:
        """Never the same twice, so that no cache of prefixes helps."""
        return random.integers(100, 40000, (shape.sequences, shape.prompt), dtype=np.int32)

    timings = []
    for shape in shapes:
        runner.warm_up(fresh_prompts(shape))
        runs = [runner.generate(fresh_prompts(shape), shape.decode) for _ in range(shape.repeats)]
        prefill, decode = map(median, zip(*runs, strict=True))
        timings.append(Timing(prefill, decode, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024))
    return timings


def serve(make_runner: Callable[[Path, str, int], Runner]) -> None:
    weights, setting, threads, *task = sys.argv[1:]
    runner = make_runner(Path(weights), setting, int(threads))
    match task:
        case ["time", shapes]:
            timings = time_shapes(runner, [Shape(*shape) for shape in json.loads(shapes)])
            print(json.dumps([astuple(timing) for timing in timings]))
        case ["start"]:
            runner.generate(np.array([[100]], dtype=np.int32), 0)
        case ["kl", reference]:
            print(mean_kl(Path(reference), runner.logits))
        case _:
            sys.exit(__doc__)
