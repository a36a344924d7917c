"""Hooks: functions of the user's that read, and may change, the activations at a site."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

from . import _core
from ._error import Error
from ._waiting import SPELL, pass_on_log

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[np.float32]

# ("z", 9), or text as for --sites: "z.9", "z.0-3", or "z" for every layer.
Site = str | tuple[str, int]
Hook = Callable[["Array", "NDArray[np.int64]"], Any]
Hooks = Mapping[Site, Hook]


def site_text(site: Any, keyword: str) -> str:
    if isinstance(site, str):
        return site
    if isinstance(site, tuple) and len(site) == 2 and isinstance(site[1], Integral):
        return f"{site[0]}.{int(site[1])}"
    raise Error(f'`{keyword}`: expected a site such as "resid" or ("z", 9), but found {site!r:.60}', keyword)


class Driver:
    """Steps the jobs of one call, and runs their hooks on the calling thread."""

    def __init__(self, session: _core.Session, hooks: Hooks | None, keep: Iterable[Site] = ()) -> None:
        hooks = {} if hooks is None else hooks
        if not isinstance(hooks, Mapping) or not all(map(callable, hooks.values())):
            raise Error('`hooks`: expected a dict of functions, such as {("z", 9): edit}', "hooks")
        sites = [site_text(site, "hooks") for site in hooks]
        if kept := [site_text(site, "keep") for site in keep]:
            sites.append(",".join(kept))  # last, so that what is kept is what the hooks left
        self.hooks = list(hooks.values())
        self.relay = _core.Relay(session, sites)
        self.kept: dict[tuple[str, int], dict[int, Array]] = {}  # pieces, by their first position

    def step(self) -> None:
        """Whatever a hook raises, Ctrl-C included, ends the call and reaches its caller."""
        try:
            while (visit := self.relay.advance(SPELL)) or self.relay.is_stepping():
                if visit:
                    self.serve(visit)
        except BaseException:
            self.relay.close()
            raise

    def serve(self, visit: _core.Visit) -> None:
        import numpy as np

        positions = np.array(visit.positions, np.int64)
        values = visit.values.array().reshape(len(positions), -1)
        if visit.list_index == len(self.hooks):
            self.kept.setdefault((visit.site, visit.layer), {})[positions[0]] = values
        elif (result := self.hooks[visit.list_index](values, positions)) is not None:
            if np.shape(result) != values.shape:
                raise Error(
                    f"the hook at {visit.site}.{visit.layer} returned shape {np.shape(result)}. "
                    f"It must return None, or new values of shape {values.shape}.",
                    "hooks",
                )
            values[...] = result

    def activations(self) -> dict[str, list[Any]]:
        import numpy as np

        found: dict[str, list[Any]] = {}
        for (site, layer), pieces in self.kept.items():
            layers = found.setdefault(site, [])
            layers += [None] * (layer + 1 - len(layers))
            layers[layer] = np.concatenate(list(pieces.values())) if len(pieces) > 1 else pieces.popitem()[1]
        return found


class HookedTicket:
    """A ticket whose request runs only while it is waited for."""

    def __init__(self, driver: Driver, ticket: _core.Ticket) -> None:
        self.driver, self.ticket = driver, ticket

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ticket, name)

    def wait(self, _seconds: float, /) -> bool:
        if not self.ticket.is_ready():
            self.driver.step()
        return self.ticket.is_ready()


def generating(
    session: _core.Session, hooks: Hooks | None
) -> Callable[[str, int | None, bool], _core.Ticket]:
    """Session.generate, for requests that share these hooks."""
    if hooks is None:
        return lambda request, row, streams: session.generate(request, row, streams, None)
    driver = Driver(session, hooks)
    return lambda request, row, streams: cast(
        _core.Ticket, HookedTicket(driver, session.generate(request, row, streams, driver.relay))
    )


class Run:
    """One pass of the model over a text."""

    __module__ = "attn_run"

    tokens: list[str]
    token_ids: list[int]
    source_tokens: list[str]
    """Of an encoder-decoder's prompt. `tokens` are then its decoder's."""
    logits: Array
    """[position, vocabulary], or [position, label]. A model that only embeds has no columns."""
    activations: dict[str, list[Array]]
    """By site and layer: [position, column]. A layer that was not kept is None."""

    def __init__(self, driver: Driver, request: str, output_ids: list[int], only_last: bool) -> None:
        driver.relay.read(request, output_ids, only_last)
        while not driver.relay.has_read():
            driver.step()
        pass_on_log()
        header = json.loads(driver.relay.header())
        self.tokens, self.token_ids = header["tokens"], header["token_ids"]
        self.source_tokens = header["source_tokens"]
        self.logits = driver.relay.logits().array().reshape(header["shape"])
        self.activations = driver.activations()

    def __repr__(self) -> str:
        return f"<attn_run.Run of {len(self.tokens)} tokens, with {', '.join(['logits', *self.activations])}>"
