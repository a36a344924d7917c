#!/usr/bin/env python3
"""Record what the `tokenizers` library makes of toy vocabularies, in tests/text/recorded.json.

Four small vocabularies are made from the texts below. Each variant is one of them with a
JSON merge patch applied, and lists the ids and the decoded text of every sample.
"""

import base64
import itertools
import json
import random
import struct
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

OUTPUT = Path(__file__).resolve().parent.parent / "tests/text/recorded.json"

TRAINING = [
    "Hello world, the user said. It's the other world that we'll see; they're there.",
    "IT'S 1234567 or 12 345, 2024 and 3.14!! caf\u00e9 na\u00efve \u00a0\u00a0 Hi",
    "a b  a   b    aaaaaaaa abab abba baba ........ \n\n\n",
]

SAMPLES = [
    "",
    " ",
    *TRAINING,
    " Hello  world \t\r\n \n x  ",
    "cafe\u0301 \u1112\u1161\u11ab q\u0323\u0307\u0334 \ufb01 \u0130 \u00bd\u00b2 \u0663",
    "\U0001f999\u6b6a\u6b6a a\u0004\u0000b \u2581x",
    "</s>user<s> Hello </s>",
    "<u>Hi<u> \nHi \n<l>Hi<think><thinker",
    "ab cab ab_ (ab) Vi\u1ec7t",
    # Characters on which Unicode versions and regular expression libraries disagree.
    " \u180e's \u1c8a's \U00011f04's \U00010d40's a\u0d3b\u0334 \uac00\u11a7",
    "\u00c9cole CAF\u00c9 \u4e2d\u6587 ca\u200bf\ufffd\u00e9\x0b\u2028$5\u00bf\u2e43 "
    "\uff21\uff22\uff21\u0301\r\n##a n't",
    # Words that are longer than the window in which they are merged.
    "a" * 601 + "." * 515,
    "".join(random.Random(1).choices(["a", "b", "ab", "aaaa", "the", "er"], k=300)),
]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def rule(kind: str, **settings: object) -> Json:
    return {"type": kind, **settings}


