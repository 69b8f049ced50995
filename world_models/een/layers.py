"""Building blocks of the tile model."""

import torch.nn.functional as F
from torch import Tensor, nn


class GatedBlock(nn.Module):
    """A residual block. Its product term suits motion, which pairs a place with a velocity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.project = nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        gate, value = self.expand(self.norm(features)).chunk(2, dim=-1)
        return features + self.project(F.silu(gate) * value)


def frame_max(features: Tensor, frames: Tensor, batch: int) -> Tensor:
    """The largest of the tiles' features (N, D) in each frame, or zero: (batch, D)."""
    index = frames[:, None].expand_as(features)
    return features.new_zeros(batch, features.shape[1]).scatter_reduce(0, index, features, "amax")


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
