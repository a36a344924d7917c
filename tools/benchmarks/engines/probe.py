"""A yardstick, not a peer: a program that times bare int8 kernels on SmolLM2-135M's shape."""

import re
from pathlib import Path

from benchmarks.process import Failure, run

# It prints each label, then tokens per second.
LABELS = {
    "prefill": "pp512",
    "long-prefill": "pp2048",
    "decode": "tg128",
    "deep-decode": "tg@2048",
    "batch": "32x(128+64)",
}


def run_probe(program: Path, threads: int) -> dict[str, float]:
    """Speeds by workload."""
    printed = dict(re.findall(r"(\S+) ([\d.]+)\s", run([program], {"OMP_NUM_THREADS": str(threads)}).stdout))
    if missing := [label for label in LABELS.values() if label not in printed]:
        raise Failure(f"{program} printed no figure for {', '.join(missing)}")
    return {workload: float(printed[label]) for workload, label in LABELS.items()}
