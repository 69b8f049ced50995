"""The tile model's sense of time."""

import numpy as np
import torch
from torch import Tensor, nn

from eendream.een.layers import GatedBlock, zero_linear
from eendream.een.tiled.prediction import HISTORY_FADE
from eendream.models.rollouts import UNKNOWN_TIME

WIDTH = 64
PERIODS = (4, 8)  # in steps
EXACT_STEPS, LONGEST_TIME, TIME_KNOTS = 24, 512, 48


class Clock(nn.Module):
    """Gives the log-odds of the end, from when each column and each row last changed.

    An end can come a fixed time after something has left the picture. Inside the large networks
    that rare, exact count drowns in other gradients, so it has a network and a loss of its own.
    """

    time_encoding: Tensor

    def __init__(self, lines: int) -> None:
        super().__init__()
        # Waves tell neighbouring ages apart far better than the age alone.
        steps = torch.arange(256.0)[:, None] / HISTORY_FADE
        angles = 2 * torch.pi * steps / torch.tensor(PERIODS)
        time_encoding = torch.cat([steps / 4, angles.sin(), angles.cos() - 1], dim=1)
        self.register_buffer("time_encoding", time_encoding, persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(lines * time_encoding.shape[1], WIDTH),
            GatedBlock(WIDTH),
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 1),
        )

    def forward(self, profile: Tensor) -> Tensor:
        return self.layers(self.time_encoding[profile.long()].flatten(1)).squeeze(1)


class Timers(nn.Module):
    """Embeds the steps since the start and since the last reward, (B, 2).

    A game's opening tune or its next serve can outlast the motion history.
    """

    knots: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        later = np.geomspace(EXACT_STEPS, LONGEST_TIME, TIME_KNOTS - EXACT_STEPS - 1)
        knots = torch.tensor([*range(EXACT_STEPS), *later, UNKNOWN_TIME / 2], dtype=torch.float32)
        self.register_buffer("knots", knots, persistent=False)
        self.linear = zero_linear(2 * TIME_KNOTS, width)

    def forward(self, timers: Tensor) -> Tensor:
        """Each input says whether one time is yet to pass, so that late counts as overdue."""
        return self.linear((timers.unsqueeze(2) <= self.knots).flatten(1) / 2)
