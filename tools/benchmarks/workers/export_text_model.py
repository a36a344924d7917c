"""usage: export_text_model PEER SOURCE FOLDER. Writes the weights that run_texts reads."""

import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.arguments import ROOT
from benchmarks.texts import MAX_TOKENS
from benchmarks.workers.run_texts import load_tokenizer, to_arrays

ONNX_EXPORTS = "Xenova/all-MiniLM-L6-v2"


def export_onnxruntime(source: Path, folder: Path) -> None:
    """The published int8 file, and one whose attention, norms and GELU were fused before quantizing."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    shutil.copy(hf_hub_download(ONNX_EXPORTS, "onnx/model_quantized.onnx"), folder / "published.onnx")
    config = json.loads((source / "config.json").read_text())
    sizes = {"num_heads": config["num_attention_heads"], "hidden_size": config["hidden_size"]}
    fused = optimize_model(hf_hub_download(ONNX_EXPORTS, "onnx/model.onnx"), "bert", **sizes, opt_level=0)
    fused.model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(fused.model, folder / "fused.onnx", per_channel=True, extra_options=options)


def export_openvino(source: Path, folder: Path) -> None:
    """Weights and activations in int8, as sentence-transformers makes them. Our manual calibrates it."""
    import nncf
    import openvino
    from optimum.exporters.openvino import main_export

    main_export(str(source), folder / "float", task="feature-extraction", library_name="transformers")
    model = openvino.Core().read_model(folder / "float/openvino_model.xml")
    paragraphs = (ROOT / "docs/attention.md").read_text(encoding="utf-8").split("\n\n")
    samples = [to_arrays([text]) for text in load_tokenizer(folder, MAX_TOKENS).encode_batch(paragraphs)]
    kind = nncf.ModelType.TRANSFORMER
    quantized = nncf.quantize(model, nncf.Dataset(samples), model_type=kind, subset_size=len(samples))
    openvino.save_model(quantized, folder / "int8/openvino_model.xml")


def export_ctranslate2(source: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(source)).convert(str(folder / "int8"), quantization="int8")


def main(peer: str, source: Path, folder: Path) -> None:
    folder.mkdir()
    shutil.copy(source / "tokenizer.json", folder)
    exports = {
        "onnxruntime": export_onnxruntime,
        "openvino": export_openvino,
        "ctranslate2": export_ctranslate2,
    }
    exports[peer](source, folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
