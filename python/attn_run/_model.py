import difflib
import json
import os
from collections.abc import Generator, Iterable, Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from . import _core
from ._attention import Attention
from ._cite import citing
from ._error import Error
from ._hooks import Hooks, generating
from ._inputs import (
    REQUEST_KEYWORDS,
    SETTINGS,
    Prompt,
    Row,
    as_one,
    checked,
    one_request,
    read_row,
    request_json,
    rows_of,
    split_request,
    split_score_row,
    to_json,
)
from ._inside import Inside
from ._options import (
    AttentionOptions,
    EmbedOptions,
    ModelOptions,
    RequestOptions,
    ScoreOptions,
    Source,
    TextOptions,
)
from ._rows import OnError, Started, Workload, answer_rows, gather
from ._texts import embed_rows, split_text_row
from ._waiting import finish_chore, logger, wait_for

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def locate(source: Source) -> str:
    """A path object is never taken for a Hub id."""
    if not isinstance(source, str | os.PathLike):
        raise Error(f"expected a model's path or Hub id, but found {source!r:.60}")
    if isinstance(source, str) and not source.startswith("~"):
        return source
    return str(Path(source).expanduser().absolute())


def finish_row(row: Started) -> Any:
    if not isinstance(row.ticket, Error):
        wait_for(row.ticket)
    return row.result()


