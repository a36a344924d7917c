"""The newer decoder families against transformers, where the recorded fixtures do not reach."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from checkpoints import load_model
from test_adapters import check_scores, train
from test_model_files import FIXTURES, REMOVED, changed_copy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXT = [40 + index * index % 11 for index in range(90)]
SU = {"type": "su", "short_factor": [1.5] * 6, "long_factor": [3] * 6, "factor": 2.0}
CONFIGS = [
    ("smollm3", {"no_rope_layers": [0, 1, 0, 1], "use_sliding_window": True, "sliding_window": 7}),
    ("smollm3", {"no_rope_layer_interval": 2, "rope_theta": 50.0}),
    ("granite", {"attention_multiplier": REMOVED, "logits_scaling": REMOVED, "residual_multiplier": 0.22}),
    ("granite4", {"position_embedding_type": "nope"}),
    ("phi3", {"rope_parameters": REMOVED, "sliding_window": None}),
    ("phi3", {"rope_parameters": REMOVED, "rope_scaling": SU, "partial_rotary_factor": 0.75}),
    ("olmo2", {"rms_norm_eps": REMOVED, "num_attention_heads": 1}),
    ("gemma2", {"attn_logit_softcapping": REMOVED, "final_logit_softcapping": None}),
    ("gemma2", {"layer_types": ["full_attention", "sliding_attention"], "attn_logit_softcapping": None}),
    ("gpt_neo", {"attention_types": [[["local"], 3]], "window_size": 2}),
]


@pytest.mark.parametrize(("name", "change"), CONFIGS)
def test_a_config_gives_transformers_probabilities(
    attn_run: Any, tmp_path: Path, name: str, change: Any
) -> None:
    folder = changed_copy(tmp_path, name, {"config.json": change})
    check_scores(attn_run, ["-m", folder], load_model(folder), TEXT)


def test_longrope_changes_its_factors_where_transformers_does(attn_run: Any) -> None:
    """The fixture's original length is 66. Each token is predicted as from the text so far alone."""
    ids = ",".join(map(str, TEXT[:60]))
    options = ["--prompt-ids", ids, "-n", 12, "--ignore-eos", "--logprobs", 0, "--json"]
    ours = attn_run.json("-m", FIXTURES / "phi3", "-t", 1, *options)
    model = load_model(FIXTURES / "phi3")
    text = TEXT[:60] + ours["token_ids"]
    theirs = [
        model(torch.tensor([text[:at]])).logits[0, -1].log_softmax(-1)[text[at]].item()
        for at in range(60, 72)
    ]
    assert ours["logprobs"] == pytest.approx(theirs, abs=2e-4)


@pytest.mark.parametrize("as_published", [True, False])
def test_a_model_with_a_vision_tower_runs_on_text(attn_run: Any, tmp_path: Path, as_published: bool) -> None:
    text = json.loads((FIXTURES / "gemma3/config.json").read_text())
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision)
    whole = AutoModelForImageTextToText.from_config(
        config, attn_implementation="eager", dtype=torch.float32
    ).eval()
    whole.model.language_model.load_state_dict(load_model(FIXTURES / "gemma3").model.state_dict())
    base = tmp_path / "base"
    whole.save_pretrained(base, save_original_format=as_published)
    shutil.copy(FIXTURES / "gemma3/tokenizer.json", base)
    check_scores(attn_run, ["-m", base], whole, TEXT)

    adapted = train(whole, {"target_modules": ["q_proj", "lm_head"]})  # The tower has a q_proj too.
    adapted.save_pretrained(tmp_path / "adapter")
    check_scores(attn_run, ["-m", base, "--adapter", tmp_path / "adapter"], adapted, TEXT)
