"""Writes tiny random models of every family to tests/fixtures, with what PyTorch computes for them.

usage: make_fixtures.py [NAME...]

Each folder is a Hugging Face model plus expected.safetensors, recorded in f32 with eager attention:
  token_ids  I32 [70]
  logits     F32 [70, vocabulary]
  queries    I32 [8]
  attention  F32 [layers that attend, heads, queries, 70]
"""

import json
import math
import shutil
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

from byte_bpe import train_byte_bpe
from torch_transformer import Config, TorchTransformer

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
TOKENS = 301
VOCABULARY = 307  # Real embeddings are often padded past the tokenizer's size.
CONTEXT = 512
LENGTH = 70  # Crosses a cache page of 64 positions.
QUERIES = [0, 1, 7, 17, 40, 63, 64, 69]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]  # ids 0, 1 and 2

TRAINING_TEXT = """\
The cat sat on the mat, and the dog sat on the log. Then the cat and the dog went to the river.
Hello there, said the user. Hello, said the assistant, is there anything in the water?
Once upon a time there was a thing that looked at other things, and that is attention.
"""

CHAT_TEMPLATE = """\
{% for message in messages %}
{{ '<|im_start|>' + message['role'] }}
{{ message['content'] + '<|im_end|>' }}
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}"""


@dataclass(frozen=True)
class Family:
    """A model that transformers implements."""

    config: Json
    v4: Json  # The settings whose spelling changed in transformers 5, in the older form,
    v5: Json  # and in the newer.
    spelling: str  # The form that config.json has.
    dtype: str = "bfloat16"
    shard_size: str = "1GB"
    both_spellings: bool = False  # Also writes the other form, as config.v4.json or config.v5.json.
    chat: bool = False

    def spelled(self, spelling: str) -> Json:
        changed = (
            self.v4 | {"torch_dtype": self.dtype} if spelling == "v4" else self.v5 | {"dtype": self.dtype}
        )
        return self.config | changed | {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}


def shape(model_type: str, *, layers: int, width: int, heads: int, ffn: int, **settings: object) -> Json:
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": ffn,
        "max_position_embeddings": CONTEXT,
        **settings,
    }


def rope(theta: float, rope_type: str = "default", **scaling: object) -> Json:
    return {"rope_type": rope_type, "rope_theta": theta, **scaling}


LLAMA3_SCALING = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
YARN_SCALING = {"factor": 16.0, "original_max_position_embeddings": 32}
LONGROPE_FACTORS = {
    "short_factor": [1.0, 1.0, 1.25, 1.5, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 4.0, 8.0, 16.0, 32.0],
}
GRANITE_SCALES = {
    "embedding_multiplier": 6,
    "attention_multiplier": 0.125,
    "residual_multiplier": 0.25,
    "logits_scaling": 0.75,
}