class Stream:
    """The pieces of one text, as they are written. Closing or dropping it stops the model."""

    __module__ = "attn_run"

    result: dict[str, Any] | None = None
    """After the last piece: what generate() gives."""

    def __init__(self, ticket: _core.Ticket) -> None:
        self._ticket: _core.Ticket | None = ticket

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if (ticket := self._ticket) is not None:
            wait_for(ticket)
            if (piece := ticket.take_piece()) is not None:
                return piece
            self._ticket = None
            self.result = json.loads(ticket.result())[0]
        raise StopIteration

    def close(self) -> None:
        if (ticket := self._ticket) is not None:
            self._ticket = None
            ticket.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Model(Inside):
    """An m.bin, a .gguf, a folder or a Hub id; without one, the bundled toy model.

    Options are the command line's flags in snake_case, and `progress` forces bars on or off. Threads may
    share a model, and their requests then run in one batch.
    """

    __module__ = "attn_run"

    def __init__(
        self, model: Source | None = None, *, progress: bool | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        self._options = checked(options, _core.model_keywords())
        for name in ("adapter", "tokenizer", "draft_model"):
            if self._options.get(name) is not None:
                self._options[name] = locate(self._options[name])
        usual = self._options.get("adapter") or Path(_core.__file__).with_name("tiny.bin")
        self._options["model"] = locate(usual if model is None else model)
        self._progress = progress
        self._opened: _core.Session = finish_chore(_core.Session.open(to_json(self._options)), progress)

    @property
    def _session(self) -> _core.Session:
        if self._opened.was_forked():
            self._opened = finish_chore(self._opened.reopen())
        return self._opened

    def info(self) -> dict[str, Any]:
        """The model's sizes and what runs it, as `attn-run info --json`."""
        return dict(json.loads(self._session.describe()))

    @overload
    def generate(
        self, prompt: Prompt | None = None, *, hooks: Hooks | None = None, **options: Unpack[RequestOptions]
    ) -> Any: ...

    @overload
    def generate(
        self,
        prompt: Iterable[Any],
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        hooks: Hooks | None = None,
        **options: Unpack[RequestOptions],
    ) -> list[Any]: ...

    def generate(
        self,
        prompt: Any = None,
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        hooks: Hooks | None = None,
        **options: Unpack[RequestOptions],
    ) -> Any:
        """A dict, as `attn-run generate --json` prints; with `samples` above 1, a list of them.

        Given rows, it returns the list of what generate_each() yields. `hooks` are as for run().
        """
        if prompt is not None and as_one(prompt) is None:
            return gather(
                self.generate_each(prompt, errors=errors, progress=progress, hooks=hooks, **options)
            )
        return finish_row(self._answering(options, hooks).start({} if prompt is None else prompt))

    def generate_each(
        self,
        rows: Iterable[Any],
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        hooks: Hooks | None = None,
        **options: Unpack[RequestOptions],
    ) -> Generator[Any]:
        """A result for each row, in order. Rows are read only as they are needed.

        A row is text, messages, token ids, or a dict with one of them and any settings of its own. With
        errors="return", a row that fails gives {"error": message} and the rest go on.
        """
        return self._each(rows, self._answering(options, hooks), errors, progress)

    def stream(
        self, prompt: Prompt | None = None, *, hooks: Hooks | None = None, **options: Unpack[RequestOptions]
    ) -> Stream:
        """Pieces of text that add up to generate()'s."""
        request = one_request(prompt, checked(options, REQUEST_KEYWORDS))
        return Stream(generating(self._session, hooks)(request_json(request), None, True))

    @overload
    def score(self, rows: Prompt, **options: Unpack[ScoreOptions]) -> dict[str, Any]: ...

    @overload
    def score(
        self,
        rows: Iterable[Any],
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        **options: Unpack[ScoreOptions],
    ) -> list[dict[str, Any]]: ...

    def score(
        self,
        rows: Any,
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        **options: Unpack[ScoreOptions],
    ) -> Any:
        """How likely a row is, or each of many, as `attn-run score --input` says.

        A row is text, messages, token ids, or a dict such as {"prompt": ..., "continuation": ...}.
        """
        if as_one(rows) is not None:
            return finish_row(self._scoring(options).start(rows))
        return gather(self.score_each(rows, errors=errors, progress=progress, **options))

    def score_each(
        self,
        rows: Iterable[Any],
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        **options: Unpack[ScoreOptions],
    ) -> Generator[dict[str, Any]]:
        """As score(), but rows are read only as they are needed."""
        return self._each(rows, self._scoring(options), errors, progress)

    def cite(
        self,
        prompt: Any,
        context: str | None = None,
        *,
        answer: str | None = None,
        top: int | None = None,
        errors: OnError = "raise",
        progress: bool | None = None,
        **options: Unpack[RequestOptions],
    ) -> Any:
        """Answers a question about the text `context`, with the sentences used, as `attn-run cite --json`.

        For many rows it gives a list. A row is a question, or a dict with "prompt" or "question" and perhaps
        its own "context", "answer" and settings.
        """
        workload = citing(self._session, {"context": context, "answer": answer, "top": top, **options})
        if as_one(prompt) is not None:
            return finish_row(workload.start(prompt))
        return gather(self._each(prompt, workload, errors, progress))

    def embed(
        self, texts: str | Iterable[Any], *, progress: bool | None = None, **options: Unpack[EmbedOptions]
    ) -> "NDArray[np.float32]":
        """A text's vector, or for many an array of [texts, dimensions], as `attn-run embed` gives."""
        session = self._session
        reader = session.text_reader(
            to_json(checked(options, list(EmbedOptions.__annotations__))), embeds=True
        )
        if isinstance(texts, str):
            vector: NDArray[np.float32] = embed_rows(session, reader, [texts], False)[0]
            return vector
        return embed_rows(session, reader, texts, self._progress if progress is None else progress)

    def classify(
        self,
        rows: str | Iterable[Any],
        pair: str | None = None,
        *,
        errors: OnError = "raise",
        progress: bool | None = None,
        **options: Unpack[TextOptions],
    ) -> Any:
        """A dict, as `attn-run classify` prints, or for many rows a list of them.

        A row is a text, a pair of texts, or a dict with "text" and perhaps "pair".
        """
        workload = self._classifying(options)
        if isinstance(rows, str):
            return finish_row(workload.start((rows, pair)))
        if pair is not None:
            raise Error("`pair` goes with one text. For many, give a list of (text, pair).", "pair")
        if isinstance(rows, Mapping):
            return finish_row(workload.start(rows))
        return gather(self._each(rows, workload, errors, progress))

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        top_n: int | None = None,
        *,
        progress: bool | None = None,
        **options: Unpack[TextOptions],
    ) -> list[dict[str, Any]]:
        """{"index", "text", "score", "logits"} for each document, or for `top_n` of them, the best first."""
        if top_n is not None and not (isinstance(top_n, Integral) and top_n > 0):
            raise Error(f"`top_n`: expected a whole number from 1, but found {top_n!r:.60}", "top_n")
        workload = self._classifying(options)
        if not self._session.reranks():
            raise Error("this model gives several labels, and not one score. Use classify().")
        texts = list(rows_of(documents))
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise Error(f"documents[{index}]: expected a text, but found {text!r:.60}")
        results = gather(self._each([(query, text) for text in texts], workload, "raise", progress))
        ranked = [{"index": index, "text": texts[index]} | result for index, result in enumerate(results)]
        return sorted(ranked, key=lambda result: -result["score"])[:top_n]

    def attention(self, prompt: Prompt | None = None, **options: Unpack[AttentionOptions]) -> Attention:
        """Where the model looks as it reads the prompt and, if `max_tokens` is given, as it answers.

        It also answers if the rows that are asked for are the output's, as those of cross-attention are.
        """
        dump_keywords = _core.attention_keywords()
        settings = checked(options, REQUEST_KEYWORDS + dump_keywords)
        selection = {name: settings.pop(name) for name in dump_keywords if name in settings}
        request = one_request(prompt, settings)
        ticket = self._session.attend(request_json(request), to_json(selection))
        wait_for(ticket)
        return Attention(ticket.look(), json.loads(ticket.result()))

    def _each(self, rows: Any, workload: Workload, errors: OnError, progress: bool | None) -> Generator[Any]:
        return answer_rows(
            self._session, rows, workload, errors, self._progress if progress is None else progress
        )

    def _answering(self, options: Mapping[str, Any], hooks: Hooks | None) -> Workload:
        settings = checked(options, REQUEST_KEYWORDS)
        _core.check_request(to_json(settings))
        generate, seen = generating(self._session, hooks), set[str]()

        def split(row: Any) -> tuple[Row, Row]:
            request, others = split_request(read_row(row))
            for name in others.keys() - seen:
                seen.add(name)
                if name not in SETTINGS and (close := difflib.get_close_matches(str(name), SETTINGS, 1, 0.8)):
                    logger.warning(
                        "%s is not a setting, so it goes under meta. Did you mean %s?", name, *close
                    )
            return request, others

        def submit(request: Row, number: int | None) -> _core.Ticket:
            row = None if "seed" in request else number
            return generate(request_json(settings | request), row, False)

        return Workload(split, submit)

    def _scoring(self, options: Mapping[str, Any]) -> Workload:
        given = checked(options, list(ScoreOptions.__annotations__))
        for name, value in given.items():
            if not isinstance(value, bool):
                raise Error(f"`{name}`: expected True, False or None, but found {value!r:.60}", name)
        session, bos, truncate = self._session, given.get("bos"), given.get("truncate", False)
        allow_special = given.get("allow_special", False)
        return Workload(
            lambda row: split_score_row(read_row(row, "text")),
            lambda row, _: session.score(to_json(row), bos, truncate, allow_special),
        )

    def _classifying(self, options: Mapping[str, Any]) -> Workload:
        session = self._session
        reader = session.text_reader(
            to_json(checked(options, list(TextOptions.__annotations__))), embeds=False
        )
        return Workload(split_text_row, lambda row, _: session.read_texts(reader, json.dumps([row]), None))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the model again."""
        return partial(type(self), progress=self._progress, **self._options), ()

    def __repr__(self) -> str:
        return f"attn_run.Model({', '.join(f'{name}={value!r}' for name, value in self._options.items())})"
