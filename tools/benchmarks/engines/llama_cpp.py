"""llama.cpp, through the programs and the converter of a build that the user made."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.engines.engine import Engine, Setup
from benchmarks.files import making
from benchmarks.models import Model
from benchmarks.process import Failure, Finished, run, say
from benchmarks.workloads import KL_WINDOW, Precision, Shape, Timing
from benchmarks.workspace import Workspace

SETTINGS = {
    "flash attention": "-fa on",
    "plain attention": "-fa off",
}


def find_numbers(pattern: str, finished: Finished) -> list[float]:
    found = re.findall(pattern + r" *([-\d.]+)", finished.stdout + finished.stderr)
    if not found:
        raise Failure(f"llama.cpp printed no '{pattern}'. Its output ended:\n{finished.stderr[-500:]}")
    return [float(number) for number in found]


class LlamaCpp(Engine):
    name = "llama.cpp"

    def __init__(self, workspace: Workspace, programs: Path, converter: Path | None) -> None:
        super().__init__(workspace)
        self.programs = programs
        self.converter = converter

    def _run(self, program: str, setup: Setup, *options: object) -> Finished:
        shared = ["-m", setup.weights, "-t", self.workspace.threads, "-fit", "off"]
        return run([self.programs / program, *shared, *SETTINGS[setup.setting].split(), *options])

    def _weights(self, model: Model, precision: Precision) -> Path:
        kind = {"q8": "q8_0", "q4": "q4_0", "f32": "f32", "stored": model.stored_as}[precision]
        return self.workspace.path(model, self.name, f"{kind}.gguf")

    def version(self) -> str:
        finished = run([self.programs / "llama-completion", "--version"])
        found = re.search(r"version: (.*)", finished.stdout + finished.stderr)
        return found[1] if found else "unknown"

    def setups(self, model: Model, precision: Precision) -> list[Setup]:
        return [Setup(self._weights(model, precision), setting) for setting in SETTINGS]

    def prepare(self, model: Model, precisions: Sequence[Precision]) -> None:
        stored = self._weights(model, "stored")
        for target in making(stored):
            if not self.converter:
                raise Failure("llama.cpp needs a GGUF. Add --llama-converter PATH/convert_hf_to_gguf.py.")
            say(f"{model.name}: converting for llama.cpp")
            source = self.workspace.source(model)
            self.workspace.run_python(self.converter, source, "--outtype", stored.stem, "--outfile", target)
        for precision in precisions:
            file = self._weights(model, precision)
            for target in making(file):
                run([self.programs / "llama-quantize", stored, target, file.stem, self.workspace.threads])

    def time(self, setup: Setup, shapes: Sequence[Shape]) -> list[Timing]:
        return [self._time(setup, shape) for shape in shapes]

    def _time(self, setup: Setup, shape: Shape) -> Timing:
        prompts = ",".join([str(shape.prompt)] * shape.repeats)
        options = f"-c {shape.tokens} -npp {prompts} -ntg {shape.decode} -npl {shape.sequences}"
        finished = self._run("llama-batched-bench", setup, *options.split(), "--output-format", "jsonl")
        prefill, decode = (median(find_numbers(key, finished)) for key in ('"t_pp":', '"t_tg":'))
        return Timing(prefill, decode, finished.peak_bytes)

    def start(self, setup: Setup) -> Finished:
        options = ["-no-cnv", "--no-warmup", "-c", 256, "-p", "Hello", "-n", 1, "--temp", 0]
        return self._run("llama-completion", setup, *options)

    def kl(self, model: Model, setup: Setup, text: Path) -> float:
        reference = self.workspace.reference(model, text)
        options = ["-c", KL_WINDOW, "--kl-divergence", "--kl-divergence-base", reference]
        return find_numbers("Mean +KLD:", self._run("llama-perplexity", setup, *options))[0]
