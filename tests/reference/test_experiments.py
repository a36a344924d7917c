"""heads, patch and --ablate against published values, and against hooks on transformers."""

import json
from contextlib import ExitStack

import pytest
import torch
from transformers import AttentionInterface

from checkpoints import GPT2, SMOLLM2_135M, load_model, load_tokenizer

INDUCTION_HEADS = {"5.1", "5.5", "6.9", "7.2", "7.10"}
EFFECT_TOLERANCE = 2e-4
PUBLISHED_TOLERANCE = 2e-3
BOS = {GPT2: 50256, SMOLLM2_135M: 1}


class Hooked:
    """A transformers model whose sites can be read and edited: q, k, v, pattern and z as
    [batch, query head, position, ...], and resid, attn and mlp as [batch, position, width]."""

    def __init__(self, name):
        self.name, self.model, self.tokenizer = name, load_model(name), load_tokenizer(name)
        body = self.model.base_model
        self.blocks = body.h if name == GPT2 else body.layers
        self.edit = lambda site, layer, values: values
        for layer, block in enumerate(self.blocks):
            self.hook_block(layer, block)

    def hook_block(self, layer, block):
        attention = block.attn if self.name == GPT2 else block.self_attn
        block.register_forward_pre_hook(lambda _, ins: (self.edit("resid", layer, ins[0]), *ins[1:]))
        attention.register_forward_hook(lambda _, ins, outs: (self.edit("attn", layer, outs[0]), *outs[1:]))
        block.mlp.register_forward_hook(lambda _, ins, out: self.edit("mlp", layer, out))

    def attend(self, module, q, k, v, mask, **_):
        def site(name, values):
            return self.edit(name, module.layer_idx, values)

        k, v = (shared.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for shared in (k, v))
        scores = site("q", q) @ site("k", k).mT / q.shape[-1] ** 0.5
        pattern = scores.masked_fill(torch.ones_like(scores, dtype=bool).triu(1), -torch.inf).softmax(-1)
        return site("z", site("pattern", pattern) @ site("v", v)).transpose(1, 2), pattern

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def last_logits(self, ids, edit):
        AttentionInterface.register("hooked", self.attend)
        with ExitStack() as undo:
            undo.callback(setattr, self, "edit", self.edit)
            undo.callback(self.model.set_attn_implementation, "eager")
            self.model.set_attn_implementation("hooked")
            self.edit = edit
            return self.model(ids, logits_to_keep=1).logits[:, -1]

    def gap(self, rows, prompt, edit):
        """The mean of logit(answer) - logit(wrong)."""
        ids = torch.tensor([[BOS[self.name], *self.encode(row[prompt])] for row in rows])
        tokens = torch.tensor([self.encode(row["answer"]) + self.encode(row["wrong"]) for row in rows])
        return -self.last_logits(ids, edit).gather(1, tokens).diff().mean().item()

    def run_ablated(self, ids, heads):
        """With transformers' own attention, and zeros in the input of its output projection."""
        with ExitStack() as undo:
            for layer, head in (map(int, name.split(".")) for name in heads):
                block = self.blocks[layer]
                projection = block.attn.c_proj if self.name == GPT2 else block.self_attn.o_proj
                keep = torch.arange(self.model.config.hidden_size) // 64 != head
                undo.enter_context(projection.register_forward_pre_hook(lambda _, z, keep=keep: z[0] * keep))
            return self.model(torch.tensor([ids]), output_attentions=True)


@pytest.fixture(scope="module", params=[GPT2, SMOLLM2_135M])
def hooked(request):
    return Hooked(request.param)


@pytest.fixture(scope="module")
def pairs(pytestconfig):
    return pytestconfig.rootpath / "docs/examples/indirect_objects.jsonl"


def ranked(survey, score):
    heads = sorted(survey["heads"], key=lambda head: -head[score])
    return [("{layer}.{head}".format(**head), head[score]) for head in heads]


def test_gpt2_has_its_published_heads(attn_run):
    survey = attn_run.json("heads", "-m", GPT2, "--json")
    induction = ranked(survey, "induction")
    assert {name for name, _ in induction[:5]} == INDUCTION_HEADS
    assert induction[4][1] > 0.8 > 0.6 > induction[5][1]
    assert ranked(survey, "previous")[0] == ("4.11", pytest.approx(0.99, abs=0.01))


def test_gpt2_cannot_copy_without_its_induction_heads(attn_run):
    whole = attn_run.json("heads", "-m", GPT2, "--json")["loss"]
    ablated = attn_run.json("heads", "-m", GPT2, "--json", "--ablate", ",".join(INDUCTION_HEADS))["loss"]
    assert whole["repeat"] < 0.3
    assert 4.5 < ablated["repeat"] < 7.5


