"""The figures, as they are saved."""

import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.files import read_json, write_json
from benchmarks.process import Failure

OURS = "attn-run"
PEERS = ("ik_llama.cpp", "llama.cpp", "openvino", "transformers", "onnxruntime", "ctranslate2")


@dataclass
class Row:
    """One workload on one model, by engine, all from one run of the tool."""

    title: str
    speeds: dict[str, list[float]] = field(default_factory=dict)  # tokens or processes a second, per round
    peak_bytes: dict[str, int] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    def best(self, engine: str) -> float | None:
        return max(self.speeds.get(engine, []), default=None)

    def best_peer(self) -> float | None:
        return max((speed for peer in PEERS for speed in self.speeds.get(peer, [])), default=None)

    def median_ratio(self) -> float | None:
        """Of our speed to a peer's in the same round, against the peer for which that is least."""
        if OURS not in self.speeds:
            return None
        pairs = [
            zip(self.speeds[OURS], self.speeds[peer], strict=False) for peer in PEERS if peer in self.speeds
        ]
        return min((median(ours / theirs for ours, theirs in rounds) for rounds in pairs), default=None)


@dataclass
class Results:
    machine: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    rows: dict[str, dict[str, Row]] = field(default_factory=dict)  # by model, then workload
    kl: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by model, precision, engine

    def claim(self, machine: str, file: Path) -> None:
        """Keeps timings from different machines or thread counts out of one file."""
        if self.rows and self.machine != machine:
            raise Failure(f"{file} is for {self.machine}, but this is {machine}. Name another --json file.")
        self.machine = machine

    def save(self, file: Path) -> None:
        write_json(file, asdict(self))

    @staticmethod
    def load(file: Path) -> "Results":
        try:
            saved = read_json(file)
            rows = {
                model: {name: Row(**row) for name, row in rows.items()}
                for model, rows in saved.pop("rows", {}).items()
            }
            return Results(**saved, rows=rows)
        except (ValueError, TypeError, AttributeError) as error:
            raise Failure(f"{file} does not hold this tool's results: {error}") from error


def describe_machine(threads: int, cpu: str | None) -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = found[1] if found else platform.machine()
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}" + (f", {cpu} only" if cpu else "")
