"""Writes tests/fixtures/encodings.gguf with the gguf package.

For each encoding it holds a tensor of seeded random blocks, such as `Q4_K`, and what the package decodes
them to, `Q4_K.expected`. Its metadata has a value of every type.
"""

from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

OUTPUT = Path(__file__).resolve().parents[1] / "tests/fixtures/encodings.gguf"
ENCODINGS = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL"]
ENCODINGS += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
ROWS = 3


def random_row(encoding: gguf.GGMLQuantizationType, random: np.random.Generator) -> NDArray[np.uint8]:
    """At least two blocks of any bits that decode to finite numbers."""
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[encoding]
    while True:
        row = random.integers(0, 256, block_bytes * max(2, 37 // block_weights), dtype=np.uint8)
        with np.errstate(invalid="ignore"):
            if np.isfinite(gguf.dequantize(row, encoding)).all():
                return row


def add_metadata(writer: gguf.GGUFWriter) -> None:
    writer.add_custom_alignment(64)
    writer.add_uint8("u8", 200)
    writer.add_int8("i8", -100)
    writer.add_uint16("u16", 60_000)
    writer.add_int16("i16", -30_000)
    writer.add_uint32("u32", 4_000_000_000)
    writer.add_int32("i32", -2_000_000_000)
    writer.add_uint64("u64", 2**40)
    writer.add_int64("i64", -(2**40))
    writer.add_uint64("huge", 2**63)
    writer.add_float32("f32", 0.25)
    writer.add_float64("f64", 0.1)
    writer.add_bool("flag", True)
    writer.add_array("texts", ["a", "", "né"])
    writer.add_array("integers", [1, -2, 3])
    writer.add_array("numbers", [0.5, -1.5])
    writer.add_array("flags", [True, False])


def main() -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(OUTPUT, "sample")
    add_metadata(writer)
    for name in ENCODINGS:
        encoding = gguf.GGMLQuantizationType[name]
        rows = np.stack([random_row(encoding, random) for _ in range(ROWS)])
        writer.add_tensor(name, rows, raw_dtype=encoding)
        writer.add_tensor(f"{name}.expected", gguf.dequantize(rows, encoding))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
