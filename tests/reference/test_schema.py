"""Output under seeded random schemas, judged by Python's jsonschema.

The model's weights are random, so only the constraint can make its output valid.
"""

import json
import random
import subprocess

from jsonschema import Draft202012Validator

SCHEMAS = 500
SAMPLES = 8
NAMES = ["a", "ab", "name", "", "größe", 'say "hi"\n']
VALUES = [None, True, False, 0, 1, 12, -3, 1.5, "", "a", "abc", "歪😀\\", [], [1, "a"], {}, {"a": [None]}]
ANNOTATIONS = {"title": "A title", "description": "Any text", "default": {"pattern": "x"}, "examples": [1]}

# Random logits seldom end a value on their own.
NUDGES = {'"': 4, "]": 4, "}": 4, ",": 3.5, "[": 3, "{": 3, "\\": 2}


def some_of(rng, keywords):
    return {name: value for name, value in keywords.items() if rng.random() < 0.6}


def bounds(rng, low_name, high_name, low, widest):
    return some_of(rng, {low_name: low, high_name: low + rng.randint(0, widest)})


def random_scalar(rng):
    scale = rng.choice([10, 1000, 10**15])
    values = rng.sample(VALUES, 4)
    return rng.choice(
        [
            {"type": "string", **bounds(rng, "minLength", "maxLength", rng.randint(0, 4), 4)},
            {"type": "integer", **bounds(rng, "minimum", "maximum", rng.randint(-scale, scale), scale)},
            {"type": rng.sample(["number", "boolean", "null", "string"], rng.randint(1, 3))},
            {"enum": values},
            {"enum": [*values, "ab"], "type": ["string", "array"], "maxLength": 2},
            {"const": values[0]},
            True,
        ]
    )


def random_object(rng, depth):
    names = rng.sample(NAMES, rng.randint(0, 3))
    schema = {
        "type": "object",
        "properties": {name: random_schema(rng, depth - 1) for name in names},
        "required": rng.sample(names, rng.randint(0, len(names))),
    }
    if rng.random() < 0.3:
        schema["properties"]["next"] = {"$ref": "#"}
    return schema | some_of(rng, {"additionalProperties": rng.choice([False, True, random_scalar(rng)])})


def random_schema(rng, depth):
    kind = rng.choice(["scalar", "object", "object", "array", "anyOf", "$ref"]) if depth else "scalar"
    if kind == "object":
        return random_object(rng, depth) | some_of(rng, ANNOTATIONS)
    if kind == "array":
        counts = bounds(rng, "minItems", "maxItems", rng.randint(0, 2), 2)
        return {"type": "array", "items": random_schema(rng, depth - 1), **counts}
    if kind == "anyOf":
        return {"anyOf": [random_schema(rng, depth - 1) for _ in range(rng.randint(1, 3))]}
    return {"$ref": "#/$defs/shared"} if kind == "$ref" else random_scalar(rng)


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def seeded_schema(seed):
    rng = random.Random(seed)
    return {"anyOf": [random_schema(rng, 2)], "$defs": {"shared": random_scalar(rng)}}


def test_every_finished_output_validates(attn_run, pytestconfig):
    model = pytestconfig.rootpath / "tests/fixtures/gpt2"
    ids = json.loads((model / "tokenizer.json").read_text())["model"]["vocab"]
    command = [
        attn_run.path,
        "batch",
        "-m",
        model,
        "-n",
        "500",
        "--temperature",
        "1",
        "--samples",
        str(SAMPLES),
    ]
    command += [f"--logit-bias={ids[token]}={bias}" for token, bias in NUDGES.items()]
    schemas = [seeded_schema(seed) for seed in range(SCHEMAS)]
    requests = [{"id": seed, "prompt": "Go", "json_schema": schema} for seed, schema in enumerate(schemas)]

    run = subprocess.run(command, input="\n".join(map(json.dumps, requests)).encode(), stdout=subprocess.PIPE)

    results = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(results) == SCHEMAS * SAMPLES
    # A recursive schema lets random choices go on for ever.
    errors = [result["error"] for result in results if "error" in result]
    assert all("cut short" in error for error in errors) and len(errors) < len(results) / 100
    for result in results:
        if "error" not in result:
            value = json.loads(result["text"], object_pairs_hook=without_repeats)
            Draft202012Validator(schemas[result["id"]]).validate(value)
            assert result["json"] == value
