"""usage: agreement TASK SOURCE ROWS REFERENCE OUTPUT

Prints the mean cosine of an engine's vectors to transformers' in f32, or the share of its greedy translations
that are the same. REFERENCE keeps transformers' results.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.files import making
from benchmarks.texts import MAX_TOKENS
from benchmarks.workers.run_texts import read_texts


def compute_reference(task: str, source: str, texts: list[str]) -> Any:
    import torch
    from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(source)
    if task == "embedding":
        model = AutoModel.from_pretrained(source)
        inputs = (
            tokenizer(text, truncation=True, max_length=MAX_TOKENS, return_tensors="pt") for text in texts
        )
        return [model(**one).last_hidden_state[0].mean(0).tolist() for one in inputs]
    model = AutoModelForSeq2SeqLM.from_pretrained(source)
    written = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"), max_new_tokens=MAX_TOKENS)
    framing = {tokenizer.pad_token_id, tokenizer.eos_token_id}
    return [[token for token in row if token not in framing] for row in written.tolist()]


def main(task: str, source: str, rows: Path, reference: Path, output: Path) -> None:
    for target in making(reference):
        target.write_text(json.dumps(compute_reference(task, source, read_texts(rows))))
    expected = json.loads(reference.read_text())
    if task == "embedding":
        found = np.load(output)
        norms = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
        print(np.mean((found * expected).sum(axis=1) / norms))
    else:
        lines = output.with_suffix(".jsonl").read_bytes().splitlines()
        print(
            np.mean([json.loads(line)["token_ids"] == ids for line, ids in zip(lines, expected, strict=True)])
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(Path, sys.argv[3:]))
