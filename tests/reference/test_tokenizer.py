"""Token ids against the `tokenizers` library, and chat prompts against transformers."""

import json
import random

import pytest

from checkpoints import DISTILGPT2, GPT2, PYTHIA_70M, SMOLLM2_135M, SMOLLM2_360M, chat_ids, load_tokenizer

NAMES = [GPT2, DISTILGPT2, SMOLLM2_135M, SMOLLM2_360M, PYTHIA_70M]

# Where split patterns, normalizers and added tokens make their decisions.
FRAGMENTS = [
    *(
        " ",
        "  ",
        " " * 25,
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\u00a0",
        "\u0085",
        "\u2028",
        "\u3000",
        "\u200d",
        "\ufeff",
    ),
    *("'s", "'S", "'ll", "n't", "1234567", "3.14", "½", "٣", "e\u0301", "\u212b", "\u1112\u1161\u11ab"),
    *(" the", "The", "...", "<|endoftext|>", "<|im_start|>", "<|im_", "|>"),
]
CODE_POINTS = [
    range(0x80),
    range(0x80, 0x800),
    range(0x800, 0xD800),
    range(0xE000, 0x10000),
    range(0x10000, 0x20000),
    range(0x20000, 0x110000),
]

CONVERSATIONS = {
    "default_system_turn": [("user", "Why is the sky blue?")],
    "several_turns": [
        ("system", "Réponds en français."),
        ("user", "  What is 12 + 30?\n"),
        ("assistant", "42"),
        ("user", '\nAnd {{ this }}, "quoted" 🙂?'),
    ],
}


def random_text(seed, pieces):
    generator = random.Random(seed)

    def piece():
        if generator.random() < 0.4:
            return generator.choice(FRAGMENTS)
        return "".join(map(chr, generator.choices(generator.choice(CODE_POINTS), k=generator.randint(1, 4))))

    return "Start" + "".join(piece() for _ in range(pieces)) + "end"


def check_file(attn_run, name, file):
    tokenizer = load_tokenizer(name)
    expected = tokenizer.encode(file.read_bytes().decode()).ids
    found = attn_run.json("tokenize", "-m", name, "-f", file, "--json")["token_ids"]
    # In slices, so that a failure shows the place and not a million ids.
    for start in range(0, max(len(found), len(expected)), 16):
        part = slice(start, start + 16)
        assert found[part] == expected[part], f"after token {start}, in {tokenizer.decode(expected[part])!a}"


@pytest.mark.parametrize("file_name", ["wiki.test.raw", "lambada_test.jsonl"])
@pytest.mark.parametrize("name", NAMES)
def test_evaluation_text_gives_the_ids_of_tokenizers(attn_run, data, name, file_name):
    check_file(attn_run, name, data / file_name)


@pytest.mark.parametrize("name", NAMES)
def test_random_unicode_gives_the_ids_of_tokenizers(attn_run, tmp_path, name):
    file = tmp_path / "random.txt"
    file.write_bytes(random_text(seed=name, pieces=30_000).encode())
    check_file(attn_run, name, file)


@pytest.mark.parametrize("turns", CONVERSATIONS.values(), ids=CONVERSATIONS)
@pytest.mark.parametrize("name", [SMOLLM2_135M, SMOLLM2_360M])
def test_chat_prompt_gives_the_ids_of_transformers(attn_run, tmp_path, name, turns):
    messages = [{"role": role, "content": content} for role, content in turns]
    file = tmp_path / "messages.json"
    file.write_text(json.dumps(messages))
    found = attn_run.json("tokenize", "-m", name, "--messages", file, "--json")["token_ids"]
    assert found == chat_ids(name, messages)
