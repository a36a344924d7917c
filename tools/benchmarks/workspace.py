"""The work folder, and the files in it that engines share."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.files import making
from benchmarks.models import Model
from benchmarks.process import Failure, Finished, run, say
from benchmarks.texts import Texts
from benchmarks.workloads import Precision

# OpenVINO's tools report their use to Intel unless told not to.
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Workspace:
    folder: Path
    threads: int
    python: Path  # has torch and transformers
    llama_cpp: Path | None = None  # the folder of its programs
    llama_converter: Path | None = None
    text: Path | None = None  # WikiText

    def path(self, model: Model, *names: str) -> Path:
        return self.folder.joinpath(model.name, *names)

    def run_python(self, *arguments: object, python: Path | None = None) -> Finished:
        tools = Path(__file__).resolve().parents[1]
        environment = {**NO_TELEMETRY, "PYTHONPATH": str(tools), "OMP_NUM_THREADS": str(self.threads)}
        return run([python or self.python, *arguments], environment)

    def run_worker(self, worker: str, *arguments: object, python: Path | None = None) -> Finished:
        return self.run_python("-m", f"benchmarks.workers.{worker}", *arguments, python=python)

    def source(self, model: Model) -> Path:
        """The checkpoint, saved on first use."""
        folder = self.path(model, "source")
        for target in making(folder):
            say(f"{model.name}: saving the checkpoint")
            self.run_worker("save_source", model.name, target)
        return folder

    def gguf_path(self, model: Model, precision: Precision) -> Path:
        kinds = {"q8": "q8_0", "q4": "q4_0", "q4k": "q4_k_m", "gguf": "q4_k_m", "f32": "f32"}
        return model.file or self.path(model, "llama.cpp", f"{kinds.get(precision, model.stored_as)}.gguf")

    def gguf(self, model: Model, precision: Precision) -> Path:
        """The file, made by llama.cpp's own tools on first use."""
        file, stored = self.gguf_path(model, precision), self.gguf_path(model, "stored")
        for target in making(file):
            if not self.llama_cpp or not (self.llama_converter or stored.exists()):
                raise Failure(f"there is no {file}. Put it there, or add --llama-cpp and --llama-converter.")
            say(f"{model.name}: making {file.name}")
            if file == stored:
                options = ["--outtype", file.stem, "--outfile", target]
                if model.name == "qwen3.5-shape":  # It has no block for further tokens.
                    options.append("--no-mtp")
                self.run_python(self.llama_converter, self.source(model), *options)
            else:
                run(
                    [
                        self.llama_cpp / "llama-quantize",
                        self.gguf(model, "stored"),
                        target,
                        file.stem,
                        self.threads,
                    ]
                )
        return file

    def rows(self, texts: Texts) -> Path:
        """The texts as JSON Lines, written on first use."""
        if not self.text:
            raise Failure("embedding and translation need --text")
        picked = texts.pick(self.text.read_text(encoding="utf-8"))
        lines = "".join(json.dumps({"text": text}) + "\n" for text in picked)
        digest = hashlib.sha256(lines.encode()).hexdigest()[:8]
        file = self.folder / "texts" / f"{texts.count}-{texts.unit}-{digest}.jsonl"
        for target in making(file):
            target.write_text(lines, encoding="utf-8")
        return file

    def reference(self, model: Model, text: Path) -> Path:
        """The checkpoint's f32 log-probabilities on the text, computed on first use."""
        file = self.path(model, f"reference-{hashlib.sha256(text.read_bytes()).hexdigest()[:12]}.bin")
        for target in making(file):
            say(f"{model.name}: computing the f32 reference")
            self.run_worker("save_reference", self.source(model), text, target)
        return file
