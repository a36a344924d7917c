"""The steps of tools/width."""

import argparse
import json
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.arguments import add_shared, count, path, program
from benchmarks.models import SMOLLM2_135M
from benchmarks.process import Failure, Finished, run, say
from benchmarks.table import format_figure, format_megabytes, format_table
from benchmarks.width_calls import call_python, post
from benchmarks.width_inputs import write_inputs
from benchmarks.width_rows import PRECISIONS, Row, make_rows

DESCRIPTION = "Times every command of attn-run as a whole process. docs/benchmarking.md gives the method."

# A command that is quicker than this runs again, up to --runs times in all.
REPEAT_SECONDS = 0.15


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=DESCRIPTION)
    add = parser.add_argument
    add("filters", nargs="*", metavar="TEXT", help="run only the rows whose name holds one of these")
    add("--model", default=SMOLLM2_135M.hub_id, help="a folder or a Hub id (%(default)s)")
    add("--gguf", type=path, metavar="FILE", help="the same model as a GGUF, for the row that opens one")
    add("--python", type=program, metavar="PROGRAM", help="one that has attn_run, for the rows that use it")
    add("--precision", choices=PRECISIONS, action="append", help="only this column; repeatable")
    add("--all", action="store_true", help="fill the slow cells too")
    add("--runs", type=count, default=3, metavar="N", help="runs of a quick command; the best counts (3)")
    add("--list", action="store_true", help="print the rows' commands, and time nothing")
    add_shared(parser, "build/width")
    options = parser.parse_args()
    if Path(options.model).exists():
        options.model = str(path(options.model))
    return options


class Width:
    def __init__(self, options: argparse.Namespace, inputs: Path) -> None:
        self.options = options
        self.inputs = inputs
        self.failures: list[str] = []

    def columns(self, row: Row) -> list[str]:
        if (row.reads == "gguf" and not self.options.gguf) or (
            row.through == "python" and not self.options.python
        ):
            return []
        return [
            column
            for column in (PRECISIONS if row.reads == "m.bin" else ["exact"])
            if column in (self.options.precision or PRECISIONS)
            and (self.options.all or column in row.quick_columns)
        ]

    def converted(self, model: str, precision: str) -> Path:
        options = self.options
        file: Path = options.work / re.sub(r"[^\w.]+", "-", model).strip("-") / f"{precision}.bin"
        if not file.exists():
            say(f"converting to {file}")
            convert = ["convert", "-m", model, "--precision", precision, "--output", file]
            run([options.attn_run, *convert, "-t", options.threads])
        return file

    def timer(self, row: Row, column: str) -> Callable[[], Finished]:
        options = self.options
        if row.reads == "nothing":
            return partial(run, [options.attn_run, *row.words], folder=self.inputs)
        source = row.model or options.model
        model = {"folder": source, "gguf": options.gguf}.get(row.reads) or self.converted(source, column)
        if row.through == "python":
            return partial(call_python, options.python, model, options.threads, row.command, self.inputs)
        shared = ["-m", model, "-t", options.threads]
        if row.through == "server":
            return partial(
                post, [options.attn_run, "serve", *shared], row.words[0], self.inputs / row.words[1]
            )
        return partial(run, [options.attn_run, *row.words, *shared], folder=self.inputs)

    def best_run(self, timer: Callable[[], Finished]) -> Finished:
        runs: list[Finished] = []
        while not runs or (len(runs) < self.options.runs and runs[-1].seconds < REPEAT_SECONDS):
            shutil.rmtree(self.inputs / "out", ignore_errors=True)
            runs.append(timer())
        return min(runs, key=lambda finished: finished.seconds)

    def measure(self, row: Row) -> list[str]:
        """Milliseconds in each precision, then megabytes."""
        times, sizes = dict.fromkeys(PRECISIONS, ""), dict.fromkeys(PRECISIONS, "")
        for column in self.columns(row):
            timer = self.timer(row, column)
            try:
                finished = self.best_run(timer)
                times[column] = format_figure(1000 * finished.seconds)
                sizes[column] = format_megabytes(finished.peak_bytes)
            except Failure as failure:
                say(shorten(str(failure)))
                times[column] = "failed"
                self.failures.append(f"{row.name} ({column})")
        say(f"{row.name}: {' / '.join(filter(None, times.values()))}")
        return [row.name, *times.values(), *sizes.values()]


def shorten(command: str) -> str:
    return re.sub(r"((?:\d+,){7})[\d,]+", r"\1...", command)


def choose_rows(options: argparse.Namespace) -> list[Row]:
    info = json.loads(run([options.attn_run, "info", "-m", options.model, "--json"]).stdout)
    rows = make_rows(info["context"])
    wanted = [text.lower() for text in options.filters or [""]]
    for text in wanted:
        if not any(text in row.name.lower() for row in rows):
            raise Failure(f"no row's name holds '{text}'. --list shows the names.")
    return [row for row in rows if any(text in row.name.lower() for text in wanted)]


def main() -> None:
    options = parse_options()
    rows = choose_rows(options)
    if options.list:
        print("\n".join(f"{row.name:30} {shorten(row.command)}" for row in rows))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        width = Width(options, Path(folder))
        if skipped := [row.name for row in rows if not width.columns(row)]:
            say(f"leaving out, for lack of --all, --gguf, --python or a --precision: {'; '.join(skipped)}")
        lines = [width.measure(row) for row in rows if width.columns(row)]
    header = ["command", *(f"{column} {unit}" for unit in ("ms", "MB") for column in PRECISIONS)]
    print(format_table(header, lines))
    if width.failures:
        raise Failure(f"these failed: {'; '.join(width.failures)}")
