"""Measures `attn-run batch` as a whole process, on requests cut from a text file.

usage: batch_speed.py PROGRAM MODEL TEXT_FILE {mixed,sampling,prefix,schema,scale}...

mixed     1,000 requests of mixed lengths, against the time that `bench` predicts for their tokens
sampling  requests that mostly write, with temperature and top-p against greedy
prefix    1,000 short rows behind an instruction of 400 tokens, against one of 10
schema    extraction under a JSON schema, against as many unconstrained tokens
scale     peak memory for 20,000 and 200,000 rows, and the time to resume; give it a tiny model
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass
class Run:
    seconds: float
    memory: str
    results: list[Row]

    def tokens(self) -> tuple[int, int]:
        counts = [(row["prompt_tokens"], len(row["token_ids"])) for row in self.results]
        return sum(prompt for prompt, _ in counts), sum(output for _, output in counts)


@dataclass
class Meter:
    program: str
    model: str
    words: list[str]
    folder: Path

    def ask(self, command: str, *options: object) -> Any:
        words = [self.program, command, "-m", self.model, "--json", *map(str, options)]
        return json.loads(subprocess.check_output(words))

    def passages(self, count: int, shortest: int, longest: int) -> list[str]:
        rng = random.Random(0)
        starts = (rng.randrange(len(self.words) - longest) for _ in range(count))
        return [" ".join(self.words[start : start + rng.randint(shortest, longest)]) for start in starts]

    def batch(self, rows: Sequence[Row], *options: object, resume: bool = False) -> Run:
        requests, results = self.folder / "in.jsonl", self.folder / "out.jsonl"
        requests.write_text("".join(json.dumps(row) + "\n" for row in rows))
        words = [self.program, "batch", "-m", self.model, "--stats", "--input", requests, "--output", results]
        words += [] if resume else ["--overwrite"]
        start = time.perf_counter()
        done = subprocess.run(
            [*map(str, words), *map(str, options)], capture_output=True, text=True, check=True
        )
        seconds = time.perf_counter() - start
        memory = done.stderr.splitlines()[-1].partition(", ")[2]
        return Run(seconds, memory, [json.loads(line) for line in results.read_bytes().splitlines()])

    def mixed(self) -> str:
        rng = random.Random(1)
        rows = [{"prompt": text, "max_tokens": rng.randint(1, 40)} for text in self.passages(1000, 3, 90)]
        run = self.batch(rows, "--raw", "--ignore-eos", "--temperature", 0)
        prompt, output = run.tokens()
        length, written = prompt // len(rows), output // len(rows)
        rates = self.ask("bench", "--prefill", length, "--depth", length, "--decode", written, "--batch", 64)
        predicted = prompt / rates["prefill_tokens_per_s"] + output / rates["decode_tokens_per_s"]
        return f"{prompt} + {output} tokens: {compare(predicted, run.seconds)}, predicted to measured"

    def sampling(self) -> str:
        rows = [{"prompt": text} for text in self.passages(256, 3, 12)]
        options = ("--raw", "--ignore-eos", "-n", 48, "--temperature")
        sampled, greedy = self.batch(rows, *options, 0.8, "--top-p", 0.9), self.batch(rows, *options, 0)
        return compare(sampled.seconds, greedy.seconds)

    def prefix(self) -> str:
        ids = self.ask("tokenize", "-p", " ".join(self.words[:500]))["token_ids"]
        rows = [{"text": text} for text in self.passages(1000, 8, 20)]

        def seconds(length: int) -> float:
            decode = [
                self.program,
                "tokenize",
                "-m",
                self.model,
                "--decode",
                ",".join(map(str, ids[:length])),
            ]
            template = subprocess.check_output(decode, text=True) + "{{ text }}"
            return self.batch(rows, "-p", template, "--choice", "Yes", "--choice", "No").seconds

        return compare(seconds(400), seconds(10))

    def schema(self) -> str:
        # Long strings and few keys: tokens that the schema forces cost less, and would hide the masks.
        text = {"type": "string", "minLength": 60, "maxLength": 120}
        schema = {"properties": {"a": text, "b": text}, "required": ["a", "b"]}
        rows = [{"prompt": text, "json_schema": schema} for text in self.passages(192, 3, 8)]
        masked = self.batch(rows, "--raw", "-n", 500)
        counts = (len(result["token_ids"]) for result in masked.results)
        plain = [
            {"prompt": row["prompt"], "max_tokens": count} for row, count in zip(rows, counts, strict=True)
        ]
        return compare(masked.seconds, self.batch(plain, "--raw", "--ignore-eos", "--temperature", 0).seconds)

    def scale(self) -> str:
        rows = [{"prompt": text} for text in self.passages(200_000, 2, 5)]
        few, many = self.batch(rows[:20_000], "-n", 2), self.batch(rows, "-n", 2)
        again = self.batch(rows, "-n", 2, resume=True)
        return f"{few.memory}, and {many.memory}; resumed in {again.seconds:.2f} s"


def compare(first: float, second: float) -> str:
    return f"{first:.2f} s against {second:.2f} s, a ratio of {first / second:.2f}"


def main() -> None:
    if len(sys.argv) < 5 or not {*sys.argv[4:]} <= {"mixed", "sampling", "prefix", "schema", "scale"}:
        sys.exit(__doc__)
    program, model, text_file, *names = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        meter = Meter(program, model, Path(text_file).read_text().split(), Path(folder))
        for name in names:
            print(f"{name}: {getattr(meter, name)()}")


if __name__ == "__main__":
    main()
