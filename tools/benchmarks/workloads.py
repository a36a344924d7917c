"""What is timed, and how a timing becomes a figure."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.models import Model, Task
from benchmarks.process import Failure
from benchmarks.texts import Texts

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
    texts: Texts | None = None  # in place of random tokens

    @property
    def tokens(self) -> int:
        return self.sequences * (self.prompt + self.decode)


@dataclass(frozen=True)
class Timing:
    """The medians of a shape's repeats."""

    prefill_seconds: float
    decode_seconds: float
    peak_bytes: int
    text_tokens: int = 0  # embedded, or written in translations

    @property
    def seconds(self) -> float:
        return self.prefill_seconds + self.decode_seconds


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    precision: Precision
    counts: Literal["prefill", "decode", "both", "process", "texts"]
    shape: Shape
    drafts: bool = False  # whether attn-run writes real text with a draft model
    task: Task = "generation"

    def suits(self, model: Model) -> bool:
        """A user's file has one precision, and takes the place of the 8-bit weights."""
        if model.task != self.task:
            return False
        return (not model.file or self.precision == "q8") and (not self.drafts or model.draft is not None)

    def fitted(
        self, model: Model, repeats: int = 1, prefill: int = PREFILL, decode: int = DECODE
    ) -> "Workload":
        """Changes the usual lengths, shortens the prompt to fit the context, and fills in the title."""
        if self.shape.texts:
            return self
        prompt = prefill if self.shape.prompt == PREFILL else self.shape.prompt
        decode = decode if self.shape.decode == DECODE else self.shape.decode
        prompt = min(prompt, model.context - 2 * decode)
        if prompt < 1:
            raise Failure(f"--decode must be under half of {model.title}'s context of {model.context:,}")
        shape = replace(self.shape, prompt=prompt, decode=decode, repeats=self.shape.repeats * repeats)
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
            case "texts":
                return timing.text_tokens / timing.seconds


_PREFILL = Shape(PREFILL, 0, repeats=3)
_DECODE = Shape(1, DECODE)
_DEEP = Shape(2048, 64)  # One run gives two figures.
_DRAFT = "decode {decode}, attn-run alone drafting"
_PARAGRAPHS = Texts("paragraphs", 400)
_BATCH = Texts("sentences", 128, prefix="translate English to German: ")
_SINGLY = replace(_BATCH, count=24, one_at_a_time=True)


def _on_texts(task: Task, name: str, title: str, texts: Texts) -> Workload:
    return Workload(name, title, "q8", "texts", Shape(0, 0, texts=texts), task=task)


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
        _on_texts("embedding", "paragraphs", "embed 400 paragraphs", _PARAGRAPHS),
        _on_texts("embedding", "sentences", "embed 1,600 sentences", Texts("sentences", 1600)),
        _on_texts("translation", "greedy", "128 sentences, greedy", _BATCH),
        _on_texts("translation", "beams", "128 sentences, 4 beams", replace(_BATCH, beams=4)),
        _on_texts("translation", "greedy-singly", "one at a time, greedy", _SINGLY),
        _on_texts("translation", "beams-singly", "one at a time, 4 beams", replace(_SINGLY, beams=4)),
    )
}

MAIN_WORKLOADS = ("prefill", "long-prefill", "decode", "deep-decode", "batch")

# KL is the mean over the second half of each window.
KL_WINDOW = 512
KL_WINDOWS = 8

# In place of KL, results on these are compared with those in f32.
AGREEMENT_TEXTS = {"embedding": replace(_PARAGRAPHS, count=100), "translation": _BATCH}
