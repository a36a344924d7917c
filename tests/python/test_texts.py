"""embed(), classify() and rerank(), against the command line."""

import numpy as np
import pandas as pd
import pytest

import attn_run

TEXTS = [f"Text {'é' * (number % 40)}" for number in range(300)]


@pytest.fixture(scope="module")
def fixtures(pytestconfig):
    return pytestconfig.rootpath / "tests/fixtures"


def without_check(line):
    return {name: value for name, value in line.items() if name not in ("id", "check")}


def test_embed_gives_an_array_for_a_text_or_any_iterable(program, fixtures, caplog):
    model = attn_run.Model(fixtures / "mpnet")
    options = {"prefix": "query: ", "dimensions": 8, "normalize": True, "max_length": 40}
    flags = ["--prefix", "query: ", "--dimensions", 8, "--normalize", "--max-length", 40]
    lines = program("embed", "-m", fixtures / "mpnet", *flags, rows=[{"text": text} for text in TEXTS])
    expected = np.array([line["embedding"] for line in lines], np.float32)

    for texts in TEXTS, iter(TEXTS), np.array(TEXTS), pd.Series(TEXTS), pd.DataFrame({"text": TEXTS}):
        vectors = model.embed(texts, **options)
        assert vectors.dtype == np.float32 and np.array_equal(vectors, expected)
    assert np.array_equal(model.embed(TEXTS[5], **options), expected[5])
    assert model.embed([]).shape == (0, 36)
    assert f"{sum('truncated_tokens' in line for line in lines)} of 300 texts were too long" in caplog.text


def test_what_is_no_text_is_named(fixtures):
    model = attn_run.Model(fixtures / "mpnet")
    for wrong in None, float("nan"), b"bytes", ["a", "b", "c"], "\ud800":
        with pytest.raises(attn_run.Error, match=r"rows\[200\]"):
            model.embed([*TEXTS[:200], wrong])
    with pytest.raises(attn_run.Error, match="Did you mean dimensions"):
        model.embed("a", dimension=3)
    with pytest.raises(attn_run.Error, match="Use embed"):
        model.classify("a")


def test_classify_gives_what_the_command_prints(program, fixtures):
    model = attn_run.Model(fixtures / "bert_labels")
    rows = [{"text": "a"}, {"text": "a", "pair": "b"}, {"text": "c", "source": "mail"}]
    expected = [
        without_check(line) for line in program("classify", "-m", fixtures / "bert_labels", rows=rows)
    ]

    assert model.classify(["a", ("a", "b"), rows[2]]) == expected
    assert [model.classify("a"), model.classify("a", "b"), model.classify(rows[2])] == expected
    assert "error" in model.classify([None], errors="return")[0]
    with pytest.raises(attn_run.Error, match="Use classify"):
        model.rerank("a", ["b"])


def test_rerank_puts_the_best_first(program, fixtures):
    rows = [{"text": "Who?", "pair": text} for text in TEXTS[:6]]
    scores = [line["score"] for line in program("classify", "-m", fixtures / "xlm_roberta", rows=rows)]

    ranked = attn_run.Model(fixtures / "xlm_roberta").rerank("Who?", iter(TEXTS[:6]), top_n=4)

    best = np.argsort(scores)[::-1][:4]
    assert [(hit["index"], hit["text"], hit["score"]) for hit in ranked] == [
        (i, TEXTS[i], scores[i]) for i in best
    ]
