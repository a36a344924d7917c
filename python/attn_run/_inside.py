"""The methods of Model that look inside it."""

import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, Unpack

from . import _core
from ._error import Error
from ._hooks import Driver, Hooks, Run, Site
from ._inputs import (
    Prompt,
    Row,
    as_one,
    checked,
    is_empty_cell,
    one_request,
    read_row,
    request_json,
    rows_of,
    split_request,
    to_json,
)
from ._options import PromptOptions
from ._waiting import finish_chore

PROMPT_KEYWORDS = list(PromptOptions.__annotations__)


def question(row: Any, settings: Row, tokens: Row) -> Row:
    """A row of lens(). As on the command line, a pair's clean prompt is the one that is run."""
    request, others = split_request(read_row(row))
    if "clean" in others:
        request.setdefault("prompt", others["clean"])
    own = {name: others[name] for name in ("answer", "wrong") if not is_empty_cell(others.get(name))}
    request = settings | request
    return {"request": request_json({"raw": "prompt" in request} | request), **tokens, **own}


class Inside(ABC):
    _progress: bool | None

    @property
    @abstractmethod
    def _session(self) -> _core.Session: ...

    def run(
        self,
        prompt: Prompt | None = None,
        *,
        keep: Site | Iterable[Site] = (),
        hooks: Hooks | None = None,
        output_ids: Iterable[int] | None = None,
        logits: Literal["all", "last"] = "all",
        **options: Unpack[PromptOptions],
    ) -> Run:
        """Reads a prompt and any `output_ids`, and gives the logits and the activations named in `keep`.

        A hook gets its site's values, [rows, columns], and the rows' positions. It may change the values in
        place, or return new ones.
        """
        if logits not in ("all", "last"):
            raise Error(f"`logits`: expected 'all' or 'last', but found {logits!r:.60}", "logits")
        request = request_json(one_request(prompt, checked(options, PROMPT_KEYWORDS)))
        is_one_site = isinstance(keep, str) or (isinstance(keep, tuple) and any(type(x) is int for x in keep))
        sites: Any = [keep] if is_one_site else keep
        output = [] if output_ids is None else list(map(operator.index, output_ids))
        return Run(Driver(self._session, hooks, sites), request, output, logits == "last")

    def lens(
        self,
        prompt: Prompt | Iterable[Any] | None = None,
        *,
        answer: str | None = None,
        wrong: str | None = None,
        top: int = 5,
        **options: Unpack[PromptOptions],
    ) -> dict[str, Any]:
        """What each layer would predict and, given an answer, which heads and FFNs wrote it.

        The result is that of `attn-run lens --json`. Text is raw unless raw=False. Given rows, each with a
        prompt, an answer and perhaps a wrong one, it is their mean.
        """
        if not isinstance(top, int) or not 1 <= top <= 1000:
            raise Error(f"`top`: expected a whole number from 1 to 1,000, but found {top!r:.60}", "top")
        settings = checked(options, PROMPT_KEYWORDS)
        tokens = {name: text for name, text in [("answer", answer), ("wrong", wrong)] if text is not None}
        rows = [{}] if prompt is None else [prompt] if as_one(prompt) is not None else rows_of(prompt)
        if not (questions := [question(row, settings, tokens) for row in rows]):
            raise Error("there are no rows")
        chore = _core.look_through_lens(self._session, to_json({"rows": questions}), top)
        return dict(json.loads(finish_chore(chore, self._progress)))
