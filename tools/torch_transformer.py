"""The 2017 model and its decoder alone, from PyTorch's own modules, in the layout that attn-run reads."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


@dataclass(frozen=True)
class Config:
    """The fields of config.json, named as PyTorch names its arguments."""

    vocab_size: int
    d_model: int
    nhead: int
    num_layers: int
    dim_feedforward: int
    max_len: int
    activation: Literal["relu", "gelu"] = "relu"
    norm_first: bool = False
    layer_norm_eps: float = 1e-5


def sinusoids(length: int, width: int) -> Tensor:
    """[length, width]: sines in the even channels and cosines in the odd ones."""
    frequencies = 10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.outer(torch.arange(length, dtype=torch.float64), frequencies)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).float()


class TorchTransformer(nn.Module):
    """nn.TransformerEncoder under a causal mask, between an embedding and an output head."""

    def __init__(self, config: Config, *, tied: bool) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.d_model)
        layer = nn.TransformerEncoderLayer(
            config.d_model,
            config.nhead,
            config.dim_feedforward,
            dropout=0.0,
            activation=config.activation,
            layer_norm_eps=config.layer_norm_eps,
            batch_first=True,
            norm_first=config.norm_first,
        )
        norm = nn.LayerNorm(config.d_model, config.layer_norm_eps) if config.norm_first else None
        self.encoder = nn.TransformerEncoder(layer, config.num_layers, norm, enable_nested_tensor=False)
        self.head = None if tied else nn.Linear(config.d_model, config.vocab_size)

    def forward(self, token_ids: Tensor) -> Tensor:
        """[batch, length] ids to [batch, length, vocabulary] logits."""
        length, width = token_ids.shape[1], self.config.d_model
        rows = self.embedding(token_ids) * math.sqrt(width) + sinusoids(length, width)
        rows = self.encoder(rows, mask=nn.Transformer.generate_square_subsequent_mask(length), is_causal=True)
        logits: Tensor = rows @ self.embedding.weight.T if self.head is None else self.head(rows)
        return logits

    def attention(self, token_ids: Tensor) -> list[Tensor]:
        """Each layer's [batch, heads, length, length] weights, which the encoder itself discards."""
        mask = nn.Transformer.generate_square_subsequent_mask(token_ids.shape[1])
        weights: list[Tensor] = []

        def record(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            weights.append(module.forward(*inputs, attn_mask=mask, average_attn_weights=False)[1])

        blocks = [module for module in self.modules() if isinstance(module, nn.MultiheadAttention)]
        hooks = [block.register_forward_pre_hook(record) for block in blocks]
        self(token_ids)
        for hook in hooks:
            hook.remove()
        return weights

    def save(self, folder: Path) -> None:
        """Writes config.json and model.safetensors."""
        config = {"model_type": "torch_transformer", **asdict(self.config)}
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        save_file(self.state_dict(), folder / "model.safetensors")


class TorchTranslator(nn.Module):
    """nn.Transformer, with one embedding for the source, the target and the output, as in the paper."""

    def __init__(self, config: Config, decoder_layers: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.d_model)
        self.transformer = nn.Transformer(
            config.d_model,
            config.nhead,
            config.num_layers,
            decoder_layers,
            config.dim_feedforward,
            dropout=0.0,
            activation=config.activation,
            layer_norm_eps=config.layer_norm_eps,
            batch_first=True,
            norm_first=config.norm_first,
        )

    def embed(self, token_ids: Tensor) -> Tensor:
        width = self.config.d_model
        rows: Tensor = self.embedding(token_ids) * math.sqrt(width) + sinusoids(token_ids.shape[1], width)
        return rows

    def forward(self, source_ids: Tensor, target_ids: Tensor) -> Tensor:
        """[batch, target length, vocabulary] logits."""
        mask = nn.Transformer.generate_square_subsequent_mask(target_ids.shape[1])
        rows: Tensor = self.transformer(self.embed(source_ids), self.embed(target_ids), tgt_mask=mask)
        return rows @ self.embedding.weight.T

    def save(self, folder: Path, start_token: int, end_token: int) -> None:
        """Writes config.json and model.safetensors."""
        config = {"model_type": "torch_transformer", **asdict(self.config)}
        config["num_encoder_layers"] = config.pop("num_layers")
        config["num_decoder_layers"] = len(self.transformer.decoder.layers)
        config |= {"decoder_start_token_id": start_token, "eos_token_id": end_token}
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        save_file(self.state_dict(), folder / "model.safetensors")
