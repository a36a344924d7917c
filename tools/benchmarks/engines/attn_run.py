"""attn-run, through its own convert, bench and score."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.engines.engine import Engine, Setup
from benchmarks.models import Model
from benchmarks.process import Finished, run, say
from benchmarks.workloads import KL_WINDOW, KL_WINDOWS, Precision, Shape, Timing
from benchmarks.workspace import Workspace


class AttnRun(Engine):
    name = "attn-run"
    is_peer = False

    def __init__(self, workspace: Workspace, program: Path, cpu: str | None) -> None:
        super().__init__(workspace)
        self.program = program
        self.environment = {"ATTN_RUN_CPU": cpu} if cpu else {}

    def _run(self, command: str, weights: Path, *options: object) -> Finished:
        threads = self.workspace.threads
        return run([self.program, command, "-m", weights, "-t", threads, *options], self.environment)

    def _weights(self, model: Model, precision: Precision) -> Path:
        name = precision if precision in ("q8", "q4") else "exact"
        return self.workspace.path(model, self.name, f"{name}.bin")

    def version(self) -> str:
        return run([self.program, "--version"]).stdout.strip().removeprefix("attn-run ")

    def setups(self, model: Model, precision: Precision) -> list[Setup]:
        return [Setup(self._weights(model, precision))]

    def prepare(self, model: Model, precisions: Sequence[Precision]) -> None:
        for precision in precisions:
            file = self._weights(model, precision)
            if not file.exists():
                say(f"{model.name}: converting for attn-run, {file.stem}")
                self._run("convert", self.workspace.source(model), "--precision", file.stem, "--output", file)

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        return [self._time(setup, shape) for shape in shapes]

    def _time(self, setup: Setup, shape: Shape) -> Timing:
        options = (
            f"--prefill {shape.prompt} --depth {shape.prompt} --decode {shape.decode} "
            f"--batch {shape.sequences} --repeats {shape.repeats} --json"
        )
        finished = self._run("bench", setup.weights, *options.split())
        rates = json.loads(finished.stdout)
        prefill = shape.sequences * shape.prompt / rates["prefill_tokens_per_s"]
        decode = shape.sequences * shape.decode / rates["decode_tokens_per_s"] if shape.decode else 0
        return Timing(prefill, decode, finished.peak_bytes)

    def start(self, setup: Setup) -> Finished:
        return self._run("generate", setup.weights, "--raw", "-p", "Hello", "-n", 1, "--temperature", 0)

    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        windows = ["--text-file", text, "--window", KL_WINDOW, "--max-windows", KL_WINDOWS]
        finished = self._run("score", setup.weights, *windows, "--reference", self.workspace.source(model))
        return float(json.loads(finished.stdout)["kl_second_half"])
