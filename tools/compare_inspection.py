"""Times attention dumps and a patching sweep in attn-run and in transformers or TransformerLens.

    python tools/compare_inspection.py dump --text wiki.test.raw
    python tools/compare_inspection.py last-row --text wiki.test.raw
    python tools/compare_inspection.py long --text wiki.test.raw
    python tools/compare_inspection.py patch [--heads-per-layer 2]
    python tools/compare_inspection.py lens --transformer-lens VENV/bin/python
    python tools/compare_inspection.py patch --transformer-lens VENV/bin/python [--layers 2]

Each engine runs as its own process, on the same token ids and in f32. Dumps are timed from start to exit.
Of a sweep, only the sweep itself is timed for transformers, and the whole process for attn-run.
Beside TransformerLens, each engine has two times: from start to exit, and with its model already loaded.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).parent.parent
PAIRS = ROOT / "docs/examples/indirect_objects.jsonl"


@dataclass
class Dump:
    model: str
    tokens: int
    options: tuple[str, ...] = ()
    has_peer: bool = True


DUMPS = {
    "dump": Dump(GPT2, 512),
    "last-row": Dump(SMOLLM2, 2048, ("--queries", "last")),
    # transformers would hold 69 GB.
    "long": Dump(SMOLLM2, 8000, ("--top-keys", "8"), has_peer=False),
}


def load_peer(name: str, attention: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_grad_enabled(False)
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation=attention)


def peer_dump(job: Dump, ids: list[int], output: Path) -> None:
    import orjson
    import torch

    layers = load_peer(job.model, "eager").base_model(torch.tensor([ids]), output_attentions=True).attentions
    rows = slice(-1, None) if "last" in job.options else slice(None)
    weights = [layer[0, :, rows].contiguous().numpy() for layer in layers]
    output.write_bytes(orjson.dumps({"attention": weights}, option=orjson.OPT_SERIALIZE_NUMPY))


def peer_sweep(heads_per_layer: int) -> float:
    """Patches z with a hook, all pairs in a batch. Returns seconds, scaled up to every head."""
    import torch
    from transformers import AutoTokenizer

    model, tokenizer = load_peer(GPT2, "sdpa"), AutoTokenizer.from_pretrained(GPT2)
    rows = [json.loads(line) for line in PAIRS.read_text().splitlines()]
    clean, corrupt = (
        torch.tensor([tokenizer.encode(f"<|endoftext|>{row[prompt]}") for row in rows])
        for prompt in ("clean", "corrupt")
    )
    projections = [block.attn.c_proj for block in model.transformer.h]
    kept: dict[Any, torch.Tensor] = {}
    hooks = [each.register_forward_pre_hook(lambda at, z: kept.update({at: z[0]})) for each in projections]
    model(clean, logits_to_keep=1, use_cache=False)
    for hook in hooks:
        hook.remove()

    start = time.perf_counter()
    for projection in projections:
        for head in range(heads_per_layer):
            chosen = torch.arange(model.config.n_embd) // 64 == head
            with projection.register_forward_pre_hook(lambda at, z, mask=chosen: kept[at].where(mask, z[0])):
                model(corrupt, logits_to_keep=1, use_cache=False)
    return float((time.perf_counter() - start) * model.config.n_head / heads_per_layer)


def measure(command: list[str]) -> tuple[float, float, str]:
    """Seconds, peak MB and stdout."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output


def compare(job: Dump | None, options: argparse.Namespace) -> None:
    """Without a dump, it is the sweep."""
    with tempfile.TemporaryDirectory() as folder:
        ids, arguments = "", ["patch", "-m", GPT2, "--input", str(PAIRS), "--bos", "--site", "z"]
        if job:
            tokenize = [options.program, "tokenize", "-m", job.model, "-f", options.text, "--json"]
            ids = ",".join(map(str, json.loads(measure(tokenize)[2])["token_ids"][: job.tokens]))
            arguments = ["-m", job.model, "--prompt-ids", ids, "-n", "0", *job.options]
            arguments += ["--dump-attention", f"{folder}/ours.json"]
        ours, memory, _ = min(measure([options.program, *arguments]) for _ in range(options.repeats))
        print(f"attn-run      {ours:6.2f} s {memory:6.0f} MB")
        if job is None or job.has_peer:
            peer = [sys.executable, *sys.argv, "--peer", ids, f"{folder}/peer.json"]
            runs = (measure(peer) for _ in range(options.repeats))
            theirs, memory = min((whole if job else float(sweep), peak) for whole, peak, sweep in runs)
            print(f"transformers  {theirs:6.2f} s {memory:6.0f} MB   {theirs / ours:.1f} times as long")


def compare_with_transformer_lens(options: argparse.Namespace) -> None:
    """On GPT-2. It also checks that both find the same."""
    command = [
        options.program,
        options.job,
        "-m",
        GPT2,
        "--input",
        options.pairs,
        "--bos",
        "--json",
        "--stats",
    ]
    command += ["--precision", options.precision]
    whole = loaded = float("inf")
    for _ in range(options.repeats):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        whole = min(whole, time.perf_counter() - start)
        loaded = min(loaded, float(re.findall(r"(?:lens|sweep) +([\d.]+) s", done.stderr)[0]))
    found = json.loads(done.stdout)
    ours = [cell for layer in found.get("effect") or found["attribution"]["heads"] for cell in layer]

    script = str(ROOT / "tools/transformer_lens_peer.py")
    seconds, _, output = measure(
        [options.transformer_lens, script, options.job, GPT2, options.pairs, options.layers]
    )
    peer = json.loads(output.splitlines()[-1])
    peer_whole = seconds - peer["surplus"]
    print("                 start to exit     loaded")
    print(f"attn-run         {whole:11.3f} s {loaded:8.3f} s")
    print(f"TransformerLens  {peer_whole:11.3f} s {peer['seconds']:8.3f} s")
    print(f"times as long    {peer_whole / whole:11.1f}   {peer['seconds'] / loaded:8.1f}")
    differences = [abs(a - b) for a, b in zip(ours, peer["values"], strict=False)]
    print(f"The values of {len(differences)} heads differ by at most {max(differences):.1e}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=[*DUMPS, "patch", "lens"])
    parser.add_argument("--text", help="a long text, whose start is the prompt of a dump")
    parser.add_argument("--program", default=str(ROOT / "build/release/attn-run"))
    parser.add_argument("--heads-per-layer", type=int, default=12, help="time a slice of transformers' sweep")
    parser.add_argument("--transformer-lens", metavar="PYTHON", help="compare with that, in this Python")
    parser.add_argument("--pairs", default=str(PAIRS), help="its prompts, all of one length")
    parser.add_argument("--precision", default="exact", help="attn-run's, beside its f32")
    parser.add_argument("--layers", default="12", help="time a slice of TransformerLens's sweep")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each engine; the fastest counts")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    job = DUMPS.get(options.job)
    if options.peer and job:
        peer_dump(job, json.loads(f"[{options.peer[0]}]"), Path(options.peer[1]))
    elif options.peer:
        print(peer_sweep(options.heads_per_layer))
    elif options.transformer_lens and not job:
        compare_with_transformer_lens(options)
    elif options.job == "lens":
        parser.error("lens needs --transformer-lens")
    elif job and not options.text:
        parser.error("a dump needs --text")
    else:
        compare(job, options)


if __name__ == "__main__":
    main()
