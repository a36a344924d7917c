"""The keyword arguments, for editors and type checkers. Each is a flag of the command line, in snake_case."""

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Source = str | os.PathLike[str]
Messages = Sequence[Mapping[str, Any]]


class ModelOptions(TypedDict, total=False):
    precision: Literal["exact", "q8", "q4"] | None
    adapter: Source | None
    tokenizer: Source | None
    refresh: bool
    draft_model: Source | None
    threads: int | None
    ablate: str | Sequence[str] | None
    ablate_with: Literal["zero", "mean"] | None
    baseline: Source | None
    stack: Literal["encoder", "decoder", "cross"] | None
    attention_backend: Literal["cpu", "cuda"]
    batch_size: int
    cache_size: int | str | None


class PromptOptions(TypedDict, total=False):
    messages: Messages
    prompt_ids: Sequence[int]
    tools: Sequence[Mapping[str, Any]]
    documents: Sequence[Mapping[str, Any]]
    continue_final_message: bool

    system: str | None
    pair: str | None
    raw: bool
    bos: bool | None
    think: bool
    date: str | datetime.date | None
    allow_special: bool


class RequestOptions(PromptOptions, total=False):
    max_tokens: int
    min_tokens: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool
    choices: Sequence[str] | None
    json_schema: Mapping[str, Any] | str | None
    regex: str | None
    logprobs: int | None
    no_repeat_ngram: int | None
    forced_first: int | None
    forced_last: int | None
    draft: bool

    beams: int | None
    length_penalty: float | None
    early_stopping: bool | Literal["never"] | None

    samples: int
    seed: int | Literal["random"] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float] | None


class ScoreOptions(TypedDict, total=False):
    bos: bool | None
    truncate: bool
    allow_special: bool


class TextOptions(TypedDict, total=False):
    prompt_name: str | None
    prefix: str | None
    max_length: int | None


class EmbedOptions(TextOptions, total=False):
    dimensions: int | None
    normalize: bool


class AttentionOptions(RequestOptions, total=False):
    heads: str | Sequence[str] | None
    queries: str | int | None
    stack: Literal["encoder", "decoder", "cross"] | None
    merge_heads: Literal["mean", "max"] | None
    top_keys: int | None
    max_dump_size: int | str
