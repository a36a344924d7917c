"""Starts a server on loopback, and streams from it with a client that is light enough to share its cores."""

import asyncio
import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.process import Failure

LOOPBACK = "127.0.0.1"
PATIENCE = 600  # seconds, for a server to start or for one answer

Body = dict[str, Any]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Server:
    port: int
    process_id: int

    def health(self) -> Body | None:
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE)) as link:
            try:
                link.request("GET", "/health")
                response = link.getresponse()
            except ConnectionError:
                return None
            return dict(json.load(response)) if response.status == 200 else None

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process_id}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process_id}/fd").iterdir()))


def wait_until(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting until {what}")
        time.sleep(0.05)


@contextlib.contextmanager
def started(command: Sequence[object]) -> Iterator[Server]:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", LOOPBACK, "--port", str(port)]
    environment = {**os.environ, "ATTN_RUN_API_KEY": ""}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdout=log, stderr=log, env=environment) as child,
    ):
        server = Server(port, child.pid)
        try:
            wait_until(lambda: child.poll() is not None or server.health() is not None, f"{words[0]} starts")
            if child.poll() is not None:
                log.seek(0)
                raise Failure(f"{words[0]} ended:\n{log.read()[-1000:].decode(errors='replace')}")
            yield server
        finally:
            child.kill()


@dataclass(frozen=True)
class Streamed:
    first_token_seconds: float
    reply: bytes

    def chunks(self) -> list[Body]:
        if b"data: [DONE]" not in self.reply:
            raise Failure(f"a stream did not finish: {self.reply[-300:]!r}")
        return [json.loads(line[6:]) for line in self.reply.splitlines() if line.startswith(b"data: {")]

    def text(self) -> str:
        return "".join(choice["text"] for chunk in self.chunks() for choice in chunk["choices"])

    def tokens(self) -> int:
        return int(self.chunks()[-1]["usage"]["completion_tokens"])


def request_bytes(body: Body) -> bytes:
    text = json.dumps({**body, "stream": True, "stream_options": {"include_usage": True}}).encode()
    head = f"POST /v1/completions HTTP/1.1\r\nHost: {LOOPBACK}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(text)}\r\nConnection: close\r\n\r\n".encode() + text


async def stream(server: Server, request: bytes, most_events: int | None = None) -> Streamed:
    """Hangs up after `most_events`."""
    start = time.perf_counter()
    reader, writer = await asyncio.open_connection(LOOPBACK, server.port)
    writer.write(request)
    reply, first = b"", 0.0
    async with asyncio.timeout(PATIENCE):
        while (most_events is None or reply.count(b"data: ") < most_events) and b"[DONE]" not in reply[-32:]:
            if not (part := await reader.read(1 << 16)):
                break
            reply += part
            if not first and b"data: " in reply:
                first = time.perf_counter() - start
    writer.close()
    return Streamed(first, reply)


def with_clients(
    clients: int, items: Iterable[Item], send: Callable[[Item], Awaitable[Streamed]]
) -> list[Streamed]:
    """Each client takes the next item as soon as it is free."""
    waiting = enumerate(items)
    done: dict[int, Streamed] = {}

    async def client() -> None:
        for index, item in waiting:
            done[index] = await send(item)

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return [done[index] for index in range(len(done))]
