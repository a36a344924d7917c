"""Attention against the command line's dumps, and the example notebook with its viewer."""

import ast
import json
import shutil

import nbclient
import nbformat
import numpy
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import attn_run

STORY = "Once upon a time, there was"


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ["-n", 0]),
        ({"heads": ["0.1", "2.3"], "queries": 2}, ["-n", 0, "--heads", "0.1,2.3", "--queries", 2]),
        (
            {"max_tokens": 5, "queries": "generated", "merge_heads": "max"},
            ["-n", 5, "--queries", "generated", "--merge-heads", "max"],
        ),
    ],
)
def test_weights_and_files_are_those_of_a_dump(tiny, program, tmp_path, options, flags):
    dumps = [word for name in ("a.npy", "a.html") for word in ("--dump-attention", tmp_path / name)]
    [result] = program("-p", STORY, "--json", *dumps, *flags)
    seen = tiny.attention(STORY, **options)
    numpy.testing.assert_array_equal(seen.weights, numpy.load(tmp_path / "a.npy"), strict=True)
    header = json.loads((tmp_path / "a.npy.json").read_text())
    for name in ("text", "tokens", "token_ids", "prompt_tokens", "layers", "heads", "queries"):
        assert getattr(seen, name) == header[name]
    assert seen.result == result
    seen.save(tmp_path / "b.html")
    assert (tmp_path / "b.html").read_bytes() == (tmp_path / "a.html").read_bytes()


def test_cross_attention_has_the_source_for_its_keys(program, pytestconfig, tmp_path):
    folder = pytestconfig.rootpath / "tests/fixtures/t5"
    model, source = attn_run.Model(folder), "né à Orléans"
    program(
        "-m", folder, "-p", source, "--json", "--queries", "answer", "--dump-attention", tmp_path / "a.npy"
    )
    seen = model.attention(source, queries="answer")
    numpy.testing.assert_array_equal(seen.weights, numpy.load(tmp_path / "a.npy"), strict=True)
    assert seen.stack == "cross"
    assert seen.key_tokens == model.attention(source, stack="encoder").tokens
    assert seen.key_text[slice(*seen.key_offsets[-1])] == seen.key_tokens[-1]


def test_weights_outlive_their_model():
    expected = attn_run.Model().attention(STORY).weights.copy()
    weights = attn_run.Model().attention(STORY).weights
    attn_run.Model().attention("Something else to fill the memory").weights.fill(7)
    assert (weights == expected).all()


def test_unequal_numbers_of_heads_share_one_axis(tiny):
    seen = tiny.attention(STORY, heads="2.3,0.1,2.0")
    assert (seen.weights == tiny.attention(STORY).weights[[0, 2, 2], [1, 0, 3]]).all()
    assert (seen.head(2, 3) == tiny.attention(STORY).weights[2, 3]).all()
    with pytest.raises(attn_run.Error, match=r"head 1\.1 is not among"):
        seen.head(1, 1)


def test_an_array_past_the_limit_is_refused(tiny):
    seen = tiny.attention(STORY, max_dump_size="1kB")
    with pytest.raises(attn_run.Error, match="max_dump_size"):
        seen.weights.sum()
    assert seen.head(0, 0)[0, 0] == 1


def test_offsets_are_in_characters_as_the_tokenizers_library_gives_them(chat, chat_id):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    text = "Crème 🦊 über 東京, naïve."
    expected = Tokenizer.from_file(hf_hub_download(chat_id, "tokenizer.json")).encode(text)
    seen = chat.attention(text, raw=True, heads="0.0")
    assert (seen.text, seen.token_ids, seen.offsets) == (text, expected.ids, expected.offsets)


@pytest.fixture(scope="module")
def notebook_results(pytestconfig):
    """The value of each cell that has one, by media type."""
    notebook = nbformat.read(pytestconfig.rootpath / "examples/tour.ipynb", 4)
    nbclient.execute(notebook, timeout=900)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data for output in outputs if output.output_type == "execute_result"]


def test_the_notebook_finds_what_it_says(notebook_results):
    texts = [data["text/plain"] for data in notebook_results if "text/html" not in data]
    capitals, (cold, purple), heads, (whole, ablated) = map(ast.literal_eval, texts)
    assert capitals == [" Paris", " Rome", " Tokyo"]
    assert cold > purple
    assert {"5.1", "5.5", "6.9"} <= set(heads)  # GPT-2's best-known induction heads
    assert ablated < whole - 1


def test_the_viewer_works_inside_a_notebooks_page(notebook_results, tmp_path):
    [frame] = [data["text/html"] for data in notebook_results if "text/html" in data]
    (tmp_path / "notebook.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{frame}")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Without isolation, the frame's messages reach the page's log.
    flags = "headless=new no-sandbox disable-dev-shm-usage disable-features=IsolateSandboxedIframes"
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get((tmp_path / "notebook.html").as_uri())
        browser.switch_to.frame(0)
        assert "lamp river" in browser.find_element(By.ID, "passage").text
        browser.find_element(By.CSS_SELECTOR, "[value=induction]").click()
        WebDriverWait(browser, 20).until(
            lambda _: "sort=induction" in browser.execute_script("return location.hash")
        )
        assert browser.get_log("browser") == []
