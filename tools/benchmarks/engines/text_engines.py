"""The engines that embed and translate. Each is given a file of texts, and writes a file of results."""

import json
import tempfile
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from benchmarks.engines.attn_run import AttnRun
from benchmarks.engines.engine import Engine, Setup
from benchmarks.engines.python_peers import PythonPeer
from benchmarks.files import making
from benchmarks.models import Model
from benchmarks.process import say
from benchmarks.texts import MAX_TOKENS, Texts
from benchmarks.workloads import AGREEMENT_TEXTS, Shape, Timing, Workload


class TextEngine(Engine):
    @abstractmethod
    def process(self, setup: Setup, texts: Texts, output: Path) -> Timing:
        """Writes vectors as .npy, or translations as JSON Lines with `token_ids`."""

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        with tempfile.TemporaryDirectory() as folder:
            return [
                self.process(setup, shape.texts, Path(folder, f"{index}.npy"))
                for index, shape in enumerate(shapes)
                if shape.texts
            ]

    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        """One less the agreement with f32, since these engines give no distributions."""
        texts = AGREEMENT_TEXTS[model.task]
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "results.npy")
            self.process(setup, texts, output)
            rows = self.workspace.rows(texts)
            reference = self.workspace.path(model, f"reference-{rows.stem}.json")
            arguments = [model.task, self.workspace.source(model), rows, reference, output]
            return 1 - float(self.workspace.run_worker("agreement", *arguments).stdout.splitlines()[-1])


class AttnRunEmbedder(TextEngine, AttnRun):
    task = "embedding"

    def process(self, setup: Setup, texts: Texts, output: Path) -> Timing:
        rows, lines = self.workspace.rows(texts), output.with_suffix(".jsonl")
        self._run("embed", setup.weights, "--input", rows, "--output", lines)  # to count the tokens
        tokens = sum(json.loads(line)["tokens"] for line in lines.read_bytes().splitlines())
        finished = self._run("embed", setup.weights, "--input", rows, "--output", output)
        return Timing(finished.seconds, 0, finished.peak_bytes, tokens)


class AttnRunTranslator(TextEngine, AttnRun):
    task = "translation"

    def process(self, setup: Setup, texts: Texts, output: Path) -> Timing:
        lines = output.with_suffix(".jsonl")
        options = ["-p", "{{ text }}", "-n", MAX_TOKENS, "--temperature", 0, "--beams", texts.beams]
        options += ["--batch-size", 1] if texts.one_at_a_time else []
        finished = self._run(
            "batch", setup.weights, "--input", self.workspace.rows(texts), "--output", lines, *options
        )
        tokens = sum(len(json.loads(line)["token_ids"]) for line in lines.read_bytes().splitlines())
        return Timing(finished.seconds, 0, finished.peak_bytes, tokens)


class TextPeer(TextEngine, PythonPeer):
    """A setting is a kind of weights, a threading, and the tokens in a batch of texts of like length.

    Threads work "apart", each on a batch of its own, or "together" on one. "single" uses one thread.
    """

    weights: tuple[str, ...]
    ways: tuple[str, ...]

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        singly = workload.shape.texts and workload.shape.texts.one_at_a_time
        ways = ("single 1", "together 1") if singly else self.ways
        folder = self.workspace.path(model, self.name)
        return [Setup(folder, f"{weights} {way}") for weights in self.weights for way in ways]

    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        for target in making(self.workspace.path(model, self.name)):
            say(f"{model.name}: exporting for {self.name}")
            arguments = [self.name, self.workspace.source(model), target]
            self.workspace.run_worker("export_text_model", *arguments, python=self.python)

    def process(self, setup: Setup, texts: Texts, output: Path) -> Timing:
        arguments = [setup.weights, *setup.setting.split(), self.workspace.threads, texts.beams]
        finished = self.workspace.run_worker(
            "run_texts", self.name, *arguments, self.workspace.rows(texts), output, python=self.python
        )
        seconds, tokens = json.loads(finished.stdout.splitlines()[-1])
        return Timing(seconds, 0, finished.peak_bytes, tokens)


class OnnxRuntime(TextPeer):
    name = package = "onnxruntime"
    task = "embedding"
    weights = ("published", "fused")
    ways = ("apart 512", "apart 128", "together 512")


class OpenVinoEmbedder(TextPeer):
    name = package = "openvino"
    task = "embedding"
    weights = ("int8", "float")
    ways = ("apart 512", "apart 2048", "together 2048")


class CTranslate2(TextPeer):
    name = package = "ctranslate2"
    task = "translation"
    weights = ("int8",)
    ways = ("apart 2048", "apart 1024", "apart 512", "together 4096")
