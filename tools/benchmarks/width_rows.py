"""The rows of the width benchmark: every command, on a tiny input and a large one."""

import shlex
from dataclasses import dataclass
from typing import Literal

from benchmarks.width_inputs import WORDS, prompt_ids

PRECISIONS = ("exact", "q8", "q4")


@dataclass(frozen=True)
class Row:
    name: str
    command: str  # It runs among the input files, and writes under out/.
    # For a command that takes seconds or more in each column: those that run without --all.
    quick_columns: tuple[str, ...] = PRECISIONS
    # A row without an m.bin has one figure, under "exact". It reads a "folder", a "gguf" or "nothing".
    reads: str = "m.bin"
    model: str | None = None  # A Hub id, if the row needs another kind of model.
    # For "server", the command is a path and the file to post. For "python" it is a statement.
    through: Literal["command line", "server", "python"] = "command line"

    @property
    def words(self) -> list[str]:
        return shlex.split(self.command)


SAMPLERS = {
    "greedy": "--temperature 0",
    "no draft": "--temperature 0 --no-draft",
    "temperature": "--temperature 1",
    "top-k": "--temperature 1 --top-k 40",
    "top-p": "--temperature 1 --top-p 0.95",
    "min-p": "--temperature 1 --min-p 0.05",
    "penalties": "--temperature 1 --repeat-penalty 1.2 --presence-penalty 0.5 --frequency-penalty 0.5",
    "logprobs": "--temperature 1 --logprobs 20 --json",
    "16 samples": "--temperature 1 --samples 16",
}

Q8 = ("q8",)

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MASKED = "distilbert/distilbert-base-uncased"
TRANSLATOR = "google-t5/t5-small"


def _generate(prompt: int, output: int, options: str = "") -> str:
    return f"generate --prompt-ids {prompt_ids(prompt)} -n {output} --ignore-eos {options}"


def _prompt_rows(longest: int) -> list[Row]:
    return [
        Row("open folder", _generate(1, 1), reads="folder"),
        Row("open GGUF", _generate(1, 1), reads="gguf"),
        Row("prompt 1", _generate(1, 1)),
        Row("prompt 7", _generate(7, 1)),
        Row("prompt 500", _generate(500, 1)),
        Row(f"prompt {longest:,}", _generate(longest, 1), Q8),
        Row("prompt as chat or text", "generate -f 7.txt -n 1"),
    ]


def _generation_rows() -> list[Row]:
    choices = [" ".join(f"--choice {word}" for word in WORDS[-count:]) for count in (2, 40)]
    return [
        *(Row(f"sample 32, {name}", _generate(7, 32, options)) for name, options in SAMPLERS.items()),
        Row("search 32, 4 beams", _generate(7, 32, "--temperature 0 --beams 4")),
        Row("search 32, 40 beams", _generate(7, 32, "--temperature 0 --beams 40"), Q8),
        Row("search 500, banned 3-grams", _generate(7, 500, "--temperature 0 --no-repeat-ngram 3"), Q8),
        Row("sample 500, top-p", _generate(7, 500, SAMPLERS["top-p"]), Q8),
        Row("constrain, stop text", _generate(7, 32, "--temperature 0 --stop QED --logit-bias 100=-5")),
        Row("constrain, 2 choices", f"generate -f 7.txt {choices[0]}"),
        Row("constrain, 40 choices", f"generate -f 7.txt {choices[1]}"),
        Row("constrain, 1-field schema", "generate -f 7.txt --json-schema schema1.json"),
        Row("constrain, 12-field schema", "generate -f 7.txt --json-schema schema12.json -n 600", Q8),
    ]


def _batch_rows() -> list[Row]:
    classify = "batch -p 'Bug or billing? {{ text }}' --choice bug --choice billing"
    return [
        Row("batch 2", "batch --input prompts2.jsonl -n 8 --ignore-eos"),
        Row("batch 5", "batch --input prompts5.jsonl -n 8 --ignore-eos"),
        Row("batch 200", "batch --input prompts200.jsonl -n 8 --ignore-eos -o out/results.jsonl"),
        Row("batch 2, table with choices", f"{classify} --input texts2.csv"),
        Row("batch 200, table with choices", f"{classify} --input texts200.csv", Q8),
        Row("score text 7", "score --text-file 7.txt"),
        Row("score text 500", "score --text-file 500.txt"),
        Row("score rows 2", "score --input rows2.jsonl"),
        Row("score rows 50", "score --input rows50.jsonl"),
    ]


def _dump_rows() -> list[Row]:
    dumps = {kind: f"--dump-attention out/a.{kind}" for kind in ("json", "npy", "html", "svg")}
    dumps |= {
        "terminal": "--show-attention",
        "top keys": dumps["json"] + " --top-keys 5",
        "merged heads": dumps["json"] + " --merge-heads mean",
    }
    return [
        Row(f"dump {length}, {name}", _generate(length, 0, options))
        for name, options in dumps.items()
        for length in (7, 200)
    ]


