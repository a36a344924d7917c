"""Rows of questions about documents, for Model.cite."""

import os
from collections.abc import Mapping
from typing import Any

from . import _core
from ._error import Error
from ._inputs import (
    REQUEST_KEYWORDS,
    Row,
    checked,
    is_empty_cell,
    read_row,
    request_json,
    split_request,
    to_json,
)
from ._rows import Workload

CITE_KEYWORDS = ["context", "answer", "top"]


def split_cite_row(value: Any) -> tuple[Row, Row]:
    """A row's question, document, answer and settings, and its other fields."""
    row = read_row(value)
    if "prompt" not in row and "question" in row:
        row["prompt"] = row.pop("question")
    own = {name: row.pop(name) for name in ("context", "answer") if name in row}
    request, others = split_request(row)
    return request | {name: text for name, text in own.items() if not is_empty_cell(text)}, others


def citing(session: _core.Session, options: Mapping[str, Any]) -> Workload:
    settings = checked(options, REQUEST_KEYWORDS + CITE_KEYWORDS)

    def submit(fields: Row, number: int | None) -> _core.Ticket:
        request = settings | fields
        own = {name: request.pop(name) for name in CITE_KEYWORDS if name in request}
        if isinstance(own.get("context"), os.PathLike):
            raise Error("`context` is the document's text. For a file, give path.read_text().", "context")
        return session.cite(request_json(request), to_json(own), None if "seed" in fields else number)

    return Workload(split_cite_row, submit)
