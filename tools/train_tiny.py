"""Trains the bundled model on the text of sample_stories.py, and writes FOLDER/tiny.bin.

usage: train_tiny.py ATTN_RUN FOLDER

It is seeded and runs on one thread. It also leaves the model as a folder, FOLDER/tiny, and prints the
perplexity of the stories that it held out.
"""

import json
import math
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from tokenizers import Tokenizer, processors
from torch import nn

from byte_bpe import train_byte_bpe
from torch_transformer import Config, TorchTransformer

CONFIG = Config(vocab_size=2048, d_model=128, nhead=4, num_layers=3, dim_feedforward=384, max_len=512)
END_TEXT, END = "<|endoftext|>", 0  # It starts a text, and ends it.
UNSCORED = -100  # cross_entropy's ignore_index
HELD_OUT = 100  # stories
GENERATION = {"do_sample": True, "temperature": 0.6, "top_k": 40, "min_p": 0.05, "repetition_penalty": 1.1}

LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.1
WARM_UP = 20  # steps
COOL_DOWN = 0.6  # the share of all steps, at the end, over which the rate falls to zero


@dataclass(frozen=True)
class Stage:
    """A run of steps on rows packed with stories and drills. A drill is random tokens, twice."""

    steps: int
    rows: int
    length: int
    drill_share: float = 0.35  # of the texts
    longest_drill: int = 64  # tokens in one copy
    drill_vocabulary: int = CONFIG.vocab_size


# An induction head forms soonest on short drills with few kinds of token. Later drills keep it general.
STAGES = [
    Stage(steps=125, rows=32, length=32, drill_share=1, longest_drill=12, drill_vocabulary=128),
    Stage(steps=75, rows=16, length=64, drill_share=1, longest_drill=24, drill_vocabulary=512),
    Stage(steps=75, rows=8, length=128, drill_share=1, longest_drill=56),
    Stage(steps=2200, rows=8, length=256),
    Stage(steps=600, rows=4, length=CONFIG.max_len),
]


def read_stories(path: Path) -> list[str]:
    """Each story up to its last whole sentence, since most were cut off at a token limit."""
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    matches = (
        re.match(r'.*[.!?]"?(?=\s|$)', row["meta"]["opening"] + row["text"], re.DOTALL) for row in rows
    )
    return [match[0] for match in matches if match]


def train_tokenizer(stories: list[str]) -> Tokenizer:
    tokenizer = train_byte_bpe(stories, CONFIG.vocab_size, [END_TEXT])
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{END_TEXT} $A", special_tokens=[(END_TEXT, END)]
    )
    return tokenizer


def shuffled_forever(stories: list[list[int]]) -> Iterator[list[int]]:
    while True:
        yield from random.sample(stories, len(stories))


def make_row(stage: Stage, stories: Iterator[list[int]]) -> tuple[list[int], list[int]]:
    """The inputs and their targets. What chance alone decides, a drill's first copy, is not scored."""
    tokens: list[int] = [END]
    targets: list[int] = []
    while len(targets) < stage.length:
        if random.random() < stage.drill_share:
            drill = random.sample(
                range(END + 1, stage.drill_vocabulary), random.randint(3, stage.longest_drill)
            )
            tokens += [*drill, *drill, END]
            targets += [UNSCORED] * (len(drill) + 1) + [*drill[1:], UNSCORED]
        else:
            story = [*next(stories), END]
            tokens += story
            targets += story
    return tokens[: stage.length], targets[: stage.length]


@torch.no_grad()
def make_model() -> TorchTransformer:
    model = TorchTransformer(CONFIG, tied=True)
    for name, weight in model.encoder.named_parameters():
        # The encoder's layers begin as copies of one. Small outputs let a token pass every post-norm intact.
        if weight.dim() == 2:
            nn.init.xavier_uniform_(weight, gain=0.25 if "out_proj" in name or "linear2" in name else 1)

    # The fastest sinusoids tell neighbours apart, so tokens are kept out of their channels.
    width, head_size = CONFIG.d_model, CONFIG.d_model // CONFIG.nhead
    token_channels = torch.arange(width) >= head_size
    model.embedding.weight.normal_(std=0.7 / math.sqrt(width)).mul_(token_channels)
    model.embedding.weight.register_hook(token_channels.mul)  # type: ignore[no-untyped-call]

    # Layer 0's queries and keys start as those channels, so that its heads begin by looking nearby.
    projections = model.get_parameter("encoder.layers.0.self_attn.in_proj_weight")
    queries_and_keys = projections.view(3, CONFIG.nhead, head_size, width)[:2]
    queries_and_keys.mul_(0.25).add_(1.5 * torch.eye(head_size, width))
    return model


def make_optimizers(model: TorchTransformer) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, and Adam for the rest."""
    matrices = [weight for weight in model.encoder.parameters() if weight.dim() == 2]
    vectors = [weight for weight in model.encoder.parameters() if weight.dim() == 1]
    return [
        torch.optim.Muon(matrices, LEARNING_RATE, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([model.embedding.weight, *vectors], LEARNING_RATE, (0.9, 0.98), fused=True),
    ]


def train(model: TorchTransformer, stories: Iterator[list[int]]) -> None:
    plan = [stage for stage in STAGES for _ in range(stage.steps)]
    optimizers = make_optimizers(model)
    for step, stage in enumerate(plan):
        inputs, targets = torch.tensor([make_row(stage, stories) for _ in range(stage.rows)]).unbind(1)
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        rate = LEARNING_RATE * min(1, (step + 1) / WARM_UP, (1 - step / len(plan)) / COOL_DOWN)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        if step % 100 == 0:
            print(f"step {step} of {len(plan)}: loss {loss.item():.3f}", file=sys.stderr)


def save(model: TorchTransformer, tokenizer: Tokenizer, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    model.half().save(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_config.json": {"bos_token": END_TEXT, "eos_token": END_TEXT},
        "generation_config.json": {"bos_token_id": END, "eos_token_id": END, **GENERATION},
    }
    for name, values in settings.items():
        (folder / name).write_text(json.dumps(values, indent=2) + "\n")


def perplexity(program: Path, model: Path, stories: list[str]) -> float:
    rows = "".join(json.dumps({"text": story}) + "\n" for story in stories)
    results = subprocess.check_output([program, "score", "-m", model, "--input", "-"], input=rows.encode())
    logprobs = [logprob for line in results.splitlines() for logprob in json.loads(line)["logprobs"]]
    return math.exp(-statistics.fmean(logprobs))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    program, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)

    stories = read_stories(folder / "stories.jsonl")
    training, held_out = stories[:-HELD_OUT], stories[-HELD_OUT:]
    tokenizer = train_tokenizer(training)
    encoded = [tokenizer.encode(story, add_special_tokens=False).ids for story in training]
    print(f"{len(encoded):,} stories, {sum(map(len, encoded)):,} tokens", file=sys.stderr)
    model = make_model()
    train(model, shuffled_forever(encoded))

    save(model, tokenizer, folder / "tiny")
    # The file records the name of its source, which should not depend on where FOLDER is.
    subprocess.check_call(
        [program, "convert", "-m", "tiny", "--precision", "exact", "-o", "tiny.bin"], cwd=folder
    )
    print(f"held-out perplexity: {perplexity(program, folder / 'tiny.bin', held_out):.2f}")


if __name__ == "__main__":
    main()
