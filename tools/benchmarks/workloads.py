"""What is timed, and how a timing becomes a figure."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.models import Model
from benchmarks.process import Failure

# "f32" is f32 arithmetic, and "stored" is the checkpoint's weights, unquantized, in any arithmetic.
# In "q4k" attn-run runs its q4 and the peers a Q4_K_M file; in "gguf" all run that file.
Precision = Literal["q8", "q4", "q4k", "gguf", "f32", "stored"]

# The usual lengths, in tokens.
PREFILL = 512
DECODE = 128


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
    drafts: bool = False  # whether attn-run writes real text with a draft model

    def suits(self, model: Model) -> bool:
        """A user's file has one precision, and takes the place of the 8-bit weights."""
        return (not model.file or self.precision == "q8") and (not self.drafts or model.draft is not None)

    def fitted(
        self, model: Model, repeats: int = 1, prefill: int = PREFILL, decode: int = DECODE
    ) -> "Workload":
        """Changes the usual lengths, shortens the prompt to fit the context, and fills in the title."""
        prompt = prefill if self.shape.prompt == PREFILL else self.shape.prompt
        decode = decode if self.shape.decode == DECODE else self.shape.decode
        prompt = min(prompt, model.context - 2 * decode)
        if prompt < 1:
            raise Failure(f"--decode must be under half of {model.title}'s context of {model.context:,}")
        shape = Shape(prompt, decode, self.shape.sequences, self.shape.repeats * repeats)
        return replace(self, shape=shape, title=self.title.format(prompt=f"{prompt:,}", decode=f"{decode:,}"))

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


_PREFILL = Shape(PREFILL, 0, repeats=3)
_DECODE = Shape(1, DECODE)
_DEEP = Shape(2048, 64)  # One run gives two figures.
_DRAFT = "decode {decode}, attn-run alone drafting"

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("prefill", "prefill {prompt}", "q8", "prefill", _PREFILL),
        Workload("long-prefill", "prefill {prompt}", "q8", "prefill", _DEEP),
        Workload("decode", "decode {decode}", "q8", "decode", _DECODE),
        Workload("deep-decode", "decode at depth {prompt}", "q8", "decode", _DEEP),
        Workload("batch", "32 requests of 128 + 64", "q8", "both", Shape(128, 64, sequences=32)),
        Workload("exact-prefill", "exact prefill {prompt}", "f32", "prefill", Shape(PREFILL, 0)),
        Workload("exact-decode", "exact decode 64", "stored", "decode", Shape(1, 64)),
        Workload("q4-decode", "4-bit decode {decode}", "q4", "decode", _DECODE),
        Workload("q4k-prefill", "q4 against Q4_K_M, prefill {prompt}", "q4k", "prefill", _PREFILL),
        Workload("q4k-decode", "q4 against Q4_K_M, decode {decode}", "q4k", "decode", _DECODE),
        Workload("gguf-prefill", "a Q4_K_M file, prefill {prompt}", "gguf", "prefill", _PREFILL),
        Workload("gguf-decode", "a Q4_K_M file, decode {decode}", "gguf", "decode", _DECODE),
        Workload("draft", _DRAFT, "q8", "decode", _DECODE, drafts=True),
        Workload("q4k-draft", f"q4 against Q4_K_M, {_DRAFT}", "q4k", "decode", _DECODE, drafts=True),
        Workload("gguf-draft", f"a Q4_K_M file, {_DRAFT}", "gguf", "decode", _DECODE, drafts=True),
        Workload("start", "start to exit, ms", "q8", "process", Shape(1, 0, repeats=5)),
    )
}

MAIN_WORKLOADS = ("prefill", "long-prefill", "decode", "deep-decode", "batch")

# KL is the mean over the second half of each window.
KL_WINDOW = 512
KL_WINDOWS = 8
