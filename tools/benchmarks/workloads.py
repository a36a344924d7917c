"""What is timed, and how a timing becomes a figure."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.models import Model

# "f32" is f32 arithmetic, and "stored" is the checkpoint's weights, unquantized, in any arithmetic.
Precision = Literal["q8", "q4", "f32", "stored"]


@dataclass(frozen=True)
class Shape:
    """Each sequence reads `prompt` random tokens, then takes `decode` steps of one token."""

    prompt: int
    decode: int
    sequences: int = 1
    repeats: int = 1

    @property
    def tokens(self) -> int:
        return self.sequences * (self.prompt + self.decode)


@dataclass(frozen=True)
class Timing:
    """The medians of a shape's repeats."""

    prefill_seconds: float
    decode_seconds: float
    peak_bytes: int

    @property
    def seconds(self) -> float:
        return self.prefill_seconds + self.decode_seconds


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    precision: Precision
    counts: Literal["prefill", "decode", "both", "process"]
    shape: Shape

    def fitted(self, model: Model, repeats: int) -> "Workload":
        """Shortens the prompt to what the model's context holds, and fills in the title."""
        prompt = min(self.shape.prompt, model.context - 2 * self.shape.decode)
        shape = replace(self.shape, prompt=prompt, repeats=self.shape.repeats * repeats)
        return replace(self, shape=shape, title=self.title.format(prompt=f"{prompt:,}"))

    def speed(self, timing: Timing) -> float:
        """Tokens, or processes, per second."""
        shape = self.shape
        match self.counts:
            case "prefill":
                return shape.sequences * shape.prompt / timing.prefill_seconds
            case "decode":
                return shape.sequences * shape.decode / timing.decode_seconds
            case "both":
                return shape.tokens / timing.seconds
            case "process":
                return 1 / timing.seconds


_PREFILL = Shape(512, 0, repeats=3)
_DECODE = Shape(1, 128)
_DEEP = Shape(2048, 64)  # One run gives two figures.

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("prefill", "prefill {prompt}", "q8", "prefill", _PREFILL),
        Workload("long-prefill", "prefill {prompt}", "q8", "prefill", _DEEP),
        Workload("decode", "decode 128", "q8", "decode", _DECODE),
        Workload("deep-decode", "decode at depth {prompt}", "q8", "decode", _DEEP),
        Workload("batch", "32 requests of 128 + 64", "q8", "both", Shape(128, 64, sequences=32)),
        Workload("exact-prefill", "exact prefill {prompt}", "f32", "prefill", Shape(512, 0)),
        Workload("exact-decode", "exact decode 64", "stored", "decode", Shape(1, 64)),
        Workload("q4-decode", "4-bit decode 128", "q4", "decode", _DECODE),
        Workload("start", "start to exit, ms", "q8", "process", Shape(1, 0, repeats=5)),
    )
}

MAIN_WORKLOADS = ("prefill", "long-prefill", "decode", "deep-decode", "batch")

# KL is the mean over the second half of each window.
KL_WINDOW = 512
KL_WINDOWS = 8
