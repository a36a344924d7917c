"""What the comparison needs from an engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.models import Model, Task
from benchmarks.process import Finished
from benchmarks.workloads import Shape, Timing, Workload
from benchmarks.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    """One way to run a model. Workloads with equal setups share their runs."""

    weights: Path
    setting: str = "default"
    draft: Path | None = None


class Engine(ABC):
    name: str
    is_peer = True
    task: Task = "generation"

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def setups(self, model: Model, workload: Workload) -> list[Setup]:
        """The ones worth trying, with the likeliest winner first. Empty if it cannot run the workload."""

    @abstractmethod
    def prepare(self, model: Model, workloads: Sequence[Workload]) -> None:
        """Makes the weights that are missing."""

    @abstractmethod
    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        """The shapes come smallest first, so a process's peak memory so far is that of the latest."""

    @abstractmethod
    def start(self, setup: Setup) -> Finished:
        """Runs a process that reads one token and writes one."""

    @abstractmethod
    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        """The divergence from the checkpoint in f32."""