FAMILIES = {
    "gpt2": Family(
        {"model_type": "gpt2", "n_layer": 2, "n_embd": 48, "n_head": 2, "n_inner": 67, "n_positions": CONTEXT,
         "activation_function": "gelu_new", "layer_norm_epsilon": 1e-4},
        v4={}, v5={}, spelling="v4", dtype="float32",
    ),
    "llama": Family(
        shape("llama", layers=3, width=72, heads=6, ffn=99, num_key_value_heads=2, hidden_act="silu",
              rms_norm_eps=1e-4, tie_word_embeddings=True),
        v4={"rope_theta": 100000, "rope_scaling": None}, v5={}, spelling="v4", chat=True,
    ),
    "llama3": Family(
        shape("llama", layers=2, width=72, heads=4, ffn=85, num_key_value_heads=2, head_dim=24,
              attention_bias=True, mlp_bias=True, tie_word_embeddings=False),
        v4={"rope_theta": 500000.0, "rope_scaling": {"rope_type": "llama3", **LLAMA3_SCALING}},
        v5={"rope_parameters": rope(500000.0, "llama3", **LLAMA3_SCALING)},
        spelling="v5", dtype="float16", shard_size="100KB", both_spellings=True,
    ),
    "gpt_neox": Family(
        shape("gpt_neox", layers=2, width=72, heads=3, ffn=131, hidden_act="gelu", layer_norm_eps=1e-4,
              use_parallel_residual=True, tie_word_embeddings=False),
        v4={"rotary_pct": 0.5, "rotary_emb_base": 5000}, v5={}, spelling="v4", dtype="float16",
    ),
    "qwen2": Family(
        shape("qwen2", layers=3, width=70, heads=7, ffn=101, num_key_value_heads=1, use_sliding_window=True,
              sliding_window=21, max_window_layers=1, tie_word_embeddings=True),
        v4={"rope_theta": 1000.0, "rope_scaling": {"type": "yarn", **YARN_SCALING}}, v5={}, spelling="v4",
    ),
    "qwen3": Family(
        shape("qwen3", layers=2, width=56, heads=4, ffn=75, num_key_value_heads=2, head_dim=80,
              sliding_window=None, use_sliding_window=False, tie_word_embeddings=True),
        v4={}, v5={"rope_parameters": rope(1000000.0, "linear", factor=2.5)}, spelling="v5",
    ),
    "mistral": Family(
        shape("mistral", layers=2, width=72, heads=3, ffn=129, num_key_value_heads=1, sliding_window=5,
              rms_norm_eps=1e-5, tie_word_embeddings=False),
        v4={}, v5={"rope_parameters": rope(20000.0)}, spelling="v5",
    ),
    "gemma3": Family(
        shape("gemma3_text", layers=3, width=72, heads=4, ffn=77, num_key_value_heads=1, head_dim=24,
              hidden_activation="gelu_pytorch_tanh", query_pre_attn_scalar=96, sliding_window=12,
              final_logit_softcapping=15.0, attn_logit_softcapping=None),
        v4={"sliding_window_pattern": 2, "rope_theta": 200000.0, "rope_local_base_freq": 500.0,
            "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        v5={"layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
            "rope_parameters": {"full_attention": rope(200000.0, "linear", factor=4.0),
                                "sliding_attention": rope(500.0)}},
        spelling="v5", both_spellings=True,
    ),
    "gpt_neo": Family(
        {"model_type": "gpt_neo", "num_layers": 3, "hidden_size": 24, "num_heads": 2, "intermediate_size": 35,
         "max_position_embeddings": 128, "attention_types": [[["global"], 1], [["local", "global"], 1]],
         "window_size": 9},
        v4={}, v5={}, spelling="v4",
    ),
    "smollm3": Family(
        shape("smollm3", layers=4, width=32, heads=2, ffn=35, num_key_value_heads=1, pad_token_id=0),
        v4={}, v5={}, spelling="v4",
    ),
    "granite": Family(
        shape("granite", layers=2, width=40, heads=2, ffn=45, num_key_value_heads=1, tie_word_embeddings=True,
              **GRANITE_SCALES),
        v4={"rope_theta": 5000.0}, v5={}, spelling="v4",
    ),
    "granite4": Family(
        shape("granitemoehybrid", layers=2, width=32, heads=2, ffn=7, shared_intermediate_size=45,
              num_key_value_heads=1, layer_types=["attention"] * 2, num_local_experts=0,
              num_experts_per_tok=0, mamba_n_heads=2, position_embedding_type="rope",
              tie_word_embeddings=True, **GRANITE_SCALES),
        v4={"rope_theta": 5000.0}, v5={}, spelling="v4",
    ),
    "phi3": Family(
        shape("phi3", layers=2, width=32, heads=2, ffn=45, num_key_value_heads=1, sliding_window=50,
              original_max_position_embeddings=66, pad_token_id=0, tie_word_embeddings=True),
        v4={"partial_rotary_factor": 0.75, "rope_scaling": {"type": "longrope", **LONGROPE_FACTORS}},
        v5={"rope_parameters": rope(10000.0, "longrope", partial_rotary_factor=0.75, **LONGROPE_FACTORS)},
        spelling="v5", both_spellings=True,
    ),
    "olmo2": Family(
        shape("olmo2", layers=2, width=32, heads=2, ffn=45, rms_norm_eps=1e-2),
        v4={"rope_theta": 500000}, v5={}, spelling="v4",
    ),
    "gemma2": Family(
        shape("gemma2", layers=2, width=32, heads=2, ffn=45, num_key_value_heads=1, head_dim=24,
              query_pre_attn_scalar=40, sliding_window=12, attn_logit_softcapping=4.0,
              final_logit_softcapping=15.0),
        v4={}, v5={}, spelling="v4",
    ),
    "lfm2": Family(
        {"model_type": "lfm2", "num_hidden_layers": 4, "hidden_size": 72, "num_attention_heads": 6,
         "num_key_value_heads": 2, "max_position_embeddings": CONTEXT, "norm_eps": 1e-4,
         "block_multiple_of": 7, "block_ffn_dim_multiplier": 0.9},
        v4={"block_ff_dim": 50, "full_attn_idxs": [1, 2], "rope_theta": 1e6},
        v5={"intermediate_size": 50, "layer_types": ["conv", "full_attention", "full_attention", "conv"]},
        spelling="v5", both_spellings=True,
    ),
    "qwen3_5": Family(
        shape("qwen3_5_text", layers=5, width=40, heads=4, ffn=35, num_key_value_heads=2, head_dim=24,
              linear_num_key_heads=2, linear_num_value_heads=6, linear_key_head_dim=12,
              linear_value_head_dim=10, tie_word_embeddings=True),
        v4={"full_attention_interval": 2, "rope_theta": 500.0},
        v5={"layer_types": ["linear_attention", "full_attention"] * 2 + ["linear_attention"],
            "rope_parameters": rope(500.0, partial_rotary_factor=0.25, mrope_section=[1, 1, 1],
                                    mrope_interleaved=True)},
        spelling="v5", both_spellings=True,
    ),
}  # fmt: skip