def test_the_loss_on_the_repeated_text_agrees_with_hooks(attn_run, hooked):
    heads = ["5.1", "5.5", "7.2"]
    survey = attn_run.json("heads", "-m", hooked.name, "--json", "--ablate", ",".join(heads))
    ids = survey["token_ids"]
    assert ids == [BOS[hooked.name], *ids[1:51] * 2]
    assert len(set(ids)) == 51
    logits = hooked.run_ablated(ids, heads).logits[0]
    losses = torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(ids[1:]), reduction="none")
    expected = {"first": losses[1:50].mean().item(), "repeat": losses[51:].mean().item()}
    assert survey["loss"] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("site", "published"),
    [
        ("z", {(10, 7): -0.4799, (5, 5): 0.3435, (8, 6): 0.3186, (9, 9): 0.2636}),
        ("pattern", {(10, 7): -0.5051}),
        ("v", {(8, 6): 0.3172}),
        ("resid", {(8, 10): 0.657, (8, 14): 0.319}),
    ],
)
def test_gpt2_has_its_published_indirect_object_effects(attn_run, pairs, site, published):
    result = attn_run.json("patch", "-m", GPT2, "--input", pairs, "--site", site, "--bos", "--json")
    assert [result["clean"], result["corrupt"]] == pytest.approx([3.5519, -3.5519], abs=PUBLISHED_TOLERANCE)
    found = {(layer, cell): result["effect"][layer][cell] for layer, cell in published}
    assert found == pytest.approx(published, abs=PUBLISHED_TOLERANCE)


@pytest.mark.parametrize("site", ["q", "k", "v", "pattern", "z", "resid", "attn", "mlp"])
def test_patching_agrees_with_hooks(attn_run, hooked, pairs, site):
    line = pairs.read_text().splitlines()[0]
    rows = [json.loads(line)]
    result = attn_run.json("patch", "-m", hooked.name, "--site", site, "--bos", "--json", stdin=line)
    kept = {}
    clean = hooked.gap(rows, "clean", lambda at, layer, values: kept.setdefault((at, layer), values))
    corrupt = hooked.gap(rows, "corrupt", lambda at, layer, values: values)
    assert [result["clean"], result["corrupt"]] == pytest.approx([clean, corrupt], abs=1e-3)

    def effect(patched_layer, cell):
        def patch(at, layer, values):
            if (at, layer) == (site, patched_layer):
                values = values.clone()
                values[:, cell] = kept[at, layer][:, cell]
            return values

        return (hooked.gap(rows, "corrupt", patch) - corrupt) / (clean - corrupt)

    effects = torch.tensor(result["effect"])
    layers, cells = effects.shape
    strongest = [divmod(index, cells) for index in effects.abs().flatten().topk(3).indices.tolist()]
    for layer, cell in [*strongest, (0, 4), (layers // 2, cells - 2), (layers - 1, cells - 1)]:
        assert effects[layer, cell].item() == pytest.approx(effect(layer, cell), abs=EFFECT_TOLERANCE)


def test_ablation_agrees_with_hooks(attn_run, hooked):
    heads = ["0.1", "3.4", "3.5", "5.1", "6.8", f"{len(hooked.blocks) - 1}.2"]
    prompt = "Tea, coffee, milk and juice. Tea, coffee,"
    options = ("-m", hooked.name, "-p", prompt, "--json")
    generate = (*options, "--raw", "-n", 8, "--temperature", 0, "--ignore-eos", "--logprobs", 0)
    result = attn_run.json(*generate, "--ablate", ",".join(heads))
    ids, new = hooked.encode(prompt), result["token_ids"]
    expected = hooked.run_ablated(ids + new, heads)
    logprobs = expected.logits[0, len(ids) - 1 : -1].log_softmax(-1)
    assert new == logprobs.argmax(-1).tolist()
    assert result["logprobs"] == pytest.approx(logprobs.amax(-1).tolist(), abs=2e-3)
    assert result["logprobs"] != pytest.approx(attn_run.json(*generate)["logprobs"], abs=2e-2)

    survey = attn_run.json("heads", *options, "--ablate", ",".join(heads))
    weights = torch.cat(expected.attentions).flatten(0, 1)[:, : len(ids), : len(ids)]
    copies = (torch.tensor(ids)[:, None] == torch.tensor(ids)).tril(-1)
    scores = {
        "previous": weights.diagonal(-1, 1, 2),
        "duplicate": (weights * copies).sum(-1)[:, copies.any(-1)],
        "induction": (weights * copies.roll(1, 1)).sum(-1)[:, copies.any(-1)],
        "sink": weights[:, 1:, 0],
        "entropy": torch.special.entr(weights).sum(-1)[:, 1:],
    }
    for name, per_query in scores.items():
        assert [head[name] for head in survey["heads"]] == pytest.approx(
            per_query.mean(-1).tolist(), abs=2e-4
        )
