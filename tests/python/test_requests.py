"""One request at a time, against the command line."""

import datetime
import json
import pickle
from pathlib import Path

import numpy
import pytest

import attn_run
from attn_run import _core, _inputs, _options

STORY = "Once upon a time"


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        (
            {"temperature": 0.9, "top_k": numpy.int64(20), "seed": 7},
            ["--temp", 0.9, "--top-k", 20, "--seed", 7],
        ),
        ({"logprobs": 2, "bos": False, "top_p": None}, ["--logprobs", 2, "--no-bos"]),
        ({"stop": ["little", "."], "draft": False}, ["--stop", "little", "--stop", ".", "--no-draft"]),
        ({"logit_bias": {14: -numpy.inf, 300: 9}}, ["--logit-bias", "14=-inf", "--logit-bias", "300=9"]),
        ({"choices": (" there", " cat")}, ["--choice", " there", "--choice", " cat"]),
    ],
)
def test_keywords_mean_what_flags_do(tiny, program, options, flags):
    assert [tiny.generate(STORY, max_tokens=24, **options)] == program(
        "-p", STORY, "-n", 24, "--json", *flags
    )


def test_samples_come_as_a_list(tiny, program):
    expected = program("-p", STORY, "-n", 8, "--json", "--samples", 3, "--temp", 1)
    assert tiny.generate(STORY, max_tokens=8, samples=3, temperature=1) == expected


def test_a_random_seed_repeats_its_text(tiny):
    first, second = (tiny.generate(STORY, max_tokens=8, temperature=1, seed="random") for _ in range(2))
    assert first["seed"] != second["seed"]
    assert tiny.generate(STORY, max_tokens=8, temperature=1, seed=first["seed"]) == first


def test_token_ids_are_one_prompt(tiny, program):
    [expected] = program("--prompt-ids", "1,400,500", "-n", 4, "--json")
    assert tiny.generate(prompt_ids=[1, 400, 500], max_tokens=4) == expected
    assert tiny.generate([1, 400, 500], max_tokens=4) == expected
    assert tiny.generate(numpy.array([1, 400, 500]), max_tokens=4) == expected


