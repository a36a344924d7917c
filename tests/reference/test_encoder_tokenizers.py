"""WordPiece, Unigram and pairs on published vocabularies, against transformers' AutoTokenizer."""

import random

import pytest
from transformers import AutoTokenizer

from test_tokenizer import random_text

# One for each class of transformers, for vocab.txt alone, and for a file that is taken as it is.
NAMES = [
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "google/flan-t5-small",
]
SPECIAL = [
    "[MASK]",
    "[mask]",
    " [SEP] ",
    " <mask>",
    "</s>",
    "<unk>",
    "<extra_id_3>",
    "\uff1c/s\uff1e",
    "\u2581",
]
WORDS = ["Äpfel", "Müller", "İstanbul", "ΣΑΣ", "中文", " n't", " .", " ' ", "##", "a" * 101, "ab" * 50]


@pytest.mark.parametrize("name", NAMES)
def test_messy_text_and_pairs_give_the_ids_and_text_of_transformers(attn_run, name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    choose = random.Random(name).choice
    text = "".join(random_text(seed=n, pieces=8) + choose(SPECIAL) + choose(WORDS) for n in range(400))
    pair = "Où est-il ? " + tokenizer.unk_token
    expected = tokenizer(text, pair, return_token_type_ids=True)

    found = attn_run.json("tokenize", "-m", name, "--pair", pair, "--json", stdin=text)
    assert found["token_ids"] == expected.input_ids
    assert found["token_types"] == expected.token_type_ids

    ids = expected.input_ids[:5000]
    decoded = attn_run.json("tokenize", "-m", name, "--decode", ",".join(map(str, ids)), "--json")
    assert decoded["text"] == tokenizer.decode(ids)
