"""The steps of tools/compare."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.chart import draw_chart
from benchmarks.compare_options import STEPS, parse_options
from benchmarks.engines.attn_run import AttnRun
from benchmarks.engines.engine import Engine
from benchmarks.engines.llama_cpp import IkLlamaCpp, LlamaCpp
from benchmarks.engines.python_peers import OpenVino, Transformers
from benchmarks.engines.text_engines import (
    AttnRunEmbedder,
    AttnRunTranslator,
    CTranslate2,
    OnnxRuntime,
    OpenVinoEmbedder,
)
from benchmarks.files import write_text
from benchmarks.models import MODELS, Model
from benchmarks.process import Failure, run, say
from benchmarks.report import format_report
from benchmarks.results import Results, describe_machine
from benchmarks.rounds import Rounds, Trial
from benchmarks.tuning import Tuning
from benchmarks.workloads import MAIN_WORKLOADS, WORKLOADS, Workload
from benchmarks.workspace import Workspace

# Errors are measured with the settings that are fastest on these, one for each task and quantized precision.
KL_WORKLOADS = ("prefill", "q4-decode", "q4k-decode", "gguf-decode", "paragraphs", "greedy")


def make_engines(options: argparse.Namespace) -> list[Engine]:
    workspace = Workspace(
        options.work,
        options.threads,
        options.python,
        options.llama_cpp,
        options.llama_converter,
        options.text,
    )
    engines = (
        AttnRun(workspace, options.attn_run, options.cpu),
        IkLlamaCpp(workspace, options.ik_llama_cpp),
        LlamaCpp(workspace, options.llama_cpp),
        OpenVino(workspace, options.openvino_python),
        Transformers(workspace, options.python),
        AttnRunEmbedder(workspace, options.attn_run, options.cpu),
        OpenVinoEmbedder(workspace, options.openvino_python),
        OnnxRuntime(workspace, options.openvino_python),
        AttnRunTranslator(workspace, options.attn_run, options.cpu),
        CTranslate2(workspace, options.openvino_python),
    )
    return [engine for engine in engines if engine.name in options.engines]


def choose_models(options: argparse.Namespace) -> list[Model]:
    def from_file(file: Path) -> Model:
        facts = json.loads(run([options.attn_run, "info", "-m", file, "--json"]).stdout)
        return Model(file.name, file.name, hub_id="", context=facts["context"], file=file)

    models = [*(MODELS[name] for name in options.models), *map(from_file, options.gguf)]
    draft = options.draft_model and from_file(options.draft_model)
    return [replace(model, draft=draft or model.draft) for model in models]


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.models = choose_models(options)
        self.engines = make_engines(options)
        self.tuning = Tuning(options.tuning)
        self.results = Results.load(options.json)
        self.failures: list[str] = []

    def engines_for(self, model: Model) -> list[Engine]:
        return [engine for engine in self.engines if engine.task == model.task]

    def workloads(self, model: Model) -> list[Workload]:
        options = self.options
        chosen = [WORKLOADS[name] for name in options.workloads if WORKLOADS[name].suits(model)]
        if not chosen:
            raise Failure(
                f"none of --workloads runs on {model.title}. docs/benchmarking.md says what each needs."
            )
        return [
            workload.fitted(model, options.repeats, options.prefill, options.decode) for workload in chosen
        ]

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """One engine's failure does not cost the others' figures."""
        start = time.perf_counter()
        try:
            yield
            say(f"{what} took {time.perf_counter() - start:.1f} s")
        except Failure as failure:
            say(f"{what} failed: {failure}")
            self.failures.append(what)

    def prepare(self) -> None:
        for model in self.models:
            for engine in self.engines_for(model):
                engine.prepare(model, self.workloads(model))

    def tune(self) -> None:
        first_of_task = {model.task: model for model in reversed(self.models)}
        for model in first_of_task.values():
            for engine in self.engines_for(model):
                self.tuning.tune(engine, model, self.workloads(model))

    def kl(self) -> None:
        for model in self.models:
            if model.random_config or model.file:
                say(f"{model.name}: no KL, which needs a trained checkpoint to compare with")
                continue
            precisions = {workload.precision for workload in self.workloads(model)}
            workloads = [WORKLOADS[name] for name in KL_WORKLOADS if WORKLOADS[name].suits(model)]
            workloads = [workload for workload in workloads if workload.precision in precisions]
            for engine in self.engines_for(model):
                for trial in self.tuning.best_trials(engine, model, workloads):
                    precision = trial.workload.precision
                    with self.attempt(f"{model.name}: error of {engine.name} {precision}"):
                        kl = engine.kl(model, trial.setup, self.options.text)
                        self.results.kl.setdefault(model.name, {}).setdefault(precision, {})[engine.name] = kl
                        self.results.save(self.options.json)

    def time(self) -> None:
        self.results.claim(describe_machine(self.options.threads, self.options.cpu), self.options.json)
        plans = [
            {
                engine: self.tuning.best_trials(engine, model, self.workloads(model))
                for engine in self.engines_for(model)
            }
            for model in self.models
        ]
        timed = [engine for engine in self.engines if any(plan.get(engine) for plan in plans)]
        self.results.versions |= {engine.name: engine.version() for engine in timed}
        for model, plan in zip(self.models, plans, strict=True):
            self.time_model(model, plan)

    def time_model(self, model: Model, plan: dict[Engine, list[Trial]]) -> None:
        rounds = Rounds(self.workloads(model), drops_laggards=not self.options.every_round)
        for number in range(1, self.options.rounds + 1):
            for engine, trials in plan.items():
                if not trials:
                    continue
                with self.attempt(f"{model.name}, round {number}: {engine.name}"):
                    rounds.take_turn(engine, trials)
            timed = {name: row for name, row in rounds.rows.items() if row.speeds}
            self.results.rows.setdefault(model.name, {}).update(timed)
            self.results.save(self.options.json)

    def report(self) -> None:
        results, model = self.results, self.models[0]
        if not results.rows and not results.kl:
            raise Failure(f"there are no figures in {self.options.json}. Run the time step first.")
        print(format_report(results))
        if self.options.chart:
            rows = results.rows.get(model.name, {})
            if rows.keys().isdisjoint(MAIN_WORKLOADS):
                raise Failure(f"there is nothing to draw: {model.name} has no 8-bit timings")
            kl = results.kl.get(model.name, {}).get("q8", {})
            weights = "the same file" if model.file else "8-bit weights"
            write_text(self.options.chart, draw_chart(model.title, results.machine, rows, kl, weights))


def main() -> None:
    options = parse_options()
    options.work.mkdir(parents=True, exist_ok=True)
    comparison = Comparison(options)
    for step in STEPS:
        if step in options.steps:
            getattr(comparison, step)()
    if comparison.failures:
        raise Failure(f"these failed: {'; '.join(comparison.failures)}")
