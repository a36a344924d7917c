"""What the model is asked: choices, the boundary of a continuation, and chats, against transformers."""

import json
import math

import pytest
import torch
from transformers import AutoTokenizer

from checkpoints import GPT2, SMOLLM2_135M, chat_ids, load_model, load_tokenizer

TOOL_TEMPLATE = """{{ tools | tojson }}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}
{% if 'tool_calls' in message %}{{ message.tool_calls | tojson }}{% endif %}
<|im_end|>
{% endfor %}"""
QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}


def logprob(model, tokenizer, prompt: str, continuation: str) -> float:
    ids = torch.tensor(tokenizer.encode(prompt + continuation).ids)
    first = len(tokenizer.encode(prompt).ids)
    rows = model(ids[None]).logits[0, first - 1 : -1].log_softmax(-1)
    return rows.gather(1, ids[first:, None]).sum().item()


def rendered_ids(messages: list[dict], **options) -> list[int]:
    templates = AutoTokenizer.from_pretrained(SMOLLM2_135M)
    text = templates.apply_chat_template(messages, tokenize=False, **options)
    return load_tokenizer(SMOLLM2_135M).encode(text, add_special_tokens=False).ids


def our_ids(attn_run, name: str, conversation) -> list[int]:
    arguments = ["tokenize", "-m", name, "--json", "--messages", "-"]
    return attn_run.json(*arguments, stdin=json.dumps(conversation))["token_ids"]


# SmolLM2 writes 10 as two tokens. GPT-2 has one for it, so its " 1" holds no " 10".
@pytest.mark.parametrize(("name", "overlaps"), [(SMOLLM2_135M, True), (GPT2, False)])
def test_ten_can_beat_one(attn_run, name, overlaps):
    prompt, choices = "Count: 5, 6, 7, 8, 9,", [" 1", " 10"]
    model, tokenizer = load_model(name), load_tokenizer(name)
    one, ten = (math.exp(logprob(model, tokenizer, prompt, choice)) for choice in choices)
    one -= ten if overlaps else 0
    flags = [f"--choice={choice}" for choice in choices]
    result = attn_run.json("-m", name, "--raw", "-p", prompt, "--json", *flags)
    assert result["text"] == " 10"
    assert result["choice_probs"][" 1"] == pytest.approx(one / (one + ten), rel=2e-3)


@pytest.mark.parametrize("gap", [" ", "\n\n"])
def test_white_space_before_a_continuation_is_scored_with_it(attn_run, gap):
    prompt = "The capital of France is"
    row = json.dumps({"prompt": prompt + gap, "continuation": "Paris"})
    expected = logprob(load_model(GPT2), load_tokenizer(GPT2), prompt, gap + "Paris")
    result = attn_run.json("score", "-m", GPT2, "--input", "-", stdin=row)
    assert result["logprob"] == pytest.approx(expected, abs=2e-3)


def test_a_developer_message_is_the_system_message(attn_run):
    ours = our_ids(attn_run, SMOLLM2_135M, [{"role": "developer", "content": "Be brief."}, QUESTION])
    assert ours == chat_ids(SMOLLM2_135M, [{"role": "system", "content": "Be brief."}, QUESTION])


@pytest.mark.parametrize("start", ["It is", "It is ", ""])
def test_the_assistants_last_message_is_continued(attn_run, start):
    messages = [QUESTION, {"role": "assistant", "content": start}]
    expected = rendered_ids(messages, continue_final_message=True)
    assert our_ids(attn_run, SMOLLM2_135M, messages) == expected


def test_an_openai_history_with_tools_renders_as_in_transformers(attn_run, tmp_path):
    load_tokenizer(SMOLLM2_135M).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]

    def history(arguments) -> list[dict]:
        call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
        return [
            {**QUESTION, "tool_calls": None},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "9 degrees"},
        ]

    conversation = {"system": "Hm.", "tools": tools, "messages": history('{"city":"Oslo"}')}
    ours = our_ids(attn_run, str(tmp_path), conversation)
    messages = [{"role": "system", "content": "Hm."}, *history({"city": "Oslo"})]
    assert ours == rendered_ids(messages, tools=tools, chat_template=TOOL_TEMPLATE)
