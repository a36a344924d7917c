"""llama.cpp and its fork ik_llama.cpp, through the programs of builds that the user made."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import ClassVar

from benchmarks.engines.engine import Engine, Setup
from benchmarks.models import Model
from benchmarks.process import Failure, Finished, run
from benchmarks.workloads import KL_WINDOW, Shape, Timing, Workload
from benchmarks.workspace import Workspace


class LlamaCpp(Engine):
    name = "llama.cpp"
    settings: ClassVar = {"flash attention": "-fit off -fa on", "plain attention": "-fit off -fa off"}
    completion: Sequence[str] = ("llama-completion", "-no-cnv")

    def __init__(self, workspace: Workspace, programs: Path) -> None:
        super().__init__(workspace)
        self.programs = programs

    def _run(self, setup: Setup, program: str, *options: object) -> Finished:
        shared = ["-m", setup.weights, "-t", self.workspace.threads, *self.settings[setup.setting].split()]
        # Some of these programs leave a log where they run.
        return run([self.programs / program, *shared, *options], folder=self.workspace.folder)

    def _find(self, pattern: str, finished: Finished) -> list[float]:
        found = re.findall(pattern + r" *([-\d.]+)", finished.stdout + finished.stderr, re.MULTILINE)
        if not found:
            raise Failure(f"{self.name} printed no '{pattern}'. Its output ended:\n{finished.stderr[-500:]}")
        return [float(number) for number in found]

    def version(self) -> str:
        finished = run([self.programs / "llama-batched-bench", "--version"], folder=self.workspace.folder)
        found = re.search(r"version: (.*)", finished.stdout + finished.stderr)
        return found[1] if found else "unknown"

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        weights = self.workspace.gguf_path(model, workload.precision)
        return [Setup(weights, setting) for setting in self.settings]

    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        for workload in workloads:
            if self.setups(model, workload):
                self.workspace.gguf(model, workload.precision)

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        return [self._time(setup, shape) for shape in shapes]

    def _time(self, setup: Setup, shape: Shape) -> Timing:
        prompts = ",".join([str(shape.prompt)] * shape.repeats)
        context = max(shape.tokens, 256)  # It must also hold the warm-up.
        options = f"-c {context} -npp {prompts} -ntg {shape.decode} -npl {shape.sequences}"
        finished = self._run(setup, "llama-batched-bench", *options.split())

        def seconds(tokens: int, column: int) -> float:
            """From a column of speeds in its table, which has a row for each repeat."""
            before = rf"^\| *{shape.prompt} \|(?:[^|\n]*\|){{{column - 1}}}"
            return shape.sequences * tokens / median(self._find(before, finished)) if tokens else 0

        # PP, TG, B, N_KV, T_PP, S_PP, T_TG, S_TG
        return Timing(seconds(shape.prompt, 5), seconds(shape.decode, 7), finished.peak_bytes)

    def start(self, setup: Setup) -> Finished:
        options = ["--no-warmup", "-c", 256, "-p", "Hello", "-n", 1, "--temp", 0]
        return self._run(setup, *self.completion, *options)

    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        reference = self.workspace.reference(model, text)
        options = ["-c", KL_WINDOW, "--kl-divergence", "--kl-divergence-base", reference]
        return self._find("Mean +KLD:", self._run(setup, "llama-perplexity", *options))[0]


class IkLlamaCpp(LlamaCpp):
    """It runs llama.cpp's files, and can repack them as it loads."""

    name = "ik_llama.cpp"
    settings: ClassVar = {
        "flash attention, repacked": "-fa on -rtr",
        "flash attention": "-fa on",
        "plain attention, repacked": "-fa off -rtr",
        "plain attention": "-fa off",
    }
    completion = ("llama-cli",)

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        if model.name in ("gpt2", "lfm2-shape"):  # It lacks these families.
            return []
        setups = super().setups(model, workload)
        if model.name != "qwen3.5-shape":
            return setups
        # It cannot read the merged projections that llama.cpp's converter writes, so users bring a file.
        file = self.workspace.path(model, self.name, setups[0].weights.name)
        return [replace(setup, weights=file) for setup in setups if file.exists()]
