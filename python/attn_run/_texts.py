"""Texts and pairs of texts, for embed(), classify() and rerank()."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sized
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from . import _core
from ._error import Error
from ._inputs import Row, is_empty_cell, plain, rows_of
from ._rows import Started, finish_in_order
from ._waiting import Bar, logger, pass_on_log

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

TEXTS_AT_ONCE = 128  # a call into the engine for each would cost a tenth of a small model's time


def split_text_row(row: Any) -> tuple[Row, Row]:
    """A row's text and pair, and its other fields."""
    if isinstance(row, list | tuple) and len(row) == 2:
        row = dict(zip(["text", "pair"], row, strict=True))
    fields = dict(row) if isinstance(row, Mapping) else {"text": row}
    texts = {"text": fields.pop("text", None)}
    if not is_empty_cell(pair := fields.pop("pair", None)):
        texts["pair"] = pair
    if not all(isinstance(text, str) for text in texts.values()):
        raise Error(f"expected a text, a pair of texts, or a dict with `text`, but found {row!r:.60}")
    return {name: plain(text) for name, text in texts.items()}, fields


def embed_rows(
    session: _core.Session, reader: _core.TextReader, source: Any, progress: bool | None
) -> NDArray[np.float32]:
    import numpy as np

    numbered = enumerate(rows_of(source))

    def texts_of(index: int, row: Any) -> Row:
        try:
            return split_text_row(row)[0]
        except Error as error:
            raise Error(f"rows[{index}]: {error}") from None

    def chunks() -> Iterator[Started]:
        while chunk := list(islice(numbered, TEXTS_AT_ONCE)):
            rows = json.dumps([texts_of(*row) for row in chunk])
            yield Started(session.read_texts(reader, rows, chunk[0][0]), {})

    parts = [np.empty((0, reader.dimensions()), np.float32)]
    done = truncated = 0
    total = len(source) if isinstance(source, Sized) else None
    with closing(Bar(progress)) as bar, closing(finish_in_order(session, chunks())) as finished:
        for ticket, _ in finished:
            assert not isinstance(ticket, Error)
            parts.append(ticket.vectors().array().reshape(-1, reader.dimensions()))
            truncated += ticket.result().count("truncated_tokens")
            done += len(parts[-1])
            bar.show("rows", done, total, unit="row")
    pass_on_log()
    if truncated:
        logger.warning("%d of %d texts were too long, and were truncated", truncated, done)
    return np.concatenate(parts)
