#!/usr/bin/env python3
"""Runs attn-run's batch, score, embed or classify on a Ray cluster, and writes what one process would.

    ray_batch.py --input tickets.csv --output labels.jsonl -- attn-run batch -m m.bin --prompt ...

Every node needs attn-run, and the files that the command names, at the same paths. Run it again to resume.
"""

import argparse
import fcntl
import json
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import ray
from ray.exceptions import RayError

SOME_LINES_FAILED = 3
TRIES_WITHOUT_PROGRESS = 3
CHUNKS_AHEAD = 4  # for each worker: how far the others get past one that is slow


class Worker:
    """Keeps one attn-run open as a pipe: a line of work in, a result line out."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder if folder.is_dir() else None
        )
        # Results come while work is still going in, so one thread alone could block on a full pipe.
        self.writer = ThreadPoolExecutor(1)

    def answer(self, work: bytes) -> bytes:
        assert self.process.stdout
        self.writer.submit(self.send, work)
        lines = [self.process.stdout.readline() for _ in range(work.count(b"\n"))]
        if lines and not lines[-1].endswith(b"\n"):
            raise RuntimeError(f"attn-run ended with status {self.process.wait()}")
        return b"".join(lines)

    def send(self, work: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(work)
        self.process.stdin.flush()


@dataclass
class Chunk:
    work: bytes
    results: bytes | None = None
    is_taken: bool = False


class Backlog:
    """The chunks that are read and not yet written. The rest of the work waits in its pipe."""

    def __init__(self, lines: IO[bytes], size: int) -> None:
        # A torn last line means that its writer was killed, which its exit status tells.
        self.lines = (line for line in lines if line.endswith(b"\n"))
        self.size = size
        self.chunks: deque[Chunk] = deque()

    def fill(self, count: int) -> int:
        while len(self.chunks) < count and (work := b"".join(islice(self.lines, self.size))):
            self.chunks.append(Chunk(work))
        return len(self.chunks)


def answer(backlog: Backlog, command: list[str], threads: int) -> Iterator[bytes]:
    """Each chunk's results, in order, from as many workers as the nodes that are alive can hold."""
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = min(threads, max(cores))
    if threads == 0:
        sys.exit("ray_batch.py: the cluster has no node with a CPU. Start one, and run this again.")
    start: Any = ray.remote(Worker).options(num_cpus=threads).remote
    places = sum(count // threads for count in cores)
    workers = [
        start([*command, "--input-format", "split", "-q", "-t", str(threads)], Path.cwd())
        for _ in range(min(places, backlog.fill(places)))
    ]
    # A worker gets work once it has answered an empty chunk, so none waits for one that finds no place.
    busy = {worker.answer.remote(b""): (worker, Chunk(b"")) for worker in workers}
    idle: list[Any] = []
    try:
        while backlog.fill(CHUNKS_AHEAD * len(workers)):
            for chunk in islice((chunk for chunk in backlog.chunks if not chunk.is_taken), len(idle)):
                chunk.is_taken = True
                worker = idle.pop()
                busy[worker.answer.remote(chunk.work)] = (worker, chunk)
            [done], _ = ray.wait(list(busy))
            worker, chunk = busy.pop(done)
            chunk.results = ray.get(done)
            idle.append(worker)
            while backlog.chunks and (results := backlog.chunks[0].results) is not None:
                backlog.chunks.popleft()
                yield results
    finally:
        for chunk in backlog.chunks:
            chunk.is_taken = chunk.results is not None
        for worker in workers:
            ray.kill(worker)


def write_all(backlog: Backlog, command: list[str], threads: int, output: IO[bytes]) -> tuple[int, int]:
    """Goes on with the nodes that are left when one is lost. Returns how many lines were done, and failed."""
    done = failed = tries = 0
    while backlog.fill(1):
        try:
            for results in answer(backlog, command, threads):
                output.write(results)
                output.flush()
                done += results.count(b"\n")
                suspects = (line for line in results.splitlines() if b'"error":' in line)
                failed += sum(bool(json.loads(line).get("error")) for line in suspects)
                tries = 0
        except RayError as error:
            tries += 1
            if tries == TRIES_WITHOUT_PROGRESS:
                sys.exit(f"ray_batch.py: the workers keep failing. The lines so far are safe.\n{error}")
            print(f"ray_batch.py: a worker was lost, after {done:,} lines", file=sys.stderr)
    return done, failed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--input", required=True, help="the requests; only this machine reads them")
    parser.add_argument("--output", required=True, type=Path, help="the results; resumed if it exists")
    parser.add_argument("--address", default="auto", help="of the cluster (the one that is running here)")
    parser.add_argument("--threads", type=int, default=4, help="for each worker (4)")
    parser.add_argument("--chunk", type=int, default=512, help="results that a worker takes at once (512)")
    parser.add_argument("command", nargs="+", help="after --: the command, without --input and --output")
    arguments = parser.parse_args()
    if arguments.threads < 1 or arguments.chunk < 1:
        parser.error("--threads and --chunk are at least 1")
    # The workers' PATH is that of whatever started Ray.
    if not (program := shutil.which(arguments.command[0])):
        parser.error(f"there is no program {arguments.command[0]}")
    arguments.command[0] = str(Path(program).absolute())
    return arguments


def main() -> int:
    arguments = parse_arguments()
    ray.init(address=arguments.address)
    is_array = arguments.output.suffix.lower() == ".npy"
    lines = Path(f"{arguments.output}.jsonl") if is_array else arguments.output

    # attn-run itself reads the input, checks what the output file already holds, and mends its failed lines.
    # That may put a new file in its place, so the output is opened only once the first work has come.
    command = [*arguments.command, "--input", arguments.input, "--output", str(arguments.output), "--split"]
    done = failed = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as split:
        assert split.stdout
        backlog = Backlog(split.stdout, arguments.chunk)
        try:
            if backlog.fill(1):
                with lines.open("ab") as output:
                    fcntl.flock(output, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    done, failed = write_all(backlog, arguments.command, arguments.threads, output)
        except OSError as error:
            sys.exit(f"ray_batch.py: cannot write {lines}: {error.strerror}")
    status = split.returncode
    if is_array and done and status in (0, SOME_LINES_FAILED):
        # This moves the vectors out of the workers' lines, into the array.
        again = [word for word in command if word != "--overwrite"]
        status = subprocess.run(again, stdout=subprocess.DEVNULL).returncode
    if status not in (0, SOME_LINES_FAILED):
        return status
    print(f"ray_batch.py: {done:,} done, {failed:,} failed", file=sys.stderr)
    return SOME_LINES_FAILED if failed else status


if __name__ == "__main__":
    sys.exit(main())
