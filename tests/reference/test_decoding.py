"""Beam search, encoder-decoders and mask filling against transformers."""

import itertools
import json
import re

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoModelForSeq2SeqLM, AutoTokenizer

from checkpoints import GPT2, load_model

T5_SMALL = "google-t5/t5-small"
FLAN_T5_SMALL = "google/flan-t5-small"
LOGPROB_TOLERANCE = 2e-3

NAMES_IN_TRANSFORMERS = {
    "beams": "num_beams",
    "samples": "num_return_sequences",
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "forced_last": "forced_eos_token_id",
    "stop": "stop_strings",
}


def run_rows(attn_run, command, name, rows, *options):
    lines = attn_run(command, "-m", name, "--input", "-", *options, stdin="\n".join(map(json.dumps, rows)))
    return [json.loads(line) for line in lines.splitlines()]


def written(sequence, start, end_token):
    """The tokens of a padded sequence from `start` up to its end token."""
    ids = sequence[start:].tolist()
    return ids[: ids.index(end_token)] if end_token in ids else ids


def search(model, ids, request, **more):
    """transformers' best sequences for a request of ours, each with its score."""
    settings = {NAMES_IN_TRANSFORMERS.get(name, name): value for name, value in request.items()}
    found = model.generate(ids, **settings, **more, return_dict_in_generate=True, output_scores=True)
    return zip(found.sequences, found.sequences_scores.tolist(), strict=True)


def test_beam_search_on_gpt2_finds_the_texts_of_transformers(attn_run):
    story = (
        "The lighthouse keeper counted the ships. " * 8 + "At last he"
    )  # its beams split across a page's end
    ends_soon = "Thanks for reading, and see you all next"
    cases = [
        (story, {"beams": 3, "no_repeat_ngram": 2, "max_tokens": 10}),
        ("The capital of France is", {"beams": 4, "samples": 3, "repetition_penalty": 1.3, "max_tokens": 6}),
        (ends_soon, {"beams": 3, "length_penalty": 0.0, "max_tokens": 8}),
        (
            ends_soon,
            {"beams": 2, "length_penalty": -1.0, "min_tokens": 5, "forced_last": 13, "max_tokens": 8},
        ),
        ("My dog is", {"beams": 2, "stop": [".", ","], "max_tokens": 12}),
    ]
    results = iter(run_rows(attn_run, "batch", GPT2, [{"prompt": text, **case} for text, case in cases]))
    model, tokenizer = load_model(GPT2), AutoTokenizer.from_pretrained(GPT2)
    for text, case in cases:
        ids = tokenizer(text, return_tensors="pt").input_ids
        for sequence, score in search(model, ids, case, tokenizer=tokenizer):
            result = next(results)
            assert result["token_ids"] == written(sequence, ids.shape[1], tokenizer.eos_token_id), case
            assert result["beam_score"] == pytest.approx(score, abs=LOGPROB_TOLERANCE), case


@pytest.mark.parametrize(("family", "bias"), [("flan_t5", 3.0), ("bart", 6.0)])
def test_beams_end_and_rank_as_in_transformers_under_every_rule(attn_run, pytestconfig, family, bias):
    folder = pytestconfig.rootpath / "tests/fixtures" / family
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    end = model.generation_config.eos_token_id
    rules = itertools.product((True, False, "never"), (-1.0, 0.0, 1.0, 2.0), (2, 5))
    cases = [
        {
            "early_stopping": when,
            "length_penalty": penalty,
            "beams": beams,
            "samples": beams,
            "max_tokens": 12,
        }
        for when, penalty, beams in rules
    ]
    rows = [{"prompt_ids": [0, 40 + index, 90, end], **case} for index, case in enumerate(cases)]
    # The bias makes texts end at various lengths.
    results = iter(
        run_rows(attn_run, "batch", folder, rows, "--logit-bias", f"{end}={bias}", "--no-repeat-ngram", 2)
    )
    lengths = set()
    for row, case in zip(rows, cases, strict=True):
        found = search(
            model,
            torch.tensor([row["prompt_ids"]]),
            case,
            sequence_bias=[[[end], bias]],
            no_repeat_ngram_size=2,
        )
        for sequence, score in found:
            result = next(results)
            assert result["token_ids"] == written(sequence, 1, end), case
            assert result["beam_score"] == pytest.approx(score, abs=LOGPROB_TOLERANCE), case
            lengths.add(len(result["token_ids"]))
    assert len(lengths) > 4


