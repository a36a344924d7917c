"""TransformerLens's side of compare_inspection.py, as its own demos do it. Prints a line of JSON.

usage: transformer_lens_peer.py lens|patch MODEL PAIRS LAYERS

It needs an environment of its own: pip install transformer_lens
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformer_lens import patching
from transformer_lens.model_bridge import TransformerBridge


class Experiment:
    def __init__(self, name: str, pairs: Path) -> None:
        self.model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
        # The value biases stay in their heads, as in attn-run.
        self.model.enable_compatibility_mode(disable_warnings=True, fold_value_biases=False)
        rows = [json.loads(line) for line in pairs.read_text().splitlines()]
        self.clean, self.corrupt = (
            self.model.to_tokens([row[field] for row in rows], prepend_bos=True)
            for field in ("clean", "corrupt")
        )
        self.answer, self.wrong = (
            torch.tensor([self.model.to_single_token(row[field]) for row in rows])
            for field in ("answer", "wrong")
        )

    def difference(self, logits: torch.Tensor) -> torch.Tensor:
        rows = torch.arange(len(logits))
        return (logits[rows, -1, self.answer] - logits[rows, -1, self.wrong]).mean()

    def lens(self) -> torch.Tensor:
        """Each layer's log-probabilities, and each head's and FFN's share. Returns the heads'."""
        _, cache = self.model.run_with_cache(self.clean)
        streams = cache.accumulated_resid(pos_slice=-1, apply_ln=True)[1:]
        self.model.unembed(streams).log_softmax(-1)
        cache.logit_attrs(
            cache.decompose_resid(mode="mlp", pos_slice=-1), self.answer, self.wrong, pos_slice=-1
        )
        heads = cache.logit_attrs(
            cache.stack_head_results(pos_slice=-1), self.answer, self.wrong, pos_slice=-1
        )
        return torch.as_tensor(heads).mean(-1)

    def patch(self, layers: int) -> torch.Tensor:
        """The effect of each head's z, in the first layers."""
        logits, cache = self.model.run_with_cache(self.clean)
        clean, corrupt = self.difference(logits), self.difference(self.model(self.corrupt))
        effects = patching.generic_activation_patch(
            self.model,
            self.corrupt,
            cache,
            lambda patched: (self.difference(patched) - corrupt) / (clean - corrupt),
            patching.layer_head_vector_patch_setter,
            "z",
            index_df=patching.make_df_from_ranges([layers, self.model.cfg.n_heads], ["layer", "head"]),
        )
        return torch.as_tensor(effects).flatten()


def timed(work: Callable[[], torch.Tensor]) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    values = work().tolist()
    return time.perf_counter() - start, values


def main() -> None:
    job, name, pairs, layers = sys.argv[1:]
    torch.set_grad_enabled(False)
    experiment = Experiment(name, Path(pairs))
    if job == "lens":
        runs = [timed(experiment.lens) for _ in range(4)]
        seconds, values = min(runs)
        surplus = sum(spent for spent, _ in runs[1:])
    else:
        spent, values = timed(lambda: experiment.patch(int(layers)))
        # Each cell is a whole run, as are the clean and the corrupt one.
        cells = experiment.model.cfg.n_layers * experiment.model.cfg.n_heads
        seconds = spent * (cells + 2) / (len(values) + 2)
        surplus = spent - seconds
    # `surplus` is how much longer this process ran than one that does the whole job once.
    print(json.dumps({"seconds": seconds, "surplus": surplus, "values": values}))


if __name__ == "__main__":
    main()
