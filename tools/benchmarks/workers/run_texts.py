"""usage: run_texts PEER FOLDER WEIGHTS THREADING BATCH_TOKENS THREADS BEAMS ROWS OUTPUT

Embeds or translates the rows, and prints [seconds, tokens]. The time runs from strings to results, after a
warm-up. Each peer is imported where it is used, so that its peak memory is its own.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from benchmarks.texts import MAX_TOKENS

Arrays = dict[str, NDArray[np.int64]]
Encoder = Callable[[Arrays], NDArray[np.float32]]  # gives [text, token, width]


@dataclass(frozen=True)
class Setting:
    folder: Path
    weights: str
    workers: int  # batches that run at once
    threads: int  # of each
    batch_tokens: int
    beams: int


def load_tokenizer(folder: Path, max_tokens: int) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def read_texts(rows: Path) -> list[str]:
    return [json.loads(line)["text"] for line in rows.read_bytes().splitlines()]


def to_arrays(texts: list[Encoding]) -> Arrays:
    lengths = np.array([len(text) for text in texts])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = [token for text in texts for token in text.ids]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def sorted_batches(lengths: list[int], batch_tokens: int) -> list[list[int]]:
    """Longest first, so that a batch's first text gives its padded size."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > batch_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def open_onnxruntime(setting: Setting) -> Encoder:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting.threads
    session = onnxruntime.InferenceSession(setting.folder / f"{setting.weights}.onnx", options)
    return lambda arrays: session.run(None, arrays)[0]


def open_openvino(setting: Setting) -> Encoder:
    """What is not int8 runs in bf16 where the CPU has it."""
    import openvino

    properties = {"NUM_STREAMS": setting.workers, "INFERENCE_NUM_THREADS": setting.workers * setting.threads}
    file = setting.folder / setting.weights / "openvino_model.xml"
    model = openvino.Core().compile_model(file, "CPU", properties)
    own = threading.local()

    def encode(arrays: Arrays) -> Any:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        return own.request.infer(arrays, share_inputs=True, share_outputs=True)[0]

    return encode


class Embedder:
    def __init__(self, setting: Setting, encode: Encoder) -> None:
        self.setting, self.encode = setting, encode
        self.tokenizer = load_tokenizer(setting.folder, MAX_TOKENS)
        self.pool = ThreadPoolExecutor(setting.workers)

    def embed_batch(self, texts: list[Encoding]) -> Any:
        arrays = to_arrays(texts)
        sums = (arrays["attention_mask"].astype(np.float32)[:, None] @ self.encode(arrays))[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def run(self, strings: list[str], output: Path) -> int:
        texts = self.tokenizer.encode_batch_fast(strings)
        batches = sorted_batches([len(text) for text in texts], self.setting.batch_tokens)
        vectors = self.pool.map(self.embed_batch, ([texts[index] for index in batch] for batch in batches))
        np.save(output, np.concatenate(list(vectors))[np.argsort(np.concatenate(batches))])
        return sum(map(len, texts))


class Translator:
    """CTranslate2 sorts and batches by itself."""

    def __init__(self, setting: Setting) -> None:
        # Its converters would import these, which takes seconds and hundreds of megabytes.
        sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
        import ctranslate2

        self.setting = setting
        self.tokenizer = load_tokenizer(setting.folder, MAX_TOKENS)
        self.translator = ctranslate2.Translator(
            str(setting.folder / setting.weights),
            compute_type=setting.weights,
            inter_threads=setting.workers,
            intra_threads=setting.threads,
        )

    def run(self, strings: list[str], output: Path) -> int:
        results = self.translator.translate_batch(
            [text.tokens for text in self.tokenizer.encode_batch(strings)],
            beam_size=self.setting.beams,
            max_batch_size=self.setting.batch_tokens,
            batch_type="tokens",
            max_decoding_length=MAX_TOKENS,
        )
        translations = [list(map(self.tokenizer.token_to_id, result.hypotheses[0])) for result in results]
        lines = (json.dumps({"token_ids": ids}) + "\n" for ids in translations)
        output.with_suffix(".jsonl").write_text("".join(lines))
        return sum(map(len, translations))


def main() -> None:
    peer, folder, weights, spread, batch_tokens, threads, beams, rows, output = sys.argv[1:]
    sizes = {"apart": (int(threads), 1), "together": (1, int(threads)), "single": (1, 1)}[spread]
    setting = Setting(Path(folder), weights, *sizes, int(batch_tokens), int(beams))
    encoders = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}
    runner = Embedder(setting, encoders[peer](setting)) if peer in encoders else Translator(setting)
    texts = read_texts(Path(rows))
    runner.run(texts if peer == "openvino" else texts[::8], Path(output))  # It compiles for each shape.
    start = time.perf_counter()
    tokens = runner.run(texts, Path(output))
    print(json.dumps([time.perf_counter() - start, tokens]))


if __name__ == "__main__":
    main()