def test_t5_translates_50_sentences_with_beams_as_transformers_does(attn_run, data):
    text = (data / "wiki.test.raw").read_text()
    sentences = re.findall(r"(?<= \. )[A-Z][a-z]+(?: [A-Za-z]+){5,11}(?= \. )", text)[:50]
    assert len(sentences) == 50
    prompts = [f"translate English to German: {sentence}." for sentence in sentences]
    results = run_rows(attn_run, "batch", T5_SMALL, [{"prompt": p} for p in prompts], "--beams", 4, "-n", 48)

    model, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(T5_SMALL),
        AutoTokenizer.from_pretrained(T5_SMALL),
    )
    found = model.generate(
        **tokenizer(prompts, return_tensors="pt", padding=True), num_beams=4, max_new_tokens=48
    )
    assert [result["token_ids"] for result in results] == [
        written(row, 1, tokenizer.eos_token_id) for row in found
    ]
    assert [result["text"] for result in results] == tokenizer.batch_decode(found, skip_special_tokens=True)


def test_flan_t5_answers_and_scores_as_transformers_does(attn_run):
    prompts = ["Answer the question. What colour is the sky?", "Translate to French: I like green apples."]
    targets = ["blue", "J'aime les pommes."]
    model = AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5_SMALL)
    tokenizer = AutoTokenizer.from_pretrained(FLAN_T5_SMALL)

    def logprobs(prompt, ids):
        labels = torch.tensor([ids])
        logits = model(**tokenizer(prompt, return_tensors="pt"), labels=labels).logits
        return pytest.approx(
            logits.log_softmax(-1).gather(2, labels[..., None]).flatten().tolist(), abs=LOGPROB_TOLERANCE
        )

    rows = [{"prompt": prompt, "logprobs": 0} for prompt in prompts]
    rows.append({"prompt": prompts[0], "choices": ["blue", "a sort of green"]})
    *answers, chosen = run_rows(attn_run, "batch", FLAN_T5_SMALL, rows, "-n", 16)
    for prompt, answer in zip(prompts, answers, strict=True):
        found = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=16)[0]
        assert answer["token_ids"] == written(found, 1, tokenizer.eos_token_id)
        assert answer["text"] == tokenizer.decode(found, skip_special_tokens=True)
        assert answer["logprobs"] == logprobs(prompt, answer["token_ids"])
    assert chosen["text"] == "blue"

    rows = [
        {"prompt": prompt, "continuation": target} for prompt, target in zip(prompts, targets, strict=True)
    ]
    for row, result in zip(rows, run_rows(attn_run, "score", FLAN_T5_SMALL, rows), strict=True):
        assert result["logprobs"] == logprobs(
            row["prompt"], tokenizer(text_target=row["continuation"]).input_ids
        )


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_masks_are_filled_as_transformers_fills_them(attn_run, name):
    model, tokenizer = AutoModelForMaskedLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    texts = ["Paris is the _ of France.", "_ drank a cup of _ at the Café Müller, and then _ home."]
    texts = [text.replace("_", tokenizer.mask_token) for text in texts]
    results = run_rows(
        attn_run, "batch", name, [{"text": text} for text in texts], "-p", "{{ text }}", "--logprobs", 5
    )
    for text, result in zip(texts, results, strict=True):
        ids = tokenizer(text, return_tensors="pt").input_ids
        best = model(ids).logits[ids == tokenizer.mask_token_id].log_softmax(-1).topk(5)
        assert result["token_ids"] == best.indices[:, 0].tolist()
        assert result["logprobs"] == pytest.approx(best.values[:, 0].tolist(), abs=LOGPROB_TOLERANCE)
        assert [[entry["id"] for entry in top] for top in result["top_logprobs"]] == best.indices.tolist()
    assert results[0]["text"] == "capital"
    assert results[0]["filled"].lower() == "paris is the capital of france."
