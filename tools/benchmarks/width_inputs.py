"""The files that the width benchmark's commands read, made from a fixed seed."""

import json
import random
from collections.abc import Iterable
from pathlib import Path

WORDS_TEXT = """the of and to in is was for on with as by at from that it river market window garden winter
engine letter morning village teacher bridge harbour music paper mountain kitchen train forest doctor island
opened carried found built crossed watched painted followed measured borrowed old small quiet bright heavy"""
WORDS = WORDS_TEXT.split()
NAMES = ["John", "Mary", "Tom", "James", "Dan", "Amy", "Martin", "Paul"]

# A token of this range is ordinary text in the vocabularies of the models that the project runs.
ORDINARY_IDS = range(1000, 20000)


def _prose(rng: random.Random, words: int) -> str:
    """About a token a word."""
    return " ".join(rng.choices(WORDS, k=words)) + "."


def _lines(rows: Iterable[object]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def _pair(rng: random.Random) -> dict[str, str]:
    first, second = rng.sample(NAMES, 2)
    sentence = f"When {first} and {second} went to the park, {{}} gave the ball to"
    return {
        "clean": sentence.format(first),
        "corrupt": sentence.format(second),
        "answer": f" {second}",
        "wrong": f" {first}",
    }


def _formula(rng: random.Random, rows: int, columns: int) -> str:
    def matrix() -> list[list[float]]:
        return [[round(rng.gauss(0, 1), 3) for _ in range(columns)] for _ in range(rows)]

    return json.dumps({"q": matrix(), "k": matrix(), "v": matrix(), "causal": True})


def _schema(fields: int) -> str:
    kinds = [
        {"type": "string", "maxLength": 20},
        {"enum": ["billing", "bug", "other"]},
        {"type": "integer", "minimum": 0, "maximum": 9999},
        {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    ]
    properties = {WORDS[-1 - field]: kinds[field % len(kinds)] for field in range(fields)}
    return json.dumps({"type": "object", "properties": properties, "required": list(properties)})


def prompt_ids(count: int) -> str:
    return ",".join(map(str, random.Random(count).choices(ORDINARY_IDS, k=count)))


def write_inputs(folder: Path) -> None:
    rng = random.Random(0)
    files = {f"{words}.txt": _prose(rng, words) for words in (7, 500, 200_000)}
    for count in (2, 5, 200):
        prompts = [_prose(rng, rng.randint(4, 20)) for _ in range(count)]
        files[f"prompts{count}.jsonl"] = _lines({"prompt": prompt} for prompt in prompts)
        files[f"texts{count}.csv"] = "text\n" + "\n".join(prompts)
    for count in (2, 50):
        rows = ({"prompt": _prose(rng, 12), "continuation": " " + _prose(rng, 2)} for _ in range(count))
        files[f"rows{count}.jsonl"] = _lines(rows)
    for count in (1, 4):
        files[f"pairs{count}.jsonl"] = _lines(_pair(rng) for _ in range(count))
    files |= {"formula2.json": _formula(rng, 2, 2), "formula500.json": _formula(rng, 500, 64)}
    files |= {"schema1.json": _schema(1), "schema12.json": _schema(12)}
    texts = [_prose(rng, rng.randint(4, 20)) for _ in range(20_000)]
    files |= {f"texts{count}.csv": "text\n" + "\n".join(texts[:count]) for count in (2000, 20_000)}
    files |= {f"sentences{count}.txt": " ".join(map(str.capitalize, texts[:count])) for count in (2, 20, 200)}
    bodies = {
        "completion": {"prompt": texts[0], "max_tokens": 32, "ignore_eos": True},
        "attention": {"prompt": texts[0], "max_tokens": 0},
        "embeddings2": {"input": texts[:2]},
        "embeddings2000": {"input": texts[:2000]},
        "rerank2000": {"query": "Where?", "documents": texts[:2000]},
    }
    files |= {f"{name}.json": json.dumps(body) for name, body in bodies.items()}
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
