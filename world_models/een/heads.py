"""How every EEN takes in actions, and gives out rewards and ends."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from eendream.een.layers import draw
from eendream.recipe import Recipe

KNOTS = 9  # across the range of each part of a continuous action
MOST_EXACT_REWARDS, REWARD_KNOTS = 32, 48


def action_knots(recipe: Recipe) -> np.ndarray:
    """(parts, knots). A discrete action has one part, with a knot at each choice."""
    if recipe.bounds is None:
        return np.arange(len(recipe.actions), dtype=np.float32)[None]
    low, high = np.transpose(recipe.bounds)
    return np.linspace(low, high, KNOTS, axis=1, dtype=np.float32)


def action_code(recent: Any, knots: Any) -> Any:
    """Each action's nearness to each knot, which is one-hot if discrete. Tensors or arrays."""
    spacing = knots[:, 1:2] - knots[:, :1] if knots.shape[1] > 1 else 1
    gaps = (recent.reshape(len(recent), -1, len(knots), 1) - knots) / spacing
    return (1 - abs(gaps)).clip(min=0).reshape(len(recent), -1)


class ActionEmbedding(nn.Module):
    """One vector for the action to take and those that led to the newer context frames."""

    knots: Tensor

    def __init__(self, recipe: Recipe, width: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.from_numpy(action_knots(recipe)), persistent=False)
        self.linear = nn.Linear(recipe.context * self.knots.numel(), width)

    def forward(self, recent: Tensor) -> Tensor:
        return self.linear(action_code(recent, self.knots))


def reward_values(rewards: np.ndarray) -> list[float]:
    """The distinct rewards, or where there are too many, knots across them."""
    values = np.unique(rewards)
    if len(values) > MOST_EXACT_REWARDS:
        values = np.quantile(values.astype(np.float64), np.linspace(0, 1, REWARD_KNOTS))
    return values.tolist()


class OutcomeHead(nn.Module):
    """Predicts the end of the episode, and the odds of each of the `reward_values`.

    The reward is the likeliest value, or, if the values are only knots, their mean.
    """

    values: Tensor

    def __init__(self, width: int, values: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("values", torch.tensor(values), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(width, 128), nn.SiLU(), nn.Linear(128, 1 + len(values))
        )

    @property
    def exact(self) -> bool:
        return len(self.values) <= MOST_EXACT_REWARDS

    def forward(
        self, features: Tensor, noise: Tensor | None = None, cutoff: float = 1
    ) -> tuple[Tensor, Tensor]:
        """The likeliest reward and end, or with uniform `noise`, (B, 2), a draw of each.

        An event that is never the likeliest must still come. But what has under `cutoff` of the
        likeliest's odds is never drawn, as the head's own mistakes lie there.
        """
        ending, odds = self.layers(features).split([1, len(self.values)], dim=1)
        if noise is None:
            choice, ended = odds.argmax(1), ending.squeeze(1) > 0
        else:
            first, second = (x.squeeze(1) for x in noise.chunk(2, dim=1))
            choice = _drawn(odds, first, cutoff)
            ended = _drawn(torch.cat([ending * 0, ending], dim=1), second, cutoff) > 0
        return self.values[choice] if self.exact else odds.softmax(1) @ self.values, ended

    def adopt(self, values: Tensor) -> None:
        """Switch to other reward values. A new one starts as a less likely copy of its nearest."""
        gaps, nearest = (values[:, None] - self.values).abs().min(1)
        last, rows = self.layers[-1], F.pad(1 + nearest, (1, 0))
        assert isinstance(last, nn.Linear)
        last.weight = nn.Parameter(last.weight[rows])
        last.bias = nn.Parameter(last.bias[rows] - 2.0 * F.pad(gaps > 0, (1, 0)))
        self.values = values

    def loss(self, features: Tensor, rewards: Tensor, terminated: Tensor) -> Tensor:
        """One loss a sample, (B,)."""
        logits, values = self.layers(features), self.values
        ending = bce(logits[:, 0], terminated.float(), reduction="none")
        # A reward is shared between the values on both its sides, so that their mean is right.
        passed = ((rewards[:, None] - values[:-1]) / values.diff().clamp(min=1e-12)).clamp(0, 1)
        shares = F.pad(passed, (1, 0), value=1.0) - F.pad(passed, (0, 1))
        return ending + F.cross_entropy(logits[:, 1:], shares, reduction="none")


def _drawn(logits: Tensor, noise: Tensor, cutoff: float) -> Tensor:
    odds = (logits - logits.amax(1, keepdim=True)).exp()
    return draw(odds * (odds >= cutoff), noise)
