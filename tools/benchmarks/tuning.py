"""Finds and remembers each peer's fastest setting for each workload."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.engines.engine import Engine
from benchmarks.files import read_json, write_json
from benchmarks.models import Model
from benchmarks.process import say
from benchmarks.rounds import Trial, check_prepared, time_trials
from benchmarks.table import format_figure
from benchmarks.workloads import Workload


class Tuning:
    def __init__(self, file: Path) -> None:
        self._file = file
        # By engine, workload, model and setting.
        self._speeds: dict[str, dict[str, dict[str, dict[str, float]]]] = read_json(file)

    def _by_model(self, engine: Engine, workload: Workload) -> dict[str, dict[str, float]]:
        return self._speeds.setdefault(engine.name, {}).setdefault(workload.name, {})

    def tune(self, engine: Engine, model: Model, workloads: Sequence[Workload]) -> None:
        """Times every setting, for the workloads that have a choice and were not tuned on this model yet."""
        trials = []
        for workload in workloads:
            setups = engine.setups(model, workload)
            if len(setups) > 1 and model.name not in self._by_model(engine, workload):
                trials += [Trial(workload, setup) for setup in setups]
        check_prepared(trials)
        for trial, timing in time_trials(engine, trials).items():
            speed, setting = trial.workload.speed(timing), trial.setup.setting
            say(f"{model.name}: {engine.name}, {trial.workload.name}, {setting}: {format_figure(speed)}/s")
            self._by_model(engine, trial.workload).setdefault(model.name, {})[setting] = speed
        write_json(self._file, self._speeds)

    def best_trials(self, engine: Engine, model: Model, workloads: Sequence[Workload]) -> list[Trial]:
        """A model that was not tuned takes the settings of the first that was."""
        trials = []
        for workload in workloads:
            by_model = self._by_model(engine, workload)
            speeds = by_model.get(model.name) or next(iter(by_model.values()), {})
            if setups := engine.setups(model, workload):
                trials.append(Trial(workload, max(setups, key=lambda setup: speeds.get(setup.setting, 0))))
        check_prepared(trials)
        return trials
