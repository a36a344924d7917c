"""Runs OpenVINO GenAI. A setting is an attention back end, "PA" (paged) or "SDPA", and an arithmetic."""

import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_genai

from benchmarks.workers.reference import Floats, Tokens
from benchmarks.workers.tasks import serve

ARITHMETICS = {
    "default": {},  # bf16, where the CPU has it
    "f32": {"INFERENCE_PRECISION_HINT": "f32"},  # with quantized weights, int8 dot products
    "exact": {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
        "KV_CACHE_PRECISION": "f32",
    },
}


class OpenVinoRunner:
    def __init__(self, folder: Path, setting: str, threads: int) -> None:
        self.folder = folder
        self.attention, arithmetic = setting.split()
        self.properties = {"INFERENCE_NUM_THREADS": threads, **ARITHMETICS[arithmetic]}

    @cached_property
    def pipeline(self) -> Any:
        options = dict(self.properties, ATTENTION_BACKEND=self.attention)
        if self.attention == "PA":
            # The default keeps old prompts' pages, which would only add to its peak memory.
            scheduler = openvino_genai.SchedulerConfig()
            scheduler.enable_prefix_caching = False
            scheduler.max_num_batched_tokens = 1 << 30
            options["scheduler_config"] = scheduler
        return openvino_genai.LLMPipeline(self.folder, "CPU", **options)

    @cached_property
    def request(self) -> Any:
        """The pipeline gives no logits, so they come from the runtime beneath it."""
        file = self.folder / "openvino_model.xml"
        return openvino.Core().compile_model(file, "CPU", self.properties).create_infer_request()

    def generate(self, prompts: Tokens, steps: int) -> tuple[float, float]:
        pipeline, ids = self.pipeline, prompts.astype(np.int64)
        inputs = openvino_genai.TokenizedInputs(openvino.Tensor(ids), openvino.Tensor(np.ones_like(ids)))
        start = time.perf_counter()
        result = pipeline.generate(inputs, max_new_tokens=1 + steps, ignore_eos=True, do_sample=False)
        seconds = time.perf_counter() - start
        if any(len(tokens) != 1 + steps for tokens in result.tokens):
            raise RuntimeError("OpenVINO stopped early, so its time does not count")
        prefill = result.perf_metrics.get_ttft().mean / 1000
        return prefill, seconds - prefill

    def warm_up(self, prompts: Tokens) -> None:
        """It compiles kernels for each new size."""
        self.generate(prompts, 2)

    def logits(self, window: Tokens) -> Floats:
        ids = window.astype(np.int64)[None]
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(len(window), dtype=np.int64)[None],
            "beam_idx": np.zeros(1, dtype=np.int32),
        }
        self.request.reset_state()
        logits: Floats = self.request.infer(inputs)["logits"][0]
        return logits


if __name__ == "__main__":
    serve(OpenVinoRunner)
