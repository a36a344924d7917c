"""run, hooks and lens. The tiny llama has heads of fewer than 64 channels, which the engine pads."""

import ast
import threading

import nbclient
import nbformat
import numpy as np
import pytest
from safetensors.numpy import load_file

import attn_run

TEXT = "XAYZQ RSTU"


@pytest.fixture(scope="module")
def fixtures(pytestconfig):
    return pytestconfig.rootpath / "tests/fixtures"


@pytest.fixture(scope="module")
def llama(fixtures):
    return attn_run.Model(fixtures / "llama")


def without_head(model, head):
    size = model.info()["head_size"]

    def edit(values, _):
        values[:, head * size : (head + 1) * size] = 0

    return edit


@pytest.mark.parametrize("name", ["llama", "bert", "bart"])
def test_run_keeps_what_the_program_dumps(program, fixtures, tmp_path, name):
    text = {"llama": "Q" * 400, "bert": "XA[MASK]Z", "bart": TEXT}[name]  # two steps; a mask; a source
    sites = ["resid", "q", "k", "z", "down_input", "head_input"]
    sites += ["cross_k", "cross_z", "encoder.mlp"] if name == "bart" else []
    dump = ("--dump-activations", tmp_path / "a.safetensors", "--sites", ",".join(sites))
    count = () if name == "bert" else ("-n", 3, "--ignore-eos")
    [answer] = program("-m", fixtures / name, "-p", text, "--raw", "--json", *count, *dump)
    output = None if name == "bert" else answer["token_ids"]
    run = attn_run.Model(fixtures / name).run(text, raw=True, keep=sites, output_ids=output)
    found = {
        f"{site}.{layer}": values
        for site, layers in run.activations.items()
        for layer, values in enumerate(layers)
        if values is not None
    }
    np.testing.assert_equal(found, load_file(tmp_path / "a.safetensors"))


def test_run_has_the_logits_that_transformers_recorded(llama, fixtures):
    recorded = load_file(fixtures / "llama/expected.safetensors")
    logits = llama.run(recorded["token_ids"]).logits
    np.testing.assert_allclose(logits[-1], recorded["logits"][-1], atol=1e-3)
    np.testing.assert_equal(llama.run(recorded["token_ids"], logits="last").logits, logits[-1:])


def test_a_hook_that_zeroes_a_head_is_ablate(program, llama, fixtures):
    flags = ("-m", fixtures / "llama", "-p", TEXT, "--raw", "-n", 6, "--json", "--logprobs", 0, "--seed", 0)
    [expected] = program(*flags, "--ablate", "1.4")
    options = {"raw": True, "max_tokens": 6, "logprobs": 0, "seed": 0}
    assert llama.generate(TEXT, **options) != expected
    options["hooks"] = {("z", 1): without_head(llama, 4)}
    assert llama.generate(TEXT, **options) == expected
    assert llama.generate([{"prompt": TEXT, "seed": 0}, "Other"], **options)[0] == expected
    assert "".join(llama.stream(TEXT, **options)) == expected["text"]


def test_a_hook_sees_each_position_once_on_the_callers_thread(llama):
    seen, threads = [], set()

    def watch(values, positions):
        seen.extend(positions.tolist())
        threads.add(threading.get_ident())

    result = llama.generate("Q" * 400, raw=True, max_tokens=20, ignore_eos=True, hooks={("mlp", 2): watch})
    assert seen == list(range(result["prompt_tokens"] + 19))
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("name", ["llama", "original"])
def test_editing_a_branchs_input_leaves_the_stream_alone(fixtures, name):
    model = attn_run.Model(fixtures / name)
    mlp = model.run(TEXT, raw=True, keep="mlp").activations["mlp"][0]
    hooks = {("up_input", 0): lambda values, _: values * 0, ("mlp", 0): lambda _, positions: mlp[positions]}
    np.testing.assert_equal(model.run(TEXT, raw=True, hooks=hooks).logits, model.run(TEXT, raw=True).logits)


def test_values_outlive_their_hook(llama):
    held = []
    llama.run(TEXT, hooks={"resid.1": lambda values, _: held.append(values)})
    other = llama.run("Something else")
    np.testing.assert_equal(held[0], llama.run(TEXT, keep=("resid", 1)).activations["resid"][1])
    held[0][:] = np.nan
    np.testing.assert_equal(llama.run("Something else").logits, other.logits)


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
def test_what_a_hook_raises_reaches_the_caller(llama, error):
    def fail(*_):
        raise error

    before = llama.run(TEXT).logits
    for call, prompt in [(llama.run, TEXT), (llama.generate, TEXT), (llama.generate, [TEXT, TEXT])]:
        with pytest.raises(type(error)) as raised:
            call(prompt, hooks={("v", 1): fail})
        assert raised.value is error
    np.testing.assert_equal(llama.run(TEXT).logits, before)


def test_a_hook_may_call_the_model_and_an_idle_stream_holds_up_nothing(llama):
    def from_other(_, positions):
        llama.generate("A", max_tokens=1)
        return llama.run("QRS", raw=True, keep="resid").activations["resid"][0][positions]

    idle = llama.stream(TEXT, max_tokens=50, ignore_eos=True, hooks={"z": lambda *_: None})
    next(idle)
    patched = llama.run("XYZ", raw=True, hooks={("resid", 0): from_other})
    np.testing.assert_equal(patched.logits, llama.run("QRS", raw=True).logits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["residual"]}, "there is no site 'residual'"),
        ({"keep": [("z", 3)]}, "0 to 2"),
        ({"hooks": {("z", -1): print}}, "not SITE or SITE.LAYER"),
        ({"hooks": {("z", 0): 5}}, "a dict of functions"),
        ({"hooks": {("z", 0): lambda values, _: values[0]}}, "returned shape"),
        ({"output_ids": [10**6]}, "output_ids"),
        ({"max_tokens": 3}, "no option max_tokens"),
    ],
)
def test_bad_arguments_are_named(llama, options, message):
    with pytest.raises(attn_run.Error, match=message):
        llama.run(TEXT, **options)


def test_lens_is_the_programs(program, llama, fixtures):
    lens = ("lens", "-m", fixtures / "llama", "--json")
    assert [llama.lens(TEXT, answer="A", top=2)] == program(*lens, "-p", TEXT, "--answer", "A", "--top", 2)
    rows = [{"clean": TEXT, "answer": "A", "wrong": "B"}, {"prompt": "QR", "answer": "C", "wrong": "A"}]
    assert [llama.lens(rows)] == program(*lens, "--input", "-", rows=rows)


def test_the_notebook_finds_the_published_circuit(pytestconfig):
    notebook = nbformat.read(pytestconfig.rootpath / "examples/circuits.ipynb", 4)
    nbclient.execute(notebook, timeout=900)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    texts = [output.data["text/plain"] for output in outputs if output.output_type == "execute_result"]
    guesses, movers, inhibitors, (plain, steered) = map(ast.literal_eval, texts)
    assert guesses[-1] == " Mary" != guesses[0]
    assert {"9.9", "9.6"} <= set(movers)
    assert set(inhibitors) <= {"7.3", "7.9", "8.6", "8.10"}  # Wang et al.'s S-inhibition heads
    assert "wedding" in steered
    assert "wedding" not in plain
