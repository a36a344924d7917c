"""attn-run, through its own convert, bench and score."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.engines.engine import Engine, Setup
from benchmarks.models import Model
from benchmarks.process import Failure, Finished, run, say
from benchmarks.workloads import KL_WINDOW, KL_WINDOWS, Precision, Shape, Timing, Workload
from benchmarks.workspace import Workspace

# Prose, which is harder to guess than code, and long enough that the answer does not end early.
DRAFT_PROMPT = "Write a long essay on how the printing press changed Europe."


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
        if model.file or precision == "gguf":
            return self.workspace.gguf_path(model, precision)
        name = {"q8": "q8", "q4": "q4", "q4k": "q4"}.get(precision, "exact")
        return self.workspace.path(model, self.name, f"{name}.bin")

    def version(self) -> str:
        return run([self.program, "--version"]).stdout.strip().removeprefix("attn-run ")

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        draft = self._weights(model.draft, "q8") if workload.drafts and model.draft else None
        return [Setup(self._weights(model, workload.precision), draft=draft)]

    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        for workload in workloads:
            self._make(model, workload.precision)
            if workload.drafts and model.draft:
                self._make(model.draft, "q8")

    def _make(self, model: Model, precision: Precision) -> None:
        file = self._weights(model, precision)
        if precision == "gguf":
            self.workspace.gguf(model, precision)
        elif not file.exists():
            say(f"{model.name}: converting for attn-run, {file.stem}")
            file.parent.mkdir(parents=True, exist_ok=True)
            self._run("convert", self.workspace.source(model), "--precision", file.stem, "--output", file)

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        return [(self._time_drafted if setup.draft else self._time)(setup, shape) for shape in shapes]

    def _time_drafted(self, setup: Setup, shape: Shape) -> Timing:
        """Random tokens cannot be guessed, so this answers a question."""
        options = ["-p", DRAFT_PROMPT, "-n", shape.decode + 1, "--ignore-eos", "--temperature", 0, "--stats"]
        seconds = []
        for _ in range(shape.repeats):
            finished = self._run("generate", setup.weights, "--draft-model", setup.draft, *options)
            found = re.search(r"^output .* ([\d.]+) tokens/s", finished.stderr, re.MULTILINE)
            if not found:
                raise Failure(f"attn-run printed no speed. Its output ended:\n{finished.stderr[-500:]}")
            seconds.append(shape.decode / float(found[1]))
        return Timing(0, median(seconds), finished.peak_bytes)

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
