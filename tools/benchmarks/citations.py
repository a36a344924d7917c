"""Measures `attn-run cite` against deleting each sentence in turn, and scoring the same answer with `score`.

accuracy  how often each ranks the known source first, on the questions that the model answers rightly
speed     the time of each, as a whole process, on one long document
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.arguments import ROOT, count, program
from benchmarks.process import Failure, run, say
from benchmarks.questions import Question, make_question
from benchmarks.table import format_table

Row = dict[str, Any]
LENGTHS = (8, 14)  # of a note, in sentences
MAX_TOKENS = 32
PROMPT = "{}\n\nQuestion: {}"  # as cite builds it
QUESTIONS_AT_ONCE = 50


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("measure", choices=["accuracy", "speed"])
    add("--model", required=True, help="as attn-run's -m; it needs a chat template")
    add("--attn-run", type=program, default=ROOT / "build/release/attn-run", metavar="PROGRAM")
    add("--threads", type=count, help="(one per core)")
    add("--questions", type=count, default=200, help="for accuracy: the fewest right answers (200)")
    add("--sentences", type=count, default=100, help=f"for speed; at least {LENGTHS[0]} (100)")
    add("--seed", type=int, default=0, help="(0)")
    return parser.parse_args()


def run_rows(options: argparse.Namespace, command: str, rows: Iterable[Row]) -> tuple[list[Row], float]:
    """The results, and the seconds."""
    threads = ["-t", options.threads] if options.threads else []
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        given.write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = ["--input", given, "--output", results]
        finished = run([options.attn_run, command, "-m", options.model, *threads, *files])
        return [json.loads(line) for line in results.read_bytes().splitlines()], finished.seconds


def cite(options: argparse.Namespace, questions: list[Question]) -> tuple[list[Row], float]:
    settings = {"max_tokens": MAX_TOKENS, "temperature": 0}
    rows = ({"context": question.document(), "prompt": question.text, **settings} for question in questions)
    results, seconds = run_rows(options, "cite", rows)
    for question, result in zip(questions, results, strict=True):
        if sorted(source["text"] for source in result["sources"]) != sorted(question.sentences):
            raise Failure(f"cite split this into other sentences: {question.document()}")
    return results, seconds


def delete(options: argparse.Namespace, answered: list[tuple[Question, Row]]) -> tuple[list[int], float]:
    """The sentence whose deletion costs each answer most.

    The last is deleted first, so that each row finds all before its gap in the prefix cache.
    """
    places = [(*pair, gap) for pair in answered for gap in reversed(range(len(pair[0].sentences)))]
    rows = (
        {
            "messages": [
                {"role": "user", "content": PROMPT.format(question.document(without=gap), question.text)}
            ],
            "continuation_ids": result["token_ids"],
        }
        for question, result, gap in places
    )
    scores, seconds = run_rows(options, "score", rows)
    logprobs = iter(score["logprob"] for score in scores)
    by_gap = [[next(logprobs) for _ in question.sentences][::-1] for question, _ in answered]
    return [values.index(min(values)) for values in by_gap], seconds


def collect_right_answers(options: argparse.Namespace, rng: random.Random) -> list[tuple[Question, Row]]:
    right: list[tuple[Question, Row]] = []
    asked = 0
    while len(right) < options.questions:
        questions = [make_question(rng, rng.randint(*LENGTHS)) for _ in range(QUESTIONS_AT_ONCE)]
        pairs = zip(questions, cite(options, questions)[0], strict=True)
        right += [(question, result) for question, result in pairs if question.is_answered_by(result["text"])]
        asked += len(questions)
        say(f"the model has answered {len(right)} of {asked} questions rightly")
        if not right:
            raise Failure("there is nothing to measure. Use a stronger model.")
    return right


def measure_accuracy(options: argparse.Namespace, rng: random.Random) -> None:
    right = collect_right_answers(options, rng)
    firsts = {
        "cite": [result["sources"][0]["index"] for _, result in right],
        "deletion": delete(options, right)[0],
    }
    lines = []
    for method, found in firsts.items():
        hits = sum(first == question.source for first, (question, _) in zip(found, right, strict=True))
        lines.append([method, str(hits), f"{hits / len(right):.1%}"])
    print(format_table(["method", "source first", "share"], lines))


def measure_speed(options: argparse.Namespace, rng: random.Random) -> None:
    question = make_question(rng, max(options.sentences, LENGTHS[0]))
    (result,), citing = cite(options, [question])
    _, deleting = delete(options, [(question, result)])
    print(f"{result['prompt_tokens']:,} tokens of prompt, and {len(result['token_ids'])} of answer.")
    print(
        f"cite {citing:.2f} s, with answering; deletion {deleting:.2f} s, without: {deleting / citing:.1f}x"
    )


def main() -> None:
    options = parse_arguments()
    (measure_accuracy if options.measure == "accuracy" else measure_speed)(
        options, random.Random(options.seed)
    )
