"""`embed` and `classify` against sentence-transformers and transformers, on real and made-up models."""

import json
import shutil

import numpy as np
import openai
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
E5 = "intfloat/e5-small-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"

TEXTS = [
    "A text",
    "",
    "  The ferry was LATE again,\tbut the soup was lovely.\n",
    "Crème brûlée à Zürich, naïve café; ÉTÉ",
    "東京は日本の首都です。 Привет, мир! 🙂",
]
LONG = " ".join(f"Lighthouse number {number} stands on a rock." for number in range(70))  # 560 tokens or more


def lines_of(attn_run, command, model, texts, *options):
    rows = [{"text": text} if isinstance(text, str) else {"text": text[0], "pair": text[1]} for text in texts]
    stdin = "".join(json.dumps(row) + "\n" for row in rows)
    return [json.loads(line) for line in attn_run(command, "-m", model, *options, stdin=stdin).splitlines()]


def embed(attn_run, model, texts, *options):
    return np.array([line["embedding"] for line in lines_of(attn_run, "embed", model, texts, *options)])


def assert_same_vectors(ours, theirs):
    """A cosine alone would miss a mean that was divided wrongly, or a Normalize that was not asked for."""
    assert ours.shape == theirs.shape
    lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    assert ((ours * theirs).sum(axis=1) / (lengths[0] * lengths[1])).min() >= 0.99999
    np.testing.assert_allclose(*lengths, rtol=1e-4)


def encode(model, texts, **options):
    """One at a time, since padding a short text to the longest costs more than it saves."""
    return model.encode(texts, batch_size=1, **options)


# Each has a fault of its own to show: MiniLM's three files name three lengths, e5 is often pooled wrongly,
# and the multilingual model has a Unigram tokenizer and no Normalize.
@pytest.mark.parametrize(
    ("name", "limit", "prefix"),
    [(MINILM, 256, ""), (MPNET, 384, ""), (MULTILINGUAL, 128, ""), (E5, 512, "query: ")],
)
def test_published_models_embed_as_in_sentence_transformers(attn_run, name, limit, prefix):
    texts = [*TEXTS, LONG]
    lines = lines_of(attn_run, "embed", name, texts, "--prefix", prefix)

    model = SentenceTransformer(name)
    assert_same_vectors(np.array([line["embedding"] for line in lines]), encode(model, texts, prompt=prefix))
    whole = [len(model.tokenizer(prefix + text, truncation=False, verbose=False).input_ids) for text in texts]
    assert [line["tokens"] for line in lines] == [*whole[:-1], limit]
    assert [line.get("truncated_tokens", 0) for line in lines] == [0] * len(TEXTS) + [whole[-1] - limit]


def logits_of(folder, texts):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    return torch.cat(
        [model(**tokenizer(text, truncation=True, return_tensors="pt")).logits for text in texts]
    )


def test_a_published_classifier_gives_the_logits_of_transformers(attn_run):
    texts = [*TEXTS, "A dull, tiresome film."]
    lines = lines_of(attn_run, "classify", SST2, texts)

    logits = logits_of(SST2, texts)
    np.testing.assert_allclose([line["logits"] for line in lines], logits, atol=2e-3)
    np.testing.assert_allclose([list(line["probs"].values()) for line in lines], logits.softmax(1), atol=1e-4)
    assert [lines[2]["label"], lines[-1]["label"]] == ["POSITIVE", "NEGATIVE"]


def test_a_published_reranker_scores_pairs_as_a_cross_encoder(attn_run):
    """Its separator and token types count, and of a long pair the longer text is cut first."""
    query = "Where do lighthouses stand?"
    documents = ["Soup is served at noon.", "Lighthouses stand on coasts and rocks.", LONG]
    pairs = [*((query, document) for document in documents), (LONG[:1200], LONG)]
    lines = lines_of(attn_run, "classify", MARCO, pairs)

    scores = CrossEncoder(MARCO).predict(pairs, batch_size=1)
    np.testing.assert_allclose([line["score"] for line in lines], scores, atol=2e-3)
    with attn_run.serving("-m", MARCO) as address:
        client = openai.OpenAI(base_url=f"{address}/v1", api_key="any", max_retries=0)
        reply = client.post("/rerank", body={"query": query, "documents": documents}, cast_to=object)
        with pytest.raises(openai.BadRequestError, match="Use /v1/rerank"):
            client.embeddings.create(model="any", input="Hi")
    ranked = [(result["index"], result["relevance_score"]) for result in reply["results"]]
    assert ranked == [(index, lines[index]["score"]) for index in np.argsort(-scores[:3])]


