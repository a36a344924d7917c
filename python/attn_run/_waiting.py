"""Waiting for the engine's threads: in short spells, so that Python can run its signal handlers."""

import logging
import sys
from typing import Any

from . import _core

SPELL = 0.05  # seconds

logger = logging.getLogger("attn_run")


def pass_on_log() -> None:
    for level, text in _core.take_log():
        logger.log(level, "%s", text)


class Bar:
    """A progress bar. Unless it was asked for, it appears only where a person watches, and after a second."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.shows = watched if wanted is None else wanted
        self.delay = 0 if wanted else 1
        self.task: str | None = None
        self.bar: Any = None

    def show(self, task: str, done: int, total: int | None, **style: Any) -> None:
        if not self.shows:
            return
        if task != self.task:
            from tqdm import tqdm

            self.close()
            self.task, self.bar = task, tqdm(desc=task, total=total, delay=self.delay, miniters=0, **style)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def finish_chore(chore: _core.Chore, progress: bool | None = False) -> Any:
    bar = Bar(progress)
    try:
        while not chore.wait(SPELL):
            pass_on_log()
            task, done, total = chore.progress()
            if total:
                bar.show(task, done, total, leave=False, bar_format="{l_bar}{bar}| {remaining} left")
        return chore.take()
    finally:
        chore.cancel()
        bar.close()
        pass_on_log()


def wait_for(ticket: _core.Ticket) -> None:
    """A traceback keeps the ticket alive, as in a notebook, so Ctrl-C must cancel it here."""
    try:
        while not ticket.wait(SPELL):
            pass
        pass_on_log()
    except BaseException:
        ticket.cancel()
        raise
