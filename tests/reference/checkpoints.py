"""The published models that the reference checks use, and how they are loaded."""

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

GPT2 = "openai-community/gpt2"
GPT2_MEDIUM = "openai-community/gpt2-medium"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_360M = "HuggingFaceTB/SmolLM2-360M-Instruct"
PYTHIA_70M = "EleutherAI/pythia-70m"


def load_model(name, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype, attn_implementation="eager")


def load_tokenizer(name):
    """Straight from tokenizer.json, since AutoTokenizer may swap in its own class's pre-tokenizer."""
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def chat_ids(name, messages):
    templates = AutoTokenizer.from_pretrained(name)
    text = templates.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return load_tokenizer(name).encode(text, add_special_tokens=False).ids
