"""Published perplexity, and what 8 bits cost."""

import pytest

from checkpoints import DISTILGPT2, GPT2, SMOLLM2_135M


@pytest.fixture(scope="module")
def joined_wikitext(data, tmp_path_factory):
    """The form that published perplexities use: blank lines emptied, and all joined by two newlines."""
    with (data / "wiki.test.raw").open(encoding="utf-8") as lines:
        text = "\n\n".join(line if line.strip() else "" for line in lines)
    file = tmp_path_factory.mktemp("wikitext") / "joined.txt"
    file.write_text(text, encoding="utf-8")
    return file


def test_wikitext_has_the_published_token_count(attn_run, joined_wikitext):
    assert len(attn_run.json("tokenize", "-m", GPT2, "-f", joined_wikitext, "--json")["token_ids"]) == 287_644


def test_gpt2_has_the_perplexity_of_transformers_on_eight_windows(attn_run, joined_wikitext):
    windows = ["--window", 1024, "--stride", 1024, "--max-windows", 8]
    result = attn_run.json("score", "-m", GPT2, "--text-file", joined_wikitext, *windows)
    assert result["perplexity"] == pytest.approx(33.644, abs=1e-3)


@pytest.mark.parametrize("name", [GPT2, SMOLLM2_135M])
def test_q8_stays_close_to_the_exact_model(attn_run, data, tmp_path, name):
    converted = tmp_path / "m.bin"
    attn_run("convert", "-m", name, "--precision", "q8", "--output", converted)
    windows = ["--text-file", data / "wiki.test.raw", "--window", 512, "--max-windows", 8]
    result = attn_run.json("score", "-m", converted, *windows, "--reference", name)
    assert 0 < result["kl"] <= 0.003


def test_q4_holds_to_the_end_of_a_table_of_positions(attn_run, data, tmp_path):
    converted = tmp_path / "m.bin"
    attn_run("convert", "-m", DISTILGPT2, "--precision", "q4", "--output", converted)
    windows = ["--text-file", data / "wiki.test.raw", "--window", 1024, "--max-windows", 2]
    result = attn_run.json("score", "-m", converted, *windows, "--reference", DISTILGPT2)
    assert 0 < result["kl_second_half"] <= 0.07