# The 2017 decoder, and whether its head is tied.
ORIGINALS = {
    "original": (Config(VOCABULARY, 66, 3, 2, 37, CONTEXT, "relu", False, 1e-5), True),
    "original_norm_first": (Config(VOCABULARY, 40, 5, 3, 83, CONTEXT, "gelu", True, 1e-2), False),
}


def write_json(path: Path, value: Json) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_tokenizer(folder: Path, *, chat: bool) -> None:
    tokenizer = train_byte_bpe([TRAINING_TEXT], TOKENS, SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|endoftext|>",
        "eos_token": "<|im_end|>" if chat else "<|endoftext|>",
        "model_max_length": CONTEXT,
    }
    write_json(
        folder / "tokenizer_config.json", settings | ({"chat_template": CHAT_TEMPLATE} if chat else {})
    )
    write_json(folder / "generation_config.json", {"bos_token_id": 0, "eos_token_id": [2, 0] if chat else 0})


def randomize(model: nn.Module) -> None:
    """Gives scores and logits a deviation near 2, so that attention is sharp and every weight matters."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.2)
        elif name.endswith("A_log"):  # Some heads then remember for longer than a page.
            nn.init.uniform_(parameter, -6, 0)
        elif parameter.dim() == 1:
            nn.init.normal_(parameter, mean=1.2, std=0.25)
        else:
            stored_as_input_by_output = ".c_" in name  # GPT-2's Conv1D
            inputs = parameter.shape[0 if stored_as_input_by_output else 1]
            nn.init.normal_(parameter, std=1.2 / math.sqrt(inputs))


def write_expected(folder: Path, token_ids: Tensor, logits: Tensor, attention: Sequence[Tensor]) -> None:
    """Takes a batch of one, and attention as a tensor per layer."""
    tensors = {
        "token_ids": token_ids[0].int(),
        "logits": logits[0],
        "queries": torch.tensor(QUERIES, dtype=torch.int32),
        "attention": torch.cat(list(attention))[:, :, QUERIES].contiguous(),
    }
    versions = f"transformers {transformers.__version__}, torch {torch.__version__}"
    save_file(tensors, folder / "expected.safetensors", {"recorded_with": versions})


def run_transformers(folder: Path, config_name: str, token_ids: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
    """Logits and attention of the files as written, so the record holds for the rounded weights."""
    config = AutoConfig.from_pretrained(folder / config_name)
    model = AutoModelForCausalLM.from_pretrained(
        folder, config=config, dtype=torch.float32, attn_implementation="eager"
    )
    output = model(token_ids, output_attentions=True)
    return output.logits, output.attentions


def write_family(folder: Path, family: Family, token_ids: Tensor) -> None:
    config = family.spelled(family.spelling)
    write_json(folder / "config.json", config)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=family.dtype)
    randomize(model)
    model.save_pretrained(folder, max_shard_size=family.shard_size)
    write_json(folder / "config.json", config)  # save_pretrained respells it.

    logits, attention = run_transformers(folder, "config.json", token_ids)
    write_expected(folder, token_ids, logits, attention)
    if family.both_spellings:
        other = "v4" if family.spelling == "v5" else "v5"
        write_json(folder / f"config.{other}.json", family.spelled(other))
        if not torch.equal(logits, run_transformers(folder, f"config.{other}.json", token_ids)[0]):
            sys.exit(f"{folder.name}: the two spellings of the config give different logits")


def write_original(folder: Path, config: Config, tied: bool, token_ids: Tensor) -> None:
    model = TorchTransformer(config, tied=tied).eval()
    randomize(model)
    model.save(folder)
    write_expected(folder, token_ids, model(token_ids), model.attention(token_ids))


@torch.no_grad()
def write_fixture(name: str) -> None:
    folder = FIXTURES / name
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    torch.manual_seed(zlib.crc32(name.encode()))
    token_ids = torch.randint(len(SPECIAL_TOKENS), TOKENS, (1, LENGTH))
    if name in FAMILIES:
        write_family(folder, FAMILIES[name], token_ids)
    else:
        write_original(folder, *ORIGINALS[name], token_ids)
    write_tokenizer(folder, chat=name in FAMILIES and FAMILIES[name].chat)
    print(f"{name}: {sum(file.stat().st_size for file in folder.iterdir()) // 1000} kB")


def write_named(known: Sequence[str], write: Callable[[str], None], usage: str) -> None:
    """The fixtures that the command line names, or else all."""
    names = sys.argv[1:] or known
    if not set(names) <= set(known):
        sys.exit(f"{usage}\nnames: {', '.join(known)}")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    for name in names:
        write(name)


if __name__ == "__main__":
    write_named([*FAMILIES, *ORIGINALS], write_fixture, __doc__)
