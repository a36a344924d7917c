"""Run small transformers fast on a CPU, and see where they look.

>>> model = attn_run.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> model.generate("Why is the sky blue?", max_tokens=40)["text"]
"""

from . import _core
from ._attention import Attention
from ._error import Error
from ._hooks import Run
from ._model import Model, Stream

__all__ = ["Attention", "Error", "Model", "Run", "Stream"]
__version__ = _core.version
