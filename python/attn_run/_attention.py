from __future__ import annotations

import html
import json
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from . import _core
from ._error import Error
from ._options import Source
from ._waiting import finish_chore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def in_characters(text: str, byte_ranges: list[list[int]]) -> list[tuple[int, int]]:
    """A token that holds part of a character covers all of it."""
    starts = list(accumulate((len(character.encode()) for character in text), initial=0))
    ends = [bisect_left(starts, end) for _, end in byte_ranges]
    return [
        (bisect_right(starts, begin) - 1 if begin < byte_end else end, end)
        for (begin, byte_end), end in zip(byte_ranges, ends, strict=True)
    ]


class Attention:
    """Where the model looked while it read one text. A notebook shows it in the viewer."""

    __module__ = "attn_run"

    text: str
    """All that the model read and wrote, with its chat template."""
    tokens: list[str]
    token_ids: list[int]
    offsets: list[tuple[int, int]]
    """Each token is text[start:end]: these count characters, where a dump's count bytes."""
    stack: str
    """The kind of attention: "encoder", "decoder" or "cross"."""
    key_text: str
    """What the columns stand for. In cross-attention it is the source, and else the same as `text`."""
    key_tokens: list[str]
    key_token_ids: list[int]
    key_offsets: list[tuple[int, int]]
    prompt_tokens: int
    layers: list[int]
    heads: list[list[int | str]]
    """For each of `layers`: its heads' numbers, or ["mean"] or ["max"] if they were merged."""
    queries: list[int]
    """The position of each row of weights."""
    result: dict[str, Any]
    """What generate() gives for the same request."""

    def __init__(self, look: _core.Look, result: dict[str, Any]) -> None:
        self._look = look
        header = json.loads(look.header())
        for name in ("text", "tokens", "token_ids", "prompt_tokens", "layers", "heads", "queries"):
            setattr(self, name, header[name])
        self.offsets = in_characters(self.text, header["offsets"])
        for name in ("text", "tokens", "token_ids"):
            setattr(self, f"key_{name}", header.get(f"key_{name}", header[name]))
        self.key_offsets = in_characters(self.key_text, header.get("key_offsets", header["offsets"]))
        self.stack = header.get("stack", "decoder")
        self.result = result

    @cached_property
    def weights(self) -> NDArray[np.float32]:
        """[layer, head, query, key], in the order of `layers`, `heads`, `queries` and `key_tokens`.

        If the layers have different numbers of heads, the first two axes are one, as in a .npy dump.
        """
        counts = [len(heads) for heads in self.heads]
        matrices = [(layer, head) for layer, count in enumerate(counts) for head in range(count)]
        outer = (len(counts), counts[0]) if len(set(counts)) == 1 else (len(matrices),)
        return self._weigh(matrices, *outer)

    def head(self, layer: int, head: int | str) -> NDArray[np.float32]:
        """[query, key], by the model's own numbers. It computes no other head."""
        if layer not in self.layers or head not in self.heads[self.layers.index(layer)]:
            raise Error(f"head {layer}.{head} is not among those that `heads` picked", "heads")
        index = self.layers.index(layer)
        return self._weigh([(index, self.heads[index].index(head))])

    def save(self, path: Source) -> None:
        """Writes .json, .npy, .html or .svg, as --dump-attention does."""
        finish_chore(self._look.save(Path(path).expanduser()))

    def _weigh(self, matrices: list[tuple[int, int]], *outer: int) -> NDArray[np.float32]:
        floats: _core.Floats = finish_chore(self._look.weigh(matrices))
        return floats.array().reshape(*outer, len(self.queries), len(self.key_tokens))

    def _repr_html_(self) -> str:
        with TemporaryDirectory() as folder:
            self.save(page := Path(folder, "attention.html"))
            source = html.escape(page.read_text(encoding="utf-8"))
        return (
            '<iframe title="Attention" sandbox="allow-scripts allow-downloads allow-forms" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{source}"></iframe>'
        )

    def __repr__(self) -> str:
        heads = sum(map(len, self.heads))
        return (
            f"<attn_run.Attention of {len(self.tokens)} tokens: {heads} heads in {len(self.layers)} layers>"
        )
