#!/usr/bin/env python3
"""Runs `attn-run batch` or `attn-run score` on a Ray cluster, and writes the file that one process would.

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
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import ray
from ray.exceptions import RayError

SOME_LINES_FAILED = 3
TRIES_WITHOUT_PROGRESS = 3


class Worker:
    """Keeps one attn-run open as a pipe: a line of work in, a result line out."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder if folder.is_dir() else None
        )
        # Results come while work is still going in, so one thread alone could block on a full pipe.
        self.writer = ThreadPoolExecutor(1)

    def __call__(self, chunk: dict[str, Any]) -> dict[str, bytes]:
        assert self.process.stdout
        work = bytes(chunk["work"])
        self.writer.submit(self.send, work)
        lines = [self.process.stdout.readline() for _ in range(work.count(b"\n"))]
        if not lines[-1].endswith(b"\n"):
            raise RuntimeError(f"attn-run ended with status {self.process.wait()}")
        return {"results": b"".join(lines)}

    def send(self, work: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(work)
        self.process.stdin.flush()


def answer(chunks: Sequence[bytes], command: list[str], threads: int) -> Iterator[bytes]:
    """Each chunk's results, in order, from as many workers as the nodes that are alive can hold."""
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = min(threads, max(cores))
    if threads == 0:
        sys.exit("ray_batch.py: the cluster has no node with a CPU. Start one, and run this again.")
    results = ray.data.from_items([{"work": chunk} for chunk in chunks], override_num_blocks=len(chunks)).map(
        Worker,
        fn_constructor_args=([*command, "--input-format", "split", "-q", "-t", str(threads)], Path.cwd()),
        compute=ray.data.ActorPoolStrategy(size=min(len(chunks), sum(count // threads for count in cores))),
        num_cpus=threads,
        # The workers fill the cluster, so one that is lost would wait for ever for a place to restart.
        max_restarts=0,
        max_task_retries=0,
    )
    return (row["results"] for row in results.iter_rows())


def write_all(chunks: deque[bytes], command: list[str], threads: int, output: IO[bytes]) -> int:
    """Goes on with the nodes that are left when one is lost. Returns how many lines failed."""
    failed = tries = 0
    while chunks:
        try:
            for results in answer(list(chunks), command, threads):
                output.write(results)
                output.flush()
                chunks.popleft()
                failed += sum(bool(json.loads(line).get("error")) for line in results.splitlines())
                tries = 0
        except RayError as error:
            tries += 1
            if tries == TRIES_WITHOUT_PROGRESS:
                sys.exit(f"ray_batch.py: the workers keep failing. The lines so far are safe.\n{error}")
            print(f"ray_batch.py: a worker was lost, with {len(chunks)} chunks to go", file=sys.stderr)
    return failed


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
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True

    # attn-run itself reads the input, checks what the output file already holds, and mends its failed lines.
    # That may put a new file in its place, so the output is opened only afterwards.
    files = ["--input", arguments.input, "--output", str(arguments.output)]
    split = subprocess.run([*arguments.command, *files, "--split"], stdout=subprocess.PIPE)
    if split.returncode not in (0, SOME_LINES_FAILED):
        return split.returncode
    work = split.stdout.splitlines(keepends=True)
    chunks = deque(b"".join(work[at : at + arguments.chunk]) for at in range(0, len(work), arguments.chunk))

    try:
        with arguments.output.open("ab") as output:
            fcntl.flock(output, fcntl.LOCK_EX | fcntl.LOCK_NB)
            failed = write_all(chunks, arguments.command, arguments.threads, output)
    except OSError as error:
        sys.exit(f"ray_batch.py: cannot write {arguments.output}: {error.strerror}")
    print(f"ray_batch.py: {len(work):,} done, {failed:,} failed", file=sys.stderr)
    return SOME_LINES_FAILED if failed else split.returncode


if __name__ == "__main__":
    sys.exit(main())
