"""usage: save_source MODEL FOLDER. Saves the checkpoint that every engine starts from.

A decoder is saved again because llama.cpp's converter rejects the stale tensors in GPT-2's own file.
"""

import sys

import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.models import MODELS


def steady(model: torch.nn.Module) -> None:
    """Gives a random Qwen3.5 a memory and flatter logits, so that convert quantizes all of it."""
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            torch.nn.init.constant_(parameter, -4)
        elif name == "model.norm.weight":
            torch.nn.init.constant_(parameter, -0.75)


def main(name: str, folder: str) -> None:
    source = MODELS[name]
    if source.task != "generation":
        snapshot_download(source.hub_id, local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
        return
    dtype = torch.bfloat16 if source.stored_as == "bf16" else torch.float32
    if source.random_config:
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**source.random_config), dtype=dtype)
        if model.config.model_type == "qwen3_5_text":
            steady(model)
    else:
        model = AutoModelForCausalLM.from_pretrained(source.hub_id, dtype=dtype)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(source.hub_id).save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