def byte_level(*, prefix: bool = False, regex: bool = True) -> Json:
    return rule("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def metaspace(scheme: str, *, splits: bool) -> Json:
    step = rule("Metaspace", replacement="\u2581", prepend_scheme=scheme, split=splits)
    return {"pre_tokenizer": step, "decoder": step}


def replace(old: str, new: str) -> Json:
    return rule("Replace", pattern={"String": old}, content=new)


def split(pattern: str, behavior: str = "Isolated", *, invert: bool = False) -> Json:
    return rule("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def pre_tokenizer(*steps: Json) -> Json:
    return {"pre_tokenizer": rule("Sequence", pretokenizers=steps)}


def normalizer(*steps: Json) -> Json:
    return {"normalizer": rule("Sequence", normalizers=steps)}


def template(*items: str) -> Json:
    """`A` is the text."""
    single = [{"Sequence" if x == "A" else "SpecialToken": {"id": x, "type_id": 0}} for x in items]
    special = {x: {"id": x, "ids": [n], "tokens": [x]} for n, x in enumerate(["<s>", "</s>"])}
    return rule("TemplateProcessing", single=single, pair=single, special_tokens=special)


def added(base: Json, tokens: dict[str, str]) -> Json:
    """Adds to the base's tokens. Each content maps to the names of the flags that it sets."""
    vocabulary = dict(base["model"]["vocab"])
    names = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    entries = [
        {"id": vocabulary.setdefault(content, len(vocabulary)), "content": content}
        | {name: name in flags.split() for name in names}
        for content, flags in tokens.items()
    ]
    return {"added_tokens": [x for x in base["added_tokens"] if x["content"] not in tokens] + entries}


def train(steps: Any, alphabet: list[str], whole_words: list[str]) -> Json:
    """`whole_words` join the vocabulary without a merge that makes them."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = steps
    tokenizer.train_from_iterator(
        TRAINING,
        trainers.BpeTrainer(
            special_tokens=["<s>", "</s>", "<unk>"], initial_alphabet=alphabet, show_progress=False
        ),
    )
    base: Json = json.loads(tokenizer.to_str())
    vocabulary = base["model"]["vocab"]
    for word in whole_words:
        vocabulary.setdefault(word, len(vocabulary))
    return base | {"pre_tokenizer": None}


def byte_variants(base: Json) -> dict[str, Json]:
    plain = byte_level(regex=False)
    variants = {
        "gpt2": {"pre_tokenizer": byte_level(), "model": {"type": None}}
        | added(base, {"</s>": "special normalized"}),
        "prefix space": {"pre_tokenizer": byte_level(prefix=True)},
        "merges as strings": {
            "pre_tokenizer": plain,
            "model": {"merges": [" ".join(pair) for pair in base["model"]["merges"]]},
        },
        "merges in reverse": {"pre_tokenizer": plain, "model": {"merges": base["model"]["merges"][::-1]}},
        "pythia": {"pre_tokenizer": byte_level()}
        | normalizer(rule("NFC"))
        | added(base, {"   ": "normalized", "  ": "normalized", "</s>": "special normalized"}),
        "smollm": pre_tokenizer(rule("Digits", individual_digits=True), byte_level()),
        "qwen": pre_tokenizer(split(LLAMA3_PATTERN.replace("{1,3}", "")), plain) | normalizer(rule("NFC")),
        "llama3": pre_tokenizer(split(LLAMA3_PATTERN), plain)
        | {"model": {"ignore_merges": True}}
        | {"post_processor": rule("Sequence", processors=[byte_level(), template("<s>", "A")])},
        "digits after bytes": pre_tokenizer(byte_level(), rule("Digits", individual_digits=False)),
        "added token flags": {"pre_tokenizer": byte_level()}
        | added(base, {"<u>": "rstrip", "<l>": "lstrip", "ab": "single_word", "<think": "", "<think>": ""}),
        "lowercase and strip": {"pre_tokenizer": byte_level()}
        | normalizer(rule("Lowercase"), rule("Strip", strip_left=True, strip_right=True))
        | added(base, {"HELLO": "normalized"}),
    }
    for form in ["NFD", "NFKC", "NFKD"]:
        variants[form] = {"pre_tokenizer": plain, "normalizer": rule(form)}
    for behavior in ["Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        variants[behavior] = pre_tokenizer(split("[ael]", behavior), plain)
    variants["inverted split"] = pre_tokenizer(split(r"\p{L}*", "Removed", invert=True), plain)
    return {name: patch | {"decoder": byte_level()} for name, patch in variants.items()}


def piece_variants(base: Json) -> dict[str, Json]:
    fallback = {"model": {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}}
    decoders = [replace("\u2581", " "), rule("ByteFallback"), rule("Fuse")]
    strip = rule("Strip", content=" ", start=1, stop=0)
    llama2 = (
        fallback
        | normalizer(rule("Prepend", prepend="\u2581"), replace(" ", "\u2581"))
        | {"post_processor": template("<s>", "A"), "decoder": rule("Sequence", decoders=[*decoders, strip])}
    )
    return {
        "llama2": llama2,
        "normalized specials": llama2 | added(base, dict.fromkeys(["<s>", "</s>"], "special normalized")),
        "gemma": fallback
        | normalizer(replace(" ", "\u2581"))
        | pre_tokenizer(split(" ", "MergedWithPrevious"))
        | added(base, {"\n\n": ""})
        | {"post_processor": template("<s>", "A", "</s>"), "decoder": rule("Sequence", decoders=decoders)},
        "metaspace first": metaspace("first", splits=False) | fallback,
        "metaspace always": metaspace("always", splits=True) | {"model": {"unk_token": "<unk>"}},
        "metaspace never": metaspace("never", splits=True)
        | {"model": {"unk_token": "<unk>", "fuse_unk": True}},
        "whitespace": pre_tokenizer(rule("WhitespaceSplit")),
        "piece merges as strings": llama2
        | {"model": fallback["model"] | {"merges": [" ".join(pair) for pair in base["model"]["merges"]]}},
    }


def word_piece_base(base: Json) -> Json:
    """The pieces of a BPE vocabulary, with "##" where they do not start a word."""
    pieces = [piece for piece in base["model"]["vocab"] if not piece.startswith("<0x") and piece != "\u2581"]
    words = [piece.lstrip("\u2581") for piece in pieces]
    inner = ["##" + piece for piece in pieces[3:] if not piece.startswith("\u2581")]
    vocabulary = {piece: n for n, piece in enumerate(dict.fromkeys([*words, *inner, "\u4e2d", "#", "$"]))}
    model = models.WordPiece(vocabulary, unk_token="<unk>")
    tokenizer: Json = json.loads(Tokenizer(model).to_str())
    return tokenizer | {
        "added_tokens": base["added_tokens"],
        "pre_tokenizer": rule("BertPreTokenizer"),
        "decoder": rule("WordPiece", prefix="##", cleanup=True),
    }


def word_piece_variants() -> dict[str, Json]:
    def bert(**flags: bool) -> Json:
        usual = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
        return {"normalizer": rule("BertNormalizer", **(usual | flags))}

    ends = {"cls": ["<s>", 0], "sep": ["</s>", 1]}
    roberta = rule("RobertaProcessing", trim_offsets=True, add_prefix_space=False, **ends)
    return {
        "bert": bert() | {"post_processor": rule("BertProcessing", **ends), "model": {"type": None}},
        "bert cased": bert(lowercase=False) | {"post_processor": roberta},
        "bert with accents": bert(strip_accents=False, handle_chinese_chars=False),
        "bert cased without accents": bert(lowercase=False, strip_accents=True, clean_text=False)
        | {"model": {"max_input_chars_per_word": 4}, "decoder": {"cleanup": False}},
    }


def unigram_base(base: Json) -> Json:
    """The pieces of a BPE vocabulary. Their scores are coarse, so that paths tie."""
    scores = random.Random(2)
    pieces = [[piece, -scores.randint(4, 12) / 2] for piece in base["model"]["vocab"]]
    return base | {"model": rule("Unigram", unk_id=2, vocab=pieces)}


def precompiled(replacements: dict[str, str]) -> Json:
    """A table as src/text/character_map.cpp describes it."""
    units, bases, texts = [0] * 1024, {0}, bytearray()
    keys = {key.encode(): value.encode() for key, value in replacements.items()}

    def place(node: int, start: bytes) -> None:
        labels = {key[len(start)] if key != start else 0 for key in keys if key.startswith(start)}
        free = (n for n in itertools.count(256) if n not in bases and not any(units[n ^ x] for x in labels))
        base = next(free)
        bases.add(base)
        units[node] |= (node ^ base) << 10 | (0 in labels) << 8
        for label in labels:
            units[base ^ label] = label or 1 << 31 | len(texts)
        texts.extend(keys[start] + b"\0" if 0 in labels else b"")
        for label in sorted(labels - {0}):
            place(base ^ label, start + bytes([label]))

    place(0, b"")
    size = (max(bases) | 255) + 1
    table = struct.pack(f"<I{size}I", 4 * size, *units[:size]) + texts
    return rule("Precompiled", precompiled_charsmap=base64.b64encode(table).decode())


def unigram_variants(base: Json) -> dict[str, Json]:
    table = {
        "\uff21": "a",
        "\ufb01": "fi",
        "e\u0301": "\u00e9",
        "\r": " ",
        "\n": " ",
        "\x04": "",
        "\u00a0": " ",
    }
    words = metaspace("always", splits=True)
    fallback = piece_variants(base)["llama2"]
    pair = [("<s>", 0), ("B", 2), ("</s>", 0), ("A", 1)]
    items = [{"Sequence" if len(x) == 1 else "SpecialToken": {"id": x, "type_id": n}} for x, n in pair]
    return {
        "t5": words
        | pre_tokenizer(rule("WhitespaceSplit"), words["pre_tokenizer"])
        | {"normalizer": precompiled(table), "post_processor": template("A", "</s>") | {"pair": items}},
        "unigram with bytes": fallback | {"model": {"byte_fallback": True}, "post_processor": None},
    }


def patched(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = patched(result.get(key), value)
        if value is None:
            del result[key]
    return result


def record(base_name: str, base: Json, patch: Json) -> Json:
    tokenizer = Tokenizer.from_str(json.dumps(patched(base, patch)))
    ids = [tokenizer.encode(sample).ids for sample in SAMPLES]
    texts = [tokenizer.decode(row, skip_special_tokens=False) for row in ids]
    # Null stands for the sample itself.
    decoded = [None if text == sample else text for text, sample in zip(texts, SAMPLES, strict=True)]
    return {"base": base_name, "patch": patch, "ids": ids, "decoded": decoded}


def record_pairs(base: Json, patch: Json) -> list[Json]:
    """Texts of some lengths in words, cut to 9 tokens in all."""
    tokenizer = Tokenizer.from_str(json.dumps(patched(base, patch)))
    tokenizer.enable_truncation(9)
    cases = []
    for first, second in [(12, None), (1, 1), (0, 9), (9, 0), (2, 9), (9, 2), (7, 7), (7, 8), (8, 7)]:
        texts = ["Hello" + " a" * first if first else "", *([" b" * second] if second is not None else [])]
        encoded = tokenizer.encode(*texts)
        cases.append({"texts": texts, "ids": encoded.ids, "types": encoded.type_ids})
    return cases


def one_line_each(members: Json) -> str:
    lines = (
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in members.items()
    )
    return "{\n" + ",\n".join(lines) + "}"


def main() -> None:
    # Like SmolLM2's, the byte vocabulary lacks 0x04.
    alphabet = [letter for letter in pre_tokenizers.ByteLevel.alphabet() if letter != "\u0104"]
    whole_word = "\u0120Vi\u00e1\u00bb\u0129t"
    bases = {
        "bytes": train(pre_tokenizers.ByteLevel(add_prefix_space=False), alphabet, [whole_word]),
        "pieces": train(pre_tokenizers.Metaspace(), [], [f"<0x{byte:02X}>" for byte in range(256)]),
    }
    bases |= {"word pieces": word_piece_base(bases["pieces"]), "unigram": unigram_base(bases["pieces"])}
    patches = {
        "bytes": byte_variants(bases["bytes"]),
        "pieces": piece_variants(bases["pieces"]),
        "word pieces": word_piece_variants(),
        "unigram": unigram_variants(bases["pieces"]),
    }
    variants = {
        name: record(base, bases[base], patch) for base in bases for name, patch in patches[base].items()
    }
    for name in ["bert", "bert cased", "t5", "unigram with bytes"]:
        variants[name]["pairs"] = record_pairs(bases[variants[name]["base"]], variants[name]["patch"])
    OUTPUT.write_text(
        f'{{"tokenizers":"{tokenizers.__version__}",\n"samples":{json.dumps(SAMPLES)},\n'
        f'"bases":{one_line_each(bases)},\n"variants":{one_line_each(variants)}}}\n'
    )


if __name__ == "__main__":
    main()
