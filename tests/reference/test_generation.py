"""Greedy tokens, log-probabilities and attention weights against PyTorch's."""

import json
from dataclasses import dataclass

import pytest
import torch

from checkpoints import (
    DISTILGPT2,
    GPT2,
    GPT2_MEDIUM,
    PYTHIA_70M,
    SMOLLM2_135M,
    SMOLLM2_360M,
    chat_ids,
    load_model,
    load_tokenizer,
)
from make_fixtures import VOCABULARY, randomize, write_tokenizer
from torch_transformer import Config, TorchTransformer, TorchTranslator

LOGPROB_TOLERANCE = 2e-3
ATTENTION_TOLERANCE = 2e-4
NEW_TOKENS = 20
TOP = 20

PROMPTS = {
    "short": "The capital of France is",
    "past_one_page": (
        "In 1887 the lighthouse keeper at Skerry Point wrote down every ship that passed: 14 schooners, "
        "3 steamers and a yacht from Málaga.\n\nHis daughter, who couldn't sleep for the foghorn, checked "
        "the list each night and found that he had counted one schooner twice. When she told him, he"
    ),
}


@dataclass
class Numbers:
    """What a model computed for a prompt and its continuation."""

    logprobs: torch.Tensor  # [new tokens, 1 + TOP]: the chosen token, then the likeliest ones
    attention: torch.Tensor  # [layers, heads, tokens, tokens]

    def distances_to(self, other):
        assert self.attention.shape == other.attention.shape
        return (
            (self.logprobs - other.logprobs).abs().max().item(),
            (self.attention - other.attention).abs().max().item(),
        )


class Generation:
    """A greedy run of attn-run."""

    def __init__(self, attn_run, folder, model_name, *prompt_options):
        file = folder / "attention.json"
        options = [
            "-n",
            NEW_TOKENS,
            "--temperature",
            0,
            "--json",
            "--logprobs",
            TOP,
            "--dump-attention",
            file,
        ]
        self.result = attn_run.json("generate", "-m", model_name, *prompt_options, *options)
        dump = json.loads(file.read_bytes())

        self.new_ids = self.result["token_ids"]
        self.prompt_ids = dump["token_ids"][: dump["prompt_tokens"]]
        self.all_ids = torch.tensor([dump["token_ids"]])
        rows = list(zip(self.new_ids, self.result["logprobs"], self.result["top_logprobs"], strict=True))
        self.scored_ids = torch.tensor([[token, *(entry["id"] for entry in top)] for token, _, top in rows])
        logprobs = [[logprob, *(entry["logprob"] for entry in top)] for _, logprob, top in rows]
        self.numbers = Numbers(torch.tensor(logprobs), torch.tensor(dump["attention"]))

    def predictions(self, logits):
        """The rows of a whole-sequence pass that predict the new tokens."""
        return logits[0, len(self.prompt_ids) - 1 :][: len(self.new_ids)]

    def expected(self, logits, attention):
        logprobs = self.predictions(logits).double().log_softmax(-1).gather(1, self.scored_ids)
        return Numbers(logprobs, torch.cat(list(attention)))

    def replay(self, model):
        """Logits and attention from one pass of a transformers model over the same tokens."""
        output = model(self.all_ids, output_attentions=True)
        return output.logits, output.attentions

    def check_against(self, logits, attention):
        # If each token is the likeliest after those before it, the text is the greedy one.
        assert self.new_ids == self.predictions(logits).argmax(-1).tolist()
        logprob_error, attention_error = self.numbers.distances_to(self.expected(logits, attention))
        assert logprob_error <= LOGPROB_TOLERANCE
        assert attention_error <= ATTENTION_TOLERANCE


