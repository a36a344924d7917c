"""Runs transformers. A setting is "bf16" or "f32"."""

import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks.workers.reference import Floats, Tokens
from benchmarks.workers.tasks import serve


class TransformersRunner:
    def __init__(self, folder: Path, setting: str, threads: int | None = None) -> None:
        if threads:
            torch.set_num_threads(threads)
        dtype = {"bf16": torch.bfloat16, "f32": torch.float32}[setting]
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="sdpa")

    @torch.inference_mode()
    def generate(self, prompts: Tokens, steps: int) -> tuple[float, float]:
        """A bare loop, which is a little faster than the model's own generate."""
        tokens, cache = torch.from_numpy(prompts).long(), None
        times = [time.perf_counter()]
        for _ in range(1 + steps):
            output = self.model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.past_key_values
            times.append(time.perf_counter())
        return times[1] - times[0], times[-1] - times[1]

    def warm_up(self, prompts: Tokens) -> None:
        self.generate(prompts[:1, :16], 1)

    @torch.inference_mode()
    def logits(self, window: Tokens) -> Floats:
        logits: Floats = self.model(torch.from_numpy(window).long()[None]).logits[0].float().numpy()
        return logits


if __name__ == "__main__":
    serve(TransformersRunner)
