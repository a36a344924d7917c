"""Times the engines in turn, so that a machine's changing speed touches them all alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.engines.engine import Engine, Setup
from benchmarks.process import Failure
from benchmarks.results import Row
from benchmarks.workloads import Timing, Workload

# A peer is not timed again where it took this long, and had less than this share of the best peer's speed.
SLOW_SECONDS = 1.5
FAR_BEHIND = 0.6


@dataclass(frozen=True)
class Trial:
    workload: Workload
    setup: Setup


def time_start(engine: Engine, trial: Trial) -> Timing:
    runs = [engine.start(trial.setup)]
    while len(runs) < trial.workload.shape.repeats and runs[0].seconds < SLOW_SECONDS:
        runs.append(engine.start(trial.setup))
    return Timing(median(run.seconds for run in runs), 0, runs[-1].peak_bytes)


def time_trials(engine: Engine, trials: Sequence[Trial]) -> dict[Trial, Timing]:
    """Runs each distinct setup and shape once."""
    timings = {}
    by_setup = defaultdict(list)
    for trial in trials:
        if trial.workload.counts == "process":
            timings[trial] = time_start(engine, trial)
        else:
            by_setup[trial.setup].append(trial)
    for setup, group in by_setup.items():
        shapes = sorted({trial.workload.shape for trial in group}, key=lambda shape: shape.tokens)
        by_shape = dict(zip(shapes, engine.time(setup, shapes), strict=True))
        timings.update({trial: by_shape[trial.workload.shape] for trial in group})
    return timings


def check_prepared(trials: Sequence[Trial]) -> None:
    for trial in trials:
        for file in (trial.setup.weights, trial.setup.draft):
            if file and not file.exists():
                raise Failure(f"there is no {file}. Run the prepare step first.")


class Rounds:
    """The timings of one model."""

    def __init__(self, workloads: Sequence[Workload], drops_laggards: bool) -> None:
        self.rows = {workload.name: Row(workload.title) for workload in workloads}
        self._drops_laggards = drops_laggards
        self._slow: set[tuple[str, str]] = set()

    def _is_settled(self, engine: Engine, workload: Workload) -> bool:
        if not (self._drops_laggards and engine.is_peer and (engine.name, workload.name) in self._slow):
            return False
        row = self.rows[workload.name]
        return max(row.speeds[engine.name]) < FAR_BEHIND * (row.best_peer() or 0)

    def take_turn(self, engine: Engine, trials: Sequence[Trial]) -> None:
        due = [trial for trial in trials if not self._is_settled(engine, trial.workload)]
        for trial, timing in time_trials(engine, due).items():
            row = self.rows[trial.workload.name]
            row.speeds.setdefault(engine.name, []).append(trial.workload.speed(timing))
            row.peak_bytes[engine.name] = timing.peak_bytes
            row.settings[engine.name] = trial.setup.setting
            if timing.seconds * trial.workload.shape.repeats > SLOW_SECONDS:
                self._slow.add((engine.name, trial.workload.name))
