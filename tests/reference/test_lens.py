"""lens, activations, mean ablation and finer patching, against hooks on transformers."""

import json

import pytest
import torch
from safetensors import safe_open

from checkpoints import GPT2, SMOLLM2_135M
from test_experiments import BOS, Hooked

TOLERANCE = 2e-3


@pytest.fixture(scope="module", params=[GPT2, SMOLLM2_135M])
def hooked(request):
    return Hooked(request.param)


@pytest.fixture(scope="module")
def pairs(pytestconfig):
    return pytestconfig.rootpath / "docs/examples/indirect_objects.jsonl"


@pytest.fixture(scope="module")
def row(pairs):
    return json.loads(pairs.read_text().splitlines()[0])


def final_norm(hooked):
    body = hooked.model.base_model
    return body.ln_f if hooked.name == GPT2 else body.norm


def trace(hooked, ids, edit=lambda site, layer, values: values):
    """The last logits, and each site's [position, column] by "site.layer"."""
    kept = {}

    def keep(site, layer, values):
        values = edit(site, layer, values)
        kept[f"{site}.{layer}"] = (values.transpose(1, 2).flatten(2) if values.dim() == 4 else values)[0]
        return values

    last = len(hooked.blocks)
    with final_norm(hooked).register_forward_pre_hook(lambda _, ins: keep("resid", last, ins[0])):
        return hooked.last_logits(torch.tensor([ids]), keep)[0], kept


def close(found, expected, tolerance=TOLERANCE):
    torch.testing.assert_close(torch.as_tensor(found), torch.as_tensor(expected), atol=tolerance, rtol=0)


def test_gpt2_has_its_published_name_movers(attn_run, pairs):
    lens = attn_run.json("lens", "-m", GPT2, "--input", pairs, "--bos", "--json")
    order = torch.tensor(lens["attribution"]["heads"]).flatten().argsort(descending=True).tolist()
    names = ["{}.{}".format(*divmod(index, 12)) for index in order]
    assert (names[:3], names[-2:]) == (["9.9", "9.6", "10.0"], ["11.10", "10.7"])
    close(lens["logit_difference"], 3.5519)


@pytest.mark.parametrize("has_wrong", [True, False])
def test_lens_agrees_with_hooks(attn_run, hooked, row, has_wrong):
    rival = ("--wrong", row["wrong"]) if has_wrong else ()
    lens = attn_run.json(
        "lens", "-m", hooked.name, "-p", row["clean"], "--answer", row["answer"], *rival, "--json"
    )
    logits, kept = trace(hooked, hooked.encode(row["clean"]))
    norm, head, layers = final_norm(hooked), hooked.model.lm_head, len(hooked.blocks)
    streams = torch.stack([kept[f"resid.{layer + 1}"][-1] for layer in range(layers)])
    expected = head(norm(streams)).log_softmax(-1).topk(5)
    assert [[top["id"] for top in layer["top"]] for layer in lens["layers"]] == expected.indices.tolist()
    close([[top["logprob"] for top in layer["top"]] for layer in lens["layers"]], expected.values)

    def difference(table):
        [answer], [wrong] = hooked.encode(row["answer"]), hooked.encode(row["wrong"])
        return table[answer] - (table[wrong] if has_wrong else table.mean(0))

    def centred(x):
        return x - x.mean(-1, keepdim=True) if hooked.name == GPT2 else x

    def share(output):
        scale = (centred(streams[-1]).square().mean() + 1e-5).rsqrt()
        return centred(output) * scale * norm.weight @ difference(head.weight)

    shares = lens["attribution"]
    for layer, block in enumerate(hooked.blocks):
        matrix = block.attn.c_proj.weight if hooked.name == GPT2 else block.self_attn.o_proj.weight.T
        outputs = (kept[f"z.{layer}"][-1, :, None] * matrix).unflatten(0, (-1, 64)).sum(1)
        close(shares["heads"][layer], share(outputs))
        close(shares["mlp"][layer], share(kept[f"mlp.{layer}"][-1]))
    close(sum(map(sum, shares["heads"])) + sum(shares["mlp"]) + shares["rest"], difference(logits))


def test_dumped_activations_agree_with_hooks(attn_run, hooked, row, tmp_path):
    path = tmp_path / "a.safetensors"
    options = ("-p", row["clean"], "--raw", "-n", 3, "--sites", "resid,q,z,attn,mlp")
    attn_run("-m", hooked.name, *options, "--dump-activations", path)
    with safe_open(path, "pt") as file:
        ids = json.loads(file.metadata()["token_ids"])
        assert ids[:-3] == hooked.encode(row["clean"])
        _, kept = trace(hooked, ids)
        assert set(file.keys()) == {name for name in kept if not name.startswith(("k.", "v.", "pattern."))}
        for name in file.keys():  # noqa: SIM118 (it is no dict)
            # The first token's stream reaches 30,000, where a float's own step is 2e-3.
            sizes = kept[name].abs().amax(-1, keepdim=True).clamp(min=100) / 100
            close(file.get_tensor(name) / sizes, kept[name] / sizes)


def test_mean_ablation_agrees_with_hooks(attn_run, hooked, row, tmp_path):
    texts = ["The cat sat on the mat.", "It rained all day in Oslo, so we stayed in and read."]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    traces = [trace(hooked, hooked.encode(text))[1] for text in texts]

    def ablate(site, layer, values):
        if (site, layer) not in {("z", 9), ("mlp", 7)}:
            return values
        mean = torch.cat([kept[f"{site}.{layer}"] for kept in traces]).mean(0)
        if site == "mlp":
            return mean.expand_as(values)
        values[:, 6] = mean[6 * 64 : 7 * 64]
        return values

    options = ("--ablate", "9.6,7.mlp", "--ablate-with", "mean", "--baseline", tmp_path / "texts.txt")
    result = attn_run.json(
        "-m", hooked.name, "-p", row["clean"], "--raw", "-n", 1, "--json", "--logprobs", 5, *options
    )
    expected = trace(hooked, hooked.encode(row["clean"]), ablate)[0].log_softmax(-1).topk(5)
    close([top["logprob"] for top in result["top_logprobs"][0]], expected.values)


@pytest.mark.parametrize("site", ["z", "v"])
def test_patching_a_head_at_a_position_agrees_with_hooks(attn_run, hooked, row, site):
    line = json.dumps({name: row[name] for name in ("clean", "corrupt", "answer")})
    options = ("--site", site, "--heads", "8.6,9.6", "--by-position", "--bos", "--json")
    result = attn_run.json("patch", "-m", hooked.name, *options, stdin=line)

    def logprob(prompt, edit):
        ids = torch.tensor([[BOS[hooked.name], *hooked.encode(row[prompt])]])
        return hooked.last_logits(ids, edit)[0].log_softmax(-1)[hooked.encode(row["answer"])[0]]

    kept = {}
    clean = logprob("clean", lambda at, layer, values: kept.setdefault((at, layer), values))
    corrupt = logprob("corrupt", lambda at, layer, values: values)
    close([result["clean"], result["corrupt"]], [clean, corrupt])
    for position in (10, 14):

        def patch(at, layer, values, position=position):
            if (at, layer) == (site, 8):
                values = values.clone()
                values[:, 6, position] = kept[at, layer][:, 6, position]
            return values

        close(
            result["effect"][8][6][position], (logprob("corrupt", patch) - corrupt) / (clean - corrupt), 2e-4
        )
