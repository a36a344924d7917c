"""The models that engines are compared on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Task = Literal["generation", "embedding", "translation"]


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    hub_id: str
    context: int
    stored_as: str = "bf16"
    # With a config, the weights are random, and only the tokenizer comes from the Hub.
    random_config: dict[str, Any] | None = None
    draft: "Model | None" = None  # a smaller one that can guess for it
    file: Path | None = None  # a user's own, which engines run as it is
    task: Task = "generation"


SMOLLM2_135M = Model("smollm2-135m", "SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", context=8192)

QWEN3_CONFIG = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
}

QWEN3_5_CONFIG = {
    "model_type": "qwen3_5_text",
    "vocab_size": 248320,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 16,
    "max_position_embeddings": 262144,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
}

LFM2_CONFIG = {
    "model_type": "lfm2",
    "vocab_size": 65536,
    "hidden_size": 1024,
    "intermediate_size": 6656,
    "num_hidden_layers": 16,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "full_attn_idxs": [2, 5, 8, 10, 12, 14],
}

MODELS = {
    model.name: model
    for model in (
        SMOLLM2_135M,
        Model("smollm2-360m", "SmolLM2-360M", "HuggingFaceTB/SmolLM2-360M-Instruct", context=8192),
        Model(
            "smollm2-1.7b", "SmolLM2-1.7B", "HuggingFaceTB/SmolLM2-1.7B-Instruct", 8192, draft=SMOLLM2_135M
        ),
        Model("gpt2", "GPT-2", "openai-community/gpt2", context=1024, stored_as="f32"),
        Model("qwen3-shape", "Qwen3-0.6B's shape", SMOLLM2_135M.hub_id, 40960, random_config=QWEN3_CONFIG),
        Model(
            "qwen3.5-shape", "Qwen3.5-0.8B's shape", SMOLLM2_135M.hub_id, 262144, random_config=QWEN3_5_CONFIG
        ),
        Model("lfm2-shape", "LFM2-350M's shape", SMOLLM2_135M.hub_id, 128000, random_config=LFM2_CONFIG),
        Model("minilm", "all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2", 512, task="embedding"),
        Model("t5-small", "t5-small", "google-t5/t5-small", 512, task="translation"),
    )
}
