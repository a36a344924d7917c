"""What Python programs hold, from a string to a data frame, as the JSON that the engine reads."""

import datetime
import json
import math
import os
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from . import _core
from ._error import Error

Row = dict[str, Any]
# Text, token ids, or a dict with a prompt and its settings.
Prompt = str | Sequence[int] | Mapping[str, Any]

SURROGATE = re.compile(r"[\ud800-\udfff]")
SETTINGS = _core.request_keywords()
BESIDE_MESSAGES = ["tools", "documents", "continue_final_message"]
REQUEST_KEYWORDS = [*_core.prompt_fields, *BESIDE_MESSAGES, *SETTINGS]


def plain(value: Any) -> Any:
    """With only JSON's types."""
    if isinstance(value, str) and not value.isascii() and (half := SURROGATE.search(value)):
        raise Error(f"character {half.start()} is a lone surrogate. Was it read with the wrong encoding?")
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, datetime.date):
        return value.isoformat()[:10]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return [plain(item) for item in value]
    raise Error(f"expected text, a number, a list or a dict, but found {type(value).__name__}")


def to_json(keywords: Mapping[str, Any]) -> str:
    members = {}
    for name, value in keywords.items():
        try:
            members[name] = plain(value)
        except Error as error:
            raise Error(f"`{name}`: {error}", name) from None
    return json.dumps(members)


def checked(keywords: Mapping[str, Any], known: list[str]) -> Row:
    """Those that are set. An Error if one is not known."""
    for name in keywords:
        _core.check_keyword(name, known)
    given = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(seed := given.get("seed"), str) and seed == "random":
        given["seed"] = random.SystemRandom().getrandbits(53)
    return given


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and "role" in value and value.keys().isdisjoint(_core.prompt_fields)


def as_one(value: Any, text_field: str = "prompt") -> Row | None:
    """The row that `value` is, or None if it is not a single one."""
    if isinstance(value, str):
        return {text_field: value}
    if isinstance(value, Mapping):
        return {"messages": [value]} if is_message(value) else dict(value)
    if getattr(value, "ndim", None) == 1 and not hasattr(value, "index"):  # an array or tensor, not a column
        value = value.tolist()
    if isinstance(value, list | tuple) and value:
        if is_message(value[0]):
            return {"messages": value}
        if isinstance(value[0], Integral):
            return {"prompt_ids": value}
    return None


def rows_of(source: Any) -> Iterator[Any]:
    """Iterating over a data frame would give its columns."""
    if hasattr(source, "itertuples"):  # pandas
        return (dict(zip(source.columns, cells, strict=True)) for cells in source.itertuples(False, None))
    if hasattr(source, "iter_rows"):  # Polars
        return (row for row in source.iter_rows(named=True))
    if hasattr(source, "to_batches"):  # Arrow
        return (row for batch in source.to_batches(1024) for row in batch.to_pylist())
    if isinstance(source, str | bytes | bytearray | Mapping) or not isinstance(source, Iterable):
        raise Error(f"expected rows, such as a list of texts or dicts, but found {type(source).__name__}")
    return iter(source)


def is_empty_cell(value: Any) -> bool:
    return (
        value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"
    )


def read_row(value: Any, text_field: str = "prompt") -> Row:
    if (row := as_one(value, text_field)) is None:
        raise Error(f"expected text or a dict, but found {value!r:.60}")
    return row


def one_request(prompt: Any, settings: Row) -> Row:
    """Nothing of it is returned, so a field that is no setting is a mistake."""
    row = checked(read_row(prompt), REQUEST_KEYWORDS) if prompt is not None else {}
    return settings | row


def split_request(row: Row) -> tuple[Row, Row]:
    """A row's prompt and settings, and its other fields."""
    request, others = {}, {}
    for name, value in row.items():
        if name in SETTINGS:
            # A column called date or draft is more likely the user's own.
            is_ours = SETTINGS[name] or (isinstance(value, bool) and name != "draft")
        else:
            is_ours = name in _core.prompt_fields or (name in BESIDE_MESSAGES and "messages" in row)
        if not is_ours:
            others[name] = value
        elif not is_empty_cell(value):
            request[name] = value
    return request, others


def split_score_row(row: Row) -> tuple[Row, Row]:
    """What is scored, and the row's other fields."""
    filled = {name for name, value in row.items() if not is_empty_cell(value)}
    forms = [form for form in _core.score_forms if form[-1] in filled]
    whole = [form for form in forms if form[-1] == forms[0][-1] and form[0] in filled]
    form = next(iter(whole + forms), [])
    form = form + BESIDE_MESSAGES if "messages" in form else form
    scored = {name: row[name] for name in form if name in filled}
    return scored, {name: value for name, value in row.items() if name not in form}


def request_json(request: Row) -> str:
    prompts = [name for name in _core.prompt_fields if name in request]
    if len(prompts) != 1:
        raise Error(
            f"expected one of prompt, prompt_ids and messages, but found {' and '.join(prompts) or 'none'}"
        )
    for name in BESIDE_MESSAGES:
        if name in request and "messages" not in request:
            raise Error(f"`{name}` goes with messages, but the request has {prompts[0]}", name)
    return to_json(request)
