"""LoRA adapters that PEFT makes and saves, against the model that PEFT loads from them."""

import json
from pathlib import Path
from typing import Any

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from tokenizers import Tokenizer
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

from checkpoints import SMOLLM2_135M, load_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROMPT = [*range(3, 30), 300, 5, 6, 7]


def train(model: torch.nn.Module, settings: dict[str, Any], noise: float = 0.1) -> PeftModel:
    """Moves all that training would move."""
    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(**{"target_modules": ["q_proj"]} | settings)).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter += noise * torch.randn_like(parameter)
    return adapted


def ids_of(fixture: str, text: str) -> torch.Tensor:
    return torch.tensor([Tokenizer.from_file(str(FIXTURES / fixture / "tokenizer.json")).encode(text).ids])


def logprobs_of(model: torch.nn.Module, ids: list[int]) -> list[float]:
    """Of each token but the first."""
    logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return list(logprobs[range(len(ids) - 1), ids[1:]].tolist())


def check_scores(attn_run: Any, arguments: list[Any], theirs: torch.nn.Module, ids: list[int]) -> None:
    ours = attn_run.json("score", *arguments, "-t", 1, "--input", "-", stdin=json.dumps({"token_ids": ids}))
    assert ours["logprobs"] == pytest.approx(logprobs_of(theirs, ids), abs=2e-4)


