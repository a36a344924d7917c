"""Measures `attn-run serve` on loopback.

speed   streaming clients, against `attn-run batch` on the same requests, and against llama-server
memory  many requests, of which most hang up at a random point
"""

import argparse
import json
import os
import random
import shlex
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.arguments import ROOT, count, path, program
from benchmarks.process import Failure, run, say
from benchmarks.serving_client import Body, Server, request_bytes, started, stream, wait_until, with_clients


@dataclass(frozen=True)
class Round:
    seconds: float
    texts: list[str]
    first_token_seconds: list[float] = field(default_factory=list)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("measure", choices=["speed", "memory"])
    add("--model", required=True, help="as attn-run's -m")
    add("--attn-run", type=program, default=ROOT / "build/release/attn-run", metavar="PROGRAM")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), help="(one per CPU)")
    add("--clients", type=count, default=32, help="(32)")
    add("--requests", type=count, help="(96 for speed, 10,000 for memory)")
    add("--prompt", type=count, default=64, help="tokens in a prompt; for memory, the most (64)")
    add("--output", type=count, default=64, help="tokens in an answer; for memory, the most (64)")
    add("--rounds", type=count, default=3, help="(3)")
    add("--llama-server", type=program, metavar="PROGRAM")
    add("--gguf", type=path, metavar="FILE", help="the same model, for llama-server")
    add("--llama-options", type=shlex.split, default=[], metavar="TEXT", help="such as '-fa off'")
    options = parser.parse_args()
    if bool(options.llama_server) != bool(options.gguf):
        parser.error("--llama-server and --gguf go together")
    options.requests = options.requests or (96 if options.measure == "speed" else 10_000)
    return options


def ours(options: argparse.Namespace, command: str) -> list[object]:
    shared = ["-m", options.model, "-t", options.threads, "--batch-size", options.clients]
    return [options.attn_run, command, *shared]


def random_body(rng: random.Random, vocabulary: int, prompt: int, output: int) -> Body:
    """Random ids share no prefix, so no cache helps."""
    ids = [rng.randrange(vocabulary // 8, vocabulary // 2) for _ in range(prompt)]
    return {"prompt": ids, "max_tokens": output, "temperature": 0, "ignore_eos": True}


def time_batch(options: argparse.Namespace, bodies: Sequence[Body]) -> Round:
    with tempfile.TemporaryDirectory() as folder:
        requests, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        lines = (
            {"custom_id": str(i), "url": "/v1/completions", "body": body} for i, body in enumerate(bodies)
        )
        requests.write_text("".join(json.dumps(line) + "\n" for line in lines))
        finished = run([*ours(options, "batch"), "--input", requests, "--output", results])
        answers = [json.loads(line)["response"]["body"] for line in results.read_bytes().splitlines()]
    return Round(finished.seconds, [answer["choices"][0]["text"] for answer in answers])


def time_server(options: argparse.Namespace, command: Sequence[object], bodies: Sequence[Body]) -> Round:
    requests = [request_bytes(body) for body in bodies]
    with started(command) as server:
        start = time.perf_counter()
        answers = with_clients(options.clients, requests, lambda request: stream(server, request))
        seconds = time.perf_counter() - start
    if any(answer.tokens() != options.output for answer in answers):
        raise Failure(f"{command[0]} did not write {options.output} tokens for each request")
    return Round(seconds, [one.text() for one in answers], [one.first_token_seconds for one in answers])


def llama_command(options: argparse.Namespace) -> list[object]:
    context = options.clients * (options.prompt + options.output + 16)
    sizes = ["-t", options.threads, "-np", options.clients, "-c", context]
    return [options.llama_server, "-m", options.gguf, *sizes, "--cache-ram", 0, *options.llama_options]


def measure_speed(options: argparse.Namespace, vocabulary: int) -> None:
    rng = random.Random(0)
    bodies = [random_body(rng, vocabulary, options.prompt, options.output) for _ in range(options.requests)]
    rounds: dict[str, list[Round]] = defaultdict(list)
    for number in range(options.rounds):
        say(f"round {number + 1} of {options.rounds}")
        rounds["serve"].append(time_server(options, ours(options, "serve"), bodies))
        rounds["batch"].append(time_batch(options, bodies))
        if rounds["serve"][-1].texts != rounds["batch"][-1].texts:
            raise Failure("serve and batch gave different texts")
        if options.llama_server:
            rounds["llama-server"].append(time_server(options, llama_command(options), bodies))

    tokens = options.requests * options.output
    rates = {name: tokens / statistics.median(one.seconds for one in runs) for name, runs in rounds.items()}
    print(
        "| | output tokens/s | serve against it | first token: median, 95th percentile |\n|---|---|---|---|"
    )
    for name, runs in rounds.items():
        waits = sorted(1000 * seconds for one in runs for seconds in one.first_token_seconds)
        wait = f"{statistics.median(waits):,.0f} ms, {waits[len(waits) * 95 // 100]:,.0f} ms" if waits else ""
        print(f"| {name} | {rates[name]:,.0f} | {rates['serve'] / rates[name]:.2f}x | {wait} |")


def send_with_hang_ups(options: argparse.Namespace, server: Server, bodies: Sequence[Body]) -> None:
    rng = random.Random(str(bodies[0]))

    def cut_short(body: Body) -> tuple[bytes, int | None]:
        """While sending, before the answer, within it, or never."""
        whole = request_bytes(body)
        some_bytes, some_events = rng.randrange(len(whole)), rng.randint(1, body["max_tokens"])
        return rng.choice([(whole[:some_bytes], 0), (whole, 0), (whole, some_events), (whole, None)])

    requests = [cut_short(body) for body in bodies]
    answers = with_clients(options.clients, requests, lambda request: stream(server, *request))
    for (_, most_events), body, answer in zip(requests, bodies, answers, strict=True):
        if most_events is None and answer.tokens() != body["max_tokens"]:
            raise Failure("an answer that was awaited is not whole")
    wait_until(lambda: (server.health() or {}).get("answers") == 0, "the server is idle")


def measure_memory(options: argparse.Namespace, vocabulary: int) -> None:
    rng = random.Random(0)
    share = -(-options.requests // 10)
    print("| requests | resident MB | open files |\n|---|---|---|")
    with started(ours(options, "serve")) as server:
        for sent in range(0, options.requests, share):
            bodies = [
                random_body(rng, vocabulary, rng.randint(1, options.prompt), rng.randint(1, options.output))
                for _ in range(min(share, options.requests - sent))
            ]
            send_with_hang_ups(options, server, bodies)
            print(
                f"| {sent + len(bodies):,} | {server.resident_bytes() / 1e6:.1f} | {server.descriptors()} |"
            )


def main() -> None:
    options = parse_arguments()
    vocabulary = json.loads(run([options.attn_run, "info", "-m", options.model, "--json"]).stdout)[
        "vocabulary"
    ]
    (measure_speed if options.measure == "speed" else measure_memory)(options, vocabulary)
