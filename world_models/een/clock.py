"""The tile model's sense of when an episode will end."""

import torch
from torch import Tensor, nn

from eendream.een.layers import GatedBlock
from eendream.een.sketch import TRAIL_FADE

WIDTH = 64
PERIODS = (4, 8)  # in steps


class Clock(nn.Module):
    """Gives the log-odds of the end, from when each column and each row last changed.

    An end can come a fixed time after something has left the picture. Inside the large networks
    that rare, exact count drowns in other gradients, so it has a network and a loss of its own.
    """

    dial: Tensor

    def __init__(self, lines: int) -> None:
        super().__init__()
        # Waves tell neighbouring ages apart far better than the age alone.
        steps = torch.arange(256.0)[:, None] / TRAIL_FADE
        angles = 2 * torch.pi * steps / torch.tensor(PERIODS)
        dial = torch.cat([steps / 4, angles.sin(), angles.cos() - 1], dim=1)
        self.register_buffer("dial", dial, persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(lines * dial.shape[1], WIDTH),
            GatedBlock(WIDTH),
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 1),
        )

    def forward(self, profile: Tensor) -> Tensor:
        return self.layers(self.dial[profile.long()].flatten(1))[:, 0]
