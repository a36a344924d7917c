"""The f32 log-probabilities that every peer's KL is taken against.

The file has the layout of `llama-perplexity --kl-divergence-base`, so that llama.cpp reads the same one:
a magic word, the window, the vocabulary size, the window count, the tokens, and then a row per position.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]
Floats = NDArray[np.float32]
LogitsOf = Callable[[Tokens], Floats]  # [window] to [window, vocabulary]

MAGIC = b"_logits_"
DEPTH = 16  # Tokens less likely than exp(-DEPTH) are left out of the sum.


def _row_type(vocabulary: int) -> np.dtype[np.void]:
    """A log-probability is lowest + step * code."""
    return np.dtype([("step", "<f4"), ("lowest", "<f4"), ("codes", "<u2", (vocabulary + vocabulary % 2,))])


def _second_half(logits_of: LogitsOf, window: Tokens) -> Floats:
    """The log-probabilities of the positions that count."""
    logits = logits_of(window)[len(window) // 2 : -1]
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)), dtype=np.float32)


def write_reference(path: Path, windows: Tokens, vocabulary: int, logits_of: LogitsOf) -> None:
    header = np.array([windows.shape[1], vocabulary, len(windows)], dtype="<i4")
    with path.open("wb") as file:
        file.write(MAGIC + header.tobytes() + windows.astype("<i4").tobytes())
        for window in windows:
            logprobs = _second_half(logits_of, window)
            rows = np.zeros(len(logprobs), _row_type(vocabulary))
            step, lowest = DEPTH / 65535, logprobs.max(axis=1) - DEPTH
            rows["step"], rows["lowest"] = step, lowest
            rows["codes"][:, :vocabulary] = np.rint((logprobs - lowest[:, None]) / step).clip(0, 65535)
            file.write(rows.tobytes())


def mean_kl(path: Path, logits_of: LogitsOf) -> float:
    divergences = []
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        length, vocabulary, count = np.fromfile(file, "<i4", 3).tolist()
        for window in np.fromfile(file, "<i4", count * length).reshape(count, length):
            logprobs = _second_half(logits_of, window)
            rows = np.fromfile(file, _row_type(vocabulary), len(logprobs))
            truth = rows["lowest"][:, None] + rows["step"][:, None] * rows["codes"][:, :vocabulary]
            terms = np.exp(truth) * (truth - logprobs)
            divergences.append(terms.sum(axis=1, where=truth > -DEPTH, dtype=np.float64))
    return float(np.mean(divergences))