def test_messages_and_a_schema(chat, chat_id, program, tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a colour 🎨"}]
    schema = {"type": "object", "properties": {"name": {"enum": ["red", "青"]}}, "required": ["name"]}
    (tmp_path / "m").write_text(json.dumps(messages))
    (tmp_path / "s").write_text(json.dumps(schema))
    [expected] = program(
        "-m", chat_id, "--messages", tmp_path / "m", "--json-schema", tmp_path / "s", "--json"
    )
    assert chat.generate(messages=messages, json_schema=schema, date=datetime.date(2024, 7, 26)) == expected
    assert chat.generate(messages, json_schema=schema) == expected
    assert "".join(chat.stream(messages=messages, json_schema=schema)) == expected["text"]


def test_model_options_reach_the_engine(tiny, program):
    [expected] = program("-p", STORY, "-n", 4, "--json", "--logprobs", 0, "--ablate", "0.*,1.2")
    model = attn_run.Model(ablate=["0.*", "1.2"], threads=3, cache_size="20MB", batch_size=2)
    for opened in (model, pickle.loads(pickle.dumps(model))):
        assert opened.generate(STORY, max_tokens=4, logprobs=0) == expected
        assert opened.info()["threads"] == 3
    assert tiny.generate(STORY, max_tokens=4, logprobs=0) != expected


def test_a_converted_model_with_a_draft(program, pytestconfig, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTN_RUN_CACHE", str(tmp_path))
    path = pytestconfig.rootpath / "models/tiny.bin"
    model = attn_run.Model(path, precision="q8", draft_model=path)
    assert model.info()["precision"] == "q8"
    expected = program("-m", path, "--precision", "q8", "-p", STORY, "-n", 20, "--json", "--logprobs", 0)
    assert [model.generate(STORY, max_tokens=20, logprobs=0)] == expected


def test_a_stream_holds_back_a_stop_string(tiny, program):
    [whole] = program("-p", STORY, "-n", 40, "--json")
    stop = whole["text"][40:52]
    [expected] = program("-p", STORY, "-n", 40, "--json", "--stop", stop)
    stream = tiny.stream(STORY, max_tokens=40, stop=stop)
    pieces = list(stream)
    assert len(pieces) > 2 and all(pieces)
    assert "".join(pieces) == expected["text"]
    assert stream.result == expected
    assert list(stream) == []


def test_a_stream_never_splits_a_character(chat, chat_id, program):
    prompt = "🦊🦊🦊🦊🦊"
    [expected] = program("-m", chat_id, "--raw", "-p", prompt, "-n", 7, "--json")
    assert "🦊" in expected["text"]
    assert "".join(chat.stream(prompt, raw=True, max_tokens=7)) == expected["text"]


@pytest.mark.parametrize(
    ("call", "words", "field"),
    [
        (lambda model: model.generate("a", max_token=3), "Did you mean max_tokens", "max_token"),
        (lambda model: model.generate("a", temperature=-1), "from 0 to 1000, but found -1", "temperature"),
        (lambda model: model.generate("a", temperature=numpy.nan), "but found", "temperature"),
        (lambda model: model.generate("a", stop={"b"}), "but found set", "stop"),
        (lambda model: model.generate([], top_p=2), "from 0 to 1", "top_p"),
        (lambda model: model.generate(), "found none", None),
        (lambda model: model.generate("a", prompt_ids=[1]), "found prompt and prompt_ids", None),
        (lambda model: model.generate("a", tools=[{}]), "goes with messages", "tools"),
        (lambda model: model.generate(b"bytes"), "but found bytes", None),
        (lambda model: model.generate("half \ud83e"), "surrogate", "prompt"),
        (lambda model: model.stream("a", samples=2), "one text", "samples"),
        (lambda model: model.attention("a", heads=1.10), "expected text", "heads"),
        (lambda model: model.score("a b", bos="no"), "expected True, False or None", "bos"),
        (lambda _: attn_run.Model(threads=0), "from 1 to 1,024", "threads"),
        (lambda _: attn_run.Model(thread=2), "Did you mean threads", "thread"),
        (lambda _: attn_run.Model(Path("no/model")), "no/model", None),
    ],
)
def test_a_mistake_is_named(tiny, call, words, field):
    with pytest.raises(attn_run.Error, match=words) as caught:
        call(tiny)
    assert field is None or pickle.loads(pickle.dumps(caught.value)).field == field
    assert " --" not in str(caught.value)


def test_warnings_go_to_logging_and_not_to_stdout(script):
    done = script('attn_run.Model().generate("a", max_tokens=1, temperature=0, top_k=3)')
    assert done.stdout == ""
    assert "do nothing while decoding is greedy" in done.stderr


def test_the_types_list_every_keyword():
    assert _options.ModelOptions.__optional_keys__ == set(_core.model_keywords()) - {"model"}
    requests = set(_inputs.REQUEST_KEYWORDS) - {"prompt"}
    assert _options.RequestOptions.__optional_keys__ == requests
    assert _options.AttentionOptions.__optional_keys__ == requests | set(_core.attention_keywords())


def test_the_stub_names_what_the_module_has(pytestconfig):
    stub = {}
    source = (pytestconfig.rootpath / "python/attn_run/_core.pyi").read_text()
    exec("from __future__ import annotations\n" + source, stub)

    def public(holder):
        return {name for name in dir(holder) if not name.startswith("_")}

    assert public(_core) <= {*stub, *stub["__annotations__"]}
    for name in public(_core):
        if isinstance(getattr(_core, name), type):
            assert public(getattr(_core, name)) == public(stub[name])
