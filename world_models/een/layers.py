"""Building blocks of the tile model."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import wrap_torch_function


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


@wrap_torch_function(lambda *tensors: tensors)  # so that tracing sees it as one operation
def frame_max(features: Tensor, frames: Tensor, batch: Tensor) -> Tensor:
    """The largest of the tiles' features (N, D) in each frame, or zero. `batch` has a row each."""
    zeros = features.new_zeros(len(batch), features.shape[1])
    return zeros.scatter_reduce(0, frames[:, None].expand_as(features), features, "amax")


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def zero_embedding(count: int, width: int) -> nn.Embedding:
    return nn.Embedding(count, width, _weight=torch.zeros(count, width))


def draw(weights: Tensor, noise: Tensor) -> Tensor:
    """One index a row, in proportion to the weights."""
    sums = weights.cumsum(1)
    return (sums < (-noise.unsqueeze(1) + 1) * sums.amax(1, keepdim=True)).sum(1)
