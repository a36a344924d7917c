"""Encoder-decoders, beams and masks, against the command line."""

import attn_run


def test_an_encoder_decoder_searches_streams_and_scores(pytestconfig, program):
    folder = pytestconfig.rootpath / "tests/fixtures/bart"
    model = attn_run.Model(folder)
    options = {"max_tokens": 8, "beams": 3, "early_stopping": True, "no_repeat_ngram": 2}
    flags = ["-n", 8, "--beams", 3, "--early-stopping", "true", "--no-repeat-ngram", 2]
    [expected] = program("-m", folder, "-p", "The cat sat.", "--json", *flags)
    assert model.generate("The cat sat.", **options) == expected
    assert "".join(model.stream("The cat sat.", **options)) == expected["text"]

    row = {"prompt": "The cat sat.", "continuation": "A dog"}
    [scored] = program("score", "-m", folder, "--input", "-", rows=[row])
    assert model.score([row])[0]["logprobs"] == scored["logprobs"]


def test_an_encoder_fills_masks(pytestconfig, program):
    folder = pytestconfig.rootpath / "tests/fixtures/bert"
    assert [attn_run.Model(folder).generate("a [MASK]")] == program("-m", folder, "-p", "a [MASK]", "--json")
