"""Writes tiny random encoders and encoder-decoders to tests/fixtures, with what PyTorch computes for them.

usage: make_encoder_fixtures.py [NAME...]

Each folder is a Hugging Face model plus expected.safetensors, recorded in f32 with eager attention:
  source_ids, types  I32 [70]
  target_ids         I32 [67]                 encoder-decoders only
  states             F32 [70, width]          encoders only
  logits             F32 [rows, outputs]      of every eighth row from the last back, or of a classifier's one
"""

import shutil
import zlib
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers.processors import TemplateProcessing
from torch import Tensor

from byte_bpe import train_byte_bpe
from make_fixtures import (
    CONTEXT,
    FIXTURES,
    LENGTH,
    TOKENS,
    TRAINING_TEXT,
    VOCABULARY,
    Json,
    randomize,
    shape,
    write_json,
    write_named,
)
from torch_transformer import Config, TorchTranslator

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "[MASK]"]  # ids 0 to 3
TARGET_LENGTH = 67
LABELS = {"id2label": {"0": "cat", "1": "dog", "2": "river"}}
NARROW = {"width": 24, "ffn": 33}
T5 = {"model_type": "t5", "d_model": 40, "d_ff": 67, "num_layers": 2, "decoder_start_token_id": 1}

# The class that saves each, and its config.
MODELS: dict[str, tuple[str, Json]] = {
    "bert": ("BertForMaskedLM", shape("bert", layers=2, width=64, heads=2, ffn=70)),
    "bert_labels": ("BertForSequenceClassification", shape("bert", layers=2, heads=3, **NARROW) | LABELS),
    "roberta": ("RobertaForMaskedLM", shape("roberta", layers=2, heads=2, **NARROW, type_vocab_size=1)),
    "xlm_roberta": ("XLMRobertaForSequenceClassification",
                    shape("xlm-roberta", layers=1, heads=2, **NARROW, type_vocab_size=1, num_labels=1)),
    "distilbert": ("DistilBertForSequenceClassification",
                   {"model_type": "distilbert", "n_layers": 2, "dim": 24, "n_heads": 2, "hidden_dim": 33}
                   | LABELS),
    "mpnet": ("MPNetModel", shape("mpnet", layers=2, width=36, heads=3, ffn=41)),
    "t5": ("T5ForConditionalGeneration", T5 | {"num_heads": 3, "d_kv": 12}),
    "flan_t5": ("T5ForConditionalGeneration",
                T5 | {"num_heads": 2, "d_kv": 32, "num_decoder_layers": 1, "feed_forward_proj": "gated-gelu",
                      "tie_word_embeddings": False, "relative_attention_max_distance": 40}),
    "bart": ("BartForConditionalGeneration",
             {"model_type": "bart", "d_model": 24, "encoder_layers": 1, "decoder_layers": 2,
              "encoder_ffn_dim": 50, "decoder_ffn_dim": 50, "encoder_attention_heads": 2,
              "decoder_attention_heads": 2, "max_position_embeddings": 256, "scale_embedding": True}),
}  # fmt: skip
TRANSLATOR = "original_translator"


def write_tokenizer(folder: Path) -> None:
    tokenizer = train_byte_bpe([TRAINING_TEXT], TOKENS, SPECIAL_TOKENS)
    tokenizer.post_processor = TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    names = dict(zip(["bos_token", "pad_token", "eos_token", "mask_token"], SPECIAL_TOKENS, strict=True))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **names})


def run_transformers(folder: Path, name: str, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    class_name, settings = MODELS[name]
    ids = {"vocab_size": VOCABULARY, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    model_class = getattr(transformers, class_name)
    model = model_class(transformers.AutoConfig.for_model(**settings, **ids))
    if name == "flan_t5":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    randomize(model)
    for tensor, values in model.state_dict().items():
        if tensor == "final_logits_bias":
            values.normal_()
        elif tensor.endswith("Attention.q.weight"):  # T5 does not scale its scores.
            values.mul_(0.25)
    model.to(torch.bfloat16).save_pretrained(folder)

    model = model_class.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    if model.config.is_encoder_decoder:
        return {"logits": model(inputs["source_ids"], decoder_input_ids=inputs["target_ids"]).logits}
    del inputs["target_ids"]
    types = {"token_type_ids": inputs["types"]} if settings["model_type"] == "bert" else {}
    output = model(inputs["source_ids"], **types, output_hidden_states=True)
    return {"states": output.hidden_states[-1]} | ({"logits": output.logits} if "logits" in output else {})


def run_translator(folder: Path, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    model = TorchTranslator(Config(VOCABULARY, 24, 3, 2, 37, CONTEXT), decoder_layers=2).eval()
    randomize(model)
    model.save(folder, start_token=0, end_token=2)
    return {"logits": model(inputs["source_ids"], inputs["target_ids"])}


@torch.no_grad()
def write_fixture(name: str) -> None:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    torch.manual_seed(zlib.crc32(name.encode()))
    inputs = {
        "source_ids": torch.randint(len(SPECIAL_TOKENS), TOKENS, (1, LENGTH)),
        "types": (torch.arange(LENGTH) >= LENGTH // 3).long()[None],
        "target_ids": torch.randint(len(SPECIAL_TOKENS), TOKENS, (1, TARGET_LENGTH)),
    }
    outputs = run_translator(folder, inputs) if name == TRANSLATOR else run_transformers(folder, name, inputs)
    tensors = {key: ids[0].int() for key, ids in inputs.items()} | {
        key: rows[0] for key, rows in outputs.items()
    }
    if "logits" in tensors and tensors["logits"].dim() == 2:
        tensors["logits"] = tensors["logits"][(len(tensors["logits"]) - 1) % 8 :: 8].contiguous()
    versions = f"transformers {transformers.__version__}, torch {torch.__version__}"
    save_file(tensors, folder / "expected.safetensors", {"recorded_with": versions})
    write_tokenizer(folder)
    print(f"{name}: {sum(file.stat().st_size for file in folder.iterdir()) // 1000} kB")


if __name__ == "__main__":
    write_named([*MODELS, TRANSLATOR], write_fixture, __doc__)