def _experiment_rows() -> list[Row]:
    sites = ("q", "k", "v", "pattern", "z", "resid", "attn", "mlp")
    return [
        Row("ablate", _generate(7, 32, "--temperature 0 --ablate 1.*")),
        Row("heads 7", "heads -f 7.txt"),
        Row("heads 500", "heads -f 500.txt --plot out/heads.svg"),
        *(Row(f"patch 1, {site}", f"patch --input pairs1.jsonl --site {site}", Q8) for site in sites),
        Row("patch 4, z", "patch --input pairs4.jsonl --site z --plot out/patch.svg", Q8),
        Row("patch 1, 9 heads by position", "patch --input pairs1.jsonl --heads 9.* --by-position", Q8),
        Row(
            "ablate with the mean of 200",
            _generate(7, 1, "--ablate 1.mlp --ablate-with mean --baseline texts200.csv"),
            Q8,
        ),
        Row("activations 500", _generate(500, 0, "--dump-activations out/a.safetensors --sites resid,z")),
        Row("lens 7", "lens -f 7.txt"),
        Row("lens 500", "lens -f 500.txt"),
        Row("lens, 4 pairs", "lens --input pairs4.jsonl --plot out/lens.svg"),
        *(
            Row(f"cite {count}", f"cite --context sentences{count}.txt -p Where? -n 8", Q8)
            for count in (2, 20, 200)
        ),
        Row("attend 2", "attend --input formula2.json", reads="nothing"),
        Row("attend 500", "attend --input formula500.json --json", reads="nothing"),
    ]


def _encoder_rows() -> list[Row]:
    translate = "-p 'translate English to German: {{ text }}' -n 32"
    return [
        Row("embed 1", "embed -f 7.txt", model=EMBEDDER),
        Row("embed 1, cut from 200,000", "embed -f 200000.txt", model=EMBEDDER),
        Row("embed 200", "embed --input texts200.csv -o out/v.npy", model=EMBEDDER),
        Row("embed 2,000", "embed --input texts2000.csv -o out/v.npy", Q8, model=EMBEDDER),
        Row("embed 2,000, as JSON", "embed --input texts2000.csv -o out/v.jsonl", Q8, model=EMBEDDER),
        Row("embed 20,000", "embed --input texts20000.csv -o out/v.npy", Q8, model=EMBEDDER),
        Row("rerank 1", "classify -p Where? --pair Here.", model=RERANKER),
        Row(
            "rerank 2,000",
            "classify --input texts2000.csv -p Where? --pair '{{ text }}' -o out/r.csv",
            Q8,
            model=RERANKER,
        ),
        Row("mask 1", "generate -p 'The [MASK] is old.'", model=MASKED),
        Row("mask 200", "batch --input texts200.csv -p '[MASK] {{ text }}'", Q8, model=MASKED),
        Row("mask, dump", "generate -p 'The [MASK] is old.' --dump-attention out/a.html", model=MASKED),
        Row("translate 2", f"batch --input texts2.csv {translate}", model=TRANSLATOR),
        Row("translate 200", f"batch --input texts200.csv {translate}", Q8, model=TRANSLATOR),
        Row(
            "translate 200, 4 beams",
            f"batch --input texts200.csv {translate} --beams 4",
            Q8,
            model=TRANSLATOR,
        ),
        Row(
            "translate 500, dump",
            "generate -f 500.txt -n 32 --dump-attention out/a.html",
            Q8,
            model=TRANSLATOR,
        ),
    ]


def _interface_rows() -> list[Row]:
    def post(name: str, path: str, body: str, model: str | None = None) -> Row:
        return Row(f"server, {name}", f"{path} {body}.json", Q8, model=model, through="server")

    def call(name: str, statement: str, model: str | None = None) -> Row:
        return Row(f"python, {name}", statement, Q8, model=model, through="python")

    return [
        post("sample 32", "/v1/completions", "completion"),
        post("dump", "/attention", "attention"),
        post("embed 2", "/v1/embeddings", "embeddings2", EMBEDDER),
        post("embed 2,000", "/v1/embeddings", "embeddings2000", EMBEDDER),
        post("rerank 2,000", "/v1/rerank", "rerank2000", RERANKER),
        call("sample 32", "model.generate(texts[0], max_tokens=32, ignore_eos=True)"),
        call("batch 200", "model.generate(texts[:200], max_tokens=8, ignore_eos=True)"),
        call("dump", "model.attention(texts[0]).weights"),
        call("activations 500", "model.run(' '.join(texts[:40]), raw=True, keep=['resid'])"),
        call(
            "a hook in each step",
            "model.generate(texts[0], max_tokens=32, ignore_eos=True, hooks={('z', 1): lambda *_: None})",
        ),
        call("embed 2", "model.embed(texts[:2])", EMBEDDER),
        call("embed 2,000", "model.embed(texts[:2000])", EMBEDDER),
        call("embed 20,000", "model.embed(texts)", EMBEDDER),
        call("rerank 2,000", "model.rerank('Where?', texts[:2000])", RERANKER),
    ]


def _model_rows() -> list[Row]:
    return [
        Row("help", "--help", reads="nothing"),
        Row("info", "info"),
        Row("tokenize 7", "tokenize -f 7.txt"),
        Row("tokenize 200,000", "tokenize -f 200000.txt"),
        Row("bench", "bench --prefill 64 --decode 8 --repeats 1"),
        Row("convert to exact", "convert --precision exact -o out/m.bin", reads="folder"),
        Row("convert to q8", "convert --precision q8 -o out/m.bin", (), reads="folder"),
        Row("convert to q4", "convert --precision q4 -o out/m.bin", (), reads="folder"),
    ]


def make_rows(context: int) -> list[Row]:
    return [
        *_prompt_rows(min(8000, context - 1)),
        *_generation_rows(),
        *_batch_rows(),
        *_dump_rows(),
        *_experiment_rows(),
        *_encoder_rows(),
        *_interface_rows(),
        *_model_rows(),
    ]