def test_the_openai_package_gets_the_vectors_of_embed(attn_run):
    vectors = embed(attn_run, MINILM, TEXTS).astype(np.float32)

    with attn_run.serving("-m", MINILM) as address:
        client = openai.OpenAI(base_url=f"{address}/v1", api_key="any", max_retries=0)
        for form in {}, {"encoding_format": "float"}:  # It asks for base64 unless it is told.
            reply = client.embeddings.create(model="any", input=TEXTS, **form)
            assert np.array_equal(np.array([item.embedding for item in reply.data], np.float32), vectors)
        short = client.embeddings.create(model="any", input="A text", dimensions=64)
        with pytest.raises(openai.BadRequestError, match="token ids"):
            client.embeddings.create(model="any", input=[[32, 1495]])
        with pytest.raises(openai.BadRequestError, match="Use /v1/embeddings"):
            client.chat.completions.create(model="any", messages=[{"role": "user", "content": "Hi"}])

    assert (short.usage.prompt_tokens, short.usage.total_tokens) == (4, 4)
    np.testing.assert_allclose(
        short.data[0].embedding, vectors[0, :64] / np.linalg.norm(vectors[0, :64]), atol=1e-6
    )


@pytest.fixture
def fixtures(pytestconfig):
    return pytestconfig.rootpath / "tests/fixtures"


def patch(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def saved(folder, base, pooling, *more, **options):
    """A model as sentence-transformers saves it."""
    torch.manual_seed(0)
    first = modules.Transformer(str(base), max_seq_length=400, model_kwargs={"dtype": torch.float32})
    first.tokenizer.pad_token = first.tokenizer.pad_token or first.tokenizer.eos_token
    width = first.get_embedding_dimension()
    later = [make(width) for make in more]
    SentenceTransformer(modules=[first, modules.Pooling(width, **pooling), *later], **options).save(
        str(folder), create_model_card=False
    )
    return folder


def assert_embeds_alike(attn_run, folder, *flags, texts=(*TEXTS, LONG), **options):
    theirs = encode(
        SentenceTransformer(str(folder), model_kwargs={"dtype": torch.float32}), list(texts), **options
    )
    np.testing.assert_allclose(embed(attn_run, folder, texts, *flags), theirs, atol=2e-4, rtol=2e-4)


def test_every_pooling_in_both_spellings_with_and_without_the_prompt(attn_run, fixtures, tmp_path):
    pooling = {"pooling_mode": modules.Pooling.POOLING_MODES[::-1], "include_prompt": False}
    prompts = {"query": "Find this: ", "document": "Text: "}
    saved(tmp_path, fixtures / "mpnet", pooling, prompts=prompts, default_prompt_name="document")
    assert_embeds_alike(attn_run, tmp_path)
    assert_embeds_alike(attn_run, tmp_path, "--prompt-name", "query", prompt_name="query")
    assert_embeds_alike(attn_run, tmp_path, "--prefix", "", prompt="")

    # As older versions wrote them.
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 20, "do_lower_case": true}')
    for flags in ["cls_token"], ["lasttoken"], ["weightedmean_tokens", "max_tokens", "mean_sqrt_len_tokens"]:
        old = {"word_embedding_dimension": 36} | {f"pooling_mode_{flag}": True for flag in flags}
        (tmp_path / "1_Pooling/config.json").write_text(json.dumps(old))
        assert_embeds_alike(attn_run, tmp_path)


def test_modules_after_the_pooling_also_in_a_converted_model(attn_run, fixtures, tmp_path):
    def layer_norm(_):
        module = modules.LayerNorm(70)
        for values in module.parameters():
            values.normal_()
        return module

    folder = saved(
        tmp_path / "model",
        fixtures / "mpnet",
        {"pooling_mode": "mean"},
        lambda width: modules.Dense(width, 130),
        lambda _: modules.Dense(130, 70, bias=False, activation_function=torch.nn.GELU(), use_residual=True),
        lambda _: modules.Dropout(),
        layer_norm,
        lambda _: modules.Dense(70, 70, activation_function=None, use_residual=True),
        lambda _: modules.Normalize(),
    )
    assert_embeds_alike(attn_run, folder)
    assert_embeds_alike(attn_run, folder, "--dimensions", 9, truncate_dim=9, normalize_embeddings=True)

    attn_run("convert", "-m", folder, "--precision", "exact", "-o", tmp_path / "m.bin")
    assert lines_of(attn_run, "embed", tmp_path / "m.bin", TEXTS) == lines_of(
        attn_run, "embed", folder, TEXTS
    )
    attn_run("convert", "-m", folder, "--precision", "q8", "-o", tmp_path / "q8.bin")
    assert (embed(attn_run, tmp_path / "q8.bin", TEXTS) * embed(attn_run, folder, TEXTS)).sum(
        axis=1
    ).min() > 0.999


