"""The command line of tools/compare."""

import argparse
import sys
from collections.abc import Callable, Collection

from benchmarks.arguments import add_shared, count, path, program
from benchmarks.models import MODELS
from benchmarks.results import OURS, PEERS
from benchmarks.workloads import DECODE, PREFILL, WORKLOADS

STEPS = ("prepare", "tune", "kl", "time", "report")
# Those left out take long, or have few peers.
DEFAULT_MODELS = [name for name in MODELS if name not in ("smollm2-1.7b", "qwen3.5-shape", "lfm2-shape")]
SECOND_PYTHON = ("openvino", "onnxruntime", "ctranslate2")

DESCRIPTION = """Compares attn-run with ik_llama.cpp, llama.cpp, OpenVINO, transformers,
ONNX Runtime and CTranslate2.

steps (all of them, if none is named):
  prepare  download and convert the models that the work folder lacks
  tune     find each peer's fastest settings on the first model, once
  kl       measure the divergence from f32 on --text
  time     time the engines in turn
  report   print the saved figures, and draw --chart

docs/benchmarking.md gives the set-up and the method."""


def _some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in chosen if name not in names]:
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(names)}")
        return chosen

    return parse


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=DESCRIPTION, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP")
    for option, names in (("--models", MODELS), ("--engines", (OURS, *PEERS)), ("--workloads", WORKLOADS)):
        add(option, type=_some_of(names), metavar="A,B", help=", ".join(names))
    add(
        "--gguf",
        type=path,
        action="append",
        default=[],
        metavar="FILE",
        help="a model of your own; repeatable",
    )
    add(
        "--draft-model",
        type=path,
        metavar="FILE",
        help="an m.bin or a GGUF that guesses in the draft workloads",
    )
    add("--prefill", type=count, default=PREFILL, metavar="N", help=f"shorter or longer prompts ({PREFILL})")
    add("--decode", type=count, default=DECODE, metavar="N", help=f"fewer or more tokens to write ({DECODE})")
    add("--rounds", type=count, default=3, metavar="N", help="turns for each engine; the best counts (3)")
    add("--repeats", type=count, default=1, metavar="N", help="multiplies the runs within a turn (1)")
    add("--every-round", action="store_true", help="go on timing a slow peer that is far behind another")
    add("--cpu", choices=["avx2"], help="hold attn-run to this; the peers must be built to match")
    add("--text", type=path, metavar="FILE", help="wiki.test.raw, for KL, embedding and translation")
    add("--json", type=path, metavar="FILE", help="where the figures are kept (results.json in --work)")
    add("--chart", type=path, metavar="FILE.svg", help="draw the first of --models")
    add_shared(parser, "build/compare")
    add("--ik-llama-cpp", type=path, metavar="FOLDER", help="holds ik_llama.cpp's built programs")
    add("--llama-cpp", type=path, metavar="FOLDER", help="holds llama.cpp's built programs")
    add("--llama-converter", type=path, metavar="FILE", help="its convert_hf_to_gguf.py")
    add(
        "--python",
        type=program,
        default=sys.executable,
        metavar="PROGRAM",
        help="has transformers (this one)",
    )
    add(
        "--openvino-python",
        type=program,
        metavar="PROGRAM",
        help="has OpenVINO, ONNX Runtime and CTranslate2",
    )
    parser.set_defaults(workloads=list(WORKLOADS))
    return parser


def _choose_engines(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    obstacles = {}
    if not options.ik_llama_cpp:
        obstacles["ik_llama.cpp"] = "needs --ik-llama-cpp"
    if not options.llama_cpp:
        obstacles["llama.cpp"] = "needs --llama-cpp"
    if not options.openvino_python:
        obstacles |= dict.fromkeys(SECOND_PYTHON, "needs --openvino-python")
    if options.cpu:
        obstacles |= dict.fromkeys([*SECOND_PYTHON, "transformers"], f"cannot be held to {options.cpu}")
    for name, obstacle in obstacles.items():
        if options.engines and name in options.engines:
            parser.error(f"{name} {obstacle}")
        if not options.engines and options.steps != ["report"]:
            print(f"leaving out {name}, which {obstacle}", file=sys.stderr)
    return options.engines or [name for name in (OURS, *PEERS) if name not in obstacles]


def parse_options() -> argparse.Namespace:
    parser = _make_parser()
    options = parser.parse_intermixed_args()
    if unknown := [step for step in options.steps if step not in STEPS]:
        parser.error(f"'{unknown[0]}' is not one of {', '.join(STEPS)}")
    if "kl" in options.steps and not options.text:
        parser.error("the kl step needs --text")
    for file in (options.text, options.draft_model, *options.gguf):
        if file and not file.is_file():
            parser.error(f"there is no file {file}")
    if len({file.name for file in options.gguf}) < len(options.gguf):
        parser.error("figures are kept by a file's name, so each --gguf needs its own")
    usual = [name for name in DEFAULT_MODELS if options.text or MODELS[name].task == "generation"]
    usual = [
        name for name in usual if any(WORKLOADS[one].task == MODELS[name].task for one in options.workloads)
    ]
    options.models = options.models or ([] if options.gguf else usual)
    options.steps = options.steps or [step for step in STEPS if step != "kl" or options.text]
    options.engines = _choose_engines(parser, options)
    suffix = f"-{options.cpu}" if options.cpu else ""
    options.json = options.json or options.work / f"results{suffix}.json"
    options.tuning = options.work / f"tuning{suffix}.json"
    return options
