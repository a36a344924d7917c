"""`batch` and `score --input` against the openai package's types, transformers and LAMBADA."""

import json
import math
import os
import subprocess

import pytest
import torch
from openai.types import Completion
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from checkpoints import GPT2, load_model, load_tokenizer

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def from_lines(text):
    return [json.loads(line) for line in text.removesuffix("\n").split("\n")]


@pytest.fixture
def ask(attn_run, pytestconfig):
    """Sends one OpenAI line, and returns its body as `kind`, which must know every field of it."""

    def send(kind, url, body):
        line = {"custom_id": "mine", "method": "POST", "url": url, "body": {"model": "any", **body}}
        result = attn_run.json(
            "batch", "-m", pytestconfig.rootpath / "tests/fixtures/llama", stdin=as_lines([line])
        )
        assert (result["custom_id"], result["error"], result["response"]["status_code"]) == (
            "mine",
            None,
            200,
        )
        return kind.model_validate(result["response"]["body"], strict=True, extra="forbid")

    return send


def test_a_chat_line_gives_a_chat_completion(ask):
    body = {"messages": MESSAGES, "max_completion_tokens": 5, "n": 2, "temperature": 1.0, "seed": 3}
    body |= {"logprobs": True, "top_logprobs": 2, "logit_bias": {"0": -100, "2": -100}}
    TypeAdapter(CompletionCreateParamsNonStreaming).validate_python({"model": "any", **body})

    completion = ask(ChatCompletion, "/v1/chat/completions", body)

    assert [(choice.index, choice.finish_reason) for choice in completion.choices] == [
        (0, "length"),
        (1, "length"),
    ]
    assert completion.choices[0].message.content != completion.choices[1].message.content
    assert (
        completion.usage.completion_tokens
        == 10
        == completion.usage.total_tokens - completion.usage.prompt_tokens
    )
    for choice in completion.choices:
        assert [len(token.top_logprobs) for token in choice.logprobs.content] == [2] * 5
        spelled = b"".join(bytes(token.bytes) for token in choice.logprobs.content)
        assert spelled.decode(errors="replace") == choice.message.content


def test_response_format_constrains_a_chat_completion(ask):
    form = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": SCHEMA}}
    completion = ask(ChatCompletion, "/v1/chat/completions", {"messages": MESSAGES, "response_format": form})
    assert json.loads(completion.choices[0].message.content) in [{"ok": True}, {"ok": False}]


@pytest.mark.parametrize(
    ("prompt", "count"), [("Hello", 1), (["a", "b"], 2), ([5, 6], 1), ([[5], [6], [7]], 3)]
)
def test_a_completions_line_gives_a_choice_for_each_prompt(ask, prompt, count):
    body = {"prompt": prompt, "max_tokens": 3, "logprobs": 2, "logit_bias": {"0": -100, "2": -100}}
    completion = ask(Completion, "/v1/completions", body)
    assert [choice.index for choice in completion.choices] == list(range(count))
    assert all(len(choice.logprobs.token_logprobs) == 3 for choice in completion.choices)


def lambada_rows(data):
    for passage in from_lines((data / "lambada_test.jsonl").read_text()):
        prompt, _, word = passage["text"].rpartition(" ")
        yield {"prompt": prompt, "continuation": " " + word}


def assert_scores_match_transformers(attn_run, rows):
    model, tokenizer = load_model(GPT2), load_tokenizer(GPT2)
    results = from_lines(attn_run("score", "-m", GPT2, "--input", "-", stdin=as_lines(rows)))
    for row, result in zip(rows, results, strict=True):
        start = len(tokenizer.encode(row["prompt"]).ids)
        ids = torch.tensor(tokenizer.encode(row["prompt"] + row["continuation"]).ids)
        logprobs = model(ids[None, :-1], logits_to_keep=len(ids) - start).logits[0].log_softmax(-1)
        expected = logprobs.gather(1, ids[start:, None])[:, 0]
        assert result["logprobs"] == pytest.approx(expected.tolist(), abs=2e-3)
        assert result["greedy"] == logprobs.argmax(-1).equal(ids[start:])
    assert {result["greedy"] for result in results} == {True, False}


def test_continuations_score_as_in_transformers(attn_run):
    pairs = [
        ("One, two, three,", " four,"),
        ("The capital of France is", " Ouagadougou"),
        ("Größe:", " 12 cm"),
    ]
    assert_scores_match_transformers(
        attn_run, [{"prompt": start, "continuation": end} for start, end in pairs]
    )


def test_a_slice_of_lambada_scores_as_in_transformers(attn_run, data):
    assert_scores_match_transformers(attn_run, list(lambada_rows(data))[::200])


@pytest.mark.skipif(not os.environ.get("ATTN_RUN_LONG"), reason="it takes minutes; set ATTN_RUN_LONG=1")
def test_lambada_gives_the_published_figures(attn_run, data):
    command = [attn_run.path, "score", "-m", GPT2, "--input", "-"]
    results = from_lines(subprocess.check_output(command, input=as_lines(lambada_rows(data)), text=True))
    assert round(sum(result["greedy"] for result in results) / len(results), 4) == 0.3256
    assert round(math.exp(-sum(result["logprob"] for result in results) / len(results)), 2) == 40.06
