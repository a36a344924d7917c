"""Dumps of encoders and encoder-decoders, against transformers' attention."""

import json

import jsonschema
import numpy
import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5 = "google-t5/t5-small"
TOLERANCE = 2e-4
# Past a page of the cache, and past the distances that a relative bias tells apart one by one.
LONG = "The keeper of the lighthouse counted the ships, and wrote their names in a book. " * 5


@pytest.fixture
def dump(attn_run, pytestconfig):
    schema = json.loads((pytestconfig.rootpath / "docs/attention.schema.json").read_text())

    def run(*arguments):
        document = attn_run.json(*arguments, "--dump-attention", "-")
        weights = numpy.array(document.pop("attention"))
        jsonschema.validate(document, schema)
        return document, weights

    return run


def stacked(layers):
    return torch.cat(layers).numpy()


@pytest.mark.parametrize("command", ["generate", "embed"])
def test_an_encoder_with_narrow_heads_reads_a_pair(dump, command):
    document, weights = dump(command, "-m", MINILM, "-p", LONG, "--pair", "Who counted them?")
    inputs = AutoTokenizer.from_pretrained(MINILM)(LONG, "Who counted them?", return_tensors="pt")
    model = AutoModel.from_pretrained(MINILM, attn_implementation="eager")
    assert document["token_ids"] == inputs["input_ids"][0].tolist()
    assert document["stack"] == "encoder"
    assert numpy.abs(weights - stacked(model(**inputs, output_attentions=True).attentions)).max() < TOLERANCE


def test_an_encoders_relative_bias_is_in_its_weights(dump, pytestconfig):
    folder = pytestconfig.rootpath / "tests/fixtures/mpnet"
    document, weights = dump("-m", folder, "-p", "the cat sat on the mat")
    model = AutoModel.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)
    expected = model(torch.tensor([document["token_ids"]]), output_attentions=True).attentions
    assert numpy.abs(weights - stacked(expected)).max() < TOLERANCE


@pytest.mark.parametrize(
    ("name", "prompt", "options"),
    [
        (T5, f"translate English to German: {LONG}", ("-n", 20)),
        (T5, "translate English to German: The house is small.", ("--beams", 4)),
        ("tests/fixtures/bart", "the cat sat on the mat", ("-n", 9, "--min-tokens", 9)),
    ],
    ids=["t5", "t5 with beams", "bart"],
)
def test_an_encoder_decoder_has_three_kinds(dump, pytestconfig, name, prompt, options):
    source = pytestconfig.rootpath / name if name.startswith("tests/") else name
    arguments = ("-m", source, "-p", prompt, *options)
    document, cross = dump(*arguments)
    model = AutoModelForSeq2SeqLM.from_pretrained(source, attn_implementation="eager", dtype=torch.float32)
    assert document["token_ids"][0] == model.config.decoder_start_token_id
    assert len(document["token_ids"]) > 5
    expected = model(
        input_ids=torch.tensor([document["key_token_ids"]]),
        decoder_input_ids=torch.tensor([document["token_ids"]]),
        output_attentions=True,
    )
    assert numpy.abs(cross - stacked(expected.cross_attentions)).max() < TOLERANCE
    for stack in ("encoder", "decoder"):
        _, weights = dump(*arguments, "--stack", stack)
        assert numpy.abs(weights - stacked(expected[f"{stack}_attentions"])).max() < TOLERANCE
