"""OpenVINO GenAI and transformers, each through a worker process."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from benchmarks.engines.engine import Engine, Setup
from benchmarks.models import Model
from benchmarks.process import Finished, say
from benchmarks.workloads import Precision, Shape, Timing, Workload
from benchmarks.workspace import Workspace


class PythonPeer(Engine):
    package: str

    def __init__(self, workspace: Workspace, python: Path) -> None:
        super().__init__(workspace)
        self.python = python

    def _run(self, setup: Setup, *task: object) -> Finished:
        arguments = [setup.weights, setup.setting, self.workspace.threads, *task]
        return self.workspace.run_worker(f"run_{self.name}", *arguments, python=self.python)

    def version(self) -> str:
        script = f"from importlib.metadata import version; print(version('{self.package}'))"
        return self.workspace.run_python("-c", script, python=self.python).stdout.strip()

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        finished = self._run(setup, "time", json.dumps([astuple(shape) for shape in shapes]))
        return [Timing(*timing) for timing in json.loads(finished.stdout.splitlines()[-1])]

    def start(self, setup: Setup) -> Finished:
        return self._run(setup, "start")

    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        return float(self._run(setup, "kl", self.workspace.reference(model, text)).stdout.splitlines()[-1])


class OpenVino(PythonPeer):
    name = "openvino"
    package = "openvino-genai"

    def _weights(self, model: Model, precision: Precision) -> Path:
        return self.workspace.path(model, self.name, "stored" if precision == "f32" else precision)

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        precision = workload.precision
        if model.file or precision in ("q4k", "gguf"):
            return []
        arithmetics = ["exact"] if precision == "f32" else ["default", "f32"]
        return [
            Setup(self._weights(model, precision), f"{attention} {arithmetic}")
            for attention in ("PA", "SDPA")
            for arithmetic in arithmetics
        ]

    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        folders = {setup.weights for workload in workloads for setup in self.setups(model, workload)}
        if missing := sorted(folder.name for folder in folders if not folder.exists()):
            say(f"{model.name}: exporting for OpenVINO, {', '.join(missing)}")
            arguments = [self.workspace.source(model), self.workspace.path(model, self.name), *missing]
            self.workspace.run_worker("export_openvino", *arguments, python=self.python)


class Transformers(PythonPeer):
    """It has no quantized CPU path of its own, so its fastest float type stands in for 8 bits."""

    name = "transformers"
    package = "transformers"

    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        types = {"q8": ["bf16", "f32"], "f32": ["f32"], "stored": [model.stored_as, "f32"]}
        names = dict.fromkeys([] if model.file else types.get(workload.precision, []))
        return [Setup(self.workspace.path(model, "source"), name) for name in names]

    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        if any(self.setups(model, workload) for workload in workloads):
            self.workspace.source(model)
