"""One call through the server or Python, timed without starting either or opening the model."""

import dataclasses
import http.client
import re
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.process import Failure, Finished, run
from benchmarks.serving_client import LOOPBACK, started

PYTHON = """
import pathlib, sys, time
import attn_run, numpy
model = attn_run.Model(sys.argv[1], threads=int(sys.argv[2]))
texts = pathlib.Path("texts20000.csv").read_text().splitlines()[1:]
start = time.perf_counter()
{statement}
print(time.perf_counter() - start)
"""


def call_python(python: object, model: object, threads: int, statement: str, folder: Path) -> Finished:
    finished = run([python, "-c", PYTHON.format(statement=statement), model, threads], folder=folder)
    return dataclasses.replace(finished, seconds=float(finished.stdout))


def post(serve: Sequence[object], path: str, body: Path) -> Finished:
    with started(serve) as server:
        connection = http.client.HTTPConnection(LOOPBACK, server.port)
        start = time.perf_counter()
        connection.request("POST", path, body.read_bytes(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        reply = response.read()
        seconds = time.perf_counter() - start
        connection.close()
        if response.status != http.client.OK:
            raise Failure(f"{path} answered {response.status}: {reply[:300].decode(errors='replace')}")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process_id}/status").read_text())
    return Finished(seconds, 1024 * int(peak[0]), "", "")
