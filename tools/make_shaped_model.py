"""Writes a folder with a published model's shape and random bf16 weights, for timing and for checks at scale.

usage: make_shaped_model.py SHAPE FOLDER

The tokenizer is SmolLM2's, with its chat template, or the fixtures' if the shape has too few tokens for that.
"""

import json
import math
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

from make_fixtures import Json, rope, shape, write_tokenizer

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER_SIZE = 49_152

SHAPES: dict[str, Json] = {
    "qwen3-0.6b": shape(
        "qwen3", layers=28, width=1024, heads=16, ffn=3072, num_key_value_heads=8, head_dim=128,
        vocab_size=151_936, max_position_embeddings=40_960, rope_parameters=rope(1e6),
        tie_word_embeddings=True, architectures=["Qwen3ForCausalLM"]),
    "qwen2.5-0.5b": shape(
        "qwen2", layers=24, width=896, heads=14, ffn=4864, num_key_value_heads=2,
        vocab_size=151_936, max_position_embeddings=32_768, rope_parameters=rope(1e6),
        tie_word_embeddings=True, architectures=["Qwen2ForCausalLM"]),
    "tinyllama-1.1b": shape(
        "llama", layers=22, width=2048, heads=32, ffn=5632, num_key_value_heads=4,
        vocab_size=32_000, max_position_embeddings=2048, rope_parameters=rope(1e4), rms_norm_eps=1e-5,
        architectures=["LlamaForCausalLM"]),
    "gemma-3-270m": shape(
        "gemma3_text", layers=18, width=640, heads=4, ffn=2048, num_key_value_heads=1, head_dim=256,
        vocab_size=262_144, max_position_embeddings=32_768, sliding_window=512, query_pre_attn_scalar=256,
        architectures=["Gemma3ForCausalLM"]),
}  # fmt: skip


def random_weights(config: Json) -> dict[str, torch.Tensor]:
    """Norms that change nothing, and matrices that keep their input's deviation."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    weights = {}
    for name, parameter in model.named_parameters():
        weights[name] = torch.zeros(parameter.shape, dtype=torch.bfloat16)
        if "norm" not in name:
            reach = math.sqrt(3 / parameter.shape[-1])
            weights[name].uniform_(-reach, reach)
        elif config["model_type"] != "gemma3_text":  # Gemma's norms add the 1 themselves.
            weights[name].fill_(1)
    return weights


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in SHAPES:
        sys.exit(f"{__doc__}\nshapes: {', '.join(SHAPES)}")
    config: Json = SHAPES[sys.argv[1]] | {"dtype": "bfloat16", "bos_token_id": 1, "eos_token_id": 2}
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    torch.manual_seed(0)
    save_file(random_weights(config), folder / "model.safetensors", {"format": "pt"})
    if config["vocab_size"] < TOKENIZER_SIZE:
        write_tokenizer(folder, chat=True)
    else:
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(hf_hub_download(TOKENIZER, file), folder / file)


if __name__ == "__main__":
    main()
