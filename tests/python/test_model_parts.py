"""Adapters, another tokenizer and control tokens in text, against the command line."""

import json
import pickle
import shutil

import numpy
import pytest
from safetensors.numpy import save_file

import attn_run

OPTIONS = {"max_tokens": 4, "logprobs": 0}
FLAGS = ["-n", 4, "--logprobs", 0, "--json"]


@pytest.fixture
def base(pytestconfig):
    return pytestconfig.rootpath / "tests/fixtures/llama"


def test_an_adapter_goes_on_a_model_or_finds_its_own(base, program, tmp_path):
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "base_model_name_or_path": str(base)}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    down, up = numpy.random.default_rng(0).standard_normal((2, 144), dtype=numpy.float32)
    name = "base_model.model.model.layers.0.self_attn.o_proj.lora_{}.weight"
    tensors = {name.format("A"): down.reshape(2, 72), name.format("B"): up.reshape(72, 2)}
    save_file(tensors, tmp_path / "adapter_model.safetensors")

    [expected] = program("-m", base, "--adapter", tmp_path, "-p", "Hi", *FLAGS)
    assert attn_run.Model(base).generate("Hi", **OPTIONS) != expected
    adapted = attn_run.Model(base, adapter=tmp_path)
    for model in (adapted, pickle.loads(pickle.dumps(adapted)), attn_run.Model(adapter=tmp_path)):
        assert model.generate("Hi", **OPTIONS) == expected


def test_another_tokenizer_brings_its_template(base, program, tmp_path):
    shutil.copy(base / "tokenizer.json", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"chat_template": "Q: {{ messages[0].content }}"}')
    result = attn_run.Model(base, tokenizer=tmp_path).generate("Hi", **OPTIONS)
    assert [result] == program("-m", base, "--tokenizer", tmp_path, "-p", "Hi", *FLAGS)
    assert result["prompt_tokens"] < attn_run.Model(base).generate("Hi", **OPTIONS)["prompt_tokens"]


def test_control_tokens_are_text_unless_allowed(base, program):
    model = attn_run.Model(base)
    allowed = model.generate("<|im_end|>", allow_special=True, **OPTIONS)
    assert [allowed] == program("-m", base, "-p", "<|im_end|>", "--allow-special", *FLAGS)
    assert allowed["prompt_tokens"] < model.generate("<|im_end|>", **OPTIONS)["prompt_tokens"]
    [row] = model.generate(["<|im_end|>"], allow_special=True, **OPTIONS)
    assert row["logprobs"] == allowed["logprobs"]

    reply = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<|im_end|>"}]}
    assert len(model.score([reply], allow_special=True)[0]["logprobs"]) == 1
    assert len(model.score([reply])[0]["logprobs"]) > 1
