"""Quantized models against their originals."""

import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"


@pytest.fixture(scope="module")
def texts(data):
    """Paragraphs, and then their first sentences."""
    lines = (data / "wiki.test.raw").read_text().splitlines()
    paragraphs = [line.strip() for line in lines if len(line) > 300][::100][:16]
    return paragraphs + [paragraph.split(" . ")[0] for paragraph in paragraphs]


@pytest.fixture(scope="module")
def true_vectors(texts):
    return SentenceTransformer(MINILM, device="cpu").encode(texts, batch_size=1)


@pytest.mark.parametrize(("precision", "least"), [("q8", 0.9995), ("q4", 0.99)])
def test_quantized_embeddings_stay_close(attn_run, tmp_path, texts, true_vectors, precision, least):
    model = tmp_path / "m.bin"
    attn_run("convert", "-m", MINILM, "--precision", precision, "--output", model)
    stdin = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    ours = np.array(
        [json.loads(line)["embedding"] for line in attn_run("embed", "-m", model, stdin=stdin).splitlines()]
    )
    cosines = (ours * true_vectors).sum(axis=1)  # both are normalized
    assert least <= cosines[:16].mean() < 0.99999
    assert least <= cosines[16:].mean() < 0.99999
    reported = attn_run.json("info", "-m", model, "--json")["cosine"]
    assert 1 - reported == pytest.approx(1 - cosines.mean(), rel=0.5)


def test_t5_translates_with_every_matrix_in_q8(attn_run, tmp_path):
    model = tmp_path / "m.bin"
    attn_run("convert", "-m", T5, "--output", model)
    assert 0 < attn_run.json("info", "-m", model, "--json")["kl"] <= 0.01
    with model.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    assert {entry["dtype"] for name, entry in header.items() if name.endswith(".panels")} == {"I8"}
    # transformers' documentation has this translation.
    prompt = "translate English to German: The house is wonderful."
    assert attn_run("generate", "-m", model, "-p", prompt).strip() == "Das Haus ist wunderbar."


@pytest.mark.parametrize(
    "options",
    [
        "--temperature 0",
        "--temperature 1.5 --top-k 4 --seed 1",
        "--temperature 1 --top-k 0 --seed 1",
        "--temperature 0 --repetition-penalty 3",
        "--temperature 0 --no-repeat-ngram 1",
    ],
)
def test_a_shortlist_of_the_head_changes_no_token(attn_run, options):
    """Log-probabilities need the whole head."""
    arguments = (
        "-m",
        GPT2,
        "--precision",
        "q8",
        "-p",
        "The history of",
        "-n",
        150,
        "--json",
        *options.split(),
    )
    whole = attn_run.json(*arguments, "--ignore-eos", "--logprobs", 0)
    assert attn_run.json(*arguments, "--ignore-eos")["token_ids"] == whole["token_ids"]
