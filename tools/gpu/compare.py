"""Prints the CSV of `attn-run-gpu bench` as a table, beside PyTorch's scaled_dot_product_attention.

usage: compare.py TIMES.csv

f16 is compared with the flash backend. That has no f32, so f32 is compared with the memory-efficient one.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.benchmark import Timer

REPEATS = 20
PEERS = {
    "f16": (torch.float16, SDPBackend.FLASH_ATTENTION),
    "f32": (torch.float32, SDPBackend.EFFICIENT_ATTENTION),
}


def milliseconds(work: Callable[[], None]) -> float:
    """For one of the REPEATS calls that `work` launches. Like bench.cpp, it waits once, after the last."""
    timer = Timer("work(); synchronize()", globals={"work": work, "synchronize": torch.cuda.synchronize})
    return float(timer.blocked_autorange().median) * 1000 / REPEATS


def torch_milliseconds(row: dict[str, str]) -> tuple[float, float]:
    """With each call launched on its own, as ours are; and in a CUDA graph, which leaves the launches out."""
    dtype, backend = PEERS[row["precision"]]
    prefill = row["phase"] == "prefill"
    shape = (3, 1, int(row["heads"]), int(row["tokens"]), int(row["head_size"]))
    q, k, v = torch.randn(shape, dtype=dtype, device="cuda")
    if not prefill:
        q = q[:, :, -1:].contiguous()

    def launch() -> None:
        for _ in range(REPEATS):
            scaled_dot_product_attention(q, k, v, is_causal=prefill)

    graph = torch.cuda.CUDAGraph()
    with sdpa_kernel(backend):
        launched = milliseconds(launch)  # also loads the kernels, which a capture must not
        with torch.cuda.graph(graph):
            launch()
    return launched, milliseconds(graph.replay)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if torch.cuda.get_device_capability() < (8, 0):  # the oldest that the flash backend runs on
        PEERS["f16"] = (torch.float16, SDPBackend.EFFICIENT_ATTENTION)
        print("This GPU has no flash backend: f16 too is compared with the memory-efficient one.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(
        "| phase | precision | head size | tokens | with transfers, ms | kernels, ms | PyTorch, ms | speed |",
        "PyTorch in a graph, ms |",
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
        theirs, in_graph = torch_milliseconds(row)
        cells = [
            row[key]
            for key in ("phase", "precision", "head_size", "tokens", "with_transfers_ms", "kernels_ms")
        ]
        speed = theirs / float(row["kernels_ms"])
        print("|", " | ".join([*cells, f"{theirs:.4f}", f"{speed:.2f}x", f"{in_graph:.4f}"]), "|")


if __name__ == "__main__":
    main()