# The base, the vocabulary that it is resized to, and the adapter's config.
CASES: dict[str, tuple[str, int | None, dict[str, Any]]] = {
    "patterns": ("llama", None, {"target_modules": "all-linear", "lora_alpha": 16,
                                 "rank_pattern": {"layers.1.mlp.up_proj": 3, "v_proj": 70},
                                 "alpha_pattern": {"^model.layers.0.*o_proj": 5.5}}),
    "rslora and dora": ("llama3", None, {"target_modules": ["q_proj", "down_proj", "embed_tokens", "lm_head"],
                                         "use_rslora": True, "use_dora": True, "bias": "all"}),
    "transposed dora": ("gpt2", None, {"target_modules": ["c_attn", "c_proj", "wte", "wpe", "lm_head"],
                                       "use_dora": True, "bias": "lora_only"}),
    "bias and norms": ("gpt2", None, {"target_modules": ["c_attn", "c_proj"], "lora_bias": True,
                                      "modules_to_save": ["ln_f", "ln_1"]}),
    "new bias": ("llama", None, {"target_modules": ["q_proj", "up_proj", "lm_head"], "lora_bias": True}),
    "fused": ("phi3", None, {"target_modules": "all-linear", "use_dora": True}),
    "renamed head": ("gpt_neox", None, {"target_modules": ["query_key_value", "embed_in", "lm_head"]}),
    "scaled embedding": ("gemma3", None, {"target_modules": ["embed_tokens"], "modules_to_save": ["norm"]}),
    "tied updates": ("llama", None, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "larger": ("llama", 320, {}),
    "smaller": ("mistral", 303, {}),
    "larger, embedding": ("llama", 320, {"target_modules": ["embed_tokens"]}),
    "larger, head": ("llama", 320, {"target_modules": ["lm_head"]}),
    "copied embedding": ("llama", None, {"modules_to_save": ["embed_tokens"]}),
    "copied head": ("llama", None, {"modules_to_save": ["lm_head"]}),
    "tied copies": ("llama", None, {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}),
    "larger, one copy": ("llama", 320, {"modules_to_save": ["embed_tokens"]}),
    "larger, two copies": ("llama", 320, {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "tokens": ("llama", None, {"trainable_token_indices": [5, 300, 9]}),
    "new tokens": ("llama", 310, {"trainable_token_indices": [5, 307, 308, 309]}),
    "new tokens alone": ("llama", 310, {"trainable_token_indices": [5, 307, 308, 309]}),
    "two sets": ("mistral", None, {"trainable_token_indices": {"embed_tokens": [5, 6], "lm_head": [7]}}),
    "two sets, tied": ("llama", None, {"trainable_token_indices": {"embed_tokens": [5, 6], "lm_head": [7]}}),
    "tokens of the head": ("llama", None, {"trainable_token_indices": {"lm_head": [7]}}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_an_adapter_gives_pefts_probabilities(attn_run: Any, tmp_path: Path, case: str) -> None:
    name, vocabulary, settings = CASES[case]
    bases = [load_model(FIXTURES / name) for _ in range(2)]
    for base in bases:
        base.resize_token_embeddings(vocabulary, mean_resizing=False)
    train(bases[0], settings).save_pretrained(tmp_path, save_embedding_layers="alone" not in case and "auto")
    theirs = PeftModel.from_pretrained(bases[1], tmp_path)

    check_scores(attn_run, ["-m", tmp_path], theirs, [*PROMPT, bases[1].config.vocab_size - 1, 3])


CLASSIFIERS = [
    ("bert", {"target_modules": ["query", "dense", "word_embeddings"], "bias": "all"}),
    ("roberta", {"target_modules": ["query", "value"], "use_dora": True, "bias": "all"}),
    ("distilbert", {"target_modules": ["q_lin"]}),
    ("mistral", {}),
    ("gpt2", {"target_modules": ["c_attn"]}),
]


@pytest.mark.parametrize(("name", "settings"), CLASSIFIERS)
def test_an_adapter_makes_a_classifier_of_its_base(
    attn_run: Any, tmp_path: Path, name: str, settings: Any
) -> None:
    base = AutoModelForSequenceClassification.from_pretrained(
        FIXTURES / name, num_labels=5, ignore_mismatched_sizes=True, dtype=torch.float32
    )
    saved = {"modules_to_save": ["pooler"]} if name == "bert" else {}  # The fixture has none.
    theirs = train(base, settings | saved | {"task_type": "SEQ_CLS"})
    theirs.save_pretrained(tmp_path)
    ours = attn_run.json("classify", "-m", tmp_path, "-t", 1, "-p", "The cat sat.")
    assert ours["logits"] == pytest.approx(theirs(ids_of(name, "The cat sat.")).logits[0].tolist(), abs=2e-4)


TRANSLATORS = [
    ("t5", {"target_modules": ["q", "v", "wo", "lm_head"]}),
    ("t5", {"target_modules": ["q"], "trainable_token_indices": list(range(301))}),
    ("flan_t5", {"target_modules": ["k", "wi_0", "lm_head", "embed_tokens"]}),
    ("bart", {"target_modules": ["q_proj", "fc1"], "modules_to_save": ["lm_head"], "bias": "all"}),
]


@pytest.mark.parametrize(("name", "settings"), TRANSLATORS)
def test_an_adapter_goes_on_both_stacks(attn_run: Any, tmp_path: Path, name: str, settings: Any) -> None:
    base = AutoModelForSeq2SeqLM.from_pretrained(FIXTURES / name, dtype=torch.float32)
    theirs = train(base, settings | {"task_type": "SEQ_2_SEQ_LM"})
    theirs.save_pretrained(tmp_path)
    row = json.dumps({"prompt": "The cat sat.", "continuation": "The dog went."})
    ours = attn_run.json("score", "-m", tmp_path, "-t", 1, "--input", "-", stdin=row)
    labels = ids_of(name, "The dog went.")
    logprobs = theirs(ids_of(name, "The cat sat."), labels=labels).logits.log_softmax(-1)
    assert ours["logprobs"] == pytest.approx(
        logprobs.gather(2, labels[..., None]).flatten().tolist(), abs=2e-4
    )


def test_an_adapter_of_a_real_model_brings_its_tokenizer(attn_run: Any, tmp_path: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2_135M)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<ask>"]})
    tokenizer.chat_template = "<ask>{{ messages[0].content }}<|im_end|>"
    tokenizer.save_pretrained(tmp_path)
    base = load_model(SMOLLM2_135M)
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    settings = {"target_modules": "all-linear", "r": 16, "lora_alpha": 32, "trainable_token_indices": [49152]}
    theirs = train(base, settings, noise=0.01)
    theirs.save_pretrained(tmp_path, save_embedding_layers=False)

    prompt = tokenizer.apply_chat_template([{"role": "user", "content": "Why is the sky blue?"}])["input_ids"]
    assert prompt[0] == 49152
    model = ["-m", SMOLLM2_135M, "--adapter", tmp_path]
    ours = attn_run.json(
        *model, "-p", "Why is the sky blue?", "-n", 16, "--ignore-eos", "--logprobs", 0, "--json"
    )
    assert ours["logprobs"] == pytest.approx(logprobs_of(theirs, prompt + ours["token_ids"])[-16:], abs=2e-4)
