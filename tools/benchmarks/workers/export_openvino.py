"""usage: export_openvino SOURCE FOLDER PRECISION... Writes FOLDER/PRECISION for each.

These are the steps of `optimum-cli export openvino --weight-format int8` (or int4), but the model is traced
once for all precisions.
"""

import shutil
import sys
from pathlib import Path

from optimum.exporters.openvino import main_export
from optimum.intel import OVModelForCausalLM, OVWeightQuantizationConfig

from benchmarks.files import making

COMPRESSION: dict[str, dict[str, object]] = {
    "q8": {"bits": 8},
    # The usual groups of 128 do not divide SmolLM2's width, whose weights would then stay uncompressed.
    "q4": {"bits": 4, "group_size": 128, "group_size_fallback": "adjust"},
}


def main(source: Path, folder: Path, precisions: list[str]) -> None:
    traced = folder / "stored"
    for target in making(traced):
        main_export(str(source), target, task="text-generation-with-past", convert_tokenizer=True)
    for precision in precisions:
        for target in making(folder / precision):
            shutil.copytree(traced, target, ignore=shutil.ignore_patterns("openvino_model.*"))
            config = OVWeightQuantizationConfig(**COMPRESSION[precision])
            model = OVModelForCausalLM.from_pretrained(traced, quantization_config=config, compile=False)
            model.save_pretrained(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
