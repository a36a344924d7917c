"""usage: save_reference SOURCE TEXT FILE. Saves transformers' f32 log-probabilities on the text's start."""

import sys
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from benchmarks.workers.reference import write_reference
from benchmarks.workers.run_transformers import TransformersRunner
from benchmarks.workloads import KL_WINDOW, KL_WINDOWS


def main(source: Path, text: Path, file: Path) -> None:
    needed = KL_WINDOWS * KL_WINDOW
    tokens = AutoTokenizer.from_pretrained(source).encode(text.read_bytes().decode("utf-8-sig"))
    if len(tokens) < needed:
        sys.exit(f"{text} has {len(tokens):,} tokens, but KL needs {needed:,}")
    windows = np.array(tokens[:needed], dtype=np.int32).reshape(KL_WINDOWS, KL_WINDOW)
    runner = TransformersRunner(source, "f32")
    write_reference(file, windows, runner.model.config.vocab_size, runner.logits)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
