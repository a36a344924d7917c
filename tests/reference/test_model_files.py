"""The tiny models, with their settings changed as people change them, against transformers."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer

from checkpoints import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROMPT = [40 + index * index % 7 for index in range(40)]
REMOVED = object()


def changed_copy(folder, name, changes):
    """`changes` gives each file its text, new values for some keys, or REMOVED."""
    shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True)
    for file, change in changes.items():
        path = folder / file
        path.parent.mkdir(exist_ok=True)
        if change is REMOVED:
            path.unlink()
        elif isinstance(change, str):
            path.write_bytes(change.encode())
        else:
            merged = (json.loads(path.read_text()) if path.exists() else {}) | change
            path.write_text(json.dumps({key: value for key, value in merged.items() if value is not REMOVED}))
    return folder


def generate(attn_run, folder, prompt, *options):
    ids = ",".join(map(str, prompt))
    return attn_run.json("-m", folder, "-t", 1, "--prompt-ids", ids, "-n", 24, "--json", *options)


YARN = {"rope_type": "yarn", "factor": 16.0}
CONFIGS = [
    ("qwen2", {"original_max_position_embeddings": 128}),
    ("qwen2", {"original_max_position_embeddings": 32, "rope_scaling": YARN}),
    ("qwen2", {"rope_scaling": YARN | {"beta_fast": 0, "beta_slow": 0}}),
    ("llama3", {"original_max_position_embeddings": 128}),
    ("llama", {"rope_scaling": {}, "rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
    ("gemma3", {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}),
    ("gemma3", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
    ("gpt2", {"num_attention_heads": 4}),
    ("gpt2", {"n_embd": REMOVED, "hidden_size": 48, "n_layer": REMOVED, "num_hidden_layers": 2}),
    ("gpt_neox", {"rotary_emb_base": REMOVED, "rope_theta": 50.0}),
    ("gpt_neox", {"rotary_pct": REMOVED, "partial_rotary_factor": 0.5}),
]


@pytest.mark.parametrize(("name", "change"), CONFIGS)
def test_a_config_gives_transformers_probabilities(attn_run, tmp_path, name, change):
    folder = changed_copy(tmp_path, name, {"config.json": change})
    ours = generate(attn_run, folder, PROMPT, "--logprobs", 0, "--ignore-eos")
    logits = load_model(folder)(torch.tensor([PROMPT + ours["token_ids"]])).logits[0, len(PROMPT) - 1 : -1]
    theirs = logits.log_softmax(-1)[range(len(logits)), ours["token_ids"]]
    assert ours["logprobs"] == pytest.approx(theirs.tolist(), abs=2e-4)


# Each is made from the tokens that the model writes without it, so that it has something to change.
RULES = {
    "no repeated token": lambda plain: {"no_repeat_ngram_size": 1},
    "no repeated pair": lambda plain: {
        "no_repeat_ngram_size": 2,
        "sequence_bias": [[[41], 30.0], [[44], 30.0]],
    },
    "suppressed": lambda plain: {"suppress_tokens": plain[2:4]},
    "suppressed first": lambda plain: {"begin_suppress_tokens": plain[:3]},
    "bad words": lambda plain: {"bad_words_ids": [plain[2:5], [PROMPT[-1], 7], plain[9:10]]},
    "bias": lambda plain: {"sequence_bias": [[[plain[1], 99], 20.0]], "repetition_penalty": 1.3},
    "least length": lambda plain: {"eos_token_id": [2, plain[3]], "min_length": len(PROMPT) + 4},
    "least new tokens": lambda plain: {"eos_token_id": [2, plain[3]], "min_new_tokens": 4},
    "just enough tokens": lambda plain: {"eos_token_id": [2, plain[3]], "min_new_tokens": 3},
    "forced end": lambda plain: {"forced_eos_token_id": 2},
    "forced start": lambda plain: {"forced_bos_token_id": 9, "begin_suppress_tokens": [9]},
}


@pytest.mark.parametrize("place", ["generation_config.json", "config.json"])
@pytest.mark.parametrize("rule", RULES)
def test_decoding_settings_give_transformers_tokens(attn_run, tmp_path, rule, place):
    prompt = PROMPT[:1] if rule == "forced start" else PROMPT
    plain = generate(attn_run, FIXTURES / "llama", prompt)["token_ids"]
    settings = {"eos_token_id": [2, 0]} | RULES[rule](plain)
    folder = changed_copy(tmp_path, "llama", {"generation_config.json": REMOVED} | {place: settings})
    theirs = load_model(folder).generate(torch.tensor([prompt]), max_new_tokens=24)[0, len(prompt) :].tolist()
    if theirs[-1] in settings["eos_token_id"]:
        theirs.pop()
    assert theirs != plain
    assert generate(attn_run, folder, prompt)["token_ids"] == theirs


ROLES = "{{ bos_token }}|{{ eos_token }}|{{ unk_token }}|{{ sep_token }}|{{ cls_token }}|{{ image_token }}"
TOOL = {"301": {"content": "<tool>", "special": True}}
TOKENIZERS = {
    "decoder": {
        "tokenizer_config.json": {
            "added_tokens_decoder": TOOL | {"302": {"content": "<sep>", "lstrip": True}}
        }
    },
    "decoder with a gap": {"tokenizer_config.json": {"added_tokens_decoder": {"305": TOOL["301"]}}},
    "decoder's flags": {
        "tokenizer_config.json": {
            "added_tokens_decoder": {"2": {"content": "<|im_end|>", "special": True, "rstrip": True}}
        }
    },
    "added_tokens.json": {"added_tokens.json": {"<sep>": 302, "<tool>": 301}},
    "stale added_tokens.json": {"added_tokens.json": {"<tool>": 2}},
    "roles": {"tokenizer_config.json": {"image_token": "<tool>", "cls_token": "at", "sep_token": "<sep>"}},
    "named extras": {"tokenizer_config.json": {"extra_special_tokens": {"image_token": "<tool>"}}},
    "listed extras": {"tokenizer_config.json": {"additional_special_tokens": ["<sep>", "<tool>"]}},
    "map": {
        "special_tokens_map.json": {
            "eos_token": "<|im_start|>",
            "sep_token": {"content": "<sep>", "rstrip": True},
            "additional_special_tokens": ["<tool>"],
        }
    },
    "map beside a decoder": {
        "tokenizer_config.json": {"added_tokens_decoder": TOOL},
        "special_tokens_map.json": {"eos_token": "<|im_start|>", "unk_token": "<sep>"},
        "added_tokens.json": {"<sep>": 302},
    },
    "no BOS": {"tokenizer_config.json": {"bos_token": None}},
    "a class's roles": {"tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "eos_token": REMOVED}},
    "prefix space": {
        "tokenizer_config.json": {"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True}
    },
    "tool template": {
        "chat_template.jinja": "\n {{ 1 }}\n  \r\n",
        "additional_chat_templates/tool_use.jinja": "tools",
    },
}


@pytest.mark.parametrize("case", TOKENIZERS)
def test_tokenizer_files_give_transformers_ids(attn_run, tmp_path, case):
    folder = changed_copy(tmp_path, "gpt2", {"chat_template.jinja": ROLES} | TOKENIZERS[case])
    theirs = AutoTokenizer.from_pretrained(folder)
    text = "The cat<tool> sat <sep> on<|im_end|>  a mat"
    ours = attn_run.json("tokenize", "-m", folder, "--json", "--raw", "-p", text)
    assert ours["token_ids"] == theirs(text).input_ids
    chat = theirs.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    ours = attn_run.json(
        "tokenize", "-m", folder, "--json", "--messages", "-", stdin='[{"role":"user","content":"Hi"}]'
    )
    assert ours["token_ids"] == theirs(chat, add_special_tokens=False).input_ids
