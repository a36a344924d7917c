"""cite against transformers with the same attention mask, and its page in Chromium."""

import pytest
import torch
from selenium.webdriver.common.by import By

from checkpoints import GPT2, SMOLLM2_135M, load_model, load_tokenizer

SENTENCES = [
    "Notes from the café",
    "Dr. Okafor paid $12.50 for lunch.",
    "Greta's dog is called Biscuit!",
    "今日は晴れです。",
    "Liam took the bus home.",
]
DOCUMENT = "{}\n\n{} {}\n{} {}".format(*SENTENCES)
CHAT = (
    "<|im_start|>system\nBe brief.<|im_end|>\n"
    "<|im_start|>user\n{}\n\nQuestion: {}<|im_end|>\n<|im_start|>assistant\n"
)


@pytest.mark.parametrize(
    ("name", "question", "form", "options"),
    [
        (GPT2, "The name of Greta's dog is", "{}\n\n{}", ["--answer", "Biscuit"]),
        (SMOLLM2_135M, "What is Greta's dog called?", CHAT, ["--system", "Be brief.", "-n", 8]),
    ],
    ids=["gpt2", "smollm2"],
)
def test_effects_are_those_of_an_attention_mask(attn_run, name, question, form, options):
    found = attn_run.json(
        "cite", "-m", name, "--context", "-", "-p", question, "--json", *options, stdin=DOCUMENT
    )
    assert found["sources"][0]["effect"] > 1

    prompt = form.format(DOCUMENT, question)
    encoded = load_tokenizer(name).encode(prompt, add_special_tokens=False)
    ids, answer = torch.tensor(encoded.ids + found["token_ids"]), len(found["token_ids"])

    def positions(sentence):
        begin = prompt.index(sentence)
        spans = enumerate(encoded.offsets)
        return [at for at, (start, end) in spans if end > begin and start < begin + len(sentence) and at > 0]

    masks = torch.full((1 + len(SENTENCES), 1, len(ids), len(ids)), -torch.inf).triu(1)
    for mask, sentence in zip(masks[1:], SENTENCES, strict=True):
        mask[0, positions(SENTENCES[-1])[-1] + 1 :, positions(sentence)] = -torch.inf
    logits = load_model(name)(
        ids.expand(len(masks), -1), attention_mask=masks, logits_to_keep=answer + 1
    ).logits
    whole, *without = logits[:, :-1].log_softmax(-1)[:, range(answer), ids[-answer:]].sum(-1).tolist()

    assert found["logprob"] == pytest.approx(whole, abs=2e-3)
    expected = {sentence: whole - logprob for sentence, logprob in zip(SENTENCES, without, strict=True)}
    assert {source["text"]: source["effect"] for source in found["sources"]} == pytest.approx(
        expected, abs=2e-3
    )


def test_the_page_shades_the_document_and_keeps_it_text(attn_run, browser, tmp_path):
    document = (
        'Tom had a <b>ball</b> &amp; a "hat".\n\n</p><script>document.title = 1</script> Lily had a cat.'
    )
    page = tmp_path / "sources.html"
    options = ["--context", "-", "-p", "Lily had a", "--answer", "cat", "--json", "--output", page]
    found = attn_run.json("cite", *options, stdin=document)
    browser.get(page.as_uri())
    assert browser.find_element(By.ID, "document").get_property("textContent") == document
    assert not browser.find_elements(By.CSS_SELECTOR, "script, b")
    shades = {
        mark.text: float(mark.get_dom_attribute("style").removeprefix("--share:"))
        for mark in browser.find_elements(By.CSS_SELECTOR, "#document mark")
    }
    assert sorted(shades, key=shades.get) == [
        source["text"] for source in sorted(found["sources"], key=lambda source: abs(source["effect"]))
    ]