def test_an_encoder_without_such_files_is_pooled_by_its_mean(attn_run, fixtures):
    assert_embeds_alike(attn_run, fixtures / "bert")


@pytest.mark.parametrize("name", ["roberta", "mpnet"])
def test_a_padding_token_in_a_text_takes_no_position(attn_run, fixtures, name):
    texts = ["<pad>", "A text", "The <pad> token, <pad><pad> and more"]
    assert_embeds_alike(attn_run, fixtures / name, texts=texts)


def test_a_divisor_of_the_logits_does_not_scale_the_vector(attn_run, fixtures, tmp_path):
    saved(tmp_path, fixtures / "granite", {"pooling_mode": "mean"})
    assert_embeds_alike(attn_run, tmp_path, texts=["A text", TEXTS[3]])


@pytest.mark.parametrize(("name", "mode"), [("qwen3", "lasttoken"), ("llama", ("weightedmean", "lasttoken"))])
def test_a_decoder_that_was_saved_without_its_head(attn_run, fixtures, tmp_path, name, mode):
    """The llama has a chat template, so sentence-transformers makes each text a turn."""
    saved(tmp_path, fixtures / name, {"pooling_mode": mode}, prompts={"query": "Find this: "})
    texts = ["A text", "A text, and then some more", TEXTS[3], LONG]
    assert_embeds_alike(attn_run, tmp_path, texts=texts)
    assert_embeds_alike(attn_run, tmp_path, "--prompt-name", "query", texts=texts, prompt_name="query")


def test_a_classifier_follows_its_problem_type(attn_run, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "distilbert", tmp_path / "model")
    logits = logits_of(folder, TEXTS)

    patch(folder / "config.json", problem_type="multi_label_classification")
    lines = lines_of(attn_run, "classify", folder, TEXTS)
    np.testing.assert_allclose([list(line["probs"].values()) for line in lines], logits.sigmoid(), atol=1e-4)
    names = np.array(["cat", "dog", "river"])
    assert [line["labels"] for line in lines] == [list(names[row]) for row in (logits > 0).numpy()]

    patch(folder / "config.json", problem_type="regression")
    lines = lines_of(attn_run, "classify", folder, TEXTS)
    np.testing.assert_allclose([list(line["scores"].values()) for line in lines], logits, atol=1e-4)


def test_a_pair_has_token_types_only_if_the_tokenizer_passes_them(attn_run, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "bert_labels", tmp_path / "model")
    pair = ("A query", "A passage")
    for settings in {}, {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}:
        patch(folder / "tokenizer_config.json", **settings)
        inputs = AutoTokenizer.from_pretrained(folder)(*pair, return_tensors="pt")
        assert ("token_type_ids" in inputs) == bool(settings)
        model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
        (line,) = lines_of(attn_run, "classify", folder, [pair])
        np.testing.assert_allclose(line["logits"], model(**inputs).logits[0], atol=1e-4)


def test_a_reranker_gets_a_sigmoid_unless_its_files_name_another_function(attn_run, fixtures, tmp_path):
    pairs = [("A query", text) for text in TEXTS[2:]]
    CrossEncoder(str(fixtures / "xlm_roberta"), activation_fn=torch.nn.Tanh()).save(
        str(tmp_path), create_model_card=False
    )
    for folder in fixtures / "xlm_roberta", tmp_path:
        scores = CrossEncoder(str(folder), model_kwargs={"dtype": torch.float32}).predict(pairs)
        lines = lines_of(attn_run, "classify", folder, pairs)
        np.testing.assert_allclose([line["score"] for line in lines], scores, atol=1e-4)


def test_a_decoder_is_classified_at_its_last_token_before_any_padding(attn_run, fixtures, tmp_path):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(fixtures / "qwen3")
    tokenizer.save_pretrained(tmp_path)
    model = AutoModelForSequenceClassification.from_pretrained(
        fixtures / "qwen3", num_labels=3, pad_token_id=tokenizer.encode("!")[-1], dtype=torch.float32
    )
    model.score.weight.normal_()
    model.save_pretrained(tmp_path)
    texts = ["A text", "A text!!", TEXTS[3]]

    lines = lines_of(attn_run, "classify", tmp_path, texts)
    np.testing.assert_allclose([line["logits"] for line in lines], logits_of(tmp_path, texts), atol=2e-3)