@pytest.fixture(scope="module", params=[GPT2, DISTILGPT2, GPT2_MEDIUM, SMOLLM2_135M, SMOLLM2_360M])
def model(request):
    return load_model(request.param)


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_raw_prompt_gives_the_numbers_of_transformers(attn_run, tmp_path, model, prompt):
    run = Generation(attn_run, tmp_path, model.name_or_path, "--raw", "-p", prompt)
    tokenizer = load_tokenizer(model.name_or_path)
    assert run.prompt_ids == tokenizer.encode(prompt).ids
    assert run.result["text"] == tokenizer.decode(run.new_ids)
    run.check_against(*run.replay(model))


@pytest.mark.parametrize("name", [SMOLLM2_135M, SMOLLM2_360M])
def test_chat_answer_is_that_of_transformers_and_ends_with_it(attn_run, tmp_path, name):
    system, question = "Answer in one word.", "What is the capital of France?"
    run = Generation(attn_run, tmp_path, name, "--system", system, "-p", question)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    assert run.prompt_ids == chat_ids(name, messages)

    model = load_model(name)
    expected = model.generate(torch.tensor([run.prompt_ids]), max_new_tokens=NEW_TOKENS, do_sample=False)
    assert expected[0].tolist() == [*run.prompt_ids, *run.new_ids, model.generation_config.eos_token_id]
    assert run.result["finish_reason"] == "stop"
    run.check_against(*run.replay(model))


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_pythia_is_within_twice_the_f32_noise_of_transformers(attn_run, tmp_path, prompt):
    """Its attention scores are near -110,000, so rounding alone exceeds the usual tolerances."""
    run = Generation(attn_run, tmp_path, PYTHIA_70M, "-p", prompt)
    in_f64 = run.expected(*run.replay(load_model(PYTHIA_70M, torch.float64)))
    in_f32 = run.expected(*run.replay(load_model(PYTHIA_70M)))
    logprob_error, attention_error = run.numbers.distances_to(in_f64)
    logprob_noise, attention_noise = in_f32.distances_to(in_f64)
    assert logprob_error <= 2 * logprob_noise
    assert attention_error <= 2 * attention_noise


def test_the_2017_base_model_gives_the_numbers_of_pytorch(attn_run, tmp_path):
    torch.manual_seed(2017)
    config = Config(VOCABULARY, d_model=512, nhead=8, num_layers=6, dim_feedforward=2048, max_len=512)
    model = TorchTransformer(config, tied=False).eval()
    randomize(model)
    folder = tmp_path / "base"
    folder.mkdir()
    model.save(folder)
    write_tokenizer(folder, chat=False)

    run = Generation(attn_run, tmp_path, folder, "-p", PROMPTS["past_one_page"])
    run.check_against(model(run.all_ids), model.attention(run.all_ids))


def test_the_whole_2017_base_model_gives_the_numbers_of_pytorch(attn_run, tmp_path):
    torch.manual_seed(2017)
    config = Config(VOCABULARY, d_model=512, nhead=8, num_layers=6, dim_feedforward=2048, max_len=512)
    model = TorchTranslator(config, decoder_layers=6).eval()
    randomize(model)
    model.save(tmp_path, start_token=0, end_token=2)
    write_tokenizer(tmp_path, chat=False)

    source = torch.randint(3, VOCABULARY - 8, (1, 70))
    prompt = ("--prompt-ids", ",".join(map(str, source[0].tolist())), "--ignore-eos", "-n", 70)
    result = attn_run.json(
        "-m", tmp_path, *prompt, "--temperature", 2, "--seed", 1, "--json", "--logprobs", TOP
    )
    assert len(set(result["token_ids"])) > 10
    expected = model(source, torch.tensor([[0, *result["token_ids"][:-1]]]))[0].log_softmax(-1)
    for row, top in zip(expected, result["top_logprobs"], strict=True):
        ours = [entry["logprob"] for entry in top]
        assert ours == pytest.approx(row[[entry["id"] for entry in top]].tolist(), abs=LOGPROB_TOLERANCE)
        assert ours == pytest.approx(row.topk(TOP).values.tolist(), abs=LOGPROB_TOLERANCE)
