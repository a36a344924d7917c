"""Attention dumps: equal to transformers' weights, and read by the programs that people open them with."""

import json
import re
from xml.etree import ElementTree

import jsonschema
import numpy
import pytest
import torch

from checkpoints import GPT2, SMOLLM2_135M, load_model

PROMPT = "The cat sat. The cat"
TOLERANCE = 2e-4


@pytest.fixture
def dump(attn_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, *options, prompt=PROMPT):
        attn_run("-m", GPT2, "-p", prompt, "-n", 2, "--dump-attention", name, *options)
        return tmp_path / name

    return write


@pytest.fixture
def schema(pytestconfig):
    return json.loads((pytestconfig.rootpath / "docs/attention.schema.json").read_text())


@pytest.fixture
def run_example(pytestconfig):
    """Runs the manual's lines for a library, and returns the value of the last, as a notebook would."""
    manual = (pytestconfig.rootpath / "docs/viewer.md").read_text()

    def run(library):
        (example,) = (code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if library in code)
        *statements, last = example.splitlines()
        names = {}
        exec("\n".join(statements), names)
        return eval(last, names)

    return run


@pytest.fixture(scope="module", params=[GPT2, SMOLLM2_135M])
def selected(request, attn_run):
    """Returns a function from options to a dump, and transformers' [layer, head, query, key] for the same
    text. The output crosses into a second page of the cache, and repeats, so that it is drafted."""
    prompt = "One fish, two fish, red fish, blue fish. " * 5 + "One"
    arguments = ("-m", request.param, "--raw", "-p", prompt, "-n", 12, "--temperature", 0, "--ignore-eos")

    def select(*options):
        return attn_run.json(*arguments, "--dump-attention", "-", *options)

    first = select("--heads", "0.0")
    assert first["prompt_tokens"] == 61
    ids = torch.tensor([first["token_ids"]])
    return select, torch.cat(load_model(request.param)(ids, output_attentions=True).attentions).numpy()


@pytest.mark.parametrize(
    ("options", "expect"),
    [
        ("", lambda whole: whole),
        ("--heads *.4 --queries last", lambda whole: whole[:, 4:5, -1:]),
        ("--heads 2-4.2-6 --queries generated", lambda whole: whole[2:5, 2:7, 61:]),
        ("--heads 5.1 --queries answer", lambda whole: whole[5:6, 1:2, 60:-1]),
        ("--heads 11.8,1.0 --queries 58-66", lambda whole: whole[[1, 11], [0, 8], None, 58:67]),
        ("--merge-heads mean", lambda whole: whole.mean(1, keepdims=True)),
        ("--merge-heads max --heads 7.1-5 --queries 3", lambda whole: whole[7:8, 1:6, 3:4].max(1)[:, None]),
    ],
)
def test_a_selection_is_the_same_slice_of_transformers_weights(selected, options, expect):
    select, whole = selected
    found = numpy.array(select(*options.split())["attention"], numpy.float32)
    numpy.testing.assert_allclose(found, expect(whole), rtol=0, atol=TOLERANCE, strict=True)


@pytest.mark.parametrize("merge", [(), ("--merge-heads", "mean")])
def test_top_keys_are_transformers_heaviest(selected, merge):
    select, whole = selected
    rows = (whole.mean(1, keepdims=True) if merge else whole)[:, :, 50:]
    pairs = numpy.array(select("--top-keys", 5, "--queries", "50-999", *merge)["attention"])
    keys, weights = pairs[..., 0].astype(int), pairs[..., 1]
    numpy.testing.assert_allclose(weights, numpy.take_along_axis(rows, keys, -1), rtol=0, atol=TOLERANCE)
    numpy.testing.assert_allclose(weights, -numpy.sort(-rows)[..., :5], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    "options",
    [(), ("--heads", "1.2,3.4-6", "--queries", "last"), ("--merge-heads", "max"), ("--top-keys", 3)],
)
def test_json_follows_the_schema(dump, schema, options):
    document = json.loads(dump("a.json", *options).read_text())
    jsonschema.validate(document, schema)
    document["attention"][0][0][0][0] = [0, 1, 2]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


def test_npy_and_its_header_hold_what_json_does(dump, schema):
    document = json.loads(dump("a.json", "--dump-attention", "a.npy").read_text())
    weights = numpy.load("a.npy")
    assert weights.shape == (12, 12, 8, 8)
    assert weights.tobytes() == numpy.array(document.pop("attention"), numpy.float32).tobytes()
    header = json.loads(dump("b.npy").with_name("b.npy.json").read_text())
    assert header == document
    jsonschema.validate(header, schema)


def test_npy_opens_in_bertviz(dump, run_example, capsys, monkeypatch):
    weights = numpy.load(dump("a.npy"))
    monkeypatch.setattr("IPython.display.Javascript.__repr__", lambda script: script.data)
    run_example("bertviz")
    assert json.dumps(weights.tolist()) in capsys.readouterr().out


def test_npy_opens_in_circuitsvis(dump, run_example):
    weights = numpy.load(dump("a.npy"))
    # Its source, since showing it would make CircuitsVis look for a network.
    assert json.dumps(weights[5].tolist()) in run_example("circuitsvis").local_src


@pytest.mark.parametrize("heads", ["5.1", "*.*"])
def test_svg_is_well_formed_whatever_the_tokens(dump, heads):
    figure = ElementTree.parse(dump("a.svg", "--heads", heads, prompt='</text> &" \x1b[2J \uffff ]]>'))
    assert {node.tag.split("}")[1] for node in figure.iter()} == {"svg", "rect", "text", "g", "path"}
    labels = {node.text for node in figure.iter()}
    assert labels >= ({"</", "&", "\\u001b", "Layer 5, head 1"} if heads == "5.1" else {"0.0", "11.11"})


def test_a_drawing_in_a_pipe_is_plain_text(attn_run):
    options = ("-m", GPT2, "-n", 0, "--heads", "4.11", "--show-attention")
    drawing = attn_run(*options, "-p", "a \x1b[2J\x07 b")
    assert "Layer 4, head 11" in drawing
    assert "\\u001b" in drawing
    assert drawing.replace("\n", "").isprintable()
