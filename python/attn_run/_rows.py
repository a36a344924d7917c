"""Many rows through one continuous batch: read as there is room, and answered in order."""

import json
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sized
from contextlib import closing
from typing import Any, Literal, NamedTuple

from . import _core
from ._error import Error
from ._inputs import Row, rows_of
from ._waiting import SPELL, Bar, pass_on_log

BATCHES_AHEAD = 16  # how far rows are read past one that is slow

OnError = Literal["raise", "return"]


class Started(NamedTuple):
    ticket: _core.Ticket | Error  # an Error if the row could not start
    others: Row  # its fields that the engine has no use for

    def is_ready(self) -> bool:
        return isinstance(self.ticket, Error) or self.ticket.is_ready()

    def result(self) -> Any:
        """A dict, or a list of them for several samples."""
        if isinstance(self.ticket, Error):
            raise self.ticket
        found = json.loads(self.ticket.result())
        lines = [self.line(members) for members in (found if isinstance(found, list) else [found])]
        return lines if len(lines) > 1 else lines[0]

    def line(self, members: Row) -> Row:
        """As a batch writes it: the row's own id first, and its other fields under meta."""
        head = {"id": self.others["id"]} if "id" in self.others else {}
        meta = {name: value for name, value in self.others.items() if name != "id"}
        return head | members | ({"meta": meta} if meta else {})


class Workload(NamedTuple):
    split: Callable[[Any], tuple[Row, Row]]  # a row into the engine's fields and the others
    submit: Callable[[Row, int | None], _core.Ticket]  # those fields, and the row's number from 1

    def start(self, row: Any, number: int | None = None) -> Started:
        others: Row = {}
        try:
            fields, others = self.split(row)
            return Started(self.submit(fields, number), others)
        except Error as error:
            return Started(error, others)


def finish_in_order(session: _core.Session, rows: Iterator[Started]) -> Generator[Started]:
    waiting: deque[Started] = deque()
    most = BATCHES_AHEAD * session.batch_size()
    has_more = True
    try:
        while has_more or waiting:
            if waiting and waiting[0].is_ready():
                yield waiting.popleft()
            elif not waiting or (has_more and len(waiting) < most and session.wants_jobs()):
                if has_more := (row := next(rows, None)) is not None:
                    waiting.append(row)
            elif not isinstance(first := waiting[0].ticket, Error):
                first.wait(SPELL)
    finally:
        for ticket, _ in waiting:
            if not isinstance(ticket, Error):
                ticket.cancel()


def answer_rows(
    session: _core.Session, source: Any, workload: Workload, errors: OnError, progress: bool | None
) -> Generator[Any]:
    """What is wrong with the arguments is raised at once, not at the first result."""
    if errors not in ("raise", "return"):
        raise Error(f"`errors`: expected 'raise' or 'return', but found {errors!r}", "errors")
    started = (workload.start(row, number) for number, row in enumerate(rows_of(source), 1))
    total = len(source) if isinstance(source, Sized) else None

    def results() -> Generator[Any]:
        with closing(Bar(progress)) as bar, closing(finish_in_order(session, started)) as finished:
            bar.show("rows", 0, total, unit="row")
            for index, row in enumerate(finished):
                pass_on_log()
                try:
                    result = row.result()
                except Error as error:
                    if errors == "raise":
                        raise Error(f"rows[{index}]: {error}", error.field) from None
                    result = row.line({"error": str(error)})
                bar.show("rows", index + 1, total)
                yield result

    return results()


def gather(results: Generator[Any]) -> list[Any]:
    gathered: list[Any] = []
    try:
        with closing(results):
            gathered.extend(results)
    except Error as error:
        error.results = gathered
        raise
    return gathered
