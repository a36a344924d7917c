"""`attn-run serve` with the clients that people use: the openai package, and lm-evaluation-harness."""

import json
import os
from pathlib import Path
from typing import Literal

import openai
import pytest
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, Field

from checkpoints import GPT2, SMOLLM2_135M

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER = "What is the weather in Oslo, in celsius?"
TOOL_TEMPLATE = """{% if tools %}<|im_start|>system
Call a tool as <tool_call>{"name": ..., "arguments": ...}</tool_call>. Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}{% for call in message.tool_calls or [] %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


class Place(BaseModel):
    city: str = Field(max_length=12)


class Weather(BaseModel):
    place: Place
    unit: Literal["celsius", "fahrenheit"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """SmolLM2, with a template that shows it tools."""
    folder = tmp_path_factory.mktemp("with-tools")
    for name in ("config.json", "generation_config.json", "model.safetensors", "tokenizer.json"):
        (folder / name).symlink_to(hf_hub_download(SMOLLM2_135M, name))
    settings = json.loads(Path(hf_hub_download(SMOLLM2_135M, "tokenizer_config.json")).read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps({**settings, "chat_template": TOOL_TEMPLATE}))
    return folder


@pytest.fixture(scope="module")
def client(attn_run, model):
    """It checks every response and event against the package's types."""
    with attn_run.serving("-m", model, key="secret") as address:
        yield openai.OpenAI(base_url=f"{address}/v1", api_key="secret", _strict_response_validation=True)


@pytest.fixture(scope="module")
def expected(attn_run, model):
    result = attn_run.json("-m", model, "-p", QUESTION[0]["content"], "-n", 12, "--json", "--logprobs", 2)
    assert "Paris" in result["text"]
    return result


def test_models(client):
    (listed,) = client.models.list()
    assert client.models.retrieve(listed.id) == listed


def test_chat_whole_and_streamed(client, expected):
    asked = {
        "model": "any",
        "messages": QUESTION,
        "max_completion_tokens": 12,
        "logprobs": True,
        "top_logprobs": 2,
    }
    whole = client.chat.completions.create(**asked)
    with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        streamed = stream.current_completion_snapshot
    assert len(deltas) > 2 and "".join(deltas) == expected["text"]
    for completion in (whole, streamed):
        (choice,) = completion.choices
        assert (choice.message.content, choice.finish_reason) == (expected["text"], expected["finish_reason"])
        assert [token.logprob for token in choice.logprobs.content] == expected["logprobs"]
        assert completion.usage.prompt_tokens == expected["prompt_tokens"]


def test_responses_whole_and_streamed(client, expected):
    asked = {"model": "any", "input": QUESTION[0]["content"], "max_output_tokens": 12}
    whole = client.responses.create(**asked)
    with client.responses.stream(**asked) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == whole.output_text == streamed.output_text == expected["text"]
    assert whole.usage.output_tokens == len(expected["token_ids"])


def test_parsed_output(client):
    asked = [{"role": "user", "content": "Give the capital of France as JSON."}]
    chat = client.chat.completions.parse(model="any", messages=asked, response_format=Place)
    response = client.responses.parse(model="any", input=asked, text_format=Place)
    assert chat.choices[0].message.parsed == response.output_parsed == Place(city="Paris")


def test_a_tool_round_trip_in_chat(client):
    messages = [{"role": "user", "content": WEATHER}]
    asked = {"model": "any", "tools": [openai.pydantic_function_tool(Weather)]}
    with client.chat.completions.stream(**asked, messages=messages, tool_choice="required") as stream:
        streamed = stream.get_final_completion().choices[0]
    whole = client.chat.completions.parse(**asked, messages=messages, tool_choice="required").choices[0]
    (call,) = whole.message.tool_calls
    assert whole.finish_reason == streamed.finish_reason == "tool_calls"
    assert call.function.parsed_arguments == streamed.message.tool_calls[0].function.parsed_arguments
    assert call.function.parsed_arguments.place.city == "Oslo"

    messages += [whole.message, {"role": "tool", "tool_call_id": call.id, "content": "9 degrees"}]
    assert client.chat.completions.create(**asked, messages=messages, max_tokens=2).choices[0].message.content


def test_a_tool_round_trip_in_responses(client):
    tool = {"type": "function", "name": "weather", "parameters": Weather.model_json_schema(), "strict": True}
    items = [{"role": "user", "content": [{"type": "input_text", "text": WEATHER}]}]
    named = {"type": "function", "name": "weather"}
    with client.responses.stream(model="any", tools=[tool], input=items, tool_choice=named) as stream:
        first = stream.get_final_response()
    (call,) = first.output
    assert Weather.model_validate_json(call.arguments).place.city == "Oslo"

    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "9 degrees"}]
    second = client.responses.create(model="any", tools=[tool], input=items, max_output_tokens=2)
    assert second.usage.input_tokens > first.usage.total_tokens


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_whole_and_streamed(client):
    # The package's type for a chunk wants a finish_reason, which OpenAI's own chunks lack too.
    lenient = openai.OpenAI(base_url=client.base_url, api_key=client.api_key)
    asked = {"model": "any", "prompt": "1, 2, 3,", "stop": " 6"}
    assert client.completions.create(**asked).choices[0].text == " 4, 5,"
    assert (
        "".join(part.choices[0].text for part in lenient.completions.create(**asked, stream=True)) == " 4, 5,"
    )


def test_errors_have_their_classes(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError, match="cannot answer /v1/embeddings"):
        client.embeddings.create(model="any", input="Hi")
    with pytest.raises(openai.BadRequestError) as raised:
        client.responses.create(model="any", input="a " * 9000, stream=True)
    assert raised.value.code == "context_length_exceeded"


def test_the_harness_gives_its_own_lambada_figures(attn_run, data, tmp_path):
    import lm_eval  # takes seconds
    from lm_eval.tasks import TaskManager

    task = {
        "task": "local_lambada",
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {"test": str(data / "lambada_test.jsonl")},
            "cache_dir": str(tmp_path),
        },
        "test_split": "test",
        "output_type": "loglikelihood",
        "doc_to_text": "{{ text.rsplit(' ', 1)[0] }}",
        "doc_to_target": " {{ text.rsplit(' ', 1)[1] }}",
        "metric_list": [
            {"metric": "perplexity", "aggregation": "perplexity", "higher_is_better": False},
            {"metric": "acc", "aggregation": "mean", "higher_is_better": True},
        ],
    }
    (tmp_path / "lambada.yaml").write_text(json.dumps(task))
    tasks = TaskManager(include_path=str(tmp_path), include_defaults=False)

    def figures(backend, **settings):
        limit = None if os.environ.get("ATTN_RUN_LONG") else 40
        found = lm_eval.simple_evaluate(
            backend,
            settings,
            ["local_lambada"],
            limit=limit,
            task_manager=tasks,
            bootstrap_iters=0,
            batch_size=8,
        )["results"]["local_lambada"]
        return found["acc,none"], found["perplexity,none"]

    with attn_run.serving("-m", GPT2) as address:
        ours = figures("local-completions", model=GPT2, base_url=f"{address}/v1/completions")
    accuracy, perplexity = figures("hf", pretrained=GPT2, dtype="float32", device="cpu")
    print(f"LAMBADA accuracy and perplexity: {ours} served, {accuracy, perplexity} in transformers")
    assert 0 < accuracy < 1
    assert ours == (accuracy, pytest.approx(perplexity, rel=1e-4))
